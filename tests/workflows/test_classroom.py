"""`masklab assign` and `masklab grade`."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from masklab import analysis, core
from masklab.core.ciphers import aes
from masklab.notebooks import material
from masklab.notebooks.handout import code_cells, version
from masklab.workflows.classroom import sheet, students, written_key
from masklab.workflows.classroom.keys_file import read_keys
from masklab.workflows.classroom.roster import read_roster

NAMES = ["Student, Ä", "=2+2", "../s3", "nul", "学生"]
KEY = bytes(range(16))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("sheets")


def keys_in(path):
    return {student.name: key for student, key in read_keys(path).items()}


def names_in(path):
    return [student.name for student in read_roster(path).students]


def refused(result, cause):
    assert result[0] == 2 and cause in result[2], result


def test_each_student_gets_a_set_that_gives_their_own_key_and_holds_no_secret(cli):
    Path("class.txt").write_text("\n".join(NAMES), "utf-8")
    command = ("assign", "aes128", "--variant", "table", "--roster", "class.txt", "--out", "hw", "-n", 300)
    status, out, _ = cli(*command, "--json")
    keys = keys_in("hw/keys.csv")
    assert status == 0 and list(keys) == NAMES and len(set(keys.values())) == 5
    assert sorted(os.listdir("hw/students")) == ["2-2", "Student-Ä", "nul_", "s3", "学生"]
    assert os.name != "posix" or Path("hw/keys.csv").stat().st_mode & 0o077 == 0
    Path("answers").mkdir()
    for row in out["students"]:
        folder, key = Path(row["folder"]), keys[row["student"]]
        everything = b"".join(path.read_bytes() for path in folder.iterdir())
        assert key not in everything and key.hex().encode() not in everything and row["solved_at"] == 1
        assert "seed" not in json.loads((folder / "meta.json").read_text())
        Path("answers", f"{folder.name}.txt").write_text(analysis.cpa(core.open_traces(folder)).key.hex())
    out = cli("grade", "answers", "--keys", "hw/keys.csv", "--json", "--out", "grades.csv")[1]
    assert [(one["student"], one["key"]) for one in out["students"]] == [(name, "right") for name in NAMES]
    with open("grades.csv", encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[2] == ["'=2+2", "right", "16", "0", "", ""]
    refused(cli(*command), "already holds data")
    refused(cli("grade", "answers", "--keys", "hw/keys.csv", "--out", "grades.csv"), "already exists")
    assert keys_in("hw/keys.csv") == keys


def test_a_set_that_cannot_be_solved_is_reported_and_a_bad_request_writes_nothing(cli):
    Path("class.txt").write_text("s1")
    options = ("--roster", "class.txt", "--out")
    status, out, _ = cli("assign", "gift64", "-n", 20, "--noise", 2000, *options, "hard")
    assert status == 0 and "fails on some sets" in out
    refused(cli("assign", "gift64", "--window", "key-schedule", *options, "none"), "no input")
    refused(cli("assign", "gift64", "--window", "rounds:1-99", *options, "none"), "28")
    assert not Path("none").exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Student Ä\nB, 2\n".encode()),
        ("a.txt", "\ufeff# autumn\r\n Student \xa0Ä \r\n\r\nB, 2".encode()),
        ("a.txt", 'Name\rStudent Ä\t\r"B, 2"\r'.encode("utf-16")),
        ("a.csv", 'sep=,\r\nStudent ID,\r\nStudent Ä,\r\n"B, 2",\r\n,\r\n'.encode("cp1252")),
        ("a.csv", "Name;ID\nStudent Ä;1\nB, 2;2\nTotal;3\n".encode()),
        ("a.CSV", 'Student Ä;;\n"B, 2";;\n'.encode()),
    ],
)
def test_a_roster_as_people_save_it(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert names_in(tmp_path / name) == ["Student Ä", "B, 2"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"s1,17\n", "several columns"),
        ("a.txt", b"s1\t17\n", "several columns"),
        ("a.txt", b"S 1\ns-1\n", "lines 1 and 2"),
        ("a.txt", b"name\n", "not 0"),
        ("a.txt", b"s1\n...\n", "line 2"),
        ("a.txt", b"x" * 101, "100 characters"),
        ("a.txt", "\n".join(map(str, range(2001))).encode(), "2,000"),
        ("a.xlsx", b"PK\x03\x04\x14\0\x06\0\x08\0\0\0", "not text"),
        ("a.csv", b"s1\ns2\ns3\ns4\nName\ns5\n", "line 5 .* is a heading"),
        ("a.csv", b'"s1\nrepeats"\ns2\n', "quote that is not closed"),
    ],
    ids=range(10),
)
def test_a_bad_roster_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(core.MasklabError, match=cause):
        names_in(tmp_path / name)


@given(
    st.lists(
        st.sampled_from(
            [*',;\t"\n\r #=\0äa0', "student,key\n", "First name;ID\n", "b'", "\\", "0x", KEY.hex()]
        )
    ).map("".join)
    | st.text()
)
def test_the_readers_give_a_result_or_a_message(scratch, text):
    (path := scratch / "fuzz.csv").write_bytes(text.encode())
    for read in (names_in, keys_in, lambda path: [written_key.candidates_in(path, 16)]):
        try:
            assert read(path)
        except core.MasklabError as error:
            assert str(error)


@given(st.text(max_size=30).filter(students.identity))
def test_a_folder_leads_back_to_its_student(name):
    folder = students.folder_name(name)
    assert students.identity(folder) == students.identity(name) and Path(folder).stem == folder


@pytest.mark.parametrize(
    "text",
    [
        "Student;Key;folder\r\nÄ, 1;0x{};\r\n",
        'Autumn class,,\n\nkey,seat,student\n{},,"Ä, 1"\n',
        "seat\tstudent\tkey\n\tÄ, 1\t{}\n",
    ],
)
def test_keys_survive_a_spreadsheet(tmp_path, text):
    (path := tmp_path / "keys.csv").write_bytes(text.format(KEY.hex()).encode("cp1252"))
    assert keys_in(path) == {"Ä, 1": KEY}


def test_answers_as_students_write_them(cli):
    other = bytes(range(1, 17))
    right = {
        "s0.txt": KEY.hex().upper().encode("utf-16"),
        "S 1.TXT": f"Key: {KEY.hex(' ')}.\r\n".encode(),
        "s2/homework/key.txt": f"I used 300 traces.\nthe key is 0x{KEY.hex()}\n".encode(),
        "s3.txt": str([hex(byte) for byte in KEY]).replace("'", "").encode(),
    }
    others = {
        "s4.txt": (KEY[:15] + b"?").hex().encode(),
        "s5.txt": other.hex().encode(),
        "s6.txt": f"{KEY.hex()}\n{other.hex()}\n".encode(),
        "s7.txt": b"2b7e",
        "s8.pdf": b"%PDF",
        "stranger.ipynb": b"{}",
        ".DS_Store": b"",
    }
    for name, content in (right | others).items():
        Path("answers", name).parent.mkdir(parents=True, exist_ok=True)
        Path("answers", name).write_bytes(content)
    rows = [(f"s{number}", (KEY if number < 9 else other).hex()) for number in range(10)]
    Path("keys.csv").write_bytes(sheet.table([("student", "key"), *rows]))
    grades = cli("grade", "answers", "--keys", "keys.csv", "--json")[1]["students"]
    assert [(one["key"], one["right_bytes"], *one["notes"]) for one in grades] == [
        *[("right", 16)] * 4,
        ("wrong", 15),
        ("wrong", 0, "it is the key of s9"),
        ("unreadable", None, "s6.txt holds several keys, and one is right"),
        ("unreadable", None, "s7.txt holds no key of 16 bytes"),
        ("unreadable", None, "s8.pdf is neither a text file nor a notebook"),
        ("missing", None),
        (None, None, "not on the roster", "stranger.ipynb was not run; see --run-notebooks"),
    ]
    assert "wrong, 15 bytes right" in cli("grade", "answers", "--keys", "keys.csv")[1]
    refused(cli("grade", "answers"), "nothing to grade")
    refused(cli("grade", "keys.csv", "--keys", "keys.csv"), "not a folder")
    refused(cli("grade", "answers", "--keys", "answers/s0.txt"), "student and key")


def _printed(key):
    array = np.frombuffer(key, np.uint8)
    return [
        *(key.hex(), key.hex().upper(), key.hex(" "), key.hex(":"), key.hex(" ", 4), key.hex("-", 2)),
        *(repr(key), repr(bytearray(key)), str(list(key)), str(tuple(key)), str(array), repr(array)),
        *(str(list(array)), str([hex(byte) for byte in key]), " ".join(map(hex, key))),
        *(f"CWbytearray(b'{key.hex(' ')}')", "".join(f"\\x{byte:02x}" for byte in key)),
        *(f"{int.from_bytes(key, 'big'):#031x}", "\n".join(f"{byte:02X}" for byte in key)),
        *(str(array.astype(float)), f"{key[:4].hex()} {key[4:].hex()}"),
        *(
            "".join(form.format(*pair) for pair in enumerate(key))
            for form in ("\nbyte {}: {:#x}", "\nk[{}] = {:02x}")
        ),
        "{" + ", ".join(f"0x{byte:02x}" for byte in key) + "};",
    ]


@given(
    st.binary(min_size=16, max_size=16),
    st.sampled_from(
        ["{}", "found {}", "The recovered key is {}.", "Key {}, from 500 traces", "**Key**: `{}`"]
    ),
)
@example(KEY, "The plaintext was 00112233445566778899aabbccddeeff.\nkey = {}")
@example(KEY, "Exercise 10: {}\nI checked the key by encrypting 00112233445566778899aabbccddeeff")
@example(KEY, "Key {}\nThe last round key is 13111d7fe3944a17f307a78b4d2b30c5.")
def test_a_key_counts_however_python_or_a_person_writes_it(scratch, key, frame):
    for spelling in _printed(key):
        (path := scratch / "key.txt").write_text(frame.format(spelling))
        found = [one for one in written_key.candidates_in(path, 16) if not one.is_called_otherwise]
        assert found and all(key in one.meanings for one in found), spelling


def test_what_cpa_prints_counts_and_the_default_homework_suits_lab_1(cli):
    Path("class.txt").write_text("plain\njson\nlab\n")
    assert cli("assign", "AES-128", "--roster", "class.txt", "--out", "hw")[0] == 0
    Path("answers").mkdir()
    Path("answers/plain.txt").write_text(cli("cpa", "hw/students/plain")[1], "utf-8")
    Path("answers/json.json").write_text(json.dumps(cli("cpa", "hw/students/json", "--json")[1], indent=2))
    lab = {"np": np, "aes": aes}
    cells = code_cells(version(material.labs()[1], solved=True))
    exec("\n".join(cell.partition("\n\n\nprint")[0] for cell in cells if cell.startswith("def ")), lab)
    rows = core.open_traces("hw/students/lab").read()
    Path("answers/lab.txt").write_text(f"found {lab['recover'](rows.traces, rows.inputs).hex()}")
    grades = cli("grade", "answers", "--keys", "hw/keys.csv", "--json")[1]["students"]
    assert [one["key"] for one in grades] == ["right"] * 3


def test_a_late_student_is_added_with_the_same_difficulty(cli):
    Path("class.csv").write_text("Name,Username\nA Student,a\n")
    command = ("assign", "aes128", "--roster", "class.csv", "--out", "hw", "-n", 300)
    assert cli(*command)[0] == 0
    before, traces = keys_in("hw/keys.csv"), core.open_traces("hw/students/A-Student").read().traces
    Path("class.csv").write_text("Name,Username\nA Student,late\nA Student,a\n")
    refused(cli(*command), "give --add")
    refused(cli(*command, "--add", "--noise", 5), "--noise")
    assert keys_in("hw/keys.csv") == before
    (added,) = cli(*command, "--add", "--json")[1]["students"]
    keys = keys_in("hw/keys.csv")
    assert list(keys) == ["A Student", "A Student (late)"] and keys["A Student"] == before["A Student"]
    assert analysis.cpa(core.open_traces(added["folder"])).key == keys["A Student (late)"]
    assert (core.open_traces("hw/students/A-Student").read().traces == traces).all()
    assert os.name != "posix" or Path("hw/keys.csv").stat().st_mode & 0o077 == 0
    assert "already has" in cli(*command, "--add")[1]


def test_a_key_among_other_values_never_gets_a_silent_zero_or_a_silent_pass(cli):
    other = "00112233445566778899aabbccddeeff"
    answers = {
        "a.txt": f"Recovered: {KEY.hex()}\nWith this key, plaintext {other} encrypts correctly.",
        "b/key.txt": KEY.hex(),
        "b/meta.json": json.dumps({"build": other}),
        "c.txt": f"Key: {KEY.hex()[:-1]}\nplaintext {other}",
        "d.txt": f"At first I found {KEY.hex()}, which was a mistake.\nFinal result: {other}",
        "e (1).json": json.dumps({"key": list(KEY), "plaintext": list(bytes.fromhex(other))}, indent=1),
    }
    for name, text in answers.items():
        Path("answers", name).parent.mkdir(parents=True, exist_ok=True)
        Path("answers", name).write_text(text)
    Path("keys.csv").write_bytes(sheet.table([("student", "key"), *((name, KEY.hex()) for name in "abcde")]))
    grades = cli("grade", "answers", "--keys", "keys.csv", "--json")[1]["students"]
    assert [one["score"] for one in grades] == [1, 1, None, None, 1]
    assert grades[3]["notes"] == ["d.txt holds several keys, and one is right"]
