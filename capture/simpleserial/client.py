"""The firmware at the other end of a serial line: masklab's own, or anyone's that takes stock commands."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from ...core.errors import MasklabError
from ...firmware import Image
from ...firmware.image import HASH_BYTES, BufferSizes, Command, ExternalCommands
from ...firmware.platforms import DEFAULT_PROTOCOL, PROTOCOLS
from ...firmware.window import SPANS
from ..inputs.calls import Calls, Operation
from .framing import FRAMINGS, Line, LinkError

BUFFERS = ("key", "input", "nonce", "ad")
TAG_REJECTED = 0x12
_INFO_BYTES = 58
_STATUS = {
    1: "unknown command",
    2: "CRC mismatch",
    3: "half a frame",
    4: "wrong length",
    5: "broken frame",
    0x10: "no seed for the masks",
    0x11: "bad argument",
}


class Info(NamedTuple):
    """The answer to the info command. `title` is the cipher and the variant."""

    title: str
    build_hash: str
    scope_clock: bool
    has_generator: bool
    seeded: bool


class Client(ABC):
    """One call is `send`, `execute` and `receive`. Only `execute` raises the trigger."""

    def __init__(self, line: Line, layout: BufferSizes, protocol: str = DEFAULT_PROTOCOL) -> None:
        self._line, self._layout, self.framing = line, layout, FRAMINGS[protocol]

    def _ask(
        self, command: Command, payload: bytes, count: int, meanwhile: Callable[[], None] | None = None
    ) -> tuple[int, bytes]:
        """The status, which is success or a rejected tag, and exactly `count` bytes of data."""
        request, size = self.framing.encode(command, payload), self.framing.answer_bytes(count)
        status, data = self.framing.decode(self._line.exchange(request, size, meanwhile))
        if status not in (0, TAG_REJECTED):
            reason = _STATUS.get(status, f"status {status:#04x}")
            raise LinkError("refused", f"the target refused the command {command}: {reason}")
        if len(data) != count:
            raise LinkError("lost byte", f"the command {command} gave {len(data)} bytes instead of {count}")
        return status, data

    def ping(self) -> None:
        request, expected = self.framing.encode(Command(ord("v"), None), b""), self.framing.version_answer
        answer = self._line.exchange(request, self.framing.answer_bytes(len(expected[1])))
        if self.framing.decode(answer) != expected:
            raise LinkError(
                "refused", f"the target does not say that it speaks SimpleSerial {self.framing.version}"
            )

    @abstractmethod
    def send(self, calls: Calls) -> None:
        """Load the first of the calls."""

    @abstractmethod
    def execute(self, operation: Operation, meanwhile: Callable[[], None] | None = None) -> bool:
        """Run what was sent. False means that a tag was rejected."""

    @abstractmethod
    def receive(self, count: int) -> bytes:
        """The first `count` bytes of the output, with the shares joined."""


def _join(shares: list[bytes]) -> bytes:
    value = 0
    for share in shares:
        value ^= int.from_bytes(share, "big")
    return value.to_bytes(len(shares[0]), "big")


class HarnessClient(Client):
    """masklab's firmware. docs/firmware.md specifies its commands."""

    def command(self, name: str, payload: bytes = b"", count: int = 0) -> bytes:
        return self._ask(Command(ord(name), None), payload, count)[1]

    def info(self) -> Info:
        data = self.command("I", count=_INFO_BYTES)
        title = data[2 + HASH_BYTES :].rstrip(b"\0").decode(errors="replace")
        return Info(title, data[2 : 2 + HASH_BYTES].hex(), *(bool(data[1] >> bit & 1) for bit in range(3)))

    def trigger_cycles(self) -> int:
        return int.from_bytes(self.command("T", count=4), "little")

    def _write(self, buffer: int, start: int, data: bytes) -> None:
        for at in range(0, len(data), self.framing.piece):
            piece = struct.pack("<H", start + at) + data[at : at + self.framing.piece]
            self._ask(Command(ord("W"), buffer), bytes([buffer]) * (self.framing.version == "1.1") + piece, 0)

    def send(self, calls: Calls) -> None:
        """The two shares never share a frame, whose CRC would join them."""
        for name in calls.values:
            for index, share in enumerate(calls.shares(name)):
                self._write(BUFFERS.index(name), index * getattr(self._layout, name), share[0].tobytes())
        if self._layout.random:
            self.command("S", calls.seeds[0].tobytes())

    def execute(self, operation: Operation, meanwhile: Callable[[], None] | None = None) -> bool:
        settings = (operation.decrypt, SPANS.index(operation.window.span), operation.masks_off)
        payload = struct.pack("<3B2H", *settings, operation.ad_bytes, operation.message_bytes)
        return self._ask(Command(ord("X"), None), payload, 0, meanwhile)[0] == 0

    def receive(self, count: int) -> bytes:
        size, step = self._layout.output, self.framing.piece
        pieces = [(at, min(step, count - at)) for at in range(0, count, step)]
        return _join(
            [
                b"".join(self.command("R", struct.pack("<HB", start + at, n), n) for at, n in pieces)
                for start in range(0, self._layout.shares * size, size)
            ]
        )


class ExternalClient(Client):
    """Anyone's firmware: a command that sets the key, and one that takes the input and replies."""

    def __init__(self, line: Line, layout: BufferSizes, protocol: str, external: ExternalCommands) -> None:
        super().__init__(line, layout, protocol)
        self._stock, self._input, self._output = external, b"", b""

    def _ask(
        self, command: Command, payload: bytes, count: int, meanwhile: Callable[[], None] | None = None
    ) -> tuple[int, bytes]:
        try:
            return super()._ask(command, payload, count, meanwhile)
        except LinkError as error:
            options = "--command, --input-bytes and --output-bytes"
            if command is self._stock.key_command:
                options = "--key-command and --key-bytes, which may be 0"
            raise LinkError(error.cause, f"{error}; check {options}") from None

    def send(self, calls: Calls) -> None:
        """The key goes every time, so that both classes are treated alike and a reset loses nothing."""
        key, self._input = (b"".join(s[0].tobytes() for s in calls.shares(name)) for name in ("key", "input"))
        if key:
            self._ask(self._stock.key_command, key, 0)

    def execute(self, operation: Operation, meanwhile: Callable[[], None] | None = None) -> bool:
        count = self._layout.shares * self._layout.output
        self._output = self._ask(self._stock.command, self._input, count, meanwhile)[1]
        return True

    def receive(self, count: int) -> bytes:
        return _join([self._output[share * count :][:count] for share in range(self._layout.shares)])


def baud_rate(image: Image, protocol: str | None = None) -> int:
    return (image.external and image.external.baud) or image.platform.baud_for(
        protocol or image.protocol or DEFAULT_PROTOCOL
    )


def connect(line: Line, image: Image) -> Client:
    """Reset the target and find it answering. An unknown version of SimpleSerial is found by trying both."""
    failures = []
    for protocol in [image.protocol] if image.protocol else PROTOCOLS:
        target = (
            ExternalClient(line, image.layout, protocol, image.external)
            if image.external
            else HarnessClient(line, image.layout, protocol)
        )
        try:
            line.restart(baud_rate(image, protocol))
            target.ping()
        except LinkError as error:
            failures.append(error)
        else:
            return target
    if image.external:
        reasons = "; ".join(dict.fromkeys(map(str, failures)))
        raise MasklabError(
            f"{image.name} does not speak SimpleSerial {image.protocol or '2.1 or 1.1'} ({reasons}); "
            "check --platform, --protocol and --baud"
        )
    raise failures[0]
