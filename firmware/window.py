"""Which part of the firmware's work is recorded."""

import re
from dataclasses import dataclass

from ..core.errors import MasklabError
from ..core.parsing import find_name

#: In the order of the harness's SPAN_ constants: the calls during which the trigger is high.
SPANS = ("cipher", "key-schedule", "all")


@dataclass(frozen=True)
class Window:
    """The part of the firmware's work that is recorded.

    Attributes:
        span: One of `SPANS`.
        rounds: Within the span `cipher`, the first and last round of the first call, from 1. None is all.
        functions: The names of the functions whose calls are recorded, if it is only those.
    """

    span: str = "cipher"
    rounds: tuple[int, int] | None = None
    functions: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.functions:
            return f"function:{','.join(self.functions)}"
        return f"rounds:{self.rounds[0]}-{self.rounds[1]}" if self.rounds else self.span

    @classmethod
    def parse(cls, text: str, rounds: int | None) -> "Window":
        """Read a window for a cipher of that many rounds, or with None for a user's code."""
        if named := re.fullmatch(r"functions?[: ](.*)", text.strip(), re.IGNORECASE):
            if not (functions := tuple(dict.fromkeys(named[1].replace(",", " ").split()))):
                raise MasklabError("the window function:NAME needs the name of a function")
            return cls("all", functions=functions)
        span = find_name(text, SPANS)
        match = re.fullmatch(r"rounds?[: ] *([0-9]{1,6})(?: *[-\u2013] *([0-9]{1,6}))?", text.strip().lower())
        if not span and not match:
            raise MasklabError(
                f"unknown window {text!r}; choose from {', '.join(SPANS)}, rounds:A-B or function:NAME"
            )
        if rounds is None and span not in ("cipher", "all"):
            raise MasklabError(
                f"the window {text} is for built-in ciphers; "
                "in your own code use function:NAME, or MASKLAB_BEGIN and MASKLAB_END"
            )
        if not match or rounds is None:
            return cls(span or "cipher")
        first = int(match[1])
        last = int(match[2] or match[1])
        if not 1 <= first <= last <= rounds:
            raise MasklabError(f"the window {text} must run upwards within rounds 1 to {rounds}")
        return cls("cipher", (first, last))
