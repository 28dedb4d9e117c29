"""The accumulators beside SCALib and lascar, on the same 12-bit traces in the same run.

Each job feeds the traces and computes its result, which is compared with SCALib's. Times are the best of
some rounds, in which the tools take turns. Last comes the health check's share of a test from disk.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from scalib import attacks, config, metrics

from masklab import analysis
from masklab.analysis import _kernels
from masklab.analysis.detection import examined
from masklab.analysis.passes.lascar_bridge import import_lascar
from masklab.core import open_traces
from masklab.core.arrays import Array
from masklab.core.ciphers.aes import SBOX
from masklab.core.simd import PATHS

SAMPLES, PAIRED = 5000, 200
WEIGHTS = np.array([int(value).bit_count() for value in SBOX], float)
LASCAR_TRACES = 1000
#: The health check is timed on as many values as the other jobs get, in traces of these lengths and types.
HEALTH_SETS = ((SAMPLES, "int16"), (SAMPLES, "float32"), (1000, "int16"))
HEALTH_TARGET, HEALTH_ROUNDS = 0.15, 5


@dataclass(frozen=True)
class Job:
    name: str
    target: float
    traces: Array
    labels: Array
    make: Callable[[], Any]
    finish: Callable[[Any], Array]
    scalib: Callable[[Array, Array], Array]
    engines: Callable[[Any], list[Any]] | None

    def masklab(self, threads: int) -> Array:
        def part(index: int) -> Any:
            rows = slice(len(self.traces) * index // threads, len(self.traces) * (index + 1) // threads)
            accumulator = self.make()
            accumulator.update(self.traces[rows], self.labels[rows])
            return accumulator

        with ThreadPoolExecutor(threads) as pool:
            first, *others = pool.map(part, range(threads))
        for other in others:
            first.merge(other)
        return self.finish(first)

    def lascar(self) -> float:
        """Seconds for all the traces, scaled up from one batch. A first batch makes it compile."""
        assert self.engines
        lascar = import_lascar()
        labels = self.labels[:LASCAR_TRACES].reshape(LASCAR_TRACES, -1)
        batch = lascar.TraceBatchContainer(self.traces[:LASCAR_TRACES].astype(float), labels)
        session = lascar.Session(batch, engines=self.engines(lascar), progressbar=False)
        session.run(batch_size=LASCAR_TRACES, thread_on_update=False)
        seconds = timed(lambda: [engine.update(batch) for engine in session.engines.values()])[0]
        return seconds * len(self.traces) / LASCAR_TRACES


def fitted(peer: Any, traces: Array, labels: Array) -> Any:
    peer.fit_u(traces, labels)
    return peer


def fill(traces: Array, random: np.random.Generator) -> Array:
    for rows in np.array_split(traces, 100):
        rows[:] = np.clip(2048 + 400 * random.standard_normal(rows.shape, np.float32), 0, 4095)
    return traces


def jobs(count: int) -> Iterator[Job]:
    random = np.random.default_rng(1)
    traces = fill(np.empty((count, SAMPLES), np.int16), random)
    groups = random.integers(0, 2, count, np.uint16)
    values = random.integers(0, 256, (count // 2, 16), np.uint16)
    for order in (1, 2, 3):
        yield Job(
            f"TVLA order {order}",
            6 if order == 1 else 5,
            traces,
            groups,
            lambda order=order: analysis.TTest(order),
            lambda test: [test.result(order).t for order in range(1, test.order + 1)][-1],
            lambda x, y, order=order: fitted(metrics.Ttest(d=order), x, y).get_ttest()[-1],
            lambda lascar, order=order: [lascar.TTestEngine("t", lambda value: value[0], order)],
        )
    models = np.ascontiguousarray(np.broadcast_to(WEIGHTS[:, None], (16, 256, SAMPLES)))
    yield Job(
        "CPA, 16 bytes",
        5,
        traces[: count // 2],
        values,
        analysis.Correlation,
        lambda cpa: cpa.result(WEIGHTS),
        lambda x, y: fitted(attacks.Cpa(256, attacks.Cpa.Xor), x, y).get_correlation(models),
        lambda lascar: [
            lascar.CpaEngine(str(i), lambda value, guess, i=i: WEIGHTS[value[i] ^ guess], range(256))
            for i in range(16)
        ],
    )
    pairs = np.array(np.triu_indices(PAIRED), np.uint32)
    yield Job(
        f"Bivariate, {PAIRED} samples",
        4,
        np.ascontiguousarray(traces[:, :PAIRED]),
        groups,
        analysis.BivariateTTest,
        lambda test: test.result().t,
        lambda x, y: fitted(metrics.MTtest(d=2, pois=pairs), x, y).get_ttest(),
        None,
    )
    yield Job(
        "SNR, 16 bytes",
        3,
        traces[: count // 2],
        values,
        analysis.Snr,
        lambda snr: snr.result(),
        lambda x, y: fitted(metrics.SNR(256), x, y).get_snr(),
        lambda lascar: [lascar.SnrEngine(str(i), lambda value, i=i: value[i], range(256)) for i in range(16)],
    )


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def compare(job: Job, threads: int, path: str, rounds: int) -> tuple[float, float]:
    os.environ["MASKLAB_VECTOR_PATH"] = path
    ours, theirs = [], []
    for _ in range(rounds):
        with config.Config(n_threads=threads, show_progress=False).activate():
            seconds, expected = timed(job.scalib, job.traces, job.labels)
        theirs.append(seconds)
        seconds, result = timed(job.masklab, threads)
        ours.append(seconds)
        # SCALib's correlation takes the inputs to be exactly uniform.
        atol = 25 / len(job.traces) if job.make is analysis.Correlation else 1e-6
        np.testing.assert_allclose(result[..., :500], expected[..., :500], rtol=2e-3, atol=atol)
    return min(ours), min(theirs)


def evict(path: Path) -> None:
    """Drop a file from the system's cache, so that it is next read from the disk."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def tvla_seconds(path: Path, groups: Array, checks_health: bool, from_disk: bool) -> float:
    """On one thread. For a cached file this is processor time, which other programs hardly disturb."""
    clock = time.perf_counter if from_disk else time.process_time
    if from_disk:
        evict(path)
    with mock.patch.object(examined, "needs_examination", lambda source: checks_health):
        start = clock()
        result = analysis.tvla(open_traces(path, groups=groups), jobs=1)
        seconds = clock() - start
    assert result.leak is False and not result.health
    return seconds


def health_check(count: int, rounds: int) -> None:
    print(f"The health check in a first-order TVLA (target: {HEALTH_TARGET:.0%} more, from disk)")
    random = np.random.default_rng(1)
    for samples, dtype in HEALTH_SETS:
        shape = (count * SAMPLES // samples, samples)
        with TemporaryDirectory() as folder:
            path, groups = Path(folder, "traces.npy"), random.integers(0, 2, shape[0], np.uint8)
            fill(np.lib.format.open_memmap(path, "w+", dtype, shape), random)
            for place, from_disk in (("from disk", True), ("cached", False)):
                times = [
                    [tvla_seconds(path, groups, checks, from_disk) for checks in (False, True)]
                    for _ in range(rounds)
                ]
                without, checked = np.min(times, axis=0)
                print(
                    f"  {shape[0]:,} x {samples:,} {dtype}, {place}: {without:.3f} s without and "
                    f"{checked:.3f} s with it, {checked / without - 1:.0%} more",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100_000, help="CPA and SNR take half as many")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without-lascar", action="store_true")
    parser.add_argument("--only-health", action="store_true")
    arguments, best = parser.parse_args(), PATHS[_kernels.BEST_PATH]
    setups = dict.fromkeys([(1, best), (2, best), (1, PATHS[min(_kernels.BEST_PATH, 1)])])
    for job in () if arguments.only_health else jobs(arguments.traces):
        print(f"{job.name}, {len(job.traces):,} traces (target: {job.target} times SCALib on one thread)")
        times = {setup: compare(job, *setup, arguments.rounds) for setup in setups}
        for (threads, path), (ours, theirs) in times.items():
            print(f"  {threads} x {path:8} {ours:6.3f} s, SCALib {theirs:6.3f} s: {theirs / ours:5.1f} times")
        if job.engines and not arguments.without_lascar:
            seconds = job.lascar()
            print(
                f"  lascar, scaled up, {seconds:.0f} s: {seconds / times[1, best][0]:.0f} times", flush=True
            )
    health_check(arguments.traces, HEALTH_ROUNDS * arguments.rounds)


if __name__ == "__main__":
    main()
