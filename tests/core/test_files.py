"""Trace sets, ChipWhisperer projects and loose arrays."""

import contextlib
import json
import pickle
import random
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import ROOT, random_rows

from masklab import analysis, capture, firmware
from masklab.core import MasklabError, TraceSet, open_traces


@pytest.fixture
def stored(tmp_path):
    bench = capture.Simulator(firmware.build("gift64"))
    return capture.record(bench, plan="fixed-vs-random", n=700, seed=1, out=tmp_path / "set")


def test_numpy_alone_reads_a_set(stored):
    meta = json.loads((stored.path / "meta.json").read_text())
    arrays = {path.stem: np.load(path) for path in stored.path.glob("*.npy")}
    assert {name: (array.dtype.str, array.shape) for name, array in arrays.items()} == {
        "traces": ("<i2", (700, stored.samples)),
        "lengths": ("<i4", (700,)),
        "inputs": ("|u1", (700, 8)),
        "outputs": ("|u1", (700, 8)),
        "keys": ("|u1", (700, 16)),
        "groups": ("|u1", (700,)),
    }
    assert (meta["format"], meta["count"], meta["seed"], meta["samples_per_cycle"]) == (1, 700, 1, 1)
    assert meta["bench"]["weights"]["operand-b"] == 16 and meta["bench"]["revision"] == 5
    assert (stored.path / "firmware.elf").read_bytes() == firmware.build("gift64").elf
    assert meta["firmware"]["sha256"] == firmware.build("gift64").sha256
    assert isinstance(stored.array("traces"), np.memmap)
    assert (pickle.loads(pickle.dumps(stored)).read().traces == arrays["traces"]).all()


def test_a_stored_set_gives_the_verdict_and_the_lines_of_its_simulation(stored):
    bench = capture.Simulator(firmware.build("gift64"))
    source = capture.record(bench, plan="fixed-vs-random", n=700, seed=1)
    lazy = analysis.tvla(source, summed=True)
    result = analysis.tvla(open_traces(stored.path / "meta.json"))
    np.testing.assert_allclose(result.t, lazy.t, rtol=1e-9)
    assert len(result.findings) > 50 and {finding.uncertainty for finding in result.findings} == {1}
    # A stored sum cannot tell an effect that shows a cycle early or late from its neighbour's.
    for finding in result.findings:
        assert finding.address == source.explain(finding.sample).instruction.address
    stored_lines, lazy_lines = ({finding.line for finding in each.findings} for each in (result, lazy))
    assert len(stored_lines & lazy_lines) > 0.9 * len(stored_lines)


def test_a_set_of_format_1_still_opens():
    """The folder was written by the release that introduced the format. It must never be regenerated."""
    source = TraceSet(ROOT / "tests/data/format-1")
    batch = source.read()
    assert (batch.traces.shape, int(batch.traces.sum()), int(batch.groups.sum())) == ((80, 40), 1703356, 39)
    assert batch.nonces.shape == (80, 16) and batch.ad.shape == (80, 2) and batch.outputs.shape == (80, 19)
    assert source.explain(0).instruction.line and source.round_starts() == [(0, 1)]
    assert analysis.tvla(source).leak is True


def test_readers_stop_at_count_and_need_only_the_traces(stored):
    expected = stored.read(0, 600).traces
    (stored.path / "meta.json").write_text('{"format": 1, "count": 600}')
    for name in ("keys.npy", "lengths.npy", "origins.json", "firmware.elf"):
        (stored.path / name).unlink()
    with (stored.path / "traces.npy").open("ab") as file:
        file.write(b"half a row")
    batch = open_traces(stored.path).read()
    assert (batch.traces == expected).all() and batch.keys is None and len(batch.inputs) == 600


def test_a_killed_capture_keeps_whole_rows(tmp_path):
    command = [
        sys.executable,
        "-m",
        "masklab.cli",
        "capture",
        "gift64",
        "--window",
        "rounds:1-1",
        "--seed",
        "1",
    ]
    process = subprocess.Popen([*command, "-n", "5M", "--out", tmp_path / "set"])
    try:
        while (
            not (tmp_path / "set/keys.npy").exists() or (tmp_path / "set/keys.npy").stat().st_size < 100_000
        ):
            assert process.poll() is None
            time.sleep(0.01)
    finally:
        process.kill()
        process.wait()
    kept = open_traces(tmp_path / "set").read()
    again = capture.record(
        capture.Simulator(firmware.build("gift64")), n=len(kept), window="rounds:1-1", seed=1
    ).read()
    assert (
        5000 < len(kept) < 5_000_000
        and (kept.traces == again.traces).all()
        and (kept.outputs == again.outputs).all()
    )


@pytest.mark.parametrize(
    ("meta", "message"),
    [
        ('{"format": 2, "count": 700}', "format 2.*upgrade"),
        ('{"format": 1, "count": 701}', "700 rows but there are 701"),
        ('{"format": 1, "count": "700"}', "no whole number for 'count'"),
        ('{"format": 1, "count": 0}', "no traces"),
        ('{"format": 1, "count": 7, "cipher": 5}', "wrong type"),
        ('{"format": 1, "co', "damaged"),
        ("[]", "no JSON object"),
    ],
)
def test_a_damaged_set_is_refused(stored, meta, message):
    (stored.path / "meta.json").write_text(meta)
    with pytest.raises(MasklabError, match=message):
        open_traces(stored.path)


def test_a_set_too_large_for_the_disk_is_refused_at_once(tmp_path):
    with pytest.raises(MasklabError, match="GB free"):
        capture.record(capture.Simulator(firmware.build("aes128")), n="9G", out=tmp_path / "set")
    assert not (tmp_path / "set").exists()


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">i2", "f2", ">f4", "f8"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_as_people_save_them(dtype, order, tmp_path):
    traces, inputs, groups = random_rows(1, 40, 30), random_rows(2, 40, 16), np.arange(40) % 2
    np.save(tmp_path / "t.npy", np.asarray(traces, dtype, order=order))
    np.save(tmp_path / "i.npy", np.asarray(inputs, dtype, order=order))
    np.save(tmp_path / "g.npy", groups[:, None].astype(bool) if order == "C" else groups.astype(dtype))
    batch = open_traces(tmp_path / "t.npy", inputs=tmp_path / "i.npy", groups=tmp_path / "g.npy").read()
    assert (batch.traces == traces).all() and batch.inputs.tobytes() == inputs.tobytes()
    assert batch.groups.tolist() == groups.tolist()


def test_classes_from_the_fixed_input():
    inputs = random_rows(1, 6, 4)
    inputs[[1, 4]] = 0xAB
    assert open_traces(np.ones((6, 3)), inputs=inputs, fixed="AB:ab:AB:ab").read().groups.tolist() == [
        1,
        0,
        1,
        1,
        0,
        1,
    ]


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("a file was unpickled",)


@pytest.mark.parametrize(
    ("traces", "extras", "message"),
    [
        (np.array([Bomb()]), {}, "pickled"),
        (np.ones((2, 3, 4)), {}, "one row per trace"),
        (np.ones((0, 5)), {}, "no traces"),
        (np.ones((4, 5), complex), {}, "real numbers"),
        (np.ones((4, 5)), {"inputs": np.ones((3, 16))}, "3 rows but there are 4 traces"),
        (np.ones((4, 5)), {"inputs": np.ones((5, 16))}, "transposed"),
        (np.ones((4, 5)), {"inputs": np.full((4, 16), 256)}, "holds 256 in row 0"),
        (np.ones((4, 5)), {"inputs": np.full((4, 16), 0.5)}, "whole numbers"),
        (np.ones((4, 5)), {"inputs": np.full((4, 16), "a")}, "must hold numbers"),
        (np.ones((4, 5)), {"groups": np.array([0, 1, 2, 1])}, "holds 2 in row 2"),
        (np.ones((4, 5)), {"groups": np.array([0, 1, np.nan, 1])}, "holds nan"),
    ],
)
def test_bad_arrays_are_refused(traces, extras, message, tmp_path):
    for name, array in {"traces": traces, **extras}.items():
        np.save(tmp_path / f"{name}.npy", array)
    with pytest.raises(MasklabError, match=message):
        open_traces(tmp_path / "traces.npy", **{name: tmp_path / f"{name}.npy" for name in extras}).read()


def test_a_header_that_claims_terabytes_is_refused(tmp_path):
    with (tmp_path / "t.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 5000)}
        )
    with pytest.raises(MasklabError, match="truncated"):
        open_traces(tmp_path / "t.npy")


@pytest.fixture
def project(tmp_path):
    """Three segments, laid out as ChipWhisperer does on Windows. The second is disabled."""
    folder = tmp_path / "läb 1_data/traces"
    folder.mkdir(parents=True)
    lines = ["[Trace Management]"]
    for number, count in enumerate((3, 4, 2)):
        (folder / f"config_s{number}.cfg").write_text(
            f'[Trace Config]\nnumTraces = {count}\nprefix = s{number}\nnotes = ""\n'
        )
        np.save(
            folder / f"s{number}traces.npy", np.vstack([np.full((count, 5), number + 1.0), np.zeros((20, 5))])
        )
        np.save(folder / f"s{number}textin.npy", np.full((count, 16), number, np.uint8))
        np.save(folder / f"s{number}textout.npy", np.array([Bomb()] * count))
        np.save(folder / f"s{number}knownkey.npy", np.array(Bomb()))
        lines += [
            f"tracefile{number} = läb 1_data\\traces\\config_s{number}.cfg",
            f"enabled{number} = {number != 1}",
        ]
    path = tmp_path / "läb 1.cwp"
    path.write_text(
        "\n".join([*lines, "[ChipWhisperer]", "[[General Settings]]", "Project Name = x", ""]), "utf-8"
    )
    return path


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \n\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_project_however_it_was_saved(project, encoding, newline):
    project.write_bytes(project.read_text("utf-8").replace("\n", newline).encode(encoding))
    source = open_traces(project)
    batch = source.read()
    assert batch.traces[:, 0].tolist() == [1, 1, 1, 3, 3] and batch.inputs[:, 0].tolist() == [0, 0, 0, 2, 2]
    assert batch.outputs is None and source.meta["notes"] == ["Disabled segments skipped: 1."]
    assert source.read(2, 4).traces[:, 0].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("True", "False", "no enabled segment"),
        ("enabled0 = True", "enabled0 = maybe", "True or False"),
        ("config_s2", "gone", "cannot read .*gone.cfg"),
        ("[Trace Management]", "", "no ChipWhisperer project"),
        ("enabled2 = True", "enabled0 = False", "sets enabled0 twice"),
        ("tracefile2", "other", "no file for tracefile2"),
    ],
)
def test_a_damaged_project_is_refused(project, old, new, message):
    project.write_text(project.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(MasklabError, match=message):
        open_traces(project)


def fuzz(files, read, rounds):
    """Damage one file at a time. Returns how often it still read, since anything else must be a message."""
    rng, survived = random.Random(1), 0
    for _ in range(rounds):
        path = rng.choice(files)
        original = path.read_bytes()
        at = rng.randrange(min(len(original), 130 if path.suffix == ".npy" else 10**9))
        junk = rng.choice([b"", b"\0", b"9", b"-", b'"', b"(", b"[", b"1e400", b"9" * 30, rng.randbytes(2)])
        path.write_bytes(original[:at] + junk + original[at + rng.choice([len(junk), 1, 10**9]) :])
        with contextlib.suppress(MasklabError):
            read()
            survived += 1
        path.write_bytes(original)
    return survived


@pytest.mark.catalogue
def test_fuzzed_projects(project):
    files = [path for path in sorted(project.parent.rglob("*")) if path.is_file()]
    assert 0 < fuzz(files, lambda: open_traces(project).read(), 1500) < 1500


@pytest.mark.catalogue
def test_fuzzed_trace_sets(tmp_path):
    bench = capture.Simulator(firmware.build("gift64"))
    path = capture.record(
        bench, plan="fixed-vs-random", n=80, window="rounds:1-1", seed=1, out=tmp_path / "set"
    ).path
    files = [*sorted(path.glob("*.npy")), *sorted(path.glob("*.json")) * 3]
    assert (
        0
        < fuzz(files, lambda: json.dumps(analysis.tvla(open_traces(path)).to_dict(), allow_nan=False), 1000)
        < 1000
    )
