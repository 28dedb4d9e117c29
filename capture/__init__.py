"""Benches, input plans and recording."""

from .costs import Cost, costs
from .recording import campaign, record
from .scope import SimulatedScope
from .simulator import RunResult, Simulator
from .stepping import single_step

__all__ = ["Cost", "RunResult", "SimulatedScope", "Simulator", "campaign", "costs", "record", "single_step"]
