"""Recognising the loop in which firmware parks when it has nothing more to do, such as `while (1);`."""

from ...core.isa.instruction import Kind, Trait
from .program import Program

#: The instructions that such a loop may hold beside its branch, and how many it may have in all.
_DOING_NOTHING = ("nop", "c.nop", "wfi", "wfe")
_LONGEST_LOOP = 4
#: The condition of a branch that is always taken.
_ALWAYS = 14


def is_idle_loop(program: Program, start: int) -> bool:
    """Whether the code at `start` comes back to it, whatever the state, and does nothing on the way."""
    address = start
    for _ in range(_LONGEST_LOOP):
        if not program.code(address) or program.if_then_state(address):
            return False
        decoded, size = program.decode(address)
        if program.text(address) in _DOING_NOTHING:
            address += size
        elif (
            decoded
            and decoded.kind in (Kind.BRANCH, Kind.JUMP)
            and decoded.condition == _ALWAYS
            and decoded.rn is None
            and Trait.LINK not in decoded.traits
        ):
            address = decoded.immediate
        else:
            return False
        if address == start:
            return True
    return False
