"""A build's stamp, which identifies it to the host over the serial line and to masklab in its ELF file."""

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
_RECORDED = (
    "name",
    "variant",
    "platform",
    "compiler",
    "optimize",
    "settings",
    "layout",
    "protocol",
    "function",
)
#: No real buffer is this large, so a stamp that says so is damaged.
_MAX_SIZE = 1 << 20


def stamp(image: Image) -> Image:
    """Write the stamp into the room that identity.S left. Its hash is of the flash as it was before."""
    elf = image.parsed
    room = elf.symbols["masklab_identity"]
    section = elf.section(_SECTION)
    text = image.title if image.variant else f"{image.cipher or 'code'} of the user's"
    identity = hashlib.sha256(image.flash).digest()[:HASH_BYTES] + text.encode()
    description = {name: value for name, value in image.describe().items() if name in _RECORDED}
    description |= {"cipher": image.cipher, "window": str(image.window)}
    data = bytearray(image.elf)
    for offset, content in (
        (elf.file_offset(room.start), identity[: len(room) - 1]),  # the last byte stays zero, to end the text
        (section.start, json.dumps(description).encode()[: len(section)]),
    ):
        data[offset : offset + len(content)] = content
    return replace(image, elf=bytes(data))


def recognise(data: bytes, name: str) -> Image | None:
    """The image behind an ELF file, if masklab built it."""
    elf = Elf(data)
    if not (section := elf.section(_SECTION)):
        return None
    if "masklab_described" in elf.symbols:
        raise MasklabError(f"{name} was built from the description of a function; give that .py file instead")
    try:
        recorded = json.loads(data[section.start : section.stop].rstrip(b"\0"))
        layout = BufferSizes(
            **{key: whole_number(size, key, 0, _MAX_SIZE) for key, size in recorded["layout"].items()},
            described=None,
        )
        platform = get_platform(recorded["platform"])
        image = Image(
            name=str(recorded["name"]),
            cipher=recorded["cipher"] and ciphers.get(recorded["cipher"]).name,
            variant=recorded["variant"] and str(recorded["variant"]),
            platform=platform,
            compiler=str(recorded["compiler"]),
            flags=(),
            layout=layout,
            window=Window(),
            elf=data,
            optimize=str(recorded["optimize"]),
            settings=tuple((str(choice), str(value)) for choice, value in recorded["settings"].items()),
            protocol=None if platform.is_aarch64 else get_protocol(recorded["protocol"]),
        )
        if len(image.buffer("key")) != layout.shares * layout.key or not image.build_hash:
            raise ValueError
        return replace(image, window=Window.parse(recorded["window"], image.rounds))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, MasklabError):
        raise MasklabError(
            f"{name} was built by masklab, but is stripped or damaged; build it again"
        ) from None
