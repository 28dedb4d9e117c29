"""Whatever stops a command, its status is never a verdict's, and --json still prints the error."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and signals")

MASKLAB = [sys.executable, "-m", "masklab.cli"]
TVLA = ["tvla", "gift64", "--window", "rounds:1-1", "-n", "300", "--seed", "1", "--json"]


def run(*arguments, limits="true", **options):
    command = ["sh", "-c", f'{limits} && exec "$@"', "sh", *MASKLAB, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def error_of(result):
    (error,) = json.loads(result.stdout).values()
    assert (result.returncode, result.stderr.splitlines()[-1]) == (2, f"error: {error}")
    return error


@pytest.fixture
def instead_of_click(source, tmp_path):
    """An environment in which some code runs as soon as the commands are imported."""

    def prepare(code):
        source(code, "click.py")
        paths = [str(tmp_path), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
        return {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, paths))}

    return prepare


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import ctypes; ctypes.CDLL(None).exit(1)", "ended it with status 1"),
        ("import os; os._exit(0)", "ended it with status 0"),
        ("import os; os.abort()", "aborted"),
        ("import ctypes; ctypes.string_at(0)", "segmentation fault"),
        ("import os; os.kill(os.getpid(), 9)", "killed"),
        ("raise SystemExit(1)", "sys.exit(1)"),
        ("import no_such_package", "No module named 'no_such_package'"),
        ("raise MemoryError", "out of memory"),
        ('raise RuntimeError("can\'t start new thread")', "out of memory"),
        ("raise ValueError('and again while that is being described')", "before it had a result"),
    ],
)
def test_a_failure_below_python_or_at_import(code, cause, instead_of_click):
    assert cause in error_of(run(*TVLA, env=instead_of_click(code), limits="ulimit -c 0"))


@pytest.mark.parametrize("status", [0, 1])
def test_a_users_script_cannot_choose_the_verdict(status, source, cli):
    circuit = source(f"def circuit(c):\n    raise SystemExit({status})", "quits.py")
    model = source(f"def selection(known, guess):\n    raise SystemExit({status})", "model.py")
    for command in (["verify", circuit], ["cpa", "gift64", "-n", 100, "--hypothesis", model]):
        got, out, _ = cli(*command, "--json")
        assert got == 2 and "exit" in out["error"].lower()


def test_a_verdict_comes_through_with_4_gb_and_large_stacks():
    result = run(*TVLA, "--jobs", "16", limits="ulimit -v 4000000 && ulimit -s 1000000")
    assert (result.returncode, json.loads(result.stdout)["leak"]) == (1, True)
    assert all(line.endswith("...") for line in result.stderr.splitlines())  # slow work is announced


@pytest.mark.parametrize("kilobytes", [150_000, 280_000])
def test_too_little_memory_is_an_error(kilobytes):
    assert "memory" in error_of(run(*TVLA, limits=f"ulimit -v {kilobytes}"))


def test_an_emulator_that_has_no_room_raises():
    program = """if True:
        import resource, unicorn
        from masklab.capture.emulator.unicorn_setup import new_unicorn

        pages = int(open("/proc/self/statm").read().split()[0])
        resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + (200 << 20), -1))
        kept = []
        try:
            while len(kept) < 100:
                kept.append(new_unicorn(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB))
                kept[-1].mem_map(0, 4096)
        except MemoryError:
            print(len(kept))
    """
    assert 3 <= int(subprocess.check_output([sys.executable, "-c", program])) <= 6


@pytest.fixture
def waiting(instead_of_click):
    """A command that has started and waits, and the process id of its child."""
    code = """
        import os, time
        try:
            print(os.getpid(), flush=True)
            time.sleep(300)
        finally:
            time.sleep(0.1)
            print("tidied up", flush=True)
    """
    with subprocess.Popen(
        MASKLAB,
        env=instead_of_click(code),
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        yield process, int(process.stdout.readline())
        process.kill()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_command_sees_an_interruption_once(send, waiting):
    process, _ = waiting
    send(process.pid, signal.SIGINT)
    assert (process.communicate(timeout=60)[0], process.returncode) == ("tidied up\n", 130)


def test_killing_the_command_leaves_nothing_running(waiting):
    process, child = waiting
    assert child != process.pid and Path(f"/proc/{child}").exists()
    process.kill()
    assert process.communicate(timeout=60)[0] == ""  # the pipe closes only when the child is gone too


@pytest.mark.parametrize("wrong", [None, 3, b"gift64"])
def test_an_argument_of_the_wrong_type_gets_a_message(wrong):
    from masklab import capture, dudect, firmware, masking
    from masklab.core import MasklabError, ciphers

    calls = (
        ciphers.get,
        masking.compile_circuit,
        firmware.build,
        capture.costs,
        capture.single_step,
        dudect.Host,
    )
    for call in calls:
        with pytest.raises(MasklabError):
            call(wrong)
