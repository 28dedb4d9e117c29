"""Numbers in delimited text, whatever the delimiter and the decimal mark."""

import csv
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import MasklabError
from ..fileio.line_index import Line, Lines

NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d[\d.,]*|[.,]\d+|nan|inf)(e[-+]?\d+)?", re.I)
_PLAIN = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+|nan|inf)(e[-+]?\d+)?", re.I | re.A)
#: A decimal mark, an exponent, or a letter of `nan` or `inf`.
_NOT_WHOLE = re.compile("[.,eEnN]")


def cells_of(text: str, delimiter: str | None) -> list[str]:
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


def delimiter_of(head: list[Line]) -> str | None:
    """The delimiter of the line with the most digits. None stands for white space."""
    texts = [text[:4096] for _, text in head[len(head) // 2 :]]
    text = re.sub(r'"[^"]*"', "0", max(texts, key=lambda text: sum(map(str.isdigit, text)))).strip()
    words = text.split(" ")[:-1]
    if (
        words
        and all(not word or (NUMBER.fullmatch(word) and word.count(",") < 2) for word in words)
        and not re.search(r", | ,|[;|\t]", text)
    ):
        return None
    found = next((mark for mark in ";|\t," if mark in text), None)
    return "," if found == "\t" and ",\t" in text else found


@dataclass
class Samples:
    """The columns of samples. They are integers only if every one in the file is written as such."""

    lines: Lines
    delimiter: str | None
    width: int
    columns: slice | list[int]
    comma: bool
    shape: tuple[int, ...] = ()
    dtype: np.dtype[Any] = field(default_factory=lambda: np.dtype(np.float64))

    def chosen(self, line: Line) -> list[str]:
        cells = cells_of(line[1], self.delimiter)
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


def has_decimal_commas(cells: list[str], delimiter: str | None, path: Path) -> bool:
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
