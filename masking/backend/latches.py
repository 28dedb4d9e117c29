"""The scheduler's picture of the processor's hidden state, and the instructions that clear it."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

from ...core.isa.processor import Port
from .hazards import PUBLIC, UNKNOWN, Hazards

Operands = tuple[tuple[int, int], ...]


class Latches(NamedTuple):
    """The value in each latch. `operands` has A and B under each of the disputed rules."""

    operands: Operands
    result: int = PUBLIC
    shifter: int = PUBLIC
    loaded: int = PUBLIC
    stored: int = PUBLIC
    bus: int = PUBLIC

    @classmethod
    def initial(cls, rules: int, known: bool) -> "Latches":
        if known:
            return cls(((PUBLIC, PUBLIC),) * rules)
        return cls(((UNKNOWN, UNKNOWN - 1),) * rules, *[UNKNOWN] * 5)

    def cleared(self) -> "Latches":
        """After a rotating XOR of a public register with itself."""
        return Latches(((PUBLIC, PUBLIC),) * len(self.operands), PUBLIC, PUBLIC, *self[3:])


class Transitions:
    """Applies the `pipeline` model to the operand latches, or with `strict` also their joint leakage."""

    def __init__(self, hazards: Hazards, strict: bool) -> None:
        self._harmless: Callable[..., bool] = hazards.harmless
        self._strict = strict
        self._known: dict[tuple[object, ...], tuple[Operands, bool]] = {}

    def drive(
        self,
        old: Operands,
        form: str,
        ports: tuple[tuple[Port, Port], ...],
        first: int,
        second: int,
        third: int,
        in_memory: int,
    ) -> tuple[Operands, bool]:
        """The latches after an instruction, and whether that is harmless. `third` is what `Port.RD` means."""
        key = old, form, first, second, third, in_memory
        if (answer := self._known.get(key)) is None:
            values = {Port.RN: first, Port.RM: second, Port.RD: third, Port.MEMORY: in_memory}
            values |= {Port.PUBLIC: PUBLIC, Port.RA: PUBLIC}
            new = tuple(
                (values.get(a, pair[0]), values.get(b, pair[1]))
                for pair, (a, b) in zip(old, ports, strict=True)
            )
            answer = self._known[key] = (
                new,
                all(self._allows(*pair) for pair in set(zip(old, new, strict=True))),
            )
        return answer

    def _allows(self, old: tuple[int, int], new: tuple[int, int]) -> bool:
        if not (self._harmless(old[0], new[0]) and self._harmless(old[1], new[1])):
            return False
        return not self._strict or all(
            self._harmless(*some) for count in (2, 3, 4) for some in combinations((*old, *new), count)
        )
