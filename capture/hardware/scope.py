"""One ChipWhisperer: its clock, converter, serial port and programmer. No other module touches a scope."""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numpy as np

from ...core.activity import activity
from ...core.arrays import Array
from ...core.errors import MasklabError
from ...firmware import Image
from ...firmware.platforms import JTAG, Platform
from ..emulator.chips import CHIPS
from ..simpleserial.framing import BUFFER_BYTES, LinkError
from .scope_specs import SCOPE_MODELS, clock_divider
from .usb import calling_library, chipwhisperer, describe

#: How long a command that computes nothing may take to be answered, and the silence that ends a drain.
ANSWER_SECONDS, QUIET_SECONDS = 0.3, 0.02
#: A target that sends more than this unasked is taken never to stop.
_MOST_NOISE = 4096
#: Husky's complaints that leave the samples valid.
_LEVEL_ERRORS = ("ADC clipped", "gain too low error")
#: Its programmer miscounts pages, and so cannot fill the last of the 256.
_SAM4S_MOST_BYTES = 255 * 512
#: A Lite or a Pro needs this long to count a new sampling clock, and the package keeps the first count.
_SETTLING_SECONDS = 0.2
#: How long a reset lasts until the platform is known.
_DEFAULT_RESET_SECONDS = 0.05
_READ_TIMEOUT_MILLISECONDS = 100

P = ParamSpec("P")
R = TypeVar("R")


def _over_usb(method: Callable[P, R]) -> Callable[P, R]:
    """Turn whatever the `chipwhisperer` package raises in a method into a `MasklabError`."""

    @wraps(method)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            return method(*arguments, **keywords)
        except MasklabError:
            raise
        except Exception as error:
            raise MasklabError(
                f"the scope stopped answering ({describe(error)}); plug it in again"
            ) from error

    return guarded


class Scope:
    """A scope that is set up for masklab, around what `cw.scope()` returns. It is the target's `Line` too."""

    #: The seconds that a call may take, before its time is known and at the least afterwards.
    FIRST_PATIENCE, LEAST_PATIENCE = 5.0, 1.0

    @_over_usb
    def __init__(self, scope: Any) -> None:
        self._scope = scope
        self._package = chipwhisperer()
        code = scope._getCWType()  # get_name() is missing on the Nano
        model = next((model for model in SCOPE_MODELS.values() if model.code == code), None)
        if model is None:
            raise MasklabError(
                f"masklab does not know the scope {code!r}; use one of {', '.join(SCOPE_MODELS)}"
            )
        self.model = model
        self.serial_number = str(scope.sn)
        self.reset_seconds = _DEFAULT_RESET_SECONDS
        self.patience = self.FIRST_PATIENCE
        self._settings: dict[str, float] = {}
        self._has_reset_pin = True
        self._programs_for_reset = False
        with calling_library("cannot set the scope up", "plug it in again"):
            self._set_up()
        # Only its raw port is used. The other classes, and flush(), read for ever from a noisy target.
        self._port = self._package.target(scope, self._package.targets.SimpleSerial, noflush=True)

    def _set_up(self) -> None:
        """`default_setup` starts the target's clock, but leaves much as the last user had it."""
        scope = self._scope
        adc = scope.adc
        if self.model.is_nano:
            scope.default_setup()
            self.buffer = self.model.buffer
            self.clock_hz = float(scope.io.clkout)
        else:
            scope.default_setup(verbose=False)
            adc.decimate = 1
            adc.presamples = 0
            if self.model.name != "Lite":
                adc.stream_mode = False
            if self.model.is_husky:
                adc.bits_per_sample = self.model.bits
                adc.segment_cycle_counter_en = False
                adc.errors = False
            self._await_clock()
            self.buffer = min(self.model.buffer, int(adc.oa.hwMaxSamples))  # the setter has no limit
            self.clock_hz = float(scope.clock.clkgen_freq)
        scope.io.pdic = "high_z"  # when high, it starts the boot loader or erases the chip
        scope.io.nrst = "high_z"  # if it were low, the programmers would put it back so after every step

    def _await_clock(self) -> None:
        time.sleep(_SETTLING_SECONDS)
        if not self._scope.clock.adc_locked:
            raise OSError("its sampling clock does not lock")

    def suit(self, image: Image) -> None:
        """Follow the target's ways of clocking and resetting."""
        self._image = image
        platform = image.platform
        self.reset_seconds = platform.reset_seconds
        self._has_reset_pin = not CHIPS[platform.chip].IS_SOFT
        if self.model.is_nano and platform.architecture != "thumb":
            raise MasklabError(f"a Nano cannot drive a {platform.name}; use a Lite, a Pro or a Husky")
        if clock_divider(platform) > 1:
            with calling_library(f"cannot give a {platform.name} its clock", "plug the scope in again"):
                self._speed_up(platform)

    def _speed_up(self, platform: Platform) -> None:
        """The converter cannot go four times as fast as such a clock, so it runs at the clock's own rate."""
        clock = self._scope.clock
        divider = clock_divider(platform)
        if self.model.is_husky:
            clock.adc_mul = 1
        else:
            clock.adc_src = "clkgen_x1"
        clock.clkgen_freq = divider * platform.clock_hz
        clock.reset_adc()
        self._await_clock()
        self.model = replace(self.model, samples_per_cycle=divider)
        self.clock_hz = float(clock.clkgen_freq) / divider

    def close(self) -> None:
        with suppress(Exception):  # the scope may be gone already
            self._port.dis()

    def flash(self, image: Image) -> None:
        """Program the target. External firmware on a JTAG target is taken to be loaded already."""
        if image.platform.programmer == JTAG:
            if image.external:
                return
            raise MasklabError(
                f"the {image.platform.name} does not run this build, and can be programmed only over JTAG; "
                "write the ELF with `masklab build` and the same options, load it with OpenOCD, and try again"
            )
        name = str(image.platform.programmer)
        if name == "SAM4SProgrammer" and len(image.flash) > _SAM4S_MOST_BYTES:
            raise MasklabError(
                f"the image has {len(image.flash):,} bytes, and ChipWhisperer's programmer for the SAM4S "
                f"takes at most {_SAM4S_MOST_BYTES:,} bytes; make it smaller"
            )
        # The STM32's reads only HEX files, and the NEORV32's fails on them.
        file, contents = (
            ("firmware.bin", image.bin) if name == "NEORV32Programmer" else ("firmware.hex", image.hex)
        )
        self._programs_for_reset = False
        programmer = getattr(self._package.programmers, name)
        cure = (
            f"check that the target is a {image.platform.name} (the image's platform), "
            "and is powered and seated"
        )
        with (
            activity(f"Programming the {image.platform.name}"),
            tempfile.TemporaryDirectory() as folder,
            calling_library("cannot program the target", cure),
        ):
            path = Path(folder, file)
            path.write_bytes(contents)
            self._package.program_target(self._scope, programmer, str(path))

    @_over_usb
    def redraw_clock_phase(self) -> None:
        """The Nano's two clocks start at a random phase, and a bad one clips."""
        self._scope.reset_clock_phase()

    # The serial line

    @_over_usb
    def restart(self, baud: int) -> None:
        """With no reset pin, programming is the reset. The first restart after it has nothing to do."""
        if self._programs_for_reset:
            self.flash(self._image)
        self._programs_for_reset = not self._has_reset_pin and self._image.platform.programmer != JTAG
        self._port.baud = baud
        if self._has_reset_pin:
            for level in ("low", "high_z"):
                self._scope.io.nrst = level
                time.sleep(self.reset_seconds)
        self.drain()

    @_over_usb
    def drain(self, after: bytes = b"") -> None:
        """Send `after`, and discard all that comes until the line is quiet."""
        if after:
            self._port.write(after)
        discarded = 0
        while noise := self._read(BUFFER_BYTES, QUIET_SECONDS):
            discarded += len(noise)
            if discarded > _MOST_NOISE:
                raise LinkError("noise", f"the target keeps sending unasked: {noise[:16].hex(' ')}")

    @_over_usb
    def exchange(self, request: bytes, count: int, meanwhile: Callable[[], None] | None = None) -> bytes:
        self._port.write(request)
        if meanwhile is None:
            return self._read(count, ANSWER_SECONDS)
        meanwhile()
        return self._read(count, self.patience)

    def _read(self, count: int, seconds: float) -> bytes:
        """The port's own wait sleeps 10 ms at a time, which would set the pace of the whole capture.

        Once an answer has begun, the rest must follow promptly.
        """
        deadline = time.monotonic() + seconds
        has_begun = False
        while (waiting := self._port.in_waiting()) < count and time.monotonic() < deadline:
            if waiting and not has_begun:
                has_begun = True
                deadline = min(deadline, time.monotonic() + ANSWER_SECONDS)
        # A count of 0 would read whatever comes, and the result is Latin-1 text.
        return (
            bytes(self._port.read(min(waiting, count), _READ_TIMEOUT_MILLISECONDS).encode("latin-1"))
            if waiting
            else b""
        )

    # The converter

    @_over_usb
    def set_gain(self, db: float) -> None:
        self._scope.gain.db = float(db)

    @_over_usb
    def aim(self, offset: int, samples: int, segments: int = 1) -> None:
        """Choose what the next capture records, in samples from the trigger.

        The Nano has no offset, so it records from the trigger, and `fetch` drops the start.
        """
        self._skipped = offset if self.model.is_nano else 0
        self._shape = (segments, samples)
        wanted: dict[str, float] = {"samples": int(samples + self._skipped)}  # NumPy's integers are refused
        if not self.model.is_nano:
            wanted |= {"offset": int(offset), "timeout": self.patience}
        if self.model.is_husky:
            wanted |= {"segments": int(segments)}
        for name, value in wanted.items():
            if self._settings.get(name) != value:
                setattr(self._scope.adc, name, value)
        self._settings = wanted

    @_over_usb
    def arm(self) -> None:
        self._scope.arm()

    @_over_usb
    def wait(self) -> bool:
        """Whether the capture is whole. It must follow every `arm`, since only this disarms the scope."""
        try:
            failed = self._scope.capture(poll_done=self.model.is_husky)
        except (ValueError, IndexError, TypeError):  # how the package meets some short reads
            failed = True
        if self.model.is_husky and (errors := self._scope.adc.errors):
            self._scope.adc.errors = False  # they stay until they are assigned to
            failed |= any(error.strip() not in ("", *_LEVEL_ERRORS) for error in errors.split(","))
        return not failed

    @_over_usb
    def fetch(self) -> Array:
        """The ADC codes, [segment, sample]. After a failed `wait` they would be stale or forced."""
        codes = self._scope.get_last_trace(as_int=True)
        segments, samples = self._shape
        if codes is None or len(codes) != segments * (self._skipped + samples):
            raise LinkError("short read", "the scope gave too few samples")
        return np.array(codes, np.int16).reshape(segments, -1)[:, self._skipped :]

    @_over_usb
    def trigger_samples(self) -> int:
        """How long the trigger has been high. It means nothing until the target has answered."""
        return int(self._scope.adc.trig_count)
