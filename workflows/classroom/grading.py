"""From a folder of answers to a grade for each student."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ...core import MasklabError
from ...core.fileio.text import read_text
from ...core.parsing import parse_hex
from ...core.traces.source import Progress
from ...notebooks import Mark
from .run_notebook import mark_notebook
from .spreadsheets import identity

_MOST_ANSWER_BYTES = 64 << 10
_LABEL = re.compile(r"^\s*(?:the |my )?(?:key|answer)(?: is)?\s*[:=]?", re.IGNORECASE)


@dataclass
class Grade:
    """One student's result.

    `key` is `right`, `wrong`, `unreadable` or `missing`, or None if keys are not graded.
    """

    student: str
    key: str | None = None
    right_bytes: int | None = None
    marks: list[Mark] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _files(entry: Path) -> Iterator[Path]:
    """What a student handed in, without what Jupyter, an archiver or a system added."""
    for path in sorted(entry.rglob("*")) if entry.is_dir() else [entry]:
        hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(entry.parent).parts)
        if not hidden and path.is_file() and not path.is_symlink():
            yield path


def _read_key(path: Path, length: int) -> bytes:
    """The key may follow a label, or have a line of its own among others."""
    text = read_text(path, _MOST_ANSWER_BYTES)
    found: set[bytes] = set()
    for candidate in (text, *text.split("\n")):
        try:
            found.add(parse_hex(_LABEL.sub("", candidate).strip(" \t\n.'\"`[]{}“”"), length=length))
        except MasklabError:
            continue
    if len(found) != 1:
        raise MasklabError(
            f"{path.name} holds {'several keys' if found else f'no key of {length} bytes in hex'}"
        )
    return found.pop()


def _grade_key(grade: Grade, files: list[Path], keys: Mapping[str, bytes]) -> None:
    right = keys[grade.student]
    given: set[bytes] = set()
    faults = []
    for path in (path for path in files if path.suffix.lower() == ".txt"):
        try:
            given.add(_read_key(path, len(right)))
        except MasklabError as error:
            faults.append(str(error))
    if len(given) != 1:
        grade.key = "unreadable" if given or faults else "missing"
        grade.notes += ["the files hold different keys"] if given else faults
        return
    key = given.pop()
    grade.key = "right" if key == right else "wrong"
    grade.right_bytes = sum(a == b for a, b in zip(key, right, strict=True))
    grade.notes += [f"it is the key of {name}" for name, other in keys.items() if other == key != right]


def _grade_notebooks(grade: Grade, files: list[Path], seconds: int | None) -> None:
    for path in (path for path in files if path.suffix.lower() == ".ipynb"):
        try:
            if seconds is None:
                raise MasklabError(f"{path.name} was not run; see --run-notebooks")
            marks = mark_notebook(path, seconds)
        except MasklabError as error:
            grade.notes.append(str(error))
            continue
        done = {mark.exercise for mark in grade.marks}
        grade.marks += [mark for mark in marks if mark.exercise not in done]
        if done.intersection(mark.exercise for mark in marks):
            grade.notes.append(f"{path.name} repeats a lab, and only the first notebook counts")


def grade_folder(
    folder: Path, keys: Mapping[str, bytes] | None, seconds: int | None, progress: Progress
) -> list[Grade]:
    """Each file or folder in `folder` is named after a student. Notebooks run only if `seconds` is given."""
    if not folder.is_dir():
        raise MasklabError(f"{folder} is not a folder of answers")
    grades = {identity(name): Grade(name) for name in keys or ()}
    handed: dict[str, list[Path]] = {name: [] for name in grades}
    for entry in sorted(folder.iterdir()):
        if files := list(_files(entry)):
            name = entry.name if entry.is_dir() else entry.stem
            notes = [] if keys is None else ["not on the roster"]
            grades.setdefault(identity(name), Grade(name, notes=notes))
            handed.setdefault(identity(name), []).extend(files)
    if not any(handed.values()):
        raise MasklabError(f"{folder} holds no answers")
    for done, (name, grade) in enumerate(grades.items()):
        progress(done, len(grades))
        if keys and grade.student in keys:
            _grade_key(grade, handed[name], keys)
        _grade_notebooks(grade, handed[name], seconds)
        if handed[name] and not any(path.suffix.lower() in (".txt", ".ipynb") for path in handed[name]):
            grade.notes.append(f"{handed[name][0].name} is neither a .txt file nor a notebook")
    return list(grades.values())
