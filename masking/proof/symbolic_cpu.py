"""Runs a call on terms in place of numbers, and lists what each instruction shows under the leakage model.

It follows the same rules as the simulator's engine, and shares only the decoder and the tables with it.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...core.isa.instruction import (
    JUMPS,
    LOADS,
    LR,
    PC,
    TRANSFERS,
    Alu,
    DecodedInstruction,
    Kind,
    Shift,
    Trait,
)
from ...core.isa.processor import Port
from ...core.isa.registry import RULES
from ...core.leakage import CROSS_PORT, MODELS, OVERWRITE, PIPELINE, VALUE, Effect
from ...core.symbolic.device import Step, transferred
from ...core.symbolic.execution import Execution
from ...core.symbolic.words import Expr
from ..circuit import ONES
from .memory import Leaf, TermMemory
from .paths import CallPath
from .terms import Term, Terms, constant, field_route, shift_route

_A, _B, _RESULT, _SHIFTER, _LOAD_BUS, _STORE_BUS, _SHARED_BUS, _MEMORY = PIPELINE
#: The flags that each pair of condition codes reads.
_CONDITIONS = ("z", "c", "n", "v", "cz", "nv", "nvz", "")
_SWAPPED_BYTES = tuple(bit ^ 24 for bit in range(32))
_REVERSED_BITS = tuple(range(31, -1, -1))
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


class Unsupported(Exception):
    """The call leaves what the verifier can follow."""


class _Held(NamedTuple):
    """What a register, a latch or a word of memory holds, and the address of the instruction that put it."""

    term: Term = _PUBLIC
    writer: int | None = None


class SymbolicCpu:
    """A processor whose registers and latches hold terms. It collects `observations` as it runs.

    A public register holds no term of its own: the path's step gives its value, or its unknown bits.
    """

    def __init__(
        self,
        execution: Execution,
        path: CallPath,
        witnesses: Sequence[Mapping[str, bytes]],
        published: Collection[Leaf] = (),
    ) -> None:
        self.terms = Terms()
        self.memory = TermMemory(execution, path, self.terms, witnesses, published)
        #: The values that were declared public although they depend on shares.
        self.declassified: list[Term] = []
        self.declassifications = 0
        self._model = path.state.model
        self._publics: dict[Expr, Term] = {}
        self.observations: list[Observation] = []
        self.touched_a_share = False
        self._execution = execution
        self._forms = RULES[execution.rules]
        self._effects = set(MODELS[execution.model])
        self._crossing = [pair for pair in CROSS_PORT.items() if pair[0] in self._effects]
        self._held: dict[object, _Held] = {}  # by register number, latch's effect or ("word", address)
        self._secret_flags: set[str] = set()
        #: The two shares of the last value that was declared public.
        self._revealed: set[Term] = set()
        self._step: Step

    def run(self, step: Step) -> None:
        """Run one instruction, or raise `Unsupported`."""
        self._step = step
        op = step.op
        condition = op.immediate >> 4 if op.kind == Kind.IF_THEN else op.condition
        self._require_public_flags(_CONDITIONS[condition // 2])
        if op.kind in TRANSFERS:
            self._transfer(op)
            return
        self._read_operands(op)
        if op.kind == Kind.BRANCH_TABLE:
            for number in (op.rn, op.rm):
                self._require_public(number, "a jump")
            self._load(self._execution.device.flash.start, op.width)
        elif op.kind in JUMPS:
            for number in (op.rn, op.rm):
                self._require_public(number, "a branch")
            if Trait.LINK in op.traits:
                self._write_register(op.rd if op.kind == Kind.JUMP else LR, _PUBLIC)
        elif op.kind == Kind.WRITE_STATUS:
            self._require_public(op.rn, "the status register")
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
            self._publics[word] = self.terms.public(word.unknown, self._model.value(word))
        return self._publics[word]

    def _is_shared(self, number: int | None) -> bool:
        return bool(self._held.get(number, _Held()).term.shared)

    def _require_public(self, number: int | None, what: str) -> None:
        if self._is_shared(number):
            raise Unsupported(f"{what} depends on a share")

    def _number(self, number: int | None, what: str) -> int | None:
        """A public register's value, or None if it can have several."""
        self._require_public(number, what)
        word = 0 if number is None else self._step.registers[number]
        return word if isinstance(word, int) else None

    def _unknown(self, number: int | None) -> Term:
        """The result of shifting or multiplying a register by a public word that can have several values."""
        self._require_public(number, "what a word of unknown value shifts or multiplies")
        return self.terms.public(ONES, 0)

    def _require_public_flags(self, flags: str) -> None:
        if self._secret_flags.intersection(flags):
            raise Unsupported("it reads a flag that depends on a share")

    def _observe(self, effect: Effect, *values: _Held) -> None:
        """Note that `effect` exposes the XOR of `values`, of which the last is the new one."""
        if not self._step.recorded:
            return
        new = values[-1].term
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
        self._observe(effect, self._held.get(place, _Held()), _Held(term))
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
        self._observe(VALUE, _Held(term))
        if number == PC and term.shared:
            raise Unsupported("a jump depends on a share")
        if number is not None:
            self._drive(OVERWRITE, term, number)

    # Arithmetic

    def _second_operand(self, op: DecodedInstruction) -> Term:
        if op.rm is None and op.shift == Shift.NONE:
            return constant(op.immediate)
        term = self._register(op.rm)
        if op.shift == Shift.NONE:
            return term
        if op.shift == Shift.RRX:
            self._require_public_flags("c")
            self._require_public(op.rm, "a rotation through the carry")
            term = self._unknown(op.rm)
        elif (amount := op.amount or self._number(op.ra, "the amount of a shift")) is None:
            term = self._unknown(op.rm)
        else:
            if not op.amount:  # RV32 reads five bits of the register, and Arm eight
                amount &= 31 if op.width else 255
            term = self.terms.route(term, shift_route(op.shift, amount))
        self._drive(_SHIFTER, term)
        return term

    def _compute(self, op: DecodedInstruction) -> None:
        result = self._result(op)
        if self._step.declassifies:
            if result.shared:
                self.declassified.append(result)
            self.declassifications += 1
            result = _PUBLIC
        sets = Trait.SETS_FLAGS | Trait.SETS_FLAGS_OUTSIDE_IT.when(not self._step.in_it_block)
        if op.traits & sets:
            arithmetic = op.operation in (Alu.ADD, Alu.ADC, Alu.SUB, Alu.SBC, Alu.RSB)
            flags = set("nzcv" if arithmetic else "nz")
            if result.shared:
                self._secret_flags |= flags
            else:
                self._secret_flags -= flags
            if (arithmetic or op.shift != Shift.NONE) and any(map(self._is_shared, (op.rn, op.rm))):
                self._secret_flags |= {"c", "v"} if arithmetic else {"c"}
        destinations = (op.rd, op.ra) if Trait.DUAL in op.traits else (op.rd,)
        for number in destinations:
            self._drive(_RESULT, result)
            self._write_register(number, result)

    def _result(self, op: DecodedInstruction) -> Term:
        terms = self.terms
        a = self._register(op.rn)
        match op.kind:
            case Kind.DATA:
                return self._data(op, a, self._second_operand(op))
            case Kind.MOVE_TOP:
                return self._insert(self._register(op.rd), constant(op.immediate), lowest=0, width=16, to=16)
            case Kind.INSERT:
                return self._insert(self._register(op.rd), a, lowest=0, width=op.width, to=op.amount)
            case Kind.EXTRACT:
                source = a if op.rm is None else self._register(op.rm)
                bits = terms.route(source, field_route(op.amount, op.width, Trait.SIGNED in op.traits))
                return bits if op.rm is None else terms.add(bits, a)
            case Kind.REVERSE:
                swapped = terms.route(self._register(op.rm), _SWAPPED_BYTES)
                if op.shift == Shift.NONE:
                    return swapped
                return terms.route(swapped, shift_route(op.shift, op.amount))
            case Kind.MULTIPLY:
                shared, other = (op.rn, op.rm) if a.shared else (op.rm, op.rn)
                if (factor := self._number(other, "each factor")) is None:
                    product = self._unknown(shared)
                else:
                    product = terms.times(self._register(shared), factor)
                accumulate = terms.subtract if Trait.NEGATE in op.traits else terms.add
                return accumulate(self._register(op.ra), product)
            case Kind.READ_STATUS:
                self._require_public_flags("nzcv")
                return _PUBLIC
            case Kind.SCALAR:
                return self._scalar(op)
        raise Unsupported("the verifier lacks this kind of instruction")

    def _scalar(self, op: DecodedInstruction) -> Term:
        """RBIT only moves bits. The others are followed only if all that they read is public."""
        b = self._second_operand(op)
        if op.operation == Alu.RBIT:
            return self.terms.route(b, _REVERSED_BITS)
        sources = [op.rn, op.rm]
        if op.operation != Alu.MUL_LONG:  # which only writes rd and ra
            sources.append(op.ra)
            if Trait.DUAL in op.traits:
                sources.append(op.rd)
        for number in sources:
            self._require_public(number, "an instruction that the verifier lacks")
        return _PUBLIC

    def _data(self, op: DecodedInstruction, a: Term, b: Term) -> Term:
        terms, operation = self.terms, op.operation
        assert operation
        if operation in (Alu.MVN, Alu.BIC, Alu.ORN):
            b = terms.invert(b)
        if operation in (Alu.MOV, Alu.MVN):
            return b
        if operation in (Alu.ADC, Alu.SBC, Alu.LESS):
            if operation != Alu.LESS:
                self._require_public_flags("c")
            if a.shared or b.shared:
                raise Unsupported("an instruction that the verifier lacks depends on a share")
            return _PUBLIC
        match operation:
            case Alu.EOR:
                return terms.xor(a, b)
            case Alu.AND | Alu.BIC:
                return terms.bit_and(a, b)
            case Alu.ORR | Alu.ORN:
                return terms.bit_or(a, b)
            case Alu.ADD:
                return terms.add(a, b)
            case Alu.SUB:
                return terms.subtract(a, b)
            case Alu.RSB:
                return terms.subtract(b, a)
        raise Unsupported("the verifier lacks this operation")

    def _insert(self, into: Term, source: Term, lowest: int, width: int, to: int) -> Term:
        """`into`, with `width` bits of `source`, from bit `lowest`, put at bit `to`."""
        kept = self.terms.bit_and(into, constant(~((ONES >> (32 - width)) << to)))
        return self.terms.xor(kept, self.terms.route(source, field_route(lowest, width, to=to)))

    # Memory

    def _transfer(self, op: DecodedInstruction) -> None:
        if Trait.EXCLUSIVE in op.traits:
            raise Unsupported("the verifier lacks exclusive loads and stores")
        for number in (op.rn, op.rm):
            self._require_public(number, "an address")
        moves = [(number, self._register(number), address) for number, address in self._places(op)]
        self._read_operands(op)
        if Trait.WRITEBACK in op.traits:
            self._write_register(op.rn, _PUBLIC)
        for number, data, address in moves:
            width = op.width or 4
            if op.kind in LOADS:
                loaded = self._load(address, width)
                self._pass_word(op, data, loaded)
                extended = self.terms.route(loaded, field_route(0, 8 * width, Trait.SIGNED in op.traits))
                self._write_register(number, extended)
            elif address not in self._execution.device.ram:
                self._pass_word(op, data, _PUBLIC)
            else:
                self._pass_word(op, data, self.memory.word(address & ~3))
                self._store(address, width, data)

    def _places(self, op: DecodedInstruction) -> list[tuple[int | None, int]]:
        """Any word of flash stands for an entry of a public table whose index can have several values."""
        place, device = self._step.place, self._execution.device
        if place is None or not place.candidates:
            return self._step.transfers()
        size = (op.width or 4) * len(transferred(op))
        words = {
            at & ~3 for first in place.candidates for at in range(first, first + size) if at in device.ram
        }
        if any(self.memory.word(at).shared for at in words):
            raise Unsupported("it reads a table beside a share")
        return [(number, device.flash.start) for number in transferred(op)]

    def _pass_word(self, op: DecodedInstruction, register: Term, in_memory: Term) -> None:
        """What one transferred word puts on the operand latches."""
        terms = {Port.RD: register, Port.MEMORY: in_memory}
        self._drive_operands(*map(terms.get, self._forms[op.form].each_word))

    def _load(self, address: int, width: int) -> Term:
        value = _PUBLIC
        for at, done, count in _pieces(address, width):
            # Whatever lies in flash is public, and the next step has the value.
            word = self.memory.word(at & ~3) if at in self._execution.device.ram else _PUBLIC
            for bus in (_LOAD_BUS, _SHARED_BUS):
                self._drive(bus, word)
            value = self._insert(value, word, lowest=8 * (at & 3), width=8 * count, to=8 * done)
        return value

    def _store(self, address: int, width: int, data: Term) -> None:
        for at, done, count in _pieces(address, width):
            old = self.memory.word(at & ~3)
            place = "word", at & ~3
            word = self._insert(old, data, lowest=8 * done, width=8 * count, to=8 * (at & 3))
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
