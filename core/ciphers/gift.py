"""GIFT-64 and GIFT-128 (Banik, Pandey, Peyrin, Sasaki, Sim and Todo, CHES 2017), and their GIFTb forms.

The state is four slices: bit j of slice i is bit i of cell j. GIFT reads a block as one big-endian
number whose bit 4j + i is that bit. GIFTb reads the four slices directly, each big-endian.
The key is W0..W7, eight big-endian 16-bit words.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..arrays import Array, Bytes
from .base import Rows
from .key_recovery import KeyRecovery, SboxBlockCipher

__all__ = ["GIFT64", "GIFT128", "GIFTB64", "GIFTB128", "SBOX", "Gift", "round_constants"]

#: The S-box, as an array of 16 nibbles.
SBOX = np.array([1, 10, 4, 12, 6, 15, 3, 9, 2, 13, 11, 7, 5, 0, 8, 14], np.uint8)


def round_constants(count: int) -> list[int]:
    """The 6-bit constants: 01, 03, 07, 0F and so on."""
    constants = [0]
    for _ in range(count):
        last = constants[-1]
        feedback = ((last >> 5) ^ (last >> 4) ^ 1) & 1
        constants.append(((last << 1) & 0x3F) | feedback)
    return constants[1:]


@cache
def _permutation_tables(width: int, inverse: bool) -> Array:
    """PermBits as look-ups indexed [slice, byte of the slice, value of that byte]."""
    tables = np.zeros((4, width // 8, 256), np.uint32)
    for i in range(4):
        for j in range(width):
            moved = j // 4 + width // 4 * ((i - j) % 4)
            source, target = (moved, j) if inverse else (j, moved)
            bit = (np.arange(256, dtype=np.uint32) >> (source % 8)) & 1
            tables[i, source // 8] |= bit << np.uint32(target)
    return tables


def _rotate_right(word: Array, count: int) -> Array:
    """Rotate 16-bit words of the key."""
    return np.asarray(((word >> count) | (word << (16 - count))) & 0xFFFF)


def _bits(words: Array, width: int) -> Bytes:
    """The low `width` bits of each word along a new last axis, least significant first."""
    octets = np.ascontiguousarray(words, "<u4")[..., None].view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=width, bitorder="little")


def _words(bits: Array) -> Array:
    """The inverse of `_bits`."""
    octets = np.ascontiguousarray(np.packbits(bits, axis=-1, bitorder="little"))
    return octets.view(f"<u{octets.shape[-1]}")[..., 0].astype(np.uint32)


@dataclass(frozen=True)
class Gift(SboxBlockCipher):
    """One member of the family. `sliced` selects the GIFTb byte order."""

    family = "gift"

    sliced: bool

    @property
    def cells(self) -> int:
        """The number of S-boxes, which is also the width of a slice."""
        return 2 * self.block_bytes

    @property
    def keyed_slices(self) -> tuple[int, int]:
        """The slices that take the round key's halves U and V."""
        return (2, 1) if self.cells == 32 else (1, 0)

    def encrypt(self, key: Rows, blocks: Rows, rounds: int | None = None) -> Bytes:
        keys, data, rounds = self._arguments(key, blocks, rounds)
        state = self._load(data)
        for number, round_key in enumerate(self._round_keys(keys, rounds)):
            state = self._permute(self._substitute(state)) ^ self._constant(number) ^ round_key
        return self._store(state)

    def decrypt(self, key: Rows, blocks: Rows, rounds: int | None = None) -> Bytes:
        keys, data, rounds = self._arguments(key, blocks, rounds)
        state = self._load(data)
        for number, round_key in reversed(list(enumerate(self._round_keys(keys, rounds)))):
            state = self._unsubstitute(
                self._permute(state ^ self._constant(number) ^ round_key, inverse=True)
            )
        return self._store(state)

    def intermediates(self, key: Rows, blocks: Rows) -> dict[str, Bytes]:
        """Besides the common names: `permuted`, the state after PermBits. Cell 0 is the lowest nibble."""
        keys, data, rounds = self._arguments(key, blocks, None)
        state, steps = self._load(data), []
        for number, round_key in enumerate(self._round_keys(keys, rounds)):
            substituted = self._substitute(state)
            permuted = self._permute(substituted)
            output = permuted ^ self._constant(number) ^ round_key
            steps.append((state, substituted, permuted, np.broadcast_to(round_key, state.shape), output))
            state = output
        names = ("sbox_input", "sbox_output", "permuted", "round_key", "round_output")
        return {name: np.stack([self._to_cells(step[i]) for step in steps]) for i, name in enumerate(names)}

    @property
    def key_recovery(self) -> KeyRecovery:
        """The first layer of S-boxes holds no key, and each S-box then gets two bits of one."""
        return KeyRecovery(
            sbox=SBOX,
            guesses=(np.arange(4) << min(self.keyed_slices)).astype(np.uint8),
            first_round=2,
            stages=64 // self.cells,
            mixing_rounds=4,
            has_ghost_peaks=True,
        )

    def sbox_inputs(self, key: Rows, blocks: Rows, number: int) -> Bytes:
        """The cells that enter round `number`, without the cost of all intermediates."""
        return self._to_cells(self._load(self.encrypt(key, blocks, number - 1)))

    def before_round_key(self, blocks: Bytes, earlier: list[Bytes]) -> Bytes:
        """The cells just before the next round key is added, given the `earlier` round keys as cells."""
        state = self._load(blocks)
        for number in range(len(earlier) + 1):
            state = self._permute(self._substitute(state)) ^ self._constant(number)
            if number < len(earlier):
                state ^= self._from_cells(earlier[number][None])
        return self._to_cells(state)

    def before_last_key(self, blocks: Bytes, later: list[Bytes]) -> Bytes:
        """From ciphertexts, the S-box outputs, but for its key, of the round before the `later` ones.
        Their keys, the last round's first, are moved back to the S-box outputs too."""
        state = self._load(blocks)
        for step in range(len(later) + 1):
            state = self._permute(state ^ self._constant(self.rounds - 1 - step), inverse=True)
            if step < len(later):
                state = self._unsubstitute(state ^ self._from_cells(later[step][None]))
        return self._to_cells(state)

    def master_keys(self, round_keys: list[Bytes], last: bool = False) -> Bytes:
        """For each row, the key whose first two (GIFT-128) or four (GIFT-64) round keys are these cells.

        With `last`, the round keys are as `before_last_key` takes them.
        """
        u, v = self.keyed_slices
        slices = [self._from_cells(cells) for cells in round_keys]
        if last:
            slices = [self._permute(words) for words in reversed(slices)]
        if self.cells == 32:
            w = [half for i in (u, v) for s in reversed(slices) for half in (s[i] >> 16, s[i] & 0xFFFF)]
        else:
            w = [words[i] for words in reversed(slices) for i in (u, v)]
        for _ in range(self.rounds - len(slices) if last else 0):
            w = [*w[2:], _rotate_right(w[0], 14), _rotate_right(w[1], 4)]  # the schedule, backwards
        return np.asarray(np.stack(w, axis=1).astype(">u2").view(np.uint8))

    def _load(self, blocks: Bytes) -> Array:
        if self.sliced:
            return np.ascontiguousarray(blocks).view(f">u{self.cells // 8}").T.astype(np.uint32)
        octets = blocks[:, ::-1]
        return self._from_cells(np.stack([octets & 15, octets >> 4], -1).reshape(len(blocks), self.cells))

    def _store(self, state: Array) -> Bytes:
        if self.sliced:
            return np.ascontiguousarray(state.T, f">u{self.cells // 8}").view(np.uint8)
        cells = self._to_cells(state)
        return np.ascontiguousarray((cells[:, 0::2] | (cells[:, 1::2] << 4))[:, ::-1], np.uint8)

    def _to_cells(self, state: Array) -> Bytes:
        bits = _bits(state, self.cells)
        return np.asarray(bits[0] | (bits[1] << 1) | (bits[2] << 2) | (bits[3] << 3), np.uint8)

    @staticmethod
    def _from_cells(cells: Array) -> Array:
        return _words(np.stack([(cells >> i) & 1 for i in range(4)]))

    def _substitute(self, state: Array) -> Array:
        s0, s1, s2, s3 = state.copy()
        s1 ^= s0 & s2
        s0 ^= s1 & s3
        s2 ^= s0 | s1
        s3 ^= s2
        s1 ^= s3
        s3 ^= np.uint32(2**self.cells - 1)
        s2 ^= s0 & s1
        return np.stack([s3, s1, s2, s0])

    def _unsubstitute(self, state: Array) -> Array:
        s3, s1, s2, s0 = state.copy()
        s2 ^= s0 & s1
        s3 ^= np.uint32(2**self.cells - 1)
        s1 ^= s3
        s3 ^= s2
        s2 ^= s0 | s1
        s0 ^= s1 & s3
        s1 ^= s0 & s2
        return np.stack([s0, s1, s2, s3])

    def _permute(self, state: Array, inverse: bool = False) -> Array:
        moved = np.zeros_like(state)
        for i, tables in enumerate(_permutation_tables(self.cells, inverse)):
            octets = np.ascontiguousarray(state[i], "<u4")[:, None].view(np.uint8)
            for byte, table in enumerate(tables):
                moved[i] |= table.take(octets[:, byte])
        return moved

    def _constant(self, number: int) -> Array:
        return np.array([[0], [0], [0], [(1 << (self.cells - 1)) | _CONSTANTS[number]]], np.uint32)

    def _round_keys(self, keys: Bytes, count: int) -> Iterator[Array]:
        w = list(keys.view(">u2").T.astype(np.uint32))
        u, v = self.keyed_slices
        for _ in range(count):
            round_key = np.zeros((4, len(keys)), np.uint32)
            if self.cells == 32:
                round_key[u], round_key[v] = (w[2] << 16) | w[3], (w[6] << 16) | w[7]
            else:
                round_key[u], round_key[v] = w[6], w[7]
            yield round_key
            w = [_rotate_right(w[6], 2), _rotate_right(w[7], 12), *w[:6]]


_CONSTANTS = round_constants(40)

GIFT64 = Gift("gift64", block_bytes=8, key_bytes=16, rounds=28, sliced=False)
GIFTB64 = Gift("giftb64", block_bytes=8, key_bytes=16, rounds=28, sliced=True)
GIFT128 = Gift("gift128", block_bytes=16, key_bytes=16, rounds=40, sliced=False)
GIFTB128 = Gift("giftb128", block_bytes=16, key_bytes=16, rounds=40, sliced=True)
