"""From one trace to a difference of means."""

import numpy as np

from ...core.ciphers import aes
from .base import Array, Function, call, compare, exercise, fresh, numbers, require, weights


def _noisy(random: np.random.Generator) -> Array:
    return random.normal(900, 40, (random.integers(60, 100), random.integers(5, 12))).astype(np.int16)


@exercise("0.1")
def mean_trace(answer: Function) -> str:
    samples = _noisy(fresh())
    result = call(answer, samples)
    require(
        getattr(result, "shape", ()) != (len(samples),),
        "That is one mean for each trace. Average along the other axis.",
    )
    right = samples.mean(axis=0)
    compare(  # as differences, since the samples' offset would hide a small error
        (numbers(result, len(right)) - right) / 100,
        0,
        "For each sample, take the mean over all the traces. NumPy's `mean` takes an `axis`.",
        ((samples[0] - right) / 100, "That is the first trace alone."),
        (
            (samples.sum(axis=0).astype(np.int16) / len(samples) - right) / 100,
            "The samples are integers of 16 bits, so their sum overflows. Use NumPy's `mean`.",
        ),
    )
    return "It averages the traces, sample by sample."


@exercise("0.2")
def difference_of_means(answer: Function) -> str:
    samples = _noisy(random := fresh())
    bits = random.permutation(np.arange(len(samples)) % 3 == 0).astype(np.uint8)
    right = samples[bits == 1].mean(axis=0) - samples[bits == 0].mean(axis=0)
    compare(
        numbers(call(answer, samples, bits), len(right)),
        right,
        "`samples[bits == 1]` is one group. Take its mean trace, and subtract that of the other.",
        (-right, "The sign is reversed: take the group with the ones minus the group with the zeros."),
    )
    return "It subtracts the two groups' means."


@exercise("0.3")
def best_guess(answer: Function) -> str:
    random = fresh()
    for polarity in (1, -1, 1, -1):
        known, key = random.permutation(np.arange(4096) % 256).astype(np.uint8), int(random.integers(256))
        samples = random.normal(900, 2, (len(known), 8))
        samples[:, random.integers(8)] += polarity * weights(aes.SBOX[known ^ key])
        got = numbers(call(answer, samples, known))
        require(
            got == key,
            f"It gives {got:g}, and the key byte is {key}. Score each guess by the highest peak of its "
            "difference, whether that points up or down.",
        )
    return "It found four unseen key bytes."
