"""The small tables of a class: its roster, its keys and its grades."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

from ...core import MasklabError
from ...core.fileio.text import read_text
from ...core.parsing import parse_hex

MOST_STUDENTS = 2000
MOST_CHARACTERS = 100
_MOST_BYTES = 1 << 20
#: File systems allow 255 bytes in a name, and a suffix may follow.
_MOST_FOLDER_BYTES = 240
_SHORTEST_KEY_BYTES = 16
_HEADINGS = ("name", "names", "student", "students", "id", "studentid", "studentname", "username")
#: A spreadsheet takes a cell that starts so for a formula.
_FORMULA = ("=", "+", "-", "@")
#: Windows keeps these names for devices.
_RESERVED = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


def _words(name: str) -> list[str]:
    text = unicodedata.normalize("NFKC", name)
    return "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in text).split()


def identity(name: str) -> str:
    """What is left of a name without case, spaces and punctuation."""
    return "".join(_words(name)).casefold()


def folder_name(name: str) -> str:
    """One that every system takes, and that has the name's identity."""
    folder = "-".join(_words(name))
    return f"{folder}_" if _RESERVED.fullmatch(folder) else folder


def _lines(path: Path) -> list[tuple[int, str]]:
    """Each line with its number, but for blank ones, comments and Excel's `sep=`."""
    if not path.is_file():
        raise MasklabError(f"{path} does not exist, or is not a file")
    text = read_text(path, _MOST_BYTES)
    if re.search(r"[\x00-\x08\x0e-\x1f]", text):
        raise MasklabError(f"{path} is not text; save it as .txt or .csv")
    lines = [(number, line.strip(" ")) for number, line in enumerate(text.split("\n"), 1)]
    return [(n, line) for n, line in lines if not re.match(r'[\s,;"]*$|\s*#|sep=.$', line)]


def _fields(line: str, delimiter: str) -> list[str]:
    if line.count('"') % 2:
        raise MasklabError(f"the line that begins {line[:30]!r} has a quote that is not closed")
    try:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise MasklabError(f"cannot read the line that begins {line[:30]!r}: {error}") from None
    return [" ".join(field.split()) for field in fields]


def _check_names(names: Sequence[tuple[int, str]], path: Path) -> None:
    if not 0 < len(names) <= MOST_STUDENTS:
        raise MasklabError(f"{path} must name from 1 to {MOST_STUDENTS:,} students, not {len(names):,}")
    seen: dict[str, int] = {}
    for number, name in names:
        if (
            not identity(name)
            or len(name) > MOST_CHARACTERS
            or len(folder_name(name).encode()) > _MOST_FOLDER_BYTES
        ):
            raise MasklabError(
                f"line {number} of {path} is no name: it needs a letter or a digit, "
                f"and at most {MOST_CHARACTERS} characters"
            )
        if (first := seen.setdefault(identity(name), number)) != number:
            raise MasklabError(f"lines {first} and {number} of {path} both name {name}; tell them apart")


def read_roster(file: str | os.PathLike[str]) -> list[str]:
    """A name or an ID on each line. Commas and semicolons separate columns only in a .csv file."""
    path = Path(file).expanduser()
    names: list[tuple[int, str]] = []
    delimiters = ",;\t" if path.suffix.lower() == ".csv" else "\t"
    for number, line in _lines(path):
        splits = [list(filter(None, _fields(line, delimiter))) for delimiter in delimiters]
        if any(len(fields) > 1 for fields in splits):
            raise MasklabError(f"line {number} of {path} has several columns; keep only the names or IDs")
        names.append((number, min((field for fields in splits for field in fields), key=len, default="")))
    if names and identity(names[0][1]) in _HEADINGS:
        del names[0]
    for number, name in names:
        if identity(name) in _HEADINGS:
            raise MasklabError(f"line {number} of {path} is a heading; delete it, and any title above it")
    _check_names(names, path)
    return [name for _, name in names]


def _key_columns(lines: Sequence[tuple[int, str]], path: Path) -> Iterator[tuple[int, str, str]]:
    """The line number, student and key of each row under the headings, wherever those stand."""
    for (at, (_, heading)), delimiter in product(enumerate(lines), ",;\t"):
        titles = _fields(heading.lower(), delimiter)
        if titles.count("student") == titles.count("key") == 1:
            for number, line in lines[at + 1 :]:
                row = dict(zip(titles, _fields(line, delimiter), strict=False))
                yield number, row.get("student", ""), row.get("key", "")
            return
    raise MasklabError(f"{path} must have the columns student and key, as `masklab assign` writes")


def read_keys(file: str | os.PathLike[str]) -> dict[str, bytes]:
    """What `masklab assign` wrote, even after a spreadsheet has saved it."""
    path = Path(file).expanduser()
    names, keys = [], []
    for number, name, key in _key_columns(_lines(path), path):
        names.append((number, name[1:] if name[:1] == "'" and name[1:].startswith(_FORMULA) else name))
        keys.append(parse_hex(key, f"the key on line {number} of {path}"))
        if len(keys[-1]) < _SHORTEST_KEY_BYTES or len(keys[-1]) != len(keys[0]):
            raise MasklabError(f"the key on line {number} of {path} is missing, or has the wrong length")
    _check_names(names, path)
    return {name: key for (_, name), key in zip(names, keys, strict=True)}


def write_sheet(path: Path, rows: Iterable[Sequence[object]]) -> None:
    """A new CSV file, for its owner's eyes, in which a spreadsheet takes no text for a formula."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA) else cell for cell in row]
        for row in rows
    )
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text.getvalue().encode("utf-8-sig", "backslashreplace"))
