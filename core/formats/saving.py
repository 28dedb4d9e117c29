"""Saving any source in any format. The result appears under its name only when it is whole."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from ..activity import activity
from ..errors import MasklabError
from ..parsing import choose, parse_samples
from ..text import printable
from ..traces.metadata import resampled
from ..traces.source import Batch, Origin, Progress, TraceSource, View
from .base import Format, RowsToWrite
from .registry import by_suffix, suffixes
from .traceset import TraceSet
from .traceset_writer import TraceSetWriter


@dataclass(frozen=True)
class Saved:
    """What was written. `dropped` lists the columns that the format cannot hold, and `notes` says so."""

    path: Path
    format: str
    layout: str | None
    traces: int
    samples: int
    columns: tuple[str, ...]
    dropped: tuple[str, ...]
    notes: tuple[str, ...]


def _alike(batches: Iterator[Batch], row: int, stop: int) -> Iterator[Batch]:
    """Headers are written from the first batch and the count, so the source must keep to both."""
    first = None
    for batch in filter(len, batches):
        form = {
            name: (a.dtype, a.shape[1:]) for name, a in {"traces": batch.traces, **batch.columns()}.items()
        }
        first = first or form
        if form != first:
            raise MasklabError(f"the traces from row {row:,} on differ in type or size from those before")
        yield replace(batch, start=row)
        row += len(batch)
    if row != stop:
        raise MasklabError(f"the source gave {row:,} of its {stop:,} traces")


class _Window(View):
    """A range of another source's samples."""

    def __init__(self, source: TraceSource, samples: range) -> None:
        super().__init__(source)
        self._range, self.samples = samples, len(samples)
        if len(samples) < source.samples:
            note = f"Cut to samples {samples.start}:{samples.stop} of {source.samples:,}."
            self.meta = {
                **resampled(source.meta, samples.start),
                "notes": [*(source.meta.get("notes") or ()), note],
            }

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        first, end = self._range.start, self._range.stop
        for batch in _alike(self._source.batches(start, stop), start, stop):
            lengths = None if batch.lengths is None else (batch.lengths - first).clip(0)
            yield replace(batch, traces=batch.traces[:, first:end], lengths=lengths)

    def explain(self, sample: int) -> Origin | None:
        return self._source.explain(self._range.start + sample)

    def round_starts(self) -> list[tuple[int, int]]:
        starts = [(sample - self._range.start, number) for sample, number in self._source.round_starts()]
        running = [(0, number) for sample, number in starts if sample <= 0][-1:]
        return running + [start for start in starts if 0 < start[0] < self.samples]


def _refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise MasklabError(f"{path} already exists, and nothing is ever overwritten; choose a new name")


def _outputs(path: Path, entry: Format | None) -> list[Path]:
    """The file that users name comes last."""
    return [*(path.with_name(path.stem + ending) for ending in (entry.beside if entry else ())), path]


def check_output(out: str | os.PathLike[str], layout: str | None) -> tuple[Path, Format | None, str | None]:
    """Refuse, before any work, what cannot be written. A trace set has no entry in the catalogue."""
    path = Path(out).expanduser()
    folder = not path.suffix or os.fspath(out).endswith(("/", os.sep))
    entry = None if folder else by_suffix(path)
    if not folder and not (entry and entry.write):
        raise MasklabError(
            f"cannot write {path.suffix} files; choose from {suffixes(written=True)}, "
            "or for a trace set a name that has no suffix or ends in /"
        )
    layouts = entry.layouts if entry else ()
    if layout is not None and not layouts:
        raise MasklabError(f"`layout=` does not apply: it is for HDF5, and {path} is no .h5 file")
    for each in reversed(_outputs(path, entry)):
        _refuse_existing(each)
    if layouts:
        layout = layouts[0] if layout is None else choose(layout, layouts, "layout")
    return path, entry, layout


def _require_space(folder: Path, first: Batch, count: int) -> None:
    needed = sum(array.nbytes for array in (first.traces, *first.columns().values())) // len(first) * count
    if needed > (free := shutil.disk_usage(folder).free):
        raise MasklabError(
            f"{count:,} traces need {needed / 1e9:,.1f} GB but the disk has {free / 1e9:,.1f} GB free"
        )


def _reported(batches: Iterator[Batch], count: int, progress: Progress | None) -> Iterator[Batch]:
    for batch in batches:
        yield batch
        if progress:
            progress(batch.start + len(batch), count)


def _publish(draft: Path, path: Path) -> None:
    """Unlike renaming, linking fails if the name has been taken meanwhile."""
    for each in [draft] if draft.is_file() else filter(Path.is_file, draft.rglob("*")):
        with each.open("r+b") as file:
            os.fsync(file.fileno())
    try:
        os.link(draft, path)
    except OSError:  # or it is a folder, or the file system has no links
        _refuse_existing(path)
        draft.rename(path)


def _attachments(source: TraceSource | None) -> dict[str, bytes]:
    """The firmware of the trace set that a source is, or is a view of."""
    while source is not None and not isinstance(source, TraceSet):
        source = getattr(source, "_source", None)
    elf = source.path / "firmware.elf" if source else None
    return {elf.name: elf.read_bytes()} if elf and elf.exists() else {}


def _write_file(
    source: TraceSource, entry: Format, draft: Path, layout: str | None, progress: Progress | None
) -> tuple[Batch, list[str]]:
    assert entry.write
    batches = source.batches()
    first = next(batches)
    _require_space(draft.parent, first, len(source))
    # Only a trace set holds a described function's arguments.
    meta = {
        name: value for name, value in source.meta.items() if name not in ("format", "count", "arguments")
    }
    batches = (replace(batch, arguments={}) for batch in chain([first], batches))
    rows = RowsToWrite(
        len(source), replace(first, arguments={}), _reported(batches, len(source), progress), meta, layout
    )
    notes = entry.write(rows, draft)
    if not entry.holds_meta and set(meta) - {"notes"}:
        notes.append(
            f"A {draft.suffix} file cannot hold the record of the capture, such as its cipher and scale."
        )
    if source.explain(0):
        notes.append("Only a trace set can hold the instruction behind each sample.")
    return first, notes


def save_traces(
    source: TraceSource,
    path: str | os.PathLike[str],
    layout: str | None = None,
    *,
    samples: str | slice | None = None,
    progress: Progress | None = None,
) -> Saved:
    """Write traces to a new file, or to a new trace set.

    Args:
        source: The traces.
        path: Its suffix chooses the format. With none, or a final `/`, it is a trace set's folder.
        layout: For HDF5: `lascar`, `ets` or `ascad`.
        samples: The range of samples to keep, such as `"100:2000"`.
        progress: Called with the number of traces written, and their total.

    Returns:
        What was written, and what the format could not hold.

    Raises:
        MasklabError: If the path exists, the format cannot be written, or the disk lacks room.
    """
    if not isinstance(source, TraceSource):
        raise MasklabError(
            f"expected traces from capture.record or core.open_traces, not {type(source).__name__}"
        )
    if source.effects or not len(source):
        raise MasklabError("there is nothing to save: the source is empty, or holds each effect alone")
    out, entry, layout = check_output(path, layout)
    window = _Window(source, parse_samples(samples, source.samples))
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with (
            TemporaryDirectory(".partial", "masklab-", out.parent) as scratch,
            activity(f"Writing {printable(str(out))}"),
        ):
            draft = Path(scratch, out.name)
            if entry:
                first, notes = _write_file(window, entry, draft, layout, progress)
            else:
                with TraceSetWriter(draft) as writer:
                    written = writer.write(window, _attachments(source), jobs=1, progress=progress)
                    first = written.read(0, 1)
                    notes = []
            check_output(path, layout)
            for each in _outputs(out, entry):
                _publish(Path(scratch, each.name), each)
    except OSError as error:
        raise MasklabError(
            f"cannot write {out}: {os.strerror(error.errno) if error.errno else error}"
        ) from None
    held = tuple(name for name in first.columns() if not entry or name in entry.holds)
    if dropped := tuple(name for name in first.columns() if name not in held):
        able = "A trace set" if first.arguments else "A trace set or .npz"
        notes.insert(0, f"A {out.suffix} file cannot hold the {', '.join(dropped)}. {able} can.")
    name = entry.name if entry else "trace-set"
    return Saved(
        path=out,
        format=name,
        layout=layout,
        traces=len(source),
        samples=window.samples,
        columns=held,
        dropped=dropped,
        notes=tuple(notes),
    )
