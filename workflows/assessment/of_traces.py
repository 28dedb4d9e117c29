"""Assessing stored traces."""

import copy
import hashlib
from typing import Any

import numpy as np

from ...analysis.health.answers import expected_outputs
from ...core import MasklabError, TraceSource
from ...core.ciphers import Cipher
from ...core.ciphers.base import as_rows
from ...core.parsing import parse_hex
from ...core.traces.metadata import cipher_of, decrypts
from . import steps
from .options import AssessmentOptions
from .result import Answer, Assessment

_CHECKED_TRACES = 1000


def _survey(source: TraceSource) -> tuple[str, set[int]]:
    """The SHA-256 of the samples as little-endian rows, and the lengths that occur."""
    digest, lengths = hashlib.sha256(), set[int]()
    for batch in source.batches():
        digest.update(np.ascontiguousarray(batch.traces, batch.traces.dtype.newbyteorder("<")).data)
        lengths.update(() if batch.lengths is None else np.unique(batch.lengths).tolist())
    return digest.hexdigest(), lengths


def _add_known_answers(assessment: Assessment, cipher: Cipher | None, key: bytes | None) -> None:
    rows = assessment.source.read(0, min(len(assessment.source), _CHECKED_TRACES))
    keys, outputs = rows.keys if key is None else as_rows(key, "the key"), rows.outputs
    if cipher is None or keys is None or rows.inputs is None or outputs is None or not outputs.any():
        summary = "The outputs can be checked only with a cipher, a key, inputs and outputs."
        assessment.note("known_answers", steps.KNOWN, "skipped", summary)
        return
    decrypt = decrypts(assessment.source)
    expected = expected_outputs(cipher, keys, rows, decrypt)
    wrong = [row for row in range(len(rows)) if expected[row].tobytes() != outputs[row].tobytes()]
    for row in wrong[:3] or [0]:
        data = (keys[row % len(keys)], rows.inputs[row], expected[row], outputs[row])
        operation = "decrypt" if decrypt else "encrypt"
        assessment.known_answers.append(
            Answer(f"row {row}", operation, *(one.tobytes().hex() for one in data))
        )
    scope = f"the first {len(rows):,} outputs"
    if wrong:
        summary = f"{len(wrong):,} of {scope} are not those of {cipher.name}, so the data may be mismatched."
        assessment.note("known_answers", steps.KNOWN, "inconclusive", summary)
    else:
        assessment.note("known_answers", steps.KNOWN, "passed", f"All of {scope} are those of {cipher.name}.")


def _add_timing(assessment: Assessment, lengths: set[int]) -> None:
    if not lengths:
        assessment.note(
            "timing", "Constant time", "skipped", "The traces do not say how long each call took."
        )
    elif len(lengths) == 1:
        assessment.note("timing", "Trace length", "shown", f"Every trace is {min(lengths):,} samples long.")
    else:
        spread = f"The traces are {min(lengths):,} to {max(lengths):,} samples long."
        assessment.note(
            "timing", "Trace length", "shown", f"{spread} A fixed-vs-random test compares that too."
        )


def assess_traces(path: str, source: TraceSource, options: AssessmentOptions, command: str) -> Assessment:
    """Run every check that stored traces allow. `path` names them, and `command` is what repeats it."""
    cipher = cipher_of(source, options.cipher) if options.cipher or source.meta.get("cipher") else None
    if cipher and options.cipher:  # with it, the health check can tell whether the outputs are right
        source = copy.copy(source)
        source.meta = {**source.meta, "cipher": cipher.name}
    length = cipher.key_bytes if cipher else None
    key = None if options.key is None else parse_hex(options.key, "the key", length)
    control = steps.open_control(options)
    first = source.read(0, 1)
    if first.groups is None and (cipher is None or (first.inputs is None and first.outputs is None)):
        raise MasklabError(
            f"there is nothing to test in {path}: open the traces with `groups=` or `fixed=`, "
            "or with `inputs=` and give `cipher=`"
        )
    digest, lengths = _survey(source)
    setup: dict[str, Any] = {**steps.describe_setup(source), "file": {"path": path, "samples_sha256": digest}}
    assessment = Assessment(
        title=path,
        origin=steps.origin_of(source),
        order=options.order,
        command=command,
        setup=setup,
        source=source,
    )
    _add_known_answers(assessment, cipher, key)
    if first.groups is not None or (first.inputs is not None and (key or first.keys is not None)):
        steps.add_tests(assessment, [source], options)
    else:
        assessment.note("tvla", "TVLA", "inconclusive", "It needs two classes, or the inputs and the key.")
    steps.add_given_control(assessment, control, options)
    steps.add_attacks(assessment, source, options)
    _add_timing(assessment, lengths)
    assessment.note("cost", "Cost", "shown", "Stored traces hold no record of cycles or sizes.")
    return assessment
