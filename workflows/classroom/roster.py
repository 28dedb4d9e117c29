"""The students in a list of names, or in an export of Canvas, Moodle, Blackboard or a spreadsheet."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...core import MasklabError
from .sheet import Row, Sheet, read_sheet
from .students import Student, check_names, id_key, identity

#: What a column holds, by its heading without case, spaces and punctuation.
_HEADINGS = {
    "name": "names?|students?|studentname|fullname|vollständigername|nomcomplet|nombrecompleto",
    "first": "firstname|givenname|forename|vorname|prénom|nombre",
    "last": "lastname|surname|familyname|nachname|familienname|nom|nomdefamille|apellidos?",
    "id": "(student|sisuser|sislogin|user|login)?id|identifier|identifiant|(id|student)(number|no)|username|"
    "login|matrikel(nummer|nr)?|anmeldename|benutzername|email(address|adresse)?",
}
_FOOTERS = ("total", "sum", "average", "mean", "summe", "durchschnitt")
#: So many lines of a title may stand above the headings of a single column.
_MOST_TITLE_LINES = 3
_MOODLE_ID = re.compile(r"(?:Participant|Teilnehmer/in|Participante) ?(\d+)")
_CANVAS_POINTS = "pointspossible"
#: The accounts with which a teacher sees a course as students do.
_CANVAS_TEST_STUDENT, _BLACKBOARD_TEST = "Student, Test", "_previewuser"


@dataclass
class Roster:
    """`rows` has each student's row of the sheet, and `left_out` the others that hold any text."""

    sheet: Sheet
    heading: Row | None
    rows: dict[Student, Row] = field(default_factory=dict)
    left_out: list[Row] = field(default_factory=list)

    @property
    def students(self) -> list[Student]:
        return list(self.rows)

    @property
    def titles(self) -> list[str]:
        return self.heading.texts if self.heading else []

    @property
    def canvas_points(self) -> Row | None:
        """The row in which Canvas gives each assignment's points."""
        return next((row for row in self.sheet.rows if identity(row[0]) == _CANVAS_POINTS), None)


def _role(heading: str) -> str | None:
    return next(
        (role for role, pattern in _HEADINGS.items() if re.fullmatch(pattern, identity(heading))), None
    )


def listed(titles: Sequence[str], columns: Sequence[int]) -> str:
    return ", ".join(f"{column + 1} {titles[column][:40]!r}" for column in columns)


def chosen_column(titles: Sequence[str], choice: str, option: str) -> int:
    """By its heading, the start of its heading, or its number."""
    columns, wanted = [at for at, title in enumerate(titles) if title], identity(choice)
    for found in (
        [at for at in columns if identity(titles[at]) == wanted],
        [at for at in range(len(titles)) if str(at + 1) == wanted],
        [at for at in columns if re.match(rf"{re.escape(choice)}\b", titles[at], re.IGNORECASE)],
    ):
        if len(found) == 1:
            return found[0]
    raise MasklabError(
        f"{option} {choice!r} is not just one of the columns, which are {listed(titles, columns)}; "
        "give a whole heading, or a number"
    )


def _heading(sheet: Sheet, column: str | None) -> Row | None:
    """The row with most headings. A title such as "Name; SCA 301" may stand above it."""

    def count(row: Row) -> int:
        return sum(
            bool(_role(text)) or identity(text) == identity(column or "\0") != "" for text in row.texts
        )

    best = max(sheet.rows[:50], key=count, default=None)
    return best if best and count(best) else None


def _name_columns(roster: Roster, choice: str | None) -> list[int]:
    """The columns which, joined, name a student."""
    rows, path = roster.sheet.rows, roster.sheet.path
    titles = roster.titles or max((row.texts for row in rows), key=len, default=[])
    if choice is not None:
        return [chosen_column(titles, choice, "--column")]
    filled = sorted({at for row in rows for at, text in enumerate(row.texts) if text})
    roles = {role: [at for at, text in enumerate(roster.titles) if _role(text) == role] for role in _HEADINGS}
    if len(roles["first"]) == len(last := roles["last"] or roles["name"]) == 1:
        return roles["first"] + last
    candidates = roles["name"] + roles["first"] + roles["last"] or roles["id"][:1] or filled
    if len(candidates) > 1:
        titles = [titles[at] if at < len(titles) else "" for at in range(candidates[-1] + 1)]
        raise MasklabError(
            f"{path} has several columns that may name the students: {listed(titles, candidates)}; "
            "choose one with --column, by its heading or number"
        )
    return candidates


def _ids(row: Row, titles: Sequence[str], canvas: bool) -> list[str]:
    found = []
    for at, title in enumerate(titles):
        if _role(title) == "id" and identity(row[at]):
            if participant := _MOODLE_ID.fullmatch(row[at]):
                found.append(f"moodle:{participant[1]}")
            else:
                found.append(f"canvas:{row[at]}" if canvas and title == "ID" else row[at].replace(" ", ""))
    return found


def _enrol(roster: Roster, entries: Sequence[tuple[Row, str, list[str]]]) -> None:
    """An ID that two students have tells nothing. Namesakes are told apart by one that does."""
    uses = Counter(key for _, _, ids in entries for key in set(map(id_key, ids)))
    namesakes = Counter(identity(name) for _, name, _ in entries)
    students = []
    for row, name, given in entries:
        ids = tuple(dict.fromkeys(one for one in given if uses[id_key(one)] == 1))
        if namesakes[identity(name)] > 1 and ids:
            name = f"{name} ({min(ids, key=lambda one: ':' in one).rpartition(':')[2]})"
        students.append((Student(name, ids), row))
    check_names([(row.line, student.name) for student, row in students], roster.sheet.path)
    roster.rows = dict(students)


def read_roster(file: str | os.PathLike[str], column: str | None = None) -> Roster:
    """`column` chooses the one that names the students, by its heading or its number from 1."""
    sheet = read_sheet(file, lambda text: bool(_role(text)) or text.casefold() == (column or "\0").casefold())
    roster = Roster(sheet, heading := _heading(sheet, column))
    columns, points = _name_columns(roster, column), roster.canvas_points
    canvas = points is not None or {"Student", "ID", "Section"} <= set(roster.titles)
    start = max(heading.line if heading else 0, points.line if points else 0)
    above = [row for row in sheet.rows if heading and row.line < heading.line]
    if heading and len(above) > _MOST_TITLE_LINES and sum(map(bool, heading.texts)) == 1:
        raise MasklabError(f"line {heading.line} of {sheet.path} is a heading among the names; delete it")
    last = sheet.rows[-1] if heading else None
    roster.left_out, entries, has_ids = above, [], "id" in map(_role, roster.titles)
    for row in (row for row in sheet.rows if row.line > start):
        name, ids = " ".join(filter(None, (row[at] for at in columns))), _ids(row, roster.titles, canvas)
        if any("\n" in cell for at in columns for cell in row.cells[at : at + 1]):
            raise MasklabError(f"line {row.line} of {sheet.path} has a quote that is not closed")
        if heading and row.texts == heading.texts:
            raise MasklabError(f"line {row.line} of {sheet.path} is a heading among the names; delete it")
        is_footer = has_ids and not ids and not all(row[at] for at in columns)
        is_footer |= row is last and identity(name or "".join(ids)) in _FOOTERS
        is_test = (canvas and row[0] == _CANVAS_TEST_STUDENT) or any(
            i.endswith(_BLACKBOARD_TEST) for i in ids
        )
        if not (name or ids) or is_footer or is_test:
            roster.left_out.append(row)
            continue
        if canvas and columns == [0]:
            name = " ".join(reversed(name.split(", ", 1)))
        entries.append((row, name or ids[0], ids))
    _enrol(roster, entries)
    return roster
