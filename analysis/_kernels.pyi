"""Sums over traces. The C sources are in kernels/, where sums.h gives the layouts."""

from ..core.arrays import Array

BEST_PATH: int
CLASS_TILE: int
DIGIT: int
MAX_WATCHED: int
ROW_PAIRS: int
TERM_STEP: int

def add_power_sums(
    totals: Array, powers: int, traces: Array, cells: Array, path: int, lengths: Array = ..., /
) -> None:
    """With int64 `lengths`, each trace must be contiguous. Without, each sample's column must be."""

def add_class_sums(
    sums: Array, squares: Array, pivot: Array, traces: Array, values: Array, path: int, /
) -> None:
    """Add contiguous traces to sums [tile, box, class, CLASS_TILE], by uint16 values [trace, box]."""

def standardise(to: Array, sums: Array, counts: Array, moments: Array, path: int, /) -> None:
    """Set float32 `to` to (sums - counts * moments[0]) * moments[1], for a tile of int32 or float64 sums."""

def add_tallies(totals: Array, tallies: Array, counts: Array, /) -> None:
    """Add uint32 sums and sums of squares [column, cell, 2], of so many traces [cell, column], at order 1."""

def walsh(tiles: Array, classes: int, path: int, /) -> None:
    """Transform float32 [..., class, CLASS_TILE] along the classes, in place."""

def add_products(gram: Array, terms: Array, traces: Array, path: int, /) -> None:
    """Add the products of small int16 traces' terms to float64 `gram`. Only AVX-512 has it."""

def take_vitals(
    signs: Array,
    fingerprints: Array,
    suspect: Array,
    traces: Array,
    bounds: Array,
    columns: Array,
    centres: Array,
    weights: Array,
    limits: tuple[float, float, float],
    path: int,
    /,
) -> None:
    """Fill float32 `signs` [level or energy, trace] and the next two, as health/baseline.py explains."""
