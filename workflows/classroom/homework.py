"""A trace set for each student, under a key that only the teacher has."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ... import analysis, capture
from ...capture import ChipWhisperer, Simulator
from ...core import Batch, MasklabError, TraceSource, open_traces, save_traces
from ...core.output_paths import create_empty
from ...core.traces.source import Progress, View
from ..attack_window import attack_window
from .spreadsheets import folder_name, write_sheet


@dataclass(frozen=True)
class Handout:
    """`solved_at` is the lowest order at which masklab's CPA gets the key from the student's own files."""

    student: str
    folder: str
    solved_at: int | None


class _Keyless(View):
    """The seed goes too, since it would give away the masks and the noise."""

    def __init__(self, source: TraceSource) -> None:
        super().__init__(source)
        self.meta = {name: value for name, value in source.meta.items() if name != "seed"}

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        return (replace(batch, keys=None) for batch in self._source.batches(start, stop))


def _solved_at(traces: TraceSource, key: bytes, shares: int) -> int | None:
    for order in range(1, shares + 1):
        try:
            if analysis.cpa(traces, order=order).key == key:
                return order
        except MasklabError:  # too few traces, or a window without the rounds
            break
    return None


def assign(
    bench: Simulator | ChipWhisperer,
    students: Sequence[str],
    out: Path,
    window: str | None,
    count: int,
    progress: Progress,
) -> list[Handout]:
    """The keys are saved before the first set, so that no set is ever without its key."""
    image, handouts = bench.image, list[Handout]()
    window = attack_window(image, window)
    keys = {student: secrets.token_bytes(image.layout.key) for student in students}
    for student, key in keys.items():
        progress(len(handouts), len(keys))
        traces = capture.record(bench, n=count, key=key, window=window)
        if not handouts:
            rows = [(name, "0x" + one.hex(), folder_name(name)) for name, one in keys.items()]
            write_sheet(create_empty(out) / "keys.csv", [("student", "key", "folder"), *rows])
        path = save_traces(_Keyless(traces), out / "students" / folder_name(student)).path
        handouts.append(Handout(student, str(path), _solved_at(open_traces(path), key, image.layout.shares)))
    return handouts
