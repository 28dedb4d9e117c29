"""Every notebook runs, and every check passes its solution and fails the starter and a likely slip."""

import re
import shutil

import pytest
from helpers import ROOT, need_module
from wrong_answers import SLIPS

from masklab.notebooks import EXERCISES, Mark, material
from masklab.notebooks.handout import code_cells, version
from masklab.workflows.classroom.run_notebook import execute

pytestmark = pytest.mark.notebooks
LABS = pytest.mark.parametrize("lab", material.labs(), ids=lambda path: path.stem)
WITH_CODE = [lab for lab in material.labs() if "%%masklab" in lab.read_text("utf-8")]
PLUG_IN = f"""
import sys, itertools, types, chipwhisperer, pytest
sys.path.insert(0, {str(ROOT / "tests/support")!r})
from masklab.capture.hardware import scope as instrument
from faulty_scopes import UNFITTED, usb_port
instrument.time = types.SimpleNamespace(monotonic=itertools.count(0, 0.25).__next__, sleep=abs)
scope = usb_port(chipwhisperer, pytest.MonkeyPatch())("Lite")
"""


def code_of(path, solved=True):
    return code_cells(version(path, solved))


def run(cells):
    """Each cell's outputs. There must be no error and no warning."""
    need_module("nbclient"), need_module("ipykernel")
    outputs = execute([*cells, "print('the end')"], 600)
    assert outputs.pop()[0]["text"] == "the end\n"
    for cell, shown in zip(cells, outputs, strict=True):
        faults = [one for one in shown if one["output_type"] == "error" or one.get("name") == "stderr"]
        assert not [one for one in faults if "font cache" not in one.get("text", "")], cell
    return outputs


def text_of(outputs):
    parts = (one.get("text") or one["data"].get("text/html", "") for shown in outputs for one in shown)
    return "".join(parts)


def marks_of(outputs):
    """As the student sees them."""
    texts = (one.get("data", {}).get("text/plain", "") for shown in outputs for one in shown)
    found = (re.fullmatch(r"Exercise (\S+): (right|not yet)\. (.*)", text, re.S) for text in texts)
    return [Mark(one[1], one[2] == "right", one[3]) for one in found if one]


def numbers_of(lab):
    return [number for number, one in EXERCISES.items() if one.lab == material.lab_number(lab)]


def pictures_in(outputs):
    data = [one.get("data", {}) for shown in outputs for one in shown]
    return sum("image/png" in one or "masklab-chart" in one.get("text/html", "") for one in data)


def slips_in(lab, cells):
    """Cells that give the wrong answer, check it, and bring the right one back."""
    for number in numbers_of(lab):
        variable = EXERCISES[number].variable
        pattern = rf"^(def {variable}\(|{variable} = |%%masklab (\w+ )?{variable}\.)"
        (cell,) = (cell for cell in cells if re.search(pattern, cell, re.M))
        cell = cell.partition("\n\n\n" if f"def {variable}(" in cell[:40] else "\ncheck(")[0]
        cell = re.sub(r"^%%masklab \w+ (\S+).*", r"%%masklab \1", cell)
        for old, new, hint in SLIPS[number]:
            assert old in cell, (number, old)
            yield [cell.replace(old, new), f"check({number!r}, {variable})", cell], (number, hint)


@LABS
def test_the_solution_passes_and_a_slip_gets_its_hint(lab):
    cells = code_of(lab)
    slips = list(slips_in(lab, cells))
    outputs = run([*cells, *(cell for three, _ in slips for cell in three)])
    solved = marks_of(outputs[: len(cells)])
    assert [mark.exercise for mark in solved] == numbers_of(lab) and all(solved), solved
    assert pictures_in(outputs[: len(cells)]) >= 2
    for mark, (_, (number, hint)) in zip(marks_of(outputs[len(cells) + 1 :: 3]), slips, strict=True):
        assert mark.exercise == number and not mark.passed and hint in mark.comment, (mark, hint)


@LABS
def test_the_students_version_runs_and_passes_nothing(lab):
    outputs = run(code_of(lab, solved=False))
    marks = marks_of(outputs)
    assert [mark.exercise for mark in marks] == numbers_of(lab) and not any(marks), marks
    assert not [mark for mark in marks if "raised" in mark.comment or "cannot be run" in mark.comment]
    if lab.name.startswith("7"):  # the test with one key is blind, and the other is not
        assert re.search(
            r"Leak at.*nothing detected.*Leak at.*of fixed-vs-random-key", text_of(outputs), re.S
        )


@pytest.mark.parametrize("solved", [True, False], ids=["solution", "student"])
@pytest.mark.parametrize("lab", WITH_CODE, ids=lambda path: path.stem)
def test_a_student_needs_no_arm_toolchain(lab, solved, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not shutil.which("arm-none-eabi-gcc")
    marks = marks_of(run(code_of(lab, solved)))
    assert [mark.passed for mark in marks] == [solved] * len(numbers_of(lab)), marks


EXPECTED = {
    "tvla-cipher": ("nothing detected", "Leak at order 2"),
    "tvla-own-firmware": ("Leak at order 1", "Counterexample: example.c"),
    "assess-trace-file": ("Leak at order 1", "confirmed on a known pair"),
    "constant-time": ("Not constant time", "builds of example.c"),
}


@pytest.mark.parametrize("on", ["sim", "usb"])
@pytest.mark.parametrize("notebook", material.assessments(), ids=lambda path: path.stem)
def test_an_assessment_runs_on_either_bench(notebook, on):
    first, *cells = code_of(notebook)
    assert first.startswith('ON = "sim"') and not any("ON =" in cell for cell in cells)
    if on == "usb":
        need_module("chipwhisperer")
        first = PLUG_IN + first.replace('"sim"', '"usb"', 1).replace("TRACES = 30_000", "TRACES = 1000")
        if notebook.stem == "tvla-own-firmware":
            first = first.replace('("Lite")', '("Lite", model=UNFITTED)')
        cells.append("assert scope.closed == 1")
    outputs = run([first, *cells])
    wanted = EXPECTED[notebook.stem][: 1 if (on, notebook.stem) == ("usb", "tvla-cipher") else 2]
    assert all(text in text_of(outputs) for text in wanted) and pictures_in(outputs)
