"""What the verifier needs to judge the Z flag, which tells whether a whole word is zero.

When Z goes from one word's to another's, it flips with probability P(a = 0) + P(b = 0) - 2 P(a = b = 0). The
first two say nothing if each word alone says nothing. The last is left out if it is below `2 ** -_FREE_BITS`:
such a leak would take over 10^14 traces on a chip.
"""

from collections.abc import Collection

from ....core.gf2 import Gf2Basis
from ..expressions.terms import Term
from .by_words import xor_of
from .cuts import Frame
from .effort import Effort

_FREE_BITS = 20
ASSUMPTION = (
    f"The Z flag does not show two words being zero together, if that happens under once in 2^{_FREE_BITS}."
)


def flips(words: Collection[Term]) -> Term:
    """The XOR of whether each word is zero, as a term that is no part of the computation."""
    born = max(word.born for word in words) + 1
    return xor_of([Term("is zero", (word,), varying=1, born=born, shared=1) for word in words])


def is_seldom_zero_by_bits(frame: Frame, word: Term) -> bool:
    """Whether masks make many of its bits jointly uniform. Those in products count if they absorb them."""
    algebra, forms = frame.algebra, frame.forms(word)

    def rank(masks: int) -> int:
        basis = Gf2Basis()
        for form in forms:
            basis.coordinates(form & masks)
        return len(basis.basis)

    if rank(algebra.masks & ~frame.inside(word)) >= _FREE_BITS:
        return True
    return rank(algebra.masks) >= _FREE_BITS and not algebra.absorb(forms)


def is_seldom_zero_by_words(effort: Effort, word: Term) -> bool:
    """Whether the word rule shows many of its bits to be uniform."""
    if word.op == "mask":
        return word.varying.bit_count() >= _FREE_BITS
    cone = effort.cone([(word, word.varying)])
    return cone is not None and cone.fresh.get(word, 0).bit_count() >= _FREE_BITS
