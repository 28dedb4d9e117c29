"""GIFT, GIFT-COFB and AES, as in the two fixslicing papers and the one on GIFT for RV32I."""

from collections.abc import Iterator
from dataclasses import replace

from ...core.ciphers import aes, cofb, gift
from .entry import ALL_MODELS, Entry
from .fixslicing_figures import find_figures

#: Whether a key is expanded once, or again in every call.
_ROUND_KEYS = {"round-keys": ("precomputed", "on-the-fly")}


def _masked(
    plain: Entry, random_words: tuple[int, int, int], key_words: int, gadgets: tuple[str, ...]
) -> Iterator[Entry]:
    """`plain` is the cipher's `fixsliced-c`."""
    shared = replace(plain, shares=2, random_words=random_words)
    yield replace(
        shared, variant="masked-c", key_words=key_words, passes=ALL_MODELS[:1], fails=ALL_MODELS[2:]
    )
    generated = replace(shared, sources=(), defines={}, choices={"gadget": gadgets})
    if "bdlcu" in gadgets:
        yield replace(
            generated, variant="masked-paper", passes=ALL_MODELS[:1], fails=ALL_MODELS[2:], choices={}
        )
    else:  # a word each for the bits of the key schedule and of the state, and four for the spare block
        yield replace(generated, variant="masked-paper", random_words=(1, 5, 0), fails=ALL_MODELS, choices={})
    yield replace(generated, variant="masked", passes=ALL_MODELS[:3], fails=ALL_MODELS[3:])
    yield replace(generated, variant="masked-strict", passes=ALL_MODELS, fails=())


def _gift(cipher: gift.Gift) -> Iterator[Entry]:
    source, spare_words = f"ciphers/gift{8 * cipher.block_bytes}_fixsliced.c", (16 - cipher.block_bytes) // 4
    plain = Entry(cipher.name, "fixsliced-c", (source,), {"SLICED_BLOCKS": int(cipher.sliced)})
    yield replace(plain, variant="table", sources=("ciphers/gift_table.c",))
    yield replace(plain, variant="naive", sources=("ciphers/gift_naive.c",), choices=_ROUND_KEYS)
    yield replace(plain, variant="bitsliced", sources=("ciphers/gift_bitsliced.c",), choices=_ROUND_KEYS)
    yield plain
    yield Entry(cipher.name, "fixsliced", choices=_ROUND_KEYS)
    yield from _masked(
        plain, (0, spare_words, 0), 2 * cipher.rounds, ("toffoli", "bdlcu", "fresh-toffoli", "isw", "pini")
    )


def _aes(cipher: aes.Aes) -> Iterator[Entry]:
    plain = Entry(cipher.name, "fixsliced-c", ("ciphers/aes_fixsliced.c",))
    yield replace(plain, variant="table", sources=("ciphers/aes_table.c",))
    yield replace(plain, variant="bitsliced", defines={"CLASSICAL": 1})
    yield plain
    for variant in ("fixsliced", "semi-fixsliced", "barrel-shiftrows"):
        yield Entry(cipher.name, variant, choices={"key-schedule": ("bitsliced", "table")})
    derived_keys = cipher.rounds + 1 - cipher.key_bytes // 16
    yield from _masked(
        plain,
        (32 * derived_keys, 32 * cipher.rounds + 4, 0),
        8 * (cipher.rounds + 1),
        ("fresh-toffoli", "isw", "pini"),
    )


def _cofb() -> Iterator[Entry]:
    for entry in _gift(gift.GIFTB128):
        if entry.variant == "naive":
            continue
        sources = (*entry.sources, "ciphers/cofb.c") if entry.sources else ()
        random_words = (0, 0, 15 * (entry.shares - 1))
        yield replace(
            entry, cipher=cofb.GIFT_COFB.name, sources=sources, random_words=random_words, choices={}
        )


_BLOCKS = (gift.GIFT64, gift.GIFTB64, gift.GIFT128, gift.GIFTB128)
ENTRIES = tuple(
    replace(entry, published=find_figures)
    for entries in (*map(_gift, _BLOCKS), _cofb(), _aes(aes.AES128), _aes(aes.AES256))
    for entry in entries
)
