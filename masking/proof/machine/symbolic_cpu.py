"""Runs a call on terms in place of numbers, and gives the signals of each instruction to an observer.

It follows the same rules as the simulator's engine, and shares only the decoder and the tables with it.
"""

from collections.abc import Iterator

from ....core.isa.dataflow import SUMS, transferred
from ....core.isa.instruction import (
    ALWAYS,
    JUMPS,
    LOADS,
    LR,
    MULTIPLE_TRANSFERS,
    SP,
    TRANSFERS,
    Alu,
    DecodedInstruction,
    Kind,
    Shift,
    Trait,
)
from ....core.isa.processor import Port
from ....core.isa.registry import RULES
from ....core.leakage.effects import NARROW_READS, WIDE_READS, Signal
from ....core.symbolic.device import Step
from ....core.symbolic.execution import Execution
from ....core.symbolic.words import Expr, is_secret
from ..expressions.arithmetic import Arithmetic
from ..expressions.terms import Term, constant
from .alu import SymbolicAlu, Unsupported
from .flags import Flags
from .inputs import TermInputs
from .memory import TermMemory
from .observer import NOTHING, PUBLIC, Held, Observer
from .paths import CallPath

#: A model that shows only these sees nothing of a store.
_OF_REGISTERS = frozenset({Signal.VALUE, Signal.WRITTEN})


class SymbolicCpu:
    """A processor whose registers hold terms. Its `observer` collects what the leakage model exposes.

    A public register holds no term of its own: the path's step gives its value, or its unknown bits.
    """

    def __init__(
        self,
        execution: Execution,
        path: CallPath,
        terms: Arithmetic,
        inputs: TermInputs,
        observer: Observer | None = None,
    ) -> None:
        self._terms, self._inputs, self._device = terms, inputs, execution.device
        self.memory = TermMemory(execution.device, path, terms, inputs)
        #: The values that were declared public although they depend on shares.
        self.declassified: list[Term] = []
        self.declassifications = 0
        self._model = path.state.model
        self._publics: dict[Expr, Term] = {}
        self.observer = observer or Observer(execution.effects, terms)
        self._emit = self.observer.emit
        self._has_read_ports = self.observer.wants(NARROW_READS[0])
        self._shows_stores = any(not effect.shows <= _OF_REGISTERS for effect in execution.effects)
        self._tables = {name: RULES[name] for name in execution.checked_rules}
        self._held: dict[int | None, Held] = {}
        #: What the register held that the last instruction wrote, and the register that was stored last.
        self._stale: dict[int | None, Held] = {}
        self._last_stored: int | None = None
        #: The instruction that last stored to each word.
        self._writers: dict[int, int] = {}
        self._flags = Flags(terms)
        self._alu = SymbolicAlu(terms, self._flags, self._register, self._emit)
        self._step: Step

    def run(self, step: Step) -> None:
        """Run one instruction, or raise `Unsupported`. No share decides a jump on a path."""
        self._step = self.observer.step = step
        op = step.op
        self._flags.gate = None if step.predicate == ALWAYS else self._flags.holds(step.predicate)
        self.observer.gate = self._flags.gate
        if op.kind in TRANSFERS:
            self._transfer(op)
            return
        self._read_operands(op)
        if op.kind == Kind.BRANCH_TABLE:
            self._emit(Signal.ADDRESS, PUBLIC)
            self._load(self._device.flash.start, op.width)
        elif op.kind in JUMPS:
            if Trait.LINK in op.traits:
                self._write_register(op.rd if op.kind == Kind.JUMP else LR, PUBLIC)
        elif op.kind == Kind.WRITE_STATUS:
            written = ("nzcvq" if op.immediate & 2 else "") + ("g" if op.immediate & 1 else "")
            self._flags.set_status(self._register(op.rn), written)
            self._show_flags(may_be_shared=True)
        elif op.kind not in (Kind.NOTHING, Kind.IF_THEN, Kind.CLEAR_EXCLUSIVE):
            self._compute(op)

    # State and leakage

    @property
    def shares_in_registers(self) -> dict[int, Term]:
        """The term in each register that is not public."""
        return {
            number: held.term
            for number, held in self._held.items()
            if number is not None and held.term.shared
        }

    def _register(self, number: int | None) -> Term:
        if number is None:
            return PUBLIC
        term = self._held.get(number, NOTHING).term
        if term.shared:
            return term
        word = self._step.registers[number]
        if isinstance(word, int):
            return constant(word)
        if word not in self._publics:
            self._publics[word] = self._terms.public(word.unknown, self._model.value(word))
        return self._publics[word]

    def _is_shared(self, number: int | None) -> bool:
        return bool(self._held.get(number, NOTHING).term.shared)

    def _read_ports(self, op: DecodedInstruction) -> None:
        """The decoder reads while the instruction before is running, and finds its destination unchanged."""
        stale, self._stale = self._stale, {}
        for signal, number in zip(WIDE_READS if op.is_wide else NARROW_READS, op.reads, strict=True):
            self._emit(signal, (stale.get(number) or self._held.get(number, NOTHING)).term)

    def _read_operands(self, op: DecodedInstruction) -> None:
        numbers = {Port.PUBLIC: None, Port.RD: op.rd, Port.RN: op.rn, Port.RM: op.rm, Port.RA: op.ra}
        if self._has_read_ports:
            self._read_ports(op)
        for rules, forms in self._tables.items():
            ports = forms[op.form].a, forms[op.form].b
            a, b = (None if port is Port.KEEP else self._register(numbers[port]) for port in ports)
            if self._step.declassifies and a and b and (op.operation == Alu.EOR or a is b):
                self.observer.revealed = {a, b}
            self.observer.drive_operands(rules, a, b)

    def _write_register(self, number: int | None, term: Term) -> None:
        self._emit(Signal.VALUE, term)
        if number is None:
            return
        old = self._held.get(number, NOTHING)
        if gate := self._flags.gate:
            old = old._replace(term=self._register(number))
        self._emit(Signal.WRITTEN, term, old)
        if number == self._last_stored:
            self._emit(Signal.STORED_REGISTER, term)
        self._stale = {number: old}
        self._held[number] = Held(
            self._terms.choose(gate, term, old.term) if gate else term, self._step.address
        )

    def _show_flags(self, may_be_shared: bool) -> None:
        """Give the flags that have just been set. Working out a public one would be wasted."""
        for name in self._flags.take_changed():
            if not (may_be_shared and self.observer.wants(Signal.FLAGS)):
                self._emit(Signal.FLAGS, PUBLIC, flag=name)
            else:
                self._emit(
                    Signal.FLAGS, self._flags.zero_word() if name == "z" else self._flags[name], flag=name
                )

    def _compute(self, op: DecodedInstruction) -> None:
        setting = Trait.SETS_FLAGS | Trait.SETS_FLAGS_OUTSIDE_IT.when(not self._step.in_it_block)
        sets_flags = bool(op.traits & setting)
        results = self._alu.results(op, sets_flags)
        if sets_flags:
            self._flags.set_sign_and_zero(results[0])
            sources = (results[0].shared, self._flags.gate, *map(self._is_shared, (op.rn, op.rm, op.ra)))
            only_shows_result = op.operation not in SUMS and op.shift == Shift.NONE
            self._show_flags(any(sources) and not (self._step.declassifies and only_shows_result))
        if self._step.declassifies:
            if self._flags.gate:
                raise Unsupported("a share decides whether a value is declared public")
            if results[0].shared:
                self.declassified.append(results[0])
            self.declassifications += 1
            results[0] = PUBLIC
        for number, result in zip((op.rd, op.ra), results, strict=False):
            self._emit(Signal.RESULT, result)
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
            self._write_register(op.rn, PUBLIC)
        for number, data, address in moves:
            width = op.width or 4
            self._emit(Signal.ADDRESS, PUBLIC)
            if op.kind in LOADS:
                self._receive(op, number, data, self._load(address, width))
            elif address not in self._device.ram:
                self._send(op, number, data, PUBLIC)
            else:
                self._send(op, number, data, self.memory.word(address & ~3))
                self._store(address, width, data)

    def _receive(self, op: DecodedInstruction, number: int | None, old: Term, loaded: Term) -> None:
        self._pass_word(op, old, loaded)
        self._write_register(
            number, self._terms.field(loaded, 0, 8 * (op.width or 4), Trait.SIGNED in op.traits)
        )
        self._note_if_stacked(op, loaded)

    def _send(self, op: DecodedInstruction, number: int | None, data: Term, in_memory: Term) -> None:
        """The signals of a store that do not depend on where it goes."""
        self._pass_word(op, data, in_memory)
        if self.observer.wants(Signal.STORE_DATA):
            bits = 8 * (op.width or 4)
            self._emit(Signal.STORE_DATA, self._terms.route(data, tuple(bit % bits for bit in range(32))))
        if not self._note_if_stacked(op, data):
            self._emit(Signal.STORED_REGISTER, data)
            self._last_stored = number

    def _note_if_stacked(self, op: DecodedInstruction, word: Term) -> bool:
        is_stacked = op.kind in MULTIPLE_TRANSFERS and op.rn == SP
        if is_stacked:
            self._emit(Signal.STACKED, word)
            self._last_stored = None
        return is_stacked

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
            self._emit(Signal.ADDRESS, address)
            if op.kind in LOADS:
                self._receive(op, number, data, self._masked_load(address, candidates, width))
            else:
                self._masked_store(op, number, address, candidates, data)

    def _masked_load(self, address: Term, candidates: list[int], width: int) -> Term:
        value = word = self.memory.look_up(address, candidates, width)
        if width < 4 and self.observer.wants(Signal.LOADED):  # a bus carries the whole aligned word
            aligned = self._terms.bit_and(address, constant(~3))
            word = self.memory.look_up(aligned, sorted({at & ~3 for at in candidates}), 4)
        self._emit(Signal.LOADED, word)
        return value

    def _masked_store(
        self, op: DecodedInstruction, number: int | None, address: Term, candidates: list[int], data: Term
    ) -> None:
        width = op.width or 4
        if self._shows_stores:
            old = self.memory.around(address, candidates)
            word = data if width == 4 else self._terms.function("opaque", old, address, data)
            self._send(op, number, data, old)
            self._emit(Signal.STORED, word, Held(old))
        self.memory.scatter(address, candidates, width, data)

    def _pass_word(self, op: DecodedInstruction, register: Term, in_memory: Term) -> None:
        """What one transferred word puts on the operand latches."""
        terms = {Port.RD: register, Port.MEMORY: in_memory}
        for rules, forms in self._tables.items():
            self.observer.drive_operands(rules, *map(terms.get, forms[op.form].each_word))

    def _word_at(self, address: int) -> Term:
        """Whatever is neither in RAM nor drawn is public, and the next step has the value."""
        if address in self._device.stream:
            return self._inputs.draw()
        return self.memory.word(address & ~3) if address in self._device.ram else PUBLIC

    def _load(self, address: int, width: int) -> Term:
        value = PUBLIC
        for at, done, count in _pieces(address, width):
            word = self._word_at(at)
            self._emit(Signal.LOADED, word)
            value = self._terms.insert(value, word, lowest=8 * (at & 3), width=8 * count, to=8 * done)
        return value

    def _store(self, address: int, width: int, data: Term) -> None:
        for at, done, count in _pieces(address, width):
            old = self.memory.word(at & ~3)
            word = self._terms.insert(old, data, lowest=8 * done, width=8 * count, to=8 * (at & 3))
            self._emit(Signal.STORED, word, Held(old, self._writers.get(at & ~3)))
            self._writers[at & ~3] = self._step.address
            self.memory.write(at & ~3, word)


def _pieces(address: int, width: int) -> Iterator[tuple[int, int, int]]:
    """An access, split where it straddles words: each piece's address, the bytes before it, and its own."""
    first = min(width, 4 - address % 4)
    yield address, 0, first
    if first < width:
        yield address + first, first, width - first
