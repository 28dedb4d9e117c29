"""Modelled cycles, code, stack and randomness of a built-in cipher, counted as the papers count."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..core.errors import MasklabError
from ..core.execution import Step
from ..core.instruction import SP
from ..firmware import Image
from ..firmware.catalogue import Figures, find_entry
from .recording import record
from .simulation import Simulation
from .simulator import Simulator
from .stepping import single_step

#: The papers' measurements include the call and two reads of the cycle counter.
CALL_CYCLES = 6
#: The harness's adapters, which only pass arguments on and are not counted.
_ADAPTERS = {
    "key-schedule": "masklab_key_schedule",
    "encrypt": "masklab_target",
    "decrypt": "masklab_inverse",
}


@dataclass(frozen=True)
class Cost:
    """One operation. `cycles` are per block, or per call for a key schedule. The bytes are per call.

    An AEAD's block is each further 16 bytes of a long message. Its `short_cycles` are for a key schedule,
    16 bytes of associated data and 16 of message. As in the paper, its code includes the key schedule's.
    """

    cipher: str
    variant: str
    platform: str
    compiler: str
    optimize: str
    options: Mapping[str, str]
    blocks: int
    operation: str
    cycles: float
    code_bytes: int
    stack_bytes: int
    random_bytes: int
    short_cycles: int | None
    paper_cycles: int | None
    paper_code_bytes: int | None
    paper_stack_bytes: int | None
    paper_short_cycles: int | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def _cycles(bench: Simulator, operation: str, message_bytes: int | None = None) -> int:
    window = "key-schedule" if operation == "key-schedule" else "cipher"
    source = record(
        bench, n=1, window=window, decrypt=operation == "decrypt", message_bytes=message_bytes, seed=1
    )
    assert isinstance(source, Simulation)
    adapter, addresses = bench.image.parsed.symbols[_ADAPTERS[operation]], source._path.addresses
    return int(np.count_nonzero((addresses < adapter.start) | (addresses >= adapter.stop))) + CALL_CYCLES


def _touched(steps: Sequence[Step]) -> Iterator[int]:
    """The address of each instruction and of each load."""
    for step in steps:
        yield step.address
        if step.op.kind.startswith("LOAD"):
            yield from (address for _, address in step.transfers())


def _memory(bench: Simulator, operation: str) -> tuple[int, int, int]:
    """Bytes of code, stack and randomness. Every function and table that the call touches counts whole."""
    image, window = bench.image, "key-schedule" if operation == "key-schedule" else "cipher"
    lengths = {"ad_bytes": 17, "message_bytes": 17} if image.layout.tag else {}  # these take every path
    execution = single_step(bench, window=window, decrypt=operation == "decrypt", **lengths)
    adapter = image.parsed.symbols[_ADAPTERS[operation]]
    steps = [step for step in execution.steps if step.recorded and step.address not in adapter]
    touched = set(_touched(steps))
    used = [
        at for at in image.parsed.extents if at.start in image.platform.flash and not touched.isdisjoint(at)
    ]
    stack = steps[0].registers[SP] - min(step.registers[SP] for step in steps)
    return sum(map(len, used)), stack, 4 * len({at // 4 for at in touched if at in execution.random})


def costs(image: Image) -> list[Cost]:
    """The rows of `masklab bench` for one build: its key schedule, encryption and decryption."""
    if image.cipher is None or image.variant is None:
        raise MasklabError("bench is for built-in ciphers; `masklab run` gives the cycles of your own code")
    bench, rows, aead = Simulator(image), list[Cost](), bool(image.layout.tag)
    published = find_entry(image.cipher, image.variant, image.platform.architecture).published
    for operation in _ADAPTERS:
        blocks, short = image.layout.blocks, None
        cycles: float = _cycles(bench, operation)
        if aead and operation != "key-schedule":
            short = int(rows[0].cycles + cycles)
            longest = image.platform.aead_bytes
            cycles = _cycles(bench, operation, longest) - _cycles(bench, operation, longest // 4)
            cycles *= 16 / (longest - longest // 4)
        elif operation != "key-schedule":
            cycles /= blocks
        code, stack, random = _memory(bench, operation)
        code += rows[0].code_bytes if short else 0
        paper = published(image, operation) if published else Figures()
        build = (image.cipher, image.variant, image.platform.name, image.compiler, image.optimize)
        ours = (cycles, code, stack, random, short)
        theirs = (paper.cycles, paper.code_bytes, paper.stack_bytes, paper.short_cycles)
        rows.append(Cost(*build, dict(image.settings), blocks, operation, *ours, *theirs))
    return rows
