"""`fit`: from traces and their firmware to a leakage model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core.activity import activity
from ...core.arrays import Array
from ...core.errors import MasklabError
from ...core.formats.model_file import MAX_SAMPLES_PER_CYCLE, chip_model, rounded
from ...core.isa.registry import PROCESSORS
from ...core.leakage.model import MAX_NOISE, MODELS, LeakageModel
from ...core.parsing import whole_number
from ...core.traces.metadata import resampling
from ...core.traces.source import Batch, TraceSource, require_finite
from ...firmware import Image
from ..twin.alignment import without_jitter
from ..twin.calls import Twin, operation_of, require_same_firmware, unrelated, values_of
from ..twin.columns import Columns
from ..twin.scale import code_size, stated_rate
from . import noise, regression
from .fitter import Attempt, Fitter
from .result import FitResult

#: A fit needs so many traces with different inputs. It uses no more traces and cycles than the other figures.
FEWEST_TRACES, MOST_TRACES, MOST_CYCLES = 40, 5000, 2000
#: Tried in this order if the traces do not say. The first is a ChipWhisperer's.
_USUAL_RATES = (4, 1, 2, 8)
_HELD_OUT, _PARTS = 0.25, 6
_JITTER_CYCLES = 4
#: Data that are handled show in the samples from so many cycles before to so many after.
_BEFORE, _AFTER = 2, 4
#: A chip's first cycle begins within so many cycles of the trigger. More must be an offset of the scope's.
_MOST_DELAY = 8


def _guesses(image: Image) -> list[LeakageModel]:
    """Where fits start: from the processor's nominal timing, and from a chip like this one."""
    processor = image.platform.processor
    nominal = replace(MODELS["pipeline"].on(processor), timing=PROCESSORS[image.platform.cpu].timing)
    similar = chip_model(image.platform.nearest_chip)
    return [similar, nominal] if similar.core == processor.core else [nominal]


def _find(
    twin: Twin, source: TraceSource, traces: Array, rates: Sequence[int]
) -> tuple[Fitter, Attempt, Array]:
    """The best start, with the traces as they are used, [sample, trace]."""
    fitted = len(traces) - int(_HELD_OUT * len(traces))
    for anywhere in (False, True):
        for rate in rates[:1] if anywhere else rates:
            steady = without_jitter(traces[:, : MOST_CYCLES * rate], _JITTER_CYCLES * rate).T
            attempts = []
            for guess in _guesses(twin.image):
                first = twin.first_sample(
                    source.meta, rate, guess.timing or twin.image.platform.processor.timing
                )
                fitter = Fitter(twin, steady[:, :fitted], first or 0)
                if attempt := fitter.find(guess, rate, anywhere):
                    attempts.append((fitter, attempt, steady))
            if attempts:
                return max(attempts, key=lambda found: found[1].explained)
    raise unrelated(twin.image)


def _explained(measured: Array, predicted: Array) -> float:
    measured = measured - measured.mean(axis=1, keepdims=True)
    return 1 - float(np.square(measured - predicted).sum(dtype=float) / np.square(measured).sum(dtype=float))


def _noise(
    attempt: Attempt, columns: Columns, traces: Array, left: Array, repeats: Array | None
) -> Array | None:
    """The variance of each sample's noise, if the traces show it. The model leaves the variance `left`."""
    if repeats is not None:
        return repeats[: len(traces)]
    rate = attempt.alignment.rate
    busy = np.unique(attempt.starts[columns.cycles])[:, None] + np.arange(-_BEFORE * rate, _AFTER * rate)
    is_quiet = ~np.isin(np.arange(len(traces)), busy)
    quiet = noise.from_quiet_samples(left, traces.mean(axis=1), is_quiet, rate)
    return left if quiet is not None and left.mean() < quiet.mean() else quiet


def _stalls(attempt: Attempt, first_sample: int) -> tuple[int, dict[int, int]]:
    """The delay after the trigger, and the cycles that the timing leaves unexplained."""
    rate, starts = attempt.alignment.rate, attempt.starts
    extra = np.diff(starts) // rate - 1
    stalls = {int(cycle) + 1: int(extra[cycle]) for cycle in np.flatnonzero(extra)}
    delay = int(starts[0]) + first_sample
    if abs(delay) > _MOST_DELAY * rate:
        stalls[0], delay = divmod(delay, rate)
    return delay, dict(sorted(stalls.items()))


def _distinct(batch: Batch, inputs: Array) -> Array:
    """The traces to fit to. Repeated inputs add nothing, and would be both fitted and held out."""
    rows = np.sort(np.unique(inputs, axis=0, return_index=True)[1])
    if len(rows) < FEWEST_TRACES:
        raise MasklabError(
            f"a fit needs at least {FEWEST_TRACES} traces with different inputs, and there are {len(rows):,}"
        )
    if batch.lengths is not None and not batch.lengths.min():
        raise MasklabError("some of the traces are empty")
    return rows


def fit(
    traces: TraceSource,
    firmware: Image,
    *,
    key: bytes | str | None = None,
    samples_per_cycle: int | None = None,
) -> FitResult:
    """Fit a leakage model to traces, by running their firmware on their inputs.

    It aligns the two by their data, and fits the stalls, each effect's weight and lags, the supply's filter,
    the noise and the operand rules. One set of weights serves all addresses. A quarter of the traces is held
    out to score the result. It uses up to 5,000 traces, and the first 2,000 cycles of each.

    Args:
        traces: The traces with their inputs. The scope must have sampled in step with the chip's clock.
        firmware: The very firmware that the chip ran, from `firmware.build`. Any masks must have been off.
        key: The key, if the traces lack it.
        samples_per_cycle: By default what the traces say, or else the first of 4, 1, 2 and 8 that fits.

    Returns:
        The model and its scores.

    Raises:
        MasklabError: If the traces are too few, lack their inputs or key, are of masked code, or do not
            follow the firmware's data.

    >>> from masklab import capture, firmware
    >>> image = firmware.build("gift64", variant="table")
    >>> traces = capture.record(capture.Simulator(image, noise=8), n=200, window="rounds:1-2", seed=1)
    >>> result = fit(traces, image)
    >>> result.r2 > 0.8 and result.control < 0
    True
    """
    if not isinstance(traces, TraceSource) or not isinstance(firmware, Image):
        raise MasklabError("fit takes traces, and then the image that firmware.build returns")
    rates: Sequence[int] = [stated] if (stated := stated_rate(traces.meta)) else _USUAL_RATES
    if samples_per_cycle is not None:
        rates = [whole_number(samples_per_cycle, "`samples_per_cycle=`", 1, MAX_SAMPLES_PER_CYCLE)]
    require_same_firmware(traces.meta, firmware)
    twin = Twin(firmware, operation_of(firmware, traces.meta))
    if not twin.knows_the_data:
        raise MasklabError(
            f"the masks of these traces of {firmware.title} are unknown; capture them with `masks_off=True`"
        )
    batch = _first_samples(traces, MOST_CYCLES * max(rates))
    values = values_of(batch, firmware, twin.operation, key)
    inputs = np.hstack(list(values.values()))
    rows = _distinct(batch, inputs)
    scale = code_size(traces.meta, batch.traces)
    codes = (batch.traces / scale).astype(np.float32)
    with activity(f"Running {firmware.title} on the traces' inputs"):
        twin.call(values, batch.outputs)  # all of them, since each finds what the last one left in memory
        twin.pulses = [twin.pulses[row] for row in rows]
    with activity("Aligning the traces with the code"):
        fitter, attempt, steady = _find(twin, traces, codes[rows], rates)
    attempt, are_rules_settled = fitter.choose_rules(attempt)
    attempt, added = fitter.add_meetings(attempt)
    attempt, parts = fitter.finish(attempt, _PARTS)

    rate, names, settings = attempt.alignment.rate, attempt.columns.names, attempt.settings
    columns = Columns.of(twin.counts(settings, len(attempt.starts)), settings.effects)
    held_out = slice(attempt.columns.counts.shape[1], None)
    predicted = columns.select(calls=held_out).predicted(attempt.response, attempt.starts, len(steady))
    if (r2 := _explained(steady[:, held_out], predicted)) <= 0:
        raise unrelated(firmware)
    residual = steady - columns.predicted(attempt.response, attempt.starts, len(steady))
    residual -= residual.mean(axis=1, keepdims=True)
    repeats = noise.from_repeats(without_jitter(codes[:, : len(steady)], _JITTER_CYCLES * rate).T, inputs)
    left = residual.var(axis=1)
    variances = _noise(attempt, columns, steady, left, repeats)
    quietest = noise.in_quietest_cycles(left if variances is None else variances, steady.mean(axis=1), rate)
    unexplained = float(np.square(residual).mean(dtype=float))

    first = twin.first_sample(traces.meta, rate, settings.timing)
    delay, stalls = _stalls(attempt, resampling(traces.meta)[0] if first is None else first)
    bounds = {
        names[at]: bound for at, bound in sorted(regression.bounds(attempt.solution, attempt.moments).items())
    }
    response = replace(
        attempt.response,
        delay=delay,
        noise_carry=float(
            np.clip((residual[1:] * residual[:-1]).mean(dtype=float) / (unexplained or 1), -0.99, 0.99)
        ),
        scale=scale,
        bounds=bounds,
        firmware=firmware.sha256,
        stalls=stalls,
    )
    model = LeakageModel(
        name=f"fitted to {firmware.title}",
        effects=settings.effects,
        rules=settings.rules,
        noise=min(float(np.sqrt(quietest)), MAX_NOISE),
        timing=settings.timing,
        response=response,
        core=firmware.platform.processor.core,
    )
    return FitResult(
        model=model,
        r2=r2,
        ceiling=None if variances is None else 1 - float(variances.mean() / steady.var(axis=1).mean()),
        control=_explained(steady[:, held_out], np.roll(predicted, 1, axis=1)),
        traces=len(rows),
        weights=model.weights,
        intervals={names[at]: ends for at, ends in regression.intervals(attempt.solution, parts).items()},
        bounds=response.bounds,
        missing=tuple(
            {"effect": effect.name, "description": effect.title, "r2": rounded(gain)}
            for effect, gain in added.items()
        ),
        are_rules_settled=are_rules_settled,
    )


def _first_samples(source: TraceSource, samples: int) -> Batch:
    """The first traces, cut to the samples that all of them have."""
    parts = [
        replace(part, traces=part.traces[:, :samples].copy())
        for part in source.batches(0, min(len(source), MOST_TRACES))
    ]
    if not parts:
        raise MasklabError("there are no traces to fit to")
    columns = {name: np.concatenate([part.columns()[name] for part in parts]) for name in parts[0].columns()}
    traces = np.concatenate([part.traces for part in parts])
    require_finite(traces, 0)
    return Batch.of(
        0, traces[:, : int(columns["lengths"].min())] if "lengths" in columns else traces, columns
    )
