"""The inputs that the simulator tries first: random ones, and those on which code often differs."""

from collections.abc import Collection, Mapping
from functools import partial
from itertools import combinations, islice

import numpy as np

from ...capture.inputs.calls import Operation
from ...capture.inputs.seeds import Randomness, Stream, generator, random_bytes
from ...core.arguments import Input, Public
from ...core.arrays import Bytes
from ...core.ciphers import Aead
from ...core.shares import Sharing
from ...firmware import Image
from ..request import INPUT_PLAN, Request
from .taint import LANES, Tracked

#: Bytes that fill whole buffers: zero, all ones, and the lowest and the highest bit.
_FILLS = (0x00, 0xFF, 0x01, 0x80)
#: In a described function's rows, so many arguments have their edges alone, and so many pairs are matched.
_EDGED_ARGUMENTS, _MATCHED_PAIRS = 12, 6
#: So many rows have each further value of the public arguments.
_ROWS_FOR_A_PUBLIC_VALUE = 16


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


def _secret_values(secrets: Mapping[str, Input], random: Randomness) -> dict[str, Bytes]:
    """Values within each secret's distribution. The first row is random."""
    draw = partial(random_bytes, random)
    values = {name: secret.random_values(draw, LANES).copy() for name, secret in secrets.items()}
    edges = {name: secret.edges(draw) for name, secret in secrets.items()}
    row = 1
    for names in (list(secrets), *([name] for name in islice(secrets, _EDGED_ARGUMENTS))):
        for name in names:
            values[name][row : row + 2] = edges[name]
        row += 2
    for number in (1, 0x80):
        for name, secret in secrets.items():
            if secret.draw is None:
                values[name][row] = secret.filled(number)
        row += 1
    return values


def _match(values: dict[str, Bytes], inputs: Mapping[str, Input], varied: Collection[str]) -> None:
    """In the later rows, let a secret begin as another argument does, as a tag or a password may."""
    row = LANES // 2
    pairs = [(a, b) for pair in combinations(inputs, 2) for a, b in (pair, pair[::-1])]
    secrets = [(a, b) for a, b in pairs if a in varied and inputs[a].draw is None]
    for name, other in secrets[:_MATCHED_PAIRS]:
        size = min(inputs[name].value_bytes, inputs[other].value_bytes)
        for stop in dict.fromkeys([1, 2, 4, 8, size // 2, size - 1, size]):
            values[name][row, : min(stop, size)] = values[other][row, : min(stop, size)]
            row += 1
        values[name] = inputs[name].in_range(values[name])


def _function_values(request: Request, random: Randomness) -> dict[str, Bytes]:
    """A described function's values. All rows have the same public ones, and the last the given secrets."""
    inputs = request.image.layout.signature.inputs
    secrets = {name: argument for name, argument in inputs.items() if not isinstance(argument, Public)}
    values = _secret_values(secrets, random)
    for name in request.image.layout.signature.publics:
        value = request.given.get(name, inputs[name].random_values(partial(random_bytes, random), 1))
        values[name] = np.repeat(value, LANES, axis=0)
    _match(values, inputs, secrets)
    for name, value in request.given.items():
        values[name][-1:] = value
    return values


def first_rows(subject: Tracked, request: Request, seed: int) -> Bytes:
    """The first inputs as rows. The second has no masks, and its random bytes are zeros."""
    random = generator(seed, Stream.DATA)
    image, operation = subject.image, subject.operation
    if image.function:
        values = _function_values(request, random)
    else:
        given = request.constants(operation, request.chosen_plan or INPUT_PLAN)
        values = first_values(image, operation, given, request.varied(operation), random)
    rows = subject.layout.rows(values, LANES, random)
    if not any(isinstance(argument.shared, Sharing) for argument in subject.layout.inputs.values()):
        rows[1:2] = subject.layout.rows({name: value[1:2] for name, value in values.items()}, 1, None)
    return rows


def with_other_public_values(subject: Tracked, request: Request, rows: Bytes, seed: int) -> Bytes:
    """The rows again, in groups with the edges of the public arguments and then random values of them."""
    draw = partial(random_bytes, generator(seed, Stream.DATA, 1))
    names = [name for name in subject.image.layout.signature.publics if name not in request.given]
    rows = rows.copy() if names else rows[:0]
    for name in names:
        public = subject.layout.inputs[name]
        values = np.vstack(
            [public.edges(draw), public.random_values(draw, LANES // _ROWS_FOR_A_PUBLIC_VALUE)]
        )
        rows[:, subject.layout.fields[name]] = values[np.arange(LANES) % (LANES // _ROWS_FOR_A_PUBLIC_VALUE)]
    return rows
