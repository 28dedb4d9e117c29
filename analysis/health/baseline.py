"""What a healthy trace of one set looks like, learnt from a pilot that may itself hold faulty ones.

A trace's *level* is how far it lies above the typical trace as a whole. Its *energy* is the mean square
of what then remains, in units of each sample's spread. Both come from a few watched samples. Every sample
is also compared with its own bounds, which catches a single spike.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.arrays import Array, Floats
from ...core.simd import vector_path
from ...core.traces.source import Batch
from .._kernels import BEST_PATH, MAX_WATCHED, take_vitals
from ..accumulators.base import kernel_rows
from .texture import Texture, commonest, first_of_each, is_flat, texture_of

#: With fewer traces nothing is wild, and with fewer samples a level is no different from a leak.
FEWEST_ROWS, FEWEST_SAMPLES = 12, 8
#: A sample's spread runs from the usual least to the usual greatest of so many traces. For normal noise,
#: that is so many deviations.
_GROUP_ROWS, _SPREAD_DEVIATIONS, _FEWEST_GROUPS = 14, 3.3, 3
#: The share of traces, at either end, whose length is unusual.
_TAIL = 0.05
#: The bounds lie so many spreads beyond its ends: the first for normal noise, which puts them eight
#: deviations out, and up to the second where the pilot shows longer tails.
_NEAREST_BOUND, _FARTHEST_BOUND, _TAIL_QUANTILE, _TAIL_FACTOR = 2.0, 4.0, 0.999, 4.6
#: For the bounds, no spread counts as less than this share of that quantile of all spreads.
_LOUD_SHARE, _LOUD_QUANTILE = 0.8, 0.95
#: For the inner bounds, no spread counts as less than this share of the typical one.
_QUIETEST_SHARE = 0.02
#: A wild trace has at least four times the usual energy, and its logarithm lies eight deviations out.
_WILD_ENERGY, _ENERGY_DEVIATIONS = 4.0, 8.0
#: The limit on the energy must fit the kernel's float32.
_LARGEST_LOG = math.log(np.finfo(np.float32).max / 2)
#: The energy of fewer samples than this scatters more.
_STEADY_SAMPLES = 48
#: The middle third of a normal distribution is so many deviations wide.
_THIRD_DEVIATIONS = 0.86
#: A level that jumps does so by at least this many deviations of the noise.
_JUMP_DEVIATIONS = 4.0


@dataclass(frozen=True, eq=False)
class Vitals:
    """What the kernel measures of a batch, with one entry for each trace.

    Equal traces have equal fingerprints. Only a `suspect` trace can be constant, or beyond any limit.
    """

    levels: Array
    energies: Array
    fingerprints: Array
    suspect: Array


@dataclass(frozen=True, eq=False)
class Baseline:
    """The typical trace of one set, and how far from it a healthy trace may lie."""

    samples: range
    texture: Texture
    #: The samples that give the level and the energy, counted within `samples`, and their medians.
    watched: Array
    centres: Floats
    #: Indexed [0 for the level and 1 for the energy, watched sample].
    weights: Array
    #: The bounds of each of `samples`.
    low: Floats
    high: Floats
    #: Inner bounds, indexed [0 for low and 1 for high, sample]. They follow each sample's own spread, so
    #: they lie closer at a quiet one. A value between the two kinds is kept, but noted.
    inner_bounds: Floats
    #: The inner bounds in the type of the traces, for the kernel.
    kernel_bounds: Array
    #: The standard deviation of each sample.
    deviations: Floats
    #: The standard deviation of a typical sample.
    noise: float = 0.0
    highest_energy: float = math.inf
    level_range: tuple[float, float] = (-math.inf, math.inf)
    #: A trace of another length took another path through the code, and so may look different.
    length_range: tuple[float, float] = (0.0, math.inf)

    @property
    def has_levels(self) -> bool:
        return bool(self.weights[0].any())

    def part(self, traces: Array) -> Array:
        """The samples of whole traces that the baseline describes."""
        return traces[:, self.samples.start : self.samples.stop]

    def has_usual_length(self, lengths: Array) -> Array:
        shortest, longest = self.length_range
        return np.asarray((lengths >= shortest) & (lengths <= longest))

    def bounded_by(self, low: Floats, high: Floats) -> "Baseline":
        inner = np.clip(self.inner_bounds, low, high)
        kernel_bounds = _in_type(inner, self.kernel_bounds.dtype)
        return replace(self, low=low, high=high, inner_bounds=inner, kernel_bounds=kernel_bounds)

    def excursions(self, traces: Array, levels: Array) -> Floats:
        """How far each value lies from the middle of its inner bounds if it is outside them, and else 0."""
        values: Floats = self.part(traces) - levels[:, None].astype(np.float64)
        low, high = self.inner_bounds
        return np.where((values < low) | (values > high), values - (low + high) / 2, 0)

    def vitals(self, traces: Array) -> Vitals:
        rows = kernel_rows(self.part(traces))
        count = len(traces)
        bounds = self.kernel_bounds
        if bounds.dtype != rows.dtype:
            bounds = _in_type(self.inner_bounds, rows.dtype)
        levels_and_energies = np.empty((2, count), np.float32)
        fingerprints = np.empty(count, np.uint64)
        suspect = np.empty(count, bool)
        watch = (self.watched, self.centres, self.weights, (*self.level_range, self.highest_energy))
        take_vitals(levels_and_energies, fingerprints, suspect, rows, bounds, *watch, vector_path(BEST_PATH))
        levels, energies = levels_and_energies
        return Vitals(levels, energies, fingerprints, suspect)

    def is_wild(self, traces: Array, levels: Array, energies: Array, tolerance: Array) -> Array:
        """Which traces have too much energy, or a spike. `tolerance` multiplies each trace's limits."""
        wild = ~(energies <= self.highest_energy * tolerance**2)  # so that NaN is wild too
        if np.isfinite(self.low).all():
            middle, reach = (self.high + self.low) / 2, (self.high - self.low) / 2
            distances = np.abs(self.part(traces) - middle - levels[:, None]) / reach
            wild |= distances.max(axis=1) > tolerance
        return np.asarray(wild)


def _in_type(bounds: Floats, dtype: np.dtype[Any]) -> Array:
    """The low and the high bounds, as near as that type can hold them."""
    low, high = bounds
    if dtype.kind == "f":
        most = float(np.finfo(dtype).max)
        return np.asarray(np.clip(bounds, -most, most), dtype)
    return np.asarray(
        np.clip([np.ceil(low), np.floor(high)], np.iinfo(dtype).min, np.iinfo(dtype).max), dtype
    )


def _watched_columns(width: int) -> Array:
    """One from each part of the trace, at random so that they do not fall in step with a clock."""
    edges = np.linspace(0, width, min(width, MAX_WATCHED) + 1).astype(int)
    return np.random.default_rng(0).integers(edges[:-1], edges[1:]).astype(np.int32)


def _extremes(values: Array) -> Floats:
    """For each sample, the usual least and greatest of a group of traces. A few spikes move neither."""
    if (count := len(values) // _GROUP_ROWS) < _FEWEST_GROUPS:
        return np.sort(values, axis=0)[[1, -2]].astype(np.float64)
    groups = values[: count * _GROUP_ROWS].reshape(_GROUP_ROWS, count, -1)
    least, greatest = np.sort(groups.min(axis=0), axis=0), np.sort(groups.max(axis=0), axis=0)
    return np.array([least[count // 2], greatest[(count - 1) // 2]], np.float64)


def floored(spreads: Floats, least: float) -> Floats:
    """No sample counts as quieter than the typical one, since a small pilot can flatter it."""
    typical = np.median(spreads[spreads > 0]) if spreads.any() else 1.0
    return np.asarray(np.maximum(spreads, max(typical, least)))


def _populations(pilot: Batch) -> list[Array]:
    """Masks for the traces of the fixed input and for the rest, where each has enough.

    Traces of one input differ only by noise, and so have less energy than the others.
    """
    labels = np.zeros(len(pilot), bool)
    if pilot.groups is not None:
        labels = pilot.groups == 0
    has_one_class = labels.all() or not labels.any()
    if has_one_class and pilot.inputs is not None and pilot.inputs.size:
        labels = commonest(pilot.inputs)
    large = [rows for rows in (labels, ~labels) if rows.sum() >= FEWEST_ROWS // 2]
    return large or [np.ones(len(pilot), bool)]


def _highest_energy(energies: Array, pilot: Batch, watched: int) -> float:
    """One limit for all classes, from the densest third of each, so that even half may be wild."""
    highest = 0.0
    least_factor = _WILD_ENERGY * max(_STEADY_SAMPLES / watched, 1)
    for rows in _populations(pilot):
        logs = np.sort(np.log(np.maximum(energies[rows], np.finfo(np.float32).tiny, dtype=np.float64)))
        third = max(len(logs), FEWEST_ROWS) // 3
        widths = logs[third:] - logs[:-third]
        reach = max(_ENERGY_DEVIATIONS * widths.min() / _THIRD_DEVIATIONS, math.log(least_factor))
        usual = logs[widths.argmin() + third // 2]
        highest = max(highest, math.exp(min(usual + reach, _LARGEST_LOG)))
    return highest


def _weights(spreads: Floats, with_levels: bool) -> Array:
    """For `Baseline.weights`. A quiet sample counts for more than a noisy one."""
    precision = (spreads.min() / spreads) ** 2
    weights = np.zeros((2, MAX_WATCHED), np.float32)
    if with_levels:
        weights[0, : len(spreads)] = precision / precision.sum()
    # As a factor of each deviation, and not of its square, it stays within float32.
    weights[1, : len(spreads)] = _SPREAD_DEVIATIONS / spreads / math.sqrt(len(spreads))
    return weights


def _tame(rough: Baseline, pilot: Batch) -> tuple[Batch, Floats]:
    """The pilot without its wild traces, as medians show them, and the level of each trace that is left."""
    texture = rough.texture
    values = rough.part(pilot.traces)[:, rough.watched].astype(np.float64)
    values -= np.median(values, axis=0)
    if not texture.is_noisy or len(rough.watched) < FEWEST_SAMPLES:
        return pilot, np.zeros(len(pilot))
    levels = np.median(values, axis=1)
    values -= levels[:, None]
    values = np.abs(values - np.median(values, axis=0))
    energies = np.square(values / floored(np.median(values, axis=0), texture.step)).mean(axis=1)
    tame = energies <= _highest_energy(energies, pilot, len(rough.watched))
    return pilot.select(tame), levels[tame] - np.median(levels[tame])


def _reach(watched: Floats, low: Floats, high: Floats, spreads: Floats) -> float:
    """How many spreads lie between a spread's ends and the bounds. A small pilot needs more."""
    beyond = np.quantile(np.maximum(watched - high, low - watched) / spreads, _TAIL_QUANTILE)
    spreads_out = min(max(_TAIL_FACTOR * float(beyond), _NEAREST_BOUND), _FARTHEST_BOUND)
    return spreads_out * (1 + FEWEST_ROWS / len(watched))


def classes_of(pilot: Batch) -> list[Array | slice]:
    """The traces of each class, or all as one if a class has too few."""
    if pilot.groups is None or np.bincount(pilot.groups, minlength=2).min() < FEWEST_ROWS:
        return [slice(None)]
    return [pilot.groups == 0, pilot.groups == 1]


def _fitted(rough: Baseline, pilot: Batch, levels: Floats, is_whole_set: bool) -> Baseline:
    """The rough baseline with its bounds and limits, from a pilot that has no wild traces."""
    texture, watched = rough.texture, rough.watched
    traces = rough.part(pilot.traces)
    levelled = traces - levels[:, None].astype(np.promote_types(traces.dtype, np.float32))
    # In a small set a leak must be large to show, and so large a gap between the classes would hide a spike.
    classes = classes_of(pilot) if is_whole_set else [slice(None)]
    extremes = np.array([_extremes(levelled[rows]) for rows in classes])
    low, high = extremes[:, 0].min(axis=0), extremes[:, 1].max(axis=0)
    least = 2 * texture.step if texture.is_noisy else float(high.max() - low.min()) / 2
    own_spreads = (extremes[:, 1] - extremes[:, 0]).max(axis=0)
    spreads = floored(own_spreads, least)
    own_spreads = np.maximum(own_spreads, max(least, _QUIETEST_SHARE * spreads.min()))
    # A sample that seldom depends on the data looks quiet in a pilot, until it moves as far as others do.
    widened = np.maximum(spreads, _LOUD_SHARE * np.quantile(spreads, _LOUD_QUANTILE))
    reach = _reach(levelled[:, watched], low[watched], high[watched], widened[watched])
    has_levels = texture.is_noisy and len(watched) >= FEWEST_SAMPLES
    inner_bounds = np.array([low - reach * own_spreads, high + reach * own_spreads])
    fitted = replace(
        replace(rough, inner_bounds=inner_bounds).bounded_by(low - reach * widened, high + reach * widened),
        deviations=own_spreads / _SPREAD_DEVIATIONS,
        centres=np.median(levelled[:, watched], axis=0).astype(np.float64),
        weights=_weights(spreads[watched], has_levels),
        noise=float(spreads.min()) / _SPREAD_DEVIATIONS,
    )
    if not has_levels:
        return fitted
    vitals = fitted.vitals(pilot.traces)
    lowest, highest = _extremes(vitals.levels[:, None])[:, 0].tolist()
    jump = max(_FARTHEST_BOUND * (highest - lowest), _JUMP_DEVIATIONS * fitted.noise)
    return replace(
        fitted,
        highest_energy=_highest_energy(vitals.energies, pilot, len(watched)),
        level_range=(lowest - jump, highest + jump),
    )


def learn_baseline(pilot: Batch, samples: range, count: int) -> Baseline:
    """For those `samples` of a set of `count` traces, or for as many of them as nearly all traces reach."""
    lengths = (0.0, math.inf)
    if pilot.lengths is not None:
        shortest, longest = np.quantile(pilot.lengths, [_TAIL, 1 - _TAIL], method="nearest").tolist()
        samples = samples[: max(shortest - samples.start, 1)]
        lengths = (shortest, longest)
        pilot = pilot.select(pilot.lengths >= shortest)
    watched = _watched_columns(len(samples))
    values = pilot.traces[:, samples.start + watched]
    texture = texture_of(pilot.traces[:, samples.start : samples.stop], watched, pilot.groups, count)
    endless = np.full(len(samples), math.inf)
    rough = Baseline(
        samples,
        texture,
        watched,
        centres=np.median(values, axis=0).astype(np.float64),
        weights=np.zeros((2, MAX_WATCHED), np.float32),
        low=-endless,
        high=endless,
        inner_bounds=np.array([-endless, endless]),
        kernel_bounds=_in_type(np.array([-endless, endless]), kernel_rows(values[:1]).dtype),
        deviations=endless,
        length_range=lengths,
    )
    usable = np.ones(len(pilot), bool)
    if texture.never_flat:
        usable &= ~is_flat(values)
    if texture.never_repeats:
        usable &= first_of_each(values)
    if usable.sum() < FEWEST_ROWS:
        return rough
    tame, levels = _tame(rough, pilot.select(usable))
    return _fitted(rough, tame, levels, is_whole_set=len(pilot) == count)
