"""The verdicts of the higher-order, bivariate, chi-squared, specific and SNR tests."""

import json
import re

import numpy as np
import pytest
from helpers import random_rows, weight
from scipy import stats

from masklab import analysis, capture, firmware
from masklab.analysis import Intermediate, thresholds
from masklab.analysis.accumulators import memory_limit
from masklab.core import ciphers, open_traces
from masklab.core.ciphers.aes import SBOX
from masklab.core.traces.stored import StoredTraces

KEY = bytes(range(16))


def noise(count, samples=6, seed=1):
    random = np.random.default_rng(seed)
    return random.normal(0, 1, (count, samples)), random.integers(0, 2, count)


def shared_bit(shares, count, apart=False):
    """A bit that is 0 in the fixed class, in shares that leak together at sample 2, or one to a sample."""
    traces, groups = noise(count)
    traces *= 0.3
    parts = np.random.default_rng(2).integers(0, 2, (count, shares))
    parts[:, 0] ^= (1 - groups) * (parts.sum(axis=1) % 2)
    if apart:
        traces[:, [1, 4]] += parts
    else:
        traces[:, 2] += parts.sum(axis=1)
    return open_traces(traces, groups=groups)


def leaky_aes(count=3000, strength=1.0, seed=1):
    """Sample 3 leaks the weight of the first round's S-box 5, and sample 1 bit 6 of S-box 2."""
    traces, inputs = noise(count, seed=seed)[0], random_rows(seed, count, 16)
    outputs = SBOX[inputs ^ np.frombuffer(KEY, np.uint8)]
    traces[:, 3] += strength * weight(outputs[:, 5])
    traces[:, 1] += strength * (outputs[:, 2] >> 6 & 1)
    return open_traces(traces, inputs=inputs), outputs


def aes(**parts):
    return Intermediate(cipher="aes128", key=KEY, **parts)


@pytest.mark.parametrize("shares", [1, 2, 3, 4])
def test_each_order_sees_as_many_shares_and_one_pass_gives_the_lower_ones(shares):
    source = shared_bit(shares, 60_000)
    result = analysis.tvla(source, order=shares)
    assert [verdict.leak for verdict in result.orders] == [False] * (shares - 1) + [True]
    assert result.max_sample == 2
    assert result.orders[0].max_t == pytest.approx(analysis.tvla(source).max_t)


def test_shares_that_leak_apart_show_only_in_pairs():
    source = shared_bit(2, 4000, apart=True)
    assert analysis.tvla(source, order=2).leak is analysis.tvla(source, chi_squared=True).leak is False
    result = analysis.tvla(source, bivariate=True)
    assert [(f.sample, f.partner) for f in result.findings] == [(1, 4)]
    assert (result.test, result.order, result.tests) == ("bivariate", 2, 21)
    assert analysis.tvla(source, bivariate=True, samples="1:5").findings[0].partner == 4
    assert analysis.tvla(source, bivariate=True, samples="2:").leak is False


def test_chi_squared_sees_a_leak_that_spares_the_first_two_moments():
    source = shared_bit(3, 20_000)
    result = analysis.tvla(source, chi_squared=True)
    assert (result.leak, result.max_sample, analysis.tvla(source, order=2).leak) == (True, 2, False)


@pytest.mark.catalogue
def test_masked_gift_fails_in_pairs_and_both_instructions_are_named(cli):
    options = ("gift128", "--variant", "masked", "--window", "rounds:1-1", "-n", "20k", "--seed", 1, "--json")
    assert cli("tvla", *options)[0] == 0
    status, out, _ = cli("tvla", *options, "--bivariate", "--plot", "pairs.png")
    finding = out["findings"][0]
    assert status == 1 and finding["instruction"] and finding["partner"] >= finding["sample"]
    assert re.search(r"together with sample \d+ \(\S+:\d+, `\w+", finding["description"])


def test_specific_tests_name_the_bit_and_match_scipy():
    source, outputs = leaky_aes()
    traces, result = source.read().traces, analysis.tvla(source, intermediate=aes())
    described = {finding.sample: finding for finding in result.findings}
    assert set(described) == {1, 3} and result.tests == 128 * 6
    assert "sbox_output of round 1, cell 2, bit 6" in described[1].description
    bit = outputs[:, 2] >> 6 & 1
    expected = stats.ttest_ind(traces[bit == 0], traces[bit == 1], equal_var=False).statistic
    assert described[1].t == pytest.approx(expected[1])
    np.testing.assert_allclose(analysis.tvla(source, intermediate=aes(cell=2, bit=6)).t, expected)
    assert analysis.tvla(source, intermediate=aes(round=2)).leak is False
    assert analysis.tvla(source, intermediate=aes(cell=2, bit=6), chi_squared=True).max_sample == 1


@pytest.mark.parametrize("order", [2, 3, 4])
def test_all_bits_at_once_equal_each_bit_alone(order):
    source = leaky_aes(2500)[0]
    each = np.stack(
        [analysis.tvla(source, intermediate=aes(cell=5, bit=bit), order=order).t for bit in range(8)]
    )
    together = analysis.tvla(source, intermediate=aes(cell=5), order=order, jobs=2)
    np.testing.assert_allclose(np.abs(together.t), np.abs(each).max(axis=0), rtol=1e-6)


def test_a_test_on_one_value_and_on_the_inputs():
    traces, inputs = noise(4000)[0], random_rows(1, 4000, 16) & 0x0F
    traces[:, 4] += 2 * (inputs[:, 7] == 9)
    result = analysis.tvla(open_traces(traces, inputs=inputs), intermediate=Intermediate("input", value=9))
    assert [f.description for f in result.findings] == ["sample 4; input, cell 7, equal to 0x9"]
    assert analysis.tvla(open_traces(noise(4000)[0], inputs=inputs), intermediate="input").leak is False


@pytest.mark.parametrize("name", ["gift64", "giftb128", "gift-cofb", "aes256"])
@pytest.mark.parametrize("round", [3, "last"])
def test_every_named_intermediate_is_found_where_it_leaks(name, round):
    cipher = ciphers.get(name)
    block = getattr(cipher, "block_cipher", cipher)
    inputs, keys = random_rows(1, 400, block.block_bytes), random_rows(2, 400, block.key_bytes)
    values = {n: v[-1 if round == "last" else 2] for n, v in block.intermediates(keys, inputs).items()}
    values["round_change"] = values["sbox_input"] ^ values["round_output"]
    traces = (
        np.stack([value[:, 1] & 2 for value in values.values()], axis=1) + 0.2 * noise(400, len(values))[0]
    )
    source = open_traces(traces, inputs=inputs, keys=keys)
    for sample, value in enumerate(values):
        result = analysis.tvla(source, intermediate=Intermediate(value, round, 1, 1, cipher=name))
        assert result.flagged[sample] and abs(result.t[sample]) > 50, value


def test_snr_finds_the_cell_and_its_size():
    source, outputs = leaky_aes(20_000)
    result = analysis.snr(source, intermediate=aes(), jobs=2)
    assert (result.leak, np.flatnonzero(result.flagged).tolist()) == (True, [1, 3])
    assert result.peaks[5] == {
        "label": "sbox_output of round 1, cell 5",
        "snr": pytest.approx(2, rel=0.05),
        "sample": 3,
    }
    traces = source.read().traces
    expected = stats.f_oneway(*(traces[outputs[:, 2] == value] for value in range(256))).statistic
    np.testing.assert_allclose(result.snr[2], expected * 255 / (20_000 - 256))
    assert np.median(result.snr) == pytest.approx(result.floor, rel=0.05)
    assert analysis.snr(source, intermediate=aes(round=4)).leak is False
    assert analysis.snr(leaky_aes(12)[0], intermediate=aes()).leak is None


TESTS = {
    "order 4": lambda source, **more: analysis.tvla(source, order=4, **more),
    "pairs": lambda source, **more: analysis.tvla(source, bivariate=True, **more),
    "chi-squared": lambda source, **more: analysis.tvla(source, chi_squared=True, **more),
    "bits": lambda source, **more: analysis.tvla(source, intermediate=Intermediate("input", cell=0), **more),
    "snr": lambda source, **more: analysis.snr(source, intermediate="input", **more),
}


def leak_free(count, samples, seed):
    """Bell-shaped, skewed, two-valued and rarely changing samples in turn."""
    random, shape = np.random.default_rng(seed), (count, samples // 4)
    parts = [random.normal(2048, 5, shape), random.exponential(3, shape), random.random(shape) < 0.5]
    traces = np.rint(np.hstack([*parts, random.random(shape) < 0.02])).astype(np.int16)
    return open_traces(traces, groups=random.integers(0, 2, count), inputs=random_rows(seed, count, 1) & 15)


@pytest.mark.parametrize("name", TESTS)
@pytest.mark.catalogue
def test_false_alarms_are_no_more_frequent_than_stated(name, monkeypatch):
    """A rate of 1e-5 cannot be counted, so the same rules are held to a rate of 5 %."""
    assert not any(TESTS[name](leak_free(1000, 40, seed)).leak for seed in range(5))
    monkeypatch.setattr(thresholds, "ALPHA", 0.05)
    monkeypatch.setattr(thresholds, "CUSTOMARY", 0)
    monkeypatch.setattr(thresholds, "LEAST_POOLED", 0)
    monkeypatch.setattr("masklab.analysis.detection.runs._MOST_CHECKPOINTS", 0)
    verdicts = [TESTS[name](leak_free(1200, 12, seed)).leak for seed in range(200)]
    most = stats.binom.isf(0.001, 200, 0.05)
    assert verdicts.count(True) <= most and verdicts.count(None) <= most
    monkeypatch.setattr(thresholds, "ALPHA", 0.999999)  # the control
    assert any(TESTS[name](leak_free(1200, 12, seed)).leak for seed in range(20))


@pytest.mark.parametrize("name", ["chi-squared", "bits", "snr", "pairs"])
@pytest.mark.catalogue
def test_the_smallest_effect_does_show(name):
    def run(size, seed):
        (traces, groups), inputs = noise(4000, 2, seed), random_rows(seed, 4000, 1) & 15
        if name == "pairs":
            rho = size * groups  # the product of two such samples has this mean, and a deviation near 1
            traces[:, 1] = rho * traces[:, 0] + np.sqrt(1 - rho**2) * traces[:, 1]
        else:
            traces[:, 0] += {"chi-squared": size * groups, "bits": size * (inputs[:, 0] & 1)}.get(
                name, 2 * np.sqrt(size) * (inputs[:, 0] & 1)
            )
        return TESTS[name](
            open_traces(traces, inputs=inputs, groups=None if name in ("bits", "snr") else groups)
        )

    size = run(0, 0).smallest_effect
    assert sum(run(size, seed).leak is True for seed in range(20)) >= 16
    assert sum(run(size / 4, seed).leak is True for seed in range(5)) == 0


@pytest.mark.parametrize("name", TESTS)
def test_threads_change_nothing_and_the_history_is_that_of_the_first_rows(name, tmp_path):
    source = leak_free(9000, 8, 1)
    one, three = TESTS[name](source, jobs=1), TESTS[name](source, jobs=3)
    np.testing.assert_allclose(one.t, three.t, atol=1e-7)
    assert len(one.history) > 5 and (one.history[-1].traces, one.history[-1].leak) == (9000, one.leak)
    for point in three.history[2:-1:2]:
        batch = source.read(0, point.traces)
        alone = TESTS[name](open_traces(batch.traces, groups=batch.groups, inputs=batch.inputs))
        assert (point.max_t, point.leak) == (pytest.approx(alone.max_t), alone.leak)
    assert json.loads(json.dumps(one.to_dict(), allow_nan=False))["history"][-1]["traces"] == 9000
    assert len(one.plot(tmp_path / "plot.png").axes) >= 2


def test_the_history_tells_when_a_leak_first_shows():
    traces, groups = noise(16_384)
    traces[:, 0] += 0.35 * groups  # each half's t passes 4.5 at about 1,300 traces
    result = analysis.tvla(open_traces(traces, groups=groups))
    assert result.traces_to_detection in (2048, 4096) and result.history[0].leak is not True


@pytest.mark.parametrize("name", ["pairs", "bits", "snr"])
def test_tests_that_stop_at_the_shortest_trace_say_so(name):
    (traces, groups), lengths = noise(3000), 4 + np.arange(3000) % 3
    traces[:, 4:] = np.where(lengths[:, None] > [4, 5], traces[:, 4:], 99 * groups[:, None])
    tables = {"traces": traces, "groups": groups, "lengths": lengths, "inputs": random_rows(1, 3000, 1) & 15}
    source = StoredTraces(tables, {name: name for name in tables}, {})
    result = TESTS[name](source)
    assert result.leak is None and "at sample 4" in result.summary
    assert TESTS[name](source, samples=":4").leak is False


def test_a_bivariate_request_too_large_gets_a_range_that_fits(cli, monkeypatch):
    np.save("wide.npy", np.zeros((4, 500_000), np.int8))
    np.save("groups.npy", np.arange(4) % 2)
    status, _, error = cli("tvla", "wide.npy", "--groups", "groups.npy", "--bivariate")
    assert status == 2 and re.search(r"--samples 0:\d+ would fit", error)
    monkeypatch.setattr(memory_limit, "allowance", lambda: 1 << 20)
    arguments = ("tvla", "wide.npy", "--groups", "groups.npy", "--bivariate", "--samples")
    fitting = re.search(r"--samples (100:(\d+))", cli(*arguments, "100:")[2])
    assert cli(*arguments, fitting[1])[0] == 3 and cli(*arguments, f"100:{int(fitting[2]) + 1}")[0] == 2


def test_specific_tests_on_a_target_fire_unmasked_and_not_masked(cli):
    options = ("--window", "rounds:1-2", "-n", "6k", "--seed", 1, "--json")
    for command in (("snr",), ("tvla", "--intermediate", "sbox_output")):
        masked = (*command, "gift64", "--variant", "masked", *options)
        assert cli(*masked)[0] == 0
        status, out, _ = cli(*masked, "--masks-off", "--plot", "found.png")
        assert status == 1 and out["findings"][0]["instruction"]


def test_a_decryption_passes_through_the_same_values():
    bench = capture.Simulator(firmware.build("aes128", variant="table"))
    result = analysis.snr(
        capture.record(bench, n=3000, decrypt=True, seed=1, window="rounds:1-1"),
        intermediate=Intermediate(round="last"),
    )
    assert result.leak


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("tvla", "--bivariate", "--order", 3), "of order 2"),
        (("tvla", "--bivariate", "--chi-squared"), "not both"),
        (("tvla", "--chi-squared", "--order", 1), "no order"),
        (("tvla", "--bit", 1), "--intermediate"),
        (("tvla", "--intermediate", "sbox_ouput", "--cipher", "aes128"), "did you mean sbox_output"),
        (("tvla", "--intermediate", "input", "--bivariate"), "--cell"),
        (("tvla", "--intermediate", "output"), "open them with --outputs"),
        (("tvla", "--key", KEY.hex()), "--key does not apply"),
        (("tvla", "--max-shift", 3), "goes with --align"),
        (("tvla", "--engine", "fast"), "choose from masklab, lascar"),
        (("snr",), "give --cipher"),
        (("snr", "--cipher", "aes128"), "give the intermediate --key"),
        (("snr", "--cipher", "aes128", "--key", KEY.hex(), "--round", 11), "from 1 to 10"),
        (("snr", "--cipher", "gift64", "--key", KEY.hex()), "8 bytes"),
        (("snr", "--intermediate", "input", "--cell", 16), "from 0 to 15"),
        (("snr", "--intermediate", "input", "--bit", 1, "--value", "3"), "not both"),
        (("snr", "--intermediate", "input", "--value", "256"), "hex digits"),
        (("snr", "--intermediate", "input", "--cell", 0), "same in every trace"),
        (("tvla", "--intermediate", "input", "--cell", 0), "same in every trace"),
        (("tvla", "--intermediate", "input", "--cell", 0, "--bit", 0), "is empty"),
    ],
)
def test_bad_arguments(arguments, words, cli):
    np.save("traces.npy", noise(50)[0])
    np.save("inputs.npy", random_rows(1, 50, 16) * (np.arange(16) > 0))
    status, _, error = cli(*arguments, "traces.npy", "--inputs", "inputs.npy")
    assert status == 2 and words in error
