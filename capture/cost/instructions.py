"""Instructions, code, stack and randomness of a built-in cipher under emulation, where no cycle is known."""

import numpy as np

from ...core.ciphers import Aead
from ...core.errors import MasklabError
from ...firmware import Image
from ...firmware.catalogue import Figures, find_entry
from ...firmware.window import Window
from ..emulator.aarch64_calls import Aarch64Emulator, RoutineRun, fill_blocks
from ..inputs.calls import Calls, Operation
from ..inputs.seeds import Stream, generator, random_bytes
from .result import Cost

_OPERATIONS = ("key-schedule", "encrypt", "decrypt")
#: An AEAD's figures are for this many bytes, as on the other platforms.
_AEAD_UNIT = 16


def _stage(emulator: Aarch64Emulator, name: str, ad_bytes: int = 0, message_bytes: int = 0) -> RoutineRun:
    """The routine of that operation, on random data with a right tag."""
    image, layout, random = emulator.image, emulator.image.layout, generator(1, Stream.DATA)
    cipher, widths = image.reference, {"key": layout.key, "input": layout.input}
    if layout.tag:
        widths |= {"input": message_bytes, "nonce": layout.nonce, "ad": ad_bytes}
    values = {buffer: random_bytes(random, 1, width) for buffer, width in widths.items()}
    if isinstance(cipher, Aead) and name == "decrypt":
        values["input"] = cipher.encrypt(values["key"], values["nonce"], values["ad"], values["input"])
    lengths = (ad_bytes, message_bytes) if layout.tag else ()
    operation = Operation(Window("all"), name == "decrypt", False, *lengths)
    stages = emulator.execute(
        operation, fill_blocks(image, Calls.split_into_shares(values, layout, random))
    ).stages
    return stages[0 if name == "key-schedule" else 1]


def _adapter(image: Image, stage: RoutineRun) -> range:
    """The harness's routine, which only passes arguments on and is not counted."""
    return image.parsed.symbols[f"masklab_{stage.routine}"]


def _instructions(emulator: Aarch64Emulator, name: str, message_bytes: int = _AEAD_UNIT) -> int:
    stage = _stage(emulator, name, _AEAD_UNIT, message_bytes)
    adapter, addresses = _adapter(emulator.image, stage), stage.path.addresses
    return int(np.count_nonzero((addresses < adapter.start) | (addresses >= adapter.stop)))


def _memory(detailed: Aarch64Emulator, name: str) -> tuple[int, int, int, int]:
    """Bytes of code, stack, randomness and static data. Whatever the call touches counts whole."""
    image, stage = detailed.image, _stage(detailed, name, 17, 17)  # these lengths take every path
    places, sizes = stage.path.accesses[:, 1], stage.path.accesses[:, 2]
    touched = {*stage.path.addresses.tolist(), *places.tolist()}
    used = [at for at in image.parsed.extents - {_adapter(image, stage)} if not touched.isdisjoint(at)]
    code, harness = (
        sum(len(at) for at in used if at.start in image.platform.flash),
        image.parsed.symbols.values(),
    )
    data = sum(len(at) for at in used if at.start in image.platform.ram and at not in harness)
    floor, top = (detailed.core.address(end) for end in ("bss_end", "stack_top"))
    room = image.buffer("random")
    random = {
        byte // 4
        for at, size in zip(places.tolist(), sizes.tolist(), strict=True)
        if at in room
        for byte in range(at, at + size)
    }
    return code, top - int(places[places >= floor].min(initial=top)), 4 * len(random), data


def emulated_costs(image: Image) -> list[Cost]:
    """The rows of `masklab bench` for one AArch64 build: its key schedule, encryption and decryption."""
    if image.cipher is None or image.variant is None:
        raise MasklabError("bench is for built-in ciphers; `masklab run` counts your own code's instructions")
    emulator, detailed, layout = Aarch64Emulator(image), Aarch64Emulator(image, detailed=True), image.layout
    published = find_entry(image.cipher, image.variant, image.platform.architecture).published
    rows, unit = list[Cost](), _AEAD_UNIT if layout.tag else layout.input
    for name in _OPERATIONS:
        count: float = _instructions(emulator, name)
        schedules, short = name == "key-schedule", None
        if layout.tag and not schedules:
            short, longest = int((rows[0].instructions or 0) + count), image.platform.aead_bytes
            count = _instructions(emulator, name, longest) - _instructions(emulator, name, longest // 4)
            count *= unit / (longest - longest // 4)
        elif not schedules:
            count /= layout.blocks
        code, stack, random, data = _memory(detailed, name)
        paper = published(image, name) if published else Figures()
        rows.append(
            Cost(
                cipher=image.cipher,
                variant=image.variant,
                platform=image.platform.name,
                compiler=image.compiler,
                optimize=image.optimize,
                options=dict(image.settings),
                blocks=layout.blocks,
                operation=name,
                cycles=None,
                code_bytes=code + (rows[0].code_bytes if short else 0),
                stack_bytes=stack,
                random_bytes=random,
                ram_bytes=stack + data,
                short_cycles=None,
                paper_cycles=paper.cycles,
                paper_code_bytes=paper.code_bytes,
                paper_stack_bytes=paper.stack_bytes,
                paper_short_cycles=paper.short_cycles,
                instructions=count,
                instructions_per_byte=None if schedules else count / unit,
                short_instructions=short,
                paper_cycles_per_byte=paper.cycles / unit if paper.cycles and not schedules else None,
            )
        )
    return rows
