"""Assembly as a list of lines, each with at most one label, directive or instruction."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import PurePosixPath
from typing import TypeAlias

from ....core.quoted_paths import unquoted

#: A source file and a line in it.
Place: TypeAlias = tuple[str, int]

_QUOTED = r'"(?:\\.|[^"\\\n])*"' r"|'\\?[^\n]'"
_COMMENTS = r"/\*.*?\*/|//[^\n]*|^[ \t]*#[^\n]*"
_SPECIAL = {
    "thumb": re.compile(rf"{_QUOTED}|{_COMMENTS}|(?<!\\)@[^\n]*|[;\n]", re.DOTALL | re.MULTILINE),
    "rv32": re.compile(rf"{_QUOTED}|{_COMMENTS}|#[^\n]*|[;\n]", re.DOTALL | re.MULTILINE),
}
_LINE_MARKER = re.compile(r'#\s*(\d+)\s+"(.*)"[ \d]*\r?$')
_LABEL = re.compile(r"\s*((?:[\w.$]|\\[\w@]|\\\(\))+:)(?!:)")
_ASSIGNMENT = re.compile(r"[\w.$\\]+\s*(=|\.req\b)", re.IGNORECASE)
_NAME = re.compile(r"(?<![\w.$])(?:[A-Za-z_.$][\w.$]*|\d+(?=[fb]\b))")


def named(place: Place) -> str:
    """Such as `gadget.S:12`."""
    return f"{PurePosixPath(place[0]).name}:{place[1]}"


def names_in(operands: str) -> list[str]:
    """The words that may be symbols. `1f` gives `1`."""
    return _NAME.findall(re.sub(_QUOTED, "", operands))


class LineKind(Enum):
    COMMENT = auto()
    LABEL = auto()
    DIRECTIVE = auto()
    INSTRUCTION = auto()


@dataclass(frozen=True, eq=False)
class Line:
    """`code` may be empty, and `comment` has its delimiters. `place` is where its author wrote it."""

    code: str
    comment: str
    place: Place
    indent: str = "    "
    #: Whether it is in Arm's older syntax, in which `eor r0, r1` sets the flags.
    is_divided: bool = False

    @property
    def kind(self) -> LineKind:
        if not self.code:
            return LineKind.COMMENT
        if _LABEL.fullmatch(self.code):
            return LineKind.LABEL
        is_directive = self.code.startswith(".") or _ASSIGNMENT.match(self.code)
        return LineKind.DIRECTIVE if is_directive else LineKind.INSTRUCTION

    @property
    def mnemonic(self) -> str:
        """Its first word, in lower case."""
        return self.code.split(maxsplit=1)[0].lower() if self.code else ""

    @property
    def operands(self) -> str:
        return "".join(self.code.split(maxsplit=1)[1:])

    @property
    def label(self) -> str | None:
        return self.code[:-1] if self.kind == LineKind.LABEL else None

    @property
    def names(self) -> list[str]:
        return names_in(self.operands)

    def as_comment(self) -> "Line":
        code = self.code and "// " + self.code
        return replace(self, code="", comment=f"{code}  {self.comment}".strip().replace("\n", " "))

    def __str__(self) -> str:
        if not (self.code and self.comment):
            return (self.indent + self.code + self.comment).rstrip()
        return f"{self.indent + self.code:<43} {self.comment}"


def _portable(comment: str) -> str:
    """The comment in a form that the C preprocessor removes, on any processor."""
    if comment.startswith("/*"):
        return comment.replace("\r", "")
    return "//" + re.sub(r"^(//|[@#])", "", comment).rstrip("\\ \t\r")


def _statements(text: str, architecture: str) -> Iterator[tuple[str, list[str], int]]:
    """The code of each statement, its comments, and the line breaks that they hold or end with."""
    code, comments, done = "", list[str](), 0
    for found in _SPECIAL[architecture].finditer(text):
        token = found[0]
        code += text[done : found.start()]
        done = found.end()
        if token in ";\n":
            yield code, comments, (token == "\n") + sum(comment.count("\n") for comment in comments)
            code, comments = "", []
        elif token[0] in "\"'":
            code += token
        else:
            code += " " if code.strip() else ""
            comments.append(token.lstrip())


def read_lines(content: bytes, file: str, architecture: str) -> list[Line]:
    """The text of `file`, after any preprocessor. Its line markers give each line's place."""
    lines, number, text = list[Line](), 1, content.decode(errors="surrogateescape")
    for code, comments, breaks in _statements(text.removesuffix("\n") + "\n", architecture):
        if comments and not code.strip() and (marker := _LINE_MARKER.match(comments[0])):
            file, number = unquoted(marker[2]), int(marker[1])
            continue
        place, number = (file, number), number + breaks
        comment = " ".join(map(_portable, comments))
        indent = code[: len(code) - len(code.lstrip(" \t"))]
        has_label = False
        while label := _LABEL.match(code):
            code, has_label = code[label.end() :], True
            lines.append(Line(label[1], "" if code.strip() else comment, place, ""))
        if code.strip():
            lines.append(Line(code.strip(), comment, place, "    " if has_label else indent))
        elif not has_label and (comment or breaks):
            lines.append(Line("", comment, place, indent if comment else ""))
    return lines


def text_of(lines: Iterable[Line]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")


def code_of(lines: Iterable[Line]) -> bytes:
    """Their text without comments, which needs no preprocessor. Each is one line of it."""
    return "".join(f"{line.code}\n" for line in lines).encode(errors="surrogateescape")


def numbered(lines: Iterable[Line]) -> dict[int, Line]:
    """Each line by its number in `text_of(lines)`. A comment can span several."""
    numbers, number = {}, 1
    for line in lines:
        numbers[number] = line
        number += 1 + line.comment.count("\n")
    return numbers


def with_syntax_noted(lines: Iterable[Line], is_divided: bool) -> list[Line]:
    """Arm's lines, of which each instruction knows its syntax. `is_divided` is the assembler's default."""
    noted = []
    for line in lines:
        if line.mnemonic == ".syntax":
            is_divided = line.operands.lower() == "divided"
        noted.append(replace(line, is_divided=is_divided) if line.kind == LineKind.INSTRUCTION else line)
    return noted
