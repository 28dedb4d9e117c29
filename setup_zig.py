"""Builds the C extensions with the clang, the linker and the C library that the ziglang package holds.

setup.py turns to this where there is no C compiler. It does not import setuptools, so that the tests can
build for other systems with it.
"""

import os
import platform
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

#: The same as among the dependencies in pyproject.toml.
REQUIREMENT = "ziglang>=0.17,<0.18"

#: For gcc and clang. The kernels are vectorised, but every vector path must still round alike, so the
#: compiler may not fuse a product and a sum. A call outside the stable ABI is an undeclared function.
FLAGS = [
    "-O3",
    "-std=c11",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fvisibility=hidden",
    "-Werror=implicit-function-declaration",
]

#: `zig cc` turns -O3 into -O2, and keeps frame pointers and debugging information, so we undo that.
#: Signed sums wrap, as they do under the flags that Python hands to the system's compiler.
_ZIG_FLAGS = ["-Xclang", "-O3", "-fomit-frame-pointer", "-g0", "-fwrapv"]
_ZIG_PROCESSORS = {"amd64": "x86_64", "arm64": "aarch64"}
OLDEST_MACOS = "11.0"


def host_target() -> str:
    """Zig's name for the system that this Python runs on, such as x86_64-linux-gnu.2.36."""
    if sys.platform == "win32":
        # An x86-64 Python may be running on an Arm processor, so ask what it was built for.
        processor = sysconfig.get_platform().removeprefix("win-")
        system = "windows-gnu"
    elif sys.platform == "darwin":
        processor = platform.machine()
        system = f"macos.{OLDEST_MACOS}"
    elif sys.platform == "linux":
        processor = platform.machine()
        library, version = platform.libc_ver()
        system = f"linux-gnu.{version}" if library == "glibc" else "linux-musl"
    else:
        return "native"
    return f"{_ZIG_PROCESSORS.get(processor, processor)}-{system}"


@dataclass(frozen=True)
class Zig:
    """`zig cc` for one target. `cache` is a folder for the parts of the C library that it compiles."""

    program: Path
    target: str
    cache: Path

    def run(self, arguments: Sequence[str | Path]) -> None:
        """Compile or link with the extensions' flags. Raises CalledProcessError if that fails."""
        # Left alone, zig uses every instruction of the processor that it runs on. Ours must be those
        # that all have, since only a vector path, which is chosen at run time, may need more.
        machine = ["-target", self.target, "-mcpu=baseline"]
        caches = {name: str(self.cache) for name in ("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR")}
        command = [self.program, "cc", *machine, *FLAGS, *_ZIG_FLAGS, *arguments]
        subprocess.run(command, check=True, env={**os.environ, **caches})

    def build_extension(self, arguments: Sequence[str | Path], output: Path) -> None:
        """`arguments` has the sources, the options for their headers and, for Windows, Python's library."""
        link = ["-shared", "-s"]
        if "macos" in self.target:
            link += ["-undefined", "dynamic_lookup"]  # Python's functions are found when it loads the module
        # A Windows DLL comes with an import library, which does not belong in the package.
        built = self.cache / output.name
        for folder in (self.cache, output.parent):
            folder.mkdir(parents=True, exist_ok=True)
        self.run([*link, *arguments, "-o", built])
        output.unlink(missing_ok=True)  # a running program may have the old file mapped
        output.write_bytes(built.read_bytes())
