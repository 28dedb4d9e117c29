"""Files as oscilloscopes save them: one waveform or a run of segments, in one or more channels."""

import contextlib
import pickle
import random
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scope_files
from helpers import need_module
from scope_files import INTERVAL, volts

from masklab.core import MasklabError, open_traces
from masklab.core.formats import scopes

CODES = np.random.default_rng(0).integers(-3000, 3000, (5, 60))
VOLTS = volts(CODES)
WRITERS = {
    "lecroy": ("t.trc", scope_files.lecroy),
    "lecroy, big-endian": ("t.trc", lambda path, codes: scope_files.lecroy(path, codes, ">")),
    "lecroy, counted in the suffix": ("SC1.003", scope_files.lecroy),
    "tektronix": ("t.wfm", lambda path, codes: scope_files.tektronix(path, codes.squeeze())),
    "keysight": ("t.bin", lambda path, codes: scope_files.keysight(path, {"1": codes})),
    "rohde": ("t.bin", scope_files.rohde_schwarz),
    "rohde, with timestamps": ("t.bin", lambda path, codes: scope_files.rohde_schwarz(path, codes, True)),
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def readers():
    for name in ("lecroyscope", "tm_data_types", "RigolWFM"):
        need_module(name)


def refused(path, message, **options):
    with pytest.raises(MasklabError, match=message):
        open_traces(path, **options).read()


@pytest.mark.parametrize("segments", [1, 5])
@pytest.mark.parametrize("maker", WRITERS)
def test_each_segment_is_a_trace_in_volts(maker, segments, readers):
    name, write = WRITERS[maker]
    write(name, CODES[:segments])
    source = pickle.loads(frozen := pickle.dumps(open_traces(name)))
    assert np.array_equal(source.read().traces, VOLTS[:segments]) and len(frozen) < 1500
    assert np.array_equal(source.read(segments - 1).traces, VOLTS[segments - 1 : segments])
    assert source.meta["sample_rate"] == pytest.approx(1 / INTERVAL)


@pytest.mark.parametrize("maker", WRITERS)
def test_a_truncated_file_is_named(maker, readers):
    name, write = WRITERS[maker]
    write(name, CODES)
    cut = max(Path().iterdir(), key=lambda path: path.name.endswith(".Wfm.bin"))
    cut.write_bytes(cut.read_bytes()[:-240])
    refused(name, f"{name} is damaged or truncated")


@pytest.mark.parametrize("maker", ["lecroy", "keysight", "rohde"])
def test_damage_gives_a_message_or_traces(maker, readers):
    name, write = WRITERS[maker]
    write(name, CODES)
    whole, chance = Path(name).read_bytes(), random.Random(1)
    for _ in range(60):
        data = bytearray(whole)
        for _ in range(3):
            data[chance.randrange(min(len(data), 400))] = chance.randrange(256)
        Path(name).write_bytes(data)
        scopes._load.cache_clear()
        with contextlib.suppress(MasklabError):
            assert open_traces(name).read().traces.ndim == 2


@pytest.mark.parametrize(("cookie", "segments"), [(b"AG10", 2), (b"RG01", 1)])
def test_one_of_several_channels_must_be_chosen(cookie, segments, readers):
    scope_files.keysight("t.bin", {"CH1": CODES[:segments], "CH3": CODES[2 : 2 + segments]}, cookie)
    refused("t.bin", "channels CH1, CH3; choose one with `channel=`")
    refused("t.bin", "no one channel 2", channel=2)
    for source in (
        open_traces("t.bin", channel=3),
        open_traces("t.bin", channel="ch 3"),
        open_traces("t.bin:C3"),
    ):
        assert np.array_equal(source.read().traces, VOLTS[2 : 2 + segments])


def test_what_is_no_scopes_file(readers, monkeypatch):
    Path("t.bin").write_bytes(CODES.astype("<i2").tobytes())
    refused("t.bin", "for raw binary, give `dtype=`")
    np.save("t.npy", CODES)
    refused("t.npy", "has no channels", channel=1)
    scope_files.lecroy("t.trc", CODES)
    monkeypatch.setitem(sys.modules, "lecroyscope.reading.file", None)
    refused("t.trc", r"\[scopes\]")
    monkeypatch.setattr(scopes, "MAX_FILE_BYTES", 100)
    refused("t.trc", "the limit for a scope's file")


@pytest.mark.parametrize(
    ("head", "line", "channel", "has_rate"),
    [
        ("X,CH1,Start,Increment,\nSequence,Volt,-3e-07,2e-09\n", "{index},{volts},", None, True),
        ("X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,0,2e-09\n", "{index},0.5,{volts},", 2, True),
        (",CH1,CH4\nSecond,Volt,Volt\n", "{time},{volts},1, ", 1, True),
        ("x-axis,1,2\nsecond,Volt,Volt\n", "{time},1,{volts}", 2, True),
        ("Model,MSO64\nRecord Length,60\n\nLabels,\nTIME,CH1\n", "{time},{volts}", None, True),
        ("Segments,1,SegmentSize,60\nTime,Ampl\n", "{time},{volts}", None, True),
        ("Time,Channel A,Channel B\n(us),(V),(mV)\n\n", "{micro},1,{milli}", "B", True),
        ("Time (us),Ch 1 (mV)\n", "{micro},{milli}", None, True),
        ("# time ch1\n", "{time} {volts}", None, True),
        ("nr,time,ch1,ch2\n", "{index},{time},0,{volts}", 2, False),
        ("", "{time};{volts};7", 1, False),
        ("", "{index}\t{volts}", None, False),
        ("", "{volts}", None, False),
        ("Volts\n", "{volts}", None, False),
    ],
)
def test_a_waveform_in_text_is_one_trace(head, line, channel, has_rate):
    times = (np.arange(60) - 9) * INTERVAL
    lines = (
        line.format(index=n, time=f"{time:.4e}", micro=f"{time * 1e6:.4f}", volts=value, milli=value * 1000)
        for n, (time, value) in enumerate(zip(times, VOLTS[0], strict=True))
    )
    Path("t.csv").write_text(head + "\n".join(lines))
    source = open_traces("t.csv", channel=channel)
    assert source.read().traces == pytest.approx(VOLTS[:1])
    assert source.meta.get("sample_rate") == (pytest.approx(1 / INTERVAL) if has_rate else None)


def test_text_in_other_shapes():
    Path("comma.csv").write_text("Time;Channel A\n(ms);(mV)\n\n0,0;1,5\n0,1;-2,25\n0,2;3\n")
    assert open_traces("comma.csv").read().traces == pytest.approx(np.array([[0.0015, -0.00225, 0.003]]))
    Path("segments.csv").write_text("Time,Ampl\n0,1\n1,2\n2,3\n0,4\n1,5\n2,6\n")
    assert open_traces("segments.csv").read().traces.tolist() == [[1, 2, 3], [4, 5, 6]]
    Path("columns.csv").write_text("time,trace0,trace1\n0,1,4\n1,2,5\n2,3,6\n")
    assert open_traces("columns.csv").read().traces.tolist() == [[1, 2, 3], [4, 5, 6]]
    Path("tds.csv").write_text("Record Length,3.0e+00,,0,1,\nSample Interval,1,,1,2,\n,,,2,3,\n")
    assert open_traces("tds.csv").read().traces.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Time,Channel A\n(us),(mV)\n\n0,1\n1,∞\n", "line 5 .* over the scope's range"),
        ("Record Length,4\nTIME,CH1\n0,1\n1,2\n", "truncated: it holds 2 of its 4"),
        ("Time,Ampl\n0,1\n1,2\n2,3\n0,4\n1,5\n", "segment 2 .* has 2 samples"),
        ("Time,CH1\n,0.5\n1,0.25\n2,1\n", "first line of samples"),
        ("Time,CH1\n0,\n1,\n2,\n", "only times"),
        ("TIME,CH1,CH2\n0,1,1\n1,2", "line 3 .* has 2 values"),
        ("time," + ",".join("abcdefghijkl") + "".join(f"\n{n}" + ",1" * 12 for n in range(3)), "ambiguous"),
        ("0.5,0.25\n-0.5,0.5\n" * 300, "ambiguous: it may hold 2 channels of one waveform, or 600 traces"),
    ],
)
def test_a_doubtful_export_is_refused(text, message):
    Path("t.csv").write_text(text, encoding="utf-8")
    refused("t.csv", message)


@pytest.mark.parametrize("version", ["4", "5"])
def test_picoscopes_matlab_files(version):
    variables = {"Tstart": 0.0, "Tinterval": INTERVAL, "Length": 60, "A": VOLTS[0], "B": VOLTS[1]}
    scipy.io.savemat("t.mat", variables, format=version, oned_as="column")
    assert np.array_equal(open_traces("t.mat", channel="B").read().traces, VOLTS[1:2])
    refused("t.mat", "channels A, B")


@pytest.mark.parametrize("array", [VOLTS[0], VOLTS[:1].T, np.column_stack([np.arange(60) * 1e-9, VOLTS[0]])])
def test_a_waveform_as_an_array(array):
    np.save("t.npy", array)
    assert np.array_equal(open_traces("t.npy").read().traces, VOLTS[:1])
