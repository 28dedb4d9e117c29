"""`harden` as a user meets it: verdicts, files and refusals. Every repair is checked anew from its files."""

import json
import re
import shutil

import pytest
import unhardened_code
from helpers import ROOT, need_gcc, slow_unless, verify

from masklab import analysis, capture, firmware, masking, workflows
from masklab.core import MasklabError
from masklab.core.leakage.cures import cure_for
from masklab.core.leakage.effects import EFFECTS
from masklab.firmware import Function, Secret, Xor

EXAMPLE = ROOT / "notebooks/samples/and2.py"
SIZES = {"shares": 2, "key_bytes": 4, "input_bytes": 4, "output_bytes": 4, "random_bytes": 8}
SIZE_OPTIONS = [word for name, size in SIZES.items() for word in (f"--{name.replace('_', '-')}", size)]
HEAD = "#include <masklab.h>\n.syntax unified\n.thumb\n.global masklab_target\n"
#: The output is the input XOR the key. Each share follows the other through every latch.
ADD_KEY = """masklab_target:
    push {r4, r5, r6, lr}
    ldr r4, [r1]        @ share 0 of the input
    ldr r5, [r1, #4]
    ldr r3, [r2]
    ldr r6, [r2, #4]
    eors r4, r3
    eors r5, r6
    str r4, [r0]
    str r5, [r0, #4]
    pop {r4, r5, r6, pc}
"""


def proves(image, model="pipeline", **options):
    execution = capture.single_step(capture.Simulator(image, model=model), all_rules=True, **options)
    return masking.verify(execution).verdict == "proved"


def outputs(image):
    return capture.record(capture.Simulator(image), n=64, seed=1).read().outputs.tobytes()


@pytest.fixture
def repair(source, tmp_path):
    """Repairs a text that must leak. Returns the result and the new text, once both are checked."""

    def run(text, name="target.S", model="pipeline", window=None, **options):
        old = firmware.build(source(text, name), **SIZES, **options)
        assert not proves(old, model, window=window)
        result = workflows.harden(capture.Simulator(old, model=model), tmp_path / "out", window=window)
        assert (result.verdict, result.equivalent, result.notes) == ("proved", True, ())
        for compiler in {options.get("compiler") or "clang", "clang"}:
            new = firmware.build(result.files, **SIZES, platform=options.get("platform"), compiler=compiler)
            assert proves(new, model, window=window) and outputs(new) == outputs(old)
        return result, result.files[0].read_text("latin-1")

    return run


def test_the_command_repairs_the_example_and_then_changes_nothing(cli, tmp_path):
    before = EXAMPLE.with_suffix(".c").read_bytes()
    assert cli("verify", EXAMPLE)[0] == 1
    status, result, _ = cli("harden", EXAMPLE, "--out", "first", "--json")
    assert (status, result["verdict"], result["leak"], result["equivalent"]) == (0, "proved", False, True)
    assert result["files"] == ["first/and2.S", "first/and2.py"] and not result["findings"]
    assert result["cycles_after"] - result["wipe_cycles"] <= 1.2 * result["cycles_before"]
    assert EXAMPLE.with_suffix(".c").read_bytes() == before
    assert (
        cli("verify", "first/and2.py", "--rules", "all")[0]
        == cli("tvla", "first/and2.py", "--seed", 1)[0]
        == 0
    )
    assert cli("run", "first/and2.py", "--json")[1]["cycles"] == result["cycles_after"]

    status, out, _ = cli("harden", "first/and2.py", "--out", "second")
    assert status == 0 and "Nothing needed to change" in out
    assert (tmp_path / "first/and2.S").read_bytes() == (tmp_path / "second/and2.S").read_bytes()
    assert cli("verify", "second/and2.py")[0] == 0


def test_the_table_names_leak_fix_and_cost(cli, source):
    status, out, _ = cli("harden", source(HEAD + ADD_KEY, "add.S"), *SIZE_OPTIONS, "--out", "out")
    assert status == 0 and out.startswith("Proved: the repaired add.S computes what the old code did")
    rows = [line for line in out.splitlines() if line.lstrip().startswith(("add.S:", "on exit"))]
    assert any("add.S:8" in row and "load-bus" in row for row in rows) and "wiped on exit" in rows[-1]


def test_the_file_keeps_its_comments_and_says_what_each_change_mends(repair):
    result, text = repair("/* Adds the key. */\n" + HEAD + ADD_KEY)
    assert "/* Adds the key. */" in text and "// share 0 of the input" in text and "#include" not in text
    written = {" ".join(line.partition("@")[0].split()) for line in ADD_KEY.splitlines()}
    body = text.partition("masklab_target:\n")[2].splitlines()
    changed = [line for line in body if " ".join(line.partition("//")[0].split()) not in written]
    assert changed and all(
        "to mend" in line or "wiped on exit" in line for line in changed if "[" not in line
    )
    assert sum(fix.cycles for fix in result.fixes) >= result.wipe_cycles > 0


def test_nothing_secret_is_left_for_the_caller(repair, source):
    """A caller that then handles the other shares leaks unless the function has wiped."""
    spilling = ADD_KEY.replace("    pop", "    push {r5}\n    add sp, #4\n    mov r12, r5\n    pop")
    _, text = repair(HEAD + spilling)
    caller = (
        "masklab_target: push {r4-r6, lr}; mov r4, r0; bl callee; ldr r12, [r4]; eor r5, r4, r12\n"
        "str r12, [sp, #-20]; pop {r4-r6, pc}\n"
    )
    callee = text.replace("masklab_target", "callee")
    unwiped = "".join(line for line in callee.splitlines(True) if "wiped on exit" not in line)
    verdicts = [
        proves(firmware.build(source(HEAD + caller + each, "both.S"), **SIZES)) for each in (callee, unwiped)
    ]
    assert verdicts == [True, False]


MACROS = """
.equ SECOND, 4
state .req r4
.macro both op, from, to, step=SECOND
    .irp offset, 0, \\step
        ldr r3, [\\from, #\\offset]
        ldr state, [\\to, #\\offset]
        .ifc \\op, xor
            eor state, state, r3, ror #3    // mix
        .else
            .error "unknown"
        .endif
        str state, [r0, #\\offset]
    .endr
.Lafter\\@:
.endm
masklab_target: push {r4, lr}; both xor, r2, r1
    .rept 2
        both xor, r2, r0
    .endr
    pop {r4, pc}
"""
SUBROUTINE = """
masklab_target:
    push {r4-r9, lr}
    ldm r1, {r6, r7}
    ldm r2, {r8, r9}
    movs r5, #3
1:  bl mix                  @ it keeps r5, and its results are in r6 and r7
    subs r5, #1
    bne 1b
    stm r0, {r6, r7}
    pop {r4-r9, pc}
mix:
    eor r4, r6, r8
    eor r6, r4, r4, ror #8
    eor r4, r7, r9
    eor r7, r4, r4, ror #8
    bx lr
"""
CONDITIONS = """
masklab_target:
    push {r4-r7, lr}
    movs r7, #4
    ldrd r4, r5, [r1]
    ldrd r2, r3, [r2]
1:  cmp r7, #2
    ittee hi
    eorhi r4, r4, r2
    eorhi r5, r5, r3
    rorls r4, r4, #5
    rorls r5, r5, #5
    subs r7, #1
    bne 1b
    strd r4, r5, [r0]
    pop {r4-r7, pc}
"""
SPILLS = """
masklab_target:
    sub sp, #8
    .irp share, 0, 4
    ldr r3, [r1, #\\share]
    str r3, [sp]
    ldr r3, [r2, #\\share]
    str r3, [sp, #4]
    ldr r12, [sp]
    ldr r3, [sp, #4]
    eor r3, r3, r12
    str r3, [r0, #\\share]
    .endr
    add sp, #8
    bx lr
"""
FAR = """
masklab_target:
    push {r4-r6, lr}
    ldr r6, =0x12345678
    movs r3, #2
1:  cbz r3, 2f
    .rept 5
    ldr r4, [r1]; ldr r5, [r1, #4]; eors r4, r6; str r4, [r0]; str r5, [r0, #4]
    ldr r4, [r2]; ldr r5, [r2, #4]; str r4, [r0]; str r5, [r0, #4]; nop; nop
    .endr
    subs r3, #1
    b 1b
2:  pop {r4-r6, pc}
"""
BYTES = """
masklab_target:
    push {r4, r5, lr}
    movs r3, #0
1:  ldrb r4, [r1, r3]; adds r1, #4; ldrb r5, [r1, r3]; subs r1, #4
    strb r4, [r0, r3]; adds r0, #4; strb r5, [r0, r3]; subs r0, #4
    adds r3, #1; cmp r3, #4; bne 1b
    pop {r4, r5, pc}
"""
PARKED = """
masklab_target:
    ldr r3, [r1]; vmov s0, r3; vmov r12, s0; str r12, [r0]
    ldr r3, [r1, #4]; vmov s0, r3; vmov r12, s0; str r12, [r0, #4]
    bx lr
"""
ASSEMBLY = {
    "macros": MACROS,
    "subroutine": SUBROUTINE,
    "conditions": CONDITIONS,
    "spills": SPILLS,
    "far": FAR,
    "bytes": BYTES,
    "parked": PARKED,
}


@pytest.mark.parametrize("name", ASSEMBLY)
@pytest.mark.catalogue
def test_assembly_as_people_write_it(repair, name):
    result, text = repair(HEAD + ASSEMBLY[name])
    assert not result.unchecked
    if name == "macros":
        assert "// both xor, r2, r1" in text and text.count("// mix") >= 6
    if name == "far":
        assert "too far away" in text


@pytest.mark.parametrize("name", [slow_unless(name == "subroutine", name) for name in ASSEMBLY])
def test_the_strict_model(repair, name):
    repair(HEAD + ASSEMBLY[name], model="strict")


def test_the_older_syntax_on_a_cortex_m0(repair):
    need_gcc("CWNANO")
    older = ".thumb\n.global masklab_target\n" + ADD_KEY.replace("eors", "eor")
    assert "eors" in repair(older, "old.s", platform="CWNANO", compiler="gcc")[1]


def test_rv32_assembly(repair):
    text = """.global masklab_target
    masklab_target:
        li t4, 0x12345678   # a constant
        lw t0, 0(a1); lw t1, 4(a1); lw t2, 0(a2); lw t3, 4(a2)
        xor t0, t0, t2; xor t1, t3, t1; xor t0, t0, t4
        sw t0, 0(a0); sw t1, 4(a0)
        ret
    """
    assert "// a constant" in repair(text, platform="CW312_IBEX")[1]


def test_a_result_that_may_not_replace_its_own_operand(repair):
    """The word holds both shares, so a rotation in place joins them. The labels keep it in its register."""
    code = """masklab_target:
        ldrh r2, [r1]; ldrh r3, [r1, #4]; orr r2, r2, r3, lsl #16
    1:  ror r2, r2, #16
    2:  strh r2, [r0]; lsr r3, r2, #16; strh r3, [r0, #4]
        bx lr
    """
    result, _ = repair(HEAD + code, model="overwrite")
    assert any("result copied" in fix.changes for fix in result.fixes)


def test_a_window_may_need_clears_before_it(repair):
    code = """masklab_target:
        push {r4, lr}
        ldr r4, [r1]; ldr r12, [r1, #4]; eor r4, r4, r12    @ the bare input
        ldr r12, [r3]; eor r1, r4, r12
        bl inner
        pop {r4, pc}
    inner:
        mov r4, r1; str r4, [r0]; str r12, [r0, #4]
        bx lr
    unused:
        bx lr
    """
    result, _ = repair(HEAD + code, window="function:inner")
    assert {(each.function, each.reason) for each in result.unchecked} == {
        ("masklab_target", "outside the window"),
        ("unused", "not reached"),
    }


C_BODY = """#include <masklab.h>
void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key, const uint8_t *random) {
    const volatile uint32_t *x = (const uint32_t *)input;
    volatile uint32_t *y = (uint32_t *)output;
    static const volatile uint32_t table[256] = {1, 2, 3};
    %s
}
"""


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y[0] = x[0] ^ x[1];", "the value itself"),
        ("y[0] = x[0] << 16 | (x[1] & 0xffff);", "the bits of one word together"),
        ("if (x[0] & 1) y[0] = table[1];", "a branch depends on a share"),
        ("y[0] = ((const volatile uint8_t *)table + (x[0] & 3))[x[1] & 3];", "the address itself"),
    ],
)
def test_what_is_no_transition_is_named_and_nothing_is_written(cli, source, tmp_path, body, words):
    status, result, _ = cli("harden", source(C_BODY % body), *SIZE_OPTIONS, "--out", "out", "--json")
    assert (status, result["verdict"], result["leak"], result["files"]) == (1, "unrepairable", True, [])
    assert "target.c:6, in masklab_target" in result["summary"] and not (tmp_path / "out").exists()
    assert words in result["summary"] or words == "the address itself"
    assert result["findings"][0]["line"] == 6


def test_a_value_that_is_made_public_stays_marked(repair):
    body = "uint32_t a = x[0], b = x[1]; y[0] = a; y[1] = b; uint32_t c = *(const volatile uint32_t *)key;"
    body += "c ^= ((const volatile uint32_t *)key)[1]; if (MASKLAB_PUBLIC(c) == 7) y[0] = table[0];"
    assert ".masklab_marks" in repair(C_BODY % body, "target.c")[1]


def test_a_leak_in_a_compiled_file_cannot_be_repaired(cli, source, tmp_path):
    image = firmware.build(source(HEAD + ADD_KEY, "add.S"), **SIZES)
    toolchain = firmware.toolchain.find_toolchain(None, image.platform)
    inner = source((HEAD + ADD_KEY).replace("masklab_target", "inner").partition("\n")[2], "inner.S")
    toolchain.compile(inner, tmp_path / "inner.o", [])
    outer = source(
        HEAD + "masklab_target: push {r4, lr}; bl inner; pop {r4, pc}\n.type inner, %function", "outer.S"
    )
    status, out, _ = cli("harden", outer, "inner.o", *SIZE_OPTIONS, "--out", "out")
    assert status == 1 and "not given as source" in out and not (tmp_path / "out").exists()


def test_bad_requests(cli, source, tmp_path):
    path = source(HEAD + ADD_KEY, "add.S")
    (tmp_path / "full").mkdir()
    (tmp_path / "full/mine").write_text("kept")
    assert "already holds data" in cli("harden", path, *SIZE_OPTIONS, "--out", "full")[2]
    assert "--out" in cli("harden", path, *SIZE_OPTIONS)[2]
    elf = firmware.build(path, **SIZES).save(tmp_path / "built")[0]
    assert "already linked" in cli("harden", elf, "--out", "out")[2]
    (tmp_path / "other").mkdir()
    twin = source("int nothing;", "other/add.c")
    assert "both be written as add.S" in cli("harden", path, twin, *SIZE_OPTIONS, "--out", "out")[2]
    below = source(
        HEAD + ADD_KEY.replace("eors r4", "str r0, [sp, #-4]; ldr r0, [sp, #-4]; eors r4"), "below.S"
    )
    assert "below the stack pointer" in cli("harden", below, *SIZE_OPTIONS, "--out", "out")[2]
    assert "Cortex-M or an RV32" in cli("harden", EXAMPLE, "--platform", "aarch64", "--out", "out")[2]
    with pytest.raises(MasklabError, match="Simulator"):
        workflows.harden(path)
    assert not (tmp_path / "out").exists()


SWITCH = "and r3, r3, #0; tbb [pc, r3]\n0: .byte %s\n1: nop\n2: eors r4"
COUNTING = {
    "a distance": "b.n . + 4; nop; eors r4",
    "a distance to the next instruction": "b.w . + 4; eors r4",
    "a table of numbers": SWITCH % "1, 2",
    "a sum": "and r12, r3, #0; adr lr, 1f; add r12, lr; orr r12, #1; bx r12\n.align 2\n1: eors r4",
    "an offset, on a path that is not taken": "cbnz r0, 1f; ldr r12, =1f + 5; bx r12\n1: eors r4",
}


@pytest.mark.parametrize("name", COUNTING)
def test_code_that_counts_on_the_size_of_instructions_is_refused(source, name):
    image = firmware.build(source(HEAD + ADD_KEY.replace("eors r4", COUNTING[name]), "jump.S"), **SIZES)
    with pytest.raises(MasklabError, match="counts on the size of instructions"):
        workflows.harden(capture.Simulator(image))


def test_a_table_of_labels_is_repaired(repair):
    repair(HEAD + ADD_KEY.replace("eors r4", SWITCH % "(1f - 0b) / 2, (2f - 0b) / 2"))


def test_a_weak_callee_gets_the_arguments_that_its_stand_in_ignores(repair, source):
    call = "mov r4, r0; movs r1, #17; movs r2, #34; movs r3, #51; bl hook; pop"
    _, text = repair(HEAD + ADD_KEY.replace("pop", call) + ".weak hook\n.type hook, %function\nhook: bx lr\n")
    real = ".syntax unified\n.thumb\n.global hook\n.type hook, %function\n"
    real += "hook: add r1, r2; add r1, r3; str r1, [r0]; movs r1, #0; str r1, [r0, #4]; bx lr\n"
    image = firmware.build([source(text, "new.S"), source(real, "real.S")], **SIZES)
    assert outputs(image) == (17 + 34 + 51).to_bytes(4, "little") * 64


COPY = "y[0] = x[0]; y[1] = x[1];"


@pytest.mark.parametrize(
    ("declaration", "cflags"), [("", "-ffixed-t0 -ffixed-x6"), ('register int p __asm__("t0");', "")]
)
def test_a_reserved_register_is_left_alone(source, declaration, cflags):
    need_gcc("CW312_IBEX")

    def used(head="", cflags=""):
        text = "void f(int *t, const int *a, const int *b) { t[0] = a[0] ^ b[0]; t[1] = a[1] ^ b[1]; }"
        arguments = [Secret(name, "uint32", 1, Xor(2), output=name == "t") for name in "tab"]
        function = Function("f", [source(head + text)], arguments)
        image = firmware.build(function, platform="CW312_IBEX", compiler="gcc", cflags=cflags)
        (new,) = workflows.harden(capture.Simulator(image)).sources.values()
        return set(re.findall(r"\bt[01]\b", new.decode()))

    assert "t0" in used()
    kept = used(declaration, cflags)
    assert not kept & ({"t0", "t1"} if cflags else {"t0"})


def test_the_file_needs_nothing_that_lay_beside_the_old_one(repair, tmp_path):
    (tmp_path / "mask.bin").write_bytes(bytes(range(1, 21)))
    code = ADD_KEY.replace("eors r4, r3", "eors r4, r3; ldr r3, mask + 16; eors r4, r3")
    assert "0x11, 0x12" in repair(HEAD + code + '.align 2\nmask: .incbin "mask.bin"\n')[1]


def test_what_clang_says_of_a_function_whose_address_is_taken_is_left_out(repair):
    text = "static int twice(int x) { return 2 * x; }\nint (*pointer)(int) = twice;\n" + C_BODY % COPY
    assert ".addrsig" not in repair(text, "target.c", compiler="clang")[1]


@pytest.mark.parametrize(
    ("store", "platform", "model"),
    [("str r3, [r0], #4", None, "pipeline"), ("stm r0!, {r3}", "CWNANO", "strict")],
)
def test_a_store_that_moves_its_pointer_over_the_other_share(repair, store, platform, model):
    code = f"""masklab_target:
        ldr r3, [r1]; str r3, [r0]; ldr r3, [r1, #4]; {store}; ldr r3, [r1]; str r3, [r0]; bx lr
    """
    repair(HEAD + code, platform=platform, model=model)


def test_a_description_comes_out_whole(cli, source, tmp_path):
    """With its own module and package, its macros, and a generator whose length has 64 bits."""
    source("from maths.identity import same\n", "truth.py")
    (tmp_path / "maths").mkdir()
    source("def same(x):\n    return x\n", "maths/identity.py")
    source(
        """#include <stdint.h>
        void randombytes(uint8_t *, unsigned long long);
        void refresh(uint32_t *x) { uint32_t r; randombytes((uint8_t *)&r, BYTES); x[0] ^= r; x[1] ^= r; }
        """,
        "refresh.c",
    )
    path = source(
        """
        from masklab.firmware import Function, Secret, Xor
        from truth import same
        TARGET = Function("refresh", "refresh.c", [Secret("x", "uint32", 1, Xor(2), output=True)],
                          reference=same, byte_generator="randombytes", defines="BYTES=4")
        """,
        "refresh.py",
    )
    assert cli("verify", path)[0] == 1 and cli("harden", path, "--out", "out")[0] == 0
    shutil.move(tmp_path / "out", tmp_path / "elsewhere")
    for name in ("truth.py", "maths/identity.py", "refresh.c", "refresh.py"):
        (tmp_path / name).unlink()
    assert cli("verify", "elsewhere/refresh.py", "--rules", "all")[0] == 0


GADGETS = [
    slow_unless(
        (name, compiler, level) in {("pini", "clang", "-O2"), ("isw", "gcc", "-O0")}, name, compiler, level
    )
    for name in unhardened_code.GADGETS
    for compiler in ("gcc", "clang")
    for level in ("-O0", "-O1", "-O2", "-O3", "-Os")
    if name == "isw" or level in ("-O0", "-O2")
]


@pytest.mark.parametrize(("name", "compiler", "level"), GADGETS, indirect=["compiler"])
def test_a_gadget_costs_at_most_a_fifth_more(tmp_path, name, compiler, level):
    image = firmware.build(unhardened_code.gadget(tmp_path, name), compiler=compiler, cflags=level)
    result = workflows.harden(capture.Simulator(image))
    assert not proves(image) and result.verdict == "proved" and proves(result.image)
    assert result.cycles_after - result.wipe_cycles <= 1.2 * result.cycles_before


@pytest.mark.parametrize(
    "make",
    [unhardened_code.boolean_to_arithmetic, pytest.param(unhardened_code.adder, marks=pytest.mark.catalogue)],
)
def test_arithmetic(tmp_path, make):
    image = firmware.build(make(tmp_path))
    result = workflows.harden(capture.Simulator(image))
    assert result.leak is False and result.cycles_after <= 1.4 * result.cycles_before
    leaks = [
        analysis.tvla(capture.campaign(capture.Simulator(each), n=5000, seed=2)).leak
        for each in (image, result.image)
    ]
    assert leaks == [True, False]


@pytest.mark.catalogue
def test_what_the_verifier_cannot_follow_is_tested(cli, source):
    source(
        "void copy(volatile unsigned *y, const volatile unsigned *x) { y[0] = x[0]; y[1] = x[1]; }",
        "copy.c",
    )
    path = source(
        """
        import numpy as np
        from masklab.firmware import Function, Output, Secret, Sharing
        def split(values, rng):
            mask = rng.integers(0, 2**32, values.shape, dtype=np.uint32)
            return np.hstack([values.astype(np.uint32) ^ mask, mask])
        own = Sharing(2, split, lambda words: words[:, :1] ^ words[:, 1:])
        TARGET = Function("copy", "copy.c", [Output("y", "uint32", 1, own), Secret("x", "uint32", 1, own)],
                          reference=lambda x: x)
        """,
        "copy.py",
    )
    status, result, _ = cli("harden", path, "--out", "out", "-n", "5k", "--json")
    assert (status, result["verdict"]) == (0, "tested") and "Tested, not proved" in result["summary"]
    assert [cli("tvla", each, "--seed", 5)[0] for each in (path, "out/copy.py")] == [1, 0]
    assert cli("harden", "out/copy.py", "--out", "again", "-n", "5k", "--json")[1]["fixes"] == []


@pytest.mark.catalogue
def test_the_papers_masked_gift_costs_under_seven_per_cent():
    image = firmware.build("giftb64", variant="masked-paper")
    result = workflows.harden(capture.Simulator(image))
    assert result.verdict == "proved" and result.cycles_after <= 1.07 * result.cycles_before
    assert analysis.tvla(capture.campaign(capture.Simulator(result.image), n=2000, seed=1)).leak is False


def test_every_finding_says_what_would_mend_it(cli, source):
    path = source(HEAD + ADD_KEY, "add.S")
    for command, more in (("verify", ()), ("tvla", ("--seed", 1)), ("tvla", ("--seed", 1, "--summed"))):
        findings = cli(command, path, *SIZE_OPTIONS, *more, "--json")[1]["findings"]
        assert findings and all(
            "masklab harden" in each["fix"] and "\n" not in each["fix"] for each in findings
        )
        assert "fix: " in cli(command, path, *SIZE_OPTIONS, *more)[1]
    bare = firmware.build(source(C_BODY % "y[0] = x[0] ^ x[1];"), **SIZES)
    assert "mask this value" in next(flaw.fix for flaw in verify(bare).findings if "value" in flaw.effects)
    pairs = cli("tvla", path, *SIZE_OPTIONS, "--seed", 1, "--bivariate", "--json")[1]["findings"]
    assert "more shares" in pairs[0]["fix"]
    assert all(len(json.dumps(cure_for([effect.name]))) < 130 for effect in EFFECTS)
