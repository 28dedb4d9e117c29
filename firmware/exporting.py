"""Writing a cipher or a circuit as source files for another project."""

import os
from pathlib import Path

from ..core.errors import MasklabError
from ..core.folders import require_empty, write_files
from .catalogue import CATALOGUE
from .choices import PathLike, Settings, choose_goal, is_cipher_name, read_settings
from .platforms import DEFAULT_PLATFORM, get_platform
from .targets import builtin_target, circuit_target


def export(
    target: PathLike,
    out: PathLike,
    *,
    variant: str | None = None,
    optimize: str | None = None,
    settings: Settings = (),
    platform: str | None = None,
) -> list[Path]:
    """Write a generated cipher or a `.py` circuit, as files for another project, into an empty folder."""
    name, given = os.fspath(target), read_settings(settings)
    board = get_platform(platform or DEFAULT_PLATFORM)
    optimize = choose_goal(optimize, board)
    require_empty(out)
    if is_cipher_name(name):
        chosen = builtin_target(name, variant, optimize, given, board)
    elif Path(name).suffix == ".py":
        chosen = circuit_target(name, variant, None, None, given, board, exporting=True)
    else:
        raise MasklabError(f"cannot export {name}; name a cipher or a .py circuit")
    if chosen.generated is None:
        others = [entry.variant for entry in CATALOGUE if entry.cipher == chosen.cipher and not entry.sources]
        raise MasklabError(
            f"{chosen.variant} is teaching code that needs the harness; export one of {', '.join(others)}"
        )
    return write_files(out, {file: text.encode() for file, text in chosen.generated.files.items()})
