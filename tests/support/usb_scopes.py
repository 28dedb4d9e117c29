"""ChipWhisperers as libusb presents them, so that all of the `chipwhisperer` package runs as it is.

They answer the USB requests of version 6.0.0, and take their samples from a target's simulated board.
"""

import re
import struct
from collections import defaultdict

import numpy as np

from masklab.capture.hardware.scope_specs import SCOPE_MODELS

FIRMWARE_VERSION, FPGA_STATUS = 0x17, 0x15
READ_BULK, WRITE_BULK, READ_MEMORY, WRITE_MEMORY = 0x10, 0x11, 0x12, 0x13
SERIAL_DATA, SERIAL_SETTINGS, SPI = 0x1A, 0x1B, 0x35
SERIAL_INIT, SERIAL_WAITING, SPI_END, SPI_DATA = 0x10, 0x14, 0xA1, 0xA4


class Device:
    """Both a device and its open handle. `now` gives the time in seconds."""

    def __init__(self, name, target, now):
        from chipwhisperer.hardware.firmware import open_fw

        self.model, self.target, self.board, self.now = SCOPE_MODELS[name], target, target.board, now
        self.version = bytes(map(int, open_fw.fwver(self.model.code).split(".")))
        self.answers, self.address, self.reading = defaultdict(bytes), 0, False

    def getVendorID(self):
        return 0x2B3E

    def getProductID(self):
        return self.model.product_id

    def getProduct(self):
        return "ChipWhisperer " + {"Pro": "CW1200", "HuskyPlus": "Husky Plus"}.get(
            self.model.name, self.model.name
        )

    def getSerialNumber(self):
        return "50203120"

    def getBusNumber(self):
        return 1

    getDeviceAddress = getBusNumber

    def open(self):
        return self

    def controlWrite(self, kind, request, value, index, data, timeout):
        data = bytes(data)
        if request in (READ_BULK, WRITE_BULK, READ_MEMORY, WRITE_MEMORY):
            self.address = struct.unpack_from("<II", data)[1]
            self.reading = request == READ_BULK
            if request == WRITE_MEMORY:
                self.write_memory(data[8:])
        elif request == SERIAL_DATA:
            self.target.receive(data)
        elif (request, value) == (SERIAL_SETTINGS, SERIAL_INIT):
            baud, _, parity = struct.unpack_from("<IBB", data)
            self.target.line = baud, ("none", "odd", "even")[parity]
        elif (request, value) == (SPI, SPI_DATA):
            self.answers[SPI] = self.target.spi(data)
        elif (request, value) == (SPI, SPI_END):
            self.target.end_spi()
        else:
            self.command(request, value, data)

    def controlRead(self, kind, request, value, index, count, timeout):
        sent = self.target.sent
        if request == SERIAL_DATA:
            answer = sent[:count]
            del sent[:count]
            return answer
        if (request, value) == (SERIAL_SETTINGS, SERIAL_WAITING):
            return bytearray(struct.pack("<I", min(len(sent), 255)))
        if request == READ_MEMORY:
            return self.read_memory(count)
        answer = {FIRMWARE_VERSION: self.version, FPGA_STATUS: b"\1"}.get(request, self.answers[request])
        return bytearray(answer.ljust(count, b"\0")[:count])

    def bulkWrite(self, endpoint, data, timeout):
        self.write_memory(bytes(data))

    def bulkRead(self, endpoint, count, timeout):
        if not self.reading:
            raise TimeoutError
        self.reading = False
        return self.read_memory(count)

    def arm(self, samples, offset=0, segments=1):
        self.board.adc.samples, self.board.adc.offset, self.board.adc.segments = samples, offset, segments
        self.board.arm()

    def samples(self):
        """What the converter gave, which is also kept for the tests to compare with."""
        assert not self.board.capture(), "the scope was read before its trigger"
        self.codes = self.board.get_last_trace(as_int=True).astype(np.uint32)
        return self.codes


class Nano(Device):
    PINS, ARM, SAMPLES = 0x25, 0x29, 0x2A
    INPUT, LOW, HIGH = 2, 3, 4
    PDIC, RESET = 1 << 4, 1 << 6
    low = high = 0

    def command(self, request, value, data):
        """Most settings are simply read back."""
        self.answers[request] = data
        if request == self.ARM:
            self.arm(int.from_bytes(self.answers[self.SAMPLES], "little"))
            self.answers[request] = b"\1"
        elif request == self.PINS and value in (self.INPUT, self.LOW, self.HIGH):
            self.low = self.low | data[0] if value == self.LOW else self.low & ~data[0]
            self.high = self.high | data[0] if value == self.HIGH else self.high & ~data[0]
            self.target.set_pins(bool(self.low & self.RESET), bool(self.high & self.PDIC))

    def read_memory(self, count):
        return bytearray(self.samples().astype(np.uint8))


class OpenAdc(Device):
    """A Lite, a Pro or a Husky: an FPGA whose registers have the names in the package's own list."""

    PLL, PLL_LOCK_REGISTER, PLL_LOCKED = 0x29, 7, 1 << 11
    ARMED, HAS_SAMPLES = 0x08, 0x02
    SYSTEM_HZ, ADC_HZ = 96_000_000, 29_538_000
    #: For this long after its clock is set, a Lite or a Pro counts no frequency.
    SETTLING_SECONDS = 0.19

    def __init__(self, name, target, now):
        from chipwhisperer.hardware.firmware import open_fw

        super().__init__(name, target, now)
        text = open_fw.registers(self.model.code, filelike=False).decode()
        self.addresses = {
            register: int(digits, 16 if radix == "h" else 10)
            for register, radix, digits in re.findall(
                r"`define\s+(\w+)\s+(?:\d*'([dh]))?([0-9a-fA-F]+)\b", text
            )
        }
        self.memory, self.pll, self.clock_set = defaultdict(bytearray), {}, 0
        hardware = 8 + ("Lite", "Pro", "Husky", "HuskyPlus").index(name)
        self.put("VERSION_ADDR", hardware << 11 | 1)
        self.put("SYSTEMCLK_ADDR", self.SYSTEM_HZ)
        self.put("SAMPLES_ADDR", self.model.buffer + 45)
        if self.model.is_husky:
            self.put("MAX_SAMPLES_ADDR", self.model.buffer)
            self.put("MAX_SEGMENT_SAMPLES_ADDR", self.model.segment_buffer)
            self.put("SAD_REF_SAMPLES", 32)

    def put(self, register, value):
        self.memory[self.addresses[register]] = bytearray(value.to_bytes(8, "little"))

    def get(self, register, size=4):
        return int.from_bytes(self.memory[self.addresses[register]][:size], "little")

    def at(self, register):
        return self.address == self.addresses.get(register)

    def command(self, request, value, data):
        if request == self.PLL:
            writes, register = data[:2]
            if writes:
                self.pll[register] = int.from_bytes(data[3:], "little")
            held = self.PLL_LOCKED if register == self.PLL_LOCK_REGISTER else self.pll.get(register, 0)
            self.answers[request] = struct.pack("<BH", 2, held)

    def write_memory(self, data):
        was_armed = self.get("SETTINGS_ADDR") & self.ARMED
        self.memory[self.address][: len(data)] = data
        if self.at("SETTINGS_ADDR") and data[0] & self.ARMED and not was_armed:
            segments = self.get("NUM_SEGMENTS", 2) if self.model.is_husky else 1
            self.arm(self.get("SAMPLES_ADDR"), self.get("OFFSET_ADDR"), segments)
        elif self.at("CW_IOROUTE_ADDR"):
            pins = self.get("CW_IOROUTE_ADDR", 7) >> 48  # for each pin, whether it is driven and its level
            self.target.set_pins(pins & 3 == 1, pins >> 4 & 3 == 3)
        elif self.at("ADVCLOCK_ADDR"):
            self.clock_set = self.now()

    def read_memory(self, count):
        if self.at("ADCREAD_ADDR"):
            return bytearray(self.packed(self.samples()).ljust(count, b"\0")[:count])
        value = int.from_bytes(self.memory[self.address], "little")
        if self.at("ADVCLOCK_ADDR"):
            value |= 0x0200_00E0  # it is present, both clocks are locked, and the settings have been loaded
        elif self.at("STATUS_ADDR"):
            value = self.HAS_SAMPLES
        elif self.at("RECONFIG_REG"):  # the glitch generator has taken its settings
            value = 0
        elif self.at("CAPTURE_DONE"):
            value = 1
        elif self.at("TRIGGER_DUR_ADDR"):
            value = self.board.adc.trig_count
        elif self.at("ADCFREQ_ADDR") and self.now() - self.clock_set > self.SETTLING_SECONDS:
            value = (self.ADC_HZ << 23) // self.SYSTEM_HZ
        elif self.at("RETSAMPLES_ADDR") and not self.model.is_husky:
            value = 4 * self.model.buffer
        return bytearray((value % 256**count).to_bytes(count, "little"))

    def packed(self, codes):
        """A Husky has two samples in three bytes. The others have a marker, and three in each word."""
        codes = np.pad(codes, (0, -len(codes) % 6))
        if self.model.is_husky:
            return b"".join(int(a << 12 | b).to_bytes(3, "big") for a, b in codes.reshape(-1, 2))
        return b"\xac" + (codes.reshape(-1, 3) << [0, 10, 20]).sum(axis=1).astype(">u4").tobytes()


class Context:
    """In place of `usb1.USBContext`."""

    def __init__(self, devices):
        self.devices = devices

    def open(self):
        return self

    def close(self):
        """There is nothing to release."""

    def getDeviceIterator(self, skip_on_error):
        return iter(self.devices)
