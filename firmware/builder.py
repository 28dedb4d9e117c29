"""Compiling and linking a target with the harness and a board's HAL."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import MasklabError
from ..core.traces.read_ahead import choose_jobs
from .build_options import (
    OPTIMIZE,
    PathLike,
    Settings,
    as_list,
    choose_goal,
    choose_target,
    is_elf_name,
    read_settings,
    user_flags,
)
from .build_spec import BuildSpec
from .build_stamp import stamp
from .cache import cache_folder, content_key
from .external_elf import load_elf
from .image import BufferSizes, Image
from .platforms import DEFAULT_PLATFORM, DEFAULT_PROTOCOL, Platform, get_platform, get_protocol
from .size_check import TooLarge, memory_script, require_fit
from .toolchain import Toolchain, find_toolchain
from .window import SPANS, Window

SOURCE_FOLDER = Path(__file__).resolve().parent / "src"
_COMMON_FLAGS = ("-ffreestanding", "-ffunction-sections", "-fdata-sections", "-gdwarf-4", "-g1")
#: The harness's files that depend on the target's buffer sizes, and those that do not.
_SIZED = ("harness/main.c", "harness/execute.c", "harness/buffers.S")
_UNSIZED = ("hal/reset.c", "harness/generator.c", "harness/identity.S")
#: For each architecture: what runs first, and the measured call.
_PORTS = {"thumb": ("hal/cortex_m.c", "harness/call_thumb.S"), "rv32": ("hal/rv32.S", "harness/call_rv32.S")}
#: All the harness that an emulated platform has, besides the buffers.
_EMULATED = ("hal/aarch64.S", "hal/reset.c", "harness/identity.S")
#: The gap around each buffer, in which the simulator catches an overrun.
_GUARD_BYTES, _SMALL_GUARD_BYTES = 256, 32
#: Flags that name no file, so that the flag itself is all that the cache need know.
_SELF_CONTAINED = re.compile(r"-([DU].*|[OgWmf][\w,+-]*(=[\w.+-]*)?|std=\w+)")


def _define(name: str, value: object) -> str:
    return f"-D{name}={value}"


def size_macros(layout: BufferSizes) -> list[str]:
    counts = ("shares", "blocks")
    return [
        _define(name.upper() + "_BYTES" * (name not in counts), size) for name, size in vars(layout).items()
    ]


@contextmanager
def explain_link_failure() -> Iterator[None]:
    try:
        yield
    except MasklabError as error:
        if re.search(r"undefined (reference to .|symbol: )masklab_target\b", error.details):
            raise MasklabError(
                "no source file defines masklab_target(output, input, key, random); "
                "it must not be static, and in assembly it needs .global"
            ) from None
        raise


class _Build:
    """One build in a scratch folder. The package's own objects come from the cache when they can."""

    def __init__(self, toolchain: Toolchain, folder: Path) -> None:
        self._toolchain, self._folder = toolchain, folder
        files = sorted(path for path in SOURCE_FOLDER.rglob("*") if path.is_file())
        self._key = content_key(toolchain.fingerprint(), *(path.read_bytes() for path in files))
        self._generated: list[str] = []
        self._flags = [*_COMMON_FLAGS, f"-I{SOURCE_FOLDER / 'include'}"]

    def own_object(self, source: str, flags: Sequence[str], generated: bool = False) -> Path:
        root = self._folder if generated else SOURCE_FOLDER
        name = f"{content_key(self._key, source, *flags, *self._generated * generated)}.o"
        cached, fresh = self._folder.parent / name, self._folder / name
        cacheable = all(_SELF_CONTAINED.fullmatch(flag) for flag in flags)
        if cacheable and cached.exists():
            return cached
        # Compiled in their own folder under a fixed name, so that the ELF holds no local path.
        names = {SOURCE_FOLDER: "masklab/firmware/src", self._folder: "masklab/firmware/generated"}
        named = [f"-fdebug-prefix-map={folder}={name}" for folder, name in names.items()]
        options = [*self._flags, *named, "-std=gnu11", f"-I{SOURCE_FOLDER}", *flags]
        self._toolchain.compile(root / source, fresh, options, root if cacheable else None)
        return fresh.replace(cached) if cacheable else fresh

    def write_generated(self, files: Mapping[str, str]) -> list[str]:
        """Returns those that are to be compiled, from this build's folder."""
        self._generated = list(files.values())
        for name, text in files.items():
            (self._folder / name).write_bytes(text.encode())
        return [name for name in files if not name.endswith(".h")]

    def user_object(self, number: int, source: Path, flags: Sequence[str]) -> Path:
        """Never cached, since the file may include anything."""
        output = self._folder / f"{number}-{source.stem}.o"
        self._toolchain.compile(source, output, [*self._flags, *flags])
        return output

    def link(self, objects: Sequence[Path], platform: Platform, flags: Sequence[str]) -> bytes:
        script, output = self._folder / "firmware.ld", self._folder / "firmware.elf"
        sections = SOURCE_FOLDER / "hal" / (f"{platform.chip}.ld" if platform.is_aarch64 else "sections.ld")
        script.write_text(memory_script(platform) + sections.read_text())
        with explain_link_failure():
            self._toolchain.link(objects, script, output, flags)
        return output.read_bytes()


def _compile(
    target: BuildSpec, toolchain: Toolchain, window: Window, protocol: str, flags: Sequence[str]
) -> bytes:
    """`flags` reach the code under test. The harness is always built alike."""
    platform, sizes = toolchain.platform, size_macros(target.layout)
    warnings = ["-Wall", "-Wextra"] + (["-Werror"] if os.environ.get("MASKLAB_WERROR") else [])
    harness = [OPTIMIZE[platform.optimize], *warnings, _define("ONE_STACK", int(platform.small))]
    guard = _GUARD_BYTES if not platform.small else 0 if target.variant else _SMALL_GUARD_BYTES
    sized = [
        *harness,
        *sizes,
        _define("DEFAULT_SPAN", SPANS.index(window.span)),
        _define("GUARD_BYTES", guard),
    ]
    cipher = [*warnings, *sizes, *(_define(*pair) for pair in target.defines.items()), *flags]
    if platform.is_aarch64:
        own = [*((source, harness) for source in _EMULATED), ("harness/buffers.S", sized)]
    else:
        serial = f"harness/simpleserial_{protocol[0]}.c"
        own = [(source, harness) for source in (*_PORTS[platform.architecture], *_UNSIZED, serial)]
        own += [(f"hal/{platform.chip}.c", [*harness, _define("BAUD", platform.baud_for(protocol))])]
        own += [(source, sized) for source in _SIZED]
    own += [(source, cipher) for source in target.sources] + [("harness/string.c", harness)]
    with (
        tempfile.TemporaryDirectory(dir=cache_folder(), prefix="build-") as scratch,
        ThreadPoolExecutor(choose_jobs(None, 0)) as pool,
    ):
        work = _Build(toolchain, Path(scratch))
        jobs = [
            pool.submit(work.user_object, number, file, flags) for number, file in enumerate(target.files)
        ]
        if generated := target.generated:
            adapter = {"exported.c": generated.adopt("harness/exported.c")} if target.variant else {}
            # The harness sets the key from fresh shares for every call, so it has no round keys to refresh.
            prefix = generated.name.upper()
            marked = [*cipher, "-DMASKLAB_MARKS", f"-D{prefix}_NO_NIST", f"-D{prefix}_KEEP_KEY_SHARES"]
            for name in work.write_generated({**generated.files, **adapter}):
                jobs.append(pool.submit(work.own_object, name, marked, generated=True))
        jobs += [pool.submit(work.own_object, *job) for job in own]
        return work.link([job.result() for job in jobs], platform, flags)


def _build_image(
    target: BuildSpec, toolchain: Toolchain, optimize: str, flags: Sequence[str], window: str, protocol: str
) -> Image:
    image = Image(
        target.name,
        target.cipher,
        target.variant,
        toolchain.platform,
        toolchain.name,
        (OPTIMIZE[optimize], *flags),
        target.layout,
        Window(),
        b"",
        optimize,
        tuple(target.settings.items()),
        tuple(target.generated.files.items()) if target.generated else (),
        None if toolchain.platform.is_aarch64 else protocol,
    )
    recorded = Window.parse(window, image.rounds)
    image = replace(image, window=recorded, elf=_compile(target, toolchain, recorded, protocol, image.flags))
    require_fit(image)
    return stamp(image)


def build(
    target: PathLike | Sequence[PathLike],
    *,
    variant: str | None = None,
    platform: str | None = None,
    compiler: str | None = None,
    optimize: str | None = None,
    settings: Settings = (),
    window: str = "cipher",
    protocol: str | None = None,
    include_dirs: PathLike | Sequence[PathLike] = (),
    defines: str | Sequence[str] = (),
    cflags: str | Sequence[str] = (),
    cipher: str | None = None,
    shares: int | None = None,
    key_bytes: int | None = None,
    input_bytes: int | None = None,
    output_bytes: int | None = None,
    random_bytes: int | None = None,
    command: str | None = None,
    key_command: str | None = None,
    baud: int | None = None,
) -> Image:
    """Build a built-in cipher, given by name, a `.py` circuit, or `.c` and `.S` files with `masklab_target`.

    A SimpleSerial `.elf` file is taken as it is. `settings` are the variant's own choices, as `--set`
    takes them or as a mapping. `defines` are `NAME` or `NAME=VALUE`. The arguments from `cipher` on
    describe a user's code: the cipher that its outputs are checked against, its buffers, which default to
    16 bytes, and for an ELF file its serial commands.

    >>> build("gift128", variant="masked-c").layout.shares
    2
    """
    names, given = as_list(target), read_settings(settings)
    sizes = {"key": key_bytes, "input": input_bytes, "output": output_bytes, "random": random_bytes}
    serial = {"command": command, "key_command": key_command, "baud": baud}
    flags, protocol = user_flags(include_dirs, defines, cflags), protocol and get_protocol(protocol)
    if not names:
        raise MasklabError("there is nothing to build; name a cipher or source files")
    if any(map(is_elf_name, names)):
        if names[1:] or variant or compiler or optimize or given or flags:
            raise MasklabError(
                "an ELF file is already built; drop the other files and the options of a build"
            )
        image = load_elf(names[0], platform, protocol, serial, cipher, shares, sizes)
        return image if window == "cipher" else replace(image, window=Window.parse(window, image.rounds))
    if any(value is not None for value in serial.values()):
        raise MasklabError(
            "--command, --key-command and --baud describe an ELF file that was built elsewhere"
        )
    toolchain = find_toolchain(compiler, get_platform(platform or DEFAULT_PLATFORM))
    if protocol and toolchain.platform.is_aarch64:
        raise MasklabError(f"--protocol does not apply: {toolchain.platform.name} has no serial line")

    def build_for(goal: str) -> Image:
        chosen = choose_target(names, variant, goal, given, toolchain.platform, cipher, shares, sizes)
        return _build_image(chosen, toolchain, goal, flags, window, protocol or DEFAULT_PROTOCOL)

    optimize, may_shrink = choose_goal(optimize, toolchain.platform), optimize is None
    try:
        return build_for(optimize)
    except TooLarge as error:
        if optimize == "size" or not error.flash_only:
            raise
        try:
            smaller = build_for("size")
        except TooLarge:
            raise error from None
        if may_shrink and toolchain.platform.architecture == "rv32":  # its unrolled code often does not fit
            return smaller
        raise TooLarge(
            f"{error}, and with --optimize size it fits here, in {len(smaller.flash):,} bytes"
        ) from None


def image_or_recipe(target: Sequence[str], options: Mapping[str, Any]) -> Image | Callable[[str], Image]:
    """What `capture.ChipWhisperer` takes: the image, unless the scope has yet to name the platform."""
    if "platform" in options or is_elf_name(target[0]):
        return build(target, **options)
    return lambda platform: build(target, platform=platform, **options)
