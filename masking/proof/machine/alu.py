"""The results and the flags of the instructions that compute, as terms."""

from collections.abc import Callable
from functools import partial

from ....core.isa.dataflow import SUMS
from ....core.isa.instruction import Alu, DecodedInstruction, Kind, Shift, Trait
from ....core.leakage.effects import Signal
from ...circuit import ONES
from ..expressions.arithmetic import Arithmetic
from ..expressions.terms import Term, constant, shift_route
from .flags import Flags

_SWAPPED_BYTES = tuple(bit ^ 24 for bit in range(32))
_REVERSED_BITS = tuple(range(31, -1, -1))
#: These may set the Q flag.
_SATURATING = (
    Alu.MUL_HALVES,
    Alu.MUL_WORD_HALF,
    Alu.MUL_DUAL,
    Alu.SATURATE,
    Alu.SATURATE16,
    Alu.SATURATING_ADD,
)
#: Of these, only what they read is known.
_OPAQUE = (*_SATURATING, Alu.MUL_TOP, Alu.SUM_DIFFERENCES, Alu.SEL, Alu.PARALLEL)


class Unsupported(Exception):
    """The call leaves what the verifier can follow."""


class SymbolicAlu:
    """`read` gives a register's term, and `emit` is told the words on the way to the ALU."""

    def __init__(
        self,
        terms: Arithmetic,
        flags: Flags,
        read: Callable[[int | None], Term],
        emit: Callable[[Signal, Term], None],
    ) -> None:
        self._terms, self._flags, self._read, self._emit = terms, flags, read, emit

    def results(self, op: DecodedInstruction, sets_flags: bool) -> list[Term]:
        """The word for rd and, if there are two, that for ra. It sets every flag but N and Z."""
        if op.kind == Kind.MOVE_PAIR:
            return [self._read(op.rn), self._read(op.rm)]
        if op.kind == Kind.SCALAR:
            return self._scalar(op, self._read(op.rn), self._second_operand(op, sets_carry=False))
        return [self._result(op, self._read(op.rn), sets_flags)]

    def _result(self, op: DecodedInstruction, a: Term, sets_flags: bool) -> Term:
        terms, read = self._terms, self._read
        match op.kind:
            case Kind.DATA:
                b = self._second_operand(op, sets_carry=sets_flags and op.operation not in SUMS)
                self._emit(Signal.ALU_INPUT, b)
                copies = op.operation == Alu.MOV and op.shift == Shift.NONE
                if not copies or op.rm is not None:
                    self._emit(Signal.MOVED if copies else Signal.PROCESSED, read(op.rm))
                return self._sum(op, a, b, sets_flags) if op.operation in SUMS else self._logic(op, a, b)
            case Kind.MOVE_TOP:
                return terms.insert(read(op.rd), constant(op.immediate), lowest=0, width=16, to=16)
            case Kind.INSERT:
                return terms.insert(read(op.rd), a, lowest=0, width=op.width, to=op.amount)
            case Kind.EXTRACT:
                source = a if op.rm is None else read(op.rm)
                bits = terms.field(source, op.amount, op.width, Trait.SIGNED in op.traits)
                return bits if op.rm is None else terms.add(bits, a)
            case Kind.REVERSE:
                swapped = terms.route(read(op.rm), _SWAPPED_BYTES)
                if op.shift == Shift.NONE:
                    return swapped
                return terms.route(swapped, shift_route(op.shift, op.amount))
            case Kind.MULTIPLY:
                accumulate = terms.subtract if Trait.NEGATE in op.traits else terms.add
                return accumulate(read(op.ra), terms.multiply(a, read(op.rm)))
            case Kind.READ_STATUS:
                return self._flags.status()
        raise Unsupported("the verifier lacks this kind of instruction")

    def _second_operand(self, op: DecodedInstruction, sets_carry: bool) -> Term:
        terms, flags = self._terms, self._flags
        if op.rm is None and op.shift == Shift.NONE:
            if sets_carry and Trait.IMMEDIATE_CARRY in op.traits:
                flags.set("c", partial(constant, (op.immediate >> 31) & 1))
            return constant(op.immediate)
        value = self._read(op.rm)
        if op.shift == Shift.NONE:
            return value
        if op.shift == Shift.RRX:
            shifted = terms.xor(terms.field(value, 1, 31), terms.field(flags["c"], 0, 1, to=31))
            if sets_carry:
                flags.set("c", partial(terms.field, value, 0, 1))
        else:  # RV32 reads five bits of a register's amount, and Arm eight
            amount = (
                constant(op.amount) if op.amount else terms.field(self._read(op.ra), 0, 5 if op.width else 8)
            )
            shifted = terms.shifted(op.shift, value, amount)
            if sets_carry and amount.largest:
                self._set_carry_of_shift(op.shift, value, amount)
        self._emit(Signal.SHIFTED, shifted)
        return shifted

    def _set_carry_of_shift(self, kind: Shift, value: Term, amount: Term) -> None:
        """The last bit that is shifted out, or the old carry if there is none."""
        terms = self._terms
        old = constant(0) if amount.constant else self._flags["c"]

        def carry() -> Term:
            almost = terms.shifted(kind, value, terms.subtract(amount, constant(1)))
            last = terms.field(almost, 31 if kind == Shift.LSL else 0, 1)
            return last if amount.constant else terms.choose(terms.is_zero(amount), old, last)

        self._flags.set("c", carry)

    def _logic(self, op: DecodedInstruction, a: Term, b: Term) -> Term:
        terms = self._terms
        if op.operation in (Alu.MVN, Alu.BIC, Alu.ORN):
            b = terms.invert(b)
        match op.operation:
            case Alu.MOV | Alu.MVN:
                return b
            case Alu.EOR:
                return terms.xor(a, b)
            case Alu.AND | Alu.BIC:
                return terms.bit_and(a, b)
            case Alu.ORR | Alu.ORN:
                return terms.bit_or(a, b)
            case Alu.LESS:
                return terms.below(a, b, Trait.SIGNED in op.traits)
        raise Unsupported("the verifier lacks this operation")

    def _sum(self, op: DecodedInstruction, a: Term, b: Term, sets_flags: bool) -> Term:
        terms = self._terms
        if op.operation == Alu.RSB:
            a, b = b, a
        subtracts = op.operation in (Alu.SUB, Alu.RSB)
        if op.operation == Alu.SBC:
            b = terms.invert(b)
        total = terms.subtract(a, b) if subtracts else terms.add(a, b)
        if op.operation in (Alu.ADC, Alu.SBC):
            total = terms.add(total, self._flags["c"])

        def flag(rule: Callable[[Term, Term, Term], Term]) -> Term:
            return rule(a, terms.invert(b) if subtracts else b, total)

        cannot_carry = op.operation == Alu.ADD and not a.largest & b.largest
        if sets_flags and (cannot_carry or (subtracts and not b.largest)):
            self._flags.set("c", partial(constant, int(subtracts)))
            self._flags.set("v", partial(constant, 0))
        elif sets_flags:
            self._flags.set("c", partial(flag, terms.carry))
            self._flags.set("v", partial(flag, terms.overflow))
        return total

    def _scalar(self, op: DecodedInstruction, a: Term, b: Term) -> list[Term]:
        terms, flags = self._terms, self._flags
        signed, is_long = Trait.SIGNED in op.traits, Trait.DUAL in op.traits
        low = self._read(op.rd) if is_long and op.operation != Alu.MUL_LONG else constant(0)
        high = self._read(op.ra) if op.operation != Alu.MUL_LONG else constant(0)
        if op.operation in _SATURATING:
            flags.set("q", partial(terms.function, "opaque", a, b, high, flags["q"], bits=1))
        if op.operation == Alu.PARALLEL and not op.amount:  # only the kind that wraps sets GE
            flags.set("g", partial(terms.function, "opaque", a, b, bits=0b1111))
        match op.operation:
            case Alu.MUL_LONG | Alu.MLA_LONG | Alu.UMAAL:
                return self._long_product(op, a, b, low, high)
            case Alu.MUL_HALVES if not is_long:
                half_a = terms.field(a, 16 * (op.immediate >> 1), 16, signed=True)
                half_b = terms.field(b, 16 * (op.immediate & 1), 16, signed=True)
                return [terms.add(terms.multiply(half_a, half_b), high)]
            case Alu.MUL_HIGH:
                return [terms.high_product(a, b, signed, signed and not op.immediate)]
            case Alu.DIVIDE:
                return [terms.choose(terms.is_zero(b), constant(0), terms.divide("divide", a, b, signed))]
            case Alu.QUOTIENT | Alu.REMAINDER:
                return [terms.divide("divide" if op.operation == Alu.QUOTIENT else "remainder", a, b, signed)]
            case Alu.CLZ:
                return [terms.function("leading zeros", b, bits=63)]
            case Alu.RBIT:
                return [terms.route(b, _REVERSED_BITS)]
            case Alu.EXTEND16:
                sums = (terms.add(terms.field(a, at, 16), terms.field(b, at, 8, signed)) for at in (0, 16))
                return [
                    terms.xor(
                        *(terms.field(half, 0, 16, to=at) for half, at in zip(sums, (0, 16), strict=True))
                    )
                ]
            case Alu.PACK:
                halves = (a, constant(op.immediate)), (b, constant(ONES & ~op.immediate))
                return [terms.xor(*(terms.bit_and(*half) for half in halves))]
        if op.operation not in _OPAQUE:
            raise Unsupported("the verifier lacks this operation")
        selector = flags["g"] if op.operation == Alu.SEL else constant(0)
        return [terms.function("opaque", a, b, low, high, selector) for _ in range(2 if is_long else 1)]

    def _long_product(self, op: DecodedInstruction, a: Term, b: Term, low: Term, high: Term) -> list[Term]:
        terms, signed = self._terms, Trait.SIGNED in op.traits
        bottom, top = terms.multiply(a, b), terms.high_product(a, b, signed, signed)
        if op.operation == Alu.MLA_LONG:
            top = terms.add(top, high)
        for addend in (low, high) if op.operation == Alu.UMAAL else (low,):
            if addend.largest:
                total = terms.add(bottom, addend)
                bottom, top = total, terms.add(top, terms.carry(bottom, addend, total))
        return [bottom, top]
