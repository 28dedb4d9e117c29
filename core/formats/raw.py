"""Raw binary: samples with nothing to say what they are, so the user states their type and number."""

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import MasklabError
from ..fileio.byte_range import whole_file
from ..fileio.strided import Strided
from ..parsing import choose
from .base import Contents

_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "float32", "float64")
#: Files that start so have a header, whose bytes would pass for samples.
_HEADERS = (b"\x93NUMPY", b"\x89HDF", b"PK\x03\x04", b"MATLAB ", b"<?xml")


def sample_type(name: str) -> np.dtype[Any]:
    """Such as `int16`, which is little-endian, or `int16be`."""
    chosen = choose(name, [*_TYPES, *(f"{kind}be" for kind in _TYPES[2:])], "type of sample")
    return np.dtype(chosen.removesuffix("be")).newbyteorder(">" if chosen.endswith("be") else "<")


def read_raw(path: Path, dtype: np.dtype[Any], samples: int | None, header_bytes: int) -> Contents:
    """Traces of so many `samples`, back to back after the header. By default the file is one trace."""
    span = whole_file(path)
    if not header_bytes and span.head(8).startswith(_HEADERS):
        raise MasklabError(f"{path} is no raw binary file, since it has a header; leave out `dtype=`")
    size = span.size - header_bytes
    if size < dtype.itemsize:
        raise MasklabError(f"{path} holds no samples: it has only {span.size:,} bytes")
    samples = samples or size // dtype.itemsize
    count, left = divmod(size, samples * dtype.itemsize)
    if left:
        raise MasklabError(
            f"{path} is truncated, or has another layout: {count:,} traces of {samples:,} {dtype.name} "
            f"samples leave {left:,} bytes over. Check `dtype=`, `trace_samples=` and `header_bytes=`"
        )
    return Contents({"": Strided(span, header_bytes, (count, samples), dtype)})
