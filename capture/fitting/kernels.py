"""The code that `fit_board` runs on a chip: random instructions of every form, on random words.

Every effect and each side of every disputed rule then occurs many times, in changing company, so that the
regression can tell them apart. The code has no loop, and its branches do not depend on the data.
"""

import random
from collections.abc import Callable, Iterator

from ...core.isa.processor import Core

INPUT_BYTES = OUTPUT_BYTES = 64
_WORDS = INPUT_BYTES // 4
_SNIPPETS, _LOOK_UPS = 400, 6
#: After so many snippets the registers are loaded afresh, since ANDs and shifts wear their bits away.
_FRESH_EVERY = 12
_SEED = 1

Snippet = Callable[[], str]


class _Writer:
    """Random operands. The output's address is in the first argument, and the input's in the second."""

    def __init__(self, registers: list[str]) -> None:
        self.random = random.Random(_SEED)
        self.registers = registers

    def r(self) -> str:
        return self.random.choice(self.registers)

    def two(self) -> str:
        return ", ".join(self.random.sample(self.registers, 2))

    def three(self) -> str:
        return ", ".join(self.random.sample(self.registers, 3))

    def one_of(self, names: str) -> str:
        return self.random.choice(names.split())

    def word(self) -> int:
        return 4 * self.random.randrange(_WORDS)

    def byte(self) -> int:
        return self.random.randrange(32)

    def amount(self) -> int:
        return self.random.randrange(1, 9)


def _thumb(w: _Writer) -> list[Snippet]:
    def look_ups() -> str:
        """Only these move the address bus with the data, and by no more than six bits, so there are many."""
        index, *others = w.random.sample(w.registers, 4)
        steps = "lsrs {0}, {1}, #26; eors {1}, {2}; ldrb {0}, [r1, {0}]"
        return "; ".join(steps.format(index, *w.random.sample(others, 2)) for _ in range(_LOOK_UPS))

    return [
        lambda: f"eors {w.two()}",
        lambda: f"eors {w.two()}",
        lambda: f"{w.one_of('ands orrs bics mvns cmp')} {w.two()}",
        lambda: f"{w.one_of('adds subs')} {w.three()}",
        lambda: f"eors {w.two()}; adds {w.r()}, #{w.amount()}; eors {w.two()}",
        lambda: f"eors {w.two()}; adds {w.two()}, #0",
        lambda: f"eors {w.two()}; movs {(own := w.r())}, #0; eors {own}, {w.r()}",
        lambda: f"{w.one_of('lsls lsrs')} {w.two()}, #{w.amount()}",
        lambda: f"{w.one_of('mov movs rev')} {w.two()}",
        lambda: f"ldr {w.r()}, [r1, #{w.word()}]",
        lambda: f"ldr {w.r()}, [r1, #{w.word()}]; ldr {w.r()}, [r0, #{w.word()}]",
        lambda: f"str {w.r()}, [r0, #{w.word()}]",
        lambda: f"str {w.r()}, [r0, #{w.word()}]; ldr {w.r()}, [r1, #{w.word()}]",
        lambda: f"{w.one_of('ldrb strb')} {w.r()}, [r0, #{w.byte()}]",
        look_ups,
        lambda: w.random.choice(["b 1f; nop; 1:", "nop; b 1f; 1:", "bl .Lreturns", "bl .Lpops", "nop"]),
        lambda: f"ldr {(own := w.r())}, [pc, #0]; eors {own}, {w.r()}",
    ]


def _thumb2(w: _Writer) -> list[Snippet]:
    return [
        *_thumb(w),
        lambda: f"{w.one_of('eor.w eor.w add.w and.w')} {w.three()}",
        lambda: f"eor.w {w.three()}, ror #{w.amount()}",
        lambda: f"eor.w {w.three()}, ror #{w.amount()}",
        lambda: f"eor.w {w.two()}, #0x55555555",
        lambda: f"eor.w {w.three()}; ldr.w {w.r()}, [r1, #{w.word()}]; eor.w {w.three()}",
        lambda: f"str.w {w.r()}, [r0, #{w.word()}]",
    ]


def _rv32(w: _Writer) -> list[Snippet]:
    def look_ups() -> str:
        index, *others = w.random.sample(w.registers, 4)
        steps = "srli {0}, {1}, 26; add {0}, {0}, a1; xor {1}, {1}, {2}; lbu {0}, 0({0})"
        return "; ".join(steps.format(index, *w.random.sample(others, 2)) for _ in range(_LOOK_UPS))

    return [
        lambda: f"xor {w.three()}",
        lambda: f"xor {w.three()}",
        lambda: f"{w.one_of('and or add sub')} {w.three()}",
        lambda: f"xor {w.three()}; xori {w.two()}, {w.amount()}; xor {w.three()}",
        lambda: f"{w.one_of('slli srli')} {w.two()}, {w.amount()}",
        lambda: f"lw {w.r()}, {w.word()}({w.one_of('a0 a1')})",
        lambda: f"lw {w.r()}, {w.word()}(a1); lw {w.r()}, {w.word()}(a1)",
        lambda: f"sw {w.r()}, {w.word()}(a0)",
        lambda: f"{w.one_of('lbu sb')} {w.r()}, {w.byte()}(a0)",
        look_ups,
        lambda: w.random.choice(["j 1f; nop; 1:", "nop"]),
    ]


def _body(w: _Writer, snippets: list[Snippet], load: str, store: str) -> Iterator[str]:
    """`load` and `store` are patterns for a register and an offset."""
    for word in range(_WORDS):  # so that nothing is left of the call before
        yield load.format(w.registers[0], 4 * (_WORDS - 1 - word))
        yield store.format(w.registers[0], 4 * word)
    for number in range(_SNIPPETS):
        if number % _FRESH_EVERY == 0:
            words = w.random.sample(range(_WORDS), len(w.registers))
            yield from (
                load.format(register, 4 * word) for register, word in zip(w.registers, words, strict=True)
            )
        yield from w.random.choice(snippets)().split("; ")


def source(core: Core) -> str:
    """The assembly of a `masklab_target` for that kind of processor."""
    if core == Core.RV32:
        w = _Writer(["a2", "a3", "a4", "a5", "t0", "t1"])
        lines = [*_body(w, _rv32(w), "lw {}, {}(a1)", "sw {}, {}(a0)"), "ret"]
        header = []
    else:
        w = _Writer([f"r{number}" for number in range(2, 8)])
        snippets = _thumb(w) if core == Core.M0 else _thumb2(w)
        lines = ["push {r4-r7, lr}", *_body(w, snippets, "ldr {}, [r1, #{}]", "str {}, [r0, #{}]")]
        lines += ["pop {r4-r7, pc}", ".Lreturns:", "bx lr", ".Lpops:", "push {lr}", "pop {pc}"]
        header = [".syntax unified", ".thumb"]
    header += [".text", ".balign 16", ".global masklab_target", ".type masklab_target, %function"]
    return "\n".join([*header, "masklab_target:", *lines, ""])
