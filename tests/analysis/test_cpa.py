import numpy as np
import pytest
from helpers import MASKED, UNMASKED, VECTOR_PATHS, builds, external, random_rows

from masklab import analysis, capture, firmware
from masklab.analysis.accumulators.class_sums import ClassSums, counts_of, spectra
from masklab.analysis.attacks.attack_point import AttackPoint
from masklab.analysis.attacks.scoring import Scorer
from masklab.core import MasklabError, ciphers, open_traces


def record(cipher, variant=None, compiler=None, model="pipeline", n=1000, seed=1, **options):
    image = firmware.build(cipher, variant=variant, compiler=compiler)
    return capture.record(capture.Simulator(image, model=model), n=n, seed=seed, **options)


def key_of(source):
    return source.read(0, 1).keys.tobytes()


@builds(UNMASKED, quick=("gift64", "gift-cofb", "aes128"))
def test_recovers_the_whole_key_from_a_thousand_traces(entry, compiler):
    source = record(entry.cipher, entry.variant, compiler)
    result = analysis.cpa(source)
    assert (result.key, result.confirmed, result.traces) == (key_of(source), True, 1000)


@pytest.mark.parametrize("variant", ["table", "fixsliced-c"])
@pytest.mark.parametrize("cipher", ["gift64", "gift128", "gift-cofb", "aes128", "aes256"])
@pytest.mark.catalogue
def test_needs_no_outputs_no_known_polarity_and_no_scale(cipher, variant):
    source = record(cipher, variant, n=1500, window="rounds:1-2" if "aes" in cipher else "rounds:1-10")
    batch = source.read()
    inputs = batch.nonces if cipher == "gift-cofb" else batch.inputs
    result = analysis.cpa(open_traces(100 - batch.traces / 4096, inputs=inputs), cipher=cipher)
    assert (result.key, result.confirmed, result.recovered) == (key_of(source), None, True)


@pytest.mark.parametrize(
    "entry",
    [
        e
        for e in MASKED
        if e.values[0].cipher in ("gift128", "gift-cofb", "aes128")
        and e.values[0].variant in ("masked-c", "masked")
    ],
)
@pytest.mark.catalogue
def test_masks_stop_the_attack_and_switching_them_off_brings_it_back(entry):
    options = {"variant": entry.variant, "model": "value", "n": 5000, "window": "rounds:1-3"}
    assert analysis.cpa(record(entry.cipher, **options)).confirmed is False
    assert analysis.cpa(record(entry.cipher, masks_off=True, **options)).confirmed is True


@pytest.mark.parametrize("cipher", ["gift128", "aes128"])
def test_without_outputs_a_key_is_not_invented(cipher):
    inputs = random_rows(1, 3000, 16)
    only_inputs_leak = np.unpackbits(inputs, axis=1).reshape(3000, 16, 8).sum(axis=2)
    traces = np.hstack([only_inputs_leak, np.zeros((3000, 100))]) + np.random.default_rng(2).normal(
        size=(3000, 116)
    )
    result = analysis.cpa(open_traces(traces, inputs=inputs), cipher=cipher)
    assert (result.recovered, result.confirmed) == (False, None)


def test_stored_keys_are_not_used(tmp_path):
    stored = record("gift64", out=tmp_path / "set")
    key = key_of(stored)
    np.save(tmp_path / "set/keys.npy", np.zeros((1000, 16), np.uint8))
    assert analysis.cpa(open_traces(tmp_path / "set")).key == key
    np.save(tmp_path / "set/outputs.npy", random_rows(1, 1000, 8))
    assert analysis.cpa(open_traces(tmp_path / "set")).confirmed is False


@pytest.mark.parametrize(
    ("cipher", "options"),
    [
        ("gift64", {"plan": "fixed-vs-random", "n": 2000}),
        ("gift64", {"plan": "fixed-vs-random-key", "n": 2000}),
        ("gift-cofb", {"decrypt": True, "ad_bytes": 0, "message_bytes": 0}),
        ("gift128", {"variant": "table", "window": "all"}),
        ("gift64", {"n": 30_000, "window": "rounds:2-5"}),
    ],
)
@pytest.mark.catalogue
def test_other_captures_give_the_key_too(cipher, options):
    key = bytes(range(16))
    assert analysis.cpa(record(cipher, key=key, **options), jobs=2).key == key


@pytest.mark.parametrize(
    ("options", "cipher", "message"),
    [
        ({"cipher": "gift64"}, "aes128", "are of gift64"),
        ({"cipher": "gift-cofb", "vary": "message"}, None, "same input"),
    ],
)
def test_hopeless_attacks_are_refused(options, cipher, message):
    with pytest.raises(MasklabError, match=message):
        analysis.cpa(record(n=100, **options), cipher=cipher)


@pytest.mark.parametrize("path", VECTOR_PATHS)
@pytest.mark.parametrize("name", ["aes128", "gift128"])
def test_class_sums_give_pearson_correlations_even_for_skewed_inputs(name, path, monkeypatch):
    monkeypatch.setenv("MASKLAB_VECTOR_PATH", path)
    target, rng = AttackPoint.of(ciphers.get(name)), np.random.default_rng(1)
    size = len(target.sbox)
    values = (rng.random((200, 8)) ** 2 * size).astype(np.uint8)
    traces = rng.normal(2048, 5, (200, 300))
    sums = ClassSums(size)
    for rows in (slice(0, 77), slice(77, 200)):
        sums.update(traces[rows], values[rows])
    scorer = Scorer(target, counts_of(sums))
    for tile in spectra(sums):
        scorer.add(tile)
    # The model is the output's weight, less its best fit by the input's single bits.
    linear = np.column_stack(
        [np.ones(size), *(np.arange(size) >> bit & 1 for bit in range(size.bit_length() - 1))]
    )
    model = target.output_bits.sum(axis=0)
    model = model - linear @ np.linalg.lstsq(linear, model, rcond=None)[0]
    predictions = model[values[:, 3] ^ target.guesses[:, None]]
    expected = np.abs(np.corrcoef(predictions, traces.T)[: len(predictions), len(predictions) :]).max(axis=1)
    np.testing.assert_allclose(scorer.rankings()["weight"].scores[3], expected, atol=1e-4)


def test_real_chipwhisperer_project(cli):
    status, out, _ = cli("cpa", external("traces/newae-projects/Tutorial_B5.cwp"), "--cipher", "aes128")
    assert status == 0 and "2b7e151628aed2a6abf7158809cf4f3c" in out


def test_real_loose_arrays(cli):
    traces, inputs = external("traces/course-aes/traces.npy"), external("traces/course-aes/textins.npy")
    status, out, _ = cli("cpa", traces, "--inputs", inputs, "--cipher", "aes128", "--json")
    assert (status, out["key"], out["confirmed"]) == (0, "4834636b33726d346e2d6c3333743432", None)


def test_real_misaligned_traces_give_no_key(cli):
    status, out, _ = cli(
        "cpa", external("traces/newae-projects/jittertime.cwp"), "--cipher", "aes128", "--json"
    )
    assert (status, out["confirmed"]) == (3, False)
