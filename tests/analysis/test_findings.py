"""Findings that can be acted on: their causes, their own lines, and a baseline of known ones."""

import json
from pathlib import Path

import pytest

from masklab import analysis, capture, firmware

SIZES = {"shares": 2, "input_bytes": 16, "key_bytes": 0, "output_bytes": 16}
OPTIONS = ("--shares", 2, "--key-bytes", 0, "--model", "overwrite", "-n", 600, "--seed", 1)
HEAD = ".syntax unified\n.thumb\n"
ENTRY = ".global masklab_target\nmasklab_target:\n"
MACRO = ".macro both at\nldr r12, [r1, #\\at]\nldr r12, [r1, #16 + \\at]\n.endm\n"


def findings_of(path, model, **options):
    bench = capture.Simulator(firmware.build(path, **SIZES, **options), model=model)
    return analysis.tvla(capture.campaign(bench, n=600, seed=1)).findings


def lines_of(places):
    return [line for _, line in places]


def test_a_cause_has_the_effect_and_both_instructions(source):
    path = source(f"{HEAD}{ENTRY}ldr r9, [r1]\nnop\nldr r9, [r1, #16]\nbx lr\n", "a.S")
    (finding,) = findings_of(path, "overwrite")
    (cause,) = finding.causes
    assert (cause.effect, cause.instruction.line, cause.previous.line) == ("overwrite", 7, 5)
    assert cause.instruction.text == "ldr.w r9, [r1, #0x10]"
    assert (cause.instruction.function, cause.previous.source) == ("masklab_target", "ldr r9, [r1]")
    assert json.loads(json.dumps(finding.to_dict()))["causes"][0]["previous"]["line"] == 5


@pytest.mark.parametrize("name", ["a.S", "a.s"])
def test_a_fault_in_an_assemblers_macro_is_one_finding(source, compiler, name):
    path = source(f"{HEAD}{MACRO}{ENTRY}both 0\nnop\nboth 4\nbx lr\n", name)
    (finding,) = findings_of(path, "overwrite", compiler=compiler)
    assert (finding.file, finding.line, lines_of(finding.call_sites)) == (str(path), 5, [9, 11])
    assert {cause.previous.line for cause in finding.causes} == {4}


@pytest.mark.parametrize(
    "definition",
    [
        "static inline __attribute__((always_inline)) void JOIN(W *y, const W *x) { *y = x[0] ^ x[4]; }",
        "#define JOIN(y, x) (*(y) = (x)[0] ^ (x)[4])",
    ],
    ids=["inlined", "macro"],
)
def test_a_fault_in_inlined_c_is_one_finding(source, compiler, definition):
    path = source(f"""
        typedef volatile unsigned W;
        {definition}
        void masklab_target(W *output, const W *input)
        {{
            JOIN(output, input);
            JOIN(output + 1, input + 1);
        }}
    """)
    (finding,) = findings_of(path, "value", compiler=compiler)
    assert (finding.line, lines_of(finding.call_sites)) == (2, [5, 6])


@pytest.fixture
def against_baseline(cli, source):
    """Tests code against the baseline of other code. Both are the lines of a masklab_target."""

    def check(before, after, *more):
        source(f"{HEAD}{MACRO}{ENTRY}{before}\nbx lr\n", "a.S")
        status, result, _ = cli("tvla", "a.S", *OPTIONS, "--json")
        assert status == 1
        Path("known.json").write_text(json.dumps(result))
        source(f"{HEAD}{MACRO}{ENTRY}{after}\nbx lr\n", "a.S")
        return cli("tvla", "a.S", *OPTIONS, "--baseline", "known.json", *more)

    return check


LEAK = "ldr r4, [r1]\nldr r4, [r1, #16]"
OTHER_LEAK = "ldr r5, [r1, #4]\nldr r5, [r1, #20]"


def test_a_known_finding_may_move(against_baseline):
    status, result, _ = against_baseline(LEAK, f"nop\n\nnop\n{LEAK}", "--json")
    assert (status, result["findings"], [each["line"] for each in result["known"]]) == (0, [], [13])
    assert "the code leaks" in result["summary"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (LEAK, f"{LEAK}\n{OTHER_LEAK}"),
        (LEAK, f"{LEAK}\nmovs r4, #0\n{LEAK}"),
        (LEAK, "ldm r1, {r4, r5}\nldr r4, [r1, #16]"),
        ("both 0", "both 0\nboth 4"),
    ],
    ids=["another line", "the same lines again", "another earlier instruction", "another use of a macro"],
)
def test_a_new_finding_sets_the_status(against_baseline, before, after):
    assert against_baseline(before, after)[0] == 1


def test_known_findings_are_listed_apart_and_carry_over(against_baseline, cli):
    status, result, _ = against_baseline(LEAK, f"{LEAK}\n{OTHER_LEAK}", "--json")
    assert (status, len(result["findings"]), len(result["known"])) == (1, 1, 1)
    Path("both.json").write_text(json.dumps(result))
    status, out, _ = cli("tvla", "a.S", *OPTIONS, "--baseline", "both.json")
    assert status == 0 and "Known from the baseline" in out


def test_a_known_finding_does_not_stop_the_follow_ups(against_baseline):
    """The new leak is of a byte whose Hamming weight is the mean, 4, under the one fixed input."""
    blind = "ldrb r5, [r1, #4]\nldrb r5, [r1, #20]"
    fixed = ("--plan", "fixed-vs-random", "--fixed", "00000000" + "0f" * 12)
    status, result, _ = against_baseline(LEAK, f"{LEAK}\n{blind}", *fixed, "--json")
    assert (status, [each["line"] for each in result["findings"]]) == (1, [12])


@pytest.mark.parametrize(
    "content",
    ["", "[]", "{}", '{"findings": [{}]}', '{"findings": [{"causes": [1]}]}', "[" * 100_000],
    ids=range(6),
)
def test_a_file_that_is_no_baseline_is_refused(cli, content):
    Path("known.json").write_text(content)
    status, _, errors = cli("tvla", "gift64", "--baseline", "known.json")
    assert status == 2 and "known.json" in errors


def test_the_baseline_of_another_test_is_refused(against_baseline):
    status, _, errors = against_baseline(LEAK, LEAK, "--order", 2)
    assert status == 2 and "its order is 1, not 2" in errors
