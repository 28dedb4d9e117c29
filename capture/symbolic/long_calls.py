"""Calls that are slow to follow symbolically. The engine can often show that they have only one path."""

import numpy as np

from ...core.errors import MasklabError
from ...core.symbolic.device import SymbolicDevice
from ...firmware import Image
from .._engine import SEEN_ADDRESS, SEEN_DURATION, SEEN_LONG_PRODUCT
from ..emulator.cpu import Snapshot
from ..engine.harness_runner import HarnessRunner
from ..engine.tracking import kept_bytes, source_bit, source_of, take_tracking
from ..inputs.calls import Calls, Operation
from ..inputs.seeds import Stream, generator
from .coverage import Coverage, cover
from .harness import arbitrary_calls, device_of

#: Enough lanes to tell a word of few values from one of many.
_LANES = 64
#: In instructions. A survey is quick for a short call. For the longest it takes minutes, and 2.5 GB.
_SHORT_CALL, _LONGEST_SURVEYED = 100_000, 3_500_000


def _runner(image: Image, snapshot: Snapshot, operation: Operation, **limit: int) -> HarnessRunner:
    return HarnessRunner(image, snapshot, operation, _LANES, None, **limit)


def _ends_within(image: Image, snapshot: Snapshot, operation: Operation, instructions: int) -> bool:
    runner = _runner(image, snapshot, operation, step_limit=instructions)
    runner.load(arbitrary_calls(image, operation, 1).first_repeated(_LANES))
    try:
        runner.run()
    except MasklabError:
        return runner.fault is None or runner.fault[0] != "ENDLESS"  # the survey names any other fault
    return True


def _has_random_public_output(image: Image, snapshot: Snapshot, operation: Operation) -> bool:
    """Whether a public output changes with the masks. Only a survey can tell if that gives one away."""
    signature = image.layout.signature
    if not signature.public_results:
        return False
    values = arbitrary_calls(image, operation, 1).first_repeated(_LANES).values
    runner = _runner(image, snapshot, operation)
    runner.load(Calls.split_into_shares(values, image.layout, generator(1, Stream.MASKS), _LANES))
    runner.run()
    results = signature.result_values(runner.outputs())
    return any((results[output.name] != results[output.name][0]).any() for output in signature.public_results)


def _has_one_path(image: Image, snapshot: Snapshot, operation: Operation, device: SymbolicDevice) -> bool:
    """Whether no input decides a branch or gates a secret, nothing is declared public, and nothing is kept.

    Tracking does not depend on the inputs that are run, so that holds for all.
    """
    if device.marks.declassifying or _has_random_public_output(image, snapshot, operation):
        return False
    ram = image.platform.ram
    sources = np.zeros(len(ram), np.uint32)
    for buffer in device.buffers:
        is_input = buffer.name in image.layout.signature.inputs
        source = source_of(image.layout.signature, buffer.name) if is_input else source_bit(0)
        for span in buffer.spans:
            sources[span.start - ram.start : span.stop - ram.start] = source
    runner = _runner(image, snapshot, operation)
    runner.load(arbitrary_calls(image, operation, _LANES))
    runner.engine.track(sources, 0)
    try:
        runner.run()
    except MasklabError:
        return False
    _, checks, uses, has_gate = take_tracking(runner)
    changes_only_time = (checks["seen"] & (SEEN_DURATION | SEEN_LONG_PRODUCT)) > 0
    is_look_up = (checks["seen"] == SEEN_ADDRESS) & (checks["secret"] > 0)
    keeps_state = kept_bytes(image, uses, np.flatnonzero(sources)).any()
    return bool((changes_only_time | is_look_up).all()) and not has_gate and not keeps_state


def cover_any_length(image: Image, snapshot: Snapshot, operation: Operation) -> Coverage:
    """What a test must show of one operation. A long call is surveyed only if it may have several paths."""
    device = device_of(image, snapshot, operation)
    if _ends_within(image, snapshot, operation, _SHORT_CALL):
        return cover(device)
    if _has_one_path(image, snapshot, operation, device):
        return Coverage(device)
    if _ends_within(image, snapshot, operation, _LONGEST_SURVEYED):
        return cover(device, _LONGEST_SURVEYED + _LONGEST_SURVEYED // 8)
    gap = (
        f"the call runs over {_LONGEST_SURVEYED:,} instructions and may have several paths or keep state, "
        "so not all that it can do was found; test its parts"
    )
    return Coverage(device, gaps=[gap])
