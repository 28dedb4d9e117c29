"""`locate`: stored traces whose findings name the firmware's instructions."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from ...core.errors import MasklabError
from ...core.formats.model_file import MAX_SAMPLES_PER_CYCLE, chip_model, load_model
from ...core.leakage.model import MODELS, LeakageModel
from ...core.parsing import whole_number
from ...core.traces.metadata import section_of
from ...core.traces.source import Batch, Origin, TraceSource, View
from ...firmware import Image
from .calls import Twin, operation_of, require_same_firmware, unrelated, values_of
from .locator import MAX_CYCLES, Evidence, Locator
from .scale import stated_rate

#: The twin repeats the calls of so many traces, or of fewer if they hold more than so many samples.
TWIN_TRACES, _TWIN_SAMPLES = 1000, 40_000_000
#: A ChipWhisperer's, for traces that do not say.
_USUAL_RATE = 4


def chip_behind(image: Image, meta: Mapping[str, Any]) -> LeakageModel:
    """The model that best describes what made some traces: a simulator's own, or that of the board's chip."""
    bench = section_of(meta, "bench")
    if bench.get("model") in MODELS or not image.platform.fitted_chip:
        return MODELS["pipeline"].on(image.platform.processor)
    return chip_model(image.platform.fitted_chip).on(image.platform.processor)


class Located(View):
    """Traces that `locator` explains. They begin `first_sample` samples after the trigger."""

    keeps_batches = True

    def __init__(self, source: TraceSource, locator: Locator, first_sample: int) -> None:
        super().__init__(source)
        self._locator: Locator | None = locator
        self._first_sample = first_sample

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_locator": None}

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        return self._source.batches(start, stop)

    def explain(self, sample: int) -> Origin | None:
        return self._locator.explain(self._first_sample + sample) if self._locator else None

    def round_starts(self) -> list[tuple[int, int]]:
        starts = self._locator.round_starts() if self._locator else []
        # Of those that began before the first sample, the last is still running.
        return list(
            {
                max(at - self._first_sample, 0): number
                for at, number in starts
                if at - self._first_sample < self.samples
            }.items()
        )


def locate(
    traces: TraceSource,
    firmware: Image,
    *,
    key: bytes | str | None = None,
    model: str | os.PathLike[str] | LeakageModel | None = None,
    samples_per_cycle: int | None = None,
    first_sample: int | None = None,
) -> TraceSource:
    """Tie stored traces to their firmware, so that findings name instruction, line and likely effect.

    It runs the firmware on the first traces' inputs, and aligns the two by their data. Masked code handles
    words that the traces do not record, so there it relies on the cycle model and the trigger's length. Each
    finding's `uncertainty` says by how many cycles it may be out.

    Args:
        traces: The traces with their inputs. The scope must have sampled in step with the chip's clock.
        firmware: The very firmware that the chip ran, from `firmware.build`.
        key: The key, if the traces lack it.
        model: A model of the chip, as for `Simulator`. By default it is the one for the firmware's platform.
        samples_per_cycle: By default what the traces say, or else 4.
        first_sample: The samples from the trigger to the traces' first, as a scope's offset. It is needed
            only for masked code, and only if the traces neither say it nor show that it is 0.

    Returns:
        The same traces, for `analysis.tvla` or `analysis.snr`.

    Raises:
        MasklabError: If the traces lack their inputs or key, or do not follow the firmware's data, or
            it is unknown where they begin.

    >>> from masklab import capture, firmware
    >>> image = firmware.build("gift64", variant="table")
    >>> traces = capture.record(capture.Simulator(image), n=200, window="rounds:1", seed=1)
    >>> locate(traces, image).explain(20).round
    1
    """
    if not isinstance(traces, TraceSource) or not isinstance(firmware, Image):
        raise MasklabError("locate takes traces, and then the image that firmware.build returns")
    meta = traces.meta
    rate = stated_rate(meta) or _USUAL_RATE
    if samples_per_cycle is not None:
        rate = whole_number(samples_per_cycle, "`samples_per_cycle=`", 1, MAX_SAMPLES_PER_CYCLE)
    require_same_firmware(meta, firmware)
    twin = Twin(firmware, operation_of(firmware, meta))
    chip = chip_behind(firmware, meta) if model is None else load_model(model).on(firmware.platform.processor)
    batch = traces.read(0, min(len(traces), TWIN_TRACES, max(_TWIN_SAMPLES // traces.samples, 100)))
    twin.call(values_of(batch, firmware, twin.operation, key), batch.outputs)
    stated = twin.first_sample(meta, rate, chip.timing or firmware.platform.processor.timing)
    if first_sample is not None:
        stated = whole_number(first_sample, "`first_sample=`", -MAX_CYCLES * rate, MAX_CYCLES * rate)
    first = stated or 0
    known = None
    if twin.knows_the_data:
        known = Evidence(twin, batch.traces[:, : MAX_CYCLES * rate], first, is_guess=stated is None)
    trigger = section_of(section_of(meta, "bench"), "setup").get("trigger")
    locator = Locator(twin, chip, rate, groups=batch.groups, known=known, trigger=trigger)
    if stated is None and known and not locator.alignment:
        raise unrelated(firmware)
    if stated is None and not known and not locator.begins_at_trigger(batch.traces):
        raise MasklabError(
            f"masks hide where in {firmware.title} these traces begin; give the samples from the trigger to "
            "their first as `first_sample=`"
        )
    located = Located(traces, locator, first)
    how = "by their data" if locator.alignment else "by the cycle model alone"
    if known and not locator.alignment:
        how += ", since they do not follow its data. Check the key, the firmware and the samples in a cycle"
    located.meta = {
        **meta,
        "notes": [*(meta.get("notes") or ()), f"The traces were tied to {firmware.title} {how}."],
    }
    return located
