"""masklab's own trace sets: a folder of plain .npy files, one row per trace, and meta.json."""

import json
import math
import os
import re
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import astuple
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..arrays import Array
from ..errors import MasklabError
from ..fileio.text import read_text
from ..traces.source import COLUMNS, CodeLocation, Origin, TraceSource
from ..traces.stored import StoredTraces
from .npy import NpyFile

FORMAT = 1
MAX_JSON_BYTES = 64 << 20


def _finite(text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError(f"{text} is no finite number")
    return float(text)


def _parse_json(text: str, name: object) -> dict[str, Any]:
    try:
        content = json.loads(text, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError) as error:
        raise MasklabError(f"{name} is damaged: {error}") from None
    if not isinstance(content, dict):
        raise MasklabError(f"{name} is damaged: it holds no JSON object")
    return content


def _read_json(path: Path) -> dict[str, Any]:
    return _parse_json(read_text(path, MAX_JSON_BYTES), path)


def _check_types(meta: dict[str, Any], place: object) -> dict[str, Any]:
    for name, kind in {
        "cipher": str,
        "plan": str,
        "operation": dict,
        "bench": dict,
        "notes": list,
        "arguments": dict,
    }.items():
        if meta.get(name) is not None and not isinstance(meta[name], kind):
            raise MasklabError(f"{place} is damaged: {name!r} has the wrong type")
    return meta


def embedded_meta(text: str, path: Path) -> dict[str, Any]:
    """The content of meta.json, as a file of another format carries it."""
    place = f"masklab's record of the capture in {path}"
    return _check_types(_parse_json(text, place), place)


def read_meta(folder: Path) -> dict[str, Any]:
    path = folder / "meta.json"
    if not path.exists():
        raise MasklabError(
            f"{folder} is not a trace set: it has no meta.json. For loose arrays, "
            "name the .npy file of traces"
        )
    meta = _read_json(path)
    for name in ("format", "count"):
        if type(meta.get(name)) is not int or meta[name] < 0:
            raise MasklabError(f"{path} is damaged: it gives no whole number for {name!r}")
    if meta["format"] != FORMAT:
        raise MasklabError(
            f"{folder} has format {meta['format']}, but this masklab reads format {FORMAT}; upgrade"
        )
    return _check_types(meta, path)


def argument_columns(meta: Mapping[str, Any], place: object) -> list[str]:
    """The names of the columns that hold a described function's arguments and results."""
    names = list(meta.get("arguments") or {})
    if any(not re.fullmatch(r"\w+", name, re.ASCII) or name in ("traces", *COLUMNS) for name in names):
        raise MasklabError(f"{place} is damaged: an argument has a name that none can have")
    return names


def _location(
    address: Any, text: Any, file: Any, line: Any, call_sites: Any = (), *texts: Any
) -> CodeLocation:
    """One of the instructions in origins.json. All after the line may be absent."""
    sites = tuple((str(name), int(number)) for name, number in call_sites)
    function, source = (each and str(each) for each in texts or (None, None))
    return CodeLocation(
        int(address), str(text), file and str(file), line and int(line), sites, function, source
    )


class _Origins(NamedTuple):
    """The content of origins.json."""

    instructions: list[CodeLocation]
    round_starts: list[tuple[int, int]]
    divergences: list[CodeLocation]
    uncertainty: int | None = None
    rings: bool = False


class TraceSet(StoredTraces):
    """A trace set on disk: a folder of .npy files, with meta.json.

    Traces past the `count` in meta.json, which a killed capture may leave, are ignored.

    Args:
        folder: Where the set is.

    Attributes:
        path: The folder, as an absolute path.

    Raises:
        MasklabError: If the folder holds no trace set, or an empty or damaged one.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        given = Path(folder).expanduser()
        self.path = given.absolute()
        meta = read_meta(given)
        if not meta["count"]:
            raise MasklabError(f"{given} holds no traces")
        paths = {column: given / f"{column}.npy" for column in ("traces", *COLUMNS)}
        paths = {column: path for column, path in paths.items() if column == "traces" or path.exists()}
        paths |= {name: given / f"{name}.npy" for name in argument_columns(meta, given)}
        tables = {column: NpyFile(path) for column, path in paths.items()}
        super().__init__(tables, {column: str(path) for column, path in paths.items()}, meta, meta["count"])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_origins"}

    def array(self, name: str) -> Array:
        """One of the set's arrays, memory-mapped and read-only.

        Args:
            name: `traces`, or a column such as `inputs`.

        Returns:
            The array, indexed by trace first.

        Raises:
            MasklabError: If the set has no such array.
        """
        table = self.tables.get(name)
        if table is None:
            raise MasklabError(f"{self.path} has no {name}; it has {', '.join(self.tables)}")
        if isinstance(table, NpyFile) and not table.sequential:
            return table.map()[: len(self)]
        return table[: len(self)]

    @cached_property
    def _origins(self) -> _Origins:
        path = self.path / "origins.json"
        if not path.exists():
            return _Origins([], [], [])
        content = _read_json(path)
        try:
            listing = [_location(*row) for row in content["instructions"]]
            rounds = [(int(sample), int(number)) for sample, number in content["rounds"]]
            return _Origins(
                [listing[i] for i in content["samples"]],
                rounds,
                [listing[i] for i in content["divergences"]],
                int(content["uncertainty"]) if "uncertainty" in content else None,
                bool(content.get("rings")),
            )
        except (KeyError, IndexError, TypeError, ValueError):
            raise MasklabError(
                f"{path} is damaged; delete it to analyse the set without source lines"
            ) from None

    def explain(self, sample: int) -> Origin | None:
        instructions, rounds, _, uncertainty, rings = self._origins
        if not 0 <= sample < len(instructions):
            return None
        started = bisect_right(rounds, sample, key=lambda entry: entry[0])
        return Origin(
            instructions[sample],
            (rounds[started - 1][1] or None) if started else None,
            uncertainty=uncertainty,
            rings=rings,
        )

    def round_starts(self) -> list[tuple[int, int]]:
        return self._origins.round_starts

    def divergences(self) -> list[CodeLocation]:
        return self._origins.divergences


def describe_origins(source: TraceSource) -> dict[str, Any] | None:
    """The content of origins.json: the instruction behind each sample, if the source knows it."""
    if source.only_once and not source.is_simulation:  # a board would have to capture more to tell
        return None
    listing: dict[CodeLocation, int] = {}
    # Once they are summed, an effect that shows early or late cannot be told from its neighbour's.
    parts = source.by_effect()
    uncertainty, rings = max((abs(effect.lag) for effect in parts.effects), default=0) if parts else 0, False
    samples: list[int] = []
    while len(samples) < source.samples and (origin := source.explain(len(samples))):
        samples.append(listing.setdefault(origin.instruction, len(listing)))
        uncertainty, rings = max(uncertainty, origin.uncertainty or 0), origin.rings
    if not samples:
        return None
    divergences = [listing.setdefault(instruction, len(listing)) for instruction in source.divergences()]
    rows = [astuple(entry) for entry in listing]
    return {
        "instructions": rows,
        "samples": samples,
        "rounds": source.round_starts(),
        "divergences": divergences,
        **({"uncertainty": uncertainty, "rings": rings} if uncertainty else {}),
    }
