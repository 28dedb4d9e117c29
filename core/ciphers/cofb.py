"""GIFT-COFB (Banik and others, a NIST lightweight cryptography finalist).

Y is the latest output of the block cipher and L a 64-bit offset. Each block of associated data, then
of message, multiplies L and is absorbed as Y = E(pad(block) ^ G(Y) ^ L || 0). The last Y is the tag.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Bytes
from .base import BlockMode, Rows, as_rows
from .gift import GIFTB128

_ONE, _TOP = np.uint64(1), np.uint64(63)


def _halves(blocks: Bytes) -> Array:
    return np.ascontiguousarray(blocks).view(">u8").astype(np.uint64)


def _octets(halves: Array) -> Bytes:
    return np.ascontiguousarray(halves, ">u8").view(np.uint8)


def _double(offset: Array) -> Array:
    """Multiply by x in GF(2^64), where x^64 = x^4 + x^3 + x + 1, or 0x1B."""
    return np.asarray((offset << _ONE) ^ ((offset >> _TOP) * np.uint64(0x1B)))


class _Chain:
    """The running state of one encryption or decryption, with a record of each cipher call."""

    def __init__(self, mode: BlockMode, key: Bytes, nonce: Bytes) -> None:
        self._cipher, self._key = mode.block_cipher, key
        self.y = self._cipher.encrypt(key, nonce)
        self._offset = _halves(self.y)[:, :1]
        self.calls = [(nonce, self.y, _octets(self._offset))]

    def absorb(self, block: Array, triplings: int) -> None:
        """Multiply the offset by 3 that many times, or by 2 if that is none, and absorb the block."""
        if not triplings:
            self._offset = _double(self._offset)
        for _ in range(triplings):
            self._offset = self._offset ^ _double(self._offset)
        padded = np.zeros_like(self.y)
        padded[:, : block.shape[1]] = block
        padded[:, block.shape[1] : block.shape[1] + 1] = 0x80
        y1, y2 = np.hsplit(_halves(self.y), 2)
        x = padded ^ _octets(np.hstack([y2 ^ self._offset, (y1 << _ONE) | (y1 >> _TOP)]))
        self.y = self._cipher.encrypt(self._key, x)
        self.calls.append((x, self.y, _octets(self._offset)))


def _blocks(data: Bytes, least: int) -> list[tuple[Bytes, int]]:
    """Each block with its triplings: none before the last, one for a full last block, two for a short one."""
    starts = range(0, max(data.shape[1], least), 16)
    blocks = [data[:, start : start + 16] for start in starts]
    if not blocks:
        return []
    *earlier, last = blocks
    return [*((block, 0) for block in earlier), (last, 1 if last.shape[1] == 16 else 2)]


@dataclass(frozen=True)
class Cofb(BlockMode):
    """The COFB mode over a 128-bit block cipher."""

    family = "cofb"
    encrypts_nonce = True
    has_key_schedule = True

    def first_call(
        self, key: Rows, nonce: Rows, ad: Rows, text: Rows, decrypt: bool = False
    ) -> tuple[Bytes, Bytes]:
        return self._arguments(key, nonce, ad, as_rows(text, "the input"))[:2]

    def first_call_sees(self, ad_bytes: int) -> tuple[str, ...]:
        return ("nonce",)

    def encrypt(self, key: Rows, nonce: Rows, ad: Rows, message: Rows) -> Bytes:
        chain, ciphertext = self._run(key, nonce, ad, as_rows(message, "the message"), decrypt=False)
        return np.hstack([ciphertext, chain.y])

    def decrypt(self, key: Rows, nonce: Rows, ad: Rows, sealed: Rows) -> tuple[Bytes, Array]:
        data = self._ciphertext(sealed)
        chain, message = self._run(key, nonce, ad, data[:, : -self.tag_bytes], decrypt=True)
        accepted = np.asarray((chain.y == data[:, -self.tag_bytes :]).all(axis=1))
        message[~accepted] = 0
        return message, accepted

    def intermediates(self, key: Rows, nonce: Rows, ad: Rows, message: Rows) -> dict[str, Bytes]:
        """`cipher_input`, `cipher_output` and `offset`. The block cipher gives what lies inside a call."""
        chain, _ = self._run(key, nonce, ad, as_rows(message, "the message"), decrypt=False)
        names = ("cipher_input", "cipher_output", "offset")
        return {name: np.stack([call[i] for call in chain.calls]) for i, name in enumerate(names)}

    def _run(self, key: Rows, nonce: Rows, ad: Rows, text: Bytes, decrypt: bool) -> tuple[_Chain, Bytes]:
        keys, nonces, associated = self._arguments(key, nonce, ad, text)
        chain = _Chain(self, keys, nonces)
        for block, triplings in _blocks(associated, least=1):
            if triplings and not text.shape[1]:  # an empty message is marked in the last block before it
                triplings += 2
            chain.absorb(block, triplings)
        pieces = [np.zeros((len(nonces), 0), np.uint8)]
        for block, triplings in _blocks(text, least=0):
            pieces.append(block ^ chain.y[:, : block.shape[1]])
            chain.absorb(pieces[-1] if decrypt else block, triplings)
        return chain, np.hstack(pieces)


GIFT_COFB = Cofb("gift-cofb", key_bytes=16, nonce_bytes=16, tag_bytes=16, block_cipher=GIFTB128)
