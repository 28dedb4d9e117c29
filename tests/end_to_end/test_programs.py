"""`verify` and `dudect` on generated programs, against brute force."""

import multiprocessing
import os
import random
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from brute_force import truth
from generated_programs import Writer
from helpers import slow_unless

from masklab import capture, dudect, firmware, masking
from masklab.firmware.platforms import get_platform
from masklab.firmware.toolchain import gcc_name

PLATFORMS = ["CWLITEARM"] * 5 + ["CWNANO", "CW308_FE310", "aarch64"]
SIZES = {"shares": 2, "key_bytes": 4, "input_bytes": 4, "output_bytes": 4, "random_bytes": 8}


def build(seed, folder, with_gcc):
    dice, program, path = random.Random(-seed), Writer(seed).write(), Path(folder) / f"program{seed}.c"
    path.write_text(program.text)
    platform, level = dice.choice(PLATFORMS), dice.choice(["-O0", "-O1", "-O2", "-O2", "-Os"])
    uses_gcc = dice.random() < 0.5 and with_gcc and shutil.which(gcc_name(get_platform(platform)))
    compiler = "gcc" if uses_gcc else "clang"
    return program, firmware.build(path, platform=platform, compiler=compiler, cflags=level, **SIZES)


def judge(seed, with_gcc=False):
    """For each check: whether the program is flawed, and the check's `leak`."""
    with tempfile.TemporaryDirectory() as folder:
        program, image = build(seed, folder, with_gcc)
    timing, power = truth(image, program)
    bench = capture.Simulator(image, model="value")
    outcomes = [("dudect", timing, dudect.check(bench, seed=seed).leak)]
    if power is not None:
        outcomes.append(("verify", power, masking.verify(capture.single_step(bench)).leak))
    return seed, outcomes


def judge_with_either_compiler(seed):
    return judge(seed, with_gcc=True)


def require_right(results):
    """No flawed program passes, no sound one is said to leak, and nine in ten of the sound ones pass."""
    counts, wrong = Counter(), []
    for seed, outcomes in results:
        counts.update(outcomes)
        wrong += [(seed, check) for check, is_flawed, leak in outcomes if leak is (not is_flawed)]
    print()
    for check in ("verify", "dudect"):
        for is_flawed, name in ((True, "flawed"), (False, "sound")):
            leaked, passed, open_ones = (counts[check, is_flawed, leak] for leak in (True, False, None))
            print(f"{check}, {name}: {leaked} leak, {passed} pass, {open_ones} inconclusive")
    assert not wrong
    for check in ("verify", "dudect"):
        assert counts[check, True, True] and counts[check, False, False] >= 9 * counts[check, False, None]


@pytest.mark.parametrize(
    "seeds", [range(25), slow_unless(False, range(25, 100)), slow_unless(False, range(100, 200))], ids=str
)
def test_verdicts_are_those_of_brute_force(seeds):
    require_right(map(judge, seeds))


@pytest.mark.programs
def test_ten_thousand_programs():
    seeds = range(1000, 1000 + int(os.environ.get("MASKLAB_PROGRAMS", "10000")))
    with multiprocessing.get_context("spawn").Pool(maxtasksperchild=25) as pool:
        require_right(pool.imap_unordered(judge_with_either_compiler, seeds, chunksize=10))
