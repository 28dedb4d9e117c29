"""`Draft`: the repaired files, as lines that know where they came from."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from ...core.isa.instruction import Kind
from .changes import Change, Placed
from .isa.encoding import commutes
from .program import Block, Program, SourceFile, Statement
from .text.lines import Line, LineKind, named
from .text.reach import CONDITIONS, within_reach


def _note(placed: Placed, changes: Sequence[Change]) -> str:
    """The comment on a change."""
    what = ", ".join(change.value for change in changes)
    if Change.WIPED in placed.changes:
        return f"{what}, so that the caller meets no share"
    if placed.leak is None or placed.leak.statement.line is None:
        return f"{what}, to mend a leak in the code that runs next"
    return f"{what}, to mend {placed.leak.effect} at {named(placed.leak.statement.line.place)}"


def _commented(lines: list[Line], placed: Placed, written: Line) -> list[Line]:
    """The lines of a change. If one of them was `written` by the author, it is the last instruction."""
    numbers = [number for number, line in enumerate(lines) if line.kind == LineKind.INSTRUCTION]
    notes = dict.fromkeys(numbers, f"// {_note(placed, placed.changes[-1:])}")
    if placed.piece:
        own = [change for change in placed.changes if change not in (Change.CLEARED, Change.WIPED)]
        was = f"; was {' '.join(written.code.split())}" if placed.texts else ""
        notes[numbers[-1]] = f"{written.comment}  {f'// {_note(placed, own)}{was}' if own else ''}".strip()
    return [replace(line, comment=notes[at]) if at in notes else line for at, line in enumerate(lines)]


class Draft:
    """The files of a program, with other code in some blocks.

    Attributes:
        origins: For each line in a block that was searched, that block and the position in its code.
        starts: The first instruction of each block, or of the code that takes its place.
    """

    def __init__(self, program: Program, repaired: Mapping[Block, Sequence[Placed]], heading: str) -> None:
        self._program, self._repaired = program, repaired
        self.origins: dict[Line, tuple[Block, int]] = {}
        self.starts: dict[Block, Line] = {}
        self._statements: dict[Line, Statement] = {}
        self._islands = 0
        self.files = [self._written(file, heading) for file in program.linked.files]

    def _written(self, file: SourceFile, heading: str) -> SourceFile:
        top = [f"// {line}" for line in heading.splitlines()]
        lines = [Line("", comment, (file.name, 0), "") for comment in top]
        if self._program.linked.processor.architecture == "thumb":
            lines.append(Line(".syntax unified", "", (file.name, 0)))
        source = [line for line in file.lines if line.mnemonic != ".syntax"]
        if self._needs_fpu(file):
            lines.append(Line(".fpu fpv4-sp-d16", "", (file.name, 0)))
        numbers = {line: number for number, line in enumerate(source)}
        blocks, done = [block for block in self._program.blocks.values() if block.file is file], 0
        for group in _it_groups(blocks):
            first, last = (
                numbers[each.line] for each in (group[0].statements[0], group[-1].last) if each.line
            )
            lines += map(self._untouched, source[done:first])
            new = list(self._group(group, source[first : last + 1]))
            self.starts[group[0]] = next(line for line in new if line.kind == LineKind.INSTRUCTION)
            lines += new
            done = last + 1
        lines += map(self._untouched, source[done:])
        return file._replace(lines=list(self._with_syntax(lines)))

    def _needs_fpu(self, file: SourceFile) -> bool:
        """Whether it has the FPU's instructions, and leaves it to a flag to allow them."""
        mnemonics = {line.mnemonic for line in file.lines if line.kind != LineKind.LABEL}
        is_thumb = self._program.linked.processor.architecture == "thumb"
        return (
            is_thumb
            and ".fpu" not in mnemonics
            and any(re.match(r"v[a-z]+(\.|$)", each) for each in mnemonics)
        )

    def _with_syntax(self, lines: Sequence[Line]) -> Iterator[Line]:
        """What could not be put in the unified syntax is marked as being in the older one."""
        is_divided = False
        for line in lines:
            if line.kind == LineKind.INSTRUCTION and line.is_divided != is_divided:
                is_divided = line.is_divided
                yield Line(f".syntax {'divided' if is_divided else 'unified'}", "", line.place)
            yield line

    def _untouched(self, line: Line) -> Line:
        """A line as it was written, unless not every assembler would read that alike."""
        statement = self._program.statements.get(line)
        if not statement:
            return line
        op = statement.ops[0] if statement.ops else None
        fields = [field.strip().lower() for field in line.operands.split(",")]
        is_swapped = op and commutes(op) and not op.is_wide and len(fields) == 3 and fields[0] == fields[2]
        is_constant = line.operands.partition(",")[2].strip().startswith("=") and not statement.symbol
        if line.is_divided or is_swapped or is_constant:
            text = self._plainly(statement)
            is_ambiguous = not (text or statement.symbol or statement.branches) and line.is_divided
            line = replace(line, code=text or line.code, is_divided=is_ambiguous)
        self._statements[line] = statement
        return line

    def _plainly(self, statement: Statement) -> str | None:
        is_plain = len(statement.ops) == 1 and not (statement.symbol or statement.is_conditional)
        return self._program.dialect.plainly(statement.ops[0]) if is_plain else None

    def _block(
        self, block: Block, comments: dict[Line, list[Line]]
    ) -> Iterator[tuple[Line, Statement | None]]:
        """Its lines. The comments that stand before a statement move with it."""
        if block not in self._repaired:
            for each in block.statements:
                assert each.line
                yield from ((comment, None) for comment in comments.pop(each.line))
                yield self._untouched(each.line), each
            return
        near = block.statements[0].line
        for position, placed in enumerate(self._repaired[block]):
            statement = placed.piece.statement if placed.piece else None
            near = statement.line if statement else near
            assert near
            yield from ((comment, None) for comment in (comments.pop(near, ()) if statement else ()))
            if placed.texts is None:
                lines = [self._untouched(near)]
            else:
                lines = [Line(text, "", near.place, near.indent) for text in placed.texts]
            if placed.changes:
                lines = _commented(lines, placed, near)
            for line in lines:
                self.origins[line] = block, position
                self._statements |= {line: statement} if statement and placed.texts is None else {}
                yield line, statement

    def _group(self, blocks: Sequence[Block], source: Sequence[Line]) -> Iterator[Line]:
        """One block, or an IT and the instructions that it governs. A clear among those parts them."""
        comments, waiting = dict[Line, list[Line]](), list[Line]()
        for line in source:
            if line.kind == LineKind.INSTRUCTION:
                comments[line], waiting = waiting, []
            else:
                waiting.append(line)
        lines = [each for block in blocks for each in self._block(block, comments)]
        if len(blocks) == 1 or all(statement or not line.code for line, statement in lines):
            yield from (line for line, _ in lines)
            return
        (if_then, _), *lines = lines
        yield if_then.as_comment()
        yield from (line for line, _ in lines if not line.code)
        for is_conditional, run in groupby(
            (each for each in lines if each[0].code), lambda each: bool(each[1])
        ):
            part, statements = zip(*run, strict=True)
            if is_conditional:
                first, *others = (statement.condition for statement in statements)
                pattern = "".join("t" if other == first else "e" for other in others)
                yield replace(if_then, code=f"{'it' + pattern:<7} {CONDITIONS[first]}", comment="")
            yield from part

    def mend(self, number: int, refused: Sequence[Line]) -> bool:
        """Write anew the lines of a file that an assembler has refused. Return whether any could be."""
        file = self.files[number]
        new: dict[Line, list[Line]] = {}
        for line in refused:
            statement = self._statements.get(line)
            if statement and (text := self._plainly(statement)) and text != line.code:
                new[line] = [replace(line, code=text)]
        far = [line for line in refused if line not in new]
        self._islands += 1
        new |= within_reach(
            file.lines, far, f".Lreach{self._islands}_", self._program.linked.processor.is_armv6m
        )
        for line, lines in new.items():
            if line in self.origins:
                self.origins |= dict.fromkeys(lines, self.origins[line])
        self.starts = {block: new.get(line, [line])[0] for block, line in self.starts.items()}
        self.files[number] = file._replace(
            lines=[each for line in file.lines for each in new.get(line, [line])]
        )
        return bool(new)


def _it_groups(blocks: Sequence[Block]) -> list[list[Block]]:
    """Each block alone, but an IT with the instructions that it governs."""
    groups: list[list[Block]] = []
    for block in blocks:
        if block.last.is_conditional and block.last.ops[0].kind != Kind.IF_THEN:
            groups[-1].append(block)
        else:
            groups.append([block])
    return groups
