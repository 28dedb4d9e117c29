"""Compiling a target with the harness and a board's HAL, and linking them into an ELF file."""

import logging
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from ..core.activity import activity
from ..core.errors import MasklabError
from ..core.traces.read_ahead import choose_jobs
from .architectures import ARCHITECTURES
from .build_options import OPTIMIZE
from .build_spec import BuildSpec
from .cache import cache_folder, content_key
from .image import BufferSizes, Image
from .platforms import Platform
from .size_check import memory_script
from .toolchain import Toolchain
from .window import SPANS

_log = logging.getLogger(__name__)

_COMMON_FLAGS = ("-ffreestanding", "-ffunction-sections", "-fdata-sections", "-gdwarf-4", "-g1")
#: The gap around each buffer, in which the simulator catches an overrun.
_GUARD_BYTES = 256
_SMALL_GUARD_BYTES = 32
#: Flags that name no file, so that the flag itself is all that the cache need know.
_SELF_CONTAINED = re.compile(r"-([DU].*|[OgWmf][\w,+-]*(=[\w.+-]*)?|std=\w+)")


def define(name: str, value: object) -> str:
    """The compiler flag that defines a macro."""
    return f"-D{name}={value}"


def size_macros(layout: BufferSizes) -> list[str]:
    """The flags that give C the layout: `SHARES`, `BLOCKS`, `KEY_BYTES` and so on."""
    macros = []
    for name, size in vars(layout).items():
        suffix = "" if name in ("shares", "blocks") else "_BYTES"
        macros.append(define(name.upper() + suffix, size))
    return macros


@contextmanager
def explain_link_failure() -> Iterator[None]:
    """Put a plain message in place of the linker's when `masklab_target` is missing."""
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

    def __init__(self, toolchain: Toolchain, source_folder: Path, scratch: Path) -> None:
        self._toolchain = toolchain
        self._source_folder = source_folder
        self._scratch = scratch
        sources = sorted(path for path in source_folder.rglob("*") if path.is_file())
        self._key = content_key(toolchain.fingerprint(), *map(Path.read_bytes, sources))
        self._generated_texts: list[str] = []
        self._flags = [*_COMMON_FLAGS, f"-I{source_folder / 'include'}"]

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
        options = [
            *self._flags,
            f"-fdebug-prefix-map={self._source_folder}=masklab/firmware/src",
            f"-fdebug-prefix-map={self._scratch}=masklab/firmware/generated",
            "-std=gnu11",
            f"-I{self._source_folder}",
            *flags,
        ]
        fresh = self._scratch / name
        self._toolchain.compile(root / source, fresh, options, folder=root if cacheable else None)
        return fresh.replace(cached) if cacheable else fresh

    def write_generated(self, files: Mapping[str, str]) -> list[str]:
        """Write generated files into the scratch folder, and return the names of those to compile."""
        self._generated_texts = list(files.values())
        for name, text in files.items():
            (self._scratch / name).write_bytes(text.encode())
        return [name for name in files if not name.endswith(".h")]

    def user_object(self, number: int, source: Path, flags: Sequence[str]) -> Path:
        """The object of a user's file. It is never cached, since the file may include anything."""
        output = self._scratch / f"{number}-{source.stem}.o"
        self._toolchain.compile(source, output, [*self._flags, *flags])
        return output

    def link(self, objects: Sequence[Path], flags: Sequence[str]) -> bytes:
        platform = self._toolchain.platform
        sections = f"{platform.chip}.ld" if platform.is_aarch64 else "sections.ld"
        script = self._scratch / "firmware.ld"
        script.write_text(memory_script(platform) + (self._source_folder / "hal" / sections).read_text())
        output = self._scratch / "firmware.elf"
        with explain_link_failure():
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


def _harness_sources(image: Image) -> dict[str, list[str]]:
    """The files of the harness and the HAL with their flags, in the order in which they are linked."""
    platform = image.platform
    plain = _harness_flags(platform)
    sized = [
        *plain,
        *size_macros(image.layout),
        define("DEFAULT_SPAN", SPANS.index(image.window.span)),
        define("GUARD_BYTES", _guard_bytes(image)),
    ]
    start = dict.fromkeys([*ARCHITECTURES[platform.architecture].harness_sources, "hal/reset.c"], plain)
    if image.protocol is None:  # with no serial line, the emulator fills the buffers and makes the calls
        return {**start, "harness/identity.S": plain, "harness/buffers.S": sized}
    major_version = image.protocol[0]
    return {
        **start,
        "harness/generator.c": plain,
        "harness/identity.S": plain,
        f"harness/simpleserial_{major_version}.c": plain,
        f"hal/{platform.chip}.c": [*plain, define("BAUD", platform.baud_for(image.protocol))],
        "harness/main.c": sized,
        "harness/execute.c": sized,
        "harness/buffers.S": sized,
    }


def compile_and_link(target: BuildSpec, image: Image, toolchain: Toolchain, source_folder: Path) -> bytes:
    """The ELF file of `target`. `image` describes the build, and holds no code yet."""
    macros = [define(name, value) for name, value in target.defines.items()]
    cipher_flags = [*_warning_flags(), *size_macros(target.layout), *macros, *image.flags]
    own_sources = {
        **_harness_sources(image),
        **dict.fromkeys(target.sources, cipher_flags),
        "harness/string.c": _harness_flags(image.platform),
    }
    with (
        tempfile.TemporaryDirectory(dir=cache_folder(), prefix="build-") as scratch,
        ThreadPoolExecutor(choose_jobs(None, 0)) as pool,
    ):
        build = _Build(toolchain, source_folder, Path(scratch))
        with activity(f"Compiling {image.title} with {toolchain.name}"):
            jobs = [
                pool.submit(build.user_object, number, file, image.flags)
                for number, file in enumerate(target.files)
            ]
            if generated := target.generated:
                files = dict(generated.files)
                if target.variant:
                    files["exported.c"] = generated.adopt("harness/exported.c")
                # The harness shares the key afresh for every call, so it has no round keys to refresh.
                prefix = generated.name.upper()
                flags = [
                    *cipher_flags,
                    "-DMASKLAB_MARKS",
                    f"-D{prefix}_NO_NIST",
                    f"-D{prefix}_KEEP_KEY_SHARES",
                ]
                for name in build.write_generated(files):
                    jobs.append(pool.submit(build.own_object, name, flags, generated=True))
            jobs += [pool.submit(build.own_object, source, flags) for source, flags in own_sources.items()]
            objects = [job.result() for job in jobs]
        with activity(f"Linking {image.title}"):
            return build.link(objects, image.flags)
