"""Skinny-128, beside the figures of "Fixslicing AES-like Ciphers"."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...core.ciphers import skinny
from .entry import ALL_MODELS, Entry, Figures, clean_up_to, leaky_from

if TYPE_CHECKING:
    from ..image import Image

#: Table 5, measured on a Cortex-M3, by cipher and blocks in a call.
_PUBLISHED = {
    ("skinny-128-128", 1): Figures(3055, 1504, 60),
    ("skinny-128-128", 2): Figures(1862, 1620, 60),
    ("skinny-128-256", 1): Figures(3639, 1520, 60),
    ("skinny-128-256", 2): Figures(2214, 1628, 60),
    ("skinny-128-384", 1): Figures(4223, 1536, 60),
    ("skinny-128-384", 2): Figures(2566, 1636, 60),
}


def _find_figures(image: "Image", operation: str) -> Figures:
    """The paper has one encryption of each kind, a loop, which stands beside both of our goals."""
    if operation != "encrypt" or image.platform.architecture != "thumb" or image.platform.processor.is_armv6m:
        return Figures()
    return _PUBLISHED[str(image.cipher), image.layout.blocks]


def _entries(name: str) -> Iterator[Entry]:
    yield Entry(name, "fixsliced", choices={"blocks": ("1", "2")}, published=_find_figures)
    yield Entry(name, "masked", shares=2, passes=clean_up_to("pipeline"), fails=leaky_from("strict"))
    yield Entry(name, "masked-strict", shares=2, passes=ALL_MODELS, fails=())


ENTRIES: tuple[Entry, ...] = tuple(entry for cipher in skinny.CIPHERS for entry in _entries(cipher.name))
