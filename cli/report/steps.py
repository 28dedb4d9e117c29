"""The steps of an assessment that are alike for a bench and for stored traces."""

import platform
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from importlib.metadata import version
from typing import Any

from ... import analysis
from ...analysis import TvlaResult
from ...analysis.detection.verdict import UNCONTROLLED
from ...analysis.provenance import model_of
from ...analysis.ttest import MAX_ORDER
from ...core import MasklabError, TraceSource, open_traces
from .. import options
from ..subjects import preprocessed, samples_left
from ..terminal import progress_bar
from .assessment import OUTCOMES, Assessment, Outcome

CONTROL, KNOWN = "Positive control", "Known answers"


def describe_setup(source: TraceSource) -> dict[str, Any]:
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
    return "simulated" if model_of(source) else "measured" if source.meta.get("bench") else "recorded"


def _shared(values: options.Values) -> dict[str, Any]:
    return {"samples": samples_left(values), **options.given(values, (options.SCHEDULER, options.JOBS))}


def has_classes(source: TraceSource) -> bool:
    return source.read(0, 1).groups is not None


def run_test(sources: Sequence[TraceSource], values: options.Values, order: int = 1) -> TvlaResult:
    """Fixed against random or, for traces with no classes, each bit of the first S-boxes' outputs."""
    specific = None
    if not has_classes(sources[0]):
        specific = analysis.Intermediate(
            "sbox_output", **options.given(values, (options.CIPHER, options.KEY))
        )
    with progress_bar(f"Testing at order {order}") as progress:
        result = analysis.tvla(
            sources,
            order=order,
            intermediate=specific,
            summed=values["summed"],
            progress=progress,
            **_shared(values),
        )
    return replace(result, notes=tuple(note for note in result.notes if note != UNCONTROLLED))


def add_tests(found: Assessment, sources: Sequence[TraceSource], values: options.Values) -> None:
    """The orders that count and, between fixed and random, the next one too."""
    sources = [preprocessed(source, values) for source in sources]
    found.tested = sources[0]
    for order in range(1, min(found.order + has_classes(sources[0]), MAX_ORDER) + 1):
        found.tvla.append(result := run_test(sources, values, order))
        outcome: Outcome = OUTCOMES[result.leak] if order <= found.order else "shown"
        found.note("tvla", f"TVLA at order {order}", outcome, result.summary)


def add_control(found: Assessment, result: TvlaResult, what: str) -> None:
    found.control = result
    if result.leak:
        found.note("control", CONTROL, "passed", f"It fired: {what} leaks, with max |t| {result.max_t:,.1f}.")
    else:
        found.note("control", CONTROL, "inconclusive", f"It is silent: {what} shows no leak.")


def open_control(values: options.Values) -> TraceSource | None:
    if values["control"] is None:
        return None
    control = open_traces(values["control"])
    if not has_classes(control) and values["fixed"]:
        control = open_traces(values["control"], fixed=values["fixed"][0])
    if not has_classes(control):
        raise MasklabError(
            f"the control {values['control']} has no classes; store its groups, or give --fixed"
        )
    return control


def add_given_control(found: Assessment, control: TraceSource | None, values: options.Values) -> None:
    if control is not None:
        add_control(found, run_test([preprocessed(control, values)], values), values["control"])
    elif any(result.leak for result in found.tvla[: found.order]):
        found.note("control", CONTROL, "passed", "None was needed, since the test itself fired.")
    else:
        cure = "Give --control TRACES: those of a known leak, from the same set-up."
        found.note("control", CONTROL, "skipped", f"Nothing shows that this set-up can see a leak. {cure}")


def add_attacks(found: Assessment, source: TraceSource, values: options.Values) -> None:
    """CPA at each order that counts, until one gives the key. Where the key is known, its rank too."""
    source, settings = preprocessed(source, values), _shared(values) | options.given(values, [options.CIPHER])
    for order in range(1, min(found.order, 2) + 1):
        title = f"CPA at order {order}"
        try:
            with progress_bar(title) as progress:
                result = analysis.cpa(source, order=order, progress=progress, **settings)
        except MasklabError as error:
            found.note("attacks", title, "skipped", sentence(error))
            return
        found.attacks.append(result)
        summary = result.summary
        if order == 1 and (values["key"] or source.read(0, 1).keys is not None):
            try:
                with progress_bar("Ranking") as progress:
                    ranks = analysis.disclosure(source, key=values["key"], progress=progress, **settings)
                found.ranks.append(ranks)
                summary += f" {ranks.summary}"
            except MasklabError as error:
                summary += f" The true key was not ranked: {error}."
        found.note("attacks", title, OUTCOMES[result.recovered], summary)
        if result.recovered:
            return


def sentence(error: MasklabError) -> str:
    return f"{str(error)[:1].upper()}{str(error)[1:]}."
