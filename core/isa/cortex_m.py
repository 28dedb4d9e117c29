"""Cortex-M tables: what each form of instruction costs, and what it puts on the operand latches.

Cycles assume no wait states. The M3 and M4's operand rules follow the MAPS simulator (Le Corre,
Grossschaedl and Dinu), which its authors checked against the Cortex-M3's Verilog, and uELMO for 16-bit
ALU forms. The M0's follow ELMO (McCann, Oswald and Whitnall). Rows marked "by analogy" have no such source.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from . import thumb
from .instruction import MULTIPLE_TRANSFERS, Alu, DecodedInstruction, Kind, Trait
from .processor import InstructionClass, Port, Processor
from .thumb.fpu import uses_fpu
from .timing import Timing

_KEEP, _PUBLIC, _RD, _RN, _RM, _RA, _MEMORY = Port
_DATA_ON_A = _RD, _KEEP

FORMS: dict[str, InstructionClass] = {
    "alu register": InstructionClass(_RN, _RM),
    "alu immediate": InstructionClass(_RN, _KEEP),
    "move register, 32-bit": InstructionClass(_PUBLIC, _RM),
    "move immediate, 32-bit": InstructionClass(_PUBLIC, _KEEP),
    "shift by register, 32-bit": InstructionClass(_RA, _RM),
    "movw, movt": InstructionClass(_KEEP, _RD),
    "bit field": InstructionClass(_RD, _RN),  # BFI and BFC by analogy
    "reverse, extend": InstructionClass(_KEEP, _RM),  # RBIT, CLZ and the 32-bit extensions by analogy
    "two-register alu, 16-bit": InstructionClass(_RD, _RM),
    "shift by register, 16-bit": InstructionClass(_RD, _RA),
    "move register, 16-bit": InstructionClass(_KEEP, _RM),
    "move with flags, 16-bit": InstructionClass(_KEEP, _RM),
    "move immediate, 16-bit": InstructionClass(_KEEP, _KEEP),
    "shift by immediate, 16-bit": InstructionClass(_KEEP, _RM),
    "shift left by immediate, 16-bit": InstructionClass(_KEEP, _RM),
    "add zero, 16-bit": InstructionClass(_RN, _KEEP),
    "multiply, dsp": InstructionClass(_RN, _RM),  # by analogy
    # By analogy. It takes up to 10 more cycles, by the quotient's size.
    "divide": InstructionClass(_RN, _RM, cycles=2),
    "load immediate, 16-bit": InstructionClass(_RN, _KEEP, cycles=2),
    "load word, 12-bit offset": InstructionClass(_RN, _KEEP, cycles=2),  # by analogy
    "load immediate, 32-bit": InstructionClass(_RN, _RD, cycles=2),
    "load literal": InstructionClass(_PUBLIC, _KEEP, cycles=3),
    "load register": InstructionClass(_RN, _RM, cycles=2),
    "load dual": InstructionClass(_RN, _KEEP, cycles=3),
    "load dual literal": InstructionClass(_PUBLIC, _KEEP, cycles=4),
    "load multiple": InstructionClass(_RN, _KEEP),
    "store immediate": InstructionClass(_RN, _RD),
    "store with writeback": InstructionClass(_RN, _RD, cycles=2),
    "store register, 16-bit": InstructionClass(_RN, _KEEP, cycles=2, each_word=_DATA_ON_A),
    "store register, 32-bit": InstructionClass(_RN, _RM, cycles=2, each_word=_DATA_ON_A),
    "store dual": InstructionClass(_RN, _KEEP, cycles=3, each_word=_DATA_ON_A),  # by analogy
    "store multiple": InstructionClass(_RN, _KEEP, each_word=_DATA_ON_A),
    "fpu move": InstructionClass(_KEEP, _RM),  # by analogy, as are the FPU's loads and stores
    "fpu move pair": InstructionClass(_RN, _RM, cycles=2),  # by analogy
    "branch register": InstructionClass(_KEEP, _RM),
    "compare and branch": InstructionClass(_RN, _KEEP),  # by analogy
    "no operands": InstructionClass(_KEEP, _KEEP),
}


def _m0_forms(
    immediate: Port, load: tuple[Port, Port], store: tuple[Port, Port], base: Port = _KEEP
) -> dict[str, InstructionClass]:
    """The Cortex-M0's table under one set of rules.

    `immediate` is what an immediate puts on B, and `base` what a transfer puts on A before its words.
    """
    loads = ("load immediate, 16-bit", "load literal", "load register")
    two_registers = ("two-register alu, 16-bit", "move register, 16-bit", "move with flags, 16-bit")
    return {
        **dict.fromkeys(two_registers, InstructionClass(_RD, _RM)),
        **dict.fromkeys(loads, InstructionClass(base, _KEEP, cycles=2, each_word=load)),
        **dict.fromkeys(
            ("store immediate", "store register, 16-bit"),
            InstructionClass(base, _KEEP, cycles=2, each_word=store),
        ),
        "alu register": InstructionClass(_RN, _RM),
        "alu immediate": InstructionClass(_RN, immediate),
        "move immediate, 16-bit": InstructionClass(_RD, immediate),
        "shift by immediate, 16-bit": InstructionClass(_RM, immediate),
        "shift left by immediate, 16-bit": InstructionClass(_RM, immediate),
        "add zero, 16-bit": InstructionClass(_RN, immediate),
        "shift by register, 16-bit": InstructionClass(_RD, _RA),
        "move immediate, 32-bit": InstructionClass(_PUBLIC, immediate),  # ADR, by analogy
        "reverse, extend": InstructionClass(_RD, _RM),  # by analogy
        "load multiple": InstructionClass(base, _KEEP, each_word=load),  # by analogy
        "store multiple": InstructionClass(base, _KEEP, each_word=store),  # by analogy
        "branch register": InstructionClass(_KEEP, _RM),  # by analogy
        "no operands": InstructionClass(_KEEP, _KEEP),
    }


@dataclass(frozen=True, eq=False)
class CortexM(Processor):
    """A Cortex-M core, of ARMv6-M or ARMv7-M."""

    architecture = "thumb"
    #: The fewest cycles of each long multiply that ends early on small factors.
    early_multiplies: Mapping[Alu | None, int] = field(default_factory=dict)
    has_fpu: bool = True

    def decode(self, code: bytes, address: int) -> tuple[DecodedInstruction | None, int]:
        return thumb.decode(code, address)

    def has(self, op: DecodedInstruction, size: int) -> bool:
        if not self.is_armv6m:
            return self.has_fpu or not uses_fpu(op)
        if size == 4:
            calls = op.kind == Kind.BRANCH and Trait.LINK in op.traits
            return calls or op.kind in (Kind.READ_STATUS, Kind.WRITE_STATUS, Kind.NOTHING)
        return op.kind not in (Kind.IF_THEN, Kind.BRANCH_ZERO)

    def varies(self, op: DecodedInstruction) -> bool:
        return op.operation == Alu.DIVIDE or op.operation in self.early_multiplies

    def cycles(self, op: DecodedInstruction, size: int, form: InstructionClass) -> int:
        if self.is_armv6m and size == 4:
            return 2 if op.kind == Kind.BRANCH else 4
        if op.operation in self.early_multiplies:
            return self.early_multiplies[op.operation]
        if op.kind in MULTIPLE_TRANSFERS:  # one more for each register
            return form.cycles + op.immediate.bit_count()
        return form.cycles


_ON_A = InstructionClass(_RM, _KEEP)
ARMV7M = CortexM(
    "Cortex-M3 and M4",
    {
        "maps": FORMS,
        "uelmo": FORMS
        | {
            "move immediate, 16-bit": InstructionClass(_RD, _KEEP),
            "shift by immediate, 16-bit": _ON_A,
            "shift left by immediate, 16-bit": _ON_A,
            "move with flags, 16-bit": _ON_A,
        },
        "wide-loads": FORMS | {"load word, 12-bit offset": replace(FORMS["load word, 12-bit offset"], b=_RD)},
    },
    Timing(taken_branch=1, overlap=1, interlock=1),
)
#: ELMO puts immediates on B, but SCARAB's measurements on an STM32F0 show that they leave it loaded.
#: It also takes an addition of zero and a left shift for moves.
#: scVerif's model of the M0+ has other loads and stores.
ARMV6M = CortexM(
    "Cortex-M0",
    {
        "scarab": _m0_forms(_KEEP, (_RD, _MEMORY), (_MEMORY, _RD)),
        "elmo": _m0_forms(_PUBLIC, (_RD, _MEMORY), (_MEMORY, _RD))
        | {
            "shift left by immediate, 16-bit": InstructionClass(_RD, _RM),
            "add zero, 16-bit": InstructionClass(_RD, _RN),
        },
        "scverif": _m0_forms(_KEEP, (_KEEP, _RD), (_KEEP, _RD), base=_RN),
    },
    Timing(taken_branch=2),
    aligned=True,
    is_armv6m=True,
)
CORTEX_M3 = replace(ARMV7M, early_multiplies={Alu.MUL_LONG: 3, Alu.MLA_LONG: 4}, has_fpu=False)
