"""The steps that every authenticated mode needs."""

from functools import partial

from ..circuit import Circuit
from ..gadgets import FRESH_TOFFOLI
from .base import Step


def wipe(c: Circuit, words: int) -> None:
    """Overwrite the mode's state with zeros."""
    with c.step("wiping"):
        c.buffer("state", words).write(0, [0] * words)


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


def common_steps(wiped_words: int) -> dict[str, Step]:
    """A wipe overwrites both shares."""
    return {
        "same_tag": Step(same_tag, FRESH_TOFFOLI),
        "wipe": Step(partial(wipe, words=wiped_words), hardened_on_armv6m=True),
    }
