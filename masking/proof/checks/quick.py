"""The quick prover in ../src/, which settles most harmless words of sound code.

It never refutes anything. Where it shows nothing, by_bits.py asks the same question more closely.
"""

from array import array
from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from functools import cached_property

import numpy as np

from ..._prover import ask, cuts, new_prover
from ...circuit import ONES
from ..expressions.terms import IDENTITY, Term

#: By their numbers in prover.h, where a public word counts as a secret.
_OPERATIONS = {"mask": 0, "secret": 1, "public": 1, "leftover": 1, "route": 2, "xor": 3, "and": 4}
_OTHER, _NO_INPUT = 5, -1


class _Question(IntEnum):
    IS_XOR_HARMLESS = 0
    ARE_WORDS_HARMLESS = 1
    UNIFORM_BITS = 2
    HOLDS_NO_MASK = 3


class QuickProver:
    """Answers for the terms of one path. Each answer is certain if it is true, and says nothing otherwise."""

    def __init__(self, terms: Sequence[Term], shares: int) -> None:
        self._terms, self._shares = list(terms), shares
        self._is_used = False

    @cached_property
    def _prover(self) -> object:
        rows, routes = [], {IDENTITY: 0}
        for term in self._terms:
            operation = _OPERATIONS[term.op] if term.is_bitwise else _OTHER
            route = routes.setdefault(term.detail, len(routes)) if term.op == "route" else 0
            inputs, constants = [_NO_INPUT, _NO_INPUT], [0, 0]
            for at, source in enumerate(term.inputs if term.is_bitwise else ()):
                inputs[at], constants[at] = source.born, source.constant
            facts = term.varying, term.constant, term.nonlinear, not term.shared
            rows.append((operation, *facts, route, *constants, *inputs, term.last_use))
        self._is_used = True
        return new_prover(
            np.array(rows, np.int64).astype(np.uint32), np.array(list(routes), np.int8), self._shares <= 2
        )

    @property
    def cuts(self) -> int:
        return cuts(self._prover) if self._is_used else 0

    def _ask(self, question: _Question, terms: Collection[Term], chosen: Collection[int]) -> int:
        made = self._terms
        for term in terms:
            if not (term.is_bitwise and 0 <= term.born < len(made) and made[term.born] is term):
                return 0
        if not terms:
            return 0
        return ask(self._prover, question, array("i", [term.born for term in terms]), array("I", chosen))

    def is_xor_harmless(self, terms: Collection[Term]) -> bool:
        """Whether each bit of the terms' XOR is 1 with a probability that no secret changes."""
        return bool(self._ask(_Question.IS_XOR_HARMLESS, terms, [ONES] * len(terms)))

    def are_harmless(self, chosen: Mapping[Term, int]) -> bool:
        """Whether the chosen bits of these words, all taken together, are independent of the secrets."""
        return bool(self._ask(_Question.ARE_WORDS_HARMLESS, chosen, chosen.values()))

    def uniform_bits(self, words: Collection[Term]) -> int:
        """At least how many bits of these words are jointly uniform, whatever the secrets are."""
        return self._ask(_Question.UNIFORM_BITS, words, [ONES] * len(words))

    def holds_no_mask(self, word: Term) -> bool:
        return bool(self._ask(_Question.HOLDS_NO_MASK, [word], [ONES]))
