"""Why runs with no finding still cannot be called clean."""

from collections.abc import Sequence

from ...core.traces.metadata import argument_roles, setting
from ..health.faults import Fault, obstacle
from ..thresholds import FEWEST_TRACES
from .runs import Measured


def health_of(runs: Sequence[Measured]) -> tuple[Fault, ...]:
    """The faults of all runs, each once."""
    return tuple(dict.fromkeys(fault for run in runs for fault in run.health))


def _doubt_about_arguments(run: Measured) -> str | None:
    """What a test on one of a described function's arguments cannot see."""
    if run.test.by_group:
        return None
    meta = run.source.meta
    for name, role in argument_roles(run.source).items():
        if role == "public" and name not in (meta.get("held") or ()):
            return (
                f"the public argument {name} varies, which hides whatever is mixed with it; "
                "capture with the plan random-secrets"
            )
    words = meta.get("random_words")
    if isinstance(words, list) and words[:1] != words[-1:]:
        return "the code rejects random words, so its traces do not line up, which hides leaks; use tvla"
    return None


def doubt_about(runs: Sequence[Measured], tests: int, is_known: bool = False) -> str | None:
    """The first reason, as a clause. `tests` is the number that share the false alarms.

    `is_known` says that a baseline holds every test that is high.
    """
    if cause := obstacle(health_of(runs)):
        return cause
    if missing := sum(run.missing for run in runs):
        return f"the capture ended early, and {missing:,} of its traces never came"
    fewest = min(int(run.values.traces.min()) for run in runs)
    if fewest < FEWEST_TRACES:
        least = FEWEST_TRACES
        if runs[0].test.name == "snr":
            return f"too few traces: each half needs {least} more than it has classes, and one has {fewest}"
        return f"too few traces: each class needs {least} in each half, and one has {fewest}"
    if not is_known and any(evidence.doubtful(tests) for run in runs for evidence in run.evidence):
        return (
            "all traces together pass their threshold, but the two halves do not confirm it; take more traces"
        )
    if cut_short := sum(run.cut_short for run in runs):
        return f"{cut_short:,} traces ran past the recorded samples, so their ends were not tested"
    if ends := [run.samples.stop for run in runs if run.ragged]:
        return f"the traces differ in length, and this test stops with the shortest, at sample {min(ends)}"
    if doubt := _doubt_about_arguments(runs[0]):
        return doubt
    if any(setting(run.source, "bench", "aligned") is False for run in runs):
        return "the first traces were not aligned, which hides leaks; try --align"
    if not any(run.tests or run.source.effects for run in runs):
        return "every trace is the same, so nothing was measured"
    return None
