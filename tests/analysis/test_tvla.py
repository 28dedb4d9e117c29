"""Verdicts, on made-up traces and on the catalogue."""

import json
from itertools import pairwise

import numpy as np
import pytest
from helpers import ENTRIES, MASKED, builds

from masklab import analysis, capture, firmware
from masklab.analysis.accumulators.base import half_of
from masklab.core import MasklabError, open_traces


def noise(n=4000, samples=50, seed=1):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, samples)), rng.integers(0, 2, n)


def judge(traces, groups, **options):
    return analysis.tvla(open_traces(traces, groups=groups), **options)


def test_clean_traces_say_what_would_have_shown():
    result = judge(*noise())
    assert (result.leak, result.findings, result.threshold, result.traces, result.samples) == (
        False,
        (),
        4.5,
        4000,
        50,
    )
    assert "nothing detected in 4,000 traces; effects above d = 0.29 would have shown" in result.summary
    assert "No positive control" in result.notes[-1]


def test_an_effect_of_the_stated_size_shows_about_nineteen_times_in_twenty():
    traces, groups = noise(samples=1000)
    result = judge(traces + groups[:, None] * judge(traces, groups).smallest_effect, groups)
    assert 0.92 < result.flagged.mean() < 0.985


def test_a_leak_is_found_where_it_is():
    traces, groups = noise()
    traces[:, 20:23] += groups[:, None] * np.array([0.5, 1, 0.5])
    result = judge(traces, groups)
    assert (result.leak, result.max_sample) == (True, 21)
    assert [(f.description, f.count, f.t < 0) for f in result.findings] == [("samples 20 to 22", 3, True)]
    assert judge(traces, groups, samples="21:30").max_sample == 21
    assert judge(traces, groups, samples="23:").leak is False


def test_each_order_sees_its_own_moment():
    traces, groups = noise(40_000, 3)
    skewed = (np.random.default_rng(2).gamma(4, size=40_000) - 4) / 2
    traces[:, 0] += groups * 0.2
    traces[:, 1] *= 1 + groups * 0.2
    traces[:, 2] = np.where(groups, skewed, traces[:, 2])
    assert [[f.sample for f in judge(traces, groups, order=order).findings] for order in (1, 2, 3)] == [
        [0],
        [1],
        [2],
    ]


@pytest.mark.parametrize("other_half", [0, -0.3])
def test_halves_that_disagree_are_inconclusive(other_half):
    traces, groups = noise()
    traces[:, 7] += groups * np.where(half_of(np.arange(4000)), 1.5, other_half)
    result = judge(traces, groups)
    assert result.leak is None and "halves" in result.summary and not result.findings


def test_few_or_flat_traces_never_pass():
    assert "too few traces" in judge(*noise(20)).summary and judge(*noise(20)).leak is None
    assert judge(np.zeros((500, 5)), np.arange(500) % 2).leak is None
    assert judge(np.zeros((500, 5)), np.arange(500) == 3).leak is None


def test_false_alarms_are_rare_and_drift_unrelated_to_the_class_is_no_leak():
    for seed in range(40):
        traces, groups = noise(300, 2000, seed)
        assert judge(traces + 5 * (np.arange(300) > 100)[:, None], groups).leak is False


def simulated(image, model="pipeline", **options):
    return capture.campaign(capture.Simulator(image, model=model), seed=1, **options)


def test_a_length_that_depends_on_the_class_is_a_finding(c_target, compiler):
    body = "unsigned i = 0;\nwhile (i < 16 && input[i] == 0)\n    i++;\noutput[0] = i;"
    result = analysis.tvla(simulated(c_target(body, compiler=compiler), n=1000))
    branch = result.findings[0]
    assert (result.leak, branch.effects) == (True, ("length",))
    assert (branch.instruction[:4], branch.line) in [("cbnz", 5), ("cbz ", 5), ("bne ", 5), ("bxne", 5)]
    assert "the traces differ in length" in result.notes[0]


def test_traces_that_outrun_the_record_are_not_called_clean(asm_target):
    # One call in 4,096 takes a long detour, whatever its class.
    code = "ldr r4, [r1]; ldr r5, [r3]; lsls r5, #20; bne 1f; .rept 99; nop; .endr; 1:"
    result = analysis.tvla(
        simulated(asm_target(code, shares=2), "value", n=40_000, plan="fixed-vs-random", fixed=bytes(16))
    )
    assert result.leak is None and "ends were not tested" in result.summary


def test_a_window_that_sees_no_secret_has_a_silent_control(asm_target):
    result = analysis.tvla(simulated(asm_target("ldr r4, [r3]; eors r4, r4", shares=2), n=1000))
    assert (result.leak, result.control) == (None, False) and "control is silent" in result.summary


def test_the_noisy_sum_still_names_the_effect(asm_target):
    code = "ldr r4, [r1]; ldr r6, [r3]; ldr r5, [r1, #16]; ldr r7, [r3, #4]; eors r6, r4; eors r7, r5"
    result = analysis.tvla(simulated(asm_target(code, shares=2), n=3000), summed=True)
    assert result.summed and [(f.line, f.effects[0]) for f in result.findings] == [(11, "operand-b")]


def test_default_plans_follow_the_window():
    image = firmware.build("gift64")
    plans = {
        window: [s.meta["plan"] for s in simulated(image, n=9, window=window)]
        for window in ("cipher", "key-schedule", "all")
    }
    assert plans["cipher"] == ["fixed-vs-random"] * 3 and plans["key-schedule"] == ["fixed-vs-random-key"] * 3
    assert plans["all"] == plans["cipher"] + plans["key-schedule"]
    assert len({(s.meta["seed"], s.meta["fixed"]) for s in simulated(image, n=9)}) == 3


@pytest.mark.parametrize(
    ("cipher", "options"),
    [
        ("aes128", {"window": "key-schedule", "plan": "fixed-vs-random"}),
        ("gift-cofb", {"window": "rounds:1-5", "vary": "message"}),
        ("gift-cofb", {"vary": "ad", "ad_bytes": 0}),
    ],
)
def test_a_plan_that_varies_nothing_in_the_window_is_refused(cipher, options):
    with pytest.raises(MasklabError, match="varies nothing"):
        simulated(firmware.build(cipher), n=100, **options)


@builds(ENTRIES, quick=("gift64", "gift-cofb", "aes128"))
def test_unmasked_code_and_masks_off_leak_in_every_round(entry, compiler):
    image = firmware.build(entry.cipher, variant=entry.variant, compiler=compiler)
    bench = capture.Simulator(image, model="value")
    result = analysis.tvla(capture.record(bench, plan="fixed-vs-random", n=500, masks_off=True, seed=1))
    starts = result.round_starts
    spans = [(at, end) for (at, number), (end, _) in pairwise(starts) if number]
    assert len(spans) == image.rounds * (3 if image.layout.tag else 1)
    assert all(result.flagged[at:end].any() for at, end in spans)
    assert {number for finding in result.findings for number in finding.rounds} == set(
        range(1, image.rounds + 1)
    )
    assert all(
        finding.line and not finding.file.endswith(("gates.h", "bits.h")) for finding in result.findings
    )


@pytest.mark.parametrize("entry", [entry for entry in ENTRIES if entry.values[0].fails])
@pytest.mark.catalogue
def test_entries_fail_the_models_that_they_declare(entry):
    image = firmware.build(entry.cipher, variant=entry.variant)
    model = entry.fails[0]  # which the others include
    window = "cipher" if (model, entry.shares) == ("value", 2) else "rounds:2-3"
    assert analysis.tvla(simulated(image, model, n=300, window=window)).leak is True


@pytest.mark.parametrize("decrypt", [False, True])
@builds([entry for entry in MASKED if entry.values[0].passes], quick=("gift64", "giftb128"))
def test_entries_pass_the_models_that_they_declare(entry, compiler, decrypt):
    image = firmware.build(entry.cipher, variant=entry.variant, compiler=compiler)
    lengths = {"ad_bytes": 3, "message_bytes": 21} if image.layout.tag else {}
    model = entry.passes[-1]  # which includes the others
    result = analysis.tvla(simulated(image, model, n=2000, window="all", decrypt=decrypt, **lengths))
    assert (result.leak, result.control) == (False, True)


@pytest.mark.parametrize(
    "options",
    [{"vary": "message"}, {"vary": "ad"}, {"ad_bytes": 0, "message_bytes": 0}, {"plan": "semi-fixed"}],
)
@pytest.mark.catalogue
def test_masked_cofb_unmasks_nothing_between_blocks(options, compiler):
    image = firmware.build("gift-cofb", variant="masked-c", compiler=compiler)
    assert analysis.tvla(simulated(image, "value", n=4000, decrypt=True, **options)).leak is False


def test_first_order_masking_fails_a_second_order_test_of_a_sum_of_shares(asm_target):
    image = asm_target("ldrh r4, [r1]; ldrh r5, [r1, #16]; orr r4, r4, r5, lsl #16", shares=2)
    sources = simulated(image, "value", n=5000, plan="fixed-vs-random")
    assert [analysis.tvla(sources, order=order).leak for order in (1, 2)] == [False, True]


def test_results_display_and_escape_what_users_named(source, tmp_path):
    path = source(
        ".syntax unified\n.global masklab_target\nmasklab_target: ldr r4, [r1]\nbx lr\n", "<b>$x^$.S"
    )
    result = analysis.tvla(simulated(firmware.build(path), n=500))
    assert "&lt;b&gt;" in result._repr_html_() and "<b>" not in result._repr_html_()
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["findings"][0]["line"] == 3
    figure = result.plot(tmp_path / "t.svg")
    assert figure._repr_png_().startswith(b"\x89PNG") and (tmp_path / "t.svg").stat().st_size > 1000
    assert len(repr(result)) < 1000
