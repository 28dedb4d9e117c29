"""Timing leaks in a tag check."""

from typing import Any

from ... import capture, firmware
from ..tag_oracle import TAG_BYTES, TagOracle
from .base import Array, Function, call, exercise, numbers, require
from .code import Task, require_constant_time, source


def _forges(answer: Function, hint: str, **settings: Any) -> str:
    for seed in (91, 92):
        ask = TagOracle(seed=seed, **settings)
        tag = numbers(call(answer, ask), TAG_BYTES).astype(int).tolist()
        require(TagOracle(seed=seed)(tag)[0], f"The device rejects your tag. {hint}")
    return f"It forged two unseen tags, the second in {ask.queries:,} queries."


def _doubled(low: Array, high: Array) -> list[Array]:
    return [low << 1 ^ (high >> 31) * 27, high << 1 | low >> 31]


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
    bench, tag = capture.Simulator(firmware.build(source(answer), **layout)), 0x0123456789ABCDEF
    changes = {
        **{1 << bit: "one bit is wrong" for bit in range(0, 64, 9)},
        0x0101: "two bytes are wrong in the same way. Do your differences cancel?",
        0x8080: "two top bits are wrong. Does a sum wrap round?",
    }

    def verdict(change: int) -> bytes | None:
        return bench.run(tag.to_bytes(8, "big"), (tag ^ change).to_bytes(8, "big")).output

    require(verdict(0) == b"\1", "The output must be 1 for the right tag.")
    for change, what in changes.items():
        require(verdict(change) == b"\0", f"The output must be 0 when {what.removesuffix('.')}")
    return require_constant_time(answer, layout, "Look at every byte, and decide by arithmetic.")


@exercise("9.4")
def doubling(answer: object) -> str:
    task = Task(_doubled, 2, 2, shares=1)
    task.bench(answer)
    return require_constant_time(answer, task.layout, "Turn the top bit into a word of zeros or of ones.")
