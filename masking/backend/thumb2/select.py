"""Instruction selection for Thumb-2, where a second operand is rotated and complemented for free."""

from ....core.errors import MasklabError
from ...circuit import ONES, Place, ror
from ..interface import Value
from ..select import Selector, whole_bytes

MAX_OFFSET = 4095


def is_immediate(value: int) -> bool:
    """Whether a logic instruction can hold the constant: one shifted byte, or a byte repeated."""
    low = value & 0xFF
    second = (value >> 8) & 0xFF
    trailing_zeros = max((value & -value).bit_length() - 1, 0)
    is_one_byte = (value >> trailing_zeros) < 256
    return is_one_byte or value in (low * 0x01010101, low * 0x00010001, second * 0x01000100)


class Thumb2Selector(Selector):
    """The selector for Thumb-2."""

    def _base(self, place: Place) -> int:
        if 4 * place.word > MAX_OFFSET:
            raise MasklabError(f"one routine can reach {MAX_OFFSET + 1:,} bytes of {place.region.name}")
        return self._pointer(place.region)

    def _settle(self, value: Value) -> int:
        temp, rotation, offset = value
        if temp is None:
            return self._constant(offset)
        if value not in self._settled:
            if (rotation, offset) == (16, 0) and temp in self._swapped:
                temp = self._emit("swap-bytes", None, self._swapped[temp], immediate=16)
            elif offset == ONES:
                temp = self._emit("not", None, temp, rotation=rotation)
            elif offset and not is_immediate(offset):
                temp = self._emit("xor", self._constant(offset), temp, rotation=rotation)
            else:
                if rotation:
                    temp = self._emit("move", None, temp, rotation=rotation)
                if offset:
                    temp = self._emit("xor", temp, immediate=offset)
            self._settled[value] = temp
        return self._settled[value]

    def _low_byte(self, value: Value) -> int:
        return self._emit("byte", self._byte_aligned(value), immediate=whole_bytes(value.rotation))

    def _pair(self, op: str, a: Value, b: Value, offset: int) -> Value:
        """The result keeps the first operand's pending rotation."""
        return Value(
            self._emit(op, a.temp, b.temp, rotation=(b.rotation - a.rotation) % 32), a.rotation, offset
        )

    def _keep_bits(self, a: Value, bits: int) -> Value:
        held = ror(bits, -a.rotation)
        choices = (("and", held), ("and-not", held ^ ONES))
        for op, constant in choices:
            if is_immediate(constant):
                return Value(self._emit(op, a.temp, immediate=constant), a.rotation, a.offset & bits)
        # All rotations and complements of a mask come from one register, loaded with the smallest.
        constant, turn, op = min((ror(mask, -turn), turn, op) for op, mask in choices for turn in range(32))
        return Value(
            self._emit(op, a.temp, self._constant(constant), rotation=turn), a.rotation, a.offset & bits
        )
