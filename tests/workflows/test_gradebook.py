"""From a platform's roster, through its ZIP file of hand-ins, back to a file that it can take."""

import csv
import io
import shutil
import unicodedata
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from masklab.core import MasklabError
from masklab.workflows.classroom import hand_ins
from masklab.workflows.classroom.gradebook import Gradebook
from masklab.workflows.classroom.keys_file import write_keys
from masklab.workflows.classroom.roster import read_roster
from masklab.workflows.classroom.students import Student

#: First and last names that are words, with all that makes real ones hard.
PEOPLE = [
    *[("Café", "Größe"), ("Señal", "De la Traza"), ("Łącze", "Żółw"), ("Ten-Bit", "O'Clock"), ("学", "生")],
    *[("=1+1", "@Sum"), ("Fixed", "Random"), ("Random", "Fixed"), ("Mask", "One"), ("Mask", "Two")],
    *[("Last", "Round"), ("First", "Order")],
]
KEYS = [bytes([number + 1] * 16) for number in range(12)]


def _canvas():
    yield ["Student", "ID", "SIS Login ID", "Section", "Quiz (70)", "Current Score"]
    yield ["", "", "", "", "Manual Posting", ""]
    yield ["    Points Possible", "", "", "", "8.00", "(read only)"]
    yield from (
        [f"{last}, {first}", f"{300 + n}", f"user{n}", "A", "", ""] for n, (first, last) in enumerate(PEOPLE)
    )
    yield ["Student, Test", "999", "0f3a", "A", "", ""]


def _moodle():
    yield ["Identifier", "Full name", "Email address", "Grade", "Maximum Grade", "Last modified (grade)"]
    for n, person in enumerate(PEOPLE):
        yield [f"Participant {500 + n}", " ".join(person), f"user{n}@school.example", "", "8.00", "-"]


def _blackboard():
    yield [
        "Last Name",
        "First Name",
        "Username",
        "Total [Total Pts: up to 8 Score] |1",
        "Quiz [Total Pts: 8 Score] |2",
    ]
    yield from ([last, first, f"user{n}", "", ""] for n, (first, last) in enumerate(PEOPLE))


def _spreadsheet():
    yield from (["Kursliste", "", ""], ["Nachname", "Vorname", "Matrikel"])
    yield from ([last, first, f"{40 + n:05}"] for n, (first, last) in enumerate(PEOPLE))


def _letters(text):
    return "".join(c for c in text.lower() if c.isalnum())


#: The rows, how they are saved, the grades' column and a full grade, and a hand-in's name.
ROSTERS = {
    "canvas": (
        _canvas,
        ",",
        "utf-8",
        4,
        "8",
        lambda n, a, b: f"{_letters(b + a)}_{300 + n}_{9000 + n}_key.txt",
    ),
    "moodle": (
        _moodle,
        ",",
        "utf-8-sig",
        3,
        "8",
        lambda n, a, b: f"{a} {b}_{500 + n}_assignsubmission_file/k.txt",
    ),
    "blackboard": (
        _blackboard,
        "\t",
        "utf-16",
        4,
        "8",
        lambda n, a, b: f"Q_1_user{n}_attempt_2026-01-02-03-04-05_k.txt",
    ),
    "spreadsheet": (
        _spreadsheet,
        ";",
        "utf-8-sig",
        3,
        "100",
        lambda n, a, b: unicodedata.normalize("NFD", f"{a}_{b}_key.txt"),
    ),
}


def save_roster(kind, rows=None):
    make, delimiter, encoding, *_ = ROSTERS[kind]
    quoting = csv.QUOTE_ALL if kind == "blackboard" else csv.QUOTE_MINIMAL
    with open("roster.csv", "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows or make())


def set_up(kind, files=None):
    """The roster, its students' keys, and a ZIP file in which, by default, each has their own."""
    save_roster(kind)
    write_keys(Path("keys.csv"), dict(zip(read_roster("roster.csv").students, KEYS, strict=True)))
    own = {ROSTERS[kind][-1](n, *person): KEYS[n].hex() for n, person in enumerate(PEOPLE)}
    with zipfile.ZipFile("answers.zip", "w") as archive:
        for name, text in (own if files is None else files).items():
            archive.writestr(name, text)


GRADE = ("grade", "answers.zip", "--keys", "keys.csv")
BACK = (*GRADE, "--roster", "roster.csv", "--out", "grades.csv")


@pytest.mark.parametrize("kind", ROSTERS)
def test_twelve_right_hand_ins_get_twelve_full_grades_in_the_rosters_shape(cli, kind):
    set_up(kind)
    for command in (GRADE, BACK):
        grades = cli(*command, "--json")[1]["students"]
        assert [(one["student"], one["key"]) for one in grades] == [(" ".join(p), "right") for p in PEOPLE]
    make, delimiter, encoding, column, full, _ = ROSTERS[kind]
    wanted = [[f"'{cell}" if cell[:1] in ("=", "@") else cell for cell in row] for row in make()]
    if kind == "spreadsheet":
        wanted[1:] = [wanted[1] + ["Grade", "Feedback"], *([*row, "", ""] for row in wanted[2:])]
    for row in wanted[-13:-1] if kind == "canvas" else wanted[-12:]:
        row[column] = full
    content = Path("grades.csv").read_bytes()
    assert list(csv.reader(io.StringIO(content.decode(encoding)), delimiter=delimiter)) == wanted
    assert content[:2] == Path("roster.csv").read_bytes()[:2]


def test_only_work_that_was_seen_gets_a_grade_and_strays_are_named(cli):
    name = ROSTERS["canvas"][-1]
    files = {
        name(0, *PEOPLE[0]).replace("_", "_LATE_", 1): KEYS[1].hex(),
        name(1, *PEOPLE[1]): "I did not get that far",
        name(77, *PEOPLE[2]): KEYS[2].hex(),  # a namesake from another course
        "oclocktenbit_303_text.html": f"<p>Key:&nbsp;<b>{KEYS[3].hex()}</b></p>",
        "mask.txt": KEYS[8].hex(),
    }
    set_up("canvas", {f"export/{file}": text for file, text in files.items()})
    status, out, _ = cli(*BACK)
    assert status == 0 and "handed in late; it is the key of Señal De la Traza" in out
    assert "seems to be missing: mask, żółwłącze (canvas:377)." in out
    with open("grades.csv", encoding="utf-8") as file:
        assert [row[4] for row in csv.reader(file)][3:] == ["0", "", "", "8", *[""] * 9]


def test_names_alone_match_each_platforms_files_unless_two_students_fit(cli):
    set_up(
        "spreadsheet", {ROSTERS["canvas"][-1](n, *person): KEYS[n].hex() for n, person in enumerate(PEOPLE)}
    )
    grades = cli(*GRADE, "--json")[1]["students"]
    assert [one["key"] for one in grades] == ["right"] * 6 + ["missing"] * 2 + ["right"] * 4 + [None] * 2
    assert all("may be from Fixed Random or Random Fixed" in one["notes"][0] for one in grades[12:])


def test_the_last_attempt_counts_and_a_receipt_gives_the_name(cli):
    files = {}
    for day, key in (("09", KEYS[0]), ("01", KEYS[1])):
        files[f"Quiz_cg7_attempt_2026-01-{day}-00-00-00.txt"] = "Name: Cafe Groesse (cg7)\nAssignment: Quiz\n"
        with zipfile.ZipFile(inner := io.BytesIO(), "w") as archive:
            archive.writestr("work/key.txt", key.hex())
        files[f"Quiz_cg7_attempt_2026-01-{day}-00-00-00_work.zip"] = inner.getvalue()
    set_up("spreadsheet", files)
    first = cli(*GRADE, "--json")[1]["students"][0]
    assert first["key"] == "right" and first["notes"] == ["the last of 2 attempts counts"]


def test_an_unclear_column_lists_the_choices_and_other_grades_are_safe(cli):
    set_up("canvas")
    rows = [[*row[:4], "7" if row[3] == "A" else row[4].replace("70", "69"), *row[4:]] for row in _canvas()]
    save_roster("canvas", [row[:5] for row in rows])
    assert "already holds grades" in cli(*BACK)[2]
    rows[0][4] = "Essay (69)"
    save_roster("canvas", rows)
    assert "5 'Essay (69)', 6 'Quiz (70)'; choose one with --grade-column" in cli(*BACK)[2]
    assert "not just one" in cli(*BACK, "--grade-column", "Exam")[2] and not Path("grades.csv").exists()
    assert cli(*BACK, "--grade-column", "quiz", "--points", 2.5)[0] == 0
    assert "user0,A,7,2.5," in Path("grades.csv").read_text("utf-8")
    Path("other.csv").write_text("Seat;Opiskelija\n1;s1\n2;s2\n")
    with pytest.raises(MasklabError, match="1 'Seat', 2 'Opiskelija'; choose one with --column"):
        read_roster("other.csv")
    assert read_roster("other.csv", "opiskelija").students == [Student("s1"), Student("s2")]


def test_a_damaged_or_huge_archive_is_refused_and_none_writes_outside(cli, monkeypatch):
    set_up("canvas", {"../../outside.txt": "x"})
    assert cli(*GRADE)[0] == 0 and not list(Path().resolve().parent.rglob("outside.txt"))
    monkeypatch.setattr(hand_ins, "MOST_UNPACKED_FILES", 0)
    assert "past the limit" in cli(*GRADE)[2]
    shutil.copy("keys.csv", "answers.zip")
    assert "answers.zip cannot be unpacked" in cli(*GRADE)[2]


@given(
    st.lists(st.sampled_from([*',;\t"\n=1ä', "Name", "ID", "Grade", "Points Possible", "Q (1)"])).map("".join)
)
def test_any_roster_is_refused_or_comes_back_with_its_students(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "fuzzed.csv").write_bytes(text.encode())
    try:
        roster = read_roster(path)
        content = Gradebook(roster, None, 10).filled([])
    except MasklabError as error:
        assert str(error)
    else:
        rows = list(csv.reader(io.StringIO(content.decode("utf-8-sig")), delimiter=roster.sheet.delimiter))
        assert len(rows) >= len(roster.students) and not any(cell[:1] == "=" for row in rows for cell in row)
