"""keys.csv, in which the teacher keeps each student's key."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from ...core import MasklabError
from ...core.parsing import parse_hex
from .sheet import Row, Sheet, read_sheet, table, write_private
from .students import Student, check_names, folder_name

_COLUMNS = ("student", "key", "folder", "ids")
_SHORTEST_KEY_BYTES = 16


def _cells(student: Student, key: bytes) -> tuple[str, ...]:
    return student.name, "0x" + key.hex(), folder_name(student.name), " ".join(student.ids)


def _open(file: str | os.PathLike[str]) -> tuple[Sheet, Row, list[str]]:
    """The sheet, its row of headings, wherever that stands, and those in lower case."""
    sheet = read_sheet(file, lambda text: text.lower() in _COLUMNS)
    for row in sheet.rows:
        titles = [text.lower() for text in row.texts]
        if titles.count("student") == titles.count("key") == 1:
            return sheet, row, titles
    raise MasklabError(f"{sheet.path} must have the columns student and key, as `masklab assign` writes")


def read_keys(file: str | os.PathLike[str]) -> dict[Student, bytes]:
    """What `masklab assign` wrote, even after a spreadsheet has saved it."""
    sheet, heading, titles = _open(file)
    names, students, keys = [], [], []
    for row in (row for row in sheet.rows if row.line > heading.line):
        cells, place = dict(zip(titles, row.texts, strict=False)), f"line {row.line} of {sheet.path}"
        students.append(Student(cells.get("student", ""), tuple(cells.get("ids", "").split())))
        names.append((row.line, students[-1].name))
        keys.append(parse_hex(cells.get("key", ""), f"the key on {place}"))
        if len(keys[-1]) < _SHORTEST_KEY_BYTES or len(keys[-1]) != len(keys[0]):
            raise MasklabError(f"the key on {place} is missing, or has the wrong length")
    check_names(names, sheet.path)
    return dict(zip(students, keys, strict=True))


def write_keys(path: Path, keys: Mapping[Student, bytes]) -> None:
    write_private(path, table([_COLUMNS, *(_cells(*entry) for entry in keys.items())]))


def add_keys(path: Path, keys: Mapping[Student, bytes]) -> None:
    """All that the file holds is kept, and it is replaced in one step."""
    sheet, heading, titles = _open(path)
    for title in (title for title in _COLUMNS if title not in titles):
        heading[len(titles)] = title
        titles.append(title)
    for entry in keys.items():
        cells = dict(zip(_COLUMNS, _cells(*entry), strict=True))
        sheet.all_rows.append(Row(0, [cells.get(title, "") for title in titles]))
    with TemporaryDirectory(dir=path.parent) as folder:
        write_private(Path(folder, path.name), sheet.content())
        Path(folder, path.name).replace(path)
