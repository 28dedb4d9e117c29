"""The verifier's picture of memory. Shares, random words and leftovers are made when first touched."""

import random
from collections.abc import Collection, Mapping, Sequence
from functools import reduce

from ...core.symbolic.execution import Execution
from ..algebra import WITNESSES
from .paths import CallPath
from .terms import ZERO_BIT, Term, Terms, constant, field_route

#: A mask or a secret: which of the two, its buffer's index and its offset there.
Leaf = tuple[str, int, int]
#: The index that stands for the buffer of random bytes.
_RANDOM_BUFFER = -1


def free_witnesses(execution: Execution) -> list[dict[str, bytes]]:
    """Real inputs to try for a counterexample, where any input takes the path."""
    generator = random.Random(1)
    witnesses = [dict[str, bytes]() for _ in range(WITNESSES)]
    for name, size, _ in execution.secrets:
        if name:
            values = [bytes(size), b"\xff" * size, *(generator.randbytes(size) for _ in witnesses[2:])]
            for witness, value in zip(witnesses, values, strict=True):
                witness[name] = value
    return witnesses


class TermMemory:
    """RAM as a term for each aligned word. The masks in `published` are taken to be public values."""

    def __init__(
        self,
        execution: Execution,
        path: CallPath,
        terms: Terms,
        witnesses: Sequence[Mapping[str, bytes]],
        published: Collection[Leaf],
    ) -> None:
        self._execution, self._path, self._terms = execution, path, terms
        self._witnesses, self._published = witnesses, published
        self._words: dict[int, Term] = {}
        self.leaves: dict[Leaf, Term] = {}
        #: For each byte that the host writes: its buffer, its offset, and what it is the XOR of.
        self._owners: dict[int, tuple[int, int, tuple[str, ...]]] = {
            at: (_RANDOM_BUFFER, offset, ("mask",)) for offset, at in enumerate(execution.random)
        }
        for index, (_, size, shares) in enumerate(execution.secrets):
            parts = [("secret", "mask"), ("mask",)] if len(shares) > 1 else [("secret",)]
            for start, kinds in zip(shares, parts, strict=True):
                self._owners |= {start + offset: (index, offset, kinds) for offset in range(size)}

    def _leaf(self, kind: str, buffer: int, offset: int, size: int) -> Term:
        """The variables for `size` bytes."""
        key = kind, buffer, offset
        if key in self.leaves:
            return self.leaves[key]
        if key in self._published:
            leaf = self._terms.public((1 << (8 * size)) - 1, 0)
        elif kind == "mask":
            leaf = self._terms.mask(8 * size)
        else:
            name = self._execution.secrets[buffer].name or ""
            values = [
                int.from_bytes(witness.get(name, b"")[offset : offset + size], "little")
                for witness in self._witnesses
            ]
            leaf = self._terms.secret(
                [sum(((value >> bit) & 1) << i for i, value in enumerate(values)) for bit in range(8 * size)]
            )
        self.leaves[key] = leaf
        return leaf

    def inherited(self, address: int) -> int:
        """The bits of an aligned word that the host does not write."""
        return sum(0xFF << (8 * byte) for byte in range(4) if address + byte not in self._owners)

    def _left_behind(self, address: int) -> Term:
        """The part of an aligned word that the start-up or an earlier call left."""
        terms, shape, bits = self._terms, self._path.found(address), self.inherited(address)
        if not shape.unknown & bits:
            return constant(shape.value & bits)
        kept = self._path.call.memory.kept.get(address, shape.value)
        public = terms.public(
            shape.unknown & ~shape.secret & bits, self._path.state.model.value(kept) & bits & ~shape.secret
        )
        return terms.xor(public, terms.leftover(shape.secret & bits, address))

    def _initial(self, address: int) -> Term:
        """An aligned word as the call finds it.

        Buffers of whole words have variables by the word, and others by the byte.
        """
        terms = self._terms
        pieces: dict[tuple[int, int], dict[Term, list[int]]] = {}
        for byte in range(4):
            if owner := self._owners.get(address + byte):
                buffer, offset, kinds = owner
                by_byte = buffer != _RANDOM_BUFFER and self._execution.secrets[buffer].size % 4 != 0
                size = 1 if by_byte else 4
                first = offset - offset % size
                routes = pieces.setdefault((buffer, first), {})
                for kind in kinds:
                    route = routes.setdefault(self._leaf(kind, buffer, first, size), [ZERO_BIT] * 32)
                    route[8 * byte : 8 * byte + 8] = field_route(8 * (offset - first), 8)[:8]
        word = self._left_behind(address)
        for routes in pieces.values():
            parts = (terms.route(leaf, tuple(route)) for leaf, route in routes.items())
            word = terms.xor(word, reduce(terms.xor, parts))
        return word

    def word(self, address: int) -> Term:
        if address not in self._words:
            self._words[address] = self._initial(address)
        return self._words[address]

    def write(self, address: int, word: Term) -> None:
        self._words[address] = word
