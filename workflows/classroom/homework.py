"""A trace set for each student, under a key that only the teacher has."""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ... import analysis, capture
from ...capture import ChipWhisperer, Simulator
from ...core import Batch, MasklabError, TraceSource, open_traces, save_traces
from ...core.output_paths import create_empty
from ...core.traces.source import Progress, View
from ..attack_window import attack_window
from .keys_file import add_keys, read_keys, write_keys
from .students import Student, folder_name, identity, pair_up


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


def _settings(traces: TraceSource) -> dict[str, object]:
    """What makes one student's set as hard as another's."""
    build = traces.meta["firmware"]
    return {
        "target": (build["name"], build["variant"], build["platform"], build["settings"]),
        "-n": len(traces),
        "--window": traces.meta["window"],
        "bench, model or --noise": [traces.meta["bench"].get(name) for name in ("kind", "model", "noise")],
    }


def _require_alike(traces: TraceSource, out: Path) -> None:
    for meta in sorted(out.glob("students/*/meta.json"))[:1]:
        new, old = _settings(traces), _settings(open_traces(meta.parent))
        for name in (name for name in new if new[name] != old[name]):
            raise MasklabError(
                f"the sets in {out} were recorded with another {name}: {old[name]}, not {new[name]}; "
                "give the options that you gave then"
            )


def _newcomers(students: Sequence[Student], keys: Mapping[Student, bytes]) -> list[Student]:
    known, taken = pair_up(students, list(keys)), {identity(student.name) for student in keys}
    newcomers = [student for student in students if student not in known]
    for student in (student for student in newcomers if identity(student.name) in taken):
        raise MasklabError(f"another {student.name} already has a key; tell them apart in the roster")
    return newcomers


def assign(
    bench: Simulator | ChipWhisperer,
    students: Sequence[Student],
    out: Path,
    window: str | None,
    count: int,
    add: bool,
    progress: Progress,
) -> list[Handout]:
    """With `add`, the homework in `out` gains the students whom it lacks, and any set that is not there.

    The keys are saved before the first set, so that no set is ever without its key.
    """
    image, handouts, file = bench.image, list[Handout](), out / "keys.csv"
    window, old = attack_window(image, window), read_keys(file) if add else {}
    new = {student: secrets.token_bytes(image.layout.key) for student in _newcomers(students, old)}
    keys = {s: key for s, key in old.items() if not (out / "students" / folder_name(s.name)).exists()} | new
    for student, key in keys.items():
        progress(len(handouts), len(keys))
        traces = capture.record(bench, n=count, key=key, window=window)
        if not handouts and add:
            _require_alike(traces, out)
            add_keys(file, new)
        elif not handouts:
            write_keys(create_empty(out) / file.name, new)
        path = save_traces(_Keyless(traces), out / "students" / folder_name(student.name)).path
        solved_at = _solved_at(open_traces(path), key, image.layout.shares)
        handouts.append(Handout(student.name, str(path), solved_at))
    return handouts
