"""Plans, repeatability, noise, and chains replayed through the serial line."""

import pickle

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from helpers import VECTOR_PATHS
from scipy import stats

from masklab import analysis, capture, firmware
from masklab.capture.simpleserial.client import HarnessClient
from masklab.core import MasklabError, ciphers


def bench(cipher="gift64", variant=None, **options):
    return capture.Simulator(firmware.build(cipher, variant=variant), **options)


def chain(first, count):
    """The standard chain of blocks, by OpenSSL."""
    cipher = Cipher(algorithms.AES(bytes.fromhex("123456789abcdef123456789abcde0f0")), modes.CBC(first))
    return first + cipher.encryptor().update(bytes(16 * (count - 1)))


def test_fixed_vs_random_uses_the_standard_aes_constants():
    source = capture.record(bench("aes128"), plan="fixed-vs-random", n=20_000, window="rounds:1-1", seed=1)
    late, batch = source.read(17_000), source.read()
    fixed, varying = (batch.select(batch.groups == group) for group in (0, 1))
    assert {row.tobytes().hex() for row in batch.keys} == {"0123456789abcdef123456789abcdef0"}
    assert {row.tobytes().hex() for row in fixed.inputs} == {"da39a3ee5e6b4b0d3255bfef95601890"}
    assert {row.tobytes().hex() for row in fixed.outputs} == {"8d9d32bc8889fb06f461bf6990f1c3c5"}
    assert varying.inputs[1].tobytes().hex() == "bc16355a9f3620d82267a562c361d364"
    assert varying.inputs.tobytes() == chain(bytes(16), len(varying))
    assert (late.inputs == batch.inputs[17_000:]).all()


def test_aes256_has_its_own_constants():
    batch = capture.record(bench("aes256"), plan="fixed-vs-random", n=50, seed=1).read()
    assert batch.keys[0].tobytes().hex() == "0123456789abcdef123456789abcdef023456789abcdef013456789abcdef012"
    assert batch.inputs[batch.groups == 0][0].tobytes().hex() == "da39a3ee5e6b4b0d3255bfef95601895"


def test_fixed_vs_random_key_uses_the_standard_aes_constants():
    batch = capture.record(
        bench("aes128"), plan="fixed-vs-random-key", n=9000, window="rounds:1-1", seed=1
    ).read()
    fixed, varying = (batch.select(batch.groups == group) for group in (0, 1))
    assert {row.tobytes().hex() for row in fixed.keys} == {"811e3731b0120a7842781e22b25cddf9"}
    assert fixed.inputs.tobytes() == chain(b"\xaa" * 16, len(fixed))
    assert varying.inputs.tobytes() == chain(b"\xcc" * 16, len(varying))
    assert varying.keys.tobytes() == chain(b"\x53" * 16, len(varying))


@pytest.mark.parametrize("decrypt", [False, True])
@pytest.mark.parametrize(
    ("name", "middle"), [("aes128", 5), ("gift64", 14), ("gift128", 20), ("gift-cofb", 20)]
)
def test_semi_fixed_pins_the_middle_state_behind_inputs_that_all_differ(name, middle, decrypt):
    batch = capture.record(bench(name), plan="semi-fixed", n=200, decrypt=decrypt, seed=1).read()
    fixed, cipher = batch.select(batch.groups == 0), ciphers.get("giftb128" if name == "gift-cofb" else name)
    blocks = fixed.nonces if name == "gift-cofb" else fixed.outputs if decrypt else fixed.inputs
    kept = cipher.block_bytes * 3 // 4
    states = {row[:kept].tobytes() for row in cipher.encrypt(fixed.keys, blocks, middle)}
    assert states == {bytes.fromhex("8b8a490bdf7c00bdd7e6066c")[:kept]}
    assert len(np.unique(blocks, axis=0)) == len(blocks)


def test_classes_are_fair_coin_flips():
    groups = (
        capture.record(bench(), plan="fixed-vs-random", n=40_000, window="rounds:1-1", seed=2).read().groups
    )
    assert stats.binomtest(int(groups.sum()), len(groups)).pvalue > 0.001
    for lag in (1, 2, 512, 8192):  # the next row, the next call in a lane, the next block
        assert abs(np.corrcoef(groups[lag:], groups[:-lag])[0, 1]) < 0.025


@pytest.mark.parametrize(("vary", "column"), [("nonce", "nonces"), ("ad", "ad"), ("message", "inputs")])
def test_an_aead_varies_one_thing(vary, column):
    batch = capture.record(bench("gift-cofb"), n=50, vary=vary, ad_bytes=5, message_bytes=20).read()
    assert (batch.ad.shape, batch.outputs.shape, batch.groups) == ((50, 5), (50, 36), None)
    distinct = {
        name: len(np.unique(getattr(batch, name), axis=0)) for name in ("nonces", "ad", "inputs", "keys")
    }
    assert distinct == {"nonces": 1, "ad": 1, "inputs": 1, "keys": 1, column: 50}


def test_windows_partition_the_work():
    simulator = bench("gift128", noise=0)

    def traces(window):
        return capture.record(simulator, n=70, window=window, seed=1)

    whole = traces("cipher")
    starts = {number: at for at, number in whole.round_starts()}
    assert (traces("rounds:3-7").read().traces == whole.read().traces[:, starts[3] : starts[8]]).all()
    both = np.hstack([traces("key-schedule").read().traces, whole.read().traces])
    assert (traces("all").read().traces == both).all()


@pytest.mark.parametrize("path", VECTOR_PATHS)
@pytest.mark.parametrize("variant", ["table", "masked-c"])
@pytest.mark.catalogue
def test_a_seed_gives_the_same_traces_on_any_path_and_any_jobs(path, variant, monkeypatch, tmp_path):
    options = {"plan": "fixed-vs-random", "n": 17_000, "window": "rounds:2-2", "seed": 9}
    monkeypatch.setenv("MASKLAB_VECTOR_PATH", "portable")
    source = capture.record(bench("gift64", variant, model="strict"), **options)
    expected, verdict = source.read(), analysis.tvla(source, jobs=1)
    monkeypatch.setenv("MASKLAB_VECTOR_PATH", path)
    simulator = bench("gift64", variant, model="strict")
    stored = capture.record(simulator, out=tmp_path / "set", jobs=3, **options).read()
    for name, column in {"traces": expected.traces, **expected.columns()}.items():
        assert (getattr(stored, name) == column).all(), name
    assert (analysis.tvla(capture.record(simulator, **options), jobs=3).t == verdict.t).all()
    assert (
        capture.record(simulator, **{**options, "seed": 10}).read(0, 5).traces != expected.traces[:5]
    ).any()


def test_any_rows_can_be_read_again_even_after_pickling():
    source = capture.record(bench(variant="masked-c"), n=10_003, window="rounds:1-1", seed=3)
    whole, copy = source.read(), pickle.loads(pickle.dumps(source))
    assert len(np.unique(whole.inputs, axis=0)) == len(whole) == 10_003
    for start, stop in [(0, 1), (511, 513), (5000, 9000), (10_002, 10_003)]:
        assert (copy.read(start, stop).traces == whole.traces[start:stop]).all()
    with pytest.raises(MasklabError, match="outside"):
        source.read(0, 10_004)


def test_a_seed_gives_the_same_inputs_whatever_the_variant():
    sources = [capture.record(bench("gift128", v), n=9000, seed=3) for v in ("table", "masked-c")]
    assert sources[0].stride != sources[1].stride
    assert (sources[0].read(8000, 8300).inputs == sources[1].read(8000, 8300).inputs).all()


def test_without_a_seed_captures_differ_and_say_how_to_repeat_them():
    first, second = (capture.record(bench(), n=5) for _ in range(2))
    assert (first.read().inputs != second.read().inputs).any()
    assert (capture.record(bench(), n=5, seed=first.meta["seed"]).read().traces == first.read().traces).all()


@pytest.mark.parametrize(
    ("cipher", "variant", "window"),
    [("aes128", "masked-c", "all"), ("gift-cofb", "masked-c", "cipher"), ("gift64", "table", "rounds:2-9")],
)
def test_a_chain_replayed_through_the_uart_gives_the_same_traces(cipher, variant, window):
    simulator = bench(cipher, variant, noise=0)
    source = capture.record(simulator, plan="fixed-vs-random", n=20_000, window=window, seed=4)
    block, lane, lanes = 8192 // source.stride, 21, source.meta["bench"]["lanes"]
    calls = source._schedule.draw(1).calls

    def replay(sequence):
        scope = capture.SimulatedScope(simulator, window=window)
        scope.adc.samples, target = source.samples, HarnessClient(scope._board, simulator.image.layout)
        for call in sequence:
            target.send(call)
            scope.arm()
            target.execute(source._schedule.operation)
            assert scope.capture() is False
            yield scope.get_last_trace(as_int=True) - 1024

    rows = [lane + step * lanes for step in range(4)]
    recorded = [calls[row : row + 1] for row in rows]
    expected = source.read(block * source.stride, block * source.stride + 4 * lanes).traces[rows]
    warm_up = source._schedule.draw(block, lanes, warm_up=True).calls[lane : lane + 1]
    assert (np.array(list(replay([warm_up, *recorded]))[1:]) == expected).all()
    if "rounds" not in window:  # the control: what the call before left in memory matters
        assert (next(replay(recorded)) != expected[0]).any()


@pytest.mark.parametrize("sigma", [0.6, 5, 32, 2000])
def test_the_noise_is_gaussian_and_independent(sigma, asm_target):
    image = asm_target("MASKLAB_BEGIN; .rept 101; nop; .endr; MASKLAB_END")
    noise = (
        capture.record(capture.Simulator(image, noise=sigma), n=40_000, seed=1).read().traces.astype(float)
    )
    noise -= capture.record(capture.Simulator(image, noise=0), n=1, seed=1).read().traces
    assert noise.std() == pytest.approx(np.sqrt(sigma**2 + 1 / 12), rel=0.004)
    assert abs(noise.mean()) < 0.002 * sigma + 0.001
    edges = np.unique(np.round(np.linspace(-4.5, 4.5, 37) * sigma)) + 0.5
    observed = np.bincount(np.searchsorted(edges, noise.ravel()), minlength=len(edges) + 1)
    expected = np.diff(stats.norm.cdf([-np.inf, *edges, np.inf], scale=sigma)) * noise.size
    assert (np.abs(observed - expected) < 5 * np.sqrt(expected) + 0.01 * expected).all()
    for values in (noise, noise**2):
        assert np.abs(np.corrcoef(values.T) - np.eye(101)).max() < 5 / 200
        assert abs(np.corrcoef(values[1:].ravel(), values[:-1].ravel())[0, 1]) < 0.003


def test_masks_are_fresh_and_masks_off_zeroes_them(c_target):
    body = """for (int i = 0; i < 4; i++)
        output[i] = input[16 + i], output[4 + i] = key[16 + i], output[8 + i] = random[i];"""
    simulator = capture.Simulator(c_target(body, shares=2))
    on, off = (
        capture.record(simulator, plan="fixed-vs-random", n=1000, masks_off=off, seed=1).read()
        for off in (False, True)
    )
    assert len(np.unique(on.outputs[:, :12].copy().view("<u4"))) == 3000 and not off.outputs.any()
    assert (on.inputs == off.inputs).all()
