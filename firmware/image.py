"""A built firmware image, and how to talk to it."""

import hashlib
import os
import struct
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ..core import ciphers
from ..core.arguments import Output, Random, Secret, Signature
from ..core.ciphers import Cipher
from ..core.errors import MasklabError
from ..core.integers import round_up
from ..core.output_paths import write_files
from ..core.parsing import find_name
from ..core.shares import Xor
from .debug.source_lines import Located, Place
from .debug.source_text import SourceTexts, macro_used_by
from .elf import Elf
from .function import Function
from .platforms import DEFAULT_PROTOCOL, Platform
from .window import Window

#: The length of the hash that the firmware's info command reports.
HASH_BYTES = 16
#: The kinds of record in an Intel HEX file.
_HEX_DATA, _HEX_END, _HEX_UPPER_ADDRESS = 0, 1, 4
_HEX_LINE_BYTES = 16
_RANDOM_GAP_BYTES = 32
_parse = lru_cache(maxsize=16)(Elf)


@dataclass(frozen=True)
class BufferSizes:
    """The buffers that the code under test is called with. For an AEAD, the sizes are the largest allowed.

    Attributes:
        shares: How many shares the key, the input and the output come in.
        key: The bytes in one share of the key.
        input: The bytes in one share of the input.
        output: The bytes in one share of the output.
        random: The fresh random bytes of each call.
        nonce: The bytes of an AEAD's nonce.
        ad: The bytes of an AEAD's associated data.
        tag: The bytes of an AEAD's tag.
        blocks: How many blocks the input and the output have room for. All but the first are spare.
        described: A described function's arguments. It has no key, input or output then.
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
    described: Signature | None = field(default=None, repr=False)

    @classmethod
    def of(cls, signature: Signature) -> "BufferSizes":
        """For a described function, whose `Random` arguments share the one buffer of random bytes."""
        shares = max((argument.shared.shares for argument in signature.arguments), default=1)
        layout = cls(shares, key=0, input=0, output=0, random=0, described=signature)
        ends = (at + signature[name].stored_bytes for name, at in layout.random_offsets.items())
        return replace(layout, random=max(ends, default=0))

    @property
    def sizes(self) -> dict[str, int]:
        """Each of its numbers, by name."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "described"}

    @cached_property
    def signature(self) -> Signature:
        """The arguments of the code under test. `masklab_target` and every cipher have these few."""
        if self.described:
            return self.described
        sharing = Xor(self.shares)
        names = ("key", "input", "nonce", "ad") if self.tag else ("key", "input")
        output = Output("output", "uint8", self.output, sharing)
        return Signature(
            (*(Secret(name, "uint8", getattr(self, name), sharing) for name in names), output), (output,)
        )

    @property
    def random_offsets(self) -> dict[str, int]:
        """Where each `Random` argument lies among the random bytes. The gaps between them are guarded."""
        offsets, at = {}, 0
        for argument in self.signature.arguments:
            if isinstance(argument, Random):
                offsets[argument.name] = at
                at = round_up(at + argument.stored_bytes + _RANDOM_GAP_BYTES, 8)
        return offsets


class Command(NamedTuple):
    """A SimpleSerial command. With no sub-command it is a letter, of which 2.1 translates p, k and m."""

    code: int
    subcommand: int | None

    def __str__(self) -> str:
        return chr(self.code) if self.subcommand is None else f"{self.code:#04x}:{self.subcommand:#04x}"


@dataclass(frozen=True)
class ExternalCommands:
    """How to talk to external firmware.

    With no `baud`, it is the protocol's usual one. With no `mask_command`, it is sent no masks.
    """

    command: Command
    key_command: Command
    baud: int | None = None
    mask_command: Command | None = None


@dataclass(frozen=True)
class Image:
    """Firmware, with all that a bench needs to know to run it. `build` makes one.

    Attributes:
        name: The built-in cipher's name, or that of the user's first file.
        cipher: The reference cipher that the outputs must match, if there is one.
        variant: The catalogue's variant, or None for a user's code.
        platform: The board that it is for.
        compiler: `"gcc"` or `"clang"`. For external firmware it may be `"unknown"`.
        flags: The compiler flags of the code under test.
        layout: The shares and the sizes of the buffers.
        window: What a capture records by default. It also sets the trigger of NewAE's standard commands.
        elf: The content of the ELF file.
        optimize: `"speed"` or `"size"`.
        settings: The name and value of each of the variant's choices.
        sources: The name and text of each generated file, which findings point into.
        protocol: The version of SimpleSerial. It is None if a bench has to ask, or there is no serial line.
        external: The serial commands of external firmware, or None if masklab built it.
        function: The description of the function under test, if it has one.
        linked: The content of the user's own ELF file, if that function lies in one.
        macros: The name of each of the user's C macros, with the file and line of its definition.
        spec: What it was built from, for masklab's own modules. It is None if it was read from a file.
    """

    name: str
    cipher: str | None
    variant: str | None
    platform: Platform
    compiler: str
    flags: tuple[str, ...]
    layout: BufferSizes
    window: Window
    elf: bytes = field(repr=False)
    optimize: str = "speed"
    settings: tuple[tuple[str, str], ...] = ()
    sources: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    protocol: str | None = DEFAULT_PROTOCOL
    external: ExternalCommands | None = None
    function: Function | None = field(default=None, repr=False)
    linked: bytes = field(default=b"", repr=False)
    macros: tuple[tuple[str, Place], ...] = field(default=(), repr=False)
    spec: Any = field(default=None, repr=False, compare=False)

    @property
    def parsed(self) -> Elf:
        """The ELF file's symbols, marks and source lines."""
        return _parse(self.elf, self.linked)

    @cached_property
    def source_texts(self) -> SourceTexts:
        """The text of its source lines, each file as it was when it was first asked for."""
        return SourceTexts(dict(self.sources))

    def locate(self, address: int) -> Located:
        """Where an instruction comes from.

        Args:
            address: The instruction's address.

        Returns:
            Its function, its source line with the text, and the uses of any macro or inlined function.
        """
        found = self.parsed.locate(address)
        if found.file is None or found.line is None:
            return found
        place, call_sites = (found.file, found.line), found.call_sites
        # Debug information gives only the use of a C macro.
        if definition := dict(self.macros).get(macro_used_by(self.source_texts.line(*place)) or ""):
            place, call_sites = definition, (place, *call_sites)
        return Located(*place, call_sites, found.function, self.source_texts.line(*place) or None)

    @property
    def sha256(self) -> str:
        """The hash of the whole ELF file, in hex."""
        return hashlib.sha256(self.elf).hexdigest()

    @property
    def flash(self) -> bytes:
        """What is programmed into the flash, from its start to the last word that is used."""
        return self.parsed.flash(self.platform.flash)

    def window_named(self, text: str | None) -> Window:
        """Read a window for this image.

        Args:
            text: Such as `"all"` or `"rounds:1-3"`, or None for the window that the image was built with.

        Returns:
            The window.

        Raises:
            MasklabError: If the text is no window, or this code has no such part.
        """
        if text is None:
            return self.window
        if self.external and not find_name(text, [str(self.window)]):
            raise MasklabError(f"`window=` does not apply: {self.name} raises its own trigger")
        window = Window.parse(text, self.rounds)
        if window.functions and (self.platform.is_aarch64 or not self.elf):
            raise MasklabError(f"the window {window} is only for a microcontroller")
        for name in window.functions:
            self.parsed.require_every_call_of(name)
        return window

    @property
    def build_hash(self) -> str:
        """What the info command reports, in hex. For external firmware, it is a hash of the flash."""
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
        """The Python cipher that the outputs are checked against, if there is one."""
        return ciphers.get(self.cipher) if self.cipher else None

    @property
    def rounds(self) -> int | None:
        """The rounds that a window can select, which only built-in ciphers mark."""
        reference = self.reference
        if reference is None or self.variant is None:
            return None
        return reference.primitive.rounds

    def round_after(self, marks: int) -> int:
        """Which round the code is in.

        Args:
            marks: How many round marks it has passed.

        Returns:
            The round, from 1, or 0 between calls and in code that marks no rounds.
        """
        return marks % (self.rounds + 1) if self.rounds else 0

    @property
    def title(self) -> str:
        """What results call it, such as "gift64 masked"."""
        return f"{self.name} {self.variant}" if self.variant else self.name

    def buffer(self, name: str) -> range:
        """Where a buffer lies in RAM.

        Args:
            name: `"key"`, `"input"`, `"output"`, `"random"`, `"nonce"` or `"ad"`, or the name of a described
                function's argument.

        Returns:
            Its addresses, with all its shares.

        Raises:
            KeyError: If the firmware has no such buffer. External firmware has none.
        """
        if (offset := self.layout.random_offsets.get(name)) is not None:
            return self.random_bytes[offset : offset + self.layout.signature[name].stored_bytes]
        if name == "random":
            return self.random_bytes
        return self.parsed.symbols[f"masklab_argument_{name}" if self.function else f"masklab_{name}"]

    @property
    def random_bytes(self) -> range:
        """Where all the random bytes of a call lie in RAM."""
        # masklab_random itself is the function that users of exported code supply.
        return self.parsed.symbols["masklab_random_bytes"]

    @property
    def measured_address(self) -> int:
        """The first instruction of a described function."""
        assert self.function
        return self.parsed.entries_of(self.function.symbol)[0]

    @property
    def draws_own_masks(self) -> bool:
        """Whether it is external firmware that is sent no shares or masks, so none can be switched off."""
        return self.external is not None and self.layout.shares == 1 and not self.layout.random

    def describe(self) -> dict[str, Any]:
        """All that identifies the build, as trace sets record it."""
        commands = {}
        if self.external:
            commands = {name: value and str(value) for name, value in vars(self.external).items()}
            if not self.external.mask_command:
                del commands["mask_command"]
        return {
            "name": self.name,
            "variant": self.variant,
            "platform": self.platform.name,
            "compiler": self.compiler,
            "compiler_version": self.parsed.compiler_version,
            "flags": list(self.flags),
            "optimize": self.optimize,
            "settings": dict(self.settings),
            "layout": self.layout.sizes,
            "protocol": self.protocol,
            **commands,
            **({"function": self.function.symbol} if self.function else {}),
            "build_hash": self.build_hash,
            "sha256": self.sha256,
        }

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write firmware.elf, firmware.hex, firmware.bin and any generated sources.

        Args:
            folder: A new or empty folder.

        Returns:
            The files that were written.

        Raises:
            MasklabError: If the folder holds files already, or cannot be written.
        """
        files = {"firmware.elf": self.elf, "firmware.hex": self.hex, "firmware.bin": self.bin}
        files |= {name: text.encode() for name, text in self.sources}
        return write_files(folder, files)


def _intel_hex(start: int, data: bytes) -> bytes:
    def record(kind: int, offset: int, payload: bytes) -> str:
        body = struct.pack(">BHB", len(payload), offset, kind) + payload
        checksum = -sum(body) & 0xFF
        return f":{body.hex()}{checksum:02x}\n".upper()

    lines = []
    for at in range(0, len(data), _HEX_LINE_BYTES):
        upper, offset = divmod(start + at, 0x10000)
        if at == 0 or offset == 0:
            lines.append(record(_HEX_UPPER_ADDRESS, 0, struct.pack(">H", upper)))
        lines.append(record(_HEX_DATA, offset, data[at : at + _HEX_LINE_BYTES]))
    lines.append(record(_HEX_END, 0, b""))
    return "".join(lines).encode()
