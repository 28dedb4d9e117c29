"""The files that a repair writes, besides its assembly."""

import ast
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ...firmware import Image
from ...firmware.reassembly import Reassembly

#: A description in a notebook's cell begins by saying where the notebook is.
_CELL_PLACE = re.compile(rb"\A__file__ = ('[^\n]*?'|\"[^\n]*?\")(; |(?=\n))")


def _imported_neighbours(script: Path, seen: set[Path]) -> Iterator[Path]:
    """The Python files beside a script that it imports, and that those do."""
    for node in ast.walk(ast.parse(script.read_bytes())):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for name in [node.module] if isinstance(node, ast.ImportFrom) and node.module else names:
            neighbour = script.with_name(f"{name}.py")
            if neighbour.is_file() and neighbour not in seen:
                seen.add(neighbour)
                yield neighbour
                yield from _imported_neighbours(neighbour, seen)


def _description(script: Path, names: list[str], reassembly: Reassembly) -> bytes:
    keywords = {"byte_generator": reassembly.byte_generators, "cflags": reassembly.flags}
    arguments = ", ".join([repr(names), *(f"{name}={value!r}" for name, value in keywords.items() if value)])
    ending = (
        f"\n\n# The repaired files take the place of those above.\nTARGET = TARGET.with_files({arguments})\n"
    )
    return _CELL_PLACE.sub(b"", script.read_bytes()).rstrip() + ending.encode()


def files_to_write(sources: Mapping[str, bytes], image: Image, reassembly: Reassembly) -> dict[str, bytes]:
    """The repaired files, with the objects, headers and description that make the folder whole."""
    files = dict(sources)
    files |= {path.name: path.read_bytes() for path in reassembly.objects}
    names = list(files)
    files |= {name: text.encode() for name, text in image.sources if name.endswith(".h")}
    if script := image.spec.description:
        files[script.name] = _description(script, names, reassembly)
        files |= {path.name: path.read_bytes() for path in _imported_neighbours(script, {script})}
    return files
