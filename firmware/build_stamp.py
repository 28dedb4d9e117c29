"""What a build says of itself: to the host over the serial line, and to masklab in its ELF file."""

import hashlib
import json
from dataclasses import replace

from ..core import ciphers
from ..core.errors import MasklabError
from ..core.parsing import whole_number
from .elf import Elf
from .image import HASH_BYTES, BufferSizes, Image
from .platforms import get_platform, get_protocol
from .window import Window

_SECTION = ".masklab_build"
_RECORDED = ("name", "variant", "platform", "compiler", "optimize", "settings", "layout", "protocol")


def stamp(image: Image) -> Image:
    """Fill in the room that identity.S left. The hash is of the flash as it was before."""
    elf, data = image.parsed, bytearray(image.elf)
    room = elf.symbols["masklab_identity"]
    text = image.title if image.variant else f"{image.cipher or 'code'} of the user's"
    identity = hashlib.sha256(image.flash).digest()[:HASH_BYTES] + text.encode()
    description = {name: value for name, value in image.describe().items() if name in _RECORDED}
    description |= {"cipher": image.cipher, "window": str(image.window)}
    for at, content in (
        (elf.file_offset(room.start), identity[: len(room) - 1]),
        (elf.section(_SECTION).start, json.dumps(description).encode()[: len(elf.section(_SECTION))]),
    ):
        data[at : at + len(content)] = content
    return replace(image, elf=bytes(data))


def recognise(data: bytes, name: str) -> Image | None:
    """The image behind an ELF file, if masklab built it."""
    elf = Elf(data)
    if not (section := elf.section(_SECTION)):
        return None
    try:
        said = json.loads(data[section.start : section.stop].rstrip(b"\0"))
        layout = BufferSizes(
            **{key: whole_number(size, key, 0, 1 << 20) for key, size in said["layout"].items()}
        )
        platform = get_platform(said["platform"])
        image = Image(
            str(said["name"]),
            said["cipher"] and ciphers.get(said["cipher"]).name,
            said["variant"] and str(said["variant"]),
            platform,
            str(said["compiler"]),
            (),
            layout,
            Window(),
            data,
            str(said["optimize"]),
            tuple((str(choice), str(value)) for choice, value in said["settings"].items()),
            protocol=None if platform.is_aarch64 else get_protocol(said["protocol"]),
        )
        if len(image.buffer("key")) != layout.shares * layout.key or not image.build_hash:
            raise ValueError
        return replace(image, window=Window.parse(said["window"], image.rounds))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, MasklabError):
        raise MasklabError(
            f"{name} was built by masklab, but is stripped or damaged; build it again"
        ) from None
