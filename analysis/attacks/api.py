"""`cpa` and `template`: the attacks that end with a master key."""

from ...core.parsing import parse_count, whole_number
from ...core.traces.metadata import count_traces, model_of, notes_of, title_of
from ...core.traces.source import Progress, TraceSource
from ..health.faults import Fault, obstacle
from ..passes.dask_cluster import Scheduler
from ..passes.lascar_bridge import uses_lascar
from ..passes.streaming import Streamer
from ..results import CpaResult
from .hypotheses import SelectionFunction
from .ranks import MAX_KEYS
from .search import Candidate, Search
from .settings import AttackSettings
from .support import chance

NEAR_MISSES = 1 << 14


def _budget(near_misses: int | str) -> int:
    what = "the number of near misses"
    return whole_number(parse_count(near_misses, what), what, 1, MAX_KEYS)


def _search(plan: AttackSettings, streamer: Streamer, budget: int) -> tuple[Search, Candidate, bool, int]:
    """The last search, its key, whether that is recovered, and how many keys were tried in all."""
    tried = 0
    for span in plan.spans():
        search = plan.search(plan.source, span, streamer)
        fitting = search.with_known_pair(budget) if plan.known_pair else None
        tried += search.tried
        if fitting:
            return search, fitting, True, tried
    best = search.best_guess(thorough=not plan.known_pair)
    return search, best, best.supported and not plan.known_pair, tried


def _summary(
    plan: AttackSettings, search: Search, best: Candidate, recovered: bool, cause: str | None
) -> str:
    used, key, missing = (
        count_traces(plan.source, search.measurements.traces),
        best.key.hex(),
        plan.target.ends[1],
    )
    if recovered and plan.known_pair:
        return f"Key {key}, from {used}: confirmed on a known pair."
    if recovered:
        return f"Key {key}, from {used}: not confirmed, since the traces have no {missing}."
    if best.supported:
        return f"The {used} point clearly to the key {key}, but it does not fit their {missing}."
    if plan.known_pair:
        summary = f"No key from {used} fits the known pair. The best guess, which is wrong, is {key}."
    else:
        summary = f"No key stands out in {used}, which have no {missing}. The best guess is {key}."
    if exposed := search.exposed():
        parts = search.measurements.boxes * plan.target.stages
        summary += f" Of its {parts} parts, the traces single out {exposed}."
    return summary + (f" A likely cause: {cause}." if cause else "")


def _attack(plan: AttackSettings, streamer: Streamer, budget: int) -> CpaResult:
    source, target = plan.source, plan.target
    search, best, recovered, tried = _search(plan, streamer, budget)
    exposed = 0 if recovered else search.exposed()
    if not (recovered or best.supported) and plan.subtract_levels():
        search, best, recovered, more = _search(plan, streamer, budget)
        tried += more
    measurements, health = search.measurements, plan.health(recovered)
    if best.supported and not recovered:
        text = (
            f"The key that the traces show does not give their {target.ends[1]}. Check the cipher, and that "
            "the rows of the inputs and the outputs are in step."
        )
        health.append(Fault("contradiction", text, blocking=True))
    parts = measurements.boxes * target.stages
    explained = measurements.explained([(best.key, number) for number in target.rounds])
    return CpaResult(
        key=best.key,
        confirmed=recovered if plan.known_pair else None,
        recovered=recovered,
        summary=_summary(plan, search, best, recovered, obstacle(health)),
        cipher=target.cipher.name,
        traces=measurements.traces,
        method=best.method,
        model=model_of(source),
        notes=(*notes_of(source), *plan.notes),
        explained=dict(zip(target.rounds, explained, strict=True)),
        chance=chance(measurements, 1e-3),
        first_sample=measurements.samples.start,
        round_starts=tuple(source.round_starts()),
        title=title_of(source) or target.cipher.name,
        round="last" if target.last else "first",
        order=plan.order,
        tried=tried,
        exposed=parts if recovered or best.supported else max(exposed, search.exposed()),
        health=tuple(health),
    )


def cpa(
    traces: TraceSource,
    *,
    cipher: str | None = None,
    round: str | None = None,
    hypothesis: str | SelectionFunction | None = None,
    bit: int | None = None,
    order: int = 1,
    distance: int | None = None,
    near_misses: int | str = NEAR_MISSES,
    samples: str | slice | None = None,
    engine: str = "masklab",
    scheduler: Scheduler = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> CpaResult:
    """Recover the master key by correlation, from the traces and their public data alone.

    It finds its own points of interest and, with no `hypothesis`, tries scores that suit table code and
    sliced code. Stored keys play no part in it. `cipher` is needed when the traces do not say which it is.
    `round` is "first" or "last", by default the one that runs first. At `order` 2 it correlates products of
    samples up to `distance` apart (default 32). Up to `near_misses` keys are tried on a known pair.

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("gift64"))
    >>> cpa(capture.record(bench, n=1000, key=bytes(range(16)), seed=1)).key.hex()
    '000102030405060708090a0b0c0d0e0f'
    """
    plan, budget = AttackSettings(traces, cipher, round, samples, order, distance), _budget(near_misses)
    lascar = uses_lascar(engine, scheduler, jobs)
    plan.use_hypothesis(hypothesis, bit, lascar)
    with Streamer(
        1 if lascar else jobs, progress, len(traces) * (plan.target.stages + 1), scheduler
    ) as streamer:
        return _attack(plan, streamer, budget)


def template(
    traces: TraceSource,
    *,
    profile: TraceSource,
    cipher: str | None = None,
    round: str | None = None,
    points: int | None = None,
    near_misses: int | str = NEAR_MISSES,
    samples: str | slice | None = None,
    scheduler: Scheduler = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> CpaResult:
    """Recover the master key with templates, learnt from `profile`: like traces whose keys are known.

    Each S-box's template uses its `points` (default 32) most telling samples. The rest is as in `cpa`.

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("gift64", variant="table"))
    >>> profile = capture.record(bench, plan="fixed-vs-random-key", n=4000, window="rounds:2-5")
    >>> template(capture.record(bench, n=60, window="rounds:2-5"), profile=profile).confirmed
    True
    """
    plan, budget = AttackSettings(traces, cipher, round, samples), _budget(near_misses)
    with Streamer(jobs, progress, 0, scheduler) as streamer:
        plan.use_templates(profile, points, streamer)
        return _attack(plan, streamer, budget)
