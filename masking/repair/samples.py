"""Every word that the verifier sees on a path, computed for some secrets and many masks."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ...core.arguments import Secret
from ...core.arrays import Array
from ...core.shares import Sharing, draw_from
from ...core.symbolic.device import InputBuffer
from ..proof.expressions.arithmetic import Arithmetic
from ..proof.expressions.numbers import apply
from ..proof.expressions.terms import Term
from ..proof.machine.inputs import TermInputs, Witness

#: The lanes of one group share their secrets. Long code gets fewer lanes, to stay within so many bytes.
GROUPS, _MOST_LANES, _FEWEST_LANES, _MOST_BYTES = 16, 128, 16, 600 << 20
#: Room for the XORs of rows that the search makes up.
_SPARE_ROWS = 20_000
PUBLIC_ROW, ABSENT_ROW = -1, -2


class SampledInputs(TermInputs):
    """The verifier's inputs, and also those with a `Sharing` of the user's, which have only samples."""

    def __init__(self, terms: Arithmetic, witnesses: Sequence[Witness]) -> None:
        super().__init__(terms, witnesses, publics={}, published=(), tested=())
        self.own_shares: dict[tuple[InputBuffer, int], Term] = {}

    def byte(self, buffer: InputBuffer, piece: int, offset: int) -> tuple[Term, int]:
        if not (buffer.argument and isinstance(buffer.argument.shared, Sharing)):
            return super().byte(buffer, piece, offset)
        if (buffer, offset // 4) not in self.own_shares:
            self.own_shares[buffer, offset // 4] = self._terms.mask(32)
        return self.own_shares[buffer, offset // 4], offset % 4


class Samples:
    """`words[row]` has one term's value in each lane. A path's terms take the rows from its first on."""

    def __init__(
        self, paths: Sequence[tuple[Arithmetic, SampledInputs]], witnesses: Sequence[Witness]
    ) -> None:
        self._used = sum(len(terms.made) for terms, _ in paths)
        self.lanes = _MOST_LANES
        while self.lanes > _FEWEST_LANES and 4 * GROUPS * self.lanes * self._used > _MOST_BYTES:
            self.lanes //= 2
        self._size, self._witnesses = GROUPS * self.lanes, witnesses[:GROUPS]
        self.words = np.empty((self._used + _SPARE_ROWS, self._size), np.uint32)
        self._rng = np.random.default_rng(1)
        self._sums: dict[frozenset[int], int] = {}
        self._stored: dict[InputBuffer, Array] = {}
        first = 0
        for terms, inputs in paths:
            given = {
                term: self._shares_of(buffer)[:, word] for (buffer, word), term in inputs.own_shares.items()
            }
            rows = self.words[first:]
            for term in terms.made:
                rows[term.born] = given[term] if term in given else self._lanes_of(term, rows)
            first += len(terms.made)

    def _shares_of(self, buffer: InputBuffer) -> Array:
        """The words that the user's own `split` gives, [lane, word]."""
        if buffer not in self._stored:
            argument, draw = buffer.argument, draw_from(self._rng)
            assert argument
            values = argument.random_values(draw, 1).repeat(GROUPS, axis=0)
            if isinstance(argument, Secret):
                values = np.array([np.frombuffer(each[buffer.name], np.uint8) for each in self._witnesses])
            stored = argument.shared.draw_masks(values.repeat(self.lanes, axis=0), argument.dtype, draw)
            self._stored[buffer] = np.pad(stored, ((0, 0), (0, -stored.shape[1] % 4))).view("<u4")
        return self._stored[buffer]

    def _random(self, count: int) -> Array:
        return self._rng.integers(1 << 32, size=count, dtype=np.uint32)

    def _lanes_of(self, term: Term, rows: Array) -> Array:
        inputs = [
            rows[each.born] if each.varying else np.array([each.constant], np.uint32) for each in term.inputs
        ]
        match term.op:
            case "secret":
                return np.array(term.detail.witnesses[:GROUPS], np.uint32).repeat(self.lanes)
            case "residue":
                return self._rng.integers(term.detail, size=self._size, dtype=np.uint32)
            case "mask" | "leftover":
                word = self._random(self._size)
            case "public":
                word = self._random(1)
            case "opaque":  # it is not known, but what meets its inputs badly is taken to meet it badly
                word = reduce(np.add, inputs)
            case _:
                return apply(term.op, term.detail, inputs)
        return word & np.uint32(term.varying) | np.uint32(term.constant)

    def row_of_sum(self, rows: Sequence[int]) -> int:
        """The row that holds the XOR of some others."""
        odd = frozenset(row for row in rows if row >= 0 and rows.count(row) % 2)
        if len(odd) < 2:
            return next(iter(odd), PUBLIC_ROW)
        if odd not in self._sums:
            if self._used == len(self.words):
                return PUBLIC_ROW  # the verifier will find what this misses
            self.words[self._used] = np.bitwise_xor.reduce(self.words[list(odd)])
            self._sums[odd], self._used = self._used, self._used + 1
        return self._sums[odd]
