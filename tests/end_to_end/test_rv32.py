"""RV32: the decoder and the engine against Unicorn, the boards, the generated code and its costs."""

import os
import random
import shutil
import struct
import subprocess
from functools import cache

import numpy as np
import pytest
import unicorn
import unicorn_oracle
from everyday_c import EVERYDAY_C
from faulty_scopes import FaultyScope, bench_on
from helpers import KNOWN_ANSWERS, need, need_gcc, verify
from qemu import Qemu
from random_rv32 import CODE, DATA, LANES, SIZE, random_instruction
from unicorn import riscv_const
from variable_time_code import DIVISION, EARLY_EXIT, RARE_BRANCH, TAG_CHECK, guilty_line

from masklab import analysis, capture, dudect, firmware
from masklab.capture import _engine
from masklab.capture.emulator.board import Board
from masklab.capture.emulator.markers import load_program
from masklab.capture.emulator.program import Program
from masklab.capture.engine.runner import packed_timing
from masklab.capture.inputs.calls import Calls, Operation
from masklab.core import MasklabError
from masklab.core.isa import rv32_cores, rv32_decode
from masklab.core.isa.instruction import LR, PC, REGISTER_SLOTS, Kind
from masklab.core.symbolic.concrete import first_call
from masklab.firmware.image import Command

NEORV32, IBEX, FE310 = BOARDS = ("CW308_NEORV32", "CW312_IBEX", "CW308_FE310")
KEY, PLAIN, SEALED = map(bytes.fromhex, KNOWN_ANSWERS[0][1:])
NOP = bytes([1, 0])


@pytest.mark.parametrize("seed", range(2))
def test_every_kind_of_instruction_matches_unicorn(seed):
    """One instruction at a time, on several states. The engine must stop where Unicorn did."""
    dice, rng, start = random.Random(seed), np.random.default_rng(seed), CODE + SIZE // 2
    core = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
    core.mem_map(CODE, SIZE), core.mem_map(DATA, SIZE)
    names, slots = (
        [riscv_const.UC_RISCV_REG_X0 + x for x in range(1, 32)],
        [rv32_decode.SLOTS[x] for x in range(1, 32)],
    )
    seen, visited = set(), []
    core.hook_add(unicorn.UC_HOOK_CODE, lambda _, address, *__: visited.append(address))
    for _ in range(900):
        code, op = random_instruction(dice)
        state = np.where(
            rng.random((LANES, REGISTER_SLOTS)) < 0.5,
            rng.choice(unicorn_oracle.CORNERS, (LANES, REGISTER_SLOTS)),
            rng.integers(0, 2**32, (LANES, REGISTER_SLOTS), np.uint32),
        )
        if (
            op.kind in (Kind.LOAD, Kind.STORE, Kind.JUMP)
            and (base := op.rm if op.kind == Kind.JUMP else op.rn) is not None
        ):
            middle = start + 64 if op.kind == Kind.JUMP else DATA + SIZE // 2
            state[:, base] = (middle + 4 * rng.integers(0, 4, LANES) - op.immediate) % 2**32
        elif op.kind in (Kind.LOAD, Kind.STORE) or (
            op.kind in (Kind.JUMP, Kind.BRANCH_COMPARE) and not 4 < abs(op.immediate - start) < SIZE // 2 - 8
        ):
            continue
        state[:, PC], state[:, PC + 1] = start, 0
        memory = rng.integers(0, 256, SIZE, np.uint8).tobytes()
        program = Program(
            CODE, bytes(SIZE // 2) + code.ljust(SIZE // 2, b"\0"), {}, processor=rv32_cores.RV32IMC
        )
        core.mem_write(CODE, NOP * (SIZE // 2)), core.mem_write(start, code)
        core.ctl_flush_tb()
        ends, expected = [], []
        for row in state[:6].tolist():
            core.mem_write(DATA, memory)
            core.reg_write_batch(list(zip(names, (row[slot] for slot in slots), strict=True)))
            core.emu_start(start, 0, count=2)
            ends.append(visited[visited.index(start) + 1])
            visited.clear()
            expected.append((list(core.reg_read_batch(names)), bytes(core.mem_read(DATA, SIZE))))
        for end in set(ends):
            lanes = np.resize([lane for lane, one in enumerate(ends) if one == end], LANES)
            engine = _engine.Engine(
                lanes=LANES,
                path=0,
                flash_start=CODE,
                flash=program.flash,
                ram_start=DATA,
                ram=memory,
                guard=bytes(SIZE),
                peripherals=(1, 0),
                trigger=(0, 0, 0),
                stack_limit=0,
                timing=packed_timing(rv32_cores.RV32I.timing),
                step_limit=LANES,
                decoder=program.packed,
            )
            final, after = np.empty_like(state), np.empty((LANES, SIZE), np.uint8)
            assert engine.run(state[lanes], end, (0, 0, 0, 0), np.empty(LANES, np.int32), final=final) is None
            engine.read(DATA, after)
            for at, lane in enumerate(lanes[:6]):
                assert (final[at, slots].tolist(), after[at].tobytes()) == expected[lane], (code.hex(), op)
        seen.add((op.kind, op.operation, len(code)))
    assert len(seen) >= 23


def test_every_compressed_encoding_decodes_or_is_refused():
    ops = [rv32_decode.decode(struct.pack("<H", half), 0)[0] for half in range(1 << 16) if half & 3 != 3]
    assert ops[0] is None and {op.form for op in ops if op} <= rv32_cores.RV32I.rules["held"].keys()
    assert rv32_decode.decode(bytes.fromhex("8280"), 0)[0].rm == LR  # ret


@pytest.fixture
def rv_target(source):
    def build(body, platform=FE310, **options):
        lines = [
            "#include <masklab.h>",
            ".global masklab_target",
            "masklab_target:",
            *body.split(";"),
            "ret",
            "",
        ]
        return firmware.build(source("\n".join(lines), "target.S"), platform=platform, **options)

    return build


@pytest.mark.parametrize(
    ("code", "cycles"),
    [
        ("xor t0, t1, t2; slli t0, t0, 3; lui t1, 5", 3),
        ("lw t0, 0(a1); xor t1, t1, t2; xor t0, t0, t1", 3),
        ("lw t0, 0(a1); xor t0, t0, t1", 3),
        ("lbu t0, 0(a1); sw t0, 0(a0)", 4),
        ("bne t0, t0, 1f; 1: beq t0, t0, 2f; nop; 2:", 3),
        ("mul t0, t1, t2", 2),
        ("li t0, -1; li t1, 1; divu t0, t0, t1", 2 + 33),
    ],
)
def test_the_cycle_rules(code, cycles, rv_target):
    image = rv_target(f"MASKLAB_BEGIN; {code}; MASKLAB_END")
    assert capture.Simulator(image).run(KEY, KEY).cycles == cycles


@pytest.mark.parametrize(
    ("code", "leaking"),
    [
        ("xor t3, t0, t2; xor t4, t1, a6", {"held", "driven"}),
        ("xor t3, t2, t0; addi t5, a6, 1; xor t4, a6, t1", {"held"}),
        ("xor t3, t0, t2; sll zero, zero, zero; xor t4, t1, a6", set()),
    ],
)
@pytest.mark.parametrize("rules", rv32_cores.RV32I.rules)
def test_the_operand_rules_in_the_engine_and_the_verifier(code, leaking, rules, rv_target):
    loads = "lw t0, 0(a1); lw t2, 0(a3); lw t1, 16(a1); lw a6, 4(a3); sll zero, zero, zero"
    image = rv_target(f"{loads}; MASKLAB_BEGIN; {code}; MASKLAB_END", shares=2)
    traces = capture.record(
        capture.Simulator(image, rules=rules), plan="fixed-vs-random", n=2000, fixed=bytes(16), seed=1
    )
    assert analysis.tvla(traces).leak is verify(image, rules=rules).leak is (rules in leaking)


def test_a_high_product_with_the_zero_register_is_zero(rv_target):
    image = rv_target("li t0, -1; mulhsu t0, t0, zero; sw t0, 0(a0)", platform=FE310)
    assert capture.Simulator(image).run(bytes(16), bytes(16)).output[:4] == bytes(4)


def test_plain_rv32i_refuses_the_extensions(rv_target):
    with pytest.raises(MasklabError, match="RV32I lacks `mul"):
        capture.Simulator(rv_target(".4byte 0x027302b3", NEORV32)).run(KEY, KEY)


@pytest.mark.parametrize(("platform", "level"), [(NEORV32, "-O0"), (IBEX, "-O2"), (FE310, "-Os")])
def test_everyday_c_agrees_between_the_engines(platform, level, c_target):
    need_gcc(platform)
    image = c_target(EVERYDAY_C, "#include <string.h>", platform=platform, cflags=level)
    bench = capture.Simulator(image)
    batch, target = capture.record(bench, n=100, seed=2).read(), bench.device.client(bench.device.boot())
    for row in range(len(batch)):
        values = {"key": batch.keys[row : row + 1], "input": batch.inputs[row : row + 1]}
        target.send(Calls.split_into_shares(values, image.layout, None))
        target.execute(Operation(image.window))
        assert target.receive(4) == batch.outputs[row, :4].tobytes()


@pytest.mark.parametrize(
    ("platform", "address", "value", "fault"),
    [
        (NEORV32, 0xFFFF_FFA0, 0x1000_005F, "38,400 baud"),
        (NEORV32, 0xFFFF_FFA0, 0x0000_000F, "not enabled"),
        (FE310, 0x1001_2038, 0, "GPIO 16"),
        (FE310, 0x1000_8008, 0, "ring oscillator"),
        (FE310, 0x1001_300C, 0, "not enabled"),
    ],
)
def test_the_boards_are_as_strict_as_the_chips(platform, address, value, fault):
    chip = capture.Simulator(firmware.build("gift64", platform=platform)).device.boot().chip
    assert chip.serial_fault() is chip.setup_fault() is chip.trigger_fault() is None
    chip.write(address, value)
    assert fault in chip.serial_fault()


def test_an_fe310_without_the_scopes_clock_says_so():
    image = firmware.build("gift64", platform=FE310)
    board = Board(image.platform, load_program(image), 230_400, clocked=False)
    assert not capture.Simulator(image).device.client(board).info().scope_clock


def test_the_fe310_image_runs_on_qemu(compiler, tmp_path):
    need(shutil.which("qemu-system-riscv32"), "qemu-system-riscv32")
    need_gcc(FE310, compiler)
    image = firmware.build("gift64", variant="masked", optimize="size", platform=FE310, compiler=compiler)
    command = "qemu-system-riscv32 -M sifive_e -bios none -display none -monitor none -nic none".split()  # noqa: SIM905
    command += ["-chardev", "stdio,id=s,signal=off", "-serial", "chardev:s"]
    command += ["-device", f"loader,file={image.save(tmp_path / 'f')[0]},cpu-num=0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            target = capture.Simulator(image).device.client(Qemu(process))
            assert target.info().build_hash == image.build_hash
            target.command("S", os.urandom(16))
            target._ask(Command(ord("k"), None), KEY, 0)
            assert target._ask(Command(ord("p"), None), PLAIN, 8) == (0, SEALED)
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("platform", "scope", "per_cycle"),
    [(NEORV32, "Lite", 4), (IBEX, "Husky", 2), (IBEX, "Lite", 2), (FE310, "Pro", 4)],
)
def test_a_scope_captures_from_each_board(platform, scope, per_cycle, quick_usb):
    with bench_on(scope, "gift64", platform=platform)[0] as bench:
        traces, run = capture.record(bench, n=8, window="rounds:2-3"), bench.run(KEY, PLAIN)
    modelled = capture.Simulator(bench.image).run(KEY, PLAIN).cycles
    assert (traces.meta["samples_per_cycle"], run.output) == (per_cycle, SEALED)
    assert modelled < run.cycles < modelled + 250


def test_targets_that_cannot_be_programmed_or_driven(quick_usb):
    with pytest.raises(MasklabError, match=r"only over JTAG.*OpenOCD"):
        capture.ChipWhisperer(
            firmware.build("gift64", platform=FE310),
            scope=FaultyScope(firmware.build("gift128", platform=FE310)),
        )
    with pytest.raises(MasklabError, match="a Nano cannot drive"):
        bench_on("Nano", "gift64", platform=FE310)


def test_an_elf_file_is_recognised_with_or_without_its_description(tmp_path):
    image = firmware.build("gift64", variant="table", platform=FE310)
    own, other = image.save(tmp_path / "f")[0], tmp_path / "other.elf"
    other.write_bytes(image.elf.replace(b".masklab_build", b".someone_elses"))
    assert firmware.build(own).platform.name == FE310
    foreign = firmware.build(other, cipher="gift64")
    assert foreign.external and foreign.platform.name == FE310
    assert analysis.tvla(
        capture.record(capture.Simulator(foreign), plan="fixed-vs-random", n=100, seed=1)
    ).leak
    with pytest.raises(MasklabError, match="it is rv32 code"):
        firmware.build(other, platform="CWLITEARM")


@cache
def encryption(cipher, variant, platform=NEORV32, **options):
    return capture.costs(firmware.build(cipher, variant=variant, platform=platform, **options))[1]


@pytest.mark.parametrize(("cipher", "saving", "size"), [("gift64", 0.8869, 938), ("gift128", 0.9505, 1388)])
@pytest.mark.catalogue
def test_gift_beats_its_paper(cipher, saving, size):
    naive = encryption(cipher, "naive", settings="round-keys=on-the-fly").cycles
    compact = encryption(cipher, "fixsliced", FE310, optimize="size")
    assert 1 - encryption(cipher, "fixsliced").cycles / naive >= saving
    assert compact.code_bytes <= size == compact.paper_code_bytes


@pytest.mark.parametrize(
    ("variant", "most", "paper"), [("fixsliced", 1400, 1468), ("barrel-shiftrows", 1200, 1263)]
)
@pytest.mark.catalogue
def test_aes_beats_its_paper(variant, most, paper):
    row = encryption("aes128", variant)
    assert row.cycles <= most and row.paper_cycles == paper


@pytest.mark.parametrize("platform", ["CWLITEARM", NEORV32])
@pytest.mark.parametrize("variant", ["naive", "bitsliced", "fixsliced"])
@pytest.mark.parametrize("answer", KNOWN_ANSWERS[:4], ids=lambda answer: answer[0])
def test_round_keys_on_the_fly(answer, variant, platform):
    cipher, key, plain, sealed = answer
    image = firmware.build(
        cipher, variant=variant, platform=platform, optimize="size", settings="round-keys=on-the-fly"
    )
    bench = capture.Simulator(image)
    assert (bench.run(key, plain).output.hex(), bench.run(key, sealed, decrypt=True).output.hex()) == (
        sealed,
        plain,
    )
    assert bench.run(key, plain, window="key-schedule").cycles < 400  # it only copies the key


def test_compressing_hardened_code_changes_no_operand(compiler):
    """An assembler would turn `and a, b, a` into `c.and a, b`, which puts b on the other latch."""
    need_gcc(FE310, compiler)

    def operations(platform):
        image = firmware.build(
            "gift64", variant="masked", platform=platform, compiler=compiler, optimize="size"
        )
        steps = first_call(capture.single_step(capture.Simulator(image)).device).steps
        return [step.op for step in steps if step.round_marks and step.op.form == "alu register"]

    plain = operations(NEORV32)
    assert operations(FE310) == plain and any(op.rd == op.rm != op.rn for op in plain)


@pytest.mark.catalogue
def test_masked_gift_is_proved_and_clean_and_the_papers_is_not():
    hardened, published = (
        firmware.build("gift64", variant=name, platform=IBEX, optimize="size")
        for name in ("masked", "masked-paper")
    )
    assert verify(hardened, rules="held", window="all").verdict == "proved"
    results = [
        analysis.tvla(capture.campaign(capture.Simulator(image), n=2000, seed=1))
        for image in (hardened, published)
    ]
    assert [result.leak for result in results] == [False, True] and results[0].control


@pytest.mark.parametrize(
    ("body", "platform", "kind"),
    [
        (EARLY_EXIT, NEORV32, "branch"),
        (RARE_BRANCH, FE310, "branch"),
        (DIVISION, FE310, "variable-time"),
        (DIVISION, NEORV32, "branch"),
    ],
    ids=["early exit", "one value", "divide", "library divide"],
)
def test_timing_controls(body, platform, kind, c_target):
    need_gcc(platform)
    finding = dudect.check(capture.Simulator(c_target(body, platform=platform)), seed=1).findings[0]
    assert (finding.kind, finding.line, len(finding.inputs)) == (kind, guilty_line(body), 2)


def test_public_and_a_circuit_and_an_export(c_target, source, cli):
    body = f"{TAG_CHECK} MASKLAB_PUBLIC(difference); if (!difference) for (volatile int i = 0; i < 3; i++);"
    assert dudect.check(capture.Simulator(c_target(body, platform=NEORV32))).leak is False
    circuit = source(
        "def circuit(c):\n    a, b = c.input(2)\n    c.output(a.ror(5) & ~b.swap_bytes(), a | 0x12345678)",
        "and.py",
    )
    assert cli("verify", circuit, "--platform", NEORV32)[0] == 0
    assert (
        cli("run", circuit, "--platform", IBEX, "--input", "e0ff0000000000f0", "--json")[1]["output"]
        == "0f070000f8ff3412"
    )
    assert cli("export", "gift64", "--platform", FE310, "--out", "lib")[0] == 0
