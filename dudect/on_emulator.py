"""The exact check for AArch64: no secret may decide a branch, an address or the operands of a division."""

from collections.abc import Iterable, Iterator

from ..capture.emulated_core import listing_of
from ..capture.operation import Calls, Operation
from ..capture.seeds import Stream, generator
from ..core.errors import MasklabError
from ..core.source import Progress
from .comparison import Comparison, Site, Witness
from .request import INPUT_PLAN, SOURCES, Request, name_of
from .results import DudectResult, ExactRun, TimingFinding, counted
from .samples import first_values
from .trials import Subject, Trial
from .wording import DECIDED, blame, listed, not_constant, unchecked_notes, varied


def _explore(request: Request, operation: Operation, seed: int) -> Comparison:
    image, plan, random = request.image, request.chosen_plan, generator(seed, Stream.DATA)
    secret = request.secrets(operation)
    values = first_values(image, operation, request.constants(operation, plan or INPUT_PLAN), secret, random)
    calls, count = Calls.protect(values, image.layout, random), len(values["input"])
    comparison = Comparison(Subject(image, operation, secret))
    # The user's own values are last, and two random rows are the likeliest to differ.
    comparison.explore(calls[row : row + 1] for row in (0, count - 2, count - 1, *range(1, count - 2)))
    if not max(comparison.lengths):
        raise MasklabError("the window is empty: no instruction runs between MASKLAB_BEGIN and MASKLAB_END")
    return comparison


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


def _notes(comparisons: list[Comparison], found: dict[Site, TimingFinding]) -> Iterator[str]:
    listing = listing_of(comparisons[0].subject.image)

    def places(addresses: Iterable[int]) -> str:
        return listed(map(listing.instruction, addresses))

    if {site.kind for site in found} == {"address"}:
        yield "Addresses change the time through the data cache, which the emulator does not model."
    if unshown := {site.address for one in comparisons for site in one.unshown - found.keys()}:
        yield f"A secret may decide what happens at {places(unshown)}, though the inputs tried agree."
        yield "--key and --fixed add an input of your own. If it is no secret, see MASKLAB_PUBLIC."
    if unknown := {address for one in comparisons for address in one.unknown}:
        yield f"Secrets cannot be tracked through {listing.describe(min(unknown))}."
    yield from unchecked_notes(
        places(address for one in comparisons for address in one.one_sided),
        places(site.address for one in comparisons for site in one.outside - found.keys()),
    )
    if picked := {at for one in comparisons for at, kind in one.public - one.suspects if kind == "address"}:
        yield f"A public value picks the address at {places(picked)}. Secrets were tracked for one choice."
    if not found and not all(one.complete for one in comparisons):
        yield "The budget ran out before all the usual inputs were tried."


def _verdict(
    request: Request, comparisons: list[Comparison], findings: list[TimingFinding]
) -> tuple[bool | None, str]:
    subject = f"{request.image.title} on an emulated {request.image.platform.name}"
    tried = counted(sum(len(one.lengths) for one in comparisons), "input")
    if findings:
        return True, not_constant(subject, findings)
    if any(one.unshown or one.unknown for one in comparisons):
        return None, f"Inconclusive: {subject} ran alike on the {tried} tried, but may not on others."
    scope = f" for the {tried} tried" * any(one.steered for one in comparisons)
    exception = ", except through public values" * any(one.public for one in comparisons)
    decided = "a branch, an address or a division"
    return False, f"Constant time{scope}: in {subject}, no {varied(request)} decides {decided}{exception}."


def check_on_emulator(request: Request, seed: int, progress: Progress | None) -> DudectResult:
    image, operations, comparisons = request.image, request.operations(), list[Comparison]()
    found: dict[Site, TimingFinding] = {}
    for done, operation in enumerate(operations):
        if progress:
            progress(done, len(operations))
        comparisons.append(one := _explore(request, operation, seed))
        found |= {
            site: _finding(one.subject, site, one.found[site]) for site in one.found if site not in found
        }
    findings = sorted(found.values(), key=lambda finding: finding.kind == "address")
    leak, summary = _verdict(request, comparisons, findings)
    runs = tuple(
        ExactRun(name_of(image, one.subject.operation), one.paths, (), tuple(one.lengths))
        for one in comparisons
    )
    notes = tuple(_notes(comparisons, found))
    return DudectResult(leak, summary, "sim", image.title, "instructions", seed, tuple(findings), runs, notes)
