"""What each Thumb and RV32 instruction does to words that may be expressions."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..isa.dataflow import transferred
from ..isa.instruction import (
    ALWAYS,
    LR,
    MULTIPLE_TRANSFERS,
    PC,
    STORES,
    TRANSFERS,
    Alu,
    DecodedInstruction,
    Kind,
    Shift,
    Trait,
)
from ..isa.processor import Processor
from .device import Flag, State
from .draws import note_use
from .walker import Stop, Walker
from .words import Word, Words

N, Z, C, V, OTHER_STATUS = range(5)
_SHIFTS = {Shift.LSL: "left", Shift.LSR: "right", Shift.ASR: "signed right"}
_ARITHMETIC = (Alu.ADD, Alu.ADC, Alu.SUB, Alu.SBC, Alu.RSB)
_GATES = (Alu.AND, Alu.BIC, Alu.ORR, Alu.ORN)
_Q_AND_GE_BITS = 0x080F_0000
#: These also set the Q or GE bits.
_SETS_OTHER_STATUS = (
    Alu.MUL_HALVES,
    Alu.MUL_WORD_HALF,
    Alu.MUL_DUAL,
    Alu.PARALLEL,
    Alu.SATURATE,
    Alu.SATURATE16,
    Alu.SATURATING_ADD,
)


def holds(words: Words, state: State, condition: int) -> Word:
    """1 where one of Arm's condition codes holds, and otherwise 0."""
    test = condition >> 1  # the lowest bit inverts the test
    flag = state.flag
    if condition >= ALWAYS:
        return 1
    if test < 4:  # EQ, CS, MI and VS
        result = flag((Z, C, N, V)[test])
    elif test == 4:  # HI
        result = words.bit_and(flag(C), words.xor(flag(Z), 1))
    else:  # GE
        result = words.equal(flag(N), flag(V))
        if test == 6:  # GT
            result = words.bit_and(result, words.xor(flag(Z), 1))
    return words.xor(result, condition & 1)


def sum_flags(words: Words, a: Word, b: Word, carry: Word, total: Word, bits: int) -> list[Flag]:
    """N, Z, C and V of `total`, which is a + b + carry in `bits` bits."""

    def carry_out() -> Word:
        return words.choose(carry, words.xor(words.below(a, total), 1), words.below(total, a))

    def overflow() -> Word:
        return words.field(words.bit_and(words.xor(a, total), words.xor(b, total)), bits - 1, 1)

    return [lambda: words.field(total, bits - 1, 1), lambda: words.equal(total, 0), carry_out, overflow]


def difference_flags(words: Words, a: Word, b: Word, difference: Word, bits: int) -> list[Flag]:
    """The same for a - b, as comparisons of a and b, which known bits decide more often."""

    def overflow() -> Word:
        return words.field(words.bit_and(words.xor(a, b), words.xor(a, difference)), bits - 1, 1)

    return [
        lambda: words.field(difference, bits - 1, 1),
        lambda: words.equal(a, b),
        lambda: words.xor(words.below(a, b), 1),
        overflow,
    ]


class _Prepared(NamedTuple):
    """An instruction, with what every step asks about it."""

    op: DecodedInstruction
    size: int
    may_jump: bool
    varies_in_time: bool


def _advance_it_block(if_then: int) -> int:
    """ITSTATE after one instruction: its low five bits shift left, until the block ends."""
    if not if_then & 0b111:
        return 0
    return (if_then & 0xE0) | ((if_then << 1) & 0x1F)


class ThumbOrRv32:
    """The `Semantics` of both 32-bit instruction sets. `decode` gives an address's instruction and size."""

    def __init__(
        self, processor: Processor, decode: Callable[[int], tuple[DecodedInstruction | None, int]]
    ) -> None:
        self.words = Words(32)
        self._processor, self._decode = processor, decode
        self._prepared = cache(self._prepare)

    def _prepare(self, address: int) -> _Prepared | None:
        op, size = self._decode(address)
        if op is None or not self._processor.has(op, size):
            return None
        return _Prepared(
            op, size, may_jump=Trait.BRANCHES in op.traits, varies_in_time=self._processor.varies(op)
        )

    def step(self, walker: Walker, state: State) -> None:
        if (prepared := self._prepared(state.address)) is None:
            raise Stop("it may reach a trap, or an instruction that the simulator lacks")
        op, size, branches, varies = prepared
        state.registers[PC] = state.address + 4
        following = state.address + size
        if_then = state.if_then
        runs = self._condition(walker, state, op, branches, varies)
        if runs == 0:
            if not if_then:
                walker.running(state, op)
            state.target, state.begins_stretch = following, branches
        elif op.kind in TRANSFERS:
            self._transfer(walker, state, op, following)
        elif branches and op.kind != Kind.DATA:
            self._branch(walker, state, op, following)
        else:
            if varies:
                walker.timed(state, (self._read(state, op.rn), self._read(state, op.rm)))
            self._compute_if(walker, state, op, following, runs)
        if if_then:
            state.if_then = _advance_it_block(if_then)

    def _condition(
        self, walker: Walker, state: State, op: DecodedInstruction, branches: bool, varies: bool
    ) -> Word:
        """1 if the instruction runs and 0 if not, or an expression for a conditional move."""
        words = self.words
        code = state.if_then >> 4 if state.if_then else op.condition
        if op.kind == Kind.BRANCH_ZERO:
            is_zero = words.equal(self._read(state, op.rn), 0)
            return walker.decide(
                state, walker.drawn(state, words.xor(is_zero, int(Trait.NEGATE in op.traits)))
            )
        if op.kind == Kind.BRANCH_COMPARE:  # its conditions are Arm's EQ, NE, HS, LO, GE and LT
            a, b = self._read(state, op.rn), self._read(state, op.rm)
            code = op.amount
            result = words.equal(a, b) if code < 2 else words.xor(words.below(a, b, signed=code > 3), 1)
            return walker.decide(state, walker.drawn(state, words.xor(result, code & 1)))
        if code >= ALWAYS:
            return 1
        condition = holds(words, state, code)
        if branches:
            return walker.decide(state, walker.drawn(state, condition))
        if varies or op.kind in TRANSFERS:
            return walker.predicate(state, walker.drawn(state, condition), is_slow=True)
        return walker.predicate(state, condition, is_slow=False)

    @staticmethod
    def _read(state: State, number: int | None) -> Word:
        return 0 if number is None else state.registers[number]

    def _write(self, walker: Walker, state: State, number: int | None, value: Word) -> None:
        if number == PC:
            self._jump(walker, state, value)
        elif number is not None:
            state.registers[number] = value

    def _jump(self, walker: Walker, state: State, target: Word, returns_to: int | None = None) -> None:
        target = self.words.bit_and(target, 0xFFFF_FFFE)
        if isinstance(target, int):  # any other is decided before the next instruction
            walker.decide(state, target)
        walker.jump(state, target, returns_to)

    # Branches, loads and stores

    def _branch(self, walker: Walker, state: State, op: DecodedInstruction, following: int) -> None:
        words = self.words
        links = Trait.LINK in op.traits
        base, index = self._read(state, op.rn), self._read(state, op.rm)
        returns_to = following if links else None
        if op.kind == Kind.BRANCH_TABLE:
            place = walker.locate(
                state, words.add(base, words.left(index, op.width // 2)), op.width, stores=False
            )
            walker.running(state, op, place)
            distance = words.left(walker.memory.load(state, place, 0, op.width), 1)
            self._jump(walker, state, words.add(state.address + 4, distance))
            return
        walker.running(state, op)
        if op.kind == Kind.JUMP:
            self._jump(walker, state, words.add(index, op.immediate & words.ones), returns_to)
            self._write(walker, state, op.rd, following)
            return
        if op.kind == Kind.BRANCH_REGISTER:
            self._jump(walker, state, index, returns_to)
        else:
            walker.jump(state, op.immediate & words.ones, returns_to)
        if links:
            state.registers[LR] = following | 1

    def _transfer(self, walker: Walker, state: State, op: DecodedInstruction, following: int) -> None:
        words, traits = self.words, op.traits
        numbers = transferred(op)
        if Trait.EXCLUSIVE in traits:
            raise Stop("exclusive loads and stores cannot be followed")
        base = self._read(state, op.rn)
        width = op.width or 4
        stores = op.kind in STORES
        offset: Word = op.immediate & words.ones
        if op.kind in MULTIPLE_TRANSFERS:
            offset = ((-4 if Trait.NEGATE in traits else 4) * len(numbers)) & words.ones
        elif op.rm is not None:
            offset = words.left(state.registers[op.rm], op.amount)
        moved = words.add(base, offset)
        address = walker.drawn(state, base if Trait.POST_INDEX in traits else moved)
        place = walker.locate(state, address, width * len(numbers), stores)
        walker.running(state, op, place)

        state.target = following
        data = [self._read(state, number) for number in numbers]
        if Trait.WRITEBACK in traits:
            self._write(walker, state, op.rn, moved)
        for index, number in enumerate(numbers):
            if stores:
                walker.memory.store(state, place, 4 * index, width, data[index])
                continue
            value = walker.memory.load(state, place, 4 * index, width)
            if width < 4 and Trait.SIGNED in traits:
                value = words.field(value, 0, 8 * width, signed=True)
            self._write(walker, state, number, value)

    # Everything else

    def _compute_if(
        self, walker: Walker, state: State, op: DecodedInstruction, following: int, runs: Word
    ) -> None:
        """Compute where `runs` is 1. If it is an expression, each register becomes a choice by it."""
        if op.kind == Kind.MULTIPLY or op.operation in _GATES:
            walker.combining(state, (op.rn, op.rm), is_logic=op.kind != Kind.MULTIPLY)
        elif op.kind == Kind.DATA and op.ra is not None:
            walker.combining(state, (op.rm, op.ra), is_logic=False)
        walker.running(state, op)
        if state.drawn and walker.judges_draws:
            note_use(state, op)
        state.target = following
        if isinstance(runs, int):
            self._compute(walker, state, op)
            return
        registers = state.registers.copy()
        flags = [state.flag(index) for index in range(len(state.flags))]
        self._compute(walker, state, op)
        choose = self.words.choose
        state.registers = [
            choose(runs, new, old) for new, old in zip(state.registers, registers, strict=True)
        ]
        state.flags = [choose(runs, state.flag(index), old) for index, old in enumerate(flags)]

    def _compute(self, walker: Walker, state: State, op: DecodedInstruction) -> None:
        words = self.words
        a = self._read(state, op.rn)
        sets_flags = Trait.SETS_FLAGS in op.traits or (
            not state.if_then and Trait.SETS_FLAGS_OUTSIDE_IT in op.traits
        )
        match op.kind:
            case Kind.DATA:
                is_logic = op.operation not in _ARITHMETIC
                b = self._second_operand(state, op, sets_flags and is_logic)
                result = self._logic(op, a, b) if is_logic else self._arithmetic(state, op, a, b, sets_flags)
                sets_flags &= is_logic
            case Kind.MOVE_TOP:
                result = words.insert(self._read(state, op.rd), op.immediate, 16, 16)
            case Kind.MOVE_PAIR:
                result = a
                self._write(walker, state, op.ra, self._read(state, op.rm))
            case Kind.INSERT:
                result = words.insert(self._read(state, op.rd), a, op.amount, op.width)
            case Kind.EXTRACT if op.rm is None:
                result = words.field(a, op.amount, op.width, Trait.SIGNED in op.traits)
            case Kind.EXTRACT:
                rotated = words.rotate(self._read(state, op.rm), op.amount, 32)
                result = words.add(a, words.field(rotated, 0, op.width, Trait.SIGNED in op.traits))
            case Kind.REVERSE:
                result = self._shifted(op.shift, words.reverse(self._read(state, op.rm), 8, 32), op.amount)
            case Kind.MULTIPLY:
                accumulate = words.subtract if Trait.NEGATE in op.traits else words.add
                result = accumulate(self._read(state, op.ra), words.multiply(a, self._read(state, op.rm)))
            case Kind.SCALAR:
                result = self._scalar(state, op, a, self._second_operand(state, op, sets_carry=False))
            case Kind.READ_STATUS:
                result = state.flag(OTHER_STATUS)
                for index in (N, Z, C, V):
                    result = words.bit_or(result, words.left(state.flag(index), 31 - index))
            case Kind.WRITE_STATUS:
                self._write_status(state, a, op.immediate)
                return
            case Kind.IF_THEN:
                state.if_then = op.immediate
                return
            case Kind.NOTHING | Kind.CLEAR_EXCLUSIVE:
                return
            case _:
                raise Stop("there is no rule for this kind of instruction")
        if sets_flags:
            state.flags[N] = lambda: words.right(result, 31)
            state.flags[Z] = lambda: words.equal(result, 0)
        declassifies = state.address in walker.device.marks.declassifying
        self._write(walker, state, op.rd, walker.declassify(state, result) if declassifies else result)

    def _write_status(self, state: State, status: Word, parts: int) -> None:
        words = self.words
        other = state.flag(OTHER_STATUS)
        if parts & 2:  # N, Z, C, V and Q
            state.flags[:4] = [words.field(status, 31 - index, 1) for index in (N, Z, C, V)]
            other = words.insert(other, words.right(status, 27), 27, 1)
        if parts & 1:  # GE
            other = words.insert(other, words.right(status, 16), 16, 4)
        state.flags[OTHER_STATUS] = other

    def _shifted(self, kind: Shift, value: Word, amount: Word) -> Word:
        if kind == Shift.NONE:
            return value
        if kind == Shift.ROR:
            return self.words.rotate(value, amount, 32)
        return self.words.shift(_SHIFTS[kind], value, amount)

    def _second_operand(self, state: State, op: DecodedInstruction, sets_carry: bool) -> Word:
        words = self.words
        if op.rm is None and op.shift == Shift.NONE:
            if sets_carry and Trait.IMMEDIATE_CARRY in op.traits:
                state.flags[C] = (op.immediate >> 31) & 1
            return op.immediate & words.ones
        value = self._read(state, op.rm)
        if op.shift == Shift.NONE:
            return value
        if op.shift == Shift.RRX:
            result = words.bit_or(words.right(value, 1), words.left(state.flag(C), 31))
            if sets_carry:
                state.flags[C] = words.bit_and(value, 1)
            return result
        amount = op.amount or words.bit_and(self._read(state, op.ra), 31 if op.width else 255)

        def last_bit_out() -> Word:
            almost = self._shifted(op.shift, value, words.subtract(amount, 1))
            return words.field(almost, 31 if op.shift == Shift.LSL else 0, 1)

        if sets_carry and op.amount:
            state.flags[C] = last_bit_out
        elif sets_carry:
            state.flags[C] = words.choose(words.equal(amount, 0), state.flag(C), last_bit_out())
        return self._shifted(op.shift, value, amount)

    def _logic(self, op: DecodedInstruction, a: Word, b: Word) -> Word:
        words = self.words
        match op.operation:
            case Alu.EOR:
                return words.xor(a, b)
            case Alu.MOV:
                return b
            case Alu.AND:
                return words.bit_and(a, b)
            case Alu.ORR:
                return words.bit_or(a, b)
            case Alu.BIC:
                return words.bit_and(a, words.invert(b))
            case Alu.ORN:
                return words.bit_or(a, words.invert(b))
            case Alu.MVN:
                return words.invert(b)
            case Alu.LESS:
                return words.below(a, b, Trait.SIGNED in op.traits)
        raise Stop("there is no rule for this operation")

    def _arithmetic(self, state: State, op: DecodedInstruction, a: Word, b: Word, sets_flags: bool) -> Word:
        words = self.words
        if op.operation in (Alu.SUB, Alu.RSB):
            a, b = (a, b) if op.operation == Alu.SUB else (b, a)
            result = words.subtract(a, b)
            if sets_flags:
                state.flags[:4] = difference_flags(words, a, b, result, 32)
            return result
        b = words.invert(b) if op.operation == Alu.SBC else b
        carry = 0 if op.operation == Alu.ADD else state.flag(C)
        result = words.add(words.add(a, b), carry)
        if sets_flags:
            state.flags[:4] = sum_flags(words, a, b, carry, result, 32)
        return result

    def _scalar(self, state: State, op: DecodedInstruction, a: Word, b: Word) -> Word:
        """The result for rd. A long one's high half goes into ra."""
        words = self.words
        signed = Trait.SIGNED in op.traits
        is_long = Trait.DUAL in op.traits
        low = self._read(state, op.rd) if is_long else 0
        high = self._read(state, op.ra)
        status = state.flag(OTHER_STATUS)
        if op.operation in _SETS_OTHER_STATUS:
            state.flags[OTHER_STATUS] = words.bit_and(words.opaque(a, b, low, high, status), _Q_AND_GE_BITS)
        match op.operation:
            case Alu.MUL_LONG | Alu.MLA_LONG | Alu.UMAAL:
                result = words.multiply(a, b)
                top = words.high_product(a, b, signed, signed)
                addends = {Alu.MLA_LONG: [low], Alu.UMAAL: [low, high]}.get(op.operation, [])
                for addend in addends:
                    result = words.add(result, addend)
                    top = words.add(top, words.below(result, addend))
                assert op.ra is not None
                state.registers[op.ra] = words.add(top, high) if op.operation == Alu.MLA_LONG else top
                return result
            case Alu.MUL_HALVES if not is_long:
                halves = (
                    words.field(factor, 16 * top, 16, signed=True)
                    for factor, top in ((a, op.immediate >> 1), (b, op.immediate & 1))
                )
                return words.add(words.multiply(*halves), high)
            case Alu.MUL_HIGH:
                return words.high_product(a, b, signed, signed and not op.immediate)
            case Alu.DIVIDE:
                return words.choose(words.equal(b, 0), 0, words.divide(a, b, signed))
            case Alu.QUOTIENT | Alu.REMAINDER:
                return words.divide(a, b, signed, "divide" if op.operation == Alu.QUOTIENT else "remainder")
            case Alu.CLZ:
                return words.leading_zeros(b)
            case Alu.RBIT:
                return words.reverse(b, 1, 32)
            case Alu.PACK:
                return words.bit_or(
                    words.bit_and(a, op.immediate), words.bit_and(b, words.ones & ~op.immediate)
                )
            case Alu.SATURATE:
                magnitude_bits = op.width - 1 if signed else op.width
                highest = (1 << magnitude_bits) - 1
                lowest = words.ones & ~highest if signed else 0
                capped = words.choose(words.below(highest, b, signed=True), highest, b)
                return words.choose(words.below(b, lowest, signed=True), lowest, capped)
        operands = (a, b, low, high, status if op.operation == Alu.SEL else 0)
        if is_long:
            assert op.ra is not None
            state.registers[op.ra] = words.opaque(*operands)
        return words.opaque(*operands)
