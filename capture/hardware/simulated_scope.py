"""A stand-in for a ChipWhisperer scope, so that the `chipwhisperer` package can drive the simulated board."""

import logging
import sys
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.formats.model_file import chip_model
from ...core.leakage.model import DEFAULT_MODEL, DEFAULT_NOISE
from ...firmware import Image
from .._engine import LANE_STEP
from ..emulator.board import INSTRUCTION_LIMIT, Board, Pulse, Sequel, Snapshot
from ..emulator.chips import CHIPS
from ..emulator.markers import load_program
from ..emulator.program import Program
from ..engine.harness_runner import HarnessRunner
from ..engine.replay_runner import ReplayRunner, SequelRunner
from ..engine.runner import EngineRunner
from ..inputs.calls import Operation
from ..inputs.seeds import Stream, choose_seed, generator
from ..simpleserial.client import baud_rate
from ..simulator.bench import Simulator
from ..simulator.device import SimulatedDevice
from ..simulator.traces import MAX_CYCLES
from ..twin.scale import DEFAULT_GAIN_DB, FULL_SCALE
from . import sam_ba
from .scope_specs import IDEAL, ScopeModel, clock_divider, get_scope_model
from .simulated_ports import BootLoader, Features, Programmers, Serial
from .simulated_scope_parts import (
    Adc,
    Clock,
    Errors,
    Gain,
    Pins,
    RefusedSetting,
    Trigger,
)
from .simulated_signal import Sampling, noise, signal

#: The ideal scope has one sample per cycle, no limits, and its zero at a quarter of its range.
_IDEAL = ScopeModel(IDEAL, IDEAL, product_id=0, platform="", bits=12, buffer=MAX_CYCLES, samples_per_cycle=1)
_IDEAL_ZERO = 1024
#: A real input is AC-coupled and inverts. A fitted model has that in its impulse, and any other gets it here.
_MEAN_LEVEL = 400
_SERIAL_BUFFER = 128
#: An IT instruction may take no cycle, so a cycle can hold two instructions.
_MOST_INSTRUCTIONS_PER_CYCLE = 2
#: A Nano's 7.5 MHz and the 7.37 MHz of other targets count as one clock.
_RATIO_TOLERANCE = 0.02

_log = logging.getLogger(__name__)


class _Unfinished(NamedTuple):
    """A record that outlasts its pulse. `level` is its signal as far as the pulse goes."""

    pulse: Pulse
    sequel: Sequel
    sampling: Sampling
    level: Array


def _as_measured(device: SimulatedDevice) -> SimulatedDevice:
    """The same chip with the model that was fitted to it, unless another model was chosen."""
    fitted = device.image.platform.fitted_chip
    if device.model.name != DEFAULT_MODEL or not fitted:
        return device
    chip = chip_model(fitted).on(device.image.platform.processor)
    noise = chip.noise if device.noise == DEFAULT_NOISE else device.noise
    return SimulatedDevice(device.image, replace(chip, rules=device.rules, noise=noise))


class SimulatedScope:
    """A stand-in for what `cw.scope()` returns. Every command runs on the board model.

    By default it is an ideal scope, with one sample per cycle and no limits, whose trace begins with the
    window and, until you set `adc.samples`, holds all of it. A named one has that model's limits, and its
    trace starts at the trigger. If the bench has the default model, a named scope uses the one that was
    fitted to its STM32F3 or SAM4S instead.

    A setting has the effect that it has on a real scope, or is refused with a `MasklabError`.

    Args:
        bench: The `Simulator` whose image, leakage model and noise it has.
        window: The ideal scope's window, by default the one that the image was built with.
        seed: The seed of the noise and of the chip's random generator. By default it is fresh.
        name: The model to imitate: `Nano`, `Lite`, `Pro`, `Husky` or `HuskyPlus`.

    Attributes:
        adc: The converter's settings, such as `samples` and `offset`, as in the `chipwhisperer` package.
        clock: The target's clock and the converter's.
        gain: The amplifier, with its gain in `db`.
        io: The pins: reset, power, clock and the serial line.
        trigger: The trigger's source, which can only be TIO4.
        errors: The converter's errors, with `clear`.
        connectStatus: False from `dis` until `con`.
        simulator: The bench that it was given.
        device: The simulated chip, whose `model` makes the traces.

    Raises:
        MasklabError: If the name is unknown, or comes together with a window.
    """

    sn = "simulated"
    _is_complete = False

    def __init__(
        self, bench: Simulator, *, window: str | None = None, seed: int | None = None, name: str | None = None
    ) -> None:
        if name is not None and window is not None:
            raise MasklabError("a named scope records from the trigger; give the window to firmware.build")
        self.simulator = bench
        self._operation = Operation(bench.image.window_named(window))
        self._model = _IDEAL if name is None else get_scope_model(name)
        self._platform = bench.image.platform
        self.device = bench.device if name is None else _as_measured(bench.device)
        self._program = load_program(bench.image, bench.rules)
        self._seed = choose_seed(seed)
        self._random = np.random.Generator(generator(self._seed, Stream.NOISE))
        self._serial = Serial(self._feed, baud_rate(bench.image), None if name is None else _SERIAL_BUFFER)
        self.scopetype = Programmers(BootLoader(self._platform.chip, self._load, self._reset_target))
        self.connectStatus = True
        self._booted: Board | None = None
        #: The clock that the target had at its reset.
        self._first_clock_hz = 0
        #: The SAM4S's boot loader, from an erasure until the chip starts its firmware again.
        self._sam_ba: sam_ba.SamBa | None = None
        self._is_being_programmed = False
        self._was_stopped = False
        self._replay: ReplayRunner | None = None
        self._sequel_replay: SequelRunner | None = None
        self._has_warned = False
        self._call: Snapshot | None = None
        self._segments: list[Array] | None = None
        self._unfinished: _Unfinished | None = None
        self._codes: Array = np.zeros(0, np.int16)
        self.adc = Adc(self._model, lambda: self._runs_firmware and self._board.chip.trigger_is_high)
        self.errors = Errors(self.adc)
        self.gain = Gain(self._model)
        self.trigger = Trigger(self._model)
        self.clock = Clock(self._model, self._usual_clock_hz, self._on_clock)
        self.io = Pins(self._model, self.clock, self._on_pin)
        # A real scope gives the target no clock until it is set up. A soft core just waits for it.
        if name is None or CHIPS[self._platform.chip].IS_SOFT:
            self.io.hs2 = "clkgen"
            self._first_clock_hz = self._clock_hz
        self._is_complete = True

    def __setattr__(self, name: str, value: object) -> None:
        """Refuse a slip such as `scope.samples = 100` or `scope.gain = 30`. A subclass may add names."""
        is_fixed = self._is_complete and type(self) is SimulatedScope
        if is_fixed and name[0] != "_" and name != "connectStatus":
            raise AttributeError(
                f"the simulated scope has no setting scope.{name}; settings are in its parts, "
                "as in scope.adc.samples or scope.gain.db"
            )
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<simulated {self._model.name} scope with a {self._platform.name}>"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """NewAE's SAM4S programmer takes anything but one of its own scopes for the name of a serial port.

        This class cannot derive from theirs, since the package is optional. So from the pulse on PDIC with
        which that programmer begins, it passes for one.
        """
        package = sys.modules.get("chipwhisperer.capture.api.cwcommon")
        if package and vars(self).get("_is_being_programmed"):
            interface: type = package.ChipWhispererCommonInterface
            return interface
        return type(self)

    @property
    def fw_version(self) -> dict[str, int]:
        """The version of its own firmware. It has none, so that is 0.0.0."""
        return {"major": 0, "minor": 0, "debug": 0}

    def get_name(self) -> str:
        """The name that the real scope gives, such as `ChipWhisperer Lite`."""
        return f"ChipWhisperer {self._model.name.replace('Plus', ' Plus')}"

    def default_setup(self, verbose: bool = True, sleep: float = 0.2) -> None:
        """Restore the usual settings and start the clock. Decimation and presamples are left alone.

        It prints nothing and has nothing to wait for, whatever `verbose` and `sleep` are.
        """
        self.adc.size_by_default()
        self.adc.offset = 0
        self.adc.segments = 1
        self.gain.db = DEFAULT_GAIN_DB
        self.clock.adc_mul = self._model.samples_per_cycle
        self.clock.clkgen_freq = self._usual_clock_hz
        if self._model.is_nano:
            self.adc.clk_freq = self._usual_clock_hz
        self.io.tio1, self.io.tio2, self.io.hs2 = "serial_rx", "serial_tx", "clkgen"

    def con(self) -> bool:
        """Connect again. The settings and the target are as they were."""
        self.connectStatus = True
        return True

    def dis(self) -> bool:
        """Disconnect, which only clears `connectStatus`."""
        self.connectStatus = False
        return True

    def reset_clock_phase(self) -> None:
        """Do nothing, since its clocks have only one phase."""

    def arm(self) -> None:
        """Record from the next trigger."""
        if self._booted:
            self._booted.take_open_pulse()  # a trigger that is high already has no edge to come
        self._segments = []
        self._call = self._unfinished = None
        self.adc.clear_trigger_count()

    def capture(self, poll_done: bool = False) -> bool:
        """Finish the capture. `poll_done` is accepted and ignored.

        Returns:
            True on failure, as on the real scope: too few triggers since `arm`, or too many samples.
        """
        adc = self.adc
        model = self._model
        self._end_records()
        segments = self._segments or []
        self._segments = None
        limit = model.buffer if adc.segments == 1 else model.segment_buffer
        if adc.samples * adc.segments > limit:
            _log.warning("The capture fails, since a %s holds only %d samples", model.name, limit)
            return True
        if len(segments) < adc.segments:
            return True
        self._codes = np.concatenate(segments)
        clips = model.is_husky and (0 in self._codes or (1 << adc.bits_per_sample) - 1 in self._codes)
        if clips and not adc.clip_errors_disabled:
            adc.errors = "ADC clipped, "
        return False

    def get_last_trace(self, as_int: bool = False) -> Array:
        """The last capture's samples: from -0.5 to 0.5, or with `as_int` as ADC codes."""
        return self._codes if as_int else self._codes / 2**self.adc.bits_per_sample - 0.5

    def program(self, image: Image) -> None:
        """Replace the target's firmware, as a programmer would.

        Raises:
            MasklabError: If the image is for another chip.
        """
        if image.platform.chip != self._platform.chip:
            raise MasklabError(
                f"the simulated target is a {self._platform.name}, not a {image.platform.name}"
            )
        if image.external:  # it may divide the memory differently
            self._platform = self._platform.for_external_firmware()
        self._load(image.platform.flash.start, image.flash)

    @property
    def _is_husky(self) -> bool:
        return self._model.is_husky

    def _getCWType(self) -> str:
        return self._model.code

    def _get_usart(self) -> Serial:
        return self._serial

    def _getNAEUSB(self) -> Features:
        return Features()

    # The target

    @property
    def _is_exact(self) -> bool:
        """Whether traces are windows of masklab's own harness, which needs the image's symbols."""
        bench = self.simulator
        return self._model is _IDEAL and not bench.image.external and self._program.marks != {}

    @property
    def _usual_clock_hz(self) -> int:
        return self._platform.clock_hz * clock_divider(self._platform)

    @property
    def _clock_hz(self) -> int:
        """The clock that the target gets, or 0."""
        return round(self.clock.clkgen_freq / clock_divider(self._platform)) if self.io.hs2 else 0

    @property
    def _is_running(self) -> bool:
        return self.io.target_pwr and self.io.nrst != "low"

    @property
    def _runs_firmware(self) -> bool:
        return self._is_running and self._sam_ba is None

    @property
    def _board(self) -> Board:
        """It boots when it is first needed, but with the clock that it had at its reset."""
        if self._booted is None:
            board = self._booted = Board(
                self._platform,
                self._program,
                self._serial.baud,
                self._seed,
                scope_clock_hz=self._first_clock_hz,
            )
            board.on_pulse = self._on_pulse
            if self._is_exact:
                board.watch(self.simulator.image.parsed.symbols["masklab_execute"].start, self._on_call)
            board.chip.set_clock(self._clock_hz)
            board.run_on()
        return self._booted

    def _feed(self, data: bytes) -> bytes:
        """Send bytes to the target, and return all that it has sent."""
        if not self._is_running:
            return b""
        if self.io.tio2 != "serial_tx":
            data = b""
        self._serial.is_read_promptly = self._sam_ba is not None
        if self._sam_ba:
            answer = self._sam_ba.feed(data) if self._serial.baud == sam_ba.BAUD else b""
            if self._sam_ba.wants_reset:
                self._reset_target()
        else:
            self._board.chip.set_host_baud(self._serial.baud)
            answer = self._board.feed(data)
            self._finish_record()
        return answer if self.io.tio1 == "serial_rx" else b""

    def _on_clock(self) -> None:
        if self._booted and self._booted.chip.clock_hz != self._clock_hz:
            self._booted.chip.set_clock(self._clock_hz)
            self._serial.write(b"")  # it goes on, if it was waiting for the clock

    def _on_pin(self, name: str) -> None:
        io = self.io
        if name == "hs2":
            self._on_clock()
        elif name == "pdic" and io.pdic == "high":
            self._is_being_programmed = True
            if self._platform.chip == "sam4s":  # its ERASE pin
                self._load(self._platform.flash.start, b"")
                self._sam_ba = sam_ba.SamBa(self._platform.flash)
        elif name in ("nrst", "target_pwr"):
            if not self._is_running:
                self._end_records()
            if not io.target_pwr:
                self._booted = None  # its RAM is lost
            if self._is_running and self._was_stopped:
                self._reset_target()
            self._was_stopped = not self._is_running

    def _reset_target(self) -> None:
        if self.io.pdic == "high" and self._platform.chip.startswith("stm32"):
            raise RefusedSetting(
                "with scope.io.pdic high, an STM32 starts its boot loader, which is not simulated; "
                "use cw.program_target"
            )
        if loader := self._sam_ba:
            loader.reset()
            if not loader.boots_from_flash:
                return
            self._load(self._platform.flash.start, bytes(loader.flash))
            self._is_being_programmed = False
        self._first_clock_hz = self._clock_hz
        if self._booted:
            self._booted.chip.set_host_baud(self._serial.baud)
            self._booted.reset()
        self._serial.write(b"")  # any greeting

    def _load(self, address: int, contents: bytes) -> None:
        """Replace the flash, as a programmer does."""
        if len(contents) > len(self._platform.flash):
            self._platform = self._platform.for_external_firmware()
        flash = self._platform.flash
        bench = self.simulator
        if address != flash.start or len(contents) > len(flash):
            raise OSError(f"the file does not suit the flash of the {self._platform.name}")
        self._program = load_program(bench.image, bench.rules)
        contents = contents.ljust(len(flash), b"\xff")
        if contents != self._program.flash:
            self._program = Program(
                flash.start, contents, {}, processor=self._platform.processor, rules=bench.rules
            )
        self._booted = self._replay = self._sequel_replay = self._sam_ba = None

    # The converter

    def _on_call(self, snapshot: Snapshot) -> None:
        self._call = snapshot

    @property
    def _wants_segment(self) -> bool:
        return self._segments is not None and len(self._segments) < self.adc.segments

    def _on_pulse(self, pulse: Pulse) -> None:
        """If the scope is armed, turn a pulse of the trigger into one segment of samples."""
        self._finish_record()
        if not self._wants_segment:
            return
        sampling = self._sampling()
        level, length = signal(self.device, self._runner_for(pulse), sampling)
        if self._model is _IDEAL and self.adc.make_room(sampling.per_cycle * length):
            sampling = self._sampling()
            level, length = signal(self.device, self._runner_for(pulse), sampling)
        self.adc.count_trigger(sampling.per_cycle * length)
        self._board.chip.timers.advance(length)
        if self._model is _IDEAL or length >= sampling.cycles:
            self._add_segment(level)
        else:
            sequel = self._board.follow(_MOST_INSTRUCTIONS_PER_CYCLE * sampling.cycles)
            self._unfinished = _Unfinished(pulse, sequel, sampling, level)

    def _finish_record(self) -> None:
        """A real scope records on after the trigger falls, so replay what the firmware did next."""
        if self._unfinished is None:
            return
        (pulse, sequel, sampling, level), self._unfinished = self._unfinished, None
        try:
            level = signal(self.device, self._runner_with_sequel(pulse, sequel), sampling)[0]
        except MasklabError as error:
            if not self._has_warned:
                _log.warning("After the trigger falls, traces hold only noise, since %s", error)
            self._has_warned = True
        self._add_segment(level)

    def _end_records(self) -> None:
        """Finish the last record, and that of a trigger which has risen and not fallen."""
        self._finish_record()
        if self._booted and self._wants_segment and (still_high := self._booted.take_open_pulse()):
            pulse, idle_at = still_high
            sampling = self._sampling()
            sequel = Sequel(INSTRUCTION_LIMIT, ends_waiting=idle_at is None, idle_at=idle_at)
            level, length = signal(self.device, self._runner_with_sequel(pulse, sequel), sampling)
            # A real count runs on. This one covers all the work, since a record may be sized from it.
            cycles = length if length >= 0 else INSTRUCTION_LIMIT
            self.adc.count_trigger(sampling.per_cycle * max(cycles, sampling.cycles))
            self._add_segment(level)

    def _runner_for(self, pulse: Pulse) -> EngineRunner:
        if self._is_exact and self._call:
            return HarnessRunner(
                self.simulator.image, self._call, self._operation, LANE_STEP, rules=self.simulator.rules
            )
        self._replay = self._replay or ReplayRunner(self._platform, self._program, pulse)
        self._replay.load([pulse])
        return self._replay

    def _runner_with_sequel(self, pulse: Pulse, sequel: Sequel) -> SequelRunner:
        if self._sequel_replay is None or self._sequel_replay.instructions != sequel.instructions:
            self._sequel_replay = SequelRunner(self._platform, self._program, pulse, sequel.instructions)
        self._sequel_replay.load_with_sequel(pulse, sequel)
        return self._sequel_replay

    def _sampling(self) -> Sampling:
        adc = self.adc
        kept = adc.decimate * np.arange(min(adc.samples, self._model.buffer))
        return Sampling(adc.offset - adc.presamples + kept, self._samples_per_cycle)

    @property
    def _samples_per_cycle(self) -> int:
        if self._model is _IDEAL:
            return self.clock.adc_mul
        if not self._model.is_nano:
            return self.clock.adc_mul * clock_divider(self._platform)
        ratio = self.adc.clk_freq / self.io.clkout
        if abs(ratio - round(ratio)) >= _RATIO_TOLERANCE * ratio:
            raise RefusedSetting(
                "on the simulated Nano, scope.adc.clk_freq must be a multiple of scope.io.clkout"
            )
        return round(ratio)

    def _add_segment(self, level: Array) -> None:
        assert self._segments is not None
        level = level + noise(self.device, self._random, len(level))
        if self._model is not _IDEAL and not self.device.model.response:
            level = _MEAN_LEVEL - level
        self._segments.append(self._convert(level))

    def _convert(self, level: Array) -> Array:
        """The ADC codes of an input, with gain and clipping."""
        codes = 1 << self.adc.bits_per_sample
        level = level * 10 ** ((self.gain.db - DEFAULT_GAIN_DB) / 20)
        level = level + _IDEAL_ZERO if self._model is _IDEAL else codes * (0.5 + level / FULL_SCALE)
        return np.asarray(np.clip(np.rint(level), 0, codes - 1), np.int16)
