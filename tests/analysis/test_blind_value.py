"""Stored traces whose one fixed input gives an unmasked value its mean Hamming weight."""

import numpy as np
import pytest
from helpers import random_rows, weight

from masklab import analysis
from masklab.core import open_traces
from masklab.core.ciphers.aes import SBOX

COUNT, SAMPLE = 6000, 17
GROUPS = np.random.default_rng(1).integers(0, 2, COUNT)
MASKS = random_rows(2, COUNT, 16)
#: Each byte has four bits set, and so has its S-box's output.
BLIND = next(byte for byte in range(256) if byte.bit_count() == 4 == int(SBOX[byte]).bit_count())
DATA = np.where(GROUPS[:, None], random_rows(3, COUNT, 16), BLIND).astype(np.uint8)


def tvla(leakage, **columns):
    traces = np.random.default_rng(4).normal(0, 1, (COUNT, 40))
    traces[:, SAMPLE] += leakage
    return analysis.tvla(open_traces(traces, groups=GROUPS, **columns))


@pytest.mark.parametrize(("column", "word"), [("inputs", "input"), ("keys", "key"), ("outputs", "output")])
@pytest.mark.parametrize("value", [DATA[:, 5:6], np.asarray(SBOX)[DATA[:, 5:6]], DATA[:, 4:8]])
def test_an_unmasked_value_is_found_in_the_random_class(value, column, word):
    result = tvla(weight(value).sum(axis=1), **{column: DATA})
    assert result.leak and [finding.sample for finding in result.findings] == [SAMPLE]
    assert f"of the {word}" in result.findings[0].description and result.flagged[SAMPLE]


def test_two_shares_in_one_sample_are_no_leak_at_first_order():
    data = np.where(GROUPS[:, None], DATA, 0xFF).astype(np.uint8)  # its shares' weights always sum to 8
    leakage = weight(data[:, 5] ^ MASKS[:, 5]) + weight(MASKS[:, 5])
    assert leakage[GROUPS == 0].var() == 0
    assert tvla(leakage, inputs=data).leak is False
    assert tvla(leakage, inputs=data, outputs=MASKS).leak is False


def test_a_stored_mask_is_not_taken_for_data():
    data = np.where(GROUPS[:, None], DATA, 0xFF).astype(np.uint8)
    leakage = weight(data[:, 5] ^ MASKS[:, 5]) + weight(MASKS[:, 5]) + weight(MASKS[:, 6])
    assert tvla(leakage, inputs=np.hstack([data, MASKS])).leak is False
