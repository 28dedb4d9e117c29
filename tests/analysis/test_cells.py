"""Attacks cell by cell, and templates from few traces."""

import numpy as np
import pytest
from helpers import external, random_rows, weight

from masklab import analysis, capture, firmware
from masklab.core import MasklabError, ciphers, open_traces
from masklab.core.ciphers.aes import SBOX

AES = ciphers.get("aes128")
#: FIPS 197, appendix A.1, and the last round key that it gives.
KEY, LAST_KEY = bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c"), "d014f9a8c9ee2589e13f0cc8b6630ca6"


def leaking(count, seed, key=KEY, cells=range(16), noise=1.0, number=1, offset=0):
    """Cell c leaks at the sample 10 + 3c."""
    inputs = random_rows(seed, count, 16)
    values = AES.sbox_inputs(key, inputs, number)
    traces = np.random.default_rng(seed).normal(offset, noise, (count, 70))
    for cell in cells:
        traces[:, 10 + 3 * cell] += weight(SBOX[values[:, cell]] if number == 1 else values[:, cell])
    return traces, inputs


@pytest.mark.parametrize("hypothesis", ["weight", lambda known, guess: weight(SBOX[known ^ guess])])
def test_each_cell_against_numpys_correlations(hypothesis):
    traces, inputs = leaking(60, 1, noise=2.5)
    source = open_traces(traces, inputs=inputs, key=KEY)
    result = analysis.cpa(source, cipher="aes128", hypothesis=hypothesis, samples="5:")
    for cell in result.cells:
        predictions = weight(SBOX[inputs[:, cell.cell] ^ np.arange(256)[:, None]])
        r = np.abs(np.corrcoef(predictions, traces[:, 5:].T)[:256, 256:])
        order = np.argsort(-r.max(axis=1)).tolist()
        assert [cell.guess, *dict(cell.runners_up)] == order[:4]
        assert (cell.sample, cell.rank) == (5 + r[order[0]].argmax(), 1 + order.index(KEY[cell.cell]))
        assert cell.score == pytest.approx(r.max(), abs=1e-4)
    assert len(result.cells) == 16 and len({cell.rank for cell in result.cells}) > 3


def test_the_variance_that_a_key_explains():
    traces, inputs = leaking(300, 2)
    result = analysis.cpa(open_traces(traces, inputs=inputs), cipher="aes128")
    bits = np.unpackbits(SBOX[inputs ^ np.frombuffer(KEY, np.uint8)], axis=1)
    expected = np.square(np.corrcoef(bits.T, traces.T)[:128, 128:]).sum(axis=0)
    assert result.explained[1] == pytest.approx(expected, abs=1e-4)
    assert all(cell.rank is None for cell in result.cells)


def test_cells_in_the_terminal_and_the_last_round_key(cli):
    traces, inputs = leaking(300, 3, number=10)
    np.savez("t.npz", traces=traces, plaintext=inputs, ciphertext=AES.encrypt(KEY, inputs))
    arguments = ("cpa", "t.npz", "--cipher", "aes128", "--round", "last")
    status, out, _ = cli(*arguments)
    assert status == 0 and f"The last round's key is {LAST_KEY}." in out
    assert ["10", "0", "d0"] in [line.split()[:3] for line in out.splitlines()]
    result = cli(*arguments, "--json")[1]
    assert result["round_key"] == LAST_KEY and [cell["sample"] for cell in result["cells"]] == [
        *range(10, 58, 3)
    ]
    assert result["cells"][0].keys() == {"round", "cell", "guess", "score", "sample", "runners_up", "rank"}


def test_only_some_cells(cli):
    traces, inputs = leaking(400, 4, cells=[2, 5, 6])
    np.savez("t.npz", traces=traces, plaintext=inputs, ciphertext=AES.encrypt(KEY, inputs))
    arguments = ("cpa", "t.npz", "--cipher", "aes128", "--json")
    status, result, _ = cli(*arguments, "--cell", "2,5-6", "--rank", "--key", KEY.hex())
    assert (status, result["key"], result["disclosure"]["guessing_entropy"]) == (0, None, 0)
    assert [(c["cell"], c["guess"], c["rank"]) for c in result["cells"]] == [
        (c, KEY[c], 1) for c in (2, 5, 6)
    ]
    assert [cli(*arguments, "--cell", 2, *more)[0] for more in ([], ["--cell", 3])] == [0, 3]
    for cells in ("16", "x", "5-2"):
        with pytest.raises(MasklabError, match="cell"):
            analysis.cpa(open_traces("t.npz"), cipher="aes128", cell=cells)


def test_cells_of_several_rounds_are_those_of_the_key():
    source = capture.record(capture.Simulator(firmware.build("gift64")), n=2000, window="rounds:1-6", seed=1)
    result = analysis.cpa(source)
    assert [(cell.round, cell.cell) for cell in result.cells] == [
        (r, c) for r in range(2, 6) for c in range(16)
    ]
    round_keys = ciphers.get("gift64").intermediates(result.key, bytes(8))["round_key"][:4].ravel()
    assert result.confirmed and [cell.guess for cell in result.cells] == round_keys.tolist()


@pytest.mark.parametrize(("count", "words"), [(100, "Hamming weight"), (400, "bits")])
def test_a_regression_is_chosen_for_a_small_profile(count, words, cli):
    other = bytes(range(16))
    for name, arrays in (("profile", leaking(count, 5, other, noise=0.4)), ("t", leaking(25, 6, noise=0.4))):
        np.save(f"{name}.npy", arrays[0]), np.save(f"{name}_in.npy", arrays[1])
    arguments = (
        "template",
        "t.npy",
        "--inputs",
        "t_in.npy",
        "--cipher",
        "aes128",
        "--profile",
        "profile.npy",
    )
    assert "--profile-inputs" in cli(*arguments)[2]
    arguments += ("--profile-inputs", "profile_in.npy", "--profile-key", other.hex())
    status, result, _ = cli(*arguments, "--json")
    assert (status, result["key"]) == (0, KEY.hex()) and words in " ".join(result["notes"])
    assert "need at least" in cli(*arguments, "--fit", "classes")[2]


@pytest.mark.parametrize("attacked", [{"cells": range(15)}, {"cells": [], "offset": 9}])
def test_a_regression_believes_no_cell_that_does_not_leak(attacked):
    traces, inputs = leaking(100, 7, noise=0.4)
    profile = open_traces(traces, inputs=inputs, key=KEY)
    for seed in range(8, 14):
        traces, inputs = leaking(200, seed, noise=0.4, **attacked)
        result = analysis.template(open_traces(traces, inputs=inputs), profile=profile, cipher="aes128")
        assert not result.recovered and result.exposed == len(attacked["cells"])


def test_twenty_real_traces_give_the_key():
    traces, inputs = (np.load(external(f"traces/course-aes/{name}.npy")) for name in ("traces", "textins"))
    key = "4834636b33726d346e2d6c3333743432"
    profile = open_traces(traces[:80], inputs=inputs[:80], key=key)
    source = open_traces(traces[80:], inputs=inputs[80:])
    assert analysis.template(source, profile=profile, cipher="aes128").key.hex() == key
    assert analysis.cpa(source, cipher="aes128").key.hex() != key
