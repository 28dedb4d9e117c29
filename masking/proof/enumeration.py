"""Computing a cone for every value of its masks and secrets, or for a sample of its masks.

The values form a table: each value of the public words and the secrets has a row, and each value of the masks
a column. A word tells nothing if all rows with the same public words have the same distribution.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import log, prod, sqrt
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from .cones import Cone
from .numbers import apply, deposited, word
from .terms import Term

#: The most values of the masks, and of all variables together.
_MAX_COLUMNS = 1 << 20
MAX_POINTS = 1 << 25
#: The most numbers that are held at once, over all steps of a program.
_MAX_HELD = 1 << 26
_POINTS_AT_ONCE = 1 << 16
#: Draws of the masks to look for a difference, and fresh ones to confirm it.
_FIRST_DRAWS, CONFIRMING_DRAWS = 1 << 11, 1 << 18
#: By Hoeffding's inequality, equal probabilities give so large a difference less than once in 10^12.
_CLEAR_DIFFERENCE = sqrt(2 * log(2e12) / CONFIRMING_DRAWS)


class Domain(NamedTuple):
    """The values of a variable: the numbers below `size`, with their bits in the places of `bits`."""

    bits: int
    size: int

    def values(self, numbers: Array) -> Array:
        return deposited(numbers, self.bits)


class _Step(NamedTuple):
    op: str
    detail: Any
    inputs: tuple[int, ...] = ()


class Program(NamedTuple):
    """A cone with one root, as steps that name no term. So the turns of a loop have equal programs.

    Its variables are the public words, then the secrets, then the masks.
    """

    steps: tuple[_Step, ...]
    publics: tuple[Domain, ...]
    secrets: tuple[Domain, ...]
    masks: tuple[Domain, ...]

    @property
    def columns(self) -> int:
        return prod(domain.size for domain in self.masks)

    @property
    def points(self) -> int:
        return self.columns * prod(domain.size for domain in (*self.publics, *self.secrets))

    @property
    def has_few_masks(self) -> bool:
        return self.columns <= min(_MAX_COLUMNS, _MAX_HELD // len(self.steps))

    def run(self, rows: Sequence[Array], columns: Sequence[Array]) -> Array:
        """The root's value, [row, column], from each variable's values in the rows or the columns."""
        variables = [*(values[:, None] for values in rows), *(values[None, :] for values in columns)]
        values: list[Array] = []
        for op, detail, inputs in self.steps:
            if op == "variable":
                values.append(variables[detail])
            elif op == "constant":
                values.append(word(detail))
            else:
                values.append(apply(op, detail, [values[index] for index in inputs]))
        shape = len(rows[0]) if rows else 1, len(columns[0]) if columns else 1
        return np.broadcast_to(values[-1], shape)


class Compiled(NamedTuple):
    """A program, with the terms that its public and secret variables stand for."""

    program: Program
    publics: list[Term]
    secrets: list[Term]


def _any_value(bits: int) -> Domain:
    return Domain(bits, 1 << bits.bit_count())


def compiled(cone: Cone) -> Compiled | None:
    """The program of a cone with one root, or None if some operation in it is opaque."""
    publics, secrets = cone.leaves("public"), cone.leaves("secret", "leftover")
    rows = {term: _any_value(cone.used[term]) for term in (*publics, *secrets)}
    for term in cone.leaves("secret"):
        if cone.used[term] == term.varying:
            rows[term] = Domain(term.varying, term.detail.bound)
    numbers = {term: number for number, term in enumerate(rows)}
    steps, masks = list[_Step](), list[Domain]()
    places: dict[Term, int] = {}

    def step(op: str, detail: Any = None, *inputs: int) -> int:
        steps.append(_Step(op, detail, inputs))
        return len(steps) - 1

    def mask(domain: Domain) -> int:
        masks.append(domain)
        return step("variable", len(rows) + len(masks) - 1)

    def place_of(term: Term) -> int:
        return places[term] if term in places else step("constant", term.constant)

    for term, bits in cone.used.items():
        fresh = bits if term.op == "mask" else bits & cone.fresh.get(term, 0)
        if term in rows:
            place = step("xor", None, step("variable", numbers[term]), step("constant", term.constant))
        elif term.op == "residue" or term in cone.residues:
            place = mask(Domain(term.varying, term.detail))
        elif fresh == bits:
            place = step("xor", None, mask(_any_value(fresh)), step("constant", term.constant))
        elif term.op == "opaque":
            return None
        else:
            place = step(term.op, term.detail, *map(place_of, term.inputs))
            if fresh:
                rest = step("and", None, place, step("constant", ~fresh & 0xFFFF_FFFF))
                place = step("xor", None, rest, mask(_any_value(fresh)))
        places[term] = place
    ((root, bits),) = cone.roots
    step("and", None, place_of(root), step("constant", bits))
    domains = tuple(rows.values())
    program = Program(tuple(steps), domains[: len(publics)], domains[len(publics) :], tuple(masks))
    return Compiled(program, publics, secrets)


class Difference(NamedTuple):
    """An event that has different `probabilities` in two rows. With `samples`, those are estimates."""

    event: str
    rows: tuple[int, int]
    probabilities: tuple[float, float]
    samples: int | None = None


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


def _first_difference(table: Array, compared: Array, is_whole: bool, first_row: int) -> Difference | None:
    """`compared` says which rows, from the second on, must be like the one before."""
    summary = _sorted_rows(table) if is_whole else _bit_counts(table)
    differs = summary[1:] != summary[:-1]
    rows = np.flatnonzero(differs.any(axis=1) & compared)
    if not len(rows):
        return None
    row = int(rows[0])
    column = int(differs[row].argmax())
    if is_whole:
        value = summary[row : row + 2, column].min()
        event, counts = f"whether it is {value:#x}", (summary[row : row + 2] == value).sum(axis=1)
    else:
        event, counts = f"bit {column}", summary[row : row + 2, column]
    first, second = (int(count) / table.shape[1] for count in counts)
    return Difference(event, (first_row + row, first_row + row + 1), (first, second))


def _exact_difference(
    program: Program, rows: int, values_in: Callable[[Array], Sequence[Array]], group: int, is_whole: bool
) -> Difference | None:
    """Compare each row with the one before, but for the first of each `group`."""
    columns = _values_at(program.masks, np.arange(program.columns))
    at_once = max(_POINTS_AT_ONCE // program.columns, 3)
    for first in range(0, rows - 1, at_once):
        numbers = np.arange(first, min(first + at_once + 1, rows))
        table = program.run(values_in(numbers), columns)
        if found := _first_difference(table, numbers[1:] % group != 0, is_whole, first):
            return found
    return None


@lru_cache(maxsize=1 << 12)
def any_difference(program: Program, is_whole: bool) -> Difference | None:
    """A difference in the whole table: in one bit's probability or, if `is_whole`, in the word's."""
    domains = (*program.publics, *program.secrets)
    group = prod(domain.size for domain in program.secrets)
    rows = program.points // program.columns
    return _exact_difference(program, rows, lambda numbers: _values_at(domains, numbers), group, is_whole)


def is_free_of_masks(program: Program) -> bool:
    """Whether every row of the whole table holds a single value."""
    columns = _values_at(program.masks, np.arange(program.columns))
    rows, at_once = program.points // program.columns, max(_POINTS_AT_ONCE // program.columns, 1)
    for first in range(0, rows, at_once):
        numbers = np.arange(first, min(first + at_once, rows))
        table = program.run(_values_at((*program.publics, *program.secrets), numbers), columns)
        if (table != table[:, :1]).any():
            return False
    return True


def difference_among(program: Program, rows: Sequence[Array], is_whole: bool) -> Difference | None:
    """A difference between these rows. If the masks are too many, it is one in a sample of them."""
    count = len(rows[0])
    if program.has_few_masks and program.columns <= _POINTS_AT_ONCE:
        return _exact_difference(program, count, lambda at: [row[at] for row in rows], count, is_whole)
    if is_whole:
        return None
    generator = np.random.default_rng(1)

    def frequencies(chosen: Sequence[int], draws: int) -> Array:
        """[row, bit]."""
        total = np.zeros((len(chosen), 32))
        at_once = min(draws, _POINTS_AT_ONCE // 2 // len(chosen))
        for _ in range(draws // at_once):
            columns = [mask.values(generator.integers(mask.size, size=at_once)) for mask in program.masks]
            total += _bit_counts(program.run([row[list(chosen)] for row in rows], columns))
        return total / draws

    first = frequencies(range(count), _FIRST_DRAWS)
    bit = int(np.ptp(first, axis=0).argmax())
    pair = int(first[:, bit].argmin()), int(first[:, bit].argmax())
    low, high = frequencies(pair, CONFIRMING_DRAWS)[:, bit]
    if high - low < _CLEAR_DIFFERENCE:
        return None
    return Difference(f"bit {bit}", pair, (float(low), float(high)), CONFIRMING_DRAWS)
