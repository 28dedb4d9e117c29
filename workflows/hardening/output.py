"""The files that a repair writes, besides its assembly."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ...core.errors import MasklabError
from ...core.user_code import run_file
from ...firmware import Image
from ...firmware.reassembly import Reassembly

#: A description in a notebook's cell begins by saying where the notebook is.
_CELL_PLACE = re.compile(rb"\A__file__ = ('[^\n]*?'|\"[^\n]*?\")(; |(?=\n))")


def _imported(script: Path, folder: Path, seen: set[Path]) -> Iterator[Path]:
    """The files of the modules and packages in a folder that a script imports, and that those do."""
    for node in ast.walk(ast.parse(script.read_bytes())):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for name in [node.module] if isinstance(node, ast.ImportFrom) and node.module else names:
            top = folder / name.partition(".")[0]
            for file in sorted({top.with_suffix(".py"), *top.rglob("*.py")} - seen):
                if file.is_file():
                    seen.add(file)
                    yield file
                    yield from _imported(file, folder, seen)


def trouble_with(written: Sequence[Path], image: Image) -> Iterator[str]:
    """A note if the copy of the description does not run where it now is."""
    script = image.spec.description
    for copy in (path for path in written if script and path == written[0].with_name(script.name)):
        try:
            run_file(copy)
        except MasklabError as error:
            yield f"Copy what {copy} reads to its side, since it does not run there yet: {error}"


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
        for path in _imported(script, script.parent, {script}):
            files[path.relative_to(script.parent).as_posix()] = path.read_bytes()
    return files
