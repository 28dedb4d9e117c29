"""Alignment, cropping and decimation."""

import pickle

import numpy as np
import pytest
from helpers import external

from masklab import analysis, capture, firmware
from masklab.core import MasklabError, open_traces
from masklab.core.traces.stored import StoredTraces


def jittered(traces, most, seed=1):
    shifts = np.random.default_rng(seed).integers(-most, most + 1, len(traces))
    padded = np.pad(traces, ((0, 0), (most, most)), "edge")
    return np.stack(
        [row[most - shift :][: traces.shape[1]] for row, shift in zip(padded, shifts, strict=True)]
    )


@pytest.fixture(scope="module")
def steady():
    bench = capture.Simulator(firmware.build("aes128", variant="table"))
    return capture.record(bench, n=400, seed=1, window="rounds:1-2")


def test_the_real_jittered_project_gives_its_key_only_when_aligned(cli):
    arguments = ("cpa", external("traces/newae-projects/jittertime.cwp"), "--cipher", "aes128", "--json")
    assert cli(*arguments)[0] == 3
    status, out, _ = cli(*arguments, "--align")
    assert (status, out["key"], out["confirmed"]) == (0, "2b7e151628aed2a6abf7158809cf4f3c", True)


@pytest.mark.parametrize("options", [{}, {"samples": "300:900"}, {"max_shift": 130}])
def test_alignment_undoes_shifts_exactly(steady, options):
    batch = steady.read()
    shaky = jittered(batch.traces, 60)
    shaky[0] = 1000  # a dud must not become the reference
    source = open_traces(shaky, inputs=batch.inputs, outputs=batch.outputs)
    aligned = analysis.align(source, **options)
    traces = aligned.read().traces
    assert traces.dtype == shaky.dtype
    assert any((traces[1:, 150:-150] == batch.traces[1:, 150 + s : s - 150]).all() for s in range(-60, 61))
    assert (pickle.loads(pickle.dumps(aligned)).read(77, 130).traces == traces[77:130]).all()
    assert [analysis.cpa(s, cipher="aes128", hypothesis="weight").confirmed for s in (source, aligned)] == [
        False,
        True,
    ]


def test_aligned_traces_stay_as_they_are(steady):
    aligned = analysis.align(steady)
    assert (aligned.read().traces == steady.read().traces).all() and aligned.explain(9) == steady.explain(9)
    assert (analysis.align(open_traces(np.full((5, 9), 7))).read().traces == 7).all()
    assert analysis.align(open_traces(np.ones((1, 1)))).read().traces.tolist() == [[1]]


def test_two_sets_share_a_reference(steady):
    traces = steady.read().traces
    late = analysis.align(open_traces(np.roll(traces, 25, axis=1)), like=steady)
    assert (late.read().traces[:, :-25] == traces[:, :-25]).all() and "25 to 25" in late.meta["notes"][0]


def test_alignment_brings_out_a_leak_and_invents_none(steady):
    random = np.random.default_rng(1)
    groups, shape = random.integers(0, 2, 2000), steady.read().traces.mean(axis=0)[:400]
    for size in (0, 12):
        traces = shape + random.normal(0, 20, (2000, 400))
        traces[:, 200] += size * groups
        source = open_traces(jittered(traces, 30, seed=2), groups=groups)
        assert (analysis.tvla(source).leak, analysis.tvla(analysis.align(source)).leak) == (None, bool(size))


def test_cropping_and_decimation(steady):
    traces, cropped = steady.read().traces, analysis.crop(steady, "100:1001")
    assert (cropped.read().traces == traces[:, 100:1001]).all() and cropped.explain(5) == steady.explain(105)
    assert cropped.round_starts() == [(at - 100, n) for at, n in steady.round_starts() if 100 <= at < 1001]
    batch = analysis.decimate(cropped, 4).read()
    assert (batch.traces == sum(traces[:, 100 + i : 1000 : 4] for i in range(4)) / 4).all()
    assert (batch.lengths == 225).all()


def test_padding_stays_out_of_decimated_samples():
    lengths, groups = 5 + np.arange(400) % 4, np.random.default_rng(1).integers(0, 2, 400)
    traces = np.where(
        np.arange(8) < lengths[:, None], np.random.default_rng(2).normal(size=(400, 8)), 50 * groups[:, None]
    )
    tables = {"traces": traces, "groups": groups, "lengths": lengths}
    source = StoredTraces(tables, {name: name for name in tables}, {})
    assert analysis.tvla(analysis.decimate(source, 2)).leak is False
    assert analysis.tvla(analysis.decimate(open_traces(traces, groups=groups), 2)).leak is True


def test_the_options_in_convert_and_tvla(cli, steady):
    shaky = jittered(steady.read().traces, 20)
    np.save("shaky.npy", shaky)
    assert cli("convert", "shaky.npy", "out.npy", "--align", "--samples", "100:700", "--decimate", 3)[0] == 0
    expected = analysis.decimate(
        analysis.crop(analysis.align(open_traces(shaky), samples="100:700"), "100:700"), 3
    )
    assert (np.load("out.npy") == expected.read().traces).all()
    status, out, _ = cli("tvla", "gift64", "-n", 500, "--samples", "10:110", "--decimate", 2, "--json")
    assert (status, out["samples"], out["summed"]) == (1, 50, True)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda s: analysis.decimate(s, 0), "from 1 to 10"),
        (lambda s: analysis.crop(s, "5:11"), "outside"),
        (lambda s: analysis.align(s, max_shift=6), "from 0 to 5"),
        (lambda s: analysis.align(s, like=analysis.crop(s, ":5")), "cannot be aligned"),
        (lambda s: analysis.align(np.eye(3)), "open_traces"),
    ],
)
def test_misuse_is_named(call, words):
    with pytest.raises(MasklabError, match=words):
        call(open_traces(np.eye(10)))
