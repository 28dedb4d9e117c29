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

HOMEWORK_TRACES = 2000
CELL_SECONDS = 120
_HOMEWORK = (options.COUNT, options.WINDOW, *options.BUILD, options.ON, *options.USB, *options.LEAKAGE)


@options.add(options.JSON)
@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--solutions", is_flag=True, help="Also write the solved labs, to DIR/solutions.")
def labs(folder: str, solutions: bool, as_json: bool) -> None:
    """Copy the course and the assessment notebooks to DIR.

    No file is ever replaced, so it is safe to run again. Delete a notebook to get a fresh copy.
    """
    from ...core.errors import install_extra
    from ...notebooks import copy_labs

    files = {str(path): state for path, state in copy_labs(folder, solutions=solutions).items()}
    if as_json:
        print_json({"out": folder, "files": files})
        return
    say(*(f"{state:<10} {path}" for path, state in files.items()), "")
    if "kept" in files.values():
        say("A kept file differs from masklab's copy. Delete or rename it to get that.")
    say(f"Open the folder with `jupyter lab`. To get that, {install_extra('notebooks')}.")


@options.add(*_HOMEWORK, options.JSON)
@click.command()
@options.target
@click.option("--roster", required=True, metavar="FILE", help="A student's name or ID on each line.")
@click.option("--out", required=True, metavar="DIR", help="A new or empty folder.")
def assign(target: tuple[str, ...], roster: str, out: str, **values: Any) -> None:
    """Record traces of TARGET under a secret key for each student.

    Hand out the folders in DIR/students, and keep DIR/keys.csv for `masklab grade`. Each set has -n traces
    (default 2k) of the first rounds, and is attacked once to show that it can be solved.
    """
    from ...core.output_paths import require_empty
    from ...workflows.classroom import homework, spreadsheets

    students = spreadsheets.read_roster(roster)
    folder = require_empty(out)
    count = count_of(values, HOMEWORK_TRACES)
    with open_bench(target, values) as bench, progress_bar("Recording", logged=True) as progress:
        handouts = homework.assign(bench, students, folder, values["window"], count, progress)
    if values["as_json"]:
        print_json({"keys": str(folder / "keys.csv"), "students": [asdict(handout) for handout in handouts]})
        return
    rows = [(h.student, h.folder, f"at order {h.solved_at}" if h.solved_at else "no") for h in handouts]
    print_table(("Student", "Trace set", "CPA finds the key"), rows)
    say("", f"Keep {folder / 'keys.csv'} to yourself.")
    if not all(handout.solved_at for handout in handouts):
        say("masklab's CPA fails on some sets. More traces (-n) or less --noise would make them easier.")


def _sheet(grades: list[Grade]) -> list[list[object]]:
    """A column for each exercise that anyone handed in."""
    numbers = sorted({mark.exercise for graded in grades for mark in graded.marks})
    rows: list[list[object]] = [
        ["student", "key", "right_bytes", "exercises_right", *(f"exercise {n}" for n in numbers), "notes"]
    ]
    for graded in grades:
        marks = {mark.exercise: int(mark.passed) for mark in graded.marks}
        scores = (sum(marks.values()), *map(marks.get, numbers))
        rows.append([graded.student, graded.key, graded.right_bytes, *scores, "; ".join(graded.notes)])
    return rows


def _row(graded: Grade) -> tuple[str, ...]:
    failed = [mark.exercise for mark in graded.marks if not mark.passed]
    key = f"wrong, {graded.right_bytes} bytes right" if graded.key == "wrong" else graded.key or ""
    score = f"{len(graded.marks) - len(failed)} of {len(graded.marks)}" if graded.marks else ""
    notes = [f"not yet: {', '.join(failed)}", *graded.notes] if failed else graded.notes
    return graded.student, key, score, "; ".join(notes)


@options.add(options.JSON)
@click.command()
@click.argument("answers")
@click.option("--keys", metavar="FILE", help="The keys.csv that `masklab assign` wrote.")
@click.option("--run-notebooks", is_flag=True, help="Run the students' code, with your rights, and check it.")
@click.option(
    "--seconds", type=click.IntRange(1), metavar="S", help=f"The limit for a cell. Default: {CELL_SECONDS}."
)
@click.option("--out", metavar="FILE.csv", help="Also write the grades to this new file.")
def grade(
    answers: str, keys: str | None, run_notebooks: bool, seconds: int | None, out: str | None, as_json: bool
) -> None:
    """Grade a folder of ANSWERS: recovered keys, lab notebooks, or both.

    Each file or folder in it is named after a student. A key is hex in a .txt file.
    """
    from ...core.output_paths import require_new
    from ...workflows.classroom import grading, run_notebook, spreadsheets

    if keys is None and not run_notebooks:
        raise click.UsageError("there is nothing to grade; give --keys, --run-notebooks or both")
    if run_notebooks:
        run_notebook.require_jupyter()
    elif seconds:
        raise click.UsageError("--seconds goes with --run-notebooks")
    sheet = None if out is None else require_new(out, ".csv")
    known = None if keys is None else spreadsheets.read_keys(keys)
    with progress_bar("Grading", logged=True) as progress:
        limit = (seconds or CELL_SECONDS) if run_notebooks else None
        grades = grading.grade_folder(Path(answers).expanduser(), known, limit, progress)
    if sheet:
        spreadsheets.write_sheet(sheet, _sheet(grades))
    if as_json:
        print_json({"students": [asdict(graded) for graded in grades]})
    else:
        print_table(("Student", "Key", "Exercises", "Notes"), map(_row, grades))
