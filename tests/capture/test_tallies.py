"""The sums that the engine keeps for TVLA, against SciPy on the traces themselves."""

import numpy as np
import pytest
from scipy import stats

from masklab import analysis, capture, firmware
from masklab.capture.simulator.harness_traces import HarnessTraces
from masklab.capture.simulator.tallying import Tallier


@pytest.fixture
def runs(monkeypatch):
    """The engine's runs that were tallied."""
    made, run = [], Tallier.run
    monkeypatch.setattr(Tallier, "run", lambda *arguments: made.append(run(*arguments)))
    return made


@pytest.mark.filterwarnings("ignore:Precision loss")  # some samples of the fixed class are constant
@pytest.mark.parametrize("n", [2049, 5000])
def test_the_largest_t_is_scipys(n, runs):
    bench = capture.Simulator(firmware.build("gift64", variant="masked-c"))
    source = capture.record(bench, plan="fixed-vs-random", n=n, window="rounds:2-3", seed=1)
    result, batch = analysis.tvla(source, jobs=1), source.by_effect().read()
    fixed, random = (batch.traces[batch.groups == group].astype(float) for group in (0, 1))
    varies = (fixed.std(axis=0) > 0) | (random.std(axis=0) > 0)
    expected = np.abs(stats.ttest_ind(fixed[:, varies], random[:, varies], equal_var=False).statistic)
    assert runs and result.leak and result.max_t == pytest.approx(expected.max(), rel=1e-6)


def test_the_result_is_that_of_whole_traces(c_target, runs, monkeypatch):
    bench = capture.Simulator(c_target("output[0] = input[0] ^ key[0];"))
    source = capture.record(bench, plan="fixed-vs-random", n=5000, seed=1)
    tallied = analysis.tvla(source, jobs=1)
    assert runs
    monkeypatch.setattr(HarnessTraces, "_tallied", lambda self, _: self)
    assert tallied.to_dict() == analysis.tvla(source, jobs=1).to_dict()
