"""What the findings of all checks share: their causes, and which of them are one fault."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from .traces.source import CodeLocation


def places_as_json(places: Iterable[tuple[str, int]]) -> list[dict[str, Any]]:
    return [{"file": file, "line": line} for file, line in places]


def location_as_json(location: CodeLocation) -> dict[str, Any]:
    return {
        "address": location.address,
        "instruction": location.text,
        "file": location.file,
        "line": location.line,
        "function": location.function,
        "source": location.source,
        "call_sites": places_as_json(location.call_sites),
    }


@dataclass(frozen=True)
class Cause:
    """One way in which one instruction leaks.

    Attributes:
        effect: The name of the leakage effect, such as `operand-b`, or the kind of a finding about timing.
            It is `sum` where the effects were not told apart, and `pair` in a bivariate test.
        instruction: The instruction, with its `address`, `text`, `file`, `line`, `function`, `source` and
            `call_sites`.
        previous: The earlier instruction, which left the old value of a transition or made the first
            sample of a pair. It is None if there is none, or it is not known.
    """

    effect: str
    instruction: CodeLocation
    previous: CodeLocation | None = None

    def to_dict(self) -> dict[str, Any]:
        """The cause as JSON values."""
        previous = self.previous and location_as_json(self.previous)
        return {"effect": self.effect, **location_as_json(self.instruction), "previous": previous}


def fault_of(instruction: CodeLocation) -> Hashable:
    """What is the same for all copies of a line in a macro or an inlined function, and otherwise unique."""
    return (instruction.file, instruction.line) if instruction.call_sites else instruction.address


def call_sites_of(instructions: Iterable[CodeLocation]) -> tuple[tuple[str, int], ...]:
    """The lines that use the macro or the inlined function in which these instructions lie, in order."""
    return tuple(sorted({site for instruction in instructions for site in instruction.call_sites[:1]}))
