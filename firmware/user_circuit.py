"""A user's circuit: a Python file that defines `circuit(c)` and, if it likes, `GADGET`."""

import re
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..core.errors import MasklabError
from ..core.isa.registry import PROCESSORS
from .codegen import Generated, render


def _explain(error: BaseException, path: Path) -> MasklabError:
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
    ]
    line, cause = lines[-1] if lines else None, str(error)
    if isinstance(error, SyntaxError):
        line, cause = error.lineno, error.msg
    kind = "" if isinstance(error, MasklabError) else f"{type(error).__name__}: "
    return MasklabError(f"{path.name}{f':{line}' if line else ''}: {kind}{cause}")


def generate_circuit(
    path: Path, variant: str, settings: Mapping[str, str], cpu: str, exporting: bool
) -> tuple[Generated, Mapping[str, int]]:
    """The files, and each buffer's size in words. The file is run, like any Python script."""
    from ..masking import Gadget, compile_circuit

    stem = re.sub(r"\W", "_", f"{path.stem}_{variant}", flags=re.ASCII)
    name = f"circuit_{stem}" if not stem[0].isalpha() else stem
    function, namespace = (
        name if exporting else "masklab_target",
        dict[str, Any](__name__="circuit", __file__=str(path)),
    )
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), namespace)
        if not callable(namespace.get("circuit")):
            raise MasklabError("the file must define a function circuit(c)")
        gadget = settings.get("gadget", namespace.get("GADGET"))
        if not isinstance(gadget, Gadget | str | None):
            raise MasklabError("GADGET must be a masking.Gadget or a gadget's name")
        assembly = compile_circuit(
            namespace["circuit"], variant=variant, gadget=gadget, name=function, cpu=cpu
        )
    except (Exception, SystemExit) as error:
        raise _explain(error, path) from error
    random_words = assembly.random_words[function]
    values = {"cipher": stem, "variant": variant, "masked": variant != "fixsliced", "words": assembly.words}
    header = render(
        "circuit.h.j2",
        name,
        **values,
        random_words=random_words,
        function=function,
        processor=PROCESSORS[cpu].title,
    )
    return Generated(
        name, {f"{name}.h": header, f"{name}.S": assembly.text}, 1, (0, random_words)
    ), assembly.words
