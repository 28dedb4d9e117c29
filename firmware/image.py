"""A built firmware image, and how to talk to it."""

import hashlib
import os
import struct
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..core import ciphers
from ..core.ciphers import Aead, Cipher
from ..core.folders import write_files
from .elf import Elf
from .platforms import Platform
from .window import Window

_parse = lru_cache(maxsize=16)(Elf)


@dataclass(frozen=True)
class Layout:
    """The size in bytes of one share of each buffer. For an AEAD these are the largest sizes.

    Input and output have room for `blocks` blocks, of which all but the first are spare.
    """

    shares: int
    key: int
    input: int
    output: int
    random: int
    nonce: int = 0
    ad: int = 0
    tag: int = 0
    blocks: int = 1


@dataclass(frozen=True)
class Image:
    """The result of `build`. `variant` is None for a user's code, and `cipher` is then what it claims."""

    name: str
    cipher: str | None
    variant: str | None
    platform: Platform
    compiler: str
    flags: tuple[str, ...]
    layout: Layout
    #: What is recorded unless a capture says otherwise. It sets the stock commands' trigger.
    window: Window
    elf: bytes = field(repr=False)
    optimize: str = "speed"
    #: The values of the variant's choices, as pairs.
    settings: tuple[tuple[str, str], ...] = ()
    #: The name and text of each generated file, which findings point into.
    sources: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    @property
    def parsed(self) -> Elf:
        return _parse(self.elf)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.elf).hexdigest()

    @property
    def flash(self) -> bytes:
        return self.parsed.flash(self.platform.flash)

    @property
    def reference(self) -> Cipher | None:
        return ciphers.get(self.cipher) if self.cipher else None

    @property
    def rounds(self) -> int | None:
        """The rounds that a window can select, which only built-in ciphers mark."""
        reference = self.reference
        if reference is None or self.variant is None:
            return None
        return (reference.block_cipher if isinstance(reference, Aead) else reference).rounds

    def round_after(self, marks: int) -> int:
        """The round after that many round marks, or 0 between calls."""
        return marks % (self.rounds + 1) if self.rounds else 0

    @property
    def title(self) -> str:
        return f"{self.name} {self.variant}" if self.variant else self.name

    def buffer(self, name: str) -> range:
        """The addresses of key, input, output, random, nonce or ad, with all shares."""
        # masklab_random itself is the function that users of exported code supply.
        return self.parsed.symbols["masklab_random_bytes" if name == "random" else f"masklab_{name}"]

    def describe(self) -> dict[str, Any]:
        """All that identifies the build, as trace sets record it."""
        return {
            "name": self.name,
            "variant": self.variant,
            "platform": self.platform.name,
            "compiler": self.compiler,
            "compiler_version": self.parsed.compiler_version,
            "flags": list(self.flags),
            "optimize": self.optimize,
            "settings": dict(self.settings),
            "layout": vars(self.layout),
            "sha256": self.sha256,
        }

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write firmware.elf, .hex and .bin, and any generated sources, into a new or empty folder."""
        flash = self.flash
        files = {"firmware.elf": self.elf, "firmware.hex": _intel_hex(self.platform.flash.start, flash)}
        files |= {"firmware.bin": flash, **{name: text.encode() for name, text in self.sources}}
        return write_files(folder, files)


def _intel_hex(start: int, data: bytes) -> bytes:
    def record(kind: int, offset: int, payload: bytes) -> str:
        body = struct.pack(">BHB", len(payload), offset, kind) + payload
        return f":{body.hex()}{-sum(body) & 255:02x}\n".upper()

    lines = []
    for at in range(0, len(data), 16):
        upper, offset = divmod(start + at, 0x10000)
        if at == 0 or offset == 0:
            lines.append(record(4, 0, struct.pack(">H", upper)))
        lines.append(record(0, offset, data[at : at + 16]))
    return "".join([*lines, record(1, 0, b"")]).encode()
