"""The two cross compilers: gcc for the architecture, and the clang inside the ziglang package."""

import importlib.util
import logging
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import MasklabError
from ..core.parsing import choose
from .architectures import ARCHITECTURES, Architecture
from .platforms import Platform

_log = logging.getLogger(__name__)

TIME_LIMIT_SECONDS = 300
#: Finds the line of a tool's output that says why it failed.
_CAUSE = re.compile(r"error|undefined (reference|symbol)|multiple definition|overflowed|will not fit", re.I)
_ALONE = ("--gc-sections", "--unresolved-symbols=ignore-all", "--noinhibit-exec")


def gcc_name(platform: Platform) -> str:
    """The name of the cross gcc for that platform."""
    return ARCHITECTURES[platform.architecture].gcc


def run_tool(command: Sequence[str | Path], doing: str, folder: Path | None = None) -> None:
    """Run a tool. On failure, the message is its first complaint and the details are all that it said."""
    _log.debug("Running %s", shlex.join(map(str, command)))
    try:
        result = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=TIME_LIMIT_SECONDS,
            env={**os.environ, "LC_ALL": "C"},
        )
    except subprocess.TimeoutExpired:
        raise MasklabError(f"failed to {doing}: no result after {TIME_LIMIT_SECONDS} seconds") from None
    except OSError as error:
        raise MasklabError(f"cannot run {command[0]}: {error.strerror}") from None
    if result.returncode:
        output = (result.stderr + result.stdout).strip()
        lines = output.splitlines() or [f"exit status {result.returncode}"]
        cause = next((line for line in lines if _CAUSE.search(line)), lines[0])
        raise MasklabError(f"failed to {doing}: {cause.strip()}", details=output)


@dataclass(frozen=True)
class Toolchain(ABC):
    """A compiler and its linker, set up for one platform."""

    name: str
    program: Path
    platform: Platform

    def fingerprint(self) -> str:
        """Text that changes whenever the compiler or the processor does."""
        status = self.program.stat()
        return f"{self.program.resolve()} {status.st_size} {status.st_mtime_ns} {self.platform.cpu}"

    @property
    def _architecture(self) -> Architecture:
        return ARCHITECTURES[self.platform.architecture]

    @property
    def _machine_flags(self) -> list[str]:
        return self._architecture.machine_flags.format(cpu=self.platform.cpu).split()

    @property
    def _link_flags(self) -> list[str]:
        # Sections may overlap where code and data share one memory. The build then says by how much.
        return ["--gc-sections", "--no-check-sections", f"--entry={self._architecture.entry_symbol}"]

    def compile(self, source: Path, output: Path, flags: Sequence[str], folder: Path | None = None) -> None:
        command = [*self._driver(), *self._machine_flags, *flags, "-c", source, "-o", output]
        run_tool(command, f"compile {source.name}", folder)

    @property
    def fpu_flags(self) -> Sequence[str]:
        """They let the assembler take the FPU's instructions, and change no calling convention."""
        return ("-mfpu=fpv4-sp-d16", "-mfloat-abi=softfp") if self.platform.has_fpu else ()

    def _text_from(self, source: Path, flags: Sequence[str]) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "text")
            run_tool(
                [*self._driver(), *self._machine_flags, *flags, source, "-o", output],
                f"compile {source.name}",
            )
            return output.read_bytes()

    def preprocess(self, source: Path, flags: Sequence[str]) -> str:
        """A file after the preprocessor, as Latin-1, which keeps every byte."""
        return self._text_from(source, [*flags, "-E"]).decode("latin-1")

    def assembly_of(self, source: Path, flags: Sequence[str]) -> bytes:
        """The compiler's assembly for C, or assembly after the preprocessor, with its comments."""
        if source.suffix == ".s":
            return source.read_bytes()
        return self._text_from(source, [*flags, *(["-E", "-C"] if source.suffix == ".S" else ["-S"])])

    def standard_headers(self) -> list[str]:
        """Flags that give the headers of a C library to a compiler that has none: musl's, from Zig."""
        if (zig := find_zig()) is None:
            return []
        machine = self._architecture.zig_target.partition("-")[0].replace("thumb", "arm")
        folders = (
            zig.parent / "lib" / "libc" / "include" / name
            for name in (f"{machine}-linux-musl", "generic-musl")
        )
        return [f"-idirafter{folder}" for folder in folders]

    @abstractmethod
    def _driver(self) -> list[str | Path]: ...

    @abstractmethod
    def link(self, objects: Sequence[Path], script: Path, output: Path, flags: Sequence[str]) -> None: ...

    @abstractmethod
    def link_alone(self, objects: Sequence[Path], symbol: str, output: Path) -> None:
        """Link one function and what it uses, whatever is missing, into a file that is only read."""


class Gcc(Toolchain):
    """The architecture's cross gcc, from PATH."""

    def _driver(self) -> list[str | Path]:
        return [self.program]

    def link(self, objects: Sequence[Path], script: Path, output: Path, flags: Sequence[str]) -> None:
        options = [*self._machine_flags, *flags, "-nostdlib", ",".join(["-Wl", *self._link_flags])]
        options += self._architecture.gcc_link_flags.split()
        # masklab has checked each object's processor, and passes no floats, whatever their convention.
        inputs: list[str | Path] = [
            "-Wl,--no-warn-mismatch,--start-group",
            *objects,
            "-lgcc",
            "-Wl,--end-group",
        ]
        run_tool([self.program, *options, "-T", script, *inputs, "-o", output], "link")

    def link_alone(self, objects: Sequence[Path], symbol: str, output: Path) -> None:
        options = ",".join(["-Wl", *_ALONE, f"--entry={symbol}", "--no-warn-mismatch", "--start-group"])
        command: list[str | Path] = [
            self.program,
            *self._machine_flags,
            "-nostdlib",
            options,
            *objects,
            "-Wl,--end-group",
        ]
        run_tool([*command, "-o", output], "link")


class Clang(Toolchain):
    """The clang and lld of the ziglang package.

    They are called directly, because `zig cc` turns -O1 and -O3 into -O2 and adds sanitizers.
    """

    def _driver(self) -> list[str | Path]:
        headers = self.program.parent / "lib" / "include"
        return [
            self.program,
            "clang",
            f"--target={self._architecture.clang_target}",
            "-fomit-frame-pointer",
            "-Qunused-arguments",
            "-idirafter",
            headers,
        ]

    def link(self, objects: Sequence[Path], script: Path, output: Path, flags: Sequence[str]) -> None:
        # A thread for each core would only take memory.
        linker: list[str | Path] = [self.program, "ld.lld", "--threads=1"]
        try:
            run_tool([*linker, *self._link_flags, "-T", script, *objects, "-o", output], "link")
        except MasklabError as error:
            if "undefined symbol: __" not in error.details:
                raise
            # The code needs run-time helpers, such as 64-bit division. Zig builds them, slowly, once.
            zig = self._architecture
            target = ["-target", zig.zig_target, f"-mcpu={zig.zig_cpu(self.platform.cpu)}"]
            options = [*target, "-O2", "-g", "-Wl,--gc-sections", f"-Wl,--entry={zig.entry_symbol}"]
            run_tool([self.program, "cc", *options, "-T", script, *objects, "-o", output], "link")

    def link_alone(self, objects: Sequence[Path], symbol: str, output: Path) -> None:
        run_tool(
            [self.program, "ld.lld", "--threads=1", *_ALONE, f"--entry={symbol}", *objects, "-o", output],
            "link",
        )


def find_zig() -> Path | None:
    """The program in the ziglang package, if that is installed."""
    spec = importlib.util.find_spec("ziglang")
    found = shutil.which("zig", path=str(Path(spec.origin).parent)) if spec and spec.origin else None
    return Path(found) if found else None


def find_toolchain(name: str | None, platform: Platform) -> Toolchain:
    """The named compiler or, by default, gcc if it is on PATH and otherwise clang."""
    gcc = shutil.which(gcc_name(platform))
    default = "gcc" if gcc else "clang"
    if choose(name or default, ("gcc", "clang"), "compiler") == "gcc":
        if not gcc:
            raise MasklabError(f'{gcc_name(platform)} is not on PATH; install it, or use `compiler="clang"`')
        return Gcc("gcc", Path(gcc).absolute(), platform)
    zig = find_zig()
    if not zig:
        raise MasklabError("the ziglang package, which provides clang, is missing; run pip install ziglang")
    return Clang("clang", zig, platform)
