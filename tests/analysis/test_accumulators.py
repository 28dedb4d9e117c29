"""The accumulators against SciPy, two-pass computations and SCALib."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from helpers import VECTOR_PATHS, need_module
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from masklab.analysis import BivariateTTest, ChiSquared, Correlation, Snr, TTest
from masklab.analysis.accumulators import memory_limit, p_values
from masklab.analysis.accumulators.base import CERTAIN, half_of
from masklab.core import MasklabError

TYPES = ["u1", "i1", "u2", "i2", ">i2", "i4", "f4", "f8"]
MODEL = np.random.default_rng(0).normal(size=16)


def full_scale(dtype, shape, seed=1):
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return random.normal(2048, 5, shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True).astype(dtype)


def labels(count, classes, variables=None, seed=2):
    return np.random.default_rng(seed).integers(
        0, classes, count if variables is None else (count, variables)
    )


def fed(accumulator, *arrays, **options):
    accumulator.update(*arrays, **options)
    return accumulator


def two_pass_snr(traces, values):
    traces = traces.astype(float)
    means = np.stack([traces[values == value].mean(axis=0) for value in values])
    return means.var(axis=0) / (traces - means).var(axis=0)


def two_pass_r(traces, values):
    predictions = MODEL[values ^ np.arange(16)[:, None]]
    return np.corrcoef(predictions, traces.astype(float).T)[:16, 16:]


def two_pass_pairs(traces, groups):
    first, second = np.triu_indices(traces.shape[1])
    centred = [
        traces[groups == group] - traces[groups == group].mean(axis=0, dtype=float) for group in (0, 1)
    ]
    return stats.ttest_ind(*(x[:, first] * x[:, second] for x in centred), equal_var=False).statistic


@pytest.mark.parametrize("path", VECTOR_PATHS)
@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_on_every_path(dtype, path, monkeypatch):
    monkeypatch.setenv("MASKLAB_VECTOR_PATH", path)
    traces, groups, values = full_scale(dtype, (300, 331)), labels(300, 2), labels(300, 16, 3)
    for order in (1, 2, 3, 4):
        parts = [traces[groups == group].astype(float) for group in (0, 1)]
        if order > 1:
            parts = [((x - x.mean(axis=0)) / (x.std(axis=0) if order > 2 else 1)) ** order for x in parts]
        expected = stats.ttest_ind(*parts, equal_var=False).statistic
        t = fed(TTest(4), traces, groups).result(order).t
        np.testing.assert_allclose(t, fed(TTest(order), traces, groups).result().t, rtol=1e-9)
        # Above order 2 the variance may be raised, never lowered.
        assert (np.abs(t) <= np.abs(expected) + 1e-7).all()
        np.testing.assert_allclose(np.median(t / expected), 1, atol=1e-8)
    np.testing.assert_allclose(fed(Snr(16), traces, values).result()[2], two_pass_snr(traces, values[:, 2]))
    r = fed(Correlation(16), traces, values).result(MODEL)
    np.testing.assert_allclose(r[1], two_pass_r(traces, values[:, 1]), atol=2e-6)


@pytest.mark.parametrize("path", VECTOR_PATHS)
@pytest.mark.parametrize("dtype", ["i2", "u2"])
def test_a_long_run_at_the_ends_of_16_bits_does_not_overflow(dtype, path, monkeypatch):
    monkeypatch.setenv("MASKLAB_VECTOR_PATH", path)
    limits, count = np.iinfo(dtype), 150_000
    traces = np.where(np.random.default_rng(1).random((count, 8)) < 0.99, limits.max, limits.min).astype(
        dtype
    )
    traces[0], groups = limits.min, labels(count, 2)
    parts = [traces[groups == group].astype(float) for group in (0, 1)]
    expected = stats.ttest_ind(*parts, equal_var=False).statistic
    np.testing.assert_allclose(fed(TTest(), traces, groups).result().t, expected, atol=1e-6)
    first, second = (
        fed(Snr(2), traces[:60_000], groups[:60_000]),
        fed(Snr(2), traces[60_000:], groups[60_000:]),
    )
    first.merge(second)
    expected = stats.f_oneway(*parts).statistic / (count - 2)
    for snr in (first, fed(Snr(2), traces, groups)):
        np.testing.assert_allclose(snr.result()[0], expected, atol=1e-11)
    np.testing.assert_allclose(
        fed(BivariateTTest(), traces, groups).result().t, two_pass_pairs(traces, groups), atol=1e-5
    )


def test_a_large_offset_that_ruins_float32_sums_invents_no_leak():
    traces = np.rint(np.random.default_rng(1).normal(2048, 5, (200_000, 40))).astype(np.int16)
    groups = labels(len(traces), 2)
    test = fed(TTest(4), traces, groups)
    assert max(np.abs(test.result(order).t).max() for order in (1, 2, 3, 4)) < 4.5
    assert np.abs(fed(BivariateTTest(), traces, groups).result().t).max() < 4.5
    assert fed(ChiSquared(), traces, groups).result().log_p.min() > np.log(1e-5)
    parts = [traces[groups == group].astype(np.float32) for group in (0, 1)]
    means, squares = ([np.cumsum(x**k, axis=0)[-1] / len(x) for x in parts] for k in (1, 2))
    variances = [(square - mean**2) for mean, square in zip(means, squares, strict=True)]
    assert np.abs(np.array(variances) - 25).max() > 25  # the control: such sums lose the variance


def test_pairs_match_scipy_on_all_rows_and_on_each_half():
    traces, groups = full_scale("f8", (400, 9)), labels(400, 2)
    result, halves = fed(BivariateTTest(), traces, groups).result(), half_of(np.arange(400))
    assert (result.pairs == np.triu_indices(9)).all()
    np.testing.assert_allclose(result.t, two_pass_pairs(traces, groups), atol=1e-8)
    for half in (0, 1):
        expected = two_pass_pairs(traces[halves == half], groups[halves == half])
        np.testing.assert_allclose(result.halves[half], expected, atol=1e-8)


@pytest.mark.parametrize("path", VECTOR_PATHS)
@pytest.mark.parametrize(
    ("dtype", "lowest", "span"),
    [("i2", -32768, 4095), ("u2", 30_000, 4095), ("i2", 0, 4096), ("u1", 0, 255), ("i1", -128, 255)],
)
def test_pairs_of_whole_numbers_at_the_edge_of_the_integer_kernel(dtype, lowest, span, path, monkeypatch):
    monkeypatch.setenv("MASKLAB_VECTOR_PATH", path)
    random, groups = np.random.default_rng(1), labels(4001, 2)
    traces = random.integers(0, span, (4001, 23), endpoint=True)
    traces[:, :4] = span * (random.random((4001, 4)) < 0.98)
    traces[:40, :4] = 0  # the pivots
    traces[:, 3] = span - traces[:, 3]
    traces = (lowest + traces).astype(dtype)
    t = fed(BivariateTTest(), traces, groups).result().t
    np.testing.assert_allclose(t, two_pass_pairs(traces, groups), atol=1e-7)


def test_chi_squared_matches_scipy_and_merges_thin_bins():
    groups = labels(3000, 2)
    traces = labels(3000, 12, 4, seed=5) + 1000
    traces[:, 1] += groups * (traces[:, 1] == 1003)
    traces[:, 2] = 1000 + 500 * (traces[:, 2] - 1000)  # wider than 128 codes
    traces[:3, 3] = 990, 1050, 1060  # outliers join the bins beside them
    result = fed(ChiSquared(), traces, groups).result()
    for sample, column in enumerate(traces.T):
        column = np.clip(column, 1000, 1011) if sample == 3 else column
        expected = stats.chi2_contingency(stats.contingency.crosstab(groups, column).count)
        assert result.freedom[sample] == expected.dof
        np.testing.assert_allclose(
            (result.statistic[sample], result.log_p[sample]), (expected.statistic, np.log(expected.pvalue))
        )
    assert result.log_p[1] < -50


def test_tails_go_on_smoothly_where_p_underflows():
    x = np.linspace(1200, 1500, 301)
    np.testing.assert_allclose(p_values.chi_squared_log_p(x, np.array(2)), -x / 2)
    np.testing.assert_allclose(
        p_values.normal_score(p_values.chi_squared_log_p(x, np.array(1))), np.sqrt(x), rtol=1e-6
    )
    snr, counts = np.linspace(0.01, 3, 300)[None], np.array([[400, 400, 400]])
    np.testing.assert_allclose(p_values.snr_log_p(snr, counts), -1197 / 2 * np.log1p(snr))
    np.testing.assert_allclose(
        p_values.snr_log_p(snr[:, :9], np.full((1, 16), 50)),
        stats.f.logsf(snr[:, :9] * 784 / 15, 15, 784),
        atol=1e-12,
    )


def test_results_match_scalib():
    need_module("scalib")
    from scalib import attacks, metrics

    traces = np.rint(np.random.default_rng(1).normal(2048, 50, (4096, 70))).astype(np.int16)
    groups = labels(4096, 2).astype(np.uint16)
    values = np.stack([np.random.default_rng(seed).permutation(4096) % 16 for seed in (3, 4)], 1).astype(
        np.uint16
    )

    def peer(accumulator, *arrays):
        accumulator.fit_u(*arrays)
        return accumulator

    ours, theirs = fed(TTest(4), traces, groups), peer(metrics.Ttest(d=4), traces, groups).get_ttest()
    for order in (1, 2, 3, 4):  # SCALib's variances are over n
        np.testing.assert_allclose(ours.result(order).t, theirs[order - 1], rtol=1e-3)
    pairs = peer(metrics.MTtest(2, np.array(np.triu_indices(70), np.uint32)), traces, groups).get_ttest()
    np.testing.assert_allclose(fed(BivariateTTest(), traces, groups).result().t, pairs, rtol=1e-3)
    np.testing.assert_allclose(
        fed(Snr(16), traces, values).result(), peer(metrics.SNR(16), traces, values).get_snr()
    )
    models = np.ascontiguousarray(np.broadcast_to(MODEL[:, None], (2, 16, 70)))
    r = peer(attacks.Cpa(16, attacks.Cpa.Xor), traces, values).get_correlation(models)
    np.testing.assert_allclose(fed(Correlation(16), traces, values).result(MODEL), r, rtol=3e-4, atol=1e-6)


KINDS = {
    "t": (lambda: TTest(4), lambda test: [test.result().t, test.result().halves]),
    "pairs": (BivariateTTest, lambda test: [test.result().t, test.result().halves]),
    "chi": (ChiSquared, lambda test: [test.result().statistic, test.result().halves]),
    "snr": (lambda: Snr(16), lambda snr: [snr.result()]),
    "cpa": (lambda: Correlation(16), lambda cpa: [cpa.result(MODEL)]),
}


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=25)
@given(
    cuts=st.lists(st.integers(0, 400), max_size=6),
    dtype=st.sampled_from(TYPES),
    by_class=st.booleans(),
    order=st.sampled_from("CF"),
    random=st.randoms(use_true_random=False),
)
def test_batching_merging_and_the_order_of_classes_do_not_matter(kind, cuts, dtype, by_class, order, random):
    make, finish = KINDS[kind]
    traces, groups = full_scale(dtype, (400, 5)), labels(400, 16 if kind in ("snr", "cpa") else 2)
    traces[:100] //= 16  # later batches have a wider range
    groups = np.sort(groups) if by_class else groups
    edges, parts = list(pairwise([0, *sorted(cuts), 400])), [make(), make(), make()]
    random.shuffle(edges)
    for start, stop in edges:
        where = {} if kind in ("snr", "cpa") else {"start": start}
        random.choice(parts).update(np.array(traces[start:stop], order=order), groups[start:stop], **where)
    for part in parts[1:]:
        parts[0].merge(pickle.loads(pickle.dumps(part)))
    for found, expected in zip(finish(parts[0]), finish(fed(make(), traces, groups)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6, rtol=1e-6)


def test_batches_of_different_types_add_up():
    traces, values, snr = labels(300, 100, 70).astype(float), labels(300, 16, seed=7), Snr(16)
    traces[200:] += 0.5
    for rows, dtype in ((slice(100), "u1"), (slice(100, 200), "i2"), (slice(200, 300), "f4")):
        snr.update(traces[rows].astype(dtype), values[rows])
    np.testing.assert_allclose(snr.result()[0], two_pass_snr(traces, values))


def test_constant_samples_are_decided():
    groups = labels(200, 2)
    noise = np.random.default_rng(1).normal(size=200)
    traces = np.stack([np.full(200, 0.1), 0.1 + groups, noise * groups], axis=1)
    assert fed(TTest(4), traces, groups).result(1).t[:2].tolist() == [0, -CERTAIN]
    assert fed(TTest(4), traces, groups).result().t[:2].tolist() == [0, 0]
    assert fed(Snr(2), traces, groups).result()[0, :2].tolist() == [0, CERTAIN]
    assert fed(Correlation(2), traces, groups).result([0, 1])[0, 0, :2].tolist() == pytest.approx([0, 1])
    assert not fed(Correlation(2), traces, groups).result([3, 3]).any()
    chi = fed(ChiSquared(), traces, groups).result()
    assert (chi.freedom[0], chi.log_p[0], chi.statistic[1]) == (0, 0, pytest.approx(200))
    pairs = fed(BivariateTTest(), traces, groups).result()
    assert pairs.varies.tolist() == [False] * 5 + [True] and pairs.t[5] < -4.5


def test_padding_is_never_tested():
    traces, groups = labels(600, 9, 6), labels(600, 2, seed=3)
    lengths = np.where(np.arange(600) % 3, 6, 4)
    padded = np.where(np.arange(6) < lengths[:, None], traces, 1000 * groups[:, None])
    chi, whole = fed(ChiSquared(), padded, groups, lengths=lengths).result(), lengths == 6
    np.testing.assert_allclose(
        chi.statistic[4:], fed(ChiSquared(), traces[whole], groups[whole]).result().statistic[4:]
    )
    pairs = fed(BivariateTTest(), padded, groups, lengths=lengths).result()
    np.testing.assert_allclose(pairs.t, two_pass_pairs(traces[:, :4], groups), atol=1e-8)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Snr(4).update(np.zeros((2, 3)), np.array([0, 4])), "from 0 to 3"),
        (lambda: Snr(4).update(np.zeros((2, 3)), np.array([0.0, 1.0])), "whole numbers"),
        (lambda: Snr(4).update(np.zeros((2, 3)), np.zeros(3, int)), "there are 2 traces"),
        (lambda: Snr(4).update(np.full((2, 3), np.nan), np.zeros(2, int)), "NaN"),
        (
            lambda: fed(Snr(4), np.zeros((2, 3)), [0, 1]).update(np.zeros((2, 4)), [0, 1]),
            "earlier ones had 3",
        ),
        (lambda: fed(Snr(2), np.array([[0], [1e200]]), [0, 1]).result(), "too large"),
        (
            lambda: fed(BivariateTTest(), np.arange(8.0)[:, None] * 1e100, np.arange(8) % 2).result(),
            "too large",
        ),
        (lambda: Snr(4).result(), "no traces"),
        (lambda: Snr(4).merge(Snr(8)), "as many classes"),
        (lambda: Correlation(12), "power of two"),
        (lambda: fed(Correlation(4), np.eye(2), [0, 1]).result([1, 2]), "4 finite numbers"),
        (lambda: ChiSquared().merge(TTest()), "cannot merge"),
        (lambda: fed(ChiSquared(), np.eye(2), [0, 0]).result(), "class 1"),
        (lambda: fed(TTest(2), np.eye(2), [0, 1]).result(3), "from 1 to 2"),
    ],
)
def test_misuse_is_named(call, words):
    with pytest.raises(MasklabError, match=words):
        call()


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(memory_limit, "allowance", lambda: 320 * 100**2)
    with pytest.raises(MasklabError, match='`samples="0:100"` would fit'):
        BivariateTTest().update(np.zeros((2, 101)), np.array([0, 1]))
