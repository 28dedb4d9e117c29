"""Building a cipher, a user's function or a whole dudect harness for this computer."""

import codecs
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from platform import machine

from ...core.activity import activity
from ...core.ciphers import CIPHERS
from ...core.errors import MasklabError
from ...core.parsing import choose, find_name
from ...firmware import CATALOGUE, Function, Image
from ...firmware.build_options import (
    OPTIMIZE,
    BuildOptions,
    PathLike,
    Settings,
    as_list,
    choose_goal,
    choose_target,
    is_elf_name,
)
from ...firmware.build_spec import BuildSpec
from ...firmware.cache import cache_folder
from ...firmware.compiling import define, explain_link_failure, size_macros
from ...firmware.debug.source_text import SOURCE_FOLDER
from ...firmware.platforms import DEFAULT_PLATFORM, PLATFORMS, Platform, get_platform
from ...firmware.toolchain import find_zig, run_tool
from ...firmware.window import Window

#: masklab's dudect.h, for a harness that you build yourself.
HEADER = Path(__file__).resolve().parents[1] / "src" / "dudect.h"
_INCLUDES_HEADER = re.compile(rb'^([ \t]*#[ \t]*include[ \t]*)["<](?:[^">\n]*/)?dudect\.h[">]', re.M)
_MOST_SOURCE_BYTES = 64 << 20


def _read_source(file: Path) -> bytes:
    if file.stat().st_size > _MOST_SOURCE_BYTES:
        raise MasklabError(f"{file} is past the limit of {_MOST_SOURCE_BYTES >> 20} MB for a source file")
    return file.read_bytes().removeprefix(codecs.BOM_UTF8)


def is_harness(names: Sequence[str]) -> bool:
    """Whether the files bring their own `main` for dudect.h, in place of a `masklab_target`."""
    texts = [
        _read_source(path)
        for name in names
        if (path := Path(name).expanduser()).suffix == ".c" and path.is_file()
    ]
    return any(_INCLUDES_HEADER.search(text) or re.search(rb"\bdudect_main\s*\(", text) for text in texts)


def host_compilers() -> dict[str, list[str]]:
    """The command of each installed compiler. clang is the system's, or else the ziglang package's."""
    found = {name: [path] for name in ("gcc", "clang") if (path := shutil.which(name))}
    if "clang" not in found and (zig := find_zig()):
        found["clang"] = [str(zig), "cc", "-fno-sanitize=undefined", "-fomit-frame-pointer", "-mcpu=baseline"]
    return found


def _stand_in_platform(named: str | None) -> Platform:
    """The platform whose entries and sizes this computer gets. Only `aarch64` can be named."""
    is_arm = machine().lower() in ("aarch64", "arm64")
    if named is not None and not get_platform(named).is_aarch64:
        raise MasklabError("`platform=` does not apply: it describes firmware, and this runs on the host")
    if named is not None and not is_arm:
        raise MasklabError(f'this computer is {machine()}, so it cannot time AArch64 code; use `on="sim"`')
    return PLATFORMS["aarch64" if is_arm else DEFAULT_PLATFORM]


def _host_variant(cipher: str, variant: str | None, board: Platform) -> str:
    """The variant to build. An Arm computer runs all that `aarch64` does, and any other the portable C."""
    entries = [entry for entry in CATALOGUE if entry.cipher == cipher]
    usable = dict.fromkeys(
        entry.variant
        for entry in entries
        if (entry.runs_on("aarch64") if board.is_aarch64 else entry.runs_on_host)
    )
    if variant is None:
        return "fixsliced-c" if "fixsliced-c" in usable else next(iter(usable))
    chosen = choose(variant, dict.fromkeys(entry.variant for entry in entries), f"{cipher} variant")
    if chosen not in usable:
        is_c = any(entry.sources for entry in entries if entry.variant == chosen)
        raise MasklabError(
            f"{cipher} {chosen} is {'code' if is_c else 'assembly'} for another processor; "
            'check it with `on="sim"`, '
            f"or on the host choose from {', '.join(usable)}"
        )
    return chosen


class Host:
    """This computer, as a bench on which `check` times C code.

    It compiles the program at once. Use it in a `with` block, which deletes the program at its end.

    Args:
        target: A built-in cipher's name, C files that define `masklab_target`, or a whole dudect harness.
        variant: One of the cipher's C variants, by default `"fixsliced-c"` if it has that. An Arm computer
            also runs those for `aarch64`.
        platform: Only `"aarch64"`, on an Arm computer. The default variant is then that platform's.
        compiler: `"gcc"` or `"clang"`, by default the first that is installed.
        optimize: `"speed"`, which is the default, or `"size"`.
        settings: The variant's own choices, as a mapping or as texts of the form `NAME=VALUE`.
        include_dirs: Folders of headers.
        defines: Macros, each `NAME` or `NAME=VALUE`.
        cflags: Further compiler flags for the code under test.
        cipher: The block cipher that your code claims to be. This and the rest are not for a harness.
        shares: How many shares your code takes, from 1, the default, to 8.
        key_bytes: The size of one share of your code's key. The default is 16, or what `cipher` needs.
        input_bytes: The same for its input.
        output_bytes: The same for its output.
        random_bytes: The fresh random bytes that it gets in each call, by default 16.

    Raises:
        MasklabError: If the system is not Linux or macOS, the target is for another processor, or a compiler
            is missing or fails.
    """

    def __init__(
        self,
        target: Function | PathLike | Sequence[PathLike],
        *,
        variant: str | None = None,
        platform: str | None = None,
        compiler: str | None = None,
        optimize: str | None = None,
        settings: Settings = (),
        include_dirs: PathLike | Sequence[PathLike] = (),
        defines: str | Sequence[str] = (),
        cflags: str | Sequence[str] = (),
        cipher: str | None = None,
        shares: int | None = None,
        key_bytes: int | None = None,
        input_bytes: int | None = None,
        output_bytes: int | None = None,
        random_bytes: int | None = None,
    ) -> None:
        options = BuildOptions(
            variant=variant,
            settings=settings,
            include_dirs=include_dirs,
            defines=defines,
            cflags=cflags,
            cipher=cipher,
            shares=shares,
            key_bytes=key_bytes,
            input_bytes=input_bytes,
            output_bytes=output_bytes,
            random_bytes=random_bytes,
        )
        names = [] if isinstance(target, Function) else as_list(target)
        board = _stand_in_platform(platform)
        if os.name != "posix":
            raise MasklabError('timing on the host needs Linux or macOS; use `on="sim"`')
        if not names or any(is_elf_name(name) or Path(name).suffix == ".py" for name in names):
            raise MasklabError(
                'the host runs a cipher or C files; check descriptions, firmware and circuits with `on="sim"`'
            )
        self._is_harness = is_harness(names)
        if self._is_harness and options.describes_code:
            raise MasklabError(
                "a dudect harness makes its own inputs; drop `cipher=`, `shares=` and the sizes"
            )
        takes_platform_default = platform and variant is None
        if len(names) == 1 and not takes_platform_default and (built_in := find_name(names[0], CIPHERS)):
            options = replace(options, variant=_host_variant(built_in, variant, board))
        goal = choose_goal(optimize, board)
        chosen = choose_target(names, options, goal, board)

        installed = host_compilers()
        name = choose(compiler or next(iter(installed), "gcc"), ("gcc", "clang"), "compiler")
        if name not in installed:
            raise MasklabError(
                f"there is no {name} for this computer on PATH; install it, or see `compiler=`"
            )
        # It describes the calls, and holds no firmware.
        self._image = Image(
            name=chosen.name,
            cipher=chosen.cipher,
            variant=chosen.variant,
            platform=board,
            compiler=name,
            flags=(OPTIMIZE[goal], *options.flags),
            layout=chosen.layout,
            window=Window(),
            elf=b"",
        )
        folder = Path(tempfile.mkdtemp(prefix="host-", dir=cache_folder()))
        self._remove = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._program = folder / "harness"
        try:
            with activity(f"Compiling {self._image.title} for this computer with {name}"):
                self._build(chosen, installed[name])
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Host":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Delete the program."""
        self._remove()

    def __repr__(self) -> str:
        return f"<this {machine()} host running {self._image.title}>"

    def _redirected(self, number: int, file: Path) -> tuple[Path, list[str]]:
        """The file to compile and its flags: a copy, if that is needed to make it include our dudect.h.

        Another dudect.h may lie beside the file. The copy's errors still name the original.
        """
        if file.suffix != ".c":
            return file, []
        text, count = _INCLUDES_HEADER.subn(rb"\1<dudect.h>", _read_source(file))
        if not count:
            return file, []
        copy = self._program.with_name(str(number)) / file.name
        copy.parent.mkdir()
        quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(file))
        copy.write_bytes(f'#line 1 "{quoted}"\n'.encode() + text)
        return copy, ["-iquote", str(file.parent)]

    def _build(self, target: BuildSpec, command: list[str]) -> None:
        flags = list(self._image.flags)
        if "cc" in command[1:]:  # zig cc turns -O1 and -O3 into -O2, and defines NDEBUG
            level = [flag for flag in flags if flag.startswith("-O")][-1]
            flags += ["-Xclang", level, "-UNDEBUG"]
        own_flags = ["-std=gnu11", f"-I{SOURCE_FOLDER}", *size_macros(target.layout)]
        if os.environ.get("MASKLAB_WERROR"):
            own_flags += ["-Wall", "-Wextra", "-Werror"]
        macros = [define(name, value) for name, value in target.defines.items()]
        jobs = [(SOURCE_FOLDER / source, [*own_flags, *macros, *flags]) for source in target.sources]
        for number, file in enumerate(target.files):
            source, beside = self._redirected(number, file)
            jobs.append((source, [*beside, *flags]))
        if not self._is_harness:
            jobs.append(
                (
                    HEADER.with_name("driver.c"),
                    [*own_flags, "-O2", define("BUILT_IN", 1 if target.variant else 0)],
                )
            )
        folders = [f"-I{HEADER.parent}", "-idirafter", str(SOURCE_FOLDER / "include")]
        objects = [self._program.with_name(f"{number}.o") for number in range(len(jobs))]

        def compile_one(job: tuple[Path, list[str]], output: Path) -> None:
            source, source_flags = job
            run_tool(
                [*command, *folders, *source_flags, "-c", source, "-o", output], f"compile {source.name}"
            )

        with ThreadPoolExecutor() as pool:
            list(pool.map(compile_one, jobs, objects))
        with explain_link_failure():
            run_tool([*command, *objects, *self._image.flags, "-lm", "-o", self._program], "link")
