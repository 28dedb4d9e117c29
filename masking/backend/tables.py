"""The arrays that the scheduler's search works on. src/schedule.h has the same fields, and explains them."""

from enum import IntEnum, IntFlag, auto
from typing import NamedTuple

NONE = -1
MOST_RULES = 4
RESULT_LATCH, SHIFTER_LATCH, CARRY_LATCH, FIRST_OTHER_LATCH = range(2 * MOST_RULES, 2 * MOST_RULES + 4)
#: A set of steps holds those that lie within so many of a given one.
MASK_BITS = 64


class Source(IntEnum):
    KEEP = 0
    PUBLIC = auto()
    FIRST = auto()
    SECOND = auto()
    OLD = auto()
    NEW = auto()
    SHIFTED = auto()
    CARRY = auto()
    #: Add an `Operand` to it.
    READ = auto()


class Action(IntFlag):
    SHOWS = auto()
    HOLDS = auto()
    IF_WRITTEN = auto()
    SETS_ZERO_FLAG = auto()


class Cure(IntFlag):
    DATA_PATH = auto()
    LOAD_BUS = auto()
    STORE_BUS = auto()
    READ_PORTS = auto()
    WRITE_PORT = auto()
    STORE_STATE = auto()
    MOVE_STATE = auto()


class Trait(IntFlag):
    LOADS = auto()
    STORES = auto()
    COMMUTES = auto()
    SPILLS = auto()
    IS_BINARY = auto()
    IS_AND_NOT = auto()
    ROTATES = auto()
    ADVANCES = auto()
    RELOADS = auto()
    USES_SHIFTER = auto()
    IS_SLOW_LOAD = auto()


class Part(IntEnum):
    ITSELF = 0
    WIPE_WORD = auto()
    CLEAR = auto()
    REWRITE = auto()
    DUMMY_LOAD = auto()
    DUMMY_STORE = auto()
    EXIT_MOVE = auto()
    CLEAR_SHIFTER = auto()
    WIPE_REGISTER = auto()
    COPY = auto()
    COMPLEMENT = auto()
    AND = auto()
    SMALL_NUMBER = auto()
    LARGE_NUMBER = auto()
    ADVANCE_BY_REGISTER = auto()
    HIGH_MOVE = auto()


class Event(NamedTuple):
    source: int
    latch: int
    action: int
    cures: int


class Machine(NamedTuple):
    slot_base: int
    low_registers: int
    low_slots: int
    high_registers: int
    overlap: int
    interlock: int
    load_use: int
    transfer_stall: int
    is_two_address: bool
    prefers_second: bool
    has_two_widths: bool
    rules: int
    crosses_ports: bool
    has_store_state: bool
    is_hardened: bool
    is_clean: bool
    public_register: int
    first_spill_slot: int
    most_locations: int
    beam: int
    window: int


STEP = [("needs", "u8"), ("fields", "i4", 14)]
TEMP = [("users", "u8"), ("last_user", "i4"), ("value", "i4"), ("is_in_slot", "i4"), ("exit_register", "i4")]
#: The integers that describe one placed instruction.
PLACED_FIELDS = 9
