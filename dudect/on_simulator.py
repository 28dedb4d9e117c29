"""The exact check: no secret may decide a branch, an address or an instruction's duration."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from ..capture import Simulator, _engine
from ..capture.board import INSTRUCTION_LIMIT
from ..capture.lockstep import load_program
from ..capture.operation import Operation
from ..capture.program import Program
from ..core.source import Progress
from .exploration import Exploration, Site, Witness
from .request import INPUT_PLAN, KEY_PLAN, Request, name_of, widths
from .results import DudectResult, ExactRun, TimingFinding, counted
from .samples import first_rows
from .tracked import Foreign, Harnessed, Tracked

#: Each finding's kind, and what the secret decides.
_KINDS = {
    _engine.SEEN_BRANCH: ("branch", "where it jumps"),
    _engine.SEEN_ADDRESS: ("address", "the address"),
    _engine.SEEN_DURATION: ("variable-time", "how long it takes"),
    _engine.SEEN_CONDITION: ("variable-time", "whether it runs, and a chip skips it in one cycle"),
}
_CONDITIONAL = (_engine.SEEN_BRANCH, _engine.SEEN_CONDITION)
_NOUNS = {"branch": "branch", "address": "address", "variable-time": "variable-time instruction"}
_LIBRARY = re.compile(r"masklab/firmware/src/harness/|/(libgcc|compiler_rt|newlib)\b|/ziglang/")
_BUFFERS = {"ad": "associated data", "random": "random bytes"}


def _explore(bench: Simulator, request: Request, operation: Operation, seed: int) -> Exploration:
    """A plan leaves only the key, or only the rest, to vary."""
    plan, names = request.chosen_plan, list(widths(bench.image.layout, operation))
    secret = {KEY_PLAN: names[:1], INPUT_PLAN: names[1:]}.get(plan or "", names)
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
    description = (
        f"the {' and the '.join(_BUFFERS.get(n, n) for n in names) or 'secret'} can decide {decided}"
    )
    instruction = program.instruction(site.address)
    by_comparison = site.seen in _CONDITIONAL and program.if_then_state(site.address)
    places = [
        *map(program.instruction, (witness.compared if by_comparison else site.address, *witness.callers))
    ]
    own = next((at for at in places if at.file and not _LIBRARY.search(at.file)), places[0])
    if own is not places[0]:
        description += f", inside {subject.image.parsed.function_at(site.address) or 'a library routine'}"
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


def _notes(program: Program, explorations: list[Exploration], kinds: Counter[str]) -> Iterator[str]:
    def listed(addresses: Iterable[int]) -> str:
        places = list(dict.fromkeys(program.instruction(address).place for address in sorted(addresses)))
        return ", ".join(places[:3]) + f" and {len(places) - 3} more" * (len(places) > 3)

    if list(kinds) == ["address"]:
        yield "Addresses change the time only where there is a cache, as before the flash of an STM32F4."
    if unproved := {site.address for one in explorations for site in one.unproved - one.found.keys()}:
        yield f"A secret may decide what happens at {listed(unproved)}, which ran too often to examine."
    if one_sided := {address for one in explorations for address in one.one_sided}:
        yield f"A public value took the branch at {listed(one_sided)} one way only. The other is unchecked."
        yield "--key and --fixed add an input of your own, such as one with a right tag."
    if outside := {site.address for one in explorations for site in one.outside.keys() - one.found.keys()}:
        yield f"Outside the window, a secret decides what happens at {listed(outside)}."
    if products := {address for one in explorations for address in one.products}:
        yield f"The long multiply at {listed(products)} would vary on a Cortex-M3; see --platform."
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
    kinds = Counter(finding.kind for finding in findings)
    runs = tuple(
        ExactRun(name_of(image, one.subject.operation), one.paths, tuple(one.cycles)) for one in explorations
    )
    subject = f"{image.title} on a simulated {image.platform.name}"
    leak = True if findings else None if any(one.unproved for one in explorations) else False
    if leak:
        what = " and ".join(counted(count, _NOUNS[kind]) for kind, count in kinds.items())
        summary = f"Not constant time: in {subject}, a secret decides {what}."
    elif leak is None:
        summary = f"Inconclusive: {subject} has branches or addresses that could not be examined."
    else:
        varied = {KEY_PLAN: "key", INPUT_PLAN: "input"}.get(request.chosen_plan or "", "key or input")
        summary = f"Constant time: in {subject}, no {varied} decides a branch, an address or a cycle count"
        public = any(one.paths > 1 or one.one_sided for one in explorations)
        summary += ", except through public values." if public else "."
    notes = tuple(_notes(program, explorations, kinds))
    return DudectResult(
        leak, summary, "sim", image.title, "modelled cycles", seed, tuple(findings), runs, notes
    )
