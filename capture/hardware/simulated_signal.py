"""What reaches a `SimulatedScope`'s input: the leakage model's current at each sample, and its noise."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.leakage.response import Response
from ..engine.runner import EngineRunner
from ..simulator.device import SimulatedDevice
from ..simulator.traces import MAX_CYCLES

#: Each cycle's current dies away over its samples.
_DECAY = 0.5
#: An effect can show so many cycles before its instruction runs.
_EARLY_CYCLES = 4


class Sampling(NamedTuple):
    """The samples that a record keeps, counted from the trigger's rising edge, and how many a cycle has."""

    samples: Array
    per_cycle: int

    @property
    def cycles(self) -> int:
        """How many cycles from that edge can show in the record."""
        return min(int(self.samples.max(initial=0)) // self.per_cycle + 1, MAX_CYCLES) + _EARLY_CYCLES


def signal(device: SimulatedDevice, runner: EngineRunner, sampling: Sampling) -> tuple[Array, int]:
    """Run the loaded call. Returns the samples without noise, in the model's codes, and the call's cycles."""
    runner.use_timing(device.timing)
    if response := device.model.response:
        return _fitted_signal(device, runner, sampling, response)
    sums, lengths = runner.record(device.effects, sampling.cycles)
    cycle, phase = np.divmod(sampling.samples, sampling.per_cycle)
    return _picked(sums[:, 0], cycle) * _DECAY**phase, int(lengths[0])


def _fitted_signal(
    device: SimulatedDevice, runner: EngineRunner, sampling: Sampling, response: Response
) -> tuple[Array, int]:
    effects, rate = device.effects, response.samples_per_cycle
    counts, lengths = runner.record(effects, sampling.cycles, by_effect=True)
    counts = counts[:, :1].reshape(-1, len(effects), 1)
    trace = response.trace(
        counts, effects, rate * np.arange(len(counts)) + response.delay, rate * len(counts)
    )
    # A scope that samples faster than the model sees each of the model's samples die away.
    own, phase = np.divmod(sampling.samples * rate, sampling.per_cycle)
    return _picked(trace[:, 0], own) * _DECAY ** (phase / rate), int(lengths[0])


def _picked(values: Array, places: Array) -> Array:
    """The values at these places, and 0 for a place outside them."""
    return np.where((places >= 0) & (places < len(values)), values.take(places, mode="clip"), 0)


def noise(device: SimulatedDevice, random: np.random.Generator, samples: int) -> Array:
    if response := device.model.response:
        return response.noise(random, samples, device.noise)
    return device.noise * random.standard_normal(samples)
