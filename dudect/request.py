"""What a user asks of a check, and the operations and classes of inputs that follow from it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..capture.inputs.calls import Operation
from ..capture.inputs.function_plan import FunctionPlan
from ..capture.inputs.plan_base import constant
from ..capture.inputs.plans import DEVICE_KEY
from ..capture.inputs.seeds import Stream, generator
from ..capture.recording import DEFAULT_AEAD_BYTES
from ..core.arguments import Input
from ..core.arrays import Bytes
from ..core.baseline import Baseline
from ..core.ciphers import Aead
from ..core.errors import MasklabError
from ..core.parsing import choose, parse_hex
from ..firmware import Image
from ..firmware.window import Window

INPUT_PLAN, KEY_PLAN, TAG_PLAN = PLANS = ("fixed-vs-random", "fixed-vs-random-key", "wrong-tag")
#: The buffers that may hold secrets. Each has a bit in what the tracker of AArch64 reports.
SOURCES = ("key", "input", "nonce", "ad", "random")
#: Associated data and message: empty, whole, and several blocks with a short last one.
_AEAD_LENGTHS = ((16, 16), (0, 0), (33, 47))


def name_of(image: Image, operation: Operation) -> str:
    """An operation in words, such as "key schedule and encrypt"."""
    if image.variant is None:
        return "the call"
    verb = "decrypt" if operation.decrypt else "encrypt"
    if image.layout.tag:
        verb += f" {operation.message_bytes} bytes with {operation.ad_bytes} associated"
    if operation.window.span == "key-schedule":
        return "key schedule"
    if operation.window.span == "all":
        return f"key schedule and {verb}"
    return verb


@dataclass(frozen=True)
class Classes:
    """Two kinds of input. For each buffer, the bits that are set and the bits that are random, by class."""

    plan: str
    names: tuple[str, str]
    operation: Operation
    set_bits: dict[str, Bytes]
    random_bits: dict[str, Bytes]
    #: The secrets of a described function, which class 1 draws from their own distributions.
    drawn: Mapping[str, Input] = field(default_factory=dict)


@dataclass(frozen=True)
class Request:
    """The firmware to check, and the arguments of `check` that choose its operations and inputs."""

    image: Image
    plan: str | None = None
    key: bytes | str | None = None
    fixed: bytes | str | None = None
    window: str | None = None
    decrypt: bool = False
    ad_bytes: int | None = None
    message_bytes: int | None = None
    arguments: Mapping[str, Any] | None = None
    baseline: Baseline = field(default_factory=Baseline, compare=False)

    def __post_init__(self) -> None:
        if self.image.function:
            self._check_description()
        elif self.arguments:
            raise MasklabError(f"`arguments=` is for a described function, and {self.image.title} is none")
        elif not (self.image.layout.key or self.image.layout.input):
            raise MasklabError("the key and the input are 0 bytes long, so there is nothing to check")
        if not self.image.layout.tag and (self.ad_bytes, self.message_bytes) != (None, None):
            raise MasklabError(
                f"{self.image.name} is no AEAD, so `ad_bytes=` and `message_bytes=` do not apply"
            )
        if problem := self.plan and self._obstacle(self.chosen_plan or ""):
            raise MasklabError(f"the plan {self.chosen_plan} does not apply: {problem}")

    def _check_description(self) -> None:
        for name in ("plan", "key", "fixed"):
            if getattr(self, name) is not None:
                raise MasklabError(
                    f"`{name}=` does not apply: every secret of {self.image.title} is checked, "
                    "and `arguments=` gives values"
                )
        if not self.image.layout.signature.secrets:
            raise MasklabError("the function has no Secret argument, so there is nothing to check")

    @cached_property
    def given(self) -> dict[str, Bytes]:
        """The parsed `arguments`. A public one is held, and a secret one is among those that are tried."""
        return self.image.layout.signature.parse(self.arguments or {})

    @property
    def chosen_plan(self) -> str | None:
        return None if self.plan is None else choose(self.plan, PLANS, "plan for a timing check")

    def _obstacle(self, plan: str) -> str | None:
        """Why a plan does not apply, or None if it does."""
        image = self.image
        if plan == KEY_PLAN:
            return None if image.layout.key else "there is no key"
        if not (image.layout.input or image.function):
            return "the input is 0 bytes long"
        if self.window is not None and image.window_named(self.window).span == "key-schedule":
            return "the key schedule sees no input"
        if plan == TAG_PLAN and image.cipher and not image.layout.tag:
            return f"{image.cipher} has no tag"
        if plan == TAG_PLAN and not image.cipher and self.fixed is None and not image.layout.key:
            return "with no key, the right tag is not known; give it with `fixed=`"
        return None

    def _operation(self, decrypt: bool, whole: bool, lengths: tuple[int, int] | None = None) -> Operation:
        """Unless the window is given, a `whole` operation includes a built-in cipher's key schedule."""
        image = self.image
        default = Window("all") if whole and image.variant else image.window
        window = default if self.window is None else image.window_named(self.window)
        if image.layout.tag and lengths is None:
            ad, message = (
                DEFAULT_AEAD_BYTES if n is None else n for n in (self.ad_bytes, self.message_bytes)
            )
            lengths = ad, message
        return Operation(window, decrypt, False, *lengths or ()).check(image)

    def operations(self) -> list[Operation]:
        """All that the simulator checks: both directions, and an AEAD at several lengths."""
        open_ended = self.image.layout.tag and (self.ad_bytes, self.message_bytes) == (None, None)
        if self.decrypt or (self.chosen_plan == TAG_PLAN and self.image.layout.tag):
            directions = [True]
        elif self.image.variant:
            directions = [False, True]
        else:  # the user's code has only one entry
            directions = [False]
        operations = [
            self._operation(decrypt, whole=True, lengths=lengths)
            for decrypt in directions
            for lengths in (_AEAD_LENGTHS if open_ended else [None])
        ]
        return operations[:1] if operations[0].window.span == "key-schedule" else operations

    def varied(self, operation: Operation) -> list[str]:
        """The buffers that vary in an exact check. A plan leaves only the key, or only the rest."""
        names = list(operation.widths(self.image.layout))
        if described := self.image.layout.described:
            return [name for name in names if name in described.secrets or name not in self.given]
        if self.chosen_plan == KEY_PLAN:
            return names[:1]  # the key comes first
        if self.chosen_plan == INPUT_PLAN:
            return names[1:]
        return names

    def unvaried(self, operation: Operation) -> dict[str, bytes]:
        """The values of the buffers that are not `varied`."""
        if described := self.image.layout.described:
            return {name: value.tobytes() for name, value in self.given.items() if name in described.publics}
        values = self.constants(operation, self.chosen_plan or INPUT_PLAN)
        return {name: value for name, value in values.items() if name not in self.varied(operation)}

    def constants(self, operation: Operation, plan: str, first: bool = True) -> dict[str, bytes]:
        """The fixed class's values. `fixed` belongs to the `first` plan of a check."""
        sizes = operation.widths(self.image.layout)
        values = {name: bytes(size) for name, size in sizes.items()}
        if self.key is not None:
            values["key"] = parse_hex(self.key, "the key", sizes["key"])
        elif plan != KEY_PLAN:
            values["key"] = constant(DEVICE_KEY, "key", sizes["key"])
        if self.fixed is not None and first:
            if plan == KEY_PLAN:
                name = "key"
            elif self.image.layout.tag:
                name = "nonce"
            else:
                name = "input"
            values[name] = parse_hex(self.fixed, "the fixed value", sizes[name])
        return values

    def classes(self) -> Iterator[Classes]:
        """What the host or a board times: the plan that was asked for, or each that applies."""
        if self.image.function:
            yield self._described_classes()
            return
        plans = [self.chosen_plan] if self.chosen_plan else [p for p in PLANS if not self._obstacle(p)]
        for plan in plans:
            decrypt = self.decrypt or (plan == TAG_PLAN and bool(self.image.layout.tag))
            operation = self._operation(decrypt, whole=plan == KEY_PLAN)
            values = self.constants(operation, plan, plan == plans[0])
            tag = self._right_tag(values, operation, plan == plans[0]) if plan == TAG_PLAN else range(0)
            set_bits = {name: np.array([list(value)] * 2, np.uint8) for name, value in values.items()}
            random_bits = {name: np.zeros_like(rows) for name, rows in set_bits.items()}
            if plan == TAG_PLAN:
                for group, first in enumerate((tag[-1], tag[0])):  # its top bit is wrong, and the rest random
                    set_bits["input"][group, first] ^= 0x80
                    random_bits["input"][group, first : tag.stop] = 0x7F, *[0xFF] * (tag[-1] - first)
                names = "last byte wrong", "first byte wrong"
            else:
                for name in values:
                    is_random = name == "key" if plan == KEY_PLAN else name != "key"
                    if is_random:
                        random_bits[name][1] = 0xFF
                what = "key" if plan == KEY_PLAN else "input"
                names = f"fixed {what}", f"random {what}"
            yield Classes(plan, names, operation, set_bits, random_bits)

    def _described_classes(self) -> Classes:
        """The least secrets, or the given ones, against random ones, under the same public values."""
        signature = self.image.layout.signature
        plan = FunctionPlan(INPUT_PLAN, signature, seed=0, given=self.given, choice=1)
        values = plan.usual_values(generator(0, Stream.DATA), 2)
        zeros = {name: np.zeros_like(rows) for name, rows in values.items()}
        secrets = {name: signature.inputs[name] for name in signature.secrets}
        operation = self._operation(self.decrypt, whole=False)
        return Classes(INPUT_PLAN, ("fixed secrets", "random secrets"), operation, values, zeros, secrets)

    def _right_tag(self, values: dict[str, bytes], operation: Operation, first: bool) -> range:
        """Make the input a right one, and return where its tag lies. A user's is `fixed`, or else the key."""
        cipher = self.image.reference
        size = len(values["input"])
        if isinstance(cipher, Aead):
            message = bytes(operation.message_bytes)
            values["input"] = cipher.encrypt(values["key"], values["nonce"], values["ad"], message).tobytes()
            return range(len(message), size)
        if self.fixed is not None and (first or not values["key"]):
            values["input"] = parse_hex(self.fixed, "the right tag", size)
            return range(size)
        values["input"] = values["key"][:size].ljust(size, b"\0")
        return range(min(len(values["key"]), size))
