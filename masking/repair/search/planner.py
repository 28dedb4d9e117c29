"""`Planner`: the order of the blocks, the effort that each gets, and what the verifier adds."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ....core.isa.dataflow import FLAGS
from ....core.leakage.effects import Effect
from ....core.traces.source import Progress
from ..program import Block, Program, Statement
from ..visits import Run
from .block import BlockSearch
from .events import Wiring
from .neighbours import Neighbours
from .pieces import can_split
from .tables import CYCLE, NONE, Focus, Schedule, Step

_log = logging.getLogger(__name__)

#: It makes only changes that pay at once, so a block that needs few keeps its shape.
_GENTLE = Schedule(width=24, moves=3_000, hottest=30, coldest=10, first_leak_price=1100, last_leak_price=3000)
_THOROUGH = Schedule(
    width=32, moves=30_000, hottest=300, coldest=80, first_leak_price=700, last_leak_price=2000
)
#: It takes back the changes that turned out not to be needed.
_TIDYING = Schedule(
    48, 12_000, hottest=8, coldest=2, first_leak_price=3000, last_leak_price=3000, focus=Focus.CHANGES
)
#: The thorough windows of a whole program: so many for each instruction, but at least so many in all.
_WINDOWS_FOR_AN_INSTRUCTION, _FEWEST_WINDOWS = 0.1, 400
_MOST_SWEEPS = 24
_PASSES = 6


class Leak(NamedTuple):
    """Two words that meet. `earlier` left the first, if that was in the same block."""

    effect: str
    statement: Statement
    earlier: Statement | None


class Planner:
    """`searches` has the code of each block that runs. `leaks` are those that each had at first."""

    def __init__(self, program: Program, run: Run, effects: tuple[Effect, ...]) -> None:
        self.program, self._run = program, run
        self.wiring = Wiring(effects, program.linked.processor)
        self._split: set[Statement] = set()
        self._doubted: dict[Statement, int] = {}
        self._kept_grouping: set[Block] = set()
        self.searches = {block: self._fresh(block) for block in run.visits}
        self._neighbours = Neighbours(self.searches, [*program.dialect.names, *FLAGS, *self.wiring.hidden])
        self._relevant = [block for block in self.searches if self._neighbours.visits_of(block)]
        self.editable = [block for block in self._relevant if not block.is_frozen]
        self.editable.sort(key=lambda block: -len(run.visits[block]))
        for search in self.searches.values():
            search.is_settled = True
        self.leaks = {block: self._leaks_in(block) for block in self._relevant}

    def _fresh(self, block: Block) -> BlockSearch:
        visits, run = self._run.visits[block], self._run
        search = BlockSearch(block, visits, self.program.dialect, self.wiring, run.samples, self._split)
        search.code["doubted"][:-1] = [self._doubted.get(piece.statement, 0) for piece in search.pieces]
        return search

    def _leaks_in(self, block: Block) -> list[Leak]:
        search = self.searches[block]
        search.run(self._neighbours.context_of(block, heeds_later=False))
        statements = [search.pieces[origin].statement for origin in search.code["origin"].tolist()]
        leaks = (
            Leak(
                self.wiring.names[each.effect],
                statements[each.position],
                statements[each.writer] if each.writer >= 0 else None,
            )
            for each in search.meetings
            if each.leaks
        )
        return list(dict.fromkeys(leaks))

    def _split_transfers(self, block: Block, statements: Iterable[Statement | None]) -> bool:
        """Begin a block anew if any of the statements moves several words, and could move them singly."""
        new = {each for each in statements if each and can_split(each, self.program.dialect)} - self._split
        if new:
            self._split |= new
            self.searches[block] = self._fresh(block)
        return bool(new)

    def _sweeps(self) -> dict[Block, int]:
        """A block that runs more often gets more."""
        leaking = {block: len({leak.statement for leak in self.leaks[block]}) for block in self.editable}
        windows = {
            block: min(count, 2 * len(block.statements) / _THOROUGH.width + 1)
            for block, count in leaking.items()
        }
        total = sum(len(block.statements) for block in self.editable)
        budget = max(_WINDOWS_FOR_AN_INSTRUCTION * total, _FEWEST_WINDOWS)
        weights = {block: len(self._run.visits[block]) for block in self.editable}
        unit = budget / max(sum(windows[block] * weights[block] for block in self.editable), 1)
        return {block: min(math.ceil(unit * weights[block] - 0.2), _MOST_SWEEPS) for block in self.editable}

    def _anneal(self, block: Block, schedules: Sequence[Schedule]) -> None:
        search, context = self.searches[block], self._neighbours.context_of(block)
        schedules = [each._replace(may_regroup=block not in self._kept_grouping) for each in schedules]
        search.run(context, schedules, Step.INSERT | Step.DROP, seed=len(block.statements))
        search.is_settled = True

    def search(self, only_inserts: bool = False, progress: Progress | None = None) -> None:
        """Repair every block, those that run most often first."""
        for block in self.editable:
            self._split_transfers(block, (each for leak in self.leaks[block] for each in leak[1:]))
            self.searches[block].is_settled = False
        sweeps, done = self._sweeps(), 0
        for block in self.editable:
            if progress:
                progress(done, sum(len(each.statements) for each in self.editable))
            self._anneal(block, [] if only_inserts else [_GENTLE, *[_THOROUGH] * sweeps[block], _TIDYING])
            search, done = self.searches[block], done + len(block.statements)
            if self.leaks[block]:
                _log.debug(
                    "The block at %#x, with %d leaks, now takes %.0f cycles after %d sweeps",
                    *(block.address, len(self.leaks[block]), search.price / CYCLE, sweeps[block]),
                )
        self.settle(anneals=not only_inserts)

    def settle(self, anneals: bool = True) -> None:
        """Mend what still leaks between blocks, in those that run least often, until nothing changes."""
        for number in range(_PASSES):
            has_changed = False
            for block in reversed(self.editable):
                search, context = self.searches[block], self._neighbours.context_of(block)
                gentle = _GENTLE._replace(may_regroup=False, focus=Focus.LEAKS)
                steps = Step.INSERT | (Step.DROP if number < _PASSES - 2 else Step.NONE)
                has_changed |= search.run(context, [gentle] if anneals and not number else [], steps)
            if not has_changed:
                break

    def wipe_exits(self) -> None:
        """Clear what the last block of a call would leave to its caller."""
        for block in self.editable:
            search = self.searches[block]
            exits = [
                visit.stale_slots
                for visit in search.visits
                if visit.is_recorded and visit.stale_slots is not None
            ]
            if exits and not search.wipes:
                search.wipe_on_exit(frozenset().union(*exits))
                search.run(self._neighbours.context_of(block), steps=Step.INSERT | Step.DROP)

    def doubt(self, doubts: Iterable[tuple[Block, int, str]]) -> bool:
        """Heed what the verifier does not accept: effects of instructions, by their positions in blocks.

        Returns whether there is anything new to try.
        """
        is_new, restarts = False, dict[Block, None]()
        for block, position, effect in doubts:
            search = self.searches[block]
            instruction = search.code[position]
            origin = int(instruction["origin"])
            if effect not in self.wiring.names:
                continue
            if origin == NONE:
                is_new |= search.ban(position)
            elif (
                instruction["result"] != search.original[origin]["result"]
                and block not in self._kept_grouping
            ):
                is_doubted_again = (instruction["doubted"] >> self._bit_of(effect)) & 1
                if is_doubted_again or effect in ("value", "bit-interaction"):
                    restarts[block] = None
            if origin != NONE and not (instruction["doubted"] >> self._bit_of(effect)) & 1:
                statement = search.pieces[origin].statement
                instruction["doubted"] |= 1 << self._bit_of(effect)
                self._doubted[statement] = self._doubted.get(statement, 0) | 1 << self._bit_of(effect)
                is_new = True
        for block in restarts:
            self._kept_grouping.add(block)
            self.searches[block] = self._fresh(block)
        for block in self.editable:
            if self._split_transfers(block, (each for each in block.statements if each in self._doubted)):
                restarts[block] = None
            self.searches[block].drop_banned()
        for block in restarts:
            self._anneal(block, [_GENTLE, _THOROUGH])
        return is_new or bool(restarts)

    @property
    def is_wiped(self) -> bool:
        """Whether every wipe could be made."""
        return all(self.searches[block].is_wiped for block in self.editable)

    @property
    def doubted(self) -> list[tuple[Block, int]]:
        """Each instruction that is doubted, by its block and its first place there."""
        codes = ((block, self.searches[block].code) for block in self.editable)
        return [
            (block, origin)
            for block, code in codes
            for origin in code["origin"][code["doubted"] != 0].tolist()
        ]

    def trust(self, block: Block, origin: int, is_safe: Callable[[], bool]) -> None:
        """Drop the clears that only a doubt asked for, if the code without them `is_safe`."""
        search, context = self.searches[block], self._neighbours.context_of(block)
        before, search.code = search.code, search.code.copy()
        search.code["doubted"][search.code["origin"] == origin] = 0
        if search.run(context, steps=Step.DROP) and not is_safe():
            search.code = before
            search.run(context)

    def _bit_of(self, effect: str) -> int:
        return self.wiring.names.index(effect)
