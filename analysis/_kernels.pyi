"""Sums over traces. The C sources are in kernels/, where sums.h gives the layouts."""

from ..core.arrays import Array

BEST_PATH: int
CLASS_TILE: int

def add_power_sums(
    totals: Array, powers: int, traces: Array, cells: Array, path: int, lengths: Array = ..., /
) -> None:
    """With int64 `lengths`, each trace must be contiguous. Without, each sample's column must be."""

def add_class_sums(sums: Array, tile: Array, values: Array, path: int, /) -> None:
    """Add float32 rows [trace, CLASS_TILE] to sums [box, class, CLASS_TILE], by uint8 values [trace, box]."""

def walsh(tile: Array, path: int, /) -> None:
    """Transform float32 [class, CLASS_TILE] along its first axis, in place."""
