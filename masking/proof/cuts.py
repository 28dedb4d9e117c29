"""Cutting a long computation into frames, each with a small algebra of its own.

A cut is made only where it is exact. The words that pass it must, taken together, be XORs of uniform masks,
secrets and public bits once `Algebra.absorb` has removed their products. They are then rewritten over new
variables with the same joint distribution. Where that fails the frame just goes on, so no cut is taken on
trust.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import or_

from ..algebra import Algebra, Gf2Basis
from .terms import Term

#: A cut is tried before a product that follows this many linear terms, once the frame has this many products.
_GAP, _PRODUCTS = 4, 16
#: The work of a cut grows with the forms that pass, so more of them make for longer frames.
_FORMS_PER_PRODUCT = 64
#: But the work of the checks grows faster than the frame, so this much of it brings the cut forward.
_PRESSING_WORK = 100_000
#: In a frame with more products than this, cuts are tried ever more rarely.
_PATIENCE = 256
_KEPT_FRAMES = 6
_MAX_VARIABLES, _MAX_WORK = 60_000, 10_000_000


class ExpressionTooLarge(Exception):
    """A frame has grown past its limits."""


class Frame:
    """Every term made from number `start` on, as 32 forms."""

    def __init__(self, start: int) -> None:
        self.start, self.algebra = start, Algebra()
        self._forms: dict[Term, Sequence[int]] = {}
        #: For each term, at least those variables that it holds inside a product.
        self._inside: dict[Term, int] = {}

    def forget(self) -> None:
        """Free what can be worked out again. Later masks and secrets then get new variables."""
        self._forms = {term: forms for term, forms in self._forms.items() if term.born < self.start}
        self._inside = {}
        self.algebra.forget()

    def forms(self, term: Term) -> Sequence[int]:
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
        """Call `forms` first."""
        return self._inside.get(term, 0)

    def _evaluate(self, term: Term) -> None:
        algebra, inputs = self.algebra, [self._forms[source] for source in term.inputs]
        if algebra.size > _MAX_VARIABLES:
            raise ExpressionTooLarge
        match term.op:
            case "constant":
                forms = [term.constant >> bit & 1 for bit in range(32)]
            case "mask":
                forms = [algebra.mask() if term.varying >> bit & 1 else 0 for bit in range(32)]
            case "secret":
                forms = [algebra.secret(witness) for witness in term.detail] + [0] * (32 - len(term.detail))
            case "public":
                forms = [
                    algebra.public(-(term.detail[0] >> bit & 1))
                    if term.varying >> bit & 1
                    else term.constant >> bit & 1
                    for bit in range(32)
                ]
            case "leftover":
                origin = frozenset(term.detail)
                forms = [algebra.secret(0, origin) if term.varying >> bit & 1 else 0 for bit in range(32)]
            case "route":
                forms = [inputs[0][source] if source >= 0 else 0 for source in term.detail]
            case "xor":
                forms = [a ^ b for a, b in zip(*inputs, strict=True)]
            case "and":
                forms = [algebra.multiply(a, b) for a, b in zip(*inputs, strict=True)]
            case _:
                forms, carry = [], 0
                for a, b in zip(*inputs, strict=True):
                    forms.append(a ^ b ^ carry)
                    carry ^= algebra.multiply(a ^ carry, b ^ carry)
        self._forms[term] = forms
        inside = reduce(or_, map(self.inside, term.inputs), 0)
        self._inside[term] = reduce(or_, (*inputs[0], *inputs[1]), inside) if term.nonlinear else inside

    def distinct(self, terms: Iterable[Term]) -> list[int]:
        return list(dict.fromkeys(form for term in terms for form in self.forms(term)))

    def cut(self, start: int, live: Sequence[Term]) -> "Frame | None":
        """The frame that begins with these words, or None if they are not uniformly masked."""
        old, new = self.algebra, Frame(start)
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
        first_secret = 1 + len(masks.basis)
        rewritten = {
            form: form & 1 | mask << 1 | (secret | public << len(secrets.basis)) << first_secret
            for form, (mask, secret, public) in zip(forms, parts, strict=True)
        }
        new._forms = {term: [rewritten[form] for form in self._forms[term]] for term in live}
        return new


class Frames:
    """Cuts as it is asked about later and later terms."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self._terms, self._frames = terms, [Frame(0)]
        self._live: list[Term] = []
        self._next = self._gap = self._products = 0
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
        return self._frames[bisect_right(self._frames, oldest, key=lambda frame: frame.start) - 1]

    def _is_due(self) -> bool:
        pressing = self._frames[-1].algebra.work > _PRESSING_WORK and _PRODUCTS <= self._products <= _PATIENCE
        return pressing or self._products >= self._due

    def _advance(self, term: Term) -> None:
        if term.nonlinear and self._gap >= _GAP and self._is_due():
            self._live = [one for one in self._live if one.last_use >= term.born]
            if frame := self._frames[-1].cut(term.born, self._live):
                self._frames.append(frame)
                if len(self._frames) > _KEPT_FRAMES:
                    self._frames[-_KEPT_FRAMES - 1].forget()
                self._products = 0
                self._due = max(_PRODUCTS, len(frame.distinct(self._live)) // _FORMS_PER_PRODUCT)
            elif self._products > _PATIENCE:
                self._due = self._products * 5 // 4
        self._gap = 0 if term.nonlinear else self._gap + 1
        self._products += term.nonlinear
        self._live.append(term)
        self._next += 1
