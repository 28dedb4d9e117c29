"""The bench and the stand-in, held against the real `chipwhisperer` classes so that neither can drift."""

import importlib
import inspect
import re
from functools import cache
from unittest import mock

import numpy as np
import pytest
from faulty_scopes import PLATFORM_OF, FaultyScope
from helpers import KNOWN_ANSWERS

from masklab import capture, firmware
from masklab.capture.hardware.scope_specs import SCOPE_MODELS
from masklab.capture.simpleserial.framing import encode_request

KEY, PLAIN, SEALED = map(bytes.fromhex, KNOWN_ANSWERS[4][1:])
SERIAL = {"_get_usart()": "hardware.naeusb.serial.USART", "_getNAEUSB()": "hardware.naeusb.naeusb.NAEUSB"}
SERIAL |= {"_get_usart()._usb": "hardware.naeusb.naeusb.NAEUSB"}
SERIAL |= {"scopetype.serialstm32f": "hardware.naeusb.programmer_stm32fserial.STM32FSerial"}
OPEN_ADC = {
    "": "capture.scopes.OpenADC.OpenADC",
    "adc": "capture.scopes._OpenADCInterface.TriggerSettings",
    "adc.oa": "capture.scopes._OpenADCInterface.OpenADCInterface",
    "gain": "capture.scopes._OpenADCInterface.GainSettings",
    "clock": "capture.scopes._OpenADCInterface.ClockSettings",
    "io": "capture.scopes.cwhardware.ChipWhispererExtra.GPIOSettings",
    "scopetype": "capture.scopes.openadc_interface.naeusbchip.OpenADCInterface_NAEUSBChip",
}
NANO = {
    name: f"capture.scopes.cwnano.{kind}" for name, kind in (("adc", "ADCSettings"), ("io", "GPIOSettings"))
}
REAL_PARTS = {
    "Nano": NANO | dict.fromkeys(("", "scopetype"), "capture.scopes.cwnano.CWNano"),
    "Lite": OPEN_ADC,
    "Pro": OPEN_ADC,
    "Husky": OPEN_ADC
    | {"clock": "capture.scopes.cwhardware.ChipWhispererHuskyClock.ChipWhispererHuskyClock"},
}


def real_class(name, path):
    module, _, kind = (SERIAL | REAL_PARTS[name])[path].rpartition(".")
    return getattr(importlib.import_module(f"chipwhisperer.{module}"), kind)


@cache
def require_member(kind, member):
    """Returns the class's own attribute, or None for one that its code gives to each instance."""
    if hasattr(kind, member):
        return inspect.getattr_static(kind, member)
    source = "".join(inspect.getsource(base) for base in kind.__mro__ if base.__module__.startswith("chipw"))
    assert re.search(rf"self\.{member}\b *(:[^=\n]+)?= ", source), f"{kind.__name__} has no {member}"
    return None


class Checked:
    """Passes everything on to a stand-in, once the real class has been seen to allow it."""

    def __init__(self, target, name, used, path=""):
        vars(self).update(_target=target, _name=name, _used=used, _path=path)

    def _wrap(self, value, step):
        path = f"{self._path}.{step}".lstrip(".")
        known = path in SERIAL or path in REAL_PARTS[self._name]
        return Checked(value, self._name, self._used, path) if known else value

    def __getattr__(self, member):
        value = getattr(self._target, member)
        real = require_member(real_class(self._name, self._path), member)
        self._used.add((self._path, member))
        assert inspect.isfunction(real) == callable(value), member
        if not callable(value):
            return self._wrap(value, member)

        def call(*arguments, **keywords):
            inspect.signature(real).bind(None, *arguments, **keywords)
            return self._wrap(value(*arguments, **keywords), f"{member}()")

        return call

    def __setattr__(self, member, value):
        real = require_member(real_class(self._name, self._path), member)
        assert real is None or real.fset, f"{member} is read-only"
        self._used.add((self._path, member))
        if self._path == "adc" and self._name != "Nano":
            setattr(real_converter(self._name), member, value)  # the real setter's own checks
        if self._path == "io" and self._name == "Nano":
            assert real_class("Nano", "io")._gpio_name_to_state(None, value) in (None, True, False)
        setattr(self._target, member, value)


@cache
def real_converter(name):
    """The real `scope.adc`, on an FPGA whose registers all read zero."""
    fpga = mock.MagicMock(hwMaxSamples=24_573, presamples_desired=0)
    fpga.sendMessage.return_value, fpga.decimate.return_value, fpga.numSamples.return_value = [0] * 4, 1, 5000
    adc = real_class(name, "adc")(fpga)
    adc._is_lite, adc._is_pro, adc._is_husky = (name == model for model in ("Lite", "Pro", "Husky"))
    return adc


@pytest.mark.parametrize("name", PLATFORM_OF)
@pytest.mark.catalogue
def test_every_attribute_and_call_of_the_bench_exists_on_the_real_scope(name, quick_usb, monkeypatch):
    platform, used = "CWNANO" if name == "Nano" else "CWLITEARM", set()
    scope = FaultyScope(firmware.build("aes128", variant="table", platform=platform), name)
    scope.shape = lambda codes: codes * (scope.captures > 30)  # clipping, at first
    monkeypatch.setattr(quick_usb.programmers, "CWNano", Checked if name == "Nano" else None)
    image = firmware.build("gift64", platform=platform)
    with capture.ChipWhisperer(image, scope=Checked(scope, name, used)) as bench:
        scope.rates = {"silence": 0.02}
        capture.record(bench, n=10, window="rounds:9-12")
    own = {"Nano": ("", "reset_clock_phase"), "Husky": ("adc", "segments")}.get(name, ("gain", "db"))
    assert {own, ("", "capture"), ("io", "nrst"), ("scopetype.serialstm32f", "program")} <= used


def test_the_check_itself_refuses_what_the_real_scopes_lack(quick_usb):
    image = firmware.build("gift64")
    nano, lite = (Checked(FaultyScope(image, name), name, set()) for name in ("Nano", "Lite"))
    for attempt, error in (
        (lambda: nano.adc.offset, AssertionError),
        (lambda: nano.gain, AssertionError),
        (lambda: nano.default_setup(verbose=False), TypeError),
        (lambda: setattr(lite.adc, "trig_count", 1), AssertionError),
        (lambda: setattr(lite.adc, "segments", 2), ValueError),
        (lambda: setattr(lite.adc, "stream_mode", False), ValueError),
        (lambda: setattr(lite.adc, "samples", np.int64(100)), ValueError),
    ):
        with pytest.raises(error):
            attempt()


def test_the_models_names_are_the_packages(quick_usb):
    from chipwhisperer.hardware.naeusb.naeusb import NEWAE_PIDS

    names = inspect.getsource(quick_usb.scope)
    codes = "".join(inspect.getsource(real_class(name, "")._getCWType) for name in ("Nano", "Lite"))
    for model in SCOPE_MODELS.values():
        assert re.search(
            rf"name == .{model.name}.:\s+kwargs\['idProduct'\] = 0x{model.product_id:x}", names, re.I
        )
        assert re.search(f"return .{model.code}.\n", codes) and model.product_id in NEWAE_PIDS
    inspect.signature(quick_usb.scope).bind(name="Lite", sn="1")
    inspect.signature(quick_usb.list_devices).bind([0xACE2])
    for platform in firmware.platforms.PLATFORMS.values():
        assert platform.programmer in (None, "JTAG") or hasattr(quick_usb.programmers, platform.programmer)


@pytest.mark.parametrize("name", [None, "Nano", "Lite"])
@pytest.mark.parametrize(("protocol", "kind"), [("1.1", "SimpleSerial"), ("2.1", "SimpleSerial2")])
def test_a_notebooks_script_runs_with_one_line_changed(protocol, kind, name, quick_usb, tmp_path):
    cw, platform = quick_usb, PLATFORM_OF[name or "Lite"]
    image = firmware.build("aes128", variant="table", protocol=protocol, platform=platform)
    hex_file = str(image.save(tmp_path / "out")[1])

    scope = capture.SimulatedScope(capture.Simulator(image), name=name)  # in place of cw.scope()
    scope.default_setup()
    target = cw.target(scope, getattr(cw.targets, kind))
    cw.program_target(scope, cw.programmers.STM32FProgrammer, hex_file)
    scope.io.nrst = "low"
    scope.io.nrst = "high_z"
    target.flush()
    scope.adc.samples = 3000
    target.set_key(bytearray(KEY))
    scope.arm()
    target.simpleserial_write("p", bytearray(PLAIN))
    assert not scope.capture() and bytes(target.simpleserial_read("r", 16)) == SEALED
    wave = scope.get_last_trace()
    assert wave.shape == (3000,) and wave.dtype == np.float64 and -0.5 <= wave.min() < wave.max() < 0.5
    model = "stm32f3" if name == "Lite" else "pipeline"  # a Lite has the stalls that were fitted to its chip
    per_cycle = 4 if name == "Lite" else 1
    cycles = capture.record(capture.Simulator(image, model=model), n=1).samples / per_cycle
    assert cycles <= scope.adc.trig_count / per_cycle < cycles + 200
    assert bytes(cw.capture_trace(scope, target, bytearray(PLAIN)).textout) == SEALED
    listed = target.get_simpleserial_commands()
    assert {b"k", b"p"} <= {bytes(c["cmd"]) for c in listed} if protocol == "1.1" else len(listed) == 10
    assert "simulated" in repr(scope)
    scope.dis()
    target.dis()


def test_the_simulated_converter_honours_its_settings():
    bench = capture.Simulator(firmware.build("gift64"), noise=0)

    def shot(**settings):
        scope = capture.SimulatedScope(bench, name="Husky")
        scope.default_setup()
        scope.io.nrst, scope.io.nrst = 0, None
        scope.clock.adc_mul, scope.gain.db = settings.pop("adc_mul", 4), settings.pop("db", 25)
        vars(scope.adc).update(samples=400, **settings)
        scope.arm()
        scope._serial.write(encode_request(1, 1, bytes(8)))
        return None if scope.capture() else scope.get_last_trace(as_int=True)

    plain = shot()
    assert (shot(offset=100)[:300] == plain[100:]).all() and (shot(presamples=40)[40:] == plain[:360]).all()
    assert (shot(decimate=2)[:200] == plain[::2]).all() and (shot(adc_mul=1)[:100] == plain[::4]).all()
    assert np.ptp(shot(db=19)) == pytest.approx(np.ptp(plain) / 2, rel=0.01) and shot(segments=2) is None
