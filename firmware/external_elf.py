"""A SimpleSerial ELF file that was built elsewhere, as an `Image`."""

import re
import struct
from collections.abc import Mapping
from pathlib import Path

from ..core.errors import MasklabError
from ..core.parsing import whole_number
from .build_spec import user_layout
from .build_stamp import recognise
from .elf import Elf
from .image import Command, ExternalCommands, Image
from .platforms import PLATFORMS, Platform, get_platform
from .window import Window

MAX_ELF_BYTES = 64 << 20
MAX_PAYLOAD = 249
_NUMBER = r"(0x[0-9a-f]{1,2}|[0-9]{1,3})"


def parse_command(text: str, option: str) -> Command:
    """A letter, as NewAE's `simpleserial_write` takes it, or a number and perhaps a sub-command."""
    text = str(text).strip()
    if re.fullmatch(r"[!-/:-~]", text):
        return Command(ord(text), None)
    match = re.fullmatch(f"{_NUMBER}(?: *[:/,] *{_NUMBER})?", text.lower())
    if not match:
        raise MasklabError(f"{option} takes a letter such as p, or numbers such as 0x01:0x02, not {text!r}")
    if len(text) == 1:
        raise MasklabError(f"{option} {text} is ambiguous; write 0x0{text}, or 0x3{text} for the character")
    code, subcommand = (int(part, 16 if "x" in part else 10) for part in match.groups("0"))
    return Command(whole_number(code, option, 1, 255), whole_number(subcommand, "a sub-command", 0, 255))


def _read(path: Path) -> bytes:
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
        starts = (
            platform.flash.start <= platform.entry < platform.flash.start + len(elf.flash(platform.flash))
        )
        return None if starts else f"it has no code at {platform.entry:#010x}"
    stack, reset = struct.unpack_from("<II", elf.flash(platform.flash).ljust(8, b"\xff"))
    if not reset & 1 or reset not in platform.flash:
        return f"it has no vector table at {platform.flash.start:#010x}"
    if stack - 1 not in platform.ram:
        return f"its stack starts at {stack:#010x}, which is outside that chip's RAM"
    return None


def _find_platform(elf: Elf, path: Path, named: str | None) -> Platform:
    """Unless one is named, the board with the least RAM that the file suits."""
    boards = sorted((p for p in PLATFORMS.values() if p.programmer), key=lambda p: len(p.ram))
    if named is not None:
        boards = [get_platform(named)]
    else:
        boards = [
            b for b in boards if (b.architecture, b.processor.is_armv6m) == (elf.architecture, elf.is_narrow)
        ]
    for board in boards:
        if not _misfit(elf, board):
            return board
    what = boards[0].name if named else "any platform"
    raise MasklabError(f"{path} is no firmware for {what}: {_misfit(elf, boards[-1])}")


def load_elf(
    file: str,
    platform: str | None,
    protocol: str | None,
    serial: Mapping[str, str | int | None],
    cipher: str | None,
    shares: int | None,
    sizes: Mapping[str, int | None],
) -> Image:
    """`serial` holds `command`, `key_command` and `baud`, and `sizes` the payloads. None is the default."""
    path = Path(file).expanduser()
    data = _read(path)
    try:
        elf = Elf(data)
    except MasklabError as error:
        raise MasklabError(f"cannot use {path}: {error}") from None
    if own := recognise(data, str(path)):
        claims = ((platform and get_platform(platform), own.platform), (protocol, own.protocol))
        given = [*serial.values(), *sizes.values(), shares, cipher]
        if any(value is not None for value in given) or any(
            said not in (None, true) for said, true in claims
        ):
            speaking = f", with SimpleSerial {own.protocol}" * bool(own.protocol)
            raise MasklabError(
                f"{path} is masklab's own build of {own.title} for {own.platform.name}{speaking}; "
                "drop the options that describe it"
            )
        return own
    if elf.architecture == "aarch64":
        raise MasklabError(
            f"{path} is an AArch64 program that masklab did not build; give its .c and .S files instead"
        )
    if sizes["random"]:
        raise MasklabError("--random-bytes does not apply: an ELF file gets only its key and its input")
    reference, layout = user_layout(cipher, shares, {**sizes, "random": 0}, least_output=0)
    for name in ("key", "input", "output"):
        if layout.shares * getattr(layout, name) > MAX_PAYLOAD:
            raise MasklabError(f"the {name} is too long: a SimpleSerial payload holds {MAX_PAYLOAD} bytes")
    command, key_command, baud = (serial[name] for name in ("command", "key_command", "baud"))
    external = ExternalCommands(
        parse_command("p" if command is None else str(command), "--command"),
        parse_command("k" if key_command is None else str(key_command), "--key-command"),
        None if baud is None else whole_number(baud, "--baud", 300, 2_000_000),  # type: ignore[arg-type]
    )
    board = _find_platform(elf, path, platform)
    compiler = "clang" if "clang" in elf.compiler_version else "gcc" if elf.compiler_version else "unknown"
    return Image(
        path.name,
        reference,
        None,
        board,
        compiler,
        (),
        layout,
        Window(),
        data,
        protocol=protocol,
        external=external,
    )
