"""Short captures that compare two fixed values, on any bench. They show what fixed against random can miss.

- An unmasked word of average Hamming weight under the fixed value looks like the random class. Two arbitrary
  values give a byte the same weight one time in five, so eight pairs all miss it three times in a million.
  The first pair's values are complements, so that any lone bit differs.
- The calls before each trace are of its own class, so what a call leaves behind shows in the next.
- A `Scenario` holds inputs on a path that the plan seldom takes, or never.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arrays import Bytes
from ..core.ciphers import Aead
from ..core.symbolic.solving import Budget, Fact, Model, OutOfBudget, Solver
from ..core.symbolic.words import Variable, is_secret
from .bench import BenchDevice
from .inputs.calls import Calls
from .inputs.schedule import Rows, Schedule
from .inputs.seeds import Stream, generator, random_bytes, random_keys
from .symbolic.coverage import Coverage, Scenario

#: The pairs for the plan's own path, and for each other.
PAIRS, PAIRS_ON_A_PATH = 8, 5
#: The pairs share the plan's traces between them, within these bounds for each.
_FEWEST_TRACES, _MOST_TRACES = 128, 4096
#: In the simulator, a pair on another path has as many traces as the plan, up to this many paths.
_FULLY_TESTED_PATHS = 8
#: A late call gets fewer traces, so that a pair makes at most this many calls.
_MOST_CALLS = 8_000_000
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
    traces: int
    calls: int = 2
    pins: tuple[Pins, Pins] = ({}, {})
    #: Whether the calls must follow a reset, and whether an AEAD is given wrong tags.
    from_reset: bool = False
    rejected: bool = False
    #: Whether one class's value is the complement of the other's.
    is_opposite: bool = False
    #: Whether the plan's own traces may lack its path, so that its size limits what a pass is worth.
    is_other_path: bool = False

    def _varied(self, call: int) -> Bytes:
        """A row for each class."""
        plan = self.schedule.plan
        values = random_bytes(generator(plan.seed, Stream.PAIRS, self.number, call), 2, plan.fixed_bytes)
        return np.stack([values[0], ~values[0]]) if self.is_opposite else values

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
            calls = Calls.split_into_shares(values, schedule.image.layout, schedule.masks(random))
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
        own = {"plan": "fixed-vs-fixed", "fixed": first, "notes": [f"{note}."]}
        return {**self.schedule.describe(), **own, "is_other_path": self.is_other_path}


def _pins(scenario: Scenario, model: Model, names: Sequence[str]) -> Pins:
    pins: dict[int, dict[tuple[str, int], int]] = {}
    for variable in {variable for fact in scenario.facts for variable in fact.variables}:
        if variable.buffer in names:
            pins.setdefault(variable.call, {})[variable.buffer, variable.offset] = model[variable] & 0xFF
    return pins


def _on_a_path(template: Pair, coverage: Coverage, scenario: Scenario) -> Iterator[Pair]:
    """Pairs whose inputs take the path. The classes differ only in the buffer that the plan varies."""
    schedule = template.schedule
    names = list(schedule.operation.widths(schedule.image.layout))
    solver = Solver(coverage.device.instruction_set.words, Budget(_SOLVING_BUDGET), schedule.plan.seed)
    pinned: list[Variable] = [one for fact in scenario.facts for one in fact.variables if one.buffer in names]
    varied = [one for one in pinned if one.buffer == schedule.plan.varied]

    def pins_of_classes(second_class_meets: Sequence[Fact]) -> tuple[Pins, Pins]:
        first = second = scenario.model
        with suppress(OutOfBudget):
            first = second = solver.vary(scenario.facts, scenario.model, pinned)
            second = solver.vary(second_class_meets, first, varied)
        return _pins(scenario, first, names), _pins(scenario, second, names)

    for number in range(PAIRS_ON_A_PATH):
        yield replace(template, pins=pins_of_classes(scenario.facts), is_opposite=number == 0)

    # Where a secret chose the path, taking it tells of that secret: in this call, or by what it leaves.
    public = [fact for fact in scenario.facts if not is_secret(fact.condition)]
    if varied and len(public) < len(scenario.facts):
        first, second = pins_of_classes(public)
        yield replace(template, pins=(first, second))
        if coverage.keeps_state:
            last = scenario.calls - 1
            first, second = ({**pins, last + 1: pins.get(last, {})} for pins in (first, second))
            yield replace(template, pins=(first, second), calls=scenario.calls + 1)


def _feasible(device: BenchDevice, coverage: Coverage) -> list[Scenario]:
    return [one for one in coverage.scenarios if one.calls <= device.most_calls_for_a_trace]


def _traces_on_a_path(device: BenchDevice, count: int, scenario: Scenario, paths: int) -> int:
    affordable = min(count * _FULLY_TESTED_PATHS // paths, _MOST_CALLS // scenario.calls, count)
    return _traces_for_a_pair(count) if device.is_physical else max(affordable, _FEWEST_TRACES)


def _traces_for_a_pair(count: int) -> int:
    return int(np.clip(count // PAIRS, _FEWEST_TRACES, _MOST_TRACES))


def pairs(device: BenchDevice, schedule: Schedule, count: int) -> Iterator[Pair]:
    """The follow-ups of `count` traces.

    A plan that fixes a middle state does so to hide the input, so no two inputs are compared for it.
    """
    if schedule.plan.name not in ("fixed-vs-random", "fixed-vs-random-key"):
        return
    traces = _traces_for_a_pair(count)
    made = [Pair(schedule, number, traces, is_opposite=number == 0) for number in range(PAIRS)]
    if isinstance(schedule.image.reference, Aead) and schedule.operation.decrypt:
        made += [replace(pair, number=pair.number + PAIRS, rejected=True) for pair in made[:PAIRS_ON_A_PATH]]
    yield from made
    if coverage := device.coverage(schedule.operation):
        number, scenarios = len(made), _feasible(device, coverage)
        for scenario in scenarios:
            traces = _traces_on_a_path(device, count, scenario, len(scenarios))
            template = Pair(
                schedule, 0, traces, scenario.calls, from_reset=coverage.keeps_state, is_other_path=True
            )
            for pair in _on_a_path(template, coverage, scenario):
                yield replace(pair, number=(number := number + 1))


def gaps(device: BenchDevice, schedule: Schedule, parted: Sequence[int]) -> list[str]:
    """What a user's code can do that no capture shows. `parted` are the branches at which traces differed."""
    if (coverage := device.coverage(schedule.operation)) is None:
        return []
    return [*coverage.gaps, *coverage.unreached(_feasible(device, coverage), parted)]


def gaps_when_stored(device: BenchDevice, schedule: Schedule, calls: int) -> list[str]:
    """The same for a stored set: it has no follow-ups, and comes from so many calls in a row."""
    if schedule.plan.name == "random" or (coverage := device.coverage(schedule.operation)) is None:
        return []
    usual = [one for one in coverage.scenarios if one.calls <= calls and one.is_usual]
    return [
        *coverage.gaps,
        *(f"{gap}; test the code itself, not a stored set" for gap in coverage.unreached(usual)),
    ]
