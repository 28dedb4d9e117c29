"""The expressions of shares in memory, against the sharings that the captures use."""

import numpy as np
import pytest

from masklab.core.arguments import Input, Public, Secret
from masklab.core.shares import Add, Sharing, Xor
from masklab.core.symbolic.concrete import _values_of
from masklab.core.symbolic.device import InputBuffer
from masklab.core.symbolic.inputs import Inputs
from masklab.core.symbolic.solving import Model
from masklab.core.symbolic.words import Words, is_secret

OWN = Sharing(2, lambda values, rng: np.hstack([values, 0 * values]), lambda stored: stored[:, :4])
ARGUMENTS = [
    Secret("x", "uint8", 7),
    Secret("x", "uint32", 2, Xor(8)),
    Secret("x", "uint8", 6, Xor(3, interleaved=2, rotate=3)),
    Secret("x", "uint64", 2, Xor(4, interleaved=True, rotate=-23)),
    Secret("x", "uint16", 3, Xor(2, bits=12), below=3329),
    Secret("x", "int16", 5, Add(3, modulus=3329, interleaved=True), below=5),
    Secret("x", "uint32", 2, Add(2, modulus=2**32 - 5)),
    Secret("x", "uint16", 3, Add(4, modulus=2**13)),
    Secret("x", "uint64", 2, Add(3)),
    Secret("x", "uint64", 2, Add(2, modulus=8_380_417)),
    Secret("x", "uint64", 2, Xor(2), below=3 * 2**40),
    Secret("x", "uint8", 4, OWN),
    Public("x", "uint16", 3, below=1000),
]


@pytest.mark.parametrize("argument", ARGUMENTS, ids=range(len(ARGUMENTS)))
def test_memory_holds_the_shares_of_the_models_values(argument: Input) -> None:
    words, size = Words(32), argument.piece_bytes
    starts = tuple(range(0, argument.stored_bytes, size))
    buffer = InputBuffer("x", argument.value_bytes, starts, argument=argument)
    for seed in range(20):
        model = Model(words, seed=seed)
        value, masks = (
            np.frombuffer(data, np.uint8)[None] for data in _values_of(buffer, Inputs(words, 0, model))
        )
        argument.require_in_range(value, "the value")
        for number, piece in enumerate(argument.shared.to_pieces(value, masks, argument.dtype)):
            start = seed % size
            offsets = range(start, min(start + 4, size))
            word = Inputs(words, 0).stored(buffer, number, offsets)
            assert model.value(word) == int.from_bytes(piece[0, offsets].tobytes(), "little")
            assert start or is_secret(word) == isinstance(argument, Secret)
