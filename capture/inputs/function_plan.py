"""The input plans of a described function.

The classes differ in the secrets. A public argument is equal in both classes and in all their traces: if it
varied at random, a secret XOR a public value would look uniform in both. Each run has another public value.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ...core.arguments import Input, Signature
from ...core.arrays import Bytes
from ...core.errors import MasklabError
from ...core.parsing import parse_hex
from ...core.shares import Draw
from .plan_base import PAIRS, Block, InputPlan, constant, repeated
from .seeds import Stream, generator, random_bytes

FUNCTION_PLANS = ("random", "random-secrets", "fixed-vs-random")
#: After the usual follow-ups, one compares the secrets' edges. Then one has each edge of the public values.
_SECRET_EDGES, _LEAST_PUBLIC, _GREATEST_PUBLIC = range(PAIRS, PAIRS + 3)


def _constants(label: str) -> Draw:
    """Arbitrary bytes that are the same in every capture."""
    return lambda calls, width: repeated(constant(b"", label, calls * width), 1).reshape(calls, width)


class FunctionPlan(InputPlan):
    """One plan for one signature. `vary` is the only secret in which the classes differ; by default all do.

    The fixed secrets are the `choice`-th of three: arbitrary, the least and the greatest. `given` has values
    in their place, or in that of the public ones. The plan random has no classes, and only the given
    arguments are constant in it. Under random-secrets, so are all that fixed-vs-random would hold.
    """

    def __init__(
        self,
        name: str,
        signature: Signature,
        seed: int,
        *,
        vary: str | None = None,
        given: Mapping[str, Bytes] | None = None,
        fixed: bytes | None = None,
        choice: int = 0,
    ) -> None:
        super().__init__(name, seed, vary)
        self._inputs = signature.inputs
        self._given = dict(given or {})
        self._publics = [name for name in signature.publics if name not in self._given]
        self.varied = (vary,) if vary else tuple(signature.secrets)
        self.pair_count = _GREATEST_PUBLIC + 1 if self._publics else _SECRET_EDGES + 1
        self.fixed = b""
        if name == "random":
            self._held = self._given
            return
        if not self.varied:
            raise MasklabError("the function has no Secret argument, so there is nothing to test")
        self._held = {name: self._default(argument, choice) for name, argument in self._inputs.items()}
        if not self.has_classes:
            self._held = {name: value for name, value in self._held.items() if name not in self.varied}
            self._held |= self._given
            return
        self._held |= self._given | (self._split(fixed) if fixed is not None else {})
        self.fixed = b"".join(self._held[name].tobytes() for name in self.varied)

    def _default(self, argument: Input, choice: int) -> Bytes:
        draw = _constants(f"{argument.name} {choice}")
        if choice and argument.name in self.varied:
            return argument.edges(draw)[choice - 1 : choice]
        return argument.random_values(draw, 1)

    def _split(self, fixed: bytes) -> dict[str, Bytes]:
        """`fixed` holds the bytes of the varied secrets, back to back."""
        sizes = [self._inputs[name].value_bytes for name in self.varied]
        parse_hex(fixed, f"the fixed value of {', '.join(self.varied)}", sum(sizes))
        ends = np.cumsum(sizes).tolist()
        return {
            name: self._inputs[name].parse(fixed[end - size : end])
            for name, size, end in zip(self.varied, sizes, ends, strict=True)
        }

    def draw(self, block: int, count: int, warm_up: bool = False) -> Block:
        random = generator(self.seed, Stream.DATA, block, warm_up)
        values = self.usual_values(random, count)
        if not self.has_classes:
            return Block(values, None)
        groups = self._classes(block, count, warm_up)
        for name in self.varied:
            drawn = self._inputs[name].random_values(partial(random_bytes, random), count)
            values[name] = np.where(groups[:, None], drawn, values[name])
        return Block(values, groups)

    def usual_values(self, random: np.random.PCG64, count: int) -> dict[str, Bytes]:
        return {
            name: repeated(self._held[name].tobytes(), count)
            if name in self._held
            else argument.random_values(partial(random_bytes, random), count)
            for name, argument in self._inputs.items()
        }

    def pair_values(self, number: int, call: int, is_opposite: bool) -> dict[str, Bytes]:
        draw = partial(random_bytes, generator(self.seed, Stream.PAIRS, number, call))
        values = {}
        for name in self.varied:
            secret = self._inputs[name]
            values[name] = secret.edges(draw) if number == _SECRET_EDGES else secret.random_values(draw, 2)
            if is_opposite and secret.draw is None:
                values[name][1] = secret.opposite(values[name][:1])[0]
        for name in self._publics:
            public = self._inputs[name]
            if number in (_LEAST_PUBLIC, _GREATEST_PUBLIC):
                values[name] = public.edges(draw)[[number - _LEAST_PUBLIC] * 2]
            else:
                values[name] = public.random_values(draw, 1)[[0, 0]]
        return values

    def sealed(self, values: dict[str, Bytes]) -> dict[str, Bytes]:
        return {name: self._inputs[name].in_range(value) for name, value in values.items()}

    def describe(self) -> dict[str, Any]:
        held = {name: value.tobytes().hex() for name, value in self._held.items()}
        if self.has_classes:
            held = {name: value for name, value in held.items() if name not in self.varied}
        return {**super().describe(), "held": held}
