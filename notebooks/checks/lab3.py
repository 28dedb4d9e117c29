"""CPA on GIFT and GIFT-COFB."""

from collections.abc import Mapping
from itertools import product

import numpy as np

from ... import analysis, capture, firmware
from ...core.ciphers import aes, gift
from .base import Array, Function, Wrong, call, compare, exercise, fresh, numbers, require


@exercise("3.1")
def predict(answer: Function) -> str:
    known = fresh().permutation(32).astype(np.uint8) % 16
    guesses, bits = np.arange(4), np.arange(4)

    def outputs(shift: int) -> Array:
        return np.asarray(gift.SBOX[known[:, None] ^ guesses << shift][..., None] >> bits & 1)

    compare(
        numbers(call(answer, known), 32, 4, 4),
        outputs(1),
        "Entry [trace, guess, bit] is that bit of the S-box's output, where bit 0 is the lowest.",
        (outputs(0), "That is GIFT-64. GIFT-128 adds its key to bits 1 and 2 of a cell."),
        (np.flip(outputs(1), -1), "The bits are reversed: bit 0 is the lowest."),
    )
    return "It predicts each bit under each guess."


@exercise("3.2")
def ties(answer: Function) -> str:
    """A difference ties where its autocorrelation is 1 or -1."""
    unseen = [(fresh().permutation(8).astype(np.uint8), range(1, 8)) for _ in range(4)]
    tables = ((gift.SBOX, range(1, 16)), (aes.SBOX, range(1, 9)), *unseen)
    for (table, differences), bit in product(tables, range(4)):
        signs, x = 1 - 2 * (table.astype(int) >> bit & 1), np.arange(len(table))
        agreement = {d: signs @ signs[x ^ d] / len(table) for d in differences}
        right = [d for d in differences if abs(agreement[d]) == 1]
        found = call(answer, table, bit, differences)
        require(isinstance(found, list | tuple | set | np.ndarray), "Return a list of differences.")
        got = sorted(map(int, numbers(list(found), len(found))))
        hint = "A difference ties if it changes the bit for no input, or for every input."
        if got == [d for d in right if agreement[d] == 1]:
            hint = "A prediction that is always the opposite has the same |r|, so it ties too."
        require(got == right, f"For bit {bit} of an S-box of {len(table)} entries it gives {got}. {hint}")
    return "It finds GIFT's ties, and none in AES."


@exercise("3.3")
def score(answer: Function) -> str:
    r = fresh().uniform(-0.1, 0.1, (4, 4, 30))
    r[1, :, 5:9] += np.diag([0.5, -0.4, 0.3, -0.3])
    compare(
        numbers(call(answer, r), 4),
        (r**2).max(axis=2).sum(axis=1),
        "For each guess and bit, take the largest r² of any sample. Then add up the four bits.",
        (np.abs(r).max(axis=(1, 2)), "That is the usual ranking, which listens to one bit alone."),
        (
            (r**2).sum(axis=1).max(axis=1),
            "Each bit leaks at a time of its own: find its peak before you add.",
        ),
        ((r.max(axis=2) ** 2).sum(axis=1), "Square first, or a bit that leaks with a negative sign is lost."),
    )
    return "Every bit now has a vote."


@exercise("3.4")
def settings(answer: object) -> str:
    if not isinstance(answer, Mapping) or set(answer) != {"vary", "window"}:
        raise Wrong('Give a dictionary with the keys "vary" and "window".')
    bench = capture.Simulator(firmware.build("gift-cofb"))
    traces = capture.record(bench, n=2000, vary=str(answer["vary"]), window=str(answer["window"]))
    require(
        traces.meta["operation"]["vary"] == "nonce",
        "That is only ever XORed with a secret state. What does the first cipher call encrypt?",
    )
    rounds = {number for _, number in traces.round_starts() if number}
    require(
        len(rounds) <= 2,
        f"That records {len(rounds)} rounds. Two are enough, since each adds 64 bits of key.",
    )
    hint = "Two rounds of S-boxes must see a key, and round 1's see no key. Which are the first that do?"
    require(rounds == {2, 3} and analysis.cpa(traces).recovered, hint)
    return "CPA found an unseen key in 2,000 such traces."
