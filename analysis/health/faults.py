"""What can be wrong with a set of traces, and how it is told."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...core.arrays import Array

_NAMED_ROWS = 10


def _as_clause(text: str) -> str:
    """The text without its first capital and its last full stop."""
    return text[0].lower() + text[1:].removesuffix(".")


@dataclass(frozen=True)
class Fault:
    """Something wrong with a set of traces: one entry of a result's `health`.

    Attributes:
        kind: `constant`, `wild`, `repeated`, `blank`, `contradiction`, `uneven`, `clipped`, `misaligned`,
            `interference`, `level`, `drift` or `offset`.
        description: The cause and the cure, in whole sentences.
        rows: The numbers of the first ten traces that it concerns, counted from 0. It may be empty.
        blocking: Whether it makes a test that finds nothing inconclusive.
    """

    kind: str
    description: str
    rows: tuple[int, ...] = ()
    blocking: bool = field(default=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The `kind`, `description` and `rows`, as `--json` prints them."""
        return {"kind": self.kind, "description": self.description, "rows": list(self.rows)}

    def found_in(self, traces: str) -> "Fault":
        """The same fault, said to lie in other `traces` than the result's, such as "a follow-up capture"."""
        return replace(self, description=f"In {traces}, {_as_clause(self.description)}.")

    def see_rows(self) -> str:
        """A sentence such as "See rows 3, 17.", or nothing if the fault names no trace."""
        if not self.rows:
            return ""
        noun = "row" if len(self.rows) == 1 else "rows"
        return f"See {noun} {', '.join(map(str, self.rows))}."

    def __str__(self) -> str:
        return f"{self.description} {self.see_rows()}".rstrip()


def first_rows(rows: Array) -> tuple[int, ...]:
    """As many of the lowest as a fault names."""
    return tuple(np.sort(rows)[:_NAMED_ROWS].tolist())


def obstacle(faults: Iterable[Fault]) -> str | None:
    """The first blocking fault, worded to follow a colon."""
    return next((_as_clause(fault.description) for fault in faults if fault.blocking), None)
