"""An image's sources as assembly, and the same image built from other assembly in their place."""

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from ..core.errors import MasklabError
from .binaries.objects import OBJECT_SUFFIXES
from .build_spec import BuildSpec
from .build_stamp import stamp
from .compiling import Build, cipher_flags, compile_and_link, flags_for_users, generated_sources
from .debug.source_text import SOURCE_FOLDER
from .described.generators import aliases_of, length_types
from .function import Function
from .image import Image
from .size_check import require_fit
from .toolchain import Toolchain, find_toolchain
from .user_files import UserFiles

#: Of a build's flags, only these mean anything for assembly that needs no preprocessor.
_ASSEMBLER_FLAGS = ("-m", "-Wa,", "-Wl,")
#: With no tables of offsets, every jump has its label, and none can fall short.
_FOR_ASSEMBLY = ("-fno-jump-tables", "-fno-lto")
_RESERVING = re.compile(r"-f(?:fixed|call-saved)-(\w+)")
_REGISTER_VARIABLE = re.compile(r'\bregister\b[^;{}=]*?\b_*asm_*\s*\(\s*"%?(\w+)"')
_QUOTED = re.compile(r"""(["'])(?:\\.|[^\\])*?\1""")
_COMPLAINT = re.compile(r"^[^\n]*?trial\.s:(\d+):(?:\d+:)? (?:Error|error)", re.MULTILINE)


class Assembly(NamedTuple):
    """One source file, after the compiler or the preprocessor.

    Attributes:
        origin: Its path, as line markers and debug information give it.
        folders: Where `.include` looks.
    """

    origin: str
    text: bytes
    is_compiled: bool
    folders: tuple[Path, ...] = ()


class Reassembly:
    """It works in the folder `scratch`. `objects` are the user's files that are compiled already."""

    def __init__(self, image: Image, scratch: Path) -> None:
        spec: BuildSpec | None = image.spec
        if image.platform.is_aarch64:
            raise MasklabError(f"a repair is for a Cortex-M or an RV32, and not for {image.platform.name}")
        if spec is None or spec.linked:
            raise MasklabError(f"{image.name} is already linked; a repair needs its .c or .S files")
        self._image, self._spec, self._scratch = image, spec, scratch
        self._toolchain = find_toolchain(image.compiler, image.platform)
        flags = flags_for_users([*image.flags, *_FOR_ASSEMBLY], with_types=False)
        self._users = UserFiles(spec, self._toolchain, flags, scratch)
        self.objects = [file for file in spec.files if file.suffix in OBJECT_SUFFIXES]
        if spec.files and len(self.objects) == len(spec.files):
            raise MasklabError(
                f"{self.objects[0].name} is already compiled; a repair needs its .c or .S files"
            )
        self.flags = [flag for flag in image.flags if flag.startswith(_ASSEMBLER_FLAGS)]
        self._builds = 0

    def sources(self) -> Iterator[Assembly]:
        spec, image = self._spec, self._image
        folders = [Path(flag[2:]) for flag in image.flags if flag.startswith("-I")]
        for file in spec.files:
            if file not in self.objects:
                text = self._users.assembly_of(file)
                yield Assembly(
                    file.as_posix(), text, file.suffix == ".c", (Path.cwd(), *folders, file.parent)
                )
        build = Build(self._toolchain, SOURCE_FOLDER, self._scratch)
        for source in spec.sources:
            text = build.own_assembly(SOURCE_FOLDER / source, [*cipher_flags(spec, image), *_FOR_ASSEMBLY])
            yield Assembly((SOURCE_FOLDER / source).as_posix(), text, source.endswith(".c"))
        files, flags = generated_sources(spec, image)
        for name in build.write_generated(files):
            text = build.own_assembly(self._scratch / name, [*flags, *_FOR_ASSEMBLY])
            yield Assembly((self._scratch / name).as_posix(), text, name.endswith(".c"))

    @cached_property
    def other_toolchain(self) -> Toolchain | None:
        """The compiler that the image was not built with, if it is there."""
        try:
            return find_toolchain("clang" if self._toolchain.name == "gcc" else "gcc", self._image.platform)
        except MasklabError:
            return None

    def _assembled(self, text: bytes, toolchain: Toolchain) -> ELFFile:
        source, output = self._scratch / "trial.s", self._scratch / "trial.o"
        source.write_bytes(text)
        folders = [flag for flag in self._image.flags if flag.startswith("-I")]
        folders += (f"-I{file.parent}" for file in self._spec.files)
        toolchain.compile(source, output, [*toolchain.fpu_flags, *self.flags, *folders])
        return ELFFile(io.BytesIO(output.read_bytes()))

    def section_of(self, text: bytes, name: str) -> bytes:
        """One section of the object that a text assembles to."""
        section = self._assembled(text, self._toolchain).get_section_by_name(name)
        return bytes(section.data()) if section else b""

    def contents_of(self, text: bytes) -> dict[str, bytes]:
        """All that the object of a text puts in memory, by section."""
        sections = self._assembled(text, self._toolchain).iter_sections()
        return {each.name: each.data() for each in sections if each["sh_flags"] & SH_FLAGS.SHF_ALLOC}

    def refusal(
        self, text: bytes, toolchain: Toolchain | None = None
    ) -> tuple[MasklabError, set[int]] | None:
        """If an assembler refuses a text, its error and the numbers of the lines that it names."""
        try:
            self._assembled(text, toolchain or self._toolchain)
        except MasklabError as error:
            return error, set(map(int, _COMPLAINT.findall(error.details)))
        return None

    @cached_property
    def byte_generators(self) -> dict[str, str]:
        """The type of the length that each takes, which assembly does not tell."""
        function = self._spec.function
        return length_types(aliases_of(function, self._users.c_text)) if function else {}

    @cached_property
    def reserved(self) -> set[str]:
        """The registers that a flag or a global variable of C keeps from the compiler."""
        names = {found[1] for flag in self._image.flags if (found := _RESERVING.fullmatch(flag))}
        text = self._users.c_text()
        for found in _REGISTER_VARIABLE.finditer(text):
            before = _QUOTED.sub("", text[: found.start()])
            if before.count("{") == before.count("}"):
                names.add(found[1])
        return names

    def build(self, texts: Mapping[str, bytes]) -> tuple[Image, list[Path]]:
        """The image from these files of assembly, by name, and where each was written."""
        self._builds += 1
        folder = self._scratch / f"build{self._builds}"
        folder.mkdir()
        paths = [folder / name for name in texts]
        for path, text in zip(paths, texts.values(), strict=True):
            path.write_bytes(text)
        files = (*paths, *self.objects)
        function: Function | None = self._spec.function
        if function:
            function = function.with_files(files, byte_generator=self.byte_generators, cflags=self.flags)
        spec = replace(self._spec, files=files, sources=(), generated=None, function=function)
        image = replace(
            self._image, flags=tuple(self.flags), elf=b"", sources=(), function=function, spec=spec
        )
        image = compile_and_link(spec, image, self._toolchain, SOURCE_FOLDER)
        require_fit(image)
        return stamp(image), paths
