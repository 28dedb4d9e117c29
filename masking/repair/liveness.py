"""Which registers and flags hold something that is still needed, on any path and for any input.

Calls between the program's own routines are followed, since a subroutine that is written by hand has a
convention of its own. Everything else is taken to keep to the processor's calling convention.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ...core.isa.dataflow import FLAGS, OTHER_STATUS
from ...core.isa.instruction import ALWAYS, LR, PC, SP, Kind, Trait
from .isa.encoding import bits
from .program import Block, Program, is_return, target_of
from .text.lines import LineKind

_EXPORTING = (".global", ".globl", ".weak")
#: These name a function without taking its address.
_DESCRIBING = (".type", ".size", ".hidden", ".local", ".func", ".pushsection", ".section", *_EXPORTING)
_CONDITIONAL = (Kind.BRANCH_ZERO, Kind.BRANCH_COMPARE)


@dataclass
class _Exits:
    """Where a block can go: on within its routine, into a `callee`, or back. `needed` is live regardless."""

    following: list[Block] = field(default_factory=list)
    callee: Block | None = None
    returns_to: Block | None = None
    returns: bool = False
    needed: int = 0
    #: What a foreign callee is sure to overwrite.
    given: int = 0


class _Flow:
    def __init__(self, program: Program, result_words: Callable[[str], int]) -> None:
        self._program, self._result_words = program, result_words
        dialect = self._dialect = program.dialect
        self._everything = bits([*dialect.names, *FLAGS, OTHER_STATUS]) & ~(1 << PC)
        self._always = bits([SP, OTHER_STATUS, *dialect.numbers_of(program.linked.reserved)])
        lines = (line for file in program.linked.files for line in file.lines)
        self._weak = {name for line in lines if line.mnemonic == ".weak" for name in line.names}
        self.exits = {block: self._exits_of(block) for block in program.blocks.values()}

    def _exits_of(self, block: Block) -> _Exits:
        last, program, exits = block.last, self._program, _Exits(needed=self._always)
        after = program.block_after(last.end)
        op = last.ops[-1] if last.ops else None
        may_go_on = (
            not last.branches
            or last.is_conditional
            or (len(last.ops) > 1 and last.ops[0].kind in _CONDITIONAL)
        )
        if may_go_on or (op and (op.condition != ALWAYS or op.kind in _CONDITIONAL)):
            exits.following += [after] if after else []
            exits.needed |= 0 if after else self._everything
        if op is None:
            exits.needed = self._everything
        elif is_return(op):
            exits.returns = True
        elif last.branches:
            self._add_branch(block, exits, after)
        return exits

    def _add_branch(self, block: Block, exits: _Exits, after: Block | None) -> None:
        assert block.file and block.last.line
        address = target_of(block.last.ops)
        target = self._program.blocks.get(address or 0)
        # On the Cortex-M0, a compiler jumps far with a call.
        is_far_jump = block.file.is_compiled and block.last.line.operands.startswith(".L")
        calls = Trait.LINK in block.last.ops[-1].traits and not is_far_jump
        if target and self._weak.intersection(block.last.line.names):  # another file may have the real one
            exits.needed |= self._dialect.preserved | bits([LR, *self._dialect.arguments])
        if target and not calls:
            exits.following.append(target)
        elif (calls and not after) or (address is None and not (calls and block.file.is_compiled)):
            exits.needed = self._everything
        elif target:
            exits.callee, exits.returns_to = target, after
        else:
            draws = address in self._program.linked.generators
            exits.needed |= self._dialect.preserved | bits([LR, *(() if draws else self._dialect.arguments)])
            exits.given = 1 << self._dialect.arguments[0] if draws and not block.last.is_conditional else 0
            exits.following += [after] if calls and after else []
            exits.returns = not calls

    def _routine_from(self, entry: Block) -> Iterator[Block]:
        seen, waiting = {entry}, [entry]
        while waiting:
            yield (block := waiting.pop())
            exits = self.exits[block]
            new = {*exits.following, *([exits.returns_to] if exits.returns_to else [])} - seen
            seen |= new
            waiting += new

    def _named(self) -> tuple[set[str], set[str]]:
        """The symbols that other files may call, and those that are reached in ways that are not followed."""
        exported, taken = set[str](), set[str]()
        for file in self._program.linked.files:
            for line in file.lines:
                statement = self._program.statements.get(line)
                if line.mnemonic in _EXPORTING:
                    exported.update(line.names)
                elif line.kind == LineKind.INSTRUCTION and statement and statement.ops:
                    taken.update(line.names if statement.symbol else ())
                elif line.mnemonic not in _DESCRIBING and "masklab_mark" not in line.code:
                    taken.update(line.names)
        return exported, taken

    def _needed_by_strangers(self, entry: Block, name: str, is_taken: bool) -> int:
        """What an unknown caller may need once the routine at that label returns."""
        assert entry.file
        needed = self._dialect.preserved | bits(self._dialect.arguments[: self._result_words(name)])
        if not is_taken:
            return needed
        if not entry.file.is_compiled:
            return self._everything
        # A compiler may keep a value in any register that it knows a function of the same file to spare.
        written = 0
        for statement in (each for block in self._routine_from(entry) for each in block.statements):
            written |= statement.writes
        return needed | (self._everything & ~written & ~bits(FLAGS))

    def link_returns(self) -> None:
        """Give each block that returns the places that it can return to."""
        exported, taken = self._named()
        sites: dict[Block, list[Block]] = {}
        for exits in self.exits.values():
            if exits.callee and exits.returns_to:
                sites.setdefault(exits.callee, []).append(exits.returns_to)
        found: dict[Block, list[Block]] = {}
        for entry in self.exits:
            assert entry.file
            names = [name for name in entry.labels if name in exported or name in taken]
            names = [name for name in names if not (entry.file.is_compiled and name.startswith(".L"))]
            needed = 0
            for name in names:
                needed |= self._needed_by_strangers(entry, name, name in taken)
            for block in self._routine_from(entry) if names or entry in sites else ():
                if self.exits[block].returns:
                    self.exits[block].needed |= needed
                    found.setdefault(block, []).extend(sites.get(entry, ()))
        # Code that is written by hand may return to any label whose address it takes.
        labelled = [block for block in self.exits if taken.intersection(block.labels)]
        for block, exits in self.exits.items():
            if exits.returns:
                exits.following += (each for each in labelled if each.file and not each.file.is_compiled)
            if exits.returns and block not in found:  # it is reached through a table, by whoever
                exits.needed = self._everything
            exits.following += [*found.get(block, ()), *([exits.callee] if exits.callee else [])]


def note_liveness(program: Program, result_words: Callable[[str], int]) -> None:
    """Set `live_in` and `live_out` of each block. `result_words` says how long a function's result can be."""
    flow = _Flow(program, result_words)
    flow.link_returns()
    effects: dict[Block, tuple[int, int]] = {}
    earlier: dict[Block, list[Block]] = {block: [] for block in flow.exits}
    for block, exits in flow.exits.items():
        read, spared = 0, -1
        for statement in reversed(block.statements):
            read, spared = statement.live_before(read), statement.live_before(spared)
        effects[block] = read, spared
        for following in exits.following:
            earlier[following].append(block)
    waiting = dict.fromkeys(flow.exits)
    while waiting:
        block, _ = waiting.popitem()
        exits, (read, spared) = flow.exits[block], effects[block]
        for following in exits.following:
            block.live_out |= following.live_in & ~exits.given
        block.live_out |= exits.needed
        if (live_in := read | (block.live_out & spared)) != block.live_in:
            block.live_in = live_in
            waiting |= dict.fromkeys(earlier[block])
