"""One operation of a firmware, as the simulated board hands it to the verifier."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..arguments import Signature
from ..leakage.effects import Effect
from ..leakage.model import LeakageModel
from .device import SymbolicDevice

#: The most instructions of one call that are followed one by one.
MAX_STEPS = 300_000
#: The error of any check that would otherwise pass for having nothing to look at.
EMPTY_WINDOW = (
    "the window is empty: nothing runs between MASKLAB_BEGIN and MASKLAB_END, "
    "or the measured call does not reach the window's function"
)


@dataclass(frozen=True, eq=False)
class Execution:
    """One operation of a firmware, ready for `masking.verify`. `capture.single_step` makes it.

    Attributes:
        title: The firmware's name.
        window: The part of the call to check.
        model: The name of the simulator's leakage model.
        rules: The name of the simulator's operand rules, or `all`.
        checked_rules: The names of the operand rules that this stands for.
        effects: The model's effects on this processor.
        chip: The fitted model by which leaks are rated.
        device: The firmware after its start-up.
        signature: The arguments. The inputs among them are the device's `buffers`.
        random: The addresses of the random bytes.
        round_after: Gives the round after so many round marks, or 0 between rounds.
        is_too_long: Whether the first call runs more than `MAX_STEPS` instructions.
        is_layout_unchecked: Whether it is a described function with no `reference`.
    """

    title: str
    window: str
    model: str
    rules: str
    checked_rules: tuple[str, ...] = field(repr=False)
    effects: tuple[Effect, ...] = field(repr=False)
    chip: LeakageModel = field(repr=False)
    device: SymbolicDevice = field(repr=False)
    signature: Signature = field(repr=False)
    random: range = field(repr=False)
    round_after: Callable[[int], int] = field(repr=False)
    is_too_long: bool = False
    is_layout_unchecked: bool = False
