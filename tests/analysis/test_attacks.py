"""Hypotheses, last rounds, second order, templates, ranks and enumeration."""

import math
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from helpers import need_module, random_rows, slow_unless, weight
from hypothesis import given, settings
from hypothesis import strategies as st

from masklab import analysis, capture, firmware
from masklab.analysis.attacks.attack_point import AttackPoint
from masklab.analysis.attacks.pearson import Moments
from masklab.core import MasklabError, ciphers, open_traces
from masklab.core.ciphers.aes import SBOX

KEY = bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c")
AES = ciphers.get("aes128")
BLOCK_CIPHERS = ["gift64", "giftb64", "gift128", "giftb128", "aes128", "aes256"]


@cache
def bench(cipher, variant):
    return capture.Simulator(firmware.build(cipher, variant=variant))


def modelled(leak, count=300, sigma=1.0, seed=1, outputs=True):
    """One sample for each byte of what `leak` makes of AES's intermediates."""
    inputs = random_rows(seed, count, 16)
    traces = leak(AES.intermediates(KEY, inputs)) + np.random.default_rng(seed).normal(0, sigma, (count, 16))
    return open_traces(traces, inputs=inputs, outputs=AES.encrypt(KEY, inputs) if outputs else None)


def sbox_weight(values):
    return weight(values["sbox_output"][0])


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("name", BLOCK_CIPHERS)
def test_round_keys_lead_back_to_the_master_key(name, last):
    target = AttackPoint.of(ciphers.get(name), last)
    blocks = random_rows(9, 20, target.block.block_bytes)
    for key in random_rows(1, 5, target.block.key_bytes):
        found = target.round_keys(key.tobytes())
        cells = np.frombuffer(b"".join(found), np.uint8)
        assert np.isin(cells, target.guesses).all() and (target.master_keys(cells[None]) == key).all()
        values = target.block.intermediates(key, blocks)["sbox_output" if last else "sbox_input"]
        known = target.block.encrypt(key, blocks) if last else blocks
        for stage, number in enumerate(target.rounds):
            assert (
                target.before_key(known, found[:stage]) ^ np.frombuffer(found[stage], np.uint8)
                == values[number - 1]
            ).all()


@pytest.mark.parametrize(
    ("options", "leak"),
    [
        ({"hypothesis": "weight"}, sbox_weight),
        ({"hypothesis": "distance"}, lambda v: weight(v["sbox_output"][0] ^ v["sbox_input"][0])),
        ({"bit": 5}, lambda v: 3 * (v["sbox_output"][0] >> 5 & 1)),
        ({"hypothesis": "weight", "round": "last"}, lambda v: weight(v["sbox_input"][9])),
        (
            {"hypothesis": "distance", "round": "last"},
            lambda v: weight(v["sbox_input"][9] ^ v["round_output"][9]),
        ),
        (
            {"hypothesis": lambda known, guess: -np.sin(SBOX[known ^ guess] / 3.0)},
            lambda v: 3 * np.sin(v["sbox_output"][0] / 3.0),
        ),
    ],
)
def test_each_hypothesis_finds_the_key_in_its_own_leak_and_not_in_another(options, leak):
    result = analysis.cpa(modelled(leak), cipher="aes128", **options)
    assert (result.key, result.confirmed, result.tried) == (KEY, True, 1)
    other = modelled(lambda values: weight(values["sbox_output"][4]))
    assert analysis.cpa(other, cipher="aes128", near_misses=1, **options).confirmed is False


@pytest.mark.parametrize(
    ("name", "variant"),
    [*((name, "fixsliced") for name in BLOCK_CIPHERS[::2]), ("aes256", "table"), ("giftb128", "table")],
)
def test_the_last_round_of_firmware(name, variant):
    source = capture.record(bench(name, variant), n=2000, seed=1)
    result = analysis.cpa(source, round="last")
    assert (result.key, result.round) == (source.read(0, 1).keys.tobytes(), "last")


def test_decryptions_are_attacked_at_the_round_that_runs_first():
    source = capture.record(bench("gift64", "fixsliced"), n=1500, seed=1, decrypt=True, key=KEY)
    for round, expected in ((None, "last"), ("first", "first")):
        result = analysis.cpa(source, round=round)
        assert (result.key, result.confirmed, result.round) == (KEY, True, expected)


def test_ciphertexts_alone_are_enough_for_the_last_round():
    batch = capture.record(bench("aes128", "table"), n=600, seed=1, key=KEY, window="rounds:8-10").read()
    result = analysis.cpa(open_traces(batch.traces, outputs=batch.outputs), cipher="aes128", round="last")
    assert (result.key, result.recovered, result.confirmed) == (
        KEY,
        True,
        None,
    ) and "no inputs" in result.summary


def test_any_predictions_correlate_as_in_numpy():
    random, moments = np.random.default_rng(1), [Moments(), Moments()]
    traces, predictions = random.normal(1e6, 1, (90, 7)), random.normal(-50, 1, (90, 4))
    for part, rows in ((0, slice(10)), (1, slice(10, 11)), (0, slice(11, 90))):
        moments[part].update(traces[rows], predictions[rows])
    moments[0].merge(moments[1])
    np.testing.assert_allclose(moments[0].result(), np.corrcoef(predictions.T, traces.T)[:4, 4:], atol=1e-8)


@pytest.mark.parametrize(
    ("name", "rounds", "count", "distance"),
    [("gift128", "2-3", 30_000, None), slow_unless(False, "aes128", "1-1", 100_000, 8)],
)
def test_second_order_cpa_breaks_first_order_masking(name, rounds, count, distance):
    source = capture.record(bench(name, "masked"), n=count, seed=1, key=KEY, window=f"rounds:{rounds}")
    result = analysis.cpa(source, order=2, distance=distance, hypothesis="sliced")
    assert (result.key, result.confirmed, result.order) == (KEY, True, 2)
    assert not analysis.cpa(source, hypothesis="sliced").recovered


def test_second_order_pairs_reach_as_far_as_asked():
    inputs, masks = random_rows(1, 3000, 16), random_rows(2, 3000, 16)
    shares = [masks, masks ^ SBOX[inputs ^ np.frombuffer(KEY, np.uint8)]]
    traces = np.hstack([weight(share) for share in shares]) + np.random.default_rng(1).normal(
        900, 0.5, (3000, 32)
    )
    source = open_traces(traces, inputs=inputs, outputs=AES.encrypt(KEY, inputs))
    found = [
        analysis.cpa(source, cipher="aes128", order=2, distance=d, hypothesis="weight").confirmed
        for d in (15, 16)
    ]
    assert found == [False, True]


def test_near_misses_are_enumerated():
    source = modelled(sbox_weight, count=55, sigma=2)
    options = {"cipher": "aes128", "hypothesis": "weight"}
    rank = analysis.disclosure(source, key=KEY, **options).points[-1]
    result = analysis.cpa(source, near_misses="100k", **options)
    assert result.key == KEY and rank.lower > 3 and rank.lower <= math.log2(result.tried - 1) <= rank.upper
    assert not analysis.cpa(source, near_misses=result.tried - 2, **options).recovered


SCORES = st.integers(0, 10_000).map(lambda seed: np.random.default_rng(seed).normal(size=(4, 6)))


@settings(max_examples=40)
@given(scores=SCORES, key=st.tuples(*[st.integers(0, 5)] * 4), count=st.integers(1, 1500), ties=st.booleans())
def test_ranks_and_enumeration_agree_with_brute_force(scores, key, count, ties):
    scores = np.rint(2 * scores) if ties else scores
    totals = {guess: scores[range(4), guess].sum() for guess in product(range(6), repeat=4)}
    rank = analysis.key_rank(scores, np.array(key))
    assert rank.lower <= sum(total >= totals[key] for total in totals.values()) <= rank.upper
    assert ties or rank.upper - rank.lower <= 6
    keys = list(map(tuple, analysis.likeliest_keys(scores, count).tolist()))
    assert len(set(keys)) == len(keys)
    np.testing.assert_allclose(
        [totals[k] for k in keys], sorted(totals.values(), reverse=True)[:count], atol=1e-12
    )


def test_a_whole_key_is_ranked_as_scalib_ranks_it():
    need_module("scalib")
    from scalib.postprocessing import rank_nbin

    scores = np.random.default_rng(1).normal(size=(16, 256))
    scores[range(16), list(KEY)] += 1.5
    rank, (lowest, _, highest) = (
        analysis.key_rank(scores, KEY),
        rank_nbin(scores.max() - scores, list(KEY), 4096),
    )
    assert rank.lower <= highest and lowest <= rank.upper and math.log2(rank.upper / rank.lower) < 0.5
    assert analysis.key_rank(np.zeros((16, 256)), KEY).bits == 128


def test_guessing_entropy_falls_and_noise_puts_off_disclosure(tmp_path):
    options = {"cipher": "aes128", "hypothesis": "weight", "key": KEY, "repeats": 3}
    quiet, noisy = (analysis.disclosure(modelled(sbox_weight, 3000, sigma), **options) for sigma in (1, 3))
    assert 8 < quiet.traces_to_disclosure * 3 < noisy.traces_to_disclosure <= 1000
    assert noisy.points[0].guessing_entropy > 100 and noisy.guessing_entropy == 0 and not noisy.conditional
    assert len(noisy.plot(tmp_path / "rank.png").axes) == 2
    silent = analysis.disclosure(modelled(lambda _: 0, 300), **options)
    assert silent.traces_to_disclosure is None and silent.guessing_entropy > 115


def test_the_rank_of_a_gift_key_is_conditional(cli):
    status, out, _ = cli(
        "cpa", "gift128", "--window", "rounds:2-3", "--rank", "--repeats", 2, "--seed", 1, "--json"
    )
    ranks = out["disclosure"]
    assert status == 0 and ranks["conditional"] and 50 < ranks["traces_to_disclosure"] <= 1000
    assert ranks["points"][0]["guessing_entropy"] > 80


@pytest.mark.parametrize(
    ("name", "variant", "count"), [("aes128", "table", 40), ("gift128", "fixsliced", 150)]
)
def test_templates_need_fewer_traces_than_cpa(name, variant, count):
    window = "rounds:1-1" if name == "aes128" else "rounds:1-3"
    profile = capture.record(
        bench(name, variant), n=20_000, plan="fixed-vs-random-key", seed=1, window=window
    )
    source = capture.record(bench(name, variant), n=count, key=KEY, seed=2, window=window)
    result = analysis.template(source, profile=profile)
    assert (result.key, result.confirmed, result.method) == (KEY, True, "template")
    assert not analysis.cpa(source).recovered


def test_templates_rank_as_scalibs_lda_does():
    need_module("scalib")
    from scalib.modeling import Lda, LdaAcc

    inputs, keys = random_rows(1, 20_000, 16), random_rows(2, 20_000, 16)
    leak = weight(SBOX[inputs ^ keys]) + np.random.default_rng(3).normal(0, 2, inputs.shape)
    profile = open_traces(np.rint(20 * leak).astype(np.int16), inputs=inputs, keys=keys)
    batch = modelled(sbox_weight, 12, 2, seed=5).read()
    traces = np.rint(20 * batch.traces).astype(np.int16)
    ours = analysis.disclosure(
        open_traces(traces, inputs=batch.inputs), cipher="aes128", key=KEY, profile=profile, points=1
    )
    learner = LdaAcc(nc=256, pois=[[box] for box in range(16)])
    learner.fit_u(profile.read().traces, (inputs ^ keys).astype(np.uint16))
    logs = np.log(Lda(learner, p=1).predict_proba(traces))
    scores = [
        logs[box][np.arange(12)[:, None], batch.inputs[:, box, None] ^ np.arange(256)].sum(0)
        for box in range(16)
    ]
    assert 20 < ours.guessing_entropy == pytest.approx(analysis.key_rank(np.array(scores), KEY).bits, abs=0.5)


def test_the_template_command(cli):
    options = ("gift64", "--variant", "table", "--window", "rounds:2-5", "--seed", 1)
    assert (
        cli("template", *options, "--profile", "2k", "-n", 60, "--key", KEY.hex(), "--json")[1]["key"]
        == KEY.hex()
    )
    cli("capture", *options, "-n", "4k", "--plan", "fixed-vs-random-key", "--out", "known")
    cli("capture", *options, "-n", 60, "--key", KEY.hex(), "--out", "secret")
    status, out, _ = cli(
        "template", "secret", "--profile", "known", "--rank", "--align", "--plot", "rank.png"
    )
    assert status == 0 and KEY.hex() in out and "ranks the key first" in out
    assert "lean towards it" not in out
    cli("capture", *options, "-n", 500, "--key", "11" * 16, "--out", "one-key")
    assert "lean towards it" in cli("template", "secret", "--profile", "one-key")[1]


def test_a_selection_function_in_a_file(cli):
    batch = modelled(sbox_weight).read()
    np.savez("set.npz", traces=batch.traces, inputs=batch.inputs, outputs=batch.outputs)
    Path("my model.py").write_text(
        "import numpy as np\nfrom masklab.core.ciphers.aes import SBOX\n"
        "def selection(known, guess): return SBOX[known ^ guess] >> 4\n"
        "def flat(known, guess): return known[:, 0]\n"
        "def broken(known, guess): return 1 / 0\n"
        "def undefined(known, guess): return known * np.nan\n"
    )
    command = ("cpa", "set.npz", "--cipher", "aes128", "--hypothesis")
    assert cli(*command, "my model.py", "--json")[1]["key"] == KEY.hex()
    for name, words in (
        ("flat", "shape"),
        ("broken", "ZeroDivision"),
        ("undefined", "NaN"),
        ("none", "no function"),
    ):
        status, _, error = cli(*command, f"my model.py:{name}")
        assert status == 2 and words in error


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("cpa", "--order", 3), "from 1 to 2"),
        (("cpa", "--distance", 3), "--order 2"),
        (("cpa", "--round", 3), "choose from first, last"),
        (("cpa", "--hypothesis", "wieght"), "did you mean weight"),
        (("cpa", "--hypothesis", "gone.py"), "does not exist"),
        (("cpa", "--hypothesis", "weight", "--bit", 1), "hypothesis bit"),
        (("cpa", "--bit", 8), "from 0 to 7"),
        (("cpa", "--near-misses", "1G"), "4,194,304"),
        (("cpa", "--repeats", 2), "--rank"),
        (("cpa", "--rank"), "give --key"),
        (("cpa", "--rank", "--key", "00" * 16), "does not fit"),
        (("cpa", "--rank", "--key", KEY.hex(), "--repeats", 100), "fewer repeats"),
        (("template",), "--profile TRACES"),
        (("template", "--profile", "set.npz"), "hold no keys"),
        (("template", "--profile", "keyed.npz", "--fit", "classes"), "at least 1,0"),
        (("template", "--profile", "short.npy"), "same operation and length"),
    ],
)
def test_bad_arguments(arguments, words, cli):
    batch = modelled(sbox_weight, 50).read()
    np.savez("set.npz", traces=batch.traces, inputs=batch.inputs, outputs=batch.outputs)
    np.savez("keyed.npz", traces=batch.traces, inputs=batch.inputs, keys=batch.outputs)
    np.save("short.npy", batch.traces[:, :3])
    status, _, error = cli(*arguments, "set.npz", "--cipher", "aes128")
    assert status == 2 and words in error


def test_an_aead_has_no_last_round_to_attack():
    with pytest.raises(MasklabError, match='`round="first"`'):
        analysis.cpa(modelled(sbox_weight), cipher="gift-cofb", round="last")
