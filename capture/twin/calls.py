"""The calls behind stored traces, made again on the simulated board."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, Bytes
from ...core.errors import MasklabError
from ...core.isa.timing import Timing
from ...core.leakage.effects import VALUE, Effect
from ...core.leakage.model import MODELS
from ...core.parsing import parse_hex
from ...core.traces.metadata import resampling, section_of
from ...core.traces.source import Batch
from ...firmware import Image
from .._engine import LANE_STEP
from ..emulator.board import Pulse
from ..emulator.markers import CodeMarker, load_program, window_marks
from ..engine.replay_runner import ReplayRunner
from ..engine.runner import SampleOrigins
from ..engine.serial_session import SerialSession
from ..inputs.calls import Calls, Operation
from ..inputs.seeds import Stream, generator

_LANES = 128
#: The column of a trace set that holds each buffer of a cipher.
_COLUMNS = {"key": "keys", "input": "inputs", "nonce": "nonces", "ad": "ad"}
_CURES = {"key": "`key=` or `keys=`", "input": "`inputs=`"}


def operation_of(image: Image, meta: Mapping[str, Any]) -> Operation:
    """What a set's calls did, as far as its `meta` says."""
    settings = section_of(meta, "operation")
    return Operation(
        window=image.window_named(None if image.external else meta.get("window")),
        decrypt=bool(settings.get("decrypt")),
        masks_off=bool(meta.get("masks_off")),
        ad_bytes=int(settings.get("ad_bytes", 0)),
        message_bytes=int(settings.get("message_bytes", 0)),
    ).check(image)


def require_same_firmware(meta: Mapping[str, Any], image: Image) -> None:
    """Refuse an image that a set's `meta` shows not to be the one that was captured."""
    recorded = section_of(meta, "firmware")
    if recorded.get("build_hash") and image.build_hash not in (None, recorded["build_hash"]):
        raise MasklabError(
            f"these traces are of another build, of {recorded.get('name')}; a set has its own as firmware.elf"
        )


def unrelated(image: Image) -> MasklabError:
    return MasklabError(
        f"the traces do not follow the data that {image.title} handles; check the firmware, the key, the "
        "order of the inputs and `samples_per_cycle=`. Masks that the firmware draws itself must be off"
    )


def values_of(batch: Batch, image: Image, operation: Operation, key: bytes | str | None) -> dict[str, Bytes]:
    """The plain inputs of some stored traces, by the firmware's buffers."""
    columns, values = batch.columns(), {}
    for name, width in operation.widths(image.layout).items():
        column = columns.get(name if image.function else _COLUMNS[name])
        if name == "key" and key is not None and not image.function:
            given = np.frombuffer(parse_hex(key, "the key", width), np.uint8)
            if column is not None and column.shape[1] == width and (column != given).any():
                raise MasklabError("`key=` is not the key that is stored with these traces; leave it out")
            column = np.tile(given, (len(batch), 1))
        if not width:
            column = np.zeros((len(batch), 0), np.uint8)
        if column is None:
            cure = f"; give {_CURES[name]}" if name in _CURES else ""
            raise MasklabError(f"the traces lack their {name}, which running {image.title} needs{cure}")
        values[name] = np.ascontiguousarray(column).view(np.uint8)
        if values[name].shape[1] != width:
            raise MasklabError(
                f"the traces' {name} has {values[name].shape[1]} bytes, but that of {image.title} has {width}"
            )
    return values


class Settings(NamedTuple):
    """What decides the counts of a replay."""

    effects: tuple[Effect, ...]
    rules: str | None
    timing: Timing


class Twin:
    """A simulated board that makes some calls, in order. Its traces start at the trigger, as a scope's do.

    The masks are its own, since a capture does not keep them.
    """

    def __init__(self, image: Image, operation: Operation, seed: int = 0) -> None:
        image.platform.require_model()
        self.image = image
        self.operation = operation
        self._session = SerialSession(image, seed=seed)
        self._masks = None if operation.masks_off else generator(seed, Stream.MASKS)
        self._runners: dict[tuple[str | None, int], ReplayRunner] = {}
        self._is_fresh = True
        self.pulses: list[Pulse] = []

    @property
    def knows_the_data(self) -> bool:
        """Whether it computes the very words that the chip did, as far as the firmware says."""
        layout = self.image.layout
        return self.operation.masks_off or (layout.signature.most_shares == 1 and not layout.random)

    def call(self, values: Mapping[str, Bytes], expected: Bytes | None = None) -> Bytes:
        """Make these calls, in place of any earlier ones, and return their outputs."""
        calls = Calls.split_into_shares(dict(values), self.image.layout, self._masks)
        if self._is_fresh:  # the first call after a reset may do more, and is never recorded
            self._session.call(self.operation, calls[:1])
            self._is_fresh = False
        self.pulses, outputs = self._session.call(self.operation, calls)
        if expected is not None and expected.shape == outputs.shape:
            is_right = (expected == outputs).all(axis=1)
            if is_right.mean() < 0.5 and expected.any():
                row = int(is_right.argmin())
                raise MasklabError(
                    f"{self.image.title} gives {outputs[row].tobytes().hex()} where the traces have "
                    f"{expected[row].tobytes().hex()}; they are of another firmware, key or command"
                )
        return outputs

    def _loaded(self, settings: Settings, pulses: Sequence[Pulse]) -> ReplayRunner:
        lanes = LANE_STEP if len(pulses) <= LANE_STEP else _LANES
        if (settings.rules, lanes) not in self._runners:
            program = load_program(self.image, settings.rules)
            self._runners[settings.rules, lanes] = ReplayRunner(
                self.image.platform, program, pulses[0], lanes
            )
        runner = self._runners[settings.rules, lanes]
        runner.use_timing(settings.timing)
        runner.load(pulses)
        return runner

    def lengths(self, timing: Timing) -> Array:
        """The cycles that the trigger lasts, in each of the first calls."""
        pulses = self.pulses[:_LANES]
        return self._loaded(Settings((VALUE,), None, timing), pulses).run()[: len(pulses)]

    def path(self, settings: Settings, cycles: int, call: int = 0) -> SampleOrigins:
        """Where the first cycles of one call come from."""
        return self._loaded(settings, self.pulses[call : call + 1]).follow(0, settings.effects, cycles)

    def common_cycles(self, timing: Timing) -> int:
        """For how many cycles the shortest and the longest of the first calls run the same instructions."""
        lengths = self.lengths(timing)
        settings, cycles = Settings((VALUE,), None, timing), int(lengths.min())
        if cycles == lengths.max():
            return cycles
        short, long = (
            self.path(settings, cycles, int(at)).addresses for at in (lengths.argmin(), lengths.argmax())
        )
        return int(np.append(short != long, True).argmax())

    def counts(self, settings: Settings, cycles: int, calls: int | None = None) -> Iterator[Array]:
        """The bits that each effect counts in the first calls, [cycle, effect, call], in batches of calls."""
        pulses = self.pulses[:calls]
        for first in range(0, len(pulses), _LANES):
            chosen = pulses[first : first + _LANES]
            counts, _ = self._loaded(settings, chosen).record(settings.effects, cycles, by_effect=True)
            yield counts.reshape(cycles, len(settings.effects), -1)[:, :, : len(chosen)]

    def window(self, timing: Timing) -> range:
        """The cycles from the first to the last of the operation's window, within the trigger."""
        cycles = int(self.lengths(timing).max())
        if self.image.external:
            return range(cycles)
        path = self.path(Settings((VALUE,), None, timing), cycles, int(self.lengths(timing).argmax()))
        window = window_marks(self.image, self.operation)
        if window.first_round:
            inside = np.flatnonzero((path.rounds >= window.first_round) & (path.rounds <= window.last_round))
            return range(inside[0], inside[-1] + 1)

        def cycles_at(wanted: int) -> Array:
            return np.flatnonzero(
                np.isin(path.addresses, [at for at, kinds in self._marks if kinds & wanted])
            )

        first = int(np.append(cycles_at(window.opening or CodeMarker.FUNCTION), 0)[0])
        ends = cycles_at(window.closing & ~CodeMarker.RETURN if window.closing & CodeMarker.END else 0)
        ends = ends if len(ends) else cycles_at(CodeMarker.RETURN)
        return range(first, int(ends[-1]) if len(ends) and ends[-1] > first else cycles)

    @cached_property
    def _marks(self) -> list[tuple[int, int]]:
        return list(load_program(self.image, None, self.operation.window.functions).marks.items())

    def first_sample(self, meta: Mapping[str, Any], rate: int, timing: Timing) -> int | None:
        """Where a set's traces begin, in samples after the trigger, or None if its `meta` does not say."""
        bench, (cut, factor) = section_of(meta, "bench"), resampling(meta)
        if bench.get("kind") == "simulator" and "first_sample" in bench:
            recorded = int(bench["first_sample"])
        elif bench.get("kind") == "simulator":
            cycle = self.window(timing).start - int(bench.get("spare_cycles", 0))
            recorded = cycle * rate * factor + int(bench.get("delay", 0))
        elif "offset" in section_of(bench, "setup"):
            recorded = int(bench["setup"]["offset"])
        else:
            return None
        return (recorded + cut) // factor


def pipeline_of(image: Image) -> tuple[Effect, ...]:
    return MODELS["pipeline"].on(image.platform.processor).effects
