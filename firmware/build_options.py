"""The options of a build, and the choice of what to build from them."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from ..core import ciphers
from ..core.errors import MasklabError
from ..core.parsing import choose, find_name
from .build_spec import BuildSpec, builtin_target, circuit_target, user_target
from .catalogue import VARIANTS, cipher_name
from .platforms import Platform

PathLike: TypeAlias = str | os.PathLike[str]
Settings: TypeAlias = Mapping[str, str] | Sequence[str]

#: The compiler flag for each optimisation goal.
OPTIMIZE = {"speed": "-O2", "size": "-Os"}


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """The keywords of `firmware.build` and `dudect.Host`, as they were given. `build` describes each."""

    variant: str | None = None
    platform: str | None = None
    compiler: str | None = None
    optimize: str | None = None
    settings: Settings = ()
    window: str = "cipher"
    protocol: str | None = None
    include_dirs: PathLike | Sequence[PathLike] = ()
    defines: str | Sequence[str] = ()
    cflags: str | Sequence[str] = ()
    cipher: str | None = None
    shares: int | None = None
    key_bytes: int | None = None
    input_bytes: int | None = None
    output_bytes: int | None = None
    random_bytes: int | None = None
    command: str | None = None
    key_command: str | None = None
    mask_command: str | None = None
    baud: int | None = None

    @cached_property
    def choices(self) -> Mapping[str, str]:
        """`settings`, as a value for each name."""
        return read_settings(self.settings)

    @cached_property
    def flags(self) -> list[str]:
        """The compiler flags that `include_dirs`, `defines` and `cflags` amount to."""
        folders = [Path(folder).expanduser() for folder in as_list(self.include_dirs)]
        for folder in folders:
            if not folder.is_dir():
                raise MasklabError(f"the include folder {folder} does not exist")
        return [
            *(f"-I{folder.absolute()}" for folder in folders),
            *(f"-D{define}" for define in as_list(self.defines)),
            *split_flags(self.cflags),
        ]

    @property
    def sizes(self) -> dict[str, int | None]:
        """The bytes in each buffer, or None for its default."""
        return {
            "key": self.key_bytes,
            "input": self.input_bytes,
            "output": self.output_bytes,
            "random": self.random_bytes,
        }

    @property
    def gives_sizes(self) -> bool:
        return any(size is not None for size in self.sizes.values())

    @property
    def describes_code(self) -> bool:
        """Whether it says anything of a user's code: its cipher, its shares or its buffers."""
        return self.cipher is not None or self.shares is not None or self.gives_sizes

    @property
    def describes_serial_commands(self) -> bool:
        """Whether it says how to talk to external firmware."""
        given = (self.command, self.key_command, self.mask_command, self.baud)
        return any(value is not None for value in given)


def _refuse_mapping(values: object) -> None:
    """Its values would be dropped, and so another program would be built than the user meant."""
    if isinstance(values, Mapping):
        raise MasklabError(f'expected a list, such as ["NAME=VALUE"], not the dict {values!r:.60}')


def as_list(values: PathLike | Sequence[PathLike]) -> list[str]:
    """One path or several, as a list of strings."""
    _refuse_mapping(values)
    try:
        return [os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values)]
    except TypeError:
        raise MasklabError(f"expected a name, a path or a list of them, not {values!r:.60}") from None


def split_flags(cflags: str | Sequence[str]) -> list[str]:
    """Compiler flags as a list. A string is split as a shell would split it."""
    _refuse_mapping(cflags)
    try:
        return shlex.split(cflags, posix=os.name != "nt") if isinstance(cflags, str) else list(cflags)
    except ValueError as error:
        raise MasklabError(f"cannot read the compiler flags {cflags!r}: {error}") from None


def is_cipher_name(name: str) -> bool:
    """Whether it is a bare word, with no suffix and no folder. The cipher need not exist."""
    return not Path(name).suffix and Path(name).name == name


def is_elf_name(name: str) -> bool:
    """Whether it names firmware that is built already."""
    return Path(name).suffix.lower() in (".elf", ".hex")


def choose_goal(optimize: str | None, platform: Platform) -> str:
    """`speed` or `size`, by default whichever suits the platform."""
    return choose(optimize or platform.optimize, OPTIMIZE, "optimisation goal")


def read_settings(settings: Settings) -> Mapping[str, str]:
    """A value for each name, from a mapping or from texts of the form `NAME=VALUE`."""
    if isinstance(settings, Mapping):
        return settings
    pairs: dict[str, str] = {}
    for text in as_list(settings):
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals or pairs.setdefault(name, value) != value:
            raise MasklabError(f"`settings=` takes NAME=VALUE, once for each name, not {text!r}")
    return pairs


def choose_target(
    names: Sequence[str],
    options: BuildOptions,
    goal: str,
    platform: Platform,
    namespace: Mapping[str, Any] | None = None,
) -> BuildSpec:
    """What the names stand for: a built-in cipher, a circuit, or a user's C and assembly files.

    `namespace` holds what a circuit's file defines.
    """
    choices = options.choices
    if len(names) == 1 and is_cipher_name(names[0]):
        name = cipher_name(names[0])
        if options.shares is not None or options.gives_sizes:
            raise MasklabError(f"`shares=` and the buffer sizes describe your own code; {name} has its own")
        if options.cipher is not None and cipher_name(options.cipher) != name:
            raise MasklabError(f"the target is {name}, but `cipher=` says {options.cipher}")
        return builtin_target(name, options.variant, goal, choices, platform)

    _refuse_variant_as_target(names)
    if any(Path(name).suffix == ".py" for name in names):
        if len(names) > 1 or options.gives_sizes:
            raise MasklabError(
                "a description or a circuit is one .py file that declares its own buffers; "
                "drop the other files and sizes"
            )
        if platform.is_aarch64:
            raise MasklabError(f"circuits are not compiled for {platform.name}; choose a microcontroller")
        return circuit_target(
            names[0],
            options.variant,
            choices,
            platform,
            cipher=options.cipher,
            shares=options.shares,
            namespace=namespace,
        )

    target = user_target(names, options.cipher, options.shares, options.sizes)
    if options.variant is not None or choices:
        raise MasklabError(
            "`variant=` and `settings=` are for built-in ciphers and circuits, not for your own code"
        )
    return target


def _refuse_variant_as_target(names: Sequence[str]) -> None:
    """Results call a build "gift64 masked", so people ask for it in those words."""
    first, *others = names
    if find_name(first, ciphers.CIPHERS) or Path(first).suffix == ".py":
        for name in others:
            if variant := find_name(name, VARIANTS):
                raise MasklabError(
                    f'{variant} is a variant, not a file; write {first} with `variant="{variant}"`'
                )
