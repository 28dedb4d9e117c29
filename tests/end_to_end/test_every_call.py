"""A pass covers every call and every path. Each flaw here has a sound twin, which must pass."""

import pytest
from helpers import slow_unless, verify
from variable_time_code import DELAY

from masklab import analysis, capture, dudect, firmware
from masklab.core import MasklabError, open_traces, save_traces

SIZES = {"shares": 2, "key_bytes": 4, "input_bytes": 4, "output_bytes": 4}
NAMES = """#define K(share) ((const volatile uint32_t *)key)[share]
#define X(share) ((const volatile uint32_t *)input)[share]
#define R(word) ((const volatile uint32_t *)random)[word]
#define KEEP(value) __extension__({ uint32_t kept = (value); MASKLAB_KEEP(kept); kept; })
static volatile uint32_t sink, calls, stored, ready, table[16];"""
PUBLIC_INPUT = "uint32_t p = X(0) ^ X(1); MASKLAB_PUBLIC(p);"
UNMASK, REMASK = "sink = K(0) ^ K(1);", "sink = KEEP(K(0) ^ R(0)) ^ K(1);"

#: The code with a gap, what fills it in the flaw and in the twin, the model, and the variable to blame.
POWER = {
    "a mask that is kept": (
        "if ({}) {{ stored = R(0); ready = 1; }} sink = KEEP(K(0) ^ stored) ^ K(1);",
        ("!ready", "!ready | 1"),
        "value",
        "stored",
    ),
    "every seventh call": (
        "sink = K(0); if (++calls % 7 == 0) {{ {} }}",
        (UNMASK, REMASK),
        "value",
        "calls",
    ),
    "after a million calls": (
        "sink = K(0); if (++calls > 1000000) {{ {} }}",
        (UNMASK, None),
        "value",
        "calls",
    ),
    "a queued secret": (
        "MASKLAB_BEGIN; sink = K(0); sink = table[1]; MASKLAB_END; table[1] = table[0]; table[0] = {};",
        ("K(0) ^ K(1)", "calls++"),
        "value",
        "table",
    ),
    "a leftover that is wiped": (
        "MASKLAB_BEGIN; stored = 0; sink = K(0); MASKLAB_END; stored = {};",
        ("K(0) ^ K(1)", "K(1)"),
        "pipeline",
        "stored",
    ),
    "one public value": (
        f"{PUBLIC_INPUT} MASKLAB_BEGIN; sink = K(0); if (p == 0x1badcafe) {{{{ {{}} }}}}",
        (UNMASK, REMASK),
        "value",
        "",
    ),
    "a public switch for the mask": (
        f"{PUBLIC_INPUT} MASKLAB_BEGIN; sink = KEEP(K(0) ^ KEEP(R(0) & KEEP({{}}))) ^ K(1);",
        ("-(uint32_t)(p != 77777)", "~0u"),
        "value",
        "",
    ),
    "one bit, on one public value": (
        f"{PUBLIC_INPUT} MASKLAB_BEGIN; sink = KEEP(K(0) ^ KEEP(R(0) & KEEP({{}}))) ^ K(1);",
        ("~(uint32_t)(p == 77777)", "~0u"),
        "value",
        "",
    ),
    "a flag that a rare key sets for the next call": (
        f"MASKLAB_BEGIN; sink = K(0); sink = ready; MASKLAB_END; if ({{}}) {{{{ ready = 1; {DELAY} }}}}",
        ("(K(0) ^ K(1)) == 0xdeadbeef", "calls++ == 3"),
        "value",
        "ready",
    ),
    "a mask that is published": (
        "MASKLAB_BEGIN; sink = K(0); MASKLAB_END; uint32_t m = {}; MASKLAB_PUBLIC(m); sink = m;",
        ("K(1)", "X(0) ^ X(1)"),
        "value",
        "",
    ),
}


@pytest.fixture
def masked(c_target):
    return lambda body, **options: c_target(body, NAMES, compiler="clang", **SIZES, **options)


def tvla(bench):
    return analysis.tvla(capture.campaign(bench, n=2000, seed=1, plan="fixed-vs-random-key"), jobs=1)


def timing(image):
    return dudect.check(capture.Simulator(image), seed=1)


@pytest.mark.parametrize("name", POWER)
def test_verify_passes_only_the_twin(name, masked):
    code, (flaw, twin), model, variable = POWER[name]
    result = verify(masked(code.format(flaw)), model)
    assert result.leak or (result.leak is None and variable in result.summary)
    assert verify(masked(code.format(twin or REMASK)), model).leak is False


@pytest.mark.parametrize("name", [slow_unless(name != "after a million calls", name) for name in POWER])
def test_tvla_passes_only_the_twin(name, masked):
    """No capture gets as far as a million calls, so there even sound code is inconclusive."""
    code, (flaw, twin), model, variable = POWER[name]
    result = tvla(capture.Simulator(masked(code.format(flaw)), model=model))
    assert result.leak or (result.leak is None and variable in result.summary)
    sound = tvla(capture.Simulator(masked(code.format(twin or REMASK)), model=model))
    assert sound.leak is (False if twin else None)


@pytest.mark.parametrize(
    "body",
    [
        "calls++; sink = K(0) ^ calls;",
        "if (!ready) { for (int i = 0; i < 16; i++) table[i] = i * i; ready = 1; } sink = K(0) ^ table[5];",
    ],
    ids=["a counter that decides nothing", "a table that is built once"],
)
def test_harmless_state_passes_every_check(body, masked):
    image = masked(body)
    assert verify(image, "value").leak is timing(image).leak is False
    assert tvla(capture.Simulator(image, model="value")).leak is False


@pytest.mark.parametrize(("published", "leak"), [("R(0)", None), ("R(1)", False)])
def test_tvla_doubts_a_random_word_that_is_published_only_if_it_is_a_mask(published, leak, masked):
    image = masked(f"uint32_t m = {published}; MASKLAB_PUBLIC(m); MASKLAB_BEGIN; {REMASK}")
    assert tvla(capture.Simulator(image, model="value")).leak is leak


def test_a_mask_from_the_call_before_is_missing_in_the_first(masked):
    assert verify(masked("sink = KEEP(K(0) ^ stored) ^ K(1); stored = R(0);"), "value").leak


def test_a_stored_set_says_what_it_lacks(masked, tmp_path):
    code, fillings, model, _ = POWER["one public value"]
    bench = capture.Simulator(masked(code.format(fillings[0])), model=model)
    stored = save_traces(capture.record(bench, plan="fixed-vs-random-key", n=1000, seed=1), tmp_path / "set")
    result = analysis.tvla(open_traces(stored.path))
    assert result.leak is None and "no trace shows" in result.summary


SLOW_KEY, SLOW_ANYWAY = f"if (K(0) & 4) {DELAY}", DELAY
TIMING = {
    "every fifth call": ("if (++calls % 5 == 0) {{ {} }}", SLOW_KEY, SLOW_ANYWAY),
    "a public index into a table": (
        "static const volatile uint8_t modes[1024] = {{[777] = 1}};"
        f"{PUBLIC_INPUT} MASKLAB_BEGIN; if (modes[p & 1023]) {{{{ {{}} }}}}",
        SLOW_KEY,
        SLOW_ANYWAY,
    ),
    "a count that is set before the window": (
        f"{PUBLIC_INPUT} volatile int n = 0; if ({{}} * 77777u == 0x13572468) n = 3;"
        "MASKLAB_BEGIN; for (int i = 0; i < n; i++) sink = 1;",
        "K(0)",
        "p",
    ),
    "a count that is set for the next call": (
        f"{PUBLIC_INPUT} MASKLAB_BEGIN; for (uint32_t i = 0; i < stored; i++) sink = 1; MASKLAB_END;"
        f"if ({{}} == 0x13572468) {{{{ {DELAY} stored = 2; }}}}",
        "K(1)",
        "p",
    ),
    "a public condition that clears a secret": (
        f"{PUBLIC_INPUT} uint32_t n = K(0); MASKLAB_BEGIN; sink = n; n = KEEP(p & 3 ? {{}} : n);"
        "if (KEEP(p) & 3) for (n &= 3; n < 4; n++) sink = 1;",
        "R(0)",
        "0",
    ),
    "a window that may not open": (
        f"{PUBLIC_INPUT} if ({{}} == 0x13572468) return; MASKLAB_BEGIN; sink = 1;",
        "K(1)",
        "p",
    ),
}


@pytest.mark.parametrize("platform", ["CWLITEARM", "CW308_FE310", "aarch64"])
@pytest.mark.parametrize("name", TIMING)
def test_dudect_finds_the_flaw_and_passes_the_twin(name, platform, masked):
    code, flaw, twin = TIMING[name]
    result = timing(masked(code.format(flaw), platform=platform))
    assert result.leak and len(set(result.findings[0].observed)) == 2
    assert timing(masked(code.format(twin), platform=platform)).leak is False


@pytest.mark.catalogue
def test_a_slow_call_that_is_too_late_to_reach_names_its_counter(masked):
    result = timing(masked(f"if (++calls == 50000000) {{ {SLOW_KEY} }}"))
    assert result.leak is None and "`calls`" in result.summary


def test_a_pass_says_what_lies_outside_the_window(masked):
    result = timing(masked(f"MASKLAB_BEGIN; sink = K(0); MASKLAB_END;\n{SLOW_KEY}"))
    assert result.leak is False and "public" not in result.summary
    assert "in the window only" in result.summary and "target.c:9" in result.summary


def test_a_limit_keeps_the_findings_so_far(c_target):
    endless = "for (uint32_t i = 0; i < 1100000; i++) sink = table[key[i & 15] & 15];"
    result = timing(c_target(f"for (int n = key[0] & 3; n; n--) sink = n; {endless}", NAMES))
    assert result.leak and {finding.kind for finding in result.findings} >= {"branch", "address"}


def test_a_call_that_is_too_long_to_verify_may_still_be_refuted(masked):
    loop = "for (int i = 0; i < 200000; i++) sink = K(0);"
    assert verify(masked(f"{UNMASK} {loop}"), "value").leak
    with pytest.raises(MasklabError, match="too many to follow"):
        verify(masked(f"{REMASK} {loop}"), "value")


def test_samples_map_to_the_call_that_was_recorded(masked):
    lazy = "if (!ready) { for (int i = 0; i < 16; i++) table[i] = i; ready = 1; }"
    result = tvla(capture.Simulator(masked(f"{lazy}\n{UNMASK}"), model="value"))
    assert {finding.line for finding in result.findings} == {9}


def test_code_that_masks_for_itself_is_not_called_unmasked(asm_target):
    masking = "ldr r4, [r2]; ldr r5, [r3]; eors r4, r5; movs r6, #0; MASKLAB_BEGIN; mov r6, r4; mov r6, r5"
    summaries = [verify(asm_target(code), "overwrite").summary for code in (masking, "ldr r4, [r2]")]
    assert [(text.startswith("Counterexample"), "not masked" in text) for text in summaries] == [
        (True, False),
        (True, True),
    ]


def test_follow_ups_of_a_decryption_include_rejected_tags():
    bench = capture.Simulator(firmware.build("gift-cofb"))
    source = capture.record(bench, plan="fixed-vs-random", decrypt=True, n=100, seed=1, window="rounds:1")
    released = {
        "wrong tags" in one.meta["notes"][0]: one.read(0, 4).outputs.any() for one in source.follow_ups()
    }
    assert released == {False: True, True: False}


def blind_word(masked, bench_for, mask):
    """It unmasks a word with half of its bits set under the fixed input, unless `mask` hides it."""
    bench = bench_for(masked(f"sink = KEEP(X(0) ^ KEEP({mask})) ^ X(1);"))
    sources = capture.campaign(bench, n=200, seed=1, plan="fixed-vs-random", fixed="0ff00ff0")
    return analysis.tvla(sources, jobs=1)


def on_a_board(image):
    return capture.ChipWhisperer(image, scope=capture.SimulatedScope(simulator(image), name="Lite"))


def simulator(image):
    return capture.Simulator(image, model="value", noise=0)


@pytest.mark.parametrize("bench_for", [simulator, slow_unless(False, on_a_board)])
def test_a_fixed_input_of_average_weight_hides_nothing(bench_for, masked):
    result = blind_word(masked, bench_for, "0u")
    assert result.leak and "follow-up" in " ".join(result.notes)
    assert blind_word(masked, bench_for, "R(0)").leak is False


@pytest.mark.parametrize(("filling", "outcome", "status"), [(0, "inconclusive", 3), (1, "passed", 0)])
def test_assess_verifies_masked_code(filling, outcome, status, masked, cli, tmp_path):
    code, fillings, model, _ = POWER["a mask that is kept"]
    masked(code.format(fillings[filling]))
    sizes = [word for name, size in SIZES.items() for word in (f"--{name.replace('_', '-')}", size)]
    got, out, _ = cli("assess", "target.c", *sizes, "--model", model, "-n", 1000, "--out", "a.html", "--json")
    assert (got, [one["outcome"] for one in out["checks"] if one["section"] == "verify"]) == (
        status,
        [outcome],
    )
    assert out["verify"]["summary"][:20] in (tmp_path / "a.html").read_text()
