"""Constant-time checks: exact in the simulator, and dudect-style on the host or a board."""

from .api import check, matrix
from .results import DudectResult, MatrixResult, TimingFinding
from .timed.host_build import HEADER, Host

__all__ = ["HEADER", "DudectResult", "Host", "MatrixResult", "TimingFinding", "check", "matrix"]
