"""Described functions on the command line: each command, each mistake, and the draft."""

import re
from pathlib import Path

import numpy as np
import pytest
from described import compiled
from faulty_scopes import UNFITTED
from helpers import ROOT

from masklab.core import open_traces

PRODUCT = ROOT / "examples/gadgets/mul_public.py"
ISW = ROOT / "examples/gadgets/isw3.py"
COPY = """
    #include <stdint.h>
    void copy(uint32_t *to, const uint32_t from[2 * 4], int count)
    {
        for (int i = 0; i < count; i++)
            ((volatile uint32_t *)to)[i] = from[i];
    }
"""
TO, FROM = 'Output("to", "uint32", 4, Xor(2))', 'Secret("x", "uint32", 4, Xor(2))'


@pytest.fixture
def describe(source):
    """Writes copy.c, and copy.py with those arguments of `Function`."""

    def write(arguments=f"{TO}, {FROM}, 8", symbol="copy", file="copy.c", more=""):
        source(COPY, "copy.c")
        function = f"Function({symbol!r}, [{file!r}], [{arguments}], {more})"
        return source(f"from masklab.firmware import *\nTARGET = {function}", "copy.py")

    return write


def test_run_takes_arguments_and_prints_results(cli):
    status, result, _ = cli("run", PRODUCT, "--arg", "s=1,2,3,4,5,6,7,-1", "--arg", "b=2", "--json")
    assert (status, result["results"]) == (0, {"c": [2, 4, 6, 8, 10, 12, 14, 3327]})
    status, out, _ = cli("run", ISW, "--arg", "a=0xff00ff", "--arg", "b=0xffff")
    assert status == 0 and "out c=0x000000ff" in out and "3 random words" in out


def test_capture_keeps_each_argument_and_stored_traces_are_tested(cli):
    assert cli("capture", PRODUCT, "-n", 50, "--arg", "b=7", "--out", "set")[0] == 0
    columns = next(iter(open_traces("set").batches())).arguments
    assert (columns["b"] == 7).all() and len(np.unique(columns["s"])) > 100
    assert np.array_equal(columns["c"], columns["s"] * 7 % 3329)
    options = ("-DFLAWED", "--plan", "fixed-vs-random", "--noise", 0)
    assert cli("capture", PRODUCT, *options, "-n", "4k", "--out", "classes", "--seed", 1)[0] == 0
    status, result, _ = cli("tvla", "classes", "--json")
    assert status == 1 and result["findings"][0]["causes"][0]["function"] == "mul_public"


def test_vary_picks_the_secret_in_which_the_classes_differ(cli, source):
    source("int f(int a, int b) { return a + 1; }", "f.c")
    arguments = '[Secret("a", "int32"), Secret("b", "int32", sharing=Xor(1))]'
    source(f"from masklab.firmware import *\nTARGET = Function('f', ['f.c'], {arguments})", "f.py")
    assert cli("tvla", "f.py", "-n", "1k", "--vary", "a")[0] == 1
    assert (
        cli("tvla", "f.py", "-n", "1k", "--vary", "b")[0] == 3
    )  # nothing touches it, so the control is silent
    status, _, errors = cli("tvla", "f.py", "--vary", "c")
    assert status == 2 and "a, b" in errors


def test_snr_is_of_the_first_secret_by_default(cli, describe):
    describe('Output("to", "uint32", 1), Secret("x", "uint32", 8), 1')
    status, result, _ = cli("snr", "copy.py", "-n", "5k", "--seed", 1, "--json")
    assert (status, result["intermediate"]) == (1, "x")
    peaks = [peak["snr"] for peak in result["peaks"]]
    assert min(peaks[:4]) > max(peaks[4:])


def test_build_and_list(cli):
    assert cli("build", ISW, "--out", "built")[0] == 0
    assert Path("built/firmware.hex").exists()
    status, _, errors = cli("run", "built/firmware.elf")
    assert status == 2 and ".py file" in errors
    status, listed, _ = cli("list", PRODUCT, "--json")
    assert [(each["name"], each["bytes"]) for each in listed["arguments"]] == [
        ("c", 32),
        ("s", 32),
        ("b", 16),
    ]


@pytest.mark.parametrize(("flags", "expected"), [((), 0), (("-DFLAWED",), 1)])
def test_assess(cli, flags, expected):
    status, result, _ = cli(
        "assess", PRODUCT, *flags, "-n", "2k", "--arg", "b=17", "--out", "r.html", "--json"
    )
    assert status == expected, result["summary"]
    assert "--arg b=17" in Path("r.html").read_text("utf-8")


def test_a_description_runs_on_a_board(cli, plug_in):
    plug_in()
    status, result, _ = cli("run", ISW, "--on", "usb", "--arg", "a=12", "--arg", "b=10", "--json")
    assert (status, result["results"]) == (0, {"c": [8]})


@pytest.mark.parametrize("command", ["run", "tvla", "verify"])
@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"symbol": "kopy"}, "no source file defines kopy"),
        ({"file": "kopy.c"}, r"kopy\.c does not exist"),
        ({"arguments": f"{TO}, {FROM}"}, r"passes 2 arguments.*void copy\("),
        ({"arguments": f'{TO}, Secret("x", "uint32"), 8'}, "the argument x has no count"),
        ({"arguments": f'{TO}, Secret("x", "uint8", 2), 8'}, "the argument x has 2 bytes and needs 4"),
        ({"arguments": f'{TO}, Secret("x", "uint32", 3, Xor(2)), 8'}, "reads past the end of the argument x"),
        ({"arguments": f'Output("to", "uint32", 3, Xor(2)), {FROM}, 8'}, "past the end of the argument to"),
        ({"more": "reference=lambda x: x + 1"}, r"\bto\b.*reference|reference.*\bto\b"),
        ({"more": 'word_generator="rng"'}, "no file defines or calls the generator rng"),
    ],
)
def test_a_mistake_in_a_description_is_named(cli, describe, command, description, message):
    status, _, errors = cli(command, describe(**description))
    assert status == 2 and re.search(message, errors), errors


@pytest.mark.parametrize(
    ("built_for", "platform", "message"),
    [
        ("rv32", "CWLITEARM", "RISC-V"),
        ("CWLITEARM", "rv32", "ARM"),
        ("CWLITEARM", "CWNANO", "Cortex-M3 or M4"),
        ("CWLITEARM", "cortex-m3", "Cortex-M4"),
        ("rv32", "CW308_NEORV32", "compressed"),
    ],
)
def test_an_object_for_another_processor_is_named(cli, describe, tmp_path, built_for, platform, message):
    path = describe(file="copy.o")
    compiled(tmp_path / "copy.c", built_for)
    status, _, errors = cli("tvla", path, "--platform", platform)
    assert status == 2 and "copy.o" in errors and message in errors


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--arg s=1,2", "s has 2 numbers, but needs 8"),
        ("--arg b=3329", "b must be below 3,329"),
        ("--arg z=1", "s, b"),
        ("--arg s", "NAME=VALUES"),
        ("--key 00", "--arg"),
        ("--shares 2", "its own shares"),
        ("--platform aarch64", "Cortex-M or an RV32"),
    ],
)
def test_a_wrong_option_is_named(cli, options, message):
    status, _, errors = cli("run", PRODUCT, *options.split())
    assert status == 2 and message in errors, errors


def test_a_draft_runs_once_it_is_filled_in(cli, source, compiler):
    source(COPY, "copy.c")
    status, draft, _ = cli("describe", "copy.c", "--function", "copy", "--compiler", compiler)
    assert status == 0 and "of 8 elements in all" in draft
    source(draft, "copy.py")
    status, _, errors = cli("run", "copy.py")
    assert status == 2 and "still a draft" in errors
    source(draft.replace("..., ...", "4, Xor(2)").replace("...,", "8,"), "copy.py")
    status, result, _ = cli("run", "copy.py", "--arg", "from=5", "--json")
    assert (status, result["results"]) == (0, {"to": [5] * 4})


def test_a_draft_of_an_object_has_what_its_debug_information_gives(cli, source):
    text = "short rng32(void); unsigned char f(const signed short *s) { return *s + rng32(); }"
    with_types = cli("describe", compiled(source(text), flags=["-g"]), "--function", "f")[1]
    assert 'Secret("s", "int16"' in with_types and 'Output("returned", "uint8")' in with_types
    assert "may be random generators: rng32" in with_types
    assert "no debug information" in cli("describe", compiled(source(text)), "--function", "f")[1]
    status, _, errors = cli("describe", source(text), "--function", "g")
    assert status == 2 and "no file defines g" in errors


def test_a_description_imports_the_files_beside_it(cli, describe, source, tmp_path):
    path = describe(more="reference=__import__('expected').result")
    for folder, result, status in (("one", "x", 0), ("other", "x + 1", 2)):
        (tmp_path / folder).mkdir()
        for file in (path, path.with_suffix(".c")):
            source(file.read_text(), f"{folder}/{file.name}")
        source(f"def result(x):\n    return {result}", f"{folder}/expected.py")
        assert cli("run", f"{folder}/copy.py")[0] == status


@pytest.mark.catalogue
def test_a_board_draws_fresh_words_for_each_call(cli, plug_in, source):
    """Some calls reach words of the pool that no earlier one has."""
    plug_in()
    source("unsigned rng32(void); void f(unsigned *y, int n) { while (n-- >= 0) *y = rng32(); }", "f.c")
    arguments = '[Output("y", "uint32"), Public("n", "int32", below=30)], word_generator="rng32"'
    source(f"from masklab.firmware import *\nTARGET = Function('f', 'f.c', {arguments})", "f.py")
    for flags, different in (((), 60), (("--masks-off",), 1), ((), 60)):
        out = f"set{len(list(Path().iterdir()))}"
        assert cli("capture", "f.py", "--on", "usb", "-n", 60, *flags, "--out", out)[0] == 0
        assert len(np.unique(open_traces(out).read(0, 60).arguments["y"])) == different


@pytest.mark.catalogue
@pytest.mark.parametrize(("flags", "expected"), [((), 0), (("-DFLAWED",), 1)])
def test_a_description_is_tested_on_a_board(cli, plug_in, flags, expected):
    plug_in(model=UNFITTED)
    status, result, _ = cli("tvla", PRODUCT, *flags, "--on", "usb", "-n", 600, "--seed", 1, "--json")
    assert status == expected, result["summary"]


def test_a_call_that_empties_a_boards_pool_is_refused(cli, plug_in, source):
    plug_in()
    source("unsigned rng32(void); void f(void) { for (int i = 0; i < 2049; i++) rng32(); }", "f.c")
    source("from masklab.firmware import *\nTARGET = Function('f', 'f.c', word_generator='rng32')", "f.py")
    assert cli("run", "f.py", "--json")[1]["random_words"] == 2049
    status, _, errors = cli("run", "f.py", "--on", "usb")
    assert status == 2 and "more random words" in errors


def test_code_that_masks_itself_is_assessed_with_a_control_and_a_proof(cli, source):
    text = """
        unsigned rng(void);
        __attribute__((noinline)) void flip(volatile unsigned *share) { *share = ~*share; }
        void f(unsigned *y, unsigned x) { unsigned mask = rng(); *y = x ^ mask; flip(y); *y ^= mask; }
    """
    source(text, "f.c")
    arguments = '[Output("y", "uint32"), Secret("x", "uint32")], word_generator="rng"'
    source(f"from masklab.firmware import *\nTARGET = Function('f', 'f.c', {arguments})", "f.py")
    options = ("--window", "function:flip", "--model", "value", "-n", "1k", "--seed", 1)
    status, result, _ = cli("assess", "f.py", *options, "--out", "r.html", "--json")
    assert (status, result["control"]["leak"], result["verify"]["verdict"]) == (0, True, "proved")
