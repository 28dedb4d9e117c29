"""Clients that send commands to the firmware: to masklab's own harness, or to external firmware."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.arguments import Argument
from ...core.arrays import Bytes
from ...core.errors import MasklabError
from ...core.shares import Xor
from ...firmware import Image
from ...firmware.image import HASH_BYTES, BufferSizes, Command, ExternalCommands
from ...firmware.platforms import DEFAULT_PROTOCOL, PROTOCOLS
from ...firmware.window import SPANS
from ..inputs.calls import Calls, Operation
from .framing import FRAMINGS, Line, LinkError

#: The number by which the harness's write command names each buffer.
_BUFFER_NUMBERS = {"key": 0, "input": 1, "nonce": 2, "ad": 3}
_OFFSET_BYTES = 4
_SUCCESS, _UNKNOWN_COMMAND = 0, 1
TAG_REJECTED = 0x12
#: The info command's answer has a byte of flags at 1, the build's hash from 2, and then the title.
_INFO_BYTES = 58
_INFO_FLAGS_AT, _INFO_HASH_AT = 1, 2
_INFO_TITLE_AT = _INFO_HASH_AT + HASH_BYTES
_ON_SCOPE_CLOCK, _HAS_GENERATOR, _IS_SEEDED = 1, 2, 4
_STATUS = {
    1: "unknown command",
    2: "CRC mismatch",
    3: "half a frame",
    4: "wrong length",
    5: "broken frame",
    0x10: "no seed for the masks",
    0x11: "bad argument",
    0x13: "the call drew more random words than a board's pool holds; use the simulator",
}


class Info(NamedTuple):
    """The answer to the info command. `title` is the cipher and the variant."""

    title: str
    build_hash: str
    scope_clock: bool
    has_generator: bool
    seeded: bool


class Client(ABC):
    """The host's end of a serial line. One call is `send`, `execute` and `receive`.

    Only `execute` raises the trigger.
    """

    def __init__(self, line: Line, layout: BufferSizes, protocol: str = DEFAULT_PROTOCOL) -> None:
        self._line = line
        self._layout = layout
        self.framing = FRAMINGS[protocol]

    def _exchange(
        self, command: Command, payload: bytes, count: int, meanwhile: Callable[[], None] | None = None
    ) -> tuple[int, bytes]:
        """Whatever status and data come, when `count` bytes of data are expected."""
        request = self.framing.encode(command, payload)
        return self.framing.decode(self._line.exchange(request, self.framing.answer_bytes(count), meanwhile))

    def _is_success(self, command: Command, status: int) -> bool:
        return status in (_SUCCESS, TAG_REJECTED)

    def _ask(
        self, command: Command, payload: bytes, count: int, meanwhile: Callable[[], None] | None = None
    ) -> tuple[int, bytes]:
        """The status, which is success or a rejected tag, and exactly `count` bytes of data."""
        status, data = self._exchange(command, payload, count, meanwhile)
        if not self._is_success(command, status):
            reason = _STATUS.get(status, f"status {status:#04x}")
            raise LinkError("refused", f"the target refused the command {command}: {reason}")
        if len(data) != count:
            raise LinkError("lost byte", f"the command {command} gave {len(data)} bytes instead of {count}")
        return status, data

    def ping(self) -> None:
        """Require the target to answer the version command."""
        self._require_version(self._ask_version())

    def _ask_version(self) -> tuple[int, bytes]:
        return self._exchange(Command(ord("v"), None), b"", len(self.framing.version_answer[1]))

    def _require_version(self, answer: tuple[int, bytes]) -> None:
        if answer != self.framing.version_answer:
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
    """The value of Boolean shares."""
    pieces = [np.frombuffer(share, np.uint8)[None] for share in shares]
    return Xor(len(shares)).joined(pieces, np.dtype(np.uint8), len(shares[0])).tobytes()


class HarnessClient(Client):
    """The client of masklab's own harness. docs/firmware.md specifies its commands."""

    def command(self, name: str, payload: bytes = b"", count: int = 0) -> bytes:
        """Send the command with that letter, and return its `count` bytes of data."""
        return self._ask(Command(ord(name), None), payload, count)[1]

    def info(self) -> Info:
        data = self.command("I", count=_INFO_BYTES)
        flags = data[_INFO_FLAGS_AT]
        return Info(
            title=data[_INFO_TITLE_AT:].rstrip(b"\0").decode(errors="replace"),
            build_hash=data[_INFO_HASH_AT:_INFO_TITLE_AT].hex(),
            scope_clock=bool(flags & _ON_SCOPE_CLOCK),
            has_generator=bool(flags & _HAS_GENERATOR),
            seeded=bool(flags & _IS_SEEDED),
        )

    def trigger_cycles(self) -> int:
        """How long the trigger was high in the last call, by the core's own counter."""
        return int.from_bytes(self.command("T", count=4), "little")

    def _write(self, buffer: int, start: int, data: bytes) -> None:
        for at in range(0, len(data), self.framing.piece):
            piece = struct.pack("<H", start + at) + data[at : at + self.framing.piece]
            if self.framing.version == "1.1":  # it has no sub-command to carry the buffer's number
                piece = bytes([buffer]) + piece
            self._ask(Command(ord("W"), buffer), piece, 0)

    def send(self, calls: Calls) -> None:
        """Two shares never share a frame, whose CRC would join them."""
        for name in calls.values:
            for index, share in enumerate(calls.shares(name)):
                self._write(_BUFFER_NUMBERS[name], index * getattr(self._layout, name), share[0].tobytes())
        if self._layout.random:
            self.command("S", calls.seeds[0].tobytes())

    def execute(self, operation: Operation, meanwhile: Callable[[], None] | None = None) -> bool:
        settings = (operation.decrypt, SPANS.index(operation.window.span), operation.masks_off)
        payload = struct.pack("<3B2H", *settings, operation.ad_bytes, operation.message_bytes)
        return self._ask(Command(ord("X"), None), payload, 0, meanwhile)[0] == _SUCCESS

    def _read(self, start: int, count: int) -> bytes:
        data = b""
        for at in range(0, count, self.framing.piece):
            size = min(self.framing.piece, count - at)
            data += self.command("R", struct.pack("<HB", start + at, size), size)
        return data

    def receive(self, count: int) -> bytes:
        return _join([self._read(share * self._layout.output, count) for share in range(self._layout.shares)])


class UsersCodeClient(HarnessClient):
    """The client of the harness around a user's code, whose buffers may be many and large."""

    def __init__(self, line: Line, image: Image, protocol: str) -> None:
        super().__init__(line, image.layout, protocol)
        self._image = image

    def _offset(self, argument: Argument, piece: int) -> int:
        """Where a piece of an argument lies among the buffers."""
        start = self._image.buffer(argument.name).start + piece * argument.piece_bytes
        return start - self._image.parsed.symbols["masklab_buffers_start"].start

    def send(self, calls: Calls) -> None:
        size = self.framing.piece - _OFFSET_BYTES
        for name in calls.values:
            for number, piece in enumerate(calls[:1].shares(name)):
                start, data = self._offset(self._layout.signature[name], number), piece.tobytes()
                for at in range(0, len(data), size):
                    self.command("P", struct.pack("<I", start + at) + data[at : at + size])
        if self._layout.random or self._image.function:
            self.command("S", calls.seeds[0].tobytes())

    def _get(self, result: Argument, piece: int) -> Bytes:
        start, data = self._offset(result, piece), b""
        for at in range(0, result.piece_bytes, self.framing.piece):
            size = min(self.framing.piece, result.piece_bytes - at)
            data += self.command("G", struct.pack("<IB", start + at, size), size)
        return np.frombuffer(data, np.uint8)[None]

    def receive(self, count: int) -> bytes:
        return self._layout.signature.joined_results(self._get, calls=1).tobytes()[:count]


def harness_client(line: Line, image: Image, protocol: str) -> HarnessClient:
    """The client for firmware that masklab built."""
    if image.variant is None and not image.layout.tag:
        return UsersCodeClient(line, image, protocol)
    return HarnessClient(line, image.layout, protocol)


class ExternalClient(Client):
    """The client of external firmware: commands set masks and the key, and one takes the input."""

    def __init__(self, line: Line, layout: BufferSizes, protocol: str, external: ExternalCommands) -> None:
        super().__init__(line, layout, protocol)
        self._commands = external
        self._input = b""
        self._output = b""
        self._stray_key_status: int | None = None

    def _ask(
        self, command: Command, payload: bytes, count: int, meanwhile: Callable[[], None] | None = None
    ) -> tuple[int, bytes]:
        try:
            return super()._ask(command, payload, count, meanwhile)
        except LinkError as error:
            options = "`command=`, `input_bytes=` and `output_bytes=`"
            if command is self._commands.key_command:
                options = "`key_command=` and `key_bytes=`, which may be 0"
            elif command is self._commands.mask_command:
                options = "`mask_command=` and `random_bytes=`"
            raise LinkError(error.cause, f"{error}; check {options}") from None

    def ping(self) -> None:
        """Require the target to answer. It has the version command only if it calls `simpleserial_init`.

        Without that, version 2.1 says that the command is unknown. Version 1.1 says nothing, so it must
        acknowledge one of its own commands.
        """
        try:
            answer = self._ask_version()
        except LinkError as error:
            if error.cause != "timeout" or self.framing.version != "1.1" or not self._acknowledges_zeros():
                raise
        else:
            if answer != (_UNKNOWN_COMMAND, b""):
                self._require_version(answer)

    def _acknowledges_zeros(self) -> bool:
        """Send a key of zeros, which every call replaces. If there is no key, make a call on zeros.

        A handler that returns nothing, as in NewAE's older programs, gives the key a stray status.
        That cannot be told from a refusal, so it is allowed only if the key is seen to decide the output.
        """
        key_bytes = self._layout.shares * self._layout.key
        try:
            if not key_bytes:
                self._output_for_zeros()
                return True
            status, _ = self._exchange(self._commands.key_command, bytes(key_bytes), 0)
        except LinkError:
            return False
        if status not in (_SUCCESS, self._stray_key_status) and self._key_decides_output(key_bytes):
            self._stray_key_status = status
        return True

    def _key_decides_output(self, key_bytes: int) -> bool:
        zeros, other = bytes(key_bytes), b"\1".ljust(key_bytes, b"\0")
        outputs = []
        for key in (zeros, other, zeros):
            self._exchange(self._commands.key_command, key, 0)
            outputs.append(self._output_for_zeros())
        return outputs[0] == outputs[2] != outputs[1]

    def _output_for_zeros(self) -> bytes:
        layout = self._layout
        zeros = bytes(layout.shares * layout.input)
        self._output = self._ask(self._commands.command, zeros, layout.shares * layout.output)[1]
        return self.receive(layout.output)

    def _is_success(self, command: Command, status: int) -> bool:
        is_stray = command is self._commands.key_command and status == self._stray_key_status
        return is_stray or super()._is_success(command, status)

    def preparations(self, calls: Calls) -> list[Callable[[], object]]:
        """Take the first of the calls, and return a function for each command that comes before its own.

        The key goes every time, so that both classes are treated alike and a reset loses nothing. The masks
        go before it, since the key schedule may use them.
        """
        self._input = b"".join(share[0].tobytes() for share in calls.shares("input"))
        requests = []
        if self._commands.mask_command:
            masks = calls.first_random_bytes()
            requests.append((self._commands.mask_command, bytes([len(masks)]) + masks))
        if key := b"".join(share[0].tobytes() for share in calls.shares("key")):
            requests.append((self._commands.key_command, key))
        return [partial(self._ask, command, payload, 0) for command, payload in requests]

    def send(self, calls: Calls) -> None:
        for prepare in self.preparations(calls):
            prepare()

    def execute(self, operation: Operation, meanwhile: Callable[[], None] | None = None) -> bool:
        count = self._layout.shares * self._layout.output
        self._output = self._ask(self._commands.command, self._input, count, meanwhile)[1]
        return True

    def receive(self, count: int) -> bytes:
        return _join([self._output[share * count :][:count] for share in range(self._layout.shares)])


def baud_rate(image: Image, protocol: str | None = None) -> int:
    """The rate that was given for external firmware, or else the platform's for the protocol."""
    if image.external and image.external.baud:
        return image.external.baud
    return image.platform.baud_for(protocol or image.protocol or DEFAULT_PROTOCOL)


def connect(line: Line, image: Image) -> Client:
    """Reset the target and find it answering. An unknown version of SimpleSerial is found by trying both."""
    failures = []
    for protocol in [image.protocol] if image.protocol else PROTOCOLS:
        client: Client
        if image.external:
            client = ExternalClient(line, image.layout, protocol, image.external)
        else:
            client = harness_client(line, image, protocol)
        try:
            line.restart(baud_rate(image, protocol))
            client.ping()
        except LinkError as error:
            failures.append(error)
        else:
            return client
    if image.external:
        reasons = "; ".join(dict.fromkeys(map(str, failures)))
        raise MasklabError(
            f"{image.name} does not speak SimpleSerial {image.protocol or '2.1 or 1.1'} ({reasons}); "
            "check `platform=`, `protocol=` and `baud=`, and `key_command=` and `key_bytes=` if it lacks `v`"
        )
    raise failures[0]
