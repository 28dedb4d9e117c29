"""Code that varies in length, or is very long, is tested address by address."""

import numpy as np
import pytest
from described_code import X, build, lines, tvla

from masklab import analysis, capture
from masklab.capture.simulator import traces

#: Each of eight masks takes four tries on average, so that what follows is never at the same cycle.
REJECT = "for (int i = 0; i < 8; i++) { do r = rng() & 15; while (r > 3); sink = r; }"
ONE_BIT, SHARE = "sink = KEEP(x[0] & 1) ^ KEEP(x[1] & 1);", "sink = x[0] & 1; sink = x[1] & 1;"


def rejecting(source, then, **options):
    return build(source, "words x", f"uint32_t r; {REJECT}\n{then}", [X], **options)


@pytest.mark.parametrize("platform", ["CWLITEARM", "CW312_IBEX"])
def test_a_leak_after_a_rejection_loop_is_found_at_its_line(source, platform):
    flawed, sound = (tvla(rejecting(source, then, platform=platform), n=600) for then in (ONE_BIT, SHARE))
    assert flawed.leak and lines(flawed) == {9}
    assert sound.leak is False and sound.control
    assert any("one visit to one instruction" in note for note in sound.notes)


def test_traces_that_do_not_line_up_never_pass(source, tmp_path):
    image = rejecting(source, ONE_BIT)
    stored = capture.record(
        capture.Simulator(image, model="value"), plan="fixed-vs-random", n=600, seed=1, out=tmp_path / "set"
    )
    for result in (tvla(image, n=600, summed=True), analysis.tvla(stored)):
        assert result.leak is not False


@pytest.mark.catalogue
def test_a_loop_that_counts_its_tries_is_named_and_not_followed_for_ever(source):
    body = f"while ((rng() & 15) > 12) tries++;\n{SHARE}"
    result = tvla(build(source, "words x", body, [X], before="volatile uint32_t tries;"), n=600)
    assert result.leak is None and "counts the random words that it rejects" in result.summary


def test_a_rejection_that_depends_on_the_secret_leaks(source):
    body = "uint32_t r; do r = rng() & 3; while (KEEP(KEEP(r & x[0]) ^ KEEP(r & x[1])));"
    assert tvla(build(source, "words x", body, [X]), window="function:f").leak


@pytest.mark.parametrize("most_columns", [traces.MAX_COLUMNS, 60])
def test_no_leakage_is_lost_or_counted_twice(source, monkeypatch, most_columns):
    """The samples of each effect add up to what they do cycle by cycle."""
    monkeypatch.setattr(traces, "MAX_COLUMNS", most_columns)
    monkeypatch.setattr(traces, "_POOLED_COLUMNS", most_columns)
    bench = capture.Simulator(rejecting(source, SHARE), noise=0)
    by_cycle = capture.record(bench, n=200, seed=1)
    by_address = by_cycle.by_effect()
    assert (by_address.meta["visits_per_sample"] > 1) is (most_columns == 60)
    weights = [effect.weight for effect in by_address.effects]
    whole = by_cycle.read().lengths <= by_cycle.samples
    totals = by_address.read().traces.reshape(200, -1, len(weights)).sum(axis=1) @ weights
    assert whole.sum() > 190 and np.array_equal(totals[whole], by_cycle.read().traces.sum(axis=1)[whole])


@pytest.mark.parametrize(("last", "leak"), [("x[0]", True), ("rng()", False)])
def test_one_leaking_visit_in_a_pooled_window_is_found(source, monkeypatch, last, leak):
    monkeypatch.setattr(traces, "MAX_COLUMNS", 500)
    monkeypatch.setattr(traces, "_POOLED_COLUMNS", 500)
    fill = f"sink = x[0]; for (int i = 0; i < 300; i++) masks[i] = rng(); masks[177] = {last};"
    body = f"{fill}\nfor (int i = 0; i < 300; i++) sink = masks[i] ^ x[1];"
    result = tvla(build(source, "words x", body, [X], before="static volatile uint32_t masks[300];"))
    assert result.leak is leak and lines(result) <= {9}
    assert any("each sample adds up to" in note for note in result.notes)
