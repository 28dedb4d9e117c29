"""Sets of traces in several files: folders, raw binary, a set for each class, and the data beside them."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import scope_files
from helpers import need_module, random_rows

from masklab import analysis
from masklab.core import MasklabError, ciphers, open_traces
from masklab.core.parsing import parse_hex
from masklab.core.traces import stored

COUNT = 23
TRACES = np.random.default_rng(0).integers(-3000, 3000, (COUNT, 40), np.int16)
INPUTS, KEY = random_rows(1, COUNT, 16), bytes.fromhex("2b7e151628aed2a6abf7158809cf4f23")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stored, "BATCH_BYTES", 2000)
    Path("run").mkdir()


def refused(message, *paths, **options):
    with pytest.raises(MasklabError, match=message):
        open_traces(*paths, **options).read()


def save_each(name="run/trace_{}.npy", save=np.save, rows=TRACES):
    for number, row in enumerate(rows):
        save(name.format(number), row)


@pytest.mark.parametrize(
    ("name", "save", "options"),
    [
        ("run/trace_{}.npy", np.save, {}),
        ("run/{:04}.csv", np.savetxt, {}),
        ("run/20240101-0001 ({}).txt", lambda path, row: np.savetxt(path, row[None], "%d"), {}),
        ("run/t{}.dat", lambda path, row: row.astype(">i2").tofile(path), {"dtype": "int16be"}),
    ],
)
def test_a_folder_is_read_in_natural_order(name, save, options):
    save_each(name, save)
    np.save("run/plaintexts.npy", INPUTS)
    for clutter in ("run/.DS_Store", "run/screen1.png", "run/screen2.png", "run/README.md"):
        Path(clutter).write_text("x")
    source = pickle.loads(pickle.dumps(open_traces("run", inputs="run/plaintexts.npy", **options)))
    assert np.array_equal(source.read().traces, TRACES) and np.array_equal(
        source.read(9, 12).inputs, INPUTS[9:12]
    )
    assert "plaintexts.npy" in " ".join(source.meta["notes"])


def test_each_file_may_bring_its_data_or_several_traces():
    for number, (trace, block) in enumerate(zip(TRACES, INPUTS, strict=True)):
        np.savez(f"run/{number}.npz", wave=trace, textin=block, key=np.frombuffer(KEY, np.uint8))
        Path(f"in{number}.txt").write_text(block.tobytes().hex())
    batch = open_traces("run").read()
    assert np.array_equal(batch.inputs, INPUTS) and batch.keys[-1].tobytes() == KEY
    save_each("part{}.npy", rows=[TRACES[:1], TRACES[1:11], TRACES[11:21], TRACES[21:]])
    source = open_traces("part*.npy", inputs="in*.txt")
    assert np.array_equal(source.read(8, 22).traces, TRACES[8:22]) and np.array_equal(
        source.read().inputs, INPUTS
    )


def test_a_file_for_each_channel():
    need_module("lecroyscope")
    save_each("run/C1Trace{:05}.trc", scope_files.lecroy)
    save_each("run/C2Trace{:05}.trc", lambda path, row: scope_files.lecroy(path, -row, channel=2))
    refused("channels C1, C2; choose one", "run")
    assert np.array_equal(open_traces("run", channel=2).read().traces, scope_files.volts(-TRACES))
    assert np.array_equal(open_traces("run/C1*").read().traces, scope_files.volts(TRACES))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("trace_7.npy", TRACES[7, :30], r"trace_7.npy has 30 samples a trace, but trace_0.npy has 40"),
        ("trace_7.npy", TRACES[7].astype(np.uint16), "trace_7.npy holds traces as uint16"),
        ("trace_7.npy", None, "trace_7.npy is truncated"),
        ("trace_07.npy", TRACES[7], "have the same number"),
        ("trace.npy", TRACES[7], r"ambiguous.*trace\.npy.*trace_\*\.npy"),
    ],
)
def test_an_odd_file_in_a_folder_is_named(name, content, message, cli):
    save_each()
    if content is None:
        Path("run", name).write_bytes(Path("run", name).read_bytes()[:-2])
    else:
        np.save(Path("run", name), content)
    refused(message, "run")
    status, _, error = cli("convert", "run", "out.npy")
    assert status == 2 and name in error and not Path("out.npy").exists()


def test_a_missing_file_is_noted():
    save_each()
    Path("run/trace_4.npy").unlink()
    assert "leave out 1 trace" in " ".join(open_traces("run").meta["notes"])
    refused("23 rows but there are 22 traces", "run", inputs=INPUTS)
    Path("empty").mkdir()
    refused("holds no files of traces", "empty")
    refused("no file matches", "run/*.trc")


def test_raw_binary():
    Path("t.bin").write_bytes(b"head" + TRACES.astype("<f4").tobytes())
    source = open_traces("t.bin", dtype="float32", trace_samples=40, header_bytes=4)
    assert np.array_equal(source.read().traces, TRACES)
    refused(
        "t.bin is truncated, or has another layout.* leave 4 bytes",
        "t.bin",
        dtype="float32",
        trace_samples=40,
    )
    refused("give `trace_samples=`", "t.bin", dtype="float32")
    refused("needs its type", "t.bin", trace_samples=40)
    refused("unknown type of sample", "t.bin", dtype="int12", trace_samples=40)
    np.save("t.npy", TRACES)
    refused("has a header", "t.npy", dtype="int16", trace_samples=8)


def classes(leak):
    fixed, random = np.random.default_rng(2).normal(0, 1, (2, 600, 100))
    fixed[:, 50] += leak
    return fixed, random


@pytest.mark.parametrize("leak", [0, 2])
def test_a_set_for_each_class(leak, cli):
    fixed, random = classes(leak)
    np.save("fixed.npy", fixed), np.save("random.npy", random[:500])
    np.savez("both.npz", fixed=fixed, random=random)
    for subject in (["fixed.npy", "random.npy"], ["both.npz"]):
        status, result, _ = cli("tvla", *subject, "--json")
        assert status == bool(leak) and [finding["sample"] for finding in result["findings"]] == [50][:leak]
        assert all(finding["t"] > 0 for finding in result["findings"])


def test_sets_that_make_no_classes(cli):
    np.save("a.npy", TRACES), np.save("b.npy", TRACES[:, :30]), np.save("one.npy", TRACES[0])
    np.savez("own.npz", traces=TRACES, groups=np.arange(COUNT) % 2)
    refused("a.npy has 40 samples a trace, but b.npy has 30", "a.npy", "b.npy")
    refused("the same traces", "a.npy", "./a.npy")
    refused("one waveform", "a.npy", "one.npy")
    refused("classes of its own", "a.npy", "own.npz")
    assert "name their folder" in cli("tvla", "a.npy", "b.npy", "one.npy")[2]
    assert "takes one set" in cli("cpa", "a.npy", "b.npy")[2]


def test_cwtvlas_groups(cli):
    root = need_module("zarr").open_group("CWData.zarr", mode="w")
    create = getattr(root, "create_array", None) or root.create_dataset
    for plan, leak in (("FixedVRandomText", 2), ("FixedVRandomKey", 0)):
        for name, traces in zip(("group1", "group2"), classes(leak), strict=True):
            create(f"STM32F3/{plan}-16/traces/{name}", data=traces, chunks=(250, 100))
    refused("several sets of traces: STM32F3/FixedVRandomKey-16, STM32F3/FixedVRandomText-16;", "CWData.zarr")
    batch = open_traces("CWData.zarr:STM32F3/FixedVRandomText-16").read(3, 1001)
    assert np.array_equal(batch.traces[batch.groups == 0], classes(2)[0][2:501])
    assert cli("tvla", "CWData.zarr/STM32F3/FixedVRandomText-16")[0] == 1
    assert cli("tvla", "CWData.zarr:STM32F3/FixedVRandomKey-16")[0] == 0


def test_one_key_for_all_traces():
    key = np.frombuffer(KEY, np.uint8)
    (
        np.savez("t.npz", traces=TRACES[:16], key=key),
        np.save("key.npy", key),
        Path("key.txt").write_text(KEY.hex()),
    )
    for source in (
        open_traces("t.npz"),
        *(open_traces(TRACES, keys=keys) for keys in ("key.npy", "key.txt", key)),
        open_traces(TRACES, key=KEY.hex()),
    ):
        assert np.array_equal(source.read().keys, np.tile(key, (len(source), 1)))


def test_classes_from_the_keys():
    keys = np.where(np.arange(COUNT)[:, None] % 3, random_rows(2, COUNT, 16), np.frombuffer(KEY, np.uint8))
    source = open_traces(TRACES, inputs=INPUTS, keys=keys, fixed=KEY)
    assert source.read().groups.tolist() == [int(row % 3 > 0) for row in range(COUNT)]
    assert source.meta["plan"] == "fixed-vs-random-key"
    assert (
        open_traces(TRACES, inputs=INPUTS, keys=keys, fixed=INPUTS[1].tobytes()).read().groups.sum()
        == COUNT - 1
    )


@pytest.mark.parametrize(
    "printed",
    [
        lambda data: str(list(data)),
        lambda data: str(data),
        lambda data: str(bytearray(data)),
        lambda data: f"CWbytearray(b'{data.hex(' ')}')",
        lambda data: str(np.frombuffer(data, np.uint8)),
        lambda data: str([hex(byte) for byte in data]),
        lambda data: "[" + ", ".join(f"0x{byte:02X}" for byte in data) + "]",
        lambda data: "[" + ", ".join(f"np.uint8({byte})" for byte in data) + "]",
    ],
)
def test_bytes_as_python_prints_them(printed):
    blocks = [bytes(range(10, 26)), b"#',\"\\ [];\n\tabcde", *map(bytes, INPUTS[2:])]
    assert [parse_hex(printed(block)) for block in blocks] == blocks
    Path("in.txt").write_text("\n".join(map(printed, blocks)))
    assert list(map(bytes, open_traces(TRACES, inputs="in.txt").read().inputs)) == blocks


@pytest.mark.parametrize(
    "text", ["[1, 256]", "[1, -2]", "b'\\q'", "b'a' + f('b')", "[1, 2", "[1, 2, ..., 3]"]
)
def test_printed_bytes_that_are_none(text):
    with pytest.raises(MasklabError):
        parse_hex(text)


def test_stored_decryptions(cli):
    aes, ciphertexts = ciphers.get("aes128"), random_rows(3, 300, 16)
    plaintexts = aes.decrypt(KEY, ciphertexts)
    traces = np.random.default_rng(4).normal(0, 1, (300, 40))
    traces[:, 4:20] += np.unpackbits(aes.sbox_inputs(KEY, plaintexts, 10)[..., None], axis=2).sum(axis=2)
    np.savez("named.npz", traces=traces, plaintext=plaintexts, ciphertext=ciphertexts)
    np.savez("used.npz", traces=traces, textin=ciphertexts, textout=plaintexts)
    for name in ("named.npz", "used.npz"):
        assert np.array_equal(open_traces(name, decrypt=True).read().inputs, ciphertexts)
        status, result, _ = cli("cpa", name, "--cipher", "aes128", "--decrypt", "--json")
        assert (status, result["key"], result["confirmed"]) == (0, KEY.hex(), True)


@pytest.mark.parametrize(
    "titles",
    [
        "index,label",
        ",label",
        "Index,Mask",
        "sep=,\nindex,label",
        "My masks,\n,\nindex,label",
        "A,Values\nindex,label",
    ],
)
def test_labels_may_come_beside_a_column_that_counts_them(titles):
    np.save("t.npy", np.random.default_rng(1).normal(0, 1, (12, 30)))
    Path("l.csv").write_text(titles + "".join(f"\n{row},{20 * row}" for row in range(12)))
    assert open_traces("t.npy", labels="l.csv").tables["labels"][:].ravel().tolist() == [*range(0, 240, 20)]


def test_an_empty_column_of_labels_is_refused():
    np.save("t.npy", np.random.default_rng(1).normal(0, 1, (12, 30)))
    Path("l.csv").write_text("index,label" + "".join(f"\n{row}," for row in range(12)))
    refused("cannot tell which are the labels", "t.npy", labels="l.csv")


def test_snr_on_the_users_own_labels(cli):
    masks, traces = random_rows(5, 3000, 2) % 16, np.random.default_rng(6).normal(0, 1, (3000, 30))
    traces[:, 7] += masks[:, 1] / 4
    np.save("t.npy", traces), np.save("masks.npy", masks), np.savetxt("unused.txt", masks[:, 0], "%d")
    means = np.array([traces[masks[:, 1] == value, 7].mean() for value in range(16)])[masks[:, 1]]
    result = analysis.snr(open_traces("t.npy", labels="masks.npy"))
    assert result.leak and result.snr[1, 7] == pytest.approx(means.var() / (traces[:, 7] - means).var())
    assert cli("snr", "t.npy", "--labels", "unused.txt")[0] == 0
    assert cli("tvla", "t.npy", "--labels", "masks.npy", "--cell", 1, "--bit", 3)[0] == 1
    refused("labels must be whole numbers from 0 to 255", "t.npy", labels=masks.astype(int) << 8)
