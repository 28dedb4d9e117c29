"""PAEF and SAEF, with the strategies of the paper on ForkAE in software."""

from collections.abc import Iterator
from dataclasses import replace

from ...core.ciphers import forkae
from .entry import Entry
from .forkae_figures import find_figures


def _entries(mode: forkae.ForkAe) -> Iterator[Entry]:
    cipher = mode.block_cipher
    defines = {
        "SEQUENTIAL": int(mode.sequential),
        "TWEAKEY_BYTES": cipher.key_bytes,
        "TRUNK_ROUNDS": cipher.trunk_rounds,
        "BRANCH_ROUNDS": cipher.rounds - cipher.trunk_rounds,
    }

    def entry(variant: str, choices: dict[str, tuple[str, ...]]) -> Entry:
        sources = (f"ciphers/forkskinny_{variant}.c", "ciphers/forkae.c")
        return Entry(
            mode.name, variant, sources, defines, published=find_figures, choices=choices, compared=choices
        )

    yield replace(
        entry("portable", {"tweakey-schedule": ("precomputed", "on-the-fly")}),
        baseline={"tweakey-schedule": "on-the-fly"},
    )
    yield replace(entry("table", {"tables": ("4", "1"), "tables-in": ("rom", "ram")}), constant_time=False)
    yield replace(entry("neon", {}), fails=(), only_on=("aarch64",))


ENTRIES: tuple[Entry, ...] = tuple(entry for mode in forkae.CIPHERS for entry in _entries(mode))
