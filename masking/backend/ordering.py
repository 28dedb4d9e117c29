"""An order of a stage's instructions that spills less than the one in which its gates were written.

The code is cut into pieces, which never reach across a cut of the circuit. src/ordering.c orders each.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np

from ...core.integers import ceil_div
from .._backend import order
from .interface import Selection, VirtualInstruction
from .spilling import RegisterBudget, Spilled, Spiller, conflict, prune

_PIECE, _OPERANDS = 256, 3
_BEAM = 24
_FEWEST_REGISTERS = 4
_SET = f"V{_PIECE // 8}"
_OPERATION = [("needs", _SET), ("operands", "i4", _OPERANDS), ("result", "i4")]
_VALUE = [("users", _SET), ("later_use", "i4"), ("is_held", "i4")]


def _as_set(members: int) -> bytes:
    return members.to_bytes(_PIECE // 8, "little")


def _is_fetched(instruction: VirtualInstruction) -> bool:
    """Such a word waits in memory until it is needed, like one that was spilled."""
    return instruction.op in ("load", "constant")


class _Orderer:
    def __init__(self, code: Sequence[VirtualInstruction], capacity: int, kept: Collection[int]) -> None:
        self._capacity = capacity
        self._operations = [instruction for instruction in code if not _is_fetched(instruction)]
        #: Each load or constant, by the number of the operation that it must follow, or else under -1.
        self._fetches: dict[int, list[VirtualInstruction]] = defaultdict(list)
        #: For each operation, the earlier ones that it needs. For each temporary, those that read it.
        self._needs: list[list[int]] = []
        self._users: dict[int, list[int]] = defaultdict(list)
        self._find_dependencies(code)
        for temp in kept:
            self._users[temp].append(len(self._operations))

    def _find_dependencies(self, code: Sequence[VirtualInstruction]) -> None:
        makers: dict[int | None, int] = {}
        stores: dict[int, list[int]] = defaultdict(list)
        for instruction in code:
            at, place = len(self._needs), instruction.place
            needs = [makers[temp] for temp in instruction.sources if temp in makers]
            if place:
                needs += [
                    each for each in stores[place.word] if conflict(self._operations[each], instruction)
                ]
            if _is_fetched(instruction):
                makers[instruction.result] = max(needs, default=-1)
                self._fetches[makers[instruction.result]].append(instruction)
                continue
            if place:
                stores[place.word].append(at)
            makers[instruction.result] = at
            self._needs.append(needs)
            for temp in instruction.sources:
                self._users[temp].append(at)

    def _pieces(self) -> Iterator[range]:
        for _, group in groupby(range(len(self._operations)), lambda at: self._operations[at].cuts):
            members = list(group)
            count = ceil_div(len(members), _PIECE)
            for piece in np.array_split(members, count):
                yield range(int(piece[0]), int(piece[-1]) + 1)

    def _ordered(self, piece: range, held: list[int]) -> list[int]:
        """The piece in its new order. `held` is what the registers hold before it, and then after it."""
        numbers = {temp: number for number, temp in enumerate(held)}
        operations = []
        for at in piece:
            instruction = self._operations[at]
            operands = [numbers.setdefault(temp, len(numbers)) for temp in dict.fromkeys(instruction.sources)]
            result = -1
            if instruction.result is not None and instruction.op != "spill":
                result = numbers.setdefault(instruction.result, len(numbers))
            needs = sum(1 << (earlier - piece.start) for earlier in set(self._needs[at]) if earlier in piece)
            operations.append((_as_set(needs), operands + [-1] * (_OPERANDS - len(operands)), result))
        rows = []
        for temp, number in numbers.items():
            users = set(self._users[temp])
            later = min((user for user in users if user >= piece.stop), default=None)
            within = sum(1 << (user - piece.start) for user in users if user in piece)
            rows.append(
                (_as_set(within), -1 if later is None else later - piece.start + _PIECE, number < len(held))
            )
        values, found = np.array(rows, _VALUE), np.empty(len(piece), np.int32)
        order(np.array(operations, _OPERATION), values, found, self._capacity, _BEAM)
        held[:] = [temp for temp, is_held in zip(numbers, values["is_held"], strict=True) if is_held]
        return [piece[at] for at in found.tolist()]

    def code(self, held: Collection[int]) -> Iterator[VirtualInstruction]:
        """The same code in another order, with each load as early as it can be."""
        registers = list(held)
        yield from self._fetches[-1]
        for piece in self._pieces():
            for at in self._ordered(piece, registers):
                yield self._operations[at]
                yield from self._fetches[at]


def fitted(selection: Selection, exits: Sequence[int], budget: RegisterBudget) -> Spilled:
    """The stage with its spills, in the order of its gates unless another needs fewer."""
    code = prune(selection.code, exits)
    as_written = Spiller(budget, selection.new_temp).run(code, exits)
    if not as_written.transfers:
        return as_written
    # The search takes a load to cost nothing, so the pointers' registers are set aside.
    pointers = {instruction.first for instruction in code if instruction.op == "load"} | set(budget.pinned)
    capacity = max(budget.capacity - len(pointers), _FEWEST_REGISTERS)
    held = [temp for temp in budget.held if temp not in pointers]
    reordered = prune(list(_Orderer(code, capacity, exits).code(held)), exits)
    return min(
        as_written, Spiller(budget, selection.new_temp).run(reordered, exits), key=attrgetter("transfers")
    )
