"""Comparing the rows of a program's table. A word tells nothing if all secrets give it one distribution."""

from collections.abc import Callable, Iterator, Sequence
from math import log, prod, sqrt
from typing import NamedTuple

import numpy as np

from ....core.arrays import Array
from .programs import Batch, Domain, Program

#: The most values of the masks, and of all variables together.
_MAX_COLUMNS = 1 << 20
_MAX_POINTS = 1 << 25
#: The most numbers that are held at once, over all steps of a batch.
_MAX_HELD = 1 << 26
_POINTS_AT_ONCE = 1 << 15
#: Some rows are compared exactly if they have no more columns than this. Otherwise the masks are drawn:
#: so many to look for a difference, and so many fresh ones to confirm it.
_FEW_COLUMNS = 1 << 16
_FIRST_DRAWS, _CONFIRMING_DRAWS = 1 << 11, 1 << 18
#: By Hoeffding's inequality, equal probabilities give so large a difference less than once in 10^12.
_CLEAR_DIFFERENCE = sqrt(2 * log(2e12) / _CONFIRMING_DRAWS)
#: In the first draws, the rows of a bit that does not leak hardly ever spread this far.
_CLEAR_AT_FIRST = 4 / sqrt(_FIRST_DRAWS)


class Question(NamedTuple):
    """Does a secret change the probability of any one bit or, if `is_whole`, of any value of the word?"""

    program: Program
    is_whole: bool


class Difference(NamedTuple):
    """An event that has different `probabilities` in two rows. With `samples`, those are estimates."""

    event: str
    rows: tuple[int, int]
    probabilities: tuple[float, float]
    samples: int | None = None
    #: For each single bit that differs between any rows that were compared, by how much.
    gaps: tuple[float, ...] = ()


def most_steps(program: Program) -> int:
    """How many steps a batch with these variables may have."""
    return _MAX_HELD // max(program.columns, _POINTS_AT_ONCE)


def can_enumerate(program: Program) -> bool:
    is_small = program.points <= _MAX_POINTS and program.columns <= _MAX_COLUMNS
    return is_small and len(program.steps) <= most_steps(program)


def _values_at(domains: Sequence[Domain], numbers: Array) -> list[Array]:
    """Each variable's values in the combinations with these numbers. The last variable changes fastest."""
    digits = np.unravel_index(numbers, [domain.size for domain in domains]) if domains else ()
    return [domain.values(digit) for domain, digit in zip(domains, digits, strict=True)]


def row_values(program: Program, row: int) -> list[int]:
    """The public words and the secrets in a row of the whole table."""
    return [int(values[0]) for values in _values_at((*program.publics, *program.secrets), np.array([row]))]


def _bit_counts(table: Array) -> Array:
    """How often each bit is 1 in each row, [row, bit]."""
    counts = np.zeros((len(table), 32), np.int64)
    present = int(np.bitwise_or.reduce(table, axis=None))
    for bit in range(present.bit_length()):
        if (present >> bit) & 1:
            counts[:, bit] = np.add.reduce(table & np.uint32(1 << bit), axis=1, dtype=np.int64) >> bit
    return counts


def _sorted_rows(table: Array) -> Array:
    if table.max() < 1 << 16:  # NumPy then sorts in linear time
        return np.sort(table.astype(np.uint16), axis=1, kind="stable")
    return np.sort(table, axis=1)


class _Comparison:
    """Compares each row with the one before it, but for the first of each `group` of rows."""

    def __init__(self, is_whole: bool, group: int) -> None:
        self._is_whole, self._group = is_whole, group
        self._last: Array | None = None
        self.found: Difference | None = None

    def add(self, table: Array, numbers: Array) -> None:
        """The next rows, with their numbers."""
        summary = _sorted_rows(table) if self._is_whole else _bit_counts(table)
        before = np.vstack([summary[:1] if self._last is None else self._last, summary[:-1]])
        self._last = summary[-1:]
        differs = summary != before
        if not len(rows := np.flatnonzero(differs.any(axis=1) & (numbers % self._group != 0))):
            return
        row = int(rows[0])
        column, pair = int(differs[row].argmax()), np.stack([before[row], summary[row]])
        if self._is_whole:
            value = pair[:, column].min()
            event, counts = f"whether it is {value:#x}", (pair == value).sum(axis=1)
        else:
            event, counts = f"bit {column}", pair[:, column]
        first, second = (int(count) / table.shape[1] for count in counts)
        alike = np.vstack([pair, summary[numbers // self._group == numbers[row] // self._group]])
        gaps = (
            ()
            if self._is_whole
            else tuple(gap / table.shape[1] for gap in np.ptp(alike, axis=0).tolist() if gap)
        )
        self.found = Difference(event, (int(numbers[row]) - 1, int(numbers[row])), (first, second), gaps=gaps)


def _tables(
    programs: Sequence[Program], rows: int, values_in: Callable[[Array], Sequence[Array]]
) -> Iterator[tuple[Array, list[Array]]]:
    """A few rows at a time: their numbers, and that part of each program's table."""
    batch, width = Batch(programs), programs[0].columns
    columns = _values_at(programs[0].masks, np.arange(width))
    at_once = max(_POINTS_AT_ONCE // width, 1)
    for first in range(0, rows, at_once):
        numbers = np.arange(first, min(first + at_once, rows))
        yield numbers, batch.run(values_in(numbers), columns)


def _whole_tables(programs: Sequence[Program]) -> Iterator[tuple[Array, list[Array]]]:
    first = programs[0]
    domains = (*first.publics, *first.secrets)
    return _tables(programs, first.points // first.columns, lambda numbers: _values_at(domains, numbers))


def answers(questions: Sequence[Question]) -> list[Difference | None]:
    """For each question, a difference in its whole table. All must have the same variables."""
    group = prod(domain.size for domain in questions[0].program.secrets)
    comparisons = [_Comparison(question.is_whole, group) for question in questions]
    for numbers, tables in _whole_tables([question.program for question in questions]):
        for comparison, table in zip(comparisons, tables, strict=True):
            if not comparison.found:
                comparison.add(table, numbers)
        if all(comparison.found for comparison in comparisons):
            break
    return [comparison.found for comparison in comparisons]


def is_free_of_masks(program: Program) -> bool:
    """Whether every row of the whole table holds a single value."""
    return all((table == table[:, :1]).all() for _, (table,) in _whole_tables([program]))


def _is_compared_exactly(program: Program) -> bool:
    return program.columns <= _FEW_COLUMNS and len(program.steps) <= most_steps(program)


def points_compared(question: Question, rows: int) -> int:
    """How many values `difference_among` may compute for so many rows."""
    if _is_compared_exactly(question.program):
        return rows * question.program.columns
    return 0 if question.is_whole else rows * _FIRST_DRAWS + 2 * _CONFIRMING_DRAWS


def difference_among(question: Question, rows: Sequence[Array]) -> Difference | None:
    """A difference between these rows. If the masks are too many, it is one in a sample of them."""
    program, count = question.program, len(rows[0])
    if _is_compared_exactly(program):
        comparison = _Comparison(question.is_whole, count)
        for numbers, (table,) in _tables([program], count, lambda at: [row[at] for row in rows]):
            comparison.add(table, numbers)
            if comparison.found:
                break
        return comparison.found
    return None if question.is_whole else _sampled_difference(program, rows)


def _sampled_difference(program: Program, rows: Sequence[Array]) -> Difference | None:
    generator, batch = np.random.default_rng(1), Batch([program])

    def frequencies(chosen: Sequence[int], draws: int) -> Array:
        """[row, bit]."""
        total = np.zeros((len(chosen), 32))
        at_once = min(draws, _POINTS_AT_ONCE // len(chosen))
        for _ in range(draws // at_once):
            columns = [mask.values(generator.integers(mask.size, size=at_once)) for mask in program.masks]
            total += _bit_counts(batch.run([row[list(chosen)] for row in rows], columns)[0])
        return total / draws

    first = frequencies(range(len(rows[0])), _FIRST_DRAWS)
    bit = int(np.ptp(first, axis=0).argmax())
    pair = int(first[:, bit].argmin()), int(first[:, bit].argmax())
    low, high = frequencies(pair, _CONFIRMING_DRAWS)[:, bit]
    if high - low < _CLEAR_DIFFERENCE:
        return None
    gaps = tuple(gap for gap in np.ptp(first, axis=0).tolist() if gap > _CLEAR_AT_FIRST)
    return Difference(f"bit {bit}", pair, (float(low), float(high)), _CONFIRMING_DRAWS, gaps)
