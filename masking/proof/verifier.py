"""An exact first-order check of machine code, on every path of every call. See docs/verify.md."""

from collections import Counter
from collections.abc import Iterator

from ...core.activity import activity
from ...core.errors import MasklabError
from ...core.symbolic.calls import QUICK, Patience, Survey, joined, search, survey
from ...core.symbolic.execution import EMPTY_WINDOW, MAX_STEPS, Execution
from ...core.symbolic.solving import Budget
from ...core.text import counted
from ...core.traces.source import Progress
from ...core.verdict import Verdict
from .inquiry import MAX_FLAWS, Inquiry
from .paths import Lister, paths_of
from .results import VerifyResult

#: The instructions that may be run to cover all calls, and to find a call that really leaks.
_SURVEY_BUDGET = 5 * MAX_STEPS
_SEARCH_BUDGET = MAX_STEPS
#: A call that is too long is refused, unless it leaks within this many instructions.
_GLIMPSE = 4000
#: A survey of more instructions than this is cut down to one call where it can be.
_WORTH_JOINING = 3000
#: In the search, one sequence of instructions is checked in this many calls.
_TRIES_FOR_A_PATH = 4


def _survey(execution: Execution, patience: Patience, progress: Progress | None) -> tuple[Inquiry, Survey]:
    """Find the paths that cover every call, and check them."""
    device = execution.device
    walker = Lister(device, Budget(_GLIMPSE if execution.is_too_long else _SURVEY_BUDGET))
    inquiry = Inquiry(execution, progress)
    found = survey(walker, patience)
    if patience is QUICK and walker.steps > _WORTH_JOINING:
        found = joined(walker, found)
    for gap in found.gaps:
        inquiry.give_up(gap.address, f"the verifier stops here, since {gap.reason}", gap.variables)
    with activity(f"Checking each instruction of {execution.title}"):
        inquiry.prove([path for call in found.calls for path in paths_of(call, device, found)])
    return inquiry, found


def _search(execution: Execution, suspects: set[int]) -> Inquiry:
    """Check the calls after a reset in turn, where they run a suspect instruction."""
    inquiry = Inquiry(execution, progress=None)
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


def _inquire(execution: Execution, progress: Progress | None) -> Inquiry:
    """Survey quickly. If that settles nothing, survey more closely, and then search real calls."""
    inquiry, found = _survey(execution, QUICK, progress)
    if inquiry.findings or not inquiry.unproved or execution.is_too_long:
        return inquiry
    if patience := found.more_patience(inquiry.behind):
        closer, closer_survey = _survey(execution, patience, progress)
        if closer.findings or not closer.unproved:
            return closer
        if not closer_survey.is_unfinished:
            inquiry = closer
    if inquiry.suspects and found.live:
        with activity("Searching for a call that leaks"):
            inquiry.findings = _search(execution, inquiry.suspects).findings
    return inquiry


def _assumptions(execution: Execution, inquiry: Inquiry) -> Iterator[str]:
    yield f"The processor leaks as the model {execution.model} says, with the rules {execution.rules}."
    yield "The attacker uses the mean of one sample. Variances and pairs of samples are not covered."
    yield "Every mask and random word is uniform, independent and fresh for each call, the key's included."
    yield "No register or latch holds a share when the call begins, and nothing interrupts it."
    yield "Every call since the reset is one of this operation, with these lengths."
    if inquiry.declassifies:
        yield "What the code marks as public is so. Every value that it can have was followed."


def _summary(execution: Execution, inquiry: Inquiry) -> str:
    subject = f"{execution.title} under model {execution.model}"
    count = len(inquiry.findings or inquiry.unproved)
    instructions = counted(count, "instruction")
    if count >= MAX_FLAWS:
        instructions = f"at least {instructions}"
    if inquiry.findings:
        summary = f"Counterexample: {subject} leaks in {instructions}."
        return summary if inquiry.has_masks else f"{summary} The code is not masked."
    if inquiry.unproved:
        first = next(iter(inquiry.unproved.values()))
        return (
            f"Unknown: {subject} could be neither proved nor refuted in {instructions}. "
            f"At {first.instruction.place}, {first.description}. Try `masklab tvla`."
        )
    scope = (
        "for any key and input" if inquiry.paths == 1 else f"on {inquiry.paths} paths, for any key and input"
    )
    return (
        f"Proved: {subject} has no first-order leak in the {inquiry.instructions:,} instructions "
        f"of the window {execution.window}, {scope}."
    )


def verify(execution: Execution, *, progress: Progress | None = None) -> VerifyResult:
    """Prove that no bit that the model exposes depends on any key or input, or show one that does.

    A proof covers every path of every call, whatever earlier calls have left in memory.

    Args:
        execution: One operation of a firmware, from `capture.single_step`. It sets the leakage model, the
            operand rules and the window.
        progress: Called with the number of observations checked so far on a path, and their total.

    Returns:
        The verdict, with the assumptions of a proof or the instructions that leak or are unproved.

    Raises:
        MasklabError: If the window is empty, or the call is too long to follow and shows no leak early on.

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("giftb64", variant="masked-paper"))
    >>> verify(capture.single_step(bench, window="rounds:1")).verdict
    'counterexample'
    """
    if not isinstance(execution, Execution):
        raise MasklabError("verify takes the execution that capture.single_step returns")
    inquiry = _inquire(execution, progress)
    if execution.is_too_long and not inquiry.findings:
        raise MasklabError(f"the call runs {MAX_STEPS:,} instructions or more, which is too many to follow")
    if not inquiry.instructions and not inquiry.unproved:
        raise MasklabError(EMPTY_WINDOW)
    verdict = Verdict.decide(has_findings=bool(inquiry.findings), has_doubts=bool(inquiry.unproved))
    return VerifyResult(
        leak=verdict.leak,
        verdict=verdict.of_proof,
        summary=_summary(execution, inquiry),
        model=execution.model,
        rules=execution.rules,
        window=execution.window,
        instructions=inquiry.instructions,
        paths=inquiry.paths,
        checked=inquiry.checked,
        cuts=inquiry.cuts,
        assumptions=tuple(_assumptions(execution, inquiry)),
        findings=tuple(inquiry.findings.values()),
        unproved=tuple(flaw for address, flaw in inquiry.unproved.items() if address not in inquiry.findings),
    )
