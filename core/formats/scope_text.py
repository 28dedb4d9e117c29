"""A scope's export as text: a sample on each line, with its time and a column for each channel."""

import re
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import MasklabError
from ..fileio.line_index import Line, Lines
from ..traces.stored import MAX_SAMPLES
from .base import Contents
from .text_tables import NUMBER, Samples, cells_of, has_decimal_commas
from .titles import is_time, make_traces_columns
from .waveforms import MOST_COLUMNS, from_columns, of_channels, rises

#: The file is held whole, so it may have this many numbers.
MAX_VALUES = 32_000_000
_UNIT = re.compile(r"[(\[]?\s*([pnuµμmk]?)(s|seconds?|v|volts?)\s*[)\]]?", re.I)
_PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "": 1.0, "k": 1e3}
_STATED_LENGTH = re.compile(r"(record length|number of data points)\W*", re.I)
_COUNT = re.compile(r"[0-9]{1,12}(\.[0-9]*)?(e\+?[0-9]{1,3})?", re.I)
#: Older Tektronix scopes write their settings in the first three columns, beside the times and the samples.
_BESIDE_SETTINGS = [3, 4]


def _scale(text: str) -> float | None:
    """What a unit such as `(mV)` or `Second` is in volts or seconds, also at the end of a title."""
    match = _UNIT.fullmatch(re.sub(r"^[^(\[]+(?=[(\[])", "", text.strip()))
    return _PREFIXES.get(match[1] if match[1] != "K" else "k") if match else None


def _is_numbers(cells: list[str]) -> bool:
    return bool(cells) and all(NUMBER.fullmatch(cell.strip()) or "∞" in cell for cell in cells)


def _values(lines: Lines, head: list[Line], delimiter: str | None, columns: slice | list[int]) -> Array:
    table = Samples(lines, delimiter, len(cells_of(head[0][1], delimiter)), columns, comma=False)
    cells = [cell for line in head for cell in table.chosen(line)]
    table.comma = has_decimal_commas(cells, delimiter, Path(lines.name))
    blocks, count = [], 0
    for block in lines.scan(head[0][0]):
        if over := next((number for number, text in block if "∞" in text), None):
            raise MasklabError(
                f"line {over:,} of {lines.name} is over the scope's range; capture with a wider one"
            )
        blocks.append(table.parse(block))
        if (count := count + blocks[-1].size) > MAX_VALUES:
            raise MasklabError(
                f"{lines.name} is a waveform of over {MAX_VALUES:,} numbers, which is the limit"
            )
    return np.concatenate(blocks)


def _require_stated_length(settings: list[list[str]], length: int, path: Path) -> None:
    for name, value, *_ in (row for row in settings if len(row) > 1):
        is_length = _STATED_LENGTH.fullmatch(name.strip()) and _COUNT.fullmatch(value.strip())
        if is_length and length < (stated := float(value)) <= MAX_SAMPLES:
            raise MasklabError(f"{path} is truncated: it holds {length:,} of its {stated:,.0f} samples")


def _interval(times: Array, titles: list[str], units: list[str]) -> float | None:
    """Rigol counts the samples, and gives their interval in the row of units."""
    if titles[-1].lower() == "increment" and len(units) == len(titles) and NUMBER.fullmatch(units[-1]):
        return float(units[-1].replace(",", "."))
    scale = _scale(units[0]) if units else _scale(titles[0]) or (1.0 if titles[0].lower() == "time" else None)
    return scale * float(times[-1] - times[0]) / (len(times) - 1) if scale and len(times) > 1 else None


def _heading(rows: list[list[str]], width: int) -> tuple[list[str], list[str]] | None:
    """Of the `rows` above the numbers, the titles and any units, if they make each column a waveform."""
    rows = [[cell.strip() for cell in row] for row in rows[-2:]]
    rows = [row for row in rows if len(row) >= width]
    if not any(make_traces_columns([cell.lower() for cell in row]) for row in rows):
        return None
    has_units = len(rows) == 2 and any(_scale(cell) for cell in rows[1][1:width])
    return (rows[0], rows[1]) if has_units else (rows[-1], [])


def read_export(path: Path, lines: Lines, head: list[Line], delimiter: str | None) -> Contents | None:
    """The channels, if the first lines show the file to be a scope's export."""
    rows = [cells_of(text, delimiter) for _, text in head]
    if len(rows[0]) == 5 and _STATED_LENGTH.fullmatch(rows[0][0].strip()):
        times, volts = _values(lines, head, delimiter, _BESIDE_SETTINGS).T
        _require_stated_length(rows[:1], len(volts), path)
        return of_channels({"1": volts[None]}, _interval(times, ["time"], []))
    first = next((index for index, cells in enumerate(rows) if _is_numbers(cells)), None)
    if first is None:
        return None
    width = len(rows[first])
    above = [cells_of(text.removeprefix("# "), delimiter) for text in lines.before(head[first][0])]
    if not (heading := _heading(above, width)):
        return None
    titles, units = heading
    last = [cell.strip() for cell in above[-1]]
    if any(map(NUMBER.fullmatch, last[:width])) and not is_time(last[0].lower() or "?"):
        raise MasklabError(f"the first line of samples in {path} holds something other than {width} numbers")
    if width == 1 and is_time(titles[0].lower()):
        raise MasklabError(f"{path} holds only times, and no samples")
    values = _values(lines, head[first:], delimiter, slice(None))
    has_times = width > 1 and (
        is_time(titles[0].lower()) or not titles[0] or (bool(units) and rises(values[:, 0]))
    )
    if has_times and 2 * np.count_nonzero(np.diff(values[:, 0]) > 0) < len(values) - 1:
        raise MasklabError(f"{path} is ambiguous: its first column is titled as a time, but does not rise")
    times, skipped = (values[:, 0], 1) if has_times else (None, 0)
    names = titles[skipped:width]
    if all(re.match(r"trace", name, re.I) for name in names):
        return Contents(
            {"traces": values[:, skipped:].T}, [f"Each column of {path.name} is taken as a trace."]
        )
    if width > MOST_COLUMNS:
        raise MasklabError(
            f"{path} is ambiguous: its titles make each trace a column, but it has {width:,} of them. "
            "Save one trace on each line without its time, or title the columns trace0, trace1 and so on"
        )
    _require_stated_length(rows[:first], len(values), path)
    scales = [_scale(text) or 1.0 for text in (units or titles)[skipped:width]]
    names = [re.sub(r"\s*[(\[].*", "", name) for name in names]
    if len(set(names)) < len(names):
        names = [str(number + 1) for number in range(len(names))]
    channels = from_columns(times, values[:, skipped:] * scales, names, path)
    length = channels[names[0]].shape[1]
    return of_channels(channels, None if times is None else _interval(times[:length], titles, units))
