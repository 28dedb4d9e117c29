"""The verifier's questions, asked of whole words: by the word rule, by enumeration, and on a sample."""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from ..algebra import INPUTS, WITNESSES
from .checks import Failure
from .cones import MAX_CONE, Cone, ConeTooLarge, Uses
from .enumeration import (
    CONFIRMING_DRAWS,
    MAX_POINTS,
    Compiled,
    Program,
    any_difference,
    compiled,
    difference_among,
    is_free_of_masks,
    row_values,
)
from .terms import MASKS, Term

#: What one check of all paths may spend, in operations on one number. They take about a nanosecond each.
_EFFORT = 40 * 10**9
#: A visit to a term of a cone costs as much as this many, and counting the bits of a number as this many.
_VISIT, _COUNTING = 4000, 30
#: A table of no more points than this is enumerated before anything else is tried.
_FEW_POINTS = 1 << 16
#: The bits of a word are also taken one by one, if its cone has no more terms than this.
_SMALL_CONE = 300


class Effort:
    """The work that is left for these checks. It is counted, not timed, so every machine gives one answer."""

    def __init__(self) -> None:
        self.left = _EFFORT
        self._paid: set[tuple[Program, bool]] = set()

    def cone(self, roots: Uses, simplify: bool = True) -> Cone | None:
        if self.left <= 0:
            return None
        try:
            cone = Cone(roots, simplify=simplify)
        except ConeTooLarge:
            self.left -= _VISIT * MAX_CONE
            return None
        self.left -= _VISIT * cone.work
        return cone

    def pay(self, program: Program, points: int) -> bool:
        """Whether there is enough left to run a program on so many points. If so, that is spent."""
        cost = points * (len(program.steps) + _COUNTING)
        if cost > self.left:
            return False
        self.left -= cost
        return True

    def may_enumerate(self, program: Program, is_whole: bool) -> bool:
        """A program that has been enumerated costs nothing more."""
        if (program, is_whole) not in self._paid:
            if not (
                program.points <= MAX_POINTS and program.has_few_masks and self.pay(program, program.points)
            ):
                return False
            self._paid.add((program, is_whole))
        return True

    def has_enumerated(self, program: Program, is_whole: bool) -> bool:
        return (program, is_whole) in self._paid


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
        if self._unproved.only_leftovers or not self._compiled:
            return self._unproved
        program = self._compiled.program
        if program.points <= _FEW_POINTS or self._effort.has_enumerated(program, self._is_whole):
            return self._enumerated(self._compiled)
        return self._unproved

    def thoroughly(self) -> Failure | None:
        failure = self.quickly()
        if failure is None or failure.is_settled or not self._cone:
            return failure
        if self._compiled and (shown := self._on_witnesses(self._compiled)):
            return shown
        if not self._is_whole and self._bits.bit_count() > 1 and len(self._cone.used) <= _SMALL_CONE:
            bits = (1 << bit for bit in range(32) if (self._bits >> bit) & 1)
            checks = [WordCheck(self._effort, self._word, bit, is_whole=False) for bit in bits]
            if not any(check.quickly() for check in checks):
                return None
        return self._enumerated(self._compiled) if self._compiled else failure

    def _enumerated(self, found: Compiled) -> Failure | None:
        if not self._effort.may_enumerate(found.program, self._is_whole):
            return self._unproved
        if (difference := any_difference(found.program, self._is_whole)) is None:
            return None
        if shown := self._on_witnesses(found):
            return shown
        # The leak is one of rare secrets. It is shown with those, unless it needs other public words too.
        rows = [row_values(found.program, row) for row in difference.rows]
        examples = [
            term.detail[0] & domain.bits
            for term, domain in zip(found.publics, found.program.publics, strict=True)
        ]
        if self._unproved.leftovers or rows[0][: len(examples)] != examples:
            return self._unproved._replace(what=difference.event)
        secrets = tuple(dict(zip(found.secrets, row[len(examples) :], strict=True)) for row in rows)
        return Failure(difference.event, (0, 0), difference.probabilities, secrets=secrets)

    def _on_witnesses(self, found: Compiled) -> Failure | None:
        """A counterexample among the witnesses, if one is found."""
        program = found.program
        points = min(WITNESSES * program.columns, 16 * CONFIRMING_DRAWS)
        if self._unproved.leftovers or not self._effort.pay(program, points):
            return None
        values = [*([term.detail[0]] * WITNESSES for term in found.publics)]
        values += (term.detail.witnesses for term in found.secrets)
        domains = (*program.publics, *program.secrets)
        rows = [
            np.array(row, np.uint32) & np.uint32(domain.bits)
            for row, domain in zip(values, domains, strict=True)
        ]
        if difference := difference_among(program, rows, self._is_whole):
            return Failure(
                difference.event, difference.rows, difference.probabilities, samples=difference.samples
            )
        return None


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
    if not (found := compiled(cone)):
        return False
    program = found.program
    is_small = program.points <= MAX_POINTS and program.has_few_masks
    return is_small and effort.pay(program, program.points) and is_free_of_masks(program)
