"""The inputs that the simulator tries first: random ones, and those on which code often differs."""

from collections.abc import Collection, Mapping

import numpy as np

from ...capture.inputs.calls import Operation
from ...capture.inputs.seeds import Randomness, Stream, generator, random_bytes
from ...core.arrays import Bytes
from ...core.ciphers import Aead
from ...firmware import Image
from .taint import LANES, Tracked

#: Bytes that fill whole buffers: zero, all ones, and the lowest and the highest bit.
_FILLS = (0x00, 0xFF, 0x01, 0x80)


def first_values(
    image: Image,
    operation: Operation,
    given: Mapping[str, bytes],
    varied: Collection[str],
    random: Randomness,
) -> dict[str, Bytes]:
    """Each buffer's values, of shape (LANES, bytes).

    The first row is random. The last has the `given` values, as do all where they are not `varied`.
    """
    sizes = operation.widths(image.layout)
    values = {name: random_bytes(random, LANES, width).copy() for name, width in sizes.items()}
    row = 1
    for fill in _FILLS:  # in all buffers, then in each alone
        for names in (list(values), *([name] for name in values)):
            for name in names:
                values[name][row] = fill
            row += 1
    for kept in (1, 2, 3):  # small words
        for data in values.values():
            data[row, np.arange(data.shape[1]) % 4 >= kept] = 0
        row += 1
    for name, value in given.items():
        first_row = LANES - 1 if name in varied else 0
        values[name][first_row:] = np.frombuffer(value, np.uint8)

    cipher = image.reference
    text = values["input"]
    if isinstance(cipher, Aead) and operation.decrypt and "input" in varied:
        right = cipher.encrypt(values["key"], values["nonce"], values["ad"], text[:, : -cipher.tag_bytes])
        text[::2] = right[::2]  # every other ciphertext is authentic
        tag = range(text.shape[1] - cipher.tag_bytes, text.shape[1])
    else:
        right = values["key"]
        tag = range(min(text.shape[1], right.shape[1]) if "input" in varied else 0)
    for stop in dict.fromkeys([*tag[1:17], *tag[-1:], tag.stop]):  # right up to there, as a tag or a password
        text[row, :stop] = right[row, :stop]
        row += 1
    return values


def first_rows(subject: Tracked, given: Mapping[str, bytes], varied: Collection[str], seed: int) -> Bytes:
    """Those values as rows, with masks and random bytes."""
    random = generator(seed, Stream.DATA)
    values = first_values(subject.image, subject.operation, given, varied, random)
    noise = random_bytes(random, LANES, subject.row_bytes).copy()
    noise[1] = 0
    return subject.rows(values, noise)
