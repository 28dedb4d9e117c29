"""The `TraceSource`: what capture makes and analysis reads."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..arrays import Array, Bytes
from ..errors import MasklabError
from ..leakage.effects import Effect
from ..leakage.model import LeakageModel

#: Called with the work done and the work in all, in traces.
Progress: TypeAlias = Callable[[int, int], None]

#: The arrays that may accompany the traces, as fields of a `Batch` and files of a trace set.
COLUMNS = ("lengths", "inputs", "outputs", "keys", "groups", "nonces", "ad")
BATCH_BYTES = 16 << 20
CONTROL_TRACES = 1024
#: A test of two classes keeps sums for each class in each half of the traces.
CELLS = 4


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive traces of a source, with their data. Any array but `traces` may be None.

    Attributes:
        start: The index of the first trace in its source.
        traces: The samples, [trace, sample].
        lengths: Each trigger's length in samples, [trace]. What follows it is padding.
        inputs: The bytes that went in, [trace, byte]. Like all data here, they are not split into shares.
        outputs: The bytes that came out, [trace, byte].
        keys: The keys, [trace, byte].
        groups: The class of each trace: 0 for fixed and 1 for random.
        nonces: An AEAD's nonces, [trace, byte].
        ad: An AEAD's associated data, [trace, byte].
        arguments: A described function's arguments and results by name, in their own types, [trace, element].
    """

    start: int
    traces: Array
    lengths: Array | None = None
    inputs: Bytes | None = None
    outputs: Bytes | None = None
    keys: Bytes | None = None
    groups: Bytes | None = None
    nonces: Bytes | None = None
    ad: Bytes | None = None
    arguments: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, start: int, traces: Array, columns: Mapping[str, Array]) -> Batch:
        """A batch with those accompanying arrays. Any that has no standard name is an argument."""
        standard = {name: array for name, array in columns.items() if name in COLUMNS}
        arguments = {name: array for name, array in columns.items() if name not in COLUMNS}
        return cls(start, traces, **standard, arguments=arguments)

    def __len__(self) -> int:
        return len(self.traces)

    def select(self, rows: slice | Array) -> Batch:
        """The traces that a slice, a mask or an array of indexes picks. `start` stays as it is."""
        return Batch.of(self.start, self.traces[rows], {name: a[rows] for name, a in self.columns().items()})

    def columns(self) -> dict[str, Array]:
        """The accompanying arrays that are present, by name."""
        standard = {name: array for name in COLUMNS if (array := getattr(self, name)) is not None}
        return {**standard, **self.arguments}


@dataclass(frozen=True, eq=False, kw_only=True)
class TalliedBatch(Batch):
    """A batch whose `traces` are blank. `tallies` has their sums and sums of squares, [column, cell, 2]."""

    tallies: Array

    def select(self, rows: slice | Array) -> Batch:
        """It can give only all of its traces, or none."""
        chosen = super().select(rows)
        assert len(chosen) in (0, len(self))
        return self if len(chosen) else chosen


class Tallying(NamedTuple):
    """How a first-order test wants its traces summed.

    Attributes:
        cells_of: Gives each trace's cell as a uint8, from the traces' indexes and classes.
        stops: No batch may reach across any of these indexes.
    """

    cells_of: Callable[[range, Array], Array]
    stops: Sequence[int]


@dataclass(frozen=True)
class CodeLocation:
    """An instruction of the firmware and, if the ELF says so, its source line.

    If that line is in a macro or an inlined function, `call_sites` has the file and line of each use that
    put it here, innermost first. `function` is the routine that holds it, and `source` is the line's text.
    """

    address: int
    text: str
    file: str | None = None
    line: int | None = None
    call_sites: tuple[tuple[str, int], ...] = ()
    function: str | None = None
    source: str | None = None

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file else f"{self.address:#010x}"


@dataclass(frozen=True)
class Origin:
    """Where a sample comes from.

    `round` counts from 1 within each call of the block cipher. `previous` gives, for each effect that
    is a transition, the instruction that left the old value.

    Where that is an estimate, as for a measured sample, `uncertainty` is the cycles by which it may be out.
    `likely` then has the effects that the model expects to show there, the strongest first, or is None if
    no model was asked. With `rings`, a leak also shows in the cycles after its own, as on a chip.
    """

    instruction: CodeLocation
    round: int | None = None
    previous: Mapping[Effect, CodeLocation] = field(default_factory=dict)
    uncertainty: int | None = None
    likely: tuple[Effect, ...] | None = None
    rings: bool = False


class TraceSource(ABC):
    """Traces with their data, read a batch at a time. `len` gives their number.

    A source pickles, and reading the same traces again gives the same values. A subclass sets `samples`
    and `meta`, and defines `__len__` and `_batches`.
    """

    #: Samples per trace, padding included.
    samples: int
    #: How the traces were made, in the form of a trace set's meta.json.
    meta: Mapping[str, Any]
    #: Ranges of traces are cheapest to read when they start at a multiple of this.
    stride: int = 1
    #: When set, each sample is this many adjacent columns: one for each effect, without noise.
    effects: tuple[Effect, ...] = ()
    #: For a simulation, the fitted chip by which its leaks are rated.
    chip: LeakageModel | None = None

    @property
    def only_once(self) -> bool:
        """Whether the traces come in one stride, and so perhaps only once, as those from a board do."""
        return self.stride >= len(self) > 1

    @property
    def seek_rows(self) -> int:
        """About how many traces it takes to read any one."""
        return self.stride

    @property
    def is_simulation(self) -> bool:
        """Whether the traces are simulated as they are read."""
        return False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        """The batches of a range that has been checked, and is not empty."""

    def batches(self, start: int = 0, stop: int | None = None) -> Iterator[Batch]:
        """Read a range of traces piece by piece.

        Args:
            start: The index of the first trace.
            stop: The index after the last. By default it is the end.

        Returns:
            Batches in order, each modest in memory.

        Raises:
            MasklabError: If the range lies outside the source.
        """
        stop = len(self) if stop is None else stop
        if not 0 <= start <= stop <= len(self):
            raise MasklabError(f"rows {start} to {stop} lie outside the {len(self):,} traces")
        return self._batches(start, stop) if start < stop else iter(())

    def read(self, start: int = 0, stop: int | None = None) -> Batch:
        """Read a range of traces into memory.

        Args:
            start: The index of the first trace.
            stop: The index after the last. By default it is the end.

        Returns:
            One batch with all of them.

        Raises:
            MasklabError: If the range is empty, or lies outside the source.
        """
        parts = list(self.batches(start, stop))
        if not parts:
            raise MasklabError("there are no traces in that range of rows")
        columns = {name: np.concatenate([p.columns()[name] for p in parts]) for name in parts[0].columns()}
        return Batch.of(start, np.concatenate([part.traces for part in parts]), columns)

    def explain(self, sample: int) -> Origin | None:
        """The instruction behind a sample, where that is known."""
        return None

    def round_starts(self) -> list[tuple[int, int]]:
        """The first sample and the number of each round, where that is known."""
        return []

    def divergences(self) -> list[CodeLocation]:
        """Branches and divisions seen to take a time that depends on the data."""
        return []

    def by_effect(self) -> TraceSource | None:
        """The same traces with each effect alone, if the source is a simulation."""
        return None

    def samples_showing(self, cycle: int, effect: Effect) -> Sequence[int]:
        """The samples in which an effect of one cycle of `by_effect` shows. Some may lie outside a trace."""
        return [cycle + effect.lag]

    def exposed_words(self, samples: Sequence[int]) -> TraceSource | None:
        """With `effects`: the same traces, but of the words whose bits each effect counts in `samples`."""
        return None

    def _tallied(self, tallying: Tallying) -> TraceSource:
        """The same traces, of which any batch may be a `TalliedBatch` if that is quicker."""
        return self

    def without_public_values(self) -> TraceSource:
        """The same traces, less what the code makes public on purpose, as far as the source can tell."""
        return self

    def control(self) -> TraceSource | None:
        """Traces that must leak if the plan varies anything in the window, if the source can make them."""
        return None

    def follow_ups(self) -> Iterator[TraceSource]:
        """Short captures of two classes that show what these traces can miss, if the source can make them.

        They try other fixed values, other paths through the code, and what one call leaves for the next.
        """
        return iter(())

    def gaps(self) -> list[str]:
        """What the code can do that neither these traces nor their follow-ups show, each as a clause."""
        listed = self.meta.get("gaps")
        return [str(gap) for gap in listed] if isinstance(listed, list) else []

    def gaps_when_stored(self) -> list[str]:
        """The same for a trace set of these traces, which has no follow-ups."""
        return self.gaps()


class View(TraceSource):
    """Another source, changed as it is read. By default its traces and samples keep their meaning."""

    #: Whether its batches are exactly the other source's.
    keeps_batches = False

    def __init__(self, source: TraceSource) -> None:
        self._source, self.samples, self.meta = source, source.samples, source.meta
        self.stride, self.effects = source.stride, source.effects
        self.chip = source.chip

    @property
    def seek_rows(self) -> int:
        return self._source.seek_rows

    @property
    def is_simulation(self) -> bool:
        return self._source.is_simulation

    def __len__(self) -> int:
        return len(self._source)

    def explain(self, sample: int) -> Origin | None:
        return self._source.explain(sample)

    def round_starts(self) -> list[tuple[int, int]]:
        return self._source.round_starts()

    def divergences(self) -> list[CodeLocation]:
        return self._source.divergences()

    def follow_ups(self) -> Iterator[TraceSource]:
        return self._source.follow_ups()

    def gaps(self) -> list[str]:
        return self._source.gaps()

    def gaps_when_stored(self) -> list[str]:
        return self._source.gaps_when_stored()


class FirstRows(View):
    """The first `count` traces of another source, or the first that follow `skipped` others."""

    def __init__(self, source: TraceSource, count: int, skipped: int = 0) -> None:
        if skipped + count > len(source):
            raise MasklabError(
                f"{skipped + count:,} traces were asked for, but there are only {len(source):,}"
            )
        super().__init__(source)
        self._count, self._skipped = count, skipped

    def __len__(self) -> int:
        return self._count

    def _batches(self, start: int, stop: int) -> Iterator[Batch]:
        for batch in self._source.batches(self._skipped + start, self._skipped + stop):
            yield replace(batch, start=batch.start - self._skipped)


def describe_tally(meta: Mapping[str, Any]) -> list[str]:
    """Sentences on the retries and the clipping of a capture from a board, if there were any."""
    tally, sentences = meta.get("tally"), []
    for name, title in (
        ("retries", "Captures tried again"),
        ("causes", "Their causes"),
        ("clipped", "Clipped traces"),
    ):
        counts = tally.get(name) if isinstance(tally, dict) else None
        if isinstance(counts, dict) and any(counts.values()):
            if name != "causes" and meta.get("plan") == "random":
                counts = {"in all": counts.get("random")}
            sentences.append(f"{title}: {', '.join(f'{count} {kind}' for kind, count in counts.items())}.")
    return sentences


def require_finite(traces: Array, first_row: int, what: str = "the traces") -> None:
    """Refuse NaN and infinity, which would pass any threshold test as clean."""
    if traces.dtype.kind == "f" and not np.isfinite(traces).all():
        row, sample = np.argwhere(~np.isfinite(traces))[0]
        value = "NaN" if np.isnan(traces[row, sample]) else "infinite"
        raise MasklabError(
            f"sample {sample} of trace {first_row + row} in {what} is {value}; drop or repair it"
        )
