"""The host's own work for each trace from a board, beside `cw.capture_trace` in the same run.

The scope answers at once from canned data, so only the host's time is left. masklab sends masked data, checks
every output and stores the set on disk. The peer sends plain data, checks nothing and keeps it in memory.
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

import chipwhisperer as cw
import numpy as np

from masklab import capture, firmware
from masklab.capture.simpleserial.framing import crc8

PEER_TRACES = 2000
ACKNOWLEDGEMENT = bytes.fromhex("03 65 01 02 eb 00")


def reply(data: bytes) -> bytes:
    message = b"r" + bytes([len(data)]) + data
    pieces = (message + bytes([crc8(message)])).split(b"\0")
    return b"".join(bytes([len(piece) + 1]) + piece for piece in pieces) + b"\0" + ACKNOWLEDGEMENT


class CannedScope(capture.SimulatedScope):
    """It simulates until it is given `replies`, and then repeats its last trace."""

    replies: Iterator[bytes] | None = None

    def _feed(self, data: bytes) -> bytes:
        if self.replies is None:
            return super()._feed(data)
        if data[1] == ord("X"):
            self.adc.trig_count += self.trigger_samples
        return next(self.replies) if data[1] == ord("R") or data[1:3] == b"\1\1" else ACKNOWLEDGEMENT

    def capture(self, poll_done: bool = False) -> bool:
        if self.replies is None:
            failed = super().capture(poll_done)
            self.trigger_samples = self.adc.trig_count // self.adc.segments
            return failed
        self._codes = np.resize(self._codes, self.adc.samples * self.adc.segments)
        return False


def megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def ours(name: str, image: firmware.Image, count: int) -> tuple[list[float], list[float], int]:
    """Milliseconds a trace and peak memory, in the first and in the last quarter, and the samples."""
    options = {"plan": "fixed-vs-random", "n": count, "seed": 1}
    planned = capture.record(capture.Simulator(image), window="rounds:1", **options)
    scope, marks = CannedScope(capture.Simulator(image), name=name, seed=1), []
    outputs, zeros = planned.read().outputs, reply(bytes(16))

    def progress(done: int, total: int) -> None:
        if scope.replies is None:
            scope.replies = (frame for row in ready[done:] for frame in (row, zeros))
        marks.append((done, time.perf_counter(), megabytes()))

    ready = [reply(row.tobytes()) for row in outputs]
    with tempfile.TemporaryDirectory() as folder, capture.ChipWhisperer(image, scope=scope) as bench:
        samples = capture.record(bench, out=Path(folder, "set"), progress=progress, **options).samples
    quarter = len(marks) // 4
    spans = ((marks[0], marks[quarter]), (marks[-quarter], marks[-1]))
    return [1000 * (b[1] - a[1]) / (b[0] - a[0]) for a, b in spans], [b[2] for _, b in spans], samples


def theirs(name: str, image: firmware.Image, samples: int) -> float:
    scope = CannedScope(capture.Simulator(image), name=name)
    target = cw.target(scope, cw.targets.SimpleSerial2)
    scope.adc.samples, scope._codes = samples, np.zeros(samples, np.int16)
    scope.replies = repeat(reply(bytes(16)))
    key, texts, traces = bytearray(range(16)), [bytearray(range(16, 32))] * PEER_TRACES, []
    target.set_key(key)
    start = time.perf_counter()
    for text in texts:
        traces.append(cw.capture_trace(scope, target, text, key, as_int=True))
    return 1000 * (time.perf_counter() - start) / PEER_TRACES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=40_000, help="traces in each capture")
    count = parser.parse_args().n
    print("Scope  Samples  ms a trace, first and last quarter  MB, likewise  Peer's ms  Times the peer's")
    for name, platform in (("Lite", "CWLITEARM"), ("Husky", "CWHUSKY")):
        image = firmware.build("gift128", variant="masked", platform=platform)
        (first, last), memory, samples = ours(name, image, count)
        peer = theirs(name, image, samples)
        print(
            f"{name:<6} {samples:>7,}  {first:>16.3f} {last:>17.3f}  {memory[0]:>5.0f} {memory[1]:>6.0f}  "
            f"{peer:>9.3f}  {(first + last) / 2 / peer:>16.1f}"
        )


if __name__ == "__main__":
    main()
