"""`tvla` and `snr`: from their arguments to a test."""

from collections.abc import Sequence

import numpy as np

from ...core.errors import MasklabError
from ...core.parsing import parse_samples
from ...core.traces.source import Progress, TraceSource
from ..accumulators.ttest import TTest
from ..passes.dask_cluster import Scheduler
from ..passes.lascar_bridge import uses_lascar
from ..passes.streaming import Streamer, require_source
from ..results import SnrResult, TvlaResult
from .evidence import LeakageTest
from .examined import examine
from .intermediates import Intermediate, Labeller
from .lascar_probe import LascarUnivariate
from .specific import Bits, Cells
from .two_classes import Histograms, Pairs, Univariate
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
    engine: str = "masklab",
    scheduler: Scheduler = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> TvlaResult:
    """Test whether traces tell the fixed class from the random one, at `order` 1 (default) to 4.

    A sample is flagged when two disjoint halves of the rows both pass the threshold there with the
    same sign. A lazy simulation is tested effect by effect, without noise, unless `summed`. Several
    sources, as from `capture.campaign`, get one verdict. `samples` is a range such as "100:2000".

    `bivariate` tests all pairs of samples, and `chi_squared` whole distributions. With an `intermediate`,
    each of its bits makes the classes. These three, and the `engine` lascar, test the noisy sum.
    `scheduler` is "local", or a Dask scheduler's address or client.

    The result's `health` lists what is wrong with the traces, and which of them were left out.

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("gift64"))
    >>> tvla(capture.record(bench, plan="fixed-vs-random", n=1000)).leak
    True
    """
    sources = [
        require_source(source) for source in (traces if isinstance(traces, list | tuple) else [traces])
    ]
    if not sources:
        raise MasklabError("there are no traces to test")
    if bivariate and chi_squared:
        raise MasklabError("give --bivariate or --chi-squared, not both")
    if bivariate and order not in (None, 2):
        raise MasklabError("the bivariate test is of order 2; leave out --order")
    if chi_squared and order is not None:
        raise MasklabError("the chi-squared test has no order; leave out --order")
    lascar, degree = uses_lascar(engine, scheduler, jobs), TTest(1 if order is None else order).order
    if lascar and (bivariate or chi_squared):
        raise MasklabError("--engine lascar runs only the t-test of single samples")
    if not (summed or bivariate or chi_squared or lascar or intermediate is not None):
        sources = [source.by_effect() or source for source in sources]
    splits = [None if intermediate is None else Labeller(source, intermediate) for source in sources]

    def probe(source: TraceSource, split: Labeller | None, span: range) -> LeakageTest:
        if split:
            require_in_window(source, span, split)
        if split and len(split.questions()) > 1:
            if bivariate or chi_squared or lascar:
                raise MasklabError(
                    "this test takes one split of the traces; give --cell, and --bit or --value"
                )
            return Bits(source, span, split, degree)
        if bivariate or chi_squared:
            return (Pairs if bivariate else Histograms)(source, span, split)
        return (LascarUnivariate if lascar else Univariate)(source, span, split, degree)

    def further_probe(source: TraceSource) -> LeakageTest | None:
        """A follow-up may take another path, and so have another length."""
        to_the_end = spans[0].stop == sources[0].samples
        span = range(source.samples)[spans[0].start : None if to_the_end else spans[0].stop]
        return probe(source, None, span) if span else None

    spans = [parse_samples(samples, source.samples) for source in sources]
    probes = list(map(probe, sources, splits, spans))
    with Streamer(1 if lascar else jobs, progress, sum(map(len, sources)), scheduler) as streamer:
        runs = [
            examine(source, probe, streamer, len(sources), split.claim() if split else None)
            for source, probe, split in zip(sources, probes, splits, strict=True)
        ]
        if splits[0]:
            return TvlaResult(**verdict(runs, streamer, splits[0].title))
        return TvlaResult(**verdict(runs, streamer, None, further_probe))


def snr(
    traces: TraceSource,
    *,
    intermediate: Intermediate | str = "sbox_output",
    samples: str | slice | None = None,
    scheduler: Scheduler = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> SnrResult:
    """The signal-to-noise ratio of each cell of an intermediate at each sample, with a verdict as in `tvla`.

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("gift64", variant="table"))
    >>> result = snr(capture.record(bench, n=2000, window="rounds:1-2"))
    >>> result.leak, len(result.snr)
    (True, 16)
    """
    source = require_source(traces)
    labeller = Labeller(source, intermediate)
    probe = Cells(source, parse_samples(samples, source.samples), labeller)
    require_in_window(source, probe.samples, labeller)
    with Streamer(jobs, progress, len(source), scheduler) as streamer:
        run = examine(source, probe, streamer, 1, labeller.claim())
        fields = verdict([run], streamer, labeller.title)
    statistic = np.zeros(probe.columns) if run.values.statistic is None else run.values.statistic
    ratios = statistic.reshape(-1, probe.width).T
    peaks = tuple(
        {"label": probe.label(cell), "snr": float(curve.max()), "sample": run.samples[int(curve.argmax())]}
        for cell, curve in enumerate(ratios)
    )
    return SnrResult(
        **fields,
        max_snr=float(ratios.max()),
        floor=run.values.freedom / max(run.traces, 1),
        peaks=peaks,
        snr=ratios,
    )
