"""What was changed and what was left, by source line and by routine."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...masking.repair.changes import Change, Placed
from ...masking.repair.program import Block, Program
from ...masking.repair.search.planner import Leak
from ...masking.repair.text.lines import Line, Place
from ...masking.repair.visits import Run
from .result import Fix, Unchecked


class _Entry(NamedTuple):
    line: Line
    effects: dict[str, None]
    changes: set[Change]
    cycles: list[int]


def _runs_in_a_call(run: Run, block: Block) -> int:
    return max(Counter(id(visit.path) for visit in run.visits[block]).values())


def fixes_of(
    leaks: Mapping[Block, Sequence[Leak]], repaired: Mapping[Block, Sequence[Placed]], run: Run
) -> tuple[Fix, ...]:
    """One for each line that leaked, the dearest first, and last one for any wiping."""
    entries: dict[Place, _Entry] = {}

    def entry_for(line: Line) -> _Entry:
        return entries.setdefault(line.place, _Entry(line, {}, set(), []))

    for leak in (leak for found in leaks.values() for leak in found):
        if leak.statement.line:
            entry_for(leak.statement.line).effects[leak.effect] = None
    wiping = []
    for block, code in repaired.items():
        for placed in (each for each in code if each.changes):
            cycles = placed.cycles * _runs_in_a_call(run, block)
            line = (placed.leak.statement if placed.leak else block.last).line
            if Change.WIPED in placed.changes:
                wiping.append(cycles)
            elif line:
                entry = entry_for(line)
                entry.effects.update({placed.leak.effect: None} if placed.leak else {})
                entry.changes.update(placed.changes)
                entry.cycles.append(cycles)
    fixes = [
        Fix(
            *place,
            instruction=" ".join(entry.line.code.split()),
            effects=tuple(entry.effects),
            changes=tuple(change.value for change in Change if change in entry.changes),
            cycles=sum(entry.cycles),
        )
        for place, entry in entries.items()
    ]
    wipe = [Fix(None, None, None, (), (Change.WIPED.value,), sum(wiping))] if wiping else []
    return (*sorted(fixes, key=lambda fix: -fix.cycles), *wipe)


def unchecked_in(program: Program, run: Run) -> tuple[Unchecked, ...]:
    counts = Counter({(routine, "not reached"): len(lines) for routine, lines in program.dropped.items()})
    for block in program.blocks.values():
        visits = run.visits.get(block, ())
        if not any(visit.is_recorded for visit in visits):
            counts[block.routine, "outside the window" if visits else "not reached"] += len(block.statements)
    return tuple(Unchecked(routine, count, reason) for (routine, reason), count in counts.most_common())
