"""The Nano's hardened builds under the Cortex-M0's rules: `make proofs` and `make campaign-nano`."""

import os

import pytest
from helpers import HARDENED

from masklab import analysis, capture, firmware, masking

FITTING = [entry for entry in HARDENED if entry.values[0].cipher != "aes256"]
both_ways = pytest.mark.parametrize("decrypt", [False, True], ids=["encrypt", "decrypt"])


def bench(entry):
    image = firmware.build(entry.cipher, variant=entry.variant, platform="CWNANO")
    return capture.Simulator(image, model=entry.passes[-1])


@pytest.mark.hardened
@pytest.mark.parametrize("entry", FITTING)
@both_ways
def test_verify(entry, decrypt):
    window = "cipher" if decrypt else "all"  # the key schedule is the same both ways
    execution = capture.single_step(bench(entry), window=window, decrypt=decrypt, all_rules=True)
    assert masking.verify(execution).verdict == "proved"


@pytest.mark.nano
@pytest.mark.parametrize("entry", [entry for entry in FITTING if entry.values[0].variant == "masked"])
@both_ways
def test_clean_at_a_million_traces(entry, decrypt):
    """Encryption has three fixed inputs and a fixed key, and decryption one fixed input."""
    count, window = os.environ.get("MASKLAB_TRACES", "1M"), "cipher" if decrypt else "all"
    sources = capture.campaign(bench(entry), n=count, window=window, decrypt=decrypt, seed=1)
    result = analysis.tvla(sources[: 1 if decrypt else 4])
    print(f"\n{result.title} {decrypt=}: max |t| {result.max_t:.2f} of {result.tests:,} tests.")
    print(result.summary)
    assert (result.leak, result.control) == (False, True)
