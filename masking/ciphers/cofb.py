"""The steps of the COFB mode between its cipher calls.

Y is the cipher's latest output, in its own byte order. L is a 64-bit offset that depends on the key, as a
high and a low word. Every step but the tag comparison is linear, so it is run on each share in turn.
"""

from collections.abc import Callable, Sequence
from functools import partial

from ..circuit import Buffer, Circuit, Word


def _rotate_left(high: Word, low: Word) -> list[Word]:
    """A 64-bit value, rotated left by one bit."""
    tops = (high ^ low) & 0x80000000
    return [(high ^ tops).rol(1), (low ^ tops).rol(1)]


def _doubled(offset: Sequence[Word]) -> list[Word]:
    """Times 2 modulo x^64 + x^4 + x^3 + x + 1."""
    high, low = _rotate_left(*offset)
    carry = low & 1
    return [high, low ^ carry.rol(1) ^ carry.rol(3) ^ carry.rol(4)]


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
        old = offset.read(0, 2)
        product = _doubled(old)
        if factor == 3:
            product = [doubled ^ word for doubled, word in zip(product, old, strict=True)]
        offset.write(0, product)


def absorb(c: Circuit) -> None:
    """Make the cipher's next input from Y, L and a block."""
    y, offset, block = c.buffer("y", 4), c.buffer("offset", 2), c.buffer("block", 4)
    _feed_back(c, y, y.read(0, 4), offset.read(0, 2), block.read(0, 4))


def add_y(c: Circuit) -> None:
    """Encrypt or decrypt one block, by adding Y to it."""
    output, block, y = c.buffer("output", 4), c.buffer("block", 4), c.buffer("y", 4)
    with c.step("block + Y"):
        output.write(0, [block[i] ^ y[i] for i in range(4)])


def inner_block(c: Circuit, decrypt: bool) -> None:
    """All the steps for a message block that is not the last, in one call."""
    y = c.buffer("y", 4)
    offset = c.buffer("offset", 2)
    output = c.buffer("output", 4)
    block = c.buffer("block", 4)
    with c.step("L times 2"):
        doubled = _doubled(offset.read(0, 2))
        offset.write(0, doubled)
    with c.step("block + Y"):
        old, given = y.read(0, 4), block.read(0, 4)
        other = [a ^ b for a, b in zip(given, old, strict=True)]
        output.write(0, other)
    _feed_back(c, y, old, doubled, other if decrypt else given)


def wipe(c: Circuit) -> None:
    """Overwrite the mode's state with zeros."""
    with c.step("wiping"):
        c.buffer("state", 10).write(0, [0] * 10)


def same_tag(c: Circuit) -> None:
    """Returns all ones if the blocks are equal, and otherwise zero."""
    a, b = c.buffer("y", 4), c.buffer("tag", 4)
    with c.step("comparing tags"):
        same = ~(a[0] ^ b[0])
        for i in range(1, 4):
            same &= ~(a[i] ^ b[i])
        # Five folds put the AND of all 32 bits in every bit, so the word tells nothing else.
        for turn in (16, 8, 4, 2, 1):
            same &= same.ror(turn).refresh()
    with c.step("the verdict is public"):
        c.reveal(same)


def linear_steps(masked: bool) -> dict[str, Callable[[Circuit], None]]:
    """The steps that work on one share at a time, by the names of their functions."""
    return {
        "start": partial(start, masked=masked),
        "double": partial(multiply, factor=2),
        "triple": partial(multiply, factor=3),
        "absorb": absorb,
        "add_y": add_y,
        "wipe": wipe,
        "seal_block": partial(inner_block, decrypt=False),
        "open_block": partial(inner_block, decrypt=True),
    }
