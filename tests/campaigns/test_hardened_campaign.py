"""Every hardened build, both ways and under each operand rule: `make proofs` and `make campaign-hardened`."""

import os

import pytest
from helpers import HARDENED

from masklab import analysis, capture, firmware, masking
from masklab.core.isa.cortex_m import ARMV7M

pytestmark = [
    pytest.mark.hardened,
    pytest.mark.parametrize("entry", HARDENED),
    pytest.mark.parametrize("decrypt", [False, True], ids=["encrypt", "decrypt"]),
]


def bench(entry, rules, optimize="speed"):
    image = firmware.build(entry.cipher, variant=entry.variant, optimize=optimize)
    return capture.Simulator(image, model=entry.passes[-1], rules=rules)


@pytest.mark.parametrize("optimize", ["speed", "size"])
def test_verify(entry, decrypt, optimize):
    window = "cipher" if decrypt else "all"  # the key schedule is the same both ways
    execution = capture.single_step(
        bench(entry, None, optimize), window=window, decrypt=decrypt, all_rules=True
    )
    assert masking.verify(execution).verdict == "proved"


@pytest.mark.parametrize("rules", ARMV7M.rules)
def test_tvla(entry, decrypt, rules):
    """Three fixed inputs, and then a fixed key."""
    count = os.environ.get("MASKLAB_TRACES", "10M")
    sources = capture.campaign(bench(entry, rules), n=count, window="all", decrypt=decrypt, seed=1)[:4]
    result = analysis.tvla(sources)
    print(f"\n{result.title} {rules} {decrypt=}: max |t| {result.max_t:.2f} of {result.tests:,} tests.")
    print(result.summary)
    assert [run.plan for run in result.runs] == ["fixed-vs-random"] * 3 + ["fixed-vs-random-key"]
    assert (result.leak, result.control) == (False, True)
