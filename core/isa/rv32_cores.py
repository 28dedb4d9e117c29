"""RV32 tables: what each form of instruction costs, and what it puts on the operand latches.

Both are uncalibrated. One set of rules serves every core: an in-order pipeline that issues an instruction
each cycle, as SiFive's E31 does, with the latches that have been measured on Cortex-M chips.
"""

from dataclasses import dataclass, replace

from . import rv32_decode
from .instruction import Op
from .processor import Form, Port, Processor


def _forms(immediate: Port) -> dict[str, Form]:
    """`immediate` is what an immediate or an offset puts on B."""
    return {
        "alu register": Form(Port.RN, Port.RM),
        "alu immediate": Form(Port.RN, immediate),
        "shift by immediate": Form(Port.RM, immediate),
        "shift by register": Form(Port.RM, Port.RA),
        "upper immediate": Form(immediate, immediate),
        "multiply": Form(Port.RN, Port.RM, cycles=2),
        "divide": Form(Port.RN, Port.RM, cycles=2),  # up to 31 more cycles, by the quotient's size
        "load": Form(Port.RN, immediate),
        "store": Form(Port.RN, Port.RD),
        "compare and branch": Form(Port.RN, Port.RM),
        "jump": Form(Port.RM, immediate),
        "no operands": Form(Port.KEEP, Port.KEEP),
    }


@dataclass(frozen=True, eq=False)
class Rv32(Processor):
    architecture = "rv32"
    #: Whether it has the M and C extensions.
    extended: bool = False

    def decode(self, code: bytes, address: int) -> tuple[Op | None, int]:
        return rv32_decode.decode(code, address)

    def has(self, op: Op, size: int) -> bool:
        return self.extended or (size == 4 and op.form not in ("multiply", "divide"))

    def varies(self, op: Op) -> bool:
        return op.form == "divide"

    def cycles(self, op: Op, size: int, form: Form) -> int:
        return form.cycles


#: Nobody has measured whether an immediate leaves the old operand on B, so hardened code allows for both.
RV32I = Rv32(
    "RV32I",
    {"held": _forms(Port.KEEP), "driven": _forms(Port.PUBLIC)},
    taken_branch_cycles=1,
    load_use_cycles=1,
    aligned=True,
)
#: It keeps the title, and so the generated code, which uses neither extension.
RV32IMC = replace(RV32I, extended=True)
