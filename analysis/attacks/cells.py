"""An attack's outcome for each S-box: its guesses in order, and where in the trace the best one shows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, Bytes, Floats
from ..guesses import Cell, GuessCurves
from .attack_point import RoundKeys
from .hypotheses import Ranker
from .measurements import Measurements
from .scoring import Ranking
from .search import Search

_RUNNERS_UP = 3


@dataclass(frozen=True, eq=False)
class _Stage:
    """One round key. `scores` is indexed [S-box, guess], and the rest give a guess's index for each S-box."""

    earlier: RoundKeys
    scores: Floats
    #: Of the key that the attack ended with, and of the true one if it is known.
    found: Array
    true: Array | None


def _without_offset(ranking: Ranking, guesses: Bytes, round_key: Bytes) -> Floats:
    """The scores by true guess. The sliced method leaves an offset open, which the key then settles."""
    options = [ranking.scores[:, np.searchsorted(guesses, guesses ^ offset)] for offset in ranking.offsets]
    at = np.arange(len(round_key)), np.searchsorted(guesses, round_key)
    return max(options, key=lambda scores: float(scores[at].sum()))


def _stages(search: Search, method: str, found: RoundKeys, true: RoundKeys | None) -> Iterator[_Stage]:
    guesses = search.measurements.target.guesses
    for stage, round_key in enumerate(np.frombuffer(key, np.uint8) for key in found):
        # After a wrong round key, the next S-boxes get wrong inputs, and no guess is the true one.
        is_known = true is not None and true[:stage] == found[:stage]
        yield _Stage(
            earlier=found[:stage],
            scores=_without_offset(search.ranking(found[:stage], method), guesses, round_key),
            found=np.searchsorted(guesses, round_key),
            true=np.searchsorted(guesses, list(true[stage])) if true and is_known else None,
        )


def _curves(
    ranker: Ranker, measurements: Measurements, method: str, stage: _Stage, right: Array
) -> tuple[Array, Array, Array]:
    """By sample: each S-box's best guess, its `right` one, and the highest of all the other guesses."""
    boxes = np.arange(len(right))
    picks = [ranker.curve_of(stage.earlier, chosen) for chosen in (stage.scores.argmax(axis=1), right)]
    pieces = []
    for piece, tiles in ranker.curves(measurements, stage.earlier, method):
        parts = []
        for tile in tiles:
            picked = [tile[boxes, pick] for pick in picks]
            tile[boxes, picks[1]] = 0
            parts.append(np.vstack([*picked, tile.max(axis=(0, 1))]).astype(np.float32))
        pieces.append(piece.fold(np.hstack(parts)[:, : len(piece)]))
    curves = np.hstack(pieces)
    return curves[: len(boxes)], curves[len(boxes) : -1], curves[-1]


def by_cell(
    search: Search, ranker: Ranker, method: str, found: RoundKeys, true: RoundKeys | None
) -> tuple[tuple[Cell, ...], GuessCurves]:
    """The cells of the round keys that were `found`, with the ranks of the `true` ones if those are known."""
    measurements, target = search.measurements, search.measurements.target
    cells, rights, others, scores, shown = [], [], [], [], []
    for number, stage in zip(target.rounds, _stages(search, method, found, true), strict=True):
        shown.append(stage.found if stage.true is None else stage.true)
        best, right, other = _curves(ranker, measurements, method, stage, shown[-1])
        for box, (cell, row) in enumerate(zip(target.cell_numbers, stage.scores, strict=True)):
            first, *next_best = np.argsort(-row, kind="stable")[: 1 + _RUNNERS_UP].tolist()
            cells.append(
                Cell(
                    round=number,
                    cell=cell,
                    guess=int(target.guesses[first]),
                    score=float(row[first]),
                    sample=measurements.samples[int(best[box].argmax())],
                    runners_up=tuple((int(target.guesses[at]), float(row[at])) for at in next_best),
                    rank=None if stage.true is None else int((row >= row[stage.true[box]]).sum()),
                )
            )
        rights.append(right.max(axis=0))
        others.append(other)
        scores.append(stage.scores)
    return tuple(cells), GuessCurves(
        measure=ranker.measure(method),
        right=np.max(rights, axis=0),
        others=np.max(others, axis=0),
        scores=np.vstack(scores),
        shown=np.concatenate(shown),
        is_true=all(cell.rank is not None for cell in cells),
    )
