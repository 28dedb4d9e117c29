"""What an attack makes of each part of the key."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..core.arrays import Array, Floats


@dataclass(frozen=True)
class Cell:
    """What an attack makes of the part of a round key that enters one S-box.

    Attributes:
        round: The round of the S-box.
        cell: Its number within the round, from 0.
        guess: The guess with the highest score.
        score: That score, by the result's `method`. For `weight` it is |r|.
        sample: Where that guess fits the traces best.
        runners_up: Up to three further guesses in order, each with its score.
        rank: The place of the true value among the guesses, from 1, or None if it is unknown. Ties count
            against it.
    """

    round: int
    cell: int
    guess: int
    score: float
    sample: int
    runners_up: tuple[tuple[int, float], ...]
    rank: int | None

    def to_dict(self) -> dict[str, Any]:
        """The cell as JSON values."""
        return vars(self) | {
            "runners_up": [{"guess": guess, "score": score} for guess, score in self.runners_up]
        }


@dataclass(frozen=True, eq=False)
class GuessCurves:
    """For the plot: the right guess of each cell against the others. Unless it `is_true`, it is the key's."""

    measure: str
    #: By sample, the highest of any cell's right guess, and of all the other guesses.
    right: Array
    others: Array
    #: Indexed [cell, guess], and which of each row is the right one.
    scores: Floats
    shown: Array
    is_true: bool


def _score(score: float) -> str:
    return f"{score:.3g}" if abs(score) < 1000 else f"{score:,.0f}"


def cell_table(cells: Sequence[Cell]) -> list[tuple[str, ...]]:
    """The cells as text, under a row of headings. Columns that would say nothing are left out."""
    digits = len(f"{max(max(cell.guess, *dict(cell.runners_up)) for cell in cells):x}")
    rows: list[tuple[str, ...]] = [("Round", "Cell", "Guess", "Score", "Sample", "Rank", "Runners-up")]
    for cell in cells:
        others = ", ".join(f"{guess:0{digits}x} ({_score(score)})" for guess, score in cell.runners_up)
        facts = (cell.round, cell.cell, f"{cell.guess:0{digits}x}", _score(cell.score), cell.sample)
        rows.append((*map(str, facts), str(cell.rank or ""), others))
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return list(zip(*columns, strict=True))
