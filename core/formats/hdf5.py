"""HDF5 files: lascar's, eShard's ETS, ASCAD's, and any other whose datasets have telling names."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Array
from ..ciphers.aes import SBOX
from ..errors import MasklabError
from ..fileio.byte_range import reading, whole_file
from ..integers import ceil_div
from ..traces.stored import Stacked, Table
from .base import Contents, Format, RowsToWrite
from .column_names import COMMON_NAMES
from .traceset import embedded_meta

#: A compressed chunk is inflated whole, and again for each block of the rows that it spans.
MAX_CHUNK_BYTES, MAX_BAND_BYTES = 256 << 20, 1 << 30
MAX_DATASETS = 10_000
_ASCAD_GROUPS = ("Profiling_traces", "Attack_traces")
#: ASCAD's labels are of this byte of the state.
_ASCAD_BYTE = 2


def _fault(dataset: Any, transposed: bool) -> str | None:
    """Why a dataset cannot be read. The library would give zeros for data that are not there."""
    if dataset.is_virtual or dataset.external:
        return "keeps its data in other files; copy them into one with h5repack"
    if dataset.chunks:
        chunks = math.prod(ceil_div(n, chunk) for n, chunk in zip(dataset.shape, dataset.chunks, strict=True))
        whole = dataset.id.get_num_chunks() >= chunks
    else:
        whole = dataset.id.get_storage_size() >= math.prod(dataset.shape) * dataset.id.get_type().get_size()
    if not whole:
        return f"has the shape {dataset.shape}, but some or all of it was never written"
    if dataset.chunks and dataset.id.get_create_plist().get_nfilters():
        axis = -1 if transposed else 0
        item = dataset.dtype.itemsize
        band = dataset.nbytes * min(dataset.chunks[axis] / max(dataset.shape[axis], 1), 1)
        if math.prod(dataset.chunks) * item > MAX_CHUNK_BYTES or band > MAX_BAND_BYTES:
            return (
                f"is compressed in chunks of {dataset.chunks}. The limits are {MAX_CHUNK_BYTES >> 20} MB "
                f"for a chunk and {MAX_BAND_BYTES >> 20:,} MB for its rows; rechunk it with h5repack"
            )
    return None


class Dataset:
    """A dataset, or a field of its records. The file is open only during a read."""

    def __init__(self, path: Path, dataset: Any, field: str | None = None, transposed: bool = False) -> None:
        self._path = path.absolute()
        self._name = dataset.name
        self._field = field
        self._transposed = transposed
        self._title = f"{dataset.name} in {path}"
        self._fault = _fault(dataset, transposed)
        kind = dataset.dtype if field is None else dataset.dtype[field]
        shape = dataset.shape[::-1] if transposed else dataset.shape
        self.shape: tuple[int, ...] = shape + kind.shape
        self.dtype: np.dtype[Any] = np.dtype(kind.base.str)
        whole = self.shape[0] if transposed else 1
        self.block_rows: int = dataset.chunks[-1 if transposed else 0] if dataset.chunks else max(whole, 1)

    def __getitem__(self, rows: slice, /) -> Array:
        import h5py

        if self._fault:
            raise MasklabError(f"{self._title} {self._fault}")
        with reading(self._title, Exception), h5py.File(self._path, "r", rdcc_nbytes=0) as file:
            dataset = file[self._name] if self._field is None else file[self._name].fields(self._field)
            values = dataset[..., rows].T if self._transposed else dataset[rows]
            if values.shape != (len(range(*rows.indices(self.shape[0]))), *self.shape[1:]):
                raise MasklabError(f"{self._title} has changed since it was opened")
            return np.asarray(values).view(self.dtype)


def read_datasets(path: Path, matlab: bool = False) -> Contents:
    """Every dataset in the file. Links are not followed. MATLAB stores its arrays transposed."""
    import h5py

    contents = Contents({})

    def visit(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or not item.shape or not isinstance(name, str):
            return
        if matlab and (
            name[0] == "#" or item.attrs.get("MATLAB_class") == b"char" or "MATLAB_empty" in item.attrs
        ):
            return
        if len(contents.arrays) >= MAX_DATASETS:
            raise MasklabError(f"{path} has over {MAX_DATASETS:,} datasets; store the traces as rows of one")
        if item.dtype.names and not matlab:
            contents.arrays |= {f"{name}/{field}": Dataset(path, item, field) for field in item.dtype.names}
        else:
            contents.arrays[name] = Dataset(path, item, transposed=matlab)

    whole_file(path)
    with reading(path, Exception), h5py.File(path, "r") as file:
        file.visititems(visit)
        if "masklab" in file.attrs:
            contents.meta = embedded_meta(file.attrs["masklab"].decode("latin-1"), path)
    return contents


def _join_ascad(contents: Contents, path: Path) -> None:
    """Profiling traces and then attack traces, as one set."""
    parts = [
        {
            name.removeprefix(f"{group}/"): t
            for name, t in contents.arrays.items()
            if name.startswith(f"{group}/")
        }
        for group in _ASCAD_GROUPS
    ]
    parts = [part for part in parts if "traces" in part and part["traces"].shape[0]]
    if not parts:
        return
    counts = [part["traces"].shape[0] for part in parts]
    joined: dict[str, Table] = parts[0]
    if len(parts) > 1:
        forms = {(*part, *((t.shape[1:], t.dtype.kind) for t in part.values())) for part in parts}
        is_ragged = any(
            table.shape[0] != part["traces"].shape[0] for part in parts for table in part.values()
        )
        if len(forms) > 1 or is_ragged:
            raise MasklabError(f"the two groups of {path} do not match; name one, as in {path}:Attack_traces")
        joined = {
            name: Stacked([(part[name], part[name].shape[0]) for part in parts])
            for name, table in parts[0].items()
            if table.dtype.kind in "biuf"
        }
        contents.notes.append(
            f"{counts[0]:,} profiling traces are followed by {counts[1]:,} attack traces. "
            f"For one group, name {path.name}:Attack_traces."
        )
    others = {name: t for name, t in contents.arrays.items() if not name.startswith(_ASCAD_GROUPS)}
    contents.arrays = others | joined


def _read(path: Path, part: str | None) -> Contents:
    contents = read_datasets(path)
    if not (part or "").lstrip("/").startswith(_ASCAD_GROUPS):
        _join_ascad(contents, path)
    values = contents.arrays.get("values")
    if (
        not part
        and values is not None
        and len(values.shape) == 2
        and values.shape[1]
        and values.dtype.kind in "iu"
    ):
        contents.arrays.setdefault("inputs", contents.arrays.pop("values"))
        contents.notes.append("lascar's values have no field names, and are taken as the inputs.")
    return contents


def _has_labels(rows: RowsToWrite) -> bool:
    inputs, keys = rows.first.inputs, rows.first.keys
    sized = inputs is not None and keys is not None and inputs.shape[1] == 16 and keys.shape[1] in (16, 32)
    return sized and str(rows.meta.get("cipher") or "aes").startswith("aes")


def _write(rows: RowsToWrite, path: Path) -> list[str]:
    import h5py

    first, ascad = rows.first, rows.layout == "ascad"
    columns = {COMMON_NAMES.get(name, name): array for name, array in first.columns().items() if array.size}
    record = np.dtype([(name, array.dtype, array.shape[1:]) for name, array in columns.items()])
    traces, data = ("leakages", "values") if rows.layout == "lascar" else ("traces", "metadata")
    like: dict[str, Array] = {traces: first.traces}
    if rows.layout == "ets":
        like |= {f"{data}/{name}": array.reshape(len(array), -1) for name, array in columns.items()}
    else:
        like[data] = np.empty(0, record) if columns else np.empty((0, 0), np.uint8)
    if ascad and _has_labels(rows):
        like["labels"] = np.empty(0, np.uint8)
    with h5py.File(path, "x") as file:
        if rows.meta:
            file.attrs["masklab"] = np.bytes_(json.dumps(dict(rows.meta)))
        if rows.layout == "ets":
            file.create_group(data)
        groups = [file.create_group(name) for name in _ASCAD_GROUPS] if ascad else [file]
        for group, count in zip(groups, (rows.count, 0), strict=False):
            for name, array in like.items():
                group.create_dataset(name, (count, *array.shape[1:]), array.dtype)
        datasets = {name: groups[0][name] for name in like}
        for batch in rows.batches:
            records = np.empty(len(batch), record)
            arrays = {traces: batch.traces, data: records}
            for column, array in batch.columns().items():
                if (name := COMMON_NAMES.get(column, column)) in columns:
                    records[name], arrays[f"{data}/{name}"] = array, array.reshape(len(array), -1)
            if "labels" in like and batch.inputs is not None and batch.keys is not None:
                arrays["labels"] = SBOX[batch.inputs[:, _ASCAD_BYTE] ^ batch.keys[:, _ASCAD_BYTE]]
            for name, dataset in datasets.items():
                if dataset.size:
                    dataset[batch.start : batch.start + len(batch)] = arrays[name]
    if not ascad:
        return []
    labels = (
        f"The labels are the first AES S-box output of byte {_ASCAD_BYTE}, as in ASCAD."
        if "labels" in like
        else "There are no labels, which need the inputs and keys of AES."
    )
    return [f"All traces are in {_ASCAD_GROUPS[0]}, and {_ASCAD_GROUPS[1]} is empty. {labels}"]


HDF5 = Format("hdf5", (".h5", ".hdf5", ".hdf"), _read, _write, layouts=("lascar", "ets", "ascad"))
ETS = Format("hdf5", (".ets",), _read, _write, layouts=("ets",))
