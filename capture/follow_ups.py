"""Follow-ups: short captures that compare two fixed values, to show what fixed-vs-random can miss.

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
from .inputs.plan_base import PAIRS
from .inputs.schedule import Rows, Schedule
from .inputs.seeds import Stream, generator, random_bytes, random_keys
from .symbolic.coverage import Coverage, Scenario

#: The number of pairs for each path but the plan's own.
PAIRS_ON_A_PATH = 5
#: The pairs share the plan's traces between them, within these bounds for each.
_FEWEST_TRACES, _MOST_TRACES = 128, 4096
#: In the simulator, a pair on another path has as many traces as the plan, up to this many paths.
_FULLY_TESTED_PATHS = 8
#: A late call gets fewer traces, so that a pair makes at most this many calls.
_MOST_CALLS = 8_000_000
#: The work that the solver may spend on varying the inputs of one path.
_SOLVING_BUDGET = 200_000
_SHOWN_DIGITS = 256

#: Bytes that a path needs, by call and then by buffer and offset.
Pins = Mapping[int, Mapping[tuple[str, int], int]]


def _short(digits: str) -> str:
    return digits if len(digits) <= _SHOWN_DIGITS else f"{digits[:_SHOWN_DIGITS]}..."


@dataclass(frozen=True)
class Pair:
    """One follow-up, which compares two fixed values of the buffers that the plan varies.

    Each of its `traces` records the last of `calls` calls. In each call, each class has its own value.
    `number` sets the pair's values and randomness apart from those of the other pairs.
    """

    schedule: Schedule
    number: int
    traces: int
    calls: int = 2
    #: For each class, the bytes that keep its calls on the path.
    pins: tuple[Pins, Pins] = ({}, {})
    #: Whether the calls must follow a reset.
    from_reset: bool = False
    #: Whether an AEAD is given wrong tags.
    rejected: bool = False
    #: Whether one class's value is the complement of the other's.
    is_opposite: bool = False
    #: Whether the plan's own traces may lack its path, so that its size limits what a pass is worth.
    is_other_path: bool = False

    def _values(self, call: int) -> dict[str, Bytes]:
        return self.schedule.plan.pair_values(self.number, call, self.is_opposite)

    def draw(self, first: int, count: int) -> Iterator[Rows]:
        """For `count` traces from number `first`, each call in turn."""
        schedule = self.schedule
        plan = schedule.plan
        random = generator(plan.seed, Stream.PAIR_ROWS, self.number, first)
        groups = random_bytes(random, count, 1)[:, 0] & 1
        for call in range(self.calls):
            values = plan.usual_values(random, count)
            values |= {name: pair[groups] for name, pair in self._values(call).items()}
            for group, pins in enumerate(self.pins):
                for (name, offset), value in pins.get(call, {}).items():
                    values[name][groups == group, offset] = value
            values = plan.sealed(values)
            if self.rejected:
                values["input"][:, -1] ^= 1
            calls = Calls.split_into_shares(values, schedule.image.layout, schedule.masks(random))
            yield Rows(calls, groups, random_keys(random, count))

    def describe(self) -> dict[str, Any]:
        """The schedule's part of meta.json, with a note for the case that this pair finds a leak."""
        plan = self.schedule.plan
        last = self.calls - 1
        values = {name: pair.copy() for name, pair in self._values(last).items()}
        for group, pins in enumerate(self.pins):
            for (name, offset), value in pins.get(last, {}).items():
                if name in values:
                    values[name][group, offset] = value
        first, second = (row.tobytes().hex() for row in np.hstack([values[name] for name in plan.varied]))
        compared = f"the {', '.join(plan.varied)} {_short(first)} with {_short(second)}"
        note = f"A follow-up capture found the leak. It compared {compared}"
        for name in (name for name in values if name not in plan.varied):
            note += f", with {name} {_short(values[name][0].tobytes().hex())}"
        if self.rejected:
            note += ", under wrong tags"
        if self.from_reset:
            note += f", in call {self.calls:,} after a reset"
        if self.calls > 1:
            note += ". The calls before each trace were of its own class"
        own = {"plan": "fixed-vs-fixed", "fixed": first, "notes": [f"{note}."]}
        return {**self.schedule.describe(), **own, "is_other_path": self.is_other_path}


def _pins(scenario: Scenario, model: Model, names: Sequence[str]) -> Pins:
    """The model's value for each byte of the named buffers that the scenario's path depends on."""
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
    # The solver knows nothing of a user's `draw`, so it may not change what came from one.
    free = set(names) - {buffer.name for buffer in coverage.device.buffers if buffer.is_drawn}
    pinned: list[Variable] = [
        variable for fact in scenario.facts for variable in fact.variables if variable.buffer in free
    ]
    varied = [variable for variable in pinned if variable.buffer in schedule.plan.varied]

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
    """The scenarios that need no more calls than the device can make for one trace."""
    return [scenario for scenario in coverage.scenarios if scenario.calls <= device.most_calls_for_a_trace]


def _traces_on_a_path(device: BenchDevice, count: int, scenario: Scenario, paths: int) -> int:
    if device.is_physical:
        return _traces_for_a_pair(count)
    affordable = min(count * _FULLY_TESTED_PATHS // paths, _MOST_CALLS // scenario.calls, count)
    return max(affordable, _FEWEST_TRACES)


def _traces_for_a_pair(count: int) -> int:
    return int(np.clip(count // PAIRS, _FEWEST_TRACES, _MOST_TRACES))


def pairs(device: BenchDevice, schedule: Schedule, count: int) -> Iterator[Pair]:
    """The follow-ups of `count` traces.

    A plan that fixes a middle state does so to hide the input, so no two inputs are compared for it.
    """
    if schedule.plan.name not in ("fixed-vs-random", "fixed-vs-random-key"):
        return
    traces = _traces_for_a_pair(count)
    usual = [
        Pair(schedule, number, traces, is_opposite=number == 0) for number in range(schedule.plan.pair_count)
    ]
    if isinstance(schedule.image.reference, Aead) and schedule.operation.decrypt:
        usual += [
            replace(pair, number=pair.number + PAIRS, rejected=True) for pair in usual[:PAIRS_ON_A_PATH]
        ]
    yield from usual

    coverage = device.coverage(schedule.operation)
    if coverage is None:
        return
    number = len(usual)
    scenarios = _feasible(device, coverage)
    for scenario in scenarios:
        template = Pair(
            schedule,
            number=0,
            traces=_traces_on_a_path(device, count, scenario, len(scenarios)),
            calls=scenario.calls,
            from_reset=coverage.keeps_state,
            is_other_path=True,
        )
        for pair in _on_a_path(template, coverage, scenario):
            number += 1
            yield replace(pair, number=number)


def gaps(device: BenchDevice, schedule: Schedule, diverged: Sequence[int]) -> list[str]:
    """What a user's code can do that no capture shows. Traces diverged at the branches in `diverged`."""
    if (coverage := device.coverage(schedule.operation)) is None:
        return []
    return [*coverage.gaps, *coverage.unreached(_feasible(device, coverage), diverged)]


def misalignment(random_words: Sequence[int]) -> list[str]:
    """The gap of traces that go cycle by cycle, given the fewest and the most words that a call draws."""
    if min(random_words) == max(random_words):
        return []
    return [
        "the code rejects random words, so its traces do not line up, which hides leaks; "
        "test it in the simulator effect by effect, or choose a window without the rejection"
    ]


def gaps_when_stored(device: BenchDevice, schedule: Schedule, calls: int) -> list[str]:
    """The same for a stored set: it has no follow-ups, and comes from so many calls in a row."""
    if not schedule.plan.has_classes or (coverage := device.coverage(schedule.operation)) is None:
        return []
    usual = [scenario for scenario in coverage.scenarios if scenario.calls <= calls and scenario.is_usual]
    return [
        *coverage.gaps,
        *(f"{gap}; test the code itself, not a stored set" for gap in coverage.unreached(usual)),
    ]
