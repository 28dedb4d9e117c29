"""The platform aarch64, and GIFT on it. Its constant-time check is held to what Unicorn does."""

import random
import shutil

import capstone
import numpy as np
import pytest
import unicorn
from helpers import KNOWN_ANSWERS, external_block_vectors, named, need, need_gcc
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
from masklab.capture.cost.instructions import emulated_costs
from masklab.capture.emulator import aarch64_cpu
from masklab.capture.emulator.aarch64_calls import Aarch64Emulator
from masklab.capture.emulator.aarch64_cpu import REGISTERS, ExecutedPath
from masklab.capture.inputs.calls import Calls, Operation
from masklab.core import MasklabError, ciphers
from masklab.dudect.exact.aarch64.dataflow import FLAGS, FlowKind, flow_of
from masklab.dudect.exact.aarch64.taint import Tracker
from masklab.dudect.timed import host_build
from masklab.firmware.catalogue import gift_armv8, select_entries
from masklab.firmware.window import Window

ARM = {"platform": "aarch64"}
ANSWERS = {name: tuple(map(bytes.fromhex, row)) for name, *row in KNOWN_ANSWERS}
ZEROS = bytes(16)


def each(entries):
    return pytest.mark.parametrize("entry", named(entries))


@pytest.fixture(params=["gcc", "clang"])
def compiler(request):
    need_gcc("aarch64", request.param)
    return request.param


@pytest.fixture
def assembly(source):
    """Builds instructions, separated by semicolons, as a masklab_target. The first is on line 4."""

    def build(body):
        lines = [
            "#include <masklab.h>",
            ".global masklab_target",
            "masklab_target:",
            *body.split(";"),
            "ret\n",
        ]
        return firmware.build(source("\n".join(lines), "target.S"), **ARM)

    return build


def build(entry, **options):
    return firmware.build(entry.cipher, variant=entry.variant, **ARM, **options)


def check(image, **options):
    return dudect.check(capture.Simulator(image), seed=1, **options)


def run(image, key=ZEROS, data=ZEROS, **options):
    return capture.Simulator(image).run(key, data, **options)


@each(gift_armv8.ENTRIES)
def test_each_block_gives_the_published_answer_among_other_data(entry, compiler):
    image, (key, plain, sealed) = build(entry, compiler=compiler), ANSWERS[entry.cipher]
    emulator, blocks = Aarch64Emulator(image), image.layout.blocks
    assert blocks * len(plain) == (128 if entry.variant == "neon" else 8)
    for block in range(blocks):
        for decrypt, given, wanted in ((False, plain, sealed), (True, sealed, plain))[block % 2 :]:
            data = np.random.default_rng(block).integers(0, 256, (blocks, len(plain)), np.uint8)
            data[block] = list(given)
            values = {"key": np.tile(np.frombuffer(key, np.uint8), (blocks, 1)), "input": data}
            done = emulator.execute(
                Operation(Window(), decrypt), Calls.split_into_shares(values, image.layout, None)
            )
            assert done.outputs[block].tobytes() == wanted and len(np.unique(done.outputs, axis=0)) == blocks


@each(gift_armv8.ENTRIES)
def test_the_designers_other_vectors(entry):
    for key, plain, sealed in external_block_vectors(entry.cipher):
        assert run(build(entry), key, plain).output == bytes.fromhex(sealed)


def test_a_fault_in_a_spare_block_is_noticed(monkeypatch):
    image, read = firmware.build("gift64", **ARM), aarch64_cpu.Aarch64Cpu.read
    last = image.buffer("output")[-8:]
    monkeypatch.setattr(
        aarch64_cpu.Aarch64Cpu, "read", lambda core, at: bytes(8) if at == last else read(core, at)
    )
    with pytest.raises(MasklabError, match="gift64 neon does not compute gift64"):
        run(image, data=bytes(8))


def test_neon_is_as_far_ahead_as_in_the_thesis(compiler):
    """Without the key schedule, and with one for each call as the thesis measures."""
    per_byte = {}
    for variant in ("naive", "table", "neon"):
        keys, encrypt, _ = emulated_costs(firmware.build("gift64", variant=variant, compiler=compiler, **ARM))
        assert encrypt.cycles is None and encrypt.instructions == 8 * encrypt.instructions_per_byte
        per_byte[variant] = encrypt.instructions_per_byte + np.array([0, keys.instructions / 8 / keys.blocks])
    assert min(per_byte["naive"] / per_byte["neon"]) >= 46 and min(per_byte["table"] / per_byte["neon"]) >= 14
    assert per_byte["table"][0] < 28 * (16 * 3 + 6) / 8  # a fair baseline: three instructions a look-up


def test_an_aead_in_shares_runs_and_is_counted():
    image, cipher = firmware.build("gift-cofb", variant="masked-c", **ARM), ciphers.get("gift-cofb")
    sealed, extra = cipher.encrypt(ZEROS, ZEROS, b"ad", b"hello").tobytes(), {"nonce": ZEROS, "ad": b"ad"}
    assert run(image, data=b"hello", **extra).output == sealed
    assert run(image, data=sealed, decrypt=True, **extra).output == b"hello"
    assert run(image, data=sealed[::-1], decrypt=True, **extra).output is None
    keys, encrypt, decrypt = emulated_costs(image)
    assert encrypt.short_instructions > keys.instructions + 2 * encrypt.instructions > 0
    assert (encrypt.short_cycles, decrypt.random_bytes) == (None, 60)


def test_instructions_are_counted_exactly_and_by_window(assembly):
    loop = "mov x4, #10; 1: subs x4, x4, #1; b.ne 1b"
    assert run(assembly(loop)) == capture.RunResult(ZEROS, None, 1 + 2 * 10 + 1)
    assert run(assembly(f"nop; MASKLAB_BEGIN; {loop}; MASKLAB_END; nop")).instructions == 21
    image = firmware.build("gift128", **ARM)
    cipher, keys, both, first, rest, rounds = (
        run(image, window=window).instructions
        for window in ("cipher", "key-schedule", "all", "rounds:1", "rounds:2-40", "rounds:1-40")
    )
    assert cipher + keys == both and 0 < first < first + rest == rounds < cipher


def test_the_commands_never_call_instructions_cycles(cli):
    key, plain, sealed = (data.hex() for data in ANSWERS["gift64"])
    assert cli("build", "gift64", "--platform", "ARM64", "--out", "built")[0] == 0
    command = ("run", "built/firmware.elf", "--key", key, "--input", plain)
    result = cli(*command, "--json")[1]
    assert (result["output"], result["cycles"], result["blocks"]) == (sealed, None, 16)
    assert result["instructions"] == 128 * result["instructions_per_byte"]
    timing = ("dudect", "built/firmware.elf")
    for status, text, _ in (cli(*command), cli(*timing, "--plot", "timing.svg")):
        assert status == 0 and "instructions" in text.lower() and "cycle" not in text.lower()
    first = cli(*timing, "--json")[1]["runs"][0]
    assert first["max_cycles"] is None and first["min_instructions"] == first["max_instructions"] > 0


def test_bench_gives_instructions_beside_the_thesis(cli):
    keys, encrypt, _ = cli("bench", "gift64", "--variant", "neon", "--platform", "aarch64", "--json")[1][
        "rows"
    ]
    assert (encrypt["cycles"], encrypt["blocks"], encrypt["paper_cycles"]) == (None, 16, 171)
    assert encrypt["instructions"] > 0 and keys["ram_bytes"] - keys["stack_bytes"] == 28 * 2 * 16


def test_the_list_says_where_each_entry_runs(cli):
    entries = cli("list", "--json")[1]["entries"]
    tables = [e["architectures"] for e in entries if (e["cipher"], e["variant"]) == ("gift64", "table")]
    assert tables == [["aarch64"], ["thumb", "rv32"]]
    assert ["aarch64", "vperm,", "neon"] in map(str.split, cli("list")[1].splitlines())


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("capture gift64 -n 5 --out set", "no model of leakage"),
        ("tvla gift64", "no model of leakage"),
        ("cpa gift64", "no model of leakage"),
        ("verify gift64", "no model of leakage"),
        ("run gift64 --on usb", "is no board"),
        ("dudect gift64 --on usb", "is no board"),
        ("run gift64 --variant masked", "does not run on aarch64"),
        ("run gift64 --protocol 1.1", "no serial line"),
        ("run circuit.py", "circuits are not compiled"),
    ],
)
def test_what_needs_a_microcontroller_is_refused(command, message, cli):
    status, _, errors = cli(*command.split(), "--platform", "aarch64")
    assert status == 2 and message in errors


def test_a_users_c_gets_its_start_up_and_neon(c_target, compiler):
    before = """#include <arm_neon.h>
        static volatile uint8_t total = 1;
        __attribute__((constructor)) static void early(void) { total *= 3; }
        void masklab_setup(void) { total += 4; }"""
    body = "(void)random; vst1q_u8(output, vld1q_u8(input) + vld1q_u8(key) + vdupq_n_u8(total));"
    image = c_target(body, before, compiler=compiler, cflags="-Wall -Wextra -Werror", **ARM)
    assert run(image, b"\x10" * 16, bytes(range(16))).output == bytes(range(23, 39))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("ldur q0, [x1, #1]", r"reads past the end of the input buffer \(byte 16"),
        ("sturb wzr, [x0, #-1]", "writes before the start of the output buffer"),
        ("ldr x4, [x5]", "reads 0x00000000"),
        ("br x5", "jumps to 0x00000000"),
        ("svc #0", "crashed on `svc"),
        ("1: b 1b", "loop for ever"),
        ("1: str x4, [sp, #-256]!; b 1b", "past the end of its stack"),
    ],
)
def test_faults_are_named_with_their_line(code, message, assembly, monkeypatch):
    monkeypatch.setattr(aarch64_cpu, "MAX_STRETCHES", 5000)
    with pytest.raises(MasklabError, match=rf"{message}.*target\.S:4"):
        run(assembly(code))


@each([*gift_armv8.ENTRIES, *select_entries("gift64", "naive")])
def test_entries_are_constant_time_as_they_claim(entry, compiler):
    result = check(build(entry, compiler=compiler))
    assert result.leak is not entry.constant_time and len(result.runs) == 2
    assert all(run.paths == 1 and len(set(run.instructions)) == 1 for run in result.runs)
    for finding in result.findings:
        assert finding.kind == "address" and finding.file.endswith(entry.sources[0])
        assert len(finding.inputs) == len(set(finding.observed)) == 2


@pytest.mark.parametrize(
    ("body", "kind", "level"),
    [
        (EARLY_EXIT, "branch", "-O2"),
        (BRANCHING_DOUBLING, "branch", "-O0"),
        (DIVISION, "variable-time", "-O2"),
        (f"{WORDS} if (x[2] == 0xdeadbeef && k[1] == 77) // guilty\n{DELAY}", "branch", "-O2"),
        ("output[0] = __builtin_memcmp(input, key, 16); // guilty", "branch", "-O0"),
        ("output[key[0] & 15] = 1; // guilty", "address", "-O2"),
    ],
    ids=["early exit", "doubling", "division", "magic numbers", "memcmp", "store"],
)
def test_controls_are_caught_at_their_line(body, kind, level, compiler, c_target):
    image = c_target(body, compiler=compiler, cflags=level, **ARM)
    result = check(image)
    first = result.findings[0]
    assert result.leak and (first.kind, first.line) == (kind, guilty_line(body))
    assert first.file.endswith("target.c") and len(set(first.observed)) == 2
    if kind == "branch":
        assert len({run(image, given["key"], given["input"]).instructions for given in first.inputs}) == 2


@pytest.mark.parametrize(
    "body",
    [
        RARE_BRANCH,
        f"{WORDS} static volatile uint32_t last; if (last * last == 0xabcdef01) {DELAY} last = k[0];",
    ],
    ids=["one value", "left for the next call"],
)
def test_a_branch_that_no_tried_input_takes_is_found(body, c_target):
    (finding,) = check(c_target(body, **ARM)).findings
    assert finding.kind == "branch" and len(set(finding.observed)) == 2


def test_what_cannot_be_tracked_is_inconclusive(assembly):
    result = check(assembly("ldr x4, [x2]; msr tpidr_el0, x4"))
    assert result.leak is None and "target.S:5" in result.summary


def test_public_marks_a_verdict_and_frees_nothing_else(c_target, compiler):
    options, public = {"compiler": compiler, **ARM}, f"{TAG_CHECK} MASKLAB_PUBLIC(difference);"
    assert check(c_target(f"{TAG_CHECK} if (!difference) {DELAY}", **options)).leak
    result = check(c_target(f"{public} if (!difference) {DELAY}", **options))
    assert result.leak is False and result.runs[0].paths == 2 and "public" in result.summary
    behind = check(c_target(f"{public} if (!difference) {{ if (random[0] & 1) {DELAY} }}", **options))
    assert [finding.depends_on for finding in behind.findings] == [("random",)]


def test_assembly_its_window_and_the_plans(assembly):
    branch = "tbz w4, #0, 1f; nop; 1: nop"
    assert check(assembly(f"ldr w4, [x2]; MASKLAB_PUBLIC(w4); {branch}")).leak is False
    image = assembly(f"ldr q0, [x2]; tbl v1.16b, {{v2.16b}}, v0.16b; umov w4, v0.b[3]; {branch}")
    assert check(image, plan="fixed-vs-random").leak is False
    (finding,) = check(image, plan="fixed-vs-random-key").findings
    for given, observed in zip(finding.inputs, finding.observed, strict=True):
        assert observed == ("not taken" if bytes.fromhex(given["key"])[3] & 1 else "taken")
    outside = check(assembly(f"ldr w4, [x2]; {branch}; MASKLAB_BEGIN; nop"))
    assert outside.leak is False and "in the window only" in outside.summary and "Outside" in outside.notes[0]
    steering = "ldr w4, [x2]; tbz w4, #0, 1f; add x0, x0, #1; 1: MASKLAB_BEGIN; strb wzr, [x0]"
    assert check(assembly(steering)).leak


def test_the_upper_half_of_a_vector_is_tracked_where_the_lower_is_named(assembly):
    code = "ldr x4, [x2]; mov v1.d[1], x4; fmov v2.4s, #1.875; fmlal2 v0.4s, v1.4h, v2.4h; fmov x5, d0"
    assert check(assembly(f".arch armv8.4-a+fp16+fp16fml; {code}; cbz x5, 1f; nop; 1: nop")).leak


def test_the_matrix(source):
    result = dudect.matrix(write(source, EARLY_EXIT), compiler="clang", **ARM)
    assert [build.outcome for build in result.builds] == ["branch"] * 5


def missed_flows(count, flow_for=flow_of):
    """Runs random instructions on states that differ in secrets, and yields those that hide a change."""
    rng, code, ram = random.Random(1), 0x1000_0000, range(0x2000, 0x4000)
    disassembler = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    core, accesses, numbers = unicorn.Uc(unicorn.UC_ARCH_ARM64, 0), [], (0, 1, 2, 3, 32, 33, 34, 35, FLAGS)
    core.ctl_set_cpu_model(unicorn.arm64_const.UC_CPU_ARM64_MAX)
    core.mem_map(code, 1 << 20), core.mem_map(ram.start, len(ram))
    core.reg_write(unicorn.arm64_const.UC_ARM64_REG_CPACR_EL1, 3 << 20)
    hooked = unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE
    core.hook_add(hooked, lambda _, kind, at, size, *rest: accesses.append((0, at, size, 0)))

    def outcome(at, registers, memory):
        accesses.clear()
        for number, value in registers.items():
            core.reg_write(REGISTERS[number], value)
        core.mem_write(ram.start, memory.tobytes())
        core.emu_start(at, at + 4)
        return {n: core.reg_read(REGISTERS[n]) for n in numbers}, np.array(core.mem_read(ram.start, len(ram)))

    def noise(mask):
        return rng.getrandbits(128) >> rng.choice((0, 0, 64, 124)) & mask

    at, data = code, np.random.default_rng(1)
    while at < code + 4 * count:
        # Small register numbers make operands meet. Two of the fields are not always registers.
        word = rng.getrandbits(32) & ~0x39C & ~rng.choice((0, 0x1C_0000, 0x1C_0000, 0x1C_7000, 0x3F_0000))
        text = " ".join(
            next(disassembler.disasm_lite(word.to_bytes(4, "little"), 0), (0, 0, ".inst", ""))[2:]
        )
        flow = flow_for(word, text.strip())
        moves = flow.kind in (FlowKind.LOAD, FlowKind.STORE)
        if not moves and flow.kind not in (FlowKind.MIX, FlowKind.COPY, FlowKind.DIVIDE):
            continue
        masks = {n: 15 << 28 if n == FLAGS else 256 ** (8 if n < 32 else 16) - 1 for n in numbers}
        first = {n: noise(mask) for n, mask in masks.items()}
        secret = {
            n: rng.choice((0, 0, 0, mask, mask & 255 << 8 * rng.randrange(16))) for n, mask in masks.items()
        }
        for (number, _), value in zip(flow.sources if moves else (), (0x2FF9, 8), strict=False):
            first[number], secret[number] = value, 0  # transfers straddle a page
        second = {n: value ^ noise(secret[n]) for n, value in first.items()}
        memory, hidden = data.integers(0, 256, (2, len(ram)), np.uint8)
        hidden *= data.random(len(ram)) < 0.1
        core.mem_write(at := at + 4, word.to_bytes(4, "little"))
        try:
            (registers, after), (others, other) = (
                outcome(at, first, memory),
                outcome(at, second, memory ^ hidden),
            )
        except unicorn.UcError:
            continue
        tracker = Tracker(ram, lambda _, flow=flow: flow, ())
        tracker.memory[:] = (hidden > 0).tobytes()
        labels = tracker.registers
        for number, mask in secret.items():
            labels[number] = int(mask > 0) if number == FLAGS else mask // 255
        tracker.follow(ExecutedPath(np.array([at]), np.array(accesses, int).reshape(-1, 4), {}))
        labels[FLAGS] <<= 24
        unseen = any((registers[n] ^ others[n]) & ~(255 * labels[n]) for n in numbers)
        if unseen or ((after != other) & (np.array(tracker.memory) == 0)).any():
            yield text


def test_tracking_misses_no_flow_that_unicorn_shows():
    def forgetful(word, text):
        flow = flow_of(word, text)
        return flow._replace(sources=flow.sources[:-1]) if flow.kind is FlowKind.MIX else flow

    assert list(missed_flows(3000)) == [] and next(missed_flows(300, forgetful))


@pytest.mark.campaign
def test_tracking_on_many_more_instructions():
    assert list(missed_flows(60_000)) == []


@pytest.mark.exhaustive
@each(select_entries(None, None, architecture="aarch64"))
def test_every_entry_runs_and_is_as_constant_time_as_it_claims(entry, compiler):
    """The check compares every output with the reference."""
    assert check(build(entry, compiler=compiler)).leak is not entry.constant_time


@pytest.mark.campaign
@each(gift_armv8.ENTRIES)
def test_every_level_builds_and_keeps_its_verdict(entry):
    result = dudect.matrix(entry.cipher, variant=entry.variant, **ARM)
    assert {build.outcome for build in result.builds} == {"constant" if entry.constant_time else "address"}


def test_another_host_refuses_arm_code(monkeypatch):
    monkeypatch.setattr(host_build, "machine", lambda: "x86_64")
    for options in (ARM, {"variant": "neon"}):
        with pytest.raises(MasklabError, match='on="sim"'):
            dudect.Host("gift64", **options)


def test_the_program_for_an_arm_host_under_qemu(monkeypatch, tmp_path):
    """Its output is checked against the reference. Its times mean nothing."""
    need_gcc("aarch64"), need(shutil.which("qemu-aarch64"), "qemu-aarch64")
    monkeypatch.setattr(host_build, "machine", lambda: "aarch64")
    monkeypatch.setattr(host_build, "host_compilers", lambda: {"gcc": ["aarch64-linux-gnu-gcc", "-static"]})
    with dudect.Host("gift64", **ARM) as bench:
        real = shutil.move(bench._program, tmp_path / "program")
        bench._program.write_text(f'#!/bin/sh\nexec qemu-aarch64 "{real}"\n')
        bench._program.chmod(0o700)
        result = dudect.check(bench, n=300, plan="fixed-vs-random")
    assert result.title == "gift64 neon" and result.runs[0].measurements == 300
