"""What the simulator, the generator and the verifier need to know of any processor."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar

from ..enums import KeyEnum
from .instruction import DecodedInstruction
from .timing import Timing


class Core(Enum):
    """The kinds of processor, which differ in the leakage effects that they have."""

    M0 = auto()
    M3_M4 = auto()
    RV32 = auto()


class Port(KeyEnum):
    """What an instruction puts on an operand latch."""

    KEEP = auto()  # nothing: the latch keeps its value
    PUBLIC = auto()  # a constant
    RD = auto()  # the old destination, or the data of a store
    RN = auto()  # the first operand, or the base address
    RM = auto()  # the second operand before any shift, or the offset
    RA = auto()  # the amount of a shift by register
    MEMORY = auto()  # the data of a load, or the word that a store overwrites


@dataclass(frozen=True)
class InstructionClass:
    """One form of instruction. Multiple transfers take one more cycle for each register."""

    a: Port
    b: Port
    cycles: int = 1
    #: What A and B then take for each word that is loaded or stored.
    each_word: tuple[Port, Port] = (Port.KEEP, Port.KEEP)

    @property
    def last_ports(self) -> tuple[Port, Port]:
        """What A and B were last given when the instruction ends."""
        a, b = self.each_word
        last_a = self.a if a is Port.KEEP else a
        last_b = self.b if b is Port.KEEP else b
        return last_a, last_b


@dataclass(frozen=True, eq=False)
class Processor(ABC):
    """A processor: its decoder, its cycle counts, and what its instructions put on the operand latches.

    `rules` holds a table of forms for each account of those latches, since the published ones disagree.
    The first is the default.
    """

    #: `thumb` or `rv32`.
    architecture: ClassVar[str]
    title: str
    rules: Mapping[str, Mapping[str, InstructionClass]]
    timing: Timing
    #: Whether an unaligned access is a fault.
    aligned: bool = False
    #: Whether it is an ARMv6-M, where almost every instruction has 16 bits.
    is_armv6m: bool = False

    @property
    def core(self) -> Core:
        if self.architecture == "rv32":
            return Core.RV32
        return Core.M0 if self.is_armv6m else Core.M3_M4

    @property
    def default_rules(self) -> str:
        return next(iter(self.rules))

    @abstractmethod
    def decode(self, code: bytes, address: int) -> tuple[DecodedInstruction | None, int]:
        """The instruction at the start of `code`, or None if the simulator lacks it, and its size."""

    @abstractmethod
    def has(self, op: DecodedInstruction, size: int) -> bool:
        """Whether this processor has the instruction, which the decoder may know from a larger one."""

    @abstractmethod
    def varies(self, op: DecodedInstruction) -> bool:
        """Whether the instruction's cycles depend on its operands."""

    @abstractmethod
    def cycles(self, op: DecodedInstruction, size: int, form: InstructionClass) -> int:
        """The instruction's cycles, without stalls and without what a taken branch adds."""
