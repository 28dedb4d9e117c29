"""A stand-in for a ChipWhisperer scope, so that the `chipwhisperer` package can drive the simulated board."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from . import _engine
from .board import Snapshot
from .lockstep import LockStep
from .operation import Operation
from .seeds import Stream, choose_seed, generator, random_keys
from .simulation import MAX_CYCLES
from .simulator import Simulator

#: Codes are read as those of a 12-bit converter whose zero lies here.
_ADC_BITS, _ADC_ZERO = 12, 1024


@dataclass
class _Adc:
    """There is one sample per cycle. `trig_count` is the length of the last trigger."""

    samples: int = 5000
    offset: int = 0
    trig_count: int = 0


class _Features:
    def check_feature(self, name: str) -> bool:
        return False


class _Serial:
    """The serial port, under the names that `chipwhisperer` 6.0 calls."""

    def __init__(self, scope: "SimulatedScope") -> None:
        self._scope, self._usb, self._received = scope, _Features(), bytearray()

    def init(self, baud: int = 115200, stopbits: int = 1, parity: str = "none") -> None:
        self._scope._board.chip.host_baud = baud

    def write(self, data: str | bytes | bytearray | list[int]) -> None:
        self._received += self._scope._board.feed(
            data.encode("latin-1") if isinstance(data, str) else bytes(data)
        )

    def read(self, count: int = 0, timeout: int = 0) -> bytes:
        data = bytes(self._received[: count or None])
        del self._received[: len(data)]
        return data

    def inWaiting(self) -> int:
        return len(self._received)

    def in_waiting_tx(self) -> int:
        return 0


class SimulatedScope:
    """Pass it to `cw.target(scope, cw.targets.SimpleSerial2)` and `cw.capture_trace`.

    Every command runs on the board model. The lock-step engine repeats the call from the board's
    state to make the trace, over the window that the image was built with unless `window` is given.
    """

    def __init__(self, bench: Simulator, *, window: str | None = None, seed: int | None = None) -> None:
        self.adc = _Adc()
        self._bench, self._operation = bench, Operation(bench._window(window))
        self._random = generator(choose_seed(seed), Stream.NOISE)
        self._board, self._serial = bench._boot(), _Serial(self)
        self._board.watch(bench.image.parsed.symbols["masklab_execute"].start, self._on_call)
        self._armed_at: int | None = None
        self._call: Snapshot | None = None
        self._codes: Array = np.zeros(0, np.int16)

    def default_setup(self, verbose: bool = True) -> None:
        self.adc = _Adc()

    def dis(self) -> bool:
        return True

    def arm(self) -> None:
        self._armed_at, self._call = self._board.chip.trigger_pulses, None

    def capture(self, poll_done: bool = False) -> bool:
        """True on failure, as on the real scope: there was no trigger since `arm`."""
        call, self._call = self._call, None
        triggered, self._armed_at = self._armed_at not in (None, self._board.chip.trigger_pulses), None
        if call is None or not triggered:
            return True
        engine = LockStep(self._bench.image, call, self._operation, _engine.LANE_STEP)
        samples, lengths = engine.record(
            self._bench._weights, min(self.adc.offset + self.adc.samples, MAX_CYCLES)
        )
        engine.add_noise(samples, random_keys(self._random, engine.lanes), self._bench.noise)
        self.adc.trig_count = int(lengths[0])
        self._codes = np.clip(samples[self.adc.offset :, 0] + _ADC_ZERO, 0, 2**_ADC_BITS - 1).astype(np.int16)
        return False

    def get_last_trace(self, as_int: bool = False) -> Array:
        return self._codes if as_int else self._codes / 2**_ADC_BITS - 0.5

    def _on_call(self, snapshot: Snapshot) -> None:
        if self._armed_at is not None and self._call is None:
            self._call = snapshot

    def _get_usart(self) -> _Serial:
        return self._serial

    def _getNAEUSB(self) -> _Features:
        return _Features()
