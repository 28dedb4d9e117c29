"""Tables that are looked up by a masked index.

The entries of a masked table are functions of a few words, such as an input mask m and an output mask n.
They are computed for every value of those. Where a bit of such a word only changes every index, or every
entry, by one XOR, it is taken out of the table. So a table T with T[i ^ m] = S[i] ^ n gives S[index ^ m] ^ n,
however the code has built it. Any other bit becomes part of the index of a larger table of constants.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import reduce
from math import gcd
from typing import NamedTuple

import numpy as np

from ....core.arrays import Array
from ..expressions.arithmetic import Arithmetic
from ..expressions.cones import Uses, common_sources, evaluated
from ..expressions.numbers import Entries, deposited
from ..expressions.terms import ZERO_BIT, Term, constant, up_to_highest

#: A table may depend on so many bits, and have so many bytes for all their values together.
_MAX_BITS = 16
_MAX_BYTES = 1 << 26


class MaskedStore(NamedTuple):
    """A store whose address depends on a share."""

    address: Term
    width: int
    data: Term


class StoredWord(NamedTuple):
    """What a word held, and the masked stores that may have hit it since."""

    before: Term
    stores: tuple[MaskedStore, ...]


class _Table(NamedTuple):
    """Entry i is `entries[i ^ index_mask] ^ value_mask`."""

    entries: Entries
    index_mask: Term
    value_mask: Term
    #: The bits that are set in any entry.
    bits: int


def _bits_of(number: int) -> Iterator[int]:
    return (bit for bit in range(32) if (number >> bit) & 1)


def _xor_between(low: Array, high: Array) -> tuple[int, int] | None:
    """d and e such that high[..., i] is low[..., i ^ d] ^ e throughout, if there are any."""
    count = low.shape[-1]
    indexes = np.arange(count)
    first_low, first_high = low.reshape(-1, count)[0], high.reshape(-1, count)[0]
    for d in range(count if count.bit_count() == 1 else 1):
        e = first_high[0] ^ first_low[d]
        if (first_high == first_low[indexes ^ d] ^ e).all() and (high == low[..., indexes ^ d] ^ e).all():
            return d, int(e)
    return None


class _Contents:
    """The bytes in a range of addresses, for every value of the words that they depend on."""

    def __init__(self, span: range, words: Mapping[int, StoredWord]) -> None:
        self._span, self._words = span, words
        # Each word's stores are the last ones of the longest list, if they share all their candidates.
        self._stores = max((word.stores for word in words.values()), key=len)
        self.sources: dict[Term, int] = {}

    def bytes(self) -> Array | None:
        """[value of the `sources`, address], or None if that is too much to compute."""
        if any(word.stores != self._stores for word in self._words.values()):
            return None
        uses = [
            use
            for store in self._stores
            for use in ((store.address, store.address.varying), (store.data, (1 << (8 * store.width)) - 1))
        ]
        if uses and (filled := self._filled(uses, {})) is not None:  # the stores leave nothing of the old
            return filled
        old = {at: word.before for at, word in self._words.items()}
        return self._filled([*uses, *((term, self._bits_inside(at)) for at, term in old.items())], old)

    def _bits_inside(self, address: int) -> int:
        return sum(0xFF << (8 * byte) for byte in range(4) if address + byte in self._span)

    def _filled(self, uses: Uses, old: Mapping[int, Term]) -> Array | None:
        sources = common_sources(uses)
        if sources is None:
            return None
        count = sum(bits.bit_count() for bits in sources.values())
        if count > _MAX_BITS or len(self._span) << count > _MAX_BYTES:
            return None
        self.sources = sources
        rows, values, done = np.arange(1 << count), {}, 0
        for term, bits in sources.items():
            values[term] = deposited(rows >> done, bits) | np.uint32(term.constant)
            done += bits.bit_count()

        start, size = self._span.start, len(self._span)
        table = np.zeros((size + 1, len(rows)), np.uint8)  # the last byte takes what falls outside
        is_set = np.zeros(table.shape, bool)
        for at, term in old.items():
            if (word := evaluated(term, self._bits_inside(at), values)) is None:
                return None
            for byte in range(4):
                if at + byte in self._span:
                    table[at + byte - start] = (word >> np.uint32(8 * byte)).astype(np.uint8)
        for store in self._stores:
            address = evaluated(store.address, store.address.varying, values)
            data = evaluated(store.data, (1 << (8 * store.width)) - 1, values)
            if address is None or data is None:
                return None
            for byte in range(store.width):
                offset = np.minimum(address + np.uint32(byte) - np.uint32(start), size)
                table[offset, rows] = (data >> np.uint32(8 * byte)).astype(np.uint8)
                is_set[offset, rows] = True
        return table[:size].T if old or is_set[:size].all() else None


class Tables:
    """The tables of one path. One that does not change is worked out once."""

    def __init__(self, terms: Arithmetic) -> None:
        self._terms = terms
        self._known: dict[Hashable, _Table | None] = {}

    def look_up(
        self, address: Term, candidates: Sequence[int], width: int, words: Mapping[int, StoredWord]
    ) -> Term:
        """The aligned `width` bytes at one of the `candidates`. `words` are those in which they lie."""
        terms, first = self._terms, candidates[0]
        spacing = gcd(*(at - first for at in candidates)) or width
        stride = spacing & -spacing
        addresses = range(first, candidates[-1] + 1, stride)
        key = addresses, width, *((at, word.before, word.stores[-1:]) for at, word in words.items())
        if key not in self._known:
            self._known[key] = self._tabulate(addresses, width, words)
        if (table := self._known[key]) is None:
            stores = dict.fromkeys(store for word in words.values() for store in word.stores)
            sources = [word.before for word in words.values()]
            sources += (term for store in stores for term in (store.address, store.data))
            return terms.function("opaque", address, *sources, bits=(1 << (8 * width)) - 1)
        offset = terms.subtract(address, constant(first))
        index = terms.field(offset, stride.bit_length() - 1, (len(addresses) - 1).bit_length())
        entry = terms.function(
            "look up", terms.xor(index, table.index_mask), bits=table.bits, detail=table.entries
        )
        return terms.xor(entry, table.value_mask)

    def _tabulate(self, addresses: range, width: int, words: Mapping[int, StoredWord]) -> _Table | None:
        contents = _Contents(range(addresses[0], addresses[-1] + width), words)
        if (table := contents.bytes()) is None:
            return None
        entries = np.zeros((len(table), len(addresses)), np.uint32)
        for byte in range(width):
            column = table[:, byte :: addresses.step][:, : len(addresses)]
            entries |= column.astype(np.uint32) << np.uint32(8 * byte)

        terms = self._terms
        index_bits = (len(addresses) - 1).bit_length()
        index_parts, value_parts = [constant(0)], [constant(0)]
        kept = 0
        for term, bit in [(term, bit) for term, bits in contents.sources.items() for bit in _bits_of(bits)]:
            halves = entries.reshape(-1, 2, 1 << kept, len(addresses))
            if found := _xor_between(halves[:, 0], halves[:, 1]):
                index_change, value_change = found
                entries = halves[:, 0].reshape(-1, len(addresses))
            else:
                index_change, value_change = 1 << (index_bits + kept), 0
                kept += 1
            for parts, change in ((index_parts, index_change), (value_parts, value_change)):
                parts.append(
                    terms.route(term, tuple(bit if (change >> at) & 1 else ZERO_BIT for at in range(32)))
                )
        padded = np.pad(entries, ((0, 0), (0, up_to_highest(len(addresses) - 1) + 1 - len(addresses))))
        return _Table(
            Entries(padded.ravel()),
            reduce(terms.xor, index_parts),
            reduce(terms.xor, value_parts),
            bits=int(np.bitwise_or.reduce(padded, axis=None)),
        )
