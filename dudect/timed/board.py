"""Timing calls on a board, by the scope's count of the trigger or, on a Nano, the core's own counter."""

import secrets
from dataclasses import replace
from functools import partial

import numpy as np

from ...capture import ChipWhisperer
from ...capture.hardware.connection import FaultCounts
from ...capture.inputs.calls import Calls
from ...capture.inputs.schedule import Rows
from ...capture.inputs.seeds import Stream, generator, random_bytes
from ...core.arrays import Array
from ...core.errors import MasklabError
from ..request import Classes, Request, name_of
from ..results import DudectResult, TimingFinding
from ..runs import TimedRun
from .budget import Allowance, TimingBudget, conclude, statistical_finding
from .statistics import FEWEST, THRESHOLD, Durations

DEFAULT_COUNT = 1000
#: The calls between two looks at the statistics.
_BATCH = 64
#: Only the trigger's length matters, so the scope records few samples.
_SAMPLES = 120
#: How often the fastest and the slowest input are run again, to tell their difference from noise.
_REPEATS = 8
_UNIT = "cycles"


class _Timer:
    """The timing of one plan's two classes on a board."""

    def __init__(self, bench: ChipWhisperer, classes: Classes, faults: FaultCounts) -> None:
        self._bench, self._classes, self._faults = bench, classes, faults
        self._name = name_of(bench.image, classes.operation)

    def _draw(self, random: np.random.PCG64, count: int) -> Rows:
        classes = self._classes
        groups = random_bytes(random, count, 1)[:, 0] & 1
        values = {
            name: bits[groups]
            ^ (classes.random_bits[name][groups] & random_bytes(random, count, bits.shape[1]))
            for name, bits in classes.set_bits.items()
        }
        for name, secret in classes.drawn.items():
            drawn = secret.random_values(partial(random_bytes, random), count)
            values[name] = np.where(groups[:, None], drawn, values[name])
        return Rows(
            Calls.split_into_shares(values, self._bench.image.layout, secrets.token_bytes),
            groups,
            np.zeros(count),
        )

    def _cycles(self, rows: Rows) -> Array:
        connection = self._bench.device.connection
        triggers = connection.shoot(self._classes.operation, rows, 0, _SAMPLES, 1, self._faults).triggers
        return np.asarray(np.rint(triggers / connection.instrument.model.samples_per_cycle), np.int64)

    def _pair(self, fastest: Rows, slowest: Rows) -> TimingFinding | None:
        """A finding, if the slowest input is slower than the fastest each time that they are run again.

        The counts are exact, so one slow input in thousands is enough.
        """
        cycles = np.array([[self._cycles(rows)[0] for rows in (fastest, slowest)] for _ in range(_REPEATS)])
        if cycles[:, 0].max() >= cycles[:, 1].min():
            return None
        inputs = tuple(
            {name: data.tobytes().hex() for name, data in rows.calls.values.items()}
            for rows in (fastest, slowest)
        )
        observed = tuple(f"{int(np.median(column)):,} cycles" for column in cycles.T)
        description = f"one input took longer than another, {_REPEATS} times out of {_REPEATS}"
        return TimingFinding("duration", description, self._name, inputs, observed)

    def run(self, allowance: Allowance, random: np.random.PCG64) -> tuple[TimedRun, list[TimingFinding]]:
        durations = Durations()
        extremes: list[tuple[int, Rows]] = []  # the fastest and the slowest call so far
        while count := allowance.left(len(durations), _BATCH):
            rows = self._draw(random, count)
            cycles = self._cycles(rows)
            durations.update(2 * cycles + np.asarray(rows.groups))
            extremes += [(int(cycles[at]), rows[at : at + 1]) for at in (cycles.argmin(), cycles.argmax())]
            extremes = [pick(extremes, key=lambda pair: pair[0]) for pick in (min, max)]
            if abs(durations.strongest().t) > THRESHOLD:
                break
        run = durations.judge(self._classes.plan, self._name, self._classes.names, FEWEST)
        if len(durations.values) > 1 and (pair := self._pair(*(rows for _, rows in extremes))):
            return replace(run, leak=True, reason=None), [replace(pair, t=run.max_t)]
        return run, [statistical_finding(run, _UNIT)] if run.leak else []


def check_on_board(bench: ChipWhisperer, request: Request, budget: TimingBudget, seed: int) -> DudectResult:
    """Time each plan that applies."""
    image = bench.image
    instrument = bench.device.connection.instrument
    budget = budget.otherwise(count=DEFAULT_COUNT)
    if instrument.model.is_nano and image.external:
        raise MasklabError(
            "a Nano cannot time the trigger of external firmware; give the source files, or use the simulator"
        )
    plans = list(request.classes())
    faults = FaultCounts()
    runs: list[TimedRun] = []
    findings: list[TimingFinding] = []
    if plans[0].operation.window.rounds:
        raise MasklabError("a board times whole calls; use the window cipher, key-schedule or all")
    instrument.patience = instrument.FIRST_PATIENCE
    for at, classes in enumerate(plans):
        run, found = _Timer(bench, classes, faults).run(
            budget.begin(at, len(plans)), generator(seed, Stream.DATA, at)
        )
        runs.append(run)
        findings += found
    counter = "the core's SysTick" if instrument.model.is_nano else "the scope's count of the trigger"
    notes = [f"The cycles are {counter}."]
    if all(len(run.durations) == 1 for run in runs):
        notes.append("Within each plan, every call took the same number.")
    if retries := sum(faults.causes.values()):
        notes.append(f"{retries:,} calls failed and were made again.")
    where = (
        f"on a simulated {image.platform.name}"
        if bench.device.is_simulated
        else f"on a {image.platform.name}"
    )
    return conclude(
        runs, findings, on="usb", where=where, title=image.title, unit=_UNIT, seed=seed, notes=notes
    )
