"""Calls through the serial line of one simulated board, in order from its reset."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Bytes
from ...core.errors import MasklabError
from ...firmware import Image
from ..emulator.board import Board, Pulse
from ..emulator.journal import Journal
from ..emulator.markers import load_program
from ..inputs.calls import Calls, Operation, check_outputs
from ..inputs.seeds import Stream, generator
from ..simpleserial.client import baud_rate, connect
from .replay_runner import ReplayRunner


def boot(image: Image, seed: int = 0) -> Board:
    """A board that has just started the image. `seed` is for its random generator."""
    return Board(image.platform, load_program(image), baud_rate(image), seed)


class SerialSession:
    """A board from its reset. `made` counts the rows of a plan that it has been given."""

    def __init__(self, image: Image, rules: str | None = None, seed: int = 0) -> None:
        self._image, self._rules, self.made = image, rules, 0
        self._board = boot(image, int(generator(seed, Stream.CHIP).random_raw()))
        self._target = connect(self._board, image)
        self._replay: ReplayRunner | None = None

    def call(self, operation: Operation, calls: Calls) -> tuple[list[Pulse], Bytes]:
        """Make each call. Returns its first pulse of the trigger, as a scope takes it, and its output."""
        image, board, count = self._image, self._board, len(calls.seeds)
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
        return [keys, executions] if self._image.layout.key else [executions]

    def replay(self, pulses: list[Pulse], lanes: int) -> ReplayRunner:
        if self._replay is None:
            self._replay = ReplayRunner(
                self._image.platform, load_program(self._image, self._rules), pulses[0], lanes
            )
        self._replay.load(pulses)
        return self._replay
