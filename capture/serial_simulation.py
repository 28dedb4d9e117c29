"""The traces of anyone's SimpleSerial firmware. Every call goes through the simulated board's UART.

One board makes all the calls in order, so a generator of the firmware's own runs on as it would on a chip.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Bytes
from ..core.errors import MasklabError
from ..core.source import Batch
from .board import Board, Pulse
from .follow_ups import Pair
from .journal import Journal
from .lockstep import load_program
from .operation import Calls, Operation, check_outputs
from .replay import Replay
from .rows import Rows, Schedule
from .seeds import Stream, generator
from .simulated import Simulated
from .target import connect

if TYPE_CHECKING:
    from .simulator import Simulator

#: The traces that size the others: of a plan, and of a follow-up.
_PROBED_CALLS, _PROBED_PAIRS = 32, 8


class Session:
    """A board from its reset. `made` counts the rows of a plan that it has been given."""

    def __init__(self, bench: "Simulator", seed: int = 0) -> None:
        self._bench, self.made = bench, 0
        self._board: Board = bench._boot(int(generator(seed, Stream.CHIP).random_raw()))
        self._target = connect(self._board, bench.image)
        self._replay: Replay | None = None

    def call(self, operation: Operation, calls: Calls) -> tuple[list[Pulse], Bytes]:
        """Make each call. Returns its first pulse of the trigger, as a scope takes it, and its output."""
        image, board, count = self._bench.image, self._board, len(calls.seeds)
        outputs = np.empty((count, operation.output_bytes(image.layout)), np.uint8)
        firsts = []
        for row, output in enumerate(outputs):
            pulses: list[Pulse] = []
            self._target.send(calls[row : row + 1])
            board.on_pulse = pulses.append
            self._target.execute(operation)
            board.on_pulse = None
            if not pulses:
                fault = "it stays high" if board.chip.trigger_is_high else "the command does not raise it"
                raise MasklabError(
                    f"the simulated scope saw no trigger: {board.chip.trigger_fault() or fault}"
                )
            firsts.append(pulses[0])
            output[:] = np.frombuffer(self._target.receive(len(output)), np.uint8)
        check_outputs(image, operation, calls.values, outputs)
        return firsts, outputs

    def journals(
        self, operation: Operation, calls: Calls, only: Sequence[int | None] = (None, None)
    ) -> list[list[Journal]]:
        """Make each call. For any key command and then the other, a journal of each, with that `only`."""
        rows = range(len(calls.seeds))
        keys, executions = [Journal(only[0]) for _ in rows], [Journal(only[-1]) for _ in rows]
        for row in rows:
            with self._board.writing(keys[row]):
                self._target.send(calls[row : row + 1])
            with self._board.writing(executions[row]):
                self._target.execute(operation)
        return [keys, executions] if self._bench.image.layout.key else [executions]

    def replay(self, pulses: list[Pulse], lanes: int) -> Replay:
        if self._replay is None:
            bench = self._bench
            self._replay = Replay(
                bench.image.platform, load_program(bench.image, bench.rules), pulses[0], lanes
            )
        self._replay.load(pulses)
        return self._replay


class SerialSimulation(Simulated):
    """Rows are cheap only in order, so there is one stride, and one job."""

    _MOST_LANES = 128

    def __init__(self, bench: "Simulator", schedule: Schedule, count: int, check_all: bool) -> None:
        super().__init__(bench, schedule, count, check_all)
        self.stride = count

    def _start(self, calls: int) -> tuple[Session, list[Pulse]]:
        schedule = self._schedule
        session = Session(self._bench, schedule.plan.seed)
        return session, session.call(schedule.operation, schedule.draw(0, calls, warm_up=True).calls)[0]

    def _probe(self) -> Iterator[Replay]:
        session, pulses = self._start(1 + _PROBED_CALLS)
        yield session.replay(pulses[1:], self._lanes)  # the first call after a reset is never recorded

    def _following_up(self, pair: Pair) -> "SerialPairSimulation":
        return SerialPairSimulation(self, pair)

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        session: Session | None = vars(self._local).pop("session", None)
        if session is None or session.made > start:
            session = self._start(1)[0]
        operation = self._schedule.operation
        for _, rows in self._schedule.pieces(session.made, start, self._lanes):
            session.call(operation, rows.calls)
        for first, rows in self._schedule.pieces(start, stop, self._lanes):
            pulses, outputs = session.call(operation, rows.calls)
            yield self._replayed(session, pulses, rows, first, outputs)
        session.made = stop
        self._local.session = session

    def _replayed(
        self, session: Session, pulses: list[Pulse], rows: Rows, first: int, outputs: Bytes
    ) -> Batch:
        engine = session.replay(pulses, self._lanes)
        traces, lengths = self._record(engine, np.resize(rows.noise_keys, self._lanes))
        self._seen.update(engine.engine.take_seen())
        return rows.batch(first, traces[: len(rows)], lengths[: len(rows)], outputs)


class SerialPairSimulation(SerialSimulation):
    """A follow-up, on one board. Whatever is read, it starts from the reset."""

    def __init__(self, first: SerialSimulation, pair: Pair) -> None:
        self._begin_like(first, pair)
        self.stride = self._count

    def _made(self, session: Session, first: int, count: int) -> tuple[list[Pulse], Rows, Bytes]:
        """The recorded calls of `count` rows from `first`, each straight after its earlier ones."""
        calls = list(self._pair.draw(first, self._lanes))
        pulses, outputs = [], []
        for row in range(count):
            for rows in calls:
                made = session.call(self._schedule.operation, rows.calls[row : row + 1])
            pulses += made[0]
            outputs.append(made[1])
        return pulses, calls[-1][:count], np.concatenate(outputs)

    def _probe(self) -> Iterator[Replay]:
        session = self._start(1)[0]
        yield session.replay(self._made(session, 0, _PROBED_PAIRS)[0], self._lanes)

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        session = self._start(1)[0]
        for first in range(0, stop, self._lanes):
            pulses, rows, outputs = self._made(session, first, min(self._lanes, stop - first))
            if first + len(rows) > start:
                batch = self._replayed(session, pulses, rows, first, outputs)
                yield replace(batch.select(slice(max(start - first, 0), None)), start=max(first, start))
