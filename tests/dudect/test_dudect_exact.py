"""The exact constant-time check. Each pair of inputs that it gives is run again without it."""

import random
import re

import numpy as np
import pytest
from faulty_scopes import build_vendor_elf
from helpers import ENTRIES, builds
from variable_time_code import (
    BRANCHING_DOUBLING,
    DELAY,
    DIVISION,
    EARLY_EXIT,
    RARE_BRANCH,
    TAG_CHECK,
    WORDS,
    guilty_line,
    write,
)

from masklab import capture, dudect, firmware
from masklab.capture import _engine
from masklab.capture.inputs.calls import Operation
from masklab.core import MasklabError
from masklab.dudect.exact import every_call, paths, solver
from masklab.dudect.exact.taint import LANES, TrackedHarness
from masklab.firmware.window import Window


def check(image, **options):
    return dudect.check(capture.Simulator(image), seed=1, **options)


def cycles_of(image, finding):
    return [capture.Simulator(image).run(given["key"], given["input"]).cycles for given in finding.inputs]


@builds(ENTRIES, quick=("gift64", "gift-cofb", "aes128"))
def test_entries_are_constant_time_as_they_claim(entry, compiler):
    result = check(firmware.build(entry.cipher, variant=entry.variant, compiler=compiler))
    assert result.leak is not entry.constant_time
    assert {finding.kind for finding in result.findings} == (set() if entry.constant_time else {"address"})
    assert all(finding.file.endswith("_table.c") and len(finding.inputs) == 2 for finding in result.findings)
    assert all(run.paths == 1 and len(set(run.cycles)) == 1 for run in result.runs)
    names = " ".join(run.operation for run in result.runs)
    assert "key schedule and encrypt" in names and "key schedule and decrypt" in names


@pytest.mark.catalogue
def test_cofb_is_constant_time_across_the_matrix():
    result = dudect.matrix("gift-cofb", variant="fixsliced-c", ad_bytes=17, message_bytes=17)
    assert result.leak is False
    assert {build.level for build in result.builds} == {"-O0", "-O1", "-O2", "-O3", "-Os"}


def test_the_table_key_schedule_is_caught_in_its_window_only():
    image = firmware.build("aes128", settings={"key-schedule": "table"})
    result = check(image, window="key-schedule")
    assert {(finding.kind, finding.depends_on) for finding in result.findings} == {("address", ("key",))}
    assert check(image, window="cipher").leak is False


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (EARLY_EXIT, "branch"),
        (BRANCHING_DOUBLING, "branch"),
        (DIVISION, "variable-time"),
        (RARE_BRANCH, "branch"),
    ],
    ids=["early exit", "doubling", "division", "one value"],
)
def test_controls_are_caught_at_their_line(body, kind, level, compiler, c_target):
    image = c_target(body, compiler=compiler, cflags=level)
    result = check(image)
    first = result.findings[0]
    assert result.leak and (first.kind, first.line) == (kind, guilty_line(body))
    assert first.file.endswith("target.c") and len(set(first.observed)) == 2
    assert any(len(set(cycles_of(image, finding))) == 2 for finding in result.findings)


def test_the_input_for_a_rare_branch_satisfies_its_condition(c_target):
    (finding,) = check(c_target(RARE_BRANCH)).findings
    words = [
        {name: np.frombuffer(bytes.fromhex(text), "<u4").tolist() for name, text in given.items()}
        for given in finding.inputs
    ]
    assert [(w["input"][1] ^ w["key"][2]) * 0x9E3779B1 % 2**32 == 0xDEADBEEF for w in words] == [False, True]
    assert finding.depends_on == ("key", "input")


@pytest.mark.parametrize(
    "condition",
    [
        "__builtin_bswap32(x[0]) + k[1] == 0x12345678 && x[3] == 77",
        "__builtin_clz(x[2] ^ 0x13572468) == 31",
        "(uint64_t)x[0] * 1000003 >> 32 == 424242",
        "((const uint32_t *)random)[1] == 0xfeedc0de",
        "(input[0] << 24 | input[5] << 16 | key[3] << 8 | input[15]) == 0x41424344",
    ],
)
def test_other_rare_conditions_get_their_inputs(condition, c_target):
    findings = check(c_target(f"{WORDS} if ({condition}) {DELAY}")).findings
    assert findings and all(len(finding.inputs) == 2 for finding in findings)
    assert ("random" in findings[0].inputs[0]) == ("random" in condition)


def test_a_rare_branch_on_shares_gives_plain_values_and_masks(c_target):
    (finding,) = check(c_target(f"{WORDS} if ((x[0] ^ x[4]) == 0x04030201) {DELAY}", shares=2)).findings
    assert finding.inputs[1]["input"].startswith("01020304") and "input_mask" in finding.inputs[1]


def test_a_branch_too_deep_to_solve_is_still_found(c_target, monkeypatch):
    monkeypatch.setattr(solver, "_EFFORT", 200_000)
    mixing = "uint32_t h = x[0]; for (int i = 0; i < 60; i++) h = (h ^ h >> 15) * (h | 1) + 7;"
    result = check(c_target(f"{WORDS} {mixing} if (h == 12345) {DELAY}"))
    assert result.leak and not result.findings[0].inputs and "no two inputs" in result.findings[0].description


@pytest.mark.catalogue
def test_a_loop_over_a_whole_secret_word_is_a_finding_and_no_hang(c_target):
    result = check(c_target(f"{WORDS} for (volatile uint32_t i = 0; i < (k[0] | x[0] << 30); i++);"))
    assert result.leak and len(result.findings[0].inputs) == 2 and "given up" in result.notes[0]


def test_a_secret_kept_for_the_next_call_is_tracked(c_target):
    result = check(
        c_target(f"{WORDS} static volatile uint32_t last; if (last == 0xabcdef01) {DELAY} last = k[0];")
    )
    (finding,) = result.findings
    assert "in call 2" in finding.description
    assert sorted(calls[0]["key"].startswith("01efcdab") for calls in finding.earlier_inputs) == [False, True]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(
    "body",
    [
        "volatile struct { uint8_t secret, i; } s; for (s.i = 0; s.i < 9; s.i++) s.secret = key[s.i];",
        f"volatile uint32_t byte = key[0]; if (byte > 255) {DELAY}",
        f"{WORDS} volatile uint32_t a = k[0], b = a + x[0]; if (b - x[0] != a) {DELAY}",
        f"{WORDS} volatile uint32_t odd = k[0] | 1; if (!odd) {DELAY}",
        f"{WORDS} volatile uint32_t n = 77, m = 5; *(uint32_t *)output = k[0] ^ n / m;",
        f"{WORDS} *(uint32_t *)output = x[0] << (k[0] & 31) | x[1] * k[1];",
    ],
    ids=["neighbour", "bound", "identity", "odd", "public division", "shift"],
)
def test_what_only_looks_secret_passes(body, level, c_target):
    assert check(c_target(body, cflags=level)).leak is False


def test_branches_past_the_budget_are_inconclusive(c_target, monkeypatch):
    identity = f"volatile uint32_t a = key[i], b = a + x[0]; if (b - x[0] != a) {DELAY}"
    body = f"{WORDS} for (int i = 0; i < 16; i++) {{ {identity} }}"
    image = c_target(body)
    assert check(image).leak is False
    monkeypatch.setattr(paths, "MAX_QUICK", 3)
    monkeypatch.setattr(paths, "MAX_FULL", 3)
    monkeypatch.setattr(every_call, "SURVEY_BUDGET", 50)
    result = check(image)
    assert result.leak is None and "too often" in result.summary


@pytest.mark.parametrize("platform", ["CWLITEARM", "CWNANO"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_public_marks_a_verdict(platform, level, compiler, c_target):
    options = {"compiler": compiler, "platform": platform, "cflags": f"{level} -Wall -Werror"}
    assert check(c_target(f"{TAG_CHECK} if (!difference) {DELAY}", **options)).leak
    result = check(c_target(f"{TAG_CHECK} MASKLAB_PUBLIC(difference); if (!difference) {DELAY}", **options))
    assert result.leak is False and result.runs[0].paths == 2 and "public" in result.summary


def test_public_takes_any_size_and_frees_nothing_else(c_target):
    copy = (
        "uint8_t a[7]; __builtin_memcpy(a, input, 7); uint64_t w = *(const uint64_t *)key; MASKLAB_PUBLIC(a);"
    )
    assert check(c_target(f"{copy} if (a[6] > 9 && MASKLAB_PUBLIC(w) >> 63) {DELAY}")).leak is False
    assert check(c_target(f"{copy} if (input[7] > 9) {DELAY}")).leak


def test_what_lies_behind_a_public_branch_is_checked(c_target):
    gate = f"{WORDS} uint32_t v = x[0] + k[0]; MASKLAB_PUBLIC(v); if (v == 0x600dcafe)"
    (finding,) = check(c_target(f"{gate} {{ if (key[9] & 1) {DELAY} }}")).findings
    assert finding.depends_on == ("key",)


@pytest.mark.catalogue
def test_a_side_that_no_input_was_found_for_is_still_followed(c_target):
    mixing = "uint32_t h = x[0]; for (int i = 0; i < 60; i++) h = (h ^ h >> 15) * (h | 1) + 7;"
    digest = 0x44332211
    for _ in range(60):
        digest = ((digest ^ (digest >> 15)) * (digest | 1) + 7) % 2**32
    gate = f"{WORDS} {mixing} MASKLAB_PUBLIC(h); if (h == {digest}u)"
    assert check(c_target(f"{gate} {DELAY}")).leak is False
    image = c_target(f"{gate} {{ if (key[9] & 1) {DELAY} }}")
    result = check(image)
    assert result.leak is None and re.search(r"target\.c:[45]", result.summary)  # clang returns early, at 5
    assert check(image, fixed="11223344" * 4).leak


def test_public_in_assembly_and_beside_the_end_of_the_window(asm_target):
    assert check(asm_target("ldr r4, [r2]; MASKLAB_PUBLIC(r4); cbz r4, 1f; nop; 1: nop")).leak is False
    image = asm_target("ldr r4, [r2]; MASKLAB_BEGIN; nop; MASKLAB_END; MASKLAB_PUBLIC(r4); nop")
    assert set(check(image).runs[0].cycles) == {1}


def test_a_conditional_move_is_no_finding_but_a_conditional_access_is(asm_target):
    assert check(asm_target("ldr r4, [r2]; cmp r4, #5; ite lo; movlo r5, #1; movhs r5, #2")).leak is False
    (finding,) = check(asm_target("ldr r4, [r2]; cmp r4, #5; it lo; strlo r4, [r0]")).findings
    assert (finding.kind, finding.observed) == ("variable-time", ("skipped", "runs"))


@pytest.mark.parametrize(("jump", "zero_is"), [("cbz", "taken"), ("cbnz", "not taken")])
def test_it_says_which_input_takes_the_branch(jump, zero_is, asm_target):
    (finding,) = check(asm_target(f"ldr r4, [r2]; {jump} r4, 1f; nop; nop; 1: nop")).findings
    assert finding.inputs[1]["key"][:8] == "00000000" and finding.observed[1] == zero_is


def test_a_store_through_a_secret_address_and_a_switch(c_target):
    (finding,) = check(c_target("output[key[0] & 15] = 1;")).findings
    low = [
        int(address, 16) - int(given["key"][1], 16)
        for address, given in zip(finding.observed, finding.inputs, strict=True)
    ]
    assert finding.kind == "address" and low[0] == low[1]
    cases = " ".join(f"case {i}: ((volatile uint8_t *)output)[{i}] = {i * i}; break;" for i in range(8))
    assert "branch" in {f.kind for f in check(c_target(f"switch (key[0] & 7) {{ {cases} }}")).findings}


@pytest.mark.parametrize(("code", "cycles"), [("umull", {3, 4, 5}), ("smlal", {4, 5, 7})])
def test_long_multiplies_vary_on_the_m3_alone(code, cycles, asm_target):
    body = f"ldr r4, [r1]; ldr r5, [r2]; MASKLAB_BEGIN; {code} r6, r7, r4, r5; MASKLAB_END"
    on_m4, on_m3 = check(asm_target(body)), check(asm_target(body, platform="cortex-m3"))
    assert on_m4.leak is False and "Cortex-M3" in on_m4.notes[0]
    assert on_m3.findings[0].kind == "variable-time" and set(on_m3.runs[0].cycles) == cycles


def test_a_library_routine_is_blamed_on_its_caller(c_target):
    body = "volatile unsigned n = 16;\noutput[0] = (uint8_t)__builtin_memcmp(input, key, n) + 1;"
    finding = check(c_target(body, compiler="clang")).findings[0]
    assert finding.line == 5 and "inside memcmp" in finding.description


def test_the_window_hides_a_branch_unless_it_reaches_inside(c_target):
    before = f"volatile int n = 1; if (key[0] & 1) {{ {DELAY} n = 5; }} MASKLAB_BEGIN;"
    result = check(c_target(f"{before} output[0] = input[0]; MASKLAB_END;"))
    assert result.leak is False and "Outside the window" in result.notes[0]
    assert check(c_target(f"{before} while (n--); MASKLAB_END;")).leak
    assert check(c_target(f"{before} output[0] = input[0]; MASKLAB_END;"), window="all").leak


def test_a_plan_says_what_is_secret(c_target):
    image = c_target(f"if (input[0] & 1) {DELAY}")
    assert [check(image, plan=plan).leak for plan in ("fixed-vs-random", "fixed-vs-random-key")] == [
        True,
        False,
    ]


def test_the_matrix_shows_a_branch_that_only_some_levels_have(source, compiler):
    path = write(source, "output[0] = key[0] > 7 ? 5 : 3;")
    outcomes = {build.level: build.leak for build in dudect.matrix(path, compiler=compiler).builds}
    assert outcomes["-O2"] is False and (outcomes["-O0"] or compiler == "clang")


def test_external_firmware(tmp_path):
    image = firmware.build(build_vendor_elf(tmp_path), cipher="aes128")
    result = check(image)
    assert {(f.kind, f.file.rsplit("/")[-1]) for f in result.findings} == {("address", "aes_table.c")}


@pytest.mark.parametrize(
    ("chip", "condition"),
    [("F3", "0"), ("F0", "0"), ("F3", "calls==100000"), ("F0", "!memcmp(data,data+4,4)&&data[0]==77")],
)
@pytest.mark.catalogue
def test_external_firmware_passes_only_if_no_call_can_make_a_later_one_slow(chip, condition, tmp_path):
    result = check(
        firmware.build(build_vendor_elf(tmp_path, chip, 1, f"SLOW_AFTER={condition}", "DROPS_KEY"))
    )
    assert result.leak is (False if condition == "0" else None)
    assert ("`is_slow`" in result.summary) is (condition != "0")


@pytest.mark.catalogue
def test_external_firmware_does_not_pass_if_setting_the_key_is_slow_for_some_keys(tmp_path):
    result = check(
        firmware.build(build_vendor_elf(tmp_path, "F3", 1, "SLOW_AFTER=0", "DROPS_KEY", "SLOW_KEY"))
    )
    assert result.leak is None and "while the key or the masks are set" in result.summary


def test_external_firmware_has_no_window_but_its_trigger(tmp_path):
    with pytest.raises(MasklabError, match="raises its own trigger"):
        check(firmware.build(build_vendor_elf(tmp_path)), window="all")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (key[0] == 0xff) for (;;);", "loop for ever"),
        ("if (!key[0]) *(volatile int *)4 = 1;", "crashed"),
        ("MASKLAB_BEGIN; MASKLAB_END;", "window is empty"),
    ],
)
def test_failures_are_errors(body, message, c_target):
    with pytest.raises(MasklabError, match=message):
        check(c_target(body))


def _random_code(dice):
    def register():
        return f"r{dice.randrange(4, 10)}"

    def instruction():
        d, n, m, shift = register(), register(), register(), dice.choice(["lsl", "lsr", "asr", "ror"])
        name = dice.choice(["and", "orr", "eor", "bic", "orn", "add", "sub", "rsb", "adcs", "sbcs"])
        return dice.choice(
            [
                f"{name} {d}, {n}, {m}, {shift} #{dice.randrange(1, 32)}",
                f"{name} {d}, {n}, #{dice.randrange(256) << dice.randrange(24)}",
                f"and {d}, {n}, #{dice.randrange(256) << dice.randrange(24)}",
                f"{shift}s {d}, {n}, {m}",
                f"{dice.choice('us')}bfx {d}, {n}, #{dice.randrange(16)}, #{dice.randrange(1, 16)}",
                f"bfi {d}, {n}, #{dice.randrange(16)}, #{dice.randrange(1, 16)}",
                f"{dice.choice(['rev', 'rbit', 'clz', 'sxtb', 'rev16'])} {d}, {n}",
                f"mul {d}, {n}, {m}",
                f"{dice.choice('us')}mull r4, r5, {n}, {m}",
                f"cmp {n}, {m}; it {dice.choice(['eq', 'hi', 'lt'])}; mov{{}} {d}, {n}",
                f"strb {n}, [r0, #{dice.randrange(4)}]; ldr {d}, [r0]",
            ]
        )

    lines = [instruction() for _ in range(14)]
    lines = [line.format(line.split("it ")[1][:2]) if "{}" in line else line for line in lines]
    return "; ".join(["str r4, [r0]; ldrb r4, [r1]; ldr r5, [r1, #4]; ldrh r6, [r2]; movs r7, #37", *lines])


@pytest.mark.parametrize("seed", range(6))
def test_tracking_and_the_solvers_formulas_agree_with_running_the_code(seed, asm_target):
    """Bits that tracking calls constant are so in a second run, and each formula gives that run's value."""
    import z3

    dice = random.Random(seed)
    image = asm_target("; ".join(_random_code(dice) for _ in range(8)))
    subject = TrackedHarness(capture.Simulator(image), Operation(Window()), ("key", "input"))
    rows = np.random.default_rng(seed).integers(0, 256, (LANES, subject.layout.width), np.uint8)
    rows[1], rows[2] = 0, 255
    first, *others = (subject.follow(row[None], 100_000).terms for row in rows[:6])
    kinds = np.array(_engine.TERMS.split())[first["kind"]]
    roots = np.flatnonzero(~np.isin(kinds, ["OPAQUE", "CONSTANT", "INPUT"]))
    assert len(roots) > 100
    asked = solver.TaintSolver(first)
    words = asked._words(roots.tolist(), len(first))
    for other in others:
        assert np.array_equal(first[["kind", "a", "b", "unknown"]], other[["kind", "a", "b", "unknown"]])
        assert not ((first["value"] ^ other["value"]) & ~first["unknown"]).any()
        model = z3.Model(asked._context)
        for number in np.flatnonzero(np.isin(kinds, ["INPUT", "OPAQUE"])):
            name = str(first["a"][number]) if kinds[number] == "INPUT" else f"term {number}"
            model.update_value(
                z3.BitVec(name, 32, asked._context),
                z3.BitVecVal(int(other["value"][number]), 32, asked._context),
            )
        assert [model.eval(words[root]).as_long() for root in roots[::3]] == other["value"][
            roots[::3]
        ].tolist()


def test_the_command(cli, source):
    status, out, _ = cli("dudect", write(source, RARE_BRANCH), "--json", "--plot", "cycles.png")
    assert (status, out["leak"], out["on"]) == (1, True, "sim")
    assert (out["findings"][0]["line"], len(out["findings"][0]["inputs"])) == (guilty_line(RARE_BRANCH), 2)
    status, text, _ = cli("dudect", "aes128", "--variant", "table")
    assert status == 1 and "aes_table.c:" in text and "cache" in text
    assert cli("dudect", "gift64", "--json")[:1] == (0,)
    status, out, _ = cli("dudect", write(source, DIVISION), "--matrix", "--compiler", "clang", "--json")
    assert status == 1 and [build["outcome"] for build in out["builds"]] == ["variable-time"] * 5
    assert {finding["level"] for finding in out["findings"]} == {"-O0", "-O1", "-O2", "-O3", "-Os"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gift64 --plan wrong-tag", "has no tag"),
        ("gift64 --plan random", "unknown plan"),
        ("gift64 --ad-bytes 3", "no AEAD"),
        ("gift64 --seconds 0", "--seconds must be above 0"),
        ("gift64 --seconds nan", "--seconds must be above 0"),
        ("gift64 --matrix --cflags=-O1", "sets the level itself"),
        ("gift64 --matrix --plot a.png", "one build"),
        ("gift64 --scope Lite", "--on usb"),
        ("gift64 --on host --platform CWNANO", "runs on the host"),
        ("gift64 --on host --variant masked", "masked-c"),
        ("gift64 --on host --window all", "whole calls"),
        ("firmware.elf --on host", "--on sim"),
    ],
)
def test_bad_requests(arguments, message, cli):
    status, _, errors = cli("dudect", *arguments.split())
    assert status == 2 and message in errors
