"""The arrays that the search in C works on. ../src/block.h has the same fields, and says what they mean."""

from enum import IntEnum, IntFlag
from typing import NamedTuple

import numpy as np

from ..isa.encoding import P

NONE = -1
LATCHES = 128
#: The role of a stack slot, which follows those of the registers.
SLOT = P + 1
ROLE_COUNT = 6
STALE_REGISTER, STALE_VALUE, STORED_REGISTER, LAST_TIMING, LAST_ORIGIN = range(56, 61)
#: The word that a store is about to replace, and any share that is left below the stack pointer.
OLD_MEMORY, STALE_STACK = 61, 62
FIRST_HIDDEN_LATCH = 63
CLEARED, FIRST_OWN_VALUE, MAX_VALUES = 0, 1 + LATCHES, 16384
CYCLE = 1000


def on_entry(latch: int) -> int:
    """The value that a latch holds as a block begins."""
    return 1 + latch


class Source(IntEnum):
    LATCH = 0
    PORT = 1
    OWN = 2
    RESULT = 3
    VALUE = 4
    NUMBER = 5


class Action(IntFlag):
    SHOWS = 1
    HOLDS = 2
    SIGN = 4
    ZERO = 8
    CROSSES = 16
    WIPES = 32
    IF_STORED = 64
    AFTER_EXIT = 128


class FormTrait(IntFlag):
    COMMUTES = 1
    IS_XOR = 2
    IS_COPY = 4
    TRANSFERS = 8
    LOADS_ONE = 16
    OVERLAPS = 32
    COMPUTES = 64
    IS_PAID = 128


class Step(IntFlag):
    """What follows the annealing: clears go in for any leak, and those that are not needed come out."""

    NONE = 0
    INSERT = 1
    DROP = 2


class Focus(IntEnum):
    LEAKS = 0
    CLEARS = 1
    CHANGES = 2


class Event(NamedTuple):
    source: int
    argument: int
    action: int
    latch: int
    effect: int = 0


class Meeting(NamedTuple):
    without: int
    position: int
    writer: int
    effect: int
    latch: int
    old: int
    fresh: int
    leaks: int


class Schedule(NamedTuple):
    width: int
    moves: int
    hottest: int
    coldest: int
    first_leak_price: int
    last_leak_price: int
    may_regroup: int = True
    focus: int = Focus.CLEARS


def _fields(names: str) -> list[tuple[str, type]]:
    return [(name, np.int32) for name in names.split()]


FORM = np.dtype(
    [
        *_fields("first_event events cycles traits roles_read roles_written tied_to_d slot"),
        ("allowed", np.uint64, ROLE_COUNT),
        ("written", np.uint64),
    ]
)
INSTRUCTION = np.dtype(
    [
        *_fields("origin first_form forms form result own first_need needs doubted"),
        ("at", np.int32, ROLE_COUNT),
        ("need", np.int32, ROLE_COUNT),
    ]
)
#: A count, and then up to eight values.
SUM_FIELDS = 9
