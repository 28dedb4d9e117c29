"""Asking Z3 for an input that decides a branch, an address or a duration the other way.

Where the terms are too many or unknown, a word is left free but for its constant bits. That only adds
possibilities, so "impossible" is always true, while an input still has to be tried.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import z3

from ...capture._engine import TERMS
from ...core.arrays import Array

_KINDS = TERMS.split()
_LEAVES = ("OPAQUE", "CONSTANT", "INPUT")
#: How many terms Z3 gets for a quick question, and for a full one.
_NEARBY_TERMS = 40
_MOST_TERMS = 4000
#: The bits of a count of leading zeros that give the number of whole zero bytes.
_WHOLE_BYTES = 0x38
#: Z3's own measure of work, which unlike time gives the same answers on every machine. It is a few seconds.
_EFFORT = 12_000_000
#: Putting a question takes about as long as this much of that work.
_QUESTION_EFFORT = 100_000


class Undecided(Exception):
    """Z3 gave up."""


def _bits(word: Any, width: int) -> list[Any]:
    """A word's fields of `width` bits, lowest first."""
    return [z3.Extract(low + width - 1, low, word) for low in range(0, 32, width)]


def _truth(condition: Any, value: int) -> Any:
    """`value` where the condition holds, and otherwise 0."""
    return z3.If(condition, z3.BitVecVal(value, 32, condition.ctx), z3.BitVecVal(0, 32, condition.ctx))


def _leading_zeros(word: Any) -> Any:
    count = z3.BitVecVal(32, 32, word.ctx)
    for position, bit in enumerate(_bits(word, 1)):
        count = z3.If(bit == 1, z3.BitVecVal(31 - position, 32, word.ctx), count)
    return count


_RULES: dict[str, Callable[[Any, Any], Any]] = {
    "AND": lambda a, b: a & b,
    "BIC": lambda a, b: a & ~b,
    "ORR": lambda a, b: a | b,
    "ORN": lambda a, b: a | ~b,
    "EOR": lambda a, b: a ^ b,
    "ADD": lambda a, b: a + b,
    "SUB": lambda a, b: a - b,
    "MUL": lambda a, b: a * b,
    "LSL": lambda a, b: a << b,
    "LSR": z3.LShR,
    "ASR": lambda a, b: a >> b,
    "ROR": lambda a, b: z3.LShR(a, b & 31) | (a << (-b & 31)),
    "EQUAL": lambda a, b: _truth(a == b, -1),
    "REVERSE": lambda a, _: z3.Concat(_bits(a, 8)),
    "CLZ": lambda _, b: _leading_zeros(b),
    "RBIT": lambda _, b: z3.Concat(_bits(b, 1)),
    "HIGH": lambda a, b: z3.Extract(63, 32, z3.ZeroExt(32, a) * z3.ZeroExt(32, b)),
    "SIGNED_HIGH": lambda a, b: z3.Extract(63, 32, z3.SignExt(32, a) * z3.SignExt(32, b)),
    "QUOTIENT": lambda a, b: z3.UDiv(a, b) & _truth(b != 0, -1),
    "SIGNED_QUOTIENT": lambda a, b: (a / b) & _truth(b != 0, -1),
}


class TaintSolver:
    """Questions about the terms of one path. `limits` has the size and the bound of inputs, by address."""

    def __init__(self, terms: Array, limits: Mapping[int, tuple[int, int]] | None = None) -> None:
        self._terms = terms
        self._limits = limits or {}
        #: The ranges of the inputs behind the current question.
        self._ranges: list[Any] = []
        self._context = z3.Context()
        #: Z3's work on all questions so far.
        self.effort = 0
        self._questions = 0

    def _words(self, roots: Sequence[int], limit: int) -> dict[int, Any]:
        """The nearest `limit` terms behind the roots, the first root's first, as formulas."""
        inner, reached = set[int](), set[int]()
        for root in roots:
            waiting = deque([root])
            while waiting:
                if (number := waiting.popleft()) not in reached:
                    reached.add(number)
                    kind, a, b, _, _ = self._terms[number].item()
                    if _KINDS[kind] not in _LEAVES and len(inner) < limit:
                        inner.add(number)
                        waiting += (a, b)
        words: dict[int, Any] = {}
        self._ranges = []

        def word(number: int) -> Any:  # term 0 stands for many words
            return words[number] if number else z3.FreshConst(z3.BitVecSort(32, self._context), "free")

        for number in sorted(reached):
            kind, a, b, unknown, value = self._terms[number].item()
            if number in inner and _KINDS[kind] in _RULES:
                words[number] = _RULES[_KINDS[kind]](word(a), word(b))
            elif _KINDS[kind] == "CONSTANT":
                words[number] = z3.BitVecVal(value, 32, self._context)
            else:
                name = str(a) if _KINDS[kind] == "INPUT" else f"term {number}"
                words[number] = (z3.BitVec(name, 32, self._context) & unknown) | (value & ~unknown)
                if _KINDS[kind] == "INPUT":
                    self._ranges += self._ranges_of(words[number], a)
        return words

    def _ranges_of(self, word: Any, address: int) -> Iterator[Any]:
        for offset in range(4):
            size, bound = self._limits.get(address + offset, (0, 0))
            if 0 < size <= 4 - offset:
                yield z3.ULT(z3.Extract(8 * (offset + size) - 1, 8 * offset, word), bound)

    def _solve(self, conditions: Sequence[Any]) -> dict[int, int] | None:
        """Bytes of RAM, by address, that meet the conditions, or None if there are none."""
        solver = z3.SolverFor("QF_BV", ctx=self._context)
        solver.set("rlimit", _EFFORT)
        solver.add(*conditions, *self._ranges)
        answer = solver.check()
        self._questions += 1
        self.effort = solver.statistics().get_key_value("rlimit count") + self._questions * _QUESTION_EFFORT
        if answer == z3.unknown:
            raise Undecided
        if answer == z3.unsat:
            return None
        model = solver.model()
        inputs = (
            (int(free.name()), model[free].as_long()) for free in model.decls() if free.name().isdigit()
        )
        return {at + i: (value >> (8 * i)) & 0xFF for at, value in inputs for i in range(4)}

    def is_plainly_fixed(self, term: int) -> bool:
        """Whether the last few operations alone show that the term has one value, as in a bounds check."""
        if not term:
            return False
        differs = self._words([term], _NEARBY_TERMS)[term] != int(self._terms[term]["value"])
        try:
            return self._solve([differs]) is None
        except Undecided:
            return False

    def other_way(self, term: int, earlier: Sequence[int]) -> dict[int, int] | None:
        """Bytes of RAM, by address, that may change the term but not the `earlier` ones, or None."""
        kind, a, b, _, value = self._terms[term].item()
        earlier = [number for number in earlier if number]
        if not term:
            raise Undecided
        words = self._words([term, *earlier], _MOST_TERMS)
        kept = [words[number] == int(self._terms[number]["value"]) for number in earlier]
        if _KINDS[kind] != "DURATION":
            return self._solve([words[term] != value, *kept])
        # The rule for the cycles is a guess, so it proves nothing. Operands of other sizes are worth a try.
        sizes = [
            (
                (_leading_zeros(words[number]) ^ (32 - int(self._terms[number]["value"]).bit_length()))
                & _WHOLE_BYTES
            )
            != 0
            for number in (a, b)
        ]
        if (found := self._solve([z3.Or(sizes), *kept])) is None:
            raise Undecided
        return found
