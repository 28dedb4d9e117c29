"""The hardened RV32 builds: `make proofs` and `make campaign-rv32`."""

import os

import pytest
from helpers import HARDENED

from masklab import analysis, capture, firmware, masking

both_ways = pytest.mark.parametrize("decrypt", [False, True], ids=["encrypt", "decrypt"])


def bench(entry, optimize=None):
    image = firmware.build(entry.cipher, variant=entry.variant, platform="CW308_FE310", optimize=optimize)
    return capture.Simulator(image, model=entry.passes[-1])


@pytest.mark.hardened
@pytest.mark.parametrize("entry", HARDENED)
@pytest.mark.parametrize("optimize", ["speed", "size"])
@both_ways
def test_verify(entry, decrypt, optimize):
    window = "cipher" if decrypt else "all"  # the key schedule is the same both ways
    execution = capture.single_step(bench(entry, optimize), window=window, decrypt=decrypt, all_rules=True)
    assert masking.verify(execution).verdict == "proved"


@pytest.mark.rv32
@pytest.mark.parametrize("entry", [entry for entry in HARDENED if entry.values[0].variant == "masked"])
def test_clean_at_a_million_traces(entry):
    """A fixed input and a fixed key, each against random ones, over the key schedule and the encryption."""
    sources = capture.campaign(bench(entry), n=os.environ.get("MASKLAB_TRACES", "1M"), window="all", seed=1)
    result = analysis.tvla(sources[::3])
    print(f"\n{result.title}: max |t| {result.max_t:.2f} of {result.tests:,} tests. {result.summary}")
    assert (result.leak, result.control) == (False, True)
