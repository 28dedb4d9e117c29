"""The exact check on described functions, with its findings and baselines. Each control has a sound twin."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from described_code import X, build

from masklab import capture, dudect, firmware
from masklab.core import MasklabError
from masklab.firmware import Add, Function, Output, Public, Random, Secret, Sharing, Xor

SLOW = '__asm__ volatile("nop; nop; nop; nop; nop; nop");'
slow = pytest.mark.catalogue


def check(image, **options):
    return dudect.check(capture.Simulator(image), seed=1, **options)


def numbers(finding, name, dtype="<u4"):
    return [np.frombuffer(bytes.fromhex(given[name]), dtype).tolist() for given in finding.inputs]


@pytest.mark.parametrize(
    ("sharing", "joined", "platform"),
    [
        (Xor(3), "x[0] ^ x[1] ^ x[2]", "CWLITEARM"),
        (Add(2), "x[0] + x[1]", "rv32"),
        pytest.param(Xor(2, rotate=8), "x[0] ^ (x[1] << 8 | x[1] >> 24)", "cortex-m0", marks=slow),
    ],
)
def test_a_rare_branch_on_joined_shares_gives_the_value(source, sharing, joined, platform):
    arguments = [Secret("x", "uint32", 1, sharing)]
    body = f"if (({joined}) == 0xc0ffee) {SLOW}"
    (finding,) = check(build(source, "words x", body, arguments, platform=platform)).findings
    assert (finding.line, finding.depends_on) == (8, ("x",))
    assert [value == [0xC0FFEE] for value in numbers(finding, "x")] == [False, True]
    assert check(build(source, "words x", f"sink = {joined};", arguments, platform=platform)).leak is False


@pytest.mark.parametrize("sharing", [None, Add(2, modulus=3329)], ids=["plain", "shared"])
def test_only_values_in_range_count(source, sharing):
    arguments = [Secret("x", "uint32", 1, sharing, below=3329)]
    assert check(build(source, "words x", f"if (x[0] >= 3329) {SLOW}", arguments)).leak is False
    assert check(build(source, "words x", f"if (x[0] >= 3328) {SLOW}", arguments)).leak


def test_a_range_under_boolean_shares_counts(source):
    arguments = [Secret("x", "uint32", 1, Xor(2), below=3329)]
    assert check(build(source, "words x", f"if ((x[0] ^ x[1]) > 3328) {SLOW}", arguments)).leak is False


def test_an_input_that_the_users_functions_may_never_give_is_no_finding(source):
    secret = Secret("x", "uint32", 1, draw=lambda rng, n: 2 * rng.integers(1000, size=n))
    assert check(build(source, "words x", f"if (x[0] & 1) {SLOW}", [secret])).leak is None
    assert check(build(source, "words x", f"if (x[0] & 2) {SLOW}", [secret])).leak


def test_a_sharing_of_the_users(source):
    def split(values, rng):
        masks = rng.integers(1 << 32, size=values.shape)
        return np.hstack([masks, values ^ masks])

    arguments = [Secret("x", "uint32", 1, Sharing(2, split, lambda stored: stored[:, 0] ^ stored[:, 1]))]
    assert check(build(source, "words x", "sink = x[0] + x[1];", arguments)).leak is False
    assert check(build(source, "words x", f"if (x[1] & 4) {SLOW}", arguments)).leak


def test_a_public_argument_may_decide_but_hides_nothing(source):
    arguments = [X, Public("p", "uint32")]
    assert check(build(source, "words x, uint32_t p", f"if (p & 1) {SLOW}", arguments)).leak is False
    for body in (f"if (KEEP(p) == 999) if (x[0] & 1) {SLOW}", f"if (KEEP(p == 999) & x[0]) {SLOW}"):
        image = build(source, "words x, uint32_t p", body, arguments)
        (finding,) = check(image).findings
        assert numbers(finding, "p") == [[999], [999]] and finding.depends_on == ("x",)
        assert check(image, arguments={"p": 998}).leak is False


def test_a_comparison_with_a_public_tag(source):
    arguments = [Secret("a", "uint32", 8), Public("b", "uint32", 8)]
    body = "int i = 0; while (i < 8 && a[i] == b[i]) i++; sink = i;"
    finding = check(build(source, "words a, words b", body, arguments)).findings[0]
    assert (
        finding.inputs[0]["b"] == finding.inputs[1]["b"] and finding.inputs[0]["a"] != finding.inputs[1]["a"]
    )


def test_a_random_argument_is_a_secret(source):
    image = build(source, "words x, words r", f"if (r[1] == 5) {SLOW}", [X, Random("r", "uint32", 2)])
    assert [finding.depends_on for finding in check(image).findings] == [("random",)]


@pytest.mark.parametrize(("parked", "leak"), [("x[0]", True), ("7", False)])
def test_secrets_are_followed_through_the_fpu(source, parked, leak):
    moves = "vmov s3, %1; vmov.f32 s9, s3; vpush {s9}; vpop {s1}; vmov %0, s1"
    body = (
        f'uint32_t t; __asm__ volatile(".fpu fpv4-sp-d16\\n{moves}" : "=r"(t) : "r"({parked}));'
        f" if (t == 9) {SLOW}"
    )
    assert check(build(source, "words x", body, [X], platform="cortex-m4")).leak is leak


@pytest.mark.parametrize(("after", "leak"), [("", False), (f"if (r & 1) {SLOW}", True)])
def test_the_generator_of_the_stm32f4(source, after, leak):
    body = (
        "words rng = (words)0x50060800; uint32_t r; do { while (!(rng[1] & 1)) {} r = rng[2]; }"
        " while (r >> 30 == 3);"
        f" x[0] ^= r; x[1] ^= r; {after}"
    )
    result = check(build(source, "words x", body, [X], platform="CW308_STM32F4"))
    assert result.leak is leak and [finding.depends_on for finding in result.findings] == [("stream",)] * leak


def test_a_function_as_the_window(source):
    before = (
        "__attribute__((noinline)) void good(words x) { sink = x[0]; }"
        f" __attribute__((noinline)) void bad(words x) {{ if (x[0] & 1) {SLOW} }}"
    )
    image = build(source, "words x", "good(x); bad(x); sink = 0;", [X], before)
    assert check(image, window="function:bad").leak
    result = check(image, window="function:good")
    assert result.leak is False and "Outside the window" in result.summary


def test_what_does_not_apply_is_refused(source):
    image = build(source, "words x", "sink = x[0];", [X])
    for options in ({"plan": "wrong-tag"}, {"key": "00"}, {"fixed": "00"}):
        with pytest.raises(MasklabError, match="does not apply"):
            check(image, **options)
    with pytest.raises(MasklabError, match="descriptions"):
        dudect.Host(image.function)
    with pytest.raises(MasklabError, match="Cortex-M or an RV32"):
        firmware.build(image.function, platform="aarch64")


@slow
@pytest.mark.parametrize(("body", "leak"), [("sink = x[0];", False), (f"if (x[0] != x[1]) {SLOW}", True)])
def test_a_board_times_a_description(source, quick_usb, body, leak):
    image = build(source, "words x", body, [X])
    with capture.ChipWhisperer(
        image, scope=capture.SimulatedScope(capture.Simulator(image), name="Lite")
    ) as bench:
        assert dudect.check(bench, n=300, seed=1).leak is leak


def test_an_inlined_fault_is_one_finding_with_its_call_sites(source):
    before = f"static inline __attribute__((always_inline)) void leaky(uint32_t v) {{ if (v & 1) {SLOW} }}"
    (finding,) = check(build(source, "words x", "leaky(x[0]);\nleaky(x[1]);", [X], before)).findings
    assert finding.line == 6 and [line for _, line in finding.call_sites] == [8, 9]
    causes = finding.to_dict()["causes"]
    assert [(cause["effect"], cause["function"]) for cause in causes] == [("branch", "f")] * 2


def test_registers_have_their_numbers(source):
    body = (
        '__asm__ volatile("mov r12, %0; mov r9, %1; udiv r10, r12, r9" :: "r"(x[0]), "r"(x[1]) :'
        ' "r9", "r10", "r12");'
    )
    assert check(build(source, "words x", body, [X])).findings[0].instruction == "udiv r10, r12, r9"


@pytest.mark.parametrize(
    ("known", "new"),
    [
        (f"if (x[0] == 77) {{ {SLOW}\nNEW }}", f"if (KEEP(x[1]) == 88) {SLOW}"),
        ("sink = table[x[0] & 3];\nNEW", "sink = table[x[1] >> 30];"),
    ],
    ids=["behind a branch", "after a look-up"],
)
def test_a_baseline_accepts_only_what_it_holds(source, tmp_path, known, new):
    def image(added, before=""):
        return build(
            source, "words x", known.replace("NEW", added), [X], f"volatile uint32_t table[4];{before}"
        )

    baseline = tmp_path / "baseline.json"
    baseline.write_text(json.dumps(check(image("")).to_dict()))
    moved = check(image("", before="\n\n"), baseline=baseline)
    assert (moved.leak, len(moved.findings), len(moved.known)) == (False, 0, 1)
    worse = check(image(new), baseline=baseline)
    assert worse.leak and [finding.line for finding in worse.findings] == [9] and len(worse.known) == 1


def test_the_command_takes_a_description_and_a_baseline(cli, source):
    source("#include <stdint.h>\nuint32_t f(uint32_t x, uint32_t p) { return x / p; }", "f.c")
    description = source(
        "from masklab.firmware import *\n"
        'TARGET = Function("f", "f.c", [Secret("x", "uint32"), Public("p", "uint32")],'
        ' returns=Output("y", "uint32"))',
        "f.py",
    )
    status, result, _ = cli("dudect", description, "--arg", "p=3", "--json")
    assert status == 1 and result["findings"][0]["causes"][0]["effect"] == "variable-time"
    Path("baseline.json").write_text(json.dumps(result))
    status, text, _ = cli("dudect", description, "--arg", "p=3", "--baseline", "baseline.json")
    assert status == 0 and "Known from the baseline" in text
    assert cli("dudect", description, "--on", "host")[0] == 2


def test_a_failed_build_does_not_end_the_matrix(source, monkeypatch):
    monkeypatch.setattr(dudect.api, "LEVELS", ("-O0", "-O2"))
    text = "#ifndef __OPTIMIZE__\n#error no\n#endif\nvoid f(volatile unsigned *x) { x[0] = x[1]; }"
    result = dudect.matrix(Function("f", [source(text)], [X]), compiler="clang")
    assert result.leak is None and [each.outcome for each in result.builds] == ["failed", "constant"]
    with pytest.raises(MasklabError):
        dudect.matrix(Function("f", [source("#error never", "g.c")], [X]), compiler="clang")


@slow
@pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="it makes its binaries with gcc")
@pytest.mark.parametrize("binary", ["f.o", "libf.a", "f.elf"])
def test_objects_archives_and_linked_files(source, tmp_path, binary):
    source(
        "void good(unsigned *x) { x[0] ^= x[1]; }\nvoid bad(unsigned *x) { x[0] /= x[1]; }\n"
        "void _start(void) {}",
        "f.c",
    )
    gcc = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-O2", "-g"]
    for command in (
        [*gcc, "-c", "f.c"],
        ["arm-none-eabi-ar", "rcs", "libf.a", "f.o"],
        [*gcc, "-nostdlib", "-Wl,-Ttext=0x08000000", "f.o", "-o", "f.elf"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
    for symbol, leak in (("good", False), ("bad", True)):
        assert check(firmware.build(Function(symbol, [tmp_path / binary], [X]))).leak is leak


def test_long_code_gets_its_verdict(source):
    body = "uint32_t a = x[0]; for (int i = 0; i < 500000; i++) a = KEEP(a * 5 + 1); y[0] = a;"
    arguments = [Output("y", "uint32"), X]
    assert check(build(source, "words y, words x", body, arguments)).leak is False
    result = check(build(source, "words y, words x", f"{body} if (a & 256) {SLOW}", arguments))
    assert result.leak and result.runs[0].paths == 1
