"""The memory of one call: what it finds there, and loads and stores at known and unknown addresses."""

from collections.abc import Mapping
from functools import cache

from .device import STREAM, MemoryPlace, State, SymbolicDevice
from .inputs import Inputs
from .solving import Model
from .words import KEPT, Expr, Shape, Variable, Word, shape_of

WORD = 0xFFFF_FFFF


@cache
def _pieces(offset: int, size: int) -> tuple[tuple[int, int, int, int], ...]:
    """An access from byte `offset` of a word, split by words.

    Each piece is its word's distance in bytes, its lowest bit there, its bits, and the bits before it.
    """
    pieces = []
    done = 0
    while done < size:
        inside = (offset + done) % 4
        count = min(size - done, 4 - inside)
        pieces.append((offset + done - inside, 8 * inside, 8 * count, 8 * done))
        done += count
    return tuple(pieces)


class Usage:
    """The bits of each word of RAM that any call has read before writing them, and may have written."""

    def __init__(self) -> None:
        self.read: dict[int, int] = {}
        self.written: dict[int, int] = {}

    def live(self) -> dict[int, int]:
        """The bits through which one call can affect a later one."""
        return {at: both for at, bits in self.read.items() if (both := bits & self.written.get(at, 0))}


class Memory:
    """The memory that one call finds. What a path has changed is in its `State`.

    `kept` holds the words that earlier calls changed. With `inputs`, the buffers hold those numbers.
    """

    def __init__(
        self,
        device: SymbolicDevice,
        call: int,
        kept: Mapping[int, Word],
        usage: Usage,
        inputs: Model | None = None,
    ) -> None:
        self._device, self._usage = device, usage
        self._words = device.instruction_set.words
        self._inputs = Inputs(self._words, call, inputs)
        self.call, self.kept = call, kept
        self._found: dict[int, tuple[Word, int]] = {}
        self._pieces = [
            (span, buffer, piece) for buffer in device.buffers for piece, span in enumerate(buffer.spans)
        ]

    def _entry(self, address: int) -> tuple[Word, int]:
        """An aligned word as the call finds it, and those of its bits that an earlier call can have left."""
        if address not in self._found:
            inherited = WORD if address in self._device.ram and address not in self._device.renewed else 0
            word = self.kept[address] if inherited and address in self.kept else self._device.word(address)
            if address in self._device.varying:
                shape = self._device.varying[address].join(shape_of(word))
                word = self._words.variable(Variable(KEPT, 0, address), shape)
            for span, buffer, piece in self._pieces:
                first, stop = max(address, span.start), min(address + 4, span.stop)
                if first < stop:
                    data = self._inputs.stored(buffer, piece, range(first - span.start, stop - span.start))
                    lowest, width = 8 * (first - address), 8 * (stop - first)
                    word = self._words.insert(word, data, lowest, width)
                    inherited &= ~(((1 << width) - 1) << lowest)
            self._found[address] = word, inherited
        return self._found[address]

    def word(self, state: State, address: int) -> Word:
        """An aligned word as it now is on a path."""
        return state.memory[address] if address in state.memory else self._entry(address)[0]

    def inherited(self, state: State, address: int) -> int:
        """The bits of an aligned word that may still be as an earlier call left them."""
        return self._entry(address)[1] & ~state.written.get(address, 0)

    def allows(self, address: int, size: int, stores: bool) -> bool:
        """Whether an access is within bounds."""
        device = self._device
        last = address + size - 1
        if address in device.ram and last in device.ram:
            return not any(address < guard.stop and last >= guard.start for guard in device.guards)
        if device.is_peripheral(address):
            return True
        if stores:
            return address in device.outputs
        if address in device.stream or address in device.constants:
            return size <= 4
        return address in device.flash and last in device.flash

    def load(self, state: State, place: MemoryPlace, offset: int, size: int) -> Word:
        """The `size` bytes that lie `offset` past the place, zero-extended."""
        if isinstance(place.address, Expr):
            table = {at: self.load(state, MemoryPlace(at), offset, size) for at in place.candidates}
            return self._words.look_up(place.address, table)
        words, read = self._words, self._usage.read
        address = place.address + offset
        if self._device.peripherals and self._device.is_peripheral(address):
            anything = Shape(0, (1 << (8 * size)) - 1, (1 << (8 * size)) - 1)
            return self._device.readings.get((address, state.trigger_is_high), words.anything(anything))
        if address in self._device.stream:
            state.drawn += 1
            first = 4 * (state.drawn - 1)
            return self._inputs.variables(STREAM, range(first, first + size))
        if address in self._device.constants:
            return self._device.constants[address]
        value: Word = 0
        for distance, lowest, width, before in _pieces(address & 3, size):
            at = (address & ~3) + distance
            if bits := self.inherited(state, at) & (((1 << width) - 1) << lowest):
                read[at] = read.get(at, 0) | bits
                state.read.add(at)
            word = self.word(state, at)
            if width < 32:
                word = words.narrowed(word, ((1 << width) - 1) << lowest)
            value = words.bit_or(value, words.left(words.field(word, lowest, width), before))
        return value

    def store(self, state: State, place: MemoryPlace, offset: int, size: int, data: Word) -> None:
        """Store `size` bytes at `offset` past the place: conditionally, if it may be several addresses."""
        if isinstance(place.address, int):
            self._store(state, place.address + offset, size, data, happens=1)
        for at in place.candidates:
            self._store(state, at + offset, size, data, happens=self._words.equal(place.address, at))

    def _store(self, state: State, address: int, size: int, data: Word, happens: Word) -> None:
        device, words, written = self._device, self._words, self._usage.written
        if device.marks.trigger and happens == 1 and isinstance(value := words.field(data, 0, 8 * size), int):
            state.trigger_is_high = device.marks.trigger.get((address, value), state.trigger_is_high)
        if address in device.outputs or (device.peripherals and device.is_peripheral(address)):
            return
        for distance, lowest, width, before in _pieces(address & 3, size):
            at = (address & ~3) + distance
            bits = ((1 << width) - 1) << lowest
            old = self.word(state, at)
            rest = words.narrowed(old, WORD & ~bits) if width < 32 else 0
            state.memory[at] = words.choose(
                happens, words.insert(rest, words.right(data, before), lowest, width), old
            )
            written[at] = written.get(at, 0) | bits
            if happens == 1:
                state.written[at] = state.written.get(at, 0) | bits
