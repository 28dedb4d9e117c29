"""A user's circuit: a Python file that defines `circuit(c)` and, if it likes, `GADGET`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.activity import activity
from ..core.errors import MasklabError
from ..core.isa.registry import PROCESSORS
from ..core.user_code import explain
from .codegen import Generated, render

if TYPE_CHECKING:
    from ..masking.variants import Variant


def generate_circuit(
    path: Path,
    namespace: Mapping[str, Any],
    variant: "Variant",
    settings: Mapping[str, str],
    cpu: str,
    *,
    exporting: bool,
) -> tuple[Generated, Mapping[str, int]]:
    """Compile the circuit among the names that a file defines. Also returns each buffer's words."""
    from ..masking import Gadget, compile_circuit

    stem = re.sub(r"\W", "_", f"{path.stem}_{variant.name}", flags=re.ASCII)
    name = stem if stem[0].isalpha() else f"circuit_{stem}"
    function = name if exporting else "masklab_target"
    try:
        if not callable(namespace.get("circuit")):
            raise MasklabError(
                "the file must define TARGET, which describes a function, or a function circuit(c)"
            )
        gadget = settings.get("gadget", namespace.get("GADGET"))
        if not isinstance(gadget, Gadget | str | None):
            raise MasklabError("GADGET must be a masking.Gadget or a gadget's name")
        with activity(f"Generating {path.name} {variant.name}"):
            assembly = compile_circuit(
                namespace["circuit"], variant=variant.name, gadget=gadget, name=function, cpu=cpu
            )
    except (Exception, SystemExit) as error:
        raise explain(error, path) from error
    random_words = assembly.random_words[function]
    header = render(
        "circuit.h.j2",
        name,
        cipher=stem,
        variant=variant.name,
        masked=variant.masked,
        words=assembly.words,
        random_words=random_words,
        function=function,
        processor=PROCESSORS[cpu].title,
    )
    files = {f"{name}.h": header, f"{name}.S": assembly.text}
    return Generated(name, files, blocks=1, random_words=(0, random_words)), assembly.words
