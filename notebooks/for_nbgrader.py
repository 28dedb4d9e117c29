"""The settings with which nbgrader gives students the labs' starting points, and their checks enough time."""

from typing import Any

from nbformat import NotebookNode
from nbgrader.converters import GenerateAssignment
from nbgrader.preprocessors import ClearSolutions

from .handout import cell_text, has_starter

CELL_SECONDS = 120


class KeepStarters(ClearSolutions):  # type: ignore[misc]
    """nbgrader puts a stub of Python in place of a solution, even in C. This puts the starting point."""

    def preprocess_cell(
        self, cell: NotebookNode, resources: Any, cell_index: int
    ) -> tuple[NotebookNode, Any]:
        if has_starter(cell.source) or cell.source.startswith("%%masklab"):
            cell.source = cell_text(cell.source, solved=False)
            return cell, resources
        cell, resources = super().preprocess_cell(cell, resources, cell_index)
        return cell, resources


def configure(config: Any) -> None:
    """Called by a course's nbgrader_config.py."""
    usual = GenerateAssignment.preprocessors.default()
    config.GenerateAssignment.preprocessors = [
        KeepStarters if one is ClearSolutions else one for one in usual
    ]
    config.Execute.timeout = config.ExecutePreprocessor.timeout = CELL_SECONDS
