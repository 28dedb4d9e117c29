"""A built firmware image, and how to talk to it."""

import hashlib
import os
import struct
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ..core import ciphers
from ..core.ciphers import Cipher
from ..core.output_paths import write_files
from .elf import Elf
from .platforms import DEFAULT_PROTOCOL, Platform
from .window import Window

HASH_BYTES = 16
_parse = lru_cache(maxsize=16)(Elf)


@dataclass(frozen=True)
class BufferSizes:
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


class Command(NamedTuple):
    """A SimpleSerial command. With no sub-command it is a letter, of which 2.1 translates p and k."""

    code: int
    subcommand: int | None

    def __str__(self) -> str:
        return chr(self.code) if self.subcommand is None else f"{self.code:#04x}:{self.subcommand:#04x}"


@dataclass(frozen=True)
class ExternalCommands:
    """How to talk to firmware that masklab did not build. With no `baud`, it is the protocol's usual one."""

    command: Command
    key_command: Command
    baud: int | None = None


@dataclass(frozen=True)
class Image:
    """The result of `build`. `variant` is None for a user's code, and `cipher` is then what it claims."""

    name: str
    cipher: str | None
    variant: str | None
    platform: Platform
    compiler: str
    flags: tuple[str, ...]
    layout: BufferSizes
    #: What is recorded unless a capture says otherwise. It sets the stock commands' trigger.
    window: Window
    elf: bytes = field(repr=False)
    optimize: str = "speed"
    #: The values of the variant's choices, as pairs.
    settings: tuple[tuple[str, str], ...] = ()
    #: The name and text of each generated file, which findings point into.
    sources: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    #: The version of SimpleSerial. With None, a bench finds out by asking.
    protocol: str | None = DEFAULT_PROTOCOL
    #: Set only for an ELF file that was built elsewhere.
    external: ExternalCommands | None = None

    @property
    def parsed(self) -> Elf:
        return _parse(self.elf)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.elf).hexdigest()

    @property
    def flash(self) -> bytes:
        return self.parsed.flash(self.platform.flash)

    def window_named(self, text: str | None) -> Window:
        """The window that `text` describes, or by default the one that the image was built with."""
        return self.window if text is None else Window.parse(text, self.rounds)

    @property
    def build_hash(self) -> str:
        """What the info command reports, in hex. For others' firmware, it is a hash of the flash."""
        if self.external:
            return hashlib.sha256(self.flash).digest()[:HASH_BYTES].hex()
        start = self.parsed.symbols["masklab_identity"].start - self.platform.flash.start
        return self.flash[start : start + HASH_BYTES].hex()

    @property
    def hex(self) -> bytes:
        """The flash as an Intel HEX file."""
        return _intel_hex(self.platform.flash.start, self.flash)

    @property
    def bin(self) -> bytes:
        """The flash as a binary file. The NEORV32's boot loader takes only whole words."""
        return self.flash + b"\xff" * (-len(self.flash) % 4)

    @property
    def reference(self) -> Cipher | None:
        return ciphers.get(self.cipher) if self.cipher else None

    @property
    def rounds(self) -> int | None:
        """The rounds that a window can select, which only built-in ciphers mark."""
        reference = self.reference
        if reference is None or self.variant is None:
            return None
        return reference.primitive.rounds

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
            "protocol": self.protocol,
            **(
                {name: value and str(value) for name, value in vars(self.external).items()}
                if self.external
                else {}
            ),
            "build_hash": self.build_hash,
            "sha256": self.sha256,
        }

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write firmware.elf, .hex and .bin, and any generated sources, into a new or empty folder."""
        files = {"firmware.elf": self.elf, "firmware.hex": self.hex, "firmware.bin": self.bin}
        files |= {name: text.encode() for name, text in self.sources}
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
