"""An image in masklab's harness, described for symbolic execution."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from ...core.isa.instruction import LR, PC
from ...core.symbolic.concrete import first_call
from ...core.symbolic.device import RANDOM, InputBuffer, Marks, SymbolicDevice
from ...core.symbolic.instructions import ThumbOrRv32
from ...firmware import Image
from ..emulator.buffers import BUFFER_NAMES, share_addresses
from ..emulator.chips import CHIPS
from ..emulator.cpu import Snapshot
from ..emulator.markers import CodeMarker, guards_of, load_program, marks_of, window_marks
from ..inputs.calls import Operation


def buffers_of(image: Image, operation: Operation, fixed: Mapping[str, bytes]) -> Iterator[InputBuffer]:
    """What the host writes for each call. Those in `fixed` have that value in every call."""
    layout = image.layout
    for name, size in operation.widths(layout).items():
        first_block = share_addresses(image, name)[0]
        yield InputBuffer(name, size, tuple(first_block), fixed.get(name))
    zeros = bytes(layout.random) if operation.masks_off else None
    yield InputBuffer(RANDOM, layout.random, (image.buffer(RANDOM).start,), zeros)


def _spare_blocks(image: Image) -> Iterator[InputBuffer]:
    """The parallel blocks after the first. In masked code, each is zero under a mask of its own."""
    if image.layout.shares != 2:
        return
    size = image.layout.input
    for block, addresses in enumerate(share_addresses(image, "input")[1:], start=1):
        yield InputBuffer(f"spare_block_{block}", size, tuple(addresses), bytes(size))


def routines_of(image: Image, operation: Operation) -> list[int]:
    """The address of any key schedule, and of the operation itself."""
    names = ("masklab_key_schedule", "masklab_inverse" if operation.decrypt else "masklab_target")
    return [image.parsed.symbols[name].start & ~1 for name in names if name in image.parsed.symbols]


def window_of(image: Image, operation: Operation) -> Marks:
    """The addresses at which an operation's window opens and closes, and its other marks."""
    opening, closing, first, last = window_marks(image, operation)

    def having(kinds: int) -> set[int]:
        return {address for address, marks in marks_of(image).items() if marks & kinds}

    rounds = (first, last) if first else None
    return Marks(
        having(opening), having(closing), having(CodeMarker.ROUND), having(CodeMarker.PUBLIC), rounds
    )


def variable_at(image: Image, address: int) -> str:
    """The word of RAM at an address, as a sentence names it."""
    if address >= image.parsed.symbols["masklab_bss_end"].start:
        return f"the stack at {address:#010x}"
    for name in BUFFER_NAMES:
        if name != RANDOM and address in image.buffer(name):
            return f"the {name} buffer"
    names = image.parsed.variables_in(range(address, address + 4))
    return " or ".join(f"`{name}`" for name in names) or f"the word at {address:#010x}"


def device_of(
    image: Image, snapshot: Snapshot, operation: Operation, fixed: Mapping[str, bytes] | None = None
) -> SymbolicDevice:
    """The symbolic device of one operation. `snapshot` is the board as it enters `masklab_execute`.

    A call runs from its first routine to the end of `masklab_execute`. What precedes that never varies.
    """
    platform = image.platform
    program = load_program(image)
    whole = SymbolicDevice(
        instruction_set=ThumbOrRv32(platform.processor, program.decode),
        flash=platform.flash,
        ram=platform.ram,
        contents={program.start: program.flash, platform.ram.start: snapshot.ram},
        guards=guards_of(image),
        outputs=CHIPS[platform.chip].TRIGGER_REGISTERS,
        routines=[snapshot.registers[PC] & ~1],
        stop=snapshot.registers[LR] & ~1,
        registers=snapshot.words(0),
        buffers=list(buffers_of(image, operation, fixed or {})),
        marks=window_of(image, operation),
        instruction=program.instruction,
        variable=partial(variable_at, image),
    )
    entry = routines_of(image, operation)[0]
    ready = first_call(replace(whole, stop=entry))
    numbers = {at: word for at, word in ready.memory.items() if isinstance(word, int)}
    return replace(
        whole,
        routines=[entry],
        registers=[word if isinstance(word, int) else 0 for word in ready.registers],
        renewed={at: word for at, word in numbers.items() if at not in image.buffer("input")},
        buffers=[*whole.buffers, *_spare_blocks(image)],
    )
