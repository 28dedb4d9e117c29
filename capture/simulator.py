"""The simulated bench: a board model that speaks SimpleSerial, and the engine that makes its traces."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array, Bytes
from ..core.cortex_m import DEFAULT_RULES, RULES
from ..core.errors import MasklabError
from ..core.leakage import DEFAULT_MODEL, DEFAULT_NOISE, MODEL_REVISION, MODELS
from ..core.values import choose, parse_hex
from ..firmware import Image
from ..firmware.window import Window
from . import _engine
from .board import Board, Snapshot
from .lockstep import LockStep, load_program
from .operation import Calls, Operation, check_outputs
from .seeds import Stream, choose_seed, generator
from .simpleserial import Target

MAX_NOISE = 2000


@dataclass(frozen=True)
class RunResult:
    """One call. `output` is None when a tag was rejected. `cycles` are modelled, over the window."""

    output: bytes | None
    cycles: int


class Simulator:
    """A bench that needs no hardware. `noise` is a standard deviation in ADC codes.

    `rules` picks a side where the sources disagree on what an instruction puts on the operand latches.

    >>> from masklab import firmware
    >>> with Simulator(firmware.build("gift64")) as bench:
    ...     bench.run(key=bytes(16), input=bytes(8)).output.hex()
    'f62bc3ef34f775ac'
    """

    def __init__(
        self,
        image: Image,
        *,
        model: str = DEFAULT_MODEL,
        noise: float = DEFAULT_NOISE,
        rules: str = DEFAULT_RULES,
    ) -> None:
        if not isinstance(image, Image):
            raise MasklabError("a Simulator takes the image that firmware.build returns")
        if not (math.isfinite(noise) and 0 <= noise <= MAX_NOISE):
            raise MasklabError(f"the noise must be from 0 to {MAX_NOISE} ADC codes, not {noise}")
        self.image, self.model, self.noise = image, choose(model, MODELS, "leakage model"), float(noise)
        self.rules = choose(rules, RULES, "set of operand rules")
        self._snapshots: dict[Operation, Snapshot] = {}

    def __enter__(self) -> "Simulator":
        return self

    def __exit__(self, *exception: object) -> None:
        """There is nothing to release, so lazy traces stay readable after the block."""

    def __repr__(self) -> str:
        return f"<simulated {self.image.platform.name} running {self.image.title}, model {self.model}>"

    def run(
        self,
        key: bytes | str,
        input: bytes | str,
        *,
        nonce: bytes | str | None = None,
        ad: bytes | str | None = None,
        decrypt: bool = False,
        window: str | None = None,
        masks_off: bool = False,
        seed: int | None = None,
    ) -> RunResult:
        """Make one call on the board, over its serial line. An AEAD's ciphertext ends in its tag."""
        layout = self.image.layout
        data = {"key": parse_hex(key, "the key", layout.key)}
        data["input"] = parse_hex(input, "the input", None if layout.tag else layout.input)
        lengths = {}
        if layout.tag:
            if nonce is None:
                raise MasklabError(f"{self.image.name} needs a nonce of {layout.nonce} bytes; give --nonce")
            if decrypt and len(data["input"]) < layout.tag:
                raise MasklabError(f"the input is too short: a ciphertext ends in its {layout.tag}-byte tag")
            data["nonce"] = parse_hex(nonce, "the nonce", layout.nonce)
            data["ad"] = parse_hex(ad or b"", "the associated data")
            lengths = {
                "ad_bytes": len(data["ad"]),
                "message_bytes": len(data["input"]) - decrypt * layout.tag,
            }
        elif nonce is not None or ad is not None:
            raise MasklabError(f"{self.image.name} is no AEAD, so it takes no nonce or associated data")
        operation = Operation(self._window(window), decrypt, masks_off, **lengths).check(self.image)
        values = {name: np.frombuffer(value, np.uint8)[None] for name, value in data.items()}
        random = None if masks_off else generator(choose_seed(seed), Stream.MASKS)
        return self._rehearse(operation, Calls.protect(values, layout, random))

    # The rest serves the other modules of this package.

    def _window(self, text: str | None) -> Window:
        return self.image.window if text is None else Window.parse(text, self.image.rounds)

    @property
    def _weights(self) -> bytes:
        return bytes(effect.weight for effect in MODELS[self.model])

    def _describe(self) -> dict[str, Any]:
        weights = {effect.name: effect.weight for effect in MODELS[self.model]}
        return {
            "kind": "simulator",
            "model": self.model,
            "rules": self.rules,
            "revision": MODEL_REVISION,
            "weights": weights,
            "noise": self.noise,
        }

    def _boot(self) -> Board:
        return Board(self.image, load_program(self.image))

    def _snapshot(self, operation: Operation) -> Snapshot:
        """The state in which a fresh board begins its first call, but for the data."""
        if operation not in self._snapshots:
            board, taken = self._boot(), list[Snapshot]()
            board.watch(self.image.parsed.symbols["masklab_execute"].start, taken.append, halt=True)
            target = Target(board, self.image.layout)
            target.command("S", bytes(16))
            with suppress(MasklabError):  # the halted board cannot acknowledge
                target.execute(operation)
            if not taken:
                raise MasklabError(f"{self.image.title} did not start the operation")
            self._snapshots[operation] = taken[0]
        return self._snapshots[operation]

    def _rehearse(self, operation: Operation, calls: Calls) -> RunResult:
        """Make one call in both engines, which must agree. Lock-step goes first, as it knows the bounds."""
        engine = LockStep(self.image, self._snapshot(operation), operation, _engine.LANE_STEP)

        def spread(rows: dict[str, Bytes]) -> dict[str, Bytes]:
            return {name: np.repeat(data[:1], engine.lanes, axis=0) for name, data in rows.items()}

        engine.load(
            Calls(spread(calls.values), spread(calls.masks), np.repeat(calls.seeds[:1], engine.lanes, axis=0))
        )
        cycles = int(engine.run()[0])
        board = self._boot()
        target = Target(board, self.image.layout)
        target.send(calls)
        accepted = target.execute(operation)
        output = target.receive(operation.output_bytes(self.image.layout))
        if not board.chip.trigger_pulses:
            raise MasklabError(f"the simulated scope saw no trigger: {board.chip.trigger_fault()}")
        outputs: Array = engine.outputs()[:1]
        if output != outputs.tobytes():
            raise MasklabError(
                f"the board gave {output.hex()} but the lock-step engine {outputs.tobytes().hex()}; "
                "does the code read memory that it never wrote?"
            )
        check_outputs(self.image, operation, calls[:1].values, outputs)
        return RunResult(output if accepted else None, cycles)
