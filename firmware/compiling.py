"""Compiling a target with the harness and a board's HAL, and linking them into an ELF file."""

import logging
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..core.activity import activity
from ..core.arguments import Random
from ..core.errors import MasklabError
from ..core.quoted_paths import quoted
from ..core.traces.read_ahead import choose_jobs
from .architectures import ARCHITECTURES
from .build_options import OPTIMIZE
from .build_spec import BuildSpec
from .cache import cache_folder, content_key
from .debug.source_text import SOURCE_FOLDER
from .described.agreement import require_agreement
from .described.call_shim import shim_text
from .described.generators import aliases_of, redirect
from .function import Function
from .image import BufferSizes, Image
from .platforms import Platform
from .size_check import memory_script
from .toolchain import Toolchain
from .user_files import UserFiles
from .window import SPANS

_log = logging.getLogger(__name__)

_COMMON_FLAGS = ("-ffreestanding", "-ffunction-sections", "-fdata-sections", "-gdwarf-4", "-g1")
#: The gap around each buffer, in which the simulator catches an overrun.
_GUARD_BYTES = 256
_SMALL_GUARD_BYTES = 32
#: A board's pool of random words takes up to this much, and up to that share of its RAM.
_POOL_BYTES, _POOL_SHARE = 16 << 10, 4
_NAMED_SYMBOLS = 6
#: Flags that name no file, so that the flag itself is all that the cache need know.
_SELF_CONTAINED = re.compile(r"-([DU].*|[OgWmf][\w,+-]*(=[\w.+-]*)?|std=\w+)")


def define(name: str, value: object) -> str:
    """The compiler flag that defines a macro."""
    return f"-D{name}={value}"


def flags_for_users(given: Sequence[str], with_types: bool) -> list[str]:
    """The flags of a user's files. `with_types`, the debug information has their prototypes."""
    return [*_COMMON_FLAGS, *(["-g2"] if with_types else []), f"-I{SOURCE_FOLDER / 'include'}", *given]


def size_macros(layout: BufferSizes) -> list[str]:
    """The flags that give C the layout: `SHARES`, `BLOCKS`, `KEY_BYTES` and so on."""
    macros = []
    for name, size in layout.sizes.items():
        suffix = "" if name in ("shares", "blocks") else "_BYTES"
        macros.append(define(name.upper() + suffix, size))
    return macros


@contextmanager
def explain_link_failure(function: Function | None = None) -> Iterator[None]:
    """Put a plain message in place of the linker's when a function that masklab calls is missing."""
    try:
        yield
    except MasklabError as error:
        missing = re.findall(r"undefined (?:reference to .|symbol: )([\w.$]+)", error.details)
        called = [call.symbol for call in function.calls] if function else ["masklab_target"]
        for symbol in (symbol for symbol in called if symbol in missing):
            what = symbol if function else "masklab_target(output, input, key, random)"
            raise MasklabError(
                f"no source file defines {what}; it must not be static, and in assembly it needs .global"
            ) from None
        if function and missing:
            raise MasklabError(
                f"the code uses {', '.join(dict.fromkeys(missing[:_NAMED_SYMBOLS]))}, which no file "
                "defines; add its file, or name a random generator as `word_generator` or `byte_generator`",
                error.details,
            ) from None
        raise


class Build:
    """One build in a scratch folder. The package's own objects come from the cache when they can."""

    def __init__(self, toolchain: Toolchain, source_folder: Path, scratch: Path) -> None:
        self._toolchain = toolchain
        self._source_folder = source_folder
        self._scratch = scratch
        sources = sorted(path for path in source_folder.rglob("*") if path.is_file())
        self._key = content_key(toolchain.fingerprint(), *map(Path.read_bytes, sources))
        self._generated_texts: list[str] = []
        folders = source_folder / "include", source_folder, source_folder / "libc"
        self._flags = [*_COMMON_FLAGS, "-std=gnu11", *(f"-I{folder}" for folder in folders)]

    def own_object(self, source: str, flags: Sequence[str], generated: bool = False) -> Path:
        """The object of a file of the package's, or of one that `write_generated` wrote."""
        root = self._scratch if generated else self._source_folder
        texts = self._generated_texts if generated else []
        name = f"{content_key(self._key, source, *flags, *texts)}.o"
        cached = self._scratch.parent / name
        cacheable = all(_SELF_CONTAINED.fullmatch(flag) for flag in flags)
        if cacheable and cached.exists():
            _log.debug("The object of %s is in the cache, as %s", source, cached)
            return cached
        # Compiled in their own folder under a fixed name, so that the ELF holds no local path.
        # clang's assembler knows a folder only as a line marker spells it.
        folders = {str(self._source_folder): "src", str(self._scratch): "generated"}
        folders |= {quoted(folder): short for folder, short in folders.items()}
        options = [
            *(f"-fdebug-prefix-map={folder}=masklab/firmware/{short}" for folder, short in folders.items()),
            *self._flags,
            *flags,
        ]
        fresh = self._scratch / name
        self._toolchain.compile(root / source, fresh, options, folder=root if cacheable else None)
        return fresh.replace(cached) if cacheable else fresh

    def own_assembly(self, source: Path, flags: Sequence[str]) -> bytes:
        return self._toolchain.assembly_of(source, [*self._flags, *flags])

    def write_generated(self, files: Mapping[str, str]) -> list[str]:
        """Write generated files into the scratch folder, and return the names of those to compile."""
        self._generated_texts = list(files.values())
        for name, text in files.items():
            (self._scratch / name).write_bytes(text.encode())
        return [name for name in files if not name.endswith(".h")]

    def link(self, objects: Sequence[Path], flags: Sequence[str], function: Function | None) -> bytes:
        platform = self._toolchain.platform
        sections = f"{platform.chip}.ld" if platform.is_aarch64 else "sections.ld"
        script = self._scratch / "firmware.ld"
        script.write_text(memory_script(platform) + (self._source_folder / "hal" / sections).read_text())
        output = self._scratch / "firmware.elf"
        with explain_link_failure(function):
            self._toolchain.link(objects, script, output, flags)
        return output.read_bytes()


def _warning_flags() -> list[str]:
    flags = ["-Wall", "-Wextra"]
    if os.environ.get("MASKLAB_WERROR"):
        flags.append("-Werror")
    return flags


def _guard_bytes(image: Image) -> int:
    if not image.platform.small:
        return _GUARD_BYTES
    # Where RAM is short, only a user's code gets guards.
    return 0 if image.variant else _SMALL_GUARD_BYTES


def _harness_flags(platform: Platform) -> list[str]:
    """The harness is always built alike, whatever flags the code under test gets."""
    return [OPTIMIZE[platform.optimize], *_warning_flags(), define("ONE_STACK", int(platform.small))]


def _users_code_macros(image: Image) -> Iterator[str]:
    """See harness.h."""
    platform, function = image.platform, image.function
    if image.variant is None:
        yield define("USERS_CODE", 1)
        if platform.has_fpu:
            yield define("HAS_FPU", 1)
    if function is None:
        return
    yield define("DESCRIBED", 1)
    if function.word_generators or function.byte_generators:
        share = len(platform.ram) // _POOL_SHARE
        yield define("POOL_BYTES", min(1 << (share.bit_length() - 1), _POOL_BYTES))


def _argument_buffers(function: Function | None) -> list[str]:
    """The flag that gives buffers.S a described function's buffers."""
    if function is None:
        return []
    buffers = (each for each in function.signature.arguments if not isinstance(each, Random))
    lines = (f"buffer masklab_argument_{each.name},{each.stored_bytes}" for each in buffers)
    return [define("ARGUMENT_BUFFERS", ";".join(lines))]


def _harness_sources(image: Image) -> dict[str, list[str]]:
    """The files of the harness and the HAL with their flags, in the order in which they are linked."""
    platform = image.platform
    plain = _harness_flags(platform)
    sized = [
        *plain,
        *size_macros(image.layout),
        define("DEFAULT_SPAN", SPANS.index(image.window.span)),
        define("GUARD_BYTES", _guard_bytes(image)),
        *_users_code_macros(image),
    ]
    start = dict.fromkeys([*ARCHITECTURES[platform.architecture].harness_sources, "hal/reset.c"], plain)
    if image.protocol is None:  # with no serial line, the emulator fills the buffers and makes the calls
        return {**start, "harness/identity.S": plain, "harness/buffers.S": sized}
    if image.function and (image.function.word_generators or image.function.byte_generators):
        start["harness/stream.c"] = sized
    major_version = image.protocol[0]
    return {
        **start,
        "harness/generator.c": plain,
        "harness/identity.S": plain,
        f"harness/simpleserial_{major_version}.c": plain,
        f"hal/{platform.chip}.c": [*plain, define("BAUD", platform.baud_for(image.protocol))],
        "harness/main.c": sized,
        "harness/execute.c": sized,
        "harness/buffers.S": [*sized, *_argument_buffers(image.function)],
    }


def _calling_files(target: BuildSpec, platform: Platform, aliases: Mapping[str, str]) -> dict[str, str]:
    """The generated files that call a described function."""
    assert target.function
    addresses = target.linked.addresses if target.linked else {}
    files = {"call.S": shim_text(target.function, target.layout, platform.architecture, addresses, aliases)}
    if target.linked:
        files["first_values.c"] = target.linked.start_up
    return files


def cipher_flags(target: BuildSpec, image: Image) -> list[str]:
    """The flags of the package's own files that are under test."""
    macros = [define(name, value) for name, value in target.defines.items()]
    return [*_warning_flags(), *size_macros(target.layout), *macros, *image.flags]


def generated_sources(target: BuildSpec, image: Image) -> tuple[dict[str, str], list[str]]:
    """The text of each file that the masking compiler wrote, and their flags."""
    if not (generated := target.generated):
        return {}, []
    files = dict(generated.files)
    if target.variant:
        files["exported.c"] = generated.adopt("harness/exported.c")
    # The harness shares the key afresh for every call, so it has no round keys to refresh.
    macros = (
        "MASKLAB_MARKS",
        f"{generated.name.upper()}_NO_NIST",
        f"{generated.name.upper()}_KEEP_KEY_SHARES",
    )
    return files, [*cipher_flags(target, image), *(f"-D{macro}" for macro in macros)]


def compile_and_link(target: BuildSpec, image: Image, toolchain: Toolchain, source_folder: Path) -> Image:
    """The image with the ELF file of `target`. As it is given, it describes the build and holds no code."""
    own_sources = {
        **_harness_sources(image),
        **dict.fromkeys(target.sources, cipher_flags(target, image)),
        "harness/string.c": _harness_flags(image.platform),
    }
    if target.files:
        own_sources["harness/libc.c"] = _harness_flags(image.platform)
    with (
        tempfile.TemporaryDirectory(dir=cache_folder(), prefix="build-") as scratch,
        ThreadPoolExecutor(choose_jobs(None, 0)) as pool,
    ):
        build = Build(toolchain, source_folder, Path(scratch))
        with activity(f"Compiling {image.title} with {toolchain.name}"):
            users = UserFiles(
                target, toolchain, flags_for_users(image.flags, bool(target.function)), Path(scratch)
            )
            jobs = [pool.submit(users.object_of, file) for file in target.files]
            aliases = aliases_of(target.function, users.c_text) if target.function else {}
            calling = _calling_files(target, image.platform, aliases) if target.function else {}
            names = build.write_generated(calling) if calling else []
            first_jobs = [pool.submit(build.own_object, name, [], generated=True) for name in names]
            if target.generated:
                files, flags = generated_sources(target, image)
                for name in build.write_generated(files):
                    jobs.append(pool.submit(build.own_object, name, flags, generated=True))
            jobs += [pool.submit(build.own_object, source, flags) for source, flags in own_sources.items()]
            image = replace(image, macros=tuple(users.c_macros().items()))
            objects = [job.result() for job in jobs]
        with activity(f"Linking {image.title}"):
            # Of two weak generators the linker takes the first, which must be the harness's.
            ordered = [*(job.result() for job in first_jobs), *objects]
            image = replace(image, elf=build.link(ordered, image.flags, target.function))
        if not target.linked:
            users.require_replaceable(aliases, objects[: len(target.files)], image.parsed)
    if target.function:
        require_agreement(target.function, image.parsed)
    return redirect(image, aliases) if aliases else image
