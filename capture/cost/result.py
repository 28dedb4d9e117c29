"""`Cost`: one row of `masklab bench`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from ...firmware.catalogue import find_entry
from ...firmware.platforms import get_platform


@dataclass(frozen=True)
class Cost:
    """What one operation of one build costs, beside its paper's figures.

    Times are for one block, or for one call of a key schedule. Sizes are for one call. An AEAD's block is
    each further `block_bytes` of a long message. A figure that is unknown or does not apply is None.

    Attributes:
        cipher: The cipher's name.
        variant: The implementation's name.
        platform: The platform's name.
        compiler: The compiler that built it.
        optimize: `speed` or `size`.
        options: The variant's own settings.
        blocks: How many blocks one call processes in parallel.
        operation: `key-schedule`, `encrypt` or `decrypt`.
        cycles: The modelled cycles. It is None on `aarch64`, where instructions are counted instead.
        code_bytes: The functions and tables in flash that the call uses. As in the paper, an AEAD's
            include those of its key schedule.
        stack_bytes: The greatest depth of the stack.
        random_bytes: The fresh randomness that the call reads.
        short_cycles: An AEAD's cycles for any key schedule, 16 bytes of associated data and 16 of message.
        paper_cycles: The paper's figure for `cycles`.
        paper_code_bytes: The paper's figure for `code_bytes`.
        paper_stack_bytes: The paper's figure for `stack_bytes`.
        paper_short_cycles: The paper's figure for `short_cycles`.
        block_bytes: The size of a block.
        short_messages: Whether the figures per byte are the mean over whole messages of 1 to 8 blocks,
            with no associated data, as ForkAE's paper counts.
        cycles_per_byte: The cycles for each byte of input.
        paper_cycles_per_byte: The paper's figure for `cycles_per_byte`.
        instructions: On `aarch64`, the instructions, counted as `cycles` are elsewhere.
        instructions_per_byte: The same for `cycles_per_byte`.
        short_instructions: The same for `short_cycles`.
        ram_bytes: The stack and the static data that the call uses, such as round keys and tables in RAM.
        paper_ram_bytes: The paper's figure for `ram_bytes`.
        gain: The fraction of the time that these options save over the variant's baseline. `masklab bench`
            fills it in when it has measured both.
        paper_gain: The paper's figure for `gain`.
        random_words: `random_bytes`, in words of 32 bits.
        random_cycles: What drawing them would add to one call, at 49 cycles a word. That is the rate
            of the STM32F407's generator in the fixsliced GIFT paper. `cycles` leaves it out.
    """

    cipher: str
    variant: str
    platform: str
    compiler: str
    optimize: str
    options: Mapping[str, str]
    blocks: int
    operation: str
    cycles: float | None
    code_bytes: int
    stack_bytes: int
    random_bytes: int
    short_cycles: int | None = None
    paper_cycles: int | None = None
    paper_code_bytes: int | None = None
    paper_stack_bytes: int | None = None
    paper_short_cycles: int | None = None
    block_bytes: int | None = None
    short_messages: bool = False
    cycles_per_byte: float | None = None
    paper_cycles_per_byte: float | None = None
    instructions: float | None = None
    instructions_per_byte: float | None = None
    short_instructions: int | None = None
    ram_bytes: int | None = None
    paper_ram_bytes: int | None = None
    gain: float | None = None
    paper_gain: float | None = None
    random_words: int = 0
    random_cycles: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """The fields by name, ready for JSON."""
        return asdict(self)


def with_gains(rows: Sequence[Cost]) -> list[Cost]:
    """Fills in the gain of each row whose entry's baseline is among the rows, and takes another time."""

    def identity(row: Cost, **options: str) -> tuple[object, ...]:
        build = (row.cipher, row.variant, row.platform, row.compiler, row.optimize)
        return (*build, row.operation, *sorted({**row.options, **options}.items()))

    def saved(after: float | None, before: float | None) -> float | None:
        return 1 - after / before if after and before and after != before else None

    def time_per_byte(row: Cost) -> float | None:
        return row.cycles_per_byte or row.instructions_per_byte

    def compared(row: Cost) -> Cost:
        entry = find_entry(row.cipher, row.variant, get_platform(row.platform).architecture)
        base = by_identity.get(identity(row, **entry.baseline), row)
        gain = saved(time_per_byte(row), time_per_byte(base))
        paper_gain = saved(row.paper_cycles_per_byte, base.paper_cycles_per_byte)
        return replace(row, gain=gain, paper_gain=paper_gain)

    by_identity = {identity(row): row for row in rows}
    return [compared(row) for row in rows]
