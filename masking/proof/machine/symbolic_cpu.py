"""Runs a call on terms in place of numbers, and lists what each instruction shows under the leakage model.

It follows the same rules as the simulator's engine, and shares only the decoder and the tables with it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ....core.isa.instruction import (
    ALWAYS,
    JUMPS,
    LOADS,
    LR,
    MULTIPLE_TRANSFERS,
    TRANSFERS,
    Alu,
    DecodedInstruction,
    Kind,
    Trait,
)
from ....core.isa.processor import Port
from ....core.isa.registry import RULES
from ....core.leakage import CROSS_PORT, MODELS, OVERWRITE, PIPELINE, VALUE, Effect
from ....core.symbolic.device import Step, transferred
from ....core.symbolic.execution import Execution
from ....core.symbolic.words import Expr, is_secret
from ..expressions.arithmetic import Arithmetic
from ..expressions.terms import Term, constant
from .alu import SymbolicAlu, Unsupported
from .flags import Flags
from .inputs import TermInputs
from .memory import TermMemory
from .paths import CallPath

_A, _B, _RESULT, _SHIFTER, _LOAD_BUS, _STORE_BUS, _SHARED_BUS, _MEMORY = PIPELINE
#: It stands for any public word where that cannot matter.
_PUBLIC = constant(0)


class Observation(NamedTuple):
    """One thing that the leakage model exposes.

    An instruction shows the XOR of `terms`. `previous` is the address of the one that left the old value.

    `word` is the new value, unless that is public or only one of several.
    """

    step: Step
    effect: Effect
    terms: frozenset[Term]
    previous: int | None
    word: Term | None


class _Held(NamedTuple):
    """What a register, a latch or a word of memory holds, and the address of the instruction that put it."""

    term: Term = _PUBLIC
    writer: int | None = None


class SymbolicCpu:
    """A processor whose registers and latches hold terms. It collects `observations` as it runs.

    A public register holds no term of its own: the path's step gives its value, or its unknown bits.
    """

    def __init__(self, execution: Execution, path: CallPath, terms: Arithmetic, inputs: TermInputs) -> None:
        self._terms, self._inputs, self._device = terms, inputs, execution.device
        self.memory = TermMemory(execution.device, path, terms, inputs)
        #: The values that were declared public although they depend on shares.
        self.declassified: list[Term] = []
        self.declassifications = 0
        self._model = path.state.model
        self._publics: dict[Expr, Term] = {}
        self.observations: list[Observation] = []
        self.touched_a_share = False
        self._forms = RULES[execution.rules]
        self._effects = set(MODELS[execution.model])
        self._crossing = [pair for pair in CROSS_PORT.items() if pair[0] in self._effects]
        self._held: dict[object, _Held] = {}  # by register number, latch's effect or ("word", address)
        self._flags = Flags(terms)
        self._alu = SymbolicAlu(terms, self._flags, self._register, lambda term: self._drive(_SHIFTER, term))
        #: The two shares of the last value that was declared public.
        self._revealed: set[Term] = set()
        self._step: Step

    def run(self, step: Step) -> None:
        """Run one instruction, or raise `Unsupported`. No share decides a jump on a path."""
        self._step = step
        op = step.op
        self._flags.gate = None if step.predicate == ALWAYS else self._flags.holds(step.predicate)
        if op.kind in TRANSFERS:
            self._transfer(op)
            return
        self._read_operands(op)
        if op.kind == Kind.BRANCH_TABLE:
            self._load(self._device.flash.start, op.width)
        elif op.kind in JUMPS:
            if Trait.LINK in op.traits:
                self._write_register(op.rd if op.kind == Kind.JUMP else LR, _PUBLIC)
        elif op.kind == Kind.WRITE_STATUS:
            written = ("nzcvq" if op.immediate & 2 else "") + ("g" if op.immediate & 1 else "")
            self._flags.set_status(self._register(op.rn), written)
        elif op.kind not in (Kind.NOTHING, Kind.IF_THEN, Kind.CLEAR_EXCLUSIVE):
            self._compute(op)

    # State and leakage

    def _register(self, number: int | None) -> Term:
        if number is None:
            return _PUBLIC
        term = self._held.get(number, _Held()).term
        if term.shared:
            return term
        word = self._step.registers[number]
        if isinstance(word, int):
            return constant(word)
        if word not in self._publics:
            self._publics[word] = self._terms.public(word.unknown, self._model.value(word))
        return self._publics[word]

    def _is_shared(self, number: int | None) -> bool:
        return bool(self._held.get(number, _Held()).term.shared)

    def _observe(self, effect: Effect, *values: _Held, new: Term | None = None) -> None:
        """Note that `effect` exposes the XOR of `values`. By default the last is the `new` one."""
        if not self._step.recorded:
            return
        new = new or values[-1].term
        if new.shared:
            self.touched_a_share = True
        if effect not in self._effects:
            return

        # Public terms tell nothing, and a term that occurs twice cancels.
        exposed: set[Term] = set()
        for value in values:
            if value.term.shared:
                exposed ^= {value.term}
        # The two shares of a value that is declared public may meet.
        if self._revealed <= exposed:
            exposed -= self._revealed
        if not exposed:
            return

        previous = next((value.writer for value in values if value.term in exposed and value.writer), None)
        word = new if new.shared and effect not in CROSS_PORT else None
        self.observations.append(Observation(self._step, effect, frozenset(exposed), previous, word))

    def _drive(self, effect: Effect, term: Term, place: object = None) -> None:
        """Put a term in a place, by default the effect's own latch, and observe the transition."""
        place = effect if place is None else place
        old = self._held.get(place, _Held())
        if (gate := self._flags.gate) is None:
            self._observe(effect, old, _Held(term))
        else:  # where the condition fails, the old value stays
            terms = self._terms
            if isinstance(place, int):
                old = old._replace(term=self._register(place))
            elif not old.term.shared:
                old = old._replace(term=terms.some_public())
            change = terms.bit_and(terms.spread(gate), terms.xor(old.term, term))
            term = terms.xor(old.term, change)
            self._observe(effect, _Held(change, old.writer if old.term.shared else None), new=term)
        self._held[place] = _Held(term, self._step.address)

    def _drive_operands(self, a: Term | None, b: Term | None) -> None:
        """Put terms on the operand latches A and B. With None, a latch keeps its value."""
        old = [self._held.get(latch, _Held()) for latch in (_A, _B)]
        for latch, term in ((_A, a), (_B, b)):
            if term is not None:
                self._drive(latch, term)
        if a or b:
            ports = [*old, *(_Held(self._held.get(latch, _Held()).term) for latch in (_A, _B))]
            for effect, chosen in self._crossing:
                self._observe(effect, *(ports[index] for index in chosen))

    def _read_operands(self, op: DecodedInstruction) -> None:
        numbers = {Port.PUBLIC: None, Port.RD: op.rd, Port.RN: op.rn, Port.RM: op.rm, Port.RA: op.ra}
        form = self._forms[op.form]
        a, b = (None if port is Port.KEEP else self._register(numbers[port]) for port in (form.a, form.b))
        if self._step.declassifies and a and b and (op.operation == Alu.EOR or a is b):
            self._revealed = {a, b}
        self._drive_operands(a, b)

    def _write_register(self, number: int | None, term: Term) -> None:
        gate = self._flags.gate
        self._observe(VALUE, _Held(self._terms.choose(gate, term, constant(0)) if gate else term))
        if number is not None:
            self._drive(OVERWRITE, term, number)

    def _compute(self, op: DecodedInstruction) -> None:
        setting = Trait.SETS_FLAGS | Trait.SETS_FLAGS_OUTSIDE_IT.when(not self._step.in_it_block)
        sets_flags = bool(op.traits & setting)
        results = self._alu.results(op, sets_flags)
        if sets_flags:
            self._flags.set_sign_and_zero(results[0])
        if self._step.declassifies:
            if self._flags.gate:
                raise Unsupported("a share decides whether a value is declared public")
            if results[0].shared:
                self.declassified.append(results[0])
            self.declassifications += 1
            results[0] = _PUBLIC
        for number, result in zip((op.rd, op.ra), results, strict=False):
            self._drive(_RESULT, result)
            self._write_register(number, result)

    # Memory

    def _transfer(self, op: DecodedInstruction) -> None:
        if Trait.EXCLUSIVE in op.traits:
            raise Unsupported("the verifier lacks exclusive loads and stores")
        place = self._step.place
        is_masked = self._is_shared(op.rn) or self._is_shared(op.rm)
        if place and place.candidates and (is_masked or is_secret(place.address)):
            self._masked_transfer(op)
            return
        moves = [(number, self._register(number), address) for number, address in self._places(op)]
        self._read_operands(op)
        if Trait.WRITEBACK in op.traits:
            self._write_register(op.rn, _PUBLIC)
        for number, data, address in moves:
            width = op.width or 4
            if op.kind in LOADS:
                self._receive(op, number, data, self._load(address, width))
            elif address not in self._device.ram:
                self._pass_word(op, data, _PUBLIC)
            else:
                self._pass_word(op, data, self.memory.word(address & ~3))
                self._store(address, width, data)

    def _receive(self, op: DecodedInstruction, number: int | None, old: Term, loaded: Term) -> None:
        self._pass_word(op, old, loaded)
        self._write_register(
            number, self._terms.field(loaded, 0, 8 * (op.width or 4), Trait.SIGNED in op.traits)
        )

    def _places(self, op: DecodedInstruction) -> list[tuple[int | None, int]]:
        """Any word of flash stands for an entry of a public table whose index can have several values."""
        place, device = self._step.place, self._device
        if place is None or not place.candidates:
            return self._step.transfers()
        words = self._step.words()
        if any(at in device.stream or (at in device.ram and self.memory.word(at).shared) for at in words):
            raise Unsupported("it reads a table beside a share")
        return [(number, device.flash.start) for number in transferred(op)]

    def _masked_transfer(self, op: DecodedInstruction) -> None:
        """A load or a store whose address depends on a share."""
        terms, place, width = self._terms, self._step.place, op.width or 4
        numbers = transferred(op)
        assert place
        regions = (self._device.ram, self._device.flash) if op.kind in LOADS else (self._device.ram,)
        if any(at % width or not any(at in region for region in regions) for at in place.candidates):
            raise Unsupported("an address that depends on a share may be unaligned, or outside memory")
        base = self._register(op.rn)
        if op.kind in MULTIPLE_TRANSFERS:
            offset = constant((-4 if Trait.NEGATE in op.traits else 4) * len(numbers))
        elif op.rm is None:
            offset = constant(op.immediate)
        else:
            offset = terms.field(self._register(op.rm), 0, 32 - op.amount, to=op.amount)
        moved = terms.add(base, offset)
        registers = list(map(self._register, numbers))
        self._read_operands(op)
        if Trait.WRITEBACK in op.traits:
            self._write_register(op.rn, moved)
        for index, (number, data) in enumerate(zip(numbers, registers, strict=True)):
            address = terms.add(base if Trait.POST_INDEX in op.traits else moved, constant(4 * index))
            candidates = [at + 4 * index for at in place.candidates]
            if op.kind in LOADS:
                self._receive(op, number, data, self._masked_load(address, candidates, width))
            else:
                self._masked_store(op, address, candidates, data)

    def _masked_load(self, address: Term, candidates: list[int], width: int) -> Term:
        value = word = self.memory.look_up(address, candidates, width)
        if width < 4 and _LOAD_BUS in self._effects:  # a bus carries the whole aligned word
            aligned = self._terms.bit_and(address, constant(~3))
            word = self.memory.look_up(aligned, sorted({at & ~3 for at in candidates}), 4)
        for bus in (_LOAD_BUS, _SHARED_BUS):
            self._drive(bus, word)
        return value

    def _masked_store(self, op: DecodedInstruction, address: Term, candidates: list[int], data: Term) -> None:
        width = op.width or 4
        if _MEMORY in self._effects:
            old = self.memory.around(address, candidates)
            word = data if width == 4 else self._terms.function("opaque", old, address, data)
            self._pass_word(op, data, old)
            self._observe(_MEMORY, _Held(old), _Held(word))
            for bus in (_STORE_BUS, _SHARED_BUS):
                self._drive(bus, word)
        self.memory.scatter(address, candidates, width, data)

    def _pass_word(self, op: DecodedInstruction, register: Term, in_memory: Term) -> None:
        """What one transferred word puts on the operand latches."""
        terms = {Port.RD: register, Port.MEMORY: in_memory}
        self._drive_operands(*map(terms.get, self._forms[op.form].each_word))

    def _word_at(self, address: int) -> Term:
        """Whatever is neither in RAM nor drawn is public, and the next step has the value."""
        if address in self._device.stream:
            return self._inputs.draw()
        return self.memory.word(address & ~3) if address in self._device.ram else _PUBLIC

    def _load(self, address: int, width: int) -> Term:
        value = _PUBLIC
        for at, done, count in _pieces(address, width):
            word = self._word_at(at)
            for bus in (_LOAD_BUS, _SHARED_BUS):
                self._drive(bus, word)
            value = self._terms.insert(value, word, lowest=8 * (at & 3), width=8 * count, to=8 * done)
        return value

    def _store(self, address: int, width: int, data: Term) -> None:
        for at, done, count in _pieces(address, width):
            old = self.memory.word(at & ~3)
            place = "word", at & ~3
            word = self._terms.insert(old, data, lowest=8 * done, width=8 * count, to=8 * (at & 3))
            self._held[place] = _Held(old, self._held.get(place, _Held()).writer)
            self._drive(_MEMORY, word, place)
            for bus in (_STORE_BUS, _SHARED_BUS):
                self._drive(bus, word)
            self.memory.write(at & ~3, word)


def _pieces(address: int, width: int) -> Iterator[tuple[int, int, int]]:
    """An access, split where it straddles words: each piece's address, the bytes before it, and its own."""
    first = min(width, 4 - address % 4)
    yield address, 0, first
    if first < width:
        yield address + first, first, width - first
