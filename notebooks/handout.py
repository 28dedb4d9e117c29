"""From a lab's one source to the student's notebook and the solution, and copying them out."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..core import MasklabError
from .material import assessments, lab_number, labs

_MARK = re.compile(r"\s*(?:#|//|<!--) (BEGIN|END) SOLUTION(?: -->)?\s*")
#: Between the marks, such a line is what the student starts from, and any other belongs to the solution.
_STARTER = re.compile(r"(\s*)(?:# >|//>) ?(.*)", re.DOTALL)
_NBGRADER_CONFIG = """from masklab.notebooks.for_nbgrader import configure

c = get_config()  # noqa: F821
c.CourseDirectory.course_id = "masklab"
configure(c)
"""


def _lines(source: list[str], solved: bool) -> Iterator[str]:
    inside = False
    for line in source:
        if mark := _MARK.fullmatch(line):
            if inside != (mark[1] == "END"):
                raise MasklabError(f"a lab has a misplaced {mark[1]} SOLUTION")
            inside = not inside
        elif inside and (starter := _STARTER.fullmatch(line)):
            if not solved:
                yield starter[1] + starter[2]
        elif solved or not inside:
            yield line
    if inside:
        raise MasklabError("a lab has a BEGIN SOLUTION with no END SOLUTION")


def cell_text(source: str, solved: bool) -> str:
    return "".join(_lines(source.splitlines(keepends=True), solved)).strip("\n")


def has_starter(source: str) -> bool:
    return any(map(_STARTER.fullmatch, source.splitlines()))


def code_cells(notebook: dict[str, Any]) -> list[str]:
    return ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]


def version(lab: Path, solved: bool) -> dict[str, Any]:
    """The notebook for a student or, if `solved`, with the solutions."""
    notebook: dict[str, Any] = json.loads(lab.read_text("utf-8"))
    for cell in notebook["cells"]:
        cell["source"] = cell_text("".join(cell["source"]), solved).splitlines(keepends=True)
        # Outside nbgrader a wrong answer raises nothing, so that the rest of the lab still runs.
        if cell["metadata"].pop("nbgrader", {}).get("grade"):
            cell["source"] = [line.replace(".require()", "") for line in cell["source"]]
    notebook["cells"] = [cell for cell in notebook["cells"] if cell["source"]]
    return notebook


def _saved(notebook: Path, solved: bool) -> bytes:
    return (json.dumps(version(notebook, solved), indent=1, ensure_ascii=False) + "\n").encode()


def _files(solutions: bool, nbgrader: bool) -> dict[str, bytes]:
    if nbgrader:
        files = {f"source/lab{lab_number(lab)}/{lab.name}": lab.read_bytes() for lab in labs()}
        files["nbgrader_config.py"] = _NBGRADER_CONFIG.encode()
    else:
        files = {lab.name: _saved(lab, solved=False) for lab in labs()}
        files |= {f"assessments/{path.name}": _saved(path, solved=True) for path in assessments()}
    if solutions:
        files |= {f"solutions/{lab.name}": _saved(lab, solved=True) for lab in labs()}
    return files


def _place(path: Path, content: bytes) -> str:
    if os.path.lexists(path):
        return "unchanged" if path.is_file() and path.read_bytes() == content else "kept"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content)
    return "written"


def copy_labs(
    folder: str | os.PathLike[str], *, solutions: bool = False, nbgrader: bool = False
) -> dict[Path, str]:
    """Write the course's notebooks to a folder. No file is ever replaced.

    Args:
        folder: Where the labs go. The assessment notebooks go to `assessments/` in it.
        solutions: Whether to write the solved labs too, to `solutions/`.
        nbgrader: Whether to write an nbgrader course instead, with each lab's source in `source/labN/`.

    Returns:
        For each path, `written`, `unchanged`, or `kept` if the file there differs from masklab's.

    Raises:
        MasklabError: If the folder cannot be written.
    """
    root = Path(folder).expanduser()
    wanted = {root / name: content for name, content in _files(solutions, nbgrader).items()}
    for parent in sorted({path.parent for path in wanted}):
        if os.path.lexists(parent) and not parent.is_dir():
            raise MasklabError(f"{parent} already exists and is not a folder; choose another folder")
    try:
        return {path: _place(path, content) for path, content in wanted.items()}
    except OSError as error:
        raise MasklabError(f"cannot write {error.filename or root}: {error.strerror}") from None
