"""Modelled cycles, code, stack and randomness of a built-in cipher, counted as the papers count."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.activity import activity
from ...core.ciphers import Aead
from ...core.errors import MasklabError
from ...core.isa.instruction import LOADS, SP, STORES, Kind
from ...core.symbolic.concrete import first_call
from ...core.symbolic.device import Step
from ...firmware import Image
from ...firmware.catalogue import Figures, find_entry
from ..emulator.aarch64_calls import Aarch64Emulator
from ..inputs.calls import Calls
from ..inputs.plans import Plan
from ..recording import CallOptions, record
from ..simulator.bench import Simulator
from ..simulator.harness_traces import HarnessTraces
from ..stepping import single_step
from .accounting import (
    ADAPTERS,
    MemoryUse,
    adapter_of,
    code_and_data_bytes,
    count_outside_adapter,
    memory_cost,
)
from .instructions import emulated_costs
from .result import Cost

#: The papers' measurements include the call and two reads of the cycle counter.
CALL_CYCLES = 6
#: The blocks in a short message. ForkAE's paper gives the mean of their cycles per byte.
_SHORT_MESSAGES = range(1, 9)


def _cycles(bench: Simulator, operation: str, **lengths: Any) -> int:
    window = "key-schedule" if operation == "key-schedule" else "cipher"
    source = record(bench, n=1, window=window, decrypt=operation == "decrypt", seed=1, **lengths)
    assert isinstance(source, HarnessTraces)
    return count_outside_adapter(bench.image, operation, source.longest_path.addresses) + CALL_CYCLES


def _instructions(bench: Simulator, operation: str, ad_bytes: int, message_bytes: int) -> int:
    """The instructions of one call of an AEAD on AArch64."""
    image = bench.image
    options = CallOptions(
        window="cipher", decrypt=operation == "decrypt", ad_bytes=ad_bytes, message_bytes=message_bytes
    )
    call = options.operation_for(image)
    values = Plan("random", image, call, seed=1, vary=options.vary_for(image)).draw(0, 1).values
    stages = Aarch64Emulator(image).execute(call, Calls.split_into_shares(values, image.layout, None)).stages
    return count_outside_adapter(image, operation, stages[-1].path.addresses)


def _short_messages(bench: Simulator, operation: str) -> tuple[float, float]:
    """What each further block takes, and the mean for each byte of a short message."""
    count = _instructions if bench.image.platform.is_aarch64 else _cycles
    sizes = np.array(_SHORT_MESSAGES) * _block_bytes(bench.image)
    counts = np.array([count(bench, operation, ad_bytes=0, message_bytes=size) for size in sizes.tolist()])
    return float(np.diff(counts)[1:].mean()), float((counts / sizes).mean())  # a first block is special


def _block_bytes(image: Image) -> int:
    cipher = image.reference
    assert cipher
    return cipher.block_bytes


def _accesses(steps: Sequence[Step], kinds: frozenset[Kind]) -> set[int]:
    return {address for step in steps if step.op.kind in kinds for _, address in step.transfers()}


def _memory(bench: Simulator, operation: str, length: int) -> MemoryUse:
    """`length` is that of an AEAD's associated data and of its message."""
    image = bench.image
    window = "key-schedule" if operation == "key-schedule" else "cipher"
    lengths: dict[str, Any] = {"ad_bytes": length, "message_bytes": length} if image.layout.tag else {}
    execution = single_step(bench, window=window, decrypt=operation == "decrypt", **lengths)
    adapter = adapter_of(image, operation)
    steps = [
        step for step in first_call(execution.device).steps if step.recorded and step.address not in adapter
    ]
    read = {step.address for step in steps} | _accesses(steps, LOADS)
    touched = read | _accesses(steps, STORES)
    code, data = code_and_data_bytes(image, image.parsed.extents, touched)
    pointers = [pointer for step in steps if isinstance(pointer := step.registers[SP], int)]
    random_words = {at // 4 for at in read if at in execution.random}
    return MemoryUse(code=code, stack=pointers[0] - min(pointers), random=4 * len(random_words), data=data)


def _is_for_short_messages(image: Image) -> bool:
    return isinstance(image.reference, Aead) and image.reference.for_short_messages


def _modelled(bench: Simulator, operation: str, key_schedule: Cost | None) -> Cost:
    """The cost of one operation on a processor with a cycle model."""
    image = bench.image
    block_bytes = _block_bytes(image)
    cycles = _cycles(bench, operation)
    # These lengths reach every function. ForkAE has no other code for whole blocks, and is slow to step.
    length = 1 if _is_for_short_messages(image) else block_bytes + 1
    row = memory_cost(image, operation, _memory(bench, operation, length))
    if operation == "key-schedule":
        return replace(row, cycles=cycles)
    if not isinstance(image.reference, Aead):
        per_block = cycles / image.layout.blocks
        return replace(row, cycles=per_block, cycles_per_byte=per_block / block_bytes)

    if key_schedule:
        cycles += int(key_schedule.cycles or 0)
        row = replace(row, code_bytes=row.code_bytes + key_schedule.code_bytes)
    if _is_for_short_messages(image):
        per_block, per_byte = _short_messages(bench, operation)
    else:
        longest = image.platform.aead_bytes
        few, many = (_cycles(bench, operation, message_bytes=size) for size in (longest // 4, longest))
        per_block = (many - few) * (block_bytes / (longest - longest // 4))
        per_byte = per_block / block_bytes
    return replace(row, cycles=per_block, cycles_per_byte=per_byte, short_cycles=cycles)


def _completed(bench: Simulator, row: Cost) -> Cost:
    """Add the paper's figures, and what else is worked out alike on every processor."""
    image = bench.image
    entry = find_entry(row.cipher, row.variant, image.platform.architecture)
    paper = entry.published(image, row.operation) if entry.published else Figures()
    row = replace(
        row,
        block_bytes=_block_bytes(image),
        paper_cycles=paper.cycles,
        paper_code_bytes=paper.code_bytes,
        paper_stack_bytes=paper.stack_bytes,
        paper_short_cycles=paper.short_cycles,
        paper_ram_bytes=paper.ram_bytes,
    )
    if row.operation == "key-schedule":
        return row
    from_blocks = paper.cycles / _block_bytes(image) if paper.cycles else None
    row = replace(row, paper_cycles_per_byte=paper.cycles_per_byte or from_blocks)
    if not _is_for_short_messages(image):
        return row
    if image.platform.is_aarch64:
        per_block, per_byte = _short_messages(bench, row.operation)
        row = replace(row, instructions=per_block, instructions_per_byte=per_byte)
    return replace(row, short_messages=True)


def costs(image: Image) -> list[Cost]:
    """Count the cycles, code, stack and randomness of a built-in cipher, as `masklab bench` does.

    Args:
        image: A built-in cipher from `firmware.build`.

    Returns:
        The cost of the key schedule, if the cipher has one of its own, then of encryption and decryption.

    Raises:
        MasklabError: If the image is a user's own code or external firmware.
    """
    if not isinstance(image, Image):
        raise MasklabError("`image=` must be the result of firmware.build")
    if image.cipher is None or image.variant is None:
        raise MasklabError("bench is for built-in ciphers; `masklab run` gives the cycles of your own code")
    bench = Simulator(image)
    has_key_schedule = not isinstance(image.reference, Aead) or image.reference.has_key_schedule
    operations = [name for name in ADAPTERS if has_key_schedule or name != "key-schedule"]
    with activity(f"Counting the costs of {image.title}"):
        rows: list[Cost] = []
        if image.platform.is_aarch64:
            rows = [row for row in emulated_costs(image) if row.operation in operations]
        else:
            for operation in operations:
                key_schedule = rows[0] if rows and has_key_schedule else None
                rows.append(_modelled(bench, operation, key_schedule))
        return [_completed(bench, row) for row in rows]
