"""The SIMD level: which vector instructions the C extensions use. Every level gives the same traces."""

import os
import platform

from .errors import MasklabError
from .parsing import choose

#: The SIMD levels, lowest first.
PATHS = (
    ("portable", "neon")
    if platform.machine().lower() in ("aarch64", "arm64")
    else ("portable", "avx2", "avx512")
)


def vector_path(best: int) -> int:
    """The SIMD level to use, as an index of `PATHS`: `best`, unless MASKLAB_VECTOR_PATH names a lower one."""
    name = os.environ.get("MASKLAB_VECTOR_PATH")
    if not name:
        return best
    index = PATHS.index(choose(name, PATHS, "MASKLAB_VECTOR_PATH"))
    if index > best:
        raise MasklabError(f"MASKLAB_VECTOR_PATH is {name}, but this processor's best path is {PATHS[best]}")
    return index
