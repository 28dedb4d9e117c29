"""The quick prover against brute force, on words of two bits."""

import random
from collections import Counter

import numpy as np
import pytest

from masklab.masking.proof.checks.quick import QuickProver
from masklab.masking.proof.expressions.terms import ZERO_BIT, Terms, constant

BITS, SECRETS, MASKS = 2, 2, 4
WORD = (1 << BITS) - 1


def random_words(seed, gates):
    """Terms, and their values indexed by the secrets and then by the masks."""
    dice, terms = random.Random(seed), Terms()
    rows = np.arange(1 << BITS * (SECRETS + MASKS)).reshape(1 << BITS * SECRETS, -1)
    fields = [((rows >> BITS * at) & WORD).astype(np.uint8) for at in range(MASKS + SECRETS)]
    words = [(terms.mask(BITS), values) for values in fields[:MASKS]]
    for (mask, masks), secrets in zip(words[:SECRETS], fields[MASKS:], strict=True):
        words.append((terms.xor(terms.secret(WORD + 1, [0]), mask), secrets ^ masks))
    for _ in range(gates):
        (a, x), (b, y) = dice.choice(words[-dice.choice([4, 8, 100]) :]), dice.choice(words)
        kind, number = (
            dice.choice(["xor"] * 5 + ["and", "and", "or", "flip", "keep", "route"]),
            dice.randint(1, 3),
        )
        if kind == "route":
            route = [dice.choice([0, 1, 0, 1, ZERO_BIT]) for _ in range(BITS)]
            moved = sum((((x >> at) & 1) << to for to, at in enumerate(route) if at != ZERO_BIT), 0 * x)
            made = terms.route(a, (*route, *[ZERO_BIT] * (32 - BITS))), moved
        elif kind in ("flip", "keep"):
            operation, values = (terms.xor, x ^ number) if kind == "flip" else (terms.bit_and, x & number)
            made = operation(a, constant(number)), values
        elif kind == "or":
            made = terms.bit_or(a, b), x | y
        else:
            made = (terms.xor(a, b), x ^ y) if kind == "xor" else (terms.bit_and(a, b), x & y)
        if made[0].varying:
            words.append(made)
    return QuickProver(terms.made, shares=2), words


def is_independent(values):
    values = np.sort(values, axis=1)
    return (values == values[0]).all()


def most_uniform_bits(joint):
    """No value may be likelier than one of so many uniform bits is."""
    likeliest = max(np.bincount(row).max() for row in joint)
    return np.log2(joint.shape[1] / likeliest)


@pytest.mark.parametrize("gates", [10, 40, 150])
def test_every_answer_that_it_gives_is_true(gates):
    counts = Counter()
    for seed in range(6000 // gates):
        prover, words = random_words(seed, gates)
        dice = random.Random(seed)
        for at in range(1, len(words)):
            near = words[: at + 1][-dice.choice([6, 1000]) :]
            chosen = dict(dice.sample(near, min(len(near), dice.randint(1, 3))))
            total = np.bitwise_xor.reduce(list(chosen.values()))
            joint = sum(values << BITS * place for place, values in enumerate(chosen.values()))
            each_bit = all(is_independent((total >> bit) & 1) for bit in range(BITS))
            counts["xor", prover.is_xor_harmless(chosen), each_bit] += 1
            counts["words", prover.are_harmless(dict.fromkeys(chosen, WORD)), is_independent(joint)] += 1
            assert prover.uniform_bits(chosen) <= most_uniform_bits(joint), seed
    for question in ("xor", "words"):
        assert not counts[question, True, False]
        assert (
            counts[question, False, False] > 200
            and counts[question, True, True] > counts[question, False, True]
        )
