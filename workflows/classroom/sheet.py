"""A class's tables, as a spreadsheet or a learning platform saves them, and writing them back."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...core import MasklabError
from ...core.fileio.text import detect, read_text

_MOST_BYTES = 16 << 20
#: A spreadsheet takes a cell that starts so for a formula.
_FORMULA = re.compile(r"\s*(?!-[\d.,]*$)[=+@-]")
#: Comments, and the line by which Excel is told the delimiter.
_NO_DATA = re.compile(r"\s*#|sep=.$")


def _defused(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


@dataclass
class Row:
    """`saved` is the row's text in the file. It is written back as it is until a cell is set."""

    line: int
    cells: list[str]
    saved: str | None = None

    def __getitem__(self, column: int) -> str:
        """The cell, with single spaces, and without the apostrophe that keeps a formula text."""
        text = " ".join(self.cells[column].split()) if column < len(self.cells) else ""
        return text[1:] if text[:1] == "'" and _FORMULA.match(text[1:]) else text

    def __setitem__(self, column: int, text: str) -> None:
        self.cells += [""] * (column + 1 - len(self.cells))
        self.cells[column], self.saved = text, None

    @property
    def texts(self) -> list[str]:
        return [self[column] for column in range(len(self.cells))]


@dataclass
class Sheet:
    path: Path
    all_rows: list[Row]
    delimiter: str

    @property
    def rows(self) -> list[Row]:
        """Those that hold anything."""
        return [row for row in self.all_rows if any(row.texts)]

    def content(self) -> bytes:
        """The file as it is now, with the delimiter, quotes and byte-order mark that it came with."""
        source = self.path.read_bytes()
        found = detect(source, str(self.path))
        encoding = "utf-16" if found.encoding.startswith("utf_16") else "utf-8-sig"
        if found.encoding == "utf_8" and not found.bom and not source.isascii():
            encoding = "utf-8"
        all_quoted = all(row.saved.count('"') >= 2 * len(row.cells) for row in self.rows if row.saved)
        all_quoted &= str(found).lstrip("\ufeff").startswith('"')
        text = io.StringIO()
        writer = csv.writer(
            text, delimiter=self.delimiter, quoting=csv.QUOTE_ALL if all_quoted else csv.QUOTE_MINIMAL
        )
        for row in self.all_rows:
            cells = [_defused(cell) for cell in row.cells]
            if row.saved is not None and cells == row.cells:
                text.write(row.saved + "\r\n")
            else:
                writer.writerow(cells)
        return text.getvalue().encode(encoding, "backslashreplace")


def _split(lines: Sequence[str], delimiter: str) -> list[Row]:
    """Raises `csv.Error` if the quotes do not fit this delimiter."""
    rows, done = [], 0
    while done < len(lines):
        cells, used = [], 1
        if not _NO_DATA.match(lines[done]):
            rest = (lines[at].rstrip(" ") + "\n" for at in range(done, len(lines)))
            reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
            cells, used = next(reader), reader.line_num
        rows.append(Row(done + 1, cells, "\n".join(lines[done : done + used])))
        done += used
    return rows


def read_sheet(file: str | os.PathLike[str], is_heading: Callable[[str], bool]) -> Sheet:
    """The delimiter is the one that brings out most headings.

    Without headings, a comma or a semicolon separates columns only in a .csv file, as a name may hold one.
    """
    path = Path(file).expanduser()
    if not path.is_file():
        raise MasklabError(f"{path} does not exist, or is not a file")
    text = "\0" if path.suffix.lower() in (".xlsx", ".ods") else read_text(path, _MOST_BYTES)
    if re.search(r"[\x00-\x08\x0e-\x1f]", text):
        raise MasklabError(f"{path} is not text; save it as .txt or .csv")
    fits = []
    for delimiter in "\t,;":
        with suppress(csv.Error):
            sheet = Sheet(path, _split(text.rstrip("\n").split("\n"), delimiter), delimiter)
            headings = max((sum(map(is_heading, row.texts)) for row in sheet.rows[:50]), default=0)
            if delimiter == "\t" or headings > 1 or path.suffix.lower() == ".csv":
                fits.append(((headings, sum(len(row.cells) for row in sheet.rows)), sheet))
    if not fits:
        raise MasklabError(f"{path} has a quote that is not closed, or text right after a closing quote")
    return max(fits, key=lambda fit: fit[0])[1]


def table(rows: Iterable[Sequence[object]]) -> bytes:
    """A CSV file in which a spreadsheet takes no text for a formula."""
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_defused, row) for row in rows)
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def write_private(path: Path, content: bytes) -> None:
    """A new file, for its owner's eyes."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
