"""What the first pulse of external firmware's trigger leaves out, which is all that a trace holds."""

import numpy as np

from ...core.integers import round_up
from ...core.leakage.effects import Effect
from .._engine import LANE_STEP
from ..engine.serial_session import SerialSession
from ..inputs.schedule import Schedule

_TRIAL_CALLS = 32
#: A pulse of up to so many cycles is checked for holding any work on the data.
_GLANCED_CYCLES = 2000


def trigger_gaps(schedule: Schedule, effects: tuple[Effect, ...], rules: str | None = None) -> list[str]:
    """The gaps that some simulated calls show. The first after the reset is left out, as in a capture."""
    session = SerialSession(schedule.image, rules, schedule.plan.seed)
    pulses = session.call(schedule.operation, schedule.draw(0, 1 + _TRIAL_CALLS, warm_up=True).calls)[0]
    if session.most_pulses > 1:
        return [
            f"the command raises the trigger {session.most_pulses:,} times, and a trace has only the "
            "first pulse; keep the trigger high over all that is to be tested"
        ]
    runner = session.replay(pulses[1:], round_up(_TRIAL_CALLS, LANE_STEP))
    samples, lengths = runner.record(effects, _GLANCED_CYCLES, by_effect=True)
    cycles = int(lengths.max())
    if (
        cycles <= _GLANCED_CYCLES
        and not np.ptp(samples[: cycles * len(effects), :_TRIAL_CALLS], axis=1).any()
    ):
        return ["nothing inside the trigger depends on the data; raise it around the code to be tested"]
    return []
