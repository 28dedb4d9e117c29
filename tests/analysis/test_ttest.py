import pickle
from itertools import pairwise

import numpy as np
import pytest
from helpers import VECTOR_PATHS
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from masklab.analysis import TTest, thresholds
from masklab.analysis.accumulators.base import CERTAIN, half_of
from masklab.core import MasklabError


def sample_data(dtype, n=1500, samples=70, seed=1):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 2, n)
    limits = np.iinfo(dtype) if np.dtype(dtype).kind in "iu" else np.iinfo(np.int16)
    middle, spread = (limits.max + limits.min) / 2, (limits.max - limits.min) / 8
    traces = rng.normal(size=(n, samples)) * np.geomspace(spread / 12, spread, samples) + middle
    return np.clip(traces + groups[:, None], limits.min, limits.max).astype(dtype), groups


def by_scipy(traces, groups, order):
    classes = [traces[groups == group].astype(float) for group in (0, 1)]
    if order > 1:
        classes = [(x - x.mean(axis=0)) ** 2 if order == 2 else stats.zscore(x) ** 3 for x in classes]
    return stats.ttest_ind(*classes, equal_var=False).statistic


def run(traces, groups, order=1, **options):
    test = TTest(order)
    test.update(traces, groups, **options)
    return test.result()


@pytest.mark.parametrize("path", VECTOR_PATHS)
@pytest.mark.parametrize("layout", "CF")
@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", ">i2", "u2", "i4", "f4", "f8"])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_matches_scipy(order, dtype, layout, path, monkeypatch):
    monkeypatch.setenv("MASKLAB_VECTOR_PATH", path)
    traces, groups = sample_data(dtype)
    result = run(np.asarray(traces, order=layout), groups, order)
    np.testing.assert_allclose(result.t, by_scipy(traces, groups, order), rtol=1e-8, atol=1e-8)
    for half, t in enumerate(result.halves):
        rows = half_of(np.arange(len(traces))) == half
        np.testing.assert_allclose(t, by_scipy(traces[rows], groups[rows], order), rtol=1e-8, atol=1e-8)


@settings(max_examples=40)
@given(st.lists(st.integers(0, 1500), max_size=6), st.integers(1, 3), st.randoms(use_true_random=False))
def test_batching_order_merging_and_pickling_change_nothing(cuts, order, rng):
    traces, groups = sample_data("i2", samples=9)
    traces[:700, 0], traces[700:, 0] = 5, 9 + groups[700:]  # constant in some batches only
    bounds = sorted({0, 1500, *cuts})
    pieces = list(pairwise(bounds))
    rng.shuffle(pieces)
    tests = [TTest(order), TTest(order), TTest(order)]
    for start, stop in pieces:
        rng.choice(tests).update(
            np.asarray(traces[start:stop], order=rng.choice("CF")), groups[start:stop], start=start
        )
    for other in tests[1:]:
        tests[0].merge(pickle.loads(pickle.dumps(other)))
    whole = run(traces, groups, order)
    np.testing.assert_allclose(tests[0].result().halves, whole.halves, rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(tests[0].result().t, whole.t, rtol=1e-8, atol=1e-8)


def test_the_halves_are_splitmix64_and_so_never_change():
    # The generator's published first outputs from seed 0 start e220, 6e78, 06c4, f88b and 1b39.
    assert half_of(np.arange(5)).tolist() == [1, 0, 0, 1, 0]


@pytest.mark.parametrize("layout", "CF")
def test_padding_is_never_tested(layout):
    traces, groups = sample_data("i2", samples=600)
    lengths = np.random.default_rng(2).integers(500, 700, len(traces))
    padded = np.where(np.arange(600) < lengths[:, None], traces, groups[:, None] * 9999).astype(np.int16)
    t = run(np.asarray(padded, order=layout), groups, lengths=lengths).t
    for sample in (0, 499, 513, 599):
        rows = lengths > sample
        assert t[sample] == pytest.approx(by_scipy(traces[rows, sample], groups[rows], 1))


@pytest.mark.parametrize("layout", "CF")
@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_constant_samples_are_decided(dtype, layout):
    groups = np.arange(400) % 2
    traces = np.asarray(
        np.stack([groups * 0 + 7, groups + 7], axis=1) * (0.1 if dtype == "f8" else 1), dtype, order=layout
    )
    result = run(traces, groups)
    assert result.t.tolist() == [0, -CERTAIN] and result.varies.tolist() == [False, True]
    assert run(traces, groups, 2).t.tolist() == run(traces, groups, 3).t.tolist() == [0, 0]


@pytest.mark.parametrize("layout", "CF")
def test_full_scale_samples_do_not_overflow(layout):
    rng = np.random.default_rng(1)
    groups = rng.integers(0, 2, 3000)
    traces = np.stack(
        [rng.choice(np.array(pair, np.int16), 3000) for pair in ((-32768, 32767), (0, 2047), (0, 2048))],
        axis=1,
    )
    np.testing.assert_allclose(run(np.asarray(traces, order=layout), groups).t, by_scipy(traces, groups, 1))


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("kind", ["far from zero", "two values", "three values"])
def test_leak_free_data_give_no_inflated_t(kind, order):
    rng = np.random.default_rng(3)
    shape = 4000, 1500
    traces = (
        rng.normal(1e7, 5, shape)
        if kind == "far from zero"
        else rng.integers(0, 2 + ("three" in kind), shape)
    )
    t = run(traces, rng.integers(0, 2, shape[0]), order).t
    assert t.std() < 1.06 and np.abs(t).max() < 4.5


@pytest.mark.parametrize(
    ("traces", "groups", "message"),
    [
        (np.array([[1.0], [np.nan]]), [0, 1], "sample 0 of trace 1 .* is NaN"),
        (np.array([[1.0], [np.inf]]), [0, 1], "infinite"),
        (np.ones((2, 3)), [0, 2], "must be 0"),
        (np.ones((2, 3)), [0, 1, 1], "there are 2 traces"),
        (np.ones(3), [0, 1, 1], "a trace to a row"),
        (np.ones((2, 3)), [1, 1], r"class 0 \(fixed\) is empty"),
        (np.arange(40.0)[:, None] * 1e200, np.arange(40) % 2, "too large"),
    ],
)
def test_bad_data_are_refused(traces, groups, message):
    with pytest.raises(MasklabError, match=message):
        run(traces, groups)


def test_thresholds_follow_sidak():
    many = np.array(10**9)
    for tests, expected in [(1, 4.42), (1000, 5.73), (10**6, 6.81)]:
        assert thresholds.pooled(tests, many) == pytest.approx(expected, abs=0.005)
    assert thresholds.two_halves(400_000, many) == 4.5
    raised = thresholds.two_halves(10**7, many)
    assert 10**7 * 2 * stats.norm.sf(raised) ** 2 == pytest.approx(1e-5, rel=1e-3)
    assert thresholds.two_halves(1000, np.array(10)) > 6  # small classes have heavy tails
    assert thresholds.smallest_effect(4.5, np.full((2, 2), 2500)) == pytest.approx(0.183, abs=0.001)


@pytest.mark.parametrize("path", VECTOR_PATHS)
@pytest.mark.parametrize(
    ("dtype", "centre", "stray"),
    [
        ("i2", 2048, None),
        ("i2", 0, -4097),
        ("i2", 32000, -32768),  # a difference that wraps round to look small
        ("i2", -32000, 32767),
        ("u2", 700, 65535),
        ("u2", 40000, 0),
    ],
)
def test_narrow_sums_are_exact_and_give_way_to_a_stray_sample(dtype, centre, stray, path, monkeypatch):
    monkeypatch.setenv("MASKLAB_VECTOR_PATH", path)
    rng = np.random.default_rng(2)
    traces, groups = (centre + rng.integers(-700, 700, (1100, 5200))).astype(dtype), rng.integers(0, 2, 1100)
    if stray is not None:
        traces[300, 17] = traces[700, 5199] = stray
    np.testing.assert_allclose(run(traces, groups).t, by_scipy(traces, groups, 1), rtol=1e-8, atol=1e-8)


def test_narrow_sums_hold_the_largest_differences_that_they_take():
    traces, groups = np.full((2000, 70), -4096, np.int16), np.arange(2000) % 2
    traces[:40], traces[1::7, :30] = 0, 4095
    np.testing.assert_allclose(run(traces, groups).t, by_scipy(traces, groups, 1), rtol=1e-8, atol=1e-8)
