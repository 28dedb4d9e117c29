"""The bench with a real board. It has been run only against simulated scopes: see docs/boards.md."""

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any

import numpy as np

from ..core.errors import MasklabError
from ..core.source import TraceSource
from ..firmware import Image
from ..firmware.platforms import PLATFORMS
from ..firmware.window import Window
from .acquisition import Acquisition
from .bench import Bench, RunResult
from .coverage import Coverage
from .instrument import Instrument
from .operation import Calls, Operation, find_wrong_outputs
from .plans import Plan
from .rig import ATTEMPTS, Rig
from .rows import Schedule
from .scope import SimulatedScope
from .simpleserial import BUFFER_BYTES, LinkError
from .simulator import Simulator
from .target import Firmware, Target, connect
from .usb import open_scope

_RUN_SAMPLES = 120


class ChipWhisperer(Bench):
    """A Nano, Lite, Pro or Husky, whose target gets the image unless it already runs it.

    `scope` is a model's name, a serial number, or a scope that is open already, such as a `SimulatedScope`.
    By default it is the only one that is plugged in. `gain` is in dB, and by default suits the first traces.
    In place of the image, a function may build it, given the name of the scope's usual platform.
    """

    _physical = True
    _MOST_CALLS_FOR_A_TRACE = 8

    def __init__(
        self, image: Image | Callable[[str], Image], *, scope: Any = None, gain: float | None = None
    ) -> None:
        if not callable(image):
            super().__init__(image)
            _require_board(image)
        self._owns_scope = scope is None or isinstance(scope, str)
        self._scope, self.gain = open_scope(scope) if self._owns_scope else scope, gain
        self._closing = ExitStack()
        with ExitStack() as undo:
            undo.callback(self.close)
            if self._owns_scope:
                self._closing.callback(_disconnect, self._scope)
            instrument = Instrument(self._scope)
            self._closing.callback(instrument.close)
            if callable(image):
                super().__init__(image(instrument.model.platform))
                _require_board(self.image)
            _require_gain(gain, instrument)
            instrument.suit(self.image)
            self._opened: Rig | None = Rig(instrument, self.image, self._start_firmware(instrument))
            self._rig.persist(self._rig.require_clock)
            self._run_known_answer()
            undo.pop_all()

    def close(self) -> None:
        """Release the scope, unless it was open before."""
        self._opened = None
        self._closing.close()

    def __repr__(self) -> str:
        scope = f"ChipWhisperer {self._opened.instrument.model.name}" if self._opened else "closed bench"
        return f"<{scope} with a {self.image.platform.name} running {self.image.title}>"

    @property
    def _rig(self) -> Rig:
        if self._opened is None:
            raise MasklabError("the bench is closed; read a board's traces inside its `with` block")
        return self._opened

    def _find_firmware(self, instrument: Instrument, attempts: int) -> Firmware:
        """Reset the target, and require it to run the image, as far as it can say."""
        for left in reversed(range(attempts)):
            try:
                target = connect(instrument, self.image)
                if isinstance(target, Target) and (info := target.info()).build_hash != self.image.build_hash:
                    raise MasklabError(
                        f"the target runs another build, of {info.title}, even after programming"
                    )
                return target
            except LinkError:
                if not left:
                    raise
        raise AssertionError

    def _start_firmware(self, instrument: Instrument) -> Firmware:
        if not self.image.stock:  # others' firmware cannot say what it is
            with suppress(MasklabError):
                return self._find_firmware(instrument, 1)
        instrument.flash(self.image)
        try:
            return self._find_firmware(instrument, ATTEMPTS // 2)
        except LinkError as error:
            cure = f"check that it is a {self.image.platform.name} (see --platform), and its wiring"
            raise MasklabError(f"{error} after programming; {cure}") from None

    def _run_known_answer(self) -> None:
        """One call on the standard key and input. It also shows that the trigger arrives."""
        image, framing = self.image, self._rig.target.framing
        size = framing.answer_bytes(image.layout.shares * image.layout.output)
        if image.stock and size > BUFFER_BYTES:
            raise MasklabError(
                f"the reply takes {size} bytes on the wire, and the scope keeps only {BUFFER_BYTES} while it "
                "captures; make the firmware reply with less"
            )
        operation = Operation(Window())
        plan = Plan("fixed-vs-random", image, operation, 0, vary="nonce" if image.layout.tag else None)
        self._call(operation, Schedule(image, operation, plan, secret_masks=True).draw(0, 1).calls)

    # The rest serves the other modules of this package.

    def _call(self, operation: Operation, calls: Calls) -> RunResult:
        rig, calls = self._rig, calls[:1]
        rig.instrument.patience = rig.instrument.FIRST_PATIENCE

        def attempt() -> RunResult:
            rig.instrument.aim(0, _RUN_SAMPLES)
            accepted, output, trigger = rig.call(operation, calls)
            outputs = np.frombuffer(output, np.uint8)[None]
            for message in find_wrong_outputs(self.image, operation, calls.values, outputs).values():
                raise LinkError("wrong output", message)
            cycles = round(trigger / rig.instrument.model.samples_per_cycle)
            return RunResult(output if accepted else None, cycles)

        return rig.persist(attempt)

    @cached_property
    def _model(self) -> Simulator:
        return Simulator(self.image)

    def _coverage(self, operation: Operation) -> Coverage | None:
        return self._model._coverage(operation)

    def _describe(self) -> dict[str, Any]:
        instrument = self._rig.instrument
        scope = {"scope": instrument.model.name, "serial_number": instrument.serial_number}
        simulated = self._scope._bench._describe() if isinstance(self._scope, SimulatedScope) else {}
        return {**simulated, "kind": "chipwhisperer", **scope, "clock_hz": round(instrument.clock_hz, -3)}

    def _source(
        self, schedule: Schedule, count: int, check_all: bool, earlier: Mapping[str, Any] | None = None
    ) -> TraceSource:
        return Acquisition(self, schedule, count, earlier)


def _disconnect(scope: Any) -> None:
    with suppress(Exception):  # it may be gone already
        scope.dis()


def _require_board(image: Image) -> None:
    if image.platform.programmer is None:
        boards = ", ".join(name for name, platform in PLATFORMS.items() if platform.programmer)
        raise MasklabError(f"{image.platform.name} is no board; build for one of {boards}")


def _require_gain(gain: float | None, instrument: Instrument) -> None:
    model = instrument.model
    if gain is not None and model.is_nano:
        raise MasklabError("--gain does not apply: the Nano's is fixed")
    if gain is not None and not (math.isfinite(gain) and model.gains[0] <= gain <= model.gains[1]):
        raise MasklabError(
            f"the {model.name}'s gain must be from {model.gains[0]} to {model.gains[1]} dB, not {gain}"
        )
