"""From a lab's one source to the student's notebook and the solution, and copying them out."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..core import MasklabError
from .material import assessments, labs

_MARK = re.compile(r"\s*(?:#|//|<!--) (BEGIN|END) SOLUTION(?: -->)?\s*")
#: Between the marks, such a line is what the student starts from, and any other belongs to the solution.
_STARTER = re.compile(r"(\s*)(?:# >|//>) ?(.*)", re.DOTALL)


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


def version(lab: Path, solved: bool) -> dict[str, Any]:
    """The notebook for a student or, if `solved`, with the solutions."""
    notebook: dict[str, Any] = json.loads(lab.read_text("utf-8"))
    for cell in notebook["cells"]:
        cell["source"] = "".join(_lines(cell["source"], solved)).strip("\n").splitlines(keepends=True)
    notebook["cells"] = [cell for cell in notebook["cells"] if cell["source"]]
    return notebook


def _place(path: Path, notebook: dict[str, Any]) -> str:
    content = (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()
    if os.path.lexists(path):
        return "unchanged" if path.is_file() and path.read_bytes() == content else "kept"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content)
    return "written"


def copy_labs(folder: str | os.PathLike[str], *, solutions: bool = False) -> dict[Path, str]:
    """Write the course's notebooks to a folder. No file is ever replaced.

    Args:
        folder: Where the labs go. The assessment notebooks go to `assessments/` in it.
        solutions: Whether to write the solved labs too, to `solutions/`.

    Returns:
        For each path, `written`, `unchanged`, or `kept` if the file there differs from masklab's.

    Raises:
        MasklabError: If the folder cannot be written.
    """
    root = Path(folder).expanduser()
    wanted = {root / lab.name: version(lab, solved=False) for lab in labs()}
    wanted |= {root / "assessments" / path.name: version(path, solved=True) for path in assessments()}
    if solutions:
        wanted |= {root / "solutions" / lab.name: version(lab, solved=True) for lab in labs()}
    for parent in sorted({path.parent for path in wanted}):
        if os.path.lexists(parent) and not parent.is_dir():
            raise MasklabError(f"{parent} already exists and is not a folder; choose another folder")
    try:
        return {path: _place(path, notebook) for path, notebook in wanted.items()}
    except OSError as error:
        raise MasklabError(f"cannot write {error.filename or root}: {error.strerror}") from None
