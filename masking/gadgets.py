"""Gadgets: the small circuits that compute one non-linear gate on two shares.

A secret x is the pair (x0, x1) with x = x0 ^ x1. The brackets are part of each gadget: the compiler
never regroups them. Each is sound on single values. Keeping them sound on transitions is the
scheduler's job.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from .circuit import Word

Shares: TypeAlias = tuple[Word, Word]
Fresh: TypeAlias = Callable[[], Word]


@dataclass(frozen=True)
class Gadget:
    """A way to compute an AND on two shares. Each of `a`, `b` and `t` below is a pair of `Word`s.

    Attributes:
        name: What `gadget=` calls it.
        multiply: `multiply(a, b, fresh)` gives shares of a & b. Each call of `fresh()` is a new random word.
        either: The same for a | b. Without it, that follows from De Morgan's law.
        accumulate: `accumulate(t, a, b)` gives shares of t ^ (a & b) in one go. If it is given, it is used
            wherever a product feeds one XOR and nothing else.
    """

    name: str
    multiply: Callable[[Shares, Shares, Fresh], Shares]
    either: Callable[[Shares, Shares, Fresh], Shares] | None = None
    accumulate: Callable[[Shares, Shares, Shares], Shares] | None = None


def refresh(a: Shares, fresh: Fresh) -> Shares:
    """Put a secret under a mask that is independent of all others.

    Args:
        a: Its shares.
        fresh: Gives a new random word r.

    Returns:
        The shares (a0 ^ r, a1 ^ r).
    """
    r = fresh()
    return a[0] ^ r, a[1] ^ r


def toffoli(t: Shares, a: Shares, b: Shares) -> Shares:
    """t ^ (a & b) in 8 operations with no randomness. The three masks must be independent.

    Each product joins t at once, so t's mask covers every partial sum. The gate permutes the masks,
    which therefore stay uniform. Neighbouring products differ in one operand, which spares a clear.

    Args:
        t: The shares that the product is added to.
        a: The shares of one factor.
        b: The shares of the other.

    Returns:
        The shares of the sum.
    """
    return (t[0] ^ (a[0] & b[0])) ^ (a[0] & b[1]), (t[1] ^ (a[1] & b[1])) ^ (a[1] & b[0])


def _toffoli_on_zero(a: Shares, b: Shares, fresh: Fresh) -> Shares:
    """8 operations and one random word. The masks of a and b must be independent."""
    r = fresh()
    return toffoli((r, r), a, b)


def _trichina(t: Shares, a: Shares, b: Shares) -> Shares:
    """t ^ (a & b) in 8 operations with no randomness: Trichina (2003). The three masks must be independent.

    All four products join share 0, so the sum keeps t's mask as it is.
    """
    return (((t[0] ^ (a[0] & b[0])) ^ (a[0] & b[1])) ^ (a[1] & b[1])) ^ (a[1] & b[0]), t[1]


def _trichina_on_zero(a: Shares, b: Shares, fresh: Fresh) -> Shares:
    r = fresh()
    return _trichina((r, r), a, b)


def _isw(a: Shares, b: Shares, fresh: Fresh) -> Shares:
    """Ishai, Sahai and Wagner (CRYPTO 2003). The same cost and condition, bracketed otherwise."""
    r = fresh()
    return (a[0] & b[0]) ^ r, ((r ^ (a[0] & b[1])) ^ (a[1] & b[0])) ^ (a[1] & b[1])


def _pini(a: Shares, b: Shares, fresh: Fresh) -> Shares:
    """PINI1 of Cassiers and Standaert (IEEE TIFS 2020). 12 operations and one random word.

    The other share of b is hidden under r before it meets a, so the masks may be related in any way.
    """
    r = fresh()

    def share(i: int) -> Word:
        return (a[i] & b[i]) ^ ((r & ~a[i]) ^ (a[i] & (b[1 - i] ^ r)))

    return share(0), share(1)


def _bdlcu_and(a: Shares, b: Shares, fresh: Fresh) -> Shares:
    """Biryukov, Dinu, Le Corre and Udovenko (CARDIS 2017). 6 operations and no randomness.

    The masks of a and b must be independent. The result's mask is not independent of b's.
    """
    return (a[0] & b[0]) ^ (a[0] | ~b[1]), (a[1] & b[0]) ^ (a[1] | ~b[1])


def _bdlcu_or(a: Shares, b: Shares, fresh: Fresh) -> Shares:
    return (a[0] & b[0]) ^ (a[0] | b[1]), (a[1] | b[0]) ^ (a[1] & b[1])


def keep_mask(a: Shares, b: Shares, either_mask: Word) -> Shares:
    """a & b under a's own mask, in 6 operations: Gross, Stoffelen, De Meyer, Krenn and Mangard (2019).

    Args:
        a: The shares of one factor.
        b: The shares of the other, whose mask must be independent of a's.
        either_mask: a[1] | b[1].

    Returns:
        The shares of the product, of which the second is a[1].
    """
    return ((a[0] & b[0]) ^ (b[1] & ~a[0])) ^ ((a[1] & b[0]) ^ either_mask), a[1]


TOFFOLI = Gadget("toffoli", _toffoli_on_zero, accumulate=toffoli)
FRESH_TOFFOLI = Gadget("fresh-toffoli", _toffoli_on_zero)
TRICHINA = Gadget("trichina", _trichina_on_zero, accumulate=_trichina)
ISW = Gadget("isw", _isw)
PINI = Gadget("pini", _pini)
BDLCU = Gadget("bdlcu", _bdlcu_and, either=_bdlcu_or)
#: On sliced AES this selects the whole scheme of two_bit_sharing.py. Elsewhere it is only the gate.
TWO_BITS = Gadget("two-bits", lambda a, b, fresh: keep_mask(a, b, a[1] | b[1]))

GADGETS = {gadget.name: gadget for gadget in (TOFFOLI, FRESH_TOFFOLI, TRICHINA, ISW, PINI, BDLCU, TWO_BITS)}
