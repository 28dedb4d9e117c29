"""Bits as exact functions of masks and secrets, and the decision whether one depends on a secret.

A *form* is a linear form over GF(2): an XOR of variables. It is kept as a Python integer with one bit for
each variable, so `^` adds two forms. Bit 0 stands for the constant 1, so the forms 0 and 1 are constants.

A variable is a uniform mask, a secret, a public bit, or the product of two earlier forms. Nothing is assumed
about how secrets and public bits are distributed, only that the masks are independent of them.

Each of those also carries a *witness*: its value on each of some real inputs, as the bits of an integer.
A secret has an *origin* too: the call's own inputs, or the addresses at which earlier calls left it.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from ..core.gf2 import Gf2Basis, eliminate

#: The number of real inputs on which each secret's value is known.
WITNESSES = 64
_ALL_WITNESSES = (1 << WITNESSES) - 1
#: The most variables that are enumerated at once.
MAX_ENUMERATED = 20
#: The most products behind one bit.
_MAX_PRODUCTS = 3000
#: The most products in one truth table.
_MAX_TABULATED_PRODUCTS = 4 * MAX_ENUMERATED
#: Words with so many jointly uniform bits are taken never to be zero, as far as the Z flag goes.
FREE_BITS = 20
#: In an origin, the call's own inputs.
INPUTS = -1
_OWN = frozenset({INPUTS})


def variables(form: int) -> Iterator[int]:
    """The indexes of a linear form's variables, from the newest."""
    while form:
        index = form.bit_length() - 1
        yield index
        form ^= 1 << index


class BitDistribution(NamedTuple):
    """The probability that a bit is 1, for each value of the secret or public forms in `secrets`."""

    secrets: Sequence[int]
    table: Sequence[float]

    @property
    def constant(self) -> bool:
        """Whether the probability is the same for all values of the secrets."""
        return len(self.table) == 1

    def deciding(self) -> list[int]:
        """Those of the forms that the probability really depends on."""
        table = np.reshape(self.table, (2,) * len(self.secrets)).T
        return [form for axis, form in enumerate(self.secrets) if np.diff(table, axis=axis).any()]


_UNIFORM = BitDistribution((), (0.5,))


class Algebra:
    """A growing set of variables, with the products and the distributions of linear forms over them.

    It does not find every relation between products. With `has_two_shares` it finds those of the PINI gadget,
    at the cost of some that more shares have.
    """

    def __init__(self, has_two_shares: bool = True) -> None:
        self.has_two_shares = has_two_shares
        #: The number of variables, counting the constant.
        self.size = 1
        #: How many factors have been looked at. Callers limit their effort by it.
        self.work = 0
        #: The variables of each kind, as a set of bits.
        self.masks = self.secrets = self.publics = self.products = 0
        #: The secrets that are not just the call's own, and their origins.
        self._inherited = 0
        self._origins: dict[int, frozenset[int]] = {}
        self._factors: dict[int, tuple[int, int]] = {}
        self._product_of: dict[tuple[int, int], int] = {}
        #: For each factor, a basis of the forms that it has been multiplied by.
        self._partners: dict[int, Gf2Basis] = {}
        #: The variables that occur in any factor.
        self._in_factors = 0
        self._witnesses = {0: _ALL_WITNESSES}
        #: The secrets whose witnesses are not yet worked out.
        self._put_off = 0
        self._distributions: dict[int, BitDistribution | None] = {}

    def forget(self) -> None:
        """Empty the caches. Products that are asked for again get new variables."""
        self._product_of, self._partners, self._distributions = {}, {}, {}

    def _new(self) -> int:
        self.size += 1
        return 1 << (self.size - 1)

    def mask(self) -> int:
        """A new uniform mask, as a form."""
        form = self._new()
        self.masks |= form
        return form

    def secret(self, witness: int = 0, origin: frozenset[int] = _OWN) -> int:
        """A new secret bit, as a form."""
        self._witnesses[self.size] = witness
        return self._new_secret(origin)

    def _new_secret(self, origin: frozenset[int]) -> int:
        index = self.size
        form = self._new()
        self.secrets |= form
        if origin != _OWN:
            self._origins[index] = origin
            self._inherited |= form
        return form

    def public(self, witness: int) -> int:
        """A new public bit of unknown value, as a form."""
        self._witnesses[self.size] = witness & _ALL_WITNESSES
        form = self._new()
        self.publics |= form
        return form

    def origin(self, form: int) -> frozenset[int]:
        """Where the secrets in a form come from. It is empty if there are none."""
        own = _OWN if form & self.secrets & ~self._inherited else frozenset()
        return own.union(*(self._origins[index] for index in variables(form & self._inherited)))

    def _work_out_witnesses(self, form: int) -> None:
        """Those of products of secrets are put off until now, since a proof seldom needs any."""
        needed, pending = [], form & self._put_off
        while pending:
            needed.append(index := pending.bit_length() - 1)
            p, q = self._factors[index]
            self._put_off ^= 1 << index
            pending = (pending | p | q) & self._put_off
        for index in reversed(needed):
            p, q = self._factors[index]
            self._witnesses[index] = self.witness(p) & self.witness(q)

    def witness(self, form: int) -> int:
        """The values of a form that holds only secrets and public bits."""
        self._work_out_witnesses(form)
        found = 0
        for index in variables(form):
            found ^= self._witnesses[index]
        return found

    def multiply(self, x: int, y: int) -> int:
        """The AND of two linear forms, as a linear form over products.

        Secrets and masks are multiplied apart, so the terms that two shares have in common cancel.
        """
        if x < 2 or y < 2:
            return x * y
        total = 0
        if x & 1:  # the constant terms
            total ^= y
        if y & 1:
            total ^= x & ~1
        x_secret, y_secret = x & self.secrets, y & self.secrets
        for p in ((x ^ x_secret) & ~1, x_secret):
            for q in ((y ^ y_secret) & ~1, y_secret):
                if not (p and q):
                    continue
                if p == q:
                    total ^= p
                else:
                    total ^= self._product((p, q) if p < q else (q, p))
        return total

    def _product(self, factors: tuple[int, int]) -> int:
        if (form := self._product_of.get(factors)) is None:
            p, q = factors
            pairs = [(one, other) for one, other in ((p, q), (q, p)) if not other & self.secrets]
            known = (self._distribute(*pair) for pair in pairs)
            form = next((found for found in known if found is not None), None)
            if form is None:
                form = self._new_product(p, q)
            self._product_of[factors] = form
            for one, other in pairs:
                self._partners_of(one).coordinates(other)
        return form

    def _partners_of(self, p: int) -> Gf2Basis:
        if p not in self._partners:
            self._partners[p] = Gf2Basis()
            self._partners[p].coordinates(p)
        return self._partners[p]

    def _distribute(self, p: int, q: int) -> int | None:
        """p(r + s) as pr + ps, if r and s are p itself or masks that p has met before."""
        partners = self._partners_of(p)
        if (found := partners.express(q)) is None:
            if not self.has_two_shares:
                return None
            # A lone mask and a sum that holds it, as in PINI: their difference is the better factor.
            near = (r for r in partners.basis[1:] if (q & r) in (q, r) and (q & r).bit_count() == 1)
            if (r := next(near, None)) is None or (min(p, q ^ r), max(p, q ^ r)) in self._product_of:
                return None
            self._product_of[min(p, q ^ r), max(p, q ^ r)] = self._new_product(p, q ^ r)
            partners.coordinates(q ^ r)
            return self._distribute(p, q)
        total = 0
        for partner in (partners.basis[index] for index in variables(found)):
            total ^= p if partner == p else self._product_of[min(p, partner), max(p, partner)]
        return total

    def _new_product(self, p: int, q: int) -> int:
        self._factors[self.size] = p, q
        if p & self.secrets and q & self.secrets:
            self._put_off |= 1 << self.size
            return self._new_secret(self.origin(p | q))
        form = self._new()
        self.products |= form
        self._in_factors |= p | q
        return form

    def _products_in(self, form: int, kept: int, most: int | None = None) -> tuple[int, list[int]]:
        """The products that a form depends on, directly or not, and their factors. It stops at `most`."""
        found, factors, pending = 0, list[int](), form & kept
        while pending and (most is None or len(factors) < 2 * most):
            index = pending.bit_length() - 1
            p, q = self._factors[index]
            factors += p, q
            found |= 1 << index
            pending = (pending | ((p | q) & kept)) ^ (1 << index)
        self.work += len(factors)
        return found, factors

    def _unmasked(self, forms: Iterable[int], among: int) -> int:
        """Those variables of `among` that some XOR of the forms holds without any mask."""
        among |= self.masks
        exposed = 0
        for unmasked in eliminate([form & among for form in forms], self.masks):
            exposed |= unmasked
        return exposed

    def absorb(self, forms: Sequence[int]) -> int:
        """The products that remain when all others are absorbed by masks.

        Suppose that, in these forms and in every factor behind them, a product p appears exactly where
        some XOR-direction d of the masks does. Its own factors hold no p, so they ignore d too, and
        adding p times d to the masks is a bijection. It removes p everywhere and changes no distribution.
        """
        union = 0
        kept = self.products
        for form in forms:
            union |= form
        while True:
            needed, factors = self._products_in(union, kept)
            kept = self._unmasked({*forms, *factors}, needed) if needed else 0
            if kept == needed:
                return kept

    def free_bits(self, forms: Sequence[int], given: Sequence[int] = ()) -> int:
        """At least how many of these bits are jointly uniform, whatever the secrets and the `given` bits are.

        Once masks have absorbed what they can, fix the factors of the products that remain. The bits are
        then linear in the masks that are still free.
        """
        both = [*forms, *given]
        factors = self._products_in(reduce(or_, both, 0), self.absorb(both))[1]
        basis = Gf2Basis()
        for form in (*factors, *given):
            basis.coordinates(form & self.masks)
        fixed = len(basis.basis)
        for form in forms:
            basis.coordinates(form & self.masks)
        return len(basis.basis) - fixed

    def depends_on_a_mask(self, form: int) -> bool:
        """Whether the form may depend on a mask. False is certain, and True is not."""
        return any(part & self.masks for part in (form, *self._products_in(form, self.products)[1]))

    def covered(self, form: int, by: int) -> bool:
        """Whether the form is uniform thanks to one of the masks `by`, which it holds in no product."""
        candidates = form & by
        if candidates and not candidates & ~self._in_factors:
            for factor in self._products_in(form, self.products)[1]:
                candidates &= ~factor
        return bool(candidates)

    def exposed_secrets(self, forms: Sequence[int]) -> list[int] | None:
        """The secret forms that these show when taken together, or None if products keep that unclear."""
        if self.absorb(forms):
            return None
        return [form & self.secrets for form in eliminate(forms, self.masks) if form & self.secrets]

    def chances(self, form: int) -> BitDistribution | None:
        """The exact distribution of one bit, or None if that would take too long to enumerate."""
        if form & self.masks & ~self._in_factors:
            return _UNIFORM
        if form not in self._distributions:
            if self._products_in(form, self.products, _MAX_PRODUCTS)[0].bit_count() == _MAX_PRODUCTS:
                return None
            self._distributions[form] = _UNIFORM if self.covered(form, self.masks) else self._enumerate(form)
        return self._distributions[form]

    def _enumerate(self, form: int) -> BitDistribution | None:
        """The distribution of a bit, from a truth table over the masks and secrets behind it."""
        products = self.absorb([form])
        factors = set(self._products_in(form, products)[1])
        # A product of secrets counts as a free secret, unless this bit holds both its factors too.
        secret_factors = [factor for factor in factors if factor & self.secrets]
        for p in secret_factors:
            for q in secret_factors:
                products |= self._product_of.get((p, q), 0)
        if products.bit_count() > _MAX_TABULATED_PRODUCTS:
            return None
        order = {index: at for at, index in enumerate(sorted(variables(products)))}
        masks, secrets = Gf2Basis(), Gf2Basis()
        free_secrets = (self.secrets | self.publics) & ~products

        def in_coordinates(form: int) -> tuple[int, int, int, int]:
            held = sum(1 << order[index] for index in variables(form & products))
            return (
                masks.coordinates(form & self.masks),
                secrets.coordinates(form & free_secrets),
                held,
                form & 1,
            )

        forms = (
            *(in_coordinates(factor) for index in order for factor in self._factors[index]),
            in_coordinates(form),
        )
        if len(masks.basis) + len(secrets.basis) > MAX_ENUMERATED:
            return None
        table = _tabulate(forms, len(masks.basis), len(secrets.basis))
        return BitDistribution(secrets.basis if len(table) > 1 else (), table)


@lru_cache(maxsize=MAX_ENUMERATED + 1)
def _columns(count: int) -> list[int]:
    """The truth table of each of `count` variables."""
    columns = []
    for index in range(count):
        run = 1 << index
        column = ((1 << run) - 1) << run  # a run of zeros and a run of ones, which then repeat
        width = 2 * run
        while width < (1 << count):
            column |= column << width
            width *= 2
        columns.append(column)
    return columns


@lru_cache(maxsize=1 << 14)
def _tabulate(forms: tuple[tuple[int, int, int, int], ...], masks: int, secrets: int) -> tuple[float, ...]:
    """The probability that a bit is 1, for each value of the secrets, or once if they are all equal.

    `forms` are each product's two factors and then the bit, as masks, secrets, products and constant.
    """
    columns = _columns(masks + secrets)
    rows = 1 << (masks + secrets)
    products: list[int] = []

    def table(mask_part: int, secret_part: int, product_part: int, constant: int) -> int:
        total = (1 << rows) - 1 if constant else 0
        for index in variables(mask_part | (secret_part << masks)):
            total ^= columns[index]
        for index in variables(product_part):
            total ^= products[index]
        return total

    for p, q in zip(forms[:-1:2], forms[1::2], strict=True):
        products.append(table(*p) & table(*q))
    # The masks are the low variables, so each value of the secrets has a run of rows to itself.
    bits = f"{table(*forms[-1]):0{rows}b}"[::-1]
    run = 1 << masks
    probabilities = tuple(bits.count("1", start, start + run) / run for start in range(0, rows, run))
    return probabilities[:1] if len(set(probabilities)) == 1 else probabilities
