"""`fit_board`: a leakage model of the chip that is plugged in."""

from dataclasses import replace
from typing import Any

from ... import firmware
from ...core.errors import MasklabError
from ...core.parsing import parse_count
from ...core.traces.source import Progress
from ...firmware.cache import cache_folder, content_key
from ...firmware.platforms import get_platform
from ..hardware.bench import ChipWhisperer
from ..hardware.simulated_scope import SimulatedScope
from ..recording import record
from . import kernels
from .api import FEWEST_TRACES, MOST_TRACES, fit
from .result import FitResult

DEFAULT_TRACES = 4000


def kernel_image(platform: str, compiler: str | None = None) -> firmware.Image:
    """The firmware with masklab's kernels."""
    text = kernels.source(get_platform(platform).processor.core)
    path = cache_folder() / f"kernels-{content_key(text.encode())}" / "kernels.S"
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text("utf-8") != text:
        path.write_text(text, "utf-8")
    return firmware.build(
        path,
        platform=platform,
        compiler=compiler,
        key_bytes=0,
        random_bytes=0,
        input_bytes=kernels.INPUT_BYTES,
        output_bytes=kernels.OUTPUT_BYTES,
    )


def fit_board(
    *,
    platform: str | None = None,
    scope: Any = None,
    gain: float | None = None,
    compiler: str | None = None,
    n: int | str = DEFAULT_TRACES,
    seed: int | None = None,
    progress: Progress | None = None,
) -> FitResult:
    """Flash masklab's kernels to a board, capture them, and fit a leakage model.

    The kernels are random instructions of every form, on random words. Half of the traces have one input, and
    so measure the noise. It replaces the target's firmware.

    Args:
        platform: The board. By default it is the scope's usual target.
        scope: As for `ChipWhisperer`.
        gain: As for `ChipWhisperer`.
        compiler: `"gcc"` or `"clang"`, as for `firmware.build`.
        n: The number of traces, from 120 to 5,000.
        seed: Repeats the inputs of an earlier fit.
        progress: Called with the number of traces captured so far, and the total.

    Returns:
        The model and its scores, as `fit` gives them.

    Raises:
        MasklabError: If the board fails, or its traces do not follow the kernels' data.

    >>> from masklab import capture, firmware
    >>> scope = capture.SimulatedScope(capture.Simulator(firmware.build("gift64")), name="Lite", seed=1)
    >>> result = fit_board(scope=scope, n=120, seed=1)
    >>> result.r2 > 0.8 * result.ceiling
    True
    """
    count = parse_count(n)
    if not 3 * FEWEST_TRACES <= count <= MOST_TRACES:
        raise MasklabError(
            f"a fit on a board takes from {3 * FEWEST_TRACES} to {MOST_TRACES:,} traces, not {count:,}"
        )
    if isinstance(scope, SimulatedScope):  # it lacks the boot loaders of some targets
        platform = platform or scope.simulator.image.platform.name
        scope.program(kernel_image(platform, compiler))
    image = kernel_image(platform, compiler) if platform else lambda usual: kernel_image(usual, compiler)
    with ChipWhisperer(image, scope=scope, gain=gain) as bench:
        traces = record(bench, n=count, plan="fixed-vs-random", seed=seed, progress=progress)
    result = fit(traces, bench.image)
    return replace(result, model=replace(result.model, name=f"fitted to a {bench.image.platform.name}"))
