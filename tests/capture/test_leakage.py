"""The leakage and cycle models, a few instructions at a time."""

import numpy as np
import pytest
from helpers import APART, SHARES_IN_REGISTERS, SINGLE_EFFECTS, weight

from masklab import analysis, capture
from masklab.core.leakage.model import MODELS

ORDER = list(MODELS)


def assess(image, model, n=4000):
    bench = capture.Simulator(image, model=model)
    return analysis.tvla(capture.campaign(bench, plan="fixed-vs-random", fixed=[bytes(16)], n=n, seed=1))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", SINGLE_EFFECTS)
def test_each_effect_leaks_in_exactly_the_models_that_have_it(name, model, asm_target):
    first_model, code = SINGLE_EFFECTS[name]
    result = assess(asm_target(f"{SHARES_IN_REGISTERS}; {code}; MASKLAB_END", shares=2), model)
    if ORDER.index(model) < ORDER.index(first_model):
        assert (result.leak, result.control) == (False, True)
        return
    found = {effect for finding in result.findings for effect in finding.effects}
    assert result.leak and name.split()[0] in found
    if model == first_model:
        assert found == {name.split()[0]}


@pytest.mark.parametrize(
    "code",
    [
        f"eor.w r9, r4, r6; {APART}; eor.w r10, r5, r7",
        "eor.w r9, r4, r6; add.w r12, r8, #1; eor.w r10, r5, r7",
        "ldr.w r9, [r1]; ldr r6, [r3]; ldr.w r10, [r1, #16]",
        "eor.w r9, r6, r4, ror #3; eor.w r12, r7, r8, ror #1; eor.w r10, r6, r5, ror #3",
    ],
)
def test_the_usual_fixes_are_clean_under_pipeline(code, asm_target):
    assert (
        assess(asm_target(f"{SHARES_IN_REGISTERS}; {code}; MASKLAB_END", shares=2), "pipeline", 50_000).leak
        is False
    )


def test_pushed_registers_follow_one_another_on_operand_a(asm_target):
    result = assess(
        asm_target(f"{SHARES_IN_REGISTERS}; push {{r4, r5}}; MASKLAB_END; add sp, #8", shares=2), "pipeline"
    )
    assert set(result.findings[0].effects) == {"operand-a", "store-bus", "shared-bus"}


def test_a_finding_names_the_instruction_the_line_and_the_one_before(asm_target, compiler):
    image = asm_target(
        f"{SHARES_IN_REGISTERS}; {SINGLE_EFFECTS['operand-b past an immediate'][1]}; MASKLAB_END",
        shares=2,
        compiler=compiler,
    )
    (finding,) = assess(image, "pipeline").findings
    assert (finding.instruction, finding.line, finding.effects) == ("eor.w r10, r7, r5", 15, ("operand-b",))
    assert finding.file.endswith("target.S") and finding.t < -50
    assert finding.description == "operand B, after the instruction at line 13 (`eor.w r9, r6, r4`)"
    assert image.flash[finding.address - 0x0800_0000 :][:4] == bytes.fromhex("87ea050a")


#: The SCARAB experiments on an STM32F3, with the correlation that each reached in 20,000 traces.
EXPERIMENTS = {
    "load, EOR, load": (0.687, "ldr r4, [r1]; eors r6, r7; ldr r5, [r1, #4]"),
    "register overwritten by a load": (0.027, "ldr r4, [r1]; ldr r6, [r3]; ldr r4, [r1, #4]"),
    "A then A": (0.547, "eors r4, r6; eors r5, r7"),
    "B then B": (0.630, "eors r6, r4; eors r7, r5"),
    "A then B": (0.023, "eors r4, r6; eors r7, r5"),
    "A then A, add-immediate between": (0.022, "eors r4, r6; adds r2, #1; eors r5, r7"),
    "B then B, add-immediate between": (0.423, "eors r6, r4; adds r2, #1; eors r7, r5"),
}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_the_experiments_come_out_as_on_the_stm32f3(name, asm_target):
    measured, code = EXPERIMENTS[name]
    setup = "ldr r4, [r1]; ldr r6, [r3]; ldr r5, [r1, #4]; ldr r7, [r3, #4]; ldr r2, [r3, #8]"
    setup += "; ldr r4, [r3, #12]; movs r5, #0" * code.startswith("ldr")
    image = asm_target(f"{setup}; MASKLAB_BEGIN; {code}; MASKLAB_END")
    batch = capture.record(capture.Simulator(image), n=20_000, seed=1).read()
    words = batch.inputs.view("<u4")
    peak = np.abs(np.corrcoef(weight(words[:, 0] ^ words[:, 1]), batch.traces.T)[0, 1:]).max()
    print(f"{name}: {peak:.3f} simulated, {measured} on the chip")
    if name.startswith("register overwritten"):
        assert 0.025 < peak < 0.08  # under the chip's noise floor, but given a small weight
    elif measured > 0.1:
        assert peak == pytest.approx(measured, abs=0.25 if "between" in name else 0.06)
    else:
        assert peak < 0.027


def test_a_sample_is_the_weighted_sum_of_its_effects(asm_target):
    code = "ldm r1, {r4-r7}; eor.w r8, r6, r7, lsl #1; MASKLAB_BEGIN; and.w r8, r4, r5, ror #8; MASKLAB_END"
    batch = capture.record(capture.Simulator(asm_target(code), noise=0), n=600, seed=1).read()
    a, b, c, d = batch.inputs.view("<u4").T
    shifted, old_shifted = b >> 8 | b << 24, d << 1
    flips = weight((a & shifted) ^ c ^ old_shifted)
    expected = 6 * weight(a & shifted) + (1 + 6) * flips + 14 * weight(a ^ c) + 16 * weight(b ^ d)
    result = a & shifted
    expected += sum(weight(result ^ (result >> far | result << 32 - far)) for far in (1, 8, 16))
    assert (batch.traces == (expected + 4 * weight(shifted ^ old_shifted))[:, None]).all()


def test_two_leaks_that_cancel_in_the_sum_are_caught(asm_target, tmp_path):
    # Value and ALU result weigh the same. One shows the secret's weight, the other 32 minus it.
    code = SHARES_IN_REGISTERS.replace("MASKLAB_BEGIN", "eor.w r10, r4, r5")
    code += "; eor.w r11, r10, r6; mov.w r9, r7; mvn.w r12, #0"
    code += "; MASKLAB_BEGIN; eor.w r9, r11, r6; MASKLAB_END"
    model = tmp_path / "model.json"
    model.write_text('{"weights": {"bit-interaction": 0}}')
    bench = capture.Simulator(asm_target(code, shares=2), model=model)
    sources = capture.campaign(bench, n=100_000, seed=1)
    assert analysis.tvla(sources, summed=True).leak is False
    (finding,) = analysis.tvla(sources).findings
    assert set(finding.effects) == {"value", "alu-result", "bit-interaction"}


def test_an_unmasked_word_of_weight_sixteen_is_caught(asm_target):
    # The constant turns the standard fixed input's first word into 0x0000ffff.
    code = f"ldr r9, =0xeea3c625; {SHARES_IN_REGISTERS}; eor.w r4, r4, r9; eor.w r10, r4, r5; MASKLAB_END"
    bench = capture.Simulator(asm_target(code, shares=2), model="value")
    result = analysis.tvla(capture.record(bench, plan="fixed-vs-random", n=50_000, seed=1))
    assert result.leak is True and result.runs[0].max_t < 4.5  # only a follow-up sees it
    assert analysis.tvla(capture.campaign(bench, n=2000, seed=1)).leak is True


def test_an_unmasked_key_schedule_under_a_masked_cipher_is_caught(c_target, compiler):
    body = """const uint32_t *k = (const uint32_t *)key, *x = (const uint32_t *)input;
        uint32_t *y = (uint32_t *)output, round_key = k[0] ^ k[4];
        MASKLAB_KEEP(round_key);
        y[0] = x[0] ^ (round_key << 3 | round_key >> 29);
        y[4] = x[4];"""
    bench = capture.Simulator(c_target(body, shares=2, compiler=compiler), model="value")
    assert analysis.tvla(capture.campaign(bench, plan="fixed-vs-random", n=20_000, seed=1)).leak is False
    result = analysis.tvla(capture.campaign(bench, n=2000, seed=1))
    assert result.leak and 5 in [finding.line for finding in result.findings]
    assert [run.max_t > 10 for run in result.runs][:3] == [False] * 3


@pytest.mark.parametrize(
    ("code", "cycles"),
    [
        (
            "eor r4, r5, r6, ror #3; rev r4, r4; ubfx r4, r4, #1, #2; movw r4, #1; movt r4, #1; mul r4, "
            "r5, r6",
            6,
        ),
        ("ldr r4, [r1]", 2),
        ("ldr r4, [r1]; ldr r5, [r1, #4]; ldrb r6, [r1, #8]", 2 + 1 + 1),
        ("str r4, [r0]; ldr r5, [r1]", 1 + 1),
        ("ldr r4, [r1], #4; ldr r5, [r1]", 2 + 2),
        ("str r1, [r0]; nop; ldr r4, [r0]; ldr r5, [r4]", 1 + 1 + 2 + 2),
        ("str r4, [r0], #4; nop; str r4, [r0, r5]", 2 + 1 + 2),
        ("ldrd r4, r5, [r1]; strd r4, r5, [r0]; ldr r4, [r1]", 3 + 3 + 2),
        ("push {r4-r7}; pop {r4-r7}; ldm r1, {r4, r5}", 5 + 5 + 3),
        ("adds r1, #4; ldr r4, [r1]; adds r0, #4; str r4, [r0]", 1 + 3 + 1 + 2),
        ("ldr r4, =0x12345678", 3),
        ("b 1f; nop; 1:; cmp r4, #0; bne 2f; beq 2f; nop; 2:", 2 + 1 + 1 + 2),
        ("mov r4, lr; bl 1f; b 2f; 1:; push {lr}; pop {pc}; 2:; mov lr, r4", 1 + 2 + 2 + 3 + 2 + 1),
        ("cmp r4, #0; ite eq; moveq r5, #1; ldrne r5, [r1]", 1 + 1 + 1 + 2),
        ("movs r5, #1; udiv r6, r4, r5; mvns r4, r4; udiv r6, r4, r5", 1 + 2 + 1 + 12),
    ],
)
def test_cycle_rules(code, cycles, asm_target):
    assert (
        capture.Simulator(asm_target(code)).run(bytes(16), bytes(16)).cycles == cycles + 2
    )  # and the return


def test_a_conditional_instruction_is_no_branch(asm_target):
    source = capture.record(
        capture.Simulator(asm_target("ldr r4, [r1]; cmp r4, #0; it lt; ldrlt r5, [r2]")), n=500
    )
    assert len(set(source.read().lengths.tolist())) == 1 and source.divergences() == []


def test_marks_cost_nothing_and_every_marked_stretch_is_recorded(asm_target):
    loop = "movs r4, #3; 1:; nop; {}; eors r5, r5; adds r5, #1; {}; subs r4, #1; bne 1b"
    marked, plain = asm_target(loop.format("MASKLAB_BEGIN", "MASKLAB_END")), asm_target(loop.format("", ""))
    assert marked.flash == plain.flash
    bench = capture.Simulator(marked)
    assert bench.run(bytes(16), bytes(16)).cycles == 3 * 2
    assert (
        bench.run(bytes(16), bytes(16), window="all").cycles
        == capture.Simulator(plain).run(bytes(16), bytes(16)).cycles
    )
