"""New masks for round keys that are kept from one call to the next."""

from ..circuit import Circuit, Role

#: The words in each pass of the loop, and those that fit in the registers with their masks.
_WORDS_PER_PASS, _WORDS_AT_ONCE = 8, 4


def remask(c: Circuit, words: int) -> None:
    """XOR a random word into each word of one share. The other share then gets the same words."""
    assert words % _WORDS_AT_ONCE == 0
    share, masks = c.buffer("share", words, Role.KEYS), c.buffer("masks", words)
    for first in range(0, words, _WORDS_AT_ONCE):
        if first % _WORDS_PER_PASS == 0:
            c.stage([])
        with c.step("a new mask"):
            old, fresh = share.read(first, _WORDS_AT_ONCE), masks.read(first, _WORDS_AT_ONCE)
            share.write(first, [word ^ mask for word, mask in zip(old, fresh, strict=True)])
    c.stage([])
