"""Arm's status flags as terms. Most are set and never read, so each is worked out only on demand."""

from collections.abc import Callable, Iterable
from functools import partial

from ..expressions.arithmetic import Arithmetic
from ..expressions.terms import Term, constant

#: The flags that each pair of condition codes reads.
_CONDITIONS = ("z", "c", "n", "v", "cz", "nv", "nvz", "")
#: The lowest bit and the width of each flag in the status register. g stands for the four GE bits.
_PLACES = {"n": (31, 1), "z": (30, 1), "c": (29, 1), "v": (28, 1), "q": (27, 1), "g": (16, 4)}


class Flags:
    """The flags, by their letters. While `gate` is set, a flag changes only where that is 1."""

    def __init__(self, terms: Arithmetic) -> None:
        self._terms = terms
        self._flags: dict[str, Callable[[], Term]] = dict.fromkeys(_PLACES, partial(constant, 0))
        self.gate: Term | None = None
        #: Those of N, Z, C and V that were set since they were last asked for.
        self._changed: dict[str, None] = {}
        #: The result from which Z was set, if it simply was.
        self._zero_of: Term | None = None

    def __getitem__(self, name: str) -> Term:
        term = self._flags[name]()
        self._flags[name] = lambda: term
        return term

    def set(self, name: str, make: Callable[[], Term]) -> None:
        """`make` gives the flag's term."""
        if name in "nzcv":
            self._changed[name] = None
        if name == "z":
            self._zero_of = None
        if self.gate is None:
            self._flags[name] = make
        else:
            chosen = self._terms.choose(self.gate, make(), self[name])
            self._flags[name] = lambda: chosen

    def set_sign_and_zero(self, result: Term) -> None:
        self.set("n", partial(self._terms.field, result, 31, 1))
        self.set("z", partial(self._terms.is_zero, result))
        self._zero_of = None if self.gate else result

    def take_changed(self) -> Iterable[str]:
        changed, self._changed = self._changed, {}
        return changed

    def zero_word(self) -> Term:
        """A word that is zero where Z is set."""
        return self._zero_of or self._terms.negation(self["z"])

    def holds(self, condition: int) -> Term:
        """1 where a condition holds. Its lowest bit inverts the test."""
        terms, names = self._terms, _CONDITIONS[condition // 2]
        test = terms.negation(terms.xor(self["n"], self["v"])) if "nv" in names else self[names[0]]
        if names in ("cz", "nvz"):
            test = terms.bit_and(test, terms.negation(self["z"]))
        return terms.xor(test, constant(condition & 1))

    def status(self) -> Term:
        word = constant(0)
        for name, (lowest, width) in _PLACES.items():
            word = self._terms.xor(word, self._terms.field(self[name], 0, width, to=lowest))
        return word

    def set_status(self, word: Term, names: Iterable[str]) -> None:
        for name in names:
            self.set(name, partial(self._terms.field, word, *_PLACES[name]))
