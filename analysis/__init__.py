"""Leakage tests, key recovery and preprocessing, on any `TraceSource`."""

from .accumulators.bivariate import BivariateResult, BivariateTTest
from .accumulators.chi_squared import ChiSquared, ChiSquaredResult
from .accumulators.correlation import Correlation
from .accumulators.snr import Snr
from .accumulators.ttest import TTest, TTestResult
from .attacks.api import cpa, template
from .attacks.disclosure import disclosure
from .attacks.ranks import KeyRank, key_rank, likeliest_keys
from .detection.api import snr, tvla
from .detection.intermediates import Intermediate
from .findings import Finding
from .guesses import Cell
from .health.faults import Fault
from .passes.lascar_bridge import to_lascar
from .preprocessing.alignment import align
from .preprocessing.clock import resample_to_clock
from .preprocessing.decimation import crop, decimate
from .preprocessing.elastic import align_elastically
from .preprocessing.filters import band_filter, remove_offset
from .results import CpaResult, DisclosureResult, SnrResult, TvlaResult

__all__ = [
    "BivariateResult",
    "BivariateTTest",
    "Cell",
    "ChiSquared",
    "ChiSquaredResult",
    "Correlation",
    "CpaResult",
    "DisclosureResult",
    "Fault",
    "Finding",
    "Intermediate",
    "KeyRank",
    "Snr",
    "SnrResult",
    "TTest",
    "TTestResult",
    "TvlaResult",
    "align",
    "align_elastically",
    "band_filter",
    "cpa",
    "crop",
    "decimate",
    "disclosure",
    "key_rank",
    "likeliest_keys",
    "remove_offset",
    "resample_to_clock",
    "snr",
    "template",
    "to_lascar",
    "tvla",
]
