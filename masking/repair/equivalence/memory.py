"""Memory as the stores of one block leave it, whatever its pointers are."""

from collections.abc import Hashable
from typing import NamedTuple

from .terms import Terms

#: A byte of a term.
_Byte = tuple[int, int]


class _Run(NamedTuple):
    """Stores in a row through one pointer. Their order does not matter, but for those to the same byte."""

    root: int
    bytes: dict[int, _Byte]
    #: A term for all of memory before them.
    before: int


class Memory:
    """Any two different pointers may point at the same place."""

    def __init__(self, terms: Terms, name: str) -> None:
        self._terms, self._first = terms, terms.of(name)
        self._runs: list[_Run] = []

    def copy(self) -> "Memory":
        other = Memory(self._terms, "")
        other._first, other._runs = self._first, [run._replace(bytes=run.bytes.copy()) for run in self._runs]
        return other

    @property
    def whole(self) -> int:
        """A term for all of it."""
        if not self._runs:
            return self._first
        root, stored, before = self._runs[-1]
        return self._terms.of("stored", before, root, frozenset(stored.items()))

    def _add(self, root: int, stored: dict[int, _Byte]) -> None:
        if self._runs and self._runs[-1].root == root:
            self._runs[-1].bytes.update(stored)
        elif stored:
            self._runs.append(_Run(root, stored, self.whole))

    def store(self, address: int, width: int, word: int) -> None:
        root, offset = self._terms.split(address)
        self._add(root, {offset + byte: (word, byte) for byte in range(width)})

    def load(self, address: int, width: int, is_signed: bool) -> int:
        root, offset = self._terms.split(address)
        if self._runs and self._runs[-1].root == root:
            _, stored, before = self._runs[-1]
        else:
            stored, before = {}, self.whole
        found: list[Hashable] = [stored.get(offset + byte) for byte in range(width)]
        word, _ = stored.get(offset, (0, 0))
        if found == [(word, byte) for byte in range(4)]:
            return word
        return self._terms.of("load", before, address, is_signed, *found)

    def forget_below(self, top: int) -> None:
        """An interrupt may write below the stack pointer at any time, so nothing there counts."""
        root, offset = self._terms.split(top)
        if any(run.root == root and min(run.bytes) < offset for run in self._runs):
            runs, self._runs = self._runs, []
            for run in runs:
                self._add(
                    run.root, {at: byte for at, byte in run.bytes.items() if run.root != root or at >= offset}
                )
