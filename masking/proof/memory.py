"""The verifier's picture of memory, in which shares and random words are made when first touched."""

import random
from collections.abc import Iterable
from functools import reduce

from ...core.execution import Execution, Step
from .algebra import WITNESSES
from .terms import Term, Terms, constant, field_route


class Memory:
    """Aligned words. `witnesses` holds, for each secret buffer, the real values that are tried."""

    def __init__(self, execution: Execution, terms: Terms) -> None:
        self._execution, self._terms = execution, terms
        self._words: dict[int, Term] = {}
        self._leaves: dict[tuple[str, int, int], Term] = {}
        generator = random.Random(1)
        self.witnesses = [
            [bytes(size), b"\xff" * size, *(generator.randbytes(size) for _ in range(WITNESSES - 2))]
            if name
            else [bytes(size)] * WITNESSES
            for name, size, _ in execution.secrets
        ]
        #: For each byte that is not public: its buffer, its offset, and what it is the XOR of.
        self._owners: dict[int, tuple[int, int, tuple[str, ...]]] = {
            at: (-1, offset, ("mask",)) for offset, at in enumerate(execution.random)
        }
        for index, (_, size, shares) in enumerate(execution.secrets):
            parts = [("secret", "mask"), ("mask",)] if shares[1:] else [("secret",)]
            for start, kinds in zip(shares, parts, strict=True):
                self._owners |= {start + offset: (index, offset, kinds) for offset in range(size)}
        self._written: set[int] = set()
        self._inherited: set[int] = set()

    def _leaf(self, kind: str, buffer: int, offset: int, size: int) -> Term:
        """The variables for `size` bytes."""
        if (kind, buffer, offset) not in self._leaves:
            if kind == "mask":
                leaf = self._terms.mask(8 * size)
            else:
                rows = [
                    int.from_bytes(row[offset : offset + size], "little") for row in self.witnesses[buffer]
                ]
                leaf = self._terms.secret(
                    [sum((row >> bit & 1) << i for i, row in enumerate(rows)) for bit in range(8 * size)]
                )
            self._leaves[kind, buffer, offset] = leaf
        return self._leaves[kind, buffer, offset]

    def _initial(self, address: int) -> Term:
        """Buffers of whole words have variables by the word, and others by the byte."""
        terms, public = self._terms, self._execution.word(address) or 0
        pieces: dict[tuple[int, int], dict[Term, list[int]]] = {}
        for byte in range(4):
            if owner := self._owners.get(address + byte):
                buffer, offset, kinds = owner
                public &= ~(255 << 8 * byte)
                size = 1 if buffer >= 0 and self._execution.secrets[buffer].size % 4 else 4
                first = offset - offset % size
                routes = pieces.setdefault((buffer, first), {})
                for kind in kinds:
                    route = routes.setdefault(self._leaf(kind, buffer, first, size), [-1] * 32)
                    route[8 * byte : 8 * byte + 8] = field_route(8 * (offset - first), 8)[:8]
        word = constant(public)
        for routes in pieces.values():
            parts = (terms.route(leaf, tuple(route)) for leaf, route in routes.items())
            word = terms.xor(word, reduce(terms.xor, parts))
        return word

    def word(self, address: int) -> Term:
        if address not in self._words:
            self._words[address] = self._initial(address)
        return self._words[address]

    def read(self, address: int, count: int) -> Term:
        """The aligned word around these bytes."""
        self._inherited.update(set(range(address, address + count)) - self._written - self._owners.keys())
        return self.word(address & ~3)

    def write(self, address: int, count: int, word: Term) -> None:
        """Replace the aligned word around these bytes."""
        self._written.update(range(address, address + count))
        self._words[address & ~3] = word

    def may_keep_state(self, rest: Iterable[Step]) -> bool:
        """The same, if the call's last steps cannot be followed. They might store a share anywhere."""
        stored = (at for step in rest if step.op.kind.startswith("STORE") for _, at in step.transfers())
        return self.keeps_state() or not {at & ~3 for at in self._inherited}.isdisjoint(
            at & ~3 for at in stored
        )

    def keeps_state(self) -> bool:
        """Whether the call leaves a share where it first read, so that the next call would start from it."""
        return any(self._words[at & ~3].varying >> 8 * (at & 3) & 255 for at in self._inherited)
