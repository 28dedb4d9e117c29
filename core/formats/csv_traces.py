"""CSV and its kin: one trace on each line, perhaps under a row of titles and beside its data."""

import csv
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import MasklabError
from ..fileio.line_index import Line, Lines
from ..traces.source import COLUMNS
from ..traces.stored import MAX_SAMPLES
from .base import Contents, Format
from .hex_lines import ByteLines
from .titles import in_order, make_traces_columns, roles

_HEAD_LINES = 200
#: No sample counts 0, 1, 2 and so on down this many traces.
_FEWEST_NUMBERED = 8
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d[\d.,]*|[.,]\d+|nan|inf)(e[-+]?\d+)?", re.I)
_PLAIN = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+|nan|inf)(e[-+]?\d+)?", re.I | re.A)
#: A decimal mark, an exponent, or a letter of `nan` or `inf`.
_NOT_WHOLE = re.compile("[.,eEnN]")
_HEX = re.compile(r"(0x)?[0-9a-f]{2}([ :]?[0-9a-f]{2}){3,}", re.I)


def _cells(text: str, delimiter: str | None) -> list[str]:
    """The cells of a line, without the empty ones that spreadsheets leave at the end."""
    text = text.rstrip(f" \t\xa0{delimiter or ''}")
    if '"' not in text:
        return text.split(delimiter)
    try:
        cells = next(csv.reader([text.lstrip(" ")], delimiter=delimiter or " ", skipinitialspace=True))
    except csv.Error:
        return [text]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _joined(delimiter: str | None, columns: list[int], text: str) -> str:
    cells = _cells(text, delimiter)
    return " ".join(cells[index] for index in columns)


def _delimiter(head: list[Line]) -> str | None:
    """The delimiter of the line with the most digits. None stands for white space."""
    texts = [text[:4096] for _, text in head[len(head) // 2 :]]
    text = re.sub(r'"[^"]*"', "0", max(texts, key=lambda text: sum(map(str.isdigit, text)))).strip()
    words = text.split(" ")[:-1]
    if (
        words
        and all(not word or (_NUMBER.fullmatch(word) and word.count(",") < 2) for word in words)
        and not re.search(r", | ,|[;|\t]", text)
    ):
        return None
    found = next((mark for mark in ";|\t," if mark in text), None)
    return "," if found == "\t" and ",\t" in text else found


def _is_data(cells: list[str]) -> bool:
    """Whether most cells are numbers or hex, unlike titles."""
    filled = [cell.strip() for cell in cells[:64] if cell.strip()]
    return 2 * sum(bool(_NUMBER.fullmatch(cell) or _HEX.fullmatch(cell)) for cell in filled) > len(filled)


def _counts_up(cells: list[str]) -> bool:
    """Whether the cells are 0, 1, 2 and so on, or the same from 1, in that order or sorted as text."""
    filled = [cell.strip() for cell in (cells if cells[0].strip() else cells[1:])]
    if len(filled) < 3 or filled[0] not in ("0", "1"):
        return False
    numbers = [str(int(filled[0]) + step) for step in range(len(filled))]
    return filled in (numbers, sorted(numbers))


def _numbers_the_columns(cells: list[str]) -> bool:
    """Whether a row counts the samples, perhaps beside titles in words, as in `0,1,2,label`."""
    numbers = [cell for cell in cells if _is_data([cell]) or not cell.strip()]
    return bool(numbers) and _counts_up(numbers)


@dataclass
class _Samples:
    """The columns of samples. They are integers only if every one in the file is written as such."""

    lines: Lines
    delimiter: str | None
    width: int
    columns: slice | list[int]
    comma: bool
    shape: tuple[int, ...] = ()
    dtype: np.dtype[Any] = field(default_factory=lambda: np.dtype(np.float64))

    def chosen(self, line: Line) -> list[str]:
        cells = _cells(line[1], self.delimiter)
        if len(cells) != self.width:
            raise MasklabError(
                f"line {line[0]:,} of {self.lines.name} has {len(cells):,} values, "
                f"but the first trace has {self.width:,}"
            )
        return cells[self.columns] if isinstance(self.columns, slice) else [cells[i] for i in self.columns]

    def parse(self, block: list[Line]) -> Array:
        texts = [";".join(self.chosen(line)).replace("\N{MINUS SIGN}", "-") or ";" for line in block]
        if self.comma:  # a point is then a fault
            texts = [text.replace(".", "?").replace(",", ".") for text in texts]
        try:
            values = np.loadtxt(texts, delimiter=";", comments=None, ndmin=2)
            if values.shape == (len(block), len(self.chosen(block[0]))):
                return values
        except ValueError:
            pass
        for line, text in zip(block, texts, strict=True):
            for cell, plain in zip(self.chosen(line), text.split(";"), strict=False):
                if ";" in cell or not _PLAIN.fullmatch(plain.strip()):
                    raise MasklabError(
                        f"line {line[0]:,} of {self.lines.name} holds {cell.strip()[:40]!r}, "
                        f"which is no number with a decimal {'comma' if self.comma else 'point'}"
                    )
        raise MasklabError(f"{self.lines.name} holds something other than numbers after line {block[0][0]:,}")

    def __getitem__(self, rows: slice, /) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        blocks = [self.parse(block).astype(self.dtype) for block in self.lines.between(start, stop)]
        return np.concatenate([np.empty((0, self.shape[1]), self.dtype), *blocks])

    def scan(self, first: int) -> None:
        """Count the traces, and find the narrowest type."""
        low, high, whole, samples = 0.0, 0.0, True, 0
        for block in self.lines.scan(first):
            samples = samples or self.parse(block[:1]).shape[1]
            whole = whole and not any(_NOT_WHOLE.search("".join(self.chosen(line))) for line in block)
            if whole:
                values = self.parse(block)
                low, high = min(low, values.min()), max(high, values.max())
            self.chosen(block[-1])
        self.shape = (self.lines.count, samples)
        if not whole:
            return
        for kind in (np.int16, np.uint16, np.int32):
            if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max:
                self.dtype = np.dtype(kind)
                break


def _has_decimal_commas(cells: list[str], delimiter: str | None, path: Path) -> bool:
    """Whether the decimal mark is a comma.

    Refuses numbers such as 1,234 among small whole ones, whose mark may separate thousands.
    """
    marked = [cell.strip() for cell in cells if "," in cell or "." in cell]
    comma = any("," in cell for cell in marked)
    if comma and (point := next((cell for cell in marked if "." in cell), None)):
        example = next(cell for cell in marked if "," in cell)
        raise MasklabError(
            f"{path} mixes commas and points, as in {example[:40]} and {point[:40]}; "
            "save it with one decimal mark and no separators of thousands"
        )
    doubtful = 0 < len(marked) < len(cells) and (comma or delimiter == ";")
    if doubtful and all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked):
        raise MasklabError(f"{marked[0]} in {path} is ambiguous; save it without separators of thousands")
    return comma


def _titles(texts: list[str], delimiter: str | None, width: int, path: Path) -> list[str]:
    """The first row that fits the traces. NumPy writes it as a comment, and a row of units may follow."""
    texts = [text for text in texts[:-1] if not text.startswith("# ")] + texts[-1:]
    rows = [[cell.strip().lower() for cell in _cells(text.removeprefix("# "), delimiter)] for text in texts]
    fitting = [row for row in rows if len(row) == width]
    if not fitting and rows and 1 < len(rows[-1]) == width - 1 and texts[-1].startswith('"'):
        fitting = [["", *rows[-1]]]  # R gives its row names no title
    if any(map(make_traces_columns, fitting)):
        raise MasklabError(
            f"{path} looks transposed: its titles make each trace a column. Save one trace on each line"
        )
    return fitting[0] if fitting else []


def _columns(titles: list[str], rows: list[list[str]], path: Path) -> dict[str, list[int]]:
    """The columns of each kind. Without titles all are samples, but for a first that numbers the rows."""
    if not titles:
        columns = list(range(len(rows[0])))
        numbers = [row[0] for row in rows if row]
        if len(columns) > 1 and len(numbers) >= _FEWEST_NUMBERED and _counts_up(numbers):
            return {"row number": columns[:1], "traces": columns[1:]}
        return {"traces": columns}
    found = roles(titles, rows)
    for role in found.keys() & {"traces", *COLUMNS}:
        found[role] = in_order(found[role], titles, path, of_bytes=role != "traces")
    return found


def has_several_columns(path: Path) -> bool:
    """Whether a text file's titles name more than one kind of data."""
    head = Lines(path).head(_HEAD_LINES)
    delimiter = _delimiter(head)
    titles = [cell.strip().lower() for cell in _cells(head[0][1], delimiter)] if delimiter else []
    are_bytes = re.fullmatch(r"[0-9a-fx\W]*", "".join(titles))  # `ad` is a byte too
    return not are_bytes and len(roles(titles, [])) > 1


def _read(path: Path, _: str | None) -> Contents:
    lines = Lines(path)
    head, contents = lines.head(_HEAD_LINES), Contents({})
    delimiter = _delimiter(head)
    rows = [_cells(text, delimiter) for _, text in head]
    first = next((index for index, cells in enumerate(rows) if _is_data(cells)), None)
    if first is None:
        raise MasklabError(f"{path} does not start with rows of numbers, one for each trace")
    if _numbers_the_columns(rows[first]) and rows[first + 1 :] and not _counts_up(rows[first + 1]):
        contents.notes.append(f"Line {head[first][0]} counts the columns, and is taken as their titles.")
        first += 1
    width = len(rows[first])
    if width > MAX_SAMPLES:
        raise MasklabError(f"{path} has {width:,} samples a trace; the limit is {MAX_SAMPLES:,}")
    titles = _titles(lines.before(head[first][0]), delimiter, width, path)
    kinds = _columns(titles, rows[first:], path)
    columns = kinds.pop("traces", [])
    are_adjacent = bool(columns) and columns == list(range(columns[0], columns[-1] + 1))
    chosen = slice(columns[0], columns[-1] + 1) if are_adjacent else columns
    samples = _Samples(lines, delimiter, width, columns=chosen, comma=False)
    cells = [cell for line in head[first:] for cell in samples.chosen(line)]
    samples.comma = _has_decimal_commas(cells, delimiter, path)
    for role, indices in kinds.items():
        if role in COLUMNS:
            contents.arrays[role] = ByteLines(lines, head[first:], role, partial(_joined, delimiter, indices))
        else:
            contents.notes.append(f"The column {role!r} of {path.name} is not taken as samples.")
    if columns:
        samples.scan(head[first][0])
        contents.arrays["traces"] = samples
    else:
        lines.index(head[first][0])
    return contents


CSV = Format("csv", (".csv", ".tsv", ".txt"), _read)
