"""A described function gets its arguments as its processor's calling convention says.

The compiler is the independent source: it decides where the C function looks for each parameter.
"""

import numpy as np
import pytest
from described import bench_for, on_each_processor, results_of
from helpers import need_gcc, slow_unless

from masklab import capture, firmware
from masklab.core import MasklabError
from masklab.firmware import Add, Function, Output, Public, Random, Secret, Xor

EACH = on_each_processor(("CWLITEARM", "gcc"), ("cortex-m0", "clang"), ("rv32", "clang"))
ALL_SLOW = on_each_processor(("CWLITEARM", "clang"))
C_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")


def echo(source, types):
    """A function that stores each of its parameters, widened, and the description that passes them."""
    parameters = ", ".join(f"{type}_t p{number}" for number, type in enumerate(types))
    stores = " ".join(f"seen[{number}] = (int64_t)p{number};" for number in range(len(types)))
    path = source(f"#include <stdint.h>\nvoid echo(int64_t *seen, {parameters}) {{ {stores} }}\n")
    values = [Public(f"p{number}", type) for number, type in enumerate(types)]
    seen = Output("seen", "int64", len(types))
    return Function("echo", [path], [seen, *values], reference=lambda *each: np.hstack(each))


def check_traces(bench, count=40):
    """Both engines: each output is compared with the reference, or the call fails."""
    assert bench.call(seed=2).results
    assert sum(len(batch) for batch in capture.record(bench, n=count, seed=3).batches()) == count


@EACH
def test_values_of_every_width_arrive_in_registers_and_on_the_stack(source, platform, compiler):
    # The 64-bit ones fall on an odd register, across the last register of RV32, and on odd stack slots.
    types = [
        "int64",
        "int8",
        "uint16",
        "int32",
        "uint8",
        "uint64",
        "int16",
        "uint32",
        "int64",
        "int8",
        "uint64",
    ]
    bench = bench_for(echo(source, types), platform, compiler)
    least = {f"p{number}": np.iinfo(type).min or 200 for number, type in enumerate(types)}
    assert results_of(bench, **least)["seen"] == list(least.values())
    check_traces(bench)


@pytest.mark.catalogue
@on_each_processor()
@pytest.mark.parametrize("seed", range(4))
def test_random_prototypes(source, platform, compiler, seed):
    rng = np.random.default_rng(seed)
    check_traces(bench_for(echo(source, list(rng.choice(C_TYPES, rng.integers(1, 20)))), platform, compiler))


@EACH
def test_pointers_shares_constants_and_a_return_value(source, platform, compiler):
    path = source("""
        #include <stdint.h>
        uint32_t mix(uint32_t *y1, uint16_t *state, const uint32_t *x1, const uint32_t *x0, int n,
                     uint64_t wide, const char *text, void *nothing, uint32_t k0, uint32_t k1,
                     const uint32_t *fresh, int minus)
        {
            for (int i = 0; i < n; i++)
                state[2 * i + 1] += (uint16_t)(text[i] + minus + (nothing != 0));
            *y1 = *x1 ^ k1 ^ (uint32_t)(wide >> 32) ^ fresh[1];
            return *x0 ^ k0 ^ (uint32_t)wide ^ fresh[1];
        }
    """)
    x, y = Secret("x", "uint32", 1, Xor(2)), Output("y", "uint32", 1, Xor(2))
    state = Secret("state", "uint16", 3, Add(2, interleaved=True), output=True)
    constants = [3, np.uint64(0x500_0000_0007), b"abc", None]
    masked = [Secret("k", "uint32", sharing=Xor(2)), Random("fresh", "uint32", 2)]
    function = Function(
        "mix",
        [path],
        [y.share(1), state, x.share(1), x.share(0), *constants, *masked, -2],
        returns=y.share(0),
        reference=lambda state, x, k: (x ^ k ^ 0x507, np.add(state, [95, 96, 97])),
    )
    bench = bench_for(function, platform, compiler)
    assert results_of(bench, x=1, k=8, state=[1, 2, 65535]) == {"y": [0x50E], "state": [96, 98, 96]}
    check_traces(bench)


@ALL_SLOW
@pytest.mark.parametrize("type", ["int8", slow_unless(False, "uint16"), "int64"])
def test_return_values(source, platform, compiler, type):
    path = source(f"#include <stdint.h>\n{type}_t flip({type}_t x) {{ return ~x; }}")
    function = Function(
        "flip", [path], [Secret("x", type)], returns=Output("y", type), reference=lambda x: ~x
    )
    check_traces(bench_for(function, platform, compiler))


@ALL_SLOW
def test_setup_runs_before_each_call_and_is_not_recorded(source, platform, compiler):
    path = source("""
        #include <stdint.h>
        __attribute__((noinline)) uint32_t use(const uint32_t *schedule, uint32_t x)
        { return schedule[63] ^ x; }
        void expand(uint32_t *schedule, uint32_t key)
        {
            for (int i = 0; i < 64; i++)
                ((volatile uint32_t *)schedule)[i] = key + i;
            schedule[0] = use(schedule, key);
        }
    """)
    schedule = Output("schedule", "uint32", 64)
    function = Function(
        "use",
        [path],
        [schedule, Public("x", "uint32")],
        setup=[("expand", [schedule, Secret("k", "uint32")])],
        returns=Output("y", "uint32"),
        reference=lambda x, k: (k + 63) ^ x,
    )
    bench = bench_for(function, platform, compiler)
    check_traces(bench)
    assert 0 < bench.call().cycles < 20


@ALL_SLOW
def test_generators_are_supplied_in_place_of_the_users_own(source, platform, compiler):
    path = source("""
        #include <stdint.h>
        static inline uint32_t rng32(void) { return 7; }
        int randombytes(unsigned char *bytes, unsigned long long count);
        void draw(uint32_t *words, uint8_t *bytes)
        { words[0] = rng32(); words[1] = rng32(); randombytes(bytes, 9); }
    """)
    outputs = [Output("words", "uint32", 2), Output("bytes", "uint8", 10)]
    function = Function("draw", [path], outputs, word_generator="rng32", byte_generator="randombytes")
    bench = bench_for(function, platform, compiler)
    first, second = bench.call(seed=1), bench.call(seed=2)
    assert first.random_words == 5
    assert len({7, *first.results["words"].tolist(), *second.results["words"].tolist()}) == 5
    assert first.results["bytes"][:9].any() and not first.results["bytes"][9]
    assert not any(value.any() for value in bench.call(masks_off=True).results.values())


@pytest.mark.parametrize("shares", [3, slow_unless(False, 5), 8])
def test_masklab_target_takes_up_to_eight_shares(c_target, shares):
    """The output is one share of the input, so it is uniform unless the masks are off."""
    body = f"for (int i = 0; i < 4 * {shares}; i++) output[i] = input[i] ^ key[i];"
    sizes = {"shares": shares, "input_bytes": 4, "key_bytes": 4, "output_bytes": 4}
    assert capture.Simulator(c_target(body, **sizes)).run("01020304", "10203040").output.hex() == "11223344"
    copies = "; ".join(f"output[{share}] = input[4 * {share}]" for share in range(shares))
    bench = capture.Simulator(c_target(f"{copies};", **(sizes | {"output_bytes": 8})))
    seen = np.array([list(bench.run("00000000", "00000000", seed=seed).output) for seed in range(6)])
    assert not np.bitwise_xor.reduce(seen, axis=1).any()
    assert all(len(set(share)) > 2 for share in seen.T[:shares])


def test_nine_shares_are_refused(c_target):
    with pytest.raises(MasklabError, match=r"shares.*8"):
        c_target("", shares=9)


@pytest.mark.catalogue
@pytest.mark.parametrize("platform", ["cortex-m4", "rv32"])
def test_buffers_of_64_kb_and_a_deep_stack_fit_the_large_platforms(source, platform):
    path = source("""
        #include <stdint.h>
        void ends(uint32_t *y, const uint32_t *x)
        {
            volatile uint32_t deep[60000];
            deep[0] = x[16383];
            deep[59999] = x[32767];
            y[0] = deep[0];
            y[16384] = deep[59999];
        }
    """)
    arguments = [Output("y", "uint32", 16384, Xor(2)), Secret("x", "uint32", 16384, Xor(2))]
    function = Function(
        "ends", [path], arguments, reference=lambda x: np.pad(x[:, -1:], ((0, 0), (0, 16383)))
    )
    check_traces(bench_for(function, platform), 4)
    with pytest.raises(MasklabError, match="cortex-m4"):
        firmware.build(function)
    with pytest.raises(MasklabError, match=r"argument x.*16,384"):
        Secret("x", "uint32", 16385)


@on_each_processor(("CWLITEARM", "clang"), ("rv32", "gcc"))
def test_the_standard_headers_build(source, platform, compiler):
    need_gcc(platform, compiler)
    headers = (
        "assert ctype errno float inttypes iso646 limits math stdalign stdarg stdbool stddef stdint stdio "
    )
    headers += "stdlib stdnoreturn string time"
    includes = "".join(f"#include <{name}.h>\n" for name in headers.split())
    path = source(
        includes
        + "int32_t f(int32_t x, const uint8_t *b) { uint8_t c[40]; assert(x != INT32_MIN); "
        + "memcpy(c, b, sizeof c); return abs(x) + (memcmp(b, c, x & 31) != 0); }"
    )
    arguments = [Secret("x", "int32"), Public("b", "uint8", 40)]
    function = Function("f", [path], arguments, returns=Output("y", "int32"))
    assert results_of(bench_for(function, platform, compiler), x=-5) == {"y": [5]}


def test_a_conversion_in_place_has_two_sharings(source):
    path = source(
        "void convert(unsigned *x) { for (int i = 0; i < 2; i++) x[i] = (x[i] + x[i + 2]) ^ x[i + 2]; }"
    )

    def described(output):
        x = Secret("x", "uint32", 2, Add(2), output=output)
        return Function("convert", [path], [x], reference=lambda x: x)

    check_traces(bench_for(described(Xor(2))))
    with pytest.raises(MasklabError, match="`reference` gives"):
        check_traces(bench_for(described(True)))
    with pytest.raises(MasklabError, match="argument x: it has 16 bytes, but 24"):
        described(Xor(3))


def test_code_that_polls_the_stm32f4s_generator_gets_fresh_words(c_target):
    body = """
        volatile uint32_t *status = (uint32_t *)0x50060804, *data = status + 1;
        while (!(*status & 1))
            continue;
        *(uint32_t *)output = *data;
    """
    bench = capture.Simulator(c_target(body, platform="CW308_STM32F4"))
    first, second = (bench.run(bytes(16), bytes(16), seed=seed) for seed in (1, 2))
    assert first.output != second.output and first.random_words == 1
    assert len(np.unique(capture.record(bench, n=40, seed=1).read(0, 40).outputs, axis=0)) == 40
    with pytest.raises(MasklabError, match=r"only.*CW308_STM32F4"):
        capture.Simulator(c_target(body)).run(bytes(16), bytes(16))


@pytest.mark.parametrize(
    ("definition", "keyword"),
    [("short rng(void) { return 1; }", "word_generator"), ("int rng(void) { return 1; }", "byte_generator")],
)
def test_a_generator_of_another_kind_is_refused(source, compiler, definition, keyword):
    function = Function("f", [source(f"{definition}\nint f(void) {{ return rng(); }}")], **{keyword: "rng"})
    with pytest.raises(MasklabError, match=f"a `{keyword}` is like"):
        firmware.build(function, compiler=compiler)
