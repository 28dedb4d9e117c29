"""Recognising the loop in which firmware parks when it has nothing more to do, such as `while (1);`."""

from ...core.isa.instruction import DecodedInstruction, Kind, Trait
from .program import Program

#: The instructions that such a loop may hold beside its branch, and how many it may have in all.
_NOPS, _SLEEPS = ("nop", "c.nop"), ("wfi", "wfe")
_LONGEST_LOOP = 4
#: The condition of a branch that is always taken.
_ALWAYS = 14


def _always_jumps(decoded: DecodedInstruction) -> bool:
    """Whether it goes to a fixed address, and is no call."""
    is_direct = decoded.kind in (Kind.BRANCH, Kind.JUMP) and decoded.rn is None
    return is_direct and decoded.condition == _ALWAYS and Trait.LINK not in decoded.traits


def find_idle_loop(program: Program, start: int) -> int | None:
    """Where the code parks, if from `start` it always comes back to `start` and does nothing on the way.

    That is the instruction at which it sleeps, or else `start`.
    """
    address = parks_at = start
    for _ in range(_LONGEST_LOOP):
        if not program.code(address) or program.if_then_state(address):
            return None
        decoded, size = program.decode(address)
        if program.text(address) in _SLEEPS:
            parks_at = address
            address += size
        elif program.text(address) in _NOPS:
            address += size
        elif decoded and _always_jumps(decoded):
            address = decoded.immediate
        else:
            return None
        if address == start:
            return parks_at
    return None
