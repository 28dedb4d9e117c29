"""What the firmware is asked to do, and the data of each call."""

from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array, Bytes
from ...core.ciphers import Aead
from ...core.errors import MasklabError
from ...firmware import Image
from ...firmware.image import BufferSizes
from ...firmware.window import Window
from .seeds import Randomness, random_bytes

SEED_BYTES = 32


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
        if not layout.tag:
            return {"key": layout.key, "input": layout.input}
        text = self.message_bytes + (layout.tag if self.decrypt else 0)
        return {"key": layout.key, "input": text, "nonce": layout.nonce, "ad": self.ad_bytes}

    def output_bytes(self, layout: BufferSizes) -> int:
        if not layout.tag:
            return layout.output
        return self.message_bytes + (0 if self.decrypt else layout.tag)

    def check(self, image: Image) -> "Operation":
        """Refuse what this firmware cannot do."""
        layout = image.layout
        if self.decrypt and image.variant is None:
            raise MasklabError("--decrypt is for built-in ciphers; your own code has only masklab_target")
        if self.masks_off and image.external and layout.shares == 1:
            raise MasklabError(f"--masks-off does not apply: any masks in {image.name} are its own")
        if image.external and self.window != image.window:
            raise MasklabError(f"--window does not apply: {image.name} raises its own trigger")
        mode = image.reference
        if self.window.span == "key-schedule" and isinstance(mode, Aead) and not mode.has_key_schedule:
            raise MasklabError(
                f"{mode.name} has no key schedule of its own, since every block expands the key again; "
                "use --window cipher, with --plan fixed-vs-random-key"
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
    """The data of some calls, a row each, by the name of the firmware's buffer.

    `values` are the plain values. `masks`, for masked firmware, hold the second share of each.
    """

    values: dict[str, Bytes]
    masks: dict[str, Bytes]
    seeds: Bytes

    @classmethod
    def split_into_shares(
        cls, values: dict[str, Bytes], layout: BufferSizes, random: Randomness | None
    ) -> "Calls":
        """Draw fresh masks and seeds. With no generator they are all zero."""
        count = len(values["input"])

        def draw(width: int, wanted: object) -> Bytes:
            return (
                random_bytes(random, count, width)
                if random and wanted
                else np.zeros((count, width), np.uint8)
            )

        masks = {name: draw(rows.shape[1], True) for name, rows in values.items() if layout.shares == 2}
        return cls(values, masks, draw(SEED_BYTES, layout.random))

    def __getitem__(self, rows: slice | Array | list[int]) -> "Calls":
        values, masks = (
            {name: data[rows] for name, data in group.items()} for group in (self.values, self.masks)
        )
        return replace(self, values=values, masks=masks, seeds=self.seeds[rows])

    def shares(self, name: str) -> list[Bytes]:
        value, mask = self.values[name], self.masks.get(name)
        return [np.ascontiguousarray(value)] if mask is None else [value ^ mask, mask]


def find_wrong_outputs(
    image: Image, operation: Operation, values: dict[str, Bytes], outputs: Bytes
) -> dict[int, str]:
    """The rows that differ from the reference cipher, if the firmware claims to be one, each in words."""
    cipher, key, data = image.reference, values["key"], values["input"]
    if cipher is None:
        return {}
    key = key[:1] if (key == key[0]).all() else key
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
    for message in find_wrong_outputs(image, operation, values, outputs).values():
        raise MasklabError(message)
