"""The lock-step engine against Unicorn."""

import numpy as np
import pytest
import unicorn_oracle
from everyday_c import EVERYDAY_C
from helpers import ENTRIES, VECTOR_PATHS, builds, slow_unless, summed

from masklab import capture, firmware
from masklab.capture.engine.harness_runner import HarnessRunner
from masklab.capture.inputs.calls import Calls, Operation
from masklab.capture.inputs.plans import Plan
from masklab.capture.simpleserial.client import HarnessClient
from masklab.core import MasklabError
from masklab.core.isa import cortex_m, thumb
from masklab.core.isa.instruction import MULTIPLE_TRANSFERS, REGISTER_SLOTS
from masklab.core.leakage.model import MODELS

STRICT = MODELS["strict"].on(cortex_m.ARMV7M).effects
#: A halfword from here upwards begins a 32-bit encoding.
FIRST_WIDE = 0xE800
AVAILABLE = [path.values[0] for path in VECTOR_PATHS if not path.marks[0].args[0]]


@pytest.mark.parametrize("path", VECTOR_PATHS)
@pytest.mark.parametrize("seed", range(40))
def test_random_programs_match_unicorn(seed, path, tmp_path):
    lines = unicorn_oracle.Writer(seed).program(150, branches=(0, 0.01, 0.1)[seed % 3])
    flash = unicorn_oracle.assemble(lines, tmp_path)
    for alike in (0, 0.7, 1):
        ram = unicorn_oracle.initial_ram(seed, alike)
        registers, memory = unicorn_oracle.run_unicorn(flash, ram)
        final, after, _, _ = unicorn_oracle.run_engine(flash, ram, path)
        np.testing.assert_array_equal(final, registers)
        np.testing.assert_array_equal(after, memory)


@pytest.mark.parametrize("seed", [slow_unless(seed < 104, seed) for seed in range(100, 112)])
def test_a_trace_depends_on_its_own_lane_alone(seed, tmp_path):
    """A lane among others that branch, look up and skip differently leaks just as it does by itself."""
    flash = unicorn_oracle.assemble(
        unicorn_oracle.Writer(seed).program(120, branches=(0, 0.02, 0.1)[seed % 3]), tmp_path
    )
    ram = unicorn_oracle.initial_ram(seed, 0.3)
    _, _, lengths, effects = unicorn_oracle.run_engine(
        flash, ram, AVAILABLE[-1], STRICT, 2000, by_effect=True
    )
    assert lengths.max() < 2000 and effects.any()
    for path in AVAILABLE:
        assert (unicorn_oracle.run_engine(flash, ram, path, STRICT, 2000, by_effect=True)[3] == effects).all()
        sums = unicorn_oracle.run_engine(flash, ram, path, STRICT, 2000)[3]
        assert (sums == summed(effects.reshape(len(ram), 2000, -1), STRICT)).all()
    for lane in range(0, len(ram), 7):
        alone = np.repeat(ram[lane : lane + 1], len(ram), axis=0)
        _, _, length, own = unicorn_oracle.run_engine(flash, alone, "portable", STRICT, 2000, by_effect=True)
        assert length[0] == lengths[lane]
        np.testing.assert_array_equal(own[0], effects[lane])


def compare_with_board(image, decrypt, monkeypatch):
    """Registers, flags and all of RAM as the measured operation returns, in two lanes on each path."""
    bench, lengths = (
        capture.Simulator(image),
        {"ad_bytes": 17, "message_bytes": 5} if image.layout.tag else {},
    )
    operation = Operation(image.window, decrypt, **lengths)
    plan = Plan("fixed-vs-random-key", image, operation, seed=3, vary="nonce" if lengths else None)
    calls = Calls.split_into_shares(plan.draw(0, 64).values, image.layout, np.random.PCG64(4))
    symbols, ram = image.parsed.symbols, image.platform.ram
    compared = slice(
        symbols["masklab_bss_start"].start - ram.start, symbols["masklab_stack_top"].start - ram.start
    )
    for lane in (0, 37):
        board, seen = bench.device.boot(), []
        board.watch(symbols["masklab_execute"].start, seen.append)
        board.watch(symbols["masklab_returned"].start, seen.append)
        target = HarnessClient(board, image.layout)
        target.send(calls[lane : lane + 1])
        target.execute(operation)
        start, *returns = seen
        for path in AVAILABLE:
            monkeypatch.setenv("MASKLAB_VECTOR_PATH", path)
            engine = HarnessRunner(image, start, operation, 64)
            engine.load(calls)
            engine._stop = symbols["masklab_returned"].start
            for returned in returns:
                final, memory = np.empty((64, REGISTER_SLOTS), np.uint32), np.empty((64, len(ram)), np.uint8)
                engine.run(final=final)
                engine.engine.read(ram.start, memory)
                assert final[lane, :16].tolist() == [*returned.registers[:15], returned.status]
                assert memory[lane, compared].tobytes() == returned.ram[compared]
                # Go on from the trampoline's next instruction, which reloads all that it needs.
                engine._registers = np.array(
                    [*final[lane, :15], engine._stop + 2, *final[lane, 16:]], np.uint32
                )
                engine._registers[0] = int.from_bytes(saved_sp_address(image), "little")


def saved_sp_address(image):
    """What the `ldr r0, =saved_sp` at masklab_returned loads."""
    at, flash = image.parsed.symbols["masklab_returned"].start, image.flash
    op, size = thumb.decode(flash[at - image.platform.flash.start :][:4], at)
    assert (op.form, op.rd, size) == ("load literal", 0, 2)
    return flash[op.immediate - image.platform.flash.start :][:4]


@builds(ENTRIES, quick=("gift64", "gift-cofb"))
def test_firmware_matches_unicorn(entry, compiler, monkeypatch):
    image = firmware.build(entry.cipher, variant=entry.variant, compiler=compiler)
    for decrypt in (False, True):
        compare_with_board(image, decrypt, monkeypatch)


@pytest.mark.catalogue
@pytest.mark.parametrize("level", ["-O0", "-O1", "-O3", "-Os"])
@pytest.mark.parametrize(
    "entry",
    [e for e in ENTRIES if e.values[0].cipher in ("gift64", "gift-cofb", "aes256") and e.values[0].sources],
)
def test_firmware_at_every_optimisation_level(entry, compiler, level, monkeypatch):
    image = firmware.build(entry.cipher, variant=entry.variant, compiler=compiler, cflags=level)
    compare_with_board(image, True, monkeypatch)
    lengths = {"ad_bytes": 0, "message_bytes": 0} if image.layout.tag else {}
    traces = capture.record(capture.Simulator(image), n=64, seed=1, **lengths)
    assert len(traces.read()) == 64  # the outputs are checked against the reference
    numbers = [number for _, number in traces.round_starts()]
    assert numbers[: image.rounds + 1] == [*range(1, image.rounds + 1), 0]
    assert len(numbers) % (image.rounds + 1) == 0


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2", "-O3", "-Os"])
def test_everyday_c_with_branches_and_library_calls(c_target, compiler, level):
    image = c_target(EVERYDAY_C, "#include <string.h>", compiler=compiler, cflags=level)
    bench = capture.Simulator(image)
    batch = capture.record(bench, n=1500, seed=2).read(1400)
    assert len(set(batch.lengths.tolist())) > 5
    target = HarnessClient(bench.device.boot(), image.layout)
    for row in range(len(batch)):
        values = {"key": batch.keys[row : row + 1], "input": batch.inputs[row : row + 1]}
        target.send(Calls.split_into_shares(values, image.layout, None))
        target.execute(Operation(image.window))
        assert target.receive(16)[:4] == batch.outputs[row, :4].tobytes()


@pytest.mark.parametrize(
    ("code", "text"), [(".inst.w 0xee300a00", "vadd.f32"), ("wfi", "wfi"), ("mrs r0, primask", "mrs")]
)
def test_an_instruction_that_the_engine_lacks_is_named(asm_target, code, text):
    with pytest.raises(MasklabError, match=rf"simulator lacks: `{text}.* at 0x0800[0-9a-f]{{4}}"):
        capture.record(capture.Simulator(asm_target(f"nop; {code}")), n=10)


def check_decoding(code):
    """Whether the encoding decodes. If it does, its fields must be in range."""
    op, size = thumb.decode(code, 0x0800_1000)
    assert size in (2, 4)
    if op is not None:
        assert op.form in cortex_m.FORMS
        assert all(r is None or 0 <= r < REGISTER_SLOTS for r in (op.rd, op.rn, op.rm, op.ra))
        assert op.highest_register < REGISTER_SLOTS and 0 <= op.width <= 32
        assert 0 <= op.amount <= 32 or op.kind in MULTIPLE_TRANSFERS
    return op is not None


@pytest.mark.parametrize("access", ["ldreq r2, [r1]", "streq r2, [r1]"])
def test_an_access_that_is_skipped_may_have_any_address(access, asm_target):
    image = asm_target(f"ldr r1, =0xd1470000; movs r2, #7; it eq; {access}; str r2, [r0]")
    assert capture.Simulator(image).run(bytes(16), bytes(16)).output[0] == 7


def test_every_narrow_encoding_decodes_or_is_refused():
    decoded = [check_decoding(halfword.to_bytes(2, "little")) for halfword in range(FIRST_WIDE)]
    assert np.mean(decoded) > 0.9


def test_random_wide_encodings_decode_or_are_refused():
    """Many of them are for coprocessors or are undefined, so fewer decode than of the narrow ones."""
    halfwords = np.random.default_rng(1).integers((FIRST_WIDE, 0), 0x10000, (20_000, 2)).astype("<u2")
    assert np.mean([check_decoding(pair.tobytes()) for pair in halfwords]) > 0.25
