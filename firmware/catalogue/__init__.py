"""Every built-in implementation: its sources, its choices, its randomness and its security goal."""

from collections.abc import Sequence

from ...core import ciphers
from ...core.errors import MasklabError
from ...core.parsing import choose, find_name
from . import fixslicing, forkae, gift_armv8, skinny
from .entry import Entry, Figures

__all__ = ["CATALOGUE", "DEFAULT_VARIANT", "VARIANTS", "Entry", "Figures", "find_entry", "select_entries"]

VARIANTS = {
    "table": "Textbook look-up tables in C",
    "naive": "Bit by bit in C, the baseline of the RV32I and ARMv8 papers",
    "portable": "ForkAE in constant-time 32-bit C",
    "vperm": "GIFT with its S-box in a NEON register",
    "neon": "In NEON registers: GIFT bitsliced, ForkAE with all S-boxes at once",
    "bitsliced": "Classical bitslicing in C, the papers' baseline",
    "fixsliced-c": "Portable fixsliced C",
    "fixsliced": "Generated assembly",
    "semi-fixsliced": "Generated AES whose rows catch up every second round",
    "barrel-shiftrows": "Generated AES on eight blocks at once",
    "masked-c": "Two shares in portable C: sound on values, transitions left to the compiler",
    "masked-paper": "Our rebuild of the papers' masking schemes, not their code. Not hardened, and leaks",
    "masked": "Two shares, generated and hardened for pipeline. The recommended one",
    "masked-strict": "The same, hardened for strict",
}
DEFAULT_VARIANT = "fixsliced"
#: A cipher without the default has one of these.
_OTHER_DEFAULTS = ("neon", "portable", "fixsliced-c")

#: Where two entries have one cipher and variant, the first that runs on an architecture serves it.
CATALOGUE: tuple[Entry, ...] = (*gift_armv8.ENTRIES, *fixslicing.ENTRIES, *skinny.ENTRIES, *forkae.ENTRIES)


def _running_on(architecture: str) -> list[Entry]:
    entries: dict[tuple[str, str], Entry] = {}
    for entry in CATALOGUE:
        if entry.runs_on(architecture):
            entries.setdefault((entry.cipher, entry.variant), entry)
    return list(entries.values())


def find_entry(cipher: str, variant: str | None, architecture: str = "thumb") -> Entry:
    name = ciphers.get(cipher).name
    entries = {entry.variant: entry for entry in _running_on(architecture) if entry.cipher == name}
    elsewhere = variant and find_name(variant, (entry.variant for entry in CATALOGUE if entry.cipher == name))
    if not entries or (elsewhere and elsewhere not in entries):
        others = f", or choose from {', '.join(entries)}" * bool(entries)
        raise MasklabError(
            f"{name} {elsewhere or 'code'} does not run on {architecture}; see --platform{others}"
        )
    variant = variant or next(one for one in (DEFAULT_VARIANT, *_OTHER_DEFAULTS, *entries) if one in entries)
    return entries[choose(variant, entries, f"{name} variant")]


def select_entries(
    cipher: str | None, variant: str | None, settings: Sequence[str] = (), architecture: str = "thumb"
) -> list[Entry]:
    """Those of that cipher and variant. Where either is left open, only those that offer the settings."""
    if cipher is not None and variant is not None:
        return [find_entry(cipher, variant, architecture)]
    cipher = None if cipher is None else ciphers.get(cipher).name
    variant = None if variant is None else choose(variant, VARIANTS, "variant")
    entries = [
        e for e in _running_on(architecture) if cipher in (None, e.cipher) and variant in (None, e.variant)
    ]
    names = [text.partition("=")[0] for text in settings]
    offering = [entry for entry in entries if all(find_name(name, entry.choices) for name in names)]
    return offering or entries  # with none, the build says what is wrong
