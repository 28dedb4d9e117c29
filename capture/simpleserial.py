"""The host's side of SimpleSerial 2.1 and of masklab's commands. docs/firmware.md specifies them."""

import struct
from typing import Protocol

from ..core.errors import MasklabError
from ..firmware.image import Layout
from ..firmware.window import SPANS
from .operation import Calls, Operation

MAX_PAYLOAD = 249
#: A reply of this size fits the capture board's 128-byte buffer together with its acknowledgement.
_READ_BYTES = 112
BUFFERS = ("key", "input", "nonce", "ad")
TAG_REJECTED = 0x12
_STATUS = {
    1: "unknown command",
    2: "CRC mismatch",
    4: "wrong length",
    5: "broken frame",
    0x10: "no seed for the masks",
    0x11: "bad argument",
}


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = (crc << 1 ^ (crc >> 7) * 0x4D) & 0xFF
    return crc


_CRC_TABLE = bytes(map(_crc_of_byte, range(256)))


def crc8(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc = _CRC_TABLE[crc ^ byte]
    return crc


def encode_request(command: int, subcommand: int, payload: bytes) -> bytes:
    message = bytes([command, subcommand, len(payload)]) + payload
    pieces = (message + bytes([crc8(message)])).split(b"\0")
    return b"".join(bytes([len(piece) + 1]) + piece for piece in pieces) + b"\0"


def decode_reply(frame: bytes) -> tuple[int, bytes]:
    """The command and payload of one frame, given without its closing zero."""
    pieces, at = [], 0
    while at < len(frame) and frame[at]:
        pieces.append(frame[at + 1 : at + frame[at]])
        at += frame[at]
    message = b"\0".join(pieces)
    if at != len(frame) or len(message) < 3 or message[1] != len(message) - 3 or crc8(message):
        raise MasklabError(f"the target sent a corrupt frame: {frame[:32].hex(' ')}")
    return message[0], message[2:-1]


class Line(Protocol):
    def exchange(self, request: bytes) -> bytes:
        """Send a request and return all that the target answers."""


class Target:
    """masklab's firmware at the other end of a serial line."""

    def __init__(self, line: Line, layout: Layout) -> None:
        self._line, self._layout = line, layout

    def command(self, name: str, payload: bytes = b"", subcommand: int = 0) -> tuple[int, bytes]:
        """The status, which is success or a rejected tag, and the data of one command."""
        answer = self._line.exchange(encode_request(ord(name), subcommand, payload))
        frames = [decode_reply(frame) for frame in answer.split(b"\0")[:-1]]
        if not frames or frames[-1][0] != ord("e") or len(frames[-1][1]) != 1:
            raise MasklabError(f"the target did not acknowledge the command {name!r}")
        status = frames[-1][1][0]
        if status not in (0, TAG_REJECTED):
            raise MasklabError(f"the target refused the command {name!r}: {_STATUS.get(status, hex(status))}")
        return status, b"".join(data for _, data in frames[:-1])

    def send(self, calls: Calls) -> None:
        """Load the first of the calls into the firmware's buffers and generator."""
        for name in calls.values:
            for index, share in enumerate(calls.shares(name)):
                data, start = share[0].tobytes(), index * getattr(self._layout, name)
                for at in range(0, len(data), MAX_PAYLOAD - 2):
                    piece = struct.pack("<H", start + at) + data[at : at + MAX_PAYLOAD - 2]
                    self.command("W", piece, BUFFERS.index(name))
        if self._layout.random:
            self.command("S", calls.seeds[0].tobytes())

    def execute(self, operation: Operation) -> bool:
        """Run what was sent. False means that a tag was rejected."""
        settings = (operation.decrypt, SPANS.index(operation.window.span), operation.masks_off)
        return (
            self.command("X", struct.pack("<3B2H", *settings, operation.ad_bytes, operation.message_bytes))[0]
            == 0
        )

    def receive(self, count: int) -> bytes:
        """The first `count` bytes of the output, with the shares joined."""
        value = 0
        for start in range(0, self._layout.shares * self._layout.output, self._layout.output):
            pieces = [(start + at, min(_READ_BYTES, count - at)) for at in range(0, count, _READ_BYTES)]
            share = b"".join(self.command("R", struct.pack("<HB", *piece))[1] for piece in pieces)
            if len(share) != count:
                raise MasklabError(f"the target sent {len(share)} bytes of output instead of {count}")
            value ^= int.from_bytes(share, "big")
        return value.to_bytes(count, "big")
