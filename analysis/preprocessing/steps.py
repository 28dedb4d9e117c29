"""The steps that the commands' options ask for, in their order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from ...core.errors import MasklabError
from ...core.traces.source import TraceSource
from .alignment import align
from .clock import resample_to_clock
from .decimation import crop, decimate
from .elastic import align_elastically
from .filters import band_filter, remove_offset


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    """The steps to take before an analysis of `samples`."""

    samples: str | None = None
    remove_offset: bool = False
    pass_band: str | None = None
    stop_band: tuple[str, ...] = ()
    sample_rate: str | None = None
    clock: str | None = None
    align: bool = False
    align_on: str | None = None
    elastic: bool = False
    max_shift: int | None = None
    decimate: int | None = None

    def __post_init__(self) -> None:
        if self.max_shift is not None and not (self.align or self.align_on or self.elastic):
            raise MasklabError("`max_shift=` goes with `align=True` or `elastic=True`")
        if self.sample_rate is not None and not (self.pass_band or self.stop_band or self.clock):
            raise MasklabError("`sample_rate=` goes with `pass_band=`, `stop_band=` or `clock=`")

    @property
    def changes_traces(self) -> bool:
        return self != Preprocessing(samples=self.samples)

    def _moving_steps(self) -> Iterator[Callable[..., TraceSource]]:
        """Those that need a reference."""
        if self.clock is not None:
            yield partial(resample_to_clock, frequency=self.clock, sample_rate=self.sample_rate)
        if self.align or self.align_on is not None:
            yield partial(align, samples=self.align_on or self.samples, max_shift=self.max_shift)
        if self.elastic:
            yield partial(align_elastically, max_shift=self.max_shift)

    def _filtered(self, source: TraceSource) -> TraceSource:
        if self.remove_offset:
            source = remove_offset(source)
        if self.pass_band is not None:
            source = band_filter(source, self.pass_band, sample_rate=self.sample_rate)
        for band in self.stop_band:
            source = band_filter(source, band, stop=True, sample_rate=self.sample_rate)
        return source

    def apply(self, source: TraceSource, like: TraceSource | None = None) -> TraceSource:
        """The traces after these steps. With `like`, they are aligned to that source's reference."""
        source = self._filtered(source)
        like = None if like is None else self._filtered(like)
        for step in self._moving_steps():
            source = step(source, like=like)
            like = None if like is None else step(like)
        if self.decimate is not None:
            source = decimate(crop(source, self.samples or ":"), self.decimate)
        return source

    @property
    def samples_left(self) -> str | None:
        """The range that is still to be picked after `apply`. Decimation has picked it already."""
        return self.samples if self.decimate is None else None
