"""Constant-time checks: exact in the simulator, and dudect-style on the host or a board."""

from .entry import check, matrix
from .host import HEADER, Host
from .results import DudectResult, MatrixResult, TimingFinding

__all__ = ["HEADER", "DudectResult", "Host", "MatrixResult", "TimingFinding", "check", "matrix"]
