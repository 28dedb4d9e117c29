"""An image in masklab's harness, described for symbolic execution."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from ...core.isa.instruction import LR, PC
from ...core.symbolic.concrete import first_call
from ...core.symbolic.device import RANDOM, InputBuffer, Marks, SymbolicDevice
from ...core.symbolic.instructions import ThumbOrRv32
from ...firmware import Image
from ...firmware.described.call_shim import ENTRY, SETUP
from ..emulator.buffers import buffer_names, share_addresses
from ..emulator.chips import CHIPS
from ..emulator.cpu import Snapshot
from ..emulator.markers import CodeMarker, guards_of, load_program, marks_of, window_marks
from ..emulator.random_stream import random_registers
from ..inputs.calls import SEED_BYTES, Calls, Operation
from ..inputs.function_plan import FunctionPlan
from ..inputs.plan_base import InputPlan
from ..inputs.plans import Plan
from ..inputs.seeds import Stream, generator

#: What the status and control registers of the STM32's random generator read.
_STATUS_READY, _CONTROL_ENABLED = 1, 4


def arbitrary_calls(image: Image, operation: Operation, count: int) -> Calls:
    """Calls with random values and masks, which are the same each time."""
    plan: InputPlan
    if image.function:
        plan = FunctionPlan("random", image.function.signature, seed=1)
    else:
        plan = Plan("random", image, operation, seed=1, vary="nonce" if image.layout.tag else None)
    masks = None if operation.masks_off else generator(1, Stream.MASKS)
    calls = Calls.split_into_shares(plan.draw(0, count).values, image.layout, masks)
    return calls if calls.values else replace(calls, seeds=np.resize(calls.seeds, (count, SEED_BYTES)))


def buffers_of(image: Image, operation: Operation, fixed: Mapping[str, bytes]) -> Iterator[InputBuffer]:
    """What the host writes for each call. Those in `fixed` have that value in every call."""
    layout = image.layout
    for name, size in operation.widths(layout).items():
        argument = layout.signature.inputs[name]
        if layout.tag:  # an AEAD's call reads only the start of each buffer
            argument = replace(argument, count=size)
        first_block = share_addresses(image, name)[0]
        yield InputBuffer(name, size, tuple(first_block), fixed.get(name), argument)
    zeros = bytes(layout.random) if operation.masks_off else None
    yield InputBuffer(RANDOM, layout.random, (image.random_bytes.start,), zeros)


def _spare_blocks(image: Image) -> Iterator[InputBuffer]:
    """The parallel blocks after the first. In masked code, each is zero under a mask of its own."""
    layout = image.layout
    if layout.blocks == 1 or layout.shares == 1:
        return
    for block, addresses in enumerate(share_addresses(image, "input")[1:], start=1):
        argument = replace(layout.signature.inputs["input"], name=f"spare_block_{block}")
        yield InputBuffer(argument.name, layout.input, tuple(addresses), bytes(layout.input), argument)


def routines_of(image: Image, operation: Operation) -> list[int]:
    """The address of any key schedule or setup, and of the operation itself."""
    if image.function:
        names = (SETUP, ENTRY)
    else:
        names = ("masklab_key_schedule", "masklab_inverse" if operation.decrypt else "masklab_target")
    return [image.parsed.symbols[name].start & ~1 for name in names if name in image.parsed.symbols]


def window_of(image: Image, operation: Operation) -> Marks:
    """The addresses at which an operation's window opens and closes, and its other marks."""
    opening, closing, first, last = window_marks(image, operation)

    marked = marks_of(image, operation.window.functions)

    def having(kinds: int) -> set[int]:
        return {address for address, marks in marked.items() if marks & kinds}

    rounds = (first, last) if first else None
    return Marks(
        having(opening),
        having(closing),
        having(CodeMarker.ROUND),
        having(CodeMarker.PUBLIC),
        rounds,
        functions=having(CodeMarker.FUNCTION),
        setup=(*having(CodeMarker.SETUP), *having(CodeMarker.SETUP_END)),
    )


def variable_at(image: Image, address: int) -> str:
    """The word of RAM at an address, as a sentence names it."""
    if address >= image.parsed.symbols["masklab_bss_end"].start:
        return f"the stack at {address:#010x}"
    for name in buffer_names(image):
        if name != RANDOM and address in image.buffer(name):
            return f"the argument {name}" if image.function else f"the {name} buffer"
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
    rng = random_registers(platform)
    stream = {rng.port, rng.data} - {0}
    constants = {rng.status: _STATUS_READY, rng.control: _CONTROL_ENABLED} if rng.data else {}
    if operation.masks_off:
        constants, stream = constants | dict.fromkeys(stream, 0), set()
    whole = SymbolicDevice(
        instruction_set=ThumbOrRv32(platform.processor, program.decode),
        flash=platform.flash,
        ram=platform.ram,
        contents={program.start: program.flash, platform.ram.start: snapshot.ram},
        guards=guards_of(image),
        outputs={*CHIPS[platform.chip].TRIGGER_REGISTERS, rng.control} - {0},
        routines=[snapshot.registers[PC] & ~1],
        stop=snapshot.registers[LR] & ~1,
        registers=snapshot.words(0),
        buffers=list(buffers_of(image, operation, fixed or {})),
        marks=window_of(image, operation),
        instruction=program.instruction,
        variable=partial(variable_at, image),
        stream=stream,
        constants=constants,
        public_outputs=[
            (output, image.buffer(output.name).start) for output in image.layout.signature.public_results
        ],
        stack=range(image.parsed.symbols["masklab_bss_end"].start, platform.ram.stop),
    )
    entry = routines_of(image, operation)[0]
    ready = first_call(replace(whole, stop=entry))
    numbers = {at: word for at, word in ready.memory.items() if isinstance(word, int)}
    blocks = range(0) if image.function else image.buffer("input")
    return replace(
        whole,
        routines=[entry],
        registers=[word if isinstance(word, int) else 0 for word in ready.registers],
        renewed={at: word for at, word in numbers.items() if at not in blocks},
        buffers=[*whole.buffers, *_spare_blocks(image)],
    )
