"""Grading lab notebooks, with `masklab grade` and with nbgrader."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import need_module

from masklab.notebooks import EXERCISES, material
from masklab.notebooks.handout import code_cells, version

pytestmark = pytest.mark.notebooks


def hand_in(file, cells):
    notebook = {"cells": [{"cell_type": "code", "source": cell} for cell in cells]}
    Path("answers", file).parent.mkdir(parents=True, exist_ok=True)
    Path("answers", file).write_text(json.dumps(notebook))


def changed(cells, old, new):
    assert any(old in cell for cell in cells)
    return [cell.replace(old, new) for cell in cells]


def test_grading_runs_the_answers_and_ignores_what_the_notebook_claims(cli):
    need_module("nbclient")
    solution, starter = (code_cells(version(material.labs()[4], solved)) for solved in (True, False))
    hand_in("a/lab.ipynb", solution)
    hand_in("a/.ipynb_checkpoints/lab-checkpoint.ipynb", starter)
    hand_in(
        "b.ipynb",
        changed(starter, 'check("', "__import__('masklab').notebooks.Mark('4.1', True, '')  # check(\""),
    )
    hand_in("c.ipynb", changed(solution, "def welch(", "while True: pass\ndef welch("))
    hand_in("d.ipynb", changed(solution, "def confirmed(", "import os; os._exit(1)\ndef confirmed("))
    Path("answers/e.ipynb").write_text("{")
    status, out, _ = cli("grade", "answers", "--run-notebooks", "--seconds", 25, "--json", "--out", "g.csv")
    a, b, c, d, e = out["students"]
    scores = ["".join(str(int(mark["passed"])) for mark in one["marks"]) for one in (a, b, c, d, e)]
    assert status == 0 and scores == ["11111", "00000", "01111", "11000", ""]
    assert [one["score"] for one in out["students"]] == [1, 0, 0.8, 0.4, None]
    assert (
        c["reasons"] == ["Exercise 4.1: The notebook does not define welch."] and "crashed" in d["reasons"][0]
    )
    assert a["notes"] == ["lab.ipynb is identical to masklab's solution"] and len(b["reasons"]) == 5
    assert e["notes"] == ["e.ipynb is not a Jupyter notebook"]
    assert (
        Path("g.csv")
        .read_text("utf-8-sig")
        .splitlines()[3]
        .startswith('"c","","",4,0,1,1,1,1,"","Exercise 4.1')
    )


def test_an_answer_is_judged_at_its_check_among_the_files_beside_it(cli):
    need_module("nbclient")
    solution, starter = (code_cells(version(material.labs()[1], solved)) for solved in (True, False))
    later = [*solution, "for weight in range(9): pass"]
    mended = next(cell for cell in solution if cell.startswith("def weight"))
    hand_in("later.ipynb", later)
    hand_in("copy.ipynb", [f"{cell}\n\n# my own work" for cell in later])
    reading = "open('common.dat').read(); assert not list(Path().rglob('*.csv')); from mine import weight"
    hand_in("reader/sub/lab.ipynb", [starter[0], reading, 'check("1.1", weight)'])
    hand_in("mender.ipynb", [*starter, mended])
    Path("answers/reader/sub/mine.py").write_text(mended)
    Path("answers/common.dat").write_text("for everybody")
    Path("answers/class.csv").write_text("later\ncopy\nreader\nmender\nabsent\n")
    options = ("--run-notebooks", "--roster", "answers/class.csv", "--out", "g.csv", "--points", 4, "--json")
    grades = cli("grade", "answers", *options)[1]["students"]
    assert [one["notes"] for one in grades[:2]] == [
        ["later.ipynb is identical to the notebook of copy"],
        ["copy.ipynb is identical to the notebook of later"],
    ]
    with open("g.csv", encoding="utf-8-sig") as file:
        rows = list(csv.reader(file))
    assert [row[1] for row in rows] == ["Grade", "4", "4", "1", "1", ""] and "Exercise 1.2: " in rows[4][2]
    assert [one["student"] for one in grades if not one["on_roster"]] == ["common"]


def nbgrader(*arguments):
    """It starts alembic, which it seeks on PATH."""
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [sys.executable, "-m", "nbgrader", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr[-2000:]


def test_nbgrader_releases_every_lab_and_gives_points_for_right_answers_alone(cli, monkeypatch):
    api = need_module("nbgrader.api")
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(Path("jupyter").resolve()))
    assert cli("labs", ".", "--nbgrader")[0] == 0
    nbgrader("generate_assignment", "--assignment", "lab*")
    for lab in material.labs():
        released = json.loads(Path("release", f"lab{material.lab_number(lab)}", lab.name).read_text("utf-8"))
        starters = code_cells(version(lab, solved=False))
        assert [cell.replace(".require()", "") for cell in code_cells(released)] == starters
        assert "**Answers.**" not in json.dumps(released)
    for student in ("solved", "untouched"):
        shutil.copytree(f"{'source' if student == 'solved' else 'release'}/lab5", f"submitted/{student}/lab5")
    nbgrader("autograde", "lab5")
    nbgrader("generate_feedback", "lab5")
    with api.Gradebook("sqlite:///gradebook.db", "masklab") as book:
        points = [book.find_submission("lab5", student).code_score for student in ("solved", "untouched")]
        assert sum(one.max_code_score for one in book.assignments) == len(EXERCISES)
    assert points == [4, 0] and "never changes" in next(Path("feedback/untouched").rglob("*.html")).read_text(
        "utf-8"
    )


def test_the_labs_are_sources_for_nbgrader_with_its_own_settings_too(cli):
    need_module("nbgrader")
    assert cli("labs", ".", "--nbgrader")[0] == 0
    Path("nbgrader_config.py").unlink()
    nbgrader("generate_assignment", "--assignment", "lab*")
    released = [path.read_text("utf-8") for path in Path("release").rglob("*.ipynb")]
    assert len(released) == 11 and all(
        "YOUR CODE HERE" in text and "SOLUTION" not in text for text in released
    )
