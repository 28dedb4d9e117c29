"""The simulated bench: a board model that speaks SimpleSerial, and the engine that makes its traces."""

import math
from collections.abc import Mapping
from typing import Any

from ...core.errors import MasklabError
from ...core.leakage import DEFAULT_MODEL, DEFAULT_NOISE, MODELS
from ...core.parsing import choose
from ...core.traces.source import TraceSource
from ...firmware import Image
from ..bench import Bench
from ..inputs.schedule import Schedule
from .device import SimulatedDevice
from .harness_traces import HarnessTraces
from .serial_traces import SerialTraces

#: In ADC codes. Samples have 16 bits, and must hold the noise as well as the signal.
MAX_NOISE = 2000


class Simulator(Bench):
    """A bench that needs no hardware: it runs the firmware on a model of the board, and models its power.

    A trace has one sample for each cycle. That sample is the sum, over the model's effects, of the effect's
    weight times the Hamming weight or Hamming distance that it exposes, plus Gaussian noise.

    An `aarch64` image is only emulated: it can be run and checked for constant time, and gives no traces.

    Args:
        image: The result of `firmware.build`.
        model: The leakage model: `value`, `overwrite`, `pipeline` or `strict`.
        noise: The standard deviation of the noise, in ADC codes, from 0 to 2000.
        rules: Picks a side where the sources disagree on what an instruction puts on the operand latches.
            `masklab list` shows each processor's rules and its default.

    Raises:
        MasklabError: If the model or the rules are unknown, or the noise is out of range.

    >>> from masklab import firmware
    >>> with Simulator(firmware.build("gift64")) as bench:
    ...     bench.run(key=bytes(16), input=bytes(8)).output.hex()
    'f62bc3ef34f775ac'
    """

    def __init__(
        self,
        image: Image,
        *,
        model: str = DEFAULT_MODEL,
        noise: float = DEFAULT_NOISE,
        rules: str | None = None,
    ) -> None:
        super().__init__(image)
        if not (math.isfinite(noise) and 0 <= noise <= MAX_NOISE):
            raise MasklabError(f"the noise must be from 0 to {MAX_NOISE} ADC codes, not {noise}")
        model = choose(model, MODELS, "leakage model")
        if rules or not image.platform.is_aarch64:
            processor = image.platform.processor
            what = f"set of operand rules for the {processor.title}"
            rules = choose(rules or processor.default_rules, processor.rules, what)
        self.device: SimulatedDevice = SimulatedDevice(image, model, rules or "", float(noise))

    @property
    def model(self) -> str:
        """The name of the leakage model."""
        return self.device.model

    @property
    def rules(self) -> str:
        """The name of the operand rules. It is empty on `aarch64`."""
        return self.device.rules

    @property
    def noise(self) -> float:
        """The standard deviation of the noise, in ADC codes."""
        return self.device.noise

    def close(self) -> None:
        """There is nothing to release, so lazy traces stay readable afterwards."""

    def __repr__(self) -> str:
        if self.image.platform.is_aarch64:
            return f"<emulated {self.image.platform.name} running {self.image.title}>"
        return f"<simulated {self.image.platform.name} running {self.image.title}, model {self.model}>"

    def trace_source(
        self, schedule: Schedule, count: int, check_all: bool, earlier: Mapping[str, Any] | None = None
    ) -> TraceSource:
        self.image.platform.require_model()
        if self.image.external:
            return SerialTraces(self.device, schedule, count, check_all)
        return HarnessTraces(self.device, schedule, count, check_all)
