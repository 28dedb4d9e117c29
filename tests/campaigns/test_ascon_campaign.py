"""Masked Ascon at a million traces a run, and a second-order attack on it: `make campaign`."""

import pytest

from masklab import analysis, capture, firmware

pytestmark = pytest.mark.campaign
KEYED_PARTS = "function:X_set_key,initialise,finalise,check_tag,X_wipe".replace("X", "ascon_aead128_masked")


def bench(variant, protection="full", platform="CWLITEARM"):
    settings = {"protection": protection}
    image = firmware.build("ascon-aead128", variant=variant, settings=settings, platform=platform)
    return capture.Simulator(image, model="strict" if variant == "masked-strict" else "pipeline")


@pytest.mark.parametrize("decrypt", [False, True], ids=["encrypt", "decrypt"])
@pytest.mark.parametrize(
    ("variant", "protection", "platform"),
    [
        ("masked", "full", "CWLITEARM"),
        ("masked", "levelled", "CWLITEARM"),
        ("masked-strict", "full", "CWLITEARM"),
        ("masked", "full", "CW308_FE310"),
        ("masked", "full", "CWNANO"),
    ],
)
def test_clean_at_a_million_traces(variant, protection, platform, decrypt):
    window = KEYED_PARTS if protection == "levelled" else "all"
    simulator = bench(variant, protection, platform)
    result = analysis.tvla(capture.campaign(simulator, n="1M", window=window, decrypt=decrypt, seed=1))
    print(f"\n{variant} {protection} {platform} {decrypt=}: max |t| {result.max_t:.2f}. {result.summary}")
    assert (result.leak, result.control) == (False, True)


def test_second_order_cpa_finds_the_key():
    traces = capture.record(bench("masked"), n=100_000, window="rounds:1-2", seed=1)
    assert analysis.cpa(traces, order=2).confirmed is True
