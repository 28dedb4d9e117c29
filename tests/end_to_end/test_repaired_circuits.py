"""`harden` on random circuits in C. The files are built anew, by the other compiler if there is one."""

import multiprocessing
import os
import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from helpers import slow_unless
from unhardened_code import circuit

from masklab import analysis, capture, firmware, workflows
from masklab.capture.recording import CallOptions
from masklab.capture.symbolic.harness import arbitrary_calls
from masklab.firmware.platforms import get_platform
from masklab.firmware.toolchain import gcc_name

PLATFORMS = ["CWLITEARM"] * 6 + ["cortex-m3", "CWNANO", "CW312_IBEX", "CW308_NEORV32"]
LEVELS = ["-O1", "-O2", "-O2", "-O3", "-Os", "-Os", "-O0"]


def leaks(image, seed):
    bench = capture.Simulator(image, rules=random.Random(seed).choice(list(image.platform.processor.rules)))
    return analysis.tvla(capture.campaign(bench, n=4000, seed=seed), jobs=1).leak


def outputs_in_unicorn(image):
    operation = CallOptions().operation_for(image)
    return list(capture.Simulator(image).device.answers(operation, arbitrary_calls(image, operation, 20)))


def repair(seed, with_gcc=False):
    """The platform, the verdict, `leak` before and after, whether the outputs agree, and the cost."""
    dice = random.Random(-seed)
    platform, level, compilers = dice.choice(PLATFORMS), dice.choice(LEVELS), dice.sample(["gcc", "clang"], 2)
    if not (with_gcc and shutil.which(gcc_name(get_platform(platform)))):
        compilers = ["clang", "clang"]
    with tempfile.TemporaryDirectory() as folder:
        function = circuit(Path(folder), seed)
        old = firmware.build(function, platform=platform, compiler=compilers[0], cflags=level)
        result = workflows.harden(capture.Simulator(old), Path(folder, "out"))
        assert result.files and not result.notes, (seed, result.summary, result.notes)
        new = firmware.build(function.with_files(result.files), platform=platform, compiler=compilers[1])
    cost = (result.cycles_after - result.wipe_cycles) / result.cycles_before - 1
    is_same = outputs_in_unicorn(old) == outputs_in_unicorn(new)
    return platform, result.verdict, leaks(old, seed), leaks(new, seed), is_same, cost


def repair_with_either_compiler(seed):
    return repair(seed, with_gcc=True)


#: In the last, spilled shares must be wiped on a Cortex-M0.
@pytest.mark.parametrize("seed", [slow_unless(seed == 2, seed) for seed in (2, 6, 9, 506)])
def test_a_repaired_circuit_computes_the_same_and_is_clean(seed):
    assert repair(seed)[1:5] == ("proved", True, False, True)


@pytest.mark.repairs
def test_a_thousand_circuits():
    with multiprocessing.get_context("spawn").Pool(os.cpu_count()) as pool:
        results = pool.map(repair_with_either_compiler, range(1000), chunksize=5)
    print(Counter(result[:5] for result in results))
    for platform in set(PLATFORMS):
        costs = sorted(result[5] for result in results if result[0] == platform)
        print(f"{platform}: median {costs[len(costs) // 2]:+.1%}, most {costs[-1]:+.1%}")
    assert [seed for seed, result in enumerate(results) if result[3:5] != (False, True)] == []
    assert sum(result[2] for result in results) > 0.9 * len(results)
