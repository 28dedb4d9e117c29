"""Compiling and linking a target with the harness and a board's HAL."""

import os
import re
import shlex
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from ..core.errors import MasklabError
from ..core.values import choose
from .cache import cache_folder, content_key
from .image import Image
from .platforms import DEFAULT_PLATFORM, Platform, get_platform
from .targets import Target, builtin_target, user_target
from .toolchain import Toolchain, find_toolchain
from .window import SPANS, Window

PathLike: TypeAlias = str | os.PathLike[str]

SOURCE_FOLDER = Path(__file__).resolve().parent / "src"
OPTIMIZE = {"speed": "-O2", "size": "-Os"}
_COMMON_FLAGS = ("-ffreestanding", "-ffunction-sections", "-fdata-sections", "-gdwarf-4", "-g1")
#: The harness's files that depend on the target's buffer sizes, and those that do not.
_SIZED = ("harness/main.c", "harness/buffers.S")
_UNSIZED = ("harness/execute.c", "harness/call.S", "harness/simpleserial.c", "harness/generator.c")
#: Flags that name no file, so that the flag itself is all that the cache need know.
_SELF_CONTAINED = re.compile(r"-([DU].*|[OgWmf][\w,+-]*(=[\w.+-]*)?|std=\w+)")


def _define(name: str, value: object) -> str:
    return f"-D{name}={value}"


class _Build:
    """One build in a scratch folder. The package's own objects come from the cache when they can."""

    def __init__(self, toolchain: Toolchain, folder: Path) -> None:
        self._toolchain, self._folder = toolchain, folder
        files = sorted(path for path in SOURCE_FOLDER.rglob("*") if path.is_file())
        self._key = content_key(toolchain.fingerprint(), *(path.read_bytes() for path in files))
        self._flags = [*_COMMON_FLAGS, f"-I{SOURCE_FOLDER / 'include'}"]

    def own_object(self, source: str, flags: Sequence[str]) -> Path:
        name = f"{content_key(self._key, source, *flags)}.o"
        cached, fresh = self._folder.parent / name, self._folder / name
        cacheable = all(_SELF_CONTAINED.fullmatch(flag) for flag in flags)
        if cacheable and cached.exists():
            return cached
        # Compiled in their own folder under a fixed name, so that the ELF holds no local path.
        named = [f"-fdebug-prefix-map={SOURCE_FOLDER}=masklab/firmware/src", "-std=gnu11"]
        home = SOURCE_FOLDER if cacheable else None
        self._toolchain.compile(SOURCE_FOLDER / source, fresh, [*self._flags, *named, *flags], home)
        return fresh.replace(cached) if cacheable else fresh

    def user_object(self, number: int, source: Path, flags: Sequence[str]) -> Path:
        """Never cached, since the file may include anything."""
        output = self._folder / f"{number}-{source.stem}.o"
        self._toolchain.compile(source, output, [*self._flags, *flags])
        return output

    def link(self, objects: Sequence[Path], platform: Platform, flags: Sequence[str]) -> bytes:
        script, output = self._folder / "firmware.ld", self._folder / "firmware.elf"
        script.write_text(
            "MEMORY "
            f"{{\n    FLASH (rx) : ORIGIN = {platform.flash.start:#x}, LENGTH = {len(platform.flash)}\n"
            f"    RAM (rwx) : ORIGIN = {platform.ram.start:#x}, LENGTH = {len(platform.ram)}\n}}\n"
            + (SOURCE_FOLDER / "hal" / "cortex_m.ld").read_text()
        )
        try:
            self._toolchain.link(objects, script, output, flags)
        except MasklabError as error:
            if re.search(r"undefined (reference to .|symbol: )masklab_target\b", error.details):
                raise MasklabError(
                    "no source file defines masklab_target(output, input, key, random); "
                    "it must not be static, and in assembly it needs .global"
                ) from None
            raise
        return output.read_bytes()


def _compile(target: Target, toolchain: Toolchain, window: Window, flags: Sequence[str]) -> bytes:
    """`flags` reach the code under test. The harness is always built alike."""
    layout, platform = target.layout, toolchain.platform
    sizes = [
        _define(f"{name.upper()}_BYTES", size) for name, size in vars(layout).items() if name != "shares"
    ]
    sizes.append(_define("SHARES", layout.shares))
    warnings = ["-Wall", "-Wextra"] + (["-Werror"] if os.environ.get("MASKLAB_WERROR") else [])
    harness = ["-O2", *warnings]
    cipher = [*warnings, *sizes, *(_define(*pair) for pair in target.defines.items()), *flags]
    own = [(source, harness) for source in ("hal/cortex_m.c", f"hal/{platform.chip}.c", *_UNSIZED)]
    own += [
        (source, [*harness, *sizes, _define("DEFAULT_SPAN", SPANS.index(window.span))]) for source in _SIZED
    ]
    own += [(source, cipher) for source in target.sources] + [("harness/string.c", harness)]
    with (
        tempfile.TemporaryDirectory(dir=cache_folder(), prefix="build-") as scratch,
        ThreadPoolExecutor() as pool,
    ):
        work = _Build(toolchain, Path(scratch))
        jobs = [
            pool.submit(work.user_object, number, file, flags) for number, file in enumerate(target.files)
        ]
        jobs += [pool.submit(work.own_object, *job) for job in own]
        return work.link([job.result() for job in jobs], platform, flags)


def _as_list(values: PathLike | Sequence[PathLike]) -> list[str]:
    return [os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values)]


def _split_flags(cflags: str | Sequence[str]) -> list[str]:
    try:
        return shlex.split(cflags, posix=os.name != "nt") if isinstance(cflags, str) else list(cflags)
    except ValueError as error:
        raise MasklabError(f"cannot read the compiler flags {cflags!r}: {error}") from None


def build(
    target: PathLike | Sequence[PathLike],
    *,
    variant: str | None = None,
    platform: str = DEFAULT_PLATFORM,
    compiler: str | None = None,
    optimize: str = "speed",
    window: str = "cipher",
    include_dirs: PathLike | Sequence[PathLike] = (),
    defines: str | Sequence[str] = (),
    cflags: str | Sequence[str] = (),
    cipher: str | None = None,
    shares: int | None = None,
    key_bytes: int | None = None,
    input_bytes: int | None = None,
    output_bytes: int | None = None,
    random_bytes: int | None = None,
) -> Image:
    """Build a built-in cipher, given by name, or `.c` and `.S` files that define `masklab_target`.

    `defines` are `NAME` or `NAME=VALUE`. The arguments from `cipher` on describe a user's code: the
    cipher that its outputs are checked against, and its buffers, which default to 16 bytes.

    >>> build("gift128", variant="masked-c").layout.shares
    2
    """
    names = _as_list(target)
    sizes = {"key": key_bytes, "input": input_bytes, "output": output_bytes, "random": random_bytes}
    if not names:
        raise MasklabError("there is nothing to build; name a cipher or source files")
    if len(names) == 1 and not Path(names[0]).suffix and Path(names[0]).name == names[0]:
        chosen = builtin_target(names[0], variant)
        if shares is not None or any(size is not None for size in sizes.values()):
            raise MasklabError(
                f"--shares and the buffer sizes describe your own code; {chosen.name} has its own"
            )
        if cipher is not None and builtin_target(cipher, None).cipher != chosen.cipher:
            raise MasklabError(f"the target is {chosen.name}, but --cipher says {cipher}")
    else:
        chosen = user_target(names, cipher, shares, sizes)
        if variant is not None:
            raise MasklabError("--variant chooses among built-in ciphers and means nothing for your own code")
    folders = [Path(folder).expanduser() for folder in _as_list(include_dirs)]
    for folder in folders:
        if not folder.is_dir():
            raise MasklabError(f"the include folder {folder} does not exist")
    flags = (
        OPTIMIZE[choose(optimize, OPTIMIZE, "optimisation goal")],
        *(f"-I{folder.absolute()}" for folder in folders),
        *(f"-D{define}" for define in _as_list(defines)),
        *_split_flags(cflags),
    )
    toolchain = find_toolchain(compiler, get_platform(platform))
    image = Image(
        chosen.name,
        chosen.cipher,
        chosen.variant,
        toolchain.platform,
        toolchain.name,
        flags,
        chosen.layout,
        Window(),
        b"",
    )
    recorded = Window.parse(window, image.rounds)
    return replace(image, window=recorded, elf=_compile(chosen, toolchain, recorded, flags))
