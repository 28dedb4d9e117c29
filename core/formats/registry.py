"""The formats other than masklab's own trace sets. A new one is a file beside this, and an entry here."""

from pathlib import Path

from .base import Format
from .csv_traces import CSV
from .cwp import CWP, CWP_ZIP
from .hdf5 import ETS, HDF5
from .matlab import MATLAB
from .npy_sequence import NPY
from .npz import NPZ
from .scopes import SCOPE
from .trs import TRS
from .zarr_project import ZARR

FORMATS = (CWP, CWP_ZIP, TRS, HDF5, ETS, NPY, NPZ, ZARR, MATLAB, CSV, SCOPE)


def by_suffix(path: Path) -> Format | None:
    return next((entry for entry in FORMATS if path.suffix.lower() in entry.suffixes), None)


def recognise(path: Path) -> Format | None:
    """The format of a file or folder that exists."""
    claimed = next((entry for entry in FORMATS if entry.claims and entry.claims(path)), None)
    return claimed or (None if path.is_dir() else by_suffix(path))


def suffixes(written: bool = False) -> str:
    return ", ".join(suffix for entry in FORMATS if entry.write or not written for suffix in entry.suffixes)
