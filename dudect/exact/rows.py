"""The input of one call as a row of bytes: what lies in memory, and then the key of the random stream."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from ...capture._engine import SOURCE_STREAM
from ...capture.emulator.random_stream import RandomStream
from ...capture.engine.tracking import source_bit, source_of
from ...capture.inputs.calls import SEED_BYTES, Calls, Operation
from ...capture.inputs.seeds import Randomness, random_bytes
from ...core.arguments import Input, Public
from ...core.arrays import Array, Bytes
from ...core.shares import Add, Sharing, Xor
from ...core.symbolic.device import MASK, RANDOM, STREAM
from ...firmware import Image

#: A finding shows so many words of the stream.
_SHOWN_WORDS = 16


class RowLayout:
    """Where each input lies in a row, with all its shares. Only the inputs in `varied` may differ."""

    def __init__(self, image: Image, operation: Operation, varied: Collection[str]) -> None:
        layout = self._sizes = image.layout
        self._names = [*layout.signature.inputs, RANDOM]
        self.inputs: dict[str, Input] = {
            name: replace(argument, count=size) if layout.tag else argument  # an AEAD reads only the start
            for name, size in operation.widths(layout).items()
            for argument in [layout.signature.inputs[name]]
        }
        sizes = {name: argument.stored_bytes for name, argument in self.inputs.items()}
        self.fields: dict[str, slice] = {}
        self.width = 0
        for name, size in (sizes | {RANDOM: layout.random, STREAM: SEED_BYTES}).items():
            self.fields[name] = slice(self.width, self.width + size)
            self.width += size
        #: For each column, the source that the engine is told, and whether the attacker knows it.
        self.sources: Array = np.zeros(self.width, np.uint32)
        self.is_public: Array = np.zeros(self.width, bool)
        self.sources[self.fields[RANDOM]] = source_bit(len(self._names) - 1)
        for name, argument in self.inputs.items():
            self.is_public[self.fields[name]] = isinstance(argument, Public)
            if name in varied or argument.shared.shares > 1:
                self.sources[self.fields[name]] = source_of(layout.signature, name)

    def rows(self, values: dict[str, Bytes], count: int, random: Randomness | None) -> Bytes:
        """Plain values as rows, with fresh masks and random bytes or, with no generator, zeros."""
        rows = np.zeros((count, self.width), np.uint8)
        if random:
            rows[:] = random_bytes(random, count, self.width)
        calls = Calls.split_into_shares(values, self._sizes, random)
        for name in values:
            rows[:, self.fields[name]] = np.hstack(calls.shares(name))
        return rows

    def pieces(self, rows: Bytes, name: str) -> list[Bytes]:
        """One field, in the pieces that lie apart in memory."""
        count = self.inputs[name].shared.pieces if name in self.inputs else 1
        return [np.ascontiguousarray(piece) for piece in np.hsplit(rows[:, self.fields[name]], count)]

    def calls(self, rows: Bytes) -> Calls:
        values, masks = {}, {}
        for name, argument in self.inputs.items():
            pieces = self.pieces(rows, name)
            values[name] = argument.shared.joined(pieces, argument.dtype, argument.length)
            if argument.shared.shares > 1:
                masks[name] = argument.shared.masks_in(pieces, argument.dtype)
        return Calls(values, masks, self.pieces(rows, STREAM)[0], self._sizes, rows[:, self.fields[RANDOM]])

    def limits(self) -> Iterator[tuple[int, int, int]]:
        """The first column, the size and the bound of each stored element that has a range of its own."""
        for name, argument in self.inputs.items():
            size, field = argument.dtype.itemsize, self.fields[name]
            bound = _stored_bound(argument)
            if bound < 1 << (8 * size):
                yield from ((column, size, bound) for column in range(field.start, field.stop, size))

    def allows(self, row: Bytes, valid: Bytes) -> bool:
        """Whether a row that was made by changing a `valid` one is sure to be an input too."""
        for name, argument in self.inputs.items():
            data = row[self.fields[name]]
            if np.array_equal(data, valid[self.fields[name]]):
                continue
            sharing = argument.shared
            if argument.draw is not None or isinstance(sharing, Sharing):
                return False
            value = sharing.joined(self.pieces(row[None], name), argument.dtype, argument.length)
            masks = self.calls(row[None]).masks.get(name)
            stored = [value] if masks is None else sharing.to_pieces(value, masks, argument.dtype)
            if not np.array_equal(argument.in_range(value), value) or (np.hstack(stored) != data).any():
                return False
            if masks is not None and masks.view(f"<u{argument.dtype.itemsize}").max() >= _mask_bound(
                argument
            ):
                return False
        return True

    def names(self, sources: int) -> tuple[str, ...]:
        """The secrets whose bits are set in `sources`."""
        names = [
            name
            for number, name in enumerate(self._names)
            if sources & source_bit(number) and not isinstance(self.inputs.get(name), Public)
        ]
        return (*names, STREAM) if sources & SOURCE_STREAM else tuple(names)

    def describe(self, row: Bytes, sources: Collection[str]) -> Mapping[str, str]:
        """The plain values and any masks, in hex, and the randomness that is among the `sources`."""
        calls = self.calls(row[None])
        parts = calls.values | {name + MASK: mask for name, mask in calls.masks.items()}
        if RANDOM in sources or not sources:  # a secret that is in a register at the trigger has no name
            parts[RANDOM] = row[self.fields[RANDOM]]
        if STREAM in sources:
            stream = RandomStream(int(calls.stream_keys[0]), is_off=False)
            parts[STREAM] = np.array([stream.next_word() for _ in range(_SHOWN_WORDS)], "<u4").view(np.uint8)
        return {name: data.tobytes().hex() for name, data in parts.items() if data.size}


def _mask_bound(argument: Input) -> int:
    sharing = argument.shared
    assert not isinstance(sharing, Sharing)
    if isinstance(sharing, Add):
        return sharing.modulus_for(argument.dtype)
    return sharing.masked_bits(argument.dtype) + 1


def _stored_bound(argument: Input) -> int:
    """Each element in memory, taken as unsigned, is less than this."""
    sharing = argument.shared
    if sharing.shares == 1:
        return argument.bound
    if isinstance(sharing, Sharing) or (isinstance(sharing, Xor) and sharing.rotate):
        return 1 << (8 * argument.dtype.itemsize)
    return _mask_bound(argument)
