"""Leakage tests and key recovery, on any `TraceSource`."""

from .attacks.search import cpa
from .findings import Finding
from .leakage_test import tvla
from .results import CpaResult, TvlaResult
from .ttest import TTest, TTestResult

__all__ = ["CpaResult", "Finding", "TTest", "TTestResult", "TvlaResult", "cpa", "tvla"]
