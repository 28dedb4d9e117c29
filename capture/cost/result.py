"""One row of `masklab bench`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from ...firmware.catalogue import find_entry
from ...firmware.platforms import get_platform


@dataclass(frozen=True)
class Cost:
    """One operation. `cycles` are per block, or per call for a key schedule. The bytes are per call.

    An AEAD's block is each further `block_bytes` of a long message. Its `short_cycles` are for any key
    schedule, 16 bytes of associated data and 16 of message. As in the paper, its code includes the key
    schedule's. Where `short_messages` is set, the figures per byte are instead the mean over whole messages
    of 1 to 8 blocks, with no associated data.

    Under emulation no cycle is known, and the instructions are counted in the same ways.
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
    short_cycles: int | None
    paper_cycles: int | None
    paper_code_bytes: int | None
    paper_stack_bytes: int | None
    paper_short_cycles: int | None
    block_bytes: int | None = None
    short_messages: bool = False
    cycles_per_byte: float | None = None
    paper_cycles_per_byte: float | None = None
    instructions: float | None = None
    instructions_per_byte: float | None = None
    short_instructions: int | None = None
    #: The stack and the static data that the call uses, such as round keys and tables in RAM.
    ram_bytes: int | None = None
    paper_ram_bytes: int | None = None
    #: The share of the time that these options save over the entry's baseline. See `with_gains`.
    gain: float | None = None
    paper_gain: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def with_gains(rows: Sequence[Cost]) -> list[Cost]:
    """Fills in the gain of each row whose entry's baseline is among the rows, and takes another time."""

    def identity(row: Cost, **options: str) -> tuple[object, ...]:
        build = (row.cipher, row.variant, row.platform, row.compiler, row.optimize)
        return (*build, row.operation, *sorted({**row.options, **options}.items()))

    def saved(after: float | None, before: float | None) -> float | None:
        return 1 - after / before if after and before and after != before else None

    def compared(row: Cost) -> Cost:
        entry = find_entry(row.cipher, row.variant, get_platform(row.platform).architecture)
        base = by_identity.get(identity(row, **entry.baseline), row)
        gain = saved(*(one.cycles_per_byte or one.instructions_per_byte for one in (row, base)))
        paper_gain = saved(row.paper_cycles_per_byte, base.paper_cycles_per_byte)
        return replace(row, gain=gain, paper_gain=paper_gain)

    by_identity = {identity(row): row for row in rows}
    return [compared(row) for row in rows]
