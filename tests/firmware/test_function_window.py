"""`--window function:NAME` records each call of one function, with no mark in the source."""

import numpy as np
import pytest
from described import bench_for, on_each_processor

from masklab import analysis, capture, firmware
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
