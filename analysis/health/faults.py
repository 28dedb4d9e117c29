"""What can be wrong with a set of traces, and how it is told."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...core.arrays import Array

NAMED_ROWS = 10


def _as_clause(text: str) -> str:
    return text[0].lower() + text[1:].removesuffix(".")


@dataclass(frozen=True)
class Fault:
    """One entry of a result's `health`. `description` gives the cause and the cure.

    `kind` is `constant`, `wild`, `repeated`, `blank`, `contradiction`, `uneven`, `clipped`, `misaligned`,
    `level`, `drift` or `offset`. `rows` are the first few that it concerns, counted from 0.
    """

    kind: str
    description: str
    rows: tuple[int, ...] = ()
    #: Whether a test that finds nothing is inconclusive because of it.
    blocking: bool = field(default=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "description": self.description, "rows": list(self.rows)}

    def found_in(self, traces: str) -> "Fault":
        """For other traces than those that the result is about."""
        return replace(self, description=f"In {traces}, {_as_clause(self.description)}.")

    def see_rows(self) -> str:
        if not self.rows:
            return ""
        return f"See row{'s' * (len(self.rows) > 1)} {', '.join(map(str, self.rows))}."

    def __str__(self) -> str:
        return f"{self.description} {self.see_rows()}".rstrip()


def first_rows(rows: Array) -> tuple[int, ...]:
    return tuple(np.sort(rows)[:NAMED_ROWS].tolist())


def obstacle(faults: Iterable[Fault]) -> str | None:
    """The first blocking fault, worded to follow a colon."""
    return next((_as_clause(fault.description) for fault in faults if fault.blocking), None)
