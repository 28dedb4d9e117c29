"""SAM-BA, the SAM4S's boot loader, as far as ChipWhisperer's programmer uses it over the UART.

Commands are text that ends in `#`, and buffers travel by XMODEM. The loader is a generator that is sent the
host's bytes one at a time.
"""

import binascii
import struct
from collections.abc import Generator
from typing import TypeVar

from ...core.errors import MasklabError

BAUD = 115_200
#: The registers that the programmer uses: the chip's identifier, the flash controller's and the reset's.
_CHIP_ID, _RSTC_CR = 0x400E_0740, 0x400E_1400
_EEFC_FMR, _EEFC_FCR, _EEFC_FSR, _EEFC_FRR = range(0x400E_0A00, 0x400E_0A10, 4)
_ATSAM4S2A = 0x288B_07E0
#: The flash controller's commands, and the non-volatile bit that makes the chip start from its flash.
_WRITE_PAGE, _ERASE_ALL, _SET_BIT, _GET_BITS = 0x01, 0x05, 0x0B, 0x0D
_BOOT_BIT = 1
_READY = 1
_RAM = range(0x2000_0000, 0x2001_0000)
#: The first word of its ROM.
_STACK_TOP = 0x2000_1000
_PAGE_BYTES = 512
_ERASED = b"\xff"
#: XMODEM's control bytes. A packet is a start byte, its number and that inverted, a block and a CRC.
_START, _END, _ACKNOWLEDGE, _REPEAT = b"\x01", b"\x04", b"\x06", b"\x15"
_BLOCK_BYTES = 128

T = TypeVar("T")
_Reading = Generator[None, int, T]


def _take(count: int) -> _Reading[bytes]:
    data = bytearray()
    while len(data) < count:
        data.append((yield))
    return bytes(data)


class SamBa:
    """The loader of a chip that has just been erased, and whose flash has these addresses.

    Attributes:
        flash: The flash's contents.
        boots_from_flash: Whether the next reset starts the firmware, and not the loader.
        wants_reset: Whether the host has told the chip to reset itself.
    """

    def __init__(self, addresses: range) -> None:
        self._addresses = addresses
        self.flash = bytearray(_ERASED * len(addresses))
        self.boots_from_flash = False
        self.reset()

    def reset(self) -> None:
        self.wants_reset = False
        self._ram = bytearray(len(_RAM))
        self._page = _ERASED * _PAGE_BYTES
        self._answer = bytearray()
        self._commands = self._serve()
        next(self._commands)

    def feed(self, data: bytes) -> bytes:
        """Take the host's bytes, and return the answer."""
        for byte in data:
            self._commands.send(byte)
        answer = bytes(self._answer)
        self._answer.clear()
        return answer

    def _serve(self) -> _Reading[None]:
        while True:
            line = bytearray()
            while (byte := (yield)) != ord("#"):
                line.append(byte)
            letter = bytes(line[:1])
            try:
                numbers = [int(number, 16) for number in line[1:].split(b",")]
            except ValueError:
                numbers = []
            if (letter, len(numbers)) == (b"w", 2):
                self._answer += struct.pack("<I", self._read_word(numbers[0]))
            elif (letter, len(numbers)) == (b"W", 2):
                self._write_word(*numbers)
            elif (letter, len(numbers)) == (b"S", 2):
                yield from self._receive_buffer(*numbers)
            elif (letter, len(numbers)) == (b"R", 2):
                yield from self._send_buffer(*numbers)
            elif (letter, len(numbers)) == (b"G", 1):
                self._run_copier(numbers[0])
            else:  # `N` switches the prompt off
                self._answer += b"\n\r" if letter == b"N" else b"\n\r>"

    def _read(self, address: int, count: int) -> bytes:
        for addresses, memory in ((_RAM, self._ram), (self._addresses, self.flash)):
            if address in addresses and address + count <= addresses.stop:
                return bytes(memory[address - addresses.start :][:count])
        raise MasklabError(f"the simulated SAM-BA cannot read {address:#010x}")

    def _write_ram(self, address: int, data: bytes) -> None:
        if address not in _RAM or address + len(data) > _RAM.stop:
            raise MasklabError(f"the simulated SAM-BA cannot write {address:#010x}")
        self._ram[address - _RAM.start : address - _RAM.start + len(data)] = data

    def _read_word(self, address: int) -> int:
        bits = int(self.boots_from_flash) << _BOOT_BIT
        registers = {0: _STACK_TOP, _CHIP_ID: _ATSAM4S2A, _EEFC_FSR: _READY, _EEFC_FRR: bits}
        return (
            registers[address] if address in registers else int.from_bytes(self._read(address, 4), "little")
        )

    def _write_word(self, address: int, value: int) -> None:
        if address == _RSTC_CR:
            self.wants_reset = True
        elif address == _EEFC_FCR:
            self._command_flash(command=value & 0xFF, argument=(value >> 8) & 0xFFFF)
        elif address != _EEFC_FMR:  # that one only sets wait states
            self._write_ram(address, struct.pack("<I", value))

    def _command_flash(self, command: int, argument: int) -> None:
        if command == _ERASE_ALL:
            self.flash[:] = _ERASED * len(self.flash)
        elif command == _WRITE_PAGE:
            start = argument * _PAGE_BYTES
            old = self._read(self._addresses.start + start, _PAGE_BYTES)
            written = bytes(a & b for a, b in zip(old, self._page, strict=True))  # writing only clears bits
            self.flash[start : start + _PAGE_BYTES] = written
        elif (command, argument) == (_SET_BIT, _BOOT_BIT):
            self.boots_from_flash = True
        elif command != _GET_BITS:
            raise MasklabError(f"the simulated SAM-BA lacks the flash command {command:#04x}")

    def _run_copier(self, vectors: int) -> None:
        """The programmer's one applet copies words. Its arguments follow its stack and its entry."""
        destination, source, words = struct.unpack("<3I", self._read(vectors + 8, 12))
        data = self._read(source, 4 * words)
        if destination in self._addresses:
            self._page = data[:_PAGE_BYTES].ljust(_PAGE_BYTES, _ERASED)
        else:
            self._write_ram(destination, data)

    def _receive_buffer(self, address: int, size: int) -> _Reading[None]:
        data = b""
        self._answer += b"C"
        while (yield from _take(1)) == _START:
            block_and_crc = (yield from _take(2 + _BLOCK_BYTES + 2))[2:]
            if binascii.crc_hqx(block_and_crc, 0):
                self._answer += _REPEAT
            else:
                data += block_and_crc[:_BLOCK_BYTES]
                self._answer += _ACKNOWLEDGE
        self._answer += _ACKNOWLEDGE
        self._write_ram(address, data[:size])

    def _send_buffer(self, address: int, size: int) -> _Reading[None]:
        """The host sends one byte to begin, and one for each packet. The line loses none of them."""
        data = self._read(address, size)
        yield
        for count, start in enumerate(range(0, size, _BLOCK_BYTES), 1):
            block = data[start : start + _BLOCK_BYTES].ljust(_BLOCK_BYTES, b"\0")
            number = count & 0xFF
            crc = struct.pack(">H", binascii.crc_hqx(block, 0))
            self._answer += _START + bytes([number, number ^ 0xFF]) + block + crc
            yield
        self._answer += _END
        yield
