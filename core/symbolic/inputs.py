"""What the host writes before a call, as expressions: each share in terms of its value and its masks.

Every variable is one byte that may have any value. An element with a range is such bytes, reduced into that
range, so that no model of the variables can leave it.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np

from ..arguments import Input, Public
from ..shares import Add, Sharing, Xor, draw_from
from .device import MASK, InputBuffer
from .solving import Model
from .words import Shape, Variable, Word, Words

_SECRET_BYTE, _PUBLIC_BYTE = Shape(0, 0xFF, 0xFF), Shape(0, 0xFF)
_LIMB_BITS = 32
_LIMB = (1 << _LIMB_BITS) - 1

#: One element as its 32-bit limbs, the lowest first. Only an element of 64 bits has two.
Limbs: TypeAlias = Sequence[Word]


class _Arithmetic:
    """Arithmetic on elements of `size` bytes."""

    def __init__(self, words: Words, size: int) -> None:
        self._words, self._bits = words, 8 * size

    def constant(self, number: int) -> Limbs:
        return [(number >> lowest) & _LIMB for lowest in range(0, self._bits, _LIMB_BITS)]

    def each(self, operation: Callable[[Word, Word], Word], a: Limbs, b: Limbs) -> Limbs:
        return list(map(operation, a, b))

    def low_bits(self, a: Limbs, count: int) -> Limbs:
        return self.each(self._words.bit_and, a, self.constant((1 << count) - 1))

    def _difference(self, a: Limbs, b: Limbs) -> tuple[Limbs, Word]:
        """a - b, and 1 where that borrows."""
        words = self._words
        limbs: list[Word] = []
        borrow: Word = 0
        for one, other in zip(a, b, strict=True):
            difference = words.subtract(one, other)
            limbs.append(words.bit_and(words.subtract(difference, borrow), _LIMB))
            borrow = words.bit_or(words.below(one, other), words.below(difference, borrow))
        return limbs, borrow

    def reduced(self, a: Limbs, bound: int) -> Limbs:
        """The element, brought below `bound`. One that is below it already stays as it is."""
        words, bits = self._words, (bound - 1).bit_length()
        if bound.bit_count() == 1:
            return self.low_bits(a, bits)
        if bits <= _LIMB_BITS:
            return [words.divide(a[0], bound, op="remainder"), *self.constant(0)[1:]]
        a = self.low_bits(a, bits)
        less, borrows = self._difference(a, self.constant(bound))
        return self.each(lambda own, smaller: words.choose(borrows, own, smaller), a, less)

    def minus(self, a: Limbs, b: Limbs, modulus: int) -> Limbs:
        """a - b, where both are below the modulus. One that is no power of two fits a limb."""
        words = self._words
        difference, borrows = self._difference(a, b)
        if modulus.bit_count() > 1:
            difference = [words.add(difference[0], words.choose(borrows, modulus, 0)), *difference[1:]]
        return self.low_bits(difference, (modulus - 1).bit_length())

    def rotated(self, a: Limbs, amount: int) -> Limbs:
        """To the right."""
        words = self._words
        amount %= self._bits
        if len(a) == 1:
            return [words.rotate(a[0], amount, self._bits)] if amount else a
        low, high = a if amount < _LIMB_BITS else reversed(a)
        amount %= _LIMB_BITS
        return [
            words.bit_or(
                words.right(own, amount), words.bit_and(words.left(other, _LIMB_BITS - amount), _LIMB)
            )
            for own, other in ((low, high), (high, low))
        ]


def _is_bytewise(argument: Input) -> bool:
    """Whether each byte of a share depends only on the bytes of the value and the masks at its own offset."""
    sharing = argument.shared
    is_plain_xor = isinstance(sharing, Xor) and not (sharing.rotate or sharing.interleaved)
    return is_plain_xor and argument.bound == 1 << (8 * argument.dtype.itemsize)


def _regular(buffer: InputBuffer) -> tuple[Input, Xor | Add]:
    """The argument and the sharing of a buffer whose algebra is known."""
    assert buffer.argument
    sharing = buffer.argument.shared
    assert not isinstance(sharing, Sharing)
    return buffer.argument, sharing


class Inputs:
    """The inputs of one call. With a `model` they are its numbers."""

    def __init__(self, words: Words, call: int, model: Model | None = None) -> None:
        self._words, self._call, self._model = words, call, model

    def variables(self, name: str, offsets: range, shape: Shape = _SECRET_BYTE) -> Word:
        """Up to four bytes of one name, as a word."""
        word: Word = 0
        for index, offset in enumerate(offsets):
            variable = Variable(name, self._call, offset)
            byte = self._model[variable] & 0xFF if self._model else self._words.variable(variable, shape)
            word = self._words.bit_or(word, self._words.left(byte, 8 * index))
        return word

    def _plain(self, buffer: InputBuffer, offsets: range) -> Word:
        if buffer.fixed is not None:
            return int.from_bytes(buffer.fixed[offsets.start : offsets.stop], "little")
        shape = _PUBLIC_BYTE if isinstance(buffer.argument, Public) else _SECRET_BYTE
        return self.variables(buffer.name, offsets, shape)

    def _mask(self, buffer: InputBuffer, share: int, offsets: range) -> Word:
        start = (share - 1) * buffer.size
        return self.variables(buffer.name + MASK, range(start + offsets.start, start + offsets.stop))

    @staticmethod
    def _limb_offsets(argument: Input, element: int) -> list[range]:
        size = argument.dtype.itemsize
        return [range(at, at + min(size, 4)) for at in range(element * size, (element + 1) * size, 4)]

    def value(self, buffer: InputBuffer, element: int) -> Limbs:
        """One element of the plain value."""
        argument, _ = _regular(buffer)
        limbs = [self._plain(buffer, offsets) for offsets in self._limb_offsets(argument, element)]
        return _Arithmetic(self._words, argument.dtype.itemsize).reduced(limbs, argument.bound)

    def mask(self, buffer: InputBuffer, share: int, element: int) -> Limbs:
        """One element of the mask of a share, from share 1 on."""
        argument, sharing = _regular(buffer)
        limbs = [self._mask(buffer, share, offsets) for offsets in self._limb_offsets(argument, element)]
        if isinstance(sharing, Add):
            bound = sharing.modulus_for(argument.dtype)
        else:
            bound = sharing.masked_bits(argument.dtype) + 1
        return _Arithmetic(self._words, argument.dtype.itemsize).reduced(limbs, bound)

    def _stored_element(self, buffer: InputBuffer, index: int) -> Limbs:
        argument, sharing = _regular(buffer)
        arithmetic = _Arithmetic(self._words, argument.dtype.itemsize)
        share, element = sharing.share_at(index, argument.length)
        if share:
            mask = self.mask(buffer, share, element)
            return arithmetic.rotated(mask, share * sharing.rotate) if isinstance(sharing, Xor) else mask
        first = self.value(buffer, element)
        for mask in (self.mask(buffer, other, element) for other in range(1, sharing.shares)):
            if isinstance(sharing, Add):
                first = arithmetic.minus(first, mask, sharing.modulus_for(argument.dtype))
            else:
                first = arithmetic.each(self._words.xor, first, mask)
        return first

    def stored(self, buffer: InputBuffer, piece: int, offsets: range) -> Word:
        """Up to four bytes of one piece of a buffer, as they lie in memory."""
        words, argument = self._words, buffer.argument
        if argument is None or _is_bytewise(argument):
            if piece:
                return self._mask(buffer, piece, offsets)
            masks = (self._mask(buffer, share, offsets) for share in range(1, len(buffer.shares)))
            return reduce(words.xor, masks, self._plain(buffer, offsets))
        if isinstance(argument.shared, Sharing):  # its masks are all that is stored
            return self.variables(buffer.name + MASK, offsets)
        size = argument.dtype.itemsize
        word: Word = 0
        done = 0
        while done < len(offsets):
            index, within = divmod(piece * argument.piece_bytes + offsets[done], size)
            count = min(len(offsets) - done, size - within, 4 - within % 4)
            limb = self._stored_element(buffer, index)[within // 4]
            word = words.bit_or(word, words.left(words.field(limb, 8 * (within % 4), 8 * count), 8 * done))
            done += count
        return word


def drawn_bytes(buffers: Iterable[InputBuffer], call: int, seed: int) -> dict[Variable, int]:
    """One value of each argument that has a `draw`, which is all that knows its values."""
    drawn: dict[Variable, int] = {}
    for buffer in buffers:
        if buffer.is_drawn:
            assert buffer.argument
            (value,) = buffer.argument.random_values(draw_from(np.random.default_rng(seed)), 1)
            drawn |= {Variable(buffer.name, call, offset): int(byte) for offset, byte in enumerate(value)}
    return drawn
