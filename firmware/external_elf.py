"""Loading an ELF or HEX file as an `Image`: external firmware that speaks SimpleSerial, or masklab's own."""

import re
import struct
from pathlib import Path

from ..core.errors import MasklabError
from ..core.parsing import whole_number
from .binaries.hex_file import elf_from_hex
from .build_options import BuildOptions
from .build_spec import user_layout
from .build_stamp import recognise
from .elf import Elf
from .image import Command, ExternalCommands, Image
from .platforms import PLATFORMS, Platform, get_platform
from .window import Window

MAX_ELF_BYTES = 64 << 20
#: The most bytes in one frame of SimpleSerial 2.1.
MAX_PAYLOAD = 249
#: A byte with their number goes before the masks.
_MAX_MASK_BYTES = MAX_PAYLOAD - 1
_LOWEST_BAUD, _HIGHEST_BAUD = 300, 2_000_000
_NUMBER = r"(0x[0-9a-f]{1,2}|[0-9]{1,3})"


def parse_command(text: str, option: str) -> Command:
    """Read a command: a letter, as NewAE's `simpleserial_write` takes it, or a number and any sub-command.

    `option` names the argument in messages.
    """
    text = str(text).strip()
    if re.fullmatch(r"[!-/:-~]", text):  # one printable character that is no digit
        return Command(ord(text), None)
    match = re.fullmatch(f"{_NUMBER}(?: *[:/,] *{_NUMBER})?", text.lower())
    if not match:
        raise MasklabError(f"{option} takes a letter such as p, or numbers such as 0x01:0x02, not {text!r}")
    if len(text) == 1:
        raise MasklabError(f"{option} {text} is ambiguous; write 0x0{text}, or 0x3{text} for the character")
    code, subcommand = (int(part, 16 if "x" in part else 10) for part in match.groups("0"))
    return Command(whole_number(code, option, 1, 255), whole_number(subcommand, "a sub-command", 0, 255))


def read_firmware(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_ELF_BYTES + 1)
    except OSError as error:
        raise MasklabError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_ELF_BYTES:
        raise MasklabError(f"{path} is larger than the limit of {MAX_ELF_BYTES:,} bytes for an ELF file")
    return data


def _misfit(elf: Elf, platform: Platform) -> str | None:
    """Why the file cannot be for this platform."""
    if elf.architecture != platform.architecture:
        return f"it is {elf.architecture} code"
    for span in elf.loaded:
        if not any(
            span.start in memory and span.stop <= memory.stop for memory in (platform.flash, platform.ram)
        ):
            return f"it loads {span.start:#010x} to {span.stop:#010x}, which is outside that chip's memory"
    if platform.entry is not None:
        code = range(platform.flash.start, platform.flash.start + len(elf.flash(platform.flash)))
        return None if platform.entry in code else f"it has no code at {platform.entry:#010x}"
    # A Cortex-M's vector table opens with the stack's top and the reset handler, whose Thumb bit is set.
    stack, reset = struct.unpack_from("<II", elf.flash(platform.flash).ljust(8, b"\xff"))
    if not reset & 1 or reset not in platform.flash:
        return f"it has no vector table at {platform.flash.start:#010x}"
    if stack - 1 not in platform.ram:
        return f"its stack starts at {stack:#010x}, which is outside that chip's RAM"
    return None


def _find_platform(elf: Elf, path: Path, named: str | None) -> Platform:
    """Unless one is named, the board with the least RAM that the file suits."""
    if named is not None:
        boards = [get_platform(named)]
    else:
        boards = [
            board
            for board in sorted(PLATFORMS.values(), key=lambda board: len(board.ram))
            if board.programmer
            and board.architecture == elf.architecture
            and (not elf.names_processor or board.processor.is_armv6m == elf.is_armv6m)
        ]
    boards = [board.for_external_firmware() for board in boards]
    for board in boards:
        if not _misfit(elf, board):
            return board
    what = boards[0].name if named else "any platform"
    raise MasklabError(f"{path} is no firmware for {what}: {_misfit(elf, boards[-1])}")


def _require_no_description(own: Image, path: Path, options: BuildOptions) -> None:
    """masklab's own build describes itself, so the options may only agree with it."""
    other_platform = options.platform and get_platform(options.platform) != own.platform
    other_protocol = options.protocol not in (None, own.protocol)
    if other_platform or other_protocol or options.describes_code or options.describes_serial_commands:
        speaking = f", with SimpleSerial {own.protocol}" if own.protocol else ""
        raise MasklabError(
            f"{path} is masklab's own build of {own.title} for {own.platform.name}{speaking}; "
            "drop the options that describe it"
        )


def _serial_commands(options: BuildOptions) -> ExternalCommands:
    command = parse_command("p" if options.command is None else options.command, "`command=`")
    key_command = parse_command("k" if options.key_command is None else options.key_command, "`key_command=`")
    baud = (
        None if options.baud is None else whole_number(options.baud, "`baud=`", _LOWEST_BAUD, _HIGHEST_BAUD)
    )
    if not options.random_bytes:
        if options.mask_command is not None:
            raise MasklabError("`mask_command=` needs `random_bytes=`, the number of bytes that it takes")
        return ExternalCommands(command, key_command, baud)
    mask_text = "m" if options.mask_command is None else options.mask_command
    return ExternalCommands(command, key_command, baud, parse_command(mask_text, "`mask_command=`"))


def _compiler_of(elf: Elf) -> str:
    if not elf.compiler_version:
        return "unknown"
    return "clang" if "clang" in elf.compiler_version else "gcc"


def load_elf(file: str, options: BuildOptions) -> Image:
    """The image in an ELF file. For external firmware, `options` give its commands and their payloads."""
    path = Path(file).expanduser()
    data = read_firmware(path)
    if path.suffix.lower() == ".hex":
        data = elf_from_hex(path, data, options.platform)
    try:
        elf = Elf(data)
    except MasklabError as error:
        raise MasklabError(f"cannot use {path}: {error}") from None
    if own := recognise(data, str(path)):
        _require_no_description(own, path, options)
        return own
    if elf.architecture == "aarch64":
        raise MasklabError(
            f"{path} is an AArch64 program that masklab did not build; give its .c and .S files instead"
        )
    sizes = {**options.sizes, "random": options.random_bytes or 0}
    cipher, layout = user_layout(options.cipher, options.shares, sizes, may_be_empty=True)
    if layout.random > _MAX_MASK_BYTES:
        raise MasklabError(f"the masks are too long: a SimpleSerial payload holds {_MAX_MASK_BYTES} of them")
    for name in ("key", "input", "output"):
        if layout.shares * getattr(layout, name) > MAX_PAYLOAD:
            raise MasklabError(f"the {name} is too long: a SimpleSerial payload holds {MAX_PAYLOAD} bytes")
    commands = _serial_commands(options)
    return Image(
        name=path.name,
        cipher=cipher,
        variant=None,
        platform=_find_platform(elf, path, options.platform),
        compiler=_compiler_of(elf),
        flags=(),
        layout=layout,
        window=Window(),
        elf=data,
        protocol=options.protocol,
        external=commands,
    )
