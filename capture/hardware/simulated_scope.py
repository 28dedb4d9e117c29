"""A stand-in for a ChipWhisperer scope, so that the `chipwhisperer` package can drive the simulated board."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.formats.model_file import chip_model
from ...core.leakage.model import DEFAULT_MODEL, DEFAULT_NOISE
from ...core.leakage.response import Response
from ...firmware import Image
from .._engine import LANE_STEP
from ..emulator.board import Board, Pulse, Snapshot
from ..emulator.chips import CHIPS
from ..emulator.markers import load_program
from ..emulator.program import Program
from ..engine.harness_runner import HarnessRunner
from ..engine.replay_runner import ReplayRunner
from ..engine.runner import EngineRunner
from ..inputs.calls import Operation
from ..inputs.seeds import Stream, choose_seed, generator
from ..simpleserial.client import baud_rate
from ..simulator.bench import Simulator
from ..simulator.device import SimulatedDevice
from ..simulator.traces import MAX_CYCLES
from ..twin.scale import DEFAULT_GAIN_DB, FULL_SCALE
from .scope_specs import ScopeModel, clock_divider, get_scope_model
from .simulated_scope_parts import (
    NANO_CLOCK_HZ,
    Adc,
    BootLoader,
    Clock,
    Features,
    Gain,
    Pins,
    Serial,
    StrictAdc,
)

#: The ideal scope has one sample per cycle, no limits, and its zero at a quarter of its range.
_IDEAL = ScopeModel(
    "ideal", "ideal", product_id=0, platform="", bits=12, buffer=MAX_CYCLES, samples_per_cycle=1
)
_IDEAL_ZERO = 1024
#: A real input is AC-coupled and inverts. Each cycle's current dies away over its samples.
_MEAN_LEVEL = 400
_DECAY = 0.5
#: An effect can show so many cycles before its instruction runs.
_EARLY_CYCLES = 4
_SERIAL_BUFFER = 128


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

    By default it is an ideal scope, with one sample per cycle and no limits, whose trace is exactly the
    window. A named one has that model's limits, and its trace starts at the trigger. If the bench has the
    default model, a named scope uses the one that was fitted to its STM32F3 or SAM4S instead.

    Args:
        bench: The `Simulator` whose image, leakage model and noise it has.
        window: The ideal scope's window, by default the one that the image was built with.
        seed: The seed of the noise and of the chip's random generator. By default it is fresh.
        name: The model to imitate: `Nano`, `Lite`, `Pro`, `Husky` or `HuskyPlus`.

    Attributes:
        adc: The converter's settings, such as `samples` and `offset`, as in the `chipwhisperer` package.
        clock: The clocks. Only the samples per cycle have an effect.
        gain: The amplifier, with its gain in `db`.
        io: The pins. Only `nrst` has an effect.
        simulator: The bench that it was given.
        device: The simulated chip, whose `model` makes the traces.

    Raises:
        MasklabError: If the name is unknown, or comes together with a window.
    """

    sn = "simulated"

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
        self.io = Pins(self._reset_target, self._platform.clock_hz)
        self.trigger = SimpleNamespace(triggers="tio4")
        self.scopetype = SimpleNamespace(
            serialstm32f=BootLoader(self._platform.chip, self._load, self._reset_target)
        )
        limits = SimpleNamespace(
            hwMaxSamples=self._model.buffer, hwMaxSegmentSamples=self._model.segment_buffer
        )
        adc_class = StrictAdc if name else Adc
        self.adc = adc_class(bits_per_sample=self._model.bits, oa=limits)
        self.gain = Gain()
        self.clock = Clock(self._platform.clock_hz, self._model.samples_per_cycle)
        # A real scope gives the target no clock until it is set up.
        self._clocked = self._booted_with_clock = name is None or CHIPS[self._platform.chip].IS_SOFT
        self._booted: Board | None = None
        self._replay: ReplayRunner | None = None
        self._call: Snapshot | None = None
        self._segments: list[Array] | None = None
        self._codes: Array = np.zeros(0, np.int16)

    def __repr__(self) -> str:
        return f"<simulated {self._model.name} scope with a {self._platform.name}>"

    def default_setup(self, verbose: bool = True) -> None:
        """Restore the usual settings and start the clock. Decimation and presamples are left alone."""
        self.adc.samples = Adc.samples
        self.adc.offset = 0
        self.adc.segments = 1
        self.gain.db = DEFAULT_GAIN_DB
        self.clock.adc_mul = self._model.samples_per_cycle
        self._clocked = True

    def dis(self) -> bool:
        """Disconnect, which does nothing here."""
        return True

    def reset_clock_phase(self) -> None:
        """Do nothing, since its clocks have only one phase."""

    def arm(self) -> None:
        """Record from the next trigger."""
        self._segments = []
        self._call = None
        self.adc.trig_count = 0

    def capture(self, poll_done: bool = False) -> bool:
        """Finish the capture. `poll_done` is accepted and ignored.

        Returns:
            True on failure, as on the real scope: too few triggers since `arm`, or too many samples.
        """
        adc = self.adc
        model = self._model
        segments = self._segments or []
        self._segments = None
        limit = model.buffer if adc.segments == 1 else model.segment_buffer
        if len(segments) < adc.segments or adc.samples * adc.segments > limit:
            return True
        self._codes = np.concatenate(segments)
        if model.is_husky and (self._codes.min() == 0 or self._codes.max() == (1 << adc.bits_per_sample) - 1):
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
        self._load(image.platform.flash.start, image.flash)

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
    def _board(self) -> Board:
        """It boots when it is first needed, but with the clock that it had at its reset."""
        if self._booted is None:
            self._booted = Board(
                self._platform,
                self._program,
                self._serial.baud,
                seed=self._seed,
                clocked=self._booted_with_clock,
            )
            self._booted.on_pulse = self._on_pulse
            if self._is_exact:
                self._booted.watch(
                    self.simulator.image.parsed.symbols["masklab_execute"].start, self._on_call
                )
        return self._booted

    def _feed(self, data: bytes) -> bytes:
        if self.io.holds_reset:
            return b""
        self._board.chip.set_host_baud(self._serial.baud)
        return self._board.feed(data)

    def _reset_target(self) -> None:
        if self._booted and self._booted_with_clock == self._clocked:
            self._booted.chip.set_host_baud(self._serial.baud)
            self._booted.reset()
        else:
            self._booted = None
            self._booted_with_clock = self._clocked
        self._serial.write(b"")  # any greeting

    def _load(self, address: int, contents: bytes) -> None:
        """Replace the flash, as a programmer does."""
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
        self._booted = self._replay = None

    # The converter

    def _on_call(self, snapshot: Snapshot) -> None:
        self._call = snapshot

    def _on_pulse(self, pulse: Pulse) -> None:
        """If the scope is armed, turn a pulse of the trigger into one segment of samples."""
        adc = self.adc
        per_cycle = self._samples_per_cycle
        if self._segments is None or len(self._segments) >= adc.segments:
            return
        runner: EngineRunner
        if self._is_exact and self._call:
            runner = HarnessRunner(
                self.simulator.image, self._call, self._operation, LANE_STEP, rules=self.simulator.rules
            )
        else:
            runner = self._replay = self._replay or ReplayRunner(self._platform, self._program, pulse)
            runner.load([pulse])
        offset = 0 if self._model.is_nano else adc.offset
        wanted = offset - adc.presamples + adc.decimate * np.arange(min(adc.samples, self._model.buffer))
        runner.use_timing(self.device.timing)
        cycles = min(int(wanted.max(initial=0)) // per_cycle + 1, MAX_CYCLES)
        if response := self.device.model.response:
            level, length = self._fitted_level(runner, response, wanted, cycles)
        else:
            level, length = self._plain_level(runner, wanted, cycles)
        adc.trig_count += per_cycle * length
        self._board.chip.timers.advance(length)
        self._segments.append(self._convert(level))

    def _plain_level(self, runner: EngineRunner, wanted: Array, cycles: int) -> tuple[Array, int]:
        """The input at these samples, in the model's codes, and the trigger's length in cycles."""
        sums, lengths = runner.record(self.device.effects, cycles)
        cycle, phase = np.divmod(wanted, self._samples_per_cycle)
        current = np.where((cycle >= 0) & (cycle < cycles), sums[np.clip(cycle, 0, cycles - 1), 0], 0)
        level = current * _DECAY**phase + self.device.noise * self._random.standard_normal(len(current))
        return level if self._model is _IDEAL else _MEAN_LEVEL - level, int(lengths[0])

    def _fitted_level(
        self, runner: EngineRunner, response: Response, wanted: Array, cycles: int
    ) -> tuple[Array, int]:
        """The same for a fitted model, whose impulse has the input's own sign and coupling."""
        effects, rate = self.device.effects, response.samples_per_cycle
        counts, lengths = runner.record(effects, cycles + _EARLY_CYCLES, by_effect=True)
        counts = counts[:, :1].reshape(-1, len(effects), 1)
        trace = response.trace(
            counts, effects, rate * np.arange(len(counts)) + response.delay, rate * len(counts)
        )
        # A scope that samples faster than the model sees each of the model's samples die away.
        own, phase = np.divmod(wanted * rate, self._samples_per_cycle)
        level = np.where((own >= 0) & (own < len(trace)), trace[np.clip(own, 0, len(trace) - 1), 0], 0)
        noise = response.noise(self._random, len(wanted), self.device.noise)
        return level * _DECAY ** (phase / rate) + noise, int(lengths[0])

    @property
    def _samples_per_cycle(self) -> int:
        if self._model is _IDEAL:
            return self.clock.adc_mul
        if self._model.is_nano:
            return max(round(self.adc.clk_freq / NANO_CLOCK_HZ), 1)
        return self.clock.adc_mul * clock_divider(self._platform)

    def _convert(self, level: Array) -> Array:
        """The ADC codes of an input, with gain and clipping."""
        codes = 1 << self.adc.bits_per_sample
        if self._model is _IDEAL:
            level = level + _IDEAL_ZERO
        else:
            gain = 1 if self._model.is_nano else 10 ** ((self.gain.db - DEFAULT_GAIN_DB) / 20)
            level = codes * (0.5 + gain * level / FULL_SCALE)
        return np.asarray(np.clip(np.rint(level), 0, codes - 1), np.int16)
