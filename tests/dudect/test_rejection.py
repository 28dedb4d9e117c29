"""Decisions on random words, in the timing check, the verifier and the coverage of a leakage test."""

import pytest
from described_code import X, build, tvla
from rejecting_code import SAMPLERS, TELLING, refresh

from masklab import capture, dudect, masking
from masklab.capture.inputs.calls import Operation
from masklab.capture.symbolic import long_calls
from masklab.firmware import Output, Public, Xor

QUICK = ("one at a time", "two in a word", "reduced", "chosen by the branch", "mask cancels")
#: Their paths are too many to judge. They never pass, but some builds give no two inputs.
UNSETTLED = ("many bits of a mask", "a share on the second try", "a share after three tries")
Y = Output("y", "uint32", 1, Xor(2))


def cases(samplers):
    return [
        pytest.param(
            name, platform, marks=() if name in QUICK and platform != "rv32" else pytest.mark.catalogue
        )
        for name in samplers
        for platform in (["CWLITEARM"] if name in UNSETTLED else ["CWLITEARM", "rv32"])
    ]


def timing(image):
    return dudect.check(capture.Simulator(image), seed=1)


def coverage(image):
    return capture.Simulator(image).device.coverage(Operation(image.window))


@pytest.mark.parametrize(("name", "platform"), cases(SAMPLERS))
def test_a_branch_on_a_discarded_word_is_no_leak(source, name, platform):
    image = refresh(source, SAMPLERS[name], platform=platform)
    result = timing(image)
    assert result.leak is False and "random words" in result.notes[0]
    covered = coverage(image)
    assert not covered.gaps and not covered.scenarios


@pytest.mark.parametrize(("name", "platform"), cases(TELLING))
def test_a_branch_that_tells_of_a_mask_or_a_share_is_one(source, name, platform):
    result = timing(refresh(source, TELLING[name], platform=platform))
    assert result.leak or (result.leak is None and name in UNSETTLED)


def test_only_the_guilty_branch_after_a_sampler_is_found(source):
    result = timing(refresh(source, SAMPLERS["one at a time"], after="\nif (KEEP(mask[2]) & 64) SLOW;"))
    assert [(finding.line, finding.depends_on) for finding in result.findings] == [(10, ("stream",))]


def masked_copy(source, retry):
    body = (
        f"uint32_t r = rng(); while (r == 77) {{ {retry} r = rng(); }} r = rng();"
        f" y[0] = x[0] ^ r; y[1] = x[1] ^ r;"
    )
    return build(source, "words y, words x", body, [Y, X])


@pytest.mark.parametrize(("retry", "passes"), [("", True), ("sink = x[0] ^ x[1];", False)])
def test_a_second_try_that_no_trace_shows_is_still_checked(source, retry, passes):
    image = masked_copy(source, retry)
    assert (
        masking.verify(capture.single_step(capture.Simulator(image, model="value"))).leak is False
    ) is passes
    if passes:
        assert tvla(image, n=400).leak is False


@pytest.mark.catalogue
def test_a_rare_second_try_that_computes_on_shares_leaves_a_test_open(source):
    assert tvla(masked_copy(source, "sink = x[0] ^ x[1];"), n=400).leak is None


def test_a_rare_word_that_drops_the_mask_leaves_a_test_open(source):
    body = (
        'uint32_t r = rng(); if (r == 77) { __asm__ volatile("nop"); r = 0; } y[0] = KEEP(x[0] ^ r) ^ x[1];'
    )
    assert tvla(build(source, "words y, words x", body, [Y, X]), n=400).leak is None


@pytest.mark.parametrize(
    ("extra", "has_one_path"),
    [
        ("", True),
        ("if (p == 999) sink = a;", False),
        ("sink = a & KEEP(-(uint32_t)(p == 999));", False),
        ("static uint32_t calls; sink = calls++;", False),
        ("uint32_t r = rng(); if (r == 77) sink = a;", False),
    ],
)
def test_a_call_too_long_to_survey_is_covered_only_if_it_has_one_path(
    source, monkeypatch, extra, has_one_path
):
    monkeypatch.setattr(long_calls, "_LONGEST_SURVEYED", 120_000)
    body = f"uint32_t a = x[0]; for (int i = 0; i < 100000; i++) a = KEEP(a * 5 + p); {extra} sink = a;"
    image = build(source, "words x, uint32_t p", body, [X, Public("p", "uint32")])
    assert bool(coverage(image).gaps) is not has_one_path
