"""Benches, input plans and recording."""

from .recording import campaign, record
from .scope import SimulatedScope
from .simulator import RunResult, Simulator

__all__ = ["RunResult", "SimulatedScope", "Simulator", "campaign", "record"]
