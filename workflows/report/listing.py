"""Source and disassembly, each instruction with the strongest t of its samples."""

import html
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePath

from ...analysis import TvlaResult
from ...core import MasklabError, TraceSource
from ...core.fileio.text import read_text
from ...core.traces.source import CodeLocation
from ...firmware import Image
from ...firmware.builder import SOURCE_FOLDER

#: What keeps the page small: the bytes of the whole listing, of a row's markup and of a source line.
MOST_BYTES = 2_500_000
_ROW_BYTES = 260
_LINE_LENGTH = 160
#: So many instructions are listed on each side of a strong one.
_CONTEXT = 4
_MOST_SOURCE_BYTES = 16 << 20
_SOURCE_SUFFIXES = (".c", ".h", ".S", ".s", ".inc", ".cc", ".cpp", ".hpp")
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


class Sources:
    """The source lines behind instructions.

    Only the files of code that was run here are read: a trace set could name any file on this computer.
    """

    def __init__(self, image: Image | None) -> None:
        self._image, self._lines = image, cache(self._read)

    def _read(self, file: str) -> list[str]:
        if self._image is None or PurePath(file).suffix not in _SOURCE_SUFFIXES:
            return []
        if file.startswith("masklab/firmware/generated/"):
            return dict(self._image.sources).get(PurePath(file).name, "").split("\n")
        own = file.removeprefix("masklab/firmware/src/")
        path = Path(file) if own == file else SOURCE_FOLDER / own
        try:
            return read_text(path, _MOST_SOURCE_BYTES).split("\n") if path.is_file() else []
        except (OSError, MasklabError):
            return []

    def line(self, instruction: CodeLocation) -> str:
        lines = self._lines(instruction.file) if instruction.file else []
        text = lines[number - 1] if 0 < (number := instruction.line or 0) <= len(lines) else ""
        return " ".join(text.split())[:_LINE_LENGTH]


def instructions_behind(source: TraceSource, result: TvlaResult) -> list[CodeLocation | None]:
    """The instruction behind each tested sample."""
    origins = map(source.explain, range(result.first_sample, result.first_sample + result.samples))
    return [origin.instruction if origin else None for origin in origins]


def _all_rows(behind: Sequence[CodeLocation | None], result: TvlaResult, sources: Sources) -> list[Row]:
    rows: dict[int, Row] = {}
    for instruction, t, flagged in zip(behind, result.t.tolist(), result.flagged.tolist(), strict=False):
        if instruction:
            if instruction.address not in rows:
                rows[instruction.address] = Row(instruction, source=sources.line(instruction))
            row = rows[instruction.address]
            row.t, row.flagged = max(row.t, abs(t)), row.flagged or flagged
    for finding in result.findings:
        if finding.address in rows:
            rows[finding.address].effects = ", ".join(finding.effects)
    shades: dict[str, int] = {}
    for row in rows.values():
        shades[row.instruction.place] = max(shades.get(row.instruction.place, 0), row.shade)
    for row in rows.values():
        row.line_shade = shades[row.instruction.place]
    return [rows[address] for address in sorted(rows)]


def make_listing(
    behind: Sequence[CodeLocation | None], result: TvlaResult, image: Image | None, linked: Iterable[int]
) -> tuple[list[Row], int]:
    """The rows that fit, and how many do not. The `linked` addresses come first, then the strongest."""
    rows, wanted = _all_rows(behind, result, Sources(image)), set(linked)
    ranked = sorted(range(len(rows)), key=lambda index: -rows[index].t)
    first = [index for index in ranked if rows[index].instruction.address in wanted]
    around = (near for index in ranked for near in range(index - _CONTEXT, index + _CONTEXT + 1))
    kept, room = set[int](), MOST_BYTES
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
