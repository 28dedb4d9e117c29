"""The quickest argument: a word that lacks some share of every secret tells nothing of any.

A set of shares is an integer. Each shared element, and each leftover, has a byte of it, with a bit for each
share. Every share also sets the bits that its element has no use for. So a set holds all shares of an element
exactly where a byte is full.
"""

from collections.abc import Iterable

from ....core.shares import MAX_SHARES
from ...algebra import INPUTS, variables
from .terms import Term

_ALL = (1 << MAX_SHARES) - 1


class ShareSets:
    """The numbering of the shares on one path."""

    def __init__(self) -> None:
        #: For each byte, the origin of its secret. `_first_bits` has the lowest bit of each.
        self._origins: list[int] = []
        self._first_bits = 0

    def new(self, shares: int, origin: int = INPUTS) -> tuple[int, list[int]]:
        """The set of all shares of a new element, and that of each one."""
        lowest = MAX_SHARES * len(self._origins)
        self._origins.append(origin)
        self._first_bits |= 1 << lowest
        unused = _ALL >> shares << shares
        return _ALL << lowest, [(unused | (1 << share)) << lowest for share in range(shares)]

    def complete(self, terms: Iterable[Term]) -> int:
        """The elements of which the terms, between them, hold every share, as the lowest bit of each."""
        held = 0
        for term in terms:
            held |= term.shares
        for distance in (4, 2, 1):
            held &= held >> distance
        return held & self._first_bits

    def origins(self, elements: int) -> frozenset[int]:
        return frozenset(self._origins[index // MAX_SHARES] for index in variables(elements))
