"""Binary trace files, checked against the libraries that own each format."""

import contextlib
import pickle
import random
import struct
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from helpers import external, need_module, random_rows

from masklab.core import MasklabError, open_traces, save_traces
from masklab.core.fileio import byte_range, strided
from masklab.core.formats import cwp, hdf5
from masklab.core.traces import stored

COUNT = 37
TRACES = np.random.default_rng(0).integers(-30_000, 30_000, (COUNT, 50), np.int16)
INPUTS, OUTPUTS, KEYS = (random_rows(seed, COUNT, 16) for seed in (1, 2, 3))
GROUPS = np.arange(COUNT) % 2
DATA = {"inputs": INPUTS, "outputs": OUTPUTS, "keys": KEYS}
NAMED = {"plaintext": INPUTS, "ciphertext": OUTPUTS, "key": KEYS}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Batches of five rows and small steps, so that small files cross every kind of boundary."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stored, "BATCH_BYTES", 2000)
    monkeypatch.setattr(strided, "_MAP_BYTES", 300)
    monkeypatch.setattr(byte_range, "_PIECE", 200)
    monkeypatch.setattr(byte_range, "_MARK_BYTES", 500)
    monkeypatch.setattr(cwp, "SEGMENT_ROWS", 16)


@pytest.fixture
def lascar():
    with np.errstate():  # importing it changes NumPy's error state
        state = np.geterr()
        module = need_module("lascar")
        np.seterr(**state)
    return module


def check(path, traces=TRACES, columns=DATA, **options):
    """The source holds just these values, in any range of rows, after pickling and from several threads."""
    source = open_traces(path, **options)
    batch = source.read()
    assert batch.traces.dtype == traces.dtype.newbyteorder("=") and np.array_equal(batch.traces, traces)
    assert {n: a.tolist() for n, a in batch.columns().items()} == {n: a.tolist() for n, a in columns.items()}
    frozen = pickle.dumps(source)
    assert len(frozen) < 6000 and traces[1].tobytes() not in frozen
    copy, ranges = pickle.loads(frozen), [(len(traces) - 1, len(traces)), (3, 20), (0, 1), (16, 33), (2, 9)]
    with ThreadPoolExecutor(3) as pool:
        for (start, stop), part in zip(ranges, pool.map(lambda r: copy.read(*r), ranges), strict=True):
            assert np.array_equal(part.traces, traces[start:stop])
            assert all(np.array_equal(a, columns[name][start:stop]) for name, a in part.columns().items())
    return " ".join(source.meta.get("notes", ()))


def refused(path, message, **options):
    with pytest.raises(MasklabError, match=message):
        open_traces(path, **options).read()


def source(traces=TRACES, **more):
    return open_traces(traces, **DATA, **more)


def records(rows=slice(None), **more):
    fields = {**NAMED, **more}
    table = np.empty(COUNT, [(name, array.dtype, array.shape[1:]) for name, array in fields.items()])
    for name, array in fields.items():
        table[name] = array
    return table[rows]


# NumPy


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(("dtype", "order"), [("<i2", "C"), (">i2", "F"), (">f8", "C"), ("<f4", "F")])
def test_npz_from_numpy(save, dtype, order):
    traces = np.asarray(TRACES, dtype, order=order)
    wide = np.asarray(INPUTS, ">i8", order=order)
    save("t.npz", trace_array=traces, textin_array=wide, ct=OUTPUTS.view(np.int8), Keys=KEYS, masks=KEYS)
    assert check("t.npz", traces) == "Not recognised in t.npz: masks."


def test_npy_of_records_and_in_column_order():
    np.save("r.npy", records(trace=TRACES))
    np.save("f.npy", np.asfortranarray(TRACES))
    check("r.npy")
    check("f.npy", columns={"keys": KEYS}, keys="r.npy")


def test_arrays_are_named_after_a_colon():
    np.savez("t.npz", TRACES, INPUTS, np.hstack([OUTPUTS, KEYS]))
    refused("t.npz", "cannot tell which are the traces.*arr_0, arr_1, arr_2; name one as t.npz:NAME")
    refused("t.npz:x", "no array or group x")
    refused("t.npz:arr_0", "outside the array", keys="t.npz:arr_2[16:33]")
    check("t.npz:arr_0", inputs="t.npz:arr_1", outputs="t.npz:arr_2[0:16]", keys="t.npz:arr_2[16:32]")
    np.savez("u.npz", traces=TRACES, pt=INPUTS, plaintext=KEYS, key=KEYS[0])
    refused("u.npz", "both pt and plaintext")
    check("u.npz", columns={"inputs": INPUTS, "keys": np.tile(KEYS[0], (COUNT, 1))}, inputs="u.npz:pt")


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("a file was unpickled",)


def test_npz_is_never_unpickled():
    np.savez("a.npz", traces=TRACES, keys=np.array([Bomb()]))
    np.savez("b.npz", traces=np.array([Bomb()]), other=TRACES)
    assert "never loaded from a.npz: keys" in check("a.npz", columns={})
    refused("b.npz", "pickled")


def test_spare_rows_of_zeros_are_skipped_where_the_data_end():
    padded = np.vstack([TRACES, np.zeros((9, 50), np.int16)])
    np.savez("t.npz", traces=padded, keys=np.vstack([KEYS, KEYS[:9]]), inputs=INPUTS, outputs=OUTPUTS)
    assert check("t.npz") == "Spare rows of zeros skipped: 9."
    np.save("t.npy", padded)
    assert "all zeros" in open_traces("t.npy").meta["notes"][0]
    refused(padded, "36 rows but there are 46", inputs=INPUTS[:-1])


def test_transposed_arrays_get_a_message():
    np.savez("t.npz", traces=TRACES.T, inputs=INPUTS)
    scipy.io.savemat("t.mat", {"traces": TRACES, "inputs": INPUTS.T})
    refused("t.npz", "looks transposed")
    refused("t.mat", "looks transposed")
    refused(TRACES.T, "looks transposed", groups=GROUPS[None])
    refused(np.zeros((1, 2_000_001), np.int8), "transposed")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_changed_byte_in_a_zip_is_found(save):
    save("t.npz", traces=np.tile(TRACES, (20, 1)) + np.arange(740, dtype=np.int16)[:, None])
    data = bytearray(Path("t.npz").read_bytes())
    data[len(data) * 3 // 4] ^= 1
    Path("t.npz").write_bytes(data)
    refused("t.npz", "damaged|truncated")


def test_compressed_rows_are_not_inflated_again_and_again(monkeypatch):
    traces, inflated, step = np.tile(TRACES, (30, 1)), [], byte_range.Packed._step
    np.savez_compressed("t.npz", traces=traces)
    monkeypatch.setattr(
        byte_range.Packed, "_step", lambda *a, **k: inflated.append(step(*a, **k)) or inflated[-1]
    )
    frozen = pickle.dumps(open_traces("t.npz"))
    for start in range(len(traces) - 10, -1, -10):
        assert np.array_equal(pickle.loads(frozen).read(start, start + 10).traces, traces[start : start + 10])
    assert sum(map(len, inflated)) < 4 * traces.nbytes


def test_compressed_columns_have_a_limit(monkeypatch):
    monkeypatch.setattr(strided, "MAX_WHOLE_BYTES", 1000)
    scipy.io.savemat("t.mat", {"traces": TRACES}, do_compression=True)
    refused("t.mat", "the limit is .*-v7.3")


# ChipWhisperer


def project_arrays(project):
    rows = [project.traces[index] for index in range(len(project.traces))]
    return [np.array(field) for field in zip(*rows, strict=True)]


def test_a_project_and_its_zip_from_chipwhisperer():
    cw = need_module("chipwhisperer")
    project = cw.create_project("lab")
    for row in zip(TRACES / 1024, INPUTS, OUTPUTS, KEYS, strict=True):
        project.traces.append(cw.Trace(*row))
    project.export("lab.zip")
    check("lab.cwp", TRACES / 1024)
    check("lab.zip", TRACES / 1024)


@pytest.mark.parametrize("name", ["out.cwp", "out.zip"])
def test_chipwhisperer_reads_what_is_written(name):
    cw = need_module("chipwhisperer")
    save_traces(source(), name)
    check(name)
    project = cw.open_project(name) if name.endswith("cwp") else cw.import_project(name)
    assert len(project.segments) == 3
    assert all(map(np.array_equal, project_arrays(project), (TRACES, INPUTS, OUTPUTS, KEYS)))
    save_traces(open_traces(TRACES), "bare.cwp")
    assert np.array_equal(project_arrays(cw.open_project("bare.cwp"))[0], TRACES)


def test_a_real_project_zipped_inside_a_folder():
    folder = external("traces/newae-projects")
    with zipfile.ZipFile("p.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in [folder / "jittertime.cwp", *folder.glob("jittertime_data/traces/*")]:
            archive.write(path, f"läb/{path.relative_to(folder)}")
        archive.writestr("__MACOSX/läb/._jittertime.cwp", "")
    batch = open_traces("p.zip").read()
    assert np.array_equal(batch.traces, np.load(next(folder.glob("jit*/traces/*traces.npy")))[:50])
    assert batch.keys[49].tobytes().hex() == "2b7e151628aed2a6abf7158809cf4f3c"


def test_a_column_that_some_segments_lack_is_reported():
    save_traces(source(), "p.cwp")
    next(Path("p_data/traces").glob("*_1keylist.npy")).unlink()
    assert "keys are left out" in check("p.cwp", columns={"inputs": INPUTS, "outputs": OUTPUTS})


def zarr_project(path, count=COUNT):
    zarr = need_module("zarr")
    group = zarr.open_group(str(path), mode="w")
    create = getattr(group, "create_array", None) or group.create_dataset
    for name, array in {"traces": TRACES, "plaintexts": INPUTS, "ciphertexts": OUTPUTS, "keys": KEYS}.items():
        width = array.shape[1]
        create(name, shape=(80, width), chunks=(10, width), dtype=array.dtype)[:COUNT] = array
        group.attrs[name] = {"exists": name != "keys", "len": width, "dtype": str(array.dtype)}
    group.attrs.update({"len": count, "size": 80})


@pytest.mark.parametrize(("name", "inside"), [("p.zip", ""), ("p.zip", "lab/"), ("z.cwp", "")])
def test_a_zarr_project_as_a_folder_and_a_zip(name, inside):
    zarr_project("p.cwp")
    with zipfile.ZipFile(name, "w") as archive:
        for path in filter(Path.is_file, Path("p.cwp").rglob("*")):
            archive.write(path, inside + path.relative_to("p.cwp").as_posix())
    for path in ("p.cwp", name):
        check(path, columns={"inputs": INPUTS, "outputs": OUTPUTS})


def test_damaged_zarr_projects(monkeypatch):
    for count, message in (
        (81, "81 as its len"),
        ("x", "as its len"),
        (41, "need 5 chunks"),
        (0, "no traces"),
    ):
        zarr_project("p", count)
        refused("p", message)
    zarr_project("p")
    chunk = max(path for path in Path("p/traces").rglob("*0") if path.is_file())
    chunk.write_bytes(chunk.read_bytes()[:20])
    refused("p", "damaged")
    chunk.unlink()
    refused("p", "incomplete")
    monkeypatch.setitem(sys.modules, "zarr", None)
    refused("p", r'pip install "\.\[zarr\]"')


def test_zarr_is_never_unpickled():
    need_module("zarr")
    Path("p/traces").mkdir(parents=True)
    Path("p/.zgroup").write_text('{"zarr_format": 2}')
    Path("p/traces/0.0").write_bytes(pickle.dumps(Bomb()))
    Path("p/traces/.zarray").write_text(
        '{"zarr_format": 2, "shape": [2, 2], "chunks": [2, 2], "dtype": "<i2", "order": "C", '
        '"fill_value": 0, "filters": null, "compressor": {"id": "pickle"}}'
    )
    refused("p", "pickle")


# TRS


def write_trs(path, traces=TRACES, data=None, headers=()):
    trsfile = need_module("trsfile")
    coding = next(coding for coding in trsfile.SampleCoding if coding.format == traces.dtype.name)
    with trsfile.trs_open(
        path, "w", headers={trsfile.Header[n]: v for n, v in dict(headers).items()}
    ) as file:
        for row, samples in enumerate(traces):
            fields = trsfile.parametermap.TraceParameterMap()
            for name, array in (data or {}).items():
                kinds = trsfile.traceparameter
                kind = kinds.ByteArrayParameter if array.ndim == 2 else kinds.ShortArrayParameter
                fields[name] = kind(array[row].reshape(-1).tolist())
            file.append(trsfile.Trace(coding, samples, fields, title=f"trace {row}"))


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f4"])
def test_trs_from_trsfile(dtype):
    traces, data = (
        TRACES.astype(dtype),
        {"KEY": KEYS, "TVLA:SET_INDEX": GROUPS, "INPUT": INPUTS, "OUTPUT": OUTPUTS},
    )
    write_trs("t.trs", traces, data, {"DESCRIPTION": "long " * 100, "SCALE_Y": 0.25})
    assert "TVLA:SET_INDEX" in check("t.trs", traces)
    Path("t.trs").write_bytes(b"\x7e\x03new" + Path("t.trs").read_bytes())  # a tag that nobody knows
    check("t.trs", traces, {**DATA, "groups": GROUPS}, groups="t.trs:TVLA:SET_INDEX")
    assert open_traces("t.trs").meta["adc"]["scale"] == 0.25


def test_trs_data_without_names():
    write_trs("none.trs")
    check("none.trs", columns={})
    write_trs("t.trs", data={"LEGACY_DATA": np.hstack([INPUTS, OUTPUTS])})
    assert "taken as input, output" in check("t.trs", columns={"inputs": INPUTS, "outputs": OUTPUTS})
    check("t.trs", columns={"inputs": INPUTS[:, :8], "outputs": OUTPUTS}, inputs="t.trs:data[0:8]")
    tags = {"INPUT_OFFSET": 16, "INPUT_LENGTH": 16, "KEY_OFFSET": 0, "KEY_LENGTH": 16}
    write_trs("u.trs", data={"LEGACY_DATA": np.hstack([KEYS, INPUTS])}, headers=tags)
    check("u.trs", columns={"inputs": INPUTS, "keys": KEYS})


def test_a_sample_from_riscure():
    path = external("traces/trs-sample/90x500xfloat.trs")
    with need_module("trsfile").open(str(path)) as file:
        traces = np.array([trace.samples for trace in file])
        inputs = np.array([list(trace.parameters.serialize()) for trace in file])
    check(path, traces, {"inputs": inputs})


@pytest.mark.parametrize(
    ("given", "kept"), [("i1", "i1"), ("u1", "i2"), ("i2", "i2"), ("u2", "i4"), ("i8", "i4"), ("f8", "f4")]
)
def test_trsfile_reads_what_is_written(given, kept):
    traces = TRACES.astype(given)
    saved = save_traces(source(traces, groups=GROUPS), "t.trs")
    with need_module("trsfile").open("t.trs") as file:
        assert file[0].samples.dtype == kept and np.array_equal([trace.samples for trace in file], traces)
        for name, array in {
            "INPUT": INPUTS,
            "OUTPUT": OUTPUTS,
            "KEY": KEYS,
            "GROUP": GROUPS[:, None],
        }.items():
            assert [list(trace.parameters[name].value) for trace in file] == array.tolist()
    assert ["all unchanged" in note for note in saved.notes] == [True] * (given != kept)


def test_samples_that_trs_cannot_hold():
    assert "rounded to float32" in save_traces(source(TRACES / 3), "t.trs").notes[0]
    for traces in (TRACES * 1e300, TRACES.astype(np.int64) << 30):
        with pytest.raises(MasklabError, match="do not fit"):
            save_traces(source(traces), "u.trs")


@pytest.mark.parametrize(
    ("count", "samples", "coding", "message"),
    [
        (2**31 - 1, 10**6, 2, "truncated"),
        (0, 4, 2, "never closed"),
        (1, 4, 2, "damaged"),
        (2, 4, 3, "unknown sample coding"),
    ],
)
def test_trs_headers_that_are_wrong(count, samples, coding, message):
    header = struct.pack("<BBiBBiBBBBB", 0x41, 4, count, 0x42, 4, samples, 0x43, 1, coding, 0x5F, 0)
    Path("t.trs").write_bytes(header + bytes(16))
    refused("t.trs", message)


# HDF5


def test_hdf5_from_lascar(lascar):
    for name, values in (("t.h5", records()), ("u.h5", INPUTS)):
        container = lascar.Hdf5Container.export(lascar.TraceBatchContainer(TRACES, values), name)
        container._file.close()
    check("t.h5")
    assert "taken as the inputs" in check("u.h5", columns={"inputs": INPUTS})


def test_lascar_reads_what_is_written(lascar):
    save_traces(source(), "t.h5")
    batch = lascar.Hdf5Container("t.h5")[:COUNT]
    assert np.array_equal(batch.leakages, TRACES) and np.array_equal(batch.values, records())
    save_traces(open_traces(TRACES), "bare.h5")
    assert np.array_equal(lascar.Hdf5Container("bare.h5")[:COUNT].leakages, TRACES)


@pytest.mark.parametrize("storage", [{}, {"chunks": (12, 7), "compression": "gzip"}, {"chunks": (2, 50)}])
def test_ets_from_h5py(storage):
    with h5py.File("t.ets", "w") as file:
        file.create_dataset("traces", data=TRACES.astype(">i2"), **storage)
        file.update({f"metadata/{name}": array for name, array in NAMED.items()})
        file["metadata/comment"] = ["text"] * COUNT
    assert check("t.ets") == "Not recognised in t.ets: metadata/comment."


def test_ascad_from_h5py():
    with h5py.File("t.h5", "w") as file:
        for group, rows in (("Profiling_traces", slice(0, 3)), ("Attack_traces", slice(3, None))):
            file[f"{group}/traces"], file[f"{group}/labels"] = TRACES[rows], GROUPS[rows]
            file[f"{group}/metadata"] = records(rows, masks=KEYS, desync=np.zeros((COUNT, 1), np.uint32))
    assert "3 profiling traces are followed by 34" in check("t.h5")
    check("t.h5", columns={**DATA, "groups": GROUPS}, groups="t.h5:labels")
    check("t.h5:Attack_traces", TRACES[3:], {name: array[3:] for name, array in DATA.items()})


def test_h5py_reads_the_ets_and_ascad_layouts():
    inputs = INPUTS.copy()
    inputs[:2, 2] = KEYS[:2, 2] ^ [0x00, 0x53]
    save_traces(source(), "t.ets")
    save_traces(open_traces(TRACES, inputs=inputs, keys=KEYS), "t.h5", "ascad")
    with h5py.File("t.ets") as ets, h5py.File("t.h5") as ascad:
        assert np.array_equal(ets["traces"], TRACES) and np.array_equal(ets["metadata/key"], KEYS)
        group = ascad["Profiling_traces"]
        assert np.array_equal(group["traces"], TRACES) and np.array_equal(
            group["metadata"]["plaintext"], inputs
        )
        assert group["labels"][:2].tolist() == [0x63, 0xED]  # FIPS 197
        assert ascad["Attack_traces/traces"].shape == (0, 50)


@pytest.mark.parametrize("storage", [{}, {"chunks": (100, 5000)}, {"external": [("x", 0, 10**13)]}])
def test_hdf5_that_claims_terabytes(storage):
    with h5py.File("t.h5", "w") as file:
        file.create_dataset("traces", (10**9, 5000), "i2", **storage)
    refused("t.h5", "never written|other files")


def test_hdf5_chunks_have_a_limit(monkeypatch):
    monkeypatch.setattr(hdf5, "MAX_BAND_BYTES", 1000)
    with h5py.File("t.h5", "w") as file:
        file.create_dataset("traces", data=TRACES, chunks=(COUNT, 1), compression="gzip")
    refused("t.h5", "rechunk")


# MATLAB


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "f4", "f8"])
def test_mat_from_scipy(dtype, compressed):
    arrays = {"traces": TRACES.astype(dtype), **NAMED, "plaintext": INPUTS / 1, "group": GROUPS == 1}
    scipy.io.savemat("t.mat", {**arrays, "who": "me", "z": 1j, "samples": 50}, do_compression=compressed)
    assert "not read: who, z" in check("t.mat", TRACES.astype(dtype), {**DATA, "groups": GROUPS})


def test_mat_of_version_7_3():
    with h5py.File("t.mat", "w", userblock_size=512) as file:
        for name, array in {"power": TRACES, **NAMED, "groups": GROUPS[None]}.items():
            file.create_dataset(name, data=array.T, compression="gzip" if name != "key" else None)
    with open("t.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    check("t.mat", columns={**DATA, "groups": GROUPS})


@pytest.mark.parametrize(
    "name", ["matrix_6.1_SOL2", "matrix_6.5.1_GLNX86", "matrix_7.4_GLNX86", "hdf5_7.4_GLNX86"]
)
def test_files_that_matlab_wrote(name):
    folder = Path(scipy.io.matlab.__file__).parent / "tests/data"
    if not folder.exists():
        pytest.skip("this SciPy has no test data")
    twin = name.replace("hdf5", "double")
    expected = scipy.io.loadmat(folder / f"test{twin}.mat")[f"test{twin.partition('_')[0]}"]
    assert np.array_equal(open_traces(folder / f"test{name}.mat").read().traces, expected)


def test_the_only_matrix_is_the_traces():
    scipy.io.savemat("t.mat", {"em": TRACES, "samples": 50, "length": np.full(COUNT, 16), "pt": INPUTS})
    check("t.mat", columns={"inputs": INPUTS})


def test_mat_files_without_a_matrix():
    scipy.io.savemat("t.mat", {"set": {"traces": TRACES}})
    scipy.io.savemat("u.mat", {"traces": TRACES}, format="4")
    refused("t.mat", "not in a struct")
    assert np.array_equal(open_traces("u.mat").read().traces, TRACES)


# Every format


@pytest.mark.parametrize("name", ["set", "t.npz", "t.trs", "t.h5", "t.ets", "t.hdf5", "t.cwp", "t.zip"])
@pytest.mark.parametrize("dtype", ["i1", "i2", "f4"])
def test_what_is_written_reads_back(name, dtype):
    traces, layout = TRACES.astype(dtype), "ascad" if name == "t.hdf5" else None
    save_traces(source(traces), name, layout)
    save_traces(open_traces(traces), f"bare/{name}", layout)
    check(name, traces)
    assert check(f"bare/{name}", traces, {}) == ""


def samples_of_each_parser():
    small = open_traces(TRACES[:4, :6], inputs=INPUTS[:4])
    arrays = {"traces": TRACES[:4, :6], "inputs": INPUTS[:4]}
    for name in ("t.trs", "t.npz", "t.zip"):
        save_traces(small, name)
    np.savez_compressed("c.npz", **arrays)
    scipy.io.savemat("t.mat", arrays)
    scipy.io.savemat("c.mat", arrays, do_compression=True)


@pytest.mark.parametrize("name", ["t.trs", "t.npz", "c.npz", "t.zip", "t.mat", "c.mat"])
def test_fuzzed_files(name):
    samples_of_each_parser()
    rng, original, survived = random.Random(1), Path(name).read_bytes(), 0
    for round in range(400):
        at = rng.randrange(len(original))
        junk = rng.choice(
            [b"", b"\0", b"\xff", b"\xff\xff\xff\x7f", b"\x84", rng.randbytes(1), rng.randbytes(4)]
        )
        path = Path(f"{round}-{name}")
        path.write_bytes(original[:at] + junk + original[at + rng.choice([len(junk)] * 4 + [1, 10**9]) :])
        with contextlib.suppress(MasklabError):
            survived += len(open_traces(path).read()) > 0
    assert 0 < survived < 400


@pytest.mark.parametrize("name", ["t.trs", "t.npz", "t.zip", "t.h5", "t.npy"])
def test_truncated_files(name):
    save_traces(source(), name)
    opened, data = open_traces(name), Path(name).read_bytes()
    for size in (len(data) - 1, len(data) // 2, 5, 0):
        Path(name).write_bytes(data[:size])
        refused(name, "truncated")
    with pytest.raises(MasklabError, match="truncated"):
        opened.read()
