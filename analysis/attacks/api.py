"""`cpa` and `template`: the attacks that end with a master key."""

from dataclasses import replace
from typing import Any, NamedTuple

from ...core.activity import activity
from ...core.arrays import Floats
from ...core.ciphers import BlockCipher
from ...core.errors import MasklabError
from ...core.parsing import parse_count, whole_number
from ...core.traces.metadata import count_traces, model_of, notes_of, preprocessing_of, title_of
from ...core.traces.source import Progress, TraceSource
from ..health.faults import Fault, obstacle
from ..passes.dask_cluster import Scheduler
from ..passes.lascar_bridge import uses_lascar
from ..passes.streaming import Streamer
from ..results import CpaResult
from .attack_point import AttackPoint, RoundKeys
from .cells import by_cell
from .hypotheses import SelectionFunction
from .measurements import Measurements
from .ranks import MAX_KEYS
from .search import Candidate, Search
from .settings import AttackSettings, Cells
from .support import noise_ceiling

NEAR_MISSES = 1 << 14
#: The probability with which a wrong key passes the line that the plot draws.
_PLOTTED_PROBABILITY = 1e-3


class _Outcome(NamedTuple):
    """The last search, its best key, whether that is recovered, and how many keys were tried in all."""

    search: Search
    best: Candidate
    recovered: bool
    tried: int


def _budget(near_misses: int | str) -> int:
    what = "the number of near misses"
    return whole_number(parse_count(near_misses, what), what, 1, MAX_KEYS)


def _search(settings: AttackSettings, streamer: Streamer, budget: int) -> _Outcome:
    """Search ever wider ranges of samples, until a key fits."""
    tried = 0
    for span in settings.spans():
        search = settings.search(settings.source, span, streamer)
        fitting = search.with_known_pair(budget) if settings.known_pair else None
        tried += search.tried
        if fitting:
            return _Outcome(search, fitting, recovered=True, tried=tried)
    best = search.best_guess(thorough=not settings.known_pair)
    return _Outcome(search, best, recovered=best.supported and not settings.known_pair, tried=tried)


def _summary(
    settings: AttackSettings, search: Search, best: Candidate, recovered: bool, cause: str | None
) -> str:
    used = count_traces(settings.source, search.measurements.traces)
    key = best.key.hex()
    missing = settings.target.ends[1]
    if recovered and settings.known_pair:
        return f"Key {key}, from {used}: confirmed on a known pair."
    if recovered:
        return f"Key {key}, from {used}: not confirmed, since the traces have no {missing}."
    if best.supported:
        return f"The {used} point clearly to the key {key}, but it does not fit their {missing}."
    if settings.known_pair:
        summary = f"No key from {used} fits the known pair. The best guess, which is wrong, is {key}."
    else:
        summary = f"No key stands out in {used}, which have no {missing}. The best guess is {key}."
    if exposed := search.exposed():
        parts = search.measurements.boxes * settings.target.stages
        summary += f" Of its {parts} parts, the traces single out {exposed}."
    advice = settings.target.advice(settings.source, settings.samples)
    return " ".join(filter(None, [summary, advice, cause and f"A likely cause: {cause}."]))


def _true_key(settings: AttackSettings, given: bytes | str | None) -> bytes | None:
    """It only ranks the guesses, once the attack is over."""
    try:
        return settings.known_key(given)
    except MasklabError:
        if given is not None:
            raise
        return None


def _last_round_key(target: AttackPoint, key: bytes) -> str:
    """In hex, as the cipher adds it: a byte or a digit for each cell."""
    block = target.block
    assert isinstance(block, BlockCipher)
    cells = block.intermediates(key, bytes(block.block_bytes))["round_key"][-1, 0]
    return "".join(f"{cell:0{1 if len(target.sbox) == 16 else 2}x}" for cell in cells.tolist())


def _result(
    settings: AttackSettings,
    search: Search,
    method: str,
    found: RoundKeys,
    true: bytes | None,
    **outcome: Any,
) -> CpaResult:
    """`outcome` has the fields that depend on whether the whole key was sought."""
    source, target, measurements = settings.source, settings.target, search.measurements
    cells, curves = by_cell(
        search, settings.ranker, method, found, None if true is None else target.round_keys(true)
    )
    return CpaResult(
        cipher=target.cipher.name,
        traces=measurements.traces,
        method=method,
        model=model_of(source),
        notes=(*notes_of(source), *settings.notes),
        chance=noise_ceiling(measurements, _PLOTTED_PROBABILITY),
        first_sample=measurements.samples.start,
        round_starts=tuple(source.round_starts()),
        title=title_of(source) or target.cipher.name,
        round="last" if target.last else "first",
        order=settings.order,
        cells=cells,
        curves=curves,
        preprocessing=preprocessing_of(source),
        **outcome,
    )


def _explained(measurements: Measurements, key: bytes) -> dict[int, Floats]:
    target, round_keys = measurements.target, measurements.target.round_keys(key)
    curves = {}
    for stage, number in enumerate(target.rounds):
        if (curve := measurements.explained_in_stage(round_keys[: stage + 1])) is None:
            cases = [(key, number) for number in target.rounds]
            return dict(zip(target.rounds, measurements.explained(cases), strict=True))
        curves[number] = curve
    return curves


def _attack_cells(settings: AttackSettings, streamer: Streamer, true: bytes | None) -> CpaResult:
    """With no whole key to try, a guess must lead clearly, and be the true one if that is known."""
    target, span = settings.target, [*settings.spans()][-1]
    search = settings.search(settings.source, span, streamer)
    if not search.best_cells()[2] and settings.subtract_levels():
        search = settings.search(settings.source, span, streamer)
    method, guesses, is_clear = search.best_cells()
    # A template, or a small S-box's ghost peak, can favour a wrong guess at any trace count.
    can_mislead = method in ("template", "sliced") or target.has_ghost_peaks
    can_mislead &= not search.ranking((), method).is_decisive
    recovered = is_clear and (target.round_keys(true) == (guesses,) if true else not can_mislead)
    health = settings.health(recovered)
    listed = ", ".join(
        f"cell {cell} is {guess:#04x}" for cell, guess in zip(target.cell_numbers, guesses, strict=True)
    )
    used = count_traces(settings.source, search.measurements.traces)
    summary = f"In round {target.rounds[0]}, {listed}, from {used}."
    if not recovered:
        summary = f"The {used} do not settle every cell. At a guess, in round {target.rounds[0]} {listed}."
        summary += f" A likely cause: {cause}." if (cause := obstacle(health)) else ""
    return _result(
        settings,
        search,
        method,
        (guesses,),
        true,
        key=None,
        confirmed=None,
        recovered=recovered,
        summary=summary,
        explained={},
        exposed=len(guesses) if recovered else search.exposed(),
        health=tuple(health),
    )


def _attack(settings: AttackSettings, streamer: Streamer, budget: int, true: bytes | None) -> CpaResult:
    target = settings.target
    if target.chosen is not None:
        return _attack_cells(settings, streamer, true)
    search, best, recovered, tried = _search(settings, streamer, budget)
    exposed = 0 if recovered else search.exposed()
    if not (recovered or best.supported) and settings.subtract_levels():
        search, best, recovered, more = _search(settings, streamer, budget)
        tried += more
    measurements, health = search.measurements, settings.health(recovered)
    if best.supported and not recovered:
        text = (
            f"The key that the traces show does not give their {target.ends[1]}. Check the cipher, and that "
            "the rows of the inputs and the outputs are in step."
        )
        health.append(Fault("contradiction", text, blocking=True))
    parts = measurements.boxes * target.stages
    return _result(
        settings,
        search,
        best.method,
        target.round_keys(best.key),
        best.key if recovered and settings.known_pair else true,
        key=best.key,
        confirmed=recovered if settings.known_pair else None,
        recovered=recovered,
        summary=_summary(settings, search, best, recovered, obstacle(health)),
        explained=_explained(measurements, best.key),
        tried=tried,
        exposed=parts if recovered or best.supported else max(exposed, search.exposed()),
        health=tuple(health),
        round_key=_last_round_key(target, best.key) if target.last else None,
    )


def _held_to(result: CpaResult, given: bytes | None) -> CpaResult:
    """Without a known pair, the key that the user gave is the only evidence there is."""
    if given is None or not result.recovered or result.key in (None, given):
        return result
    return replace(result, recovered=False, summary=f"{result.summary} It is not the key that was given.")


def cpa(
    traces: TraceSource,
    *,
    cipher: str | None = None,
    round: str | None = None,
    hypothesis: str | SelectionFunction | None = None,
    bit: int | None = None,
    order: int = 1,
    distance: int | None = None,
    cell: Cells = None,
    key: bytes | str | None = None,
    near_misses: int | str = NEAR_MISSES,
    samples: str | slice | None = None,
    engine: str = "masklab",
    scheduler: Scheduler = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> CpaResult:
    """Recover the master key by correlation power analysis, from traces and their public data alone.

    It finds its own points of interest. Stored keys play no part in it, and only give each cell's rank.

    Args:
        traces: Traces under one key, with varying inputs.
        cipher: The cipher's name, if the traces do not record it.
        round: The end to attack, `"first"` or `"last"`. By default it is the one that runs first.
        hypothesis: `weight`, `distance`, `bit`, `bits`, `sliced`, or a function. That takes each S-box's
            input but for the key, [trace, S-box], and a guess, and returns predictions of the same shape.
            By default, scores that suit table code and sliced code are all tried.
        bit: The bit of the S-box's output, for the hypothesis `bit`.
        order: 1, or 2 to correlate centred products of two samples.
        distance: At order 2, how far apart the two samples may be. By default it is 32.
        cell: Attack only these S-boxes of the first round key, such as `2`, `[0, 3]` or `"4-7"`. There is
            then no master key.
        key: The true key, for each cell's rank. By default it is the stored one, if there is one.
        near_misses: How many of the likeliest keys to try on a known input and output.
        samples: The range of samples to use, such as `"100:900"`.
        engine: `"masklab"`, or `"lascar"` to compute with that library.
        scheduler: A Dask scheduler's address, a `distributed.Client`, or `"local"`.
        jobs: The number of threads, by default one for each core.
        progress: Called with the traces read so far, and the total expected.

    Returns:
        The best key, and whether it can be trusted.

    Raises:
        MasklabError: If an argument is wrong, the cipher is unknown, or the traces lack the data to attack.

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("gift64"))
    >>> cpa(capture.record(bench, n=1000, key=bytes(range(16)), seed=1)).key.hex()
    '000102030405060708090a0b0c0d0e0f'
    """
    settings = AttackSettings(traces, cipher, round, samples, order=order, distance=distance, cells=cell)
    budget, true = _budget(near_misses), _true_key(settings, key)
    lascar = uses_lascar(engine, scheduler, jobs)
    settings.use_hypothesis(hypothesis, bit, lascar)
    expected = len(traces) * (settings.target.stages + 1)
    with (
        Streamer(1 if lascar else jobs, progress, expected, scheduler) as streamer,
        activity("Attacking by correlation"),
    ):
        return _held_to(_attack(settings, streamer, budget, true), None if key is None else true)


def template(
    traces: TraceSource,
    *,
    profile: TraceSource,
    cipher: str | None = None,
    round: str | None = None,
    points: int | None = None,
    fit: str | None = None,
    cell: Cells = None,
    key: bytes | str | None = None,
    near_misses: int | str = NEAR_MISSES,
    samples: str | slice | None = None,
    scheduler: Scheduler = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> CpaResult:
    """Recover the master key with Gaussian templates. The arguments not listed here are those of `cpa`.

    Args:
        traces: The traces to attack, under one key.
        profile: Traces of the same operation and length, whose keys are known and best vary.
        points: How many samples each S-box's template uses, by default a tenth of the profiling traces,
            and at most 32.
        fit: `classes` gives each value of the S-box's input its own mean. `bits` and `weight` are regressions
            on the output's bits and its Hamming weight. By default it is the first that the profile is ample
            for.

    Returns:
        The best key, and whether it can be trusted.

    Raises:
        MasklabError: As `cpa` does, or if the profile has no keys, too few traces, or another length.

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("gift64", variant="table"))
    >>> profile = capture.record(bench, plan="fixed-vs-random-key", n=4000, window="rounds:2-5")
    >>> template(capture.record(bench, n=60, window="rounds:2-5"), profile=profile).confirmed
    True
    """
    settings = AttackSettings(traces, cipher, round, samples, cells=cell)
    budget, true = _budget(near_misses), _true_key(settings, key)
    with Streamer(jobs, progress, 0, scheduler) as streamer, activity("Attacking with templates"):
        settings.use_templates(profile, points, fit, streamer)
        return _held_to(_attack(settings, streamer, budget, true), None if key is None else true)
