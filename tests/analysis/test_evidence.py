"""When an attack may claim a key, when `assess` fails one that falls short, and tests outside the window."""

from collections import Counter

import faulty_traces
import numpy as np
import pytest
from helpers import external, random_rows, weight

from masklab import analysis, capture, firmware
from masklab.analysis import Intermediate
from masklab.cli.commands.assess import run_assessment
from masklab.core import MasklabError, ciphers, open_traces
from masklab.core.ciphers.aes import SBOX
from masklab.core.traces.source import FirstRows
from masklab.workflows.assessment.steps import FAR_BETTER_BITS, _judge_attack

KEY = np.arange(16, dtype=np.uint8) * 7 + 3
AES = ciphers.get("aes128")


def leaking(inputs, boxes=16, noise=1.0, seed=1):
    """Samples 4 on leak the first so many S-boxes' outputs."""
    traces = np.random.default_rng(seed).normal(0, noise, (len(inputs), 30))
    traces[:, 4 : 4 + boxes] += weight(SBOX[inputs ^ KEY])[:, :boxes]
    return traces


def cpa(traces, inputs, outputs=None, **options):
    return analysis.cpa(open_traces(traces, inputs=inputs, outputs=outputs), cipher="aes128", **options)


def right_bytes(result):
    return int((np.frombuffer(result.key, np.uint8) == KEY).sum())


def test_one_byte_without_evidence_is_no_key():
    for seed in range(8):
        inputs = random_rows(seed, 90, 16)
        result = cpa(leaking(inputs, 15, seed=seed), inputs)
        assert not result.recovered and right_bytes(result) >= 15
    assert cpa(leaking(inputs), inputs).recovered


def test_inputs_that_repeat_invent_no_key():
    inputs = random_rows(1, 2000, 16)
    inputs[::2] = 0xDA
    traces = leaking(inputs)
    traces[::2, 25] += 3
    result = cpa(traces, inputs)
    assert (result.recovered, right_bytes(result), result.traces) == (True, 16, 1000)
    for distinct in (2, 5, 30):
        which = np.random.default_rng(distinct).integers(0, distinct, 2000)
        own_shapes = np.random.default_rng(1).normal(0, 5, (distinct, 30))[which]
        result = cpa(own_shapes + leaking(inputs, 0), random_rows(3, distinct, 16)[which])
        assert (result.recovered, result.exposed) == (False, 0)


def test_a_gift_key_with_one_wrong_part_is_no_key():
    """Its later rounds still predict the traces far better than chance does."""
    gift, inputs = ciphers.get("gift128"), random_rows(1, 3000, 16)
    outputs = gift.intermediates(KEY, inputs)["sbox_output"]
    bits = np.unpackbits(outputs[:8, :, :, None], axis=3)[..., 4:].astype(float)
    later = bits[7].sum(axis=(1, 2))[:, None] + np.zeros(4)
    for lost in (False, True):
        attacked = bits[1:3].copy()
        if lost:  # one S-box leaks as if its key bits were others
            other = gift.intermediates(KEY, inputs)["sbox_input"][2][:, 5] ^ 2
            attacked[1, :, 5] = np.unpackbits(ciphers.gift.SBOX[other][:, None], axis=1)[:, 4:]
        traces = np.hstack([*attacked.reshape(2, 3000, -1), later])
        traces += np.random.default_rng(1).normal(0, 0.5, traces.shape)
        result = analysis.cpa(open_traces(traces, inputs=inputs), cipher="gift128", hypothesis="bits")
        assert (result.recovered, result.key == KEY.tobytes()) == (not lost, not lost)


@pytest.mark.parametrize("rows", [[0, 1, 2], [100, 101, 299]])
@pytest.mark.parametrize("paired", [False, True])
def test_failed_captures_are_left_out(rows, paired):
    inputs = random_rows(1, 300, 16)
    traces, outputs = np.rint(500 + 4 * leaking(inputs)).astype("i2"), AES.encrypt(KEY, inputs)
    traces[rows], inputs[rows], outputs[rows] = 0, 0, 0
    result = cpa(traces, inputs, outputs if paired else None, jobs=2)
    assert (result.key, result.recovered, result.traces) == (KEY.tobytes(), True, 297)
    assert result.confirmed is (paired or None) and result.to_dict()["health"][0]["rows"] == rows


def test_levels_and_repeats_do_not_stop_an_attack():
    inputs = random_rows(1, 300, 16)
    traces, again = leaking(inputs) + 200 * (random_rows(2, 300, 1) & 1), np.arange(900) % 300
    result = cpa(traces[again], inputs[again])
    assert (result.key, result.recovered, result.traces) == (KEY.tobytes(), True, 300)
    assert [fault.kind for fault in result.health] == ["repeated", "level"]


def test_spikes_that_stop_an_attack_are_its_likely_cause():
    inputs = random_rows(1, 300, 16)
    traces = np.hstack([leaking(inputs, 1), np.random.default_rng(2).normal(0, 1, (300, 1000))])
    assert not cpa(traces, inputs).health
    traces[::8, 4] += 300
    result = cpa(traces, inputs)
    assert not result.recovered and "sample 4 has spikes" in result.summary


def test_a_profile_is_checked_too():
    inputs, keys, attacked = random_rows(1, 3000, 16), random_rows(2, 3000, 16), random_rows(3, 60, 16)
    traces = leaking(inputs ^ keys ^ KEY)
    traces[[7, 2000]] *= 1e4
    source = open_traces(leaking(attacked), inputs=attacked, outputs=AES.encrypt(KEY, attacked))
    result = analysis.template(source, profile=open_traces(traces, inputs=inputs, keys=keys), cipher="aes128")
    assert result.confirmed and [fault.rows for fault in result.health] == [(7, 2000)]


def test_outputs_out_of_step_do_not_hide_a_clear_key():
    inputs = random_rows(1, 300, 16)
    result = cpa(leaking(inputs), inputs, np.roll(AES.encrypt(KEY, inputs), 1, axis=0), near_misses=1)
    assert (result.key, result.recovered, result.exposed) == (KEY.tobytes(), False, 16)
    assert [fault.kind for fault in result.health] == ["contradiction"]


def masked(boxes, count=1500):
    inputs, masks = random_rows(1, count, 16), random_rows(2, count, 16)
    traces = np.random.default_rng(1).normal(0, 0.5, (count, 32))
    traces[:, 0 : 2 * boxes : 2] += weight(masks[:, :boxes])
    traces[:, 1 : 2 * boxes : 2] += weight(SBOX[inputs ^ KEY] ^ masks)[:, :boxes]
    return {"traces": traces, "inputs": inputs, "outputs": AES.encrypt(KEY, inputs)}


def test_the_best_guess_is_that_of_the_best_hypothesis():
    result = cpa(**masked(13), order=2, distance=2, near_misses=1)
    assert (result.recovered, result.exposed, result.key[:13]) == (False, 13, KEY.tobytes()[:13])
    inputs = random_rows(1, 600, 16)
    traces = leaking(inputs, 0, 0.3)
    traces[:, :12] += SBOX[inputs ^ KEY][:, :12] >> 3 & 1
    traces[:, 12:24] -= SBOX[inputs ^ KEY][:, :12] >> 5 & 1
    assert cpa(traces, inputs).key[:12] == KEY.tobytes()[:12]


@pytest.fixture
def attack_outcomes(tmp_path):
    def assess(arrays, **options):
        np.savez(tmp_path / "t.npz", **arrays)
        checks = run_assessment([str(tmp_path / "t.npz")], cipher="aes128", **options).checks
        return [check.outcome for check in checks if check.section == "attacks"]

    return assess


def test_assess_fails_when_one_byte_falls_at_any_order(attack_outcomes):
    arrays, inputs = masked(1), random_rows(1, 300, 16)
    del arrays["outputs"]
    assert attack_outcomes(arrays, order=2, samples=":4") == ["passed", "failed"]
    assert attack_outcomes(arrays, order=2, samples="4:8") == ["passed", "passed"]
    assert attack_outcomes({"traces": leaking(inputs, 1), "inputs": inputs}) == ["failed"]


@pytest.mark.catalogue
def test_assess_fails_a_rank_far_better_than_chance(attack_outcomes):
    inputs = random_rows(1, 200, 16)
    arrays = {"traces": leaking(inputs, noise=5.5), "inputs": inputs, "keys": np.tile(KEY, (200, 1))}
    assert cpa(arrays["traces"], inputs).exposed == 0 and attack_outcomes(arrays) == ["failed"]
    noise = open_traces(**arrays | {"traces": leaking(inputs, 0)})
    assert analysis.disclosure(FirstRows(noise, 16), cipher="aes128").gain < FAR_BETTER_BITS / 2
    assert attack_outcomes(arrays | {"keys": inputs[::-1]}) == ["skipped"]


def test_fifty_real_traces_need_no_known_pair():
    batch = open_traces(external("traces/newae-projects/Tutorial_B5.cwp")).read()
    result = cpa(batch.traces, batch.inputs)
    assert (result.key, result.recovered) == (batch.keys[0].tobytes(), True)
    assert not cpa(batch.traces[:, :1650], batch.inputs).recovered


@pytest.mark.parametrize(
    ("options", "inside", "outside"),
    [
        ({"window": "rounds:3-4"}, Intermediate(round=4), Intermediate(round=1)),
        ({"window": "rounds:3-4"}, Intermediate("sbox_input", 5), Intermediate(round=5)),
        ({"window": "rounds:1-2"}, Intermediate("input"), Intermediate("output")),
        ({"window": "rounds:1-2", "decrypt": True}, Intermediate(round="last"), Intermediate(round=1)),
        (
            {"window": "key-schedule", "plan": "fixed-vs-random-key"},
            Intermediate("round_key"),
            Intermediate(),
        ),
    ],
)
@pytest.mark.catalogue
def test_an_intermediate_outside_the_window_is_refused(options, inside, outside, tmp_path):
    bench = capture.Simulator(firmware.build("aes128", variant="table"))
    stored = capture.record(bench, n=100, seed=1, out=tmp_path / "set", **options)
    (tmp_path / "set/origins.json").unlink()
    for source in (capture.record(bench, n=100, seed=1, **options), open_traces(stored.path)):
        for test in (analysis.tvla, analysis.snr):
            assert test(source, intermediate=inside).tests
            with pytest.raises(MasklabError, match=r"outside the tested samples|of the key schedule"):
                test(source, intermediate=outside)


def test_so_is_one_outside_the_chosen_samples(tmp_path):
    source = capture.record(capture.Simulator(firmware.build("aes128", variant="table")), n=100, seed=1)
    starts = {number: sample for sample, number in source.round_starts()}
    samples = slice(starts[2] + 5, starts[3] - 5)
    for part, chosen in ((source, samples), (analysis.decimate(analysis.crop(source, samples), 2), None)):
        assert analysis.snr(part, intermediate=Intermediate(round=2), samples=chosen).tests
        with pytest.raises(MasklabError, match="needs round 1 as the code runs, and they hold round 2"):
            analysis.snr(part, samples=chosen)
    bench = capture.Simulator(firmware.build("aes128", variant="table"))
    capture.record(bench, n=300, window="rounds:3-3", seed=1, out=tmp_path / "late")
    found = run_assessment([str(tmp_path / "late")], samples=":200")
    assert found.tvla[0].intermediate == "sbox_output of round 3"
    assert [check.outcome for check in found.checks if check.section == "attacks"] == ["skipped"]


@pytest.mark.campaign
def test_no_fault_in_real_traces_gives_a_wrong_key_or_a_pass(attack_outcomes):
    batch = open_traces(external("traces/newae-projects/Tutorial_B5.cwp")).read()
    rng, tally = np.random.default_rng(1), Counter()
    for name, spoilt, leaks in faulty_traces.trials(batch.traces[:, :2500], rng, size=0):
        if leaks:  # the same again, since these traces leak by themselves
            continue
        arrays = {"traces": spoilt.traces, "inputs": np.resize(batch.inputs, (len(spoilt.traces), 16))}
        result = cpa(**arrays)
        assert not result.recovered or result.key == batch.keys[0].tobytes(), name
        outcome, _ = _judge_attack(result, None)
        if outcome == "passed":  # only then does the rank matter, which takes long
            (outcome,) = attack_outcomes(arrays | {"keys": np.resize(batch.keys, arrays["inputs"].shape)})
        tally[result.recovered, outcome] += 1
        assert outcome != "passed", name
    print(f"By whether the key is recovered, and the outcome of assess: {dict(tally)}")
