"""Leakage tests, key recovery and preprocessing, on any `TraceSource`."""

from .attacks.disclosure import disclosure
from .attacks.entry import cpa, template
from .bivariate import BivariateResult, BivariateTTest
from .chi_squared import ChiSquared, ChiSquaredResult
from .correlation import Correlation
from .detection.entry import snr, tvla
from .findings import Finding
from .health.faults import Fault
from .intermediates import Intermediate
from .lascar_bridge import to_lascar
from .preprocessing import align, crop, decimate
from .ranks import KeyRank, key_rank, likeliest_keys
from .results import CpaResult, DisclosureResult, SnrResult, TvlaResult
from .signal_to_noise import Snr
from .ttest import TTest, TTestResult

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
