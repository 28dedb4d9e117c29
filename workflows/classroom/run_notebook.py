"""Running a student's notebook, and then the course's own checks on what it defined."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...core.errors import MasklabError, install_extra
from ...core.fileio.text import read_text
from ...notebooks import EXERCISES, Mark
from ...notebooks.checks.base import MEDIA_TYPE

_MOST_BYTES = 64 << 20
#: Every notebook calls its checks, so their numbers tell its lab.
_CHECK = re.compile(r"""\bcheck\(\s*["']?(\d+)\.\d""")


def require_jupyter() -> None:
    try:
        import ipykernel  # noqa: F401
        import nbclient  # noqa: F401
    except ImportError:
        raise MasklabError(f"running notebooks needs Jupyter; {install_extra('notebooks')}") from None


def read_cells(path: Path) -> list[str]:
    """The code cells."""
    try:
        cells = json.loads(read_text(path, _MOST_BYTES))["cells"]
        return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise MasklabError(f"{path.name} is not a Jupyter notebook") from None


def execute(cells: Sequence[str], seconds: int) -> list[list[dict[str, Any]]]:
    """Each cell's outputs, from a new kernel in an empty folder. A cell is interrupted after `seconds`."""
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
            resources={"metadata": {"path": folder}},
        )
        with suppress(CellTimeoutError, DeadKernelError):
            client.execute(cleanup_kc=True)
    return [cell.outputs for cell in notebook.cells]


def marks_in(outputs: Sequence[dict[str, Any]]) -> list[Mark]:
    return [Mark(**output["data"][MEDIA_TYPE]) for output in outputs if MEDIA_TYPE in output.get("data", ())]


def mark_notebook(path: Path, seconds: int) -> list[Mark]:
    """Saved outputs and the notebook's own calls of `check` count for nothing."""
    cells = read_cells(path)
    labs = set(_CHECK.findall("\n".join(cells)))
    wanted = [exercise for exercise in EXERCISES.values() if exercise.number.partition(".")[0] in labs]
    if not wanted:
        raise MasklabError(f"{path.name} is none of the labs: it checks no exercise")
    checks = [f"__import__('masklab.notebooks').notebooks.check({e.number!r}, {e.variable})" for e in wanted]
    marks = []
    for exercise, outputs in zip(wanted, execute([*cells, *checks], seconds)[len(cells) :], strict=True):
        errors = {output.get("ename") for output in outputs}
        reason = "The notebook crashed, or could not be interrupted."
        if "NameError" in errors:
            reason = f"The notebook does not define {exercise.variable}."
        elif "KeyboardInterrupt" in errors:
            reason = f"The check did not end within {seconds} seconds."
        marks += marks_in(outputs)[-1:] or [Mark(exercise.number, False, reason)]
    return marks
