"""The instructions that the scheduler adds to a stage: clears, moves, and what ARMv6-M needs besides."""

from dataclasses import replace

from .interface import InstructionSet, VirtualInstruction
from .tables import Part

DUMMY_LOAD = VirtualInstruction("reload", note="clear the load bus")
_THREE_ADDRESSES = {
    Part.CLEAR: VirtualInstruction("clear", rotation=1, note="clear"),
    Part.REWRITE: VirtualInstruction("rewrite", rotation=1, note="clear the write port too"),
    Part.DUMMY_LOAD: DUMMY_LOAD,
    Part.DUMMY_STORE: VirtualInstruction("spill", note="clear the store bus"),
    Part.EXIT_MOVE: VirtualInstruction("move", note="for the next stage"),
}
_TWO_ADDRESSES = {
    Part.CLEAR: VirtualInstruction("clear", note="clear"),
    Part.DUMMY_LOAD: VirtualInstruction("literal", note="clear the load bus"),
    Part.DUMMY_STORE: VirtualInstruction("spill", note="clear what the last store left"),
    Part.EXIT_MOVE: _THREE_ADDRESSES[Part.EXIT_MOVE],
    Part.CLEAR_SHIFTER: VirtualInstruction("rotate", rotation=1, note="clear the shifter"),
    Part.WIPE_REGISTER: VirtualInstruction("move", note="clear"),
    Part.COPY: VirtualInstruction("move"),
    Part.COMPLEMENT: VirtualInstruction("not"),
    Part.AND: VirtualInstruction("and"),
    Part.SMALL_NUMBER: VirtualInstruction("constant"),
    Part.LARGE_NUMBER: VirtualInstruction("literal"),
    Part.ADVANCE_BY_REGISTER: VirtualInstruction("advance", second=0),
    Part.HIGH_MOVE: VirtualInstruction("move"),
}


def extras_of(isa: InstructionSet, is_hardened: bool) -> dict[Part, VirtualInstruction]:
    """The instruction for each part that has a form of its own."""
    if not isa.two_address:
        return _THREE_ADDRESSES
    if is_hardened:  # it subtracts zero, as a move leaks more
        return _TWO_ADDRESSES | {Part.COPY: VirtualInstruction("advance", immediate=0)}
    return _TWO_ADDRESSES


def as_part_of(
    step: VirtualInstruction, part: Part, extra: VirtualInstruction, number: int
) -> VirtualInstruction:
    """An extra instruction, with the comment of the step that it serves. `number` is any that it loads."""
    extra = replace(extra, rounds=step.rounds, note=step.note)
    if part is Part.ADVANCE_BY_REGISTER:
        return replace(extra, immediate=step.immediate)
    if part in (Part.SMALL_NUMBER, Part.LARGE_NUMBER):
        return replace(extra, immediate=number)
    return extra
