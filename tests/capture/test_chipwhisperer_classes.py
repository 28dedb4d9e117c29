"""The bench on the `chipwhisperer` package's own scopes and programmers, with only libusb replaced."""

import time

import pytest
from boot_loaders import target_for
from helpers import KNOWN_ANSWERS, need_module
from usb_scopes import Context, Nano, OpenAdc

from masklab import capture, firmware
from masklab.core import MasklabError

KEY, PLAIN, SEALED = next(vector for name, *vector in KNOWN_ANSWERS if name == "gift64")


@pytest.fixture
def connect(monkeypatch):
    """Plugs in a scope whose target runs `image`. Time passes only when something waits or looks at it."""
    need_module("chipwhisperer")
    devices, clock = [], [0.0]

    def sleep(seconds):
        clock[0] += seconds

    def monotonic():
        sleep(0.002)
        return clock[0]

    monkeypatch.setattr(time, "sleep", sleep)
    monkeypatch.setattr(
        "masklab.capture.hardware.scope.time", type("Time", (), {"sleep": sleep, "monotonic": monotonic})
    )
    monkeypatch.setattr(need_module("usb1"), "USBContext", lambda: Context(devices))

    def plug(name, image):
        devices.append((Nano if name == "Nano" else OpenAdc)(name, target_for(image, name), lambda: clock[0]))
        return devices[-1]

    return plug


def table(cipher, platform):
    return firmware.build(cipher, variant="table", platform=platform)


@pytest.mark.parametrize(
    ("name", "platform"),
    [
        ("Nano", "CWNANO"),
        ("Lite", "CWLITEARM"),
        ("Pro", "CW308_STM32F4"),
        ("Husky", "CWHUSKY"),
        ("HuskyPlus", "CWLITEARM"),
        ("Lite", "CWHUSKY"),
        ("Lite", "CW308_NEORV32"),
        ("Husky", "CW308_NEORV32"),
    ],
)
@pytest.mark.catalogue
def test_each_scope_programs_each_target_and_captures(name, platform, connect):
    device, image = connect(name, table("aes128", platform)), table("gift64", platform)
    with capture.ChipWhisperer(image, gain=None if name == "Nano" else 25) as bench:
        assert device.target.programmed == 1 and device.target.flash.rstrip(b"\xff") == image.flash.rstrip(
            b"\xff"
        )
        assert bench.run(KEY, PLAIN).output.hex() == SEALED
        traces = capture.record(bench, n=3, window="rounds:1-2", seed=1)
        last = traces.read().traces[-1]
        assert (device.codes[-len(last) :] == last).all() and last.std() > 1
        assert not traces.meta["tally"]["causes"] and traces.meta["bench"]["scope"] == name
        bench.device.connection.restart()
        assert bench.run(KEY, PLAIN).output.hex() == SEALED


@pytest.mark.parametrize("platform", ["CWLITEARM", "CWHUSKY", "CW308_NEORV32"])
@pytest.mark.parametrize("extra", [1, 2])
def test_an_image_that_does_not_end_with_a_whole_word(platform, extra, connect, monkeypatch):
    """Others' linker scripts need not pad it."""
    device, image = connect("Lite", table("aes128", platform)), table("gift64", platform)
    longer = image.flash + bytes(extra)
    monkeypatch.setattr(type(image), "flash", property(lambda _: longer))
    with capture.ChipWhisperer(image) as bench:
        assert device.target.flash.startswith(longer) and bench.run(KEY, PLAIN).output.hex() == SEALED


@pytest.mark.parametrize("platform", ["CWLITEARM", "CWHUSKY", "CW308_NEORV32"])
def test_a_reset_pin_that_the_last_user_left_low(platform, connect, tmp_path):
    """Each programmer puts the pins back as it found them. Others' firmware gets no reset before."""
    device, path = connect("Lite", table("aes128", platform)), tmp_path / "other.elf"
    path.write_bytes(table("gift64", platform).elf.replace(b".masklab_build", b".someone_elses"))
    scope = need_module("chipwhisperer").scope()
    scope.io.nrst = "low"
    with capture.ChipWhisperer(
        firmware.build(path, cipher="gift64", platform=platform), scope=scope
    ) as bench:
        assert device.target.programmed == 1 and bench.run(KEY, PLAIN).output.hex() == SEALED


@pytest.mark.parametrize(
    ("name", "platform"), [("Lite", "CW312_IBEX"), ("Husky", "CW312_IBEX"), ("Pro", "CW308_FE310")]
)
def test_a_target_that_was_loaded_over_jtag(name, platform, connect):
    image = table("gift64", platform)
    connect(name, image).board.clock.adc_mul = 1 if platform == "CW312_IBEX" else 4
    with capture.ChipWhisperer(image) as bench:
        result = bench.run(KEY, PLAIN)
    modelled = capture.Simulator(image).run(KEY, PLAIN).cycles
    assert result.output.hex() == SEALED and modelled < result.cycles < modelled + 300


def test_the_sam4s_programmers_own_limit_is_named(connect, c_target):
    """It cannot fill the last page of the flash."""
    device = connect("Husky", table("aes128", "CWHUSKY"))

    def filled(count):
        return c_target(
            "*output = filling[*input];", f"const uint8_t filling[{count}] = {{1}};", platform="CWHUSKY"
        )

    image = filled(100_000 + (128 << 10) - 256 - len(filled(100_000).flash))
    with pytest.raises(MasklabError, match=r"takes at most 130,560 bytes"):
        capture.ChipWhisperer(image)
    assert device.target.running


def test_the_wrong_target_is_named(connect):
    connect("Lite", table("aes128", "CWHUSKY"))
    with pytest.raises(MasklabError, match=r"cannot program the target .* is a CWLITEARM"):
        capture.ChipWhisperer(table("gift64", "CWLITEARM"))


def test_the_file_that_build_writes_suits_the_neorv32s_programmer(connect, cli):
    device = connect("Lite", table("aes128", "CW308_NEORV32"))
    assert (
        cli("build", "gift64", "--variant", "table", "--platform", "CW308_NEORV32", "--out", "built")[0] == 0
    )
    package = need_module("chipwhisperer")
    package.program_target(package.scope(), package.programmers.NEORV32Programmer, "built/firmware.bin")
    status, out, _ = cli(
        "run",
        "gift64",
        "--variant",
        "table",
        "--platform",
        "CW308_NEORV32",
        "--on",
        "usb",
        "--key",
        KEY,
        "--input",
        PLAIN,
        "--json",
    )
    assert (status, out["output"], device.target.programmed) == (0, SEALED, 1)
