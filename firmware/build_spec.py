"""What is to be built: a catalogue entry, or the user's own files or circuit."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..core import ciphers
from ..core.arguments import MAX_BYTES
from ..core.ciphers import Aead
from ..core.errors import MasklabError
from ..core.parsing import choose, whole_number
from ..core.shares import MAX_SHARES
from ..core.user_code import run_file
from .binaries.objects import OBJECT_SUFFIXES
from .catalogue import Entry, find_entry
from .codegen import Generated, generate
from .described.linked_elf import LinkedElf
from .function import Function
from .image import BufferSizes
from .platforms import Platform
from .user_circuit import generate_circuit

SOURCE_SUFFIXES = (".c", ".S", ".s", *OBJECT_SUFFIXES, ".py")
_DEFAULT_BUFFER_BYTES = 16


@dataclass(frozen=True)
class BuildSpec:
    """Everything about one build that depends on its target.

    Attributes:
        name: The cipher's name, or that of the user's first file.
        cipher: The reference cipher that the outputs must match, if there is one.
        variant: The catalogue's variant, or None for a user's code.
        layout: The shares and the sizes of the buffers.
        sources: The package's own files, relative to its C folder.
        files: The user's files.
        defines: The macros that `sources` are compiled with.
        generated: The files that the masking compiler wrote.
        settings: The value of each of the variant's choices.
        function: The description of the function under test, if it has one.
        linked: The user's ELF file, if that function lies in one.
        description: The Python file that describes the function, if one was named.
    """

    name: str
    cipher: str | None
    variant: str | None
    layout: BufferSizes
    sources: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    defines: Mapping[str, int] = field(default_factory=dict)
    generated: Generated | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    function: Function | None = None
    linked: LinkedElf | None = None
    description: Path | None = None


def _check_settings(
    given: Mapping[str, str], choices: Mapping[str, Sequence[str]], title: str
) -> dict[str, str]:
    """The given settings in their proper spelling. Each must be one of the `choices`."""
    if given and not choices:
        raise MasklabError(f"`settings=` does not apply: {title} has no choices")
    named = {choose(name, choices, f"choice for {title}"): value for name, value in given.items()}
    return {name: choose(value, choices[name], name) for name, value in named.items()}


def _builtin_layout(entry: Entry, random_words: Sequence[int], platform: Platform) -> BufferSizes:
    reference = ciphers.get(entry.cipher)
    layout = BufferSizes(
        shares=entry.shares,
        key=reference.key_bytes,
        input=reference.block_bytes,
        output=reference.block_bytes,
        random=4 * sum(random_words),
        blocks=entry.defines.get("BLOCKS", 1),
    )
    if not isinstance(reference, Aead):
        return layout
    sealed_bytes = platform.aead_bytes + reference.tag_bytes
    return replace(
        layout,
        input=sealed_bytes,
        output=sealed_bytes,
        ad=platform.aead_bytes,
        nonce=reference.nonce_bytes,
        tag=reference.tag_bytes,
    )


def builtin_target(
    cipher: str, variant: str | None, optimize: str, given: Mapping[str, str], platform: Platform
) -> BuildSpec:
    """A catalogue entry, with the `given` settings. If its code is generated, that happens here."""
    entry = find_entry(cipher, variant, platform.architecture)
    settings = {name: values[0] for name, values in entry.choices.items()}
    settings |= _check_settings(given, entry.choices, f"{entry.cipher} {entry.variant}")
    reference = ciphers.get(entry.cipher)
    random_words = entry.random_words_with(settings)
    layout = _builtin_layout(entry, random_words, platform)
    defines = {"HAS_KEY_SCHEDULE": int(not isinstance(reference, Aead) or reference.has_key_schedule)}
    target = BuildSpec(entry.cipher, entry.cipher, entry.variant, layout, defines=defines, settings=settings)
    if not entry.sources:
        generated = generate(entry, optimize, settings, platform.cpu)
        # Masked code that works on several blocks at once needs a mask for each block that is not in use.
        spare_bytes = (entry.shares - 1) * (generated.blocks - 1) * reference.block_bytes
        layout = replace(
            layout, random=4 * sum(generated.random_words) + spare_bytes, blocks=generated.blocks
        )
        return replace(target, layout=layout, generated=generated)
    names = ("KEY_RANDOM_WORDS", "BLOCK_RANDOM_WORDS", "MODE_RANDOM_WORDS")
    defines |= {
        **entry.defines,
        **dict(zip(names, random_words, strict=True)),
        **{f"{name}_{value}".upper().replace("-", "_"): 1 for name, value in settings.items()},
        "BLOCK_BYTES": reference.block_bytes,
    }
    return replace(target, sources=(*entry.sources, "harness/builtin.c"), defines=defines)


def circuit_target(
    file: str,
    variant: str | None,
    given: Mapping[str, str],
    platform: Platform,
    *,
    cipher: str | None = None,
    shares: int | None = None,
    exporting: bool = False,
    namespace: Mapping[str, Any] | None = None,
) -> BuildSpec:
    """A user's circuit, which declares its own buffers. By default it is masked.

    `namespace` holds what the file defines, if it has been run already.
    """
    from ..masking.gadgets import GADGETS
    from ..masking.variants import circuit_variant

    path = user_target([file], None, shares, dict.fromkeys(("key", "input", "output", "random"))).files[0]
    default = "fixsliced" if shares == 1 else "masked"
    chosen = circuit_variant(variant or default)
    if shares not in (None, chosen.shares):
        raise MasklabError(f'`shares={shares}` contradicts `variant="{chosen.name}"`')
    choices = {"gadget": list(GADGETS)} if chosen.masked else {}
    settings = _check_settings(given, choices, f"{path.name} {chosen.name}")

    generated, words = generate_circuit(
        path, namespace or run_file(path), chosen, settings, platform.cpu, exporting=exporting
    )
    sizes = {name: 4 * count for name, count in words.items()}
    sizes["random"] = 4 * sum(generated.random_words)
    if not sizes["input"]:
        raise MasklabError(f"{path.name}: the circuit has no input; begin it with c.input(words)")
    target = user_target([file], cipher, chosen.shares, sizes)
    return replace(target, files=(), generated=generated, settings={"variant": chosen.name, **settings})


def user_target(
    files: Sequence[str | os.PathLike[str]],
    cipher: str | None,
    shares: int | None,
    sizes: Mapping[str, int | None],
) -> BuildSpec:
    """A user's source files. `sizes` gives the bytes of each buffer, or None for its default."""
    paths = [Path(file).expanduser() for file in files]
    for path in paths:
        if path.suffix not in SOURCE_SUFFIXES:
            raise MasklabError(
                f"cannot build {path}: code ends in .c, .S, .s, .o or .a, a description or a circuit in .py, "
                "and firmware in .elf or .hex"
            )
        if not path.is_file():
            raise MasklabError(f"the source file {path} does not exist")
    claimed, layout = user_layout(cipher, shares, sizes)
    unique = tuple(dict.fromkeys(path.absolute() for path in paths))
    return BuildSpec(paths[0].name, claimed, None, layout, files=unique)


def function_target(function: Function, linked: LinkedElf | None) -> BuildSpec:
    """A described function, in its source files or in a `linked` ELF file."""
    files = () if linked else tuple(path.absolute() for path in function.paths)
    for path in files:
        if path.suffix not in SOURCE_SUFFIXES[:-1] or not path.is_file():
            raise MasklabError(
                f"cannot build {path}: `files=` takes .c, .S, .s, .o and .a files, or one .elf"
            )
    layout = BufferSizes.of(function.signature)
    return BuildSpec(function.symbol, None, None, layout, files=files, function=function, linked=linked)


def user_layout(
    cipher: str | None, shares: int | None, sizes: Mapping[str, int | None], may_be_empty: bool = False
) -> tuple[str | None, BufferSizes]:
    """The cipher that a user's code claims to be, and its buffers.

    With `may_be_empty` the input and the output may have no bytes, as those of a serial command may.
    """
    defaults = dict.fromkeys(sizes, _DEFAULT_BUFFER_BYTES)
    reference = ciphers.get(cipher) if cipher else None
    if isinstance(reference, Aead):
        raise MasklabError(
            f"your own code is given no nonce, so it can claim only a block cipher, not {cipher}"
        )
    if reference:
        defaults |= {
            "key": reference.key_bytes,
            "input": reference.block_bytes,
            "output": reference.block_bytes,
        }
    chosen = {}
    for name, size in sizes.items():
        lowest = 1 if name in ("input", "output") and not may_be_empty else 0
        wanted = defaults[name] if size is None else size
        chosen[name] = whole_number(wanted, f"`{name}_bytes=`", lowest, MAX_BYTES)
        if reference and name != "random" and chosen[name] != defaults[name]:
            raise MasklabError(f"{reference.name} needs `{name}_bytes={defaults[name]}`, not {size}")
    shares = whole_number(1 if shares is None else shares, "`shares=`", 1, MAX_SHARES)
    claimed = reference.name if reference else None
    return claimed, BufferSizes(shares, **chosen, described=None)
