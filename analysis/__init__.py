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
from .health.faults import Fault
from .passes.lascar_bridge import to_lascar
from .preprocessing import align, crop, decimate
from .results import CpaResult, DisclosureResult, SnrResult, TvlaResult

__all__ = [
    "BivariateResult",
    "BivariateTTest",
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
    "cpa",
    "crop",
    "decimate",
    "disclosure",
    "key_rank",
    "likeliest_keys",
    "snr",
    "template",
    "to_lascar",
    "tvla",
]
