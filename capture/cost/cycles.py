"""Modelled cycles, code, stack and randomness of a built-in cipher, counted as the papers count."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.arrays import Array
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
from ..recording import choose_operation, record
from ..simulator.bench import Simulator
from ..simulator.harness_traces import HarnessTraces
from ..stepping import single_step
from .instructions import emulated_costs
from .result import Cost

#: The papers' measurements include the call and two reads of the cycle counter.
CALL_CYCLES = 6
#: The harness's adapters, which only pass arguments on and are not counted.
_ADAPTERS = {
    "key-schedule": "masklab_key_schedule",
    "encrypt": "masklab_target",
    "decrypt": "masklab_inverse",
}
#: The blocks in a short message. ForkAE's paper gives the mean of their cycles per byte.
_SHORT_MESSAGES = range(1, 9)


def _cycles(bench: Simulator, operation: str, **lengths: Any) -> int:
    window = "key-schedule" if operation == "key-schedule" else "cipher"
    source = record(bench, n=1, window=window, decrypt=operation == "decrypt", seed=1, **lengths)
    assert isinstance(source, HarnessTraces)
    return _outside_adapter(bench.image, operation, source._path.addresses) + CALL_CYCLES


def _instructions(bench: Simulator, operation: str, ad_bytes: int, message_bytes: int) -> int:
    """Of an AEAD's call, under emulation."""
    image, decrypt = bench.image, operation == "decrypt"
    call, vary = choose_operation(bench, "cipher", decrypt, False, None, ad_bytes, message_bytes)
    values = Plan("random", image, call, 1, vary=vary).draw(0, 1).values
    stages = Aarch64Emulator(image).execute(call, Calls.split_into_shares(values, image.layout, None)).stages
    return _outside_adapter(image, operation, stages[-1].path.addresses)


def _outside_adapter(image: Image, operation: str, addresses: Array) -> int:
    adapter = image.parsed.symbols[_ADAPTERS[operation]]
    return int(np.count_nonzero((addresses < adapter.start) | (addresses >= adapter.stop)))


def _short_messages(bench: Simulator, operation: str) -> tuple[float, float]:
    """What each further block takes, and the mean for each byte of a short message."""
    count = _instructions if bench.image.platform.is_aarch64 else _cycles
    sizes = np.array(_SHORT_MESSAGES) * _block_bytes(bench.image)
    counts = np.array([count(bench, operation, ad_bytes=0, message_bytes=size) for size in sizes.tolist()])
    return float(np.diff(counts)[1:].mean()), float((counts / sizes).mean())  # a first block is special


def _block_bytes(image: Image) -> int:
    cipher = image.reference
    assert cipher
    return cipher.primitive.block_bytes


def _accesses(steps: Sequence[Step], kinds: frozenset[Kind]) -> set[int]:
    return {address for step in steps if step.op.kind in kinds for _, address in step.transfers()}


def _memory(bench: Simulator, operation: str, length: int) -> tuple[int, int, int, int]:
    """Bytes of code, stack, randomness and static data. Whatever the call touches counts whole."""
    image, window = bench.image, "key-schedule" if operation == "key-schedule" else "cipher"
    lengths = {"ad_bytes": length, "message_bytes": length} if image.layout.tag else {}
    execution = single_step(bench, window=window, decrypt=operation == "decrypt", **lengths)
    adapter = image.parsed.symbols[_ADAPTERS[operation]]
    steps = [
        step for step in first_call(execution.device).steps if step.recorded and step.address not in adapter
    ]
    read = {step.address for step in steps} | _accesses(steps, LOADS)
    touched = read | _accesses(steps, STORES)
    used = [at for at in image.parsed.extents if not touched.isdisjoint(at)]
    code = sum(len(at) for at in used if at.start in image.platform.flash)
    harness = image.parsed.symbols.values()
    data = sum(len(at) for at in used if at.start in image.platform.ram and at not in harness)
    pointers = [pointer for step in steps if isinstance(pointer := step.registers[SP], int)]
    stack = pointers[0] - min(pointers)
    return code, stack, 4 * len({at // 4 for at in read if at in execution.random}), data


def _published(image: Image, operation: str) -> Figures:
    entry = find_entry(image.cipher or "", image.variant, image.platform.architecture)
    return entry.published(image, operation) if entry.published else Figures()


def _modelled(bench: Simulator, operation: str, schedule: Cost | None) -> Cost:
    image, paper = bench.image, _published(bench.image, operation)
    mode = image.reference if isinstance(image.reference, Aead) else None
    for_short = bool(mode and mode.for_short_messages)
    cycles: float = _cycles(bench, operation)
    # These lengths reach every function. ForkAE has no other code for whole blocks, and is slow to step.
    code, stack, random, data = _memory(bench, operation, 1 if for_short else _block_bytes(image) + 1)
    short, per_byte = None, None
    if operation != "key-schedule":
        if mode:
            short = int(cycles + ((schedule and schedule.cycles) or 0))
            code += schedule.code_bytes if schedule else 0
        if for_short:
            cycles, per_byte = _short_messages(bench, operation)
        elif mode:
            longest = image.platform.aead_bytes
            few, many = (_cycles(bench, operation, message_bytes=size) for size in (longest // 4, longest))
            cycles = (many - few) * (_block_bytes(image) / (longest - longest // 4))
        else:
            cycles /= image.layout.blocks
        per_byte = per_byte or cycles / _block_bytes(image)
    return Cost(
        cipher=str(image.cipher),
        variant=str(image.variant),
        platform=image.platform.name,
        compiler=image.compiler,
        optimize=image.optimize,
        options=dict(image.settings),
        blocks=image.layout.blocks,
        operation=operation,
        cycles=cycles,
        code_bytes=code,
        stack_bytes=stack,
        random_bytes=random,
        short_cycles=short,
        paper_cycles=paper.cycles,
        paper_code_bytes=paper.code_bytes,
        paper_stack_bytes=paper.stack_bytes,
        paper_short_cycles=paper.short_cycles,
        cycles_per_byte=per_byte,
        ram_bytes=stack + data,
    )


def _completed(bench: Simulator, row: Cost) -> Cost:
    """Adds what is worked out alike for a modelled and an emulated processor."""
    image, paper = bench.image, _published(bench.image, row.operation)
    row = replace(row, block_bytes=_block_bytes(image), paper_ram_bytes=paper.ram_bytes)
    if row.operation == "key-schedule":
        return row
    from_blocks = paper.cycles and paper.cycles / _block_bytes(image)
    row = replace(row, paper_cycles_per_byte=paper.cycles_per_byte or from_blocks)
    if not (isinstance(image.reference, Aead) and image.reference.for_short_messages):
        return row
    if image.platform.is_aarch64:
        per_block, per_byte = _short_messages(bench, row.operation)
        row = replace(row, instructions=per_block, instructions_per_byte=per_byte)
    return replace(row, short_messages=True)


def costs(image: Image) -> list[Cost]:
    """The rows of `masklab bench` for one build: any key schedule, then encryption and decryption."""
    if image.cipher is None or image.variant is None:
        raise MasklabError("bench is for built-in ciphers; `masklab run` gives the cycles of your own code")
    bench, rows = Simulator(image), list[Cost]()
    schedules = not isinstance(image.reference, Aead) or image.reference.has_key_schedule
    operations = [name for name in _ADAPTERS if schedules or name != "key-schedule"]
    if image.platform.is_aarch64:
        rows = [row for row in emulated_costs(image) if row.operation in operations]
    else:
        for operation in operations:
            rows.append(_modelled(bench, operation, rows[0] if rows and schedules else None))
    return [_completed(bench, row) for row in rows]
