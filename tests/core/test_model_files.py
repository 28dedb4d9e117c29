"""Leakage models as values and as files."""

import json
import pickle
from itertools import pairwise

import numpy as np
import pytest
from helpers import SHARES_IN_REGISTERS, SINGLE_EFFECTS, verify, weight
from hypothesis import given
from hypothesis import strategies as st

from masklab import analysis, capture, firmware
from masklab.core import MasklabError, load_model
from masklab.core.formats.model_file import CHIPS, from_json, to_json
from masklab.core.leakage.model import MODELS


@pytest.fixture
def model_file(tmp_path):
    def write(content, encoding="utf-8"):
        path = tmp_path / "chip.json"
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding)
        return path

    return write


@pytest.mark.parametrize("name", [*MODELS, *CHIPS])
def test_a_model_survives_its_file_and_a_pickle(name, model_file):
    model = load_model(name)
    again = load_model(model_file(to_json(model)))
    assert again.weights == pytest.approx(model.weights, rel=0.01) and again.timing == model.timing
    assert [each.title for each in again.effects] == [each.title for each in model.effects]
    assert pickle.loads(pickle.dumps(model)) == model


def test_each_model_extends_the_one_before_and_a_chip_keeps_every_effect():
    effects = [set(model.effects) for model in MODELS.values()]
    assert all(before < after for before, after in pairwise(effects))
    on_the_m4 = set(MODELS["pipeline"].on(firmware.build("gift64").platform.processor).effects)
    for chip in CHIPS:
        assert {each.name for each in set(load_model(chip).effects) ^ on_the_m4} == {"stored-value"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_files_weights_make_the_samples(encoding, model_file, asm_target):
    path = model_file({"effects": ["value", "operand-b"], "weights": {"value": 3, "operand-b": 5}}, encoding)
    image = asm_target("ldm r1, {r4-r7}; eors r6, r7; MASKLAB_BEGIN; ands r4, r5; MASKLAB_END")
    batch = capture.record(capture.Simulator(image, model=path, noise=0), n=100, seed=1).read()
    a, b, _, d = batch.inputs.view("<u4").T
    assert (batch.traces[:, 0] == 3 * weight(a & b) + 5 * weight(b ^ d)).all()


def test_lags_and_a_filter_shape_the_samples(model_file, asm_target):
    response = {"samples_per_cycle": 2, "impulse": [-1, -0.5]}
    content = {"effects": ["value"], "weights": {"value": 1.5}, "lags": {"value": 3}, "response": response}
    image = asm_target("ldr r4, [r1]; MASKLAB_BEGIN; mov r5, r4; MASKLAB_END")
    batch = capture.record(capture.Simulator(image, model=model_file(content), noise=0), n=50, seed=1).read()
    expected = np.zeros(batch.traces.shape)
    expected[:, 7:9] = np.outer(
        weight(batch.inputs.view("<u4")[:, 0]), [-1.5, -0.75]
    )  # two spare cycles lead
    np.testing.assert_allclose(batch.traces, expected, atol=1e-3)


@pytest.mark.parametrize("extra", [{}, {"response": {"samples_per_cycle": 4}}])
def test_an_effect_with_no_weight_stays_in_force(extra, model_file, asm_target):
    image = asm_target(f"{SHARES_IN_REGISTERS}; {SINGLE_EFFECTS['shifter'][1]}; MASKLAB_END", shares=2)
    path = model_file({"weights": {"shifter": 0}, **extra})
    tested = analysis.tvla(capture.campaign(capture.Simulator(image, model=path), n=2000, seed=1))
    assert [each.effects for each in (*tested.findings, *verify(image, path).findings)] == [("shifter",)] * 2


@pytest.mark.parametrize("lag", [-8, 8])
def test_a_summed_trace_has_room_for_every_lag(lag, model_file, asm_target):
    image = asm_target(f"{SHARES_IN_REGISTERS}; {SINGLE_EFFECTS['shifter'][1]}; MASKLAB_END", shares=2)
    bench = capture.Simulator(image, model=model_file({"lags": {"shifter": lag}}))
    assert analysis.tvla(capture.campaign(bench, n=1000, seed=1), summed=True).leak is True


def test_a_chip_of_another_kind_is_refused():
    with pytest.raises(MasklabError, match="for another kind of processor"):
        capture.Simulator(firmware.build("gift64", platform="CWNANO"), model="stm32f3")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not JSON"),
        ("[]", "must be an object"),
        ('{"weights": {"value": 1, "value": 2}}', "'value' twice"),
        ('{"weights": {"operand-b": 1, "Operand_B": 2}}', "twice"),
        ('{"weights": {"value": NaN}}', "the weight of value must be a number"),
        ('{"weights": {"operand-c": 1}}', "operand-c"),
        ('{"weigths": {}}', "weights"),
        ('{"effects": []}', "no effect"),
        ('{"noise": -1}', "noise must be a number from 0"),
        ('{"lags": {"value": {"0": 0.3}}}', "add up to 1"),
        ('{"effects": ["value"], "lags": {"flags": 1}}', "flags"),
        ('{"response": {"impulse": [0]}}', "not all may be zero"),
        ('{"timing": {"overlap": 1}}', "taken_branch"),
        ("[" * 100_000, "not JSON"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_file_is_refused_with_its_cause(content, message, model_file):
    with pytest.raises(MasklabError, match=message):
        load_model(model_file(content))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "value", "1", "-4", "٣"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["0", "value", "x"]), inner),
    max_leaves=4,
)


@given(st.data())
def test_a_fuzzed_model_is_refused_or_can_be_used(data):
    content = place = to_json(load_model("sam4s"))
    while True:
        key = data.draw(st.sampled_from(list(place) if isinstance(place, dict) else range(len(place))))
        if not place[key] or not isinstance(place[key], dict | list) or data.draw(st.booleans()):
            break
        place = place[key]
    place[key] = data.draw(JSON)
    try:
        model = from_json(content, "fuzzed")
    except MasklabError:
        return
    counts = np.ones((5, len(model.effects), 2), np.uint8)
    assert np.isfinite(model.response.trace(counts, model.effects, 4 * np.arange(5), 20)).all()
    assert from_json(to_json(model), "again").weights == pytest.approx(model.weights, rel=0.03, abs=1e-3)
