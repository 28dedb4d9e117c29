"""The statistics, the harness and the board. Every clock here is scripted, so nothing depends on timing."""

import os
import re
import shutil
import subprocess
import time
from itertools import pairwise

import numpy as np
import pytest
from faulty_scopes import PLATFORM_OF, bench_on
from helpers import ENTRIES, need
from scipy import stats
from variable_time_code import DELAY, EARLY_EXIT, TAG_CHECK, write

from masklab import dudect
from masklab.core import MasklabError
from masklab.dudect import plots
from masklab.dudect.request import Request
from masklab.dudect.timed import host_build, host_process
from masklab.dudect.timed.statistics import Durations
from masklab.firmware.toolchain import find_zig

HARNESS = """
#include <stdint.h>
static int64_t now;
#ifndef REAL_CLOCK
#define DUDECT_CLOCK() (now / TICK)
#endif
#define DUDECT_IMPLEMENTATION
#include "../src/dudect.h"

void prepare_inputs(dudect_config_t *c, uint8_t *input_data, uint8_t *classes)
{
    randombytes(input_data, c->number_measurements * c->chunk_size);
    for (size_t i = 0; i < c->number_measurements; i++)
        input_data[i * c->chunk_size] = classes[i] = CLASS;
}

uint8_t do_one_computation(uint8_t *data)
{
    static long calls;
    int class = data[0], noise = data[1] + data[2];
    calls++, (void)class, (void)noise, (void)calls;
    now += COST;
    return 0;
}

int main(void)
{
    dudect_config_t config = {.chunk_size = 3, .number_measurements = BATCH};
    dudect_ctx_t ctx;
    dudect_state_t state = DUDECT_NO_LEAKAGE_EVIDENCE_YET;
    dudect_init(&ctx, &config);
    for (long batch = 0; state == DUDECT_NO_LEAKAGE_EVIDENCE_YET && batch != BATCHES; batch++)
        state = dudect_main(&ctx);
    dudect_free(&ctx);
    return (int)state;
}
"""
DEFAULTS = {"TICK": "1", "CLASS": "randombit()", "COST": "1000 + noise", "BATCH": "2000", "BATCHES": "-1"}


@pytest.fixture
def harness(source):
    def make(**macros):
        lines = "".join(f"#define {name} ({value})\n" for name, value in (DEFAULTS | macros).items())
        return source(lines + HARNESS, "harness.c")

    return make


def durations_of(times, classes, cuts=()):
    durations = Durations()
    for start, stop in pairwise([0, *cuts, len(times)]):
        durations.update(2 * times[start:stop] + classes[start:stop])
    return durations


def noisy(seed, count=60_000):
    """Heavy-tailed, as interrupts make them."""
    rng = np.random.default_rng(seed)
    times = 5000 + rng.normal(0, 30, count) + (rng.random(count) < 0.01) * rng.exponential(300_000, count)
    return times.astype(np.int64), rng.integers(0, 2, count)


def judge(times, classes):
    return durations_of(times, classes).judge("plan", "operation", ("a", "b"), 10_000)


def test_every_test_matches_scipy_in_any_batching():
    times, classes = noisy(1)
    times += 2 * classes
    tests = durations_of(times, classes, [1, 1, 777, 30_000]).tests()
    assert len(tests) > 70
    for test in tests:
        kept = times < (test.limit or np.inf)
        parts = [times[kept & (classes == c)].astype(float) for c in (0, 1)]
        parts = [(x - x.mean()) ** 2 for x in parts] if test.name == "second order" else parts
        assert test.t == pytest.approx(stats.ttest_ind(*parts, equal_var=False).statistic, rel=1e-6)
        assert test.measurements == kept.sum()
    limits = np.sort(times)[(len(times) * (1 - 2 ** (-np.arange(1, 101) / 10))).astype(int)]
    assert {test.limit for test in tests} == {None, *limits.tolist()}


def test_a_crop_finds_what_outliers_hide():
    times, classes = noisy(2)
    times += 6 * classes
    run = judge(times, classes)
    assert run.leak and run.test.startswith("fastest") and run.test_measurements < run.measurements
    assert abs(stats.ttest_ind(times[classes == 0], times[classes == 1]).statistic) < 3
    assert run.tau == pytest.approx(run.max_t / run.test_measurements**0.5)
    assert run.needed == pytest.approx((5 / run.tau) ** 2, abs=1)


def test_the_second_order_test_sees_a_wider_class():
    rng = np.random.default_rng(3)
    classes = rng.integers(0, 2, 60_000)
    times = np.rint(5000 + rng.normal(0, 30 + 3 * classes)).astype(np.int64)
    by_name = {test.name: abs(test.t) for test in durations_of(times, classes).tests()}
    assert by_name["second order"] > 10 > 4 > by_name["uncropped"]


def test_chance_alone_always_passes():
    assert {judge(*noisy(seed, 25_000)).leak for seed in range(200)} == {False}


@pytest.mark.parametrize("tick", [1, 26])
def test_one_interruption_does_not_stretch_the_plot(tick):
    rng = np.random.default_rng(5)
    times, classes = tick * (rng.normal(190, 30, 60_000) // tick).astype(np.int64), rng.integers(0, 2, 60_000)
    times[0] = 2_400_000
    run = judge(times, classes)
    edges = plots._edges(run.durations, run.counts)
    assert edges[0] < 130 < 250 < edges[-1] < 600


def test_edge_verdicts():
    times, classes = noisy(4)
    assert judge(times * 0 + 77, classes).leak is False
    assert judge(77 + classes, classes).max_t == 1e6
    assert "a pass needs 10,000" in judge(times[:5000], classes[:5000]).reason
    assert "a pass needs" in judge(times, classes * 0).reason
    assert "too coarse" in judge(times % 3 // 2, classes).reason
    assert "measure for longer" in judge(times + 2 * classes, classes).reason


@pytest.mark.parametrize(
    ("macros", "status", "words"),
    [
        ({}, 0, "Nothing detected in 50,000 measurements"),
        ({"COST": "1000 + noise + 30 * class"}, 1, "Not constant time"),
        ({"BATCH": "11"}, 0, "50,000"),
        ({"TICK": "100000"}, 3, "too coarse"),
        ({"BATCHES": "2"}, 3, "a pass needs"),
        ({"CLASS": "0"}, 3, "a pass needs"),
    ],
    ids=["clean", "leaky", "tiny batches", "coarse clock", "ends early", "one class"],
)
def test_a_harness_gets_a_verdict_within_its_budget(macros, status, words, harness, cli):
    got, out, _ = cli(
        "dudect", harness(**macros), "--on", "host", "-n", "50k", "--seed", 1, "--json", "--plot", "both.png"
    )
    assert got == status and words in out["summary"] and os.path.getsize("both.png")
    assert out["leak"] is {0: False, 1: True, 3: None}[status] and bool(out["findings"]) == (status == 1)
    assert {"test", "test_measurements", "tau", "needed", "max_t"} <= out.keys()


def test_a_harness_with_more_files_and_the_original_header_beside_it(harness, source, cli):
    source("#error not this one", "dudect.h")
    source("int cost(int class);", "cost.h")
    more = source("int cost(int class) { return 1000 + 50 * class; }", "more.c")
    path = harness(COST="cost(class) + noise")
    text = '#include "cost.h"\n' + path.read_text().replace("../src/", "")
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    status, out, _ = cli("dudect", path, more, "--on", "host", "--seconds", 30)
    assert status == 1 and "its own classes" in out
    assert "add --on host" in cli("dudect", path, more)[2]
    assert "its own inputs" in cli("dudect", path, more, "--on", "host", "--plan", "wrong-tag")[2]


def test_each_test_of_a_harness_is_judged_alone(harness):
    path = harness(BATCHES="15", COST="1000 + noise + (calls > 30000) * 40 * class")
    path.write_text(
        path.read_text().replace("int main(", "int once(") + "int main(void) { once(); return once(); }"
    )
    with dudect.Host(path) as host:
        assert [run.leak for run in dudect.check(host, seconds=60, seed=1).runs] == [False, True]


def test_seconds_stop_an_endless_harness_and_its_children(harness, tmp_path):
    sign = f'fprintf(fopen("{tmp_path}/pid", "w"), "%d", getpid()), fflush(0)'
    child = f"(calls == 1 && !fork() ? {sign}, pause() : 9)"
    with dudect.Host(harness(COST=child)) as host:
        assert dudect.check(host, seconds=0.5).runs[0].measurements
    need(os.path.isdir("/proc/self"), "/proc")
    state = f"/proc/{(tmp_path / 'pid').read_text()}/cmdline"
    for _ in range(200):
        if not os.path.exists(state) or not open(state).read():  # noqa: SIM115
            return
        time.sleep(0.05)
    pytest.fail("the child lives on")


@pytest.mark.parametrize(
    ("macros", "message"),
    [
        ({"COST": "calls > 3000 ? *(volatile int *)0 : 9"}, "crashed: segmentation fault"),
        ({"COST": "assert(calls < 50), 9"}, "crashed: abort.*calls < 50"),
        ({"COST": "calls > 3000 ? pause() : 9"}, "seems to hang in a batch"),
        ({"COST": '({ while (calls > 5) puts("spinning"); 9; })'}, "seems to hang.*last printed: s"),
        ({"BATCHES": "pause()"}, "seems to hang outside dudect_main"),
        ({"COST": "calls > 3000 ? exit(0), 0 : 9"}, "middle of a batch"),
        ({"BATCHES": "0"}, "before any measurement"),
        ({"CLASS": "2"}, "neither 0 nor 1"),
        ({"BATCH": "0"}, "number_measurements is 0"),
        ({"COST": 'write(dudect_pipe(), "not a report", 12)'}, "damaged its own reports"),
        ({"COST": "nonsense"}, r"failed to compile harness.c: .*harness.c:\d+.*nonsense"),
    ],
)
def test_a_broken_harness_is_a_failure(macros, message, harness, cli, monkeypatch):
    monkeypatch.setattr(host_process, "HANG_SECONDS", 1.0 if "hang" in message else 60.0)
    status, _, errors = cli("dudect", harness(**macros), "--on", "host", "-n", "50k")
    assert status == 2 and re.search(message, errors), errors


def test_the_reader_of_reports_survives_any_bytes():
    rng = np.random.default_rng(5)
    whole = b"".join(np.array([2, 8 * n, *range(2 * n)], np.uint32).tobytes() for n in range(9))
    for trial in range(300):
        data, listener = bytearray(whole), host_process._Listener(None, 0, "harness")
        data[rng.integers(len(data))] ^= rng.integers(256) * (trial % 2)
        pieces = np.split(np.frombuffer(data, np.uint8), np.sort(rng.integers(0, len(data), 5)))
        try:
            sizes = [len(content) for piece in pieces for _, content in listener._split(piece.tobytes())]
        except MasklabError:
            assert trial % 2
        else:
            assert trial % 2 or sizes == list(range(0, 72, 8))


def alone(path, *command):
    """Builds a harness with no help from masklab but its header."""
    path.write_text(path.read_text().replace("../src/", ""))
    program, flags = path.with_suffix(""), ["-O2", "-Wall", "-Wextra", "-Werror", f"-I{dudect.HEADER.parent}"]
    subprocess.run([*command, *flags, path, "-lm", "-o", program], check=True)
    return program


def test_the_header_alone_agrees_with_scipy(harness):
    need(shutil.which("cc"), "cc")
    logged = '({ int cost = 1000 + noise + 5 * class; fprintf(stderr, "%d %d\\n", cost, class); cost; })'
    program = alone(harness(COST=logged, BATCH="10000", BATCHES="2"), "cc")
    done = subprocess.run([program], capture_output=True, text=True, env={"DUDECT_SEED": "1"})
    warm_up, (times, classes) = (
        batch[10:].T for batch in np.array(done.stderr.split(), int).reshape(2, -1, 2)
    )
    limits = np.sort(warm_up[0])[(len(times) * (1 - 2 ** (-np.arange(1, 101) / 10))).astype(int)]
    pairs = [[times[(times < limit) & (classes == c)] for c in (0, 1)] for limit in [*limits, np.inf]]
    pairs.append([(x - x.mean()) ** 2 for x in pairs[-1]])
    best = max(abs(stats.ttest_ind(*pair, equal_var=False).statistic) for pair in pairs)
    assert done.returncode == 1 and f"9990 measurements: max t {best:.2f} " in done.stdout
    done = subprocess.run(
        [alone(harness(COST="1000 + noise + 20 * class"), "cc")], capture_output=True, timeout=60
    )
    assert done.returncode == 0 and b"Not constant time" in done.stdout


def test_the_aarch64_counter_under_emulation(harness):
    need(shutil.which("qemu-aarch64"), "qemu-aarch64")
    need(shutil.which("aarch64-linux-gnu-gcc"), "aarch64-linux-gnu-gcc")
    slow = "({ for (volatile int i = 0; i < 100000 * class; i++); 0; })"
    program = alone(harness(REAL_CLOCK="1", COST=slow, BATCH="500"), "aarch64-linux-gnu-gcc", "-static")
    assert subprocess.run(["qemu-aarch64", program], capture_output=True, timeout=120).returncode == 0


SCRIPTED = ["-DDUDECT_CLOCK()=({ extern long now; now += 100; })"]


@pytest.fixture
def scripted(monkeypatch, tmp_path):
    """The driver's clock becomes a variable, which the code under test can advance."""
    wrapper = tmp_path / "clock.c"
    wrapper.write_text("__attribute__((weak)) long now;")
    compilers = host_build.host_compilers()
    need("gcc" in compilers, "gcc")
    monkeypatch.setattr(
        host_build,
        "host_compilers",
        lambda: {"gcc": [*compilers["gcc"], *SCRIPTED, "-include", str(wrapper)]},
    )


@pytest.mark.parametrize(
    ("body", "verdicts"),
    [
        (EARLY_EXIT.replace("i++)", "i++, now++)"), [True, True, True]),
        ("now += input[5] & 1;", [True, False, True]),
        ("now += key[15] == 0;", [False, True, False]),
        (TAG_CHECK + "now += !difference; output[0] = random[0];", [False, True, False]),
    ],
    ids=["early exit", "input", "key", "verdict"],
)
def test_each_plan_varies_what_it_says(body, verdicts, source, scripted):
    path = write(source, body)
    with dudect.Host(path) as host:
        runs = dudect.check(host, n="100k", seed=1, fixed="55" * 16).runs
    assert [run.plan for run in runs] == ["fixed-vs-random", "fixed-vs-random-key", "wrong-tag"]
    assert [run.leak for run in runs] == verdicts


def test_wrong_tags_are_first_wrong_where_they_say():
    with dudect.Host("gift-cofb") as host:
        (classes,) = Request(host._image, "wrong-tag", ad_bytes=3, message_bytes=5).classes()
    key, nonce, ad = (classes.set_bits[name][0] for name in ("key", "nonce", "ad"))
    right = host._image.reference.encrypt(key, nonce, ad, bytes(5))[0]
    wrong = classes.set_bits["input"] ^ right
    assert [np.flatnonzero(row).tolist() for row in wrong] == [[20], [5]]
    assert [np.flatnonzero(row)[0] for row in classes.random_bits["input"]] == [20, 5]
    assert not (wrong & classes.random_bits["input"]).any() and classes.operation.decrypt


@pytest.mark.parametrize(
    "entry",
    [
        e
        for e in ENTRIES
        if e.values[0].runs_on_host and e.values[0].cipher in ("gift64", "gift-cofb", "aes256")
    ],
)
def test_the_c_variants_run_on_the_host_with_checked_outputs(entry, scripted):
    with dudect.Host(entry.cipher, variant=entry.variant, cflags="-O1") as host:
        result = dudect.check(host, n=300, decrypt=entry.shares == 2)
    assert result.leak is None and {run.measurements for run in result.runs} == {300}


def test_a_wrong_claim_is_caught_on_the_host(source, cli):
    status, _, errors = cli("dudect", write(source, "output[0] = 1;"), "--on", "host", "--cipher", "aes128")
    assert status == 2 and "does not compute aes128" in errors


@pytest.mark.catalogue
def test_clang_gets_the_level_that_was_asked_for(source):
    need(find_zig(), "ziglang")
    path = write(source, "#if defined(__OPTIMIZE__) == LOW || defined(NDEBUG)\n#error wrong level\n#endif")
    for flags in ("-O0 -DLOW=1", "-O1 -DLOW=0"):
        with dudect.Host(path, compiler="clang", cflags=flags) as host:
            assert dudect.check(host, n=200).runs


@pytest.mark.parametrize("scope", ["Lite", "Nano"])
def test_a_board_catches_the_early_exit_and_passes_its_cure(scope, source, quick_usb):
    with bench_on(scope, write(source, EARLY_EXIT))[0] as bench:
        result = dudect.check(bench, plan="wrong-tag", n=256, seed=1)
        cycles = [bench.run(given["key"], given["input"]).cycles for given in result.findings[0].inputs]
    assert result.leak and result.deciding.max_t > 10 and cycles[0] < cycles[1]
    assert f"simulated {PLATFORM_OF[scope]}" in result.summary
    with bench_on(scope, write(source, TAG_CHECK + "output[0] = difference;"))[0] as bench:
        result = dudect.check(bench, plan="wrong-tag", n=256, seed=1)
    assert result.leak is False and "same number" in result.notes[1]


def test_on_a_board_one_slow_input_in_hundreds_is_enough(source, quick_usb):
    with bench_on("Lite", write(source, f"if (input[0] >> 1 == 9) {DELAY}"))[0] as bench:
        result = dudect.check(bench, plan="fixed-vs-random", n=900, seed=1)
    assert result.leak and result.deciding.max_t < 5
    assert result.findings[0].inputs[1]["input"][:2] in ("12", "13")


def test_a_board_runs_every_plan_of_an_aead_through_faults(quick_usb):
    bench, scope = bench_on("Husky", "gift-cofb")
    scope.rates = {"corrupt reply byte": 0.02}
    with bench:
        result = dudect.check(bench, n=40)
    assert [len(run.durations) for run in result.runs] == [1, 1, 1]
    assert result.leak is None and "made again" in result.notes[-1]


@pytest.mark.parametrize("shares", [2, 3])
def test_the_host_gets_the_fixed_class_in_any_number_of_shares(source, shares):
    """The code gives up unless it meets one value twice, as it would not if a share were left out."""
    body = f"""
        static uint64_t last, calls, repeats;
        uint64_t value = 0;
        for (int i = 0; i < 8 * {shares}; i++)
            value ^= (uint64_t)input[i] << (8 * (i % 8));
        repeats += value == last;
        last = value;
        if (++calls == 200 && repeats < 5)
            __builtin_trap();
    """
    with dudect.Host(write(source, body), shares=shares, input_bytes=8, key_bytes=0) as host:
        assert dudect.check(host, n=300).runs[0].measurements == 300
