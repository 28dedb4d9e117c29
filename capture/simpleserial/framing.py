"""The host's side of SimpleSerial 1.1 and 2.1.

masklab does its own framing, because the `chipwhisperer` package's classes pass on corrupt replies.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol

from ...core.errors import MasklabError
from ...firmware.image import Command

#: A capture board keeps 128 bytes each way, and its library reports an overrun from 127.
BUFFER_BYTES = 126
#: The command and sub-command of 2.1 that stand for the usual letters of 1.1.
_USUAL_LETTERS = {ord("p"): (1, 1), ord("k"): (1, 2), ord("m"): (1, 4)}
_CRC_POLYNOMIAL = 0x4D
#: Besides its payload, a reply of 2.1 has a command, a length and a CRC.
_REPLY_OVERHEAD = 3


class LinkError(MasklabError):
    """A failure that another try may not meet. `cause` is the word that it is counted under."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return LinkError, (self.cause, str(self))


class Line(Protocol):
    """A serial line to a target: a scope's port, or the simulated board."""

    def exchange(self, request: bytes, count: int, meanwhile: Callable[[], None] | None = None) -> bytes:
        """Send a request, call `meanwhile`, and return the answer once it has `count` bytes or time is up."""

    def restart(self, baud: int) -> None:
        """Reset the target, listen at that rate, and discard its greeting."""


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        carries = crc & 0x80
        crc = (crc << 1) & 0xFF
        if carries:
            crc ^= _CRC_POLYNOMIAL
    return crc


_CRC_TABLE = bytes(map(_crc_of_byte, range(256)))


def crc8(data: bytes) -> int:
    crc = 0
    for byte in data:
        crc = _CRC_TABLE[crc ^ byte]
    return crc


def encode_request(command: int, subcommand: int, payload: bytes) -> bytes:
    """One frame of 2.1. Zeros are stuffed: each stretch without one is preceded by its length plus 1."""
    message = bytes([command, subcommand, len(payload)]) + payload
    pieces = (message + bytes([crc8(message)])).split(b"\0")
    return b"".join(bytes([len(piece) + 1]) + piece for piece in pieces) + b"\0"


def _corrupt(data: bytes) -> LinkError:
    return LinkError("corrupt reply", f"the target sent a corrupt frame: {data[:32].hex(' ')}")


def decode_reply(frame: bytes) -> tuple[int, bytes]:
    """The command and payload of one frame, given without its closing zero."""
    pieces = []
    at = 0
    while at < len(frame) and frame[at]:
        pieces.append(frame[at + 1 : at + frame[at]])
        at += frame[at]
    message = b"\0".join(pieces)
    payload_bytes = len(message) - _REPLY_OVERHEAD
    if at != len(frame) or payload_bytes < 0 or message[1] != payload_bytes or crc8(message):
        raise _corrupt(frame)
    return message[0], message[2:-1]


class Framing(ABC):
    """How one version of SimpleSerial puts commands and answers on the wire."""

    version: str
    #: The most data that fits the capture board's buffer, in a reply or after a request's offset.
    piece: int
    #: Bytes that end whatever request the target may be half way through.
    resynchronise: bytes
    #: The status and the data that answer `v`.
    version_answer: tuple[int, bytes]
    _END: bytes

    @abstractmethod
    def encode(self, command: Command, payload: bytes) -> bytes: ...

    @abstractmethod
    def answer_bytes(self, data_bytes: int) -> int:
        """The size on the wire of a reply, if there is data, and of the acknowledgement."""

    @abstractmethod
    def _decode_frame(self, frame: bytes) -> tuple[bool, bytes]:
        """Whether it is an acknowledgement, and its payload."""

    def decode(self, answer: bytes) -> tuple[int, bytes]:
        """The status and the data of a whole answer."""
        if not answer:
            raise LinkError("timeout", "the target does not answer")
        *whole, rest = answer.split(self._END)
        frames = list(map(self._decode_frame, whole))
        if rest or not frames[-1][0]:
            raise LinkError("lost byte", f"the target's answer breaks off: {answer[-32:].hex(' ')}")
        statuses = [payload for acknowledges, payload in frames if acknowledges]
        status, *repeats = statuses
        if len(status) != 1 or (repeats and status[0] == 0):  # external firmware may repeat an error
            raise _corrupt(answer)
        return status[0], b"".join(payload for acknowledges, payload in frames if not acknowledges)


class Version2(Framing):
    """Binary frames with a CRC, each closed by a zero."""

    version = "2.1"
    piece = 115
    resynchronise = b"\0\0"
    version_answer = (0, b"\x03")
    _END = b"\0"

    def encode(self, command: Command, payload: bytes) -> bytes:
        code, subcommand = command
        if subcommand is None:
            code, subcommand = _USUAL_LETTERS.get(code, (code, 0))
        return encode_request(code, subcommand, payload)

    def answer_bytes(self, data_bytes: int) -> int:
        overhead = _REPLY_OVERHEAD + 2  # a byte of stuffing, and the closing zero
        acknowledgement = overhead + 1
        return acknowledgement + (overhead + data_bytes if data_bytes else 0)

    def _decode_frame(self, frame: bytes) -> tuple[bool, bytes]:
        command, payload = decode_reply(frame)
        return command == ord("e"), payload


class Version1(Framing):
    """Lines of hex, with no sub-commands and no check."""

    version = "1.1"
    piece = 58
    resynchronise = b"x" * 24
    version_answer = (1, b"")
    _END = b"\n"
    _FRAME = re.compile(rb"([a-z])((?:[0-9A-Fa-f]{2})*)\r?")

    def encode(self, command: Command, payload: bytes) -> bytes:
        return bytes([command.code]) + payload.hex().encode() + b"\n"

    def answer_bytes(self, data_bytes: int) -> int:
        overhead = 2  # a letter and a newline. Each byte is two hex digits.
        acknowledgement = overhead + 2
        return acknowledgement + (overhead + 2 * data_bytes if data_bytes else 0)

    def _decode_frame(self, frame: bytes) -> tuple[bool, bytes]:
        if not (match := self._FRAME.fullmatch(frame)):
            raise _corrupt(frame)
        return match.group(1) == b"z", bytes.fromhex(match.group(2).decode())


FRAMINGS: dict[str, Framing] = {framing.version: framing for framing in (Version2(), Version1())}
