"""The published ForkAE figures that `masklab bench` shows beside its own. These were measured on chips.

From tables 1 to 4 of Deprez, Andreeva, Bermudo Mera, Karmakar and Purnal, "Optimized Software
Implementations for the Lightweight Encryption Scheme ForkAE", whose code was built with gcc -Os.
"""

from typing import TYPE_CHECKING

from ...core.ciphers import forkae
from .entry import Figures

if TYPE_CHECKING:
    from ..image import Image

#: Cycles per byte, ROM and RAM, each for the six instances in their usual order, with 0 for none.
_Columns = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]

#: By variant, operation and the settings that matter to it. `table` and `portable` ran on a Cortex-M0.
_CORTEX_M0: dict[tuple[str, ...], _Columns] = {
    ("portable", "encrypt"): (
        (4002, 2457, 2458, 3408, 2475, 2476),
        (2067, 2251, 2247, 2541, 2187, 2173),
        (107, 161, 169, 189, 161, 169),
    ),
    ("portable", "decrypt", "on-the-fly"): (
        (6767, 3562, 3563, 5305, 3580, 3579),
        (2819, 2715, 2707, 3243, 2771, 2757),
        (140, 210, 218, 254, 210, 218),
    ),
    ("portable", "decrypt", "precomputed"): (
        (4167, 2970, 2971, 4010, 2988, 2987),
        (1955, 2303, 2295, 2571, 2359, 2345),
        (392, 810, 818, 950, 810, 818),
    ),
    ("table", "encrypt", "4", "rom"): (
        (0, 2110, 2111, 2859, 2128, 2129),
        (0, 6752, 6748, 7034, 6688, 6674),
        (0, 192, 200, 220, 192, 200),
    ),
    ("table", "encrypt", "4", "ram"): (
        (0, 2016, 2017, 2739, 2035, 2035),
        (0, 1960, 1956, 2242, 1896, 1882),
        (0, 4984, 4992, 5012, 4984, 4992),
    ),
    ("table", "encrypt", "1", "rom"): (
        (0, 2138, 2139, 2919, 2157, 2157),
        (0, 3692, 3688, 3980, 3628, 3614),
        (0, 192, 200, 220, 192, 200),
    ),
    ("table", "encrypt", "1", "ram"): (
        (0, 2030, 2031, 2805, 2049, 2049),
        (0, 1972, 1968, 2260, 1908, 1894),
        (0, 1912, 1920, 1940, 1912, 1920),
    ),
    # The first RAM figure is missing from the text of table 3 that these were taken from.
    ("table", "decrypt", "1", "rom"): (
        (0, 2241, 2241, 3156, 2259, 2257),
        (0, 3261, 3253, 3529, 3317, 3303),
        (0, 0, 826, 958, 818, 826),
    ),
}
#: `neon` and `portable` ran on a Cortex-A9, which has 32-bit instructions.
_CORTEX_A9: dict[tuple[str, ...], _Columns] = {
    ("portable", "encrypt"): (
        (1669, 1072, 1074, 1408, 1075, 1076),
        (3067, 3187, 3219, 3483, 3015, 3043),
        (107, 161, 169, 189, 161, 169),
    ),
    ("portable", "decrypt", "on-the-fly"): (
        (2596, 1397, 1393, 2001, 1398, 1397),
        (3999, 3735, 3767, 4399, 3599, 3603),
        (140, 210, 218, 254, 210, 218),
    ),
    ("portable", "decrypt", "precomputed"): (
        (1684, 1165, 1162, 1491, 1166, 1164),
        (2927, 3131, 3163, 3363, 2995, 2999),
        (392, 810, 818, 950, 810, 818),
    ),
    ("neon", "encrypt"): (
        (1184, 736, 737, 1026, 743, 743),
        (3235, 2619, 2651, 2863, 2491, 2519),
        (331, 161, 169, 189, 161, 169),
    ),
    ("neon", "decrypt"): (
        (1390, 807, 806, 1078, 812, 810),
        (2653, 2551, 2583, 2783, 2415, 2419),
        (392, 810, 818, 950, 810, 818),
    ),
}


def find_figures(image: "Image", operation: str) -> Figures:
    """The Cortex-M0's are shown only beside a Cortex-M0, and the Cortex-A9's beside ARMv8."""
    tables = {"cortex-m0": _CORTEX_M0, "armv8-a": _CORTEX_A9}.get(image.platform.cpu, {})
    row = (image.variant or "", operation)
    columns = tables.get((*row, *dict(image.settings).values())) or tables.get(row)
    if not columns:
        return Figures()
    instance = [cipher.name for cipher in forkae.CIPHERS].index(image.cipher or "")
    cycles, rom, ram = (column[instance] or None for column in columns)
    per_block = cycles and cycles * image.layout.tag
    return Figures(per_block, rom, cycles_per_byte=cycles, ram_bytes=ram)
