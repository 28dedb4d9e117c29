"""A decoded instruction, and tables of encodings written as bit patterns."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, IntEnum, auto
from typing import Generic, TypeAlias, TypeVar

#: Registers have Arm's numbers on every processor. Those that Arm lacks follow from `FIRST_EXTRA`.
SP, LR, PC = 13, 14, 15
#: There RISC-V has its further 16, and Arm the FPU's s0 to s31.
FIRST_EXTRA, INTEGER_SLOTS, REGISTER_SLOTS = 18, 34, 50
#: Arm's condition code for an instruction that always runs.
ALWAYS = 14
#: The register that the decoder reads on each port of the register file, or None.
Reads: TypeAlias = tuple[int | None, int | None, int | None]
Decoded = TypeVar("Decoded")


class Kind(IntEnum):
    """What an instruction does. The engine's instruction.h says how each kind uses the fields."""

    DATA = auto()
    MOVE_TOP = auto()
    MOVE_PAIR = auto()
    EXTRACT = auto()
    INSERT = auto()
    REVERSE = auto()
    MULTIPLY = auto()
    SCALAR = auto()
    LOAD = auto()
    STORE = auto()
    LOAD_MULTIPLE = auto()
    STORE_MULTIPLE = auto()
    BRANCH = auto()
    BRANCH_REGISTER = auto()
    BRANCH_ZERO = auto()
    BRANCH_COMPARE = auto()
    JUMP = auto()
    BRANCH_TABLE = auto()
    IF_THEN = auto()
    READ_STATUS = auto()
    WRITE_STATUS = auto()
    CLEAR_EXCLUSIVE = auto()
    NOTHING = auto()


class Alu(IntEnum):
    """The operation of a `DATA` or `SCALAR` instruction."""

    AND = auto()
    BIC = auto()
    ORR = auto()
    ORN = auto()
    EOR = auto()
    MOV = auto()
    MVN = auto()
    ADD = auto()
    ADC = auto()
    SUB = auto()
    SBC = auto()
    RSB = auto()
    MUL_LONG = auto()
    MLA_LONG = auto()
    UMAAL = auto()
    MUL_HALVES = auto()
    MUL_WORD_HALF = auto()
    MUL_DUAL = auto()
    MUL_TOP = auto()
    SUM_DIFFERENCES = auto()
    DIVIDE = auto()
    CLZ = auto()
    RBIT = auto()
    SEL = auto()
    PARALLEL = auto()
    SATURATING_ADD = auto()
    SATURATE = auto()
    SATURATE16 = auto()
    PACK = auto()
    EXTEND16 = auto()
    LESS = auto()
    MUL_HIGH = auto()
    QUOTIENT = auto()
    REMAINDER = auto()


class Shift(IntEnum):
    """How the second operand is shifted."""

    NONE = auto()
    LSL = auto()
    LSR = auto()
    ASR = auto()
    ROR = auto()
    RRX = auto()


LOADS = frozenset({Kind.LOAD, Kind.LOAD_MULTIPLE})
STORES = frozenset({Kind.STORE, Kind.STORE_MULTIPLE})
TRANSFERS = LOADS | STORES
MULTIPLE_TRANSFERS = frozenset({Kind.LOAD_MULTIPLE, Kind.STORE_MULTIPLE})
JUMPS = frozenset(
    {Kind.BRANCH, Kind.BRANCH_REGISTER, Kind.BRANCH_ZERO, Kind.BRANCH_COMPARE, Kind.BRANCH_TABLE, Kind.JUMP}
)


class Trait(Flag):
    """The yes-or-no properties of an instruction. The engine's instruction.h says what each means."""

    NONE = 0
    SETS_FLAGS = auto()
    SETS_FLAGS_OUTSIDE_IT = auto()
    IMMEDIATE_CARRY = auto()
    SIGNED = auto()
    NEGATE = auto()
    POST_INDEX = auto()
    WRITEBACK = auto()
    DUAL = auto()
    EXCLUSIVE = auto()
    LINK = auto()
    BRANCHES = auto()

    def when(self, condition: object) -> "Trait":
        """This trait if the condition is true, and otherwise none."""
        return self if condition else Trait.NONE


@dataclass(frozen=True)
class DecodedInstruction:
    """One instruction. `form` is a key of the processor's rules. The engine's instruction.h has the rest.

    Addresses relative to the program counter are already resolved into `immediate`.
    """

    kind: Kind
    form: str
    operation: Alu | None = None
    traits: Trait = Trait.NONE
    rd: int | None = None
    rn: int | None = None
    rm: int | None = None
    ra: int | None = None
    immediate: int = 0
    shift: Shift = Shift.NONE
    amount: int = 0
    width: int = 0
    condition: int = ALWAYS
    reads: Reads = (None, None, None)
    #: Whether it is one of Thumb's 32-bit encodings.
    is_wide: bool = False

    @property
    def highest_register(self) -> int:
        if self.kind in MULTIPLE_TRANSFERS:
            return self.amount + self.immediate.bit_length() - 1
        return max(number or 0 for number in (self.rd, self.rn, self.rm, self.ra))

    @property
    def block_length(self) -> int:
        """For an IT, how many instructions it makes conditional."""
        # The lowest set bit of its four-bit mask ends the block: bit 3 after one, bit 0 after four.
        return 5 - (self.immediate & -self.immediate).bit_length()


Decoder: TypeAlias = Callable[..., Decoded | None]


class Encodings(Generic[Decoded]):
    """A table of encodings. Calling it with a pattern gives a decorator that adds a decoder.

    Patterns of 0, 1, `.` for any bit, and letters. The first pattern that matches decides.

    A decoder gets each letter's bits, joined in order, as the argument of that name, and the
    program counter as `pc` if it asks. It returns None for a form that the engine lacks.
    """

    def __init__(self) -> None:
        self._entries: list[tuple[int, int, dict[str, list[int]], Decoder[Decoded]]] = []

    def __call__(self, pattern: str) -> Callable[[Decoder[Decoded]], Decoder[Decoded]]:
        bits = pattern.replace(" ", "")
        assert len(bits) in (16, 32), pattern
        mask = int("".join("1" if bit in "01" else "0" for bit in bits), 2)
        value = int("".join("1" if bit == "1" else "0" for bit in bits), 2)
        fields: dict[str, list[int]] = {}
        for index, letter in enumerate(bits):
            if letter.isalpha():
                fields.setdefault(letter, []).append(len(bits) - 1 - index)

        def register(decoder: Decoder[Decoded]) -> Decoder[Decoded]:
            self._entries.append((mask, value, fields, decoder))
            return decoder

        return register

    def decode(self, code: int, pc: int) -> Decoded | None:
        for mask, value, fields, decoder in self._entries:
            if (code & mask) == value:
                arguments = {"pc": pc} if "pc" in decoder.__code__.co_varnames else {}
                for letter, positions in fields.items():
                    field = 0
                    for position in positions:
                        field = (field << 1) | ((code >> position) & 1)
                    arguments[letter] = field
                return decoder(**arguments)
        return None


def signed(value: int, bits: int) -> int:
    """A field of `bits` bits, read as two's complement."""
    sign = value >> (bits - 1)
    return value - (sign << bits)
