"""Real values of the public arguments, for a counterexample."""

from dataclasses import replace

import numpy as np

from ....core.arguments import Public
from ....core.shares import draw_from
from ....core.symbolic.device import SymbolicDevice
from ....core.symbolic.solving import Model
from ....core.symbolic.words import Variable
from .paths import CallPath


def with_example(device: SymbolicDevice, path: CallPath, model: Model, seed: int = 0) -> CallPath:
    """The path with `model`, in which each public argument that has a `draw` comes from that.

    A model may give such an argument any value. If the drawn one does not take the path, the path is no
    longer known to be real.
    """
    drawn: dict[Variable, int] = {}
    for buffer in device.buffers:
        if isinstance(buffer.argument, Public) and buffer.is_loose:
            (value,) = buffer.argument.random_values(draw_from(np.random.default_rng(seed)), 1)
            drawn |= {
                Variable(buffer.name, path.call.memory.call, at): int(byte) for at, byte in enumerate(value)
            }
    if not drawn and model is path.state.model:
        return path
    state = path.state.copy()
    state.model = model.changed(drawn)
    return replace(path, state=state)
