"""Instruction selection where every rotation costs instructions.

A shift is cheaper than a rotation, so one is used wherever the bits that wrap round are known to be zero or
will be masked away.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from ..circuit import ONES, Gate, Place, ror
from .interface import Selection, Value
from .select import Selector


def _needed_bits(gates: Sequence[Gate], exits: Sequence[int]) -> list[int]:
    """For each gate, the bits of its result that anything depends on."""
    needed = [ONES if at in exits else 0 for at in range(len(gates))]
    for at, gate in reversed(list(enumerate(gates))):
        bits = needed[at]
        if gate.op == "ror":
            bits = ror(bits, -gate.detail)
        elif gate.op == "and":
            bits &= next((gates[i].detail for i in gate.inputs if gates[i].op == "constant"), ONES)
        elif gate.op not in ("xor", "or"):
            bits = 0xFF if gate.op == "look-up" else ONES
        for source in gate.inputs:
            needed[source] |= bits
    return needed


def _next_rotations(gates: Sequence[Gate], exits: Sequence[int]) -> list[int]:
    """For each gate whose result is only ever rotated, by one amount, that amount."""
    amounts: list[set[int]] = [{0} if at in exits else set() for at in range(len(gates))]
    for gate in gates:
        for source in gate.inputs:
            amounts[source].add(gate.detail if gate.op == "ror" else 0)
    return [rotations.pop() if len(rotations) == 1 else 0 for rotations in amounts]


class ShiftSelector(Selector):
    """A selector that tracks which bits matter and which may be set, so as to shift and not rotate."""

    #: A load or a store reaches this many words from its pointer.
    reach: int

    def __init__(self) -> None:
        super().__init__()
        #: For each gate in turn, the two values below.
        self._outlooks: Iterator[tuple[int, int]] = iter(())
        #: The bits of the current gate's result that matter, and the rotation that always follows it.
        self._needed = ONES
        self._next_rotation = 0
        #: The bits that a temporary may have set, where that is not all of them.
        self._possible: dict[int | None, int] = {}
        #: The result for each temporary, rotation and mask of the bits that are kept.
        self._turned: dict[tuple[int, int, int], int] = {}
        #: The pointers that lie some words further into a region.
        self._windows: dict[tuple[int, int], int] = {}

    def select(self, gates: Sequence[Gate], exits: Sequence[int]) -> Selection:
        self._outlooks = zip(_needed_bits(gates, exits), _next_rotations(gates, exits), strict=True)
        return super().select(gates, exits)

    def _gate(self, gate: Gate, *inputs: Value) -> Value:
        self._needed, self._next_rotation = next(self._outlooks)
        return super()._gate(gate, *inputs)

    def _bits(self, temp: int | None) -> int:
        return self._possible.get(temp, ONES)

    def _emit_within(self, bits: int, op: str, first: int | None, second: int | None, **fields: Any) -> int:
        """Append an instruction whose result has no bit set outside `bits`."""
        temp = self._emit(op, first, second, **fields)
        self._possible[temp] = bits
        return temp

    def _base(self, place: Place) -> int:
        pointer = self._pointer(place.region)
        start = place.word - place.word % self.reach
        if start and (pointer, start) not in self._windows:
            note = f"further into {place.region.name}"
            self._windows[pointer, start] = self._emit("advance", pointer, immediate=start, note=note)
        return self._windows[pointer, start] if start else pointer

    def _shift(self, temp: int, rotation: int, kept: int) -> int:
        bits = ror(self._bits(temp), rotation) & kept
        return self._emit_within(bits, "shift", None, temp, rotation=rotation, immediate=kept)

    @abstractmethod
    def _rotate(self, temp: int, rotation: int) -> int: ...

    @abstractmethod
    def _mask(self, temp: int, mask: int, free: int) -> int:
        """An AND with a constant, whose `free` bits do not matter."""

    def _turn(self, value: Value, needed: int) -> int:
        """A temporary that has those bits of the value, but for its offset."""
        temp, rotation, _ = value
        assert temp is not None
        if not rotation:
            return temp
        possible = ror(self._bits(temp), rotation)
        unwrapped = ONES >> rotation
        # A right shift, a left shift or a whole rotation: any that loses no needed bit will do.
        choices = [kept for kept in (unwrapped, unwrapped ^ ONES, ONES) if not possible & needed & ~kept]
        kept = next((kept for kept in choices if (temp, rotation, kept) in self._turned), choices[0])
        if (temp, rotation, kept) not in self._turned:
            new = self._rotate(temp, rotation) if kept == ONES else self._shift(temp, rotation, kept)
            self._turned[temp, rotation, kept] = new
        return self._turned[temp, rotation, kept]

    def _settle(self, value: Value) -> int:
        if value.temp is None:
            return self._constant(value.offset)
        if value not in self._settled:
            temp = self._turn(value, ONES)
            if value.offset == ONES:
                temp = self._emit("not", None, temp)
            elif value.offset:
                temp = self._emit("xor", temp, self._constant(value.offset))
            self._settled[value] = temp
        return self._settled[value]

    def _low_byte(self, value: Value) -> int:
        self._needed = ONES
        return self._settle(self._and_constant(value, 0xFF))

    def _pair(self, op: str, a: Value, b: Value, offset: int) -> Value:
        first, second = self._turn(a, self._needed), self._turn(b, self._needed)
        possible = self._bits(first)
        if op == "and":
            possible &= self._bits(second)
        elif op != "and-not":
            possible |= self._bits(second)
        return Value(self._emit_within(possible, op, first, second), 0, offset)

    def _keep_bits(self, a: Value, bits: int) -> Value:
        """A rotation that follows is done first, as a shift that spares a copy."""
        ahead = self._next_rotation
        mask, needed = ror(bits, ahead), ror(self._needed, ahead)
        temp = self._turn(a._replace(rotation=(a.rotation + ahead) % 32), mask & needed)
        if self._bits(temp) & needed & ~mask:
            temp = self._mask(temp, mask, free=ONES ^ (self._bits(temp) & needed))
        return Value(temp, -ahead % 32, a.offset & bits)
