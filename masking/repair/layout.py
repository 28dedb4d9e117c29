"""Refusing code that counts on where its instructions lie, or on memory that a clear may write.

A compiler's code never does. In code that is written by hand, it is sought on every path, whether or not
an analysed call takes it.
"""

import re
from collections.abc import Collection, Iterator, Sequence

from ...core.errors import MasklabError
from ...core.isa.dataflow import SUMS, dataflow
from ...core.isa.instruction import PC, SP, Alu, Kind, Trait
from .program import Block, Program, SourceFile, Statement, is_return, target_of
from .text.lines import Line, LineKind, named, names_in

#: The lowest bit of an address only says that the code is Thumb.
_OFFSET = re.compile(r"[-+]\s*(?![01]\b)\w")
_FROM_HERE = re.compile(r"(?<![\w.$])\.\s*[-+]")
_COUNTS = (
    "counts on the size of instructions, which a repair changes; give each target a label, and jump to that "
    "by its name or through a table of labels"
)


def _is_offset(statement: Statement, registers: Collection[int]) -> bool:
    """Whether it adds anything but Thumb's bit to one of those registers."""
    op = statement.ops[-1]
    is_sum = op.kind == Kind.DATA and op.operation in SUMS and op.rd is not None and not statement.symbol
    has_offset = (op.rm is not None and op.rn is not None) or op.immediate not in (0, 1)
    return is_sum and has_offset and (op.rn in registers or op.rm in registers)


def _offsets_from(statements: Sequence[Statement]) -> Iterator[Statement]:
    """Those that add to the address which the first one makes, while a register holds it."""
    holding = {statements[0].ops[-1].rd or 0}
    for statement in statements[1:]:
        if not (holding and statement.ops):
            return
        if _is_offset(statement, holding):
            yield statement
        op = statement.ops[-1]
        keeps = op.operation in (Alu.MOV, Alu.ORR, Alu.ADD) and holding & set(dataflow(op).reads)
        holding = holding | {op.rd or 0} if keeps else holding - set(dataflow(op).writes)


def _has_labelled_table(statement: Statement, file: SourceFile) -> bool:
    """Whether data follows a statement, of which every entry names a label."""
    assert statement.line
    entries = []
    for line in file.lines[file.lines.index(statement.line) + 1 :]:
        if line.kind == LineKind.INSTRUCTION:
            break
        if re.fullmatch(r"\.([24]?byte|short|hword|word|long)", line.mnemonic):
            entries += line.operands.split(",")
    return bool(entries) and all(names_in(entry) for entry in entries)


def _jumps_by_counting(block: Block) -> bool:
    """Whether it ends in a jump whose target is neither a label, nor a pointer that it was given."""
    *body, last = block.statements
    op = last.ops[-1]
    assert block.file and last.line
    if last.branches and _FROM_HERE.search(last.line.operands):
        return True
    if op.kind == Kind.BRANCH_TABLE or (op.rd == PC and op.operation in SUMS):
        return op.rn != PC or not _has_labelled_table(last, block.file)
    if PC in (op.rn, op.rm):  # position-independent code adds the distance from a label here
        return not (op.operation == Alu.ADD and block.labels)
    if not last.branches or op.rm is None or is_return(op) or target_of(last.ops) is not None:
        return False
    made = next((each for each in reversed(body) if (each.writes >> op.rm) & 1), None)
    is_from_offset = op.kind == Kind.JUMP and op.immediate and not last.symbol
    return bool(is_from_offset or (made and _is_offset(made, dataflow(made.ops[-1]).reads)))


def _counting(program: Program, file: SourceFile) -> Iterator[Line | None]:
    blocks = [block for block in program.blocks.values() if block.file is file]
    statements = [statement for block in blocks for statement in block.statements]
    code = {label for block in blocks for label in block.labels}
    yield from (block.last.line for block in blocks if block.last.ops and _jumps_by_counting(block))
    for line in file.lines:
        operands = line.operands.split(",") if line.mnemonic != ".size" else []
        for operand in operands:
            names = names_in(operand)
            if len(names) == 1 and names[0] in code and _OFFSET.search(operand):
                yield line
    for number, statement in enumerate(statements):
        names = names_in(statement.symbol or "")
        if len(code.intersection(names)) == 1:
            yield from (each.line for each in _offsets_from(statements[number:]))


def require_movable(program: Program, strays: Collection[int]) -> None:
    """`strays` are the addresses inside blocks that the analysed calls jump to."""
    targets = {*strays, *(target_of(each.ops) for each in program.statements.values() if each.ops)}
    for line, statement in program.statements.items():
        if statement.address not in program.blocks and statement.address in targets:
            raise MasklabError(f"the code jumps to {named(line.place)}, which has no label, and so {_COUNTS}")
        for op in statement.ops:
            is_below = op.kind == Kind.LOAD and op.rn == SP and op.immediate < 0 and op.rd is not None
            if is_below and Trait.WRITEBACK not in op.traits:
                raise MasklabError(
                    f"{named(line.place)} loads from below the stack pointer, where a clear may write"
                )
    for file in program.linked.files:
        for found in () if file.is_compiled else filter(None, _counting(program, file)):
            raise MasklabError(f"`{' '.join(found.code.split())}` at {named(found.place)} {_COUNTS}")
