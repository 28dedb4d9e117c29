"""`--on usb` and `masklab doctor`, with stand-ins plugged in where the package looks for scopes."""

import re
import sys

import numpy as np
import pytest
from faulty_scopes import PLATFORM_OF
from helpers import KNOWN_ANSWERS, slow_unless

from masklab import core

KEY, PLAIN, SEALED = KNOWN_ANSWERS[4][1:]
BOARD_CHECKS = ["link", "clock", "trigger", "known leak"]


@pytest.mark.parametrize("name", ["Nano", "Lite", "Husky"])
@pytest.mark.catalogue
def test_the_first_command_works_on_each_scopes_own_target(name, plug_in, cli, monkeypatch):
    monkeypatch.setattr("masklab.cli.progress.LOG_SECONDS", 0)
    monkeypatch.setattr("masklab.cli.live_t._REFRESH_SECONDS", 0)
    scope, command = (
        plug_in(name),
        "capture gift128 --variant masked --on usb --plan fixed-vs-random --out run1",
    )
    status, out, errors = cli(*command.split(), "-n", 130, "--seed", 7)
    assert status == 0 and scope.closed == 1
    assert f"ChipWhisperer {name}, {PLATFORM_OF[name]}" in out and "no retries, no clipping. Max |t|" in out
    assert re.search(r"Capturing: 130/130  [\d,.]+/s  0:00:00 left  max \|t\| \d", errors)
    assert len(core.open_traces("run1")) == 130 and cli("tvla", "run1")[0] == 0


@pytest.mark.catalogue
def test_run_tvla_and_cpa(plug_in, cli, tmp_path):
    plug_in()
    on = ("aes128", "--variant", "table", "--on", "USB", "--json")
    assert cli("run", *on, "--key", KEY, "--input", PLAIN)[1]["output"] == SEALED
    status, result, _ = cli("tvla", *on, "-n", 100, "--window", "rounds:1", "--plot", "t.png")
    assert (status, result["leak"], len(result["runs"]), result["summed"]) == (1, True, 1, True)
    status, result, _ = cli("cpa", *on, "-n", 200, "--window", "rounds:1", "--key", KEY, "--gain", 20)
    assert (status, result["key"]) == (0, KEY) and [path.name for path in tmp_path.iterdir()] == ["t.png"]


def test_choosing_among_scopes(plug_in, cli):
    def run(*more):
        status, out, errors = cli("run", "aes128", "--on", "usb", "--key", KEY, "--input", PLAIN, *more)
        return errors if status else out

    assert "no ChipWhisperer is plugged in" in run()
    lite, nano = plug_in("Lite"), plug_in("Nano")
    assert "Lite 5020ABC0, ChipWhisperer-Nano 5020ABC1); choose one with --scope" in run()
    assert "no scope has the model or serial number '77'" in run("--scope", "77")
    assert SEALED in run("--scope", "nano") and (lite.closed, nano.closed) == (0, 1)
    assert "with the trigger high" in run("--scope", " 5020abc0") and lite.closed == 1
    assert "unknown aes128 variant" in run("--scope", "lite", "--variant", "x") and lite.closed == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--on", "usb", "--noise", 1), "--noise does not apply"),
        (("--on", "usb", "--model", "value"), "--model does not apply"),
        (("--gain", 0), "--gain does not apply"),
        (("--scope", "Lite"), "--scope does not apply"),
        (("--command", "p"), "describe an ELF file"),
        (("--protocol", "2.0"), "unknown SimpleSerial version"),
    ],
)
def test_options_that_would_be_ignored(arguments, message, cli):
    status, _, errors = cli("tvla", "gift64", *arguments)
    assert status == 2 and message in errors


def test_without_the_package(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "chipwhisperer", None)
    status, _, errors = cli("tvla", "gift64", "--on", "usb")
    assert status == 2 and 'pip install ".[hardware]"' in errors
    assert [doctor(cli, *more)[0] for more in ((), ("--on", "usb"))] == [0, 2]


def doctor(cli, *more):
    status, report, _ = cli("doctor", "--json", *more)
    assert report["ok"] is (status == 0)
    assert all(check["cure"] for check in report["checks"] if check["status"] != "ok")
    return status, {check["name"]: check for check in report["checks"]}


@pytest.mark.parametrize("name", [slow_unless(name == "Husky", name) for name in ("Nano", "Lite", "Husky")])
def test_the_doctor_passes_a_sound_bench(name, plug_in, cli):
    scope = plug_in(name)
    status, checks = doctor(cli)
    assert status == 0 and [name for name in checks if checks[name]["status"] == "ok"][-4:] == BOARD_CHECKS
    assert scope.closed == 1


def break_clock(scope):
    scope.default_setup = lambda verbose: None


def break_trigger(scope):
    scope._on_pulse = lambda pulse: None


def double_the_cycles(scope):
    on_pulse = scope._on_pulse
    scope._on_pulse = lambda pulse: (
        on_pulse(pulse),
        scope.adc.count_trigger(scope.adc.trig_count),
    )


def remove_probe(scope):
    scope.shape = lambda codes, rng=np.random.default_rng(1): rng.normal(512, 9, len(codes))  # noqa: B008


@pytest.mark.parametrize(
    ("spoil", "failed", "cure"),
    [
        (lambda scope: setattr(scope, "mute", True), "link", "platform"),
        (lambda scope: scope.rates.update({"lost reply byte": 0.03}), "link", "cable"),
        (break_clock, "clock", "J3"),
        (break_trigger, "trigger", "TIO4"),
        (double_the_cycles, "trigger", "TIO4"),
        (remove_probe, "known leak", "measuring cable"),
    ],
)
@pytest.mark.catalogue
def test_the_doctor_names_each_fault_and_its_cure(spoil, failed, cure, plug_in, cli):
    spoil(plug_in())
    status, checks = doctor(cli)
    assert status == 2 and [name for name in checks if checks[name]["status"] == "failed"] == [failed]
    assert cure in checks[failed]["cure"]


def test_the_doctor_without_a_board_gcc_access_or_a_cache(plug_in, quick_usb, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    status, checks = doctor(cli)
    assert [status, *(checks[name]["status"] for name in ("gcc", "clang", "usb"))] == [
        0,
        "absent",
        "ok",
        "absent",
    ]
    assert doctor(cli, "--on", "usb")[0] == 2 and "To fix: install gcc-arm" in cli("doctor")[1]

    def forbidden(products):
        raise OSError("Unable to communicate with found ChipWhisperer. Check that \nanother process")

    monkeypatch.setattr(quick_usb, "list_devices", forbidden)
    assert (
        "close any notebook" in doctor(cli)[1]["usb"]["cure"] and "usb" not in doctor(cli, "--on", "sim")[1]
    )
    (tmp_path / "file").touch()
    monkeypatch.setenv("MASKLAB_CACHE", str(tmp_path / "file"))
    assert "MASKLAB_CACHE" in doctor(cli, "--on", "sim")[1]["cache"]["cure"]
