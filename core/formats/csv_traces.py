"""CSV and its kin: one trace on each line, perhaps under a row of titles and beside its data."""

import re
from collections.abc import Collection
from functools import partial
from itertools import takewhile
from pathlib import Path

from ..errors import MasklabError
from ..fileio.line_index import Lines
from ..parsing import is_python_bytes
from ..traces.source import COLUMNS
from ..traces.stored import MAX_SAMPLES
from .base import Contents, Format
from .hex_lines import ByteLines
from .scope_text import read_export
from .text_tables import NUMBER, Samples, cells_of, delimiter_of, has_decimal_commas
from .titles import in_order, make_traces_columns, roles

_HEAD_LINES = 200
#: No sample counts 0, 1, 2 and so on down this many traces.
_FEWEST_NUMBERED = 8
_DATA_TITLES = (*COLUMNS, "labels")
_HEX = re.compile(r"(0x)?[0-9a-f]{2}([ :]?[0-9a-f]{2}){3,}", re.I)


def _joined(delimiter: str | None, columns: list[int], text: str) -> str:
    cells = cells_of(text, delimiter)
    return " ".join(cells[index] for index in columns)


def _is_data(cells: list[str]) -> bool:
    """Whether most cells are numbers or hex, unlike titles."""
    filled = [cell.strip() for cell in cells[:64] if cell.strip()]
    return 2 * sum(bool(NUMBER.fullmatch(cell) or _HEX.fullmatch(cell)) for cell in filled) > len(filled)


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


def _titles(texts: list[str], delimiter: str | None, width: int, path: Path) -> list[str]:
    """The first row that fits the traces, or a later one if only that names any data.

    NumPy writes it as a comment, and a row of units may follow.
    """
    texts = [text for text in texts[:-1] if not text.startswith("# ")] + texts[-1:]
    rows = [[cell.strip().lower() for cell in cells_of(text.removeprefix("# "), delimiter)] for text in texts]
    fitting = [row for row in rows if len(row) == width]
    if not fitting and rows and 1 < len(rows[-1]) == width - 1 and texts[-1].startswith('"'):
        fitting = [["", *rows[-1]]]  # R gives its row names no title
    if any(map(make_traces_columns, fitting)):
        raise MasklabError(
            f"{path} looks transposed: its titles make each trace a column. Save one trace on each line"
        )
    return max(fitting, key=lambda row: not roles(row, []).keys().isdisjoint(_DATA_TITLES), default=[])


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
    if is_python_bytes(head[0][1]):
        return False
    if not (delimiter := delimiter_of(head)):
        return False
    rows = [[cell.strip().lower() for cell in cells_of(text, delimiter)] for _, text in head]
    under_a_heading = [
        row for row in takewhile(lambda row: not _is_data(row), rows) if len(row) == len(rows[-1])
    ]
    return any(
        len(roles(titles, [])) > 1
        for titles in (rows[0], *under_a_heading)
        if not re.fullmatch(r"[0-9a-fx\W]*", "".join(titles))  # `ad` is a byte too
    )


def read_table(path: Path, data: Collection[str] = COLUMNS) -> Contents:
    """The samples, and the columns that hold one of these kinds of `data`."""
    lines = Lines(path)
    head, contents = lines.head(_HEAD_LINES), Contents({})
    delimiter = delimiter_of(head)
    if export := read_export(path, lines, head, delimiter):
        return export
    rows = [cells_of(text, delimiter) for _, text in head]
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
    if "labels" in data and titles and "traces" in kinds:  # the user's own values may have any title
        kinds.setdefault("labels", kinds.pop("traces"))
    columns = kinds.pop("traces", [])
    are_adjacent = bool(columns) and columns == list(range(columns[0], columns[-1] + 1))
    chosen = slice(columns[0], columns[-1] + 1) if are_adjacent else columns
    samples = Samples(lines, delimiter, width, columns=chosen, comma=False)
    cells = [cell for line in head[first:] for cell in samples.chosen(line)]
    samples.comma = has_decimal_commas(cells, delimiter, path)
    for role, indices in kinds.items():
        if role in data:
            contents.arrays[role] = ByteLines(lines, head[first:], role, partial(_joined, delimiter, indices))
            contents.titles[role] = titles[indices[0]]
        else:
            contents.notes.append(f"The column {role!r} of {path.name} is not taken as samples.")
    if columns:
        samples.scan(head[first][0])
        contents.arrays["traces"] = samples
    else:
        lines.index(head[first][0])
    return contents


CSV = Format("csv", (".csv", ".tsv", ".txt"), lambda path, _: read_table(path))
