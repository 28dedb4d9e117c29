"""Every built-in implementation: its sources, its randomness and its security goal."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from ..core import ciphers
from ..core.ciphers import aes, cofb, gift
from ..core.leakage import MODELS
from ..core.values import choose

VARIANTS = {
    "table": "Textbook look-up tables in C",
    "fixsliced-c": "Portable fixsliced C",
    "masked-c": "Two shares in portable C: sound on values, transitions left to the compiler",
}
DEFAULT_VARIANT = "fixsliced-c"


@dataclass(frozen=True)
class Entry:
    """One implementation. Tests hold it to `passes` and `fails`, the models of first-order TVLA.

    A model in neither depends on the compiler. `random_words` gives the words that the key schedule,
    the block cipher and the mode each take.
    """

    cipher: str
    variant: str
    sources: tuple[str, ...]
    defines: Mapping[str, int] = field(default_factory=dict)
    shares: int = 1
    random_words: tuple[int, int, int] = (0, 0, 0)
    passes: tuple[str, ...] = ()
    fails: tuple[str, ...] = tuple(MODELS)

    @property
    def random_bytes(self) -> int:
        return 4 * sum(self.random_words)


def _in_c(
    cipher: str, table: str, fixsliced: str, random_words: tuple[int, int, int], **defines: int
) -> list[Entry]:
    plain = Entry(cipher, "fixsliced-c", (f"ciphers/{fixsliced}",), defines)
    return [
        replace(plain, variant="table", sources=(f"ciphers/{table}",)),
        plain,
        replace(
            plain,
            variant="masked-c",
            shares=2,
            random_words=random_words,
            passes=("value",),
            fails=("pipeline", "strict"),
        ),
    ]


def _gift(cipher: gift.Gift) -> list[Entry]:
    source, spare_words = f"gift{8 * cipher.block_bytes}_fixsliced.c", (16 - cipher.block_bytes) // 4
    return _in_c(cipher.name, "gift_table.c", source, (0, spare_words, 0), SLICED_BLOCKS=int(cipher.sliced))


def _aes(cipher: aes.Aes) -> list[Entry]:
    derived_keys = cipher.rounds + 1 - cipher.key_bytes // 16
    return _in_c(
        cipher.name, "aes_table.c", "aes_fixsliced.c", (32 * derived_keys, 32 * cipher.rounds + 4, 0)
    )


def _cofb() -> Iterator[Entry]:
    for entry in _gift(gift.GIFTB128):
        sources, random_words = (*entry.sources, "ciphers/cofb.c"), (0, 0, 15 * (entry.shares - 1))
        yield replace(entry, cipher=cofb.GIFT_COFB.name, sources=sources, random_words=random_words)


CATALOGUE: tuple[Entry, ...] = (
    *_gift(gift.GIFT64),
    *_gift(gift.GIFTB64),
    *_gift(gift.GIFT128),
    *_gift(gift.GIFTB128),
    *_cofb(),
    *_aes(aes.AES128),
    *_aes(aes.AES256),
)


def find_entry(cipher: str, variant: str | None) -> Entry:
    name = ciphers.get(cipher).name
    entries = {entry.variant: entry for entry in CATALOGUE if entry.cipher == name}
    return entries[choose(variant or DEFAULT_VARIANT, entries, f"{name} variant")]
