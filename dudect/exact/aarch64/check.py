"""The exact check for AArch64: no secret may decide a branch, an address or the operands of a division."""

from collections.abc import Iterator

from ....capture.emulator.aarch64_cpu import TooLong, listing_of
from ....capture.inputs.calls import Calls, Operation
from ....capture.inputs.seeds import Stream, generator
from ....core.traces.source import Progress
from ...request import INPUT_PLAN, SOURCES, Request, name_of
from ...results import DudectResult, TimingFinding
from ...runs import ExactRun
from ..conclusion import Conclusion
from ..first_inputs import first_values
from ..messages import DECIDED, blame
from .paths import Comparison, Site, Witness
from .symbolic import a64_device
from .trial import Subject, Trial


def _inputs(request: Request, operation: Operation, seed: int) -> Iterator[Calls]:
    image, plan, random = request.image, request.chosen_plan, generator(seed, Stream.DATA)
    secret = request.secrets(operation)
    values = first_values(image, operation, request.constants(operation, plan or INPUT_PLAN), secret, random)
    calls, count = Calls.split_into_shares(values, image.layout, random), len(values["input"])
    # The user's own values are last, and two random rows are the likeliest to differ.
    return (calls[row : row + 1] for row in (0, count - 2, count - 1, *range(1, count - 2)))


def _observed(subject: Subject, site: Site, trial: Trial, index: int) -> str:
    if site.kind == "address":
        return f"{trial.accessed[index]:#010x}"
    if site.kind == "variable-time":
        return " / ".join(map(hex, trial.operands[index]))
    following = int(trial.addresses[index + 1])
    if subject.listing.text(site.address).startswith(("br", "blr", "ret")):
        return f"to {following:#010x}"
    return "not taken" if following == site.address + 4 else "taken"


def _finding(subject: Subject, site: Site, witness: Witness) -> TimingFinding:
    """The line is the caller's for a library routine."""
    names = tuple(name for bit, name in enumerate(SOURCES) if witness.decision.label >> bit & 1)
    places = [*map(subject.listing.instruction, (site.address, *witness.decision.callers))]
    description, own = blame(subject.image, site.address, places, names, DECIDED[site.kind])
    return TimingFinding(
        site.kind,
        description,
        name_of(subject.image, subject.operation),
        tuple(trial.describe("random" in names) for trial in witness.trials),
        tuple(_observed(subject, site, trial, witness.step) for trial in witness.trials),
        names,
        site.address,
        places[0].text,
        own.file,
        own.line,
    )


def check_on_emulator(request: Request, seed: int, progress: Progress | None) -> DudectResult:
    image, operations, runs = request.image, request.operations(), list[ExactRun]()
    conclusion = Conclusion(request, listing_of(image).instruction)
    for done, operation in enumerate(operations):
        if progress:
            progress(done, len(operations))
        comparison, too_long = Comparison(Subject(image, operation, request.secrets(operation))), None
        try:
            comparison.explore(_inputs(request, operation, seed))
        except TooLong as error:  # its beginning may still show a leak
            too_long = error
        conclusion.add([_finding(comparison.subject, *found) for found in comparison.found.items()])
        paths = comparison.paths
        if not conclusion.findings and (too_long or not comparison.is_plain):
            device = a64_device(image, operation, request.unvaried(operation))
            paths = max(paths, conclusion.settle(operation, device, bool(too_long)).paths)
        if too_long and not conclusion.findings:
            raise too_long
        runs.append(ExactRun(name_of(image, operation), paths, (), tuple(comparison.lengths)))
    conclusion.require_a_window(length for run in runs for length in run.instructions)
    subject = f"{image.title} on an emulated {image.platform.name}"
    summary = conclusion.summary(subject, "a branch, an address or a division")
    findings, notes = tuple(conclusion.findings), list(conclusion.notes())
    if {finding.kind for finding in findings} == {"address"}:
        notes.insert(
            0, "Addresses change the time through the data cache, which the emulator does not model."
        )
    return DudectResult(
        conclusion.leak,
        summary,
        "sim",
        image.title,
        "instructions",
        seed,
        findings,
        tuple(runs),
        tuple(notes),
    )
