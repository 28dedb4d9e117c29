"""One published test vector for each cipher, in hex."""

from typing import NamedTuple

from . import CIPHERS, Aead


class KnownAnswer(NamedTuple):
    source: str
    key: str
    input: str
    output: str
    nonce: str | None = None
    ad: str | None = None


_GIFT, _SKINNY = "the GIFT designers' vector", "the Skinny designers' vector"
_BLOCKS = {
    "gift64": KnownAnswer(_GIFT, "bd91731eb6bc2713a1f9f6ffc75044e7", "c450c7727a9b8a7d", "e3272885fa94ba8b"),
    "giftb64": KnownAnswer(
        f"{_GIFT} for GIFT-64, with both blocks sliced",
        "bd91731eb6bc2713a1f9f6ffc75044e7",
        "26b307d6ee83887d",
        "51a9f8cd919086ef",
    ),
    "gift128": KnownAnswer(
        _GIFT,
        "d0f5c59a7700d3e799028fa9f90ad837",
        "e39c141fa57dba43f08a85b6a91f86c1",
        "13ede67cbdcc3dbf400a62d6977265ea",
    ),
    "giftb128": KnownAnswer(
        "the GIFT-COFB designers' vector",
        "e0841f8fb90783136aa8b7f192f5c474",
        "e491c665522031cf033bf71b9989ecb3",
        "3331efc3a6604f9599ed42b7dbc02a38",
    ),
    "aes128": KnownAnswer(
        "FIPS 197, appendix B",
        "2b7e151628aed2a6abf7158809cf4f3c",
        "3243f6a8885a308d313198a2e0370734",
        "3925841d02dc09fbdc118597196a0b32",
    ),
    "aes256": KnownAnswer(
        "FIPS 197, appendix C",
        bytes(range(32)).hex(),
        "00112233445566778899aabbccddeeff",
        "8ea2b7ca516745bfeafc49904b496089",
    ),
    "skinny-128-128": KnownAnswer(
        _SKINNY,
        "4f55cfb0520cac52fd92c15f37073e93",
        "f20adb0eb08b648a3b2eeed1f0adda14",
        "22ff30d498ea62d7e45b476e33675b74",
    ),
    "skinny-128-256": KnownAnswer(
        _SKINNY,
        "009cec81605d4ac1d2ae9e3085d7a1f31ac123ebfc00fddcf01046ceeddfcab3",
        "3a0c47767a26a68dd382a695e7022e25",
        "b731d98a4bde147a7ed4a6f16b9b587f",
    ),
    "skinny-128-384": KnownAnswer(
        _SKINNY,
        "df889548cfc7ea52d296339301797449ab588a34a47f1ab2dfe9c8293fbea9a5ab1afac2611012cd8cef952618c3ebe8",
        "a3994b66ad85a3459f44e92b08f550cb",
        "94ecf589e2017c601b38c6346a10dcfa",
    ),
}
#: In these records the key, the nonce, and three bytes each of message and associated data count up from 0.
_RECORD_103 = {
    "gift-cofb": "4acac227a04e7a569efe944414931354bf090b",
    "paef-64-192": "179d3d64b606f55f5c2fed",
    "paef-128-192": "bc9f143c12b211cd26aff12cd425de8bbbb514",
    "paef-128-256": "02697d583ca4cbfc0da56bee444130d537cda0",
    "paef-128-288": "f4a258f79aaeb4c0546c31d54e23d7a00bb42d",
    "saef-128-192": "d5ddba9bcc473d264b616c2094f7b2da9b5af5",
    "saef-128-256": "9190bee442d771cfd5df991ab97de404d20c7d",
    "ascon-128": "f19d28312f928677703fea1614f57d9fd0d7bd",
}
_RECORD_SOURCE = "record 103 of the designers' known-answer file"
_ASCON = KnownAnswer(
    _RECORD_SOURCE,
    bytes(range(16)).hex(),
    "202122",
    "66d0d5790a715044a3e616d441c1790951404a",
    nonce=bytes(range(16, 32)).hex(),
    ad="303132",
)


def _record(mode: Aead) -> KnownAnswer:
    key, nonce, text = (bytes(range(size)).hex() for size in (mode.key_bytes, mode.nonce_bytes, 3))
    return KnownAnswer(_RECORD_SOURCE, key, text, _RECORD_103[mode.name], nonce, text)


KNOWN_ANSWERS = {
    **_BLOCKS,
    **{
        name: _record(mode)
        for name, mode in CIPHERS.items()
        if isinstance(mode, Aead) and name in _RECORD_103
    },
    "ascon-aead128": _ASCON,
}
