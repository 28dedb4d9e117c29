"""What the command line says of its work, and how errors name arguments there and in Python."""

import time

import pytest

from masklab import capture, firmware, workflows
from masklab.cli import announcer
from masklab.cli.argument_names import with_options
from masklab.cli.dispatch import masklab
from masklab.core import MasklabError
from masklab.core.activity import activity


@pytest.mark.parametrize(
    ("python", "command_line"),
    [
        ("`key_bytes=` is too large", "--key-bytes is too large"),
        ('use `window="all"` or `masks_off=True`', "use --window all or --masks-off"),
        ("give `n=` and `include_dirs=`", "give -n and -I"),
        ("`title=` and the variable `key`", "`title=` and the variable `key`"),
    ],
)
def test_arguments_become_options(python, command_line):
    assert with_options(python, masklab) == command_line


def test_one_error_names_the_argument_or_the_option(cli, tmp_path):
    traces = capture.record(capture.Simulator(firmware.build("gift64")), n=20, seed=1, out=tmp_path / "set")
    with pytest.raises(MasklabError, match="`max_shift=` goes with `align=True`"):
        workflows.assess(traces, max_shift=3)
    assert "--max-shift goes with --align" in cli("tvla", "set", "--max-shift", 3)[2]


def test_slow_work_is_announced(monkeypatch, capsys):
    monkeypatch.setattr(announcer, "_PATIENCE_SECONDS", 600)
    with announcer.announcing_slow_work(), activity("Blinking"):
        pass
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(announcer, "_PATIENCE_SECONDS", 0.01)
    said, deadline = "", time.monotonic() + 30
    with activity("Pondering"), announcer.announcing_slow_work():
        while not said and time.monotonic() < deadline:
            time.sleep(0.2)
            said = capsys.readouterr().err
    assert said.startswith("Pondering...")


def test_verbose_logs_steps_to_standard_error_for_one_command(cli):
    arguments = ("tvla", "gift64", "-n", 100, "--window", "rounds:1", "--json")
    status, out, errors = cli(*arguments, "-v")
    assert (status, out["leak"]) == (1, True) and "] Testing\n" in errors and "took" not in errors
    assert "Testing took" in cli("-vv", *arguments)[2]
    assert cli(*arguments)[2] == ""
