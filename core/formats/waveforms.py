"""What a scope saves: a waveform for each channel, perhaps in several segments, each of which is a trace."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..arrays import Array
from ..errors import MasklabError
from ..traces.stored import MAX_SAMPLES, Table
from .base import Contents

#: A scope's export has a column for each channel, and up to two for the index and the time.
MOST_COLUMNS = 10
_GLANCED_ROWS, _FEWEST_ROWS = 64, 8
#: An untitled table of so few columns and so many rows is as likely to hold channels as traces.
_MOST_CHANNELS, _FEWEST_POINTS = 4, 500
#: Times are written with few digits, so a rate is kept to these.
_RATE_DIGITS = 5


def of_channels(channels: Mapping[str, Table], interval: float | None = None) -> Contents:
    """Each channel is indexed [segment, sample]. `interval` is the seconds between samples, if known."""
    is_known = interval is not None and 1e-15 < interval < np.inf
    meta = {"sample_rate": float(f"{1 / interval:.{_RATE_DIGITS}g}")} if interval and is_known else {}
    return Contents(dict(channels), meta=meta, are_channels=True)


def _number_or_letter(channel: str) -> str:
    """`CH 1`, `C1` and `1` are one channel, and so are `Channel A` and `a`."""
    return re.sub(r"^(channel|chan|ch|c(?=\d))", "", re.sub(r"[\W_]", "", channel.lower()))


def choose_channel(names: Collection[str], wanted: str | None, place: object) -> str:
    """The name of the `wanted` channel, or else of the only one."""
    if not names:
        raise MasklabError(f"{place} holds no analogue channel")
    listed = ", ".join(name[:40] for name in names)
    if wanted is None and len(names) > 1:
        raise MasklabError(f"{place} holds the channels {listed}; choose one with `channel=`")
    found = [name for name in names if wanted is None or _number_or_letter(name) == _number_or_letter(wanted)]
    if len(found) != 1:
        raise MasklabError(f"{place} has no one channel {wanted}; it holds {listed}")
    return found[0]


def rises(column: Array) -> bool:
    """Whether a column starts as a time or an index does."""
    steps = np.diff(column[:_GLANCED_ROWS].astype(float))
    return bool(len(steps) and (steps >= 0).all() and (steps > 0).mean() > 0.5)


def from_columns(times: Array | None, values: Array, names: Sequence[str], path: Path) -> dict[str, Table]:
    """Channels that run down the columns of `values`. Wherever the time starts again, a segment does."""
    starts = np.zeros(0, int) if times is None else np.flatnonzero(np.diff(times.astype(float)) < 0) + 1
    lengths = np.diff([0, *starts, len(values)])
    if (lengths != lengths[0]).any():
        odd = int((lengths != lengths[0]).argmax())
        raise MasklabError(
            f"segment {odd + 1} of {path} has {lengths[odd]:,} samples, but the first has {lengths[0]:,}; "
            "the file is truncated, or its first column is no time"
        )
    return {name: values[:, column].reshape(len(lengths), -1) for column, name in enumerate(names)}


def _axes(table: Table) -> int:
    """How many of the first columns are an index or a time."""
    first = table[: min(table.shape[0], _GLANCED_ROWS)]
    rising = [rises(column) for column in first.T]
    return 0 if all(rising) else min(rising.index(False), 2)


def looks_like_waveform(table: Table) -> bool:
    """Whether the rows are the samples of one waveform, alone or beside their times."""
    if len(table.shape) != 2 or table.shape[0] < _FEWEST_ROWS or not 0 < table.shape[1] <= MOST_COLUMNS:
        return False
    return table.shape[1] == 1 or _axes(table) > 0


def untitled_waveform(table: Table, path: Path, has_channel: bool, is_export: bool) -> Contents | None:
    """A lone table as a waveform, if it is one. `is_export` says that it is of a kind that scopes write."""
    if len(table.shape) != 2 or table.dtype.kind not in "iuf" or not 0 < table.shape[1] <= MOST_COLUMNS:
        return None
    rows, width = table.shape
    if not (has_channel or looks_like_waveform(table)):
        if is_export and width <= _MOST_CHANNELS and rows >= _FEWEST_POINTS:
            raise MasklabError(
                f"{path} is ambiguous: it may hold {width} channels of one waveform, or {rows:,} traces of "
                f"{width} samples. Choose a column with `channel=`, or give the data of each trace"
            )
        return None
    if rows > MAX_SAMPLES:
        raise MasklabError(f"{path} is a waveform of {rows:,} samples; the limit is {MAX_SAMPLES:,}")
    values, axes = table[:rows], _axes(table)
    names = [str(number + 1) for number in range(width - axes)]
    return of_channels(from_columns(values[:, axes - 1] if axes else None, values[:, axes:], names, path))
