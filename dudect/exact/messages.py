"""What the exact checks say of their findings, alike for the simulator and the emulator."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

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


def blame(
    image: Image, address: int, places: Sequence[CodeLocation], secrets: Sequence[str], decided: str
) -> tuple[str, CodeLocation]:
    """The description, and the first of `places`, from the site out to its callers, that is in no library."""
    named = " and the ".join(_BUFFERS.get(name, name) for name in secrets) or "secret"
    description = f"the {named} can decide {decided}"
    own = next((at for at in places if at.file and not _LIBRARY.search(at.file)), places[0])
    if own is not places[0]:
        description += f", inside {image.parsed.function_at(address) or 'a library routine'}"
    return description, own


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
    return {KEY_PLAN: "key", INPUT_PLAN: "input"}.get(request.chosen_plan or "", "key or input")
