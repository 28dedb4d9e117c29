"""CSV files and lines of hex, as people and spreadsheets save them."""

import contextlib
import csv
import io
import pickle
import random

import numpy as np
import pytest
from helpers import random_rows

from masklab.core import MasklabError, open_traces
from masklab.core.fileio import line_index
from masklab.core.fileio.text import read_text

TRACES = np.random.default_rng(0).integers(-4000, 4000, (12, 5)) / 8
INPUTS = random_rows(1, 12, 16)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(line_index, "_BLOCK_BYTES", 64)

    def save(text, name="t.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def table(rows=TRACES, **options):
    text = io.StringIO()
    np.savetxt(text, rows, **{"fmt": "%g", "delimiter": ",", "comments": "", **options})
    return text.getvalue()


def quoted(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


PLAIN = table(fmt="%.3f")
FORMS = {
    "plain": PLAIN,
    "exponents": table(fmt="%.18e", delimiter=" "),
    "padded": table(fmt="%12.3f", delimiter=""),
    "spaces after commas": PLAIN.replace(",", ", "),
    "tabs": PLAIN.replace(",", "\t"),
    "semicolons": PLAIN.replace(",", ";"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": PLAIN.replace(",", "\t").replace(".", ","),
    "decimal commas and spaces": PLAIN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": quoted([[str(x).replace(".", ",") for x in row] for row in TRACES]),
    "all quoted": quoted(TRACES.tolist(), quoting=csv.QUOTE_ALL),
    "titles": "s0,s1,s2,s3,s4\n" + PLAIN,
    "preamble": "sep=,\nBench 2; läb\nRate,1e9\n\na,b,c,d,e\n" + PLAIN,
    "comments": "# 1,2\n" + PLAIN + "# end",
    "pandas": quoted([["", *range(5)], *([n, *row] for n, row in enumerate(TRACES.tolist()))]),
    "pandas without an index": "0,1,2,3,4\n" + PLAIN,
    "numbered rows": quoted([["#", *"abcde"], *([n, *row] for n, row in enumerate(TRACES.tolist()))]),
    "R": '"a","b","c","d","e"\n' + "".join(f'"{n}",{line}\n' for n, line in enumerate(PLAIN.split())),
    "blank lines": "\n" + PLAIN.replace("\n", "\n \n,,,,\n"),
    "empty last cells": PLAIN.replace("\n", ",,\n"),
    "no last newline": PLAIN.strip(),
    "minus signs": PLAIN.replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_csv_in_any_dialect(form, saved):
    assert open_traces(saved(FORMS[form])).read().traces.tolist() == TRACES.tolist()


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_text_in_any_encoding_and_any_range(encoding, newline, saved):
    traces, inputs = "µV,b,c,d,e\n" + PLAIN, "".join(f"{row.tobytes().hex()}\n" for row in INPUTS)
    paths = [saved(t.replace("\n", newline), n, encoding) for t, n in ((traces, "t.csv"), (inputs, "i.txt"))]
    source = pickle.loads(pickle.dumps(open_traces(paths[0], inputs=paths[1])))
    for start in range(12):
        batch = source.read(start, min(start + 3, 12))
        assert np.array_equal(batch.traces, TRACES[start : start + 3])
        assert np.array_equal(batch.inputs, INPUTS[start : start + 3])
    with pytest.raises(MasklabError, match=r"line 14 of .* holds 'x'"):
        open_traces(saved((traces + "1,2,x,4,5\n").replace("\n", newline), encoding=encoding)).read()


SHORT_FILES = [
    "Name\nJosé\nZoë\n",
    "id,name\n1,André Müller\n2,Søren Åberg\n3,François\n",
    "O\N{RIGHT SINGLE QUOTATION MARK}Brien\nRenée\n",
    "Ana\nBob\n",
    "2b7e151628aed2a6abf7158809cf4f3c\n",
    "0\n1\n0\n1\n",
    "-1,5;-2;-3\n,,,\n",
    '{"count": [1, 2]}',
]
#: Each encoding with its byte-order mark, if it has one.
SAVED_AS = [
    *((encoding, mark) for encoding in ("utf-8", "utf-16-le", "utf-16-be") for mark in ("", "\ufeff")),
    ("cp1252", ""),
]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("encoding", "mark"), SAVED_AS)
def test_short_files_however_they_were_saved(encoding, mark, newline, saved):
    for text in SHORT_FILES:
        assert read_text(saved(mark + text.replace("\n", newline), encoding=encoding), 1000) == text


@pytest.mark.parametrize(("encoding", "mark"), SAVED_AS)
def test_the_start_of_a_long_file_gives_its_encoding(encoding, mark, saved, monkeypatch):
    text = "µV,µV,µV,µV,µV,µV,µV,µV,µV,µV,µV,µV,µV,µV,µV\n" * 3
    path = saved(mark + text, encoding=encoding)
    for sample_bytes in range(60, 80, 2):
        monkeypatch.setattr(line_index, "_SAMPLE_BYTES", sample_bytes)
        assert [line for _, line in line_index.Lines(path).head(3)] == text.split()


@pytest.mark.parametrize(
    ("last", "dtype"), [(-5, "i2"), (65535, "u2"), (70000, "i4"), (0.5, "f8"), (2**40, "f8")]
)
def test_whole_numbers_stay_integers(last, dtype, saved):
    traces = open_traces(saved("7,3\n" * 40 + f"1,{last}\n")).read().traces
    assert traces.dtype == dtype and traces[-2:].tolist() == [[7, 3], [1, last]]


def test_a_first_trace_that_rises_is_no_row_of_titles(saved):
    assert open_traces(saved("100,101,102\n7,3,9\n")).read().traces.tolist() == [[100, 101, 102], [7, 3, 9]]


def test_loose_data_in_titled_columns(saved):
    rows = [[n, INPUTS[n].tobytes().hex(), INPUTS[-n].tobytes().hex()] for n in range(12)]
    path = saved(quoted([["id", "plaintext", "ciphertext"], *rows]), "data.log")
    batch = open_traces(TRACES, inputs=path, outputs=path, keys=f"{path}:inputs[0:2]").read()
    assert np.array_equal(batch.inputs, INPUTS) and np.array_equal(batch.outputs, INPUTS[-np.arange(12)])
    assert np.array_equal(batch.keys, INPUTS[:, :2])
    with pytest.raises(MasklabError, match="cannot tell which are the traces"):
        open_traces(saved(path.read_text()))


def test_the_byte_ad_is_no_title(saved):
    inputs = open_traces(TRACES[:2], inputs=saved("ad,01\nff,ad\n")).read().inputs
    assert inputs.tolist() == [[0xAD, 1], [0xFF, 0xAD]]


def test_titled_columns_of_data(saved):
    rows = [[n, INPUTS[n].tobytes().hex(), *TRACES[n].tolist(), *INPUTS[n, :2], n % 2] for n in range(12)]
    source = open_traces(saved(quoted([["Index", "Plaintext", *"abcde", "key0", "key1", "group"], *rows])))
    batch = source.read()
    assert np.array_equal(batch.traces, TRACES) and np.array_equal(batch.inputs, INPUTS)
    assert np.array_equal(batch.keys, INPUTS[:, :2]) and batch.groups.tolist() == [0, 1] * 6
    assert source.meta["notes"] == ["The column 'index' of t.csv is not taken as samples."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("just,words\n", "rows of numbers"),
        (PLAIN + "1,2\n", "line 13 .* has 2 values, but the first trace has 5"),
        ("1,x,3\n4,5,6\n", "line 1 .* holds 'x'"),
        ("1,5,3\n4,,6\n", "line 2 .* holds ''"),
        ("1,5,3\n4,nan,6\n", "NaN"),
        ("1,5;2.5\n3,5;4\n", "mixes commas and points"),
        ("1,5,3\n#DIV/0!,5,6\n", "line 2 .* holds '#DIV/0!'"),
        ("#N/A,5,3\n4,5,6\n", "line 1 .* holds '#N/A'"),
        ("1.234;17\n5;2.000\n", "ambiguous"),
        ('"1,234",17\n5,6\n', "ambiguous"),
    ],
)
def test_bad_csv_is_refused(text, message, saved):
    with pytest.raises(MasklabError, match=message):
        open_traces(saved(text)).read()


def test_lines_have_a_limit(saved, monkeypatch):
    monkeypatch.setattr(line_index, "MAX_LINE_BYTES", 1000)
    with pytest.raises(MasklabError, match="past the limit"):
        open_traces(saved("1," * 1000))


SPELLINGS = {
    "packed": lambda row: row.tobytes().hex(),
    "prefixed": lambda row: "0x" + row.tobytes().hex().upper(),
    "spaced": lambda row: row.tobytes().hex(" ") + " ",
    "dashed": lambda row: row.tobytes().hex("-"),
    "words": lambda row: row.tobytes().hex(" ", 4),
    "quoted": lambda row: f'"{row.tobytes().hex()}",',
    "unpadded": lambda row: " ".join(f"{x:x}" for x in row),
    "C": lambda row: "{" + ", ".join(map(hex, row)) + "},",
    "decimal": lambda row: ";".join(map(str, row)),
    "exponents": lambda row: ",".join(f"{x:.2E}".replace(".00", "") for x in row),
    "list": lambda row: str(row.tolist()),
    "savetxt": lambda row: " ".join(f"{x:.18e}" for x in row),
}


@pytest.mark.parametrize("title", ["", "plaintext\n", "# 12 rows\n\n"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_bytes_however_they_are_spelt(spelling, title, saved):
    path = saved(title + "\n".join(map(SPELLINGS[spelling], INPUTS)), "inputs.txt")
    assert np.array_equal(open_traces(TRACES, inputs=path).read().inputs, INPUTS)


@pytest.mark.parametrize("pair", ["0\n1\n", "00\n01\n", "Fixed\nrandom\n", "0.0\n1.000000e+00\n"])
def test_classes_as_text(pair, saved):
    assert open_traces(TRACES, groups=saved("class\n" + pair * 6, "g")).read().groups.tolist() == [0, 1] * 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("00ff\n00f\n", "line 2 .* odd number"),
        ("00ff\n00ff11\n", "line 2 .* has 3 values, but the first has 2"),
        ("a0fg0011223344\n00ff0011223344\n", "line 1 .* 'g' is no hex digit"),
        ("12 34\n56 78\n", "hex or decimal"),
        ("12 300\n56 78\n", "holds 300"),
        ("12 -100\n56 178\n", "line 1 "),
        ("12 100.5\n56 178\n", "line 1 "),
        ("00ff\n", "1 rows but there are 2"),
        ("no data\n", "nor lines of hex"),
    ],
)
def test_bad_lines_are_refused(text, message, saved):
    with pytest.raises(MasklabError, match=message):
        open_traces(TRACES[:2], inputs=saved(text, "i.txt")).read()


@pytest.mark.parametrize(
    "form", ["titles", "decimal commas", "quoted decimal commas", "pandas", "hex", "data"]
)
def test_fuzzed_text(form, saved):
    rng, survived = random.Random(1), 0
    own = {"hex": table(INPUTS[:, :3], fmt="%02x"), "data": "pt,a,group\n" + "00ff11aa,1.5,0\n" * 3}
    original = own.get(form) or FORMS[form]
    for _ in range(300):
        at = rng.randrange(rng.choice([12, len(original)]))
        junk = rng.choice([*'\0\n\r",;. -e9#µ²', "", "9" * 400, "1e999", '""', "\x1c"])
        path = saved(original[:at] + junk + original[at + rng.choice([0, 1, 1, 9, 10**9]) :])
        with contextlib.suppress(MasklabError):
            survived += (
                len((open_traces(TRACES, inputs=path) if form == "hex" else open_traces(path)).read()) > 0
            )
    assert 0 < survived < 300


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_of_a_few_names_is_read_as_it_was_saved(encoding, tmp_path):
    for text in ("Zoë\n", "José\r\n", "Ana\r\nÉva\r\n", "Zoë\nÅsa\nNúñez\n"):
        (path := tmp_path / "names.txt").write_bytes(text.encode(encoding))
        assert read_text(path, 100) == text.replace("\r", "")
