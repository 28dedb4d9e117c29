"""TVLA and SNR on described functions, in the simulator and on a simulated scope."""

import numpy as np
import pytest
from described_code import X, build, lines, tvla

from masklab import analysis, capture, workflows
from masklab.core import MasklabError, open_traces, save_traces
from masklab.firmware import Add, Output, Public, Secret, Xor

P = Public("p", "uint32")
Y = Output("y", "uint32", 1, Xor(2))
REFRESH = "uint32_t r = rng(); y[0] = x[0] ^ r ^ p; y[1] = x[1] ^ r;"


def refresh(source, flaw="", **options):
    arguments = [Y, X, P]
    return build(
        source, "words y, words x, uint32_t p", REFRESH + flaw, arguments, reference=np.bitwise_xor, **options
    )


@pytest.mark.parametrize("shares", [2, 3, 8])
def test_only_all_shares_together_leak(source, shares):
    for joined in (shares - 1, shares):
        body = f"uint32_t sum = 0; for (int i = 0; i < {joined}; i++) sink = sum ^= x[i];"
        result = tvla(build(source, "words x", body, [Secret("x", "uint32", 1, Xor(shares))]))
        assert result.leak is (joined == shares)
        assert result.leak or result.control


@pytest.mark.parametrize(("other", "leak"), [("p", True), ("rng()", False)])
def test_a_public_value_is_no_mask(source, other, leak):
    image = build(source, "words x, uint32_t p", f"sink = p; sink = KEEP(x[0] ^ {other}) ^ x[1];", [X, P])
    assert tvla(image).leak is leak


@pytest.mark.parametrize("edge", [0, 3328])
def test_the_edges_of_a_public_value_are_tried(source, edge):
    body = f"sink = KEEP(x[0] ^ KEEP(rng() & KEEP(-(uint32_t)(p != {edge})))) ^ x[1];"
    assert tvla(build(source, "words x, uint32_t p", body, [X, Public("p", "uint32", below=3329)])).leak


def test_the_fixed_classes_of_a_ranged_secret_include_its_edges(source):
    secret = Secret("s", "uint16", 2, Add(2, modulus=3329))
    bench = capture.Simulator(build(source, "uint16_t *s", "sink = s[0];", [secret]))
    batches = [each.read() for each in capture.campaign(bench, n=200, seed=1)]
    fixed = [np.unique(batch.arguments["s"][batch.groups == 0], axis=0).tolist() for batch in batches]
    assert fixed[1:] == [[[0, 0]], [[3328, 3328]]] and len(fixed[0]) == 1
    assert 3000 < batches[0].arguments["s"].max() < 3329


def test_one_secret_can_be_varied_alone(source):
    image = build(
        source, "words x, words z", "sink = x[0] ^ x[1]; sink = z[0];", [X, Secret("z", "uint32", 1, Xor(2))]
    )
    assert [tvla(image, vary=name).leak for name in ("x", "z", None)] == [True, False, True]


@pytest.mark.parametrize(("mask", "leak"), [("rng()", False), ("stored = stored ? stored : rng()", True)])
def test_the_stream_is_fresh_for_each_call(source, mask, leak):
    body = f"uint32_t r = ({mask}); MASKLAB_BEGIN; sink = KEEP(x[0] ^ r) ^ x[1]; MASKLAB_END;"
    result = tvla(build(source, "words x", body, [X], before="uint32_t stored;"))
    assert result.leak is not False if leak else result.leak is False


def test_the_stream_is_zero_for_the_control(source):
    bench = capture.Simulator(
        build(source, "words r", "r[0] = rng(); r[1] = rng();", [Output("r", "uint32", 2)])
    )
    words = capture.record(bench, n=300, seed=1).read().arguments["r"]
    assert len(np.unique(words)) == 600
    assert not capture.record(bench, n=300, masks_off=True).read().arguments["r"].any()
    assert bench.call().random_words == 2


def test_a_stored_set_keeps_each_argument_and_resumes(source, tmp_path):
    bench = capture.Simulator(refresh(source))
    options = {"plan": "fixed-vs-random", "seed": 3}
    capture.record(bench, n=100, out=tmp_path / "set", **options)
    capture.record(bench, n=700, out=tmp_path / "set", resume=True, **options)
    stored, made = open_traces(tmp_path / "set").read(), capture.record(bench, n=700, **options).read()
    assert (stored.traces == made.traces).all() and set(stored.arguments) == {"x", "p", "y"}
    assert (stored.arguments["y"] == made.arguments["x"] ^ made.arguments["p"]).all()
    copy = open_traces(save_traces(open_traces(tmp_path / "set"), tmp_path / "copy").path).read()
    assert (copy.arguments["x"] == made.arguments["x"]).all()
    with pytest.raises(MasklabError, match="resume"):
        capture.record(bench, n=800, out=tmp_path / "set", resume=True, arguments={"p": 5}, **options)


@pytest.mark.parametrize(("other", "leak"), [("p", True), ("rng()", False)])
def test_the_snr_of_a_secret_holds_the_public_values(source, other, leak):
    arguments = [Secret("x", "uint8", 1, Xor(2)), Public("p", "uint8")]
    body = f"sink = KEEP(x[0] ^ (uint8_t){other}) ^ x[1];"
    bench = capture.Simulator(build(source, "volatile uint8_t *x, uint8_t p", body, arguments), model="value")
    assert analysis.snr(capture.record(bench, n=8000, plan="random-secrets", seed=1)).leak is leak
    mixed = analysis.snr(capture.record(bench, n=8000, seed=1))
    assert mixed.leak is None and "public argument p varies" in mixed.summary


@pytest.mark.parametrize(("flaw", "leak"), [("", False), ("\nsink = x[0] ^ x[1];", True)])
def test_assess_takes_a_description(source, flaw, leak):
    image = refresh(source, flaw)
    assessment = workflows.assess(capture.Simulator(image, model="value"), n=2000, seed=1)
    assert assessment.leak is leak and assessment.verify.leak is leak and assessment.timing.leak is False
    assert not leak or lines(tvla(image)) == {9}


@pytest.mark.parametrize("platform", ["CW308_STM32F4", "CWLITEARM"])
@pytest.mark.parametrize(("flaw", "leak"), [("", False), ("sink = x[0] ^ x[1];", True)])
@pytest.mark.catalogue
def test_a_description_runs_on_a_scope(source, quick_usb, platform, flaw, leak):
    image = refresh(source, flaw, platform=platform)
    with capture.ChipWhisperer(
        image, scope=capture.SimulatedScope(capture.Simulator(image, model="value"), name="Lite")
    ) as bench:
        assert bench.call({"x": 12, "p": 10}).results["y"].tolist() == [6]
        assert analysis.tvla(capture.campaign(bench, n=300, seed=1)).leak is leak
