"""The exact check: no secret may decide a branch, an address or an instruction's duration."""

from collections.abc import Iterable, Iterator

from ..capture import Simulator, _engine
from ..capture.board import INSTRUCTION_LIMIT
from ..capture.lockstep import load_program
from ..capture.operation import Operation
from ..capture.program import Program
from ..core.source import Progress
from .exploration import Exploration, Site, Witness
from .request import INPUT_PLAN, Request, name_of
from .results import DudectResult, ExactRun, TimingFinding
from .samples import first_rows
from .tracked import Foreign, Harnessed, Tracked
from .wording import DECIDED, blame, listed, not_constant, unchecked_notes, varied

#: Each finding's kind, and what the secret decides.
_KINDS = {
    _engine.SEEN_BRANCH: ("branch", DECIDED["branch"]),
    _engine.SEEN_ADDRESS: ("address", DECIDED["address"]),
    _engine.SEEN_DURATION: ("variable-time", DECIDED["variable-time"]),
    _engine.SEEN_CONDITION: ("variable-time", "whether it runs, and a chip skips it in one cycle"),
}
_CONDITIONAL = (_engine.SEEN_BRANCH, _engine.SEEN_CONDITION)


def _explore(bench: Simulator, request: Request, operation: Operation, seed: int) -> Exploration:
    plan, secret = request.chosen_plan, request.secrets(operation)
    subject = (Foreign if bench.image.stock else Harnessed)(bench, operation, secret)
    exploration = Exploration(subject)
    exploration.explore(first_rows(subject, request.constants(operation, plan or INPUT_PLAN), secret, seed))
    return exploration


def _observed(program: Program, site: Site, value: int) -> str:
    if site.seen == _engine.SEEN_ADDRESS:
        return f"{value:#010x}"
    if site.seen == _engine.SEEN_CONDITION:
        return "runs" if value else "skipped"
    if site.seen == _engine.SEEN_DURATION:
        return f"{program.fewest_cycles(site.address) + value} cycles"
    if value not in (0, 1, 0xFFFF_FFFF):
        return f"to {value & ~1:#010x}"
    return (
        "taken" if bool(value) != program.instruction(site.address).text.startswith("cbnz") else "not taken"
    )


def _finding(program: Program, subject: Tracked, site: Site, witness: Witness) -> TimingFinding:
    """The line is the caller's for a library routine, and the comparison's for an IT block."""
    (kind, decided), names = _KINDS[site.seen], subject.names(witness.sources)
    instruction = program.instruction(site.address)
    by_comparison = site.seen in _CONDITIONAL and program.if_then_state(site.address)
    places = [
        *map(program.instruction, (witness.compared if by_comparison else site.address, *witness.callers))
    ]
    description, own = blame(subject.image, site.address, places, names, decided)
    if not witness.rows:
        description += "; no two inputs that show it were found. If it is no secret, see MASKLAB_PUBLIC"
    return TimingFinding(
        kind,
        description,
        name_of(subject.image, subject.operation),
        tuple(subject.describe(row, "random" in names) for row in witness.rows),
        tuple(_observed(program, site, value) for value in witness.values),
        names,
        site.address,
        instruction.text,
        own.file,
        own.line,
    )


def _findings(program: Program, explorations: Iterable[Exploration]) -> list[TimingFinding]:
    """One for each instruction and kind, with inputs if any operation found some. Branches come first."""
    chosen: dict[Site, TimingFinding] = {}
    for exploration in explorations:
        for site, witness in exploration.found.items():
            if site not in chosen or (witness.rows and not chosen[site].inputs):
                chosen[site] = _finding(program, exploration.subject, site, witness)
    return sorted(chosen.values(), key=lambda finding: (finding.kind == "address", not finding.inputs))


def _notes(program: Program, explorations: list[Exploration], kinds: set[str]) -> Iterator[str]:
    def places(addresses: Iterable[int]) -> str:
        return listed(map(program.instruction, addresses))

    if kinds == {"address"}:
        yield "Addresses change the time only where there is a cache, as before the flash of an STM32F4."
    if unproved := places(site.address for one in explorations for site in one.unproved - one.found.keys()):
        yield f"A secret may decide what happens at {unproved}, which ran too often to examine."
    yield from unchecked_notes(
        places(address for one in explorations for address in one.one_sided),
        places(site.address for one in explorations for site in one.outside.keys() - one.found.keys()),
    )
    if products := places(address for one in explorations for address in one.products):
        yield f"The long multiply at {products} would vary on a Cortex-M3; see --platform."
    if any(INSTRUCTION_LIMIT in one.cycles for one in explorations):
        yield f"Some inputs were given up after {INSTRUCTION_LIMIT:,} instructions."
    if not kinds and not all(one.complete for one in explorations):
        yield "Public values choose among more paths than were followed."


def check_on_simulator(
    bench: Simulator, request: Request, seed: int, progress: Progress | None
) -> DudectResult:
    image, operations, explorations = bench.image, request.operations(), list[Exploration]()
    for done, operation in enumerate(operations):
        if progress:
            progress(done, len(operations))
        explorations.append(_explore(bench, request, operation, seed))
    program = load_program(image, bench.rules)
    findings = _findings(program, explorations)
    runs = tuple(
        ExactRun(name_of(image, one.subject.operation), one.paths, tuple(one.cycles)) for one in explorations
    )
    subject = f"{image.title} on a simulated {image.platform.name}"
    leak = True if findings else None if any(one.unproved for one in explorations) else False
    if leak:
        summary = not_constant(subject, findings)
    elif leak is None:
        summary = f"Inconclusive: {subject} has branches or addresses that could not be examined."
    else:
        decided = "a branch, an address or a cycle count"
        summary = f"Constant time: in {subject}, no {varied(request)} decides {decided}"
        public = any(one.paths > 1 or one.one_sided for one in explorations)
        summary += ", except through public values." if public else "."
    notes = tuple(_notes(program, explorations, {finding.kind for finding in findings}))
    return DudectResult(
        leak, summary, "sim", image.title, "modelled cycles", seed, tuple(findings), runs, notes
    )
