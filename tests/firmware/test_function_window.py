"""`--window function:NAME` records each call of one function, with no mark in the source."""

from itertools import groupby

import numpy as np
import pytest
from described import bench_for, on_each_processor

from masklab import analysis, capture, dudect, firmware
from masklab.core import MasklabError
from masklab.firmware import Function, Output, Secret, Xor

#: `safe` handles one share, and `joins` both. `outer` ends in a tail call, and `nested` calls itself.
PARTS = """
    #include <stdint.h>
    #define APART __attribute__((noinline))
    APART void safe(volatile uint32_t *y, const volatile uint32_t *x) { *y = ~*x; }
    APART void joins(volatile uint32_t *y, const volatile uint32_t *x) { *y = x[0] ^ x[1]; }
    APART void outer(uint32_t *y, const uint32_t *x) { safe(y, x); joins(y, x); }
    APART void nested(volatile uint32_t *y, const uint32_t *x, int depth)
    {
        if (depth)
            nested(y, x, depth - 1);
        if (depth == 2)
            *y = x[0] ^ x[1];
    }
    static inline __attribute__((always_inline)) void merged(volatile uint32_t *y) { y[0] = y[0] + 3; }
    void top(uint32_t *y, const uint32_t *x, int times, int depth)
    {
        for (int i = 0; i < times; i++)
            safe(y, x);
        merged(y);
        nested(y, x, depth);
        outer(y, x);
        *(volatile uint32_t *)y = 0;
    }
"""


def top(source, times=3):
    return Function(
        "top", [source(PARTS)], [Output("y", "uint32"), Secret("x", "uint32", 1, Xor(2)), times, 2]
    )


def functions_in(bench, window):
    traces = capture.record(bench, n=2, window=window, seed=1)
    return [traces.explain(sample).instruction.function for sample in range(traces.samples)]


@on_each_processor(("CWLITEARM", "gcc"), ("rv32", "clang"))
def test_a_window_holds_every_call_and_all_that_it_calls(source, platform, compiler):
    bench = bench_for(top(source), platform, compiler)
    whole = functions_in(bench, "all")
    for name, inside in (("joins", ["joins"]), ("nested", ["nested"]), ("safe,joins", ["safe", "joins"])):
        assert functions_in(bench, f"function:{name}") == [each for each in whole if each in inside]
    assert set(functions_in(bench, "function:outer")) == {"outer", "safe", "joins"}
    assert bench.call(window="function:safe").cycles == whole.count("safe") > 0


def test_only_what_lies_in_the_window_is_found(source):
    bench = bench_for(top(source, times=1), cflags="-fno-optimize-sibling-calls")
    bench = capture.Simulator(bench.image, model="value")
    for name, leaks in (("joins", True), ("nested", True), ("safe", False)):
        result = analysis.tvla(capture.campaign(bench, n=1000, window=f"function:{name}", seed=1))
        assert result.leak is leaks
        assert {cause.instruction.function for each in result.findings for cause in each.causes} <= {name}


def test_a_built_in_ciphers_function_can_be_the_window():
    bench = capture.Simulator(firmware.build("gift64", variant="table"))
    windows = ("all", "key-schedule", "function:masklab_key_schedule")
    whole, schedule, function = (
        next(iter(capture.record(bench, n=2, window=each, seed=1).batches())) for each in windows
    )
    assert function.traces.shape == schedule.traces.shape != whole.traces.shape
    assert np.array_equal(function.lengths, schedule.lengths)


@pytest.mark.parametrize(
    ("window", "message"),
    [
        ("function:merged", "has inlined merged"),
        ("function:joinz", r"no function joinz \(did you mean joins"),
        ("function:", "needs the name"),
    ],
)
def test_a_function_that_cannot_be_recorded_is_refused(source, compiler, window, message):
    with pytest.raises(MasklabError, match=message):
        capture.record(bench_for(top(source), compiler=compiler), n=2, window=window)


def test_a_function_that_is_never_called_gives_no_pass(source):
    path = source("""
        __attribute__((noinline)) void rare(volatile int *y) { *y = 1; }
        void top(int *y, const int *x, int wanted) { if (wanted) rare(y); *y = *x; }
    """)
    bench = bench_for(Function("top", [path], [Output("y", "int32"), Secret("x", "int32", 1), 0]))
    with pytest.raises(MasklabError, match=r"window|rare"):
        analysis.tvla(capture.campaign(bench, n=400, window="function:rare"))


#: `prepare` runs the marked code of `joins` on both shares. The measured call gives it one, and a zero.
PREPARED = """
    #include <masklab.h>
    __attribute__((noinline)) void joins(volatile uint32_t *y, const volatile uint32_t *x, int other)
    {
        MASKLAB_BEGIN;
        *y = x[0] ^ (other ? x[1] : 0);
        MASKLAB_END;
    }
    void prepare(volatile uint32_t *y, const uint32_t *x)
    {
        for (int i = 0; i < 40; i++)
            joins(y, x, 1);
        *y = 0;
    }
"""


def prepared(source, other, setup=True):
    y, x = Output("y", "uint32"), Secret("x", "uint32", 1, Xor(2))
    return Function("joins", [source(PREPARED)], [y, x, other], setup=[("prepare", [y, x])] if setup else [])


@pytest.mark.parametrize("window", ["cipher", "all", "function:joins"])
def test_no_window_holds_the_setup(source, window):
    with_setup, without = (bench_for(prepared(source, 0, setup)) for setup in (True, False))
    assert with_setup.call(window=window).cycles == without.call(window=window).cycles > 0
    for other in (0, 1):
        bench = capture.Simulator(bench_for(prepared(source, other)).image, model="value")
        assert analysis.tvla(capture.campaign(bench, n=600, window=window, seed=1)).leak is bool(other)


@pytest.mark.parametrize("window", ["cipher", "function:waits"])
@pytest.mark.parametrize("is_secret", [False, True])
def test_a_secret_branch_in_the_setup_is_outside_the_window(source, window, is_secret):
    path = source("""
        __attribute__((noinline)) void waits(volatile int *y, int x) { if (x & 1) *y = 1; }
        void prepare(int *y, int x) { waits(y, x); *y = 0; }
    """)
    y, x = Output("y", "int32"), Secret("x", "int32")
    function = Function("waits", [path], [y, x if is_secret else 1], setup=[("prepare", [y, x])])
    assert dudect.check(bench_for(function, cflags="-O0"), window=window).leak is is_secret


def test_a_function_that_only_the_setup_calls_gives_no_pass(source):
    with pytest.raises(MasklabError, match="window"):
        analysis.tvla(capture.campaign(bench_for(prepared(source, 0)), n=400, window="function:prepare"))


def test_an_empty_window_is_refused_in_code_that_draws_random_words(source):
    path = source("""
        unsigned rng(void);
        __attribute__((noinline)) void rare(volatile int *y) { *y = 1; }
        void top(int *y, int x, int wanted) { if (wanted) rare(y); *y = x ^ rng(); }
    """)
    function = Function("top", [path], [Output("y", "int32"), Secret("x", "int32"), 0], word_generator="rng")
    with pytest.raises(MasklabError, match="window is empty"):
        capture.record(bench_for(function), n=4, window="function:rare")


def on_scope(function):
    image = firmware.build(function)
    return capture.ChipWhisperer(image, scope=capture.SimulatedScope(capture.Simulator(image), name="Lite"))


def test_a_boards_trigger_leaves_out_the_setup(source, quick_usb):
    cycles = []
    for setup in (True, False):
        with on_scope(prepared(source, 0, setup)) as bench:
            cycles.append(bench.call().cycles)
    assert cycles[0] == cycles[1]


def test_a_scope_records_only_around_the_function(source, quick_usb):
    with on_scope(top(source, times=200)) as bench:
        whole, part = (capture.record(bench, n=4, window=each, seed=1) for each in ("all", "function:nested"))
        assert part.samples < whole.samples / 4


SUBROUTINES = {
    "CWLITEARM": """
        .syntax unified; .thumb; .global top
        part: movs r2, #2
        again: subs r2, #1; bne again; bx lr
        top: push {lr}; bl part; bl later; pop {pc}
        later: bx lr
    """,
    "rv32": """
        .global top
        part: li t1, 2
        again: addi t1, t1, -1; bnez t1, again; ret
        top: mv t2, ra; %s part; %s later; jr t2
        later: ret
    """,
}


@pytest.mark.parametrize(
    ("platform", "calls"),
    [
        ("CWLITEARM", ()),
        ("rv32", ("c.jal", "c.jal")),
        ("rv32", (".option norvc; .option norelax; call", "jal")),
    ],
)
def test_a_subroutine_in_plain_assembly_has_its_own_name(source, platform, calls):
    bench = bench_for(Function("top", [source(SUBROUTINES[platform] % calls, "top.S")]), platform)
    assert [name for name, _ in groupby(functions_in(bench, "all"))] == ["top", "part", "top", "later", "top"]
    assert set(functions_in(bench, "function:part")) == {"part"}
