"""From what a user names and sets to a target and its compiler flags."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from ..core import ciphers
from ..core.errors import MasklabError
from ..core.parsing import choose
from .build_spec import BuildSpec, builtin_target, circuit_target, user_target
from .platforms import Platform

PathLike: TypeAlias = str | os.PathLike[str]
Settings: TypeAlias = Mapping[str, str] | Sequence[str]

OPTIMIZE = {"speed": "-O2", "size": "-Os"}


def as_list(values: PathLike | Sequence[PathLike]) -> list[str]:
    return [os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values)]


def split_flags(cflags: str | Sequence[str]) -> list[str]:
    try:
        return shlex.split(cflags, posix=os.name != "nt") if isinstance(cflags, str) else list(cflags)
    except ValueError as error:
        raise MasklabError(f"cannot read the compiler flags {cflags!r}: {error}") from None


def is_cipher_name(name: str) -> bool:
    return not Path(name).suffix and Path(name).name == name


def is_elf_name(name: str) -> bool:
    return Path(name).suffix.lower() == ".elf"


def choose_goal(optimize: str | None, platform: Platform) -> str:
    return choose(optimize or platform.optimize, OPTIMIZE, "optimisation goal")


def read_settings(settings: Settings) -> Mapping[str, str]:
    if isinstance(settings, Mapping):
        return settings
    pairs: dict[str, str] = {}
    for text in as_list(settings):
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals or pairs.setdefault(name, value) != value:
            raise MasklabError(f"--set takes NAME=VALUE, once for each name, not {text!r}")
    return pairs


def choose_target(
    names: Sequence[str],
    variant: str | None,
    optimize: str,
    settings: Settings,
    platform: Platform,
    cipher: str | None,
    shares: int | None,
    sizes: Mapping[str, int | None],
) -> BuildSpec:
    given = read_settings(settings)
    sized = any(size is not None for size in sizes.values())
    if len(names) == 1 and is_cipher_name(names[0]):
        name = ciphers.get(names[0]).name
        if shares is not None or sized:
            raise MasklabError(f"--shares and the buffer sizes describe your own code; {name} has its own")
        if cipher is not None and ciphers.get(cipher).name != name:
            raise MasklabError(f"the target is {name}, but --cipher says {cipher}")
        return builtin_target(name, variant, optimize, given, platform)
    if any(Path(name).suffix == ".py" for name in names):
        if names[1:] or sized:
            raise MasklabError(
                "a circuit is one .py file that declares its own buffers; drop the other files and sizes"
            )
        if platform.is_aarch64:
            raise MasklabError(f"circuits are not compiled for {platform.name}; choose a microcontroller")
        return circuit_target(names[0], variant, cipher, shares, given, platform)
    chosen = user_target(names, cipher, shares, sizes)
    if variant is not None or given:
        raise MasklabError("--variant and --set are for built-in ciphers and circuits, not for your own code")
    return chosen


def user_flags(
    include_dirs: PathLike | Sequence[PathLike], defines: str | Sequence[str], cflags: str | Sequence[str]
) -> list[str]:
    folders = [Path(folder).expanduser() for folder in as_list(include_dirs)]
    for folder in folders:
        if not folder.is_dir():
            raise MasklabError(f"the include folder {folder} does not exist")
    return [
        *(f"-I{folder.absolute()}" for folder in folders),
        *(f"-D{define}" for define in as_list(defines)),
        *split_flags(cflags),
    ]
