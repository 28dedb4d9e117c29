"""What is to be built: a catalogue entry, or the user's own files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..core import ciphers
from ..core.ciphers import Aead
from ..core.errors import MasklabError
from ..core.values import whole_number
from .catalogue import find_entry
from .image import Layout

SOURCE_SUFFIXES = (".c", ".S", ".s")
MAX_AEAD_BYTES = 1024
MAX_BUFFER_BYTES = 1024
MAX_RANDOM_BYTES = 16384


@dataclass(frozen=True)
class Target:
    """`sources` are the package's own, relative to its C folder. `files` are the user's."""

    name: str
    cipher: str | None
    variant: str | None
    layout: Layout
    sources: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    defines: Mapping[str, int] = field(default_factory=dict)


def builtin_target(cipher: str, variant: str | None) -> Target:
    entry = find_entry(cipher, variant)
    reference = ciphers.get(entry.cipher)
    block = reference.block_cipher if isinstance(reference, Aead) else reference
    sizes = {"input": block.block_bytes, "output": block.block_bytes}
    if isinstance(reference, Aead):
        text = MAX_AEAD_BYTES + reference.tag_bytes
        sizes = {"input": text, "output": text, "ad": MAX_AEAD_BYTES}
        sizes |= {"nonce": reference.nonce_bytes, "tag": reference.tag_bytes}
    layout = Layout(entry.shares, key=reference.key_bytes, random=entry.random_bytes, **sizes)
    words = zip(
        ("KEY_RANDOM_WORDS", "BLOCK_RANDOM_WORDS", "MODE_RANDOM_WORDS"), entry.random_words, strict=True
    )
    defines = {**entry.defines, **dict(words), "BLOCK_BYTES": block.block_bytes}
    sources = (*entry.sources, "harness/builtin.c")
    return Target(entry.cipher, entry.cipher, entry.variant, layout, sources, defines=defines)


def user_target(
    files: Sequence[str | os.PathLike[str]],
    cipher: str | None,
    shares: int | None,
    sizes: Mapping[str, int | None],
) -> Target:
    """`sizes` gives the key, input, output and random buffers, or None for the default."""
    paths = [Path(file).expanduser() for file in files]
    for path in paths:
        if path.suffix not in SOURCE_SUFFIXES:
            raise MasklabError(f"cannot build {path}: source files end in .c or .S")
        if not path.is_file():
            raise MasklabError(f"the source file {path} does not exist")
    defaults = dict.fromkeys(sizes, 16)
    reference = ciphers.get(cipher) if cipher else None
    if isinstance(reference, Aead):
        raise MasklabError(f"masklab_target has no nonce, so it can claim only a block cipher, not {cipher}")
    if reference:
        defaults |= {
            "key": reference.key_bytes,
            "input": reference.block_bytes,
            "output": reference.block_bytes,
        }
    chosen = {}
    for name, size in sizes.items():
        lowest, highest = (
            (0, MAX_RANDOM_BYTES) if name == "random" else (int(name != "key"), MAX_BUFFER_BYTES)
        )
        chosen[name] = whole_number(
            defaults[name] if size is None else size, f"--{name}-bytes", lowest, highest
        )
        if reference and name != "random" and chosen[name] != defaults[name]:
            raise MasklabError(f"{reference.name} needs --{name}-bytes {defaults[name]}, not {size}")
    layout = Layout(whole_number(1 if shares is None else shares, "--shares", 1, 2), **chosen)
    unique = tuple(dict.fromkeys(path.absolute() for path in paths))
    return Target(paths[0].name, reference.name if reference else None, None, layout, files=unique)
