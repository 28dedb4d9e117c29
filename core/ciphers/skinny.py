"""Skinny-128 (Beierle, Jean, Kölbl, Leander, Moradi, Peyrin, Sasaki, Sasdrich and Sim, CRYPTO 2016).

Byte 4r + c of a block is row r of column c. The key is the whole tweakey: TK1, and then any TK2 and TK3.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from .. import gf2
from ..arrays import Array, Bytes
from .base import BlockCipher, Rows
from .gift import round_constants
from .key_recovery import KeyRecovery, SboxBlockCipher

#: The cell of a tweakey array from which each cell is filled for the next round.
TWEAKEY_PERMUTATION = (9, 15, 8, 13, 10, 14, 12, 11, 0, 1, 2, 3, 4, 5, 6, 7)
_SHIFT_ROWS = np.array([4 * row + (column - row) % 4 for row in range(4) for column in range(4)])
_UNSHIFT_ROWS = np.argsort(_SHIFT_ROWS)
_BYTES = np.arange(256, dtype=np.uint8)
#: A step of the shift registers of TK2 and TK3.
_LFSR_STEPS = (
    (_BYTES << 1) | (((_BYTES >> 7) ^ (_BYTES >> 5)) & 1),
    (_BYTES >> 1) | (((_BYTES << 7) ^ (_BYTES << 1)) & 0x80),
)


def _make_sbox() -> Bytes:
    """Four rounds of two NOR gates, each followed by a permutation of the bits."""
    x = [(_BYTES >> bit) & 1 for bit in range(8)]
    for sources in [(5, 3, 0, 4, 6, 7, 1, 2)] * 3 + [(0, 2, 1, 3, 4, 5, 6, 7)]:
        x[4], x[0] = x[4] ^ 1 ^ (x[7] | x[6]), x[0] ^ 1 ^ (x[3] | x[2])
        x = [x[source] for source in sources]
    return np.asarray(sum(bits << bit for bit, bits in enumerate(x)), np.uint8)


SBOX = _make_sbox()
INVERSE_SBOX = np.argsort(SBOX).astype(np.uint8)
_MOST_ROUNDS = 56
#: Indexed [round - 1, cell].
_CONSTANTS = np.zeros((_MOST_ROUNDS, 16), np.uint8)
_CONSTANTS[:, [0, 4, 8]] = [(bits & 15, bits >> 4, 2) for bits in round_constants(_MOST_ROUNDS)]


def _mix_columns(state: Array) -> Bytes:
    a, b, c, d = np.hsplit(state, 4)
    return np.hstack([a ^ c ^ d, a, b ^ c, a ^ c])


def _diffuse(state: Array) -> Bytes:
    """ShiftRows, then MixColumns."""
    return _mix_columns(state[:, _SHIFT_ROWS])


def _undiffuse(state: Array) -> Bytes:
    """The inverse of `_diffuse`."""
    a, b, c, d = np.hsplit(state, 4)
    return np.hstack([b, b ^ c ^ d, b ^ d, a ^ d])[:, _UNSHIFT_ROWS]


def _padded_round_key(half: Array) -> Bytes:
    """A round key's two rows, above two of zeros."""
    return np.concatenate([half, np.zeros_like(half)], axis=-1)


@dataclass(frozen=True)
class Skinny(SboxBlockCipher):
    """Skinny-128 with one size of tweakey."""

    family = "skinny"

    def keyed_cells(self, last: bool) -> slice:
        """Eight S-boxes that show one round key, a byte each: those just before it, or eight just after.

        After it, any row but row 2 holds the key's first row. Row 1 is avoided: but for the key it is the
        previous S-boxes' output, whose leakage would vote for one and the same guess whatever the key.
        """
        return slice(0, 8) if last else slice(8, 16)

    def encrypt(self, key: Rows, blocks: Rows, rounds: int | None = None) -> Bytes:
        keys, state, rounds = self._arguments(key, blocks, rounds)
        for constant, round_key in zip(_CONSTANTS, self._round_keys(keys, rounds), strict=False):
            state = _diffuse(SBOX[state] ^ constant ^ round_key)
        return np.ascontiguousarray(state)

    def decrypt(self, key: Rows, blocks: Rows, rounds: int | None = None) -> Bytes:
        keys, state, rounds = self._arguments(key, blocks, rounds)
        for number, round_key in reversed(list(enumerate(self._round_keys(keys, rounds)))):
            state = INVERSE_SBOX[_undiffuse(state) ^ _CONSTANTS[number] ^ round_key]
        return np.ascontiguousarray(state)

    def intermediates(self, key: Rows, blocks: Rows) -> dict[str, Bytes]:
        """Besides the common names: `keyed`, the state after the constants and the round key, and `shifted`.
        The last eight cells of a `round_key` are zero."""
        keys, state, rounds = self._arguments(key, blocks, None)
        steps = []
        for constant, round_key in zip(_CONSTANTS, self._round_keys(keys, rounds), strict=False):
            substituted = SBOX[state]
            keyed = substituted ^ constant ^ round_key
            shifted = keyed[:, _SHIFT_ROWS]
            output = _mix_columns(shifted)
            steps.append(
                (state, substituted, np.broadcast_to(round_key, state.shape), keyed, shifted, output)
            )
            state = output
        names = ("sbox_input", "sbox_output", "round_key", "keyed", "shifted", "round_output")
        return {name: np.stack([step[i] for step in steps]) for i, name in enumerate(names)}

    @property
    def key_recovery(self) -> KeyRecovery:
        """The first layer of S-boxes holds no key, and a round key has half a block."""
        return KeyRecovery(
            sbox=SBOX,
            guesses=np.arange(256, dtype=np.uint8),
            first_round=2,
            stages=self.key_bytes // 8,
            mixing_rounds=6,
            has_ghost_peaks=True,
            needs_pairs_of_bits=True,
        )

    def sbox_inputs(self, key: Rows, blocks: Rows, number: int) -> Bytes:
        """The bytes that enter round `number`, without the cost of all intermediates."""
        return self.encrypt(key, blocks, number - 1)

    def before_round_key(self, blocks: Bytes, earlier: list[Bytes]) -> Bytes:
        """A round's output but for its key, given the `earlier` round keys as the `keyed_cells` see them."""
        state = _diffuse(SBOX[blocks] ^ _CONSTANTS[0])
        for number, seen in enumerate(earlier, 1):
            row_2, row_3 = np.hsplit(seen, 2)
            state = _diffuse(SBOX[state ^ np.hstack([row_3, row_3, row_2, row_3])] ^ _CONSTANTS[number])
        return state

    def before_last_key(self, blocks: Bytes, later: list[Bytes]) -> Bytes:
        """From ciphertexts, the S-box outputs, but for its key, of the round before the `later` ones.
        Their keys come with the last round's first."""
        state = _undiffuse(blocks) ^ _CONSTANTS[self.rounds - 1]
        for back, round_key in enumerate(later, 2):
            state = (
                _undiffuse(INVERSE_SBOX[state ^ _padded_round_key(round_key)])
                ^ _CONSTANTS[self.rounds - back]
            )
        return np.asarray(state)

    def master_keys(self, round_keys: list[Bytes], last: bool = False) -> Bytes:
        """The tweakeys with these first round keys, two for each array, as `before_round_key` takes them.
        With `last`, they are the last ones, as `before_last_key` takes them."""
        bits = np.unpackbits(np.hstack(round_keys), axis=1).astype(np.float32) @ _unschedule(self, last)
        return np.packbits(bits.astype(np.uint16) & 1, axis=1)

    def _round_keys(self, keys: Bytes, count: int) -> Iterator[Bytes]:
        arrays = np.hsplit(keys, self.key_bytes // 16)
        for _ in range(count):
            yield _padded_round_key(np.bitwise_xor.reduce([array[:, :8] for array in arrays]))
            arrays = [array[:, TWEAKEY_PERMUTATION] for array in arrays]
            for array, step in zip(arrays[1:], _LFSR_STEPS, strict=False):
                array[:, :8] = step[array[:, :8]]


@cache
def _unschedule(cipher: Skinny, last: bool) -> Array:
    """The matrix from round keys' bits to the tweakey's. The schedule is linear, so this is its inverse."""
    identity = np.eye(8 * cipher.key_bytes, dtype=np.uint8)
    round_keys = list(cipher._round_keys(np.packbits(identity, axis=1), cipher.rounds))
    ordered = reversed(round_keys) if last else map(_diffuse, round_keys)
    seen = np.hstack([cells[:, cipher.keyed_cells(last)] for cells in ordered])[:, : cipher.key_bytes]
    rows = [
        sum(bit << column for column, bit in enumerate(row)) for row in np.unpackbits(seen, axis=1).tolist()
    ]
    inverse = [[(row >> column) & 1 for column in range(len(rows))] for row in gf2.inverse(rows)]
    return np.array(inverse, np.float32)


CIPHERS: tuple[BlockCipher, ...] = tuple(
    Skinny(f"skinny-128-{128 * arrays}", block_bytes=16, key_bytes=16 * arrays, rounds=32 + 8 * arrays)
    for arrays in (1, 2, 3)
)
