"""Faults that a bench or a file can have, injected at a chosen strength into any set of traces.

Each takes a `Capture`, a strength and a generator, and changes the capture in place.
"""

from dataclasses import dataclass

import numpy as np

from masklab.core import open_traces


@dataclass
class Capture:
    traces: np.ndarray
    groups: np.ndarray
    #: The sample that leaks, if any does, and the deviation of a typical one.
    sample: int
    noise: float

    def open(self, **columns):
        return open_traces(self.traces, groups=self.groups, **columns)

    def about_leak(self, width):
        start = min(self.sample - width // 2, self.traces.shape[1] - width)
        return slice(max(start, 0), max(start, 0) + width)

    def some(self, share, rng):
        """At least one row, scattered or in one stretch."""
        count = max(round(share * len(self.traces)), 1)
        if rng.random() < 0.5:
            return np.sort(rng.choice(len(self.traces), count, replace=False))
        return rng.choice(
            [0, len(self.traces) - count, rng.integers(len(self.traces) - count + 1)]
        ) + np.arange(count)


def labelled(traces, size, rng, in_turn=False):
    """Classes that the traces know nothing of, and then a leak of `size` deviations at one sample."""
    groups = np.arange(len(traces)) * 2 // len(traces)
    groups = groups if in_turn else rng.permutation(groups)
    traces, deviations = traces.astype(float), traces.std(axis=0)
    sample = int(rng.integers(1, traces.shape[1] - 1))
    traces[:, sample] += size * deviations[sample] * groups
    return Capture(traces, groups, sample, float(np.median(deviations)))


def constant(capture, share, rng):
    capture.traces[capture.some(share, rng)] = rng.choice([0, capture.traces.max(), 1000])


def spare_rows(capture, share, rng):
    """An array made larger than needed, whose spare rows all fall in one class."""
    count = max(round(share * len(capture.traces)), 8)
    capture.traces = np.vstack([capture.traces, np.zeros((count, capture.traces.shape[1]))])
    capture.groups = np.append(capture.groups, np.full(count, rng.integers(2)))


def noisy(capture, strength, rng):
    share, deviations = strength
    rows = capture.some(share, rng)
    capture.traces[rows] += rng.normal(0, deviations * capture.noise, capture.traces[rows].shape)


def spike(capture, strength, rng):
    """In a few traces, right on the leak."""
    share, deviations = strength
    rows = capture.some(share, rng)
    capture.traces[rows, capture.sample] += (
        deviations * capture.traces[capture.groups == 0, capture.sample].std()
    )


def stale(capture, share, rng):
    """The scope was not armed, and gave its last trace again."""
    for row in capture.some(share, rng):
        capture.traces[row] = capture.traces[row - 1]


def copied(capture, times, rng):
    rows = np.arange(len(capture.traces)) % (len(capture.traces) // times)
    capture.traces, capture.groups = capture.traces[rows], capture.groups[rows]


def clipped(capture, share, rng):
    """The rail cuts that share of the leaking sample, from above or from below."""
    sign = rng.choice([-1, 1])
    traces = sign * capture.traces
    capture.traces = sign * np.minimum(traces, np.quantile(traces[:, capture.sample], 1 - share))


def jitter(capture, strength, rng):
    share, reach = strength
    for row in capture.some(share, rng):
        capture.traces[row] = np.roll(capture.traces[row], rng.integers(-reach, reach + 1))


def jump(capture, strength, rng):
    share, deviations = strength
    capture.traces[capture.some(share, rng)] += deviations * capture.noise


def local_jump(capture, strength, rng):
    """In only the samples about the leak."""
    share, deviations, width = strength
    capture.traces[capture.some(share, rng), capture.about_leak(width)] += deviations * capture.noise


def local_jitter(capture, strength, rng):
    reach, width = strength
    for part in capture.traces[:, capture.about_leak(width)]:
        part[:] = np.roll(part, rng.integers(-reach, reach + 1))


def drift(capture, deviations, rng):
    course = np.linspace(0, 1, len(capture.traces))
    course = [course, np.exp(-5 * course), np.cumsum(rng.normal(0, len(course) ** -0.5, len(course)))]
    capture.traces += deviations * capture.noise * course[rng.integers(3)][:, None]


def gain_drift(capture, deviations, rng):
    shape = capture.traces.mean(axis=0) - capture.traces.mean()
    growth = np.linspace(0, deviations * capture.noise / shape.std(), len(capture.traces))
    capture.traces += growth[:, None] * shape


def offset(capture, deviations, rng):
    capture.traces += deviations * capture.noise * capture.groups[:, None]


#: Each fault, its strengths, and whether the classes are taken in turn.
FAULTS = [
    (constant, (0.001, 0.02, 0.3, 0.7), False),
    (constant, (0.02, 0.3), True),
    (spare_rows, (0.02, 1), False),
    (noisy, ((0.001, 1000), (0.02, 10), (0.02, 100), (0.2, 3), (0.2, 30), (0.5, 30), (0.8, 30)), False),
    (noisy, ((0.02, 100), (0.3, 10)), True),
    (spike, ((0.005, 5), (0.005, 20), (0.005, 1000), (0.05, 100), (0.08, 1000)), False),
    (stale, (0.01, 0.2, 0.6), False),
    (copied, (2, 5), False),
    (clipped, (0.05, 0.3, 0.7, 0.97, 1), False),
    (jitter, ((0.02, 50), (0.3, 5), (0.5, 50), (1, 1), (1, 10), (1, 100)), False),
    (jump, ((0.002, 1000), (0.05, 30), (0.15, 30), (0.5, 1), (0.5, 3), (0.5, 10), (0.5, 1000)), False),
    (jump, ((0.05, 30), (0.3, 1), (0.5, 3), (0.3, 100)), True),
    (drift, (3, 30), False),
    (drift, (0.3, 1, 3, 30), True),
    (gain_drift, (0.3, 1, 3, 10), True),
    (offset, (0.5, 3, 30), True),
]
#: Those in only part of the trace.
LOCAL_FAULTS = [
    (local_jump, ((0.05, 60, 20), (0.15, 60, 20), (0.3, 10, 20), (0.5, 3, 20), (0.5, 60, 60)), False),
    (local_jitter, ((1, 60), (15, 60), (30, 300), (2, 8), (4, 16), (8, 32)), False),
]


def trials(traces, rng, size, faults=FAULTS):
    """Every fault at every strength, on a copy without a leak and on one with."""
    for fault, strengths, in_turn in faults:
        for strength in strengths:
            for leaks in (False, True):
                capture = labelled(traces, size * leaks, rng, in_turn)
                fault(capture, strength, rng)
                name = f"{fault.__name__} {strength}"
                yield f"{name} in turn" if in_turn else name, capture, leaks
