"""Instructions, code, stack and randomness of a built-in cipher on AArch64, which has no cycle model."""

from dataclasses import replace

from ...core.ciphers import Aead
from ...firmware import Image
from ...firmware.window import Window
from ..emulator.aarch64_calls import Aarch64Emulator, RoutineRun, fill_blocks
from ..inputs.calls import Calls, Operation
from ..inputs.seeds import Stream, generator, random_bytes
from .accounting import (
    ADAPTERS,
    MemoryUse,
    adapter_of,
    code_and_data_bytes,
    count_outside_adapter,
    memory_cost,
)
from .result import Cost

#: An AEAD's figures are for this many bytes, as on the other platforms.
_AEAD_UNIT = 16
#: A whole block and a part of one, which takes every path of an AEAD.
_EVERY_PATH_BYTES = _AEAD_UNIT + 1


def _run(emulator: Aarch64Emulator, name: str, ad_bytes: int, message_bytes: int) -> RoutineRun:
    """Run the routine of that operation, on random data with a right tag. The lengths are for an AEAD."""
    image = emulator.image
    layout = image.layout
    operation = Operation(Window("all"))
    if layout.tag:
        operation = replace(operation, ad_bytes=ad_bytes, message_bytes=message_bytes)
    random = generator(1, Stream.DATA)
    values = {buffer: random_bytes(random, 1, width) for buffer, width in operation.widths(layout).items()}
    if name == "decrypt":
        operation = replace(operation, decrypt=True)
        if isinstance(cipher := image.reference, Aead):
            values["input"] = cipher.encrypt(values["key"], values["nonce"], values["ad"], values["input"])
    calls = fill_blocks(image, Calls.split_into_shares(values, layout, random))
    stages = emulator.execute(operation, calls).stages
    return stages[0 if name == "key-schedule" else 1]


def _instructions(emulator: Aarch64Emulator, name: str, message_bytes: int = _AEAD_UNIT) -> int:
    path = _run(emulator, name, _AEAD_UNIT, message_bytes).path
    return count_outside_adapter(emulator.image, name, path.addresses)


def _memory(detailed: Aarch64Emulator, name: str) -> MemoryUse:
    image = detailed.image
    path = _run(detailed, name, _EVERY_PATH_BYTES, _EVERY_PATH_BYTES).path
    places, sizes = path.accesses[:, 1], path.accesses[:, 2]
    touched = {*path.addresses.tolist(), *places.tolist()}
    code, data = code_and_data_bytes(image, image.parsed.extents - {adapter_of(image, name)}, touched)

    floor = detailed.core.address("bss_end")
    top = detailed.core.address("stack_top")
    deepest = int(places[places >= floor].min(initial=top))

    random_buffer = image.buffer("random")
    random_words = {
        byte // 4
        for at, size in zip(places.tolist(), sizes.tolist(), strict=True)
        if at in random_buffer
        for byte in range(at, at + size)
    }
    return MemoryUse(code=code, stack=top - deepest, random=4 * len(random_words), data=data)


def emulated_costs(image: Image) -> list[Cost]:
    """The costs of a built-in cipher's key schedule, encryption and decryption. `costs` completes them."""
    emulator = Aarch64Emulator(image)
    detailed = Aarch64Emulator(image, detailed=True)
    layout = image.layout
    rows: list[Cost] = []
    for name in ADAPTERS:
        count = _instructions(emulator, name)
        row = memory_cost(image, name, _memory(detailed, name))
        if name == "key-schedule":
            row = replace(row, instructions=count)
        elif layout.tag:
            key_schedule = rows[0]
            longest = image.platform.aead_bytes
            extra = _instructions(emulator, name, longest) - _instructions(emulator, name, longest // 4)
            per_unit = extra * (_AEAD_UNIT / (longest - longest // 4))
            row = replace(
                row,
                instructions=per_unit,
                instructions_per_byte=per_unit / _AEAD_UNIT,
                short_instructions=int((key_schedule.instructions or 0) + count),
                code_bytes=row.code_bytes + key_schedule.code_bytes,
            )
        else:
            per_block = count / layout.blocks
            row = replace(row, instructions=per_block, instructions_per_byte=per_block / layout.input)
        rows.append(row)
    return rows
