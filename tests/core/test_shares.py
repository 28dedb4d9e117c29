"""Splitting and joining, against Python's own whole numbers."""

from functools import reduce
from operator import xor

import numpy as np
import pytest
from scipy import stats

from masklab.core import MasklabError
from masklab.core.arguments import Output, Public, Secret
from masklab.core.shares import Add, Sharing, Xor

CALLS, COUNT = 50, 4


def drawing(seed):
    rng = np.random.default_rng(seed)
    return lambda calls, width: rng.integers(0, 256, (calls, width), np.uint8)


def stored(secret, values, draw):
    """What lies in memory, as unsigned elements."""
    masks = secret.shared.draw_masks(values, secret.dtype, draw)
    pieces = secret.shared.to_pieces(values, masks, secret.dtype)
    assert (secret.shared.joined(pieces, secret.dtype, secret.length) == values).all()
    assert (secret.shared.masks_in(pieces, secret.dtype) == masks).all()
    return np.hstack(pieces).view(f"<u{secret.dtype.itemsize}")


def shares_of(row, element, shares, interleaved):
    if not interleaved:
        return [int(row[share * COUNT + element]) for share in range(shares)]
    group, within = divmod(element, interleaved)
    return [int(row[(group * shares + share) * interleaved + within]) for share in range(shares)]


@pytest.mark.parametrize("shares", range(2, 9))
@pytest.mark.parametrize("interleaved", [False, True, 2])
@pytest.mark.parametrize(("type", "rotate"), [("uint8", 0), ("int16", 3), ("uint32", -5), ("uint64", 7)])
def test_boolean_shares_lie_where_the_description_says(shares, interleaved, type, rotate):
    secret = Secret("x", type, COUNT, Xor(shares, interleaved=interleaved, rotate=rotate))
    bits, values = 8 * secret.dtype.itemsize, secret.random_values(drawing(1), CALLS)
    memory = stored(secret, values, drawing(2))

    def rotated_left(word, by):
        return (word << by % bits | word >> bits - by % bits) % 2**bits

    for row, plain in zip(memory, values.view(memory.dtype), strict=True):
        for element in range(COUNT):
            words = shares_of(row, element, shares, interleaved)
            assert reduce(xor, (rotated_left(w, i * rotate) for i, w in enumerate(words))) == plain[element]


@pytest.mark.parametrize("shares", [2, 3, 8])
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(
    ("type", "modulus"),
    [("int16", 3329), ("uint16", 8192), ("int32", 8380417), ("int8", None), ("uint64", None)],
)
def test_arithmetic_shares_add_up(shares, interleaved, type, modulus):
    secret = Secret("x", type, COUNT, Add(shares, modulus=modulus, interleaved=interleaved))
    modulus, values = modulus or 256**secret.dtype.itemsize, secret.random_values(drawing(1), CALLS)
    memory = stored(secret, values, drawing(2))
    assert int(memory.max()) < modulus
    for row, plain in zip(memory, values.view(memory.dtype), strict=True):
        sums = [sum(shares_of(row, element, shares, interleaved)) % modulus for element in range(COUNT)]
        assert sums == plain.tolist()


@pytest.mark.parametrize("sharing", [Xor(3, bits=2), Add(3, modulus=5)])
def test_all_shares_but_one_are_uniform_together(sharing):
    secret = Secret("x", "uint8", 1, sharing)
    memory = stored(secret, np.full((4000, 1), 3, np.uint8), drawing(3))
    for left_out in range(3):
        counts = np.unique(np.delete(memory, left_out, axis=1), axis=0, return_counts=True)[1]
        assert len(counts) == secret.bound**2 and stats.chisquare(counts).pvalue > 1e-3


@pytest.mark.parametrize("sharing", [Xor(3), Add(3, modulus=200)])
def test_with_the_masks_off_the_first_share_is_the_value(sharing):
    assert stored(Secret("x", "uint8", 1, sharing), np.full((1, 1), 77, np.uint8), None).tolist() == [
        [77, 0, 0]
    ]


def test_results_may_be_signed_and_unreduced():
    result = Output("y", "int16", 1, Add(2, modulus=3329))
    pieces = [np.array([[number]], "<i2").view(np.uint8) for number in (-5000, 30000)]
    assert result.numbers(result.shared.joined(pieces, result.dtype, 1)).tolist() == [[25000 % 3329]]


def test_a_sharing_of_the_users_must_join_what_it_splits():
    def split(values, rng):
        mask = rng.integers(256, size=values.shape)
        return np.stack([values - mask, mask], axis=1) % 256

    values = drawing(1)(CALLS, COUNT)
    right = Secret("x", "uint8", COUNT, Sharing(2, split, lambda both: both.sum(axis=1) % 256))
    assert stored(right, values, drawing(2))[:, COUNT:].any()
    assert not stored(right, values, None)[:, COUNT:].any()
    wrong = Secret("x", "uint8", COUNT, Sharing(2, split, lambda both: both[:, 0]))
    with pytest.raises(MasklabError, match="does not give back"):
        stored(wrong, values, drawing(2))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Xor(9), "number of shares"),
        (lambda: Secret("x", "float32"), "x: its type"),
        (lambda: Secret("x", "int"), "x: its type"),
        (lambda: Secret("x", "uint8", 65537), "x: its count"),
        (lambda: Secret("x", "uint8", 4, Add(2, modulus=3329)), "x: `modulus=`"),
        (lambda: Secret("x", "uint8", 3, Xor(2, interleaved=2)), "x: its 3 elements"),
        (lambda: Secret("x", "uint16", 1, Add(2, modulus=3329), below=4000), "x: `below=`"),
        (lambda: Secret("x", "uint8", output=True), "x: only what is passed by pointer"),
        (lambda: Secret("x", "uint8", 2, Xor(2, interleaved=True)).share(0), "pass it whole"),
        (lambda: Public("p", "uint8", below=3, draw=print), "p: give"),
    ],
)
def test_an_argument_that_makes_no_sense_is_refused_by_name(make, message):
    with pytest.raises(MasklabError, match=message):
        make()
