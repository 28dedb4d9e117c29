"""Analysis on a real Dask cluster of worker processes, on the loopback interface."""

import logging
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from helpers import need_module

from masklab import analysis, capture, core, firmware
from masklab.analysis.passes import dask_cluster
from masklab.core import MasklabError
from masklab.core.traces.source import View


@pytest.fixture(scope="module")
def client():
    dask = need_module("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        dask.LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        dask.Client(local) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def simulation():
    bench = capture.Simulator(firmware.build("gift64"))
    return capture.record(bench, plan="fixed-vs-random", n=24_000, seed=1, window="rounds:1-5")


@pytest.mark.catalogue
def test_workers_give_the_results_of_one_thread(client, simulation, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the workers are elsewhere
    core.save_traces(simulation, "set.h5")
    stored, address = core.open_traces("set.h5"), client.scheduler.address
    for source, options in (
        (simulation, {"order": 2}),
        (stored, {"bivariate": True}),
        (stored, {"chi_squared": True}),
    ):
        here, there = (
            analysis.tvla(source, jobs=1, **options),
            analysis.tvla(source, scheduler=address, **options),
        )
        np.testing.assert_allclose(there.t, here.t, atol=1e-6)
        assert there.leak is here.leak is True and there.summary == here.summary
    np.testing.assert_allclose(analysis.snr(simulation, scheduler=client).snr, analysis.snr(simulation).snr)
    assert analysis.cpa(analysis.align(stored), cipher="gift64", scheduler=client).confirmed
    assert client.submit(abs, -1).result() == 1  # a client that was lent stays open


def test_a_worker_dies_and_its_rows_are_counted_once(client, simulation, tmp_path):
    marker, here = tmp_path / "died", os.getpid()

    class Deadly(View):
        def _batches(self, start, stop):
            for batch in self._source.batches(start, stop):
                yield batch
                if stop > 20_000 and os.getpid() != here and not marker.exists():
                    marker.touch()
                    os._exit(1)

    result = analysis.tvla(Deadly(simulation), scheduler=client)
    assert marker.exists() and result.traces == 24_000
    np.testing.assert_allclose(result.t, analysis.tvla(simulation, summed=True).t, atol=1e-9)


def test_a_workers_error_comes_back_as_it_is(client):
    traces = np.zeros((5000, 3))
    traces[4321, 1] = np.nan
    with pytest.raises(MasklabError, match="sample 1 of trace 4321"):
        analysis.tvla(core.open_traces(traces, groups=np.arange(5000) % 2), scheduler=client)


@pytest.mark.catalogue
def test_the_command_starts_and_stops_a_cluster_of_its_own(tmp_path):
    need_module("distributed")
    command = [
        sys.executable,
        "-m",
        "masklab.cli",
        "tvla",
        "gift64",
        "-n",
        "4k",
        "--window",
        "rounds:1-1",
        "--seed",
        "1",
    ]
    alone, shared = (
        subprocess.run([*command, *more], capture_output=True, text=True, cwd=tmp_path)
        for more in ([], ["--scheduler", "local", "--jobs", "2"])
    )
    assert (shared.returncode, shared.stdout) == (1, alone.stdout)
    assert all(line.endswith("...") for line in shared.stderr.splitlines())  # only slow work is announced
    assert not list(tmp_path.iterdir())


def test_an_absent_scheduler_or_package_is_named(simulation, monkeypatch):
    need_module("distributed")
    monkeypatch.setattr(dask_cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as reserved:  # ours, but not listening
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(MasklabError, match="no Dask scheduler answers"):
            analysis.tvla(simulation, scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(MasklabError, match=r'pip install "\.\[cluster\]"'):
        analysis.tvla(simulation, scheduler="local")
    assert analysis.tvla(simulation).leak  # the default needs no cluster
