"""Every leakage effect, declared once for the engine, the verifier, the scheduler and the repair.

Each of those says which `Signal`s an instruction gives. What the signals then leak is decided here.
docs/simulator.md has the evidence for each effect.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import auto

from ..enums import KeyEnum
from ..isa.processor import Core


class Signal(KeyEnum):
    """A word that an instruction puts on some of the processor's wires."""

    #: Each result, loaded value or comparison, even one that is thrown away.
    VALUE = auto()
    #: What goes into a register. It replaces the register's old value.
    WRITTEN = auto()
    #: What the operand rules put on the two operand latches.
    OPERAND_A = auto()
    OPERAND_B = auto()
    #: The output of the barrel shifter, the ALU's second input whether it was shifted or not, and its output.
    SHIFTED = auto()
    ALU_INPUT = auto()
    RESULT = auto()
    #: N, Z, C and V, after an instruction that sets any of them.
    FLAGS = auto()
    #: The address of a load or a store, and the whole aligned word. A stored word replaces the one in memory.
    ADDRESS = auto()
    LOADED = auto()
    STORED = auto()
    #: What a store writes. A byte or a halfword is repeated across the word, as on the chip's bus.
    STORE_DATA = auto()
    #: What the decoder reads on each port of the register file, for a 16-bit and for a 32-bit instruction.
    NARROW_READ_1 = auto()
    NARROW_READ_2 = auto()
    NARROW_READ_3 = auto()
    WIDE_READ_1 = auto()
    WIDE_READ_2 = auto()
    WIDE_READ_3 = auto()
    #: The register that was stored last: at the store, and whenever it is written afterwards.
    STORED_REGISTER = auto()
    #: What a move copies from one register to another, and the unshifted second operand of any other data
    #: processing. An immediate counts as zero.
    MOVED = auto()
    PROCESSED = auto()
    #: Each word that is pushed or popped.
    STACKED = auto()


NARROW_READS = Signal.NARROW_READ_1, Signal.NARROW_READ_2, Signal.NARROW_READ_3
WIDE_READS = Signal.WIDE_READ_1, Signal.WIDE_READ_2, Signal.WIDE_READ_3


@dataclass(frozen=True)
class Effect:
    """One count of bits that the power depends on.

    When one of the signals in `shows` comes, it counts the bits in which that word differs from an older one.
    The older word is in the effect's own latch, which the signals in `holds` write. With no latch it is the
    word that the signal replaces, or else zero. Several effects may share a name, such as the three ports.

    Attributes:
        name: As findings and model files give it.
        title: Its words in a finding.
        weight: Its ADC codes for each bit, in a model that is not fitted.
        shows: The signals that it counts.
        holds: The signals that write its latch.
        lag: The cycles from the instruction to its trace in the power: -1, 0 or 1.
        rotation: If set, the older word is the new one, rotated by so many bits.
        operands: If set, it counts the XOR of these among old A, old B, new A and new B, by their indexes.
        cores: The kinds of processor that have it.
    """

    name: str
    title: str
    weight: int
    shows: frozenset[Signal]
    holds: frozenset[Signal] = frozenset()
    lag: int = 0
    rotation: int = 0
    operands: tuple[int, ...] = ()
    cores: frozenset[Core] = frozenset(Core)

    def __hash__(self) -> int:
        return hash(self.title)

    @property
    def has_earlier_instruction(self) -> bool:
        """Whether one instruction can be named as having left the older word."""
        return bool(self.holds or (self.shows & {Signal.WRITTEN, Signal.STORED} and not self.rotation))


def _latch(name: str, title: str, weight: int, *signals: Signal) -> Effect:
    """A latch or a bus that keeps the last of these signals, and leaks the bits that flip."""
    return Effect(name, title, weight, shows=frozenset(signals), holds=frozenset(signals))


def _read_ports(name: str, title: str, shown: Iterable[Signal]) -> tuple[Effect, ...]:
    """Instructions of both widths load the ports. The decoder works a cycle before the instruction runs."""
    return tuple(
        Effect(
            name,
            title.format(port),
            weight=2,
            shows=frozenset({signal}),
            holds=frozenset(reads),
            lag=-1,
            cores=frozenset({Core.M3_M4}),
        )
        for port, signal, *reads in zip((1, 2, 3), shown, NARROW_READS, WIDE_READS, strict=True)
    )


def _remembered(name: str, title: str, signal: Signal) -> Effect:
    """A word that the Cortex-M0 keeps, and that meets the second operand of every later instruction."""
    return Effect(
        name,
        title,
        weight=2,
        shows=frozenset({Signal.OPERAND_B}),
        holds=frozenset({signal, Signal.STACKED}),
        cores=frozenset({Core.M0}),
    )


def _bit_pairs(*distances: int) -> tuple[Effect, ...]:
    words = frozenset({Signal.RESULT, Signal.LOADED, Signal.STORED})
    return tuple(
        Effect(BIT_INTERACTION, f"bits of one word that lie {distance} apart", 1, words, rotation=distance)
        for distance in distances
    )


def _cross_ports() -> tuple[Effect, ...]:
    """Each XOR of the old and new operands. The latches A and B already cover two of the fifteen."""
    names = ("old A", "old B", "new A", "new B")
    choices = (tuple(at for at in range(4) if (number >> at) & 1) for number in range(1, 16))
    return tuple(
        Effect("cross-port", " xor ".join(names[at] for at in chosen), 2, frozenset(), operands=chosen)
        for chosen in choices
        if chosen not in ((0, 2), (1, 3))
    )


#: The simulator counts some pairs of bits under this name. The verifier takes all bits of the word together.
BIT_INTERACTION = "bit-interaction"

VALUE = Effect("value", "the value itself", 6, shows=frozenset({Signal.VALUE}))
OVERWRITE = Effect("overwrite", "register overwrite", 1, shows=frozenset({Signal.WRITTEN}))
#: Those that have been measured on a chip.
MEASURED = (
    _latch("operand-a", "operand A", 14, Signal.OPERAND_A),
    _latch("operand-b", "operand B", 16, Signal.OPERAND_B),
    _latch("alu-result", "the ALU result", 6, Signal.RESULT),
    _latch("shifter", "the barrel shifter", 4, Signal.SHIFTED),
    _latch("load-bus", "the load bus", 8, Signal.LOADED),
    _latch("store-bus", "the store bus", 8, Signal.STORED),
    _latch("shared-bus", "the bus that loads and stores share", 4, Signal.LOADED, Signal.STORED),
    Effect("memory-overwrite", "memory overwrite", 4, shows=frozenset({Signal.STORED})),
    _latch("address-bus", "the address bus", 4, Signal.ADDRESS),
    Effect(
        "flags",
        "the flags",
        weight=4,
        shows=frozenset({Signal.FLAGS}),
        holds=frozenset({Signal.FLAGS}),
        lag=1,
        cores=frozenset({Core.M0, Core.M3_M4}),
    ),
    *_read_ports("read-port", "read port {}", NARROW_READS),
    _remembered("store-state", "operand B against the register that was stored last", Signal.STORED_REGISTER),
    _remembered("store-state", "operand B against the word that was stored last", Signal.STORE_DATA),
    _remembered("move-state", "operand B against the word that was moved last", Signal.MOVED),
    _remembered("load-state", "operand B against the word that was loaded last", Signal.LOADED),
    _remembered("alu-state", "operand B against that of the last ALU instruction", Signal.PROCESSED),
    *_bit_pairs(1, 8, 16),
)
#: Those that follow from the data path or from another tool's model, and that no chip is known to show.
INFERRED = (
    *_read_ports("wide-read-port", "read port {}, in 32-bit code", WIDE_READS),
    _latch("alu-input", "the ALU's second input", 2, Signal.ALU_INPUT),
    _latch("write-port", "the register file's write port", 2, Signal.WRITTEN),
    *_bit_pairs(2, 4),
    *_cross_ports(),
)
EFFECTS = (VALUE, OVERWRITE, *MEASURED, *INFERRED)
