"""The verifier's questions, asked of whole words: by the word rule, by enumeration, and on a sample."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from ....core.arrays import Array
from ...algebra import INPUTS, WITNESSES
from ..expressions.cones import Cone, Uses
from ..expressions.terms import MASKS, Term
from .by_bits import Failure
from .effort import Effort
from .enumeration import Question, difference_among, is_free_of_masks, points_compared, row_values
from .programs import Compiled, compiled

#: A table of no more points than this is enumerated before anything else is tried.
_FEW_POINTS = 1 << 16
#: The bits of a word are also taken one by one, if its cone has no more terms than this.
_SMALL_CONE = 300


def xor_of(terms: Collection[Term]) -> Term:
    """Their XOR, as a term that is no part of the computation."""
    total, *others = sorted(terms, key=lambda term: term.born)
    for term in others:
        born = max(total.born, term.born) + 1
        total = Term(
            "xor", (total, term), total.varying | term.varying, total.constant ^ term.constant, born=born
        )
    return total


def _origin(cone: Cone) -> frozenset[int]:
    leaves = cone.leaves("secret", "leftover")
    return frozenset(INPUTS if leaf.op == "secret" else leaf.detail[0] for leaf in leaves)


class WordCheck:
    """Does a word tell of a secret: in any one of the `bits` or, if `is_whole`, in all of them together?

    Each way to ask gives None if it does not, and otherwise a failure, which may be only unproved.
    """

    def __init__(self, effort: Effort, word: Term, bits: int, is_whole: bool) -> None:
        self._effort, self._word, self._bits, self._is_whole = effort, word, bits, is_whole
        self._cone = effort.cone([(word, bits)])
        what = "the word as a whole" if is_whole else f"bit {(bits & -bits).bit_length() - 1}"
        self._unproved = Failure(what, origin=_origin(self._cone)) if self._cone else Failure(what)

    @cached_property
    def _compiled(self) -> Compiled | None:
        return compiled(self._cone) if self._cone else None

    def quickly(self) -> Failure | None:
        """By the word rule, and by enumeration if that takes no time."""
        if not self._unproved.origin:
            return None
        if self._unproved.only_leftovers or not (found := self._compiled):
            return self._unproved
        question = Question(found.program, self._is_whole)
        if found.program.points <= _FEW_POINTS:
            self._effort.ask_now(question)
        return self._enumerated(found, question) if question in self._effort.answers else self._unproved

    def thoroughly(self) -> Failure | None:
        """The failure may only say that the answer is on its way."""
        failure = self.quickly()
        if failure is None or failure.is_settled or not self._cone:
            return failure
        if not self._is_whole and self._bits.bit_count() > 1 and len(self._cone.used) <= _SMALL_CONE:
            bits = (1 << bit for bit in range(32) if (self._bits >> bit) & 1)
            if not any(WordCheck(self._effort, self._word, bit, is_whole=False).quickly() for bit in bits):
                return None
        if not (found := self._compiled):
            return failure
        question = Question(found.program, self._is_whole)
        if question in self._effort.answers:
            return failure
        if self._effort.ask_later(question):
            return failure._replace(is_waiting=True)
        return self._on_witnesses(found, question) or failure

    def _enumerated(self, found: Compiled, question: Question) -> Failure | None:
        if (difference := self._effort.answers[question]) is None:
            return None
        # The table has every value of the public words, and a counterexample needs those of the path.
        rows = [row_values(found.program, row) for row in difference.rows]
        examples = [int(row[0]) for row in self._rows(found)[: len(found.publics)]]
        if shown := self._on_witnesses(found, question):
            return shown
        if self._unproved.leftovers or rows[0][: len(examples)] != examples:
            return self._unproved._replace(what=difference.event)
        secrets = tuple(dict(zip(found.secrets, row[len(examples) :], strict=True)) for row in rows)
        return Failure(
            difference.event, (0, 0), difference.probabilities, secrets=secrets, gaps=difference.gaps
        )

    @staticmethod
    def _rows(found: Compiled) -> list[Array]:
        """The values of each public word and secret on the witnesses. A leftover has none, and gets zeros."""
        values = [[term.detail[0]] * WITNESSES for term in found.publics]
        values += (
            term.detail.witnesses if term.op == "secret" else [0] * WITNESSES for term in found.secrets
        )
        domains = (*found.program.publics, *found.program.secrets)
        return [
            np.array(row, np.uint32) & np.uint32(domain.bits)
            for row, domain in zip(values, domains, strict=True)
        ]

    def _on_witnesses(self, found: Compiled, question: Question) -> Failure | None:
        """A counterexample among the witnesses, if one is found."""
        points = points_compared(question, WITNESSES)
        if self._unproved.leftovers or not self._effort.pay(points, 2 * len(found.program.steps)):
            return None
        if not (difference := difference_among(question, self._rows(found))):
            return None
        return Failure(
            difference.event,
            difference.rows,
            difference.probabilities,
            samples=difference.samples,
            gaps=difference.gaps,
        )


def are_harmless_together(effort: Effort, words: Uses) -> bool:
    """Whether the word rule shows these words, all taken together, to be independent of every secret."""
    cone = effort.cone(words)
    return cone is not None and not _origin(cone)


def is_known_to_hold_no_mask(effort: Effort, word: Term) -> bool:
    """Whether a word is a function of secrets and public words alone, as far as enumeration can tell."""
    if not (cone := effort.cone([(word, word.varying)], simplify=False)):
        return False
    if not cone.leaves(*MASKS):
        return True
    found = compiled(cone)
    return found is not None and effort.may_run(found.program) and is_free_of_masks(found.program)
