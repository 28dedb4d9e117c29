"""Turning the user's files into objects. None is cached, since a file may include anything."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ..core.errors import MasklabError
from .build_spec import BuildSpec
from .debug.macro_lines import marked, with_macro_lines
from .debug.source_lines import Place
from .debug.source_text import macros_in
from .objects import OBJECT_SUFFIXES, require_suitable
from .toolchain import Toolchain

#: They let the assembler take the FPU's instructions, and change no calling convention.
_FPU_FLAGS = ("-mfpu=fpv4-sp-d16", "-mfloat-abi=softfp")
_MAY_HAVE_C_MACROS = re.compile(rb'#\s*(define\s+\w+\(|include\s*")')


class UserFiles:
    """The files of one build, which are compiled with `flags` into the folder `scratch`."""

    def __init__(self, target: BuildSpec, toolchain: Toolchain, flags: Sequence[str], scratch: Path) -> None:
        self._target = target
        self._toolchain = toolchain
        self._flags = [*flags, *toolchain.standard_headers()] if target.files else []
        self._scratch = scratch
        self._preprocessed: dict[Path, str] = {}

    def _scratch_file(self, source: Path, suffix: str) -> Path:
        return self._scratch / f"{self._target.files.index(source)}-{source.stem}{suffix}"

    def _flags_for(self, source: Path) -> list[str]:
        if source.suffix == ".c":
            return self._flags
        fpu = _FPU_FLAGS if self._toolchain.platform.has_fpu else ()
        return [*fpu, *self._flags, f"-I{source.parent}"]

    def _text(self, source: Path) -> str:
        """A file after the preprocessor. Every byte stays as it is."""
        if source.suffix == ".s":
            return marked(source, source.read_text("latin-1"))
        if source not in self._preprocessed:
            keep_definitions = ["-dD"] if source.suffix == ".c" else []
            flags = [*self._flags_for(source), *keep_definitions]
            self._preprocessed[source] = self._toolchain.preprocess(source, flags)
        return self._preprocessed[source]

    def c_text(self) -> str:
        return "\n".join(self._text(file) for file in self._target.files if file.suffix == ".c")

    def c_macros(self) -> dict[str, Place]:
        """Where the macros of the C files are defined."""
        files = [file for file in self._target.files if file.suffix == ".c"]
        return macros_in(self._text(file) for file in files if _MAY_HAVE_C_MACROS.search(file.read_bytes()))

    def _replaceable(self, source: Path) -> list[str]:
        """Flags that keep the compiler from looking into a generator, which it then cannot inline either."""
        function = self._target.function
        names = [*function.word_generators, *function.byte_generators] if function else []
        names = [
            name for name in names if not re.search(rf"\bstatic\b[^;{{}}]*\b{name}\s*\(", self._text(source))
        ]
        if not names:
            return []
        header = self._scratch_file(source, "-weak.h")
        header.write_text("".join(f"#pragma weak {name}\n" for name in names))
        return ["-include", str(header), "-Wno-ignored-pragmas"]

    def _with_macro_lines(self, source: Path) -> Path:
        """The file or, if it has macros, a copy whose instructions note their lines."""
        text = source.read_bytes()
        may_have_macros = re.search(rb'\.macro|\.include|#\s*include\s*"', text, re.IGNORECASE)
        # A label would end an IT block that the assembler makes up.
        if not may_have_macros or any("implicit-it" in flag for flag in self._flags):
            return source
        folders = [Path(flag[2:]) for flag in self._flags_for(source) if flag.startswith("-I")]
        if (noted := with_macro_lines(self._text(source), [Path.cwd(), *folders])) is None:
            return source
        copy = self._scratch_file(source, ".s")
        copy.write_text(noted, "latin-1")
        return copy

    def object_of(self, source: Path) -> Path:
        """The object or the archive to link."""
        if source.suffix in OBJECT_SUFFIXES:
            require_suitable(source, self._toolchain.platform)
            return source
        output, flags = self._scratch_file(source, ".o"), self._flags_for(source)
        if source.suffix == ".c":
            self._toolchain.compile(source, output, [*flags, *self._replaceable(source)])
            return output
        self._toolchain.compile(source, output, flags)  # so that any error is about the file as it is
        if not self._toolchain.platform.is_aarch64 and (copy := self._with_macro_lines(source)) != source:
            noted = self._scratch_file(source, "-noted.o")
            try:
                self._toolchain.compile(copy, noted, flags)
            except MasklabError:  # findings then name only the macro's use
                return output
            return noted
        return output

    def require_mention_of(self, generators: Collection[str], objects: Sequence[Path]) -> None:
        """A misspelt generator would leave the real one in place."""
        linked = self._target.linked
        contents = [linked.data] if linked else [path.read_bytes() for path in objects if generators]
        for name in generators:
            if not any(name.encode() + b"\0" in content for content in contents):
                raise MasklabError(f"no file defines or calls the generator {name}")
