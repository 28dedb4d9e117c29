"""Calls on the lock-step engine with their secrets tracked. An input is one row of bytes."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...capture import Simulator
from ...capture._engine import CHECK_FIELDS, TERM_FIELDS, USE_KEPT, USE_VARYING
from ...capture.emulator.board import Pulse
from ...capture.emulator.markers import load_program
from ...capture.engine.harness_runner import HarnessRunner
from ...capture.engine.runner import EngineRunner
from ...capture.engine.serial_session import SerialSession
from ...capture.inputs.calls import SEED_BYTES, Calls, Operation, check_outputs
from ...capture.symbolic.external import Handler, handlers_of
from ...core.arrays import Array, Bytes
from ...core.errors import MasklabError
from ...core.isa.instruction import Kind
from ...core.symbolic.device import MASK
from ..request import SOURCES

LANES = 128
TERM = np.dtype([(name, np.uint32) for name in TERM_FIELDS.split()])
CHECK = np.dtype([(name, np.uint32) for name in CHECK_FIELDS.split()])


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
    """An operation that the engine runs with its secrets tracked.

    A row holds the first share of each buffer, then any masks, then the random bytes.
    """

    def __init__(self, bench: Simulator, operation: Operation, secret: Collection[str]) -> None:
        self._bench, self.image, self.operation = bench, bench.image, operation
        layout = bench.image.layout
        self.widths = operation.widths(layout)
        sizes = self.widths | {name + MASK: size for name, size in self.widths.items() if layout.shares == 2}
        self.fields: dict[str, range] = {}
        self._bits = np.zeros(0, np.uint8)  # the source of each column, or 0 if it is no secret
        for name, size in (sizes | {"random": layout.random}).items():
            self.fields[name] = range(len(self._bits), len(self._bits) + size)
            source = name.removesuffix(MASK)
            is_secret = source in secret or source == "random" or layout.shares == 2
            bit = 1 << SOURCES.index(source) if is_secret else 0
            self._bits = np.append(self._bits, np.full(size, bit, np.uint8))
        self._sources = np.zeros(len(bench.image.platform.ram), np.uint32)
        #: The column that each byte of RAM comes from, where there is one.
        self.columns: dict[int, int] = {}

    def rows(self, values: Mapping[str, Bytes], noise: Bytes) -> Bytes:
        """Plain values as rows. `noise` is rows that supply the masks and the random bytes."""
        rows = noise.copy()
        for name, data in values.items():
            rows[:, self.fields[name]] = data ^ self._part(rows, name + MASK, name)
        return rows

    @property
    def row_bytes(self) -> int:
        return len(self._bits)

    def _part(self, rows: Bytes, name: str, like: str | None = None) -> Bytes:
        """The columns of one field. A missing one gives zeros as wide as the field `like`."""
        if like and name not in self.fields:
            return np.zeros_like(self._part(rows, like))
        return np.ascontiguousarray(rows[:, self.fields[name].start : self.fields[name].stop])

    def _calls(self, rows: Bytes) -> Calls:
        values = {name: self._part(rows, name) ^ self._part(rows, name + MASK, name) for name in self.widths}
        masks = {name: self._part(rows, name + MASK) for name in values if name + MASK in self.fields}
        return Calls(values, masks, np.zeros((len(rows), SEED_BYTES), np.uint8), self.image.layout)

    def describe(self, row: Bytes, with_random: bool) -> dict[str, str]:
        """The plain values and any masks, in hex."""
        calls = self._calls(row[None])
        parts = calls.values | {name + MASK: mask for name, mask in calls.masks.items()}
        if with_random:
            parts["random"] = self._part(row[None], "random")
        return {name: data.tobytes().hex() for name, data in parts.items() if data.size}

    @staticmethod
    def names(sources: int) -> tuple[str, ...]:
        """The buffers whose bits are set in `sources`."""
        return tuple(name for bit, name in enumerate(SOURCES) if (sources >> bit) & 1)

    @abstractmethod
    def follow(self, rows: Bytes, term_limit: int = 0) -> Followed:
        """Run up to `LANES` rows, along the path of the first."""

    def _result(self, engine: EngineRunner, cycles: Array) -> Followed:
        terms, checks, uses = engine.engine.tracked()
        engine.engine.take_seen()
        return Followed(
            cycles, np.frombuffer(checks, CHECK), np.frombuffer(terms, TERM), np.frombuffer(uses, np.uint8)
        )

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

    def __init__(self, bench: Simulator, operation: Operation, secret: Collection[str]) -> None:
        super().__init__(bench, operation, secret)
        image = bench.image
        self._engine = HarnessRunner(image, bench.device.snapshot(operation), operation, LANES, bench.rules)
        self._starts = {}
        for name, columns in self.fields.items():
            buffer = name.removesuffix(MASK)
            start = image.buffer(buffer).start
            if name != buffer:  # a mask is the second share
                start += getattr(image.layout, buffer)
            self._starts[name] = start
            self.columns |= {start + at: column for at, column in enumerate(columns)}
        for address, column in self.columns.items():
            self._sources[address - image.platform.ram.start] = self._bits[column]
        ram_start = image.platform.ram.start
        #: The bytes of RAM that the host writes before each call.
        self._inputs = np.array([*self.columns]) - ram_start
        #: The bytes of a word that the harness only rewrites.
        zero = image.parsed.symbols["masklab_zero"].start
        self._zero = np.arange(zero, zero + 4) - ram_start

    def _kept(self, followed: Followed) -> Array:
        """For each byte of RAM, whether it carries state from one call to the next."""
        is_kept = (followed.uses & USE_KEPT) == USE_KEPT
        is_kept[self._inputs] = is_kept[self._zero] = False
        return np.asarray(is_kept)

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
        for name, start in self._starts.items():
            engine.engine.write(start, self._part(lanes, name))
        engine.engine.track(self._sources, term_limit)
        followed = self._run(engine, LANES)
        cycles = followed.cycles
        stayed = cycles >= 0
        if not followed.is_cut_short:
            check_outputs(
                self.image, self.operation, self._calls(lanes[stayed]).values, engine.outputs()[stayed]
            )
            if self._kept(followed).any():
                followed = self._again(followed)
        return replace(followed, cycles=np.where(followed.cycles >= 0, cycles, -1)[: len(rows)])


class TrackedExternal(Tracked):
    """External firmware. Its secrets are the bytes of RAM that differ between calls at the trigger.

    That takes in its own masks, which nothing else would find, and its counters too.
    """

    def __init__(self, bench: Simulator, operation: Operation, secret: Collection[str]) -> None:
        super().__init__(bench, operation, secret)
        self._session = SerialSession(bench.image, bench.rules)
        self._pulses: dict[bytes, Pulse] = {}

    def _memory(self, rows: Bytes) -> Bytes:
        pulses = self._session.call(self.operation, self._calls(rows))[0]
        self._pulses |= {row.tobytes(): pulse for row, pulse in zip(rows, pulses, strict=True)}
        return np.array([np.frombuffer(pulse.start.ram, np.uint8) for pulse in pulses])

    def handlers(self, rows: Bytes) -> list[Handler]:
        return handlers_of(self.image, self.operation, self._calls(rows))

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
        followed = self._run(engine, LANES)
        return replace(followed, cycles=followed.cycles[: len(rows)])
