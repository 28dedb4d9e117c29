"""Long captures: kills, full disks, unplugged scopes, second writers, and `--resume`."""

import errno
import json
import os
import random
import signal
import time

import numpy as np
import pytest
from faulty_scopes import bench_on

from masklab import capture, core, firmware
from masklab.core import MasklabError
from masklab.core.formats import npy
from masklab.core.formats.traceset_writer import TraceSetWriter

PLAN = {"plan": "fixed-vs-random", "window": "rounds:1-2", "seed": 5}
ARGUMENTS = ("capture", "gift64", "--plan", "fixed-vs-random", "--window", "rounds:1-2", "--out", "run")


def contents(folder):
    """Every file, but for the writer's own."""
    paths = (path for path in folder.iterdir() if path.suffix not in (".lock", ".new"))
    return {path.name: path.read_bytes() for path in paths}


def count_of(folder):
    path = folder / "meta.json"
    return json.loads(path.read_text())["count"] if path.exists() else 0


def kill_at_random_moments(work, folder, kills, total):
    """Each kill comes a random time after the middle of a random write."""
    rng, counts = random.Random(1), []
    for _ in range(kills):
        steps, delay = rng.randrange(1, 30), rng.random() / 2000
        ready, tell = os.pipe()
        if not (child := os.fork()):
            write = npy.NpyWriter._write

            def counted(self, data, write=write, left=iter(range(steps, -1, -1)), tell=tell):  # noqa: B008
                step = next(left, -1)
                if step == 0:
                    write(self, data[: len(data) // 2] if len(data) > 128 else b"")
                    os.write(tell, b"!")
                    data = data[len(data) // 2 :] if len(data) > 128 else data
                write(self, data)

            try:
                npy.NpyWriter._write = counted
                work()
            finally:
                os._exit(0)
        os.close(tell)
        os.read(ready, 1)
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        os.close(ready)
        counts.append(count_of(folder))
        if counts[-1]:
            assert len(core.open_traces(folder).read()) == counts[-1]
    assert counts == sorted(counts) and len(set(counts)) > kills // 3 and counts[-1] < total


needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="it kills forked processes")


@needs_fork
@pytest.mark.catalogue
def test_a_simulation_killed_50_times_equals_the_uninterrupted_one(tmp_path):
    bench, options = capture.Simulator(firmware.build("gift64", variant="masked-c")), {**PLAN, "n": 60_003}
    capture.record(bench, out=tmp_path / "whole", **options)

    def work():
        capture.record(bench, out=tmp_path / "killed", resume=True, jobs=1, **options)

    kill_at_random_moments(work, tmp_path / "killed", 50, options["n"])
    capture.record(bench, out=tmp_path / "killed", resume=True, jobs=2, **options)
    assert contents(tmp_path / "killed") == contents(tmp_path / "whole")


@needs_fork
@pytest.mark.catalogue
def test_a_board_capture_killed_50_times_equals_the_uninterrupted_one(
    asm_target, quick_usb, tmp_path, monkeypatch
):
    """The stand-in has no noise here, and the code keeps nothing from call to call."""
    monkeypatch.setattr("masklab.capture.hardware.traces.BATCH_ROWS", 8)
    image = asm_target("ldr r4, [r1]; ldr r5, [r1, #4]; eor r6, r4, r5", key_bytes=0, input_bytes=4, shares=2)
    options = {"plan": "fixed-vs-random", "n": 803, "seed": 5}
    bench, _ = bench_on("Lite", image, scope={"noise": 0})

    def work(folder="killed"):
        capture.record(bench, out=tmp_path / folder, resume=True, **options)

    work("whole")
    kill_at_random_moments(work, tmp_path / "killed", 50, options["n"])
    work()
    assert contents(tmp_path / "killed") == contents(tmp_path / "whole")


@pytest.mark.parametrize("left", [[], ["writer.lock"], ["writer.lock", "meta.json.new"]])
def test_a_capture_killed_before_its_first_row_starts_afresh(left, cli, tmp_path):
    (tmp_path / "run").mkdir()
    for name in left:
        (tmp_path / "run" / name).write_text("{")
    assert cli(*ARGUMENTS, "-n", 9, "--resume")[0] == 0 and count_of(tmp_path / "run") == 9


def test_a_full_disk_loses_one_batch_at_most(tmp_path, monkeypatch):
    bench, write, room = capture.Simulator(firmware.build("gift64")), npy.NpyWriter._write, [300_000]

    def filling(self, data):
        write(self, data[: max(room[0], 0)] if len(data) > 128 else data)
        room[0] -= len(data)
        if room[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    whole = capture.record(bench, n=5000, out=tmp_path / "whole", **PLAN)
    with (
        monkeypatch.context() as patch,
        pytest.raises(MasklabError, match=r"No space left.* kept .* `resume=True`"),
    ):
        patch.setattr(npy.NpyWriter, "_write", filling)
        capture.record(bench, n=5000, out=tmp_path / "run", **PLAN)
    row_bytes = sum(map(len, contents(tmp_path / "whole").values())) / 5000
    assert count_of(tmp_path / "run") >= 300_000 / row_bytes - whole.meta["bench"]["lanes"]
    capture.record(bench, n=5000, out=tmp_path / "run", resume=True, **PLAN)
    assert contents(tmp_path / "run") == contents(tmp_path / "whole")


def test_an_unplugged_scope_loses_one_batch_and_its_settings_are_kept(quick_usb, tmp_path):
    bench, scope = bench_on(variant="masked-c")
    scope.rates, options = {"silence": 0.01}, {"n": 150, "plan": "fixed-vs-random", "out": tmp_path / "run"}
    with pytest.raises(MasklabError, match=r"NO_DEVICE.*plug it in again. 64 traces are kept"), bench:
        capture.record(bench, progress=lambda *_: setattr(scope, "lifetime", scope.captures + 60), **options)
    before = core.open_traces(tmp_path / "run").meta
    for other, message in (
        (bench_on("Pro", bench.image)[0], 'bench.scope "Lite", not "Pro"'),
        (bench_on("Lite", bench.image, gain=3)[0], "cannot resume with `gain=3`"),
        (capture.Simulator(bench.image), 'bench.kind "chipwhisperer", not "simulator"'),
    ):
        with pytest.raises(MasklabError, match=message):
            capture.record(other, resume=True, **options)
    quieter, _ = bench_on("Lite", bench.image, scope={"shape": lambda codes: codes // 4 + 384})
    seen = []
    after = capture.record(quieter, resume=True, watch=lambda batch: seen.append(len(batch)), **options)
    assert len(after) == sum(seen) == 150 and before["tally"]["causes"] and before["masks"] == "system"
    assert after.meta == before | {"count": 150}


def test_ctrl_c_keeps_the_traces_and_the_seed_is_remembered(cli, tmp_path, monkeypatch):
    append = TraceSetWriter._append

    def interrupted(self, batch, meta, last):
        if batch.start >= 1000:
            raise KeyboardInterrupt
        append(self, batch, meta, last)

    with monkeypatch.context() as patch:
        patch.setattr(TraceSetWriter, "_append", interrupted)
        status, _, errors = cli(*ARGUMENTS, "-n", "3k")
    assert status == 130 and "Add --resume" in errors and count_of(tmp_path / "run") == 1024
    assert "--resume" in cli(*ARGUMENTS, "-n", "3k")[2]
    for count in (3000, 3000, 3500):  # finish, do nothing, and add more
        status, result, _ = cli(*ARGUMENTS, "-n", count, "--resume", "--json")
        assert (status, result["traces"]) == (0, count)
    assert cli(*ARGUMENTS[:-1], "whole", "-n", 3500, "--seed", result["seed"])[0] == 0
    assert contents(tmp_path / "run") == contents(tmp_path / "whole")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (("--variant", "table"), 'firmware.variant "fixsliced", not "table"'),
        (("--optimize", "size"), "firmware.optimize"),
        (("--cflags=-O0",), "firmware.build_hash"),
        (("--plan", "random"), 'plan "fixed-vs-random", not "random"'),
        (("--window", "cipher"), "window"),
        (("--seed", 6), "seed 5, not 6"),
        (("--fixed", "11" * 8), "fixed"),
        (("--key", "11" * 16), "its keys are not those"),
        (("--noise", 3), "bench.noise 32.0, not 3.0"),
        (("--decrypt",), "operation.decrypt"),
        (("--masks-off",), "masks_off"),
        (("-n", 5), "it already has 10"),
    ],
)
def test_resume_refuses_other_firmware_or_settings_and_changes_nothing(more, message, cli, tmp_path):
    cli(*ARGUMENTS, "-n", 10, "--seed", 5)
    before = contents(tmp_path / "run")
    status, _, errors = cli(*ARGUMENTS, "-n", 20, "--resume", *more)
    assert status == 2 and message in errors and contents(tmp_path / "run") == before


@pytest.mark.parametrize("damage", ["no keys", "no outputs", "floats", "truncated", "other folder"])
def test_resume_refuses_a_set_that_was_changed(damage, cli, tmp_path):
    cli(*ARGUMENTS, "-n", 10, "--seed", 5)
    run = tmp_path / "run"
    if damage == "floats":
        np.save(run / "traces.npy", np.load(run / "traces.npy").astype(float))
    elif damage == "truncated":
        os.truncate(run / "inputs.npy", 140)
    else:
        (run / {"no keys": "keys.npy", "no outputs": "outputs.npy"}.get(damage, "meta.json")).unlink()
    before = contents(run)
    assert cli(*ARGUMENTS, "-n", 20, "--resume")[0] == 2 and contents(run) == before


@pytest.mark.parametrize("resume", [False, True])
def test_two_writers_cannot_open_one_set(resume, tmp_path):
    bench, refusals = capture.Simulator(firmware.build("gift64")), []

    def second_writer(*_):
        with pytest.raises(
            MasklabError, match="another capture is writing" if resume else "already holds"
        ) as error:
            capture.record(bench, n=2000, out=tmp_path / "run", resume=resume, **PLAN)
        refusals.append(error)
        assert len(core.open_traces(tmp_path / "run").read())  # a reader may

    capture.record(bench, n=1000, out=tmp_path / "run", progress=second_writer, **PLAN)
    assert refusals and len(capture.record(bench, n=2000, out=tmp_path / "run", resume=True, **PLAN)) == 2000


def test_two_writers_that_both_found_the_folder_empty(tmp_path):
    source = capture.record(capture.Simulator(firmware.build("gift64")), n=5, **PLAN)
    with TraceSetWriter(tmp_path / "run") as late:
        with TraceSetWriter(tmp_path / "run") as early:
            early.write(source, {})
            with pytest.raises(MasklabError, match="another capture"):
                late.write(source, {})
        with pytest.raises(MasklabError, match="already holds data"):
            late.write(source, {})
