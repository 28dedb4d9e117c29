"""What the titles of a table's columns say: which hold samples, which hold data, and in what order."""

import re
from pathlib import Path

from ..errors import MasklabError
from .column_names import role_of

_COUNTER = re.compile(r"|#|n|no\.?|nr\.?|id|idx|index|row|trace|trace[ _]?(id|no\.?|number|index)|unnamed: 0")
_TIME = re.compile(r"(time|seconds?|t|x|x-axis|sample|sequence)\s*([(\[].*)?")
_TRACE = re.compile(r"(trace|ch|channel)[ _]?\d+")
#: Words by which a title shows that its column describes the trace, and is no sample of it.
_LABEL_WORDS = {"class", "label", "labels", "timestamp", "fixed", "random", "flag", "target", "tvla"}
_LONGEST_TITLE = 80


def _stem_and_number(title: str) -> tuple[str, int | None]:
    """`pt10` and `pt[10]` give `pt` and 10. A unit in brackets does not count."""
    title = re.sub(r"\s*[(\[][^\d)\]][^)\]]*[)\]]$", "", title[:_LONGEST_TITLE])
    if match := re.fullmatch(r"(.*?)[\s_#\[(.:]*([0-9]{1,9})[\])]?", title):
        return match[1], int(match[2])
    return title, None


def _letters(stem: str) -> str:
    """Titles that are times, such as `t=0.5` and `t=1e-3`, differ in all but these."""
    return re.sub(r"[0-9]e|[\W0-9_]", "", stem)


def _role(stem: str) -> str | None:
    return role_of(re.sub(r"[\W_]*(bytes?|hex)$", "", stem))


def is_time(title: str) -> bool:
    return bool(_TIME.fullmatch(title))


def make_traces_columns(titles: list[str]) -> bool:
    """Whether titles such as `Time,CH1` or `trace0,trace1` show that each trace runs down a column."""
    if len(titles) > 1 and is_time(titles[0]):
        return True
    return sum(bool(_TRACE.fullmatch(title)) for title in titles) >= max(len(titles) - 1, 1)


def _holds_bytes(columns: list[int], rows: list[list[str]]) -> bool:
    cells = (row[index].strip() for row in rows for index in columns if index < len(row))
    return all(re.fullmatch("[0-9]{1,3}", cell) and int(cell) < 256 for cell in cells)


def _series_of_samples(parts: list[tuple[str, int | None]], rows: list[list[str]]) -> set[str]:
    """The stems of titles such as s0, s1. A series of bytes beside one of other numbers is data."""
    columns: dict[str, list[int]] = {}
    for index, (stem, number) in enumerate(parts):
        if number is not None and _role(stem) in (None, "traces"):
            columns.setdefault(stem, []).append(index)
    series = {stem for stem, indices in columns.items() if len(indices) > 1}
    if 2 * sum(map(len, columns.values())) <= sum(_role(stem) in (None, "traces") for stem, _ in parts):
        return set()  # most samples have titles of another kind
    if len(series) < 2:
        return series
    return {stem for stem in series if not _holds_bytes(columns[stem], rows)} or series


def roles(titles: list[str], rows: list[list[str]]) -> dict[str, list[int]]:
    """The columns of each kind of data, and of `traces`. Any other column stands under its own title.

    Where the samples are titled as a series, a title that stands apart is no sample's.
    """
    parts = [_stem_and_number(title) for title in titles]
    series = _series_of_samples(parts, rows)
    letters = set(map(_letters, series))
    found: dict[str, list[int]] = {}
    for index, (title, (stem, number)) in enumerate(zip(titles, parts, strict=True)):
        role = _role(stem) or "traces"
        if index == 0 and _COUNTER.fullmatch(title):
            role = title or "row number"
        elif role == "traces" and stem not in series:
            is_label = not _LABEL_WORDS.isdisjoint(re.split(r"[\W_]+", stem))
            is_time = number is not None and _letters(stem) in letters
            if is_label or (series and not is_time):
                role = stem or "untitled"
        found.setdefault(role, []).append(index)
    return found


def _bytes_in_order(columns: list[int], titles: list[str], path: Path) -> list[int]:
    numbers = [_stem_and_number(titles[index])[1] for index in columns]
    known = sorted(number for number in numbers if number is not None)
    if not known or known != list(range(known[0], known[0] + len(columns))):
        listed = ", ".join(titles[index][:_LONGEST_TITLE] for index in columns[:3])
        raise MasklabError(
            f"the titles {listed} and their like in {path} skip or repeat a number; "
            "keep one column for each byte, or one for all"
        )
    return [columns[numbers.index(number)] for number in known]


def in_order(columns: list[int], titles: list[str], path: Path, of_bytes: bool) -> list[int]:
    """The columns in the order of their titles' numbers. Sorted as text, pt10 comes before pt2."""
    if of_bytes and len(columns) > 1:
        return _bytes_in_order(columns, titles, path)
    names = [titles[index] for index in columns]
    parts = [_stem_and_number(name) for name in names]
    counted = all(number is not None for _, number in parts) and not re.search(
        r"[0-9]\.[0-9]", " ".join(names)
    )
    if not counted or names != sorted(names):
        return columns
    return [index for _, index in sorted(zip(parts, columns, strict=True))]
