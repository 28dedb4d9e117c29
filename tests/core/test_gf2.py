"""Elimination over GF(2), against trying every XOR."""

import itertools
import random

import pytest

from masklab.core.gf2 import Gf2Basis, eliminate, inverse

BITS = 6


def random_vectors(seed):
    dice = random.Random(seed)
    return [dice.getrandbits(BITS) for _ in range(dice.randrange(9))]


def span_of(vectors):
    span = {0}
    for vector in vectors:
        span |= {vector ^ known for known in span}
    return span


def combination(vectors, coordinates):
    total = 0
    for index, vector in enumerate(vectors):
        if (coordinates >> index) & 1:
            total ^= vector
    return total


def test_a_basis_is_independent_and_expresses_exactly_its_span():
    for seed in range(200):
        vectors, span = random_vectors(seed), Gf2Basis()
        coordinates = [span.coordinates(vector) for vector in vectors]
        assert [combination(span.basis, each) for each in coordinates] == vectors
        expected = {combination(span.basis, each): each for each in range(1 << len(span.basis))}
        assert expected.keys() == span_of(vectors) and len(expected) == 1 << len(span.basis)
        assert all(span.express(vector) == expected.get(vector) for vector in range(1 << BITS))


def test_elimination_spans_exactly_the_xors_in_which_the_bits_cancel():
    for seed, bits in itertools.product(range(60), range(1 << BITS)):
        vectors = random_vectors(seed)
        remaining = list(eliminate(vectors, bits))
        assert all(remaining)
        assert span_of(remaining) == {vector for vector in span_of(vectors) if not vector & bits}


def test_every_small_matrix_is_inverted_or_refused():
    for rows in itertools.product(range(8), repeat=3):
        if len(span_of(rows)) == 8:
            assert [combination(rows, row) for row in inverse(rows)] == [1, 2, 4]
        else:
            with pytest.raises(ValueError, match="no inverse"):
                inverse(rows)
