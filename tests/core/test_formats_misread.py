"""Files that could be read as something that they are not. Each has a twin that is read as it stands."""

import contextlib
import io
import random
import shutil
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from helpers import need_module, random_rows

from masklab.core import MasklabError, open_traces, save_traces

COUNT = 40
TRACES = np.random.default_rng(0).integers(-4000, 4000, (COUNT, 12)) / 8
INPUTS, KEYS = random_rows(1, COUNT, 16), np.tile(random_rows(2, 16), (COUNT, 1))
GROUPS = np.arange(COUNT) % 2
SAMPLES = {f"s{index}": column for index, column in enumerate(TRACES.T)}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refused(path, message, **options):
    with pytest.raises(MasklabError, match=message):
        open_traces(path, **options).read()


def notes(path, **options):
    return " ".join(open_traces(path, **options).meta.get("notes", ()))


def appended(*arrays, path="t.npy"):
    with open(path, "wb") as file:
        for array in arrays:
            np.save(file, array)
    return path


def csv(columns):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    Path("t.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return "t.csv"


@pytest.mark.parametrize(
    "parts",
    [
        np.split(TRACES, 8),
        np.split(TRACES, [1, 7, 13, 19, 30]),
        list(TRACES),
        [TRACES[:3], *TRACES[3:9], np.asfortranarray(TRACES[9:], "f4")],
    ],
    ids=["batches", "uneven", "one by one", "mixed"],
)
def test_arrays_saved_one_after_another_are_joined(parts):
    assert np.array_equal(open_traces(appended(*parts)).read().traces, TRACES)
    assert f"holds {len(parts)} arrays" in notes("t.npy")
    with zipfile.ZipFile("t.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("t.npy", "traces.npy")
    assert np.array_equal(open_traces("t.npz").read().traces, TRACES)
    assert notes(appended(TRACES)) == ""


def test_appended_arrays_of_several_kinds_must_be_named():
    appended(TRACES[:10], INPUTS[:10], TRACES[10:], INPUTS[10:])
    appended(*GROUPS, path="g.npy")
    refused("t.npy", "cannot tell which are the traces.*arr_0, arr_1")
    batch = open_traces("t.npy:arr_0", inputs="t.npy:arr_1", groups="g.npy").read()
    assert all(map(np.array_equal, (batch.traces, batch.inputs, batch.groups), (TRACES, INPUTS, GROUPS)))


def test_rows_that_no_header_counts_are_refused():
    whole = Path(appended(TRACES, TRACES)).read_bytes()
    Path("t.npy").write_bytes(whole[:-8])
    refused("t.npy", "the array at byte .* is truncated")
    Path("t.npy").write_bytes(whole[: len(whole) // 2] + TRACES.tobytes())
    refused("t.npy", "bytes after its array")


def test_fuzzed_sequences_of_arrays():
    whole, rng, survived = (
        Path(appended(TRACES[:2], *TRACES[2:6], INPUTS[0])).read_bytes(),
        random.Random(1),
        0,
    )
    for _ in range(300):
        at = rng.randrange(len(whole))
        Path("t.npy").write_bytes(whole[:at] + rng.randbytes(1) + whole[at + rng.choice([0, 1, 1, 10**6]) :])
        with contextlib.suppress(MasklabError):
            survived += len(open_traces("t.npy:arr_0").read()) > 0
    assert 0 < survived < 300


def test_other_formats_that_were_saved_into_twice():
    halves = [io.BytesIO(), io.BytesIO()]
    for half, rows in zip(halves, np.split(TRACES, 2), strict=True):
        np.savez(half, traces=rows)
    Path("two.npz").write_bytes(b"".join(half.getvalue() for half in halves))
    refused("two.npz", "several zips")
    with open("one.npz", "wb") as file:
        np.savez(file, traces=TRACES[:20])
        np.savez(file, traces=TRACES[20:])
    refused("one.npz", "several zips")
    with zipfile.ZipFile("t.npz", "w") as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for rows in np.split(TRACES, 2):
            archive.write(appended(rows), "traces.npy")
    refused("t.npz", "traces.npy twice")
    with open("t.mat", "wb") as file:
        for rows in np.split(TRACES, 2):
            scipy.io.savemat(file, {"traces": rows})
    refused("t.mat", "traces twice")


@pytest.mark.parametrize("title", ["pt{}", "plaintext_{}", "PT[{}]", "pt byte {}", "textin.{}"])
@pytest.mark.parametrize("first", [0, 1])
def test_columns_sorted_as_text(title, first):
    columns = {title.format(first + index): column for index, column in enumerate(INPUTS.T)} | SAMPLES
    for order in (columns, dict(sorted(columns.items()))):
        batch = open_traces(csv(order)).read()
        assert np.array_equal(batch.inputs, INPUTS) and np.array_equal(batch.traces, TRACES)
    del columns[title.format(7)]
    refused(csv(columns), "skip or repeat a number")


def test_samples_titled_by_number_or_by_time():
    numbered = {str(index): column for index, column in enumerate(TRACES.T)}
    for columns in (
        dict(sorted(numbered.items())),
        numbered | {"label": GROUPS},
        {f"t={index / 4 - 1:g}": column for index, column in enumerate(TRACES.T)},
        {f"t{index / 4:g}": column for index, column in enumerate(TRACES.T)},
        {f"{index * 5} ns": column for index, column in enumerate(TRACES.T)},
        {f"v.{index}".removesuffix(".0"): column for index, column in enumerate(TRACES.T)},
    ):
        assert np.array_equal(open_traces(csv(columns)).read().traces, TRACES), list(columns)


@pytest.mark.parametrize("title", ["is_fixed", "y", "set", "TVLA class", "temperature", "bit0"])
@pytest.mark.parametrize("at", [0, 5, 12])
def test_a_column_that_stands_apart_is_no_sample(title, at):
    columns = list(SAMPLES.items())
    path = csv(dict([*columns[:at], (title, GROUPS), *columns[at:]]))
    assert np.array_equal(open_traces(path).read().traces, TRACES)
    assert title.lower().rstrip("0") in notes(path)


def test_a_series_of_bytes_is_no_series_of_samples():
    masks = {f"mask{index}": column for index, column in enumerate(INPUTS.T)}
    assert np.array_equal(open_traces(csv(masks | SAMPLES)).read().traces, TRACES)
    assert "'mask'" in notes("t.csv")
    probes = {f"{probe}{index}": TRACES[:, index] for probe in ("power", "em") for index in range(12)}
    assert np.array_equal(open_traces(csv(probes)).read().traces, np.tile(TRACES, 2))


def test_row_numbers_without_a_title_are_no_sample():
    np.savetxt("t.csv", np.column_stack([np.arange(COUNT), TRACES]), "%g", ",")
    assert np.array_equal(open_traces("t.csv").read().traces, TRACES)


def test_short_traces_with_data_are_no_waveform():
    scipy.io.savemat("t.mat", {"trace": TRACES[:, :1]})
    assert len(open_traces("t.mat", groups=GROUPS)) == len(open_traces(appended(TRACES[:, :2]))) == COUNT


@pytest.mark.parametrize("spelling", ["{}", "./{}", "p_data/../{}"])
def test_a_segment_that_is_listed_twice_is_read_once(spelling):
    save_traces(open_traces(TRACES, inputs=INPUTS), "p.cwp")
    segment = next(Path("p_data/traces").glob("*.cfg")).as_posix()
    again = f"tracefile1 = {spelling.format(segment)}\nenabled1 = True\n[ChipWhisperer]"
    Path("p.cwp").write_text(Path("p.cwp").read_text().replace("[ChipWhisperer]", again))
    with zipfile.ZipFile("p.zip", "w") as archive:
        for path in [Path("p.cwp"), *Path("p_data/traces").iterdir()]:
            archive.write(path)
    for path in ("p.cwp", "p.zip"):
        assert np.array_equal(open_traces(path).read().traces, TRACES) and "only once: 1" in notes(path)


def project(version=3, count=COUNT, **changed):
    group = need_module("zarr").open_group("p.zarr", mode="w", zarr_format=version)
    group.attrs["len"] = count
    for name, array in ({"traces": TRACES, "plaintexts": INPUTS, "keys": KEYS} | changed).items():
        group.create_array(name, data=array, chunks=(10, 8))
    return "p.zarr"


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", ["traces", "plaintexts", "keys"])
def test_a_lost_chunk_of_any_array_is_found(name, version):
    assert np.array_equal(open_traces(project(version, count=30)).read().inputs, INPUTS[:30])
    # The chunks past the project's length must not make up for it.
    Path("p.zarr", name, "c/1/1" if version == 3 else "1.1").unlink()
    for path in ("p.zarr", shutil.make_archive("p", "zip", "p.zarr")):
        refused(path, f"rows of {name} need 6 chunks, but it holds 5, and the first gap is at row 10")
    if name == "plaintexts":
        assert len(open_traces("p.zarr", inputs=INPUTS[:30]).read()) == 30


@pytest.mark.parametrize("keyed", [0, 1, 25])
def test_a_project_with_keys_in_only_some_rows(keyed):
    keys = KEYS.copy()
    keys[keyed:] = 0
    assert open_traces(project(keys=keys)).read().keys is None and "keys are left out" in notes("p.zarr")


def test_keys_of_zeros_are_noted_unless_they_are_a_fixed_class():
    np.savez("t.npz", traces=TRACES, keys=np.where(np.arange(COUNT)[:, None] < 1, KEYS, 0))
    assert "Only some rows have a key" in notes("t.npz")
    np.savez("t.npz", traces=TRACES, keys=np.where(GROUPS[:, None], INPUTS, 0))
    assert notes("t.npz") == ""
