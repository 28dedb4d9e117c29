"""The steps of an assessment that are alike for a bench and for stored traces."""

import platform
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from importlib.metadata import version
from typing import Any

import numpy as np

from ... import analysis
from ...analysis import CpaResult, DisclosureResult, TvlaResult
from ...analysis.accumulators.ttest import MAX_ORDER
from ...analysis.attacks.attack_point import AttackPoint
from ...analysis.attacks.measurements import group_of
from ...analysis.detection.verdict import UNCONTROLLED
from ...analysis.detection.window import recorded_rounds
from ...analysis.plots.charts import traces_chart
from ...core import MasklabError, TraceSource, open_traces
from ...core.ciphers import Aead
from ...core.parsing import parse_hex, parse_samples
from ...core.traces.metadata import cipher_of, decrypts, model_of
from .options import AssessmentOptions
from .result import Assessment, Outcome, outcome_of
from .same_setup import setup_difference

#: The titles of two checks.
CONTROL = "Positive control"
KNOWN = "Known answers"
#: Chance gives a rank that is so many bits better than the worst once in a million times.
FAR_BETTER_BITS = 20
#: So many traces are enough to tell whether the key changes from one to the next.
_GLANCED_TRACES = 64
_FEWEST_ATTACK_TRACES = 16


def describe_setup(source: TraceSource) -> dict[str, Any]:
    """The date, the software and the capture, for the report's section on provenance."""
    return {
        "date": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "software": {
            **{name: version(name) for name in ("masklab", "numpy", "scipy", "unicorn")},
            "python": platform.python_version(),
            "system": f"{platform.system()} {platform.machine()}",
        },
        "capture": {"traces": len(source), "samples": source.samples, **source.meta},
    }


def origin_of(source: TraceSource) -> str:
    """`simulated`, `measured` on a board, or `recorded` by a bench that did not describe itself."""
    if model_of(source):
        return "simulated"
    return "measured" if source.meta.get("bench") else "recorded"


def has_classes(source: TraceSource) -> bool:
    return source.read(0, 1).groups is not None


def _first_round(source: TraceSource, options: AssessmentOptions) -> int:
    """The lowest round of an encryption that the tested samples hold, as far as the traces tell."""
    rounds = recorded_rounds(source, parse_samples(options.preprocessing.samples_left, source.samples))
    cipher = cipher_of(source, options.cipher)
    if rounds and decrypts(source) and not isinstance(cipher, Aead):
        return cipher.rounds + 1 - max(rounds)
    return min(rounds or [1])


def run_test(sources: Sequence[TraceSource], options: AssessmentOptions, order: int = 1) -> TvlaResult:
    """Fixed against random or, for traces with no classes, each bit of the first S-boxes' outputs."""
    specific = None
    if not has_classes(sources[0]):
        specific = analysis.Intermediate(
            "sbox_output",
            _first_round(sources[0], options),
            cipher=options.cipher,
            key=options.key,
        )
    result = analysis.tvla(
        sources,
        order=order,
        intermediate=specific,
        summed=options.summed,
        progress=options.progress_of(f"Testing at order {order}"),
        **options.analysis,
    )
    return replace(result, notes=tuple(note for note in result.notes if note != UNCONTROLLED))


def _note_health(assessment: Assessment) -> None:
    """One line for all the faults so far. The checks that they put in doubt set the verdict."""
    assessment.checks = [check for check in assessment.checks if check.section != "health"]
    if assessment.health:
        assessment.note("health", "Health of the traces", "shown", " ".join(map(str, assessment.health)))


def add_tests(assessment: Assessment, sources: Sequence[TraceSource], options: AssessmentOptions) -> None:
    """The orders that count and, between fixed and random, the next one too."""
    sources = [options.preprocessing.apply(source) for source in sources]
    assessment.tested, assessment.traces = sources[0], traces_chart(sources[0])
    assessment.tested_samples = options.preprocessing.samples
    highest = assessment.order + 1 if has_classes(sources[0]) else assessment.order
    for order in range(1, min(highest, MAX_ORDER) + 1):
        assessment.tvla.append(result := run_test(sources, options, order))
        outcome: Outcome = outcome_of(result.leak) if order <= assessment.order else "shown"
        assessment.note("tvla", f"TVLA at order {order}", outcome, result.summary)
    _note_health(assessment)


def add_control(assessment: Assessment, result: TvlaResult, what: str, difference: str | None = None) -> None:
    """`difference` is a clause, if the control was not measured as the tested traces were."""
    assessment.control = result
    if result.leak and difference:
        summary = f"It fired, but says nothing of this set-up, since {difference}."
        assessment.note("control", CONTROL, "inconclusive", summary)
    elif result.leak:
        assessment.note(
            "control", CONTROL, "passed", f"It fired: {what} leaks, with max |t| {result.max_t:,.1f}."
        )
    else:
        assessment.note("control", CONTROL, "inconclusive", f"It is silent: {what} shows no leak.")


def open_control(options: AssessmentOptions) -> TraceSource | None:
    if options.control is None:
        return None
    control = options.control if isinstance(options.control, TraceSource) else open_traces(options.control)
    if not has_classes(control) and options.fixed and not isinstance(options.control, TraceSource):
        control = open_traces(options.control, fixed=options.fixed[0])
    if not has_classes(control):
        raise MasklabError(
            f"the control {options.control} has no classes; store its groups, or give `fixed=`"
        )
    return control


def add_given_control(
    assessment: Assessment, control: TraceSource | None, options: AssessmentOptions
) -> None:
    if control is not None:
        add_control(
            assessment,
            run_test([options.preprocessing.apply(control)], options),
            "the control" if isinstance(options.control, TraceSource) else str(options.control),
            setup_difference(assessment.source, control),
        )
    elif any(result.leak for result in assessment.tvla[: assessment.order]):
        assessment.note("control", CONTROL, "passed", "None was needed, since the test itself fired.")
    else:
        cure = "Give --control TRACES: those of a known leak, from the same set-up."
        assessment.note(
            "control", CONTROL, "skipped", f"Nothing shows that this set-up can see a leak. {cure}"
        )


def _has_several_keys(source: TraceSource) -> bool:
    rows = source.read(0, min(len(source), _GLANCED_TRACES))
    if rows.keys is None:
        return False
    keys = rows.keys if rows.groups is None else rows.keys[rows.groups == group_of(source)]
    return 2 * len(np.unique(keys, axis=0)) > max(len(keys), 2)


def _why_no_attack(source: TraceSource, options: AssessmentOptions) -> str | None:
    """An attack that could not succeed on any code must not count as passed."""
    if len(source) < _FEWEST_ATTACK_TRACES:
        return f"No attack can succeed on fewer than {_FEWEST_ATTACK_TRACES} traces."
    if _has_several_keys(source):
        return "The key changes from trace to trace, so there is none to find."
    rounds = recorded_rounds(source, parse_samples(options.preprocessing.samples_left, source.samples))
    if rounds is None:
        return None
    try:
        target = AttackPoint.of(cipher_of(source, options.cipher))
    except MasklabError as error:
        return sentence(error)
    runs_backwards = decrypts(source) and not isinstance(target.cipher, Aead)
    attacked = range(1, target.stages + 1) if runs_backwards else target.rounds
    if rounds.isdisjoint(attacked):
        return f"The tested samples do not hold round {attacked[0]}, where the attack starts."
    return None


def _judge_attack(result: CpaResult, ranks: DisclosureResult | None) -> tuple[Outcome, str]:
    """An attack need not end with the whole key to succeed. Returns any reason that no summary gives."""
    if result.recovered or result.exposed:
        return "failed", ""
    if ranks and ranks.exposed:
        return "failed", f" Parts of the key that come first by far: {ranks.exposed}."
    if ranks and ranks.gain > FAR_BETTER_BITS:
        return "failed", f" That is {ranks.gain:.0f} bits better than chance."
    if any(fault.blocking for fault in result.health):
        return "inconclusive", ""
    return "passed", ""


def _other_key(result: CpaResult, source: TraceSource, options: AssessmentOptions) -> str:
    """A sentence if the attack recovered a key that is not the stored or given one."""
    first = source.read(0, 1)
    if first.groups is not None or not result.recovered:  # with classes, there may be several keys
        return ""
    if options.key is not None:
        claimed, origin = parse_hex(options.key, "the key"), "given"
    elif first.keys is not None and first.keys.any():
        claimed, origin = first.keys[0].tobytes(), "stored"
    else:
        return ""
    if result.key == claimed:
        return ""
    return f" That is not the {origin} key, {claimed.hex()}, so any test or rank that used that one is void."


def add_attacks(assessment: Assessment, source: TraceSource, options: AssessmentOptions) -> None:
    """CPA at each order that counts, until one gives the key. Where the key is known, its rank too."""
    source = options.preprocessing.apply(source)
    settings: dict[str, Any] = {**options.analysis, "cipher": options.cipher}
    if reason := _why_no_attack(source, options):
        assessment.note("attacks", "CPA", "skipped", reason)
        return
    # A key that the outputs contradict ranks nothing, and must not stop the attack.
    is_doubted = any(c.section == "known_answers" and c.outcome == "inconclusive" for c in assessment.checks)
    ranked_key = None if is_doubted else options.key
    for order in range(1, min(assessment.order, 2) + 1):
        title = f"CPA at order {order}"
        try:
            result = analysis.cpa(
                source, order=order, key=ranked_key, progress=options.progress_of(title), **settings
            )
        except MasklabError as error:
            assessment.note("attacks", title, "skipped", sentence(error))
            return
        assessment.attacks.append(result)
        summary = result.summary + _other_key(result, source, options)
        ranks = None
        is_known = options.key or source.read(0, 1).keys is not None
        if is_known and (order == 1 or not result.recovered):
            try:
                progress = options.progress_of("Ranking")
                ranks = analysis.disclosure(
                    source, key=options.key, order=order, progress=progress, **settings
                )
                assessment.ranks.append(ranks)
                summary += f" {ranks.summary}"
            except MasklabError as error:
                summary += f" The true key was not ranked: {error}."
        outcome, reason = _judge_attack(result, ranks)
        if outcome == "passed" and any(fault.blocking for fault in assessment.health):
            outcome = "inconclusive"  # the tests found a fault, such as a wrong key, that voids the rank
        assessment.note("attacks", title, outcome, summary + reason)
        _note_health(assessment)
        if result.recovered:
            return


def sentence(error: MasklabError) -> str:
    """An error as the summary of a check. Like all text of a report, it names options and not arguments."""
    text = re.sub(r"`(\w+)=`", lambda argument: "--" + argument[1].replace("_", "-"), str(error))
    return f"{text[:1].upper()}{text[1:]}."
