"""Offsets, filters, clocks and delays: each cure works, is named, and hides no leak from the verdict."""

import pickle
import shlex

import numpy as np
import pytest
import scipy
from helpers import external

from masklab import analysis
from masklab.core import MasklabError, open_traces

COUNT, SAMPLES, LEAKING = 600, 900, 452
GROUPS = np.random.default_rng(0).integers(0, 2, COUNT)
#: Cycles of eight samples, each of its own height.
SHAPE = np.repeat(np.random.default_rng(1).uniform(20, 60, 200), 8) * (
    1 - np.cos(np.arange(1600) * np.pi / 4)
)
REAL_KEY = "4834636b33726d346e2d6c3333743432"


def steady(leak):
    traces = np.tile(SHAPE, (COUNT, 1))
    traces[:, LEAKING - 1 : LEAKING + 2] += leak * GROUPS[:, None]
    return traces


def shifted(traces, random, most=60):
    padded = np.pad(traces, ((0, 0), (most, most)), "reflect")
    return [row[random.integers(2 * most + 1) :] for row in padded]


def delayed(traces, random, count=6, most=30):
    """Each trace stalls at a few places of its own."""
    places = (np.sort(random.integers(1, len(row), count)) for row in traces)
    stalls = (np.repeat(at, random.integers(0, most, count)) for at in places)
    return [np.insert(row, at, row[at]) for row, at in zip(traces, stalls, strict=True)]


def wandering(traces, random):
    speeds = 1 + random.uniform(-0.04, 0.04, (len(traces), 1))
    speeds = speeds + scipy.ndimage.gaussian_filter1d(random.normal(0, 0.2, traces.shape), 100)
    return [scipy.ndimage.map_coordinates(row, [at.cumsum()]) for row, at in zip(traces, speeds, strict=True)]


def humming(traces, random):
    return traces + 30 * np.sin(np.arange(traces.shape[1]) * 0.3 + random.uniform(0, 7, (len(traces), 1)))


def recorded(fault, leak):
    random = np.random.default_rng(2)
    traces = np.array([row[:SAMPLES] for row in fault(steady(leak), random)])
    return traces + random.normal(0, 2, traces.shape)


@pytest.mark.parametrize(
    ("fault", "option"),
    [(shifted, "--align"), (delayed, "--elastic"), (wandering, "--clock auto"), (humming, "--stop-band")],
)
def test_the_cure_that_is_named_brings_out_a_leak_and_invents_none(fault, option, cli):
    for leak in (0, 3):
        np.savez("t.npz", traces=recorded(fault, leak), groups=GROUPS)
        status, result, _ = cli("tvla", "t.npz", "--json")
        cure = result["health"][0]["description"].partition("Try ")[2].partition(",")[0]
        assert status == 3 and cure.startswith(option)
        status, result, _ = cli("tvla", "t.npz", *shlex.split(cure), "--json")
        assert status == bool(leak), result["summary"]
        assert result["preprocessing"][0]["step"].replace("_", "-") in option


@pytest.mark.parametrize(
    "step",
    [
        analysis.remove_offset,
        lambda source: analysis.band_filter(source, "0.05:0.2"),
        analysis.resample_to_clock,
        analysis.align_elastically,
    ],
)
def test_a_trace_is_the_same_in_any_batch_and_process(step):
    source = step(open_traces(recorded(delayed, 0)[:40]))
    part = pickle.loads(pickle.dumps(source)).read(7, 19).traces
    assert part == pytest.approx(source.read().traces[7:19], abs=0.01)


@pytest.mark.parametrize(
    ("band", "stop", "kept"),
    [(":10MHz", False, [0]), ("10M:", False, [1, 2]), ("0.1:0.3", False, [1]), ("10e6:30 MHz", True, [0, 2])],
)
def test_a_filter_keeps_its_tones_in_place(band, stop, kept):
    tones = np.sin(np.outer([0.01, 0.19, 0.45], np.arange(2000)) * 2 * np.pi)
    filtered = analysis.band_filter(
        open_traces(tones.sum(axis=0)[None]), band, stop=stop, sample_rate="100MS/s"
    )
    assert filtered.read().traces[0, 100:-100] == pytest.approx(tones[kept].sum(axis=0)[100:-100], abs=0.02)


def test_elastic_alignment_follows_delays_past_its_reach():
    shape = np.random.default_rng(3).normal(0, 30, 30_000).astype(np.int16)
    late = np.insert(shape, np.repeat([4000, 12_000, 20_000], 50), 0)[:30_000]
    aligned = analysis.align_elastically(open_traces(np.array([shape, shape, late])), max_shift=64)
    assert np.mean(aligned.read().traces[2] == shape) > 0.999


@pytest.mark.parametrize(
    ("leak", "options"),
    [
        (np.ones(SAMPLES), ["--remove-offset"]),
        (np.cos(np.arange(SAMPLES) * np.pi) * np.hanning(SAMPLES), ["--pass-band", ":0.1"]),
        (np.cos(np.arange(SAMPLES) * np.pi), ["--decimate", 2]),
        (np.roll(SHAPE, 3)[:SAMPLES] - SHAPE[:SAMPLES], ["--align", "--samples", "50:800"]),
    ],
)
def test_a_leak_that_cleaning_removes_is_no_pass(leak, options, cli):
    noise = SHAPE[:SAMPLES] + np.random.default_rng(4).normal(0, 2, (COUNT, SAMPLES))
    np.savez(
        "leaky.npz", traces=noise + 2 * np.outer(GROUPS, leak) / (1 + ("--align" in options)), groups=GROUPS
    )
    np.savez("sound.npz", traces=noise, groups=GROUPS)
    status, out, _ = cli("tvla", "leaky.npz", *options)
    assert status == 3 and "preprocessing hid that" in out
    assert cli("tvla", "sound.npz", *options)[0] == 0


@pytest.mark.parametrize("options", [["--remove-offset"], ["--pass-band", ":0.3", "--align"]])
def test_cleaning_hides_no_clipping(options, cli):
    traces = np.rint(recorded(shifted if "--align" in options else lambda traces, _: traces, 0))
    np.savez("t.npz", traces=np.minimum(traces, 110).astype(np.int16), groups=GROUPS)
    status, result, _ = cli("tvla", "t.npz", *options, "--json")
    assert status == 3 and "clipped" in [fault["kind"] for fault in result["health"]]


def test_alignment_can_match_other_samples_than_are_tested(cli):
    traces = np.random.default_rng(5).normal(0, 1, (COUNT, 600))
    for row, shift, group in zip(
        traces, np.random.default_rng(6).integers(0, 80, COUNT), GROUPS, strict=True
    ):
        row[shift + 50 : shift + 90] += SHAPE[:40]
        row[shift + 400] += 1.5 * group
    np.savez("t.npz", traces=traces, groups=GROUPS)
    assert cli("tvla", "t.npz", "--samples", "350:550", "--align-on", "40:180")[0] == 1
    assert cli("tvla", "t.npz", "--samples", "350:550", "--align")[0] != 1


@pytest.mark.parametrize(
    ("fault", "step"),
    [
        (lambda traces, random: shifted(traces, random, 400), analysis.align),
        (lambda traces, random: delayed(traces, random, 10, 40), analysis.align_elastically),
    ],
)
def test_real_traces_give_their_key_after_cleaning(fault, step):
    traces, inputs = (np.load(external(f"traces/course-aes/{name}.npy")) for name in ("traces", "textins"))
    source = open_traces(
        np.array([row[:5000] for row in fault(traces, np.random.default_rng(7))]), inputs=inputs
    )
    keys = [
        analysis.cpa(each, cipher="aes128", samples="500:2800").key.hex() for each in (source, step(source))
    ]
    assert keys[0] != REAL_KEY == keys[1]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda s: analysis.band_filter(s, "1MHz:2MHz"), "give `sample_rate=`"),
        (lambda s: analysis.band_filter(s, ":60MHz", sample_rate=1e8), "under half"),
        (lambda s: analysis.band_filter(s, "0.2:0.1"), "is empty"),
        (lambda s: analysis.band_filter(s, ":"), "no edge"),
        (lambda s: analysis.band_filter(s, "0,1:0,2"), "no frequency"),
        (lambda s: analysis.band_filter(s, "0.1"), "LOW:HIGH"),
        (analysis.resample_to_clock, "show no clock"),
    ],
)
def test_misuse_is_named(call, words):
    with pytest.raises(MasklabError, match=words):
        call(open_traces(np.random.default_rng(8).normal(size=(30, 500))))
