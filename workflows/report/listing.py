"""Source and disassembly, each instruction with the strongest t of its samples."""

import html
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from ...analysis import TvlaResult
from ...analysis.plots.charts import Marks
from ...core import TraceSource
from ...core.traces.source import CodeLocation
from ...firmware import Image

#: What keeps the page small: the bytes of a row's markup, and of a source line.
_ROW_BYTES = 260
_LINE_LENGTH = 160
#: So many instructions are listed on each side of a strong one.
_CONTEXT = 4
#: A flagged instruction's shade deepens at each of these |t|.
SHADES = (10, 30, 100)


@dataclass
class Row:
    """One instruction of the listing."""

    instruction: CodeLocation
    t: float = 0.0
    flagged: bool = False
    effects: str = ""
    #: The text of the source line, and the deepest shade of any instruction from that line.
    source: str = ""
    line_shade: int = 0
    #: Whether the row before it is left out, and whether it comes from another line.
    after_gap: bool = False
    starts_line: bool = True

    @property
    def shade(self) -> int:
        """0 unless it is flagged, and then from 1 up."""
        return 1 + bisect_left(SHADES, self.t) if self.flagged else 0

    @property
    def place(self) -> str:
        file = self.instruction.file
        return f"{PurePath(file).name}:{self.instruction.line}" if file else ""


def _source_line(instruction: CodeLocation, image: Image | None) -> str:
    """Only the files of code that was run here are read: a trace set could name any file on this computer."""
    if image is None or instruction.file is None:
        return ""
    return image.source_texts.line(instruction.file, instruction.line or 0)[:_LINE_LENGTH]


def instructions_behind(source: TraceSource, result: TvlaResult) -> list[CodeLocation | None]:
    """The instruction behind each tested sample."""
    origins = map(source.explain, range(result.first_sample, result.first_sample + result.samples))
    return [origin.instruction if origin else None for origin in origins]


def _all_rows(behind: Sequence[CodeLocation | None], result: TvlaResult, image: Image | None) -> list[Row]:
    rows: dict[int, Row] = {}
    for instruction, t, flagged in zip(behind, result.t.tolist(), result.flagged.tolist(), strict=False):
        if instruction:
            if instruction.address not in rows:
                rows[instruction.address] = Row(instruction, source=_source_line(instruction, image))
            row = rows[instruction.address]
            row.t, row.flagged = max(row.t, abs(t)), row.flagged or flagged
    for finding in result.findings:
        for address in {cause.instruction.address for cause in finding.causes} & rows.keys():
            effects = (cause.effect for cause in finding.causes if cause.instruction.address == address)
            rows[address].effects = ", ".join(
                each for each in dict.fromkeys(effects) if each in finding.effects
            )
    shades: dict[str, int] = {}
    for row in rows.values():
        shades[row.instruction.place] = max(shades.get(row.instruction.place, 0), row.shade)
    for row in rows.values():
        row.line_shade = shades[row.instruction.place]
    return [rows[address] for address in sorted(rows)]


def make_listing(
    behind: Sequence[CodeLocation | None],
    result: TvlaResult,
    image: Image | None,
    linked: Iterable[int],
    most_bytes: int,
) -> tuple[list[Row], int]:
    """The rows that fit, and how many do not. The `linked` addresses come first, then the strongest."""
    rows, wanted = _all_rows(behind, result, image), set(linked)
    ranked = sorted(range(len(rows)), key=lambda index: -rows[index].t)
    first = [index for index in ranked if rows[index].instruction.address in wanted]
    around = (near for index in ranked for near in range(index - _CONTEXT, index + _CONTEXT + 1))
    kept, room = set[int](), most_bytes
    for index in (*first, *around):
        if 0 <= index < len(rows) and index not in kept:
            row = rows[index]
            text = html.escape(row.source + row.instruction.text + row.place + row.effects)
            if (room := room - _ROW_BYTES - len(text.encode("ascii", "xmlcharrefreplace"))) < 0:
                break
            kept.add(index)
    for index in kept:
        row = rows[index]
        row.after_gap = index > 0 and index - 1 not in kept
        row.starts_line = index - 1 not in kept or rows[index - 1].instruction.place != row.instruction.place
    return [rows[index] for index in sorted(kept)], len(rows) - len(kept)


def marks_for(behind: Sequence[CodeLocation | None], rows: Sequence[Row], count: int) -> Marks:
    """For each of the first `count` samples, the row of its instruction, if that is listed."""
    numbers = {row.instruction.address: number for number, row in enumerate(rows)}
    index = np.full(count, -1)
    index[: len(behind)] = [numbers.get(each.address, -1) if each else -1 for each in behind[:count]]
    return Marks([f"#i{row.instruction.address:x}" for row in rows], index)
