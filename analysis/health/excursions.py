"""Values that lie far out for their sample, in traces that were kept all the same."""

import numpy as np

from ...core.arrays import Array, Floats


class Excursions:
    """For each sample that had any: the sum of their squares, and the first trace with one. Tallies merge."""

    def __init__(self) -> None:
        self.squares: dict[int, float] = {}
        self.first_rows: dict[int, int] = {}

    def add(self, rows: Array, sizes: Floats) -> None:
        """`sizes` is indexed [trace, sample] and is 0 where there is none. `rows` numbers those traces."""
        for column in np.flatnonzero(sizes.any(axis=0)).tolist():
            values = sizes[:, column]
            self._note(column, float(values @ values), int(rows[np.flatnonzero(values)[0]]))

    def merge(self, other: "Excursions") -> None:
        """`other` holds the traces that follow."""
        for column, squares in other.squares.items():
            self._note(column, squares, other.first_rows[column])

    def _note(self, column: int, squares: float, row: int) -> None:
        self.squares[column] = self.squares.get(column, 0) + squares
        self.first_rows.setdefault(column, row)
