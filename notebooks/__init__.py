"""The assessment notebooks and the masking course: their checks, sample code, plots and diagrams."""

from . import diagrams, plots
from .benches import open_bench
from .checks import EXERCISES, check
from .checks.base import Mark
from .handout import copy_labs
from .material import sample
from .tag_oracle import TagOracle

__all__ = [
    "EXERCISES",
    "Mark",
    "TagOracle",
    "check",
    "copy_labs",
    "diagrams",
    "open_bench",
    "plots",
    "sample",
]
