"""Timing leaks in a tag check."""

from itertools import combinations
from typing import Any

import numpy as np

from ... import capture, firmware
from ..tag_oracle import TAG_BYTES, TagOracle
from .base import Array, Function, call, exercise, fresh, numbers, require
from .code import Task, outputs_for, require_constant_time, source


def _forges(answer: Function, hint: str, **settings: Any) -> str:
    for seed in fresh().integers(1 << 62, size=2).tolist():
        ask = TagOracle(seed=seed, **settings)
        tag = numbers(call(answer, ask), TAG_BYTES).astype(int).tolist()
        require(TagOracle(seed=seed)(tag)[0], f"The device rejects your tag. {hint}")
        require(
            ask.queries > 2 * TAG_BYTES, "Learn the tag from the device's answers, and not from its insides."
        )
    return f"It forged two unseen tags, the second in {ask.queries:,} queries."


def _doubled(low: Array, high: Array) -> list[Array]:
    return [low << 1 ^ (high >> 31) * 27, high << 1 | low >> 31]


def _near_misses(tag: Array, random: np.random.Generator) -> dict[str, list[Array]]:
    """Wrong tags that a careless comparison takes for the right one, by what is wrong with them."""
    bits = np.packbits(np.eye(8 * TAG_BYTES, dtype=np.uint8), axis=1)
    places, pairs = np.eye(TAG_BYTES, dtype=np.uint8), list(combinations(range(TAG_BYTES), 2))
    amounts = (1, 128, int(random.integers(2, 128)))
    opposite = [tag.view(kind).copy() for kind in ("<u2", "<u4", ">u2", ">u4")]
    for words in opposite:
        words[:1] += 1
        words[-1:] -= 1
    return {
        "one bit is wrong": list(tag ^ bits),
        "two bits are wrong. Do your differences cancel?": [tag ^ a ^ b for a, b in combinations(bits, 2)],
        "one byte is too large and another too small. Does a sum of differences cancel?": [
            *(tag + amount * places[i] - amount * places[j] for i, j in pairs for amount in amounts),
            *(words.view(np.uint8) for words in opposite),
        ],
        "two bytes are wrong. Does a sum wrap round?": [
            *(tag ^ places[i] ^ 255 * places[j] for i, j in pairs),
            tag ^ np.array([1, 0, 0, 0, 255, 255, 255, 255], np.uint8),
        ],
        "many bytes are wrong": [~tag, *(tag ^ random.integers(1, 256, (32, TAG_BYTES), np.uint8))],
    }


@exercise("9.1")
def forge(answer: Function) -> str:
    hint = "Keep the slowest value of each byte. For the last byte, trust the verdict and not the time."
    return _forges(answer, hint, budget=256 * TAG_BYTES)


@exercise("9.2")
def forge_noisy(answer: Function) -> str:
    hint = "The slowest of 256 noisy times is mostly luck. Take the mean of many queries for each value."
    return _forges(answer, hint, jitter=10, budget=250_000)


@exercise("9.3")
def compare_tags(answer: object) -> str:
    layout: dict[str, Any] = {"input_bytes": TAG_BYTES, "key_bytes": TAG_BYTES, "output_bytes": 1}
    bench, random = capture.Simulator(firmware.build(source(answer), **layout)), fresh()
    tags = random.integers(0, 256, (16, TAG_BYTES), np.uint8)
    tags[-2:] = [[0], [255]]
    require((outputs_for(bench, tags, tags) == 1).all(), "The output must be 1 for the right tag.")
    for what, wrong in _near_misses(tags[0], random).items():
        verdicts = outputs_for(bench, np.tile(tags[0], (len(wrong), 1)), np.array(wrong))
        require(not verdicts.any(), f"The output must be 0 when {what}" + "." * what[-1].isalpha())
    # A comparison of strings would stop at the zero.
    tags[:, 0] = 0
    verdicts = outputs_for(bench, tags, tags ^ np.eye(TAG_BYTES, dtype=np.uint8)[-1])
    require(not verdicts.any(), "The output must be 0 when a byte after a zero is wrong.")
    return require_constant_time(answer, layout, "Look at every byte, and decide by arithmetic.")


@exercise("9.4")
def doubling(answer: object) -> str:
    task = Task(_doubled, 2, 2, shares=1)
    task.bench(answer)
    return require_constant_time(answer, task.layout, "Turn the top bit into a word of zeros or of ones.")
