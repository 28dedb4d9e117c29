"""Calls on the lock-step engine with their secrets tracked. An input is one row of bytes."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ...capture import Simulator
from ...capture._engine import USE_KEPT, USE_VARYING
from ...capture.emulator.board import Pulse
from ...capture.emulator.buffers import share_addresses
from ...capture.emulator.markers import load_program
from ...capture.engine.harness_runner import HarnessRunner
from ...capture.engine.runner import EngineRunner
from ...capture.engine.serial_session import SerialSession
from ...capture.engine.tracking import kept_bytes, take_tracking
from ...capture.inputs.calls import Operation, check_outputs
from ...capture.symbolic.external import Handler, handlers_of
from ...core.arrays import Array, Bytes
from ...core.errors import MasklabError
from ...core.isa.instruction import Kind
from ...core.symbolic.device import RANDOM
from .rows import RowLayout

LANES = 128


@dataclass(frozen=True)
class Followed:
    """The first lane's path. `cycles` is negative for the lanes that left it. See engine/tracking.h."""

    cycles: Array
    checks: Array
    terms: Array
    #: The engine's USE_ bits for each byte of RAM.
    uses: Array
    #: Whether later calls may find something in memory that these calls did not.
    is_unsettled: bool = False
    #: Whether the engine stopped at one of its limits.
    is_cut_short: bool = False


class Tracked(ABC):
    """An operation that the engine runs with its secrets tracked. Only the `varied` inputs may differ."""

    def __init__(self, bench: Simulator, operation: Operation, varied: Collection[str]) -> None:
        self.image, self.operation = bench.image, operation
        self.layout = RowLayout(bench.image, operation, varied)
        self._sources = np.zeros(len(bench.image.platform.ram), np.uint32)
        #: The column that each byte of RAM comes from, where there is one.
        self.columns: dict[int, int] = {}
        #: Whether all lanes draw the first one's random words, so that a branch on those does not part them.
        self.shares_stream = False

    @abstractmethod
    def follow(self, rows: Bytes, term_limit: int = 0) -> Followed:
        """Run up to `LANES` rows, along the path of the first."""

    def _result(self, engine: EngineRunner, cycles: Array) -> Followed:
        tracking = take_tracking(engine)
        return Followed(cycles, tracking.checks, tracking.terms, tracking.uses)

    def _run(self, engine: EngineRunner, count: int) -> Followed:
        """What was seen before a limit is kept. A crash is an error, and so is a jump to itself."""
        try:
            return self._result(engine, engine.run())
        except MasklabError as error:
            kind, address = engine.fault or ("", 0)
            op = load_program(self.image).decode(address)[0]
            hangs = op is not None and op.kind in (Kind.BRANCH, Kind.JUMP) and op.immediate == address
            if hangs or kind not in ("ENDLESS", "TOO_MANY_CHECKS"):
                raise
            followed = self._result(engine, np.array([0] + [-1] * (count - 1)))
            if kind == "ENDLESS" and not (followed.checks["secret"] * followed.checks["recorded"]).any():
                raise error
            return replace(followed, is_cut_short=True)


class TrackedHarness(Tracked):
    """masklab's own harness. A call that keeps state is made twice, which often shows a leak at once."""

    def __init__(self, bench: Simulator, operation: Operation, varied: Collection[str]) -> None:
        super().__init__(bench, operation, varied)
        image = bench.image
        self._engine = HarnessRunner(image, bench.device.snapshot(operation), operation, LANES, bench.rules)
        #: The address of each piece of each field that lies in memory.
        self._starts = {name: share_addresses(image, name)[0] for name in self.layout.inputs}
        self._starts[RANDOM] = [image.random_bytes.start]
        for name, starts in self._starts.items():
            columns = np.arange(self.layout.width)[self.layout.fields[name]]
            for start, piece in zip(starts, np.split(columns, len(starts)), strict=True):
                self.columns |= dict(enumerate(piece.tolist(), start))
        #: The bytes of RAM that the host writes before each call.
        self._inputs = np.array([*self.columns], int) - image.platform.ram.start
        self._sources[self._inputs] = self.layout.sources[[*self.columns.values()]]

    def _kept(self, followed: Followed) -> Array:
        return kept_bytes(self.image, followed.uses, self._inputs)

    def _memory(self, offsets: Array) -> Bytes:
        """These bytes of the first lane's RAM. The offsets are in order."""
        rows = np.empty((LANES, offsets[-1] + 1 - offsets[0]), np.uint8)
        self._engine.engine.read(self.image.platform.ram.start + int(offsets[0]), rows)
        return np.asarray(rows[0, offsets - offsets[0]])

    def _again(self, first: Followed) -> Followed:
        """Make the call once more. If it leaves the same constants as the first, so will every later one."""
        kept = np.flatnonzero(self._kept(first))
        before = self._memory(kept)
        second = self._run(self._engine, LANES)
        changes = np.ones(len(first.uses), bool)
        changes[kept] = before != self._memory(kept)
        changes |= ((first.uses | second.uses) & USE_VARYING) > 0
        rewrites_inputs = ((second.uses[self._inputs] & USE_KEPT) == USE_KEPT).any()
        return replace(second, is_unsettled=bool(rewrites_inputs or (changes & self._kept(second)).any()))

    def follow(self, rows: Bytes, term_limit: int = 0) -> Followed:
        engine = self._engine
        lanes = np.resize(rows, (LANES, rows.shape[1]))
        engine.engine.reset()
        for name, starts in self._starts.items():
            for start, piece in zip(starts, self.layout.pieces(lanes, name), strict=True):
                engine.engine.write(start, piece)
        calls = self.layout.calls(lanes)
        engine.engine.seed((calls.first_repeated(LANES) if self.shares_stream else calls).stream_keys, False)
        engine.engine.track(self._sources, term_limit)
        followed = self._run(engine, LANES)
        cycles = followed.cycles
        stayed = cycles >= 0
        if not followed.is_cut_short:
            check_outputs(self.image, self.operation, calls[stayed].values, engine.outputs()[stayed])
            if self._kept(followed).any():
                followed = self._again(followed)
        return replace(followed, cycles=np.where(followed.cycles >= 0, cycles, -1)[: len(rows)])


class TrackedExternal(Tracked):
    """External firmware. Its secrets are the bytes of RAM that differ between calls at the trigger.

    That takes in its own masks, which nothing else would find, and its counters too.
    """

    def __init__(self, bench: Simulator, operation: Operation, varied: Collection[str]) -> None:
        super().__init__(bench, operation, varied)
        self._session = SerialSession(bench.image, bench.rules)
        self._pulses: dict[bytes, Pulse] = {}

    def _memory(self, rows: Bytes) -> Bytes:
        pulses = self._session.call(self.operation, self.layout.calls(rows))[0]
        self._pulses |= {row.tobytes(): pulse for row, pulse in zip(rows, pulses, strict=True)}
        return np.array([np.frombuffer(pulse.start.ram, np.uint8) for pulse in pulses])

    def handlers(self, rows: Bytes) -> list[Handler]:
        return handlers_of(self.image, self.operation, self.layout.calls(rows))

    def _locate_secrets(self, rows: Bytes) -> None:
        self._memory(rows[:2])  # the first calls may find its memory in another state
        memory = self._memory(rows)
        known = {column.tobytes(): number for number, column in enumerate(rows.T)}
        everything = int(np.bitwise_or.reduce(self.layout.sources))
        for at in np.flatnonzero((memory != memory[0]).any(axis=0)).tolist():
            column = known.get(memory[:, at].tobytes())
            if column is not None:
                self.columns[self.image.platform.ram.start + at] = column
            self._sources[at] = everything if column is None else self.layout.sources[column]

    def follow(self, rows: Bytes, term_limit: int = 0) -> Followed:
        if not self._pulses:
            self._locate_secrets(rows)
        if new := [row for row in rows if row.tobytes() not in self._pulses]:
            self._memory(np.array(new))
        engine = self._session.replay([self._pulses[row.tobytes()] for row in rows], LANES)
        engine.engine.track(self._sources, term_limit)
        followed = self._run(engine, LANES)
        return replace(followed, cycles=followed.cycles[: len(rows)])
