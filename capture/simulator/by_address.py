"""Samples that belong to an instruction and not to a time.

Where traces differ in length, as when code rejects random words, one cycle holds different instructions in
different traces, and a leak is smeared out. So each sample here is the k-th visit to one address. A window
that is too long for that is *pooled*: the visits to an address are added to a few samples in turn.
"""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from ...core.arrays import Array
from ...core.leakage.effects import Effect
from ..engine.runner import EngineRunner, SampleOrigins, wiring_of

#: A sample has 16 bits, and each visit adds at most 64. This leaves room for traces with more visits.
_MOST_POOLED_VISITS = 400


def _selected(path: SampleOrigins, chosen: Array) -> SampleOrigins:
    return SampleOrigins(**{each.name: getattr(path, each.name)[chosen] for each in fields(path)})


def _joined(parts: Sequence[SampleOrigins]) -> SampleOrigins:
    names = [each.name for each in fields(SampleOrigins)]
    return SampleOrigins(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


def _visit_numbers(halfwords: Array) -> Array:
    """For each item, how many equal ones come before it."""
    order = np.argsort(halfwords, kind="stable")
    in_order = halfwords[order]
    numbers = np.empty(len(halfwords), np.int64)
    numbers[order] = np.arange(len(halfwords)) - np.searchsorted(in_order, in_order)
    return numbers


def _samples_for(visits: Array, most: int) -> Array:
    """How many samples each address gets, so that there are about `most` at most."""
    fewest = -(-visits // _MOST_POOLED_VISITS)
    cap = int(visits.max(initial=0))
    while cap > 1 and np.minimum(visits, np.maximum(cap, fewest)).sum() > most:
        cap = cap * 7 // 8
    return np.asarray(np.minimum(visits, np.maximum(cap, fewest)))


class AddressLayout:
    """Which sample each visit to each address goes to, for code that takes those `paths`.

    The samples follow the first path. Then come the visits that only other paths make, and last one sample
    for all addresses on no path. `origins` has all but that one.
    """

    def __init__(self, paths: Sequence[SampleOrigins], flash: range, most_samples: int) -> None:
        size = len(flash) // 2
        visited = [(path.addresses[path.leaks > 0] - flash.start) // 2 for path in paths]
        visits = np.max([np.bincount(halfwords, minlength=size) for halfwords in visited], axis=0)
        counts = _samples_for(visits, most_samples)
        #: The most visits that one sample adds up.
        self.pooled_visits = int((-(-visits // np.maximum(counts, 1))).max(initial=1))

        # Each address with samples is a place. All others share the last one.
        used = np.flatnonzero(counts)
        self._places = np.full(size, len(used), np.uint32)
        self._places[used] = np.arange(len(used))
        self._starts = np.cumsum([0, *counts[used], 1], dtype=np.uint32)

        samples = np.full(self._starts[-1], -1, np.int64)
        parts: list[SampleOrigins] = []
        self.samples = 0
        for path, halfwords in zip(paths, visited, strict=True):
            cycles = np.flatnonzero(path.leaks)
            numbers = _visit_numbers(halfwords)
            has_own = numbers < counts[halfwords]
            cycles, entries = cycles[has_own], (self._starts[self._places[halfwords]] + numbers)[has_own]
            is_new = samples[entries] < 0
            if not parts and self.pooled_visits == 1:  # a sample is then a cycle of the first path
                samples[entries] = cycles
                parts.append(path)
            else:
                samples[entries[is_new]] = self.samples + np.arange(is_new.sum())
                parts.append(_selected(path, cycles[is_new]))
            self.samples += len(parts[-1].addresses)
        samples[-1] = self.samples
        self.samples += 1
        self._samples = samples.astype(np.uint32)
        self.origins = _joined(parts)

    def record(
        self, runner: EngineRunner, effects: tuple[Effect, ...], **probe: Array
    ) -> tuple[Array, Array]:
        """Run, and return the samples, [sample and effect, lane], and the lengths in cycles."""
        samples = np.zeros((self.samples * len(effects), runner.lanes), np.int16)
        lengths = runner.run(
            wiring=wiring_of(effects),
            capacity=self.samples,
            places=self._places,
            starts=self._starts,
            samples=self._samples,
            visits=np.zeros((len(self._starts) - 1, runner.lanes), np.uint32),
            pooled=samples,
            **probe,
        )
        return samples, lengths
