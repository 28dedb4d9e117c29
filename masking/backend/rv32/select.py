"""Instruction selection for RV32I, which has no rotation, no AND-NOT and no reversal of bytes."""

from ...circuit import ONES, Gate, ror, swap_bytes
from ..interface import Value
from ..select import whole_bytes
from ..shift_select import ShiftSelector

#: An offset has 12 bits with a sign, and a pointer is moved by one such step.
REACH = 480


def is_immediate(value: int) -> bool:
    """Whether a word fits an instruction's 12 signed bits."""
    return ((value + 2048) & ONES) < 4096


class Rv32Selector(ShiftSelector):
    """The selector for RV32I. A complement waits until it meets an AND, but not with `eager`."""

    reach = REACH

    def __init__(self, eager: bool) -> None:
        super().__init__()
        self._eager = eager
        self._complements: dict[int, int] = {}

    def _gate(self, gate: Gate, *inputs: Value) -> Value:
        """A rotation that several gates take apart is cheaper done once."""
        value = super()._gate(gate, *inputs)
        if value.temp is None:
            return value
        if gate.op == "ror" and self._is_used_again and self._needed == ONES:
            return Value(self._turn(value, ONES), 0, value.offset)
        if (
            gate.op == "xor"
            and self._eager
            and value.offset == ONES
            and any(operand.temp is None for operand in inputs)
        ):
            return Value(self._complement(value.temp), value.rotation)
        return value

    def _keep_bits(self, a: Value, bits: int) -> Value:
        """A mask can come before or after a shift. That choice lets shifts both ways share one constant."""

        def expense(mask: int) -> tuple[bool, bool, int]:
            """An immediate is best, then a constant that is at hand, then the smaller one."""
            return not is_immediate(mask), mask not in self._constants, mask

        if not a.rotation and expense(bits) <= expense(ror(bits, self._next_rotation)):
            self._next_rotation = 0
        return super()._keep_bits(a, bits)

    def _rotate(self, temp: int, rotation: int) -> int:
        low = ONES >> rotation
        for kept in (low, low ^ ONES):
            if (temp, rotation, kept) not in self._turned:
                self._turned[temp, rotation, kept] = self._shift(temp, rotation, kept)
        halves = (self._turned[temp, rotation, kept] for kept in (low, low ^ ONES))
        return self._emit_within(ror(self._bits(temp), rotation), "xor", *halves)

    def _with_constant(self, op: str, temp: int, constant: int, bits: int = ONES) -> int:
        if is_immediate(constant):
            return self._emit_within(bits, op, temp, None, immediate=constant)
        return self._emit_within(bits, op, temp, self._constant(constant))

    def _mask(self, temp: int, mask: int, free: int) -> int:
        """Any constant will do that agrees on the bits that matter, so one that is at hand is taken."""
        near = [mask & 0x7FF, mask | (ONES ^ 0x7FF), *self._constants, mask]
        constant = next(candidate for candidate in near if not (candidate ^ mask) & ~free)
        return self._with_constant("and", temp, constant, self._bits(temp) & constant)

    def _settle(self, value: Value) -> int:
        if value.temp is None or not value.offset or value in self._settled:
            return super()._settle(value)
        turned = self._turn(value, ONES)
        settled = (
            self._complement(turned)
            if value.offset == ONES
            else self._with_constant("xor", turned, value.offset)
        )
        return self._settled.setdefault(value, settled)

    def _complement(self, temp: int) -> int:
        if temp not in self._complements:
            self._complements[temp] = self._with_constant("xor", temp, ONES)
            self._complements[self._complements[temp]] = temp
        return self._complements[temp]

    def _pair(self, op: str, a: Value, b: Value, offset: int) -> Value:
        """A rotation that both operands wait for can go on waiting."""
        if a.rotation == b.rotation != 0 and self._needed == ONES:
            result = self._pair(op, a._replace(rotation=0), b._replace(rotation=0), offset)
            return result._replace(rotation=a.rotation)
        if op != "and-not":
            return super()._pair(op, a, b, offset)
        first, second = self._turn(a, self._needed), self._turn(b, self._needed)
        if first in self._complements and second not in self._complements:
            return Value(self._emit("or", self._complements[first], second), 0, offset ^ ONES)
        return Value(self._emit("and", first, self._complement(second)), 0, offset)

    def _swap_bytes(self, a: Value) -> Value:
        if a.temp is None:
            return Value(None, 0, swap_bytes(a.offset))
        source = self._byte_aligned(a._replace(offset=0))
        bytes_1_and_3 = 0x00FF00FF
        low = self._shift(self._with_constant("and", source, bytes_1_and_3), 24, 0xFFFFFF00)
        high = self._with_constant("and", self._shift(source, 8, 0x00FFFFFF), bytes_1_and_3)
        return Value(self._emit("xor", low, high), (16 - whole_bytes(a.rotation)) % 32, swap_bytes(a.offset))
