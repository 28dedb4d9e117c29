"""GIFT on ARMv8, after Engel's *Efficient Implementation Strategies for Block Ciphers on ARMv8* (2023)."""

from typing import TYPE_CHECKING

from .entry import Entry, Figures

if TYPE_CHECKING:
    from ..image import Image

#: The thesis's Table 3.1, in cycles per byte on a Cortex-A73: the round keys, and encryption with them.
THESIS = {
    ("gift64", "naive"): (191.17, 995.36),
    ("gift128", "naive"): (166.73, 2786.88),
    ("gift64", "table"): (190.42, 312.97),
    ("gift64", "vperm"): (271.35, 761.18),
    ("gift64", "neon"): (7.69, 21.38),
}


def find_figures(image: "Image", operation: str) -> Figures:
    """Cycles for each key or each block, as the other papers give them."""
    per_byte = THESIS.get((str(image.cipher), str(image.variant)))
    if per_byte is None or operation == "decrypt":
        return Figures()
    key_schedule, encryption = per_byte
    if operation == "key-schedule":
        return Figures(round(key_schedule * image.layout.input * image.layout.blocks))
    return Figures(round(encryption * image.layout.input))


def _entry(cipher: str, variant: str, source: str, blocks: int = 1, constant_time: bool = True) -> Entry:
    """No leakage model covers this architecture, so it neither passes nor fails any."""
    return Entry(
        cipher,
        variant,
        (f"ciphers/{source}",),
        {"BLOCKS": blocks},
        fails=(),
        only_on=("aarch64",),
        published=find_figures,
        constant_time=constant_time,
    )


ENTRIES = (
    _entry("gift64", "table", "gift64_wide_table.c", constant_time=False),
    _entry("gift64", "vperm", "gift64_vperm.c"),
    _entry("gift64", "neon", "gift_neon.c", blocks=16),
    _entry("gift128", "neon", "gift_neon.c", blocks=8),
)
