"""The exact check for AArch64: no secret may decide a branch, an address or the operands of a division."""

from collections.abc import Iterator
from dataclasses import replace

from ....capture.emulator.aarch64_cpu import TooLong, listing_of
from ....capture.inputs.calls import Calls, Operation
from ....capture.inputs.seeds import Stream, generator
from ....core.traces.source import Progress
from ...request import INPUT_PLAN, SOURCES, Request, name_of
from ...results import DudectResult, TimingFinding
from ...runs import ExactRun
from ..conclusion import Conclusion
from ..first_inputs import first_values
from ..messages import DECIDED, finding_at
from .paths import Comparison, EmulatedSite, EmulatedWitness
from .symbolic import a64_device
from .trial import Subject, Trial


def _inputs(request: Request, operation: Operation, seed: int) -> Iterator[Calls]:
    image, plan = request.image, request.chosen_plan
    random = generator(seed, Stream.DATA)
    secret = request.varied(operation)
    values = first_values(image, operation, request.constants(operation, plan or INPUT_PLAN), secret, random)
    calls = Calls.split_into_shares(values, image.layout, random)
    count = len(values["input"])
    # The user's own values are last, and two random rows are the likeliest to differ.
    return (calls[row : row + 1] for row in (0, count - 2, count - 1, *range(1, count - 2)))


def _observed(subject: Subject, site: EmulatedSite, trial: Trial, index: int) -> str:
    if site.kind == "address":
        return f"{trial.accessed[index]:#010x}"
    if site.kind == "variable-time":
        return " / ".join(map(hex, trial.operands[index]))
    following = int(trial.addresses[index + 1])
    if subject.listing.text(site.address).startswith(("br", "blr", "ret")):
        return f"to {following:#010x}"
    return "not taken" if following == site.address + 4 else "taken"


def _finding(subject: Subject, site: EmulatedSite, witness: EmulatedWitness) -> TimingFinding:
    """A site as a finding. The line is the caller's for a library routine."""
    names = tuple(name for bit, name in enumerate(SOURCES) if (witness.decision.label >> bit) & 1)
    places = [subject.listing.instruction(address) for address in (site.address, *witness.decision.callers)]
    return replace(
        finding_at(subject.image, site.kind, places, names, DECIDED[site.kind]),
        operation=name_of(subject.image, subject.operation),
        inputs=tuple(trial.describe("random" in names) for trial in witness.trials),
        observed=tuple(_observed(subject, site, trial, witness.step) for trial in witness.trials),
    )


def check_on_emulator(request: Request, seed: int, progress: Progress | None) -> DudectResult:
    """Compare inputs under Unicorn, then follow every path symbolically if the verdict is still open."""
    image = request.image
    operations = request.operations()
    runs: list[ExactRun] = []
    conclusion = Conclusion(request, listing_of(image).instruction)
    for done, operation in enumerate(operations):
        if progress:
            progress(done, len(operations))
        comparison = Comparison(Subject(image, operation, request.varied(operation)))
        too_long = None
        try:
            comparison.explore(_inputs(request, operation, seed))
        except TooLong as error:  # its beginning may still show a leak
            too_long = error
        conclusion.add([_finding(comparison.subject, *found) for found in comparison.found.items()])
        paths = comparison.paths
        if not conclusion.findings and (too_long or comparison.found or not comparison.is_plain):
            device = a64_device(image, operation, request.unvaried(operation))
            paths = max(paths, conclusion.settle(operation, device, is_endless=bool(too_long)).paths)
        if too_long and not conclusion.findings:
            raise too_long
        runs.append(
            ExactRun(name_of(image, operation), paths, cycles=(), instructions=tuple(comparison.lengths))
        )
    conclusion.require_a_window(length for run in runs for length in run.instructions)
    subject = f"{image.title} on an emulated {image.platform.name}"
    summary = conclusion.summary(subject, "a branch, an address or a division")
    findings = tuple(conclusion.findings)
    notes = list(conclusion.notes())
    if {finding.kind for finding in findings} == {"address"}:
        notes.insert(
            0, "Addresses change the time through the data cache, which the emulator does not model."
        )
    return DudectResult(
        conclusion.leak,
        summary,
        on="sim",
        title=image.title,
        unit="instructions",
        seed=seed,
        findings=findings,
        runs=tuple(runs),
        notes=tuple(notes),
        known=conclusion.known,
    )
