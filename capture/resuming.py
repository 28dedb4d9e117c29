"""Whether a capture is the continuation of a stored one."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import MasklabError
from ..core.formats.traceset import TraceSet
from .inputs.schedule import Schedule

#: The file's hash and the flags hold local paths. The build's hash covers what they do to the code.
_IGNORED = ("firmware.sha256", "firmware.flags")
_COMPARED_TRACES = 16


def _differences(now: Mapping[str, Any], then: Any, prefix: str = "") -> Iterator[str]:
    """Each setting of `now` that has another value in `then`, in words. Nested names are joined by dots."""
    for name, value in now.items():
        stored = then.get(name) if isinstance(then, dict) else None
        if isinstance(value, dict) and value:
            yield from _differences(value, stored, f"{prefix}{name}.")
        elif value != stored and prefix + name not in _IGNORED:
            yield f"{prefix}{name} {json.dumps(stored)}, not {json.dumps(value)}"


def require_same_settings(folder: Path, now: Mapping[str, Any], then: Mapping[str, Any]) -> None:
    """Refuse unless every setting in `now` is the stored one."""
    for difference in _differences(json.loads(json.dumps(now)), then):
        raise MasklabError(
            f"cannot resume {folder}: it was captured with {difference}; "
            "repeat the first command's options, or choose a new folder"
        )


def require_same_inputs(folder: Path, schedule: Schedule, count: int) -> None:
    """The last stored traces must have the plan's inputs. That catches another key, and an edited set."""
    stored = TraceSet(folder)
    if len(stored) > count:
        raise MasklabError(f"cannot resume {folder} up to {count:,} traces: it already has {len(stored):,}")
    for first, rows in schedule.pieces(max(len(stored) - _COMPARED_TRACES, 0), len(stored), _COMPARED_TRACES):
        batch = stored.read(first, first + len(rows))
        outputs = np.zeros((len(rows), schedule.operation.output_bytes(schedule.image.layout)), np.uint8)
        planned = rows.batch(first, batch.traces, np.zeros(0), outputs).columns()
        columns = batch.columns()
        for name, column in planned.items():
            if name not in columns:
                raise MasklabError(f"cannot resume {folder}: it has no {name}.npy")
            is_measured = name in ("lengths", "outputs") or (
                name in batch.arguments and name not in rows.calls.values
            )
            if not is_measured and not np.array_equal(column, columns[name]):
                raise MasklabError(
                    f"cannot resume {folder}: its {name} are not those that these options give"
                )
