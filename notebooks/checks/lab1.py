"""Power traces, and CPA on table AES."""

import numpy as np

from ... import capture, firmware
from ...core.ciphers import aes
from .base import Function, call, compare, exercise, fresh, numbers, pearson, require, weights


@exercise("1.1")
def weight(answer: Function) -> str:
    values = fresh().permutation(256).astype(np.uint8).reshape(32, 8)
    compare(
        numbers(call(answer, values), 32, 8),
        weights(values),
        "Count the ones in each byte: 0x53 is 01010011, so its weight is 4.",
        (weights(values & 127), "The top bit is not counted. A byte has bits 0 to 7."),
        (8 - weights(values), "That counts the zeros."),
    )
    return "It gives the weight of all 256 bytes."


@exercise("1.2")
def predict(answer: Function) -> str:
    known, guesses = fresh().integers(0, 256, 50, np.uint8), np.arange(256)
    inputs = known[:, None] ^ guesses
    compare(
        numbers(call(answer, known), 50, 256),
        weights(aes.SBOX[inputs]),
        "Row i, column g is the weight of the S-box's output when the plaintext is known[i] and the key g.",
        (weights(inputs), "That is the S-box's input, whose weight hardly changes with one wrong key bit."),
        (weights(aes.SBOX[known][:, None] ^ guesses), "AES adds the key before the S-box, not after it."),
        (aes.SBOX[inputs], "Those are the values. The power follows their weights."),
    )
    return "It predicts all 256 guesses."


@exercise("1.3")
def correlate(answer: Function) -> str:
    random = fresh()
    predictions = random.binomial(8, 0.5, (200, 5))
    samples = (random.normal(900, 40, (200, 7)) + 30 * predictions[:, :1]).astype(np.int16)
    right, raw = pearson(predictions, samples), samples.astype(float)
    compare(
        numbers(call(answer, predictions, samples), 5, 7),
        right,
        "Centre each column, then divide the dot product of two columns by both of their lengths.",
        (
            predictions.T @ raw / np.outer(np.linalg.norm(predictions, axis=0), np.linalg.norm(raw, axis=0)),
            "Subtract each column's mean first. Otherwise the traces' offset swamps everything.",
        ),
        (right * 200, "It is 200 times too large, and there were 200 traces."),
        (right * 200 / 199, "One factor divides by n and another by n - 1."),
        (np.abs(right), "Keep the sign here."),
    )
    return "It agrees with numpy.corrcoef."


@exercise("1.4")
def recover(answer: Function) -> str:
    bench = capture.Simulator(firmware.build("aes128", variant="table"))
    for polarity, hint in (
        (1, "For each byte, take the guess whose correlation has the highest peak at any sample."),
        (-1, "It fails once the probe is turned round, so that more power reads lower. Rank by |r|."),
    ):
        rows = capture.record(bench, n=2000, window="rounds:1-1").read()
        assert rows.keys is not None
        right = (numbers(call(answer, polarity * rows.traces, rows.inputs), 16) == rows.keys[0]).sum()
        require(right == 16, f"{right} of 16 bytes are right. {hint}")
    return "It found two unseen keys, with the probe either way round."
