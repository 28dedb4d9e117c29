"""Each finding's `bits` and `traces_needed`."""

import numpy as np
import pytest
from helpers import APART, SHARES_IN_REGISTERS, verify

from masklab import analysis, capture
from masklab.core import open_traces

#: First one bit of the shares meets on operand B, and then all 32 do.
ONE_BIT_THEN_ALL = f"""
    and.w r9, r4, #1; {APART}; and.w r10, r5, #1; {APART}
    eor.w r11, r6, r9; eor.w r2, r7, r10; {APART}
    eor.w r11, r6, r4; eor.w r2, r7, r5; MASKLAB_END
"""


@pytest.fixture
def image(asm_target):
    return asm_target(f"{SHARES_IN_REGISTERS}; {ONE_BIT_THEN_ALL}", shares=2)


def test_a_whole_word_ranks_far_above_one_bit_in_tvla_and_in_verify(image):
    tested = analysis.tvla(capture.campaign(capture.Simulator(image), n=10_000, seed=1)).findings
    proved = verify(image).findings
    for word, bit in (tested, proved):
        assert (word.bits, bit.bits) == (32, 1)
        assert bit.traces_needed > 500 * word.traces_needed
    assert [each.line for each in tested] == [each.instruction.line for each in proved] == [21, 18]
    assert tested[1].traces_needed == pytest.approx(proved[1].traces_needed, rel=0.15)


def test_the_fitted_chip_shows_a_leak_in_about_the_traces_that_were_foretold(image):
    bit = verify(image).findings[1]
    bench = capture.Simulator(image, model="stm32f3")
    (source,) = capture.campaign(
        bench, plan="fixed-vs-random", fixed=bytes(16), n=4 * bit.traces_needed, seed=1
    )
    batch = source.read()
    fixed, random = (batch.traces[batch.groups == group].astype(float) for group in (0, 1))
    t = (fixed.mean(0) - random.mean(0)) / np.sqrt(fixed.var(0) / len(fixed) + random.var(0) / len(random))
    own = [at for at in range(source.samples) if source.explain(at).instruction.line == bit.instruction.line]
    assert np.abs(t[own]).max() == pytest.approx(2 * 4.5, rel=0.4)


def test_measured_traces_are_rated_by_their_own_t():
    """A shift of d standard deviations takes (2 * 4.5 / d)^2 traces."""
    groups = np.arange(40_000) % 2
    traces = np.random.default_rng(1).standard_normal((len(groups), 50))
    traces[:, [10, 30]] += np.outer(groups, [0.15, 0.6])
    strong, weak = analysis.tvla(open_traces(traces, groups=groups)).findings
    assert (strong.sample, weak.sample, strong.bits) == (30, 10, None)
    assert [strong.traces_needed, weak.traces_needed] == pytest.approx([225, 3600], rel=0.25)


@pytest.mark.parametrize("command", ["tvla", "verify"])
def test_the_commands_give_both_figures(command, cli, image):
    status, out, _ = cli(command, "target.S", "--shares", 2)
    assert status == 1 and out.index("32 bits leak, which about") < out.index("1 bit leaks, which about")
    findings = cli(command, "target.S", "--shares", 2, "--json")[1]["findings"]
    assert [each["bits"] for each in findings] == [32, 1] and all(each["traces_needed"] for each in findings)


def test_each_flag_that_leaks_is_a_bit(asm_target):
    code = f"msr apsr_nzcvq, r4; {APART}; msr apsr_nzcvq, r5; MASKLAB_END"
    image = asm_target(f"{SHARES_IN_REGISTERS}; {code}", shares=2)
    (tested,) = analysis.tvla(capture.campaign(capture.Simulator(image), n=4000, seed=1)).findings
    (proved,) = verify(image).findings
    assert tested.bits == proved.bits == 4
    assert tested.traces_needed == pytest.approx(proved.traces_needed, rel=0.15)
