"""The two cross compilers: gcc for the architecture, and the clang inside the ziglang package."""

import importlib.util
import os
import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import MasklabError
from ..core.parsing import choose
from .platforms import Platform

TIME_LIMIT_SECONDS = 300
_CAUSE = re.compile(r"error|undefined (reference|symbol)|multiple definition|overflowed|will not fit", re.I)


@dataclass(frozen=True)
class _Architecture:
    """`flags` and `zig_cpu` take the platform's cpu."""

    gcc: str
    clang_target: str
    zig_target: str
    flags: str
    zig_cpu: Callable[[str], str]
    entry: str
    #: What gcc's link needs besides.
    gcc_linking: str = ""


_ARCHITECTURES = {
    "thumb": _Architecture(
        "arm-none-eabi-gcc",
        "thumb-none-eabi",
        "thumb-freestanding-eabi",
        "-mcpu={} -mthumb -mfloat-abi=soft",
        lambda cpu: cpu.replace("-", "_"),
        "masklab_reset",
    ),
    # With no relaxation and no global pointer, the linker changes no instruction.
    "rv32": _Architecture(
        "riscv64-unknown-elf-gcc",
        "riscv32-unknown-elf",
        "riscv32-freestanding-none",
        "-march={} -mabi=ilp32 -mno-relax -msmall-data-limit=0",
        lambda cpu: "+".join(["generic_rv32", *cpu.removeprefix("rv32i")]),
        "masklab_start",
    ),
    # This gcc is for Linux, and some distributions' defaults would need its loader and its C library.
    "aarch64": _Architecture(
        "aarch64-linux-gnu-gcc",
        "aarch64-none-elf",
        "aarch64-freestanding-none",
        "-march={} -fno-pie -fno-stack-protector -fno-asynchronous-unwind-tables -mno-outline-atomics "
        "-mbranch-protection=none",
        lambda cpu: "generic",
        "masklab_start",
        "-static -no-pie -Wl,--build-id=none",
    ),
}


def gcc_name(platform: Platform) -> str:
    return _ARCHITECTURES[platform.architecture].gcc


def run_tool(command: Sequence[str | Path], doing: str, folder: Path | None = None) -> None:
    """Run a tool. On failure, the message is its first complaint and the details are all that it said."""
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
    name: str
    program: Path
    platform: Platform

    def fingerprint(self) -> str:
        """Changes when the compiler does."""
        status = self.program.stat()
        return f"{self.program.resolve()} {status.st_size} {status.st_mtime_ns} {self.platform.cpu}"

    @property
    def _architecture(self) -> _Architecture:
        return _ARCHITECTURES[self.platform.architecture]

    @property
    def _machine(self) -> list[str]:
        return self._architecture.flags.format(self.platform.cpu).split()

    @property
    def _linking(self) -> list[str]:
        """Sections may overlap where code and data share one memory. The build then says by how much."""
        return ["--gc-sections", "--no-check-sections", f"--entry={self._architecture.entry}"]

    def compile(self, source: Path, output: Path, flags: Sequence[str], folder: Path | None = None) -> None:
        command = [*self._driver(), *self._machine, *flags, "-c", source, "-o", output]
        run_tool(command, f"compile {source.name}", folder)

    @abstractmethod
    def _driver(self) -> list[str | Path]: ...

    @abstractmethod
    def link(self, objects: Sequence[Path], script: Path, output: Path, flags: Sequence[str]) -> None: ...


class Gcc(Toolchain):
    def _driver(self) -> list[str | Path]:
        return [self.program]

    def link(self, objects: Sequence[Path], script: Path, output: Path, flags: Sequence[str]) -> None:
        options = [*self._machine, *flags, "-nostdlib", ",".join(["-Wl", *self._linking])]
        options += self._architecture.gcc_linking.split()
        run_tool([self.program, *options, "-T", script, *objects, "-lgcc", "-o", output], "link")


class Clang(Toolchain):
    """Calls clang and lld directly, because `zig cc` turns -O1 and -O3 into -O2 and adds sanitizers."""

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
            run_tool([*linker, *self._linking, "-T", script, *objects, "-o", output], "link")
        except MasklabError as error:
            if "undefined symbol: __" not in error.details:
                raise
            # The code needs run-time helpers, such as 64-bit division. Zig builds them, slowly, once.
            zig = self._architecture
            target = ["-target", zig.zig_target, f"-mcpu={zig.zig_cpu(self.platform.cpu)}"]
            options = [*target, "-O2", "-g", "-Wl,--gc-sections", f"-Wl,--entry={zig.entry}"]
            run_tool([self.program, "cc", *options, "-T", script, *objects, "-o", output], "link")


def find_zig() -> Path | None:
    spec = importlib.util.find_spec("ziglang")
    found = shutil.which("zig", path=str(Path(spec.origin).parent)) if spec and spec.origin else None
    return Path(found) if found else None


def find_toolchain(name: str | None, platform: Platform) -> Toolchain:
    """The named compiler or, by default, gcc if it is on PATH and otherwise clang."""
    gcc = shutil.which(gcc_name(platform))
    if choose(name or ("gcc" if gcc else "clang"), ("gcc", "clang"), "compiler") == "gcc":
        if not gcc:
            raise MasklabError(f"{gcc_name(platform)} is not on PATH; install it, or use --compiler clang")
        return Gcc("gcc", Path(gcc).absolute(), platform)
    zig = find_zig()
    if not zig:
        raise MasklabError("the ziglang package, which provides clang, is missing; run pip install ziglang")
    return Clang("clang", zig, platform)
