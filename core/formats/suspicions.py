"""A glance at a file's values, for signs that they are not what they were taken for."""

import numpy as np

from ..errors import MasklabError
from ..traces.stored import StoredTraces

_GLANCED_ROWS, _FEWEST_ROWS = 64, 8
#: A scope's export has a column for each channel, and up to two for the index and the time.
_MOST_EXPORTED_COLUMNS = 10


def refuse_waveform(source: StoredTraces) -> None:
    """A scope saves one waveform with a sample on each line. Data for each row show that it is none."""
    if len(source.tables) > 1 or len(source) < _FEWEST_ROWS or source.samples > _MOST_EXPORTED_COLUMNS:
        return
    if source.samples > 1:
        steps = np.diff(source.tables["traces"][: min(len(source), _GLANCED_ROWS)].astype(float), axis=0)
        rising = (steps >= 0).all(axis=0) & ((steps > 0).mean(axis=0) > 0.5)
        if not rising[0] or rising.all():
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
