"""What the engine is told, and what it reports, when it tracks secrets. See engine/src/tracking.h."""

from typing import NamedTuple

import numpy as np

from ...core.arguments import Public, Signature
from ...core.arrays import Array
from ...firmware import Image
from .._engine import CHECK_FIELDS, SOURCE_PUBLIC, SOURCE_STREAM, TERM_FIELDS, USE_KEPT
from .runner import EngineRunner

_TERM = np.dtype([(name, np.uint32) for name in TERM_FIELDS.split()])
_CHECK = np.dtype([(name, np.uint32) for name in CHECK_FIELDS.split()])


class Tracking(NamedTuple):
    """What a tracked run has noted."""

    terms: Array
    checks: Array
    #: The engine's USE_ bits for each byte of RAM.
    uses: Array
    #: Whether a public word of few values gated a secret in the window.
    has_gate: bool


def source_bit(number: int) -> int:
    """The bit of the input with that number. Those for which there are too few bits share the last."""
    return min(1 << number, SOURCE_STREAM >> 1)


def source_of(signature: Signature, name: str) -> int:
    """How the engine marks the bytes of an input."""
    is_public = isinstance(signature.inputs[name], Public)
    return SOURCE_PUBLIC if is_public else source_bit(list(signature.inputs).index(name))


def take_tracking(runner: EngineRunner) -> Tracking:
    """What the engine has noted since it began to track."""
    terms, checks, uses, gate = runner.engine.tracked()
    runner.engine.take_seen()
    return Tracking(
        np.frombuffer(terms, _TERM), np.frombuffer(checks, _CHECK), np.frombuffer(uses, np.uint8), bool(gate)
    )


def kept_bytes(image: Image, uses: Array, inputs: Array) -> Array:
    """For each byte of RAM, whether it carries state to the next call. The host writes those at `inputs`."""
    is_kept = (uses & USE_KEPT) == USE_KEPT
    zero = image.parsed.symbols["masklab_zero"].start - image.platform.ram.start  # it is only rewritten
    is_kept[inputs] = is_kept[zero : zero + 4] = False
    return np.asarray(is_kept)
