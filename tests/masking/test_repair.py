"""The parts of the repair, each against a source of its own: Unicorn, the assemblers, and the verifier."""

import random
import re
from dataclasses import replace

import pytest
import unhardened_code
import unicorn
from helpers import need_gcc, slow_unless
from hypothesis import given
from hypothesis import strategies as st
from unicorn import arm_const

from masklab import capture, firmware, masking, workflows
from masklab.capture.recording import CallOptions
from masklab.core.isa.dataflow import FLAGS, OTHER_STATUS, dataflow
from masklab.core.isa.instruction import JUMPS, PC, SP, TRANSFERS, Kind, Trait
from masklab.firmware.platforms import get_platform
from masklab.firmware.reassembly import Reassembly
from masklab.masking.repair.equivalence.check import find_difference
from masklab.masking.repair.isa import dialect_of
from masklab.masking.repair.isa.encoding import D, P, members, roles_of
from masklab.masking.repair.text.lines import LineKind, code_of, read_lines, text_of
from masklab.masking.repair.text.tidying import tidy
from masklab.workflows.hardening.checks import Checks
from masklab.workflows.hardening.repair import Repair
from masklab.workflows.hardening.sources import build, read_sources

PLATFORMS = ["CWLITEARM", "CWNANO", "CW312_IBEX"]


def random_instructions(processor, dice, count):
    """Valid ones that compute or transfer, with no register that has a purpose of its own."""
    while count:
        code = dice.randbytes(4)
        op, size = processor.decode(code, 0)
        if not op or not processor.has(op, size) or Trait.BRANCHES in op.traits or op.kind in JUMPS:
            continue
        flow = dataflow(op)
        is_unpredictable = (
            Trait.WRITEBACK in op.traits and op.rn in (op.rd, op.ra)
        ) or op.ra == op.rd is not None
        if not {SP, PC} & {*flow.reads, *flow.writes} and op.kind != Kind.IF_THEN and not is_unpredictable:
            count -= 1
            yield op, code[:size]


def test_an_instruction_reads_and_writes_only_what_the_table_says():
    dice, processor = random.Random(1), get_platform("cortex-m4").processor
    names = {number: getattr(arm_const, f"UC_ARM_REG_R{number}") for number in (*range(13), 14)}
    machine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
    machine.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
    machine.mem_map(0, 1 << 16)

    def fresh(number):
        return dice.getrandbits(1 if number in FLAGS else dice.choice([3, 32]))

    def run(address, size, state):
        for number, name in names.items():
            machine.reg_write(name, state[number])
        status = sum(state[flag] << (31 - index) for index, flag in enumerate(FLAGS))
        machine.reg_write(arm_const.UC_ARM_REG_XPSR, 1 << 24 | status)
        machine.emu_start(address | 1, address + size)
        status = machine.reg_read(arm_const.UC_ARM_REG_XPSR)
        flags = {flag: status >> (31 - index) & 1 for index, flag in enumerate(FLAGS)}
        return {number: machine.reg_read(name) for number, name in names.items()} | flags

    tried = 0
    for index, (op, code) in enumerate(random_instructions(processor, dice, 6000)):
        flow = dataflow(op)
        if op.kind in TRANSFERS or op.highest_register > PC or op.kind == Kind.NOTHING:
            continue
        machine.mem_write(4 * index, code)
        first = {number: fresh(number) for number in (*names, *FLAGS)}
        kept = (*flow.reads, *flow.may_keep)
        second = {number: value if number in kept else fresh(number) for number, value in first.items()}
        try:
            one, other = run(4 * index, len(code), first), run(4 * index, len(code), second)
        except unicorn.UcError:  # a bit that should be zero is not
            continue
        written = set(flow.writes) - {OTHER_STATUS}
        assert all(one[number] == other[number] for number in written), op
        assert all(one[number] == first[number] for number in first.keys() - written), op
        tried += 1
    assert tried > 2500


def placed(op, registers, reads=True):
    """An instruction with registers in its roles, without what only its encoding's width decides."""
    fields = {name: registers.get(getattr(op, name), getattr(op, name)) for name in ("rd", "rn", "rm", "ra")}
    op = replace(op, **fields, reads=tuple(registers.get(at, at) for at in op.reads))
    return (
        op.form,
        op.operation,
        op.traits,
        op.shift,
        op.amount,
        dataflow(op),
        op.reads if reads else None,
        (op.rd, op.rm),
    )


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_assembler_makes_what_the_search_has_in_mind(platform, compiler, c_target, tmp_path):
    """Otherwise the search would guard other latches than the code has."""
    need_gcc(platform, compiler)
    image = c_target("", platform=platform, compiler=compiler)
    dice, processor = random.Random(2), image.platform.processor
    dialect, lines, expected = dialect_of(processor), [], []
    encodings = [
        (encoding, op.immediate)
        for op, _ in random_instructions(processor, dice, 1500)
        if op.form != "move immediate, 32-bit" or op.is_wide
        if (encoding := dialect.rewritten(op, needs_flags=dice.random() < 0.5))
    ]
    for encoding, offset in [*encodings, *((clear, 0) for clear in dialect.clears() * 5)]:
        registers = {role: dice.choice(members(allowed)) for role, allowed in encoding.allowed.items()}
        registers |= {encoding.tied: registers[D]} if encoding.tied else {}
        lines += dialect.fill(encoding.text, registers, offset)
        for op in encoding.ops:
            if op.kind in (Kind.LOAD_MULTIPLE, Kind.STORE_MULTIPLE):
                op = replace(op, immediate=1 << registers[P])
            expected.append((op, registers))
    head = ".syntax unified\n.thumb\n" if processor.architecture == "thumb" else ""
    code, at = Reassembly(image, tmp_path).section_of((head + "\n".join(lines) + "\n").encode(), ".text"), 0
    assert len(expected) > 700
    for op, registers in expected:
        found, size = processor.decode(code[at : at + 4], 0)
        has_ports = processor.architecture == "thumb" and not processor.is_armv6m
        assert placed(found, {}, has_ports) == placed(op, registers, has_ports), (op, registers, found)
        assert (
            op.form == "load literal" or found.immediate % 2**32 == op.immediate % 2**32 or not roles_of(op)
        )
        at += size


def repaired(tmp_path, function, only_inserts=False, **options):
    image = firmware.build(function, **options)
    scratch = tmp_path / f"scratch-{only_inserts}"
    scratch.mkdir()
    reassembly = Reassembly(image, scratch)
    checks = Checks(capture.Simulator(image).device.model, CallOptions(), traces=None)
    repair = Repair(image, read_sources(image, reassembly, keeps_rounds=False), reassembly, checks)
    assert repair.mend("", can_be_proved=True, progress=None, only_inserts=only_inserts).leak is False
    return repair, reassembly, checks


def mutations(line, dice):
    """Other instructions, each of which may or may not compute the same."""
    swaps = [
        ("eor", "orr"),
        ("and", "eor"),
        ("bic", "and"),
        ("xor", "or"),
        ("ror", "lsr"),
        ("bne", "beq"),
        ("add", "sub"),
    ]
    yield from (line.code.replace(old, new, 1) for old, new in swaps if old in line.code)
    yield re.sub(r"\b([rat])([0-5])\b", lambda found: f"{found[1]}{int(found[2]) ^ 1}", line.code, count=1)
    yield re.sub(r"(?<=[ #])\d+(?=[\](])", lambda found: str(int(found[0]) ^ 4), line.code)
    yield dice.choice(["nop", line.code])


@pytest.mark.parametrize(
    "platform", [slow_unless(platform == "CWLITEARM", platform) for platform in PLATFORMS]
)
@pytest.mark.catalogue
def test_the_proof_of_equivalence_rejects_every_mutation_that_changes_an_output(tmp_path, platform):
    repair, reassembly, _ = repaired(
        tmp_path, unhardened_code.circuit(tmp_path, 3, 6, 3), platform=platform, compiler="clang"
    )
    repair.require_equivalence()
    (file,), dice, counts = repair.draft.files, random.Random(1), {"wrong": 0, "harmless": 0}
    instructions = [line for line in file.lines if line.kind == LineKind.INSTRUCTION]
    mutants = [(line, code) for line in instructions for code in mutations(line, dice) if code != line.code]
    for line, code in dice.sample(mutants, 40):
        mutant = replace(line, code=code)
        lines = [mutant if each is line else each for each in file.lines]
        if reassembly.refusal(code_of(lines)):
            continue
        new = build([file._replace(lines=lines)], reassembly)
        starts = {
            block: new.linked.addresses[mutant if at is line else at]
            for block, at in repair.draft.starts.items()
        }
        is_accepted = find_difference(repair.program, new.linked, starts) is None
        try:  # every output is compared with the circuit's reference
            capture.record(capture.Simulator(new.image), n=16, seed=1).read()
        except firmware.builder.MasklabError:
            assert not is_accepted, (line.code, code)
            counts["wrong"] += 1
        else:
            counts["harmless"] += is_accepted
    assert counts["wrong"] >= 15 and counts["harmless"] >= 1, counts


def test_the_proof_of_equivalence_lets_pointers_alias(tmp_path):
    """No analysed call shows this, since each argument has a buffer of its own."""
    path = tmp_path / "copy.S"
    body = ["ldr r2, [r1]", "str r2, [r0, #4]", "ldr r3, [r1, #4]", "str r3, [r0]", "bx lr"]
    path.write_text(
        "\n".join([".syntax unified", ".thumb", ".global masklab_target", "masklab_target:", *body, ""])
    )
    image = firmware.build(path, shares=2)
    reassembly = Reassembly(image, tmp_path)
    checks = Checks(capture.Simulator(image).device.model, CallOptions(), traces=None)
    repair = Repair(image, read_sources(image, reassembly, keeps_rounds=False), reassembly, checks)
    (file,), (block,) = repair.old.linked.files, repair.program.blocks.values()
    *head, first, store, second, last, back = file.lines

    def difference(*lines):
        new = build([file._replace(lines=[*head, *lines])], reassembly).linked
        return find_difference(repair.program, new, {block: new.addresses[lines[0]]})

    assert difference(first, store, second, last, back) is None
    assert difference(first, second, store, last, back).what == "memory"


@pytest.mark.parametrize("only_inserts", [False, True])
@pytest.mark.parametrize(
    "platform", [slow_unless(platform == "CWLITEARM", platform) for platform in PLATFORMS]
)
def test_taking_out_any_paid_clear_brings_a_leak_back(tmp_path, platform, only_inserts):
    function = unhardened_code.gadget(tmp_path, "pini")
    repair, reassembly, checks = repaired(
        tmp_path, function, only_inserts, platform=platform, compiler="clang"
    )
    (file,), origins = repair.draft.files, repair.draft.origins
    paid = {line: origins[line] for line in file.lines if "clear added" in line.comment}
    assert paid
    for clear in set(paid.values()):
        image = build(
            [file._replace(lines=[line for line in file.lines if paid.get(line) != clear])], reassembly
        ).image
        assert checks.prove(image, lists_all=False).leak is not False, [
            line.code for line in paid if paid[line] == clear
        ]


def test_the_search_beats_insertion_alone(tmp_path):
    function = unhardened_code.circuit(tmp_path, 1, 12, 4)
    runs = [repaired(tmp_path, function, only_inserts, compiler="clang") for only_inserts in (True, False)]
    inserted, searched = (checks.cycles(repair.new.image) for repair, _, checks in runs)
    assert searched < 0.95 * inserted


def test_the_same_sources_give_the_same_repair(tmp_path):
    image = firmware.build(unhardened_code.gadget(tmp_path, "toffoli"))
    first, second = (workflows.harden(capture.Simulator(image)).sources for _ in range(2))
    assert first == second and masking.verify(capture.single_step(capture.Simulator(image))).leak


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_reading_lines(ending):
    text = 'one: two: eor r0, r1 @ là\n  .ascii "a;@//\\"" ; mov r0, #\';\' /* x\ny */\n'
    text += '# 7 "d\\303\\251j\\303\\240.S"\nn = 1 // z'
    lines = read_lines(text.replace("\n", ending).encode(), "first.S", "thumb")
    assert [(line.code, line.comment, line.place) for line in lines] == [
        ("one:", "", ("first.S", 1)),
        ("two:", "", ("first.S", 1)),
        ("eor r0, r1", "// là", ("first.S", 1)),
        ('.ascii "a;@//\\""', "", ("first.S", 2)),
        ("mov r0, #';'", "/* x\ny */", ("first.S", 2)),
        ("n = 1", "// z", ("déjà.S", 7)),
    ]
    assert [line.kind.name[0] for line in lines] == list("LLIDID")


PIECES = [
    *"\n\n;:@#\"'\\ \t,\r",
    "/*",
    "*/",
    "//",
    ".loc",
    ".file",
    ".section",
    ".debug",
    "1",
    "a",
    "é",
    "\x00",
]


@given(
    st.lists(st.sampled_from(PIECES), max_size=30).map("".join),
    st.binary(max_size=3),
    st.sampled_from(["thumb", "rv32"]),
)
def test_any_text_is_read_and_written(text, junk, architecture):
    lines = read_lines(text.encode() + junk, "f.S", architecture)
    assert all("\n" not in line.code for line in lines)
    assert text_of(tidy(lines, "f.S", is_compiled=False)).count(b"\n") <= 3 * len(text) + 9
