"""Making traces: the benches that run firmware, the input plans, and recording.

A bench is a `Simulator` or a `ChipWhisperer`. `record` and `campaign` capture traces on either.
"""

from .bench import RunResult
from .cost.cycles import costs
from .cost.result import Cost
from .fitting.api import fit
from .fitting.board import fit_board
from .fitting.result import FitResult
from .hardware.bench import ChipWhisperer
from .hardware.simulated_scope import SimulatedScope
from .recording import campaign, record, replay
from .simulator.bench import Simulator
from .stepping import single_step
from .twin.located import locate

__all__ = [
    "ChipWhisperer",
    "Cost",
    "FitResult",
    "RunResult",
    "SimulatedScope",
    "Simulator",
    "campaign",
    "costs",
    "fit",
    "fit_board",
    "locate",
    "record",
    "replay",
    "single_step",
]
