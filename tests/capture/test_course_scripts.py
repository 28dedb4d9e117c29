"""Scripts and firmware with the habits of NewAE's course, on the simulated scope."""

import time
from functools import cache, partial

import numpy as np
import pytest
from faulty_scopes import PLATFORM_OF, build_bare_elf, build_vendor_elf
from helpers import KNOWN_ANSWERS

from masklab import analysis, capture, core, firmware
from masklab.core import MasklabError

KEY, PLAIN, SEALED = map(bytes.fromhex, KNOWN_ANSWERS[4][1:])
CHIP_OF = {"Lite": "F3", "Husky": "SAM4S"}


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    return cache(partial(build_vendor_elf, tmp_path_factory.mktemp("vendor")))


@pytest.fixture(scope="module")
def password(tmp_path_factory):
    folder = tmp_path_factory.mktemp("password")

    @cache
    def build(name, *defines):
        path = build_bare_elf(folder, "password", PLATFORM_OF[name], CHIP_OF[name], *defines)
        return firmware.build(path, platform=PLATFORM_OF[name])

    return build


@pytest.fixture
def cw(quick_usb, monkeypatch):
    """The package, without its pauses for real hardware."""
    monkeypatch.setattr(time, "sleep", abs)
    return quick_usb


def reset(scope):
    scope.io.nrst = "low"
    scope.io.nrst = "high_z"


def set_up(cw, image, name="Lite", **options):
    scope = capture.SimulatedScope(capture.Simulator(image, **options), name=name, seed=1)
    scope.default_setup()
    reset(scope)
    return scope, cw.target(scope)


def waiting(target):
    return target.read(target.in_waiting()) if target.in_waiting() else ""


def try_password(scope, target, guess):
    reset(scope)
    target.flush()
    scope.arm()
    target.write(guess + "\n")
    assert scope.capture() is False
    return scope.get_last_trace()


@pytest.mark.parametrize(("name", "programmer"), [("Lite", "STM32FProgrammer"), ("Husky", "SAM4SProgrammer")])
def test_the_password_lab_runs_from_connecting_to_the_password(name, programmer, cw, password, tmp_path):
    hex_file = tmp_path / "password.hex"
    hex_file.write_bytes(password(name).hex)
    other = firmware.build("gift64", platform=PLATFORM_OF[name])
    scope = capture.SimulatedScope(capture.Simulator(other), name=name, seed=1)
    scope.default_setup()
    target = cw.target(scope)
    cw.program_target(scope, getattr(cw.programmers, programmer), str(hex_file))
    assert scope.__class__ is capture.SimulatedScope
    scope.adc.samples = 600

    known = ""
    for _ in range(3):
        wrong = try_password(scope, target, known + "?")
        known += max("abcd", key=lambda c: np.abs(try_password(scope, target, known + c) - wrong).sum())
    assert known == "cab" and waiting(target) == "no\n"
    assert len(try_password(scope, target, known)) == 600 and waiting(target) == "yes\n"


@pytest.mark.parametrize("name", CHIP_OF)
def test_a_target_waits_for_its_clock_and_stops_without_it(name, cw, password):
    scope = capture.SimulatedScope(capture.Simulator(password(name)), name=name)
    target = cw.target(scope)
    assert waiting(target) == ""
    scope.default_setup()
    assert waiting(target) == "password? "
    scope.io.hs2 = None
    target.write("lost\n")
    assert waiting(target) == ""
    scope.io.hs2 = "clkgen"
    target.write("cab\n")
    assert waiting(target) == "yes\n"


@pytest.mark.parametrize("defines", [(), ("SLEEPS",)])
def test_a_trigger_that_stays_high_has_one_edge_and_an_idle_loop_is_deaf(defines, cw, password):
    scope, target = set_up(cw, password("Lite", *defines), noise=0)
    reset(scope)
    assert not scope.adc.state
    assert np.ptp(try_password(scope, target, "x")[:200]) > 0.02
    assert scope.adc.state and scope.adc.trig_count >= scope.adc.samples and waiting(target) == "no\n"
    scope.arm()
    target.write("cab\n")
    assert scope.capture() is True and waiting(target) == ""

    reset(scope)
    target.write("cab\n")
    scope.arm()  # too late
    assert scope.capture() is True


def test_the_count_of_a_trigger_that_stays_high_covers_all_the_work(cw, vendor):
    """The board bench sizes its traces from that count, so a short one would hide most of the cipher."""
    counts = []
    for defines in ((), ("STAYS_HIGH",)):
        scope, target = set_up(cw, firmware.build(vendor("F3", 1, *defines)))
        scope.adc.samples = 120
        assert bytes(cw.capture_trace(scope, target, bytearray(PLAIN), bytearray(KEY)).textout) == SEALED
        counts.append(scope.adc.trig_count)
    assert counts[1] > counts[0] > 5000


def test_a_record_goes_on_after_the_trigger_falls(cw, vendor):
    """A short pulse before the cipher shows what a pulse around it shows, a few cycles later."""
    waves, lengths = [], []
    for defines in ((), ("SHORT_PULSE",)):
        scope, target = set_up(cw, firmware.build(vendor("F3", 1, *defines)), model="value", noise=0)
        scope.clock.adc_src, scope.adc.samples = "clkgen_x1", 900
        first, second = (
            cw.capture_trace(scope, target, bytearray(text), bytearray(KEY), as_int=True).wave
            for text in (PLAIN, SEALED)
        )
        waves.append(first - second)
        lengths.append(scope.adc.trig_count)
    around, after = waves
    assert lengths[1] < 50 < 900 < lengths[0] and around[100:800].any()
    assert any(np.array_equal(around[100:800], after[100 + late : 800 + late]) for late in range(50))


@pytest.mark.parametrize("name", CHIP_OF)
def test_fifty_traces_give_the_key(name, cw, vendor, tmp_path):
    if name == "Lite":
        image = firmware.build(vendor("F3", 1))
    else:
        image = firmware.build("aes128", variant="table", platform="CWHUSKY", protocol="1.1")
    scope, target = set_up(cw, image, name)
    project = cw.create_project(str(tmp_path / "lab"))
    for plain in np.random.default_rng(1).integers(0, 256, (50, 16), np.uint8):
        project.traces.append(cw.capture_trace(scope, target, bytearray(plain), bytearray(KEY)))
    project.save()
    assert analysis.cpa(core.open_traces(tmp_path / "lab.cwp"), cipher="aes128").key == KEY


def test_the_clock_the_pins_and_the_power_have_their_effects(cw, password):
    scope, target = set_up(cw, password("Husky"), "Husky")

    def greeting():
        target.flush()
        scope.io.target_pwr = False
        target.write("cab\n")
        scope.io.target_pwr = True
        return waiting(target)

    assert greeting() == "password? "
    scope.clock.clkgen_freq *= 2
    assert greeting() == ""
    target.baud *= 2
    assert greeting() == "password? "
    scope.io.tio2 = None
    target.write("cab\n")
    assert waiting(target) == ""
    scope.io.tio1 = None
    assert greeting() == ""
    scope.default_setup()
    target.baud = 38_400
    assert greeting() == "password? "
    scope.io.pdic = "high"  # which erases a SAM4S
    scope.io.pdic = None
    assert greeting() == ""


@pytest.mark.parametrize(("name", "step", "db"), [("Lite", 30, 24.84), ("Husky", 22, 25.09)])
def test_the_gains_step_and_mode_are_another_way_to_give_it(name, step, db, cw, password):
    scope, target = set_up(cw, password(name), name, noise=0)
    assert (scope.gain.mode, scope.gain.gain) == ("high", step)
    scope.gain.gain = step
    assert scope.gain.db == pytest.approx(db, abs=0.01)
    quiet = np.ptp(try_password(scope, target, "x"))
    scope.gain.gain += 10
    assert np.ptp(try_password(scope, target, "x")) / quiet == pytest.approx(
        10 ** ((scope.gain.db - db) / 20), rel=0.03
    )
    scope.gain.mode = "low"
    assert scope.gain.gain == step + 10 and np.ptp(try_password(scope, target, "x")) < quiet


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("Lite", "trigger.triggers", "tio2"),
        ("Lite", "adc.basic_mode", "falling_edge"),
        ("Lite", "adc.segments", 2),
        ("Lite", "adc.bits_per_sample", 8),
        ("Lite", "adc.decimate", 0),
        ("Lite", "adc.samples", np.int64(100)),
        ("Lite", "clock.adc_phase", 100),
        ("Lite", "clock.adc_src", "clkgen_x2"),
        ("Lite", "clock.clkgen_freq", float("nan")),
        ("Lite", "gain.db", 60),
        ("Lite", "gain.gain", 79),
        ("Lite", "io.hs2", "glitch"),
        ("Lite", "io.tio1", "serial_tx"),
        ("Lite", "io.tio4", True),
        ("Lite", "adc.presamples", 6000),
        ("Lite", "adc.trig_count", 5),
        ("Lite", "clock.adc_mul", 3),
        ("Lite", "clock.clkgen_freq", 7.37e9),
        ("Husky", "adc.presamples", 4),
        ("Husky", "adc.stream_mode", True),
        ("Husky", "clock.clkgen_src", "extclk"),
        ("Nano", "adc.offset", 100),
        ("Nano", "gain.db", 30),
    ],
)
def test_a_setting_with_no_model_is_refused_and_not_kept(name, setting, value):
    image = firmware.build("gift64", platform=PLATFORM_OF[name])
    group_name, member = setting.split(".")
    group = getattr(capture.SimulatedScope(capture.Simulator(image), name=name), group_name)
    before = getattr(group, member)
    with pytest.raises(MasklabError, match=f"scope.{setting} must be .* on the simulated {name}"):
        setattr(group, member, value)
    assert getattr(group, member) == before
    with pytest.raises(AttributeError, match=f"no setting scope.{group_name}.{member}s"):
        setattr(group, member + "s", before)


def test_slips_in_a_script_are_named(cw, password, tmp_path):
    scope, target = set_up(cw, password("Husky"), "Husky")
    for name in ("samples", "gain"):
        with pytest.raises(AttributeError, match=f"no setting scope.{name}"):
            setattr(scope, name, 30)
    scope.adc.presamples = 100
    with pytest.raises(MasklabError, match="while there are presamples"):
        scope.adc.decimate = 2
    with pytest.raises(MasklabError, match="above 0"):
        target.baud = 0
    with pytest.raises(MasklabError, match="no XMEGA"):
        cw.program_target(scope, cw.programmers.XMEGAProgrammer, str(tmp_path / "any.hex"))


def test_a_nano_takes_the_nearest_clock_that_it_can_make():
    scope = capture.SimulatedScope(
        capture.Simulator(firmware.build("gift64", platform="CWNANO")), name="Nano"
    )
    scope.adc.clk_freq, scope.io.clkout = 28e6, 7.37e6
    assert (scope.adc.clk_freq, scope.io.clkout) == (30e6, 7.5e6)


def test_what_the_set_up_scripts_read_is_there(cw, password):
    scope, target = set_up(cw, password("Husky"), "Husky")
    assert scope._is_husky and scope.get_name() == "ChipWhisperer Husky" and scope.fw_version["major"] == 0
    assert scope.connectStatus and scope.dis() and not scope.connectStatus
    assert scope.con() and scope.connectStatus
    scope.clock.reset_dcms()
    scope.gain.db = 65
    try_password(scope, target, "x")
    assert "clipped" in scope.errors.adc_errors
    scope.errors.clear()
    assert scope.adc.errors is False and "samples = 5000" in repr(scope.adc)
    with pytest.raises(MasklabError, match="no parity"):
        target.parity = "even"


def test_the_wrong_programmer_fails_and_leaves_the_firmware(cw, password, tmp_path):
    scope, target = set_up(cw, password("Lite"))
    with pytest.raises(OSError, match="timeout"):
        cw.program_target(scope, cw.programmers.SAM4SProgrammer, str(tmp_path / "unread.hex"))
    target.baud = 38_400
    try_password(scope, target, "cab")
    assert waiting(target) == "yes\n"


@pytest.mark.parametrize("built", [(1,), (2,), (1, "KEY_STATUS=0xd9")])
def test_firmware_without_the_version_command_runs_in_the_simulator_and_on_a_scope(built, vendor, cw):
    image = firmware.build(vendor("F3", *built, "NO_VERSION"))
    assert capture.Simulator(image).run(KEY, PLAIN).output == SEALED
    with capture.ChipWhisperer(
        image, scope=capture.SimulatedScope(capture.Simulator(image), name="Lite")
    ) as bench:
        assert bench.run(KEY, PLAIN).output == SEALED


@pytest.mark.parametrize("defines", [("NO_VERSION", "DROPS_KEY"), ()])
def test_a_keys_status_is_an_error_unless_it_is_shown_to_be_stray(defines, vendor):
    image = firmware.build(vendor("F3", 1, "KEY_STATUS=0xd9", *defines))
    with pytest.raises(MasklabError, match="refused the command k: status 0xd9"):
        capture.Simulator(image).run(KEY, PLAIN)


@pytest.mark.parametrize("platform", ["CW308_NEORV32", "CW312_IBEX", "CW308_FE310"])
def test_vendor_style_risc_v_firmware_boots_and_gives_traces(platform, tmp_path):
    path = build_bare_elf(tmp_path, "rv32", platform, platform.split("_")[1])
    image = firmware.build(path, key_bytes=0, input_bytes=1, output_bytes=1)
    batch = capture.record(capture.Simulator(image, model="value", noise=0), n=20, seed=1).read()
    assert image.platform.name == platform
    assert np.array_equal(np.diff(batch.outputs[:, 0]), batch.inputs[1:, 0])
    assert np.ptp(batch.traces, axis=0).any()
