"""`Bench` and `BenchDevice`: what the simulator and a ChipWhisperer have in common."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..core.arguments import Signature
from ..core.arrays import Array, Bytes
from ..core.errors import MasklabError
from ..core.parsing import parse_hex
from ..core.shares import elements
from ..core.traces.source import TraceSource
from ..firmware import Image
from .inputs.calls import Calls, Operation
from .inputs.schedule import Schedule
from .inputs.seeds import Randomness, Stream, choose_seed, generator, random_bytes
from .symbolic.coverage import Coverage

B = TypeVar("B", bound="Bench")


@dataclass(frozen=True)
class RunResult:
    """The result of one call of the firmware.

    Attributes:
        output: The output, with its shares joined, or None if an AEAD rejected the tag.
        cycles: The simulator's modelled cycles in the window, or on a board the cycles for which the trigger
            was high. It is None on `aarch64`, which has no cycle model.
        instructions: On `aarch64`, the instructions in the window, for all parallel blocks. Otherwise None.
        random_words: How many words it drew from a generator. Only the simulator counts them.
        arguments: From `Bench.call`, the elements of each secret and public argument, by its name.
        results: The same for each result, with its shares joined.
    """

    output: bytes | None
    cycles: int | Any  # Any stands for None, so that code for a microcontroller need not test for it
    instructions: int | None = None
    random_words: int | None = None
    arguments: Mapping[str, Array] = field(default_factory=dict, compare=False)
    results: Mapping[str, Array] = field(default_factory=dict, compare=False)


def _first_row(signature: Signature, values: Mapping[str, Bytes]) -> dict[str, Array]:
    return {name: elements(value, signature[name].dtype)[0] for name, value in values.items()}


class BenchDevice(ABC):
    """The chip behind a bench, simulated or real. This is what masklab's own modules use of a bench."""

    #: Whether it is a real chip, which cannot make a trace again, and whose masks should be secret.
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
        """What a trace set records under `bench`, and what a resumed capture must find unchanged."""


class Bench(ABC):
    """A capture set-up that runs one firmware image: the simulator, or a scope with its target.

    Attributes:
        image: The firmware that it runs.
        device: The chip behind it, for masklab's own modules.
    """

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
    def close(self) -> None:
        """Release any hardware. Leaving a `with` block does this."""

    @abstractmethod
    def trace_source(
        self, schedule: Schedule, count: int, check_all: bool, earlier: Mapping[str, Any] | None = None
    ) -> TraceSource:
        """The traces behind `record` and `campaign`, which are the functions to call.

        Args:
            schedule: What each trace gets as its key, input and masks.
            count: The number of traces.
            check_all: Whether the simulator checks every output against the reference cipher, or only those
                of the first batch. A board always checks all.
            earlier: The meta.json of a stored set that these traces continue.
        """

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
        """Make one call of the firmware, over its serial line. Bytes may be given as hex.

        Args:
            key: The key.
            input: The block or the message. An AEAD's ciphertext ends in its tag.
            nonce: An AEAD's nonce.
            ad: An AEAD's associated data, by default none.
            decrypt: Whether to decrypt.
            window: The part of the work whose cycles are counted, as for `record`.
            masks_off: Whether to make every mask and random word zero.
            seed: The seed of the masks. By default they are fresh.

        Returns:
            The output and the cycles.

        Raises:
            MasklabError: If an argument does not suit the firmware, the code crashes, or its output differs
                from that of the reference cipher.
        """
        layout = self.image.layout
        if layout.described:
            raise MasklabError(f"{self.image.title} has arguments of its own; give them to `Bench.call`")
        data = {"key": parse_hex(key, "the key", layout.key)}
        data["input"] = parse_hex(input, "the input", None if layout.tag else layout.input)
        lengths = {}
        if layout.tag:
            if nonce is None:
                raise MasklabError(f"{self.image.name} needs a nonce of {layout.nonce} bytes; give `nonce=`")
            if decrypt and len(data["input"]) < layout.tag:
                raise MasklabError(f"the input is too short: a ciphertext ends in its {layout.tag}-byte tag")
            data["nonce"] = parse_hex(nonce, "the nonce", layout.nonce)
            data["ad"] = parse_hex(ad or b"", "the associated data")
            message_bytes = len(data["input"]) - layout.tag if decrypt else len(data["input"])
            lengths = {"ad_bytes": len(data["ad"]), "message_bytes": message_bytes}
        elif nonce is not None or ad is not None:
            raise MasklabError(f"{self.image.name} is no AEAD, so it takes no nonce or associated data")
        operation = Operation(self.image.window_named(window), decrypt, masks_off, **lengths)
        operation.check(self.image)
        values = {name: np.frombuffer(value, np.uint8)[None] for name, value in data.items()}
        return self._call_once(operation, values, seed)

    def call(
        self,
        arguments: Mapping[str, Any] | None = None,
        *,
        window: str | None = None,
        masks_off: bool = False,
        seed: int | None = None,
    ) -> RunResult:
        """Make one call of a described function.

        Args:
            arguments: The plain value of secret and public arguments, by name: whole numbers, bytes, or text
                as for `--arg`. One number stands for all elements. The others are drawn at random.
            window: The part of the work whose cycles are counted, as for `record`.
            masks_off: Whether to make every mask and random word zero.
            seed: The seed of the masks and of the arguments that are drawn. By default it is fresh.

        Returns:
            The `arguments` and the `results`, the cycles and the number of random words.

        Raises:
            MasklabError: If a value does not suit its argument, the code crashes, or a result differs from
                that of the `reference`.
        """
        signature = self.image.layout.described
        if signature is None:
            raise MasklabError(f"{self.image.title} is no described function; use `Bench.run`")
        operation = Operation(self.image.window_named(window), masks_off=masks_off).check(self.image)
        draw = partial(random_bytes, generator(choose_seed(seed), Stream.DATA))
        values = {name: argument.random_values(draw, 1) for name, argument in signature.inputs.items()}
        values |= signature.parse(arguments or {})
        result = self._call_once(operation, values, seed)
        outputs = signature.result_values(np.frombuffer(result.output or b"", np.uint8)[None])
        return replace(
            result, arguments=_first_row(signature, values), results=_first_row(signature, outputs)
        )

    def _call_once(self, operation: Operation, values: dict[str, Bytes], seed: int | None) -> RunResult:
        random: Randomness = generator(choose_seed(seed), Stream.MASKS)
        if self.device.is_physical and seed is None:
            random = secrets.token_bytes
        calls = Calls.split_into_shares(values, self.image.layout, None if operation.masks_off else random)
        return self.device.call(operation, calls)
