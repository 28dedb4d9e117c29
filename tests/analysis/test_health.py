"""The health check: each kind of fault beside its sound twin, in every test and from every kind of source."""

import os
import pickle
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import faulty_traces
import numpy as np
import pytest
from helpers import VECTOR_PATHS, external, random_rows, weight
from scipy import signal, stats

from masklab import analysis, capture, firmware
from masklab.analysis import Intermediate
from masklab.analysis.health import pilot
from masklab.analysis.health.baseline import learn_baseline
from masklab.analysis.health.moving_pulse import find_moving_pulse
from masklab.core import Batch, MasklabError, TraceSource, ciphers, open_traces
from masklab.core.ciphers.aes import SBOX

COUNT, SAMPLES, LEAK = 2000, 80, 50
KEY = bytes(range(16))
SHAPE = np.random.default_rng(0).normal(0, 10, SAMPLES)


def made(size=0.0, count=COUNT, seed=1, in_turn=False):
    """Traces with a shape and unit noise, whose random class is `size` higher at one sample."""
    rng = np.random.default_rng(seed)
    groups = np.arange(count) * 2 // count if in_turn else rng.integers(0, 2, count)
    traces = SHAPE + rng.normal(0, 1, (count, SAMPLES))
    traces[:, LEAK] += size * groups
    return traces, groups


def tvla(traces, groups, **options):
    return analysis.tvla(open_traces(traces, groups=groups), **options)


def kinds(result):
    return [fault.kind for fault in result.health]


def welch(traces, groups):
    traces = traces.astype(float)
    return stats.ttest_ind(traces[groups == 0], traces[groups == 1], equal_var=False).statistic


class Board(TraceSource):
    """Like a board, it gives each row once, in order."""

    def __init__(self, traces, groups):
        self._batch, self._next = Batch(0, traces, groups=groups.astype(np.uint8)), 0
        self.samples, self.stride, self.meta = traces.shape[1], len(traces), {}

    def __len__(self):
        return len(self._batch)

    def _batches(self, start, stop):
        assert start == self._next
        for first in range(start, stop, 100):
            self._next = min(first + 100, stop)
            yield replace(self._batch.select(slice(first, self._next)), start=first)


#: How a converter and a file may hold the same measurement.
CODINGS = {
    "float64": lambda x: x,
    "float32": lambda x: (x * 1e-6).astype("f4"),
    "8 bits": lambda x: np.rint(128 + 3 * x).clip(0, 255).astype("u1"),
    "signed 8 bits": lambda x: np.rint(3 * x).clip(-128, 127).astype("i1"),
    "10 bits scaled": lambda x: np.rint(512 + 10 * x).clip(0, 1023) / 1024 - 0.5,
    "12 bits shifted": lambda x: (np.rint(2048 + 40 * x).clip(0, 4095) * 16).astype("u2"),
    "16 bits": lambda x: np.rint(700 * x).clip(-32768, 32767).astype(">i2"),
    "24 bits": lambda x: np.rint(1e5 * x).clip(-(2**23), 2**23 - 1).astype("i4"),
}


@pytest.mark.parametrize("coding", CODINGS)
def test_healthy_traces_raise_nothing_and_keep_their_t(coding):
    for size, in_turn in ((0, False), (1, False), (0, True), (1, True)):
        traces, groups = made(size, in_turn=in_turn)
        result = tvla(traces := CODINGS[coding](traces), groups)
        assert (result.leak, result.to_dict()["health"]) == (bool(size), [])
        np.testing.assert_allclose(result.t, welch(traces, groups), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("samples", [3, 40, 700])
def test_unusual_noise_is_no_fault(samples):
    rng = np.random.default_rng(samples)
    normal, groups = rng.normal(0, 1, (600, samples)), rng.integers(0, 2, 600)
    shape, bytes_ = rng.normal(0, 20, samples), weight(rng.integers(0, 256, (600, samples)))
    for name, traces in {
        "long tails": rng.laplace(0, 1, normal.shape),
        "uneven": shape + normal * np.exp(rng.normal(0, 1, samples)),
        "coloured": signal.lfilter([1], [1, -0.9], normal),
        "hum": shape + normal + np.sin(np.arange(samples) / 20 + rng.uniform(0, 7, (600, 1))),
        "under one code": np.rint(128 + shape + 0.4 * normal).astype("u1"),
        "padded": np.hstack([500 + shape + normal, np.zeros((600, 9))]),
        "strong leaks": 0.01 * normal + bytes_ * (np.arange(samples) % 5 == 0),
        "no noise": bytes_,
    }.items():
        assert kinds(tvla(traces, groups)) == [], name


def test_a_fixed_class_without_noise_is_no_repeat():
    inputs, groups = random_rows(1, 600, 40), np.arange(600) % 2
    inputs[groups == 0] = np.arange(40)
    result = tvla(0.37 * weight(SBOX[inputs]), groups)
    assert (result.leak, result.traces, kinds(result)) == (True, 600, [])


@pytest.mark.parametrize("noise", [0, 2, 32])
@pytest.mark.parametrize("plan", ["fixed-vs-random", "fixed-vs-random-key"])
def test_stored_simulations_are_healthy(plan, noise, tmp_path):
    bench = capture.Simulator(firmware.build("aes128"), noise=noise)
    stored = capture.record(bench, n=600, plan=plan, window="rounds:1-2", seed=1, out=tmp_path / "set")
    result = analysis.tvla(stored)
    assert (result.leak, result.traces, kinds(result)) == (True, 600, [])


@pytest.mark.parametrize("noise", [0.3, 4])
@pytest.mark.parametrize(("cipher", "variant"), [("aes128", None), ("gift64", "table"), ("gift64", None)])
def test_code_that_loops_is_no_jitter(cipher, variant, noise):
    """The classes are arbitrary, since a finding would end the search for faults in part of the trace."""
    bench = capture.Simulator(firmware.build(cipher, variant=variant), noise=noise)
    traces = capture.record(bench, n=300, window="rounds:1-4", seed=1).read().traces
    oversampled = signal.lfilter([1], [1, -0.7], traces[:, :500].repeat(4, axis=1))
    oversampled += np.random.default_rng(1).normal(0, noise, oversampled.shape)
    for recorded in (traces, traces[:50], oversampled, oversampled[:50]):
        assert not {"misaligned", "level"} & set(kinds(tvla(recorded, np.arange(len(recorded)) % 2)))


def spoil(kind, traces, rows):
    if kind == "constant":
        traces[rows] = 0
    elif kind == "repeated":
        traces[rows] = traces[np.array(rows) - 1]
    elif kind == "level":
        traces[rows] += 15
    else:
        traces[rows[0], LEAK] -= 25
        traces[rows[1:]] = np.roll(traces[rows[1:]], 1, axis=1)


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("kind", ["constant", "wild", "repeated", "level"])
def test_a_few_bad_rows_are_left_out_and_named(kind, coding):
    rows = [1, 777, COUNT - 1]
    for size in (0, 1):
        traces, groups = made(size)
        spoil(kind, traces, rows)
        result = tvla(traces := CODINGS[coding](traces), groups)
        assert result.leak is bool(size) and [(f.kind, list(f.rows)) for f in result.health] == [(kind, rows)]
        expected = welch(np.delete(traces, rows, axis=0), np.delete(groups, rows))
        np.testing.assert_allclose(result.t, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("rows", [range(8), range(10, 55), range(0, 600, 12)])
def test_spikes_that_the_pilot_takes_for_usual_hide_no_leak(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(pilot, "_SMALL_SET", 0)
    monkeypatch.setattr(pilot, "_MOST_ROWS", 64)
    for size in (0, 1.5):
        traces, groups = made(size, count=600)
        traces = np.hstack([traces, np.random.default_rng(2).normal(0, 1, (600, 500))])
        traces[rows, LEAK] += 300
        np.savez_compressed(tmp_path / "t.npz", traces=traces.astype("f4"), groups=groups)
        for result in (tvla(traces, groups), analysis.tvla(open_traces(tmp_path / "t.npz"))):
            assert result.leak is bool(size)
            assert not size or result.health[0].rows == tuple(rows[:10])
        result = analysis.tvla(Board(traces, groups))
        assert result.leak is not (not size) and result.health[0].rows[0] == rows[0]


def test_one_spike_hides_no_leak_in_few_traces():
    rng, groups = np.random.default_rng(1), np.arange(50) % 2
    traces = rng.normal(0, 1, (50, 3000)) * np.where(np.arange(3000) % 10 == 5, 4, 1)
    assert (tvla(traces, groups).leak, kinds(tvla(traces, groups))) == (False, [])
    traces[:, LEAK] += 6 * groups
    traces[20, LEAK] += 14
    result = tvla(traces, groups)
    assert (result.leak, result.health[0].rows) == (True, (20,))


@pytest.mark.parametrize("height", [20, 60])
def test_rare_spikes_at_a_quiet_sample_hide_no_leak(height, monkeypatch):
    monkeypatch.setattr(pilot, "_MOST_ROWS", 64)
    for size in (0, 0.3):
        traces, groups = made(size, count=4000)
        traces[:, :40] += np.random.default_rng(2).normal(0, 10, (4000, 40))
        assert (tvla(traces, groups).leak, kinds(tvla(traces, groups))) == (bool(size), [])
        unseen = np.setdiff1d(
            np.arange(100, 4000), np.concatenate(pilot.spread_pieces(Board(traces, groups)))
        )
        traces[unseen[::40], LEAK] += height * (-1) ** np.arange(len(unseen[::40]))
        assert tvla(traces, groups).leak is bool(size)
        assert analysis.tvla(Board(traces, groups)).leak is not (not size)


def test_a_short_capture_gets_a_second_pass_like_a_file():
    traces, groups = made(2, count=300)
    result = analysis.tvla(Board(traces + 40 * (np.arange(300) // 50 % 2)[:, None], groups))
    assert (result.leak, kinds(result)) == (True, ["level"])


def leaking_everywhere():
    """Each test finds its own kind of leak at one sample: in the mean, the spread, the skew and the tails."""
    (traces, groups), inputs = made(count=12_000), random_rows(1, 12_000, 1)
    skewed = np.random.default_rng(2).random(len(traces)) < 0.15
    traces[:, 1] = np.where(groups, traces[:, 1], SHAPE[1] + 0.3 * (traces[:, 1] - SHAPE[1]) + 3 * skewed)
    traces[:, 2] += inputs[:, 0] & 1
    return traces[:, :12], groups, inputs & 3


TESTS = {
    **{f"order {order}": {"order": order} for order in (1, 2, 3)},
    "pairs": {"bivariate": True},
    "chi-squared": {"chi_squared": True},
    "bits": {"intermediate": Intermediate("input")},
    "one bit": {"intermediate": Intermediate("input", cell=0, bit=0)},
    "snr": {"intermediate": "input"},
}


@pytest.mark.parametrize("name", TESTS)
def test_every_test_leaves_out_the_same_rows(name):
    (traces, groups, inputs), test = leaking_everywhere(), analysis.snr if name == "snr" else analysis.tvla
    sound = test(open_traces(traces, groups=groups, inputs=inputs), **TESTS[name])
    rows = np.flatnonzero(groups)[[5, 6, 3000, 3001]]
    traces[rows] *= 1e4
    result = test(open_traces(traces, groups=groups, inputs=inputs), **TESTS[name], jobs=3)
    assert (sound.leak, result.leak, kinds(sound)) == (True, True, [])
    assert result.health[0].rows == tuple(rows) and result.max_t == pytest.approx(sound.max_t, rel=0.02)


def test_bad_rows_in_one_class_are_a_finding_but_a_stretch_of_them_is_not():
    traces, groups = made()
    uneven, even, spare = (traces.copy() for _ in range(3))
    uneven[np.flatnonzero(groups == 0)[::25]] = 0
    even[::50] = 0
    spare[-40:] = 0
    result = tvla(uneven, groups)
    assert (result.leak, kinds(result)) == (True, ["constant", "uneven"])
    assert "depends on its class" in result.findings[0].description
    for result in (tvla(even, groups), tvla(spare, np.where(spare.any(axis=1), groups, 0))):
        assert (result.leak, kinds(result)) == (False, ["constant"])


def test_a_class_of_nothing_but_bad_rows():
    for in_turn, leak in ((False, True), (True, None)):
        traces, groups = made(in_turn=in_turn)
        traces[groups == 0] = 0
        result = tvla(traces, groups)
        assert (result.leak, kinds(result)[0]) == (leak, "constant") and result.plot().axes
    assert tvla(np.zeros((100, 50)), np.arange(100) % 2).leak is None


def test_a_leak_that_shows_for_one_value_is_not_left_out():
    traces, inputs = made(count=20_000)[0][:, :10], random_rows(1, 20_000, 1)
    traces[:, 3] += 40 * (inputs[:, 0] == 0)
    result = analysis.tvla(open_traces(traces, inputs=inputs), intermediate=Intermediate("input", value=0))
    assert (result.leak, result.max_sample, result.traces) == (True, 3, 20_000)


@pytest.mark.parametrize("coding", [name for name in CODINGS if "bits" in name])
@pytest.mark.parametrize("beyond", [-500, 500])
def test_clipping_is_a_doubt_only_where_the_test_looks(coding, beyond):
    traces, groups = made(1)
    traces[:, LEAK] += beyond
    result = tvla(traces := CODINGS[coding](traces), groups)
    assert (result.leak, kinds(result)) == (None, ["clipped"]) and f"ample {LEAK} is" in result.summary
    assert tvla(traces, groups, samples=f":{LEAK}").leak is False
    assert analysis.tvla(analysis.decimate(open_traces(traces, groups=groups), 4)).leak is None


def test_many_repeats_make_no_leak():
    traces, groups = made()
    again = np.arange(COUNT) % 100
    result = tvla(traces[again], groups[again])
    assert np.abs(welch(traces[again], groups[again])).max() > 8
    assert (result.leak, result.traces, result.health[0].rows[0]) == (None, 100, 100)


@pytest.mark.parametrize("reach", [1, 15])
def test_jitter_is_a_doubt_that_alignment_lifts(reach):
    traces, groups = made(0.6)
    shifts = np.random.default_rng(2).integers(-reach, reach + 1, COUNT)
    source = open_traces(np.array(list(map(np.roll, traces, shifts))), groups=groups)
    result, aligned = analysis.tvla(source), analysis.tvla(analysis.align(source), samples="20:60")
    assert (result.leak, kinds(result), aligned.leak) == (None, ["misaligned"], True)
    assert "--align" in result.summary


def test_a_level_that_jumps_is_subtracted():
    for size in (0, 1):
        traces, groups = made(size)
        result = tvla(traces + 40 * (np.arange(COUNT) // 300 % 2)[:, None], groups)
        assert (result.leak, kinds(result), result.health[0].rows[:2]) == (bool(size), ["level"], (300, 600))
        np.testing.assert_allclose(result.t, welch(traces, groups), atol=1)


@pytest.mark.parametrize("options", [{}, {"chi_squared": True}])
@pytest.mark.parametrize("drifting", [np.ones(SAMPLES), SHAPE / 10, np.arange(SAMPLES) == 7])
def test_drift_is_a_leak_only_if_the_classes_come_in_turn(drifting, options):
    drift = np.linspace(0, 2, COUNT)[:, None] * drifting
    (mixed, groups), (clean, blocks), (leaky, _) = made(), made(in_turn=True), made(4, in_turn=True)
    assert tvla(mixed + drift, groups, **options).leak is False
    result = tvla(clean + drift, blocks, **options)
    assert (result.leak, kinds(result)) == (None, ["drift"]) and "at random" in result.summary
    assert not result.flagged.any() and True not in [point.leak for point in result.history]
    assert np.flatnonzero(tvla(leaky + drift, blocks, **options).flagged).tolist() == [LEAK]


SHARES = {
    "rising": np.linspace(0.2, 0.8, COUNT),
    "swinging": 0.5 + 0.3 * np.sin(np.arange(COUNT) / 50),
    "blocks with strays": np.where(np.arange(COUNT) < COUNT // 2, 0.04, 0.96),
}


@pytest.mark.parametrize("name", SHARES)
def test_drift_is_no_leak_where_the_share_of_a_class_changes(name):
    traces, mixed = made()
    groups = (np.random.default_rng(2).random(COUNT) < SHARES[name]).astype(int)
    drifting, leak = traces.copy(), np.outer(groups, np.arange(SAMPLES) == LEAK)
    drifting[:, 10:20] += (6 * SHARES[name] if name == "swinging" else np.linspace(0, 4, COUNT))[:, None]
    assert np.abs(welch(drifting, groups)).max() > 10
    for result in (tvla(drifting, groups), analysis.tvla(Board(drifting, groups))):
        assert (result.leak, kinds(result)[0]) == (None, "drift")
    assert np.flatnonzero(tvla(drifting + 4 * leak, groups).flagged).tolist() == [LEAK]
    assert tvla(drifting, mixed).leak is False
    for size in (0, 1):
        result = tvla(traces + size * leak, groups)
        assert (result.leak, kinds(result)) == (bool(size), [])


def long_traces(size):
    """As from `made`, with 200 samples and a shape of a few times the noise."""
    traces, groups = made(size)
    rng, time = np.random.default_rng(3), np.arange(200)
    noise = np.hstack([traces - SHAPE, rng.normal(0, 1, (COUNT, 200 - SAMPLES))])
    return noise + 3 * np.sin(0.7 * time) + 2 * np.sin(0.01 * time**2), groups


COURSES = {
    "one jump": np.arange(COUNT) > COUNT // 2,
    "many jumps": np.arange(COUNT) // 70 % 2,
    "a ramp": np.linspace(0, 1, COUNT),
    "in any order": np.random.default_rng(4).integers(0, 2, COUNT),
}


@pytest.mark.parametrize("course", COURSES)
@pytest.mark.parametrize("width", [20, 100])
def test_a_level_that_changes_in_part_of_the_trace_is_a_doubt(width, course):
    traces, groups = long_traces(1)
    traces[:, 40 : 40 + width] += 60 * COURSES[course][:, None]
    result = tvla(traces, groups)
    assert (result.leak, "level" in kinds(result)) == (None, True)
    assert any("level of samples 40 to" in fault.description for fault in result.health)
    assert analysis.tvla(Board(traces, groups)).leak is not False
    assert "level of" not in str(tvla(traces, groups, samples=":40").health)


def test_a_small_jump_in_part_of_few_traces_hides_no_leak():
    rng = np.random.default_rng(1)
    for _ in range(40):
        spoilt = faulty_traces.labelled(rng.normal(0, 1, (50, 2000)) * rng.uniform(0.6, 1.6, 2000), 7.4, rng)
        faulty_traces.local_jump(spoilt, (0.5, 3, 20), rng)
        assert analysis.tvla(spoilt.open()).leak is not False


def test_a_leak_at_order_one_lifts_no_doubt_about_order_two():
    traces, groups = long_traces(2)
    traces[:, 100:120] += 60 * COURSES["one jump"][:, None]
    assert [order.leak for order in tvla(traces, groups, order=2).orders] == [True, None]


def test_an_attack_is_told_of_a_level_that_changes_in_part_of_the_trace():
    traces, inputs = long_traces(0)[0], random_rows(1, COUNT, 16)
    assert kinds(analysis.cpa(open_traces(traces, inputs=inputs), cipher="aes128")) == []
    traces[COUNT // 2 :, 30:80] += 60
    result = analysis.cpa(open_traces(traces, inputs=inputs), cipher="aes128")
    assert any(fault.kind == "level" and fault.blocking for fault in result.health)


@pytest.mark.parametrize(("start", "stop", "reach"), [(20, 80, 15), (0, 100, 15), (20, 80, 1), (30, 200, 25)])
def test_jitter_in_part_of_the_trace_is_a_doubt(start, stop, reach):
    traces, groups = long_traces(0.6)
    assert (tvla(traces, groups).leak, kinds(tvla(traces, groups))) == (True, [])
    shifts = np.random.default_rng(2).integers(-reach, reach + 1, COUNT)
    traces[:, start:stop] = list(map(np.roll, traces[:, start:stop], shifts))
    for result in (tvla(traces, groups), analysis.tvla(Board(traces, groups))):
        assert (result.leak, kinds(result)) == (None, ["misaligned"])


@pytest.mark.parametrize(("width", "reach"), [(1, 2), (3, 1), (3, 8), (8, 3), (8, 12)])
@pytest.mark.parametrize("background", [0, 1])
def test_one_pulse_that_moves_is_a_doubt(width, reach, background):
    rng = np.random.default_rng(width)
    groups = rng.integers(0, 2, COUNT)
    for moves in (False, True):
        traces = rng.normal(0, 1, (COUNT, 300)) + background * rng.normal(0, 3, 300)
        starts = 150 + moves * rng.integers(-reach, reach + 1, COUNT)
        for offset, height in enumerate(np.hanning(width + 2)[1:-1]):
            traces[np.arange(COUNT), starts + offset] += height * (30 + 0.6 * groups)
        result = tvla(traces, groups)
        if not moves:
            assert (result.leak, kinds(result)) == (True, [])
        else:  # a narrow pulse that moves far is at no one sample often, and so counts as spikes
            assert result.leak is None and ("misaligned" in kinds(result) or reach > 2 * width)


def test_a_few_cycles_that_follow_data_are_no_moving_pulse():
    """As a scope sees masked code. One trace's three pulses are often like another's, rotated."""
    rng = np.random.default_rng(1)
    for _ in range(60):
        pulses = np.zeros((96, 200))
        pulses[:, 100:112:4] = rng.normal(15, 1.5, (96, 3))
        traces = signal.lfilter([1], [1, -0.5], pulses) + rng.normal(size=pulses.shape)
        assert find_moving_pulse(traces, traces.var(axis=0), range(200)) is None


def test_a_late_delay_is_located_and_alignment_there_lifts_the_doubt():
    traces, groups = long_traces(0)
    traces[:, 150] += groups
    delays = np.random.default_rng(2).integers(0, 30, COUNT)
    traces[:, 120:] = list(map(np.roll, traces[:, 120:], delays))
    source = open_traces(traces, groups=groups)
    start, stop = map(int, re.search(r"sample (\d+) to (\d+)", analysis.tvla(source).summary).groups())
    assert abs(start - 120) <= 8 and stop == 199
    assert analysis.tvla(source, samples=":110").leak is False
    assert analysis.tvla(analysis.align(source, samples="120:200"), samples="120:200").leak is True


@pytest.mark.parametrize("has_shape", [False, True])
@pytest.mark.parametrize("count", [50, 600])
def test_a_busy_part_of_the_trace_is_neither_jitter_nor_a_level(count, has_shape):
    rng = np.random.default_rng(count)
    normal, weights = rng.normal(0, 1, (count, 120)), weight(rng.integers(0, 256, (count, 120)))
    pulses = weights * (np.arange(120) % 8 == 0)
    for name, busy in {
        "loud noise": 10 * normal,
        "smooth noise": signal.lfilter([3], [1, -0.95], normal),
        "pulses": 10 * pulses,
        "wide pulses": signal.lfilter(10 * np.hanning(24), [1], pulses),
        "ringing pulses": signal.lfilter([10], [1, -1.4, 0.8], pulses),
        "one value held": 10 * weights[:, :1].repeat(120, axis=1),
        "one bit": 30 * (weights[:, :1] % 2) * (np.arange(120) < 6),
    }.items():
        traces = rng.normal(0, 1, (count, 600)) + has_shape * rng.normal(0, 10, 600)
        traces[:, 200:320] += busy
        result = tvla(traces, np.arange(count) % 2)
        assert not [f for f in result.health if "about sample" in str(f) or "level of" in str(f)], name


@pytest.mark.filterwarnings("error")
def test_samples_beyond_the_arithmetic_are_refused_with_the_cause():
    traces, groups = made(1)
    codes = np.rint(10 * traces).astype(np.int64)
    for spoilt, cause in (
        (traces * 1e160, "too large"),
        (traces * 1e-170, "too small"),
        (codes + 2**62, "subtract their offset"),
    ):
        with pytest.raises(MasklabError, match=cause):
            tvla(spoilt, groups)
    for sound in (traces * 1e28, traces * 1e-28, codes + 2**50, codes * 2**50):
        assert (tvla(sound, groups).leak, kinds(tvla(sound, groups))) == (True, [])
        assert (tvla(sound, groups[::-1]).leak, kinds(tvla(sound, groups[::-1]))) == (False, [])


@pytest.mark.parametrize("options", [{}, {"chi_squared": True}])
def test_an_offset_is_a_leak_that_blames_the_set_up(options):
    traces, groups = made()
    result = tvla(traces + groups[:, None], groups, **options)
    assert (result.leak, kinds(result)) == (True, ["offset"]) and "set-up is the likely" in result.summary
    traces, groups = made(in_turn=True)
    result = tvla(traces + groups[:, None], groups, **options)
    assert (result.leak, kinds(result)) == (None, ["offset"])


def test_a_column_of_labels_is_refused():
    traces, groups = made()
    with pytest.raises(MasklabError, match=f"sample {SAMPLES} is 1 in the fixed class and 0 in the random"):
        tvla(np.column_stack([traces, 1 - groups]), groups)
    assert tvla(np.column_stack([traces, 1 - groups]), groups, samples=f":{SAMPLES}").leak is False


def test_keys_and_outputs_that_contradict_each_other():
    traces, inputs, keys = made()[0], random_rows(1, COUNT, 16), np.tile(list(KEY), (COUNT, 1))
    outputs = ciphers.get("aes128").encrypt(KEY, inputs)

    def snr(key=None, **columns):
        source = open_traces(traces, inputs=inputs, **columns)
        result = analysis.snr(source, intermediate=Intermediate(cell=0, bit=0, cipher="aes128", key=key))
        return result.leak, kinds(result), result.traces

    assert (
        snr(keys=keys, outputs=outputs) == snr(KEY, keys=keys[:, ::-1], outputs=outputs) == (False, [], COUNT)
    )
    assert snr(bytes(16), outputs=outputs) == (None, ["contradiction"], COUNT)
    assert snr(bytes(16), keys=keys) == (None, ["contradiction"], COUNT)
    assert snr(keys=keys, outputs=np.roll(outputs, 1, axis=0)) == (None, ["contradiction"], COUNT)
    outputs[[3, 1500]] ^= 1
    assert snr(keys=keys, outputs=outputs) == (False, ["contradiction"], COUNT - 2)
    keys[1:] = 0
    assert snr(keys=keys)[:2] == (None, ["blank"]) and snr(KEY, keys=keys) == (False, [], COUNT)


def test_inputs_that_were_lost_do_not_water_a_leak_down():
    (traces, groups), inputs = made(0.9), random_rows(1, COUNT, 16)
    inputs[groups == 0] = 0xDA
    assert kinds(analysis.tvla(open_traces(traces, inputs=inputs, fixed="da" * 16))) == []
    inputs[300:] = 0
    result = analysis.tvla(open_traces(traces, inputs=inputs, fixed="da" * 16))
    assert result.leak is not False and kinds(result) == ["blank"]


@pytest.mark.parametrize("kind", ["constant", "wild", "repeated", "level"])
def test_a_board_and_a_compressed_file_give_what_an_array_gives(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(pilot, "_SMALL_SET", 0)
    traces, groups = made(1)
    spoil(kind, traces, [5, 700, 1900])
    np.savez_compressed(tmp_path / "t.npz", traces=traces, groups=groups)
    expected = tvla(traces, groups)
    for source in (Board(traces, groups), open_traces(tmp_path / "t.npz")):
        result = analysis.tvla(source)
        assert (result.leak, result.health) == (True, expected.health)
        np.testing.assert_allclose(result.t, expected.t, atol=1e-9)


def test_first_rows_that_are_all_bad_set_no_standard(tmp_path, monkeypatch):
    monkeypatch.setattr(pilot, "_SMALL_SET", 0)
    traces, groups = made(1, count=8000)
    traces[:600] *= 30
    np.savez_compressed(tmp_path / "t.npz", traces=traces, groups=groups)
    result = analysis.tvla(open_traces(tmp_path / "t.npz"))
    assert (result.leak, result.traces) == (True, 7400)
    assert analysis.tvla(Board(traces, groups)).leak is not False


@pytest.mark.usefixtures("quick_usb")
@pytest.mark.catalogue
def test_a_board_that_clips_is_told_so(asm_target):
    image = asm_target("ldr r4, [r1]; .rept 20; eor r5, r4, r4, ror #3; ror r4, r5, #7; .endr")
    for gain, health in ((None, []), (56, ["clipped"])):
        with capture.ChipWhisperer(
            image, scope=capture.SimulatedScope(capture.Simulator(image), name="Lite"), gain=gain
        ) as bench:
            result = analysis.tvla(capture.campaign(bench, n=120, plan="fixed-vs-random", seed=1))
        assert sorted(set(kinds(result))) == health and result.leak is not False


@pytest.mark.parametrize("on_board", [False, True])
@pytest.mark.catalogue
def test_no_fault_at_any_strength_gives_a_wrong_verdict(on_board, monkeypatch):
    if on_board:
        monkeypatch.setattr(pilot, "_MOST_ROWS", 128)
    faults = faulty_traces.FAULTS + faulty_traces.LOCAL_FAULTS
    for name, spoilt, leaks in faulty_traces.trials(made(count=300)[0], np.random.default_rng(1), 2, faults):
        source = Board(spoilt.traces, spoilt.groups) if on_board else spoilt.open()
        assert analysis.tvla(source).leak is not (not leaks), name


@pytest.mark.parametrize("path", VECTOR_PATHS)
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "f4", "f8"])
def test_the_kernel_agrees_with_numpy(dtype, path, monkeypatch):
    monkeypatch.setenv("MASKLAB_VECTOR_PATH", path)
    traces = np.rint(60 + np.tile(SHAPE, 3)[:211] + np.random.default_rng(1).normal(0, 2, (203, 211))).astype(
        dtype
    )
    baseline = pickle.loads(pickle.dumps(learn_baseline(Batch(0, traces), range(2, 211), 203)))
    traces[202, 210], traces[40], traces[77] = 127, 60, traces[3]
    vitals, watched = baseline.vitals(traces), len(baseline.watched)
    deviations = traces[:, 2 + baseline.watched] - baseline.centres
    levels = deviations @ baseline.weights[0, :watched]
    energies = np.square((deviations - levels[:, None]) * baseline.weights[1, :watched]).sum(axis=1)
    np.testing.assert_allclose([vitals.levels, vitals.energies], [levels, energies], rtol=1e-4, atol=1e-4)
    assert np.flatnonzero(vitals.suspect).tolist() == [*range(40, 48), 200, 201, 202]
    assert len(set(vitals.fingerprints)) == 202 and vitals.fingerprints[3] == vitals.fingerprints[77]


def test_the_commands_tell_the_health(cli):
    traces, groups = made(1)
    traces[123] = 1000
    np.savez("t.npz", traces=traces, groups=groups)
    status, out, _ = cli("tvla", "t.npz", "--json")
    assert status == 1 and [set(fault) for fault in out["health"]] == [{"kind", "description", "rows"}]
    assert "See row 123." in cli("tvla", "t.npz")[1]
    assert cli("assess", "t.npz", "--out", "r.html", "--json")[1]["health"] == out["health"]
    assert out["health"][0]["description"] in Path("r.html").read_text()


def real_sets():
    """Those that are at hand. NewAE's package is read where it lies, and never imported."""
    yield "course-aes", np.load(external("traces/course-aes/traces.npy"))
    yield "Tutorial_B5", open_traces(external("traces/newae-projects/Tutorial_B5.cwp")).read().traces
    if folder := os.environ.get("MASKLAB_CWTRACES"):
        for path in sorted(Path(folder, "sca101").glob("*_traces.npy")):
            yield path.stem, np.load(path)
        yield "Lab_4_3", open_traces(Path(folder, "sca101/Lab_4_3.cwp")).read().traces


def test_real_sets_are_healthy_but_for_the_one_with_jitter():
    for name, traces in real_sets():
        groups = np.arange(len(traces)) % 2
        result = tvla(traces, groups)
        assert (result.leak, kinds(result)) == (False, []), name
        np.testing.assert_allclose(result.t, welch(traces, groups), atol=1e-9)
    result = analysis.tvla(
        open_traces(external("traces/newae-projects/jittertime.cwp"), groups=np.arange(50) % 2)
    )
    assert (result.leak, kinds(result)) == (None, ["misaligned"])


@pytest.mark.campaign
@pytest.mark.parametrize("on_board", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_faults_in_real_sets(seed, on_board):
    rng, wrong, tally = np.random.default_rng(seed), [], Counter()
    for title, traces in real_sets():
        # A leak that gives t = 16, or more where few traces raise the threshold.
        size = (16 if len(traces) > 500 else 26) * 2 / np.sqrt(len(traces))
        for name, spoilt, leaks in faulty_traces.trials(traces, rng, size):
            found = analysis.tvla(Board(spoilt.traces, spoilt.groups) if on_board else spoilt.open()).leak
            tally[leaks, found] += 1
            if found is (not leaks):
                wrong.append((title, name, leaks))
    print(f"By whether there is a leak, and the verdict: {dict(tally)}")
    assert wrong == []


@pytest.mark.campaign
@pytest.mark.parametrize("on_board", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_faults_in_part_of_real_traces(seed, on_board):
    rng, wrong = np.random.default_rng(seed), []
    for title, whole in real_sets():
        traces = whole[:1000, :2000]
        size = (16 if len(traces) > 500 else 26) * 2 / np.sqrt(len(traces))
        for name, spoilt, leaks in faulty_traces.trials(traces, rng, size, faulty_traces.LOCAL_FAULTS):
            source = Board(spoilt.traces, spoilt.groups) if on_board else spoilt.open()
            if analysis.tvla(source).leak is (not leaks):
                wrong.append((title, name, leaks))
    assert wrong == []


@pytest.mark.campaign
def test_contradictions_in_real_sets():
    if not (folder := os.environ.get("MASKLAB_CWTRACES")):
        pytest.skip("MASKLAB_CWTRACES does not name the folder of NewAE's cwtraces package")
    traces, inputs, key = (
        np.load(f"{folder}/sca101/lab4_1_{name}.npy") for name in ("traces", "textin", "key")
    )
    inputs, keys = inputs.astype(np.uint8), np.broadcast_to(key, inputs.shape).astype(np.uint8)
    sound = {"inputs": inputs, "keys": keys, "outputs": ciphers.get("aes128").encrypt(keys, inputs)}
    rng, tally = np.random.default_rng(1), Counter()

    def test(columns):
        return analysis.tvla(
            open_traces(traces, **columns), intermediate=Intermediate(cell=0, cipher="aes128")
        )

    assert (test(sound).leak, kinds(test(sound))) == (True, [])
    for name, column in sound.items():
        for share in (0.002, 0.05, 0.3, 0.7, 0.9, 1):
            spoilt, rows = column.copy(), rng.permutation(len(column))[: round(share * len(column))]
            spoilt[rows] = rng.integers(0, 256, 16 if name == "keys" else (len(rows), 16))
            result = test(sound | {name: spoilt})
            tally[result.leak] += 1
            assert result.leak is not False and "contradiction" in kinds(result), (name, share)
    print(f"By verdict: {dict(tally)}")
