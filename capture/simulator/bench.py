"""The simulated bench: a board model that speaks SimpleSerial, and the engine that makes its traces."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...core.errors import MasklabError
from ...core.formats.model_file import load_model
from ...core.leakage.model import DEFAULT_MODEL, MAX_NOISE, LeakageModel
from ...core.parsing import choose
from ...core.traces.source import TraceSource
from ...firmware import Image
from ..bench import Bench
from ..inputs.schedule import Schedule
from .chip_traces import ChipTraces
from .device import SimulatedDevice
from .harness_traces import HarnessTraces
from .serial_traces import SerialTraces


class Simulator(Bench):
    """A bench that needs no hardware: it runs the firmware on a model of the board, and models its power.

    A trace has one sample for each cycle. That sample is the sum, over the model's effects, of the effect's
    weight times the Hamming weight or Hamming distance that it exposes, plus Gaussian noise. A fitted model
    gives the samples, the filter and the stalls of its chip instead.

    An `aarch64` image is only emulated: it can be run and checked for constant time, and gives no traces.

    Args:
        image: The result of `firmware.build`.
        model: The leakage model: `value`, `overwrite`, `pipeline` or `strict`, the fitted `stm32f3` or
            `sam4s`, a `.json` file, or a `LeakageModel`.
        noise: The standard deviation of the noise, in ADC codes, from 0 to 2000. By default it is the
            model's, which is 32 unless that is fitted.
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
        model: str | os.PathLike[str] | LeakageModel = DEFAULT_MODEL,
        noise: float | None = None,
        rules: str | None = None,
    ) -> None:
        super().__init__(image)
        chosen = load_model(model)
        noise = chosen.noise if noise is None else noise
        if not (math.isfinite(noise) and 0 <= noise <= MAX_NOISE):
            raise MasklabError(f"the noise must be from 0 to {MAX_NOISE} ADC codes, not {noise}")
        if rules or not image.platform.is_aarch64:
            processor = image.platform.processor
            chosen = chosen.on(processor)
            if not chosen.effects:
                raise MasklabError(
                    f"the {processor.title} has none of the effects of the model {chosen.name}"
                )
            what = f"set of operand rules for the {processor.title}"
            rules = choose(rules or chosen.rules or processor.default_rules, processor.rules, what)
        self.device: SimulatedDevice = SimulatedDevice(
            image, replace(chosen, rules=rules, noise=float(noise))
        )

    @property
    def model(self) -> str:
        """The name of the leakage model."""
        return self.device.model.name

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
        kind = SerialTraces if self.image.external else HarnessTraces
        traces = kind(self.device, schedule, count, check_all)
        return ChipTraces(traces, self.device.model) if self.device.model.response else traces
