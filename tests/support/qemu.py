"""A serial line to firmware that runs in QEMU."""

import os
import select
import time
from types import SimpleNamespace


class Qemu:
    """QEMU's first serial port, as the scope that NewAE's target classes expect and as masklab's `Line`."""

    def __init__(self, process):
        self._process, self._received = process, bytearray()
        self._usb = SimpleNamespace(check_feature=lambda name: False)
        self._get_usart, self._getNAEUSB = lambda: self, lambda: self._usb

    def init(self, *arguments, **keywords):
        """QEMU has no baud rate."""

    def write(self, data):
        os.write(
            self._process.stdin.fileno(), data.encode("latin-1") if isinstance(data, str) else bytes(data)
        )

    def _gather(self, seconds):
        if select.select([self._process.stdout], [], [], seconds)[0]:
            self._received += os.read(self._process.stdout.fileno(), 4096)

    def inWaiting(self):
        self._gather(0)
        return len(self._received)

    def read(self, count, timeout=0, seconds=20):
        deadline = time.monotonic() + seconds
        while len(self._received) < count and time.monotonic() < deadline:
            self._gather(0.02)
        data, self._received = self._received[:count], self._received[count:]
        return data

    def exchange(self, request, count, meanwhile=None):
        self.write(request)
        return bytes(self.read(count))
