"""An exact first-order check of machine code, on every path of every call. See docs/verify.md."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence

from ...core.activity import activity
from ...core.baseline import read_baseline
from ...core.collector import collector_paused
from ...core.errors import MasklabError
from ...core.leakage.effects import Signal
from ...core.symbolic.calls import QUICK, Patience, Survey, joined, search, survey
from ...core.symbolic.execution import EMPTY_WINDOW, MAX_STEPS, Execution
from ...core.symbolic.solving import Budget
from ...core.text import counted
from ...core.traces.source import Progress
from ...core.verdict import Verdict
from .checks import zero_flag
from .checks.effort import Effort
from .inquiry import Inquiry, Request
from .machine.paths import Lister, paths_of
from .results import Flaw, VerifyResult, merged

#: The instructions that may be run to cover all calls, and to find a call that really leaks.
_SURVEY_BUDGET = 5 * MAX_STEPS
_SEARCH_BUDGET = MAX_STEPS
#: A call that is too long is refused, unless it leaks within this many instructions.
_GLIMPSE = 4000
#: A survey of more instructions than this is cut down to one call where it can be.
_WORTH_JOINING = 3000
#: In the search, one sequence of instructions is checked in this many calls.
_TRIES_FOR_A_PATH = 4


def _survey(
    execution: Execution, effort: Effort, patience: Patience, request: Request
) -> tuple[Inquiry, Survey]:
    """Find the paths that cover every call, and check them."""
    device = execution.device
    walker = Lister(device, Budget(_GLIMPSE if execution.is_too_long else _SURVEY_BUDGET))
    inquiry = Inquiry(execution, effort, request)
    found = survey(walker, patience)
    if patience is QUICK and walker.steps > _WORTH_JOINING:
        found = joined(walker, found)
    for gap in found.gaps:
        inquiry.give_up(gap.address, f"the verifier stops here, since {gap.reason}", gap.variables)
    for address in sorted(walker.timed_by_shares):
        inquiry.give_up(address, "the time of an instruction depends on a share")
    with activity(f"Checking each instruction of {execution.title}"):
        inquiry.prove([path for call in found.calls for path in paths_of(call, device, found)])
    return inquiry, found


def _search(execution: Execution, effort: Effort, suspects: set[int], request: Request) -> Inquiry:
    """Check the calls after a reset in turn, where they run a suspect instruction."""
    inquiry = Inquiry(execution, effort, request._replace(progress=None))
    tried = Counter[tuple[int, ...]]()
    for call in search(Lister(execution.device, Budget(_SEARCH_BUDGET))):
        for path in paths_of(call, execution.device):
            route = tuple(step.address for step in path.steps)
            if tried[route] < _TRIES_FOR_A_PATH and not suspects.isdisjoint(route) and path.is_real:
                tried[route] += 1
                inquiry.check(path)
        if inquiry.findings:
            break
    return inquiry


def _inquire(execution: Execution, request: Request) -> Inquiry:
    """Survey quickly. If that settles nothing, survey more closely, and then search real calls."""
    effort = Effort()
    inquiry, found = _survey(execution, effort, QUICK, request)
    if inquiry.findings or not inquiry.unproved or execution.is_too_long:
        return inquiry
    if patience := found.more_patience(inquiry.behind):
        closer, closer_survey = _survey(execution, effort, patience, request)
        if closer.findings or not closer.unproved:
            return closer
        if not closer_survey.is_unfinished:
            inquiry = closer
    if inquiry.suspects and found.live:
        with activity("Searching for a call that leaks"):
            inquiry.findings = _search(execution, effort, inquiry.suspects, request).findings
    return inquiry


def _assumptions(execution: Execution, inquiry: Inquiry) -> Iterator[str]:
    rules = " or ".join(execution.checked_rules)
    yield f"The processor leaks as the model {execution.model} says, with the rules {rules}."
    yield "The attacker uses the mean of one sample. Variances and pairs of samples are not covered."
    if any(Signal.FLAGS in effect.shows for effect in execution.effects):
        yield zero_flag.ASSUMPTION
    yield "Every mask and random word is uniform, independent and fresh for each call, the key's included."
    yield "No register or latch holds a share when the call begins, and nothing interrupts it."
    yield "Every call since the reset is one of this operation, with these lengths."
    if execution.is_layout_unchecked:
        yield "The shares lie in memory as the description says. It has no `reference` that would show it."
    if inquiry.declassifies:
        yield "What the code marks as public is so. Every value that it can have was followed."
    if execution.device.public_outputs:
        names = " and ".join(output.name for output, _ in execution.device.public_outputs)
        yield f"The attacker knows the output {names}, so unmasking it is no leak."


def _unproved(inquiry: Inquiry, findings: Sequence[Flaw]) -> tuple[Flaw, ...]:
    """What is open. That an instruction is known to leak in one way does not settle the other ways."""
    leaking = {cause.instruction.address for flaw in findings for cause in flaw.causes}
    shown = {cause for flaw in inquiry.findings.values() for cause in flaw.causes}
    return merged(
        flaw
        for address, flaw in inquiry.unproved.items()
        if address not in leaking and (address in inquiry.gaps or not shown.issuperset(flaw.causes))
    )


def _summary(
    execution: Execution,
    inquiry: Inquiry,
    findings: Sequence[Flaw],
    unproved: Sequence[Flaw],
    known: Sequence[Flaw],
) -> str:
    subject = f"{execution.title} under model {execution.model}"
    at_least = "at least " if inquiry.is_full or (findings and inquiry.gaps) else ""
    if findings:
        summary = f"Counterexample: {subject} leaks in {at_least}{counted(len(findings), 'instruction')}."
        return summary if inquiry.has_masks else f"{summary} The code is not masked."
    if unproved:
        instructions = at_least + counted(len(unproved), "instruction")
        return (
            f"Unknown: {subject} could be neither proved nor refuted in {instructions}. "
            f"At {unproved[0].instruction.place}, {unproved[0].description}. Try `masklab tvla`."
        )
    if known:
        instructions = counted(len(known), "instruction")
        return f"Nothing new: {subject} leaks only in the {instructions} that the baseline holds."
    scope = (
        "for any key and input" if inquiry.paths == 1 else f"on {inquiry.paths} paths, for any key and input"
    )
    return (
        f"Proved: {subject} has no first-order leak in the {inquiry.instructions:,} instructions "
        f"of the window {execution.window}, {scope}."
    )


@collector_paused()
def verify(
    execution: Execution,
    *,
    all_findings: bool = False,
    baseline: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> VerifyResult:
    """Prove that no bit that the model exposes depends on any key or input, or show one that does.

    A proof covers every path of every call, whatever earlier calls have left in memory.

    Args:
        execution: One operation of a firmware, from `capture.single_step`. It sets the leakage model, the
            operand rules and the window.
        all_findings: Whether to go on once 200 instructions leak or are unproved. With a baseline it does.
        baseline: A file that holds an earlier result as JSON. The leaks that it holds are listed in
            `known`, and do not set `leak`.
        progress: Called with the number of observations checked so far on a path, and their total.

    Returns:
        The verdict, with the assumptions of a proof or the instructions that leak or are unproved.

    Raises:
        MasklabError: If the window is empty, the call is too long to follow and shows no leak early on, or
            the baseline is no result of `verify` under this model.

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("giftb64", variant="masked-paper"))
    >>> verify(capture.single_step(bench, window="rounds:1")).verdict
    'counterexample'
    """
    if not isinstance(execution, Execution):
        raise MasklabError("verify takes the execution that capture.single_step returns")
    accepted = read_baseline(baseline, model=execution.model, rules=execution.rules)
    inquiry = _inquire(execution, Request(progress, lists_all=bool(all_findings or accepted)))
    findings, known = accepted.split(merged(inquiry.findings.values()))
    unproved = _unproved(inquiry, findings)
    if execution.is_too_long and not findings:
        raise MasklabError(f"the call runs {MAX_STEPS:,} instructions or more, which is too many to follow")
    if not inquiry.instructions and not inquiry.unproved:
        raise MasklabError(EMPTY_WINDOW)
    verdict = Verdict.decide(has_findings=bool(findings), has_doubts=bool(unproved))
    return VerifyResult(
        leak=verdict.leak,
        verdict="known" if known and verdict.leak is False else verdict.of_proof,
        summary=_summary(execution, inquiry, findings, unproved, known),
        model=execution.model,
        rules=execution.rules,
        window=execution.window,
        instructions=inquiry.instructions,
        paths=inquiry.paths,
        checked=inquiry.checked,
        cuts=inquiry.cuts,
        assumptions=tuple(_assumptions(execution, inquiry)),
        findings=findings,
        unproved=unproved,
        known=known,
    )
