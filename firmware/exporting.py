"""Writing a cipher or a circuit as source files for another project."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..core import ciphers
from ..core.errors import MasklabError
from ..core.output_paths import require_empty, write_files
from ..core.parsing import find_name
from .build_options import PathLike, Settings, as_list, choose_goal, is_cipher_name, read_settings
from .build_spec import BuildSpec, builtin_target, circuit_target
from .catalogue import CATALOGUE, find_entry
from .codegen import render
from .debug.source_text import SOURCE_FOLDER
from .platforms import DEFAULT_PLATFORM, PLATFORMS, Platform, get_platform

_INCLUDE = re.compile(r'#include (?:"(.+)"|<masklab\.h>)')
_PROTOTYPE = re.compile(r"^(?:void|int|uint32_t) (\w+)\([^;{]*\);", re.M)


def export(
    target: PathLike,
    out: PathLike,
    *,
    variant: str | None = None,
    optimize: str | None = None,
    settings: Settings = (),
    platform: str | None = None,
) -> list[Path]:
    """Write a cipher or a circuit as source files that stand alone, for use in another project.

    Args:
        target: A built-in cipher's name, or a `.py` circuit.
        out: A new or empty folder.
        variant: Which implementation, with the same default as in `build`.
        optimize: `"speed"` or `"size"`, by default whichever suits the platform.
        settings: The variant's own choices, as a mapping or as texts of the form `NAME=VALUE`.
        platform: The board whose processor the assembly is for. The default is `"CWLITEARM"`, or else the
            first platform on which the variant runs.

    Returns:
        The files that were written, the header first.

    Raises:
        MasklabError: If the folder holds files already, or the target cannot be exported.
    """
    (name,) = as_list([target])
    given = read_settings(settings)
    board = get_platform(platform or _default_platform(name, variant))
    optimize = choose_goal(optimize, board)
    require_empty(out)
    if is_cipher_name(name):
        chosen = builtin_target(name, variant, optimize, given, board)
    elif Path(name).suffix == ".py":
        chosen = circuit_target(name, variant, given, board, exporting=True)
    else:
        raise MasklabError(f"cannot export {name}; name a cipher or a .py circuit")
    files = chosen.generated.files if chosen.generated else _c_files(chosen, board)
    return write_files(out, {file: text.encode() for file, text in files.items()})


def _default_platform(name: str, variant: str | None) -> str:
    """The default platform, unless the variant runs only on others."""
    cipher = find_name(name, ciphers.CIPHERS)
    entries = [
        entry
        for entry in CATALOGUE
        if entry.cipher == cipher and variant and find_name(variant, [entry.variant])
    ]
    for platform in (PLATFORMS[DEFAULT_PLATFORM], *PLATFORMS.values()):
        if any(entry.runs_on(platform.architecture) for entry in entries):
            return platform.name
    return DEFAULT_PLATFORM


def _inlined(path: Path, seen: set[Path]) -> Iterator[str]:
    """The lines of a source, with those of the package's headers in place of each `#include`."""
    depth = -1 if path.suffix == ".h" else 0  # of nested conditions. A header's guard is not one
    for line in path.read_text("utf-8").splitlines(keepends=True):
        if line.startswith("#if"):
            depth += 1
        elif line.startswith("#endif"):
            depth -= 1
        if not (include := _INCLUDE.match(line)):
            yield line
            continue
        header = (path.parent / include[1]).resolve() if include[1] else SOURCE_FOLDER / "export" / "marks.h"
        if header not in seen:
            known = seen if depth <= 0 else set(seen)  # what a condition may skip is needed again
            known.add(header)
            yield from _inlined(header, known)


def _c_files(target: BuildSpec, platform: Platform) -> dict[str, str]:
    """A header, and one whole file for each of a C entry's sources. The last also gets the interface."""
    entry = find_entry(target.name, target.variant, platform.architecture)
    cipher = ciphers.get(entry.cipher)
    name = entry.identifier
    layout = target.layout
    if layout.tag and entry.shares > 1:
        raise MasklabError(
            f"NIST's interface has no shares for {entry.variant} to use; export masked instead"
        )
    *others, last = (SOURCE_FOLDER / source for source in entry.sources)
    paths = {f"{name}.c": last, **{f"{name}_{path.name}": path for path in others}}
    bodies = {file: "".join(_inlined(path, set())) for file, path in paths.items()}

    # A prefix on all that the linker sees lets several exports be linked together.
    shared = sorted({function for body in bodies.values() for function in _PROTOTYPE.findall(body)})
    macros = {"SHARES": layout.shares, "BLOCKS": layout.blocks, "KEY_BYTES": layout.key}
    macros |= {"NONCE_BYTES": layout.nonce, "TAG_BYTES": layout.tag, **target.defines}
    definitions = [*macros.items(), *((function, f"{name}_{function}") for function in shared)]
    preamble = f"/* Exported by masklab, under its MIT licence. See {name}.h. */\n"
    preamble += "".join(f"#define {macro} {value}\n" for macro, value in definitions)
    bodies[f"{name}.c"] += "\n" + render("plain_aead.c" if layout.tag else "plain_block.c", name)
    header = render(
        "plain.h.j2",
        name,
        cipher=entry.cipher,
        variant=entry.variant,
        settings="".join(f", {choice}={value}" for choice, value in target.settings.items()),
        files=" and ".join(paths),
        processor=" or ".join(entry.only_on) or "any little-endian processor",
        masked=entry.shares == 2,
        constant_time=entry.constant_time,
        keeps_key=target.defines["HAS_KEY_SCHEDULE"],
        layout=layout,
        longest=cipher.longest_bytes if isinstance(cipher, ciphers.Aead) else None,
        key_random_words=entry.random_words[0],
        random_words=entry.random_words[1],
        key_words=entry.key_words,
    )
    return {f"{name}.h": header, **{file: f"{preamble}\n{body}" for file, body in bodies.items()}}
