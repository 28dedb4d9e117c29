"""The bench with a real board. It has been run only against simulated scopes: see docs/boards.md."""

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from ...core.errors import MasklabError
from ...core.traces.source import TraceSource
from ...firmware import Image
from ...firmware.platforms import PLATFORMS
from ...firmware.window import Window
from ..bench import Bench
from ..inputs.calls import Operation
from ..inputs.plans import Plan
from ..inputs.schedule import Schedule
from ..simpleserial.client import Client, HarnessClient, connect
from ..simpleserial.framing import BUFFER_BYTES, LinkError
from .connection import ATTEMPTS, Connection
from .device import PhysicalDevice
from .scope import Scope
from .traces import HardwareTraces
from .usb import open_scope


class ChipWhisperer(Bench):
    """A Nano, Lite, Pro or Husky, whose target gets the image unless it already runs it.

    `scope` is a model's name, a serial number, or a scope that is open already, such as a `SimulatedScope`.
    By default it is the only one that is plugged in. `gain` is in dB, and by default suits the first traces.
    In place of the image, a function may build it, given the name of the scope's usual platform.
    """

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
            instrument = Scope(self._scope)
            self._closing.callback(instrument.close)
            if callable(image):
                super().__init__(image(instrument.model.platform))
                _require_board(self.image)
            _require_gain(gain, instrument)
            instrument.suit(self.image)
            connection = Connection(instrument, self.image, self._start_firmware(instrument))
            self.device: PhysicalDevice = PhysicalDevice(self.image, connection, self._scope, gain)
            self._closing.callback(self.device.close)
            connection.persist(connection.require_clock)
            self._run_known_answer()
            undo.pop_all()

    def close(self) -> None:
        """Release the scope, unless it was open before."""
        self._closing.close()

    def __repr__(self) -> str:
        return repr(self.device)

    def _find_firmware(self, instrument: Scope, attempts: int) -> Client:
        """Reset the target, and require it to run the image, as far as it can say."""
        for left in reversed(range(attempts)):
            try:
                target = connect(instrument, self.image)
                if (
                    isinstance(target, HarnessClient)
                    and (info := target.info()).build_hash != self.image.build_hash
                ):
                    raise MasklabError(
                        f"the target runs another build, of {info.title}, even after programming"
                    )
                return target
            except LinkError:
                if not left:
                    raise
        raise AssertionError

    def _start_firmware(self, instrument: Scope) -> Client:
        if not self.image.external:  # others' firmware cannot say what it is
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
        image, framing = self.image, self.device.connection.target.framing
        size = framing.answer_bytes(image.layout.shares * image.layout.output)
        if image.external and size > BUFFER_BYTES:
            raise MasklabError(
                f"the reply takes {size} bytes on the wire, and the scope keeps only {BUFFER_BYTES} while it "
                "captures; make the firmware reply with less"
            )
        operation = Operation(Window())
        plan = Plan("fixed-vs-random", image, operation, 0, vary="nonce" if image.layout.tag else None)
        self.device.call(operation, Schedule(image, operation, plan, secret_masks=True).draw(0, 1).calls)

    def trace_source(
        self, schedule: Schedule, count: int, check_all: bool, earlier: Mapping[str, Any] | None = None
    ) -> TraceSource:
        return HardwareTraces(self.device, schedule, count, earlier)


def _disconnect(scope: Any) -> None:
    with suppress(Exception):  # it may be gone already
        scope.dis()


def _require_board(image: Image) -> None:
    if image.platform.programmer is None:
        boards = ", ".join(name for name, platform in PLATFORMS.items() if platform.programmer)
        raise MasklabError(f"{image.platform.name} is no board; build for one of {boards}")


def _require_gain(gain: float | None, instrument: Scope) -> None:
    model = instrument.model
    if gain is not None and model.is_nano:
        raise MasklabError("--gain does not apply: the Nano's is fixed")
    if gain is not None and not (math.isfinite(gain) and model.gains[0] <= gain <= model.gains[1]):
        raise MasklabError(
            f"the {model.name}'s gain must be from {model.gains[0]} to {model.gains[1]} dB, not {gain}"
        )
