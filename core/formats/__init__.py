"""Opening traces, whatever their format."""

import os
from typing import TypeAlias

import numpy as np

from ..activity import activity
from ..arrays import Array
from ..errors import MasklabError
from ..parsing import parse_hex
from ..text import printable
from ..traces.source import TraceSource
from ..traces.stored import StoredTraces
from .classes import join_classes, sort_by_value
from .file_order import require_in_step
from .opening import Reading, locate, open_column, open_stored
from .suspicions import note_missing_keys, refuse_waveform
from .traceset import TraceSet

Loose: TypeAlias = str | os.PathLike[str] | Array


def _open(traces: Loose, how: Reading, replaced: list[str]) -> StoredTraces:
    if isinstance(traces, str | os.PathLike):
        with activity(f"Opening {printable(str(traces))}"):
            return open_stored(traces, how, replaced)
    if how.says_layout:
        raise MasklabError("a channel and a raw layout are for files, and these traces are an array")
    return StoredTraces({"traces": np.asarray(traces)}, {"traces": "the array of traces"}, {})


def _is_same(fixed: Loose, random: Loose) -> bool:
    if not (isinstance(fixed, str | os.PathLike) and isinstance(random, str | os.PathLike)):
        return fixed is random
    first, second = ((path.resolve(), part) for path, part in map(locate, (fixed, random)))
    return first == second


def _mark_as_decryptions(source: StoredTraces) -> None:
    operation = source.meta.get("operation") or {}
    if "bench" in source.meta and not operation.get("decrypt"):
        raise MasklabError("`decrypt=True` does not apply: these traces record that they are of encryptions")
    source.meta = {**source.meta, "operation": {**operation, "decrypt": True}}


def open_traces(
    traces: Loose,
    random: Loose | None = None,
    *,
    inputs: Loose | None = None,
    outputs: Loose | None = None,
    keys: Loose | None = None,
    groups: Loose | None = None,
    nonces: Loose | None = None,
    ad: Loose | None = None,
    labels: Loose | None = None,
    fixed: str | bytes | None = None,
    key: str | bytes | None = None,
    decrypt: bool = False,
    channel: str | int | None = None,
    dtype: str | None = None,
    trace_samples: int | str | None = None,
    header_bytes: int = 0,
) -> TraceSource:
    """Open a trace set, a file in any format that masklab reads, a folder of such files, or an array.

    The data that go with the traces are arrays, files of arrays, or text files of hex lines. They add to
    the source's own data, or replace it. `FILE:NAME` names one array or group in a file that has several.

    Args:
        traces: A path, a pattern such as `"run/C1*.trc"`, or an array [trace, sample].
        random: The traces of the random class. Then `traces` are those of the fixed one, and come first.
        inputs: The bytes that went in, [trace, byte].
        outputs: The bytes that came out, [trace, byte].
        keys: The keys, [trace, byte], or one key for all traces.
        groups: The class of each trace: 0 for fixed and 1 for random.
        nonces: An AEAD's nonces, [trace, byte].
        ad: An AEAD's associated data, [trace, byte].
        labels: Any values from 0 to 255, such as masks, [trace] or [trace, cell]. `snr` sorts the traces by
            them.
        fixed: In place of `groups`: the traces with this input are class 0, and the rest class 1. If no input
            is this value but some keys are, the keys decide.
        key: In place of `keys`: the key of every trace, as bytes or hex.
        decrypt: Whether the traces are of decryptions, whose inputs are the ciphertexts.
        channel: Which of a scope's channels to read, such as `1`, `"CH2"` or `"A"`.
        dtype: Read raw binary with this type of sample, such as `"int16"`, or `"int16be"` if big-endian.
        trace_samples: The samples in each raw trace. In a folder, by default each file is one trace.
        header_bytes: How many bytes to skip at the start of each raw file.

    Returns:
        A source that reads the files as it is used, so they may be larger than memory.

    Raises:
        MasklabError: If a file is missing, damaged or ambiguous, or the arrays do not match.

    >>> len(open_traces(np.zeros((6, 100)), groups=np.arange(6) % 2))
    6
    """
    offered = {
        "inputs": inputs,
        "outputs": outputs,
        "keys": keys,
        "groups": groups,
        "nonces": nonces,
        "ad": ad,
        "labels": labels,
    }
    extras = {column: given for column, given in offered.items() if given is not None}
    if fixed is not None and groups is not None:
        raise MasklabError("give the classes either by `groups=` or by `fixed=`, not both")
    if random is not None and (fixed is not None or groups is not None):
        raise MasklabError("the two sets of traces are the classes; leave out `groups=` and `fixed=`")
    if key is not None and keys is not None:
        raise MasklabError("give `key=` or `keys=`, not both")
    how = Reading.of(channel, dtype, trace_samples, header_bytes, decrypt)
    if random is None:
        parts = [_open(traces, how, list(extras) if fixed is None else [*extras, "groups"])]
    elif _is_same(traces, random):
        raise MasklabError("the fixed and the random class are the same traces")
    else:
        parts = [_open(each, how, list(extras)) for each in (traces, random)]
    source = parts[0] if random is None else join_classes(*parts)
    for column, given in extras.items():
        is_file = isinstance(given, str | os.PathLike)
        name = str(given) if is_file else f"the array of {column}"
        source.add(column, open_column(name, column, decrypt) if is_file else np.asarray(given), name)
        for part in parts:
            require_in_step(part.tables["traces"], source.tables[column], name)
    if isinstance(traces, str | os.PathLike) and not isinstance(source, TraceSet):
        refuse_waveform(source)
    if key is not None:
        source.add("keys", np.frombuffer(parse_hex(key, "the key"), np.uint8)[None], "the key")
    if fixed is not None:
        sort_by_value(source, fixed)
    if decrypt:
        _mark_as_decryptions(source)
    note_missing_keys(source)
    if source.ends_in_zeros():
        source.note(
            f"The last of {len(source):,} traces was all zeros, like a spare row; -n leaves such rows out."
        )
    return source
