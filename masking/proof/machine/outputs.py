"""The public outputs of a call, as the terms that an attacker knows once it has ended."""

from collections.abc import Iterator
from functools import reduce

from ....core.arguments import Argument
from ....core.shares import Add, Xor
from ..expressions.arithmetic import Arithmetic
from ..expressions.terms import Term, constant
from .memory import TermMemory


def _bytes_at(terms: Arithmetic, memory: TermMemory, address: int, size: int) -> Term:
    """Bytes that lie within one word."""
    return terms.field(memory.word(address & ~3), 8 * (address % 4), 8 * size)


def _words_of(terms: Arithmetic, memory: TermMemory, span: range) -> Iterator[Term]:
    for aligned in range(span.start & ~3, span.stop, 4):
        first = max(aligned, span.start)
        yield _bytes_at(terms, memory, first, min(aligned + 4, span.stop) - first)


def known_words(terms: Arithmetic, memory: TermMemory, output: Argument, address: int) -> list[Term]:
    """The value of an output that lies at `address`. Of one in shares, only their join is known."""
    sharing, size = output.shared, output.dtype.itemsize
    stored = range(address, address + output.stored_bytes)
    if sharing.shares == 1:
        return list(_words_of(terms, memory, stored))
    if isinstance(sharing, Xor) and not sharing.rotate and size <= 4:
        join, bits = terms.xor, (1 << (8 * size)) - 1
    elif isinstance(sharing, Add) and size <= 4 and sharing.modulus_for(output.dtype).bit_count() == 1:
        join, bits = terms.add, sharing.modulus_for(output.dtype) - 1
    else:
        return [terms.function("opaque", *_words_of(terms, memory, stored))]
    elements: list[list[Term]] = [[] for _ in range(output.length)]
    for index, at in enumerate(stored[::size]):
        _, element = sharing.share_at(index, output.length)
        elements[element].append(_bytes_at(terms, memory, at, size))
    return [terms.bit_and(reduce(join, shares), constant(bits)) for shares in elements]
