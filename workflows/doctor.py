"""The checks behind `masklab doctor`. Each one tries the thing itself."""

import importlib.metadata
import importlib.util
import random
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .. import analysis, capture, firmware
from ..capture._engine import BEST_PATH
from ..capture.hardware import usb
from ..capture.hardware.connection import NO_CLOCK, NO_TRIGGER, BenchFailure
from ..capture.hardware.scope_setup import Calibration
from ..capture.inputs.calls import Operation
from ..capture.inputs.plans import Plan
from ..capture.inputs.schedule import Schedule
from ..capture.simpleserial.client import HarnessClient
from ..capture.simpleserial.framing import LinkError
from ..core.activity import activity
from ..core.errors import MasklabError, install_extra
from ..core.simd import PATHS, vector_path
from ..core.traces.source import describe_tally
from ..firmware.cache import cache_folder
from ..firmware.platforms import DEFAULT_PLATFORM, get_platform
from ..firmware.toolchain import gcc_name

#: The messages that test the serial link, and the traces in which a known leak must show.
ECHOES = 100
LEAK_TRACES = 300
_CIPHER, _VARIANT = "aes128", "table"
_EXTRAS = {"notebooks": "jupyterlab", "lascar": "lascar", "cluster": "distributed", "zarr": "zarr"}
_BOARD_CHECKS = ("link", "clock", "trigger", "known leak")
#: A real chip's cycles differ from the model's by a few per cent. Wait states or a PLL give much more.
_CYCLE_TOLERANCE = 0.15
#: Each gcc is optional. This gives its check's name, a platform that it builds for, and where to get it.
_GCCS = {
    "gcc": (DEFAULT_PLATFORM, "gcc-arm-none-eabi (Debian, Ubuntu), or Arm's GNU toolchain,"),
    "gcc rv32": ("CW308_NEORV32", "gcc-riscv64-unknown-elf (Debian, Ubuntu)"),
    "gcc aarch64": ("aarch64", "gcc-aarch64-linux-gnu (Debian, Ubuntu)"),
}


@dataclass(frozen=True)
class Diagnosis:
    """The result of one check. `status` is `ok`, `failed`, or `absent` for something that is optional."""

    name: str
    status: str
    detail: str
    cure: str = ""


def _failure(name: str, error: MasklabError, cure: str = "", status: str = "failed") -> Diagnosis:
    """masklab's messages end in their cure, after a semicolon."""
    cause, _, own_cure = str(error).rpartition("; ")
    if cause and not cure:
        return Diagnosis(name, status, cause, own_cure)
    return Diagnosis(name, status, str(error), cure)


def _try(name: str, test: Callable[[], str], cure: str = "") -> Diagnosis:
    try:
        with activity(f"Checking {name}"):
            return Diagnosis(name, "ok", test())
    except MasklabError as error:
        return _failure(name, error, cure)


def _compiles(compiler: str, platform: str | None = None) -> str:
    image = firmware.build(_CIPHER, variant=_VARIANT, compiler=compiler, platform=platform)
    capture.Simulator(image).run(bytes(16), bytes(16))  # which checks the output
    return f"{image.parsed.compiler_version} builds AES that gives the right answer"


def _software() -> Iterator[Diagnosis]:
    yield _try("engine", lambda: f"the simulator uses its {PATHS[vector_path(BEST_PATH)]} path")
    yield (cache := _try("cache", lambda: f"builds go to {cache_folder()}"))
    if cache.status != "ok":
        return
    for name, (platform, package) in _GCCS.items():
        program, cure = gcc_name(get_platform(platform)), f"install {package} and put it on PATH"
        if shutil.which(program):
            yield _try(name, partial(_compiles, "gcc", platform), f"{cure} again, or use --compiler clang")
        else:
            yield Diagnosis(name, "absent", f"{program} is not on PATH, so clang is used", cure)
    yield _try("clang", lambda: _compiles("clang"), "run pip install --force-reinstall ziglang")


def _link(bench: capture.ChipWhisperer) -> str:
    """With no second tries, unlike a capture."""
    target, generator, faults = bench.device.connection.target, random.Random(1), Counter[str]()
    assert isinstance(target, HarnessClient)
    for _ in range(ECHOES):
        data = generator.randbytes(target.framing.piece)
        try:
            if target.command("Q", data, len(data)) != data:
                faults["corrupt reply"] += 1
        except LinkError as error:
            faults[error.cause] += 1
            bench.device.connection.persist(bench.device.connection.restart)
    if faults.total():
        causes = ", ".join(faults)
        raise MasklabError(
            f"{faults.total()} of {ECHOES} echoes failed ({causes}); reseat the cable, or use a shorter one"
        )
    return f"{bench.image.platform.name} returned {ECHOES} echoes of {target.framing.piece} bytes intact"


def _trigger(bench: capture.ChipWhisperer) -> str:
    image, connection, operation = bench.image, bench.device.connection, Operation(bench.image.window)
    schedule = Schedule(image, operation, Plan("random", image, operation, 1))
    counted = (
        Calibration(connection, schedule).measure_trigger() / connection.instrument.model.samples_per_cycle
    )
    modelled = capture.Simulator(image).run(bytes(16), bytes(16)).cycles
    lasts = (
        f"it lasts {counted.min():,.0f} to {counted.max():,.0f} cycles, and the model's cipher {modelled:,}"
    )
    if np.ptp(counted) > 1 or abs(counted.mean() / modelled - 1) > _CYCLE_TOLERANCE:
        raise MasklabError(
            f"{lasts}; check that nothing else drives TIO4, and that the clock jumper is on HS2"
        )
    return lasts


def _known_leak(bench: capture.ChipWhisperer) -> str:
    traces = capture.record(bench, plan="fixed-vs-random", n=LEAK_TRACES, window="rounds:1-3")
    result = analysis.tvla(traces)
    found = f"unmasked AES gives |t| = {result.max_t:,.1f} in {LEAK_TRACES} traces"
    if not result.leak:
        raise MasklabError(
            f"{found}, which is no leak; connect the measuring cable to the target's shunt (VOUT)"
        )
    return " ".join([f"{found}.", *describe_tally(traces.meta)]).removesuffix(".")


def _board(scope: Any, platform: str | None, compiler: str | None) -> Iterator[Diagnosis]:
    def build(usual: str) -> firmware.Image:
        return firmware.build(_CIPHER, variant=_VARIANT, platform=platform or usual, compiler=compiler)

    with ExitStack() as stack:
        try:
            bench = stack.enter_context(capture.ChipWhisperer(build, scope=scope))
        except MasklabError as error:
            cause = error.cause if isinstance(error, BenchFailure) else None
            failed = {NO_CLOCK: "clock", NO_TRIGGER: "trigger"}.get(str(cause), "link")
            for name in _BOARD_CHECKS[: _BOARD_CHECKS.index(failed)]:
                yield Diagnosis(name, "ok", "it works as far as the next check")
            yield _failure(failed, error)
            return
        yield _try("link", lambda: _link(bench))
        megahertz = bench.device.connection.instrument.clock_hz / 1e6
        yield Diagnosis("clock", "ok", f"the target runs from the scope's {megahertz:.2f} MHz")
        yield _try("trigger", lambda: _trigger(bench))
        yield _try("known leak", lambda: _known_leak(bench))


def _extras() -> Iterator[Diagnosis]:
    for extra, package in _EXTRAS.items():
        try:
            yield Diagnosis(package, "ok", f"version {importlib.metadata.version(package)}")
        except importlib.metadata.PackageNotFoundError:
            yield Diagnosis(package, "absent", "not installed", install_extra(extra))


def _hardware(required: bool, scope: Any, platform: str | None, compiler: str | None) -> Iterator[Diagnosis]:
    missing = "failed" if required else "absent"
    try:
        usb.chipwhisperer()
    except MasklabError as error:
        yield _failure(
            "chipwhisperer", error, status="failed" if importlib.util.find_spec("chipwhisperer") else missing
        )
        return
    yield Diagnosis("chipwhisperer", "ok", f"version {importlib.metadata.version('chipwhisperer')}")
    try:
        scopes = usb.list_scopes()
    except MasklabError as error:
        yield _failure("usb", error, status=missing if isinstance(error, usb.NoUsb) else "failed")
        return
    if not scopes:
        yield Diagnosis("usb", missing, "no ChipWhisperer is plugged in", "connect one with a data cable")
        return
    yield Diagnosis("usb", "ok", ", ".join(" ".join(found) for found in scopes))
    yield from _board(scope, platform, compiler)


def examine(
    on: str | None = None, scope: str | None = None, platform: str | None = None, compiler: str | None = None
) -> Iterator[Diagnosis]:
    if platform is not None:
        get_platform(platform)
    yield from _software()
    yield from _extras()
    if on != "sim":
        yield from _hardware(on == "usb" or scope is not None, scope, platform, compiler)
