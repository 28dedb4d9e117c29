"""The commands of the course: labs, assign and grade."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..open_target import count_of, open_bench
from ..progress import progress_bar
from ..terminal import print_json, print_table, say

if TYPE_CHECKING:
    from ...workflows.classroom.grading import Grade
    from ...workflows.classroom.roster import Roster

HOMEWORK_TRACES = 2000
CELL_SECONDS = 120
_HOMEWORK = (options.COUNT, options.WINDOW, *options.BUILD, options.ON, *options.USB, *options.LEAKAGE)
_COLUMN = click.option(
    "--column", metavar="HEADING", help="The roster's column that names the students, if that is unclear."
)


@options.add(options.JSON)
@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--solutions", is_flag=True, help="Also write the solved labs, to DIR/solutions.")
@click.option(
    "--nbgrader", is_flag=True, help="Make DIR an nbgrader course instead, with the labs as sources."
)
def labs(folder: str, solutions: bool, nbgrader: bool, as_json: bool) -> None:
    """Copy the course and the assessment notebooks to DIR.

    No file is ever replaced, so it is safe to run again. Delete a notebook to get a fresh copy.
    """
    from ...core.errors import install_extra
    from ...notebooks import copy_labs

    copied = copy_labs(folder, solutions=solutions, nbgrader=nbgrader)
    files = {str(path): state for path, state in copied.items()}
    if as_json:
        print_json({"out": folder, "files": files})
        return
    say(*(f"{state:<10} {path}" for path, state in files.items()), "")
    if "kept" in files.values():
        say("A kept file differs from masklab's copy. Delete or rename it to get that.")
    if nbgrader:
        say("In that folder, `nbgrader generate_assignment lab1` makes the students' copy of lab 1.")
        return
    say(f"Open the folder with `jupyter lab`. To get that, {install_extra('notebooks')}.")


def _is_plain_aes(target: tuple[str, ...], values: dict[str, Any]) -> bool:
    """Whether the target is the built-in AES, with nothing said of its variant."""
    from ...core.ciphers import CIPHERS
    from ...core.parsing import find_name

    unsaid = values["variant"] is None and not values["settings"]
    return unsaid and len(target) == 1 and find_name(target[0], CIPHERS) == "aes128"


def _say_left_out(roster: Roster) -> None:
    for row in roster.left_out:
        say(f"Line {row.line} of the roster is not taken for a student: {' '.join(row.texts).strip()[:60]}")


@options.add(*_HOMEWORK, options.JSON)
@click.command()
@options.target
@click.option("--roster", required=True, metavar="FILE", help="A list of names, or a platform's export.")
@_COLUMN
@click.option("--out", required=True, metavar="DIR", help="A new or empty folder.")
@click.option(
    "--add", is_flag=True, help="Add the students who are new in the roster to the homework in DIR."
)
def assign(
    target: tuple[str, ...], roster: str, column: str | None, out: str, add: bool, **values: Any
) -> None:
    """Record traces of TARGET under a secret key for each student.

    Hand out the folders in DIR/students, and keep DIR/keys.csv for `masklab grade`. Each set has -n traces
    (default 2k) of the first rounds, and is attacked once to show that it can be solved. For aes128
    the default variant is `table`, which lab 1's attack solves.
    """
    from ...core.output_paths import require_empty
    from ...workflows.classroom import homework
    from ...workflows.classroom.roster import read_roster

    listed, folder = read_roster(roster, column), Path(out).expanduser()
    if not add and (folder / "keys.csv").exists():
        raise click.UsageError(f"{folder} already holds data; to add late students to it, give --add")
    if not add:
        require_empty(folder)
    if _is_plain_aes(target, values):
        values["variant"] = "table"
    count = count_of(values, HOMEWORK_TRACES)
    with open_bench(target, values) as bench, progress_bar("Recording", logged=True) as progress:
        handouts = homework.assign(bench, listed.students, folder, values["window"], count, add, progress)
    if values["as_json"]:
        print_json({"keys": str(folder / "keys.csv"), "students": [asdict(handout) for handout in handouts]})
        return
    _say_left_out(listed)
    if not handouts:
        say("Every student of the roster already has a trace set.")
        return
    rows = [(h.student, h.folder, f"at order {h.solved_at}" if h.solved_at else "no") for h in handouts]
    print_table(("Student", "Trace set", "CPA finds the key"), rows)
    say("", f"Keep {folder / 'keys.csv'} to yourself.")
    if not all(handout.solved_at for handout in handouts):
        say("masklab's CPA fails on some sets. More traces (-n) or less --noise would make them easier.")


def _sheet(grades: list[Grade]) -> list[list[object]]:
    """A column for each exercise that anyone handed in."""
    from ...notebooks import EXERCISES

    handed_in = {mark.exercise for graded in grades for mark in graded.marks}
    numbers = [number for number in EXERCISES if number in handed_in]
    rows: list[list[object]] = [
        [
            "student",
            "key",
            "right_bytes",
            "exercises_right",
            *(f"exercise {n}" for n in numbers),
            "notes",
            "reasons",
        ]
    ]
    for graded in grades:
        marks = {mark.exercise: int(mark.passed) for mark in graded.marks}
        scores = (sum(marks.values()), *map(marks.get, numbers))
        remarks = "; ".join(graded.notes), " ".join(graded.reasons)
        rows.append([graded.student, graded.key, graded.right_bytes, *scores, *remarks])
    return rows


def _row(graded: Grade) -> tuple[str, ...]:
    key = f"wrong, {graded.right_bytes} bytes right" if graded.key == "wrong" else graded.key or ""
    right = f"{sum(map(bool, graded.marks))} of {len(graded.marks)}" if graded.marks else ""
    score = "" if graded.score is None else f"{graded.score:.0%}"
    return graded.student, key, right, score, "; ".join(graded.notes)


def _print_grades(grades: list[Grade], has_roster: bool) -> None:
    print_table(("Student", "Key", "Exercises", "Score", "Notes"), map(_row, grades))
    for graded in grades:
        if lost := [f"  {mark.exercise}: {mark.comment}" for mark in graded.marks if not mark]:
            say("", graded.student, *lost)
    if has_roster and (strays := [graded.student for graded in grades if not graded.on_roster]):
        say(
            "",
            f"These match no student, and may be from one who seems to be missing: {', '.join(strays)}.",
        )
        say("Rename each after its student, and grade again.")


@options.add(options.JSON)
@click.command()
@click.argument("answers")
@click.option("--keys", metavar="FILE", help="The keys.csv that `masklab assign` wrote.")
@click.option("--run-notebooks", is_flag=True, help="Run the students' code, with your rights, and check it.")
@click.option(
    "--seconds", type=click.IntRange(1), metavar="S", help=f"The limit for a cell. Default: {CELL_SECONDS}."
)
@click.option(
    "--lab",
    "labs",
    type=click.IntRange(0, 10),
    multiple=True,
    metavar="N",
    help="A lab that counts in the score. Default: each that half of the students handed in.",
)
@click.option(
    "--roster", metavar="FILE", help="The class. --out is then this file with the grades filled in."
)
@_COLUMN
@click.option(
    "--grade-column", metavar="HEADING", help="The roster's column for the grades, if that is unclear."
)
@click.option(
    "--points",
    type=click.FloatRange(0, 1e6, min_open=True),
    metavar="P",
    help="The grade for a full score. Default: what the roster says, or 100.",
)
@click.option("--out", metavar="FILE.csv", help="Also write the grades to this new file.")
def grade(answers: str, keys: str | None, roster: str | None, out: str | None, **values: Any) -> None:
    """Grade ANSWERS: recovered keys, lab notebooks, or both.

    ANSWERS is a folder, or the ZIP file that Canvas, Moodle or Blackboard gives. Each file or folder in it
    is named after a student.
    """
    from ...core.output_paths import require_new
    from ...workflows.classroom import gradebook, grading, keys_file, run_notebook, sheet
    from ...workflows.classroom.roster import read_roster

    if keys is None and not values["run_notebooks"]:
        raise click.UsageError("there is nothing to grade; give --keys, --run-notebooks or both")
    if values["run_notebooks"]:
        run_notebook.require_jupyter()
    elif values["seconds"] or values["labs"]:
        raise click.UsageError("--seconds and --lab go with --run-notebooks")
    if values["column"] and not roster:
        raise click.UsageError("--column goes with --roster")
    if (values["grade_column"] or values["points"]) and not (roster and out):
        raise click.UsageError("--grade-column and --points go with --roster and --out")
    listed = None if roster is None else read_roster(roster, values["column"])
    file = (
        None
        if out is None
        else require_new(out, *((".csv", ".xls", ".tsv", ".txt") if listed else (".csv",)))
    )
    book = gradebook.Gradebook(listed, values["grade_column"], values["points"]) if listed and file else None
    homework = grading.Homework(
        students=listed.students if listed else (),
        keys=keys_file.read_keys(keys) if keys else {},
        seconds=(values["seconds"] or CELL_SECONDS) if values["run_notebooks"] else None,
        labs=values["labs"],
    )
    private = [Path(name).expanduser() for name in (keys, roster) if name]
    with progress_bar("Grading", logged=True) as progress:
        grades = grading.grade_answers(Path(answers).expanduser(), homework, private, progress)
    if file:
        sheet.write_private(file, book.filled(grades) if book else sheet.table(_sheet(grades)))
    if values["as_json"]:
        print_json({"students": [asdict(graded) for graded in grades]})
    else:
        _print_grades(grades, bool(keys or roster))
