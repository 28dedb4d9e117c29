"""The FPU's registers as storage: data moves through them as the architecture says, and overwrites leak."""

import numpy as np
import pytest
from described import bench_for
from helpers import verify

from masklab import analysis, capture, firmware
from masklab.core import MasklabError
from masklab.firmware import Function, Output, Secret

SIZES = {"shares": 2, "input_bytes": 4, "key_bytes": 0, "output_bytes": 4}


def random_moves(rng, count, kinds):
    """Instructions, and the index of the input word that each of s0 to s31 then holds. r1 is the input."""
    lines, held = ["vldm r1, {s0-s31}"], list(range(32))
    for kind, s, t, d, e in rng.integers(0, (kinds, 31, 31, 16, 16), (count, 5)).tolist():
        pair, other = f"{{s{s}-s{s + 1}}}", f"{{s{t}-s{t + 1}}}"
        text, to, words = [
            (f"vmov s{s}, s{t}", s, [held[t]]),
            (f"vmov r2, s{t}; vmov s{s}, r2", s, [held[t]]),
            (f"vmov r2, r3, s{t}, s{t + 1}; vmov d{d}, r3, r2", 2 * d, [held[t + 1], held[t]]),
            (f"vmov r2, r3, d{e}; vmov s{s}, s{s + 1}, r2, r3", s, held[2 * e : 2 * e + 2]),
            (f"add r2, r1, #64; vldr d{d}, [r2, #{4 * t - 64}]", 2 * d, [t, t + 1]),
            (f"vpush {other}; vpop {{d{d}}}", 2 * d, held[t : t + 2]),
            (f"vstr d{e}, [r0]; vldr s{s}, [r0, #4]", s, [held[2 * e + 1]]),
            (f"mov r2, r0; vstmia r2!, {other}; vldmdb r2!, {pair}", s, held[t : t + 2]),
            (f"vmov.32 r2, d{e}[{t % 2}]; vmov.32 d{d}[{s % 2}], r2", 2 * d + s % 2, [held[2 * e + t % 2]]),
        ][kind]
        lines.append(text)
        held[to : to + len(words)] = words
    return [*lines, "vstm r0, {d0-d15}"], held


@pytest.mark.parametrize("seed", range(2))
def test_words_move_as_the_architecture_says(source, compiler, seed):
    """GNU's assembler refuses the last kind of move for this FPU."""
    lines, held = random_moves(np.random.default_rng(seed), 40, 8 if compiler == "gcc" else 9)
    path = source(
        "\n".join([".syntax unified; .thumb; .global moves", "moves:", *lines, "bx lr\n"]), "moves.S"
    )
    arguments = [Output("y", "uint32", 32), Secret("x", "uint32", 32)]
    bench = bench_for(Function("moves", [path], arguments, reference=lambda x: x[:, held]), compiler=compiler)
    assert bench.call(seed=1).results
    assert len(next(iter(capture.record(bench, n=8, seed=1).batches()))) == 8


@pytest.mark.parametrize(("second", "leaks"), [("s7", True), ("s8", False)])
@pytest.mark.parametrize(
    "moves", ["ldr r4, [r1]; vmov s7, r4; ldr r5, [r1, #4]; vmov {}, r5", "vldr s7, [r1]; vldr {}, [r1, #4]"]
)
def test_one_share_over_the_other_leaks(asm_target, moves, second, leaks):
    image = asm_target(moves.format(second), **SIZES)
    result = analysis.tvla(capture.campaign(capture.Simulator(image, model="overwrite"), n=600, seed=1))
    assert result.leak is verify(image, "overwrite").leak is leaks
    assert all("s7" in finding.causes[0].previous.text for finding in result.findings)


def test_a_call_finds_nothing_of_the_last_one_in_the_fpu(asm_target):
    bench = capture.Simulator(asm_target("vstr s31, [r0]; vldr s31, [r1]", **SIZES | {"shares": 1}))
    assert [bench.run("", "01020304").output for _ in range(2)] == [bytes(4)] * 2


def test_arithmetic_is_refused(asm_target):
    with pytest.raises(MasklabError, match=r"lacks.*vadd"):
        capture.record(capture.Simulator(asm_target("vadd.f32 s0, s1, s2", **SIZES)), n=4).read(0, 4)


@pytest.mark.parametrize("platform", ["CWHUSKY", "cortex-m3"])
def test_a_chip_without_an_fpu_refuses_its_instructions(source, platform):
    path = source(".syntax unified; .thumb; .fpu fpv4-sp-d16; .global f\nf: vmov s0, r0; bx lr\n", "f.S")
    function = Function("f", [path], [Secret("x", "uint32")])
    with pytest.raises(MasklabError, match=r"no FPU for `vmov"):
        capture.record(capture.Simulator(firmware.build(function, platform=platform)), n=4).read(0, 4)
