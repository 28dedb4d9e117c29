"""Telling whether two paths are alike but for the names of the random bits that they drew.

A loop that rejects a word and draws another is back where it was, with a new word in place of the old one.
All bits of the stream are uniform and independent, so it does not matter which of them a path uses. It does
matter what the path's facts say of those that are still in use. Facts about the others say nothing.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import takewhile

from .origins import origin_of, stream_bits, word_start
from .solving import Fact, Model, Solver
from .words import Expr, Shape, Variable, Word, Words

#: The solver is asked whether two conditions say the same only if neither has more expressions than this.
_SMALL_CONDITION = 200
_REMEMBERED_FACTS = 4096
#: A state may still hold words that were rejected before two paths parted. So many tries look for those.
_EARLIER_WORDS = 6
#: Comparing so many words costs about as much as an instruction.
_PAIRS_PER_INSTRUCTION = 10


@lru_cache(maxsize=_REMEMBERED_FACTS)
def _tested_bits(fact: Fact) -> tuple[int, ...]:
    """The bits of the stream that a fact may depend on, in order."""
    return tuple(sorted(stream_bits(fact.condition)))


def common_facts(first: Sequence[Fact], second: Sequence[Fact]) -> int:
    """How many facts two paths had when they parted."""
    return bisect_left(range(min(len(first), len(second))), True, key=lambda at: first[at] is not second[at])


class _Renaming:
    """A one-to-one map between the stream's bits on two paths. Those before `since` keep their names."""

    def __init__(self, since: int) -> None:
        self._since = since
        #: A bit before `since` that would have needed another name.
        self.earlier: int | None = None
        self.forward: dict[int, int] = {}
        self.backward: dict[int, int] = {}
        self._seen: set[tuple[Expr, Expr]] = set()

    def _maps(self, bit: int, other: int) -> bool:
        if min(bit, other) < self._since:
            if bit != other and min(bit, other) > 1:
                self.earlier = min(bit, other)
            return bit == other
        return self.forward.setdefault(bit, other) == other and self.backward.setdefault(other, bit) == bit

    def extends_to(self, pairs: Iterable[tuple[Word, Word]]) -> bool:
        """Whether it can be extended to turn the first word of each pair into the second."""
        pending = list(pairs)
        while pending:
            a, b = pending.pop()
            if isinstance(a, int) or isinstance(b, int):
                if a != b:
                    return False
                continue
            origin = a.origin or origin_of(a)
            if (a is b and origin.latest < self._since) or (a, b) in self._seen:
                continue
            self._seen.add((a, b))
            if origin.wiring and (wiring := origin_of(b).wiring):
                if not all(map(self._maps, origin.wiring, wiring)):
                    return False
            elif _label(a) == _label(b):
                pending += zip(a.operands, b.operands, strict=True)
            else:
                return False
        return True

    def equates(self, solver: Solver, first: Fact, second: Fact) -> bool:
        """Whether it can be extended so that two facts say the same, though a compiler worded them apart."""
        if self.extends_to([(first.condition, second.condition)]):
            return True
        self._seen.clear()  # not all of them were seen to be alike
        if max(first.size, second.size) > _SMALL_CONDITION:
            return False
        bits, others = _tested_bits(first), _tested_bits(second)
        new = [bit for bit in bits if bit >= self._since and bit not in self.forward]
        free = [bit for bit in others if bit >= self._since and bit not in self.backward]
        if len(new) != len(free) or not all(map(self._maps, new, free)):
            return False
        # One may test fewer bits than the other, as `r >> 30 < 3` and `r < 0xc0000000` do.
        renamed = {bit: self.forward.get(bit, bit) for bit in bits}
        numbers = {bit: at for at, bit in enumerate(dict.fromkeys([*renamed.values(), *others]))}
        a = _numbered(solver.words, first.condition, {bit: numbers[renamed[bit]] for bit in bits})
        b = _numbered(solver.words, second.condition, {bit: numbers[bit] for bit in others})
        return solver.find(solver.words.xor(a, b), (), Model(solver.words)) is None


def _numbered(words: Words, word: Word, numbers: Mapping[int, int]) -> Word:
    """A word with a numbered variable for each bit of the stream. Questions about it then repeat."""
    made: dict[Word, Word] = {}

    def wired(wiring: Sequence[int]) -> Word:
        result: Word = 0
        for at, bit in enumerate(wiring):
            source = (
                words.variable(Variable("bit", 0, numbers[bit]), Shape(0, 1, 1)) if bit in numbers else bit
            )
            result = words.bit_or(result, words.left(source, at))
        return result

    def of(word: Word) -> Word:
        origin = origin_of(word)
        if isinstance(word, int) or not origin.latest:
            return word
        if word not in made:
            made[word] = (
                wired(origin.wiring)
                if origin.wiring
                else words.with_operands(word, tuple(map(of, word.operands)))
            )
        return made[word]

    return of(word)


def _label(expression: Expr) -> tuple[object, ...]:
    shape = expression.value, expression.unknown, expression.secret
    return expression.op, len(expression.operands), expression.detail, shape


def _telling(facts: Sequence[Fact], in_use: Iterable[int], since: int) -> list[Fact]:
    """Those facts that say something of the bits in use, of earlier bits, or of anything but the stream."""
    bits = {fact: _tested_bits(fact) for fact in facts}
    telling = {fact for fact in facts if not fact.is_drawn or min(bits[fact], default=0) < since}
    used = set(in_use).union(*(bits[fact] for fact in telling))
    while linked := [fact for fact in facts if fact not in telling and not used.isdisjoint(bits[fact])]:
        telling.update(linked)
        used.update(*(bits[fact] for fact in linked))
    return [fact for fact in facts if fact in telling]


def stands_for(
    solver: Solver, first: Sequence[Fact], second: Sequence[Fact], pairs: Iterable[tuple[Word, Word]]
) -> bool:
    """Whether the first words of the pairs, on the first path, can be all that the second are on theirs.

    The paths are given by their facts. Under any given inputs, the words then have the same distribution.
    """
    common = common_facts(first, second)
    own = first[common:], second[common:]
    solver.budget.spend(len(own[0]) + len(own[1]))
    tested = (_tested_bits(fact) for fact in (*own[0], *own[1]) if fact.is_drawn)
    if not (since := min((bits[0] for bits in tested if bits), default=0)):
        return False
    pairs = list(pairs)
    for _ in range(_EARLIER_WORDS):
        renaming = _Renaming(since)
        solver.budget.spend(1 + len(pairs) // _PAIRS_PER_INSTRUCTION)
        if renaming.extends_to(pairs):
            break
        if renaming.earlier is None:
            return False
        since = word_start(renaming.earlier)
    else:
        return False
    recent = takewhile(lambda fact: fact.horizon is None or fact.horizon > since, reversed(first[:common]))
    shared = [fact for fact in recent if origin_of(fact.condition).latest >= since][::-1]
    facts = _telling([*shared, *own[0]], renaming.forward, since)
    others = _telling([*shared, *own[1]], renaming.backward, since)
    if any(origin_of(fact.condition).is_public for fact in {*own[0]} - {*facts}):
        return False  # a word that it rejected may rule out some public values
    return len(facts) == len(others) and all(
        renaming.equates(solver, *pair) for pair in zip(facts, others, strict=True)
    )
