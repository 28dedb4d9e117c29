"""Second-order attacks, and how noise raises their cost."""

from itertools import combinations

import numpy as np

from ...core.ciphers import aes
from .base import Array, Function, call, compare, exercise, numbers, require, weights


def _shared(values: Array, shares: int, noise: float, random: np.random.Generator) -> Array:
    """The noisy weights of each value's shares, indexed [trace, share]."""
    parts = random.integers(0, 256, (len(values), shares))
    parts[:, 0] = values ^ np.bitwise_xor.reduce(parts[:, 1:], axis=1)
    return random.normal(weights(parts), noise)


@exercise("8.1")
def combine(answer: Function) -> str:
    a, b = np.random.default_rng(8).integers(250, 350, (2, 40)).astype(np.int16)
    compare(
        numbers(call(answer, a, b), 40),
        (a - a.mean()) * (b - b.mean()),
        "Subtract each sample's mean over the traces, and multiply what is left.",
        (a * b, "The product overflows 16 bits, and is not centred."),
        (a * b.astype(float), "Centre them first. Otherwise each mean multiplies the other's noise."),
    )
    return "That is the centred product."


@exercise("8.2")
def recover_byte(answer: Function) -> str:
    random = np.random.default_rng(82)
    for places in list(combinations(range(6), 2))[::-7]:
        known, key = random.integers(0, 256, 3000, np.uint8), int(random.integers(1, 256))
        samples = random.normal(4, 1.5, (3000, 6))
        samples[:, places] = _shared(aes.SBOX[known ^ key], 2, 0.5, random)
        got = numbers(call(answer, samples + 100, known))
        require(
            got == key,
            f"With the shares at samples {places} it gives {got:g}, not {key}. "
            "Try every pair of samples, and rank by |r|: the product falls as the weight rises.",
        )
    return "It found three unseen keys, wherever the shares were."


@exercise("8.3")
def correlation(answer: Function) -> str:
    """The expected figure is measured, and not taken from the formula."""
    random = np.random.default_rng(83)
    values = random.integers(0, 256, 400_000)
    for snr, shares in ((1.0, 1), (4.0, 2), (0.5, 2), (4.0, 3)):
        product = (_shared(values, shares, (2 / snr) ** 0.5, random) - 4).prod(axis=1)
        measured, got = abs(np.corrcoef(product, weights(values))[0, 1]), numbers(call(answer, snr, shares))
        hint = "Noise shrinks r once for every share, and so does the masking for each but the first."
        if abs(got / measured**2 - 1) < 0.1:
            hint = "That is r squared."
        require(
            abs(got / measured - 1) < 0.05,
            f"For snr = {snr} and shares = {shares} it gives {got:.3f}, "
            f"but {measured:.3f} is measured. {hint}",
        )
    return "It agrees with 400,000 random draws, for one to three shares."
