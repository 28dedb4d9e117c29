"""A glance at a file's values, for signs that they are not what they were taken for."""

import numpy as np

from ..errors import MasklabError
from ..traces.stored import StoredTraces
from .waveforms import looks_like_waveform

_GLANCED_ROWS = 64


def refuse_waveform(source: StoredTraces) -> None:
    """A scope saves one waveform with a sample on each line. Data for each row show that it is none."""
    if len(source.tables) > 1 or not looks_like_waveform(source.tables["traces"]):
        return
    raise MasklabError(
        f"{source.names['traces']} looks like one waveform of {len(source):,} samples, not like so many "
        "traces; save each trace as one row, without its times"
    )


def note_missing_keys(source: StoredTraces) -> None:
    """Tools leave zeros where no key was given. Beside one other key, zeros are no class of their own."""
    table = source.tables.get("keys")
    if table is None or "bench" in source.meta:
        return
    keys = table[: min(len(source), _GLANCED_ROWS)]
    if not getattr(table, "sequential", False):
        keys = np.vstack([keys, table[len(source) - 1 : len(source)]])
    given = keys[keys.any(axis=1)]
    if 0 < len(given) < len(keys) and (given == given[0]).all():
        source.note("Only some rows have a key: the others hold zeros. If all share it, give it by --key.")
