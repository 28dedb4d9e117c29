"""What the verifier needs to judge the Z flag, which tells whether a whole word is zero.

When Z goes from one word's to another's, it flips with probability P(a = 0) + P(b = 0) - 2 P(a = b = 0).
The first two say nothing if each word alone says nothing. The last is left out if it is under
`2 ** -FREE_BITS`. The traces that a leak needs go with the inverse square of its size, so that one would need
2^38 times as many as a flag that shows a secret bit outright.
"""

from collections.abc import Collection
from functools import reduce
from operator import or_, xor

from ....core.gf2 import Gf2Basis
from ...algebra import FREE_BITS
from ..expressions.terms import Term
from .by_words import xor_of
from .cuts import Frame
from .effort import Effort

#: How many operations of a word are undone to find a uniform summand.
_MAX_UNDONE = 8
ASSUMPTION = (
    f"The Z flag does not show two words being zero together, if that happens under once in 2^{FREE_BITS}."
)


def flips(words: Collection[Term]) -> Term:
    """The XOR of whether each word is zero, as a term that is no part of the computation."""
    born = max(word.born for word in words) + 1
    return xor_of([Term("is zero", (word,), varying=1, born=born, shared=1) for word in words])


def are_seldom_zero_by_bits(frame: Frame, words: Collection[Term]) -> bool:
    """Whether masks make many of their bits jointly uniform."""
    algebra, forms = frame.algebra, frame.distinct(words)
    outside_products = algebra.masks & ~reduce(or_, map(frame.inside, words))
    basis = Gf2Basis()
    for form in forms:
        basis.coordinates(form & outside_products)
    if len(basis.basis) >= FREE_BITS or algebra.free_bits(forms) >= FREE_BITS:
        return True
    return any(_has_a_uniform_summand(frame, word) for word in words)


def _has_a_uniform_summand(frame: Frame, word: Term) -> bool:
    """Whether it is x ^ (a & b) or the like, with many bits of x uniform whatever a and b are.

    The algebra expands products, and so may not find this by itself.
    """
    summands, factors = {word}, list[Term]()
    for _ in range(_MAX_UNDONE):
        last = max(summands, key=lambda term: term.born)
        if last.born < frame.start or last.op not in ("xor", "and"):
            break
        summands.remove(last)
        if last.op == "xor":
            for source in last.inputs:
                summands ^= {source}
        else:
            factors += last.inputs
        if not summands:
            break
        forms = [reduce(xor, bits) for bits in zip(*map(frame.forms, summands), strict=True)]
        if frame.algebra.free_bits(forms, given=frame.distinct(factors)) >= FREE_BITS:
            return True
    return False


def is_seldom_zero_by_words(effort: Effort, word: Term) -> bool:
    """Whether the word rule shows many of its bits to be uniform."""
    if word.op == "mask":
        return word.varying.bit_count() >= FREE_BITS
    cone = effort.cone([(word, word.varying)])
    return cone is not None and cone.fresh.get(word, 0).bit_count() >= FREE_BITS
