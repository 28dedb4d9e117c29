"""Finding notebooks whose code is the same."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from ...core import MasklabError
from ...notebooks import material
from ...notebooks.handout import code_cells, version
from .hand_ins import HandIn
from .run_notebook import read_cells

_MOST_NAMES = 5


def _essence(cells: Iterable[str]) -> str:
    """The code without comments and spaces. An assembler's `#8` and C's `#include` are no comments."""
    text = "\n".join(cells).replace(".require()", "")
    return re.sub(r"#(?!\d|include|define).*|// .*|\s", "", text)


def remarks_on_copies(hand_ins: Mapping[str, HandIn]) -> dict[str, list[str]]:
    """What there is to say of each student's notebooks. Saved outputs, prose and comments are ignored."""
    authors: dict[str, dict[str, str]] = {}
    for student, hand_in in hand_ins.items():
        for name, path in hand_in.with_suffix(".ipynb").items():
            with suppress(MasklabError):
                authors.setdefault(_essence(read_cells(path)), {})[student] = name.name
    if not authors:
        return {}
    ours = {
        _essence(code_cells(version(lab, solved))): "masklab's solution" if solved else "the unchanged lab"
        for lab in material.labs()
        for solved in (False, True)
    }
    remarks: dict[str, list[str]] = {}
    for code, files in authors.items():
        for student, file in files.items():
            others = [other for other in files if other != student]
            if code and others and ours.get(code) != "the unchanged lab":
                more = f" and {len(others) - _MOST_NAMES} more" if len(others) > _MOST_NAMES else ""
                names = ", ".join(others[:_MOST_NAMES]) + more
                remarks.setdefault(student, []).append(f"{file} is identical to the notebook of {names}")
            if code in ours:
                remarks.setdefault(student, []).append(f"{file} is identical to {ours[code]}")
    return remarks
