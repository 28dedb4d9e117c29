"""`tvla` and `snr`: from their arguments to a test."""

import os
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...core.baseline import read_baseline
from ...core.errors import MasklabError
from ...core.parsing import parse_samples, whole_number
from ...core.traces.metadata import model_of
from ...core.traces.source import Progress, TraceSource
from ..accumulators.ttest import MAX_ORDER
from ..passes.dask_cluster import Scheduler
from ..passes.lascar_bridge import uses_lascar
from ..passes.streaming import Streamer, require_source
from ..results import SnrResult, TvlaResult
from .evidence import LeakageTest
from .examined import examine
from .intermediates import Intermediate, Labeller, default_intermediate
from .lascar_engine import LascarUnivariate
from .specific import Bits, Cells
from .two_classes import Histograms, Pairs, Univariate
from .uncleaned import leak_before_cleaning
from .verdict import verdict
from .window import require_in_window


def tvla(
    traces: TraceSource | Sequence[TraceSource],
    *,
    order: int | None = None,
    bivariate: bool = False,
    chi_squared: bool = False,
    intermediate: Intermediate | str | None = None,
    summed: bool = False,
    samples: str | slice | None = None,
    baseline: str | os.PathLike[str] | None = None,
    engine: str = "masklab",
    scheduler: Scheduler = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> TvlaResult:
    """Test whether traces tell the fixed class from the random one (TVLA; Goodwill and others, 2011).

    At each sample it computes Welch's t from the classes' means m, variances v and sizes n:

        t = (m0 - m1) / sqrt(v0 / n0 + v1 / n1)

    Class 0 is the fixed one. Higher orders compare higher moments (Schneider and Moradi, CHES 2015).
    A sample leaks if |t| exceeds the threshold in each of two disjoint halves of the traces, with the same
    sign. The threshold is 4.5, raised as needed to keep the probability of any false alarm under 1e-5.
    A leak shows that the measurement depends on the data, not that a key can be recovered.

    Args:
        traces: The traces, with their classes. Several sources, as from `capture.campaign`, get one verdict.
        order: 1 (the default) compares means, 2 variances, 3 skewness and 4 kurtosis.
        bivariate: Whether to test the centred product of every pair of samples.
        chi_squared: Whether to compare whole distributions, by the chi-squared test.
        intermediate: A value inside the cipher, or its name. Each of its bits then makes the two classes.
        summed: Whether to test a running simulation's noisy sum, as a scope sees it. By default each
            effect is tested alone and without noise. `bivariate`, `chi_squared`, `intermediate` and the
            engine lascar always test the sum.
        samples: The range of samples to test, such as `"100:2000"`. By default all.
        baseline: A JSON file with an earlier result of the same test. The findings that it holds go into
            `known`, and do not set `leak`.
        engine: `"masklab"`, or `"lascar"` to have that library compute the t-test.
        scheduler: `"local"`, or a Dask scheduler's address or client, to share the work.
        jobs: The number of threads, by default one for each core.
        progress: Called with the traces done and their total.

    Returns:
        The verdict and its findings. `leak` is None if the test is inconclusive. `health` lists what is
        wrong with the traces, and which of them were left out.

    Raises:
        MasklabError: If arguments conflict, a class is empty, a sample is not finite or is out of range,
            or the intermediate lies outside the tested samples.

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("gift64"))
    >>> tvla(capture.record(bench, plan="fixed-vs-random", n=1000)).leak
    True
    """
    given = traces if isinstance(traces, list | tuple) else [traces]
    sources = [require_source(source) for source in given]
    if not sources:
        raise MasklabError("there are no traces to test")
    if bivariate and chi_squared:
        raise MasklabError("give `bivariate=True` or `chi_squared=True`, not both")
    if bivariate and order not in (None, 2):
        raise MasklabError("the bivariate test is of order 2; leave out `order=`")
    if chi_squared and order is not None:
        raise MasklabError("the chi-squared test has no order; leave out `order=`")
    lascar = uses_lascar(engine, scheduler, jobs)
    degree = whole_number(1 if order is None else order, "the order", 1, MAX_ORDER)
    if lascar and (bivariate or chi_squared):
        raise MasklabError('`engine="lascar"` runs only the t-test of single samples')
    if intermediate is None:
        sources = [source.without_public_values() for source in sources]
    if not (summed or bivariate or chi_squared or lascar or intermediate is not None):
        sources = [source.by_effect() or source for source in sources]
    splits = [None if intermediate is None else Labeller(source, intermediate) for source in sources]

    def make_test(source: TraceSource, split: Labeller | None, span: range) -> LeakageTest:
        if split:
            require_in_window(source, span, split)
        if split and len(split.questions()) > 1:
            if bivariate or chi_squared or lascar:
                raise MasklabError(
                    "this test takes one split of the traces; give `cell=`, and `bit=` or `value=`"
                )
            return Bits(source, span, split, degree)
        if bivariate:
            return Pairs(source, span, split)
        if chi_squared:
            return Histograms(source, span, split)
        if lascar:
            return LascarUnivariate(source, span, split, degree)
        return Univariate(source, span, split, degree)

    def follow_up_test(source: TraceSource) -> LeakageTest | None:
        """A follow-up may take another path, and so have another length."""
        to_the_end = spans[0].stop == sources[0].samples
        span = range(source.samples)[spans[0].start : None if to_the_end else spans[0].stop]
        return make_test(source, None, span) if span else None

    spans = [parse_samples(samples, source.samples) for source in sources]
    tests = list(map(make_test, sources, splits, spans))
    title = splits[0].title if splits[0] else None
    accepted = read_baseline(
        baseline, test=tests[0].name, order=tests[0].order, intermediate=title, model=model_of(sources[0])
    )
    with Streamer(1 if lascar else jobs, progress, sum(map(len, sources)), scheduler) as streamer:
        runs = [
            examine(source, test, streamer, runs=len(sources), claim=split.claim() if split else None)
            for source, test, split in zip(sources, tests, splits, strict=True)
        ]
        uncleaned = partial(
            leak_before_cleaning, runs, lambda source, span: make_test(source, splits[0], span), streamer
        )
        follow_up = None if splits[0] else follow_up_test
        return TvlaResult(**verdict(runs, streamer, title, follow_up, accepted, uncleaned))


def snr(
    traces: TraceSource,
    *,
    intermediate: Intermediate | str | None = None,
    samples: str | slice | None = None,
    scheduler: Scheduler = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> SnrResult:
    """Measure the signal-to-noise ratio of each cell of an intermediate, at each sample.

    The traces are sorted by the cell's value z. For a sample x:

        SNR = Var(E[x | z]) / E[Var(x | z)]

    That is the variance which the value explains, over that which it leaves. With no leak it is about
    (values - 1) / traces. Fisher's F-test on two halves of the traces gives a verdict, as in `tvla`.

    Args:
        traces: The traces, with the data that the intermediate needs. A fixed class is not used.
        intermediate: A value inside the cipher, or its name, or that of a described function's argument. By
            default it is `sbox_output`, or the function's first secret.
        samples: The range of samples to test, such as `"100:2000"`. By default all.
        scheduler: `"local"`, or a Dask scheduler's address or client, to share the work.
        jobs: The number of threads, by default one for each core.
        progress: Called with the traces done and their total.

    Returns:
        The verdict, each cell's peak, and the ratios as `snr`, of shape (cells, samples).

    Raises:
        MasklabError: If the intermediate cannot be computed, is the same in every trace, or lies outside
            the tested samples.

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("gift64", variant="table"))
    >>> result = snr(capture.record(bench, n=2000, window="rounds:1-2"))
    >>> result.leak, len(result.snr)
    (True, 16)
    """
    source = require_source(traces)
    labeller = Labeller(source, intermediate or default_intermediate(source))
    test = Cells(source, parse_samples(samples, source.samples), labeller)
    require_in_window(source, test.samples, labeller)
    with Streamer(jobs, progress, len(source), scheduler) as streamer:
        run = examine(source, test, streamer, runs=1, claim=labeller.claim())
        uncleaned = partial(leak_before_cleaning, [run], partial(Cells, labeller=labeller), streamer)
        fields = verdict([run], streamer, labeller.title, last_doubt=uncleaned)
    statistic = np.zeros(test.columns) if run.values.statistic is None else run.values.statistic
    ratios = statistic.reshape(-1, test.width).T
    peaks = tuple(
        {"label": test.label(cell), "snr": float(curve.max()), "sample": run.samples[int(curve.argmax())]}
        for cell, curve in enumerate(ratios)
    )
    return SnrResult(
        **fields,
        max_snr=float(ratios.max()),
        floor=run.values.freedom / max(run.traces, 1),
        peaks=peaks,
        snr=ratios,
    )
