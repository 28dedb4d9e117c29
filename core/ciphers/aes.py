"""AES-128 and AES-256 (FIPS 197). Byte 4c + r of a block is row r of column c."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Bytes
from .base import Rows
from .key_recovery import KeyRecovery, SboxBlockCipher

__all__ = ["AES128", "AES256", "INVERSE_SBOX", "SBOX", "Aes"]


def _double(x: Array) -> Bytes:
    """Multiply by x in GF(2^8), where x^8 = x^4 + x^3 + x + 1, or 0x1B."""
    return np.asarray((x << 1) ^ ((x >> 7) * 0x1B), np.uint8)


def _make_sbox() -> Bytes:
    """The inverse in GF(2^8), followed by the affine map of FIPS 197."""
    powers = np.ones(255, np.uint8)  # of the generator x + 1
    for i in range(1, 255):
        powers[i : i + 1] = powers[i - 1 : i] ^ _double(powers[i - 1 : i])
    inverse = np.zeros(256, np.uint8)
    inverse[powers] = powers[-np.arange(255)]
    sbox: Array = inverse ^ np.uint8(0x63)
    for turn in range(1, 5):
        sbox ^= (inverse << turn) | (inverse >> (8 - turn))
    return np.asarray(sbox, np.uint8)


#: The S-box, as an array of 256 bytes.
SBOX = _make_sbox()
INVERSE_SBOX = np.argsort(SBOX).astype(np.uint8)
_ROUND_CONSTANTS = np.array([[c, 0, 0, 0] for c in (1, 2, 4, 8, 16, 32, 64, 128, 0x1B, 0x36)], np.uint8)
_SHIFT_ROWS = np.arange(16) * 5 % 16
_UNSHIFT_ROWS = np.argsort(_SHIFT_ROWS)
_NEXT_ROW = np.arange(16) // 4 * 4 + (np.arange(16) + 1) % 4
_OPPOSITE_ROW = _NEXT_ROW[_NEXT_ROW]


def _mix_columns(state: Array) -> Bytes:
    below = state[:, _NEXT_ROW]
    pairs = state ^ below
    return np.asarray(_double(pairs) ^ below ^ pairs[:, _OPPOSITE_ROW], np.uint8)


def _unmix_columns(state: Array) -> Bytes:
    """MixColumns' inverse is MixColumns after a multiplication by 4x^2 + 5."""
    return _mix_columns(state ^ _double(_double(state ^ state[:, _OPPOSITE_ROW])))


@dataclass(frozen=True)
class Aes(SboxBlockCipher):
    """AES with one key length."""

    family = "aes"

    def round_keys(self, keys: Bytes) -> Bytes:
        """The expanded keys, indexed [round, trace, byte], where round 0 is the whitening key."""
        length = self.key_bytes // 4
        words = [keys[:, 4 * i : 4 * i + 4] for i in range(length)]
        for i in range(length, 4 * self.rounds + 4):
            words.append(words[-length] ^ self._scheduled(words[-1], i))
        return np.stack([np.hstack(words[i : i + 4]) for i in range(0, len(words), 4)])

    def encrypt(self, key: Rows, blocks: Rows, rounds: int | None = None) -> Bytes:
        keys, state, rounds = self._arguments(key, blocks, rounds)
        round_keys = self.round_keys(keys)
        state = state ^ round_keys[0]
        for number in range(1, rounds + 1):
            state = self._mix(SBOX[state][:, _SHIFT_ROWS], number) ^ round_keys[number]
        return np.ascontiguousarray(state)

    def decrypt(self, key: Rows, blocks: Rows, rounds: int | None = None) -> Bytes:
        keys, state, rounds = self._arguments(key, blocks, rounds)
        round_keys = self.round_keys(keys)
        for number in range(rounds, 0, -1):
            state = state ^ round_keys[number]
            if number < self.rounds:
                state = _unmix_columns(state)
            state = INVERSE_SBOX[state[:, _UNSHIFT_ROWS]]
        return np.ascontiguousarray(state ^ round_keys[0])

    def intermediates(self, key: Rows, blocks: Rows) -> dict[str, Bytes]:
        """Besides the common names: `shifted` and `mixed`, which are equal in the last round."""
        keys, state, rounds = self._arguments(key, blocks, None)
        round_keys = self.round_keys(keys)
        state, steps = state ^ round_keys[0], []
        for number in range(1, rounds + 1):
            substituted = SBOX[state]
            shifted = substituted[:, _SHIFT_ROWS]
            mixed = self._mix(shifted, number)
            round_key = np.broadcast_to(round_keys[number], state.shape)
            steps.append((state, substituted, shifted, mixed, round_key, mixed ^ round_key))
            state = steps[-1][-1]
        names = ("sbox_input", "sbox_output", "shifted", "mixed", "round_key", "round_output")
        return {name: np.stack([step[i] for step in steps]) for i, name in enumerate(names)}

    @property
    def tvla_fixed_input(self) -> bytes:
        return bytes.fromhex("da39a3ee5e6b4b0d3255bfef956018" + {16: "90", 32: "95"}[self.key_bytes])

    @property
    def key_recovery(self) -> KeyRecovery:
        return KeyRecovery(
            sbox=SBOX,
            guesses=np.arange(256, dtype=np.uint8),
            first_round=1,
            stages=self.key_bytes // 16,
            mixing_rounds=1,
            has_ghost_peaks=False,
        )

    def sbox_inputs(self, key: Rows, blocks: Rows, number: int) -> Bytes:
        """The bytes that enter round `number`, without the cost of all intermediates."""
        return self.encrypt(key, blocks, number - 1)

    def before_round_key(self, blocks: Bytes, earlier: list[Bytes]) -> Bytes:
        """The state just before the next round key is added, given the `earlier` round keys."""
        for round_key in earlier:
            blocks = _mix_columns(SBOX[blocks ^ round_key][:, _SHIFT_ROWS])
        return blocks

    def before_last_key(self, blocks: Bytes, later: list[Bytes]) -> Bytes:
        """From ciphertexts, the S-box outputs, but for its key, of the round before the `later` ones.
        Their keys, the last round's first, are moved back to the S-box outputs too."""
        state = blocks[:, _UNSHIFT_ROWS]
        for round_key in later:
            state = _unmix_columns(INVERSE_SBOX[state ^ round_key])[:, _UNSHIFT_ROWS]
        return state

    def master_keys(self, round_keys: list[Bytes], last: bool = False) -> Bytes:
        """For each row, the key whose first one (AES-128) or two (AES-256) round keys are these.

        With `last`, the round keys are as `before_last_key` takes them.
        """
        if not last:
            return np.hstack(round_keys)
        shifted = [key[:, _SHIFT_ROWS] for key in round_keys]
        known = np.hstack([*map(_mix_columns, shifted[1:]), shifted[0]])
        length = self.key_bytes // 4
        words = [known[:, 4 * i : 4 * i + 4] for i in range(length)]
        for i in reversed(range(length, 4 * self.rounds + 4)):
            words = [words[-1] ^ self._scheduled(words[-2], i), *words[:-1]]
        return np.hstack(words)

    def _scheduled(self, word: Bytes, index: int) -> Bytes:
        """What the word before word `index` of the expanded key adds to it."""
        turn, place = divmod(index, self.key_bytes // 4)
        if place == 0:
            return np.asarray(SBOX[word[:, [1, 2, 3, 0]]] ^ _ROUND_CONSTANTS[turn - 1], np.uint8)
        return SBOX[word] if place == 4 else word

    def _mix(self, state: Bytes, number: int) -> Bytes:
        return _mix_columns(state) if number < self.rounds else state


AES128 = Aes("aes128", block_bytes=16, key_bytes=16, rounds=10)
AES256 = Aes("aes256", block_bytes=16, key_bytes=32, rounds=14)
