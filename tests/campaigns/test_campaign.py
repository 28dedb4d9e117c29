"""The long runs behind the manual's figures. `make campaign` prints them."""

from collections import Counter

import pytest
from helpers import MASKED, UNMASKED, builds

from masklab import analysis, capture, firmware

pytestmark = pytest.mark.campaign
MASKED_C = [entry for entry in MASKED if entry.values[0].variant == "masked-c"]


def bench(entry, compiler, **options):
    return capture.Simulator(
        firmware.build(entry.cipher, variant=entry.variant, compiler=compiler), **options
    )


@pytest.mark.parametrize("decrypt", [False, True], ids=["encrypt", "decrypt"])
@pytest.mark.parametrize("entry", MASKED_C)
def test_masked_c_is_clean_under_value(entry, compiler, decrypt):
    window = "cipher" if decrypt else "all"  # the key schedule is the same both ways
    simulator = bench(entry, compiler, model="value")
    sources = capture.campaign(simulator, n="1M", window=window, decrypt=decrypt, seed=1)
    result = analysis.tvla(sources)
    print(
        f"\n{result.title} {compiler} {decrypt=}: max |t| {result.max_t:.2f} of {result.tests:,} tests. "
        f"{result.summary}"
    )
    assert (result.leak, result.control) == (False, True)


@pytest.mark.parametrize("entry", MASKED_C)
def test_what_pipeline_finds_in_masked_c(entry, compiler):
    result = analysis.tvla(capture.campaign(bench(entry, compiler), n="10k", seed=1))
    effects = Counter(effect for finding in result.findings for effect in finding.effects)
    attack = analysis.cpa(capture.record(bench(entry, compiler), n="5k", window="rounds:1-5", seed=1))
    print(f"\n{result.title} {compiler}: {len(result.findings)} instructions, max |t| {result.max_t:.0f}")
    print(f"  key from 5,000 traces: {attack.confirmed}; {dict(effects.most_common())}")
    assert result.leak and "value" not in effects


@builds(UNMASKED)
def test_cpa_finds_twenty_keys_of_twenty(entry, compiler):
    simulator = bench(entry, compiler)
    sources = [capture.record(simulator, n=1000, seed=seed) for seed in range(100, 120)]
    found = sum(analysis.cpa(source).key == source.read(0, 1).keys.tobytes() for source in sources)
    print(f"\n{entry.cipher} {entry.variant} {compiler}: {found} of 20 keys from 1,000 traces")
    assert found == 20
