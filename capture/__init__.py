"""Benches, input plans and recording."""

from .bench import RunResult
from .cost_result import Cost
from .costs import costs
from .hardware import ChipWhisperer
from .recording import campaign, record
from .scope import SimulatedScope
from .simulator import Simulator
from .stepping import single_step

__all__ = [
    "ChipWhisperer",
    "Cost",
    "RunResult",
    "SimulatedScope",
    "Simulator",
    "campaign",
    "costs",
    "record",
    "single_step",
]
