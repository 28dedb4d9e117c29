"""The scheduler's picture of the processor's hidden state, under the effects that it hardens against."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import NamedTuple, TypeAlias

from ...core.isa.processor import Port
from ...core.leakage.effects import Effect, Signal
from ...core.leakage.wiring import taps_of
from .hazards import PUBLIC, UNKNOWN, Hazards

#: The values in the operand latches A and B, under each of the disputed rules.
Operands: TypeAlias = tuple[tuple[int, int], ...]
#: A signal, the value that it carries, and the one that this replaces.
Given: TypeAlias = tuple[Signal, int, int]
#: In place of a register: any may be meant, since an earlier stage decided it.
ANY_REGISTER = -1
_OPERAND_SIGNALS = frozenset({Signal.OPERAND_A, Signal.OPERAND_B})
_NO_LEAKS: frozenset[Signal] = frozenset()


class Latches(NamedTuple):
    """The value in each latch, and what else decides what the next instruction leaks."""

    operands: Operands
    #: The other latches, by each effect's place in the model. For the flags it is the word that set N and Z.
    held: tuple[int, ...]
    #: A word whose top bit is the carry flag.
    carry: int = PUBLIC
    #: The register that the last instruction wrote, and its old value, which the decoder still finds.
    stale: tuple[int | None, int] = (None, PUBLIC)
    last_stored: int | None = None


class Prediction(NamedTuple):
    """What one instruction would do to the latches."""

    latches: Latches
    #: For each effect that would leak, the signals that overwrite its older value. A clear must give one.
    leaks: frozenset[Signal]


class Transitions:
    """Applies a model's effects to the signals of an instruction."""

    def __init__(self, hazards: Hazards, effects: tuple[Effect, ...]) -> None:
        self._harmless: Callable[..., bool] = hazards.harmless
        self._effects = effects
        self._crosses_ports = any(effect.operands for effect in effects)
        # One word alone is sound, and the operand latches differ from rule to rule, so `drive` has them.
        self._taps = {
            signal: tuple(
                (place, bool(effect.holds), shows, holds, effect.holds or effect.shows)
                for place, effect, shows, holds in taps
                if not effect.rotation and not effect.holds & _OPERAND_SIGNALS
            )
            for signal, taps in taps_of(effects).items()
        }
        self._known: dict[tuple[object, ...], tuple[Operands, bool, tuple[int, ...]]] = {}

    def wants(self, signal: Signal) -> bool:
        return bool(self._taps[signal])

    def initial(self, rules: int, known: bool) -> Latches:
        """At the start of a stage: all public if `known`, and otherwise whatever an earlier stage left."""
        if known:
            return Latches(((PUBLIC, PUBLIC),) * rules, (PUBLIC,) * len(self._effects))
        # A and B get different numbers, since they may hold the two shares of one word. So does a stale read.
        return Latches(
            ((UNKNOWN, UNKNOWN - 1),) * rules,
            (UNKNOWN,) * len(self._effects),
            carry=UNKNOWN,
            stale=(ANY_REGISTER, UNKNOWN - 1),
            last_stored=ANY_REGISTER,
        )

    def may_meet(self, old: int, new: int) -> bool:
        return old == PUBLIC or new == PUBLIC or self._harmless(old, new)

    def emit(
        self, latched: Sequence[int], signals: Iterable[Given]
    ) -> tuple[tuple[int, ...], frozenset[Signal]]:
        """The latches after these signals, and what `Prediction.leaks` has for them."""
        held, leaks = list(latched), _NO_LEAKS
        for signal, new, replaced in signals:
            for place, has_latch, shows, holds, cures in self._taps[signal]:
                if shows and new != PUBLIC:
                    old = held[place] if has_latch else replaced
                    if old != PUBLIC and not self._harmless(old, new):
                        leaks |= cures
                if holds:
                    held[place] = new
        return tuple(held), leaks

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
    ) -> tuple[Operands, bool, tuple[int, ...]]:
        """The operand latches after an instruction, whether that is harmless, and what any rule puts on B."""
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
            on_b = tuple(sorted({values.get(port_b, PUBLIC) for _, port_b in ports} - {PUBLIC}))
            answer = self._known[key] = new, harmless, on_b
        return answer

    def _allows(self, old: tuple[int, int], new: tuple[int, int]) -> bool:
        if not (self.may_meet(old[0], new[0]) and self.may_meet(old[1], new[1])):
            return False
        return not self._crosses_ports or all(
            self._harmless(*some) for count in (2, 3, 4) for some in combinations((*old, *new), count)
        )
