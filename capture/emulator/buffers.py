"""The harness's buffers in RAM: their names, their shares, and the guarded gaps between them."""

from ...core.arguments import Random
from ...firmware import Image

_COMMON_BUFFERS = ("key", "input", "output", "random")
#: Every build has all of these. Only an AEAD's has room in the last two.
BUFFER_NAMES = (*_COMMON_BUFFERS, "nonce", "ad")


def buffer_names(image: Image) -> list[str]:
    """The buffers that the code under test is given."""
    if image.layout.described:
        return [argument.name for argument in image.layout.described.arguments]
    return list(BUFFER_NAMES if image.layout.tag else _COMMON_BUFFERS)


def share_addresses(image: Image, name: str) -> list[list[int]]:
    """Where each share of a buffer starts, [block][share]. Only input and output have parallel blocks."""
    layout = image.layout
    start = image.buffer(name).start
    if layout.described:
        argument = layout.described[name]
        return [[start + piece * argument.piece_bytes for piece in range(argument.shared.pieces)]]
    share_bytes = getattr(layout, name)
    blocks = layout.blocks if name in ("input", "output") else 1
    return [
        [start + (block * layout.shares + share) * share_bytes for share in range(layout.shares)]
        for block in range(blocks)
    ]


def gaps_around_buffers(image: Image) -> list[range]:
    """The addresses before, between and after the buffers, which no code may touch."""
    symbols = image.parsed.symbols
    buffers = sorted(map(image.buffer, buffer_names(image)), key=lambda buffer: buffer.start)
    starts = [symbols["masklab_buffers_start"].start, *(buffer.stop for buffer in buffers)]
    stops = [*(buffer.start for buffer in buffers), symbols["masklab_buffers_end"].start]
    return [range(start, stop) for start, stop in zip(starts, stops, strict=True)]


def describe_overrun(image: Image, address: int) -> str:
    """An address in a gap, in words that can follow "the code reads". The nearest buffer is blamed."""

    def distance(name: str) -> int:
        buffer = image.buffer(name)
        return min(abs(address - buffer.start), abs(address - buffer.stop))

    if not (names := buffer_names(image)):
        return "memory that belongs to the harness"
    name = min(names, key=distance)
    buffer = image.buffer(name)
    offset = address - buffer.start
    if image.layout.described:
        side = "before the start" if offset < 0 else "past the end"
        cure = "its type and its count" + (
            "" if isinstance(image.layout.described[name], Random) else ", and its sharing"
        )
        return f"{side} of the argument {name} (byte {offset:,} of {len(buffer):,}; check {cure})"
    if offset < 0:
        return f"before the start of the {name} buffer"
    cure = f"see `{name}_bytes=` and `shares=`"
    return f"past the end of the {name} buffer (byte {offset} of {len(buffer)}; {cure})"
