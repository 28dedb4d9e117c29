"""Every processor that the simulator models, by the name that a compiler knows it by."""

from . import cortex_m, rv32_cores
from .processor import Processor

PROCESSORS: dict[str, Processor] = {
    "cortex-m0": cortex_m.ARMV6M,
    "cortex-m3": cortex_m.CORTEX_M3,
    "cortex-m4": cortex_m.ARMV7M,
    "rv32i": rv32_cores.RV32I,
    "rv32imc": rv32_cores.RV32IMC,
}
#: Every table of operand rules, by its name.
RULES = {name: forms for processor in PROCESSORS.values() for name, forms in processor.rules.items()}
