"""ForkSkinny (Andreeva and others), in the convention of ForkAE's second-round submission to NIST.

The state is 16 cells, row by row, each a byte or a nibble. Skinny's rounds run from the input to the
fork, and on from there along two branches. C1's branch takes the next round keys. C0's takes those
after them, and starts by adding a constant.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ..arrays import Bytes
from .base import BlockCipher, Rows
from .skinny import SBOX, TWEAKEY_PERMUTATION

_SBOXES = {4: np.array([12, 6, 9, 0, 1, 10, 2, 11, 3, 8, 5, 13, 4, 14, 7, 15], np.uint8), 8: SBOX}
_SHIFT_ROWS = np.array([4 * row + (column - row) % 4 for row in range(4) for column in range(4)])
_BRANCH_CONSTANTS = {4: "124936da5b7fec81", 8: "0102040810204182050a142851a24488"}


@cache
def _lfsrs(bits: int) -> Bytes:
    """One step of a cell of TK1, TK2 and TK3. The last undoes the second."""
    x = np.arange(1 << bits)
    tap = 5 if bits == 8 else 2
    feedback = ((x >> (bits - 1)) ^ (x >> tap)) & 1
    second = ((x << 1) % (1 << bits)) | feedback
    return np.array([x, second, np.argsort(second)], np.uint8)


def _mix(state: Bytes) -> Bytes:
    a, b, c, d = np.hsplit(state[:, _SHIFT_ROWS], 4)
    return np.hstack([a ^ c ^ d, a, b ^ c, a ^ c])


def _unmix(state: Bytes) -> Bytes:
    a, b, c, d = np.hsplit(state, 4)
    return np.hstack([b, b ^ c ^ d, b ^ d, a ^ d])[:, np.argsort(_SHIFT_ROWS)]


@dataclass(frozen=True)
class ForkSkinny(BlockCipher):
    """One size of ForkSkinny. As a block cipher it leads from the input to C1, and its key is the whole
    tweakey.
    """

    family = "forkskinny"

    #: The rounds before the fork.
    trunk_rounds: int

    def encrypt(self, key: Rows, blocks: Rows, rounds: int | None = None) -> Bytes:
        keys, data, rounds = self._arguments(key, blocks, rounds)
        return self._octets(self._forward(self._cells(data), self._additions(keys, rounds)))

    def decrypt(self, key: Rows, blocks: Rows, rounds: int | None = None) -> Bytes:
        keys, data, rounds = self._arguments(key, blocks, rounds)
        return self._octets(self._backward(self._cells(data), self._additions(keys, rounds)))

    def fork(self, key: Rows, blocks: Rows) -> tuple[Bytes, Bytes]:
        """C0 and C1."""
        state, trunk, first, second = self._prepare(key, blocks)
        state = self._forward(state, trunk)
        c0 = self._forward(state ^ self._branch_constant, second)
        return self._octets(c0), self._octets(self._forward(state, first))

    def invert(self, key: Rows, c0: Rows) -> tuple[Bytes, Bytes]:
        """From C0, the input and C1."""
        state, trunk, first, second = self._prepare(key, c0)
        state = self._backward(state, second) ^ self._branch_constant
        return self._octets(self._backward(state, trunk)), self._octets(self._forward(state, first))

    def intermediates(self, key: Rows, blocks: Rows) -> dict[str, Bytes]:
        """The common names, on the way to C1. A round key is zero in the two lower rows."""
        keys, data, rounds = self._arguments(key, blocks, None)
        state, steps = self._cells(data), []
        for round_key, constant in zip(self._round_keys(keys, rounds), _constants(rounds), strict=True):
            substituted = _SBOXES[self._cell_bits][state]
            output = _mix(substituted ^ round_key ^ constant)
            steps.append((state, substituted, np.broadcast_to(round_key, state.shape), output))
            state = output
        names = ("sbox_input", "sbox_output", "round_key", "round_output")
        return {name: np.stack([step[i] for step in steps]) for i, name in enumerate(names)}

    @property
    def _cell_bits(self) -> int:
        return self.block_bytes // 2

    @property
    def _branch_constant(self) -> Bytes:
        return self._cells(np.frombuffer(bytes.fromhex(_BRANCH_CONSTANTS[self._cell_bits]), np.uint8)[None])

    def _cells(self, data: Bytes) -> Bytes:
        return data if self._cell_bits == 8 else np.dstack([data >> 4, data & 15]).reshape(len(data), -1)

    def _octets(self, cells: Bytes) -> Bytes:
        return np.ascontiguousarray(cells if self._cell_bits == 8 else (cells[:, ::2] << 4) | cells[:, 1::2])

    def _round_keys(self, keys: Bytes, count: int) -> Bytes:
        """Indexed [round, row of `keys`, cell]."""
        padded = np.pad(keys, ((0, 0), (0, -self.key_bytes % self.block_bytes)))
        arrays = self._cells(padded).reshape(len(keys), -1, 16)
        which, lfsrs = np.arange(arrays.shape[1])[:, None], _lfsrs(self._cell_bits)
        round_keys = np.zeros((count, len(keys), 16), np.uint8)
        for round_key in round_keys:
            round_key[:, :8] = np.bitwise_xor.reduce(arrays[:, :, :8], axis=1)
            arrays = arrays[:, :, TWEAKEY_PERMUTATION]
            arrays[:, :, :8] = lfsrs[which, arrays[:, :, :8]]
        return round_keys

    def _additions(self, keys: Bytes, count: int) -> Bytes:
        return self._round_keys(keys, count) ^ _constants(count)

    def _prepare(self, key: Rows, blocks: Rows) -> tuple[Bytes, Bytes, Bytes, Bytes]:
        """The cells, and what the rounds add in the trunk, in C1's branch and in C0's."""
        keys, data, rounds = self._arguments(key, blocks, None)
        trunk, first, second = np.split(
            self._additions(keys, 2 * rounds - self.trunk_rounds), [self.trunk_rounds, rounds]
        )
        return self._cells(data), trunk, first, second

    def _forward(self, state: Bytes, additions: Bytes) -> Bytes:
        for addition in additions:
            state = _mix(_SBOXES[self._cell_bits][state] ^ addition)
        return state

    def _backward(self, state: Bytes, additions: Bytes) -> Bytes:
        inverse = np.argsort(_SBOXES[self._cell_bits]).astype(np.uint8)
        for addition in additions[::-1]:
            state = inverse[_unmix(state) ^ addition]
        return state


@cache
def _constants(count: int) -> Bytes:
    """Indexed [round, 1, cell]. Unlike Skinny's, the register has 7 bits, and cell 2 gets a constant too."""
    cells, register = np.zeros((count, 1, 16), np.uint8), 0
    for constant in cells:
        feedback = ((register >> 6) ^ (register >> 5) ^ 1) & 1
        register = ((register << 1) & 0x7F) | feedback
        constant[0, [0, 2, 4, 8]] = register & 15, 2, register >> 4, 2
    return cells


FORKSKINNY_64_192 = ForkSkinny("forkskinny-64-192", 8, 24, rounds=40, trunk_rounds=17)
FORKSKINNY_128_192 = ForkSkinny("forkskinny-128-192", 16, 24, rounds=48, trunk_rounds=21)
FORKSKINNY_128_256 = ForkSkinny("forkskinny-128-256", 16, 32, rounds=48, trunk_rounds=21)
FORKSKINNY_128_288 = ForkSkinny("forkskinny-128-288", 16, 36, rounds=56, trunk_rounds=25)
