"""From the signals that instructions give to the words that the leakage model exposes."""

from typing import NamedTuple

from ....core.leakage.effects import NARROW_READS, WIDE_READS, Effect, Signal
from ....core.leakage.wiring import taps_of
from ....core.symbolic.device import Step
from ..expressions.arithmetic import Arithmetic
from ..expressions.terms import Term, constant

#: It stands for any public word where that cannot matter.
PUBLIC = constant(0)
_READS = frozenset((*NARROW_READS, *WIDE_READS))


class Observation(NamedTuple):
    """One thing that the leakage model exposes.

    An instruction shows the XOR of `terms`. `previous` is the address of the one that left the old value.
    If it is one of the flags, `flag` is its letter. Z shows the XOR of whether each term is zero.

    `word` is the new value, unless that is public, a flag, or only one of several.
    """

    step: Step
    effect: Effect
    terms: frozenset[Term]
    previous: int | None
    word: Term | None
    flag: str = ""


class Held(NamedTuple):
    """What a register, a latch or a word of memory holds, and the address of the instruction that put it."""

    term: Term = PUBLIC
    writer: int | None = None


NOTHING = Held()


class Observer:
    """The model's latches, which hold terms. It collects `observations` from the signals of each `step`."""

    def __init__(self, effects: tuple[Effect, ...], terms: Arithmetic) -> None:
        self._terms = terms
        # In place of pairs of bits, the words that they lie in are checked as a whole.
        self._pairs = {signal: effect for effect in effects if effect.rotation for signal in effect.shows}
        self._taps = taps_of(tuple(effect for effect in effects if not effect.rotation))
        self._crossing = [effect for effect in effects if effect.operands]
        #: By the effect's place in the model, and by the flag's letter or the name of the operand rules.
        self._latches: dict[tuple[int, str], Held] = {}
        self._operands: dict[str, list[Held]] = {}
        self.observations: list[Observation] = []
        #: Those of whole words. Most are among the others too, but not where a latch already holds the word.
        self.whole_words: list[Observation] = []
        self.touched_a_share = False
        #: The two shares of the last value that was declared public.
        self.revealed: set[Term] = set()
        self.step: Step
        #: If it is set, the instruction applies only where this is 1.
        self.gate: Term | None = None

    def wants(self, signal: Signal) -> bool:
        return bool(self._taps[signal]) or signal in self._pairs

    def emit(
        self, signal: Signal, term: Term, replaced: Held = NOTHING, flag: str = "", rules: str = ""
    ) -> None:
        """Give a word to the effects that count or latch that signal. It takes the place of `replaced`.

        The flags come one by one. For Z, the word is one that is zero where the flag is set. Each set of
        `rules` has operand latches of its own.
        """
        is_read = signal in _READS
        self.touched_a_share |= bool(term.shared) and self.step.recorded and not is_read
        is_certain = self.gate is None or is_read or bool(flag)
        if signal in self._pairs and term.shared and self.step.recorded:
            word = term if is_certain else self._gated(PUBLIC, term, is_exact=True)[0]
            self.whole_words.append(Observation(self.step, self._pairs[signal], frozenset(), None, word))
        for place, effect, shows, holds in self._taps[signal]:
            latch = place, flag or rules if holds else ""
            old = self._latches.get(latch, NOTHING) if effect.holds else replaced
            if is_certain:
                new, exposed = term, (old, Held(term))
            else:
                new, change = self._gated(old.term, term, is_exact=not effect.holds)
                exposed = Held(change, old.writer if old.term.shared else None), NOTHING
            if shows and (exposed[0].term.shared or exposed[1].term.shared):
                self._observe(effect, exposed, None if flag else new, flag)
            if holds:
                self._latches[latch] = Held(new, self.step.address)

    def _gated(self, old: Term, term: Term, is_exact: bool) -> tuple[Term, Term]:
        """The new word and the bits that flip, given that the old one stays where the condition fails."""
        assert self.gate
        terms = self._terms
        if not (old.shared or is_exact):
            old = terms.some_public()
        change = terms.bit_and(terms.spread(self.gate), terms.xor(old, term))
        return terms.xor(old, change), change

    def drive_operands(self, rules: str, a: Term | None, b: Term | None) -> None:
        """Put terms on the operand latches A and B. With None, a latch keeps its value."""
        operands = self._operands.setdefault(rules, [NOTHING, NOTHING])
        old = list(operands)
        for at, (signal, term) in enumerate(((Signal.OPERAND_A, a), (Signal.OPERAND_B, b))):
            if term is not None:
                self.emit(signal, term, rules=rules)
                if self._crossing:
                    held = self._gated(old[at].term, term, is_exact=False)[0] if self.gate else term
                    operands[at] = Held(held, self.step.address)
        if a or b:
            ports = [*old, *(Held(held.term) for held in operands)]
            for effect in self._crossing:
                self._observe(effect, tuple(ports[index] for index in effect.operands), None)

    def _observe(self, effect: Effect, values: tuple[Held, ...], new: Term | None, flag: str = "") -> None:
        """Note that `effect` exposes the XOR of `values`."""
        if not self.step.recorded:
            return
        # Public terms tell nothing, and a term that occurs twice cancels.
        exposed: set[Term] = set()
        for value in values:
            if value.term.shared:
                exposed ^= {value.term}
        # The two shares of a value that is declared public may meet.
        if self.revealed <= exposed:
            exposed -= self.revealed
        if exposed:
            previous = next((held.writer for held in values if held.term in exposed and held.writer), None)
            word = new if new and new.shared else None
            self.observations.append(Observation(self.step, effect, frozenset(exposed), previous, word, flag))
