"""GIFT, GIFT-COFB and AES, as in the two fixslicing papers and the one on GIFT for RV32I."""

from collections.abc import Iterator
from dataclasses import replace

from ...core.ciphers import aes, cofb, gift
from .entry import ALL_MODELS, Entry, clean_up_to, leaky_from
from .fixslicing_figures import find_figures

#: Whether a key is expanded once, or again in every call.
_ROUND_KEYS = {"round-keys": ("precomputed", "on-the-fly")}
#: In masked C, each AND of the AES S-box takes a random word. In generated code only some do.
_AES_SBOX_ANDS, _AES_SBOX_FRESH_MASKS = 32, 11
_AES_REPRESENTATIONS = ("fully-fixsliced", "semi-fixsliced")
#: Two words mask the offset. Comparing tags takes eight for its ANDs and five for its refreshes.
_COFB_RANDOM_WORDS = 15


def _masked(
    plain: Entry, random_words: tuple[int, int, int], key_words: int, gadgets: tuple[str, ...]
) -> Iterator[Entry]:
    """The masked entries of a cipher whose `fixsliced-c` is `plain`."""
    shared = replace(plain, shares=2, random_words=random_words)
    yield replace(
        shared,
        variant="masked-c",
        key_words=key_words,
        passes=clean_up_to("value"),
        fails=leaky_from("pipeline"),
    )
    generated = replace(shared, sources=(), defines={}, choices={"gadget": gadgets})
    if "bdlcu" in gadgets:
        yield replace(
            generated,
            variant="masked-paper",
            passes=clean_up_to("value"),
            fails=leaky_from("pipeline"),
            choices={},
        )
    else:  # a word each for the bits of the key schedule and of the state, and four for the spare block
        yield replace(generated, variant="masked-paper", random_words=(1, 5, 0), fails=ALL_MODELS, choices={})
    yield replace(generated, variant="masked", passes=clean_up_to("pipeline"), fails=leaky_from("strict"))
    yield replace(generated, variant="masked-strict", passes=ALL_MODELS, fails=())


def _gift(cipher: gift.Gift) -> Iterator[Entry]:
    source = f"ciphers/gift{8 * cipher.block_bytes}_fixsliced.c"
    spare_words = (16 - cipher.block_bytes) // 4  # GIFT-64 runs two blocks, and the spare one needs a mask
    plain = Entry(cipher.name, "fixsliced-c", (source,), {"SLICED_BLOCKS": int(cipher.sliced)})
    yield replace(plain, variant="table", sources=("ciphers/gift_table.c",), constant_time=False)
    yield replace(
        plain, variant="naive", sources=("ciphers/gift_naive.c",), choices=_ROUND_KEYS, constant_time=False
    )
    yield replace(plain, variant="bitsliced", sources=("ciphers/gift_bitsliced.c",), choices=_ROUND_KEYS)
    yield plain
    yield Entry(cipher.name, "fixsliced", choices=_ROUND_KEYS)
    yield from _masked(
        plain,
        random_words=(0, spare_words, 0),
        key_words=2 * cipher.rounds,
        gadgets=("toffoli", "bdlcu", "fresh-toffoli", "isw", "pini"),
    )


def _aes(cipher: aes.Aes) -> Iterator[Entry]:
    plain = Entry(cipher.name, "fixsliced-c", ("ciphers/aes_fixsliced.c",))
    yield replace(plain, variant="table", sources=("ciphers/aes_table.c",), constant_time=False)
    yield replace(plain, variant="bitsliced", defines={"CLASSICAL": 1})
    yield plain
    for variant in ("fixsliced", "semi-fixsliced", "barrel-shiftrows"):
        yield Entry(cipher.name, variant, choices={"key-schedule": ("bitsliced", "table")})
    derived_keys = cipher.rounds + 1 - cipher.key_bytes // 16

    def random_words(per_sbox: int, for_the_key: int = 0) -> tuple[int, int, int]:
        """Four more mask the spare block."""
        return per_sbox * derived_keys + for_the_key, per_sbox * cipher.rounds + 4, 0

    in_c, *generated = _masked(
        plain,
        random_words(_AES_SBOX_FRESH_MASKS, for_the_key=cipher.key_bytes // 2),
        key_words=8 * (cipher.rounds + 1),
        gadgets=("trichina", "fresh-toffoli", "isw", "pini"),
    )
    yield replace(in_c, random_words=random_words(_AES_SBOX_ANDS))
    for entry in generated:
        yield replace(
            entry,
            choices={**entry.choices, "representation": ("auto", *_AES_REPRESENTATIONS)},
            compared={"representation": _AES_REPRESENTATIONS} if entry.variant == "masked-paper" else {},
        )


def _cofb() -> Iterator[Entry]:
    for entry in _gift(gift.GIFTB128):
        if entry.variant == "naive":
            continue
        sources = (*entry.sources, "ciphers/cofb.c") if entry.sources else ()
        random_words = (0, 0, _COFB_RANDOM_WORDS if entry.shares == 2 else 0)
        yield replace(
            entry, cipher=cofb.GIFT_COFB.name, sources=sources, random_words=random_words, choices={}
        )


_BLOCKS = (gift.GIFT64, gift.GIFTB64, gift.GIFT128, gift.GIFTB128)
ENTRIES = tuple(
    replace(entry, published=find_figures)
    for entries in (*map(_gift, _BLOCKS), _cofb(), _aes(aes.AES128), _aes(aes.AES256))
    for entry in entries
)
