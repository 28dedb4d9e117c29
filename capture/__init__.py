"""Making traces: the benches that run firmware, the input plans, and recording.

A bench is a `Simulator` or a `ChipWhisperer`. `record` and `campaign` capture traces on either.
"""

from .bench import RunResult
from .cost.cycles import costs
from .cost.result import Cost
from .hardware.bench import ChipWhisperer
from .hardware.simulated_scope import SimulatedScope
from .recording import campaign, record
from .simulator.bench import Simulator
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
