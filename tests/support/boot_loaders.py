"""Targets as a programmer meets them: pins, a serial line and a boot loader, in front of a simulated board.

Each loader is a generator that is sent the host's bytes one at a time. It is as strict as the chip's own
about baud rate, parity, checksums and erasing.
"""

import struct
from functools import reduce
from operator import xor

from masklab import capture
from masklab.capture.hardware.sam_ba import SamBa


def take(count):
    data = bytearray()
    while len(data) < count:
        data.append((yield))
    return bytes(data)


class Target:
    """It starts out running `image`. `sent` holds its bytes for the host, and `programmed` counts uploads."""

    #: The baud rate and the parity that the boot loader needs.
    LINE = (115_200, "none")

    def __init__(self, image, scope_name):
        self.board = capture.SimulatedScope(capture.Simulator(image), name=scope_name, seed=1)
        self.board.default_setup()
        self.start, self.size = image.platform.flash.start, len(image.platform.flash)
        self.flash = bytearray(image.flash.ljust(self.size, b"\xff"))
        self.sent, self.programmed, self.line = bytearray(), 0, (38_400, "none")
        self.held, self.pdic, self.loader, self.running = False, False, None, False
        self.run_firmware()

    def set_pins(self, reset_is_low, pdic_is_high):
        was_held, self.held, self.pdic = self.held, reset_is_low, pdic_is_high
        if self.held:
            self.loader, self.running = None, False
        elif was_held:
            self.leave_reset()

    def run_firmware(self):
        self.loader, self.running = None, True
        self.board._load(self.start, bytes(self.flash))
        self.board._reset_target()

    def run_loader(self):
        self.loader, self.running = self.serve(), False
        next(self.loader)

    def receive(self, data):
        if self.running and self.line[1] == "none":
            self.board._serial.init(self.line[0])
            self.sent += self.board._feed(data)
        for byte in data:
            if self.loader and self.line == self.LINE:
                self.loader.send(byte)

    def spi(self, data):
        """The bytes that come back."""
        return bytes(len(data))

    def end_spi(self):
        """The scope lets go of the SPI pins."""


class Stm32(Target):
    """The USART protocol of ST's AN3155. BOOT0 is wired to PDIC."""

    LINE = (115_200, "even")
    ACK, NACK = b"\x79", b"\x1f"
    GET, GET_ID, READ, WRITE, ERASE = 0x00, 0x02, 0x11, 0x31, 0x44

    def leave_reset(self):
        if self.pdic:
            self.run_loader()
        else:
            self.run_firmware()

    def checked(self, count, begun=b""):
        data = begun + (yield from take(count + 1))
        assert reduce(xor, data) == 0
        self.sent += self.ACK
        return data[:-1]

    def serve(self):
        chip = {"stm32f0": 0x444, "stm32f3": 0x422, "stm32f4": 0x413}[self.board._platform.chip]
        while (yield) != 0x7F:
            continue
        self.sent += self.ACK
        while True:
            command, complement = yield from take(2)
            assert command ^ complement == 0xFF
            self.sent += self.ACK
            if command == self.GET:
                self.sent += (
                    bytes([5, 0x31, self.GET, self.GET_ID, self.READ, self.WRITE, self.ERASE]) + self.ACK
                )
            elif command == self.GET_ID:
                self.sent += struct.pack(">BH", 1, chip) + self.ACK
            elif command == self.ERASE:
                assert (yield from self.checked(2)) == b"\xff\xff"
                self.flash[:], self.programmed = b"\xff" * self.size, self.programmed + 1
            else:
                yield from self.transfer(command)

    def transfer(self, command):
        at = int.from_bytes((yield from self.checked(4)), "big") - self.start
        length = yield from take(1)
        count = length[0] + 1
        assert 0 <= at <= self.size - count
        if command == self.READ:
            assert (yield) == length[0] ^ 0xFF
            self.sent += self.ACK + self.flash[at : at + count]
        else:
            assert (
                command == self.WRITE
                and at % 4 == count % 4 == 0
                and set(self.flash[at : at + count]) == {0xFF}
            )
            self.flash[at : at + count] = (yield from self.checked(count, length))[1:]


class Sam4s(Target):
    """The simulated scope's own SAM-BA. ERASE is wired to PDIC."""

    sam_ba = None

    def set_pins(self, reset_is_low, pdic_is_high):
        if pdic_is_high:
            self.sam_ba = SamBa(range(self.start, self.start + self.size))
            self.flash = self.sam_ba.flash
        super().set_pins(reset_is_low, pdic_is_high)

    def leave_reset(self):
        if self.sam_ba is None or self.sam_ba.boots_from_flash:
            self.run_firmware()
        else:
            self.run_loader()

    def serve(self):
        self.sam_ba.reset()
        while not self.sam_ba.wants_reset:
            self.sent += self.sam_ba.feed((yield from take(1)))
        self.programmed += 1
        self.leave_reset()
        yield


class Neorv32(Target):
    """An iCE40, which its reset pin empties, and the boot loader of the core that is then loaded into it."""

    LINE = (19_200, "none")
    SIGNATURE, BITSTREAM_BYTES, UP5K = 0x4788_CAFE, 100_000, 0x20
    configuration = 0

    def leave_reset(self):
        self.configuration = 0

    def spi(self, data):
        self.configuration += len(data)
        return bytes(12) + bytes([self.UP5K]) if len(data) == 13 else bytes(len(data))

    def end_spi(self):
        if self.configuration > self.BITSTREAM_BYTES and not self.held:
            self.run_loader()

    def serve(self):
        self.flash[:] = b"\xff" * self.size
        while (command := chr((yield))) != "e":
            if command == "h":
                self.sent += b"Available CMDs:\r\n h: Help\r\n r: Restart\r\n u: Upload\r\n"
            elif command == "u":
                self.sent += b"Awaiting neorv32_exe.bin... "
                signature, size, checksum = struct.unpack("<3I", (yield from take(12)))
                self.flash[:size] = program = yield from take(size)
                total = sum(struct.unpack(f"<{size // 4}I", program), checksum) % 2**32
                self.sent += b"OK" if signature == self.SIGNATURE and not total else b"ERROR"
        self.sent += b"Booting...\r\n\r\n"
        self.programmed += 1
        self.run_firmware()
        yield


class OverJtag(Target):
    def leave_reset(self):
        self.run_firmware()


def target_for(image, scope_name):
    kinds = {"STM32FProgrammer": Stm32, "SAM4SProgrammer": Sam4s, "NEORV32Programmer": Neorv32}
    return kinds.get(image.platform.programmer, OverJtag)(image, scope_name)
