"""The exact check: no secret may decide a branch, an address or an instruction's duration."""

from collections.abc import Iterator

from ...capture import Simulator
from ...capture._engine import MAX_CHECKS, SEEN_ADDRESS, SEEN_BRANCH, SEEN_CONDITION, SEEN_DURATION
from ...capture.emulator.board import INSTRUCTION_LIMIT
from ...capture.emulator.markers import CodeMarker, load_program, marks_of
from ...capture.emulator.program import Program
from ...capture.inputs.calls import Operation
from ...capture.symbolic.harness import device_of
from ...core.traces.source import Progress
from ..request import INPUT_PLAN, Request, name_of
from ..results import DudectResult, TimingFinding
from ..runs import ExactRun
from .conclusion import Conclusion
from .every_call import SURVEY_BUDGET, Outcome, check_every_command
from .first_inputs import first_rows
from .messages import DECIDED, SKIPPED, blame, listed
from .paths import EngineSite, EngineWitness, Exploration
from .taint import Tracked, TrackedExternal, TrackedHarness

#: Each finding's kind, and what the secret decides.
_KINDS = {
    SEEN_BRANCH: ("branch", DECIDED["branch"]),
    SEEN_ADDRESS: ("address", DECIDED["address"]),
    SEEN_DURATION: ("variable-time", DECIDED["variable-time"]),
    SEEN_CONDITION: ("variable-time", SKIPPED),
}
_CONDITIONAL = (SEEN_BRANCH, SEEN_CONDITION)
#: External firmware is watched for this many of the last rows, which are random.
_WATCHED_CALLS = 18


def _explore(bench: Simulator, request: Request, operation: Operation, seed: int) -> Exploration:
    """Run the first inputs, and those that they lead to, with the secrets tracked."""
    secret = request.secrets(operation)
    tracked = TrackedExternal if bench.image.external else TrackedHarness
    subject = tracked(bench, operation, secret)
    rows = first_rows(subject, request.constants(operation, request.chosen_plan or INPUT_PLAN), secret, seed)
    exploration = Exploration(subject, list(rows))
    exploration.explore(only_while_plain=not bench.image.external)
    return exploration


def _check_commands(subject: TrackedExternal, request: Request, seed: int, cycles: int) -> Outcome:
    """Follow every path of external firmware's commands. `cycles` is the longest that was seen."""
    if cycles > SURVEY_BUDGET:
        return Outcome(doubts=["the command is too long to follow on all its paths"])
    operation = subject.operation
    given = request.constants(operation, request.chosen_plan or INPUT_PLAN)
    rows = first_rows(subject, given, request.secrets(operation), seed)
    return check_every_command(subject.handlers(rows[-1 - _WATCHED_CALLS : -1]))


def _observed(program: Program, site: EngineSite, value: int) -> str:
    if site.seen == SEEN_ADDRESS:
        return f"{value:#010x}"
    if site.seen == SEEN_CONDITION:
        return "runs" if value else "skipped"
    if site.seen == SEEN_DURATION:
        return f"{program.fewest_cycles(site.address) + value} cycles"
    if value not in (0, 1, 0xFFFF_FFFF):
        return f"to {value & ~1:#010x}"
    is_inverted = program.instruction(site.address).text.startswith("cbnz")  # its value is "is zero"
    return "taken" if bool(value) != is_inverted else "not taken"


def _finding(program: Program, subject: Tracked, site: EngineSite, witness: EngineWitness) -> TimingFinding:
    """A site as a finding.

    The line is the caller's for a library routine, and the comparison's for an IT block.
    """
    kind, decided = _KINDS[site.seen]
    names = subject.names(witness.sources)
    instruction = program.instruction(site.address)
    by_comparison = site.seen in _CONDITIONAL and program.if_then_state(site.address)
    blamed = witness.compared if by_comparison else site.address
    places = [program.instruction(address) for address in (blamed, *witness.callers)]
    description, own = blame(subject.image, site.address, places, names, decided)
    if not witness.rows:
        description += "; no two inputs that show it were found. If it is no secret, see MASKLAB_PUBLIC"
    return TimingFinding(
        kind=kind,
        description=description,
        operation=name_of(subject.image, subject.operation),
        inputs=tuple(subject.describe(row, "random" in names) for row in witness.rows),
        observed=tuple(_observed(program, site, value) for value in witness.values),
        depends_on=names,
        address=site.address,
        instruction=instruction.text,
        file=own.file,
        line=own.line,
    )


def _notes(program: Program, explorations: list[Exploration], kinds: set[str]) -> Iterator[str]:
    if kinds == {"address"}:
        yield "Addresses change the time only where there is a cache, as before the flash of an STM32F4."
    if products := listed(
        program.instruction(address) for exploration in explorations for address in exploration.products
    ):
        yield f"The long multiply at {products} would vary on a Cortex-M3; see --platform."
    if kinds and any(exploration.given_up for exploration in explorations):
        yield (
            f"Some inputs were given up after {INSTRUCTION_LIMIT:,} instructions or {MAX_CHECKS:,} "
            "decisions, so there may be more findings."
        )


def _doubts(program: Program, exploration: Exploration) -> Iterator[str]:
    """What running inputs left open."""
    if unproved := listed(program.instruction(site.address) for site in exploration.unproved):
        yield f"a secret may decide what happens at {unproved}, which ran too often to examine"


def _needs_every_call(exploration: Exploration, is_open: bool) -> bool:
    """Whether the engine's inputs leave the verdict open, or may have diverged only on a public value."""
    if is_open:
        return not (exploration.is_plain and exploration.is_complete)
    image = exploration.subject.image
    declassifies = any(marks & CodeMarker.PUBLIC for marks in marks_of(image).values())
    is_users = image.variant is None and not image.external
    return is_users and declassifies and not exploration.given_up


def check_on_simulator(
    bench: Simulator, request: Request, seed: int, progress: Progress | None
) -> DudectResult:
    """Run inputs on the engine, then follow every path symbolically if the verdict is still open."""
    image = bench.image
    operations = request.operations()
    explorations: list[Exploration] = []
    program = load_program(image, bench.rules)
    conclusion = Conclusion(request, program.instruction)
    for done, operation in enumerate(operations):
        if progress:
            progress(done, len(operations))
        exploration = _explore(bench, request, operation, seed)
        explorations.append(exploration)
        is_open = not (exploration.found or conclusion.findings)
        if is_open and isinstance(exploration.subject, TrackedExternal):
            conclusion.accept(
                _check_commands(exploration.subject, request, seed, max(exploration.cycles, default=0))
            )
        elif _needs_every_call(exploration, is_open):
            snapshot = bench.device.snapshot(operation)
            outcome = conclusion.settle(
                operation, device_of(image, snapshot, operation, request.unvaried(operation))
            )
            if not outcome.doubts:
                exploration.found.clear()
            elif not outcome.differences:  # the engine is quicker, and may yet find a leak
                exploration.explore()
            exploration.paths = max(exploration.paths, outcome.paths)
        conclusion.add(
            [_finding(program, exploration.subject, *found) for found in exploration.found.items()]
        )
        conclusion.doubts += _doubts(program, exploration)
    conclusion.require_a_window(cycles for exploration in explorations for cycles in exploration.cycles)
    runs = tuple(
        ExactRun(name_of(image, exploration.subject.operation), exploration.paths, tuple(exploration.cycles))
        for exploration in explorations
    )
    subject = f"{image.title} on a simulated {image.platform.name}"
    summary = conclusion.summary(subject, "a branch, an address or a cycle count")
    findings = tuple(conclusion.findings)
    notes = (*_notes(program, explorations, {finding.kind for finding in findings}), *conclusion.notes())
    return DudectResult(
        conclusion.leak,
        summary,
        on="sim",
        title=image.title,
        unit="modelled cycles",
        seed=seed,
        findings=findings,
        runs=runs,
        notes=notes,
    )
