"""How an attack's rank of a known key falls as traces arrive."""

import math
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from ...core.activity import activity
from ...core.errors import MasklabError
from ...core.parsing import whole_number
from ...core.traces.metadata import count_traces, model_of, notes_of, title_of
from ...core.traces.source import FirstRows, Progress, TraceSource
from ..passes.dask_cluster import Scheduler
from ..passes.lascar_bridge import uses_lascar
from ..passes.streaming import Streamer
from ..results import DisclosureResult, RankPoint
from .attack_point import RoundKeys
from .hypotheses import SelectionFunction
from .measurements import FEWEST_TRACES
from .ranks import KeyRank, key_rank
from .search import CLEAR, EXPOSED, Search
from .settings import AttackSettings, Cells

#: The counts fall by the square root of two, this many times at most.
_STEPS = 14
_MOST_REPEATS = 1000


@dataclass(frozen=True)
class _Standing:
    """Where one attack puts the true key. `gain` and `exposed` are as in a `DisclosureResult`."""

    rank: KeyRank
    gain: float
    exposed: int


def _standing(search: Search, method: str, round_keys: RoundKeys) -> _Standing:
    """Where the scores leave an offset open, the key is ranked under the offset that suits it."""
    target = search.measurements.target
    guesses = target.guesses
    scores, true = [], []
    unknown_bits = 0.0
    exposed = 0
    # With few guesses, coming first says little by itself.
    needed = EXPOSED if target.has_ghost_peaks else CLEAR
    for stage, round_key in enumerate(round_keys):
        ranking = search.ranking(round_keys[:stage], method)
        options = np.searchsorted(guesses, np.frombuffer(round_key, np.uint8) ^ ranking.offsets[:, None])
        scores.append(ranking.likelihoods)
        true.append(options[np.take_along_axis(scores[-1], options.T, axis=1).sum(axis=0).argmax()])
        unknown_bits += len(round_key) * math.log2(len(guesses)) - math.log2(len(ranking.offsets))
        margins = ranking.margins(search.measurements.traces, target.has_ghost_peaks)
        if target.has_ghost_peaks or method != "sliced":
            exposed += int(((scores[-1].argmax(axis=1) == true[-1]) & (margins > needed)).sum())
    rank = key_rank(np.vstack(scores), np.concatenate(true))
    return _Standing(rank, max(unknown_bits - math.log2(rank.upper), 0.0), exposed)


def _point(traces: int, ranks: list[KeyRank]) -> RankPoint:
    columns = [(rank.bits, math.log2(rank.lower), math.log2(rank.upper), rank.upper == 1) for rank in ranks]
    return RankPoint(traces, *np.mean(columns, axis=0).tolist())


def _best_span(settings: AttackSettings, round_keys: RoundKeys, streamer: Streamer) -> range:
    """The samples on which some method ranks the key best, with all the traces."""
    spans = list(settings.spans())
    if len(spans) == 1:
        return spans[0]
    ranks: dict[range, int] = {}
    for span in spans:
        search = settings.search(settings.source, span, streamer)
        ranks[span] = min(
            _standing(search, method, round_keys).rank.upper for method in settings.ranker.methods
        )
        if ranks[span] == 1:
            break
    return min(ranks, key=ranks.__getitem__)


def disclosure(
    traces: TraceSource,
    *,
    key: bytes | str | None = None,
    repeats: int = 1,
    cipher: str | None = None,
    round: str | None = None,
    hypothesis: str | SelectionFunction | None = None,
    bit: int | None = None,
    order: int = 1,
    distance: int | None = None,
    profile: TraceSource | None = None,
    points: int | None = None,
    fit: str | None = None,
    cell: Cells = None,
    samples: str | slice | None = None,
    engine: str = "masklab",
    scheduler: Scheduler = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> DisclosureResult:
    """The rank of a known key against the number of traces.

    The attack is `cpa`, or `template` if there is a `profile`. The arguments not listed here are theirs.

    Args:
        traces: Traces under one key.
        key: The true key. By default it is the stored one.
        repeats: The traces are cut into this many independent attacks, over which the guessing entropy
            and the success rate are averaged.

    Returns:
        The rank at each number of traces, and the number from which the key comes first.

    Raises:
        MasklabError: If the key is unknown or does not fit the traces, or an attack would get too few.

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("gift64", variant="table"))
    >>> disclosure(capture.record(bench, n=1000, window="rounds:2-5", seed=1)).guessing_entropy
    0.0
    """
    settings = AttackSettings(traces, cipher, round, samples, order=order, distance=distance, cells=cell)
    lascar = uses_lascar(engine, scheduler, jobs)
    if profile is not None and (hypothesis is not None or bit is not None or order != 1 or lascar):
        raise MasklabError("templates take no hypothesis, order or engine")
    if profile is None and (points is not None or fit is not None):
        raise MasklabError("the fit and the number of points are for templates, which need a profile")
    if profile is None:
        settings.use_hypothesis(hypothesis, bit, lascar)
    source = settings.source
    round_keys = settings.target.round_keys(settings.known_key(key))
    size = len(source) // whole_number(repeats, "the number of repeats", 1, _MOST_REPEATS)
    fewest = 1 if profile is not None else FEWEST_TRACES
    if traces.read(0, 1).groups is not None:  # only one class is attacked
        fewest = 4 * FEWEST_TRACES
    if size < fewest:
        raise MasklabError(
            f"each attack needs {fewest} traces, and would get {size}; take more, or fewer repeats"
        )
    counts = sorted({count for step in range(_STEPS + 1) if (count := int(size / 2 ** (step / 2))) >= fewest})
    expected = sum(counts) * repeats * len(round_keys)
    with (
        Streamer(1 if lascar else jobs, progress, expected, scheduler) as streamer,
        activity("Ranking the known key"),
    ):
        if profile is not None:
            settings.use_templates(profile, points, fit, streamer)
        source.settle(streamer)
        settings.subtract_levels()
        span = _best_span(settings, round_keys, streamer)
        curves: dict[str, list[RankPoint]] = {method: [] for method in settings.ranker.methods}
        for count in counts:
            parts = (FirstRows(source, count, size * repeat) for repeat in range(repeats))
            searches = (settings.search(part, span, streamer) for part in parts)
            try:
                standings = [
                    [_standing(search, method, round_keys) for method in curves] for search in searches
                ]
            except MasklabError:  # such as when all of the first few traces are left out
                if count < size:
                    continue
                raise
            for curve, attacks in zip(curves.values(), zip(*standings, strict=True), strict=True):
                curve.append(_point(count, [attack.rank for attack in attacks]))
    # The best method is the one that ends lowest or, among those that reach rank 1, gets there soonest.
    method = min(curves, key=lambda name: [point.guessing_entropy for point in reversed(curves[name])])
    return replace(
        _describe(settings, curves[method], method, repeats),
        gain=float(np.mean([[standing.gain for standing in attack] for attack in standings], axis=0).max()),
        exposed=min(max(standing.exposed for standing in attack) for attack in standings),
        health=tuple(settings.health(curves[method][-1].success_rate == 1)),
    )


def _describe(
    settings: AttackSettings, points: list[RankPoint], method: str, repeats: int
) -> DisclosureResult:
    source, last = settings.source, points[-1]
    held = list(takewhile(lambda point: point.success_rate == 1, reversed(points)))
    attacks = f"each of {repeats} attacks" if repeats > 1 else "the attack"
    if held:
        summary = f"From {count_traces(source, held[-1].traces)} on, {attacks} ranks the key first."
    else:
        summary = (
            f"After {count_traces(source, last.traces)} the key's rank is 2^{last.guessing_entropy:.1f}, "
            f"between 2^{last.lower:.1f} and 2^{last.upper:.1f}"
        ) + (f", on average over {repeats} attacks." if repeats > 1 else ".")
    notes = [*notes_of(source), *settings.notes]
    if settings.target.is_conditional:
        notes.append("The rank is conditional: each round key was scored given the true ones before it.")
    if method == "sliced":
        notes.append("The rank leaves out each round key's common offset, which a known pair settles.")
    return DisclosureResult(
        summary=summary,
        traces_to_disclosure=held[-1].traces if held else None,
        guessing_entropy=last.guessing_entropy,
        method=method,
        repeats=repeats,
        conditional=settings.target.is_conditional,
        model=model_of(source),
        points=tuple(points),
        notes=tuple(notes),
        title=title_of(source) or settings.target.cipher.name,
    )
