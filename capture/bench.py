"""What the simulator and a ChipWhisperer have in common."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..core.errors import MasklabError
from ..core.parsing import parse_hex
from ..core.traces.source import TraceSource
from ..firmware import Image
from .inputs.calls import Calls, Operation
from .inputs.schedule import Schedule
from .inputs.seeds import Randomness, Stream, choose_seed, generator
from .symbolic.coverage import Coverage

B = TypeVar("B", bound="Bench")


@dataclass(frozen=True)
class RunResult:
    """One call. `output` is None when a tag was rejected.

    `cycles` are modelled over the window by the simulator, and counted over the trigger on a board.
    Under emulation they are None, and `instructions` counts those of the window, for all parallel blocks.
    """

    output: bytes | None
    cycles: int | Any  # Any stands for None, so that code for a microcontroller need not test for it
    instructions: int | None = None


class BenchDevice(ABC):
    """The chip behind a bench, simulated or real. This is what masklab's own modules use of a bench."""

    #: A real one cannot make a trace again, and its masks should be secret.
    is_physical = False
    #: How many calls it may make, one after another, for one trace of a follow-up.
    most_calls_for_a_trace = 4096

    @abstractmethod
    def call(self, operation: Operation, calls: Calls) -> RunResult:
        """Make the first of the calls, and check its output."""

    @abstractmethod
    def coverage(self, operation: Operation) -> Coverage | None:
        """For a user's code, the paths that a test must take. Built-in code has only one."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What a trace set records of the bench, and what a resumed capture must find unchanged."""


class Bench(ABC):
    """A capture set-up that runs one firmware image: the simulator, or a scope with its target."""

    device: BenchDevice

    def __init__(self, image: Image) -> None:
        if not isinstance(image, Image):
            raise MasklabError(f"a {type(self).__name__} takes the image that firmware.build returns")
        self.image = image

    def __enter__(self: B) -> B:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def trace_source(
        self, schedule: Schedule, count: int, check_all: bool, earlier: Mapping[str, Any] | None = None
    ) -> TraceSource:
        """The traces behind `record` and `campaign`. `earlier` is the meta.json of a set to be continued."""

    def run(
        self,
        key: bytes | str,
        input: bytes | str,
        *,
        nonce: bytes | str | None = None,
        ad: bytes | str | None = None,
        decrypt: bool = False,
        window: str | None = None,
        masks_off: bool = False,
        seed: int | None = None,
    ) -> RunResult:
        """Make one call on the board, over its serial line. An AEAD's ciphertext ends in its tag."""
        layout = self.image.layout
        data = {"key": parse_hex(key, "the key", layout.key)}
        data["input"] = parse_hex(input, "the input", None if layout.tag else layout.input)
        lengths = {}
        if layout.tag:
            if nonce is None:
                raise MasklabError(f"{self.image.name} needs a nonce of {layout.nonce} bytes; give --nonce")
            if decrypt and len(data["input"]) < layout.tag:
                raise MasklabError(f"the input is too short: a ciphertext ends in its {layout.tag}-byte tag")
            data["nonce"] = parse_hex(nonce, "the nonce", layout.nonce)
            data["ad"] = parse_hex(ad or b"", "the associated data")
            lengths = {
                "ad_bytes": len(data["ad"]),
                "message_bytes": len(data["input"]) - decrypt * layout.tag,
            }
        elif nonce is not None or ad is not None:
            raise MasklabError(f"{self.image.name} is no AEAD, so it takes no nonce or associated data")
        operation = Operation(self.image.window_named(window), decrypt, masks_off, **lengths).check(
            self.image
        )
        values = {name: np.frombuffer(value, np.uint8)[None] for name, value in data.items()}
        random: Randomness = generator(choose_seed(seed), Stream.MASKS)
        if self.device.is_physical and seed is None:
            random = secrets.token_bytes
        return self.device.call(
            operation, Calls.split_into_shares(values, layout, None if masks_off else random)
        )
