"""One call, instruction by instruction: what the simulated board makes and the verifier reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .instruction import Op, Trait
from .source import Instruction

_WORD = 0xFFFF_FFFF


class Step(NamedTuple):
    """An instruction that ran, with the registers as it found them."""

    address: int
    op: Op
    registers: tuple[int, ...]
    in_it_block: bool
    #: Whether it is inside the window, and its round or 0.
    recorded: bool
    round: int
    #: Whether the code says that this instruction joins two shares into a public value.
    reveals: bool

    def transfers(self) -> list[tuple[int | None, int]]:
        """For a load or a store, each register, or None for zero, and the address that it goes with."""
        op = self.op
        numbers: list[int | None]
        if op.kind.endswith("_MULTIPLE"):
            numbers = [number for number in range(16) if op.immediate >> number & 1]
            offset = -4 * len(numbers)
        else:
            numbers = [op.rd, op.ra][: 1 + (Trait.DUAL in op.traits)]
            offset = op.immediate if op.rm is None else self.registers[op.rm] << op.amount
        first = (0 if op.rn is None else self.registers[op.rn]) + offset * (Trait.POST_INDEX not in op.traits)
        return [(number, first + 4 * index & _WORD) for index, number in enumerate(numbers)]


class Secret(NamedTuple):
    """A buffer of `size` bytes, with the address of each share. A spare parallel block has no name."""

    name: str | None
    size: int
    shares: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Execution:
    """The result of `capture.single_step`. `model` and `rules` are those of the bench."""

    title: str
    window: str
    model: str
    rules: str
    steps: Sequence[Step] = field(repr=False)
    #: Flash and RAM as the first step found them, by their first address.
    memory: Mapping[int, bytes] = field(repr=False)
    secrets: Sequence[Secret] = field(repr=False)
    random: range = field(repr=False)
    instruction: Callable[[int], Instruction] = field(repr=False)

    def word(self, address: int) -> int | None:
        """An aligned word before the first step, or None for a peripheral's."""
        for start, data in self.memory.items():
            if 0 <= address - start < len(data):
                return int.from_bytes(data[address - start : address - start + 4], "little")
        return None
