"""Comparisons, carries, products and quotients of terms. A yes or a no is a word that is 1 or 0."""

from functools import reduce

from ....core.isa.instruction import Shift
from ...circuit import ONES
from .terms import Term, Terms, constant, shift_route, up_to_highest

_SHIFTS = {Shift.LSL: "left", Shift.LSR: "right", Shift.ASR: "signed right"}
_SIGN = constant(1 << 31)


class Arithmetic(Terms):
    """A maker of terms that also has the operations which are built from the plain ones."""

    def negation(self, a: Term) -> Term:
        return self.xor(a, constant(1))

    def is_zero(self, a: Term) -> Term:
        zeros = self.invert(a)
        for width in (16, 8, 4, 2, 1):
            zeros = self.bit_and(self.field(zeros, 0, width), self.field(zeros, width, width))
        return zeros

    def carry(self, a: Term, b: Term, total: Term) -> Term:
        """The carry out of a sum of `a`, `b` and perhaps 1, which came to `total`."""
        top_a, top_b, top_total = (self.field(word, 31, 1) for word in (a, b, total))
        differ = self.xor(top_a, top_b)
        return self.xor(top_a, self.bit_and(differ, self.negation(self.xor(top_total, top_a))))

    def overflow(self, a: Term, b: Term, total: Term) -> Term:
        return self.field(self.bit_and(self.xor(a, total), self.xor(b, total)), 31, 1)

    def below(self, a: Term, b: Term, signed: bool = False) -> Term:
        if signed:
            a, b = self.xor(a, _SIGN), self.xor(b, _SIGN)
        return self.negation(self.carry(a, self.invert(b), self.subtract(a, b)))

    def shifted(self, kind: Shift, a: Term, amount: Term) -> Term:
        if not amount.varying:
            return self.route(a, shift_route(kind, amount.constant))
        if kind != Shift.ROR:
            return self.function(_SHIFTS[kind], a, amount)
        amount = self.field(amount, 0, 5)
        around = self.function("left", a, self.subtract(constant(32), amount))
        return self.xor(self.function("right", a, amount), around)

    def multiply(self, a: Term, b: Term) -> Term:
        """The low word of the product. Where nothing can carry, it stays bitwise."""
        for one, other in ((a, b), (b, a)):
            if other.largest <= 1:
                return self.bit_and(one, self.spread(other))
            shifts = [bit for bit in range(32) if (other.constant >> bit) & 1]
            places = [one.largest << bit for bit in shifts]
            if not other.varying and sum(places) == reduce(int.__or__, places, 0):
                copies = (self.route(one, shift_route(Shift.LSL, bit)) for bit in shifts)
                return reduce(self.xor, copies)
        return self.function("multiply", a, b, bits=up_to_highest(a.largest * b.largest))

    def high_product(self, a: Term, b: Term, signed_a: bool, signed_b: bool) -> Term:
        high = self.function("high product", a, b, bits=up_to_highest((a.largest * b.largest) >> 32))
        for factor, other, is_signed in ((a, b, signed_a), (b, a, signed_b)):
            if is_signed:
                high = self.subtract(high, self.bit_and(self.spread(factor, 31), other))
        return high

    def divide(self, op: str, a: Term, b: Term, signed: bool) -> Term:
        """`op` is divide or remainder. Dividing by zero gives all ones, and leaves `a`."""
        if not signed:
            most = a.largest if op == "remainder" or b.constant else ONES
            return self.function(op, a, b, bits=up_to_highest(most))
        sign_a, sign_b = self.spread(a, 31), self.spread(b, 31)
        result = self.function(op, self._negated(a, sign_a), self._negated(b, sign_b))
        if op == "remainder":
            return self._negated(result, sign_a)
        return self.choose(self.is_zero(b), constant(ONES), self._negated(result, self.xor(sign_a, sign_b)))

    def _negated(self, a: Term, sign: Term) -> Term:
        """Minus `a` where `sign` is all ones."""
        return self.subtract(self.xor(a, sign), sign)
