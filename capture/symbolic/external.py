"""The commands of external SimpleSerial firmware, described for symbolic execution.

Nothing says where its secrets are, so it is watched on random inputs. A command is followed from its handler
to the next wait for a byte. Whatever differed between the calls at that point is taken to be a secret.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...core.activity import activity
from ...core.arrays import Array
from ...core.symbolic.device import Marks, SymbolicDevice
from ...core.symbolic.instructions import ThumbOrRv32
from ...core.symbolic.words import Shape
from ...firmware import Image
from ..emulator.chips import CHIPS
from ..emulator.cpu import Snapshot
from ..emulator.journal import Journal
from ..emulator.markers import CodeMarker, load_program, marks_of
from ..engine.serial_session import SerialSession
from ..inputs.calls import Calls, Operation

#: The first calls after a reset may find memory in another state, and are not used.
WARM_UP = 2
_WORD = 0xFFFF_FFFF
#: Where N, Z, C and V are in the APSR.
_FLAG_BITS = (31, 30, 29, 28)


@dataclass(frozen=True)
class Handler:
    """The code that answers one command, as a device to be run symbolically."""

    device: SymbolicDevice
    #: The words of RAM that the code before it writes for each command, whatever they held.
    framing: Collection[int]
    #: Whether the wait for a byte, where `device` stops, also runs before the command is done.
    stops_early: bool


def _handler_start(image: Image, journal: Journal) -> int:
    """The position at which a command's handler begins.

    SimpleSerial calls a handler through a pointer. Without one, all that follows the last byte counts.
    """
    program = load_program(image)
    first_visible = min((*journal.edges, *journal.sent, journal.last_reading))
    calls = [frame.span.start for frame in journal.frames(program) if frame.is_through_pointer]
    if calls and min(calls) <= first_visible:
        return min(calls)
    position = journal.received + 1
    while program.if_then_state(journal.addresses[position]):
        position += 1
    return position


def _senders(image: Image, journal: Journal, start: int) -> list[range]:
    """The calls of the innermost functions that send a whole answer, whose checksum multiplies paths."""
    senders: list[range] = []
    for span, _ in journal.frames(load_program(image)):
        sends_several = sum(position in span for position in journal.sent) > 1
        holds_more = any(
            position in span for position in (start, *journal.edges, *(sender[0] for sender in senders))
        )
        if sends_several and not holds_more:
            senders.append(span)
    return senders


def _shapes(rows: Array) -> Iterator[tuple[int, Shape]]:
    """Each column of words that is not constant. A byte that differed is secret, as is all of a counter."""
    for column in np.flatnonzero((rows != rows[0]).any(axis=0)).tolist():
        words = np.ascontiguousarray(rows[:, column])
        differs = (words ^ words[0]).view(np.uint8).reshape(-1, 4).any(axis=0)
        steps = np.diff(words.astype(np.int64))
        is_counter = (steps >= 0).all() or (steps <= 0).all()
        differing_bytes = bytes(0xFF if byte_differs else 0 for byte_differs in differs)
        bits = _WORD if is_counter else int.from_bytes(differing_bytes, "little")
        yield column, Shape(int(words[0]) & ~bits, bits, bits)


def _variable(image: Image, address: int) -> str:
    """The variables in a word of RAM. It is empty for the stack, where the command's own bytes are."""
    names = image.parsed.variables_in(range(address, address + 4), exactly=True)
    return " or ".join(f"`{name}`" for name in names)


def _handler(
    image: Image, journal: Journal, start: int, snapshots: Sequence[Snapshot], *, others: Collection[int]
) -> Handler:
    """`others` are the words of RAM that the other commands write."""
    platform = image.platform
    ram = platform.ram
    program = load_program(image)
    instructions = ThumbOrRv32(platform.processor, program.decode)
    memories = np.array([np.frombuffer(snapshot.ram, np.uint32) for snapshot in snapshots])
    states = np.array([[*snapshot.words(0), snapshot.status] for snapshot in snapshots], np.uint32)
    unknown = {at: instructions.words.anything(shape) for at, shape in _shapes(states)}
    *registers, status = (unknown.get(at, value) for at, value in enumerate(states[0].tolist()))
    framing = {at for at, positions in journal.stores.items() if positions[0] < start}
    public = {address for address, marks in marks_of(image).items() if marks & CodeMarker.PUBLIC}
    senders = _senders(image, journal, start)
    stop = journal.addresses[journal.last_reading]
    device = SymbolicDevice(
        instruction_set=instructions,
        flash=platform.flash,
        ram=ram,
        contents={program.start: program.flash, ram.start: snapshots[0].ram},
        guards=(),
        outputs=(),
        routines=[journal.addresses[start]],
        stop=stop,
        registers=registers,
        buffers=(),
        marks=Marks((), (), (), public, trigger=journal.trigger),
        instruction=program.instruction,
        variable=partial(_variable, image),
        renewed={at: int(memories[0, (at - ram.start) // 4]) for at in {*framing, *others}},
        flags=[*(instructions.words.field(status, bit, 1) for bit in _FLAG_BITS), 0],
        varying={ram.start + 4 * column: shape for column, shape in _shapes(memories)},
        peripherals=CHIPS[platform.chip].PERIPHERALS,
        readings={at: min(values) for at, values in journal.readings.items() if len(values) == 1},
        skipped={journal.addresses[span.start] for span in senders},
    )
    window = range(journal.edges[0], journal.edges[-1]) if journal.edges else ()
    busy = range(start, max((start, *journal.edges, *journal.sent)))
    waits = (position for position in busy if journal.addresses[position] == stop)
    stops_early = any(at in window or not any(at in span for span in senders) for at in waits)
    return Handler(device, framing, stops_early)


def handlers_of(image: Image, operation: Operation, calls: Calls) -> list[Handler]:
    """The handlers of any masks, any key, and the command that raises the trigger. `calls` are random."""
    with activity(f"Watching the commands of {image.title}"):
        # A first session lists every instruction, to find each handler. Lists are [command][call].
        commands = [journals[WARM_UP:] for journals in SerialSession(image).journals(operation, calls)]
        starts = [[_handler_start(image, journal) for journal in journals] for journals in commands]
        entries = [journals[0].addresses[at[0]] for journals, at in zip(commands, starts, strict=True)]
        # A second one takes a snapshot at each visit to a handler's entry.
        watched = SerialSession(image).journals(operation, calls, entries)

    handlers = []
    for journals, positions, entry, visits in zip(commands, starts, entries, watched, strict=True):
        snapshots = []
        for journal, position, seen in zip(journals, positions, visits[WARM_UP:], strict=True):
            earlier_visits = journal.addresses[:position].count(entry)
            snapshots.append(seen.snapshots[earlier_visits])
        first = journals[0]
        for journal in journals[1:]:
            first.trigger |= journal.trigger
            for read, values in journal.readings.items():
                first.readings[read] |= values
        others = {at for command in commands if command is not journals for at in command[0].stores}
        handlers.append(_handler(image, first, positions[0], snapshots, others=others))
    return handlers
