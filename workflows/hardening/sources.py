"""Between the files that a build has and the lines that a repair works on."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ...core.errors import MasklabError
from ...core.marks import MarkKind
from ...firmware import Image
from ...firmware.described.generators import replaced_code
from ...firmware.reassembly import Assembly, Reassembly
from ...masking.repair.draft import Draft
from ...masking.repair.program import Linked, SourceFile
from ...masking.repair.text.lines import (
    Line,
    LineKind,
    code_of,
    named,
    numbered,
    read_lines,
    text_of,
    with_syntax_noted,
)
from ...masking.repair.text.macros import expand, with_includes
from ...masking.repair.text.tidying import tidy, without_round_marks

#: Each longer form can push other labels out of reach, but this many rounds settle that.
_ROUNDS_FOR_REACH = 8
_BYTES_IN_A_LINE = 16


class Built(NamedTuple):
    """Some files, as firmware and as the repair sees that."""

    image: Image
    linked: Linked


def _with_bytes(line: Line, reassembly: Reassembly) -> list[Line]:
    """The line or, if it is an `.incbin`, the bytes that it takes in."""
    if line.mnemonic != ".incbin":
        return [line]
    data = reassembly.section_of(b".data\n" + code_of([line]), ".data")
    rows = (
        ", ".join(f"{byte:#04x}" for byte in data[at:][:_BYTES_IN_A_LINE])
        for at in range(0, len(data), _BYTES_IN_A_LINE)
    )
    return [line.as_comment(), *(replace(line, code=f".byte {row}", comment="") for row in rows)]


def _lines_of(source: Assembly, image: Image, reassembly: Reassembly) -> list[Line]:
    architecture = image.platform.architecture
    lines = with_includes(read_lines(source.text, source.origin, architecture), source.folders, architecture)
    flat = expand(lines, reassembly.section_of)
    if flat != lines and reassembly.contents_of(code_of(flat)) != reassembly.contents_of(code_of(lines)):
        raise MasklabError(f"the macros of {source.origin} could not be expanded into the same code")
    flat = [each for line in flat for each in _with_bytes(line, reassembly)]
    flat = tidy(flat, source.origin, source.is_compiled)
    return with_syntax_noted(flat, is_divided=image.compiler == "gcc") if architecture == "thumb" else flat


def read_sources(image: Image, reassembly: Reassembly, keeps_rounds: bool) -> list[SourceFile]:
    """Each source of an image as plain assembly, under the name that its repaired form gets."""
    files: dict[str, SourceFile] = {}
    for source in reassembly.sources():
        name = f"{PurePosixPath(source.origin).stem}.S"
        if name.lower() in files:
            raise MasklabError(f"two source files would both be written as {name}; rename one")
        lines = _lines_of(source, image, reassembly)
        lines = lines if keeps_rounds else without_round_marks(lines)
        files[name.lower()] = SourceFile(name, source.origin, lines, source.is_compiled)
    return list(files.values())


def unchanged_texts(old: Built, new: Built) -> dict[str, bytes]:
    """The text of each file of `new`. A source that is plain assembly stays as it is, byte for byte."""
    texts = {file.name: text_of(file.lines) for file in new.linked.files}
    for file in old.linked.files if old.image.flash == new.image.flash else ():
        if not file.is_compiled and (source := Path(file.origin)).is_file():
            text = source.read_bytes()
            lines = read_lines(text, file.origin, old.image.platform.architecture)
            is_plain = code_of(lines).split() == code_of(file.lines).split() and not re.search(
                rb"(?m)^\s*#", text
            )
            if is_plain and not any(line.is_divided for line in file.lines):
                texts[file.name] = text
    return texts


def build(files: Sequence[SourceFile], reassembly: Reassembly) -> Built:
    """The debug information says where each line went."""
    image, paths = reassembly.build({file.name: text_of(file.lines) for file in files})
    elf, replaced, addresses = image.parsed, replaced_code(image), dict[Line, int]()
    for file, path in zip(files, paths, strict=True):
        for number, line in numbered(file.lines).items():
            address = elf.line_addresses.get((path.as_posix(), number))
            if line.kind == LineKind.INSTRUCTION and address is not None and address not in replaced:
                addresses[line] = address
    platform = image.platform
    glued = {address for address, kind in elf.marks if kind == MarkKind.PUBLIC}
    generators = {
        at
        for name in (image.function.word_generators if image.function else ())
        for at in elf.entries_of(name)
    }
    return Built(
        image,
        Linked(
            files,
            addresses,
            platform.processor,
            platform.flash.start,
            image.flash,
            glued,
            generators,
            reassembly.reserved,
        ),
    )


def make_acceptable(draft: Draft, reassembly: Reassembly) -> Iterator[str]:
    """Rewrite any line that an assembler refuses. It yields a note where the other one still does."""
    for number in range(len(draft.files)):
        for _ in range(_ROUNDS_FOR_REACH):
            file = draft.files[number]
            text, lines, other = (
                code_of(file.lines),
                dict(enumerate(file.lines, 1)),
                reassembly.other_toolchain,
            )
            own = reassembly.refusal(text)
            refusal = own or (other and reassembly.refusal(text, other))
            if not refusal:
                break
            error, numbers = refusal
            refused = [lines[at] for at in sorted(numbers) if at in lines]
            if draft.mend(number, refused):
                continue
            what = f"`{refused[0].code}` from {named(refused[0].place)}" if refused else file.name
            if own:
                raise MasklabError(f"once it is repaired, {what} no longer assembles", error.details)
            assert other
            yield f"{other.name} does not assemble {what}."
            break
