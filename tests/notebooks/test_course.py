"""The course without a kernel: its sources, `masklab labs`, the checks' manners, and the magic."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import need_module
from hypothesis import given
from hypothesis import strategies as st
from wrong_answers import SLIPS

from masklab import capture, firmware
from masklab.core import MasklabError
from masklab.core.ciphers import aes
from masklab.notebooks import EXERCISES, TagOracle, check, material, open_bench, sample
from masklab.notebooks.checks import lab8
from masklab.notebooks.checks.base import weights
from masklab.notebooks.handout import _lines, version

XOR = """void masklab_target(unsigned *y, const unsigned *x, const unsigned *k, const void *random)
{
    y[0] = x[0] ^ x[1];
}
"""
SIZES = "--shares 2 --input-bytes 4 --output-bytes 4 --key-bytes 0"


def text_of(notebook):
    return "\n".join("".join(cell["source"]) for cell in notebook["cells"])


@pytest.mark.parametrize("lab", material.labs(), ids=lambda path: path.stem)
def test_one_source_gives_both_versions(lab):
    source, student, solution = json.loads(lab.read_text("utf-8")), version(lab, False), version(lab, True)
    for notebook in (source, student, solution):
        need_module("nbformat").validate(notebook)
    assert not any(cell.get("outputs") for cell in source["cells"])
    assert not re.search(r"SOLUTION|# >|//>|\.require\(|nbgrader", text_of(student) + text_of(solution))
    assert "**Answers.**" in text_of(solution) and "**Answers.**" not in text_of(student)
    wanted = [(n, one.variable) for n, one in EXERCISES.items() if one.lab == material.lab_number(lab)]
    assert re.findall(r'check\("(.*?)", (\w+)\)', text_of(student)) == wanted
    assert re.findall(r"### Exercise (\S+)", text_of(student)) == [number for number, _ in wanted]


def test_there_are_eleven_labs_and_a_slip_for_every_exercise():
    assert len(material.labs()) == 11 and len(material.assessments()) == 4 and list(SLIPS) == list(EXERCISES)


@given(st.lists(st.sampled_from(["# BEGIN SOLUTION\n", " // END SOLUTION\n", "  # > start\n", "secret\n"])))
def test_no_solution_reaches_a_student_however_the_marks_lie(lines):
    source = ["# BEGIN SOLUTION\n", *lines]
    try:
        kept = list(_lines(source, solved=False))
    except MasklabError as error:
        assert "SOLUTION" in str(error)
    else:
        assert "".join(kept).count("secret") == re.sub(
            r"# BEGIN.*?END", "", "".join(source), flags=re.S
        ).count("secret")


def test_labs_never_replaces_work(cli):
    status, out, _ = cli("labs", "my course", "--json")
    assert status == 0 and list(out["files"].values()) == ["written"] * 15
    assert not Path("my course/solutions").exists()
    edited, deleted, linked = (Path("my course", lab.name) for lab in material.labs()[:3])
    edited.write_text("my work")
    deleted.unlink(), linked.unlink(), linked.symlink_to("nowhere")
    files = cli("labs", "my course", "--solutions", "--json")[1]["files"]
    assert list(files.values()) == ["kept", "written", "kept"] + ["unchanged"] * 12 + ["written"] * 11
    assert edited.read_text() == "my work" and not Path("my course/nowhere").exists()
    status, _, errors = cli("labs", edited)
    assert status == 2 and "is not a folder" in errors and edited.read_text() == "my work"


@pytest.mark.parametrize("number", EXERCISES)
def test_nonsense_gets_a_hint_and_no_exception(number):
    nonsense = [
        None,
        3,
        "no such.c",
        lambda *_: None,
        lambda *_: "text",
        lambda *_: 1 / 0,
        lambda *_: [[1], 2],
    ]
    for answer in (*nonsense, lambda *_: np.nan, lambda *_: [-1] * 8, lambda *_: [1e30] * 4):
        mark = check(number, answer)
        assert not mark and mark.comment


def test_a_mark_is_text_in_a_page():
    def answer(values):
        raise ValueError("<script>")

    page = check(1.1, answer)._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page


def test_a_mark_shows_the_students_own_traceback():
    def helper(values):
        return np.reshape(values, 7)

    mark = check("1.1", lambda values: helper(values))
    assert "ValueError" in mark.comment and mark.details.endswith("    return np.reshape(values, 7)")
    assert mark.details.count("line") == 2 and "np.reshape" in mark._repr_html_()
    with pytest.raises(AssertionError, match="not yet"):
        mark.require()


@pytest.mark.parametrize("lab", material.labs(), ids=lambda path: path.stem)
def test_a_lab_has_a_diagram_and_links(lab):
    text = text_of(version(lab, False))
    assert "diagrams." in text and text.count("](https://") >= 2


def test_the_correlation_that_8_3_wants_is_what_random_draws_give():
    random = np.random.default_rng(83)
    values = random.integers(0, 256, 2_000_000)
    for snr, shares in ((1.0, 1), (4.0, 2), (0.5, 2), (4.0, 3)):
        product = (lab8.noisy_shares(values, shares, (2 / snr) ** 0.5, random) - 4).prod(axis=1)
        measured = abs(np.corrcoef(product, weights(values))[0, 1])
        assert measured == pytest.approx(lab8.attack_correlation(snr, shares), rel=0.03)


def test_an_answer_that_drops_the_fresh_mask_fails_though_it_is_proved(tmp_path):
    steps = ["ldr r4, [r1]", "ldr r5, [r2]", "ldr r7, [r1, #4]", "ldr r6, [r2, #4]", "eor.w r9, r4, r5"]
    steps += [
        "str r9, [r0]",
        "str r12, [r0, #4]",
        "eor.w r12, r0, r0",
        "eor.w r10, r7, r6",
        "str r10, [r0, #4]",
    ]
    head = ".syntax unified\n.thumb\n.global masklab_target\nmasklab_target:\n"
    (tmp_path / "mended.S").write_text(head + "\n".join(steps) + "\nbx lr\n")
    assert "not under a fresh mask" in check("6.4", tmp_path / "mended.S").comment


def test_unknown_names_list_the_choices():
    for call, choice in ((lambda: check("1.9", 0), "1.4"), (lambda: sample("x"), "suspect.S")):
        with pytest.raises(MasklabError, match=choice):
            call()
    with pytest.raises(MasklabError, match="usb"):
        open_bench("host", "gift64")


def test_a_right_byte_is_worth_ten_cycles_of_the_oracle_whatever_the_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    ask = TagOracle(seed=1, budget=9)
    for wrong in range(9):
        tag = bytes(byte ^ (at == wrong) for at, byte in enumerate(ask._tag))
        assert ask(tag) == (wrong == 8, 117 + 10 * wrong)
    with pytest.raises(MasklabError, match="locks itself"):
        ask(tag)


def test_the_masked_lookup_is_aess():
    image = firmware.build(sample("masked_lookup.c"), input_bytes=1, key_bytes=1, output_bytes=1)
    rows = capture.record(capture.Simulator(image), n=4000, seed=1).read()
    assert len(np.unique(rows.inputs)) == 256 and (rows.outputs == aes.SBOX[rows.inputs ^ rows.keys]).all()


@pytest.fixture
def magic(monkeypatch, tmp_path):
    """Runs the magic. Its `variables` are the notebook's, and `shown` is what it displayed."""
    need_module("IPython")
    from masklab import cli

    class Shell:
        def __init__(self):
            self.user_ns, self.shown = {}, []

        def register_magic_function(self, function, kind):
            self.run = function

    monkeypatch.chdir(tmp_path)
    cli.load_ipython_extension(shell := Shell())
    monkeypatch.setattr("masklab.cli.magic.display", shell.shown.append)
    return shell


def test_the_magic_names_the_cells_own_line_and_touches_no_file(magic, capsys):
    Path("mine.c").write_text("my work")
    magic.run(f"tvla mine.c {SIZES} -n 500 --model value", XOR)
    assert re.search(r"mine.c:4 .*\n +\| y\[0\] = x\[0\] \^ x\[1\];", capsys.readouterr().out)
    assert "masklab-chart" in magic.shown[0].data
    assert magic.user_ns["mine"].read_text().strip() == XOR.strip()
    assert [path.read_text() for path in Path().iterdir()] == ["my work"]
    magic.run("other.py", "def circuit(c):\n    c.output(*c.input(1))\n")
    magic.run(f'verify "{magic.user_ns["other"]}"')
    assert "Proved" in capsys.readouterr().out and len(magic.shown) == 1


def test_the_magic_repairs_a_cell(magic, capsys):
    magic.run("gate.c", (material.FOLDER / "samples/and2.c").read_text())
    description = (material.FOLDER / "samples/and2.py").read_text().replace('"and2.c"', "gate")
    magic.run("harden described.py --out fixed", description)
    assert "Proved: the repaired and2" in capsys.readouterr().out
    magic.run("verify fixed/described.py --rules all")
    assert "Proved" in capsys.readouterr().out and "to mend" in Path("fixed/gate.S").read_text()


@pytest.mark.parametrize(
    ("line", "cell", "message"),
    [
        ("tvla mine.c", XOR.replace(";", ""), r"(?<![/\w])mine\.c:4:\d+: error"),
        ("tvla --shares 2", XOR, "file name"),
        ("my-code.c", XOR, "names a variable"),
        ("../mine.c", XOR, "names a variable"),
        ("mine.c --shares 2", XOR, "need a command"),
        ("tval mine.c", XOR, "No such command"),
        ('tvla "gift64', None, "no closing quotation"),
    ],
)
def test_the_magic_says_what_is_wrong(magic, line, cell, message):
    with pytest.raises(need_module("IPython.core.error").UsageError, match=message):
        magic.run(line, cell)
