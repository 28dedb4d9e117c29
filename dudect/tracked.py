"""Calls on the lock-step engine with their secrets tracked. An input is one row of bytes."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from ..capture import Simulator, _engine
from ..capture.board import INSTRUCTION_LIMIT, Pulse
from ..capture.lanes import Lanes
from ..capture.lockstep import LockStep
from ..capture.operation import SEED_BYTES, Calls, Operation, check_outputs
from ..capture.serial_simulation import Session
from ..core.arrays import Array, Bytes
from ..core.errors import MasklabError
from .request import SOURCES, widths

LANES = 128
TERM = np.dtype([(name, np.uint32) for name in _engine.TERM_FIELDS.split()])
CHECK = np.dtype([(name, np.uint32) for name in _engine.CHECK_FIELDS.split()])
_MASK = "_mask"
_MANY_TURNS = 1000


@dataclass(frozen=True)
class Followed:
    """The first lane's path. `cycles` is negative for the lanes that left it. See engine/tracking.h."""

    cycles: Array
    checks: Array
    terms: Array
    route: int


class Tracked(ABC):
    """A row holds the first share of each buffer, then any masks, then the random bytes."""

    def __init__(self, bench: Simulator, operation: Operation, secret: Collection[str]) -> None:
        self._bench, self.image, self.operation = bench, bench.image, operation
        self.widths, layout = widths(bench.image.layout, operation), bench.image.layout
        sizes = self.widths | {name + _MASK: size for name, size in self.widths.items() if layout.shares == 2}
        self.fields: dict[str, range] = {}
        self._bits = np.zeros(0, np.uint8)  # the source of each column, or 0 if it is no secret
        for name, size in (sizes | {"random": layout.random}).items():
            self.fields[name], source = (
                range(len(self._bits), len(self._bits) + size),
                name.removesuffix(_MASK),
            )
            is_secret = source in secret or source == "random" or layout.shares == 2
            self._bits = np.append(self._bits, np.full(size, is_secret << SOURCES.index(source), np.uint8))
        self._sources = np.zeros(len(bench.image.platform.ram), np.uint8)
        #: The column that each byte of RAM comes from, where there is one.
        self.columns: dict[int, int] = {}

    def rows(self, values: Mapping[str, Bytes], noise: Bytes) -> Bytes:
        """`noise` is rows that supply the masks and the random bytes."""
        rows = noise.copy()
        for name, data in values.items():
            rows[:, self.fields[name]] = data ^ self._part(rows, name + _MASK, name)
        return rows

    @property
    def row_bytes(self) -> int:
        return len(self._bits)

    def _part(self, rows: Bytes, name: str, like: str | None = None) -> Bytes:
        if like and name not in self.fields:
            return np.zeros_like(self._part(rows, like))
        return np.ascontiguousarray(rows[:, self.fields[name].start : self.fields[name].stop])

    def _calls(self, rows: Bytes) -> Calls:
        values = {name: self._part(rows, name) ^ self._part(rows, name + _MASK, name) for name in self.widths}
        masks = {name: self._part(rows, name + _MASK) for name in values if name + _MASK in self.fields}
        return Calls(values, masks, np.zeros((len(rows), SEED_BYTES), np.uint8))

    def describe(self, row: Bytes, with_random: bool) -> dict[str, str]:
        """The plain values and any masks, in hex."""
        calls = self._calls(row[None])
        parts = calls.values | {name + _MASK: mask for name, mask in calls.masks.items()}
        parts |= {"random": self._part(row[None], "random")} if with_random else {}
        return {name: data.tobytes().hex() for name, data in parts.items() if data.size}

    @staticmethod
    def names(sources: int) -> tuple[str, ...]:
        return tuple(name for bit, name in enumerate(SOURCES) if sources >> bit & 1)

    @abstractmethod
    def follow(self, rows: Bytes, term_limit: int = 0) -> Followed:
        """Run up to `LANES` rows, along the path of the first."""

    @staticmethod
    def _result(engine: Lanes, cycles: Array) -> Followed:
        terms, checks, route = engine.engine.tracked()
        engine.engine.take_seen()
        return Followed(cycles, np.frombuffer(checks, CHECK), np.frombuffer(terms, TERM), route)


class Harnessed(Tracked):
    """masklab's own harness. Each call is made twice, so that what one leaves for the next is tracked."""

    def __init__(self, bench: Simulator, operation: Operation, secret: Collection[str]) -> None:
        super().__init__(bench, operation, secret)
        image = bench.image
        self._engine = LockStep(image, bench._snapshot(operation), operation, LANES, bench.rules)
        self._starts = {}
        for name, columns in self.fields.items():
            buffer = name.removesuffix(_MASK)
            self._starts[name] = start = image.buffer(buffer).start + getattr(image.layout, buffer) * (
                name != buffer
            )
            self.columns |= {start + at: column for at, column in enumerate(columns)}
        for address, column in self.columns.items():
            self._sources[address - image.platform.ram.start] = self._bits[column]

    def follow(self, rows: Bytes, term_limit: int = 0) -> Followed:
        engine, lanes = self._engine, np.resize(rows, (LANES, rows.shape[1]))
        engine.engine.reset()
        for name, start in self._starts.items():
            engine.engine.write(start, self._part(lanes, name))
        engine.engine.track(self._sources, term_limit)
        try:
            cycles = engine.run()
        except MasklabError:
            if (given_up := self._secret_loop(len(rows))) is None:
                raise
            return given_up
        stayed = cycles >= 0
        check_outputs(self.image, self.operation, self._calls(lanes[stayed]).values, engine.outputs()[stayed])
        return self._result(engine, np.where(engine.run() >= 0, cycles, -1)[: len(rows)])

    def _secret_loop(self, count: int) -> Followed | None:
        """A loop whose count is a secret word may outlast the engine. That is a finding, and no hang."""
        followed = self._result(self._engine, np.array([INSTRUCTION_LIMIT] + [-1] * (count - 1)))
        checks = followed.checks
        decided = (checks["secret"] > 0) & (checks["recorded"] > 0) & (checks["seen"] == _engine.SEEN_BRANCH)
        return followed if self._engine.was_endless and decided.sum() >= _MANY_TURNS else None


class Foreign(Tracked):
    """Anyone's firmware. Its secrets are the bytes of RAM that differ between calls at the trigger.

    That takes in its own masks, which nothing else would find, and its counters too.
    """

    def __init__(self, bench: Simulator, operation: Operation, secret: Collection[str]) -> None:
        super().__init__(bench, operation, secret)
        self._session, self._pulses = Session(bench), dict[bytes, Pulse]()

    def _memory(self, rows: Bytes) -> Bytes:
        pulses = self._session.call(self.operation, self._calls(rows))[0]
        self._pulses |= {row.tobytes(): pulse for row, pulse in zip(rows, pulses, strict=True)}
        return np.array([np.frombuffer(pulse.start.ram, np.uint8) for pulse in pulses])

    def _locate_secrets(self, rows: Bytes) -> None:
        self._memory(rows[:2])  # the first calls may find its memory in another state
        memory = self._memory(rows)
        known = {column.tobytes(): number for number, column in enumerate(rows.T)}
        everything = int(np.bitwise_or.reduce(self._bits))
        for at in np.flatnonzero((memory != memory[0]).any(axis=0)).tolist():
            column = known.get(memory[:, at].tobytes())
            if column is not None:
                self.columns[self.image.platform.ram.start + at] = column
            self._sources[at] = everything if column is None else self._bits[column]

    def follow(self, rows: Bytes, term_limit: int = 0) -> Followed:
        if not self._pulses:
            self._locate_secrets(rows)
        if new := [row for row in rows if row.tobytes() not in self._pulses]:
            self._memory(np.array(new))
        engine = self._session.replay([self._pulses[row.tobytes()] for row in rows], LANES)
        engine.engine.track(self._sources, term_limit)
        return self._result(engine, engine.run()[: len(rows)])
