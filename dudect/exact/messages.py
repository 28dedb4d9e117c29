"""What the exact checks say of their findings, alike for the simulator and the emulator."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ...core.findings import Cause
from ...core.symbolic.device import RANDOM, STREAM
from ...core.text import counted
from ...core.traces.source import CodeLocation
from ...firmware import Image
from ..request import INPUT_PLAN, KEY_PLAN, Request
from ..results import TimingFinding

#: What a secret decides, for each kind of finding.
DECIDED = {"branch": "where it jumps", "address": "the address", "variable-time": "how long it takes"}
SKIPPED = "whether it runs, and a chip skips it in one cycle"
_NOUNS = {"branch": "branch", "address": "address", "variable-time": "variable-time instruction"}
_BUFFERS = {"ad": "associated data", "random": "random bytes"}
_NAMED_PLACES = 3
_LIBRARY = re.compile(r"masklab/firmware/src/harness/|/(libgcc|compiler_rt|newlib)\b|/ziglang/")


def cause_of(kind: str, places: Sequence[CodeLocation]) -> Cause:
    """`places` runs from a site out to its callers. In a library, the first of them outside it is blamed."""
    own = next((at for at in places if at.file and not _LIBRARY.search(at.file)), places[0])
    return Cause(kind, places[0], None if own is places[0] else own)


def finding_at(
    image: Image, kind: str, places: Sequence[CodeLocation], secrets: tuple[str, ...], decided: str
) -> TimingFinding:
    """A finding with no operation or inputs yet. `places` is as for `cause_of`."""
    cause = cause_of(kind, places)
    site, own = cause.instruction, cause.previous or cause.instruction
    names = {STREAM: "random stream"} | ({RANDOM: "random arguments"} if image.function else _BUFFERS)
    named = [f"the {names[name]}" if name in names else _named(image, name) for name in secrets]
    description = f"{' and '.join(named) or 'the secret'} can decide {decided}"
    if cause.previous:
        description += f", inside {image.parsed.function_at(site.address) or 'a library routine'}"
    return TimingFinding(
        kind=kind,
        description=description,
        operation="",
        depends_on=secrets,
        address=site.address,
        instruction=site.text,
        file=own.file,
        line=own.line,
        causes=(cause,),
    )


def _named(image: Image, name: str) -> str:
    return f"the argument {name}" if image.function else f"the {name}"


def listed(instructions: Iterable[CodeLocation]) -> str:
    """The first few places of these instructions, by address, and how many more there are."""
    places = list(dict.fromkeys(at.place for at in sorted(instructions, key=lambda at: at.address)))
    text = ", ".join(places[:_NAMED_PLACES])
    if len(places) > _NAMED_PLACES:
        text += f" and {len(places) - _NAMED_PLACES} more"
    return text


def not_constant(subject: str, findings: Iterable[TimingFinding]) -> str:
    """The summary of a check that has findings."""
    kinds = Counter(finding.kind for finding in findings)
    what = " and ".join(counted(count, _NOUNS[kind]) for kind, count in kinds.items())
    return f"Not constant time: in {subject}, a secret decides {what}."


def varied(request: Request) -> str:
    """What the check varied, in words."""
    if request.image.function:
        return "secret"
    return {KEY_PLAN: "key", INPUT_PLAN: "input"}.get(request.chosen_plan or "", "key or input")
