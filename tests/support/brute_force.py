"""The truth about a program of programs.py: Unicorn runs it on every input, from every state that it reaches.

It uses nothing of masklab but the image. Both definitions compare two devices that have had the same public
inputs since their reset:

- Timing leaks if any secrets, masks and random words make their windows run other instructions or addresses.
- Power leaks if a bit that an instruction in the window writes to a register is 1 with a probability that the
  keys change. That is over the randomness of the last two calls. Older randomness is the same on both.
"""

import re
import struct
from functools import cache
from itertools import product

import capstone
import numpy as np
import unicorn
from generated_programs import ONES
from unicorn import arm64_const, arm_const, riscv_const

from masklab.capture.emulator.unicorn_setup import forget_it_state, new_unicorn

BEGIN, END = 1, 2
#: Unicorn's and Capstone's names for the architecture, its constants, and the registers of a call.
ARCHITECTURES = {
    "thumb": (
        (unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS, arm_const.UC_CPU_ARM_CORTEX_M4),
        (capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS),
        (arm_const, "UC_ARM_REG_"),
        "r0 r1 r2 r3 sp lr",
    ),
    "rv32": (
        (unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32),
        (capstone.CS_ARCH_RISCV, capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCVC),
        (riscv_const, "UC_RISCV_REG_"),
        "a0 a1 a2 a3 sp ra",
    ),
    "aarch64": (
        (unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM),
        (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
        (arm64_const, "UC_ARM64_REG_"),
        "x0 x1 x2 x3 sp lr",
    ),
}
WRITES_NOTHING = re.compile(r"(c\.)?(st|push|s[bhw](sp)?$|cm[pn]|tst|teq|cb|tb|it|nop|j|ret|b(?!ic|f))")


class Device:
    def __init__(self, image):
        platform, symbols = image.platform, image.parsed.symbols
        emulator, disassembler, (self.constants, self.prefix), arguments = ARCHITECTURES[
            platform.architecture
        ]
        self.core, self.disassembler = new_unicorn(*emulator), capstone.Cs(*disassembler)
        for region in (platform.flash, platform.ram):
            self.core.mem_map(region.start, -(-len(region) // 4096) * 4096)
        self.core.mem_write(platform.flash.start, image.flash)
        data, end, copy = (symbols[f"masklab_data_{name}"].start for name in ("start", "end", "image"))
        self.core.mem_write(data, image.flash[copy - platform.flash.start :][: end - data])
        self.is_thumb, self.reads_values = platform.architecture == "thumb", not platform.is_aarch64
        self.state, self.marks = (
            symbols.get("masklab_state", platform.ram[:4]),
            dict(m for m in image.parsed.marks if m[1] <= END),
        )
        self.buffers = [image.buffer(name).start for name in ("output", "input", "key", "random")]
        self.start, self.stop = symbols["masklab_target"].start, symbols["masklab_returned"].start
        values = [*self.buffers, platform.ram.stop - 512, self.stop | self.is_thumb]
        for name, value in zip(arguments.split(), values, strict=True):
            self.core.reg_write(self.register(name), value)
        if platform.is_aarch64:
            self.core.reg_write(self.register("cpacr_el1"), 3 << 20)
        self.entry, self.moves = self.core.context_save(), set()
        self.core.hook_add(unicorn.UC_HOOK_CODE, self.step)
        self.core.hook_add(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, self.access)
        self.call, self.written_by = cache(self.call), cache(self.written_by)

    def register(self, name):
        return getattr(self.constants, self.prefix + name.upper())

    def written_by(self, address):
        code = bytes(self.core.mem_read(address, 20))
        (_, _, mnemonic, operands), *rest = self.disassembler.disasm_lite(code, address, 5)
        if self.is_thumb and re.fullmatch("it[te]*", mnemonic):  # a conditional move takes a cycle either way
            block = rest[: len(mnemonic) - 1]
            self.moves.update(
                at for at, _, name, _ in block if not re.match("ld|st|pop|push|b(?!ic|f)", name)
            )
        if WRITES_NOTHING.match(mnemonic) or not self.reads_values:
            return []
        names = re.findall(r"\w+", operands.partition("{")[2] or operands)
        count = len(names) if "{" in operands else 2 if re.match("ldrd|[su]m(ul|la)l", mnemonic) else 1
        return [self.register(name) for name in names[:count] if name != "pc"]

    def step(self, core, address, size, _):
        if self.pending:
            self.values += map(core.reg_read, self.pending)
        self.recording = self.marks[address] == BEGIN if address in self.marks else self.recording
        self.pending = self.written_by(address) if self.recording else ()
        if self.recording:
            self.route.append(address)

    def access(self, core, kind, address, size, value, _):
        if self.is_thumb:
            forget_it_state(core)
        if self.recording:
            self.addresses.append(address)

    def call(self, state, public, key, mask, random):
        """The next state, what decides the time, the instructions in the window, and the bits they wrote."""
        self.core.context_restore(self.entry)
        self.core.mem_write(self.state.start, state)
        for start, words in zip(
            self.buffers[1:], ((public, 0), (key ^ mask, mask), (random, 0)), strict=True
        ):
            self.core.mem_write(start, struct.pack("<2I", *words))
        self.recording, self.pending, self.route, self.addresses, self.values = False, (), [], [], []
        self.core.emu_start(self.start | self.is_thumb, self.stop)
        timing = (*(at for at in self.route if at not in self.moves), *self.addresses)
        bits = np.unpackbits(np.array(self.values, np.uint32).view(np.uint8))
        return (
            bytes(self.core.mem_read(self.state.start, len(self.state))),
            hash(timing),
            hash(tuple(self.route)),
            bits,
        )


def truth(image, program):
    """Whether its timing leaks, and whether its power does."""
    device, keys = Device(image), sorted(program.keys)
    randomness = list(product((0, ONES), (0, ONES) if program.uses_random else (0,)))
    reset, publics = bytes(len(device.state)), sorted(program.publics)

    @cache
    def outcomes(state, public):
        runs = [device.call(state, public, key, *drawn) for key in keys for drawn in randomness]
        return {run[0] for run in runs}, {run[1] for run in runs}

    def timing_leaks():
        alike = {frozenset([reset])}  # each is a set of states that one sequence of public inputs can leave
        for _ in range(program.calls):
            results = [
                [outcomes(state, public) for state in states] for states in alike for public in publics
            ]
            if any(len(set().union(*(timings for _, timings in result))) > 1 for result in results):
                return True
            alike = {frozenset().union(*(states for states, _ in result)) for result in results}
        return False

    @cache
    def means(states, public, key):
        """Of the bits of one call, for each way that it can go. It starts in each of `states` as often."""
        sums = {}
        for state, drawn in product(states, randomness):
            _, _, route, bits = device.call(state, public, key, *drawn)
            sums[route] = sums.get(route, 0) + np.append(bits, 1)
        return frozenset((route, total.tobytes()) for route, total in sums.items())

    def power_leaks():
        if any(len({means((reset,), public, key) for key in keys}) > 1 for public in publics):
            return True
        alike = {frozenset([reset])}  # here the randomness has been the same too
        for _ in range(program.calls - 1):
            following = set()
            for states, earlier in product(alike, publics):
                left = [
                    tuple(device.call(state, earlier, key, *drawn)[0] for drawn in randomness)
                    for state, key in product(states, keys)
                ]
                if any(
                    len({means(one, public, key) for one in left for key in keys}) > 1 for public in publics
                ):
                    return True
                following.update(map(frozenset, zip(*left, strict=True)))
            alike = following
        return False

    return timing_leaks(), None if image.platform.is_aarch64 else power_leaks()
