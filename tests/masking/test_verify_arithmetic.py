"""The verifier on arithmetic shares, tables and public values, against brute force in Unicorn."""

import io
import itertools
import os
import random
from collections import defaultdict

import capstone
import numpy as np
import unicorn
from elftools.elf.elffile import ELFFile
from helpers import verify
from unicorn import arm_const

from masklab import firmware
from masklab.firmware import Add, Function, Public, Random, Secret, Xor

REGISTERS = [getattr(arm_const, f"UC_ARM_REG_R{number}") for number in range(8)]
#: The registers r0 to r3 hold the shares, and then random bits and a public value, as far as they reach.
SHARINGS = [Add(2, modulus=5), Add(2, modulus=8), Xor(2, bits=3), Add(3, modulus=3), Xor(3, bits=2)]
INSTRUCTIONS = [
    *(f"{op}.w {{d}}, {{a}}, {{b}}" for op in ("add", "add", "sub", "eor", "eor", "and", "orr")),
    *("add.w {d}, {a}, {b}; and {d}, {d}, #3", "sub.w {d}, {a}, {b}; and {d}, {d}, #7", "mul {d}, {a}, {b}"),
    *("lsr.w {d}, {a}, #1", "asr.w {d}, {a}, #31", "rsb {d}, {a}, #5", "clz {d}, {a}", "mov {d}, {a}"),
    *("eor.w {d}, {a}, {b}, lsl #1", "and {d}, {a}, #5", "lsl.w {d}, {a}, {b}", "sbfx {d}, {a}, #0, #2"),
    *("subs.w {d}, {a}, #3; it cs; movcs {d}, {b}", "adds.w {d}, {a}, {b}; adc {d}, {a}, #0"),
    "and {d}, {a}, #7; ldrb {d}, [r8, {d}]",
    "and {d}, {a}, #7; strb {b}, [sp, {d}]; and {d}, {b}, #7; ldrb {d}, [sp, {d}]",
    *("strb {a}, [sp, #1]; strb {b}, [sp, #2]; and {d}, r1, #3; ldrb {d}, [sp, {d}]", "ldr {d}, [sp]"),
]


def random_function(source, seed):
    """An image, and each secret and public value with all the registers that can hold them."""
    choose = random.Random(seed)
    sharing = SHARINGS[seed % len(SHARINGS)]
    modulus = sharing.modulus if isinstance(sharing, Add) else 1 << sharing.bits
    fresh = f"r{sharing.shares}"
    known, lines = ["r0", "r1", "r2", "r3"], []
    for _ in range(7):
        d = f"r{choose.randrange(4, 8)}"
        lines += (
            choose.choice(INSTRUCTIONS).format(d=d, a=choose.choice(known), b=choose.choice(known)).split(";")
        )
        known.append(d)
    body = "\n".join(lines)
    path = source(
        f"""#include <masklab.h>
        .syntax unified; .thumb; .text; .global f; .type f, %function
        f: push {{r4-r8}}; adr r8, table; movs r4, #0; movs r5, #0; movs r6, #0; movs r7, #0
        and {fresh}, {fresh}, #3
        push {{r4, r5}}
        MASKLAB_BEGIN
        first: {body}
        last: add sp, #8; MASKLAB_END; pop {{r4-r8}}; bx lr
        .align 2; table: .byte 3, 0, 6, 6, 1, 7, 2, 5
        """,
        f"f{seed}.S",
    )
    arguments = [
        Secret("x", "uint32", sharing=sharing),
        Random("g", "uint32"),
        Public("p", "uint32", below=2),
    ]
    image = firmware.build(Function("f", [path], arguments[: 5 - sharing.shares]))
    calls = defaultdict(list)
    for x, g, p, *masks in itertools.product(
        range(modulus), range(4), range(4 - sharing.shares), *[range(modulus)] * (sharing.shares - 1)
    ):
        first = (x - sum(masks)) % modulus if isinstance(sharing, Add) else x ^ np.bitwise_xor.reduce(masks)
        calls[p, x].append([int(first), *masks, g, p][:4])
    return image, calls


def leaking_addresses(image, calls):
    """The instructions at which some secret changes the probability that a bit of a register flips."""
    symbols = ELFFile(io.BytesIO(image.elf)).get_section_by_name(".symtab")
    start, first, last = (
        symbols.get_symbol_by_name(name)[0]["st_value"] & ~1 for name in ("f", "first", "last")
    )
    cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
    cpu.mem_map(image.platform.flash.start, 1 << 20)
    cpu.mem_write(image.platform.flash.start, image.flash)
    cpu.mem_map(image.platform.ram.start, 4096)
    seen, code = [], image.flash[first - image.platform.flash.start :][: last - first]
    listing = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB).disasm(code, first)
    targets = {one.address: int(one.op_str[1]) for one in listing if one.mnemonic[:2] not in ("it", "st")}

    def note(cpu, address, *_):
        seen.append((address, [cpu.reg_read(register) for register in REGISTERS]))

    cpu.hook_add(unicorn.UC_HOOK_CODE, note, begin=first, end=last)
    counts = defaultdict(lambda: defaultdict(lambda: np.zeros((2, 32), int)))
    for key, inputs in calls.items():
        for registers in inputs:
            for register, value in zip(REGISTERS, registers, strict=False):
                cpu.reg_write(register, value)
            cpu.reg_write(arm_const.UC_ARM_REG_SP, image.platform.ram.start + 4096)
            seen.clear()
            cpu.emu_start(start | 1, last + 2)
            for (address, old), (_, new) in itertools.pairwise(seen):
                if target := targets.get(address):
                    words = np.array([[new[target]], [old[target] ^ new[target]]])
                    counts[address][key] += (words >> np.arange(32)) & 1
    return {
        address
        for address, by_input in counts.items()
        if any((by_input[p, x] != by_input[p, 0]).any() for p, x in calls)
    }


def test_each_instruction_gets_the_verdict_that_brute_force_gives(source):
    leaking = refuted = sound = proved = 0
    for seed in range(int(os.environ.get("MASKLAB_GADGETS", 20))):
        image, calls = random_function(source, seed)
        truth, result = leaking_addresses(image, calls), verify(image, "overwrite")
        found = {flaw.instruction.address for flaw in result.findings}
        unproved = {flaw.instruction.address for flaw in result.unproved}
        assert found <= truth <= found | unproved, seed
        leaking, refuted = leaking + len(truth), refuted + len(found)
        sound, proved = sound + (not truth), proved + (result.leak is False)
    print(f"{refuted} of {leaking} leaking instructions refuted, {proved} of {sound} sound functions proved")
    assert refuted >= 0.9 * leaking > 10 and proved >= 0.9 * sound > 2
