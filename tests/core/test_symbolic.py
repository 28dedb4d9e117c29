"""Symbolic execution against Unicorn: each expression's value, its known bits and its secret bits."""

import random
from dataclasses import replace

import pytest
import unicorn
import unicorn_oracle
from random_rv32 import random_instruction
from unicorn import arm64_const, arm_const, riscv_const

from masklab import firmware
from masklab.capture.emulator.program import Program
from masklab.capture.emulator.unicorn_setup import new_unicorn
from masklab.capture.inputs.calls import Operation
from masklab.core.integers import round_up
from masklab.core.isa import cortex_m, rv32_cores, rv32_decode, thumb
from masklab.core.isa.instruction import JUMPS, REGISTER_SLOTS, SP, TRANSFERS, Kind
from masklab.core.symbolic.device import InputBuffer, Marks, State, SymbolicDevice
from masklab.core.symbolic.formulas import Formulas
from masklab.core.symbolic.instructions import ThumbOrRv32
from masklab.core.symbolic.memory import Memory
from masklab.core.symbolic.solving import Budget, Fact, Model
from masklab.core.symbolic.walker import Walker
from masklab.core.symbolic.words import Shape, Variable, Words, shape_of
from masklab.dudect.exact.aarch64.dataflow import FlowKind
from masklab.dudect.exact.aarch64.symbolic import a64_device

CODE = unicorn_oracle.FLASH
NOT_COMPUTING = TRANSFERS | JUMPS


def bare_device(processor, flash):
    program = Program(CODE, flash, {}, processor=processor)
    return SymbolicDevice(
        instruction_set=ThumbOrRv32(processor, program.decode),
        flash=range(CODE, CODE + len(flash)),
        ram=range(unicorn_oracle.RAM, unicorn_oracle.RAM + unicorn_oracle.RAM_BYTES),
        contents={CODE: flash, unicorn_oracle.RAM: bytes(unicorn_oracle.RAM_BYTES)},
        guards=(),
        outputs=(),
        routines=[CODE],
        stop=unicorn_oracle.STOP,
        registers=[0] * 13 + [unicorn_oracle.STACK, unicorn_oracle.STOP | 1] + [0] * (REGISTER_SLOTS - 15),
        buffers=(),
        marks=Marks((), (), (), ()),
        instruction=program.instruction,
        variable=hex,
    )


def fits(word, model, value):
    """A result that has no rule may be anything, within its known bits."""
    return shape_of(word).covers(Shape(value)) and (not Fact(word).is_exact or model.value(word) == value)


class Machine:
    """Instructions that only compute, each with its address and size, and Unicorn's names for the state."""

    def __init__(self, device, places, emulator, registers, flags=None):
        self.device, self.places, self.registers, self.flags = device, places, registers, flags
        self.core, start = new_unicorn(*emulator), device.flash.start
        self.core.mem_map(start, round_up(len(device.contents[start]), 4096) + 4096)
        self.core.mem_write(start, device.contents[start])
        self.is_thumb = emulator[0] == unicorn.UC_ARCH_ARM

    def run(self, address, size, values):
        """`values` and the result are the registers, and then N, Z, C and V."""
        core, names = self.core, list(self.registers.values())
        core.reg_write_batch(list(zip(names, values, strict=False)))
        if self.flags:
            core.reg_write(self.flags, sum(bit << (31 - index) for index, bit in enumerate(values[-4:])))
        core.emu_start(address | self.is_thumb, address + size)
        status = [(core.reg_read(self.flags) >> (31 - index)) & 1 for index in range(4)] if self.flags else []
        return [*core.reg_read_batch(names), *status]

    def wrong_instructions(self, dice):
        words = self.device.instruction_set.words
        formulas, self.exact = Formulas(words.bits), 0
        widths = [words.bits] * len(self.registers) + [1] * (4 if self.flags else 0)
        names = [Variable("state", 0, index) for index in range(len(widths))]

        def some_bits(width):
            corner = dice.choice([0, 1, 31, 32, 255, -1, 1 << (width - 1), (1 << (width - 1)) - 1, 1 << 31])
            return dice.choice([corner, dice.getrandbits(width)]) % (1 << width)

        for count, (address, size) in enumerate(self.places):
            shapes = []
            for width in widths:
                unknown = dice.choice([0, (1 << width) - 1, some_bits(width)])
                shapes.append(Shape(some_bits(width) & ~unknown, unknown, unknown & some_bits(width)))
            before = [words.variable(*pair) for pair in zip(names, shapes, strict=True)]
            model = Model(words, dict(zip(names, map(some_bits, widths), strict=True)))
            state = State(self.device, (), model)
            state.address = address
            for slot, word in zip(self.registers, before, strict=False):
                state.registers[slot] = word
            state.flags[:4] = before[-4:]
            self.device.instruction_set.step(Walker(self.device, Budget(10_000)), state)
            after = [state.registers[slot] for slot in self.registers]
            after += map(state.flag, range(4 if self.flags else 0))

            values = [model.value(word) for word in before]
            others = [v ^ (dice.getrandbits(64) & s.secret) for v, s in zip(values, shapes, strict=True)]
            results = zip(
                after, self.run(address, size, values), self.run(address, size, others), strict=True
            )
            for word, value, other in results:
                is_right = fits(word, model, value) and not (value ^ other) & ~shape_of(word).secret
                if not isinstance(word, int) and word not in before and Fact(word).is_exact:
                    self.exact += 1
                    if count % 4 == 0:
                        is_right &= not formulas.solve([words.differs(word, value) or 0], model.chosen).values
                if not is_right:
                    yield self.device.instruction(address).text


def laid_out(codes):
    flash = b"".join(code.ljust(4, b"\0") for code in codes)
    return flash + bytes(4), [(CODE + 4 * index, len(code)) for index, code in enumerate(codes)]


def thumb_machine(dice, count, folder, source):
    writer = unicorn_oracle.Writer(dice.random())
    flash = unicorn_oracle.assemble(["b 1f", ".org 256", "1:", *writer.plain(count)], folder)
    places, address = [], CODE + 256
    for _ in range(count):
        op, size = thumb.decode(flash[address - CODE :][:4], address)
        if SP not in (op.rn, op.rm) and op.kind not in (Kind.READ_STATUS, Kind.WRITE_STATUS):
            places.append((address, size))
        address += size
    emulator = (
        unicorn.UC_ARCH_ARM,
        unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS,
        arm_const.UC_CPU_ARM_CORTEX_M4,
    )
    registers = {number: arm_const.UC_ARM_REG_R0 + number for number in range(13)}
    device = bare_device(cortex_m.ARMV7M, flash)
    device = replace(device, flags=[0] * 4 + [device.instruction_set.words.anything(Shape(0, 0x080F_0000))])
    return Machine(device, places, emulator, registers, arm_const.UC_ARM_REG_APSR_NZCV)


def rv32_machine(dice, count, folder, source):
    codes = []
    while len(codes) < count:
        code, op = random_instruction(dice)
        if op.kind not in NOT_COMPUTING:
            codes.append(code)
    flash, places = laid_out(codes)
    registers = {rv32_decode.SLOTS[x]: riscv_const.UC_RISCV_REG_X0 + x for x in range(1, 32)}
    emulator = unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32
    return Machine(bare_device(rv32_cores.RV32IMC, flash), places, emulator, registers)


def a64_machine(dice, count, folder, source):
    """Encodings of data processing, with x0 to x3 as most operands."""
    codes = []
    for _ in range(2 * count):
        code = dice.getrandbits(32) & ~0x39C & ~dice.choice((0x1C_0000, 0x1C_7000, 0xDC_F000))
        codes.append(
            (code & ~(7 << 26)) | (4 << 26) if dice.random() < 0.3 else (code & ~(7 << 25)) | (5 << 25)
        )
    lines = [".global masklab_target", "masklab_target: ret", *(f".inst {code:#x}" for code in codes), ""]
    image = firmware.build(source("\n".join(lines), "target.S"), platform="aarch64", compiler="clang")
    device, start = (
        a64_device(image, Operation(image.window), {}),
        image.parsed.symbols["masklab_target"].start,
    )
    places = [
        (address, 4)
        for address in range(start + 4, start + 4 + 4 * len(codes), 4)
        if device.instruction_set._decoded(address)[0].kind in (FlowKind.MIX, FlowKind.COPY, FlowKind.DIVIDE)
        and not any(name in device.instruction(address).text for name in ("x29", "w29", "x30", "w30", "sp"))
    ]
    registers = {number: arm64_const.UC_ARM64_REG_X0 + number for number in range(29)}
    emulator = unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM, arm64_const.UC_CPU_ARM64_MAX
    return Machine(device, places, emulator, registers, arm64_const.UC_ARM64_REG_NZCV)


@pytest.mark.parametrize("count", [700, pytest.param(10_000, marks=pytest.mark.campaign)])
@pytest.mark.parametrize("make", [thumb_machine, rv32_machine, a64_machine])
def test_each_instruction_gives_what_unicorn_does(make, count, tmp_path, source):
    dice = random.Random(count)
    machine = make(dice, count, tmp_path, source)
    assert list(machine.wrong_instructions(dice)) == [] and machine.exact > count // 4


def test_a_rule_that_forgets_a_secret_is_caught(monkeypatch):
    add = Words.add
    monkeypatch.setattr(Words, "add", lambda self, a, b: add(self, a, self.declassify(b)))
    dice = random.Random(1)
    assert next(rv32_machine(dice, 700, None, None).wrong_instructions(dice))


@pytest.mark.parametrize("seed", range(24))
def test_some_path_of_a_program_ends_as_unicorn_does(seed, tmp_path):
    """With loads, stores, IT blocks and branches, and with every byte of RAM unknown."""
    lines = unicorn_oracle.Writer(seed).program(8, branches=0.15)
    flash = unicorn_oracle.assemble(
        [line for line in lines if not line.startswith(("ldrex", "strex"))], tmp_path
    )
    device = bare_device(cortex_m.ARMV7M, flash)
    device = replace(
        device, buffers=[InputBuffer("input", unicorn_oracle.RAM_BYTES, (unicorn_oracle.RAM,), None)]
    )
    walker, words = Walker(device, Budget(300_000)), device.instruction_set.words
    memory = Memory(device, 0, {}, walker.usage)
    ends, rams = (
        walker.follow(memory, (), Model(words), exhaustive=True),
        unicorn_oracle.initial_ram(seed)[:6],
    )
    assert not walker.gaps

    for ram, registers, after in zip(rams, *unicorn_oracle.run_unicorn(flash, rams), strict=True):
        model = Model(words, {Variable("input", 0, at): byte for at, byte in enumerate(ram.tolist())})
        values = [*registers[:13].tolist(), *after.view("<u4").tolist()]
        taken = [end for end in ends if all(fits(fact.condition, model, 1) for fact in end.facts)]
        results = ([*end.registers[:13], *(memory.word(end, at) for at in device.ram[::4])] for end in taken)
        assert any(all(map(fits, result, [model] * len(values), values)) for result in results)
