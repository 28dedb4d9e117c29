"""One operation of a firmware, as the simulated board hands it to the verifier."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .device import SymbolicDevice

#: The most instructions of one call that are followed one by one.
MAX_STEPS = 300_000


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
    device: SymbolicDevice = field(repr=False)
    secrets: Sequence[Secret] = field(repr=False)
    random: range = field(repr=False)
    #: The round after so many round marks, or 0 between rounds.
    round_after: Callable[[int], int] = field(repr=False)
    #: Whether the first call runs more than `MAX_STEPS` instructions.
    is_too_long: bool = False
