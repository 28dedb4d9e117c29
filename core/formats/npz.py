"""NumPy's .npz files: a zip of .npy files, compressed or not."""

import json
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from ..arrays import Array
from ..fileio.byte_range import ByteRange
from ..fileio.zip_members import members
from .base import Contents, Format, RowsToWrite
from .column_names import role_of
from .npy import PickledArray
from .npy_sequence import read_arrays
from .traceset import embedded_meta

#: The record of the capture is the zip's comment, where NumPy does not meet it.
_MARK, _MAX_COMMENT = b"masklab ", 65_535


def read_members(files: Mapping[str, ByteRange], path: Path) -> Contents:
    contents, refusal = Contents({}), None
    for member, span in files.items():
        if (name := member.removesuffix(".npy")) != member:
            try:
                found = read_arrays(span, name)
                contents.arrays |= found.arrays
                contents.notes += found.notes
            except PickledArray as error:
                if role_of(name) == "traces":
                    raise
                contents.notes.append(f"Pickled, and so never loaded from {path.name}: {name}.")
                refusal = error
    if refusal and not contents.arrays:
        raise refusal
    return contents


def _read(path: Path, _: str | None) -> Contents:
    contents = read_members(members(path), path)
    with zipfile.ZipFile(path) as archive:
        if archive.comment.startswith(_MARK):
            contents.meta = embedded_meta(archive.comment.removeprefix(_MARK).decode("latin-1"), path)
    return contents


def _begin(archive: zipfile.ZipFile, name: str, like: Array, count: int) -> IO[bytes]:
    member = archive.open(f"{name}.npy", "w", force_zip64=True)
    header = {"descr": like.dtype.str, "fortran_order": False, "shape": (count, *like.shape[1:])}
    npy_format.write_array_header_1_0(member, header)
    return member


def _write(rows: RowsToWrite, path: Path) -> list[str]:
    """A zip takes one member at a time, so the columns wait in scratch files."""
    columns, comment = rows.first.columns(), _MARK + json.dumps(dict(rows.meta)).encode()
    with zipfile.ZipFile(path, "x") as archive, ExitStack() as stack:
        waiting = {name: stack.enter_context(TemporaryFile(dir=path.parent)) for name in columns}
        with _begin(archive, "traces", rows.first.traces, rows.count) as member:
            for batch in rows.batches:
                member.write(np.ascontiguousarray(batch.traces).tobytes())
                for name, array in batch.columns().items():
                    waiting[name].write(array.tobytes())
        for name, file in waiting.items():
            file.seek(0)
            with _begin(archive, name, columns[name], rows.count) as member:
                copyfileobj(file, member)
        if len(comment) > _MAX_COMMENT:
            return ["The record of the capture is too long for a .npz file, and is left out."]
        archive.comment = comment if rows.meta else b""
    return []


NPZ = Format("npz", (".npz",), _read, _write)
