"""Instruction selection for ARMv6-M, where no mask is an immediate and a rotation destroys its operand."""

from ...circuit import ONES, ror
from ..shift_select import ShiftSelector

#: A load or a store has an offset of five bits, in words.
REACH = 32


class Thumb1Selector(ShiftSelector):
    """The selector for ARMv6-M."""

    reach = REACH

    def _rotate(self, temp: int, rotation: int) -> int:
        if rotation == 16 and temp in self._swapped:
            return self._emit("swap-bytes", None, self._swapped[temp], immediate=16)
        return self._emit_within(ror(self._bits(temp), rotation), "rotate", None, temp, rotation=rotation)

    def _mask(self, temp: int, mask: int, free: int) -> int:
        constant, op = min((mask, "and"), (mask ^ ONES, "and-not"))  # the smaller may fit an immediate
        return self._emit_within(self._bits(temp) & mask, op, temp, self._constant(constant))
