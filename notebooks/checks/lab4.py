"""TVLA: thresholds, false alarms, and what a pass is worth."""

import numpy as np
from scipy import stats

from ... import analysis, capture, firmware
from ..material import sample
from .base import Function, Wrong, call, compare, exercise, fresh, numbers, require

_KEY = "2b7e1516"


@exercise("4.1")
def welch(answer: Function) -> str:
    random = fresh()
    a, b = random.normal(5, 1, (12, 6)), random.normal(4, 3, (40, 6))
    right, difference = stats.ttest_ind(a, b, equal_var=False).statistic, a.mean(axis=0) - b.mean(axis=0)
    compare(
        numbers(call(answer, a, b), 6),
        right,
        "Divide the difference of the means by the square root of the sum of variance / count.",
        (stats.ttest_ind(a, b).statistic, "That pools the variances. The classes' variances may differ."),
        (difference / np.sqrt(a.var(axis=0) / 12 + b.var(axis=0) / 40), "Variances are over n - 1: ddof=1."),
        (-right, "The sign is reversed: take the first class minus the second."),
    )
    return "It agrees with SciPy, on classes of unequal size and variance."


@exercise("4.2")
def threshold(answer: Function) -> str:
    for tests, alpha in (
        (1000, 0.01),
        (1, 0.05),
        (10**6, 1e-5),
        (int(10 ** fresh().uniform(1, 7)), 10 ** -fresh().uniform(2, 5)),
    ):
        got = numbers(call(answer, tests, alpha))
        chance = -np.expm1(tests * np.log1p(-min(2 * stats.norm.sf(got), 1 - 1e-15))) / alpha
        hint = "Share alpha out among the tests."
        if 1.9 < chance < 2.1:
            hint = "An alarm needs only |t| to be large, so both tails count."
        require(
            0.95 < chance < 1.05,
            f"At {got:.2f}, {tests:,} tests raise an alarm with chance {chance * alpha:.2g}, "
            f"not {alpha:.2g}. {hint}",
        )
    return "It holds the chance of any false alarm at alpha."


@exercise("4.3")
def confirmed(answer: Function) -> str:
    level = (random := fresh()).uniform(2, 8)
    first, second = level * random.choice([-1.6, -1.1, -0.9, 0.1, 0.9, 1.1, 1.6], (2, 400))
    both = (abs(first) > level) & (abs(second) > level)
    compare(
        numbers(call(answer, first, second, level), 400),
        both & (first * second > 0),
        "A sample is confirmed if both halves pass the level there, in the same direction.",
        (both, "A real difference has the same sign in both halves."),
        (both & (first > 0) & (second > 0), "A leak may be negative in both halves too."),
    )
    return "It asks for the same sample and the same sign."


@exercise("4.4")
def traces_needed(answer: Function) -> str:
    for d, t in ((0.1, 4.5), *fresh().uniform((0.01, 3), (0.3, 9), (3, 2)).round(3).tolist()):
        half = float(numbers(call(answer, d, t))) / 2
        reached = stats.ttest_ind_from_stats(d, 1, max(half, 2), 0, 1, max(half, 2)).statistic
        hint = "Put a difference of d and two variances of 1 into Welch's formula, and solve it for n."
        if abs(reached * 2**0.5 / t - 1) < 0.01:
            hint = "That is the size of one class. Count both."
        require(abs(reached / t - 1) < 0.01, f"With d = {d}, that gives t = {reached:.2f}, not {t}. {hint}")
    return "Half the effect takes four times the traces."


@exercise("4.5")
def blind(answer: object) -> str:
    if not isinstance(answer, bytes) or len(answer) != 4:
        raise Wrong('Give four bytes, such as bytes.fromhex("00112233").')
    image = firmware.build(sample("add_key.c"), input_bytes=4, key_bytes=4, output_bytes=4)
    bench = capture.Simulator(image, model="value")
    traces = capture.record(bench, plan="fixed-vs-random", n=20_000, key=_KEY, fixed=answer)
    # The first run has the student's input. masklab follows it up with inputs of its own.
    result = analysis.tvla(traces)
    max_t = result.runs[0].max_t
    if max_t > result.threshold:
        word = int.from_bytes(answer, "big")
        raise Wrong(
            f"The test sees it, with |t| = {max_t:.0f}. Your input has weight {word.bit_count()}, "
            f"and its XOR with the key {(word ^ int(_KEY, 16)).bit_count()}. "
            "What is the mean weight of a random word?"
        )
    return "Unprotected code has just passed one fixed-against-random test on 20,000 traces."
