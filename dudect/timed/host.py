"""Timing a program on this computer."""

import platform
import struct
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ...capture.inputs.calls import check_outputs
from ...core.arrays import Bytes
from ...core.errors import MasklabError
from ...firmware import Image
from ...firmware.window import SPANS
from ..request import Classes, Request, name_of
from ..results import DudectResult
from ..runs import TimedRun
from .budget import Allowance, TimingBudget, conclude, statistical_finding
from .host_build import Host
from .host_process import Report, reports
from .statistics import THRESHOLD, Durations

DEFAULT_SECONDS = 6.0
#: As in dudect, a pass needs so many measurements in each class.
ENOUGH = 10_000
#: The tests are made again after so many measurements, or so much time.
_LOOK_COUNT = 1 << 17
_LOOK_SECONDS = 0.25
#: A harness is stopped after this many calls of `dudect_init`.
_MOST_TESTS = 1000
_UNIT = "ticks"


class _Measured(NamedTuple):
    """The durations after each `dudect_init`, and whether masklab stopped the program before its end."""

    tests: list[Durations]
    was_stopped: bool


def _measure(heard: Iterator[tuple[int, bytes]], allowance: Allowance) -> _Measured:
    """Read a program's reports until it ends, a leak shows or the budget is spent."""
    tests: list[Durations] = []
    waiting: list[bytes] = []  # durations that are not yet in the last test
    done = 0
    since_last_look = 0
    last_look = time.monotonic()

    def leaks() -> bool:
        if waiting:
            tests[-1].update(np.frombuffer(b"".join(waiting), np.int64))
            waiting.clear()
        return bool(tests) and abs(tests[-1].strongest().t) > THRESHOLD

    for kind, content in heard:
        if kind == Report.TEST and (not tests or len(tests[-1]) or waiting):
            if leaks() or len(tests) == _MOST_TESTS:
                return _Measured(tests, was_stopped=True)
            tests.append(Durations())
        elif kind == Report.DURATIONS and tests:
            count = allowance.left(done, len(content) // 8)
            waiting.append(content[: 8 * count])
            done += count
            since_last_look += count
            spent = not allowance.left(done, 1)
            if spent or since_last_look >= _LOOK_COUNT or time.monotonic() > last_look + _LOOK_SECONDS:
                if leaks() or spent:
                    return _Measured(tests, was_stopped=True)
                since_last_look = 0
                last_look = time.monotonic()
    leaks()
    return _Measured(tests, was_stopped=False)


def _check_output(image: Image, classes: Classes, given: bytes, output: bytes) -> None:
    """Compare the output of the driver's first call with the reference cipher's."""

    def joined(data: bytes) -> Bytes:
        shares = np.frombuffer(data, np.uint8).reshape(image.layout.shares, -1)
        return np.asarray(np.bitwise_xor.reduce(shares)[None])

    ends = pairwise(accumulate((rows.shape[1] for rows in classes.set_bits.values()), initial=0))
    values = {
        name: joined(given)[:, start:stop] for name, (start, stop) in zip(classes.set_bits, ends, strict=True)
    }
    outputs = joined(output)[:, : classes.operation.output_bytes(image.layout)]
    check_outputs(image, classes.operation, values, outputs)


def _time_classes(host: Host, classes: Classes, allowance: Allowance, seed: int) -> TimedRun:
    """Time one plan with masklab's own driver."""
    image, operation = host._image, classes.operation
    settings = (
        operation.decrypt,
        SPANS.index(operation.window.span),
        operation.ad_bytes,
        operation.message_bytes,
    )
    message = struct.pack("=4I", *settings) + b"".join(
        rows[group].tobytes()
        for group in (0, 1)
        for bits in (classes.set_bits, classes.random_bits)
        for rows in bits.values()
    )
    with closing(reports(host._program, image.title, message, seed)) as heard:
        _check_output(image, classes, next(heard)[1], next(heard)[1])
        durations = _measure(heard, allowance).tests[0]
    return durations.judge(classes.plan, name_of(image, operation), classes.names, ENOUGH)


def _time_harness(host: Host, allowance: Allowance, seed: int) -> tuple[list[TimedRun], list[str]]:
    """Time a user's dudect harness. Returns a run for each of its tests, and notes."""
    with closing(reports(host._program, host._image.title, b"", seed)) as heard:
        tests, stopped = _measure(heard, allowance)
    tests = [test for test in tests if len(test)] or [Durations()]
    names = (
        [f"its test {number}" for number in range(1, len(tests) + 1)]
        if len(tests) > 1
        else ["its own classes"]
    )
    runs = [
        test.judge(name, "do_one_computation", ("class 0", "class 1"), ENOUGH)
        for name, test in zip(names, tests, strict=True)
    ]
    later = "masklab stopped the harness, so any test that its main would start later has not run."
    return runs, [later] if stopped else []


def check_on_host(host: Host, request: Request, budget: TimingBudget, seed: int) -> DudectResult:
    """Time each plan that applies or, for a dudect harness, its own tests."""
    image = host._image
    budget = budget.otherwise(seconds=DEFAULT_SECONDS)
    notes: list[str] = []
    if not host._program.exists():
        raise MasklabError("the host bench is closed; check it inside its `with` block")
    if request.window is not None:
        raise MasklabError("`window=` does not apply: the host times whole calls")
    if not host._is_harness:
        plans = list(request.classes())
        runs = [
            _time_classes(host, classes, budget.begin(at, len(plans)), seed)
            for at, classes in enumerate(plans)
        ]
    elif request != Request(image):
        raise MasklabError("a dudect harness makes its own inputs; drop the options that choose them")
    else:
        runs, notes = _time_harness(host, budget.begin(), seed)
    findings = [statistical_finding(run, _UNIT) for run in runs if run.leak]
    level = [flag for flag in image.flags if flag.startswith("-O")][-1]
    where = f"on this {platform.machine()} host ({image.compiler} {level})"
    return conclude(
        runs, findings, on="host", where=where, title=image.title, unit=_UNIT, seed=seed, notes=notes
    )
