"""RV32 tables: what each form of instruction costs, and what it puts on the operand latches.

Both are uncalibrated. One set of rules serves every core: an in-order pipeline that issues an instruction
each cycle, as SiFive's E31 does, with the latches that have been measured on Cortex-M chips.
"""

from dataclasses import dataclass, replace

from . import rv32_decode
from .instruction import DecodedInstruction
from .processor import InstructionClass, Port, Processor
from .timing import Timing


def _forms(immediate: Port) -> dict[str, InstructionClass]:
    """The table of forms. `immediate` is what an immediate or an offset puts on B."""
    return {
        "alu register": InstructionClass(Port.RN, Port.RM),
        "alu immediate": InstructionClass(Port.RN, immediate),
        "shift by immediate": InstructionClass(Port.RM, immediate),
        "shift by register": InstructionClass(Port.RM, Port.RA),
        "upper immediate": InstructionClass(immediate, immediate),
        "multiply": InstructionClass(Port.RN, Port.RM, cycles=2),
        # It takes up to 31 more cycles, by the quotient's size.
        "divide": InstructionClass(Port.RN, Port.RM, cycles=2),
        "load": InstructionClass(Port.RN, immediate),
        "store": InstructionClass(Port.RN, Port.RD),
        "compare and branch": InstructionClass(Port.RN, Port.RM),
        "jump": InstructionClass(Port.RM, immediate),
        "no operands": InstructionClass(Port.KEEP, Port.KEEP),
    }


@dataclass(frozen=True, eq=False)
class Rv32Core(Processor):
    """A 32-bit RISC-V core."""

    architecture = "rv32"
    #: Whether it has the M and C extensions.
    extended: bool = False

    def decode(self, code: bytes, address: int) -> tuple[DecodedInstruction | None, int]:
        return rv32_decode.decode(code, address)

    def has(self, op: DecodedInstruction, size: int) -> bool:
        return self.extended or (size == 4 and op.form not in ("multiply", "divide"))

    def varies(self, op: DecodedInstruction) -> bool:
        return op.form == "divide"

    def cycles(self, op: DecodedInstruction, size: int, form: InstructionClass) -> int:
        return form.cycles


#: Nobody has measured whether an immediate leaves the old operand on B, so hardened code allows for both.
RV32I = Rv32Core(
    "RV32I",
    {"held": _forms(Port.KEEP), "driven": _forms(Port.PUBLIC)},
    Timing(taken_branch=1, load_use=1),
    aligned=True,
)
#: It keeps the title, and so the generated code, which uses neither extension.
RV32IMC = replace(RV32I, extended=True)
