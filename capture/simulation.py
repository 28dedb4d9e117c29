"""Simulated traces as a lazy source: nothing is stored, and any rows can be made again."""

import copy
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import MasklabError
from ..core.leakage import MODELS, VALUE
from ..core.source import Batch, Instruction, Origin, TraceSource
from . import _engine
from .lockstep import LockStep, Path, load_program
from .operation import Calls, Operation, check_outputs
from .plans import Plan
from .seeds import Stream, generator, random_keys
from .simulator import Simulator

#: What a call leaves in memory affects the next. So each lane makes one call unrecorded, then these.
CHAIN = 16
MAX_CYCLES = 1_000_000
#: The longest window, in cycles times effects, that can be tested effect by effect.
MAX_COLUMNS = 1_500_000
CONTROL_TRACES = 1024
_BATCH_BYTES = 32 << 20
#: Rows are drawn this many at a time, so that a seed gives the same data whatever the number of lanes.
_DRAWN_ROWS = CHAIN * _engine.MAX_LANES


@dataclass(frozen=True)
class _Rows:
    calls: Calls
    groups: Array | None
    noise_keys: Array


class Simulation(TraceSource):
    """`count` traces of one plan. With L lanes, rows r, r + L, r + 2L... of a block form one chain."""

    def __init__(
        self, bench: Simulator, operation: Operation, plan: Plan, count: int, check_all: bool
    ) -> None:
        self._bench, self._operation, self._plan, self._count = bench, operation, plan, count
        self._check_all, self._local = check_all, threading.local()
        self._seen: dict[int, int] = {}
        cycles = bench._rehearse(operation, self._draw(0, 1, warm_up=True).calls).cycles
        if cycles > MAX_CYCLES:
            raise MasklabError(
                f"the window is {cycles:,} cycles long and the limit is {MAX_CYCLES:,}; narrow it"
            )
        # Long windows get fewer lanes, to keep a batch small.
        self._lanes, trace_bytes = _engine.MAX_LANES, cycles * max(len(bench._weights), 2)
        while self._lanes > _engine.LANE_STEP and self._lanes * trace_bytes > _BATCH_BYTES:
            self._lanes //= 2
        self.stride = CHAIN * self._lanes
        self._measure()
        self.meta = self._describe()

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<{len(self):,} simulated traces of {self.samples:,} samples from {self._bench.image.title}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_local": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _local=threading.local())

    def _measure(self) -> None:
        """Size the traces from the first calls, with room to spare if their lengths differ."""
        engine = self._engine_after_warm_up(0, run=False)
        lengths = engine.run()
        self._longest, self.samples = int(lengths.argmax()), int(lengths.max())
        if not self.samples:
            raise MasklabError(
                "the window is empty: no instruction runs between MASKLAB_BEGIN and MASKLAB_END"
            )
        self._seen.update(engine.engine.take_seen())
        if any(seen & ~_engine.SEEN_ADDRESS for seen in self._seen.values()):
            self.samples = min(self.samples + max(self.samples // 4, 32), MAX_CYCLES)

    def _describe(self) -> dict[str, Any]:
        image, operation, plan = self._bench.image, self._operation, self._plan
        settings: dict[str, Any] = {"decrypt": operation.decrypt}
        if image.layout.tag:
            settings |= {
                "vary": plan.vary,
                "ad_bytes": operation.ad_bytes,
                "message_bytes": operation.message_bytes,
            }
        return {
            "cipher": image.cipher,
            "plan": plan.name,
            "fixed": None if plan.name == "random" else plan.fixed.hex(),
            "seed": plan.seed,
            "window": str(operation.window),
            "masks_off": operation.masks_off,
            "operation": settings,
            "adc": {"scale": 1.0, "offset": 0.0, "bits": 16},
            "samples_per_cycle": 1,
            "firmware": image.describe(),
            "bench": {**self._bench._describe(), "lanes": self._lanes, "chain": CHAIN},
        }

    def _draw(self, index: int, count: int = _DRAWN_ROWS, warm_up: bool = False) -> _Rows:
        drawn, seed = self._plan.draw(index, count, warm_up), self._plan.seed
        masks = None if self._operation.masks_off else generator(seed, Stream.MASKS, index, warm_up)
        calls = Calls.protect(drawn.values, self._bench.image.layout, masks)
        return _Rows(calls, drawn.groups, random_keys(generator(seed, Stream.NOISE, index), count))

    def _engine_after_warm_up(self, block: int, run: bool = True) -> LockStep:
        """An engine at the start of a block. Idle engines are kept, since each has decoded the code."""
        idle: list[LockStep] = vars(self._local).setdefault("idle", [])
        image, operation = self._bench.image, self._operation
        engine = (
            idle.pop()
            if idle
            else LockStep(image, self._bench._snapshot(operation), operation, self._lanes, self._bench.rules)
        )
        engine.engine.reset()
        engine.load(self._draw(block, self._lanes, warm_up=True).calls)
        if run:
            engine.run()
        return engine

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        drawn = None
        for block in range(start // self.stride, -(-stop // self.stride)):
            if drawn is None or block * self.stride % _DRAWN_ROWS == 0:
                drawn = self._draw(block * self.stride // _DRAWN_ROWS)
            engine = self._engine_after_warm_up(block)
            for first in range(block * self.stride, min((block + 1) * self.stride, stop), self._lanes):
                rows = slice(first % _DRAWN_ROWS, first % _DRAWN_ROWS + self._lanes)
                engine.load(drawn.calls[rows])
                if first + self._lanes <= start:
                    engine.run()
                else:
                    kept = slice(max(start - first, 0), stop - first)
                    yield replace(
                        self._call(engine, drawn, rows, first).select(kept), start=max(first, start)
                    )
            self._seen.update(engine.engine.take_seen())
            vars(self._local).setdefault("idle", []).append(engine)

    def _call(self, engine: LockStep, drawn: _Rows, rows: slice, first: int) -> Batch:
        """One recorded call in every lane."""
        traces, lengths = self._record(engine, drawn.noise_keys[rows])
        values, outputs = drawn.calls[rows].values, engine.outputs()
        if self._check_all or first == 0:
            check_outputs(self._bench.image, self._operation, values, outputs)
        return Batch(
            first,
            traces,
            lengths=lengths,
            inputs=values["input"],
            outputs=outputs,
            keys=values["key"],
            groups=None if drawn.groups is None else drawn.groups[rows],
            nonces=values.get("nonce"),
            ad=values.get("ad"),
        )

    def _record(self, engine: LockStep, noise_keys: Array) -> tuple[Array, Array]:
        samples, lengths = engine.record(self._bench._weights, self.samples, by_effect=bool(self.effects))
        if not self.effects:
            engine.add_noise(samples, noise_keys, self._bench.noise)
            if lengths.min() < self.samples:
                samples[np.arange(self.samples)[:, None] >= lengths] = 0
        return samples.T, lengths

    @cached_property
    def _path(self) -> Path:
        """Where the samples come from, in the longest of the first traces."""
        engine = self._engine_after_warm_up(0, run=False)
        return engine.follow(self._longest, len(self._bench._weights), self.samples)

    def explain(self, sample: int) -> Origin | None:
        path, program = self._path, load_program(self._bench.image, self._bench.rules)
        if not 0 <= sample < len(path.addresses):
            return None
        writers = zip(MODELS[self._bench.model], path.writers[sample].tolist(), strict=False)
        previous = {effect: program.instruction(at) for effect, at in writers if at and effect != VALUE}
        instruction = program.instruction(int(path.addresses[sample]))
        return Origin(instruction, self._bench.image.round_after(int(path.rounds[sample])) or None, previous)

    def round_starts(self) -> list[tuple[int, int]]:
        marks = self._path.rounds.astype(np.int64)
        return [
            (int(at), self._bench.image.round_after(int(marks[at])))
            for at in np.flatnonzero(np.diff(marks, prepend=0))
        ]

    def divergences(self) -> list[Instruction]:
        program = load_program(self._bench.image, self._bench.rules)
        return [
            program.instruction(at) for at, seen in sorted(self._seen.items()) if seen & ~_engine.SEEN_ADDRESS
        ]

    def by_effect(self) -> "Simulation":
        view = copy.copy(self)
        view.effects = MODELS[self._bench.model]
        if self.samples * len(view.effects) > MAX_COLUMNS:
            raise MasklabError(
                f"the window is {self.samples:,} cycles long, "
                f"and {self._bench.model} can be tested effect by effect "
                f"on {MAX_COLUMNS // len(view.effects):,}; narrow it, or use --summed"
            )
        return view

    def control(self) -> "Simulation":
        bench = Simulator(self._bench.image, model="pipeline", noise=0)
        control = Simulation(
            bench, replace(self._operation, masks_off=True), self._plan, CONTROL_TRACES, False
        )
        return control.by_effect() if control.samples * len(MODELS[bench.model]) <= MAX_COLUMNS else control
