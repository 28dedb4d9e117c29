"""Runs bare machine code in the lock-step engine and in Unicorn, and writes random programs for both."""

import random
import subprocess

import numpy as np
import unicorn
from unicorn import arm_const as arm

from masklab.capture import _engine
from masklab.capture.emulator.program import Program
from masklab.capture.engine.runner import packed_timing, wiring_of
from masklab.core.isa.cortex_m import ARMV7M
from masklab.core.isa.instruction import REGISTER_SLOTS
from masklab.core.simd import PATHS
from masklab.firmware.elf import Elf
from masklab.firmware.platforms import get_platform
from masklab.firmware.toolchain import find_toolchain

FLASH, RAM, RAM_BYTES, LANES = 0x0800_0000, 0x2000_0000, 1024, 64
STACK, STOP = RAM + 960, FLASH + 0xFF00
#: The first 64 bytes of RAM hold r0 to r12 and the flags. Programs may use the next 512 as they like.
SCRATCH = RAM + 320
PROLOGUE = "ldr r0, =0x20000000; ldr r1, [r0, #52]; msr APSR_nzcvqg, r1; ldm r0, {r0-r12}; b 1f; .ltorg; 1:"
CORNERS = np.array(
    [
        0,
        1,
        2,
        31,
        32,
        33,
        0x7F,
        0x80,
        0xFF,
        0x100,
        0x7FFF,
        0x8000,
        0x80008000,
        0x7FFFFFFF,
        0x80000000,
        0xFFFFFFFF,
    ],
    np.uint32,
)


def assemble(lines, folder):
    path = folder / "code.s"
    path.write_text(
        "\n".join([".syntax unified", ".thumb", ".text", PROLOGUE, *lines, "bx lr", ".ltorg", ""])
    )
    clang = find_toolchain("clang", get_platform("CWLITEARM"))
    clang.compile(path, folder / "code.o", [])
    (folder / "code.ld").write_text(f"SECTIONS {{ .text {FLASH:#x} : {{ *(.text) }} }}")
    link = [clang.program, "ld.lld", "-e", "0", "-T", "code.ld", "code.o", "-o", "code.elf"]
    subprocess.run(link, cwd=folder, check=True)
    return Elf((folder / "code.elf").read_bytes()).flash(range(FLASH, STOP)).ljust(0x10000, b"\xff")


def initial_ram(seed, alike=0.0):
    """Random words with many corner cases. About `alike` of them are the same in all lanes."""
    rng = np.random.default_rng(seed)
    shape = LANES, RAM_BYTES // 4
    words = np.where(
        rng.random(shape) < 0.3, rng.choice(CORNERS, shape), rng.integers(0, 2**32, shape, np.uint32)
    )
    words = np.where(rng.random(shape[1]) < alike, words[0], words)
    return np.ascontiguousarray(words, "<u4").view(np.uint8)


def run_engine(flash, ram, path="portable", effects=(), capacity=0, by_effect=False, timing=None):
    """Returns r0 to r14 and the APSR, RAM, the lengths and the samples, each with a row for each lane."""
    engine = _engine.Engine(
        lanes=LANES,
        path=PATHS.index(path),
        flash_start=FLASH,
        flash=flash,
        ram_start=RAM,
        ram=bytes(RAM_BYTES),
        guard=bytes(RAM_BYTES),
        peripherals=(0x4000_0000, 0xFFFF_FFFF),
        trigger=(0, 0, 0),
        stack_limit=RAM,
        timing=packed_timing(timing or ARMV7M.timing),
        step_limit=100_000,
        decoder=Program(FLASH, flash, {FLASH: 2}).packed,
    )
    engine.write(RAM, ram)
    final, after, lengths = (
        np.empty((LANES, REGISTER_SLOTS), np.uint32),
        np.empty_like(ram),
        np.empty(LANES, np.int32),
    )
    samples = np.zeros(
        (capacity * (len(effects) if by_effect else 1), LANES), np.uint8 if by_effect else np.int16
    )
    start = np.array([0] * 13 + [STACK, STOP | 1, FLASH] + [0] * (REGISTER_SLOTS - 16), np.uint32)
    outputs = {"effects" if by_effect else "sums": samples, "final": final}
    assert (
        engine.run(
            start, STOP, (2, 0, 0, 0), lengths, wiring=wiring_of(effects), capacity=capacity, **outputs
        )
        is None
    )
    engine.read(RAM, after)
    return final[:, :16], after, lengths, samples.T


def run_unicorn(flash, ram):
    core = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
    core.ctl_set_cpu_model(arm.UC_CPU_ARM_CORTEX_M4)
    core.mem_map(FLASH, len(flash))
    core.mem_write(FLASH, flash)
    core.mem_map(RAM, 4096)
    names = [*range(arm.UC_ARM_REG_R0, arm.UC_ARM_REG_R12 + 1), arm.UC_ARM_REG_SP, arm.UC_ARM_REG_LR]
    finals, afters = [], []
    for row in ram:
        core.mem_write(RAM, row.tobytes())
        core.reg_write(arm.UC_ARM_REG_SP, STACK)
        core.reg_write(arm.UC_ARM_REG_LR, STOP | 1)
        core.emu_start(FLASH | 1, STOP)
        finals.append([*map(core.reg_read, names), core.reg_read(arm.UC_ARM_REG_XPSR) & 0xF80F_0000])
        afters.append(np.frombuffer(core.mem_read(RAM, RAM_BYTES), np.uint8))
    return np.array(finals, np.uint32), np.array(afters)


CONDITIONS = ["eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"]
PARALLEL = [
    f"{p}{o}"
    for p in ("s", "q", "sh", "u", "uq", "uh")
    for o in ("add8", "add16", "asx", "sub8", "sub16", "sax")
]
HALVES = ("bb", "bt", "tb", "tt")
THREE = [*PARALLEL, *(f"smul{h}" for h in HALVES)]
THREE += [
    "mul",
    "smulwb",
    "smulwt",
    "smuad",
    "smuadx",
    "smusd",
    "smusdx",
    "smmul",
    "smmulr",
    "usad8",
    "sel",
    "qadd",
    "qsub",
    "qdadd",
    "qdsub",
    "udiv",
    "sdiv",
]
FOUR = [f"{name}{h}" for name in ("smla", "smlal") for h in HALVES]
FOUR += [
    "mla",
    "mls",
    "smlawb",
    "smlawt",
    "smlad",
    "smladx",
    "smlsd",
    "smlsdx",
    "smmla",
    "smmlar",
    "smmls",
    "smmlsr",
    "usada8",
]
FOUR += ["umull", "smull", "umlal", "smlal", "umaal", "smlald", "smlaldx", "smlsld", "smlsldx"]
BINARY = ["and", "bic", "orr", "orn", "eor", "add", "adc", "sub", "sbc", "rsb"]
SHIFTS = ["lsl", "lsr", "asr", "ror"]


class Writer:
    """Random but well-defined programs. `{c}` in an instruction stands for its condition."""

    def __init__(self, seed):
        self.rng, self.labels = random.Random(seed), 0

    def registers(self, count, low=None):
        low = self.rng.random() < 0.5 if low is None else low
        return [f"r{number}" for number in self.rng.sample(range(8 if low else 13), count)]

    def shift(self):
        kind = self.rng.choice([*SHIFTS, "rrx", None, None])
        return (
            f", {kind} #{self.rng.randint(1, 32 if kind in ('lsr', 'asr') else 31)}"
            if kind in SHIFTS
            else ", rrx" * bool(kind)
        )

    def immediate(self):
        byte = self.rng.randint(1, 255)
        return self.rng.choice(
            [
                byte,
                byte & 7,
                byte * 0x00010001,
                byte * 0x01000100,
                byte * 0x01010101,
                byte << self.rng.randint(1, 24),
            ]
        )

    def compute(self):
        pick, number = self.rng.choice, self.rng.randint
        d, n, m, a = self.registers(4)
        n, m = pick([n, n, d]), pick([m, m, m, n])
        s, lowest = pick(["", "s"]), number(0, 31)
        field, rotation = (
            f"#{lowest}, #{number(1, 32 - lowest)}",
            pick(["", "", ", ror #8", ", ror #16", ", ror #24"]),
        )
        forms = [
            f"{pick(BINARY)}{s}{{c}} {d}, {n}, {m}{self.shift()}",
            f"{pick(BINARY)}{s}{{c}} {d}, {d}, {m}",
            f"{pick(BINARY)}{s}{{c}} {d}, {n}, #{self.immediate()}",
            f"{pick(['mov', 'mvn'])}{s}{{c}} {d}, {pick([m, m + self.shift(), f'#{self.immediate()}'])}",
            f"{pick(['cmp', 'cmn', 'tst', 'teq'])}{{c}} {n}, "
            f"{pick([m, m + self.shift(), f'#{self.immediate()}'])}",
            f"{pick(SHIFTS)}{s}{{c}} {d}, {n}, {pick([m, f'#{number(1, 31)}'])}",
            f"{pick(['addw', 'subw'])}{{c}} {d}, {n}, #{number(0, 4095)}",
            pick(
                [
                    f"rsb{s}{{c}} {d}, {n}, #0",
                    f"add{{c}} {d}, sp, #{4 * number(0, 255)}",
                    f"mrs{{c}} {d}, APSR",
                    f"msr{{c}} APSR_{pick(['nzcvq', 'g', 'nzcvqg'])}, {n}",
                ]
            ),
            f"{pick(['movw', 'movt'])}{{c}} {d}, #{number(0, 65535)}",
            pick(
                [f"{pick(['ubfx', 'sbfx', 'bfi'])}{{c}} {d}, {n}, {field}"] * 3 + [f"bfc{{c}} {d}, {field}"]
            ),
            f"{pick(['rev', 'rev16', 'revsh', 'rbit', 'clz'])}{{c}} {d}, {m}",
            f"{pick('su')}xt{pick(['b', 'h', 'b16'])}{{c}} {d}, {m}{rotation}",
            f"{pick('su')}xta{pick(['b', 'h', 'b16'])}{{c}} {d}, {n}, {m}{rotation}",
            f"{pick(THREE)}{{c}} {d}, {n}, {m}",
            f"{pick(THREE)}{{c}} {d}, {n}, {m}",
            f"{pick(FOUR)}{{c}} {d}, {a}, {n}, {m}",
            pick(
                [
                    f"ssat{{c}} {d}, #{number(1, 32)}, {n}, {pick(['lsl', 'asr'])} #{number(1, 31)}",
                    f"usat{{c}} {d}, #{number(0, 31)}, {n}",
                    f"ssat16{{c}} {d}, #{number(1, 16)}, {n}",
                    f"usat16{{c}} {d}, #{number(0, 15)}, {n}",
                    f"pkhbt{{c}} {d}, {n}, {m}, lsl #{number(0, 31)}",
                    f"pkhtb{{c}} {d}, {n}, {m}, asr #{number(1, 32)}",
                ]
            ),
        ]
        return pick(forms)

    def transfer(self):
        """The instructions that aim a base register at the scratch memory, and the access itself."""
        pick, number = self.rng.choice, self.rng.randint
        base, index, t, u, v = self.registers(5)
        single = pick(["ldr", "ldrb", "ldrh", "ldrsb", "ldrsh", "str", "strb", "strh"]) + "{c}"
        dual, offset = pick(["ldrd", "strd"]) + "{c}", number(-100, 100)
        listed = "{{" + ", ".join(sorted([t, u, v], key=lambda r: int(r[1:]))) + "}}"
        access, alignment = pick(
            [
                (f"{single} {t}, [{base}, #{pick([4 * number(0, 25), offset])}]", 1),
                (f"{single} {t}, [{base}, #{offset}]!", 1),
                (f"{single} {t}, [{base}], #{offset}", 1),
                (f"{single} {t}, [{base}, {index}{pick(['', '', ', lsl #2', ', lsl #3'])}]", 1),
                (f"{single} {t}, [sp, #{4 * number(0, 10)}]", 1),
                (
                    f"{dual} {t}, {u}, "
                    + pick(["[{}, #{}]", "[{}, #{}]!", "[{}], #{}"]).format(base, offset & ~3),
                    4,
                ),
                (f"{pick(['ldm', 'stm', 'ldmdb', 'stmdb'])}{{c}} {base}{pick(['', '!'])}, {listed}", 4),
                (f"ldm{{c}} {t}, {listed}".replace(t, base, 1), 4),
            ]
        )
        spread = pick([0, 64 - alignment])  # the same address in all lanes, or not
        return [
            f"and {base}, {base}, #{spread}",
            f"add {base}, {base}, #{RAM}",
            f"add {base}, {base}, #{SCRATCH - RAM}",
            f"and {index}, {index}, #15",
        ], access

    def plain(self, count):
        return [self.compute().format(c="") for _ in range(count)]

    def if_then(self):
        first = self.rng.randrange(14)
        pattern = [0] + [self.rng.randrange(2) for _ in range(self.rng.randrange(4))]
        setup, access = self.transfer() if self.rng.random() < 0.4 else ([], self.compute())
        body = [access] + [self.compute() for _ in pattern[1:]]
        opening = f"it{''.join('te'[bit] for bit in pattern[1:])} {CONDITIONS[first]}"
        return [
            *setup,
            opening,
            *(line.format(c=CONDITIONS[first ^ bit]) for line, bit in zip(body, pattern, strict=True)),
        ]

    def control(self):
        pick, (r, t) = self.rng.choice, self.registers(2, low=True)
        self.labels += 1
        a, b, end = (f"{name}{self.labels}" for name in ("first", "second", "end"))
        condition, kind = pick(CONDITIONS), pick("bh")
        cases = [f"{a}:", *self.plain(1), f"{b}:", *self.plain(1)]
        table = [f"t{end}:", f"{'.byte' if kind == 'b' else '.hword'} ({a} - t{end}) / 2, ({b} - t{end}) / 2"]
        call = ["push {r4, lr}", f"bl {a}", "pop {r4, lr}", f"b {end}", f"{a}:"]
        forms = [
            [f"b{condition}{pick(['', '.w'])} {end}", *self.plain(2)],
            [f"and {r}, {r}, #1", f"{pick(['cbz', 'cbnz'])} {r}, {end}", *self.plain(2)],
            [f"and {r}, {r}, #1", f"tb{kind} [pc, {r}{', lsl #1' * (kind == 'h')}]", *table, *cases],
            [*call, f"it {condition}", f"bx{condition} lr", *self.plain(1), "mov pc, lr"],
            [
                *call,
                "push {r5, lr}",
                f"it {condition}",
                f"pop{condition} {{r5, pc}}",
                "pop {r6}",
                "ldr pc, [sp], #4",
            ],
            [
                f"and {r}, {r}, #4",
                f"adr.w {t}, {a}",
                f"adds {t}, #1",
                f"add {t}, {r}",
                "push {lr}",
                f"blx {t}",
                "pop {lr}",
                f"b {end}",
                f"{a}:",
                f"eor.w {r}, {r}, #5",
                "bx lr",
            ],
            [f"and {r}, {r}, #3", f"{a}:", f"ror {t}, {t}, #3", f"subs {r}, #1", f"bpl {a}"],
            [
                f"ldr {r}, {a}",
                f"ldrsh {t}, {b}",
                f"ldrd r8, r9, {a}",
                f"adr r3, {a}",
                f"b.w {end}",
                ".balign 4",
                f"{a}:",
                ".word 0x87654321",
                f"{b}:",
                ".word 0xfedcba98",
            ],
            [
                f"ldrex {r}, [sp, #4]",
                f"add {r}, {t}",
                pick(["clrex", "dmb", "nop.w"]),
                f"strex {t}, {r}, [sp, #4]",
                "sub sp, #8",
                "add sp, #8",
            ],
        ]
        return [*pick(forms), f"{end}:"]

    def program(self, length, branches):
        lines = []
        for _ in range(length):
            draw = self.rng.random()
            if draw < 0.2:
                setup, access = self.transfer()
                lines += [*setup, access.format(c="")]
            elif draw < 0.35:
                lines += self.if_then()
            elif draw < 0.35 + branches:
                lines += self.control()
            else:
                lines += self.plain(1)
            if self.rng.random() < 0.5:  # fold the flags and a register into memory, so that no error is lost
                (r,) = self.registers(1)
                lines += [
                    "push {r0, r1}",
                    f"mov r0, {r}",
                    "mrs r1, APSR",
                    "eor r0, r0, r1, ror #7",
                    "ldr r1, [sp, #56]",
                ]
                lines += ["add r0, r0, r1, ror #5", "str r0, [sp, #56]", "pop {r0, r1}"]
        return lines
