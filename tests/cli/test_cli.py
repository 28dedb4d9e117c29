"""The commands: their output, their exit status, and bad input."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import KNOWN_ANSWERS

from masklab import firmware

_, KEY, PLAIN, SEALED = KNOWN_ANSWERS[4]
CALL = ("--key", KEY, "--input", PLAIN)
SIGNATURE = """#include <stdint.h>
void masklab_target(uint8_t *o, const uint8_t *i, const uint8_t *k, const uint8_t *r)
"""


def refused(result, *words):
    status, out, err = result
    assert status == 2 and err.startswith("error: ") and err.count("\n") == 1, err
    assert "internal error" not in err and (not out or list(out) == ["error"])
    assert all(word in err for word in words), err


def test_list(cli):
    status, out, _ = cli("list")
    assert status == 0 and all(word in out for word in ("gift-cofb", "masked-c", "CWLITEARM", "pipeline"))
    assert len(cli("list", "--json")[1]["entries"]) == len(firmware.CATALOGUE)


def test_run(cli):
    spaced = " ".join(KEY[i : i + 2].upper() for i in range(0, 32, 2))
    status, out, _ = cli("run", "AES-128", "--key", spaced, "--input", f"0x{PLAIN}", "--json")
    assert (status, out["output"]) == (0, SEALED) and 2000 < out["cycles"] < 2300
    assert (
        cli("run", "aes128", "--variant", "masked-c", "--key", KEY, "--input", SEALED, "--decrypt")[
            1
        ].split()[0]
        == PLAIN
    )


def test_run_an_aead_and_reject_a_tag(cli):
    key, tag = bytes(range(16)).hex(), "ae5dcdd1285d5177fe251deb99d727dc"
    common = ("run", "gift-cofb", "--key", key, "--nonce", key, "--ad", "00", "--json")
    assert cli(*common)[1]["output"] == tag
    status, out, _ = cli(*common, "--decrypt", "--input", tag)
    assert (status, out["output"]) == (0, "")
    status, out, _ = cli(*common, "--decrypt", "--input", tag[::-1])
    assert (status, out["output"]) == (1, None)


def test_build(cli):
    status, out, _ = cli(
        "build", "gift128", "--variant", "masked-c", "--window", "all", "--out", "a/b", "--json"
    )
    assert status == 0 and Path(out["elf"]).read_bytes()[:4] == b"\x7fELF" and out["window"] == "all"
    assert Path(out["hex"]).read_text().startswith(":020000040800F2\n")
    start, end = cli("build", "aes128", "--window", "rounds:2-3", "--out", "c", "--json")[1]["window_cycles"]
    assert (
        start == cli("build", "aes128", "--window", "rounds:1", "--out", "d", "--json")[1]["window_cycles"][1]
    )
    assert end - start == cli("run", "aes128", *CALL, "--window", "rounds:2-3", "--json")[1]["cycles"]


def test_capture_then_test_and_attack(cli):
    status, out, _ = cli(
        "capture",
        "gift64",
        "--out",
        "gift64",
        "-n",
        "2_500",
        "--plan",
        "fixed-vs-random",
        "--key",
        KEY,
        "--plot",
        "c.png",
        "--json",
    )
    assert (status, out["traces"]) == (0, 2500)
    refused(cli("tvla", "gift64"), "both a cipher and a trace set")
    status, out, _ = cli("tvla", "./gift64", "-n", "1e3", "--plot", "t.png", "--json")
    assert (status, out["leak"], out["traces"]) == (1, True, 1000)
    assert {"max_t", "max_sample", "threshold", "samples"} < set(out)
    assert {"address", "instruction", "file", "line", "effects", "t"} < set(out["findings"][0])
    status, out, _ = cli("cpa", "./gift64", "--plot", "k.pdf", "--json")
    assert (status, out["key"], out["confirmed"]) == (0, KEY, True)
    assert all(Path(name).stat().st_size > 5000 for name in ("c.png", "t.png", "k.pdf"))
    assert cli("tvla", "gift64/traces.npy", "--groups", "gift64/groups.npy")[0] == 1
    loose = ("gift64/traces.npy", "--inputs", "gift64/inputs.npy", "--outputs", "gift64/outputs.npy")
    assert KEY in cli("cpa", *loose, "--groups", "gift64/groups.npy", "--cipher", "gift64")[1]


def test_exit_statuses_of_checks(cli):
    masked = ("gift64", "--variant", "masked-c", "--model", "value", "--seed", 1)
    status, out, _ = cli("tvla", *masked, "-n", "2k")
    assert (
        status == 0
        and "nothing detected in 2,000 simulated traces under model value" in out
        and "secure" not in out
    )
    status, out, _ = cli("tvla", *masked, "-n", "2k", "--masks-off")
    assert status == 1 and "gift" in out and "the value itself" in out
    status, out, _ = cli("tvla", *masked, "-n", "20", "--json")
    assert (status, out["leak"]) == (3, None)
    status, out, _ = cli("cpa", *masked, "-n", "500", "--json")
    assert (status, out["confirmed"]) == (3, False)
    assert (
        len(cli("tvla", *masked, "-n", "500", "--fixed", "00" * 8, "--fixed", "ff" * 8, "--json")[1]["runs"])
        == 2
    )


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("{ o[0] = ; }", ["compile", "target.c:3"]),
        ("{ extern void gone(void); gone(); }", ["link", "gone"]),
        ("{ static volatile uint8_t big[50000]; big[i[0]] = 1; }", ["does not fit", "RAM"]),
        ('{ for (;;) __asm__ volatile(""); }', ["loop for ever", "target.c:3"]),
        ("{ *(volatile int *)0x1234 = 1; }", ["crashed", "writes 0x00001234", "target.c:3"]),
        ("{ o[0] = *(volatile int *)0x60000000; }", ["crashed", "reads 0x60000000"]),
        ("{ ((void (*)(void))0x41)(); }", ["crashed", "jumps to 0x00000041"]),
        ("{ __builtin_trap(); }", ["crashed"]),
        (
            "{ volatile uint8_t a[999]; a[1] = 1; if (a[1]) masklab_target(o, i, k, r); o[0] = a[1]; }",
            ["overflows the stack"],
        ),
        ("{ o[0] = i[16]; }", ["reads past the end of the input buffer", "--input-bytes"]),
        ("{ o[16] = 1; }", ["writes past the end of the output buffer"]),
        ("{ o[0] = k[-1]; }", ["before the start of the key buffer"]),
        ('{ }\nvoid masklab_setup(void) { for (;;) __asm__ volatile(""); }', ["start-up", "loop for ever"]),
        ("{ }\nvoid masklab_setup(void) { *(volatile int *)0x70000000 = 1; }", ["crashed during start-up"]),
    ],
)
def test_faulty_code(body, words, cli, source, compiler):
    refused(cli("run", source(SIGNATURE + body + "\n"), *CALL, "--compiler", compiler), *words)


@pytest.mark.parametrize("rare", ['for (;;) __asm__ volatile("");', "o[0] = i[20];"])
def test_code_that_fails_for_one_input_in_thousands(rare, cli, source):
    path = source(SIGNATURE + f"{{ if (i[0] == 7 && i[1] < 16) {rare} }}\n")
    refused(cli("tvla", path, "-n", "100k", "--seed", 1, "--jobs", 2, "--json"), "target.c:3")


def test_a_missing_entry_point_and_a_false_claim(cli, source, compiler):
    refused(
        cli("run", source("int x;\n"), *CALL, "--compiler", compiler), "no source file defines masklab_target"
    )
    refused(
        cli("tvla", source(SIGNATURE + "{ o[0] = i[0]; }\n"), "--cipher", "aes128"), "does not compute aes128"
    )


def test_cpa_on_a_users_cipher(cli, source):
    ciphers = Path(sys.modules["masklab.firmware"].__file__).parent / "src/ciphers"
    glue = source(
        '#include "aes_table.c"\n' + SIGNATURE + "{ block_set_key(k, 0); block_encrypt(o, i, 0); }\n"
    )
    arguments = (glue, "-I", ciphers, "-DKEY_BYTES=16", "--cipher", "aes128", "--key", KEY)
    assert cli("cpa", *arguments, "-n", 500, "--seed", 1, "--json")[1]["key"] == KEY


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("run", "aes256", *CALL), ["key", "32 bytes", "not 16"]),
        (("run", "gift64", *CALL), ["input", "8 bytes"]),
        (("run", "aes128", "--key", "zz", "--input", PLAIN, "--json"), ["not hex"]),
        (("run", "aes128", *CALL, "--nonce", KEY), ["no AEAD"]),
        (("run", "gift-cofb", *CALL), ["--nonce"]),
        (("run", "gift-cofb", "--key", KEY, "--nonce", KEY, "--decrypt", "--input", "00"), ["too short"]),
        (("run", "aes128", "--input", PLAIN), ["--key"]),
        (("run", "nothing.c", *CALL), ["nothing.c does not exist"]),
        (("tvla", "gift127"), ["unknown cipher", "did you mean gift128"]),
        (("tvla", "missing.npy"), ["does not exist"]),
        (("tvla", "gift64", "--variant", "fast"), ["choose from table"]),
        (("tvla", "gift64", "--model", "best"), ["leakage model"]),
        (("tvla", "gift64", "--platform", "PC"), ["CWLITEARM"]),
        (("tvla", "gift64", "-n", "0"), ["positive whole number"]),
        (("tvla", "gift64", "-n", "1"), ["is empty"]),
        (("tvla", "gift64", "--order", "5"), ["order must be from 1 to 4"]),
        (("tvla", "gift64", "--noise", "-1"), ["noise"]),
        (("tvla", "gift64", "--noise", "nan"), ["noise"]),
        (("tvla", "gift64", "--seed", "-1"), ["seed"]),
        (("tvla", "gift64", "--jobs", "0"), ["--jobs"]),
        (("tvla", "gift64", "--plan", "random"), ["two classes"]),
        (("tvla", "gift64", "--fixed", "00"), ["fixed value", "8 bytes"]),
        (("tvla", "gift64", "--window", "rounds:1-29"), ["1 to 28"]),
        (("tvla", "gift64", "--samples", "0:99999"), ["outside"]),
        (("tvla", "gift64", "--shares", "2"), ["your own code"]),
        (("tvla", "gift64", "--vary", "ad"), ["no AEAD"]),
        (("tvla", "gift64", "--groups", "g.npy"), ["--groups does not apply"]),
        (("tvla", "gift64", "--plot", "notes.txt"), [".png"]),
        (("tvla", "gift64", "--plot", "gone/t.png"), ["gone does not exist"]),
        (("tvla", "gift64", "--frobnicate"), ["--frobnicate"]),
        (("tvla", "gift-cofb", "--message-bytes", "5000"), ["0 to 1,024"]),
        (("capture", "gift64", "--out", "set"), ["-n"]),
        (("capture", "gift64", "--out", "set", "-n", "5", "--key", "00"), ["key", "16 bytes"]),
        (("frobnicate",), ["frobnicate"]),
    ],
)
def test_bad_arguments(arguments, words, cli):
    refused(cli(*arguments), *words)
    assert not os.listdir()


def test_bad_arrays(cli):
    traces = np.random.default_rng(1).normal(size=(100, 20))
    arrays = {
        "t": traces,
        "g": np.arange(100) % 2,
        "ones": np.ones(100),
        "short": np.ones(99),
        "i": np.ones((100, 8)),
    }
    for name, array in {**arrays, "nan": np.where(traces > 3, np.nan, traces)}.items():
        np.save(f"{name}.npy", array)
    Path("cut.npy").write_bytes(Path("t.npy").read_bytes()[:-8])
    refused(cli("tvla", "cut.npy", "--groups", "g.npy"), "cut.npy is truncated")
    refused(cli("tvla", "t.npy", "--groups", "short.npy"), "short.npy has 99 rows")
    refused(cli("tvla", "nan.npy", "--groups", "g.npy"), "NaN", "nan.npy")
    refused(cli("tvla", "t.npy", "--groups", "ones.npy"), "class 0 (fixed) is empty")
    refused(cli("tvla", "t.npy"), "no classes")
    refused(cli("tvla", "t.npy", "--groups", "g.npy", "-n", "101"), "only 100")
    refused(cli("tvla", "t.npy", "--groups", "g.npy", "--seed", "0"), "--seed does not apply")
    refused(cli("tvla", "."), "is ambiguous", "cut.npy")
    refused(cli("cpa", "t.npy", "--inputs", "i.npy"), "--cipher")
    refused(cli("cpa", "t.npy", "--cipher", "aes128"), "--inputs")
    refused(cli("cpa", "t.npy", "--inputs", "i.npy", "--cipher", "aes128"), "8 bytes long")
    refused(cli("cpa", "nan.npy", "--inputs", "i.npy", "--cipher", "gift64"), "NaN")


@pytest.mark.parametrize("command", [("capture", "gift64", "-n", "5"), ("build", "gift64"), ("demo",)])
def test_an_output_folder_is_never_overwritten(command, cli):
    Path("work").mkdir()
    Path("work/traces.npy").write_text("precious")
    refused(cli(*command, "--out", "work"), "already holds data")
    refused(cli(*command, "--out", "work/traces.npy"), "not a folder")
    assert os.listdir("work") == ["traces.npy"] and Path("work/traces.npy").read_text() == "precious"


def test_a_file_name_cannot_control_the_terminal(cli):
    refused(cli("tvla", "\x1b[2J\n[bold].npy"), "\\x1b[2J [bold].npy")


def test_help_loads_no_heavy_module():
    program = "import sys; from masklab.cli.main import invoke; invoke([]); print('numpy' in sys.modules)"
    output = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert "tvla" in output and output.endswith("False\n")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.catalogue
def test_progress_goes_to_a_terminal_on_standard_error():
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "masklab.cli", "tvla", "gift64", "-n", "1k", "--json"]
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=theirs, env={**os.environ, "TERM": "xterm"}
    )
    assert result.returncode == 1 and result.stdout.startswith(b"{") and b"Testing" in os.read(ours, 65536)
    os.close(ours), os.close(theirs)


@pytest.mark.catalogue
def test_demo(cli):
    Path("masklab-demo").mkdir()
    status, out, _ = cli("demo", "--json")
    outcomes = [
        (row["variant"], row["model"], row["masks_off"], row["tvla"]["leak"], row["cpa"]["confirmed"])
        for row in out["rows"]
    ]
    assert status == 0 and len(outcomes) == 12
    for story in [
        ("fixsliced", "pipeline", False, True, True),
        ("masked", "pipeline", False, False, False),
        ("masked", "pipeline", True, True, True),
    ]:
        assert outcomes.count(story) == 3
    published = [row["tvla"] for row in out["rows"] if row["variant"] == "masked-paper"]
    assert len(published) == 3 and all(tvla["leak"] and tvla["findings"][0]["line"] for tvla in published)
    assert [out["repair"][when]["verdict"] for when in ("before", "after")] == ["counterexample", "proved"]
    files = ["cpa.png", "report.html", "report.json", "results.json", "tvla.png"]
    assert sorted(os.listdir("masklab-demo-2")) == files
    assert "<h1>Leak found</h1>" in Path("masklab-demo-2/report.html").read_text("utf-8")


@pytest.mark.catalogue
def test_the_demo_reports_what_it_measures(cli, monkeypatch):
    monkeypatch.setattr("masklab.cli.commands.demo.CIPHERS", ("gift128",))
    monkeypatch.setattr("masklab.cli.commands.demo.CPA_TRACES", 30)
    status, out, _ = cli("demo", "--out", "few")
    assert status == 3 and "0 of 1 give up their key" in out and "Unexpected: gift128, unmasked" in out
