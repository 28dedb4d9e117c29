"""Calls that go straight to the harness."""

import numpy as np

from masklab import capture, firmware
from masklab.capture.inputs.calls import Calls, Operation
from masklab.capture.simpleserial.client import HarnessClient


class Session:
    """Many calls on one board. Unlike Simulator.run, it never consults the reference cipher."""

    def __init__(self, cipher, variant, compiler, **options):
        self.image = firmware.build(cipher, variant=variant, compiler=compiler, **options)
        self.target = HarnessClient(capture.Simulator(self.image).device.boot(), self.image.layout)
        self.random = np.random.PCG64(1)

    def call(self, decrypt, **data):
        """The output buffer, even after a rejection, and the verdict."""
        layout = self.image.layout
        lengths = (len(data["ad"]), len(data["input"]) - 16 * decrypt) if layout.tag else ()
        operation = Operation(self.image.window, decrypt, False, *lengths)
        values = {name: np.frombuffer(value, np.uint8)[None] for name, value in data.items()}
        self.target.send(Calls.split_into_shares(values, layout, self.random))
        accepted = self.target.execute(operation)
        return self.target.receive(operation.output_bytes(layout)), accepted

    def check_block(self, *hex_values):
        key, plain, sealed = map(bytes.fromhex, hex_values)
        assert self.call(False, key=key, input=plain) == (sealed, True)
        assert self.call(True, key=key, input=sealed) == (plain, True)
