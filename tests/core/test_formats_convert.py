"""`masklab convert` and `save_traces`: nothing is overwritten, half written or lost without a word."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT, external, random_rows

from masklab import capture, firmware
from masklab.core import MasklabError, TraceSet, TraceSource, open_traces, save_traces
from masklab.core.traces import stored
from masklab.core.traces.source import FirstRows

SET = ROOT / "tests/data/format-1"
ARRAYS = {path.stem: np.load(path) for path in SET.glob("*.npy")}
NAMES = ["set", "t.cwp", "t.zip", "t.trs", "t.h5", "t.ets", "t.npy", "t.npz"]


@pytest.mark.parametrize(
    "out",
    [["set"], ["v1.2/"], ["t.trs"], ["t.npz"], ["T.H5"], ["t.ets"], ["t.h5", "--layout", "ascad"]],
    ids=str,
)
def test_every_column_and_the_record_survive(out, cli):
    status, result, _ = cli("convert", SET, *out, "--json")
    assert (status, result["traces"], result["samples"], result["dropped"]) == (0, 80, 40, [])
    assert cli("convert", out[0], "back")[0] == 0
    for name, array in ARRAYS.items():
        back = np.load(f"back/{name}.npy")
        assert back.dtype == array.dtype and np.array_equal(back, array), name
    assert TraceSet("back").meta == TraceSet(SET).meta
    assert sorted(os.listdir()) == sorted(["back", out[0].rstrip("/")])


def test_numpy_reads_what_is_written(cli):
    assert cli("convert", SET, "t.npz")[0] == cli("convert", SET, "t.npy")[0] == 0
    with np.load("t.npz") as arrays:
        assert {n: a.tolist() for n, a in arrays.items()} == {n: a.tolist() for n, a in ARRAYS.items()}
    assert np.array_equal(np.load("t.npy"), ARRAYS["traces"])


def test_what_a_format_cannot_hold_is_said(cli):
    assert cli("convert", SET, "t.cwp", "--json")[1]["dropped"] == ["lengths", "groups", "nonces", "ad"]
    text = cli("convert", SET, "t.npy")[1]
    assert "cannot hold the lengths, inputs, outputs, keys" in text and "record of the capture" in text


def test_loose_files_and_a_range_of_samples(cli):
    traces, inputs = random_rows(1, 6, 30), random_rows(2, 6, 8)
    np.savetxt("t.csv", traces, "%d", ";")
    np.savetxt("i.txt", inputs, "%02x", "")
    loose = ("--inputs", "i.txt", "--keys", "i.txt", "--fixed", inputs[2].tobytes().hex())
    status, text, _ = cli("convert", "t.csv", "set", *loose, "--samples", "10:25", "-n", "5")
    assert (status, text) == (0, "Wrote 5 traces of 15 samples, with their inputs, keys, groups, to set.\n")
    assert np.array_equal(np.load("set/traces.npy"), traces[:5, 10:25])
    assert np.array_equal(np.load("set/keys.npy"), inputs[:5])
    assert np.load("set/groups.npy").tolist() == [1, 1, 0, 1, 1]


def test_a_cut_simulation_keeps_its_lines_rounds_and_lengths(tmp_path):
    source = capture.record(capture.Simulator(firmware.build("gift64")), n=20, seed=1, out=tmp_path / "a")
    (_, first), (start, second) = source.round_starts()[1:3]
    cut = TraceSet(
        save_traces(FirstRows(source, 20), tmp_path / "b", samples=slice(start - 2, start + 3)).path
    )
    assert cut.round_starts() == [(0, first), (2, second)]
    assert [cut.explain(n) for n in range(5)] == [source.explain(start - 2 + n) for n in range(5)]
    assert np.array_equal(cut.read().lengths, source.read().lengths - (start - 2))
    assert (cut.path / "firmware.elf").read_bytes() == firmware.build("gift64").elf
    lazy = capture.record(capture.Simulator(firmware.build("gift64")), n=20, seed=1)
    for name in NAMES:
        assert np.array_equal(
            open_traces(save_traces(lazy, tmp_path / name).path).read().traces, source.read().traces
        )


def test_real_traces_still_give_their_key(cli):
    assert "all unchanged" in cli("convert", external("traces/newae-projects/Tutorial_B5.cwp"), "t.trs")[1]
    assert cli("cpa", "t.trs", "--cipher", "aes128", "--json")[1]["key"] == "2b7e151628aed2a6abf7158809cf4f3c"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["old.trs"], "already exists"),
        (["old_data"], "already exists"),
        (["old.cwp"], "old_data already exists"),
        (["old.trs/t.npy"], "cannot write"),
        (["t.mat"], "cannot write .mat files"),
        (["a#b.cwp"], "plainer name"),
        (["t.trs", "--layout", "ets"], "--layout does not apply"),
        (["t.h5", "--layout", "ascat"], "did you mean ascad"),
        (["t.ets", "--layout", "ascad"], "choose from ets"),
        (["t.h5", "--samples", "5:41"], "outside the traces"),
    ],
)
def test_refusals_leave_everything_as_it_was(arguments, message, cli):
    Path("old.trs").write_text("precious")
    Path("old_data").mkdir()
    status, _, error = cli("convert", SET, *arguments)
    assert status == 2 and message in error
    assert sorted(os.listdir()) == ["old.trs", "old_data"] and Path("old.trs").read_text() == "precious"


@pytest.mark.parametrize("name", NAMES)
def test_a_failure_half_way_leaves_nothing(name, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "BATCH_BYTES", 64)
    traces = np.ones((9, 4))
    traces[8, 0] = np.nan
    with pytest.raises(MasklabError, match="NaN"):
        save_traces(open_traces(traces), tmp_path / name)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", NAMES)
def test_a_name_taken_meanwhile_is_not_overwritten(name, tmp_path):
    with pytest.raises(MasklabError, match="already exists"):
        save_traces(
            TraceSet(SET), tmp_path / name, progress=lambda *_: (tmp_path / name).write_text("theirs")
        )
    assert os.listdir(tmp_path) == [name] and (tmp_path / name).read_text() == "theirs"


def test_a_full_disk_is_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(MasklabError, match="GB free"):
        save_traces(TraceSet(SET), tmp_path / "t.h5")


@pytest.mark.parametrize("name", ["t.npz", "set"])
@pytest.mark.parametrize(("second", "message"), [("f4", "differ in type"), (None, "gave 1 of its 2")])
def test_a_source_that_breaks_its_word(name, second, message, tmp_path):
    class Fickle(TraceSource):
        samples, meta = 40, TraceSet(SET).meta

        def __len__(self):
            return 2

        def _batches(self, start, stop):
            yield (batch := TraceSet(SET).read(0, 1))
            if second:
                yield replace(batch, start=1, traces=batch.traces.astype(second))

    with pytest.raises(MasklabError, match=message):
        save_traces(Fickle(), tmp_path / name)
