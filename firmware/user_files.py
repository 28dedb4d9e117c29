"""Turning the user's files into objects. None is cached, since a file may include anything."""

import re
from collections.abc import Collection, Sequence
from functools import reduce
from pathlib import Path

from ..core.errors import MasklabError
from .binaries.objects import OBJECT_SUFFIXES, contents_of, require_suitable
from .build_spec import BuildSpec
from .debug.macro_lines import marked, with_macro_lines
from .debug.source_lines import Place
from .debug.source_text import macros_in
from .described.generators import made_global
from .elf import Elf
from .toolchain import Toolchain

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
        return [*self._toolchain.fpu_flags, *self._flags, f"-I{source.parent}"]

    def _text(self, source: Path) -> str:
        """A file after the preprocessor. Every byte stays as it is."""
        if source.suffix == ".s":
            return marked(source, source.read_text("latin-1"))
        if source not in self._preprocessed:
            keep_definitions = ["-dD"] if source.suffix == ".c" else []
            flags = [*self._flags_for(source), *keep_definitions]
            self._preprocessed[source] = self._toolchain.preprocess(source, flags)
        return self._preprocessed[source]

    def _code(self, source: Path) -> str:
        """A C file after the preprocessor, with its definitions of macros blanked."""
        return re.sub(r"(?m)^#(define|undef) .*", "", self._text(source))

    def c_text(self) -> str:
        """All the C files, after the preprocessor."""
        return "\n".join(self._code(file) for file in self._target.files if file.suffix == ".c")

    def c_macros(self) -> dict[str, Place]:
        """Where the macros of the C files are defined."""
        files = [file for file in self._target.files if file.suffix == ".c"]
        return macros_in(self._text(file) for file in files if _MAY_HAVE_C_MACROS.search(file.read_bytes()))

    def _with_weak_generators(self, source: Path) -> Path:
        """The C file or, if it has a generator, a copy in which the compiler may not look into that."""
        function = self._target.function
        generators = [*function.word_generators, *function.byte_generators] if function else []
        names = [name for name in generators if re.search(rf"\b{re.escape(name)}\b", self._code(source))]
        if not names:
            return source
        text = reduce(made_global, names, self._code(source))
        # The first line marker gives the debug information the file's name.
        marker, _, rest = text.partition("\n")
        copy = self._scratch_file(source, ".i")
        pragmas = [f"#pragma weak {name}" for name in names]
        copy.write_text("\n".join([marker, *pragmas, rest]), "latin-1")
        return copy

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

    def assembly_of(self, source: Path) -> bytes:
        compiled = self._with_weak_generators(source) if source.suffix == ".c" else source
        return self._toolchain.assembly_of(compiled, self._flags_for(source))

    def object_of(self, source: Path) -> Path:
        """The object or the archive to link."""
        if source.suffix in OBJECT_SUFFIXES:
            require_suitable(source, self._toolchain.platform)
            return source
        output, flags = self._scratch_file(source, ".o"), self._flags_for(source)
        if source.suffix == ".c":
            self._toolchain.compile(self._with_weak_generators(source), output, flags)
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

    def require_replaceable(self, generators: Collection[str], objects: Sequence[Path], elf: Elf) -> None:
        """Refuse a generator that may be misspelt or inlined, since the real one would stay in place.

        `objects` are those of the files, and `elf` is what they were linked into.
        """
        if not generators:
            return
        files = [
            (file, each)
            for file, path in zip(self._target.files, objects, strict=True)
            for each in contents_of(path)
        ]
        for name in generators:
            if not any(name in contents.mentioned for _, contents in files):
                raise MasklabError(f"no file defines or calls the generator {name}, unless it is inlined")
            for file, contents in files:
                others = contents.functions.difference(generators)
                if name in contents.opaque and any(elf.address_of(other) for other in others):
                    raise MasklabError(
                        f"{file} has no debug information to show whether the generator {name} is inlined "
                        "there; compile it with -g, or give its source"
                    )
