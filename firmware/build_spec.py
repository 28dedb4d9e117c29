"""What is to be built: a catalogue entry, or the user's own files or circuit."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core import ciphers
from ..core.ciphers import Aead
from ..core.errors import MasklabError
from ..core.parsing import choose, whole_number
from .catalogue import find_entry
from .codegen import Generated, generate
from .image import BufferSizes
from .platforms import Platform
from .user_circuit import generate_circuit

SOURCE_SUFFIXES = (".c", ".S", ".s", ".py")
CIRCUIT_VARIANTS = ("masked", "masked-strict", "masked-paper", "fixsliced")
MAX_BUFFER_BYTES = 1024
MAX_RANDOM_BYTES = 16384


@dataclass(frozen=True)
class BuildSpec:
    """`sources` are the package's own, relative to its C folder. `files` are the user's."""

    name: str
    cipher: str | None
    variant: str | None
    layout: BufferSizes
    sources: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    defines: Mapping[str, int] = field(default_factory=dict)
    generated: Generated | None = None
    settings: Mapping[str, str] = field(default_factory=dict)


def _settle(given: Mapping[str, str], choices: Mapping[str, Sequence[str]], title: str) -> dict[str, str]:
    """The given `--set` values in their proper spelling."""
    if given and not choices:
        raise MasklabError(f"--set does not apply: {title} has no choices")
    named = {choose(name, choices, f"choice for {title}"): value for name, value in given.items()}
    return {name: choose(value, choices[name], name) for name, value in named.items()}


def builtin_target(
    cipher: str, variant: str | None, optimize: str, given: Mapping[str, str], platform: Platform
) -> BuildSpec:
    entry = find_entry(cipher, variant, platform.architecture)
    settings = {name: values[0] for name, values in entry.choices.items()}
    settings |= _settle(given, entry.choices, f"{entry.cipher} {entry.variant}")
    reference = ciphers.get(entry.cipher)
    block = reference.primitive
    sizes = {"input": block.block_bytes, "output": block.block_bytes}
    if isinstance(reference, Aead):
        text = platform.aead_bytes + reference.tag_bytes
        sizes = {"input": text, "output": text, "ad": platform.aead_bytes}
        sizes |= {"nonce": reference.nonce_bytes, "tag": reference.tag_bytes}
    blocks = entry.defines.get("BLOCKS", 1)
    layout = BufferSizes(
        entry.shares, key=reference.key_bytes, random=entry.random_bytes, blocks=blocks, **sizes
    )
    target = BuildSpec(entry.cipher, entry.cipher, entry.variant, layout, settings=settings)
    if not entry.sources:
        generated = generate(entry, optimize, settings, platform.cpu)
        spare_bytes = (entry.shares - 1) * (generated.blocks - 1) * block.block_bytes
        layout = replace(
            layout, random=4 * sum(generated.random_words) + spare_bytes, blocks=generated.blocks
        )
        return replace(target, layout=layout, generated=generated)
    names = ("KEY_RANDOM_WORDS", "BLOCK_RANDOM_WORDS", "MODE_RANDOM_WORDS")
    defines = {
        **entry.defines,
        **dict(zip(names, entry.random_words, strict=True)),
        **{f"{name}_{value}".upper().replace("-", "_"): 1 for name, value in settings.items()},
        "BLOCK_BYTES": block.block_bytes,
        "HAS_KEY_SCHEDULE": int(not isinstance(reference, Aead) or reference.has_key_schedule),
    }
    return replace(target, sources=(*entry.sources, "harness/builtin.c"), defines=defines)


def circuit_target(
    file: str,
    variant: str | None,
    cipher: str | None,
    shares: int | None,
    given: Mapping[str, str],
    platform: Platform,
    exporting: bool = False,
) -> BuildSpec:
    """A circuit declares its own buffers. It is masked unless the variant or `shares` says otherwise."""
    from ..masking.gadgets import GADGETS

    path = user_target([file], None, shares, dict.fromkeys(("key", "input", "output", "random"))).files[0]
    variant = choose(
        variant or ("fixsliced" if shares == 1 else "masked"), CIRCUIT_VARIANTS, "circuit variant"
    )
    own_shares = 1 if variant == "fixsliced" else 2
    if shares not in (None, own_shares):
        raise MasklabError(f"--shares {shares} contradicts --variant {variant}")
    settings = _settle(given, {"gadget": list(GADGETS)} if own_shares == 2 else {}, f"{path.name} {variant}")
    generated, words = generate_circuit(path, variant, settings, platform.cpu, exporting)
    sizes = {name: 4 * count for name, count in words.items()} | {"random": 4 * generated.random_words[1]}
    if not sizes["input"]:
        raise MasklabError(f"{path.name}: the circuit has no input; begin it with c.input(words)")
    target = user_target([file], cipher, own_shares, sizes)
    return replace(target, files=(), generated=generated, settings={"variant": variant, **settings})


def user_target(
    files: Sequence[str | os.PathLike[str]],
    cipher: str | None,
    shares: int | None,
    sizes: Mapping[str, int | None],
) -> BuildSpec:
    """`sizes` gives the key, input, output and random buffers, or None for the default."""
    paths = [Path(file).expanduser() for file in files]
    for path in paths:
        if path.suffix not in SOURCE_SUFFIXES:
            raise MasklabError(
                f"cannot build {path}: source files end in .c or .S, a circuit in .py and firmware in .elf"
            )
        if not path.is_file():
            raise MasklabError(f"the source file {path} does not exist")
    claimed, layout = user_layout(cipher, shares, sizes)
    unique = tuple(dict.fromkeys(path.absolute() for path in paths))
    return BuildSpec(paths[0].name, claimed, None, layout, files=unique)


def user_layout(
    cipher: str | None, shares: int | None, sizes: Mapping[str, int | None], least_output: int = 1
) -> tuple[str | None, BufferSizes]:
    """The cipher that a user's code claims to be, and its buffers."""
    defaults = dict.fromkeys(sizes, 16)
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
        lowest = {"input": 1, "output": least_output}.get(name, 0)
        highest = MAX_RANDOM_BYTES if name == "random" else MAX_BUFFER_BYTES
        chosen[name] = whole_number(
            defaults[name] if size is None else size, f"--{name}-bytes", lowest, highest
        )
        if reference and name != "random" and chosen[name] != defaults[name]:
            raise MasklabError(f"{reference.name} needs --{name}-bytes {defaults[name]}, not {size}")
    layout = BufferSizes(whole_number(1 if shares is None else shares, "--shares", 1, 2), **chosen)
    return reference.name if reference else None, layout
