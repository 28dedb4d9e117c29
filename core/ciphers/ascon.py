"""Ascon (Dobraunig, Eichlseder, Mendel and Schläffer): NIST SP 800-232, and version 1.2 before it.

The state is five 64-bit lanes, x0 to x4. Cell j holds bit j of every lane, with that of x0 on top. The key
enters before and after a permutation of twelve rounds at each end. In between, each block is XORed into the
first lanes, the rate, and a shorter permutation follows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..arrays import Array, Bytes
from .base import Aead, Permutation, Rows, as_rows
from .key_recovery import KeyRecovery, SboxCipher

ROUNDS, LANES, LANE_BITS = 12, 5, 64
#: Each is XORed into x2. A shorter permutation runs the last rounds.
ROUND_CONSTANTS = tuple(0xF0 - 15 * round for round in range(ROUNDS))
#: The linear layer XORs each lane with itself rotated right by these.
ROTATIONS = ((19, 28), (61, 39), (1, 6), (10, 17), (7, 41))
_KEY_LANES = slice(1, 3)


def _substitute(x: Array) -> Array:
    """The S-box, on lanes that are indexed [lane, ...]."""
    x = np.stack([x[0] ^ x[4], x[1], x[2] ^ x[1], x[3], x[4] ^ x[3]])
    x ^= ~np.roll(x, -1, axis=0) & np.roll(x, -2, axis=0)
    return np.stack([x[0] ^ x[4], x[1] ^ x[0], ~x[2], x[3] ^ x[2], x[4]])


def _ror(lane: Array, count: int) -> Array:
    return np.asarray((lane >> np.uint64(count)) | (lane << np.uint64(LANE_BITS - count)))


def _rounds(x: Array, numbers: range) -> Iterator[tuple[Array, Array, Array]]:
    """For each round, what enters the S-boxes, what leaves them, and the next state."""
    for number in numbers:
        entering = x.copy()
        entering[2] ^= np.uint64(ROUND_CONSTANTS[number])
        leaving = _substitute(entering)
        x = np.stack([y ^ _ror(y, a) ^ _ror(y, b) for y, (a, b) in zip(leaving, ROTATIONS, strict=True)])
        yield entering, leaving, x


def _permuted(x: Array, rounds: int) -> Array:
    *_, (_, _, state) = _rounds(x, range(ROUNDS - rounds, ROUNDS))
    return state


def _cells(x: Array) -> Bytes:
    """From [lane, trace] to [trace, cell]."""
    bits = np.unpackbits(x.astype("<u8")[..., None].view(np.uint8), axis=-1, bitorder="little")
    return np.asarray(sum(lane << (LANES - 1 - number) for number, lane in enumerate(bits)), np.uint8)


def _lanes_of_cells(cells: Bytes) -> Array:
    bits = np.stack([(cells >> (LANES - 1 - number)) & 1 for number in range(LANES)])
    return np.packbits(bits, axis=-1, bitorder="little").view("<u8")[..., 0]


SBOX = _cells(_substitute(_lanes_of_cells(np.arange(LANE_BITS, dtype=np.uint8)[None])))[0, : 1 << LANES]


@dataclass(frozen=True)
class AsconPermutation(Permutation):
    """The permutation of twelve rounds, or with fewer `rounds` its start. Its bytes are the lanes in turn."""

    family = "ascon"

    byte_order: Literal["<", ">"] = "<"

    def lanes(self, data: Bytes) -> Array:
        """From [trace, byte] to [lane, trace]."""
        return np.ascontiguousarray(data).view(f"{self.byte_order}u8").T.astype(np.uint64)

    def octets(self, lanes: Array) -> Bytes:
        """The inverse of `lanes`."""
        return np.ascontiguousarray(lanes.T, f"{self.byte_order}u8").view(np.uint8)

    def permute(self, states: Rows) -> Bytes:
        *_, (_, _, state) = _rounds(self._state(states), range(self.rounds))
        return self.octets(state)

    def intermediates(self, key: Rows, blocks: Rows) -> dict[str, Bytes]:
        rounds = list(_rounds(self._state(blocks), range(self.rounds)))
        names = ("sbox_input", "sbox_output", "round_output")
        return {name: np.stack([_cells(each[at]) for each in rounds]) for at, name in enumerate(names)}

    def _state(self, states: Rows) -> Array:
        return self.lanes(as_rows(states, "an Ascon state", self.block_bytes))


class _Duplex:
    """The running state of one encryption or decryption, with a record of each call of the permutation."""

    def __init__(self, mode: "Ascon", key: Bytes, nonce: Bytes) -> None:
        self._mode, self._key = mode, mode.permutation.lanes(key)
        self.calls: list[tuple[Array, Array]] = []
        self._x = mode.permutation.lanes(mode.first_call(key, nonce, b"", b"")[1])
        self._permute(ROUNDS)
        self._x[3:] ^= self._key

    def _permute(self, rounds: int) -> None:
        self.calls.append((self._x, _permuted(self._x, rounds)))
        self._x = self.calls[-1][1].copy()

    def _rate(self) -> Bytes:
        return self._mode.permutation.octets(self._x)[:, : self._mode.rate_bytes]

    def _add(self, block: Array) -> None:
        """XOR a block into the rate, with its padding if it is short."""
        padded = np.zeros_like(self._rate())
        padded[:, : block.shape[1]] = block
        padded[:, block.shape[1] : block.shape[1] + 1] = self._mode.padding
        self._x[: padded.shape[1] // 8] ^= self._mode.permutation.lanes(padded)

    def _blocks(self, data: Bytes) -> list[Bytes]:
        """The last is short, and may be empty."""
        size = self._mode.rate_bytes
        return [data[:, start : start + size] for start in range(0, data.shape[1] + 1, size)]

    def absorb(self, ad: Bytes) -> None:
        for block in self._blocks(ad) if ad.shape[1] else ():
            self._add(block)
            self._permute(self._mode.block_rounds)
        self._x[4] ^= np.uint64(self._mode.domain_separator)

    def crypt(self, text: Bytes, decrypt: bool) -> Bytes:
        pieces = []
        for block in self._blocks(text):
            pieces.append(block ^ self._rate()[:, : block.shape[1]])
            self._add(pieces[-1] if decrypt else block)
            if block.shape[1] == self._mode.rate_bytes:
                self._permute(self._mode.block_rounds)
        return np.hstack(pieces)

    def tag(self) -> Bytes:
        first = self._mode.rate_bytes // 8
        self._x[first : first + 2] ^= self._key
        self._permute(ROUNDS)
        return self._mode.permutation.octets(self._x[3:] ^ self._key)


@dataclass(frozen=True)
class Ascon(Aead):
    """One of Ascon's authenticated ciphers.

    Attributes:
        permutation: The permutation, which also gives the order of a lane's bytes.
        initial_value: What x0 starts as. The key and the nonce follow it.
        rate_bytes: The length of a block.
        block_rounds: The rounds after each block.
        padding: The byte that follows the data.
        domain_separator: What is XORed into x4 between the associated data and the message.
    """

    family = "ascon"
    encrypts_nonce = False
    has_key_schedule = False

    permutation: AsconPermutation
    initial_value: int
    rate_bytes: int
    block_rounds: int
    padding: int
    domain_separator: int

    @property
    def primitive(self) -> AsconPermutation:
        return self.permutation

    @property
    def block_bytes(self) -> int:
        return self.rate_bytes

    @property
    def attacked(self) -> "AsconInitialisation":
        return AsconInitialisation(self)

    def first_call(
        self, key: Rows, nonce: Rows, ad: Rows, text: Rows, decrypt: bool = False
    ) -> tuple[Bytes, Bytes]:
        keys, nonces, _ = self._arguments(key, nonce, ad, as_rows(text, "the input"))
        start = self.permutation.octets(np.array([[self.initial_value]], np.uint64))
        parts = (np.broadcast_to(part, (len(nonces), part.shape[1])) for part in (start, keys, nonces))
        return np.zeros((1, 0), np.uint8), np.hstack(list(parts))

    def first_call_sees(self, ad_bytes: int) -> tuple[str, ...]:
        return ("nonce",)

    def encrypt(self, key: Rows, nonce: Rows, ad: Rows, message: Rows) -> Bytes:
        duplex, ciphertext = self._run(key, nonce, ad, as_rows(message, "the message"), decrypt=False)
        return np.hstack([ciphertext, duplex.tag()])

    def decrypt(self, key: Rows, nonce: Rows, ad: Rows, sealed: Rows) -> tuple[Bytes, Array]:
        data = self._ciphertext(sealed)
        duplex, message = self._run(key, nonce, ad, data[:, : -self.tag_bytes], decrypt=True)
        accepted = np.asarray((duplex.tag() == data[:, -self.tag_bytes :]).all(axis=1))
        message[~accepted] = 0
        return message, accepted

    def intermediates(self, key: Rows, nonce: Rows, ad: Rows, message: Rows) -> dict[str, Bytes]:
        """`cipher_input` and `cipher_output` are the states before and after each permutation."""
        duplex, _ = self._run(key, nonce, ad, as_rows(message, "the message"), decrypt=False)
        duplex.tag()
        return {
            name: np.stack([self.permutation.octets(call[at]) for call in duplex.calls])
            for at, name in enumerate(("cipher_input", "cipher_output"))
        }

    def _run(self, key: Rows, nonce: Rows, ad: Rows, text: Bytes, decrypt: bool) -> tuple[_Duplex, Bytes]:
        keys, nonces, associated = self._arguments(key, nonce, ad, text)
        duplex = _Duplex(self, keys, nonces)
        duplex.absorb(associated)
        return duplex, duplex.crypt(text, decrypt)


class AsconInitialisation(SboxCipher):
    """The first permutation, as an attack sees it. The nonce is its block, and the key its one round key."""

    family = "ascon"

    def __init__(self, mode: Ascon) -> None:
        self.mode = mode
        self.block_bytes, self.key_bytes, self.rounds = mode.nonce_bytes, mode.key_bytes, ROUNDS

    @property
    def key_recovery(self) -> KeyRecovery:
        guesses = (np.arange(4) << (LANES - _KEY_LANES.stop)).astype(np.uint8)
        return KeyRecovery(
            sbox=SBOX,
            guesses=guesses,
            first_round=1,
            stages=1,
            mixing_rounds=2,
            has_ghost_peaks=True,
            known_bits=0b11,
        )

    def sbox_inputs(self, key: Rows, blocks: Rows, number: int) -> Bytes:
        permutation = self.mode.permutation
        state = permutation.lanes(self.mode.first_call(key, blocks, b"", b"")[1])
        *_, (entering, _, _) = _rounds(state, range(number))
        return _cells(entering)

    def before_round_key(self, blocks: Bytes, earlier: list[Bytes]) -> Bytes:
        return self.sbox_inputs(bytes(self.key_bytes), blocks, 1)

    def master_keys(self, round_keys: list[Bytes], last: bool = False) -> Bytes:
        return self.mode.permutation.octets(_lanes_of_cells(round_keys[0])[_KEY_LANES])


_PERMUTATION = AsconPermutation("ascon-p", block_bytes=8 * LANES, key_bytes=0, rounds=ROUNDS)
ASCON_AEAD128 = Ascon(
    "ascon-aead128",
    key_bytes=16,
    nonce_bytes=16,
    tag_bytes=16,
    permutation=_PERMUTATION,
    initial_value=0x00001000808C0001,
    rate_bytes=16,
    block_rounds=8,
    padding=0x01,
    domain_separator=1 << 63,
)
#: Version 1.2 is big-endian. masklab has no code for it, and knows it for the sake of others' traces.
ASCON_128 = replace(
    ASCON_AEAD128,
    name="ascon-128",
    permutation=replace(_PERMUTATION, byte_order=">"),
    initial_value=0x80400C0600000000,
    rate_bytes=8,
    block_rounds=6,
    padding=0x80,
    domain_separator=1,
)
CIPHERS = (ASCON_AEAD128, ASCON_128)
