"""Every built-in implementation: its sources, its choices, its randomness and its security goal."""

from collections.abc import Sequence

from ...core import ciphers
from ...core.errors import MasklabError
from ...core.parsing import choose, find_name
from . import ascon, fixslicing, forkae, gift_armv8, skinny
from .entry import Entry, Figures

__all__ = [
    "CATALOGUE",
    "DEFAULT_VARIANT",
    "VARIANTS",
    "Entry",
    "Figures",
    "cipher_name",
    "find_entry",
    "select_entries",
]

#: What `masklab list` says of each variant.
VARIANTS = {
    "table": "Textbook look-up tables in C",
    "naive": "Bit by bit in C, the baseline of the RV32I and ARMv8 papers",
    "portable": "ForkAE or Ascon in constant-time 32-bit C",
    "vperm": "GIFT with its S-box in a NEON register",
    "neon": "In NEON registers: GIFT bitsliced, ForkAE with all S-boxes at once",
    "bitsliced": "Classical bitslicing in C, the papers' baseline",
    "fixsliced-c": "Portable fixsliced C",
    "fixsliced": "Generated assembly",
    "semi-fixsliced": "Generated AES whose rows catch up every second round",
    "barrel-shiftrows": "Generated AES on eight blocks at once",
    "interleaved": "Generated Ascon, with the even and the odd bits of each lane apart",
    "masked-c": "Two shares in portable C: sound on values, transitions left to the compiler",
    "masked-paper": "Our rebuild of the papers' masking schemes, not their code. Not hardened, and leaks",
    "masked": "Two shares, generated and hardened for pipeline. The recommended one",
    "masked-strict": "The same, hardened for strict",
}
DEFAULT_VARIANT = "fixsliced"
#: A cipher without the default has one of these.
_OTHER_DEFAULTS = ("interleaved", "neon", "portable", "fixsliced-c")

#: Every built-in implementation, as an `Entry`.
#: Where two entries have one cipher and variant, the first that runs on an architecture serves it.
CATALOGUE: tuple[Entry, ...] = (
    *gift_armv8.ENTRIES,
    *fixslicing.ENTRIES,
    *skinny.ENTRIES,
    *forkae.ENTRIES,
    *ascon.ENTRIES,
)


def cipher_name(name: str) -> str:
    """A cipher's name in its proper spelling. The start of a name is an error that lists all that it fits."""
    if name.strip() and not find_name(name, ciphers.CIPHERS):
        completions = [
            known
            for known in ciphers.CIPHERS
            if find_name(name, (known[:length] for length in range(1, len(known))))
        ]
        if completions:
            raise MasklabError(
                f"unknown cipher {name!r} (did you mean {' or '.join(completions)}?); "
                f"choose from {', '.join(ciphers.CIPHERS)}"
            )
    return ciphers.get(name).name


def _running_on(architecture: str) -> list[Entry]:
    entries: dict[tuple[str, str], Entry] = {}
    for entry in CATALOGUE:
        if entry.runs_on(architecture):
            entries.setdefault((entry.cipher, entry.variant), entry)
    return list(entries.values())


def find_entry(cipher: str, variant: str | None, architecture: str = "thumb") -> Entry:
    """The entry of that cipher and variant on an architecture. With no variant, it is the default one."""
    name = cipher_name(cipher)
    entries = {entry.variant: entry for entry in _running_on(architecture) if entry.cipher == name}
    on_any_architecture = [entry.variant for entry in CATALOGUE if entry.cipher == name]
    if not on_any_architecture:
        raise MasklabError(
            f"masklab has no code for {name}; name it with `cipher=` to attack stored traces of it"
        )
    named = variant and find_name(variant, on_any_architecture)
    if not entries or (named and named not in entries):
        others = f", or choose from {', '.join(entries)}" if entries else ""
        raise MasklabError(
            f"{name} {named or 'code'} does not run on {architecture}; see `platform=`{others}"
        )
    if not variant:
        variant = next(
            default for default in (DEFAULT_VARIANT, *_OTHER_DEFAULTS, *entries) if default in entries
        )
    return entries[choose(variant, entries, f"{name} variant")]


def select_entries(
    cipher: str | None, variant: str | None, settings: Sequence[str] = (), architecture: str = "thumb"
) -> list[Entry]:
    """The entries of a cipher and a variant. If either is left open, only those that offer the settings."""
    if cipher is not None and variant is not None:
        return [find_entry(cipher, variant, architecture)]
    cipher = None if cipher is None else cipher_name(cipher)
    variant = None if variant is None else choose(variant, VARIANTS, "variant")
    entries = [
        entry
        for entry in _running_on(architecture)
        if cipher in (None, entry.cipher) and variant in (None, entry.variant)
    ]
    names = [text.partition("=")[0] for text in settings]
    offering = [entry for entry in entries if all(find_name(name, entry.choices) for name in names)]
    return offering or entries  # with none, the build says what is wrong
