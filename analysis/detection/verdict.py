"""The verdict on the runs of one test, with its findings, its doubts and its control."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ...core.arrays import Array, Floats
from ...core.baseline import Baseline
from ...core.leakage.cures import AT_HIGHER_ORDER, cure_for
from ...core.leakage.effects import Effect
from ...core.text import counted
from ...core.traces.metadata import (
    count_traces,
    model_of,
    notes_of,
    preprocessing_of,
    title_of,
    visits_per_sample,
)
from ...core.traces.source import FirstRows
from ...core.verdict import Verdict
from .. import thresholds
from ..findings import Finding, Flag, collect, length_finding
from ..passes.streaming import Streamer
from ..results import Checkpoint, OrderVerdict
from .doubts import doubt_about, health_of
from .evidence import Evidence
from .examined import examine
from .follow_up import FollowUps, MakeTest, follow_up
from .runs import Measured, Selection, judge, measure
from .severity import rate
from .two_classes import Univariate

#: Noise-free traces are so much more telling that this share of a noisy run names its effects.
_ATTRIBUTION_SHARE, _ATTRIBUTION_LEAST = 64, 1024
#: The map of a bivariate test has at most so many squares a side.
_PAIR_PIXELS = 400
_UNCONFIRMED = "a leak that the baseline lacks is not confirmed; take more traces"
_UNEVEN = "whether a trace is constant or wild depends on its class"
UNCONTROLLED = "No positive control was run. Show that the same set-up detects a known leak."
_PUBLIC_LEFT_OUT = (
    "What the code makes public was left out of the test, with every XOR of its bits. A sum of arithmetic "
    "shares on the way to it was not."
)
_PUBLIC_LEFT_IN = (
    "These traces also show what the code makes public on purpose. Only a simulated test of two classes can "
    "leave that out; otherwise choose a window that ends before it."
)
_ONE_FIXED_VALUE = (
    "With one fixed input, this test cannot show an unmasked value whose Hamming weight under that input "
    "equals the mean."
)


def _attributed(run: Measured, flags: list[Flag], streamer: Streamer) -> list[Flag]:
    """For a t-test of a simulated sum, the flags of the cycles and the effects that leak in each sample."""
    if not flags or run.source.effects or run.test.name != "t" or not run.test.by_group:
        return flags
    apart = run.source.by_effect()
    if apart is None or visits_per_sample(apart):  # its samples would be other ones
        return flags
    first = FirstRows(apart, min(max(len(apart) // _ATTRIBUTION_SHARE, _ATTRIBUTION_LEAST), len(apart)))
    by_effect = measure(first, Univariate(first, range(apart.samples), order=run.test.order), streamer)
    cycles, kinds = (place.tolist() for place in by_effect.places)
    strength = np.abs(by_effect.values.t)
    causes: dict[int, dict[int, list[Effect]]] = {}
    for index in np.argsort(-strength)[: np.count_nonzero(strength > thresholds.CUSTOMARY)].tolist():
        cycle, effect = cycles[index], apart.effects[kinds[index]]
        for sample in run.source.samples_showing(cycle, effect):
            causes.setdefault(sample, {}).setdefault(cycle, []).append(effect)
    named = [
        replace(flag, source=apart, cycle=cycle, effects=tuple(effects))
        for flag in flags
        for cycle, effects in causes.get(flag.sample, {}).items()
    ]
    return [*named, *(flag for flag in flags if flag.sample not in causes)]


def _cure(finding: Finding, run: Measured) -> str | None:
    if not (finding.effects or model_of(run.source)):
        return None
    is_of_means = run.test.name not in ("bivariate", "chi-squared") and run.test.order == 1
    return cure_for(finding.effects) if is_of_means or "length" in finding.effects else AT_HIGHER_ORDER


def _findings(
    judged: Sequence[tuple[Measured, int]], streamer: Streamer, select: Selection = Evidence.flagged
) -> tuple[Finding, ...]:
    """Any leak by timing or by bad traces, and then those in the samples, the most serious first.

    Each run comes with the number of tests that it is judged by.
    """
    flags, timing = [], []
    for run, tests in judged:
        flags += _attributed(run, list(run.flags(tests, select)), streamer)
        if run.lengths and select(run.lengths, tests).any():
            timing.append(length_finding(float(run.lengths.t[0]), run.source, run.traces))
    timing.sort(key=lambda finding: -abs(finding.t))
    uneven = [Finding(run.imbalance, None, _UNEVEN) for run, _ in judged if run.imbalance]
    findings = (*timing[:1], *uneven[:1], *rate(collect(flags)))
    return tuple(replace(finding, fix=_cure(finding, judged[0][0])) for finding in findings)


def _is_known(baseline: Baseline, streamer: Streamer, runs: Sequence[Measured], tests: int) -> bool:
    """Whether something is high, and the baseline holds all that is, be it confirmed or not."""
    if not baseline:
        return False
    new, known = baseline.split(_findings([(run, tests) for run in runs], streamer, Evidence.high))
    return bool(known) and not new


def _control_leaks(runs: list[Measured], streamer: Streamer) -> bool | None:
    """Whether any run leaks once its masks are off, or None if no run can tell."""
    leaks = None
    for run in runs:
        if run.test.by_group and (first := run.source.control()) is not None:
            leaks = False
            for source in chain([first], first.follow_ups()):  # its fixed value may be a blind one too
                samples = range(run.samples.start, min(run.samples.stop, source.samples))
                control = examine(source, Univariate(source, samples), streamer) if samples else None
                if control and control.values.flagged(control.tests).any():
                    return True
    return leaks


def _strongest(runs: list[Measured], tests: int) -> tuple[Floats, Array]:
    """For each sample, the t of largest size in any run and test, and whether any was flagged."""
    count = max(max(len(run.samples) for run in runs), 1)
    highest, lowest = np.zeros(count), np.zeros(count)
    flagged = np.zeros(count, bool)
    for run in runs:
        samples = run.shown_at
        np.maximum.at(highest, samples, run.values.t)
        np.minimum.at(lowest, samples, run.values.t)
        flagged[samples[run.values.flagged(tests)]] = True
    return np.where(highest >= -lowest, highest, lowest), flagged


def _mean_trace(run: Measured, count: int) -> Floats | None:
    """Of the first few traces, for the plot. Effects that were tested apart are added up as in a trace."""
    if run.mean is None or visits_per_sample(run.source):
        return None
    if not (effects := run.source.effects):
        return run.mean[:count]
    columns = zip(effects, run.mean.reshape(-1, len(effects)).T, strict=True)
    return np.asarray(np.sum([np.roll(column, effect.lag) for effect, column in columns], axis=0)[:count])


def _pair_map(runs: list[Measured]) -> Floats | None:
    """The largest |t| in each square of a grid over the pairs, indexed [later, earlier]."""
    if runs[0].test.name != "bivariate":
        return None
    count = max(len(run.samples) for run in runs)
    side = min(count, _PAIR_PIXELS)
    pixels = np.zeros((side, side))
    for run in runs:
        earlier, later = (samples * side // count for samples in run.places)
        np.maximum.at(pixels, (later, earlier), np.abs(run.values.t))
    return pixels


def _history(runs: list[Measured], leak: bool | None) -> tuple[Checkpoint, ...]:
    """The checkpoints that all runs share. The last holds the verdict itself."""
    by_count = [{point.traces: point for point in run.history[:-1]} for run in runs]
    history = []
    for count in sorted(set.intersection(*map(set, by_count))):
        leaks = [points[count].leak for points in by_count]
        verdict = Verdict.worst(leaks).leak
        if leak is None and any(fault.blocking for fault in health_of(runs)):
            verdict = None
        history.append(Checkpoint(count, max(points[count].max_t for points in by_count), verdict))
    last = Checkpoint(min(len(run.source) for run in runs), max(run.values.max_t for run in runs), leak)
    return (*history, last)


def _orders(runs: list[Measured], last: OrderVerdict) -> tuple[OrderVerdict, ...]:
    """Each lower order is judged on its own samples. Only a leak lifts a doubt on the order asked."""
    verdicts = []
    for order, evidence in enumerate(zip(*(run.lower_orders for run in runs), strict=False), 1):
        leak = judge(list(evidence), sum(len(entry.t) for entry in evidence))
        if last.leak is None and not leak:
            leak = None
        verdicts.append(OrderVerdict(order, leak, max(entry.max_t for entry in evidence)))
    return (*verdicts, last)


def _has_one_fixed_value(runs: list[Measured]) -> bool:
    """Only a comparison of means is blind then: such a value still has less variance in the fixed class."""
    test = runs[0].test
    values = {str(run.source.meta.get("fixed")) for run in runs}
    return test.by_group and test.name == "t" and test.order == 1 and len(values) == 1


def _random_words(runs: list[Measured]) -> tuple[int, int] | None:
    """The fewest and the most words that a trial call drew from a generator, if it drew any."""
    listed = (run.source.meta.get("random_words") for run in runs)
    counts = [count for each in listed if isinstance(each, list) for count in each if isinstance(count, int)]
    return (min(counts), max(counts)) if counts else None


def _notes(
    runs: list[Measured], is_clean: bool, is_controlled: bool, is_followed_up: bool
) -> tuple[str, ...]:
    notes = list(dict.fromkeys(note for run in runs for note in (*notes_of(run.source), *run.notes)))
    meta = runs[0].source.meta
    if any(run.source.divergences() and not visits_per_sample(run.source) for run in runs):
        notes.append(
            "The timing varies, so later samples mix instructions. They are named after the longest trace."
        )
    if words := _random_words(runs):
        count = (
            f"{words[0]:,} to {words[1]:,} random words"
            if words[0] < words[1]
            else counted(words[0], "random word")
        )
        notes.append(f"A call draws {count}.")
    if meta.get("public_values_left_out"):
        notes.append(_PUBLIC_LEFT_OUT)
    elif meta.get("has_public_values") and not is_clean:
        notes.append(_PUBLIC_LEFT_IN)
    if any(run.skipped_fixed_class for run in runs):
        notes.append("Only the random class was used.")
    if is_clean and not is_followed_up and _has_one_fixed_value(runs):
        notes.append(_ONE_FIXED_VALUE)
    if is_clean and not is_controlled:
        notes.append(UNCONTROLLED)
    return tuple(notes)


def verdict(
    runs: list[Measured],
    streamer: Streamer,
    subject: str | None,
    follow_up_test: MakeTest | None = None,
    baseline: Baseline | None = None,
    last_doubt: Callable[[], str | None] | None = None,
) -> dict[str, Any]:
    """The fields of a `TvlaResult`. `subject` names the intermediate, if the test is on one.

    With `follow_up_test`, runs that look clean are followed up. So are those whose findings are all in the
    `baseline`. `last_doubt` is asked before a pass.
    """
    first = runs[0]
    test = first.test
    tests = sum(run.tests for run in runs)
    weakest = min((run.values for run in runs), key=lambda evidence: evidence.traces.min())
    fewest = weakest.traces.min()
    threshold = float(thresholds.two_halves(tests, fewest))
    # A leak in one of several visits that a sample adds up must stand out from them all.
    dilution = math.sqrt(max(visits_per_sample(run.source) or 1 for run in runs))
    effect = test.smallest_effect(threshold, weakest) * dilution

    baseline = baseline or Baseline()
    is_known = partial(_is_known, baseline, streamer)
    judged = [(run, tests) for run in runs]
    findings, known = baseline.split(_findings(judged, streamer))
    doubt = None if findings else doubt_about(runs, tests, is_known(runs, tests))
    shown, shown_tests = runs, tests
    further = FollowUps(is_known)
    if follow_up_test and not findings and not doubt:
        further = follow_up(runs, follow_up_test, streamer, is_known)
        doubt = next(iter(further.doubts), None)
        if further.smallest:  # a pass is worth only what its least tested path is
            effect = max(effect, test.smallest_effect(threshold, further.smallest.values) * dilution)
        judged += further.known
        if further.leaked:
            shown, shown_tests = [*runs, further.leaked], further.tests
            judged.append((further.leaked, further.tests))
        if further.leaked or further.known:
            findings, known = baseline.split(_findings(judged, streamer))
        if further.leaked and not findings:  # what is new in it is not confirmed
            doubt = f"in a follow-up capture, {doubt_about([further.leaked], further.tests) or _UNCONFIRMED}"
    if last_doubt and not (findings or known or doubt):
        doubt = last_doubt()
    t, flagged = _strongest(shown, shown_tests)
    peak = int(np.abs(t).argmax())
    control = None if findings or doubt else _control_leaks(runs, streamer)
    if control is False:
        doubt = "the control is silent: even with the masks off, nothing in the window depends on the class"
    leak = Verdict.decide(has_findings=bool(findings), has_doubts=bool(doubt)).leak

    model = model_of(first.source)
    count = min(run.traces for run in runs)
    scope = count_traces(first.source, count)
    if model:
        scope += f" under model {model}"
    how = f"{test.phrase} on {subject}" if subject else test.phrase
    if findings:
        summary = f"Leak {how} in {scope}: {counted(len(findings), 'new finding' if known else 'finding')}."
        if any(fault.kind == "offset" for fault in health_of(shown)):
            summary += " One class lies higher over the whole trace, so the set-up is the likely cause."
    elif doubt:
        summary = f"Inconclusive {how} in {scope}: {doubt}."
    elif known:
        summary = (
            f"{how[0].upper()}{how[1:]}, nothing new in {scope}, but the code leaks: "
            f"the baseline holds {counted(len(known), 'finding')}."
        )
    else:
        summary = (
            f"{how[0].upper()}{how[1:]}, nothing detected in {scope}; "
            f"effects above {test.unit} = {effect:.2g} would have shown."
        )
    return {
        "leak": leak,
        "summary": summary,
        "test": test.name,
        "intermediate": subject,
        "max_t": float(abs(t[peak])),
        "max_sample": first.samples.start + peak,
        "threshold": threshold,
        "pooled_threshold": float(thresholds.pooled(tests, fewest)),
        "order": test.order,
        "traces": count,
        "samples": len(t),
        "tests": tests,
        "smallest_effect": effect,
        "model": model,
        "summed": not first.source.effects,
        "control": control,
        "runs": tuple(run.describe() for run in shown),
        "history": _history(runs, leak)[-1 if known else 0 :],  # earlier checkpoints know of no baseline
        "orders": _orders(runs, OrderVerdict(test.order, leak, float(abs(t[peak])))),
        "notes": _notes(
            shown, is_clean=leak is False, is_controlled=control is not None, is_followed_up=further.count > 0
        ),
        "health": (*health_of(shown), *further.health),
        "findings": findings,
        "known": known,
        "t": t,
        "flagged": flagged,
        "pairs": _pair_map(shown),
        "first_sample": first.samples.start,
        "round_starts": tuple(first.source.round_starts()),
        "title": title_of(first.source),
        "preprocessing": preprocessing_of(first.source),
        "mean_trace": _mean_trace(first, len(t)),
    }
