"""The bench with a real board. It has been run only against simulated scopes: see docs/boards.md."""

import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from ...core.activity import activity
from ...core.errors import MasklabError
from ...core.traces.source import TraceSource
from ...firmware import Image
from ...firmware.platforms import PLATFORMS
from ...firmware.window import Window
from ..bench import Bench
from ..inputs.calls import Operation
from ..inputs.function_plan import FunctionPlan
from ..inputs.plan_base import InputPlan
from ..inputs.plans import Plan
from ..inputs.schedule import Schedule
from ..simpleserial.client import Client, HarnessClient, connect
from ..simpleserial.framing import BUFFER_BYTES, LinkError
from .connection import ATTEMPTS, Connection
from .device import PhysicalDevice
from .scope import Scope
from .simulated_scope import SimulatedScope
from .traces import HardwareTraces
from .usb import open_scope


class ChipWhisperer(Bench):
    """A bench with a real board: a ChipWhisperer Nano, Lite, Pro or Husky, and its target.

    It programs the target unless that already runs the image, and makes one checked call. Use it in a `with`
    block, so that the scope is released.

    Args:
        image: The result of `firmware.build`. Or a function that builds it, given the name of the platform
            that is the scope's usual target.
        scope: A model's name, a serial number, or a scope that is open already, such as a `SimulatedScope`.
            By default it is the only one that is plugged in.
        gain: The gain in dB. By default it is chosen to suit the first traces. A Nano's is fixed.

    Raises:
        MasklabError: If the scope cannot be opened or does not suit the image, or the target cannot be
            programmed, has no clock or trigger, or gives a wrong output.
    """

    def __init__(
        self, image: Image | Callable[[str], Image], *, scope: Any = None, gain: float | None = None
    ) -> None:
        if not callable(image):
            super().__init__(image)
            _require_board(image)
        self.gain = gain
        self._closing = ExitStack()
        with ExitStack() as undo, activity("Connecting to the board"):
            undo.callback(self.close)
            handle = scope
            if scope is None or isinstance(scope, str):
                handle = open_scope(scope)
                self._closing.callback(_disconnect, handle)
            scope = Scope(handle)
            self._closing.callback(scope.close)
            if callable(image):
                super().__init__(image(scope.model.platform))
                _require_board(self.image)
            _require_gain(gain, scope)
            scope.suit(self.image)
            connection = Connection(scope, self.image, self._start_firmware(scope))
            simulated = handle.device if isinstance(handle, SimulatedScope) else None
            self.device: PhysicalDevice = PhysicalDevice(self.image, connection, gain, simulated)
            self._closing.callback(self.device.close)
            connection.persist(connection.require_clock)
            self._run_known_answer()
            undo.pop_all()

    def close(self) -> None:
        """Release the scope, unless it was open before."""
        self._closing.close()

    def __repr__(self) -> str:
        return repr(self.device)

    def _find_firmware(self, scope: Scope, attempts: int) -> Client:
        """Reset the target, and require it to run the image, as far as it can say."""
        for left in reversed(range(attempts)):
            try:
                client = connect(scope, self.image)
                if isinstance(client, HarnessClient):
                    info = client.info()
                    if info.build_hash != self.image.build_hash:
                        raise MasklabError(
                            f"the target runs another build, of {info.title}, even after programming"
                        )
                return client
            except LinkError:
                if not left:
                    raise
        raise AssertionError

    def _start_firmware(self, scope: Scope) -> Client:
        """Find the image running on the target, programming it if need be."""
        if not self.image.external:  # external firmware cannot say what it is
            with suppress(MasklabError):
                return self._find_firmware(scope, attempts=1)
        scope.flash(self.image)
        try:
            return self._find_firmware(scope, ATTEMPTS // 2)
        except LinkError as error:
            cure = f"check that it is a {self.image.platform.name} (the image's platform), and its wiring"
            raise MasklabError(f"{error} after programming; {cure}") from None

    def _run_known_answer(self) -> None:
        """One call on the standard key and input. It also shows that the trigger arrives."""
        image = self.image
        framing = self.device.connection.target.framing
        size = framing.answer_bytes(image.layout.shares * image.layout.output)
        if image.external and size > BUFFER_BYTES:
            raise MasklabError(
                f"the reply takes {size} bytes on the wire, and the scope keeps only {BUFFER_BYTES} while it "
                "captures; make the firmware reply with less"
            )
        operation = Operation(Window())
        plan: InputPlan
        if image.function:
            plan = FunctionPlan("random", image.function.signature, seed=0)
        else:
            plan = Plan(
                "fixed-vs-random", image, operation, seed=0, vary="nonce" if image.layout.tag else None
            )
        self.device.call(operation, Schedule(image, operation, plan, secret_masks=True).draw(0, 1).calls)

    def trace_source(
        self, schedule: Schedule, count: int, check_all: bool, earlier: Mapping[str, Any] | None = None
    ) -> TraceSource:
        return HardwareTraces(self.device, schedule, count, earlier)


def _disconnect(handle: Any) -> None:
    with suppress(Exception):  # it may be gone already
        handle.dis()


def _require_board(image: Image) -> None:
    if image.linked:
        raise MasklabError(
            f"{image.title} lies in a linked ELF file, which only the simulator can call into; "
            "for a board, describe it by its sources, objects or archives"
        )
    if image.platform.programmer is None:
        boards = ", ".join(name for name, platform in PLATFORMS.items() if platform.programmer)
        raise MasklabError(f"{image.platform.name} is no board; build for one of {boards}")


def _require_gain(gain: float | None, scope: Scope) -> None:
    model = scope.model
    if gain is not None and model.is_nano:
        raise MasklabError("`gain=` does not apply: the Nano's is fixed")
    if gain is not None and not (math.isfinite(gain) and model.gains[0] <= gain <= model.gains[1]):
        raise MasklabError(
            f"the {model.name}'s gain must be from {model.gains[0]} to {model.gains[1]} dB, not {gain}"
        )
