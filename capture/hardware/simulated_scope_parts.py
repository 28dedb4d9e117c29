"""The settings of a `SimulatedScope`, under the names that `chipwhisperer` 6.0 gives them.

A setting has the effect that it has on a real scope, or it is refused. So is a name that does not exist.
"""

import math
from collections.abc import Callable, Collection
from numbers import Real
from types import SimpleNamespace
from typing import Any, NamedTuple

from ...core.errors import MasklabError
from ...core.integers import ceil_div
from ..twin.scale import DEFAULT_GAIN_DB
from .scope_specs import ScopeModel

#: The clock that a Nano gives its target.
NANO_CLOCK_HZ = 7.5e6
#: Both of a Nano's clocks are 240 MHz, halved up to six times.
_NANO_CLOCKS_HZ = tuple(240e6 / 2**halvings for halvings in range(7))
#: The slowest clock that a Lite or Pro makes, that of a Husky, and the fastest.
_SLOWEST_HZ, _SLOWEST_HUSKY_HZ, _FASTEST_HZ = 3.2e6, 5e6, 200e6
_FEWEST_HUSKY_PRESAMPLES, _MOST_HUSKY_PRESAMPLES = 8, 32_767
DEFAULT_SAMPLES = 5000
#: The package has several names for each state of a pin. False and True are also 0 and 1.
_PIN_STATES: dict[object, str] = {
    **dict.fromkeys(("low", "gpio_low", False), "low"),
    **dict.fromkeys(("high", "gpio_high", True), "high"),
    **dict.fromkeys(("high_z", "disabled", "gpio_disabled", None), "high_z"),
}


class RefusedSetting(MasklabError, ValueError):
    """A value that a real scope refuses, which it does with a ValueError, or whose effect has no model."""


class Settings:
    """A group of settings. Each has its default in the class, and `_checked` sees each new value."""

    #: The group's name in a script, as in `scope.adc`.
    _NAME = ""

    def __init__(self, model: ScopeModel) -> None:
        self._model = model

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            if name not in self._names():
                raise AttributeError(f"the simulated scope has no setting scope.{self._NAME}.{name}")
            value = self._checked(name, value)
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return "\n".join(f"{name} = {getattr(self, name)}" for name in self._names())

    @classmethod
    def _names(cls) -> list[str]:
        return [name for name, member in vars(cls).items() if name[0] != "_" and not callable(member)]

    def _checked(self, name: str, value: Any) -> Any:
        """The value to keep. Unless a group says otherwise, a setting can only stay as it is."""
        return self._one_of(name, value, [getattr(self, name)])

    def _refusal(self, name: str, value: object, allowed: str) -> RefusedSetting:
        return RefusedSetting(
            f"scope.{self._NAME}.{name} must be {allowed} on the simulated {self._model.name} scope, "
            f"not {value!r}"
        )

    def _one_of(self, name: str, value: Any, choices: Collection[object]) -> Any:
        if value not in choices:
            raise self._refusal(name, value, " or ".join(map(repr, choices)))
        return value

    def _number(self, name: str, value: Any, least: float, most: float = math.inf) -> Any:
        if not isinstance(value, Real) or not least <= float(value) <= most or math.isinf(value):
            allowed = f"at least {least:g}" if math.isinf(most) else f"from {least:g} to {most:g}"
            raise self._refusal(name, value, allowed)
        return value

    def _whole_number(self, name: str, value: Any, least: int, most: float = math.inf) -> int:
        if self._number(name, value, least, most) != int(value):
            raise self._refusal(name, value, "a whole number")
        return int(value)

    def _nanos_clock(self, name: str, hz: Any) -> float:
        """The nearest that it can make, which is what a real one takes."""
        wanted = float(self._number(name, hz, 1))
        return float(min(_NANO_CLOCKS_HZ, key=lambda possible: abs(possible - wanted)))


class Adc(Settings):
    """`scope.adc`: the converter. `trigger_is_high` gives the level of the trigger's pin."""

    _NAME = "adc"
    _LEAST_COUNTS = (("samples", 0), ("offset", 0), ("presamples", 0), ("decimate", 1), ("segments", 1))
    _NOT_ON_A_NANO = ("offset", "presamples", "decimate")

    samples: int = DEFAULT_SAMPLES
    offset: int = 0
    presamples: int = 0
    decimate: int = 1
    #: A simulated trigger comes at once or never, so any time is long enough.
    timeout: float = 2
    basic_mode: str = "rising_edge"
    stream_mode: bool = False
    segments: int = 1
    segment_cycle_counter_en: bool = False
    bits_per_sample: int = 12
    errors: str | bool = False
    clip_errors_disabled: bool = False
    #: It never finds the gain too low.
    lo_gain_errors_disabled: bool = True
    clk_src: str = "int"
    clk_freq: float = NANO_CLOCK_HZ

    def __init__(self, model: ScopeModel, trigger_is_high: Callable[[], bool]) -> None:
        super().__init__(model)
        self._trigger_is_high = trigger_is_high
        self._limits = SimpleNamespace(hwMaxSamples=model.buffer, hwMaxSegmentSamples=model.segment_buffer)
        self.bits_per_sample = model.bits
        self._trig_count = 0
        self._are_samples_chosen = False

    def size_by_default(self, samples: int = DEFAULT_SAMPLES) -> None:
        """Set `samples` without making that the user's choice."""
        self.samples = samples
        self._are_samples_chosen = False

    def make_room(self, last_sample: int) -> bool:
        """Lengthen a record that nobody has sized so that it reaches that far. Says whether it grew."""
        wanted = min(ceil_div(last_sample - self.offset + self.presamples, self.decimate), self._model.buffer)
        if self._are_samples_chosen or wanted <= self.samples:
            return False
        self.size_by_default(wanted)
        return True

    def count_trigger(self, samples: int) -> None:
        self._trig_count += samples

    def clear_trigger_count(self) -> None:
        self._trig_count = 0

    @property
    def trig_count(self) -> int:
        """The samples for which the trigger has been high since the scope was armed."""
        return self._trig_count

    @property
    def state(self) -> bool:
        return self._trigger_is_high()

    @property
    def oa(self) -> SimpleNamespace:
        return self._limits

    def _checked(self, name: str, value: Any) -> Any:
        model = self._model
        least_counts = dict(self._LEAST_COUNTS)
        if model.is_nano and name in self._NOT_ON_A_NANO:
            return super()._checked(name, value)
        if name == "segments" and not (model.is_husky or model.is_ideal):
            return super()._checked(name, value)
        if name in least_counts:
            if type(value) is not int and name != "decimate" and not model.is_ideal:
                raise self._refusal(name, value, "a Python int")  # a real one refuses NumPy's too
            count = self._whole_number(name, value, least_counts[name])
            if not model.is_ideal:
                self._check_presamples(name, count)
            self._are_samples_chosen |= name == "samples"
            return count
        if name == "bits_per_sample":
            return self._one_of(name, value, [8, model.bits] if model.is_husky else [model.bits])
        if name == "clk_freq" and model.is_nano:
            return self._nanos_clock(name, value)
        if name == "timeout":
            return self._number(name, value, 0)
        if name in ("errors", "clip_errors_disabled"):
            return value
        return super()._checked(name, value)

    def _check_presamples(self, name: str, count: int) -> None:
        is_husky = self._model.is_husky
        if name == "decimate" and is_husky and self.presamples and count > 1:
            raise self._refusal(name, count, "1 while there are presamples")
        if name != "presamples" or not count:
            return
        if not is_husky:
            self._number(name, count, 0, self.samples)
        elif self.decimate > 1:
            raise self._refusal(name, count, "0 while it decimates")
        else:
            self._number(name, count, _FEWEST_HUSKY_PRESAMPLES, min(self.samples - 2, _MOST_HUSKY_PRESAMPLES))


class _Amplifier(NamedTuple):
    """The gain in dB at which each mode begins, what each step adds, and the last step."""

    low: float
    high: float
    step: float
    last_step: int


_HUSKY_AMPLIFIER = _Amplifier(low=-15, high=15, step=50 / 109, last_step=109)
_LITE_AMPLIFIER = _Amplifier(low=-6.5, high=5.5, step=50 * 3.3 / 256, last_step=78)


class Gain(Settings):
    """`scope.gain`: the amplifier. Its `mode` and its step, `gain`, are another way to give `db`."""

    _NAME = "gain"

    def __init__(self, model: ScopeModel) -> None:
        super().__init__(model)
        self._amplifier = _HUSKY_AMPLIFIER if model.is_husky else _LITE_AMPLIFIER
        self.db = DEFAULT_GAIN_DB

    @property
    def db(self) -> float:
        return self._db

    @db.setter
    def db(self, db: float) -> None:
        self._db = db
        self._mode = "low" if db < self._amplifier.high else "high"

    @property
    def mode(self) -> str:
        return self._mode

    @mode.setter
    def mode(self, mode: str) -> None:
        above_first_step = self._db - self._first_step_db
        self._mode = mode
        self._db = self._first_step_db + above_first_step

    @property
    def gain(self) -> int:
        return round((self._db - self._first_step_db) / self._amplifier.step)

    @gain.setter
    def gain(self, step: int) -> None:
        self._db = self._first_step_db + step * self._amplifier.step

    @property
    def _first_step_db(self) -> float:
        return self._amplifier.low if self._mode == "low" else self._amplifier.high

    def _checked(self, name: str, value: Any) -> Any:
        if self._model.is_nano:  # its gain is fixed
            return self._one_of(name, value, [DEFAULT_GAIN_DB if name == "db" else getattr(self, name)])
        if name == "db":
            return self._number(name, value, *self._model.gains)
        if name == "gain":
            return self._whole_number(name, value, 0, self._amplifier.last_step)
        return self._one_of(name, value, ["low", "high"])


class Trigger(Settings):
    """`scope.trigger`. The target's trigger is on TIO4, and no other pin has a waveform."""

    _NAME = "trigger"
    triggers: str = "tio4"
    module: str = "basic"

    def _checked(self, name: str, value: Any) -> Any:
        return super()._checked(name, value.strip().lower() if isinstance(value, str) else value)


class Clock(Settings):
    """`scope.clock`: the target's clock and the converter's. `changed` is called when the target's is set."""

    _NAME = "clock"
    #: The samples per cycle from each source. The target's clock comes back as the external one.
    _SOURCES = (("clkgen_x1", 1), ("clkgen_x4", 4), ("extclk_x1", 1), ("extclk_x4", 4), ("extclk_dir", 1))

    adc_mul: int = 4
    adc_phase: int = 0
    clkgen_src: str = "system"
    adc_locked: bool = True
    clkgen_locked: bool = True

    def __init__(self, model: ScopeModel, clock_hz: float, changed: Callable[[], None]) -> None:
        super().__init__(model)
        self._hz = clock_hz
        self._changed = changed
        self._source = "clkgen_x4"
        self.adc_mul = model.samples_per_cycle

    @property
    def clkgen_freq(self) -> float:
        return self._hz

    @clkgen_freq.setter
    def clkgen_freq(self, hz: float) -> None:
        self._hz = hz
        self._changed()

    @property
    def adc_src(self) -> str:
        return (
            self._source if dict(self._SOURCES)[self._source] == self.adc_mul else f"clkgen_x{self.adc_mul}"
        )

    @adc_src.setter
    def adc_src(self, source: str) -> None:
        self.adc_mul = dict(self._SOURCES)[source]
        self._source = source

    @property
    def adc_freq(self) -> float:
        return self.clkgen_freq * self.adc_mul

    def reset_adc(self) -> None:
        """It is always locked."""

    def reset_clkgen(self) -> None:
        """It is always locked."""

    def reset_dcms(self) -> None:
        """Both are always locked."""

    def _checked(self, name: str, value: Any) -> Any:
        model = self._model
        if name == "adc_mul":
            if model.is_husky or model.is_ideal:
                return self._whole_number(name, value, 1)
            return self._one_of(name, value, [1] if model.is_nano else [1, 4])
        if name == "adc_src":
            return self._one_of(name, value, dict(self._SOURCES))
        if name == "clkgen_src":
            return self._one_of(name, value, ["system", "internal"])
        if name == "clkgen_freq":
            if model.is_ideal or model.is_nano:
                return self._number(name, value, 1)
            return self._number(
                name, value, _SLOWEST_HUSKY_HZ if model.is_husky else _SLOWEST_HZ, _FASTEST_HZ
            )
        return super()._checked(name, value)


class Pins(Settings):
    """`scope.io`. `changed` gets the name of each pin that is set to something new."""

    _NAME = "io"
    #: What each pin can be. One that is not listed is wired to nothing that has a model.
    _STATES = (
        ("nrst", ("low", "high", "high_z")),
        ("pdic", ("low", "high", "high_z")),
        ("tio1", ("serial_rx", "high_z")),
        ("tio2", ("serial_tx", "high_z")),
    )

    nrst: str = "high_z"
    pdic: str = "high_z"
    pdid: str = "high_z"
    tio1: str = "serial_rx"
    tio2: str = "serial_tx"
    tio3: str = "high_z"
    tio4: str = "high_z"
    hs2: str | None = None
    target_pwr: bool = True

    def __init__(self, model: ScopeModel, clock: Clock, changed: Callable[[str], None]) -> None:
        super().__init__(model)
        self._clock = clock
        self._changed = changed

    @property
    def clkout(self) -> float:
        """The Nano's name for the target's clock."""
        return self._clock.clkgen_freq

    @clkout.setter
    def clkout(self, hz: float) -> None:
        self._clock.clkgen_freq = hz
        self.hs2 = "clkgen"

    def __setattr__(self, name: str, value: Any) -> None:
        is_pin = not name.startswith("_") and name != "clkout"
        before = getattr(self, name, None)
        super().__setattr__(name, value)
        if is_pin and getattr(self, name) != before:
            self._changed(name)

    def _checked(self, name: str, value: Any) -> Any:
        if name == "clkout":
            return self._nanos_clock(name, value) if self._model.is_nano else self._number(name, value, 1)
        if name == "hs2":
            return self._one_of(name, None if value == "disabled" else value, ["clkgen", None])
        if name == "target_pwr":
            return self._one_of(name, value, [True, False, "on", "off"]) in (True, "on")
        return self._one_of(name, _PIN_STATES.get(value, value), dict(self._STATES).get(name, ["high_z"]))


class Errors:
    """`scope.errors`. Only the converter can have any."""

    sam_errors = XADC_errors = extclk_error = trace_errors = False

    def __init__(self, adc: Adc) -> None:
        self._adc = adc

    def __repr__(self) -> str:
        return f"adc_errors = {self.adc_errors}"

    @property
    def adc_errors(self) -> str | bool:
        return self._adc.errors

    def clear(self) -> None:
        self._adc.errors = False
