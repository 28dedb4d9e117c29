"""Maps each source folder X/ to masklab.X and builds the C extensions. The rest is in pyproject.toml."""

import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from setuptools import Distribution, Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, CompileError, ExecError, PlatformError

sys.path.append(str(Path(__file__).resolve().parent))  # pip does not put it there

import setup_zig

FOLDERS = ["core", "masking", "firmware", "capture", "analysis", "dudect", "notebooks", "workflows", "cli"]
MSVC_FLAGS = ["/O2", "/std:c11", "/fp:precise"]

#: One build serves every Python from 3.11, where the buffer protocol joined the stable ABI. Python 3.10
#: and free-threaded Pythons get a build of their own.
STABLE_ABI = sys.version_info >= (3, 11) and not sysconfig.get_config_var("Py_GIL_DISABLED")
STABLE_ABI_VERSION, STABLE_ABI_TAG = "0x030B0000", "cp311"


def has_compiler() -> bool:
    """Whether the compiler that setuptools would take can build a module that uses the C library."""
    if os.environ.get("CC") and sys.platform != "win32":
        return True  # the user chose it, and should see its errors
    if sys.platform == "darwin":
        # Without Apple's tools, `clang` is a stand-in that opens a window to offer them.
        tools = subprocess.run(["/usr/bin/xcode-select", "--print-path"], capture_output=True)
        if tools.returncode != 0:
            return False
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "probe.c")
        source.write_text("#include <stdlib.h>\nvoid *PyInit_probe(void) { return malloc(1); }\n")
        command = build_ext(Distribution({"ext_modules": [Extension("probe", [str(source)])]}))
        command.build_lib = command.build_temp = folder
        command.ensure_finalized()
        try:
            command.run()
        except (CCompilerError, ExecError, PlatformError, OSError):
            return False
    return True


USE_ZIG = not has_compiler()


def extension(name: str, folder: str) -> Extension:
    headers = [*Path(folder).glob("*.h"), *Path("core/native").glob("*.h")]
    return Extension(
        name,
        sources=sorted(path.as_posix() for path in Path(folder).glob("*.c")),
        depends=sorted(path.as_posix() for path in headers),
        include_dirs=["core/native"],
        define_macros=[("Py_LIMITED_API", STABLE_ABI_VERSION)] if STABLE_ABI else [],
        py_limited_api=STABLE_ABI,
    )


def find_zig() -> Path:
    spec = importlib.util.find_spec("ziglang")
    program = shutil.which("zig", path=str(Path(spec.origin).parent)) if spec and spec.origin else None
    if not program:
        raise PlatformError(
            f'there is no C compiler; install one, or run pip install "{setup_zig.REQUIREMENT}"'
        )
    return Path(program)


class BuildExtensions(build_ext):
    """Builds with the system's compiler if there is one, and otherwise with zig."""

    def run(self) -> None:
        if not any(Path(folder, "Python.h").exists() for folder in self.include_dirs):
            raise PlatformError(
                "this Python lacks its header Python.h; install the package that has it, "
                "which is python3-dev on Debian and Ubuntu, and python3-devel on Fedora"
            )
        super().run()
        if self.inplace:
            for module in self.extensions:
                self.remove_superseded(module)

    def build_extension(self, module: Extension) -> None:
        if USE_ZIG:
            self.build_with_zig(module)
        else:
            module.extra_compile_args = (
                MSVC_FLAGS if self.compiler.compiler_type == "msvc" else setup_zig.FLAGS
            )
            super().build_extension(module)
        self.remove_superseded(module)

    def build_with_zig(self, module: Extension) -> None:
        zig = setup_zig.Zig(find_zig(), setup_zig.host_target(), Path(self.build_temp, "zig").resolve())
        print(f"building {module.name} with zig for {zig.target}, since there is no C compiler")
        arguments = [*module.sources]
        arguments += [f"-I{folder}" for folder in (*module.include_dirs, *self.include_dirs)]
        arguments += [f"-D{name}={value}" for name, value in module.define_macros]
        if sys.platform == "win32":
            version = "3" if STABLE_ABI else sysconfig.get_config_var("py_version_nodot")
            arguments.append(str(Path(sys.base_prefix, "libs", f"python{version}.lib")))
        else:
            # Debian's pyconfig.h includes the real one, by a path that starts in /usr/include.
            arguments += ["-idirafter", str(Path(sysconfig.get_path("include")).parent)]
        try:
            zig.build_extension(arguments, Path(self.get_ext_fullpath(module.name)))
        except subprocess.CalledProcessError as error:
            raise CompileError(f"zig could not build {module.name}; its messages are above") from error

    def remove_superseded(self, module: Extension) -> None:
        """Python prefers a file built for its own version, so an old one would hide the new build."""
        built = Path(self.get_ext_fullpath(module.name))
        preferred = built.with_name(module.name.rpartition(".")[2] + EXTENSION_SUFFIXES[0])
        if preferred != built:
            preferred.unlink(missing_ok=True)


def wheel_options() -> dict[str, str]:
    options = {}
    if STABLE_ABI:
        options["py_limited_api"] = STABLE_ABI_TAG
    if USE_ZIG and sys.platform == "darwin":
        # Python itself may be built for two processors, but zig builds for one.
        options["plat_name"] = f"macosx-{setup_zig.OLDEST_MACOS}-{platform.machine()}"
    return options


setup(
    package_dir={f"masklab.{folder}": folder for folder in FOLDERS},
    packages=[
        ".".join(["masklab", *marker.parent.parts])
        for folder in FOLDERS
        for marker in sorted(Path(folder).rglob("__init__.py"))
    ],
    package_data={
        "": ["py.typed", "*.pyi"],
        "masklab.core.leakage": ["chips/*.json"],
        "masklab.analysis.plots": ["*.js"],
        "masklab.firmware": ["src/**/*"],
        "masklab.dudect": ["src/*"],
        "masklab.workflows.report": ["report.*"],
        "masklab.notebooks": ["*.ipynb", "labs/*.ipynb", "samples/*"],
    },
    include_package_data=False,
    ext_modules=[
        extension("masklab.capture._engine", "capture/engine/src"),
        extension("masklab.analysis._kernels", "analysis/kernels"),
        extension("masklab.masking._backend", "masking/backend/src"),
        extension("masklab.masking._prover", "masking/proof/src"),
        extension("masklab.masking._search", "masking/repair/src"),
    ],
    cmdclass={"build_ext": BuildExtensions},
    # pip puts these in the environment that it builds in. ziglang is large, so we ask only if we need it.
    setup_requires=[setup_zig.REQUIREMENT] if USE_ZIG else [],
    options={"bdist_wheel": wheel_options()},
)
