"""Longer forms of Thumb's branches and literal loads, for labels that have moved out of reach."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .lines import Line, LineKind
from .symbols import Symbols

CONDITIONS = ("eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le")
_OTHER_NAMES = {"hs": "cs", "lo": "cc"}
_BRANCH = re.compile(rf"b({'|'.join((*CONDITIONS, *_OTHER_NAMES))})?(\.n)?")
_LITERAL = re.compile(r"(ldrd|ldr|vldr|adr)(\w\w)?(\.\w+)?")
#: A new pool serves the loads among so many lines before it. The shortest reach is 1,020 bytes.
_POOL_LINES = 150
_WHY = "// its label is now too far away"


def _longer_branch(line: Line, label: str, is_armv6m: bool) -> list[Line] | None:
    def skipping(code: str, target: str) -> list[Line]:
        jump = replace(line, code=f"b       {target}", comment=_WHY)
        return [replace(line, code=code), jump, Line(f"{label}:", "", line.place, "")]

    if line.mnemonic in ("cbz", "cbnz"):
        register, _, target = line.operands.partition(",")
        return skipping(
            f"{'cbnz' if line.mnemonic == 'cbz' else 'cbz':<7} {register}, {label}", target.strip()
        )
    if not (branch := _BRANCH.fullmatch(line.mnemonic)):
        return None
    if branch[2]:
        return [replace(line, code=f"{line.mnemonic[:-2]:<7} {line.operands}")]
    if not is_armv6m:
        return None
    if not branch[1]:
        return [replace(line, code=f"bl      {line.operands}", comment=_WHY)]
    opposite = CONDITIONS[CONDITIONS.index(_OTHER_NAMES.get(branch[1], branch[1])) ^ 1]
    return skipping(f"b{opposite:<6} {label}", line.operands)


def _from_own_pool(line: Line, label: str, symbols: Symbols) -> tuple[Line, list[str]] | None:
    """The load from a new label, and the words that must stand there."""
    if not (found := _LITERAL.fullmatch(line.mnemonic)) or "[" in line.operands:
        return None
    registers, _, operand = line.operands.rpartition(",")
    count = 2 if found[1] == "ldrd" or (found[1] == "vldr" and registers.startswith("d")) else 1
    words = [operand.strip()] if found[1] == "adr" else symbols.literals(operand.strip(), count)
    code = f"{line.mnemonic.replace('adr', 'ldr'):<7} {registers}, {label}"
    return (replace(line, code=code), words) if words else None


def _free_places(lines: Sequence[Line]) -> Iterator[int]:
    """The numbers of the instructions after which no IT block goes on."""
    governed = 0
    for number, line in enumerate(lines):
        if line.kind == LineKind.INSTRUCTION:
            governed = (
                len(line.mnemonic) - 1 if re.fullmatch("it[te]*", line.mnemonic) else max(governed - 1, 0)
            )
            if not governed:
                yield number


def within_reach(
    lines: Sequence[Line], far: Sequence[Line], prefix: str, is_armv6m: bool
) -> dict[Line, list[Line]]:
    """What takes the place of each line that can be mended. New labels begin with `prefix`."""
    symbols, numbers = Symbols(lines), {line: number for number, line in enumerate(lines)}
    new: dict[Line, list[Line]] = {}
    pools: list[list[tuple[int, list[str]]]] = []
    for number in sorted(numbers[line] for line in far):
        line, label = lines[number], f"{prefix}{number}"
        if longer := _longer_branch(line, label, is_armv6m):
            new[line] = longer
        elif load := _from_own_pool(line, label, symbols):
            new[line] = [load[0]]
            since = lines[pools[-1][0][0] : number] if pools else ()
            if (
                not pools
                or len(since) > _POOL_LINES
                or any(each.kind == LineKind.DIRECTIVE for each in since)
            ):
                pools.append([])
            pools[-1].append((number, load[1]))
    free = list(_free_places(lines))
    for pool in pools:
        last = lines[next(number for number in free if number >= pool[-1][0])]
        past = f"{prefix}{pool[-1][0]}_end"
        texts = [f"b       {past}", ".balign 4"]
        for number, words in pool:
            texts += (f"{prefix}{number}:", f".word   {', '.join(words)}")
        pooled = [
            Line(text, "", last.place, "" if text.endswith(":") else last.indent)
            for text in (*texts, f"{past}:")
        ]
        pooled[0] = replace(pooled[0], comment="// past constants whose pool is now too far away")
        new[last] = [*new.get(last, [last]), *pooled]
    return new
