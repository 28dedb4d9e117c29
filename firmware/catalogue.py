"""Every built-in implementation: its sources, its choices, its randomness and its security goal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..core import ciphers
from ..core.ciphers import aes, cofb, gift
from ..core.leakage import MODELS
from ..core.values import choose, find_name

VARIANTS = {
    "table": "Textbook look-up tables in C",
    "bitsliced": "Classical bitslicing in C, the papers' baseline",
    "fixsliced-c": "Portable fixsliced C",
    "fixsliced": "Generated assembly",
    "semi-fixsliced": "Generated AES whose rows catch up every second round",
    "barrel-shiftrows": "Generated AES on eight blocks at once",
    "masked-c": "Two shares in portable C: sound on values, transitions left to the compiler",
    "masked-paper": "The papers' masking schemes, not hardened. Known to leak",
    "masked": "Two shares, generated and hardened for pipeline. The recommended one",
    "masked-strict": "The same, hardened for strict",
}
DEFAULT_VARIANT = "fixsliced"
_MODELS = tuple(MODELS)


@dataclass(frozen=True)
class Entry:
    """One implementation. Tests hold it to `passes` and `fails`, the models of first-order TVLA.

    A model in neither depends on the compiler. With no `sources`, the code is generated. `random_words`
    gives the words that the key schedule, the block cipher and the mode each take by default. `choices`
    gives the values of each `--set` name, the default first.
    """

    cipher: str
    variant: str
    sources: tuple[str, ...] = ()
    defines: Mapping[str, int] = field(default_factory=dict)
    shares: int = 1
    random_words: tuple[int, int, int] = (0, 0, 0)
    passes: tuple[str, ...] = ()
    fails: tuple[str, ...] = _MODELS
    choices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def runs_on_host(self) -> bool:
        return bool(self.sources)

    @property
    def constant_time(self) -> bool:
        """Whether it claims that, with its default choices, no secret decides a branch or an address."""
        return self.variant != "table"

    @property
    def random_bytes(self) -> int:
        return 4 * sum(self.random_words)


def _masked(plain: Entry, random_words: tuple[int, int, int], gadgets: tuple[str, ...]) -> Iterator[Entry]:
    """`plain` is the cipher's `fixsliced-c`."""
    shared = replace(plain, shares=2, random_words=random_words)
    yield replace(shared, variant="masked-c", passes=_MODELS[:1], fails=_MODELS[2:])
    generated = replace(shared, sources=(), defines={}, choices={"gadget": gadgets})
    if "bdlcu" in gadgets:
        yield replace(generated, variant="masked-paper", passes=_MODELS[:1], fails=_MODELS[2:], choices={})
    else:  # a word each for the bits of the key schedule and of the state, and four for the spare block
        yield replace(generated, variant="masked-paper", random_words=(1, 5, 0), fails=_MODELS, choices={})
    yield replace(generated, variant="masked", passes=_MODELS[:3], fails=_MODELS[3:])
    yield replace(generated, variant="masked-strict", passes=_MODELS, fails=())


def _gift(cipher: gift.Gift) -> Iterator[Entry]:
    source, spare_words = f"ciphers/gift{8 * cipher.block_bytes}_fixsliced.c", (16 - cipher.block_bytes) // 4
    plain = Entry(cipher.name, "fixsliced-c", (source,), {"SLICED_BLOCKS": int(cipher.sliced)})
    yield replace(plain, variant="table", sources=("ciphers/gift_table.c",))
    yield replace(plain, variant="bitsliced", sources=("ciphers/gift_bitsliced.c",))
    yield plain
    yield Entry(cipher.name, "fixsliced")
    yield from _masked(plain, (0, spare_words, 0), ("toffoli", "bdlcu", "fresh-toffoli", "isw", "pini"))


def _aes(cipher: aes.Aes) -> Iterator[Entry]:
    plain = Entry(cipher.name, "fixsliced-c", ("ciphers/aes_fixsliced.c",))
    yield replace(plain, variant="table", sources=("ciphers/aes_table.c",))
    yield replace(plain, variant="bitsliced", defines={"CLASSICAL": 1})
    yield plain
    for variant in ("fixsliced", "semi-fixsliced", "barrel-shiftrows"):
        yield Entry(cipher.name, variant, choices={"key-schedule": ("bitsliced", "table")})
    derived_keys = cipher.rounds + 1 - cipher.key_bytes // 16
    yield from _masked(
        plain, (32 * derived_keys, 32 * cipher.rounds + 4, 0), ("fresh-toffoli", "isw", "pini")
    )


def _cofb() -> Iterator[Entry]:
    for entry in _gift(gift.GIFTB128):
        sources = (*entry.sources, "ciphers/cofb.c") if entry.sources else ()
        random_words = (0, 0, 15 * (entry.shares - 1))
        yield replace(
            entry, cipher=cofb.GIFT_COFB.name, sources=sources, random_words=random_words, choices={}
        )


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


def select_entries(cipher: str | None, variant: str | None, settings: Sequence[str] = ()) -> list[Entry]:
    """Those of that cipher and variant. Where either is left open, only those that offer the settings."""
    if cipher is not None and variant is not None:
        return [find_entry(cipher, variant)]
    cipher = None if cipher is None else ciphers.get(cipher).name
    variant = None if variant is None else choose(variant, VARIANTS, "variant")
    entries = [e for e in CATALOGUE if cipher in (None, e.cipher) and variant in (None, e.variant)]
    names = [text.partition("=")[0] for text in settings]
    offering = [entry for entry in entries if all(find_name(name, entry.choices) for name in names)]
    return offering or entries  # with none, the build says what is wrong
