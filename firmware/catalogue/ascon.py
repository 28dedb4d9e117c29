"""Ascon-AEAD128, beside the figures that the fixsliced GIFT paper measured for its designers' code."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ...core.ciphers.ascon import ASCON_AEAD128
from .entry import ALL_MODELS, Entry, Figures, clean_up_to, leaky_from

if TYPE_CHECKING:
    from ..image import Image

#: Six mask the initial value and the key. Comparing tags takes eight for its ANDs and five for its refreshes.
_RANDOM_WORDS = 19
_STATE_WORDS = 10
#: Tables 6 and 7, for Ascon-128a, which has the same rate and rounds. A block is 42 cycles a byte.
_DESIGNERS = Figures(cycles=42 * 16, code_bytes=15200, stack_bytes=36, short_cycles=3862)


def _find_figures(image: "Image", operation: str) -> Figures:
    is_like_theirs = image.platform.architecture == "thumb" and not image.platform.processor.is_armv6m
    return _DESIGNERS if is_like_theirs and (operation, image.optimize) == ("encrypt", "speed") else Figures()


_PROTECTION = {"protection": ("full", "levelled")}
_IN_C = ("ciphers/ascon.c",)
_MASKED = Entry(
    ASCON_AEAD128.name,
    "masked",
    shares=2,
    random_words=(0, 0, _RANDOM_WORDS),
    levelled_random_words=_STATE_WORDS,
    passes=clean_up_to("pipeline"),
    fails=leaky_from("strict"),
    choices=_PROTECTION,
    compared=_PROTECTION,
)
ENTRIES = (
    Entry(ASCON_AEAD128.name, "portable", _IN_C),
    Entry(ASCON_AEAD128.name, "interleaved", published=_find_figures),
    replace(
        _MASKED, variant="masked-c", sources=_IN_C, passes=clean_up_to("value"), fails=leaky_from("pipeline")
    ),
    _MASKED,
    replace(_MASKED, variant="masked-strict", passes=ALL_MODELS, fails=()),
)
