"""What the firmware is asked to do, and the data of each call."""

import hashlib
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...core.arrays import Array, Bytes
from ...core.ciphers import Aead
from ...core.errors import MasklabError
from ...firmware import Image
from ...firmware.image import BufferSizes
from ...firmware.window import Window
from .reference import find_wrong_results
from .seeds import Randomness, random_bytes

#: The firmware expands a seed of this length into the random words of one call.
SEED_BYTES = 32
_STREAM_KEY_BYTES = 8


@dataclass(frozen=True)
class Operation:
    """The settings that all calls of a capture share. The lengths are an AEAD's, without its tag."""

    window: Window
    decrypt: bool = False
    masks_off: bool = False
    ad_bytes: int = 0
    message_bytes: int = 0

    def widths(self, layout: BufferSizes) -> dict[str, int]:
        """The bytes of each buffer that a call reads."""
        if layout.described:
            return {name: argument.value_bytes for name, argument in layout.described.inputs.items()}
        if not layout.tag:
            return {"key": layout.key, "input": layout.input}
        input_bytes = self.message_bytes + (layout.tag if self.decrypt else 0)
        return {"key": layout.key, "input": input_bytes, "nonce": layout.nonce, "ad": self.ad_bytes}

    def output_bytes(self, layout: BufferSizes) -> int:
        """The bytes that a call writes, with the shares joined. Several results lie back to back."""
        if layout.described:
            return sum(result.value_bytes for result in layout.described.results)
        if not layout.tag:
            return layout.output
        return self.message_bytes + (0 if self.decrypt else layout.tag)

    def check(self, image: Image) -> "Operation":
        """Refuse what this firmware cannot do."""
        layout = image.layout
        if self.decrypt and image.variant is None:
            raise MasklabError("`decrypt=True` is for built-in ciphers; your own code has only one function")
        if self.masks_off and image.draws_own_masks:
            raise MasklabError(f"`masks_off=True` does not apply: any masks in {image.name} are its own")
        mode = image.reference
        if self.window.span == "key-schedule" and isinstance(mode, Aead) and not mode.has_key_schedule:
            raise MasklabError(
                f"{mode.name} has no key schedule of its own, since only a message uses the key; "
                'use `window="cipher"`, with `plan="fixed-vs-random-key"`'
            )
        limits = {
            "associated data": (self.ad_bytes, layout.ad),
            "message": (self.message_bytes, layout.input - layout.tag),
        }
        for name, (length, limit) in limits.items():
            if not 0 <= length <= limit:
                raise MasklabError(f"the {name} has {length:,} bytes; the firmware takes from 0 to {limit:,}")
        return self


@dataclass(frozen=True)
class Calls:
    """The data of some calls. Each array is [call, byte], under the name of the firmware's buffer.

    `values` are the plain values. `masks` has those of each shared one, as core.shares describes them.
    `seeds` feed the firmware's generator of random words, and the simulator's stream. `random` has the random
    bytes of external firmware, if they are not to come from the seeds.
    """

    values: dict[str, Bytes]
    masks: dict[str, Bytes]
    seeds: Bytes
    layout: BufferSizes
    random: Bytes | None = None

    @classmethod
    def split_into_shares(
        cls, values: dict[str, Bytes], layout: BufferSizes, random: Randomness | None, count: int = 1
    ) -> "Calls":
        """Draw fresh masks and seeds. With no generator they are all zero.

        There is a call for each of the values, or `count` calls of a function that has no inputs.
        """
        count = max(map(len, values.values()), default=count)
        draw = partial(random_bytes, random) if random else None
        arguments = layout.signature.inputs
        masks = {
            name: arguments[name].shared.draw_masks(value, arguments[name].dtype, draw)
            for name, value in values.items()
            if arguments[name].shared.shares > 1
        }
        seeds = draw(count, SEED_BYTES) if draw else np.zeros((count, SEED_BYTES), np.uint8)
        return cls(values, masks, seeds, layout)

    @property
    def stream_keys(self) -> Array:
        """The uint64 from which the simulator starts each call's stream of random words."""
        return np.ascontiguousarray(self.seeds[:, :_STREAM_KEY_BYTES]).view("<u8")[:, 0]

    def __getitem__(self, chosen: slice | Array | list[int]) -> "Calls":
        values = {name: value[chosen] for name, value in self.values.items()}
        masks = {name: mask[chosen] for name, mask in self.masks.items()}
        random = None if self.random is None else self.random[chosen]
        return Calls(values, masks, self.seeds[chosen], self.layout, random)

    def first_random_bytes(self) -> bytes:
        """What external firmware is sent as the masks of the first call. They are zeros if its seed is."""
        if self.random is not None:
            return bytes(self.random[0].tobytes())
        seed, count = self.seeds[0], self.layout.random
        return hashlib.shake_256(seed.tobytes()).digest(count) if seed.any() else bytes(count)

    def first_repeated(self, count: int) -> "Calls":
        """`count` copies of the first call."""
        return self[np.zeros(count, int)]

    def shares(self, name: str) -> list[Bytes]:
        """The pieces of one buffer, as they lie in memory. Unless it is interleaved, each is a share."""
        if name not in self.masks:
            return [np.ascontiguousarray(self.values[name])]
        argument = self.layout.signature.inputs[name]
        return argument.shared.to_pieces(self.values[name], self.masks[name], argument.dtype)


def find_wrong_outputs(
    image: Image, operation: Operation, values: dict[str, Bytes], outputs: Bytes
) -> dict[int, str]:
    """A message for each call whose output is not the reference's, if the firmware has one."""
    if image.function:
        return find_wrong_results(image.function, values, outputs)
    cipher = image.reference
    if cipher is None:
        return {}
    key, data = values["key"], values["input"]
    if (key == key[0]).all():
        key = key[:1]  # so that it is expanded only once
    expected: Array
    if isinstance(cipher, Aead):
        arguments = (key, values["nonce"], values["ad"], data)
        expected = cipher.decrypt(*arguments)[0] if operation.decrypt else cipher.encrypt(*arguments)
    else:
        expected = cipher.decrypt(key, data) if operation.decrypt else cipher.encrypt(key, data)

    def describe(row: int) -> str:
        key, given, got, wanted = (a[row].tobytes().hex() for a in (values["key"], data, outputs, expected))
        return (
            f"{image.title} does not compute {cipher.name}: with key {key} and input {given} "
            f"it gave {got}, not {wanted}"
        )

    return {row: describe(row) for row in np.flatnonzero((expected != outputs).any(axis=1)).tolist()}


def check_outputs(image: Image, operation: Operation, values: dict[str, Bytes], outputs: Bytes) -> None:
    """Raise an error for the first call whose output is not the reference cipher's."""
    for message in find_wrong_outputs(image, operation, values, outputs).values():
        raise MasklabError(message)
