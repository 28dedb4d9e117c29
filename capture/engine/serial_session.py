"""Calls through the serial line of one simulated board, in order from its reset."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...core.arrays import Bytes
from ...core.errors import MasklabError
from ...core.isa.timing import Timing
from ...firmware import Image
from ..emulator.board import Board, Pulse
from ..emulator.journal import Journal
from ..emulator.markers import load_program
from ..inputs.calls import Calls, Operation, check_outputs
from ..inputs.seeds import Stream, generator
from ..simpleserial.client import ExternalClient, baud_rate, connect
from .replay_runner import ReplayRunner


def boot(image: Image, seed: int = 0) -> Board:
    """A board that has just started the image. `seed` is for its random generator."""
    return Board(image.platform, load_program(image), baud_rate(image), seed)


class SerialSession:
    """One simulated board from its reset, and the client that talks to it."""

    def __init__(
        self, image: Image, rules: str | None = None, seed: int = 0, timing: Timing | None = None
    ) -> None:
        self._image = image
        self._timing = timing or image.platform.processor.timing
        self._rules = rules
        #: How many traces of a plan the board has made. The session's owner keeps this count.
        self.traces_made = 0
        #: The most pulses of the trigger that a call has given.
        self.most_pulses = 0
        self._board = boot(image, int(generator(seed, Stream.CHIP).random_raw()))
        self._client = connect(self._board, image)
        self._replay: ReplayRunner | None = None

    def call(self, operation: Operation, calls: Calls) -> tuple[list[Pulse], Bytes]:
        """Make each call. Returns its first pulse of the trigger, as a scope takes it, and its output."""
        image = self._image
        board = self._board
        outputs = np.empty((len(calls.seeds), operation.output_bytes(image.layout)), np.uint8)
        first_pulses = []
        for row, output in enumerate(outputs):
            pulses: list[Pulse] = []
            self._client.send(calls[row : row + 1])
            board.on_pulse = pulses.append
            self._client.execute(operation)
            board.on_pulse = None
            if not pulses:
                fault = "it stays high" if board.chip.trigger_is_high else "the command does not raise it"
                raise MasklabError(
                    f"the simulated scope saw no trigger: {board.chip.trigger_fault() or fault}"
                )
            first_pulses.append(pulses[0])
            self.most_pulses = max(self.most_pulses, len(pulses))
            output[:] = np.frombuffer(self._client.receive(len(output)), np.uint8)
        check_outputs(image, operation, calls.values, outputs)
        return first_pulses, outputs

    def journals(
        self, operation: Operation, calls: Calls, only: Sequence[int] | None = None
    ) -> list[list[Journal]]:
        """Make each call, and return a journal for each command of each call, [command][call].

        The commands are those that set any masks and any key, and the one that computes. `only` gives
        `Journal.only` for each.
        """
        client = self._client
        assert isinstance(client, ExternalClient)
        by_call = []
        for row in range(len(calls.seeds)):
            commands = client.preparations(calls[row : row + 1])
            commands.append(partial(client.execute, operation))
            by_call.append([Journal(only[at] if only else None) for at in range(len(commands))])
            for command, journal in zip(commands, by_call[-1], strict=True):
                with self._board.writing(journal):
                    command()
        return [list(journals) for journals in zip(*by_call, strict=True)]

    def replay(self, pulses: list[Pulse], lanes: int) -> ReplayRunner:
        """A runner that is loaded with these pulses. It is reused, so the first `lanes` counts."""
        if self._replay is None:
            self._replay = ReplayRunner(
                self._image.platform, load_program(self._image, self._rules), pulses[0], lanes
            )
            self._replay.use_timing(self._timing)
        self._replay.load(pulses)
        return self._replay
