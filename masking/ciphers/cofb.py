"""The steps of the COFB mode between its cipher calls.

Y is the cipher's latest output, in its own byte order. L is a 64-bit offset that depends on the key, as a
high and a low word. Every step but the tag comparison is linear, so it is run on each share in turn.
"""

from collections.abc import Callable, Sequence
from functools import partial

from ...core.ciphers import gift
from ...core.ciphers.cofb import Cofb
from ..circuit import Buffer, Circuit, Word
from ..gadgets import BDLCU, TOFFOLI
from .base import CircuitOptions, Family, Program, Step
from .gift import Gift128
from .modes import common_steps


def _rotate_left(high: Word, low: Word) -> list[Word]:
    """A 64-bit value, rotated left by one bit."""
    tops = (high ^ low) & 0x80000000
    return [(high ^ tops).rol(1), (low ^ tops).rol(1)]


def _doubled(offset: Sequence[Word]) -> list[Word]:
    """Times 2 modulo x^64 + x^4 + x^3 + x + 1."""
    high, low = _rotate_left(*offset)
    carry = low & 1
    return [high, low ^ carry.rol(1) ^ carry.rol(3) ^ carry.rol(4)]


def _times(offset: Sequence[Word], factor: int) -> list[Word]:
    """Times 2 or 3."""
    doubled = _doubled(offset)
    return doubled if factor == 2 else [twice ^ once for twice, once in zip(doubled, offset, strict=True)]


def _feed_back(
    c: Circuit, y: Buffer, old: Sequence[Word], offset: Sequence[Word], block: Sequence[Word]
) -> None:
    """The cipher's next input, block + G(Y) + L, takes Y's place."""
    with c.step("feedback"):
        y.write(0, [block[i] ^ old[2 + i] ^ offset[i].swap_bytes() for i in range(2)])
        turned = _rotate_left(old[0].swap_bytes(), old[1].swap_bytes())
        y.write(2, [block[2 + i] ^ turned[i].swap_bytes() for i in range(2)])


def start(c: Circuit, masked: bool) -> None:
    """Set L to the first half of Y. With a mask of its own, each later cipher input has a uniform mask."""
    offset, y = c.buffer("offset", 2), c.buffer("y", 4)
    masks: Sequence[Word | int] = c.buffer("mask", 2).read(0, 2) if masked else [0, 0]
    with c.step("the offset"):
        offset.write(0, [word.swap_bytes() ^ mask for word, mask in zip(y.read(0, 2), masks, strict=True)])


def multiply(c: Circuit, factor: int) -> None:
    """Multiply L by 2 or by 3."""
    offset = c.buffer("offset", 2)
    with c.step(f"L times {factor}"):
        offset.write(0, _times(offset.read(0, 2), factor))


def absorb(c: Circuit) -> None:
    """Make the cipher's next input from Y, L and a block."""
    y, offset, block = c.buffer("y", 4), c.buffer("offset", 2), c.buffer("block", 4)
    _feed_back(c, y, y.read(0, 4), offset.read(0, 2), block.read(0, 4))


def add_y(c: Circuit) -> None:
    """Encrypt or decrypt one block, by adding Y to it."""
    output, block, y = c.buffer("output", 4), c.buffer("block", 4), c.buffer("y", 4)
    with c.step("block + Y"):
        output.write(0, [block[i] ^ y[i] for i in range(4)])


def whole_block(c: Circuit, decrypt: bool, factor: int) -> None:
    """All the steps for a whole block of a message, in one call."""
    y = c.buffer("y", 4)
    offset = c.buffer("offset", 2)
    output = c.buffer("output", 4)
    block = c.buffer("block", 4)
    with c.step(f"L times {factor}"):
        product = _times(offset.read(0, 2), factor)
        offset.write(0, product)
    with c.step("block + Y"):
        old, given = y.read(0, 4), block.read(0, 4)
        other = [a ^ b for a, b in zip(given, old, strict=True)]
        output.write(0, other)
    _feed_back(c, y, old, product, other if decrypt else given)


def program(mode: Cofb, options: CircuitOptions) -> Program:
    """The mode's steps take one share at a time."""
    assert isinstance(mode.block_cipher, gift.Gift)
    cipher = Gift128(mode.block_cipher, options)
    linear: dict[str, Callable[[Circuit], None]] = {
        "start": partial(start, masked=options.masked),
        "double": partial(multiply, factor=2),
        "triple": partial(multiply, factor=3),
        "absorb": absorb,
        "add_y": add_y,
        "seal_block": partial(whole_block, decrypt=False, factor=2),
        "open_block": partial(whole_block, decrypt=True, factor=2),
        "seal_last": partial(whole_block, decrypt=False, factor=3),
        "open_last": partial(whole_block, decrypt=True, factor=3),
    }
    steps = {
        "expand_key": Step(cipher.key_schedule),
        "encipher": Step(partial(cipher.crypt, decrypt=False), options.gadget),
        **{name: Step(define) for name, define in linear.items()},
        **common_steps(wiped_words=10),
    }
    templates = ("keys.c", "mode.c", "cofb.c", "aead.c", "nist.c")
    return Program(
        steps, templates, cipher.key_words, mode_random_words=2 if options.masked else 0, padding=0x80
    )


FAMILY = Family("cofb", program, BDLCU, TOFFOLI)
