"""lascar's engines behind `--engine`, and traces as its containers."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import need, random_rows, weight

from masklab import analysis, capture, firmware
from masklab.analysis.attacks.pearson import Moments
from masklab.analysis.passes.lascar_bridge import LascarMoments, import_lascar
from masklab.core import MasklabError, ciphers, open_traces
from masklab.core.ciphers.aes import SBOX

KEY = bytes(range(16))


@pytest.fixture(autouse=True)
def lascar():
    try:
        return import_lascar()
    except MasklabError:
        return need(False, "lascar")


@pytest.mark.catalogue
def test_importing_it_leaves_numpy_and_the_terminal_alone():
    script = """
import numpy as np
from masklab import analysis, core
before = np.geterr(), np.geterrcall()
{}
print((np.geterr(), np.geterrcall()) == before)
"""
    uses = "analysis.tvla(core.open_traces(np.ones((40, 2)), groups=np.arange(40) % 2), engine='lascar')"
    for line, expected in ((uses, "True\n"), ("import lascar", "False\n")):
        done = subprocess.run(
            [sys.executable, "-c", script.format(line)], input="", capture_output=True, text=True
        )
        assert (done.stdout, done.stderr) == (expected, "")


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.catalogue
def test_its_t_is_ours(order, in_blocks, monkeypatch):
    monkeypatch.setattr("masklab.core.traces.stored.BATCH_BYTES", 8 * 6 * 300)
    random = np.random.default_rng(1)
    groups = np.arange(3000) // 1500 if in_blocks else random.integers(0, 2, 3000)
    traces = np.rint(random.normal(30_000, 40, (3000, 6))).astype(np.int16)
    traces[:, 0], traces[:, 1] = 7, traces[:, 1] + 30 * groups
    source = open_traces(traces, groups=groups)
    ours, theirs = (analysis.tvla(source, order=order, engine=engine) for engine in ("masklab", "lascar"))
    np.testing.assert_allclose(theirs.t, ours.t, rtol=1e-3)  # its variances are over n
    assert theirs.leak is ours.leak is (order == 1)


def test_constant_classes_that_differ_are_a_leak():
    groups = np.arange(200) % 2
    assert analysis.tvla(open_traces(groups[:, None], groups=groups), engine="lascar").leak is True


def test_negative_and_fractional_models_reach_it_unchanged():
    random, sums = np.random.default_rng(1), (Moments(), LascarMoments())
    for _ in range(2):
        traces, predictions = (
            random.integers(30_000, 32_000, (50, 9), np.int16),
            random.normal(0, 0.3, (50, 5)),
        )
        predictions[:, 0] = traces[:, 0] = 1
        for accumulator in sums:
            accumulator.update(traces, predictions)
    np.testing.assert_allclose(sums[1].result(), sums[0].result(), atol=1e-10)


def test_cpa_on_its_engine(cli):
    inputs = random_rows(1, 200, 16)
    traces = weight(SBOX[inputs ^ np.frombuffer(KEY, np.uint8)]) + np.random.default_rng(1).normal(
        size=(200, 16)
    )
    np.savez("set.npz", traces=traces, inputs=inputs, outputs=ciphers.get("aes128").encrypt(KEY, inputs))
    command = ("cpa", "set.npz", "--cipher", "aes128", "--engine", "lascar")
    assert cli(*command, "--json")[1]["key"] == KEY.hex()
    for more, words in ((("--hypothesis", "sliced"), "try bits"), (("--jobs", 2), "cannot be merged")):
        assert words in cli(*command, *more)[2]
    options = ("--variant", "table", "--window", "rounds:2-5", "--seed", 1)
    assert cli("cpa", "gift64", *options, "--engine", "lascar", "--hypothesis", "bits")[0] == 0


def test_a_container_serves_a_session_of_the_users_own(lascar):
    bench = capture.Simulator(firmware.build("gift64"))
    source = capture.record(bench, plan="fixed-vs-random", n=600, seed=1, window="rounds:1-1")
    container, batch = analysis.to_lascar(source), source.read()
    assert len(container) == 600 and (container[7].leakage == batch.traces[7]).all()
    assert (container[5:9].values["plaintext"] == batch.inputs[5:9]).all()
    container.value_section = "key"
    assert (container[3].value == batch.keys[3]).all()
    engine = lascar.SnrEngine("snr", lambda value: value["plaintext"][0] & 1, range(2), jit=False)
    session = lascar.Session(analysis.to_lascar(source), engine=engine, progressbar=False).run(250, False)
    np.testing.assert_allclose(session["var"].finalize(), batch.traces.var(axis=0))
    snr = analysis.Snr(2)
    snr.update(batch.traces, batch.inputs[:, 0] & 1)
    np.testing.assert_allclose(engine.finalize(), snr.result()[0], atol=1e-9)
