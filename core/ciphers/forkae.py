"""PAEF and SAEF, the two modes of ForkAE (Andreeva and others, in NIST's second lightweight round).

Each block takes one call of ForkSkinny, whose tweakey is the key and then a tweak. A message block's
C0 is its ciphertext. The C1s go into D, which PAEF sums and SAEF chains. The last block's C1, cut to
that block's length, ends the output. With no message, the output is D.
"""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from ..arrays import Array, Bytes
from ..errors import MasklabError
from . import forkskinny
from .base import BlockMode, Rows, as_rows

#: The flag of SAEF's first tweak.
_HAS_NONCE = 0b1000


def _bits(*flags: bool) -> int:
    """The number whose bits are these, with the most significant first."""
    return sum(1 << place for place, flag in enumerate(reversed(flags)) if flag)


class _Place(NamedTuple):
    """Where a block lies in the associated data or in the message."""

    in_message: bool
    start: int
    size: int
    last: bool
    #: Whether it is the first of all blocks, and whether it is the last of all.
    opens: bool
    closes: bool


class _Call(NamedTuple):
    tweakey: Bytes
    cipher_input: Bytes
    cipher_output: Bytes


@dataclass(frozen=True)
class ForkAe(BlockMode):
    """What the modes share. The tag is one block long."""

    family = "forkae"
    encrypts_nonce = False
    has_key_schedule = False
    for_short_messages = True
    #: Whether D masks every block's input and output, and is then replaced.
    sequential: ClassVar[bool]

    block_cipher: forkskinny.ForkSkinny

    def encrypt(self, key: Rows, nonce: Rows, ad: Rows, message: Rows) -> Bytes:
        return self._run(key, nonce, ad, as_rows(message, "the message"), decrypt=False)[0]

    def decrypt(self, key: Rows, nonce: Rows, ad: Rows, sealed: Rows) -> tuple[Bytes, Array]:
        message, wrong, _ = self._run(key, nonce, ad, self._ciphertext(sealed), decrypt=True)
        message[wrong] = 0
        return message, ~wrong

    def intermediates(self, key: Rows, nonce: Rows, ad: Rows, message: Rows) -> dict[str, Bytes]:
        """`tweakey`, `cipher_input` and `cipher_output`, which is C1. ForkSkinny gives what lies between."""
        calls = self._run(key, nonce, ad, as_rows(message, "the message"), decrypt=False)[2]
        return {name: np.stack([getattr(call, name) for call in calls]) for name in _Call._fields}

    def first_call(
        self, key: Rows, nonce: Rows, ad: Rows, text: Rows, decrypt: bool = False
    ) -> tuple[Bytes, Bytes]:
        data = self._ciphertext(text) if decrypt else as_rows(text, "the message")
        keys, nonces, associated = self._arguments(key, nonce, ad, data)
        place = next(self._places(associated.shape[1], self._message_bytes(data, decrypt)))
        if decrypt and place.in_message:
            raise MasklabError(
                f"with no associated data, {self.name} starts decrypting in ForkSkinny's other branch, "
                "whose values have no names; give `ad_bytes=`, or drop `decrypt=True`"
            )
        block = self._padded(data if place.in_message else associated, place, len(nonces))
        return self._tweakey(keys, nonces, place), block

    def first_call_sees(self, ad_bytes: int) -> tuple[str, ...]:
        return "nonce", "ad" if ad_bytes else "message"

    @abstractmethod
    def _tweak(self, nonces: Bytes, place: _Place) -> tuple[Bytes, bytes]:
        """The part that differs between rows, and the rest."""

    def _tweakey(self, keys: Bytes, nonces: Bytes, place: _Place) -> Bytes:
        varying, common = self._tweak(nonces, place)
        parts = (keys, varying, as_rows(common, "a tweak"))
        return np.hstack([np.broadcast_to(part, (len(nonces), part.shape[1])) for part in parts])

    def _message_bytes(self, text: Bytes, decrypt: bool) -> int:
        length: int = text.shape[1]
        return length - self.tag_bytes if decrypt else length

    def _places(self, ad_bytes: int, message_bytes: int) -> Iterator[_Place]:
        n, longest = self.tag_bytes, self.longest_bytes
        if longest is not None and max(ad_bytes, message_bytes) > longest:
            raise MasklabError(
                f"{self.name} counts at most {longest // n:,} blocks, so the message and the associated "
                f"data may each have {longest:,} bytes, not {max(ad_bytes, message_bytes):,}"
            )
        for start in range(0, ad_bytes if message_bytes else max(ad_bytes, 1), n):
            last = start + n >= ad_bytes
            yield _Place(
                in_message=False,
                start=start,
                size=min(n, ad_bytes - start),
                last=last,
                opens=not start,
                closes=last and not message_bytes,
            )
        for start in range(0, message_bytes, n):
            last = start + n >= message_bytes
            yield _Place(
                in_message=True,
                start=start,
                size=min(n, message_bytes - start),
                last=last,
                opens=not start and not ad_bytes,
                closes=last,
            )

    def _padded(self, data: Bytes, place: _Place, count: int) -> Bytes:
        block = np.zeros((count, self.tag_bytes), np.uint8)
        block[:, : place.size] = data[:, place.start : place.start + place.size]
        block[:, place.size : place.size + 1] = 0x80
        return block

    def _run(
        self, key: Rows, nonce: Rows, ad: Rows, text: Bytes, decrypt: bool
    ) -> tuple[Bytes, Array, list[_Call]]:
        """The output, which rows have a wrong tag or wrong padding, and the calls."""
        keys, nonces, associated = self._arguments(key, nonce, ad, text)
        cipher, n, count = self.block_cipher, self.tag_bytes, len(nonces)
        d = zero = np.zeros((count, n), np.uint8)
        pieces, calls, wrong = [zero[:, :0]], [], np.zeros(count, bool)
        for place in self._places(associated.shape[1], self._message_bytes(text, decrypt)):
            tweakey = self._tweakey(keys, nonces, place)
            before = d if self.sequential else zero
            after = d if self.sequential or place.last else zero
            if not place.in_message:
                x = self._padded(associated, place, count) ^ before
                c1 = cipher.encrypt(tweakey, x)
            elif decrypt:
                x, c1 = cipher.invert(tweakey, text[:, place.start : place.start + n] ^ after)
                plain = x ^ before
                pieces.append(plain[:, : place.size])
                wrong |= (plain != self._padded(plain, place._replace(start=0), count)).any(axis=1)
            else:
                x = self._padded(text, place, count) ^ before
                c0, c1 = cipher.fork(tweakey, x)
                pieces.append(c0 ^ after)
            calls.append(_Call(tweakey, x, c1))
            d = c1 if self.sequential else d ^ c1
        ending = c1[:, : place.size] if place.in_message else d
        if decrypt:
            wrong |= (ending != text[:, -ending.shape[1] :]).any(axis=1)
        return np.hstack(pieces if decrypt else [*pieces, ending]), wrong, calls


@dataclass(frozen=True)
class Paef(ForkAe):
    """The parallel mode. A tweak is the nonce, three flags and the block's number, from 1."""

    sequential = False

    @property
    def counter_bits(self) -> int:
        return 8 * (self.block_cipher.key_bytes - self.key_bytes - self.nonce_bytes) - 3

    @property
    def longest_bytes(self) -> int:
        return self.tag_bytes * ((1 << self.counter_bits) - 1)

    def _tweak(self, nonces: Bytes, place: _Place) -> tuple[Bytes, bytes]:
        flags = _bits(place.in_message, place.size < self.tag_bytes, place.last)
        number = place.start // self.tag_bytes + 1
        return nonces, ((flags << self.counter_bits) | number).to_bytes((self.counter_bits + 3) // 8, "big")


@dataclass(frozen=True)
class Saef(ForkAe):
    """The sequential mode. Only the first tweak holds the nonce, and each ends in a byte of flags."""

    sequential = True

    def _tweak(self, nonces: Bytes, place: _Place) -> tuple[Bytes, bytes]:
        flags = int(place.in_message)
        if place.last:
            flags = _bits(place.closes, not place.in_message, place.size < self.tag_bytes)
        if place.opens:
            return nonces, bytes([_HAS_NONCE | flags])
        return np.zeros_like(nonces), bytes([flags])


def _instance(mode: type[Paef | Saef], cipher: forkskinny.ForkSkinny, nonce_bytes: int) -> ForkAe:
    name = cipher.name.replace("forkskinny", mode.__name__.lower())
    return mode(
        name, key_bytes=16, nonce_bytes=nonce_bytes, tag_bytes=cipher.block_bytes, block_cipher=cipher
    )


CIPHERS: tuple[ForkAe, ...] = (
    _instance(Paef, forkskinny.FORKSKINNY_64_192, 6),
    _instance(Paef, forkskinny.FORKSKINNY_128_192, 6),
    _instance(Paef, forkskinny.FORKSKINNY_128_256, 14),
    _instance(Paef, forkskinny.FORKSKINNY_128_288, 13),
    _instance(Saef, forkskinny.FORKSKINNY_128_192, 7),
    _instance(Saef, forkskinny.FORKSKINNY_128_256, 15),
)
