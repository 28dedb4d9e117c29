"""Cortex-M3/M4 tables: what each form of instruction costs, and what it puts on the operand latches.

Cycles assume no wait states. The operand rules follow the MAPS simulator (Le Corre, Grossschaedl and
Dinu), which its authors checked against the Cortex-M3's Verilog, and uELMO for 16-bit ALU forms.
Rows marked "by analogy" have no such source.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

#: A single load straight after a single load or store saves this, unless that one had a writeback or
#: loaded this one's address register.
OVERLAP_CYCLES = 1
#: Added when the data-processing instruction just before set an address register.
INTERLOCK_CYCLES = 1
TAKEN_BRANCH_CYCLES = 1


class Port(Enum):
    """What an instruction puts on an operand latch."""

    KEEP = auto()  # nothing: the latch keeps its value
    PUBLIC = auto()  # a constant
    RD = auto()  # the old destination, or the data of a store
    RN = auto()  # the first operand, or the base address
    RM = auto()  # the second operand before any shift, or the offset
    RA = auto()  # the amount of a shift by register


@dataclass(frozen=True)
class Form:
    """One form of instruction. Multiple transfers take one more cycle for each register."""

    a: Port
    b: Port
    cycles: int = 1
    #: Each stored word then passes through latch A.
    data_on_a: bool = False


_KEEP, _PUBLIC, _RD, _RN, _RM, _RA = Port

FORMS: dict[str, Form] = {
    "alu register": Form(_RN, _RM),
    "alu immediate": Form(_RN, _KEEP),
    "move register, 32-bit": Form(_PUBLIC, _RM),
    "move immediate, 32-bit": Form(_PUBLIC, _KEEP),
    "shift by register, 32-bit": Form(_RA, _RM),
    "movw, movt": Form(_KEEP, _RD),
    "bit field": Form(_RD, _RN),  # BFI and BFC by analogy
    "reverse, extend": Form(_KEEP, _RM),  # RBIT, CLZ and the 32-bit extensions by analogy
    "two-register alu, 16-bit": Form(_RD, _RM),
    "shift by register, 16-bit": Form(_RD, _RA),
    "move register, 16-bit": Form(_KEEP, _RM),
    "move immediate, 16-bit": Form(_KEEP, _KEEP),
    "shift by immediate, 16-bit": Form(_KEEP, _RM),
    "multiply, dsp": Form(_RN, _RM),  # by analogy
    "divide": Form(_RN, _RM, cycles=2),  # by analogy; up to 10 more cycles, by the quotient's size
    "load immediate, 16-bit": Form(_RN, _KEEP, cycles=2),
    "load word, 12-bit offset": Form(_RN, _KEEP, cycles=2),  # by analogy
    "load immediate, 32-bit": Form(_RN, _RD, cycles=2),
    "load literal": Form(_PUBLIC, _KEEP, cycles=3),
    "load register": Form(_RN, _RM, cycles=2),
    "load dual": Form(_RN, _KEEP, cycles=3),
    "load dual literal": Form(_PUBLIC, _KEEP, cycles=4),
    "load multiple": Form(_RN, _KEEP),
    "store immediate": Form(_RN, _RD),
    "store with writeback": Form(_RN, _RD, cycles=2),
    "store register, 16-bit": Form(_RN, _KEEP, cycles=2, data_on_a=True),
    "store register, 32-bit": Form(_RN, _RM, cycles=2, data_on_a=True),
    "store dual": Form(_RN, _KEEP, cycles=3, data_on_a=True),  # by analogy
    "store multiple": Form(_RN, _KEEP, data_on_a=True),
    "branch register": Form(_KEEP, _RM),
    "compare and branch": Form(_RN, _KEEP),  # by analogy
    "no operands": Form(_KEEP, _KEEP),
}

#: The table as MAPS has it, and as it would be where the sources disagree or are silent.
RULES: dict[str, dict[str, Form]] = {
    "maps": FORMS,
    "uelmo": FORMS
    | {"move immediate, 16-bit": Form(_RD, _KEEP), "shift by immediate, 16-bit": Form(_RM, _KEEP)},
    "wide-loads": FORMS | {"load word, 12-bit offset": replace(FORMS["load word, 12-bit offset"], b=_RD)},
}
DEFAULT_RULES = "maps"
