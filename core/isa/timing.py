"""The stalls of a processor or of one chip. docs/simulator.md says where the figures come from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Timing:
    """The cycles that instructions take beyond their own. The engine's `Timing` has the same fields."""

    taken_branch: int
    #: Added to that, if the target is in a register, and if it is loaded from memory.
    register_branch: int = 0
    loaded_branch: int = 0
    #: Added when a branch lands on a 32-bit instruction that straddles two words.
    unaligned_target: int = 0
    #: A single load straight after a single load or store saves this, unless that one had a writeback or
    #: loaded this one's address register.
    overlap: int = 0
    #: Added when the data-processing instruction just before set an address register.
    interlock: int = 0
    #: Added when the instruction just before loaded an operand, and twice if that was less than a word.
    load_use: int = 0
    #: Added to a load, unless it follows straight behind another, and to a load of a literal.
    first_load: int = 0
    literal: int = 0
    #: Whether transfers overlap as on the Cortex-M4's bus, in place of `overlap`. Each word then takes one
    #: cycle, for its address. The next instruction waits for a load's data, unless it is a single transfer
    #: that does not need them for its address. A store with a register offset takes one more.
    is_pipelined: bool = False
