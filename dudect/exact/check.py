"""The exact check: no secret may decide a branch, an address or an instruction's duration."""

from collections.abc import Iterator
from dataclasses import replace

from ...capture import Simulator
from ...capture._engine import MAX_CHECKS, SEEN_ADDRESS, SEEN_BRANCH, SEEN_CONDITION, SEEN_DURATION
from ...capture.emulator.board import INSTRUCTION_LIMIT
from ...capture.emulator.markers import CodeMarker, load_program, marks_of
from ...capture.emulator.program import Program
from ...capture.inputs.calls import Operation
from ...capture.symbolic.harness import device_of
from ...core.isa.instruction import STORES
from ...core.traces.source import Progress
from ..request import Request, name_of
from ..results import DudectResult, TimingFinding
from ..runs import ExactRun
from .conclusion import Conclusion
from .every_call import SURVEY_BUDGET, Outcome, check_every_command
from .first_inputs import first_rows, with_other_public_values
from .messages import DECIDED, SKIPPED, finding_at, listed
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
    tracked = TrackedExternal if bench.image.external else TrackedHarness
    subject = tracked(bench, operation, request.varied(operation))
    exploration = Exploration(subject, list(first_rows(subject, request, seed)))
    exploration.explore(only_while_plain=not bench.image.external)
    return exploration


def _check_commands(subject: TrackedExternal, conclusion: Conclusion, seed: int, cycles: int) -> Outcome:
    """Follow every path of external firmware's commands. `cycles` is the longest that was seen."""
    if cycles > SURVEY_BUDGET:
        return Outcome(doubts=["the command is too long to follow on all its paths"])
    rows = first_rows(subject, conclusion.request, seed)
    return check_every_command(subject.handlers(rows[-1 - _WATCHED_CALLS : -1]), conclusion.is_known)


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
    names = subject.layout.names(witness.sources)
    places = [program.instruction(address) for address in (site.address, *witness.callers)]
    finding = finding_at(subject.image, kind, places, names, decided)
    if site.seen in _CONDITIONAL and program.if_then_state(site.address) and not finding.causes[0].previous:
        comparison = program.instruction(witness.compared)
        finding = replace(finding, file=comparison.file, line=comparison.line)
    if not witness.rows:
        caveat = "; no two inputs that show it were found. If it is no secret, see MASKLAB_PUBLIC"
        finding = replace(finding, description=finding.description + caveat)
    return replace(
        finding,
        operation=name_of(subject.image, subject.operation),
        inputs=tuple(subject.layout.describe(row, names) for row in witness.rows),
        observed=tuple(_observed(program, site, value) for value in witness.values),
    )


def _notes(program: Program, explorations: list[Exploration], kinds: set[str]) -> Iterator[str]:
    if kinds == {"address"}:
        yield "Addresses change the time only where there is a cache, as before the flash of an STM32F4."
    if products := listed(
        program.instruction(address) for exploration in explorations for address in exploration.products
    ):
        yield f"The long multiply at {products} would vary on a Cortex-M3; see --platform."
    if kinds and any(exploration.is_cut_for_length for exploration in explorations):
        yield "The code is long or hard to solve, so the search stopped early. There may be more findings."
    if kinds and any(exploration.given_up for exploration in explorations):
        yield (
            f"Some inputs were given up after {INSTRUCTION_LIMIT:,} instructions or {MAX_CHECKS:,} "
            "decisions, so there may be more findings."
        )


def _doubts(program: Program, exploration: Exploration) -> Iterator[str]:
    """What running inputs left open."""
    if unproved := listed(program.instruction(site.address) for site in exploration.unproved):
        yield f"a secret may decide what happens at {unproved}, which ran too often to examine"


def _may_differ_in_public(exploration: Exploration) -> bool:
    """Whether the engine's inputs may have diverged only after they differed in a value declared public."""
    image = exploration.subject.image
    declassifies = any(marks & CodeMarker.PUBLIC for marks in marks_of(image).values())
    is_users = image.variant is None and not image.external
    return is_users and declassifies and not exploration.given_up


def _covers_every_call(program: Program, exploration: Exploration) -> bool:
    """Whether every call runs the instructions that the engine ran, with no secret that it did not track."""

    def may_hide_more(site: EngineSite) -> bool:
        op = program.decode(site.address)[0]
        return site.seen in _CONDITIONAL or op is None or op.kind in STORES

    if exploration.given_up or not exploration.is_plain or any(map(may_hide_more, exploration.found)):
        return False
    return bool(exploration.found) or exploration.is_complete


def _check_operation(
    bench: Simulator, conclusion: Conclusion, operation: Operation, seed: int
) -> Exploration:
    """Add what one operation comes to."""
    request, image = conclusion.request, bench.image
    program = load_program(image, bench.rules)
    exploration = _explore(bench, request, operation, seed)
    subject = exploration.subject

    def add_findings() -> None:
        conclusion.add([_finding(program, subject, *found) for found in exploration.found.items()])

    def settle() -> Outcome:
        device = device_of(image, bench.device.snapshot(operation), operation, request.unvaried(operation))
        outcome = conclusion.settle(operation, device, cycles=max(exploration.cycles, default=0))
        exploration.paths = max(exploration.paths, outcome.paths)
        return outcome

    is_in_doubt = bool(exploration.found) and _may_differ_in_public(exploration)
    if not is_in_doubt:
        add_findings()
    if isinstance(subject, TrackedExternal):
        if not conclusion.findings:
            conclusion.accept(_check_commands(subject, conclusion, seed, max(exploration.cycles, default=0)))
    elif is_in_doubt or not (conclusion.findings or _covers_every_call(program, exploration)):
        outcome = settle()
        if outcome.doubts and not outcome.differences:  # the engine is quicker, and may yet find a leak
            rows = first_rows(subject, request, seed)
            exploration.waiting += list(with_other_public_values(subject, request, rows, seed))
            exploration.explore()
        if outcome.doubts:
            add_findings()
    conclusion.doubts += _doubts(program, exploration)
    return exploration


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
        explorations.append(_check_operation(bench, conclusion, operation, seed))
    conclusion.require_a_window(cycles for exploration in explorations for cycles in exploration.cycles)
    runs = tuple(
        ExactRun(name_of(image, exploration.subject.operation), exploration.paths, tuple(exploration.cycles))
        for exploration in explorations
    )
    subject = f"{image.title} on a simulated {image.platform.name}"
    summary = conclusion.summary(subject, "a branch, an address or a cycle count")
    findings = conclusion.findings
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
        known=conclusion.known,
    )
