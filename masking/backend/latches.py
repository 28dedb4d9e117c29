"""The scheduler's picture of the processor's hidden state, and the instructions that clear it."""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

from ...core.isa.processor import Port
from .hazards import PUBLIC, UNKNOWN, Hazards

#: The values in the operand latches A and B, under each of the disputed rules.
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
        """At the start of a stage: all public if `known`, and otherwise whatever an earlier stage left."""
        if known:
            return cls(((PUBLIC, PUBLIC),) * rules)
        # A and B get different numbers, since they may hold the two shares of one word.
        operands = ((UNKNOWN, UNKNOWN - 1),) * rules
        return cls(operands, result=UNKNOWN, shifter=UNKNOWN, loaded=UNKNOWN, stored=UNKNOWN, bus=UNKNOWN)

    def cleared(self) -> "Latches":
        """After a rotating XOR of a public register with itself."""
        operands = ((PUBLIC, PUBLIC),) * len(self.operands)
        return Latches(operands, loaded=self.loaded, stored=self.stored, bus=self.bus)


class Prediction(NamedTuple):
    """What one instruction would do to the latches."""

    latches: Latches
    #: Whether it would leak in the operands, the ALU or its destination. A dummy ALU instruction cures that.
    data_path_leaks: bool
    #: Whether it would leak on a bus or in memory. A dummy load or store cures that.
    memory_path_leaks: bool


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
        *,
        first: int,
        second: int,
        data_register: int,
        memory_word: int,
    ) -> tuple[Operands, bool]:
        """The operand latches after an instruction, and whether their transitions are harmless."""
        key = old, form, first, second, data_register, memory_word
        if (answer := self._known.get(key)) is None:
            values = {
                Port.RN: first,
                Port.RM: second,
                Port.RD: data_register,
                Port.MEMORY: memory_word,
                Port.PUBLIC: PUBLIC,
                Port.RA: PUBLIC,
            }
            # A latch that the instruction does not drive keeps its value.
            new = tuple(
                (values.get(port_a, old_a), values.get(port_b, old_b))
                for (old_a, old_b), (port_a, port_b) in zip(old, ports, strict=True)
            )
            harmless = all(self._allows(before, after) for before, after in set(zip(old, new, strict=True)))
            answer = self._known[key] = new, harmless
        return answer

    def _allows(self, old: tuple[int, int], new: tuple[int, int]) -> bool:
        if not (self._harmless(old[0], new[0]) and self._harmless(old[1], new[1])):
            return False
        return not self._strict or all(
            self._harmless(*some) for count in (2, 3, 4) for some in combinations((*old, *new), count)
        )
