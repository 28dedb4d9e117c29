"""The measurements behind a constant-time verdict: one record for each plan or operation."""

from dataclasses import dataclass, field
from typing import Any

from ..core.arrays import Array


@dataclass(frozen=True, eq=False)
class TimedRun:
    """Two classes of inputs that were timed. `test` has the largest |t|, on `test_measurements` of them.

    `tau` is t / sqrt(test_measurements), and `needed` the count at which that test's t would reach 5.
    """

    plan: str
    operation: str
    leak: bool | None
    #: Why it is inconclusive, if it is.
    reason: str | None
    measurements: int
    test: str
    max_t: float
    test_measurements: int
    tau: float
    needed: int | None
    #: In standard deviations of all the durations.
    smallest_effect: float | None
    classes: tuple[str, str]
    medians: tuple[int, ...]
    #: Each duration that occurred, how often in each class, and the deciding test's limit if it has one.
    durations: Array = field(repr=False)
    counts: Array = field(repr=False)
    limit: int | None

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("durations", "counts")}


@dataclass(frozen=True, eq=False)
class ExactRun:
    """One operation in the simulator: the paths that were followed, and each input's modelled cycles.

    Under emulation there are no `cycles`, and each input's `instructions` are given.
    """

    operation: str
    paths: int
    cycles: tuple[int, ...] = field(repr=False)
    instructions: tuple[int, ...] = field(default=(), repr=False)

    @property
    def lengths(self) -> tuple[int, ...]:
        return self.cycles or self.instructions

    def to_dict(self) -> dict[str, Any]:
        spread = {"min_cycles": min(self.cycles, default=None), "max_cycles": max(self.cycles, default=None)}
        if self.instructions:
            spread |= {"min_instructions": min(self.instructions), "max_instructions": max(self.instructions)}
        return {"operation": self.operation, "paths": self.paths, "inputs": len(self.lengths), **spread}
