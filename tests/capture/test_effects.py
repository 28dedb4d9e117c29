"""The effects beyond the operand latches and the data buses. Each has code that leaks, and a sound twin."""

import json
from typing import NamedTuple

import numpy as np
import pytest
from helpers import APART, SHARES_IN_REGISTERS, verify

from masklab import analysis, capture, masking

#: As `SHARES_IN_REGISTERS`, for the Cortex-M0: r4 and r5 are shares, and r2, r6 and r7 are random.
ON_THE_M0 = """
    ldr r4, [r1]; ldr r6, [r3]; ldr r5, [r1, #16]; ldr r7, [r3, #4]; ldr r2, [r3, #8]
    eors r2, r7; MASKLAB_BEGIN
"""


class Case(NamedTuple):
    """`code` leaks with its gap left empty, and is sound with the `cure` there."""

    model: str
    code: str
    cure: str
    platform: str = "CWLITEARM"

    def built(self, asm_target, gap):
        start = ON_THE_M0 if self.platform == "cortex-m0" else SHARES_IN_REGISTERS
        return asm_target(f"{start}; {self.code.format(gap)}; MASKLAB_END", shares=2, platform=self.platform)


CASES = {
    "flags": Case("pipeline", f"eors.w r9, r4, r6; {APART}; {{}}; eors.w r10, r6, r5", "cmp.w r7, r7"),
    "read-port": Case("pipeline", "eor.w r5, r4, r8; {}; eors r5, r6", APART),
    "wide-read-port": Case("strict", "eor.w r5, r4, r8; {}; eor.w r9, r5, r6", APART),
    "alu-input": Case(
        "strict",
        "ror.w r9, r5, #8; eor.w r12, r7, r8, ror #1; eor.w r10, r6, r4, ror #8; {}; eor.w r11, r7, r9",
        APART,
    ),
    "write-port": Case(
        "strict", f"eor.w r9, r4, r6; str r9, [r0]; {APART}; ldr.w r10, [r0]; {{}}; eor.w r11, r6, r5", APART
    ),
    "store-state": Case(
        "pipeline", "str r4, [r0]; eors r6, r7; {}; eors r2, r5", "str r7, [r0, #4]", "cortex-m0"
    ),
    "move-state": Case("pipeline", "mov r8, r4; eors r6, r7; {}; eors r2, r5", "mov r9, r7", "cortex-m0"),
    "load-state": Case("pipeline", "ldr r4, [r1]; eors r6, r7; {}; eors r2, r5", "ldr r6, [r3]", "cortex-m0"),
    "alu-state": Case("pipeline", "eors r6, r4; str r7, [r0]; {}; eors r2, r5", "eors r6, r7", "cortex-m0"),
}


def effects_found(image, model):
    """Those that `tvla` names, and those that `verify` does. Neither may be in doubt."""
    tested = analysis.tvla(capture.campaign(capture.Simulator(image, model=model), n=4000, seed=1))
    proved = verify(image, model, rules=None)
    assert tested.leak is not None and proved.leak is not None
    return [{name for each in result.findings for name in each.effects} for result in (tested, proved)]


@pytest.mark.parametrize("name", CASES)
def test_each_effect_leaks_alone_and_its_cure_is_proved(name, asm_target):
    case = CASES[name]
    leaking, sound = (case.built(asm_target, gap) for gap in ("", case.cure))
    assert effects_found(leaking, case.model) == [{name}, {name}]
    assert effects_found(sound, case.model) == [set(), set()]
    assert effects_found(leaking, "pipeline" if case.model == "strict" else "overwrite") == [set(), set()]


def test_the_states_of_the_m0_are_not_those_of_the_m4(asm_target):
    case = CASES["store-state"]
    image = asm_target(f"{ON_THE_M0}; {case.code.format('')}; MASKLAB_END", shares=2)
    assert effects_found(image, "pipeline") == [set(), set()]


@pytest.mark.parametrize(("between", "found"), [("", {"address-bus"}), ("ldr.w r12, [r3]", set())])
def test_look_ups_by_both_shares_meet_on_the_address_bus(between, found, asm_target):
    code = f"""and.w r9, r4, #15; {APART}; and.w r10, r5, #15; {APART}; adr r2, 1f
        ldrb.w r11, [r2, r9]; {APART}; {between}; ldrb.w r11, [r2, r10]; MASKLAB_END
        bx lr; .balign 16; 1:; .space 16"""
    image = asm_target(f"{SHARES_IN_REGISTERS}; {code}", shares=2)
    result = analysis.tvla(capture.campaign(capture.Simulator(image), n=4000, seed=1))
    assert {name for finding in result.findings for name in finding.effects} == found
    assert result.leak is bool(found) and (verify(image).leak is False) is not bool(found)


def test_a_look_up_by_a_secret_shows_even_where_the_table_is_constant(asm_target):
    code = "ldrb r4, [r1]; adr r2, 1f; MASKLAB_BEGIN; ldrb r5, [r2, r4]; MASKLAB_END; bx lr; .balign 4; 1:"
    bench = capture.Simulator(asm_target(f"{code}; .space 256"))
    (finding,) = analysis.tvla(capture.campaign(bench, n=2000, seed=1)).findings
    assert "address-bus" in finding.effects


@pytest.mark.parametrize("platform", ["CWLITEARM", "cortex-m0"])
@pytest.mark.parametrize("apart", [1, 8, 16])
def test_both_shares_in_one_word_interact(apart, platform, asm_target):
    """The twin has an unrelated bit in place of the second share's. A third bit keeps the Z flag clear."""
    for second, found in (("r5", {"bit-interaction"}), ("r7", set())):
        code = f"""movs r2, #1; ands r4, r2; subs r3, r6, #0; ands {second}, r2; lsls r3, {second}, #{apart}
            adds r4, #8; eors r6, r6; eors r2, r2; MASKLAB_BEGIN; orrs r3, r4; MASKLAB_END"""
        start = ON_THE_M0.replace("MASKLAB_BEGIN", "")
        image = asm_target(f"{start}; {code}", shares=2, platform=platform)
        assert effects_found(image, "pipeline") == [found, found]


def test_words_that_are_zero_together_leak_through_the_zero_flag(asm_target):
    """Two bits of each share, in other places. Z stays set only if the secret's two bits are zero."""
    start = SHARES_IN_REGISTERS.replace("MASKLAB_BEGIN", f"ror.w r9, r5, #24; {APART}; MASKLAB_BEGIN")
    for second, found in (("r9", {"flags"}), ("r6", set())):
        image = asm_target(f"{start}; tst.w r4, #3; {APART}; tst.w {second}, #0x300; MASKLAB_END", shares=2)
        assert effects_found(image, "pipeline") == [found, found]


def test_an_isw_and_leaks_in_the_cycles_that_an_lpc1313_shows(asm_target):
    """The uELMO authors' t-test has eight peaks, and none in cycle 15. The first product is in cycle 8."""
    code = """ldr r2, [r3, #8]; ldr r4, [r1]; ldr r6, [r3]; ldr r5, [r1, #4]; ldr r7, [r3, #4]; MASKLAB_BEGIN
        mov r1, r4; ands r1, r6; mov r3, r7; ands r3, r5; ands r4, r7; eors r4, r2; ands r5, r6; eors r4, r5
        eors r1, r4; eors r3, r2; mov r5, r0; nop; nop; str r1, [r5]; str r3, [r5, #4]; nop; MASKLAB_END"""
    image = asm_target(code, shares=2, input_bytes=4, key_bytes=0, platform="cortex-m3")
    result = analysis.tvla(capture.campaign(capture.Simulator(image), n=10_000, seed=1))
    assert (8 + np.flatnonzero(result.flagged)).tolist() == [12, 13, 14, 16, 17, 18, 21, 22]


def test_one_proof_covers_all_the_disputed_rules(asm_target):
    code = "eor.w r9, r4, r6; movs r2, #0; eor.w r10, r5, r7"
    for gap, leaks in (("", True), (APART, False)):
        image = asm_target(
            f"{SHARES_IN_REGISTERS}; {code.replace('#0', f'#0; {gap}')}; MASKLAB_END", shares=2
        )
        bench = capture.Simulator(image, rules="uelmo")
        assert masking.verify(capture.single_step(bench)).leak is False
        assert masking.verify(capture.single_step(bench, all_rules=True)).leak is leaks


@pytest.mark.parametrize(
    ("effects", "code"),
    [
        (["bit-interaction"], "MASKLAB_BEGIN; eor.w r9, r4, r5"),
        # The load bus already holds the word, and the byte that is asked for is public.
        (
            "pipeline",
            "eor.w r9, r4, r5; lsl.w r9, r9, #8; str r9, [r0]; movs r2, #0; eor.w r12, r2, r2; "
            "ldrb.w r10, [r0]; MASKLAB_BEGIN; ldrb.w r10, [r0]",
        ),
    ],
)
def test_a_word_is_checked_as_a_whole_even_where_no_latch_changes(effects, code, asm_target, tmp_path):
    model = tmp_path / "model.json"
    model.write_text(json.dumps({"effects": effects}))
    start = SHARES_IN_REGISTERS.replace("MASKLAB_BEGIN", "")
    for second, found in (("r5", {"bit-interaction"}), ("r7", set())):
        image = asm_target(f"{start}; {code.replace('r5', second)}; MASKLAB_END", shares=2)
        assert effects_found(image, model) == [found, found]
