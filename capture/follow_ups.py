"""Short captures that compare two fixed values, on any bench. They show what fixed against random can miss.

- An unmasked word of average Hamming weight under the fixed value looks like the random class. Two arbitrary
  values give a byte the same weight one time in five, so eight pairs all miss it twice in a million.
- The calls before each trace are of its own class, so what a call leaves behind shows in the next.
- A `Scenario` holds inputs on a path that the plan seldom takes, or never.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import Bytes
from ..core.ciphers import Aead
from ..core.symbolic.solving import Budget, Model, OutOfBudget, Solver
from ..core.symbolic.words import Variable
from .coverage import Coverage, Scenario
from .operation import Calls
from .rows import Rows, Schedule
from .seeds import Stream, generator, random_bytes, random_keys

if TYPE_CHECKING:
    from .bench import Bench

#: The pairs for the plan's own path, and for each other.
PAIRS, PAIRS_ON_A_PATH = 8, 5
#: The pairs share the plan's traces between them, within these bounds for each.
_FEWEST_TRACES, _MOST_TRACES = 128, 4096
_SOLVING_BUDGET = 200_000

#: Bytes that a path needs, by call and then by buffer and offset.
Pins = Mapping[int, Mapping[tuple[str, int], int]]


@dataclass(frozen=True)
class Pair:
    """Each trace is the last of `calls` calls. In each, the plan's varied buffer has a value per class.

    `number` sets the pair's values and randomness apart from those of the others.
    """

    schedule: Schedule
    number: int
    calls: int = 2
    pins: tuple[Pins, Pins] = ({}, {})
    #: Whether the calls must follow a reset, and whether an AEAD is given wrong tags.
    from_reset: bool = False
    rejected: bool = False

    def _varied(self, call: int) -> Bytes:
        """A row for each class."""
        plan = self.schedule.plan
        return random_bytes(generator(plan.seed, Stream.PAIRS, self.number, call), 2, plan.fixed_bytes)

    def draw(self, first: int, count: int) -> Iterator[Rows]:
        """For `count` traces from number `first`, each call in turn."""
        schedule, plan = self.schedule, self.schedule.plan
        random = generator(plan.seed, Stream.PAIR_ROWS, self.number, first)
        groups = random_bytes(random, count, 1)[:, 0] & 1
        for call in range(self.calls):
            values = plan.usual_values(random, count) | {plan.varied: self._varied(call)[groups]}
            for group, pins in enumerate(self.pins):
                for (name, offset), value in pins.get(call, {}).items():
                    values[name][groups == group, offset] = value
            values = plan.sealed(values)
            if self.rejected:
                values["input"][:, -1] ^= 1
            calls = Calls.protect(values, schedule.image.layout, schedule.masks(random))
            yield Rows(calls, groups, random_keys(random, count))

    def describe(self) -> dict[str, Any]:
        """As `Schedule.describe`."""
        plan, last = self.schedule.plan, self.calls - 1
        values = self._varied(last).copy()
        for row, pins in zip(values, self.pins, strict=True):
            for (name, offset), value in pins.get(last, {}).items():
                if name == plan.varied:
                    row[offset] = value
        first, second = (row.tobytes().hex() for row in values)
        note = f"A follow-up capture found the leak. It compared the {plan.varied} {first} with {second}"
        if self.rejected:
            note += ", under wrong tags"
        if self.from_reset:
            note += f", in call {self.calls:,} after a reset"
        if self.calls > 1:
            note += ". The calls before each trace were of its own class"
        return {**self.schedule.describe(), "plan": "fixed-vs-fixed", "fixed": first, "notes": [f"{note}."]}


def _pins(scenario: Scenario, model: Model, names: Sequence[str]) -> Pins:
    pins: dict[int, dict[tuple[str, int], int]] = {}
    for variable in {variable for fact in scenario.facts for variable in fact.variables}:
        if variable.buffer in names:
            pins.setdefault(variable.call, {})[variable.buffer, variable.offset] = model[variable] & 0xFF
    return pins


def _on_a_path(schedule: Schedule, coverage: Coverage, scenario: Scenario) -> Iterator[tuple[Pins, Pins]]:
    """Inputs for both classes that take the path. They differ only in the buffer that the plan varies."""
    names = list(schedule.operation.widths(schedule.image.layout))
    solver = Solver(coverage.device.instruction_set.words, Budget(_SOLVING_BUDGET), schedule.plan.seed)
    pinned: list[Variable] = [one for fact in scenario.facts for one in fact.variables if one.buffer in names]
    for _ in range(PAIRS_ON_A_PATH):
        first = second = scenario.model
        with suppress(OutOfBudget):
            first = second = solver.vary(scenario.facts, scenario.model, pinned)
            second = solver.vary(
                scenario.facts, first, [one for one in pinned if one.buffer == schedule.plan.varied]
            )
        yield _pins(scenario, first, names), _pins(scenario, second, names)


def _feasible(bench: "Bench", coverage: Coverage) -> list[Scenario]:
    return [one for one in coverage.scenarios if one.calls <= bench._MOST_CALLS_FOR_A_TRACE]


def pairs(bench: "Bench", schedule: Schedule) -> Iterator[Pair]:
    """A plan that fixes a middle state does so to hide the input, so no two inputs are compared for it."""
    if schedule.plan.name not in ("fixed-vs-random", "fixed-vs-random-key"):
        return
    made = [Pair(schedule, number) for number in range(PAIRS)]
    if isinstance(schedule.image.reference, Aead) and schedule.operation.decrypt:
        made += [replace(pair, number=pair.number + PAIRS, rejected=True) for pair in made[:PAIRS_ON_A_PATH]]
    yield from made
    if coverage := bench._coverage(schedule.operation):
        number = len(made)
        for scenario in _feasible(bench, coverage):
            for pins in _on_a_path(schedule, coverage, scenario):
                yield Pair(schedule, number := number + 1, scenario.calls, pins, coverage.keeps_state)


def traces_for_a_pair(count: int) -> int:
    return int(np.clip(count // PAIRS, _FEWEST_TRACES, _MOST_TRACES))


def gaps(bench: "Bench", schedule: Schedule, parted: Sequence[int]) -> list[str]:
    """What a user's code can do that no capture shows. `parted` are the branches at which traces differed."""
    if (coverage := bench._coverage(schedule.operation)) is None:
        return []
    return [*coverage.gaps, *coverage.unreached(_feasible(bench, coverage), parted)]


def gaps_when_stored(bench: "Bench", schedule: Schedule, calls: int) -> list[str]:
    """The same for a stored set: it has no follow-ups, and comes from so many calls in a row."""
    if schedule.plan.name == "random" or (coverage := bench._coverage(schedule.operation)) is None:
        return []
    usual = [one for one in coverage.scenarios if one.calls <= calls and one.is_usual]
    return [
        *coverage.gaps,
        *(f"{gap}; test the code itself, not a stored set" for gap in coverage.unreached(usual)),
    ]
