"""The proof, block by block, for every input and any number of turns of each loop.

Suppose that the old and the new code enter a block with the same memory, and the same values in all that is
live. Both are run on terms. They must take the same branches to the same next block, and leave the same
memory and the same values in all that is live there. By induction, they then compute the same.
"""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from ....core.isa.dataflow import OTHER_STATUS, dataflow, flags_read_by
from ....core.isa.instruction import ALWAYS, JUMPS, PC, DecodedInstruction, Kind, Trait
from ..program import Block, Linked, Program, Statement, is_padding, statements_of, target_of
from .machine import Machine
from .terms import Terms

#: No repair makes a block this long, so the new code must be going round in circles.
_MOST_STEPS = 20_000


class Difference(NamedTuple):
    """The first block that is not shown to do the same, and in what."""

    block: Block
    what: str


class _Exit(NamedTuple):
    """How a block ends: where it goes, after which statement, and with what."""

    target: Hashable
    last: Statement
    machine: Machine


class _Side:
    """The old or the new code. `starts` has the block that begins at each address."""

    def __init__(self, linked: Linked, starts: Mapping[int, Block], terms: Terms, name: str) -> None:
        self._linked, self._starts, self._terms, self._name = linked, starts, terms, name
        self._statements = {
            statement.address: statement
            for file in linked.files
            for statement in statements_of(linked, file).values()
        }
        self.addresses = {block: address for address, block in starts.items()}

    def _past_padding(self, address: int) -> int:
        while address not in self._statements:
            op, size = self._linked.decode(address)
            if not (op and is_padding(op)):
                break
            address += size
        return address

    def _test(self, machine: Machine, op: DecodedInstruction, condition: int) -> tuple[Hashable, bool] | None:
        """What decides whether it runs or branches, and the answer for which it does."""
        if op.kind == Kind.BRANCH_ZERO:
            return ("zero", machine[op.rn]), Trait.NEGATE not in op.traits
        if op.kind == Kind.BRANCH_COMPARE:
            return (op.amount // 2, machine[op.rn], machine[op.rm]), not op.amount % 2
        if condition == ALWAYS or op.kind == Kind.IF_THEN:
            return None
        return (condition // 2, *(machine[flag] for flag in flags_read_by(condition))), not condition % 2

    def _jump(self, machine: Machine, statement: Statement, index: int) -> Hashable:
        """Run an instruction that branches. Return the address, if that is in the program, or else a term."""
        op, target = statement.ops[index], target_of(statement.ops[: index + 1])
        if op.kind not in JUMPS:
            self._run(machine, statement, index)
            return "to", machine.registers.pop(PC)
        destination: Hashable = ("to", op.kind, op.width, op.immediate, machine[op.rn], machine[op.rm])
        if target is not None:
            assert statement.line
            is_own = self._past_padding(target) in self._statements
            destination = (
                target if is_own else ("foreign", statement.line.operands.rpartition(",")[2].strip())
            )
        for link in dataflow(op).writes:
            after = self._starts.get(self._past_padding(statement.end))
            machine.registers[link] = self._terms.of("return address", after)
        return destination

    def _run(self, machine: Machine, statement: Statement, index: int) -> None:
        op, symbol = statement.ops[index], statement.symbol
        if len(statement.ops) > 1 and statement.ops[0].kind != Kind.IF_THEN and statement.line:
            is_constant = statement.line.mnemonic == "li" and not symbol
            symbol = None if is_constant else f"part {index} of {statement.line.operands.rpartition(',')[2]}"
        elif symbol and symbol.startswith("at #"):  # a literal with no label: what lies there must not change
            offset = op.immediate - self._linked.start
            symbol = self._linked.code[offset : offset + 4 * len(dataflow(op).writes)].hex()
        machine.run(op, statement.is_conditional, symbol)

    def exits(self, block: Block) -> dict[frozenset[tuple[Hashable, bool]], _Exit]:
        """Each way through the block, by the answers to its tests."""
        machine = Machine(self._terms, self._name, block.live_in | 1 << PC, block.has_private_frame)
        return dict(self._follow(machine, self._statements[self.addresses[block]], 0, {}))

    def _follow(
        self, machine: Machine, statement: Statement, index: int, answers: dict[Hashable, bool]
    ) -> Iterator[tuple[frozenset[tuple[Hashable, bool]], _Exit]]:
        target: Hashable = "nowhere"
        for _ in range(_MOST_STEPS):
            if not statement.ops:
                offset = statement.address - self._linked.start
                target = (
                    "unknown instruction",
                    self._linked.code[offset : offset + statement.end - statement.address],
                )
                break
            op = statement.ops[index]
            test = self._test(machine, op, min(statement.condition, op.condition))
            if test and test[0] not in answers:
                for answer in (False, True):
                    yield from self._follow(machine.copy(), statement, index, {**answers, test[0]: answer})
                return
            runs, target = test is None or answers[test[0]] == test[1], statement.end
            if runs and Trait.BRANCHES in op.traits:
                target = self._jump(machine, statement, index)
            else:
                if runs:
                    self._run(machine, statement, index)
                if (index := index + 1) < len(statement.ops):
                    continue
            if not isinstance(target, int):
                break
            address = self._past_padding(target)
            if address in self._starts or address not in self._statements:
                target = self._starts.get(address, "data")
                break
            statement, index = self._statements[address], 0
        else:
            target = self._name
        yield frozenset(answers.items()), _Exit(target, statement, machine)


def _difference(old: _Exit, new: _Exit, live: int, names: Mapping[int, str]) -> str | None:
    if old.target != new.target:
        return "where it goes next"
    if isinstance(old.target, Block) and old.target.live_in & ~live:
        return "what the next block needs"
    for number in range(OTHER_STATUS + 1):
        if (live >> number) & 1 and old.machine[number] != new.machine[number]:
            return names.get(number, "the flags")
    if (old.machine.memory.whole, old.machine.frame.whole) != (
        new.machine.memory.whole,
        new.machine.frame.whole,
    ):
        return "memory"
    return None


def find_difference(program: Program, new: Linked, starts: Mapping[Block, int]) -> Difference | None:
    """None if the new code is proved to compute what the program does.

    `starts` says where each block begins in it. That is only a hint: a wrong one fails the proof.
    """
    terms = Terms()
    old_side = _Side(program.linked, {block.address: block for block in starts}, terms, "old")
    new_side = _Side(new, {address: block for block, address in starts.items()}, terms, "new")
    blocks = {statement.address: block for block in program.blocks.values() for statement in block.statements}
    for block in starts:
        if block not in new_side.addresses:
            return Difference(block, "where it begins")
        olds, news = old_side.exits(block), new_side.exits(block)
        if olds.keys() != news.keys():
            return Difference(block, "what it tests")
        for answers, old in olds.items():
            live = blocks[old.last.address].live_out
            if what := _difference(old, news[answers], live, program.dialect.names):
                return Difference(block, what)
    return None
