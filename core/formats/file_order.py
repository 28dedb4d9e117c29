"""Whether the names of a folder's files settle their order, which data from elsewhere rely on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from ..errors import MasklabError
from ..traces.stored import Table

#: What differs between the names of one series: counters, dates, and blocks in hex.
VARYING = re.compile(r"[0-9a-f]{16,}|[0-9]+", re.I)
_YEAR_LAST = re.compile(r"(?<!\d)(\d\d?)[-_.](\d\d?)[-_.](20\d\d)(?!\d)")
#: A date that begins with its year, a time of day, or both. Each counts up as one number.
_CLOCK = re.compile(
    r"(?<!\d)(?:20\d\d(?:[-_.]?\d\d){2}(?:[-_ T]\d\d(?:[-_.:]?\d\d){1,2})?|\d\d([-_.:])\d\d\1\d\d)(?!\d)"
)
#: A longer number is a time, whose steps differ from one series of files to another.
_MOST_COUNTER_DIGITS = 5
_FRACTION = re.compile(r"\d\.(\d+)")
#: A scope has no more channels.
_CHANNELS = set("12345678")


def _fields(names: Sequence[str]) -> list[tuple[str, ...]]:
    """For each number that varies between names of one form, its values."""
    stems = (_CLOCK.sub(lambda clock: re.sub(r"\D", "", clock[0]), Path(name).stem) for name in names)
    found = zip(*map(VARYING.findall, stems), strict=False)
    return [values for values in found if len(set(values)) > 1]


def _is_counter(values: Sequence[str]) -> bool:
    return all(map(str.isdigit, values)) and len(set(values)) == len(values)


@dataclass(frozen=True)
class FileOrder:
    """The `names` of the files in `folder`, in the order in which they are read."""

    folder: Path
    names: Sequence[str]

    @cached_property
    def fields(self) -> list[tuple[str, ...]]:
        return _fields(self.names)

    @cached_property
    def counter(self) -> tuple[str, ...] | None:
        """The first number that is another in every name."""
        return next(filter(_is_counter, self.fields), None)

    @cached_property
    def doubt(self) -> str | None:
        """Why that may not be the order of capture."""
        forms = {VARYING.sub("*", name).lower(): name for name in self.names}
        if len(forms) > 1:
            return "they are named in several ways, such as {} and {}".format(*forms.values())
        if self.fields and not all(map(str.isdigit, self.fields[0])):
            return "the first part that tells them apart is a block in hex"
        dates = [found.groups() for name in self.names if (found := _YEAR_LAST.search(name))]
        if sum(len(set(part)) > 1 for part in zip(*dates, strict=True)) > 1:
            return "their dates do not begin with the year"
        if len({len(found[1]) for name in self.names if (found := _FRACTION.search(name))}) > 1:
            return "their numbers have fractions of unlike lengths"
        if self.counter and any(int(a) > int(b) for a, b in pairwise(self.counter)):
            return "another part of their names comes before the counter"
        return None

    def refuse_channels(self) -> None:
        """Names such as scope_7_1.csv and scope_7_2.csv may be two channels of one trace."""
        if len(self.fields) < 2 or not (last := set(self.fields[-1])) <= _CHANNELS:
            return
        captures = len(set(zip(*self.fields[:-1], strict=True)))
        if captures * len(last) == len(self.names) and captures > len(last):
            raise MasklabError(
                f"{self.folder} is ambiguous: {self.names[0]} and {self.names[1]} may be channels of one "
                f"trace. Pick the traces with a pattern in quotes, such as "
                f"'{self.folder / f'*{min(last)}{Path(self.names[0]).suffix}'}'"
            )


def _steps(counter: Sequence[str]) -> list[int]:
    return [int(value) - int(counter[0]) for value in counter]


def require_in_step(traces: Table, data: Table, name: str) -> None:
    """Refuse to pair rows of `data` with traces, if the names of either's files leave the pairs open."""
    ours, theirs = (getattr(table, "file_order", None) for table in (traces, data))
    if data.shape[0] == 1 or (ours and theirs and ours.fields and ours.fields == theirs.fields):
        return
    for order in (order for order in (ours, theirs) if order and order.doubt):
        raise MasklabError(
            f"the order of the files in {order.folder} is unclear, since {order.doubt}, so the traces cannot "
            f"be paired with {name}. Rename the files so that one counter orders them"
        )
    if not (ours and theirs and ours.counter and theirs.counter and len(ours.names) == len(theirs.names)):
        return
    if max(len(ours.counter[-1]), len(theirs.counter[-1])) > _MOST_COUNTER_DIGITS:
        return
    pairs = zip(_steps(ours.counter), _steps(theirs.counter), ours.names, theirs.names, strict=True)
    for our_step, their_step, trace, datum in pairs:
        if our_step != their_step:
            raise MasklabError(f"{trace} would be paired with {datum}: one of the two series lacks a file")
