"""Cutting a long computation into frames, each with a small algebra of its own.

A cut is made only where it is exact. The words that pass it must, taken together, be XORs of uniform masks,
secrets and public bits once `Algebra.absorb` has removed their products. They are then rewritten over new
variables with the same joint distribution. Where that fails the frame just goes on, so no cut is taken on
trust.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from operator import or_

import numpy as np

from ....core.arrays import Array
from ....core.gf2 import Gf2Basis
from ...algebra import WITNESSES, Algebra
from ..expressions.numbers import apply
from ..expressions.terms import Term

#: A cut is tried before a product that follows this many linear terms, once the frame has this many products.
_GAP = 4
_PRODUCTS = 16
#: The work of a cut grows with the forms that pass, so more of them make for longer frames.
_FORMS_PER_PRODUCT = 64
#: But the work of the checks grows faster than the frame, so this much of it brings the cut forward.
_PRESSING_WORK = 100_000
#: In a frame with more products than this, cuts are tried ever more rarely.
_PATIENCE = 256
#: Frames older than the last few give up their caches, to bound the memory.
_KEPT_FRAMES = 6
#: Terms with no more cuts than this between them are near each other.
_NEAR = 4
#: A frame that passes either limit is given up, and the verdict is unknown.
_MAX_VARIABLES = 60_000
_MAX_WORK = 10_000_000


class ExpressionTooLarge(Exception):
    """A frame has grown past its limits."""


def _by_bit(values: Sequence[int] | Array) -> list[int]:
    """For each bit of a word, its values on the witnesses, from the word's value on each."""
    bits = (np.asarray(values, np.uint64) >> np.arange(32, dtype=np.uint64)[:, None]) & np.uint64(1)
    return [int(column) for column in (bits << np.arange(WITNESSES, dtype=np.uint64)).sum(axis=1)]


def _by_witness(columns: Sequence[int]) -> Array:
    """The inverse of `_by_bit`."""
    bits = (np.array(columns, np.uint64) >> np.arange(WITNESSES, dtype=np.uint64)[:, None]) & np.uint64(1)
    return np.asarray((bits << np.arange(32, dtype=np.uint64)).sum(axis=1), np.uint32)


class Frame:
    """Every term made from number `start` on, as 32 linear forms: one for each bit.

    The algebra lacks residues, and products, quotients and tables of masked words. Those have no forms.
    """

    def __init__(self, start: int, has_two_shares: bool) -> None:
        self.start = start
        self.algebra = Algebra(has_two_shares)
        self._forms: dict[Term, Sequence[int]] = {}
        #: For each term, at least those variables that it holds inside a product.
        self._inside: dict[Term, int] = {}

    def forget(self) -> None:
        """Free what can be worked out again. Later masks and secrets then get new variables."""
        self._forms = {term: forms for term, forms in self._forms.items() if term.born < self.start}
        self._inside = {}
        self.algebra.forget()

    def forms(self, term: Term) -> Sequence[int]:
        """The linear form of each of a term's bits, lowest first."""
        if self.algebra.work > _MAX_WORK:
            raise ExpressionTooLarge
        known, pending = self._forms, [term]
        while term not in known:
            top = pending[-1]
            if missing := [source for source in top.inputs if source not in known]:
                pending += missing
            elif pending.pop() not in known:
                self._evaluate(top)
        return known[term]

    def inside(self, term: Term) -> int:
        """At least the variables that a term holds inside a product. Call `forms` first."""
        return self._inside.get(term, 0)

    def _evaluate(self, term: Term) -> None:
        algebra = self.algebra
        inputs = [self._forms[source] for source in term.inputs]
        if algebra.size > _MAX_VARIABLES:
            raise ExpressionTooLarge
        match term.op:
            case _ if term.op == "residue" or not all(inputs):
                self._forms[term] = ()
                return
            case "constant":
                forms = [(term.constant >> bit) & 1 for bit in range(32)]
            case "mask":
                forms = [algebra.mask() if (term.varying >> bit) & 1 else 0 for bit in range(32)]
            case "secret":
                columns = _by_bit(term.detail.witnesses)
                forms = [
                    algebra.secret(columns[bit]) if (term.varying >> bit) & 1 else 0 for bit in range(32)
                ]
            case "public":
                forms = [
                    algebra.public(-((term.detail[0] >> bit) & 1))
                    if (term.varying >> bit) & 1
                    else (term.constant >> bit) & 1
                    for bit in range(32)
                ]
            case "leftover":
                origin = frozenset(term.detail)
                forms = [algebra.secret(0, origin) if (term.varying >> bit) & 1 else 0 for bit in range(32)]
            case "route":
                forms = [inputs[0][source] if source >= 0 else 0 for source in term.detail]
            case "xor":
                forms = [a ^ b for a, b in zip(*inputs, strict=True)]
            case "and":
                forms = [algebra.multiply(a, b) for a, b in zip(*inputs, strict=True)]
            case "add" if self._holds_masks(inputs):  # with a ripple carry
                forms, carry = [], 0
                for a, b in zip(*inputs, strict=True):
                    forms.append(a ^ b ^ carry)
                    carry ^= algebra.multiply(a ^ carry, b ^ carry)
            case _:
                forms = [] if self._holds_masks(inputs) else self._new_variables(term, inputs)
        self._forms[term] = forms
        inside = reduce(or_, map(self.inside, term.inputs), 0)
        if term.nonlinear:
            inside = reduce(or_, (form for source in inputs for form in source), inside)
        self._inside[term] = inside

    def _holds_masks(self, words: Iterable[Sequence[int]]) -> bool:
        masked = self.algebra.masks | self.algebra.products
        return any(form & masked for forms in words for form in forms)

    def _new_variables(self, term: Term, inputs: Sequence[Sequence[int]]) -> list[int]:
        """Any function of secrets is a secret, and any function of public words is public."""
        algebra = self.algebra
        origin = algebra.origin(reduce(or_, (form for forms in inputs for form in forms)))
        columns = [0] * 32
        if term.op != "opaque":
            values = [_by_witness([algebra.witness(form) for form in forms]) for forms in inputs]
            columns = _by_bit(apply(term.op, term.detail, values))
        forms = [(term.constant >> bit) & 1 for bit in range(32)]
        for bit in range(32):
            if (term.varying >> bit) & 1:
                forms[bit] = algebra.secret(columns[bit], origin) if origin else algebra.public(columns[bit])
        return forms

    def distinct(self, terms: Iterable[Term]) -> list[int]:
        """The forms of all the terms' bits, each once."""
        return list(dict.fromkeys(form for term in terms for form in self.forms(term)))

    def cut(self, start: int, live: Sequence[Term]) -> "Frame | None":
        """The frame that begins with these words, or None if they are not uniformly masked."""
        old, new = self.algebra, Frame(start, self.algebra.has_two_shares)
        recent = (term for term in live if term.born >= self.start)
        if old.absorb(self.distinct(recent)) or old.absorb(forms := self.distinct(live)):
            return None
        masks, secrets, publics = Gf2Basis(), Gf2Basis(), Gf2Basis()
        parts = [
            (
                masks.coordinates(form & old.masks),
                secrets.coordinates(form & old.secrets),
                publics.coordinates(form & old.publics),
            )
            for form in forms
        ]
        for _ in masks.basis:
            new.algebra.mask()
        for form in secrets.basis:
            new.algebra.secret(old.witness(form), old.origin(form))
        for form in publics.basis:
            new.algebra.public(old.witness(form))
        # The new variables are numbered: the constant, the masks, the secrets, the public bits.
        first_secret = 1 + len(masks.basis)
        rewritten = {
            form: (form & 1) | (mask << 1) | ((secret | (public << len(secrets.basis))) << first_secret)
            for form, (mask, secret, public) in zip(forms, parts, strict=True)
        }
        new._forms = {term: [rewritten[form] for form in self._forms[term]] for term in live}
        return new


class Frames:
    """The frames of one path. It makes cuts as it is asked about later and later terms."""

    def __init__(self, terms: Sequence[Term], shares: int) -> None:
        self._terms = terms
        self._frames = [Frame(0, has_two_shares=shares <= 2)]
        self._live: list[Term] = []
        #: The number of the next term to look at.
        self._next = 0
        #: The linear terms since the last product.
        self._gap = 0
        #: The products in the last frame, and the count at which to try a cut.
        self._products = 0
        self._due = _PRODUCTS

    @property
    def cuts(self) -> int:
        return len(self._frames) - 1

    def holding(self, terms: Iterable[Term]) -> Frame:
        """The latest frame that can express them all, since each passed its cut or was made after it."""
        newest = max(term.born for term in terms)
        while self._next <= newest:
            self._advance(self._terms[self._next])
        oldest = min(term.last_use for term in terms)
        return self._frames[self._index_at(oldest)]

    def are_far_apart(self, terms: Collection[Term]) -> bool:
        """Whether many cuts lie between them, so that it takes long to express them together."""
        first, last = min(term.last_use for term in terms), max(term.born for term in terms)
        return self._index_at(last) - self._index_at(first) > _NEAR

    def is_too_large_for(self, terms: Iterable[Term]) -> bool:
        """Whether the frame that would hold them has passed its limits."""
        algebra = self._frames[self._index_at(min(term.last_use for term in terms))].algebra
        return algebra.work > _MAX_WORK or algebra.size > _MAX_VARIABLES

    def _index_at(self, number: int) -> int:
        return bisect_right(self._frames, number, key=lambda frame: frame.start) - 1

    def _is_due(self) -> bool:
        pressing = self._frames[-1].algebra.work > _PRESSING_WORK and _PRODUCTS <= self._products <= _PATIENCE
        return pressing or self._products >= self._due

    def _advance(self, term: Term) -> None:
        if term.nonlinear and self._gap >= _GAP and self._is_due():
            self._live = [live for live in self._live if live.last_use >= term.born]
            if frame := self._frames[-1].cut(term.born, self._live):
                self._frames.append(frame)
                if len(self._frames) > _KEPT_FRAMES:
                    self._frames[-_KEPT_FRAMES - 1].forget()
                self._products = 0
                self._due = max(_PRODUCTS, len(frame.distinct(self._live)) // _FORMS_PER_PRODUCT)
            elif self._products > _PATIENCE:
                self._due = self._products * 5 // 4
        if term.nonlinear:
            self._gap = 0
            self._products += 1
        else:
            self._gap += 1
        self._live.append(term)
        self._next += 1
