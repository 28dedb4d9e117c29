"""A cone as a program for NumPy. Its values form a table.

Each value of the public words and the secrets has a row, and each value of the masks a column.
"""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ....core.arrays import Array
from ...circuit import ONES
from ..expressions.cones import Cone
from ..expressions.numbers import apply, deposited, word
from ..expressions.terms import Term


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
    def variables(self) -> tuple[tuple[Domain, ...], ...]:
        return self.publics, self.secrets, self.masks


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
                rest = step("and", None, place, step("constant", ~fresh & ONES))
                place = step("xor", None, rest, mask(_any_value(fresh)))
        places[term] = place
    ((root, bits),) = cone.roots
    step("and", None, place_of(root), step("constant", bits))
    domains = tuple(rows.values())
    program = Program(tuple(steps), domains[: len(publics)], domains[len(publics) :], tuple(masks))
    return Compiled(program, publics, secrets)


class Batch:
    """Programs with the same variables, which are run together. A step that several have is run once."""

    def __init__(self, programs: Iterable[Program] = ()) -> None:
        self._places: dict[_Step, int] = {}
        self._roots: list[int] = []
        #: The values of the steps that are the same in every row.
        self._fixed: dict[int, Array] = {}
        self._columns: Sequence[Array] = ()
        for program in programs:
            self.add(program)

    def __len__(self) -> int:
        return len(self._places)

    def add(self, program: Program) -> None:
        places: list[int] = []
        for step in program.steps:
            shared = step._replace(inputs=tuple(places[index] for index in step.inputs))
            places.append(self._places.setdefault(shared, len(self._places)))
        self._roots.append(places[-1])

    def run(self, rows: Sequence[Array], columns: Sequence[Array]) -> list[Array]:
        """Each program's table, from the values of each variable in the rows or in the columns."""
        if columns is not self._columns:
            self._columns, self._fixed = columns, {}
        variables = [*(values[:, None] for values in rows), *(values[None, :] for values in columns)]
        values: list[Array] = []
        for place, (op, detail, inputs) in enumerate(self._places):
            if place in self._fixed:
                values.append(self._fixed[place])
                continue
            if op == "variable":
                values.append(variables[detail])
            elif op == "constant":
                values.append(word(detail))
            else:
                values.append(apply(op, detail, [values[index] for index in inputs]))
            if all(index in self._fixed for index in inputs) and not (
                op == "variable" and detail < len(rows)
            ):
                self._fixed[place] = values[-1]
        shape = len(rows[0]) if rows else 1, len(columns[0]) if columns else 1
        return [np.broadcast_to(values[root], shape) for root in self._roots]
