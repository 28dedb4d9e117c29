"""Second-order attacks, and how noise raises their cost."""

from itertools import combinations

import numpy as np

from ...core.ciphers import aes
from .base import Array, Function, call, compare, exercise, fresh, numbers, require, weights


def noisy_shares(values: Array, shares: int, noise: float, random: np.random.Generator) -> Array:
    """The noisy weights of each value's shares, indexed [trace, share]."""
    parts = random.integers(0, 256, (len(values), shares))
    parts[:, 0] = values ^ np.bitwise_xor.reduce(parts[:, 1:], axis=1)
    return random.normal(weights(parts), noise)


def attack_correlation(snr: float, shares: int) -> float:
    """That of the centred product with a byte's weight (Prouff, Rivain and Bévan, 2009)."""
    return float((snr / (1 + snr)) ** (shares / 2) * 8 ** ((1 - shares) / 2))


@exercise("8.1")
def combine(answer: Function) -> str:
    a, b = fresh().integers(250, 350, (2, 40)).astype(np.int16)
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
    random = fresh()
    for places in ((4, 5), (0, 5), (0, 1), *random.permutation(list(combinations(range(6), 2)))[:2].tolist()):
        known, key = random.integers(0, 256, 3000, np.uint8), int(random.integers(256))
        samples = random.normal(4, 1.5, (3000, 6))
        samples[:, places] = noisy_shares(aes.SBOX[known ^ key], 2, 0.5, random)
        got = numbers(call(answer, samples + 100, known))
        require(
            got == key,
            f"With the shares at samples {tuple(places)} it gives {got:g}, not {key}. "
            "Try every pair of samples, and rank by |r|: the product falls as the weight rises.",
        )
    return "It found five unseen keys, wherever the shares were."


@exercise("8.3")
def correlation(answer: Function) -> str:
    for shares in (1, 2, 2, 3, 4):
        snr = round(fresh().uniform(0.3, 5), 2)
        right, got = attack_correlation(snr, shares), numbers(call(answer, snr, shares))
        hint = "Noise shrinks r once for every share, and so does the masking for each but the first."
        if abs(got / right**2 - 1) < 0.01:
            hint = "That is r squared."
        require(
            abs(got / right - 1) < 0.01,
            f"For snr = {snr} and shares = {shares} it gives {got:.3f}, not {right:.3f}. {hint}",
        )
    return "It is right for one to four shares."
