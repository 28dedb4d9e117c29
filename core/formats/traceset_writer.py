"""Writing a trace set so that, whenever the process dies, `count` rows of every array are whole."""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from ..errors import MasklabError
from ..output_paths import require_empty
from ..traces.read_ahead import read_ahead
from ..traces.source import COLUMNS, Batch, Progress, TraceSource
from .npy import NpyWriter
from .traceset import FORMAT, TraceSet, describe_origins, read_meta

_LOCK, _DRAFT = "writer.lock", "meta.json.new"
_SYNC_SECONDS = 1.0


def check_folder(folder: str | os.PathLike[str], resume: bool) -> Path:
    """Refuse, before any work, a folder that a capture must not write to. Nothing is created."""
    path = Path(folder).expanduser()
    if not path.is_dir() or {entry.name for entry in path.iterdir()} - {_LOCK, _DRAFT}:
        if not (path / "meta.json").is_file():
            require_empty(path)
        elif not resume:
            raise MasklabError(
                f"the output folder {path} already holds data; choose a new or empty folder, "
                "or continue its capture with `resume=True`"
            )
    return path


def _require_space(folder: Path, first: Batch, count: int) -> None:
    needed = sum(array.nbytes for array in (first.traces, *first.columns().values())) // len(first) * count
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    free = shutil.disk_usage(nearest).free
    if needed > free:
        raise MasklabError(
            f"{count:,} traces need {needed / 1e9:,.1f} GB but the disk has {free / 1e9:,.1f} GB free; "
            "record fewer traces or a narrower window"
        )


def _meta_of(source: TraceSource) -> Mapping[str, Any]:
    gaps = source.gaps_when_stored()
    return {**source.meta, "gaps": gaps} if gaps else source.meta


class TraceSetWriter:
    """The one writer of a set. With `resume`, `earlier` is the meta.json of any rows that are there."""

    def __init__(self, folder: str | os.PathLike[str], resume: bool = False) -> None:
        self.path, self.count = check_folder(folder, resume), 0
        self.earlier: dict[str, Any] | None = None
        self._held, self._locked = ExitStack(), False
        self._files: dict[str, NpyWriter] = {}
        self._synced = time.monotonic()

    def __enter__(self) -> "TraceSetWriter":
        with ExitStack() as undo, self._writing():
            undo.push(self._held)
            if (self.path / "meta.json").exists():
                self._lock()
                meta = read_meta(self.path)
                self.earlier, self.count = meta, meta["count"]
            undo.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise MasklabError(f"cannot write to {self.path}: {error.strerror}") from None

    def _lock(self) -> None:
        """The system holds the lock, so it ends with the process, however that dies."""
        from filelock import FileLock, Timeout

        try:
            self._held.enter_context(FileLock(self.path / _LOCK, timeout=0))
        except Timeout:
            raise MasklabError(
                f"another capture is writing to {self.path}; wait for it, or stop it"
            ) from None
        self._locked = True

    def write(
        self,
        source: TraceSource,
        attachments: Mapping[str, bytes],
        jobs: int | None = None,
        progress: Progress | None = None,
        watch: Callable[[Batch], None] | None = None,
    ) -> TraceSet:
        """Append the source's traces from `count` on. Its `meta` is stored anew with each batch."""
        batches = read_ahead(source, jobs, self.count)
        if first := next(batches, None):
            _require_space(self.path, first, len(source) - self.count)
            with self._writing():
                self._begin(source, attachments)
            for batch in chain([first], batches):
                with self._writing():
                    self._append(batch, _meta_of(source), last=batch.start + len(batch) == len(source))
                if watch:
                    watch(batch)
                if progress:
                    progress(self.count, len(source))
        return TraceSet(self.path)

    def _begin(self, source: TraceSource, attachments: Mapping[str, bytes]) -> None:
        if not self._locked:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock()
            check_folder(self.path, resume=False)  # another writer may have come and gone
        if self.count:
            return
        self._commit(_meta_of(source), sync=False)
        for name in ("traces", *COLUMNS):
            (self.path / f"{name}.npy").unlink(missing_ok=True)
        if origins := describe_origins(source):
            attachments = {**attachments, "origins.json": json.dumps(origins, separators=(",", ":")).encode()}
        for name, content in attachments.items():
            (self.path / name).write_bytes(content)

    def _append(self, batch: Batch, meta: Mapping[str, Any], last: bool) -> None:
        arrays = {"traces": batch.traces, **batch.columns()}
        for name in [name for name in arrays if name not in self._files]:
            self._files[name] = NpyWriter(self.path / f"{name}.npy", arrays[name], self.count)
            self._held.callback(self._files[name].file.close)
        for name, rows in arrays.items():
            self._files[name].append(rows)
        sync = last or time.monotonic() - self._synced > _SYNC_SECONDS
        if sync:
            for writer in self._files.values():
                os.fsync(writer.file.fileno())
            self._synced = time.monotonic()
        self._commit(meta, sync, len(batch))

    def _commit(self, meta: Mapping[str, Any], sync: bool, added: int = 0) -> None:
        content = {"format": FORMAT, "count": self.count + added}
        content |= {name: value for name, value in meta.items() if name not in content}
        with (self.path / _DRAFT).open("w", encoding="utf-8") as file:
            file.write(json.dumps(content, indent=2) + "\n")
            if sync:
                file.flush()
                os.fsync(file.fileno())
        (self.path / _DRAFT).replace(self.path / "meta.json")
        self.count += added
