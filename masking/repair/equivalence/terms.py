"""Words as terms over unknown functions. Two are the same number only if they are always equal."""

from collections.abc import Hashable

_WORD = 0xFFFF_FFFF


class Terms:
    """The only laws are those that a repair uses: sums with a constant, and the algebra of XOR."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._offsets: dict[int, tuple[int, int]] = {}
        self._summands: dict[int, frozenset[int]] = {}
        self.zero = self.of("zero")
        self._summands[self.zero] = frozenset()

    def of(self, *parts: Hashable) -> int:
        """Some function, named by its first part, of the others."""
        return self._numbers.setdefault(parts, len(self._numbers))

    def split(self, term: int) -> tuple[int, int]:
        """The term as another plus a signed constant."""
        return self._offsets.get(term, (term, 0))

    def plus(self, term: int, constant: int) -> int:
        root, offset = self.split(term)
        offset = ((offset + constant + (1 << 31)) & _WORD) - (1 << 31)
        if not offset:
            return root
        total = self.of("plus", root, offset)
        self._offsets[total] = root, offset
        return total

    def constant(self, value: int) -> int:
        return self.plus(self.zero, value)

    def add(self, a: int, b: int) -> int:
        (first, offset), (second, other) = self.split(a), self.split(b)
        low, high = sorted((first, second))
        return self.plus(high if low == self.zero else self.of("add", low, high), offset + other)

    def xor(self, a: int, b: int) -> int:
        summands = self._summands.get(a, frozenset([a])) ^ self._summands.get(b, frozenset([b]))
        if len(summands) < 2:
            return next(iter(summands), self.zero)
        total = self.of("xor", summands)
        self._summands[total] = summands
        return total
