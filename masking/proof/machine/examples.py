"""Real values of the public arguments, for a counterexample."""

from dataclasses import replace

from ....core.arguments import Public
from ....core.symbolic.device import SymbolicDevice
from ....core.symbolic.inputs import drawn_bytes
from ....core.symbolic.solving import Model
from .paths import CallPath


def with_example(device: SymbolicDevice, path: CallPath, model: Model, seed: int = 0) -> CallPath:
    """The path with `model`, in which each public argument that has a `draw` comes from that.

    A model may give such an argument any value. If the drawn one does not take the path, the path is no
    longer known to be real.
    """
    publics = (buffer for buffer in device.buffers if isinstance(buffer.argument, Public))
    drawn = drawn_bytes(publics, path.call.memory.call, seed)
    if not drawn and model is path.state.model:
        return path
    state = path.state.copy()
    state.model = model.changed(drawn)
    return replace(path, state=state)
