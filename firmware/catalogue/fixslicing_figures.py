"""The published figures that `masklab bench` shows beside its own. These were measured on chips.

From tables 3 to 7 of "Fixslicing: A New GIFT Representation" and tables 2 and 4 of "Fixslicing AES-like
Ciphers": the Cortex-M3 where there is a choice, without the cost of randomness. Sizes include tables.
All masked code, and GIFT-COFB's long messages, were measured on the Cortex-M4 alone.
"""

from typing import TYPE_CHECKING

from . import gift_armv8
from .entry import Figures

if TYPE_CHECKING:
    from ..image import Image

#: The `Figures` for speed and those for size, with 0 for one that is not given.
_Both = tuple[tuple[int, ...], tuple[int, ...]]

_ENCRYPT: dict[tuple[str, str], _Both] = {
    ("giftb64", "bitsliced"): ((2091, 1200, 48), ()),
    ("gift64", "bitsliced"): ((2141, 1636, 48), ()),
    ("giftb128", "bitsliced"): ((8456, 1548, 48), ()),
    ("gift128", "bitsliced"): ((8644, 2036, 48), ()),
    ("giftb64", "fixsliced"): ((383, 2666, 48), (415, 868, 52)),
    ("gift64", "fixsliced"): ((419, 2962, 48), (458, 1170, 52)),
    ("giftb128", "fixsliced"): ((1169, 4250, 56), (1297, 994, 64)),
    ("gift128", "fixsliced"): ((1316, 4868, 56), (1444, 1492, 64)),
    ("gift-cofb", "fixsliced"): ((1265, 10092, 92, 4827), (0, 4400, 100, 6028)),
    ("giftb64", "masked-paper"): ((911, 6646, 64), (1014, 1628, 72)),
    ("gift64", "masked-paper"): ((940, 6942, 64), (1051, 1834, 72)),
    ("giftb128", "masked-paper"): ((2815, 10266, 64), (3049, 1692, 72)),
    ("gift128", "masked-paper"): ((2972, 10906, 64), (3203, 2332, 72)),
    # Derived: table 7's slope of 3,079 includes making random words, which table 6 puts at 579 for 3 blocks.
    ("gift-cofb", "masked-paper"): ((2886, 19808, 108, 10978), (0, 5256, 100, 11928)),
    ("aes128", "bitsliced"): ((1617, 12132, 108), ()),  # Schwabe and Stoffelen's assembly
    ("aes128", "fixsliced"): ((1273, 9184, 112), (1348, 2360, 116)),
    ("aes256", "fixsliced"): ((1745, 12656, 112), (1849, 2392, 116)),
    ("aes128", "semi-fixsliced"): ((1312, 9504, 112), (1394, 1936, 116)),
    ("aes256", "semi-fixsliced"): ((1804, 13136, 112), (1918, 1976, 116)),
    ("aes128", "barrel-shiftrows"): ((1289, 37064, 236), (1517, 2532, 244)),
    ("aes256", "barrel-shiftrows"): ((1677, 47960, 236), (2047, 2532, 244)),
    ("aes128", "masked-paper"): ((2989, 22086, 188), (3132, 4176, 192)),
    # Schwabe and Stoffelen's, with a fresh mask for each AND
    ("aes128", "masked"): ((5290, 39928, 1588), ()),
}
#: The compact AES schedules' sizes leave out the S-box and the packing, so they do not compare.
_KEY_SCHEDULE: dict[tuple[str, str], _Both] = {
    ("gift64", "bitsliced"): ((2296, 668, 24), ()),
    ("gift128", "bitsliced"): ((3433, 644, 24), ()),
    ("gift64", "fixsliced"): ((488, 1575, 52), (530, 828, 56)),
    ("gift128", "fixsliced"): ((966, 3510, 48), (1813, 1100, 56)),
    ("gift64", "masked-paper"): ((965, 3160, 68), (993, 944, 68)),
    ("gift128", "masked-paper"): ((1994, 6816, 64), (2202, 2168, 72)),
    ("aes128", "fixsliced"): ((3533, 12928, 112), (3896, 0, 112)),
    ("aes128", "semi-fixsliced"): ((3425, 12560, 112), (3714, 0, 112)),
    ("aes128", "masked-paper"): ((7317, 27448, 200), (7511, 0, 200)),
}
_TABLE_SCHEDULE: dict[tuple[str, str], _Both] = {
    ("aes128", "fixsliced"): ((1178, 4872, 196), (1481, 0, 212)),
    ("aes128", "semi-fixsliced"): ((1158, 4792, 196), (1461, 0, 212)),
    ("aes128", "barrel-shiftrows"): ((2406, 8500, 216), (2877, 0, 216)),
}
#: Masked AES-128, semi-fixsliced.
_SEMI_FIXSLICED: dict[str, _Both] = {
    "encrypt": ((3055, 23754, 188), (3189, 3444, 192)),
    "key-schedule": ((7178, 26576, 200), (7355, 0, 200)),
}
#: Table 3 of the AES paper, on an E31, and the sizes in the abstract of Pojoga and Papagiannopoulos's
#: "Low-latency implementation of the GIFT cipher on RISC-V architectures".
_RV32: dict[tuple[str, str, str], _Both] = {
    ("gift64", "fixsliced", "encrypt"): ((0,), (0, 938)),
    ("gift128", "fixsliced", "encrypt"): ((0,), (0, 1388)),
    ("aes128", "bitsliced", "encrypt"): ((1990, 13208, 64), ()),  # Stoffelen's assembly
    ("aes128", "semi-fixsliced", "encrypt"): ((1524, 11564, 72), (1575, 2490, 72)),
    ("aes128", "fixsliced", "encrypt"): ((1468, 11144, 72), (1510, 2940, 72)),
    ("aes128", "barrel-shiftrows", "encrypt"): ((), (1263, 2800, 192)),
    ("aes256", "semi-fixsliced", "encrypt"): ((), (2172, 2602, 72)),
    ("aes256", "fixsliced", "encrypt"): ((), (2072, 3016, 72)),
    ("aes256", "barrel-shiftrows", "encrypt"): ((), (1691, 2800, 192)),
    ("aes128", "semi-fixsliced", "key-schedule"): ((), (3598, 0, 64)),
    ("aes128", "fixsliced", "key-schedule"): ((), (3697, 0, 64)),
    ("aes128", "semi-fixsliced", "table"): ((1435, 6048, 48), (1738, 0, 56)),
    ("aes128", "fixsliced", "table"): ((1464, 6160, 48), (1750, 0, 64)),
    ("aes128", "barrel-shiftrows", "table"): ((), (3880, 0, 64)),
}
#: The paper's GIFTb-64 schedule takes a key that is already sliced. Ours takes a plain one, like GIFT-64's.
_SAME_SCHEDULE = {"giftb64": "gift64", "giftb128": "gift128", "gift-cofb": "gift128"}


def find_figures(image: "Image", operation: str) -> Figures:
    """The nearest published code. Masked GIFT is set beside the paper's, which is not hardened."""
    cipher, variant = str(image.cipher), str(image.variant)
    if ("round-keys", "on-the-fly") in image.settings:
        return Figures()
    if image.platform.is_aarch64:
        return gift_armv8.find_figures(image, operation)
    if image.platform.architecture == "rv32":
        by_table = operation == "key-schedule" and ("key-schedule", "table") in image.settings
        for_speed, for_size = _RV32.get((cipher, variant, "table" if by_table else operation), ((), ()))
        return _figures(for_size if image.optimize == "size" or not for_speed else for_speed)
    if image.platform.processor.is_armv6m:
        return Figures()
    if variant == "masked" and cipher.startswith("gift"):
        variant = "masked-paper"
    table = _ENCRYPT if operation == "encrypt" else {}
    if operation == "key-schedule":
        table = _TABLE_SCHEDULE if ("key-schedule", "table") in image.settings else _KEY_SCHEDULE
        cipher = _SAME_SCHEDULE.get(cipher, cipher)
    for_speed, for_size = table.get((cipher, variant), ((), ()))
    if (cipher, variant) == ("aes128", "masked-paper") and (
        "representation",
        "semi-fixsliced",
    ) in image.settings:
        for_speed, for_size = _SEMI_FIXSLICED.get(operation, ((), ()))
    return _figures(for_size if image.optimize == "size" else for_speed)


def _figures(numbers: tuple[int, ...]) -> Figures:
    return Figures(*(number or None for number in numbers))
