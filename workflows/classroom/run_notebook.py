"""Running a student's notebook, and taking its marks from the course's own checks."""

import json
import os
import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

from ...core.errors import MasklabError, install_extra
from ...core.fileio.text import read_text
from ...notebooks import EXERCISES, Mark, checks
from ...notebooks.checks.base import Exercise
from ...notebooks.handout import code_cells

_MOST_BYTES = 64 << 20
#: Every notebook calls its checks, so their numbers tell its lab.
_CHECK = re.compile(r"""\bcheck\(\s*["']?(\d{1,2})\.\d""")


def require_jupyter() -> None:
    try:
        import ipykernel  # noqa: F401
        import nbclient  # noqa: F401
    except ImportError:
        raise MasklabError(f"running notebooks needs Jupyter; {install_extra('notebooks')}") from None


def read_cells(path: Path) -> list[str]:
    """The code cells."""
    try:
        return code_cells(json.loads(read_text(path, _MOST_BYTES)))
    except (ValueError, LookupError, TypeError, RecursionError):
        raise MasklabError(f"{path.name} is not a Jupyter notebook") from None


def labs_in(cells: Sequence[str]) -> set[int]:
    return {int(lab) for lab in _CHECK.findall("\n".join(cells))} & {one.lab for one in EXERCISES.values()}


def exercises_of(labs: Collection[int]) -> list[Exercise]:
    return [exercise for exercise in EXERCISES.values() if exercise.lab in labs]


def execute(cells: Sequence[str], seconds: int, home: Path | None = None) -> list[list[dict[str, Any]]]:
    """Each cell's outputs, from a new kernel in `home` or an empty folder. A cell has `seconds` to run."""
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient
    from nbclient.exceptions import CellTimeoutError, DeadKernelError
    from nbformat import v4

    notebook = v4.new_notebook(cells=[v4.new_code_cell(cell) for cell in cells])
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # With no folders to search, the kernel is this very Python, which has masklab.
        manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        if os.name == "posix":
            manager.transport, manager.ip = "ipc", os.path.join(folder, "kernel")
        client = NotebookClient(
            notebook,
            manager,
            timeout=seconds,
            interrupt_on_timeout=True,
            allow_errors=True,
            shutdown_kernel="immediate",
            resources={"metadata": {"path": str(home or folder)}},
        )
        with suppress(CellTimeoutError, DeadKernelError):
            client.execute(cleanup_kc=True)
    return [cell.outputs for cell in notebook.cells]


def keep_marks(file: str) -> None:
    """Runs in the student's kernel. Each mark goes to the file at once, so a later crash loses none."""

    def keep(mark: Mark) -> None:
        with open(file, "a", encoding="utf-8") as journal:
            print(json.dumps(asdict(mark)), file=journal)

    checks.OBSERVERS.append(keep)


def _kept_marks(journal: Path) -> list[Mark]:
    marks = []
    for line in journal.read_text("utf-8", "replace").splitlines():
        with suppress(ValueError, TypeError):  # a line that a crash cut short
            marks.append(Mark(**json.loads(line)))
    return marks


def _why_unchecked(exercise: Exercise, outputs: Sequence[dict[str, Any]], seconds: int) -> str:
    errors = {output.get("ename") for output in outputs}
    if "NameError" in errors:
        return f"The notebook does not define {exercise.variable}."
    if "KeyboardInterrupt" in errors:
        return f"The check did not end within {seconds} seconds."
    return "The notebook crashed, or could not be interrupted."


def mark_notebook(name: PurePath, files: Mapping[PurePath, Path], seconds: int) -> list[Mark]:
    """Run the notebook among copies of the `files`, of which it is one. Saved outputs count for nothing.

    An answer is judged when its check runs. One that has not passed by the end is judged again then, since
    a student may have deleted the check, or mended the answer further down.
    """
    cells = read_cells(files[name])
    if not (wanted := exercises_of(labs_in(cells))):
        raise MasklabError(f"{name.name} is none of the labs: it checks no exercise")
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        home, journal = Path(folder, "work"), Path(folder, "marks")
        journal.touch()
        for file, path in files.items():
            with suppress(FileExistsError, NotADirectoryError):  # a file has the name of a shared folder
                (home / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, home / file)
        module = f"__import__('importlib').import_module({__name__!r})"
        first = f"{module}.keep_marks({str(journal)!r})"
        last = [f"{module}.check_again({str(journal)!r}, {one.number!r}, {one.variable})" for one in wanted]
        outputs = execute([first, *cells, *last], seconds, home / name.parent)[-len(last) :]
        kept = _kept_marks(journal)
    marks = []
    for exercise, shown in zip(wanted, outputs, strict=True):
        tries = [mark for mark in kept if mark.exercise == exercise.number]
        unchecked = Mark(exercise.number, False, _why_unchecked(exercise, shown, seconds))
        marks.append([*filter(None, tries), *tries, unchecked][0])
    return marks


def check_again(journal: str, number: str, answer: object) -> None:
    """Runs in the student's kernel, after the notebook."""
    if not any(mark for mark in _kept_marks(Path(journal)) if mark.exercise == number):
        checks.check(number, answer)
