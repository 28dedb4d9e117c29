"""Maps each source folder X/ to masklab.X and builds the C extensions. The rest is in pyproject.toml."""

from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

FOLDERS = ["core", "masking", "firmware", "capture", "analysis", "dudect", "notebooks", "workflows", "cli"]


def extension(name: str, folder: str) -> Extension:
    headers = [*Path(folder).glob("*.h"), *Path("core/native").glob("*.h")]
    return Extension(
        name,
        sources=sorted(path.as_posix() for path in Path(folder).glob("*.c")),
        depends=sorted(path.as_posix() for path in headers),
        include_dirs=["core/native"],
    )


class BuildExtensions(build_ext):
    """Adds the flags that vectorise the kernels while every path still rounds alike."""

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "msvc":
            flags = ["/O2", "/std:c11", "/fp:precise"]
        else:
            flags = ["-O3", "-std=c11", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]
        for module in self.extensions:
            module.extra_compile_args = flags
        super().build_extensions()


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
)
