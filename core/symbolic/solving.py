"""Finding values of the variables under which conditions hold: by trying some, and then with Z3.

"Impossible" is always true. Where a formula is too large or too hard, the answer is "possible", with a
model that may be wrong. So whatever is claimed of a model is first confirmed by running it.
"""

import random
import zlib
from bisect import bisect_left
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from .words import KEPT, OPAQUE, STREAM, Expr, Variable, Word, Words, behind

if TYPE_CHECKING:
    from .formulas import Formulas, SolverAnswer

#: The random models that are tried before Z3 is asked.
_RANDOM_TRIES = 6
#: More are tried on a condition on the random stream, since a sampler asks the same of many words.
_STREAM_TRIES = 16
#: With this many expressions behind a question, only one is.
_MANY_EXPRESSIONS = 4000
#: What a question to Z3 costs at least, and how much of its work counts as one, in instructions.
_QUESTION_COST = 300
_EFFORT_PER_INSTRUCTION = 40
#: Visiting this many expressions costs about as much as an instruction.
_VISITS_PER_INSTRUCTION = 8


class OutOfBudget(Exception):
    """An analysis has done all the work that it may."""


class Budget:
    """Work, counted in instructions so that a limit is the same on every machine."""

    def __init__(self, instructions: int) -> None:
        self.left = instructions

    def spend(self, instructions: int) -> None:
        self.left -= instructions
        if self.left < 0:
            raise OutOfBudget


class Model:
    """A value for every variable. Those that were not chosen are arbitrary, and depend on `seed`."""

    def __init__(self, words: Words, chosen: Mapping[Variable, int] | None = None, seed: int = 0) -> None:
        self._words, self.chosen, self.seed = words, chosen or {}, seed
        self._values: dict[Expr, int] = {}

    def changed(self, values: Mapping[Variable, int]) -> "Model":
        return Model(self._words, {**self.chosen, **values}, self.seed)

    def __getitem__(self, variable: Variable) -> int:
        if variable in self.chosen:
            return self.chosen[variable]
        # A checksum alone is linear, and would tie the variables together. Large odd factors mix it.
        mixed = zlib.crc32(repr((self.seed, *variable)).encode()) * 0x9E3779B97F4A7C15
        return (((mixed ^ (mixed >> 32)) * 0xD6E8FEB86659FD93) >> 32) & self._words.ones

    def value(self, word: Word) -> int:
        """The number that a word has under this model."""
        if isinstance(word, int):
            return word
        values, rules, pending = self._values, self._words.rules, [word]
        while word not in values:
            top = pending[-1]
            operands = top.operands
            if top.op == "look up" and operands[0] in values:
                index = bisect_left(top.detail, values[operands[0]])  # only a wrong model misses the table
                operands = (operands[1 + index % len(top.detail)],)
            elif top.op == "look up":
                operands = operands[:1]
            if missing := [one for one in operands if isinstance(one, Expr) and one not in values]:
                pending += missing
                continue
            numbers = [one if isinstance(one, int) else values[one] for one in operands]
            if top.op == "variable":
                values[top] = (self[top.detail] & top.unknown) | top.value
            else:
                values[top] = numbers[0] if top.op == "look up" else rules[top.op](*numbers)
            pending.pop()
        return values[word]


class Fact:
    """A condition that holds on a path.

    If a fork made it, a word had that `value` at that `address`, and no bit of the stream from number
    `horizon` on had been drawn. It `is_drawn` if the stream is the only secret in it: see draws.py.
    """

    def __init__(
        self,
        condition: Word,
        address: int = 0,
        value: int = 0,
        horizon: int | None = None,
        is_drawn: bool = False,
    ) -> None:
        self.condition, self.address, self.value = condition, address, value
        self.horizon, self.is_drawn = horizon, is_drawn

    @cached_property
    def _behind(self) -> tuple[int, frozenset[Variable]]:
        expressions = list(behind(self.condition))
        return len(expressions), frozenset(one.detail for one in expressions if one.op == "variable")

    @property
    def size(self) -> int:
        """The number of expressions behind it."""
        return self._behind[0]

    @property
    def variables(self) -> frozenset[Variable]:
        return self._behind[1]

    @cached_property
    def is_exact(self) -> bool:
        """Whether it depends only on real inputs, and on no word that may be anything."""
        return all(variable.buffer not in (KEPT, OPAQUE) for variable in self.variables)


class Solver:
    """A finder of models, which charges its work to a budget."""

    def __init__(self, words: Words, budget: Budget, seed: int = 0) -> None:
        self.words, self.budget = words, budget
        self._random = random.Random(seed)
        #: Whether the last model that was given is only a guess.
        self.guessed = False
        self._answers: dict[Hashable, SolverAnswer] = {}

    def find(self, condition: Word, facts: Sequence[Fact], near: Model) -> Model | None:
        """A model of the condition and the facts, or None if there is none. `near` meets the facts."""
        self.guessed = False
        if isinstance(condition, int):
            return near if condition else None
        if near.value(condition):
            return near
        wanted = Fact(condition)
        related = self._related(wanted, facts)
        size = sum(fact.size for fact in related)
        is_drawn = all(variable.buffer == STREAM for variable in wanted.variables)
        tries = _STREAM_TRIES if is_drawn else _RANDOM_TRIES
        for _ in range(tries if size < _MANY_EXPRESSIONS else 1):
            self.budget.spend(1 + size // _VISITS_PER_INSTRUCTION)
            model = near.changed(self._drawn(wanted.variables))
            if all(model.value(fact.condition) for fact in related):
                return model
        return self._ask(related, near, {})

    def vary(self, facts: Sequence[Fact], near: Model, free: Collection[Variable]) -> Model:
        """Another model of the facts, in which only the `free` variables change, as randomly as can be."""
        model = near.changed(self._drawn(free))
        waiting = list(facts)
        free = set(free)
        while waiting:
            related = self._related(waiting[0], waiting[1:])
            together = set(related)
            waiting = [fact for fact in waiting if fact not in together]
            if not all(model.value(fact.condition) for fact in related):
                model = self._satisfy(related, near, model, free)
        return model

    def _satisfy(self, facts: Sequence[Fact], near: Model, model: Model, free: set[Variable]) -> Model:
        variables = frozenset().union(*(fact.variables for fact in facts))
        movable = variables & free
        for _ in range(_RANDOM_TRIES):
            tried = model.changed(self._drawn(movable))
            if all(tried.value(fact.condition) for fact in facts):
                return tried
        # Leave Z3 as little as will do: one buffer, then half of the bytes, then all of them.
        buffers = sorted({variable.buffer for variable in movable})
        self._random.shuffle(buffers)
        choices = [{one for one in movable if one.buffer == name} for name in buffers if len(buffers) > 1]
        choices += {one for one in sorted(movable) if self._random.getrandbits(1)}, set(movable)
        for solved in choices:
            found = self._ask(facts, model, {one: model[one] for one in variables - solved})
            if found and not self.guessed:
                return found
            if found:
                break
        return model.changed({variable: near[variable] for variable in movable})

    def values(self, word: Word, facts: Sequence[Fact], near: Model, most: int) -> dict[int, Model] | None:
        """Each value that the word can have, with a model. None if there may be more than `most`."""
        found = {near.value(word): near}
        if isinstance(word, int):
            return found
        unseen = self.words.differs(word, near.value(word))
        while len(found) < (1 << word.unknown.bit_count()):
            if (model := self.find(unseen, facts, near)) is None:
                break
            value = model.value(word)
            if value in found and word.unknown.bit_count() == 1:  # a guess, but there is only one other value
                value ^= word.unknown
            if value in found or len(found) == most:
                return None
            found[value] = model
            unseen = self.words.bit_and(unseen, self.words.differs(word, value))
        return found

    def bounds(self, word: Expr, facts: Sequence[Fact], near: Model, reach: int) -> tuple[int, int] | None:
        """The least and the most that the word can be, or None if those may lie over `reach` apart."""
        words = self.words
        start = near.value(word)

        def furthest(distance: Word, limit: int) -> int | None:
            def passes(bound: int) -> bool:
                return self.find(words.below(bound, distance), facts, near) is not None

            if passes(limit):
                return None
            low, high = 0, limit
            while low < high:
                middle = (low + high) // 2
                if passes(middle):
                    low = middle + 1
                else:
                    high = middle
            return low

        below = words.choose(words.below(word, start), words.subtract(start, word), 0)
        above = words.choose(words.below(start, word), words.subtract(word, start), 0)
        if (down := furthest(below, reach)) is None or (up := furthest(above, reach - down)) is None:
            return None
        return start - down, start + up

    def _drawn(self, variables: Collection[Variable]) -> dict[Variable, int]:
        return {variable: self._random.getrandbits(self.words.bits) for variable in sorted(variables)}

    def _related(self, first: Fact, facts: Sequence[Fact]) -> list[Fact]:
        """That fact, and those which share a variable with it, directly or not."""
        related = [first]
        variables = set(first.variables)
        rest = list(facts)
        while True:
            self.budget.spend(1 + len(rest) // _VISITS_PER_INSTRUCTION)
            touching = [fact for fact in reversed(rest) if not variables.isdisjoint(fact.variables)]
            if not touching:
                return related
            rest = [fact for fact in rest if variables.isdisjoint(fact.variables)]
            related += touching
            variables.update(*(fact.variables for fact in touching))

    @cached_property
    def _z3(self) -> "Formulas":
        from .formulas import Formulas  # Z3 is slow to import, and most code never needs it

        return Formulas(self.words.bits)

    def _ask(self, facts: Sequence[Fact], near: Model, held: Mapping[Variable, int]) -> Model | None:
        """Put the facts to Z3. None means impossible. If it finds no true model, `guessed` is set."""
        question = frozenset(fact.condition for fact in facts), frozenset(held.items())
        if question not in self._answers:
            answer = self._answers[question] = self._z3.solve([fact.condition for fact in facts], held)
            self.budget.spend(_QUESTION_COST + answer.effort // _EFFORT_PER_INSTRUCTION)
        possible, values, _ = self._answers[question]
        if not possible:
            return None
        model = near.changed(values)
        self.guessed = not all(model.value(fact.condition) for fact in facts)
        return near if self.guessed else model
