"""The counts of a twin that differ between its calls. All others only add to the mean trace."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.leakage.effects import Effect
from ...core.leakage.response import Response

_CALLS_AT_ONCE = 128


@dataclass(frozen=True)
class Columns:
    """Each column is one effect in one cycle. They are in the order of their cycles.

    Attributes:
        cycles: The modelled cycle, [column].
        places: The effect's place in `effects`, [column].
        counts: The bits that it counts, [column, call].
        effects: The model's effects.
    """

    cycles: Array
    places: Array
    counts: Array
    effects: tuple[Effect, ...]

    @classmethod
    def of(cls, parts: Iterable[Array], effects: tuple[Effect, ...]) -> "Columns":
        """From counts that are indexed [cycle, effect, call], for some calls at a time."""
        kept, firsts, varies = [], [], False
        for part in parts:
            rows = part.reshape(-1, part.shape[2])
            own = (rows != rows[:, :1]).any(axis=1)
            kept.append((own, rows[own], rows.shape[1]))
            firsts.append(rows[:, 0].copy())
            varies = varies | own | (firsts[-1] != firsts[0])
        chosen = np.flatnonzero(varies)
        pieces = []
        for (own, rows, calls), first in zip(kept, firsts, strict=True):
            pieces.append(np.repeat(first[chosen, None], calls, axis=1))
            pieces[-1][own[chosen]] = rows
        cycles, places = np.divmod(chosen, len(effects))
        return cls(cycles, places, np.hstack(pieces), effects)

    def select(self, columns: Array | slice = slice(None), calls: Array | slice = slice(None)) -> "Columns":
        return Columns(
            self.cycles[columns], self.places[columns], self.counts[columns][:, calls], self.effects
        )

    def joined(self, other: "Columns") -> "Columns":
        """These columns and those of further effects, in the same calls."""
        cycles = np.concatenate([self.cycles, other.cycles])
        places = np.concatenate([self.places, other.places + len(self.effects)])
        counts = np.vstack([self.counts, other.counts])
        return Columns(cycles, places, counts, self.effects + other.effects).select(
            np.argsort(cycles, kind="stable")
        )

    @property
    def names(self) -> Sequence[str]:
        """The effects' names, each once."""
        return list(dict.fromkeys(effect.name for effect in self.effects))

    def centred(self) -> Array:
        return np.asarray(self.counts - self.counts.mean(axis=1, keepdims=True, dtype=np.float32))

    def predicted(self, response: Response, starts: Array, samples: int) -> Array:
        """How each call's trace differs from the mean, [sample, call]. `starts` has each cycle's sample."""
        used, rows = np.unique(self.cycles, return_inverse=True)
        traces, centred = [], self.centred()
        for first in range(0, self.counts.shape[1], _CALLS_AT_ONCE):
            part = centred[:, first : first + _CALLS_AT_ONCE]
            counts = np.zeros((len(used), len(self.effects), part.shape[1]), np.float32)
            counts[rows, self.places] = part
            traces.append(response.trace(counts, self.effects, starts[used], samples))
        return np.hstack(traces)
