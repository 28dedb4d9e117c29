"""Words as expressions over masks and secrets. Bits that are public are folded away at once."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

from ....core.isa.instruction import Shift
from ...circuit import ONES
from .numbers import computed

#: For each bit of a result, the position that it comes from, or `ZERO_BIT`.
Route = tuple[int, ...]
ZERO_BIT = -1
IDENTITY: Route = tuple(range(32))
#: The bits of a mask are uniform. A residue is a mask that is uniform below the modulus in its `detail`.
#: A public word may have any value. A leftover is what an earlier call left at the address in its `detail`.
LEAVES = ("mask", "residue", "secret", "public", "leftover")
MASKS = ("mask", "residue")
#: The operations that keep the bits of a word apart.
_BITWISE = frozenset({"mask", "secret", "public", "leftover", "route", "xor", "and"})


class SecretValues(NamedTuple):
    """The `detail` of a secret: it is less than `bound`, and has these values on the witnesses."""

    bound: int
    witnesses: Sequence[int]


class Term:
    """A 32-bit word, as an operation on earlier terms.

    `op` is constant, one of the `LEAVES`, an operation that numbers.py can compute, or `opaque` for some
    function of the inputs.

    The bits outside `varying` are `constant`, and those outside `shared` depend only on public values.
    Terms are numbered as they are made. `last_use` is the number of the last one made from this one.
    `shares` is the set of the inputs' shares that it is made from, as sharewise.py numbers them.

    It `is_bitwise` if it is made by logic and moves alone. It `is_exact` if its value is known on the
    witnesses, so that it can be part of a counterexample.
    """

    __slots__ = (
        "born",
        "constant",
        "detail",
        "inputs",
        "is_bitwise",
        "is_exact",
        "last_use",
        "op",
        "shared",
        "shares",
        "varying",
    )

    def __init__(
        self,
        op: str,
        inputs: tuple["Term", ...] = (),
        varying: int = 0,
        constant: int = 0,
        detail: Any = (),
        born: int = -1,
        shared: int = 0,
    ) -> None:
        self.op, self.inputs, self.detail = op, inputs, detail
        self.varying = varying
        self.constant = constant & ~varying & ONES
        self.shared = shared & varying
        self.born = self.last_use = born
        self.shares = 0
        self.is_bitwise, self.is_exact = op in _BITWISE or not varying, op != "opaque"

    @property
    def nonlinear(self) -> bool:
        if self.op == "and":
            return bool(self.inputs[0].varying & self.inputs[1].varying)
        return bool(self.inputs) and self.op not in _BITWISE

    @property
    def largest(self) -> int:
        return self.varying | self.constant


def constant(value: int) -> Term:
    return Term("constant", constant=value)


def leaves_of(terms: Sequence[Term]) -> set[Term]:
    """The masks, secrets, public words and leftovers that some terms are made from."""
    seen, waiting = set(terms), list(terms)
    while waiting:
        new = set(waiting.pop().inputs) - seen
        seen |= new
        waiting += new
    return {source for source in seen if source.op in LEAVES}


@lru_cache(maxsize=1 << 14)
def routed(value: int, route: Route) -> int:
    return sum(((value >> source) & 1) << bit for bit, source in enumerate(route) if source >= 0)


def up_to_highest(bits: int) -> int:
    """Every bit from bit 0 up to the highest of these."""
    return (1 << bits.bit_length()) - 1


@cache
def shift_route(kind: Shift, amount: int) -> Route:
    """The route of a shift or a rotation by a known amount."""
    if kind == Shift.ROR:
        return tuple((bit + amount) % 32 for bit in range(32))
    if kind == Shift.LSL:
        return tuple(max(bit - amount, ZERO_BIT) for bit in range(32))
    fill = 31 if kind == Shift.ASR else ZERO_BIT
    return tuple(bit + amount if bit + amount < 32 else fill for bit in range(32))


@cache
def field_route(lowest: int, width: int, signed: bool = False, to: int = 0) -> Route:
    """`width` bits from position `lowest` go to position `to`."""
    above = (lowest + width - 1) % 32 if signed else ZERO_BIT
    return ((ZERO_BIT,) * to + tuple((lowest + bit) % 32 for bit in range(width)) + (above,) * 32)[:32]


@cache
def _sources(route: Route) -> int:
    return sum(1 << source for source in set(route) if source >= 0)


def _narrowed(term: Term, bits: int) -> Term:
    """An earlier term that agrees on these bits, so that one byte does not keep its neighbours alive."""
    while term.op in ("xor", "and"):
        idle = 0 if term.op == "xor" else bits
        pairs = (term.inputs, term.inputs[::-1])
        kept = next((a for a, b in pairs if not b.varying & bits and (b.constant & bits) == idle), None)
        if kept is None:
            break
        term = kept
    return term


class Terms:
    """A maker of terms. `made` lists, in order, those that are not constant."""

    def __init__(self) -> None:
        self.made: list[Term] = []

    def _make(
        self,
        op: str,
        inputs: tuple[Term, ...],
        *,
        varying: int,
        shared: int,
        value: int = 0,
        detail: Any = (),
    ) -> Term:
        if not varying:
            return constant(value)
        term = Term(op, inputs, varying, value, detail=detail, born=len(self.made), shared=shared)
        self.made.append(term)
        for source in inputs:
            source.last_use = term.born
            term.shares |= source.shares
            term.is_bitwise &= source.is_bitwise
            term.is_exact &= source.is_exact
        return term

    def mask(self, bits: int) -> Term:
        return self._make("mask", (), varying=(1 << bits) - 1, shared=ONES)

    def residue(self, modulus: int) -> Term:
        return self._make("residue", (), varying=up_to_highest(modulus - 1), shared=ONES, detail=modulus)

    def secret(self, bound: int, witnesses: Sequence[int]) -> Term:
        """A word below `bound`, with its value on each of some real inputs."""
        detail = SecretValues(bound, witnesses)
        return self._make("secret", (), varying=up_to_highest(bound - 1), shared=ONES, detail=detail)

    def public(self, bits: int, example: int) -> Term:
        """Those bits may be anything. `example` gives the others, and a value that they really have."""
        return self._make("public", (), varying=bits, shared=0, value=example, detail=(example,))

    def some_public(self) -> Term:
        """A public word of which nothing is known."""
        term = self.public(ONES, 0)
        term.is_exact = False
        return term

    def leftover(self, bits: int, address: int) -> Term:
        return self._make("leftover", (), varying=bits, shared=ONES, detail=(address,))

    def route(self, a: Term, route: Route) -> Term:
        """A word whose bits are those of `a`, moved, copied or cleared."""
        if route == IDENTITY:
            return a
        a = _narrowed(a, _sources(route))
        varying, shared, value = (routed(bits, route) for bits in (a.varying, a.shared, a.constant))
        return self._make("route", (a,), varying=varying, shared=shared, value=value, detail=route)

    def xor(self, a: Term, b: Term) -> Term:
        if a is b:
            return constant(0)
        for one, other in ((a, b), (b, a)):
            if not (other.varying or other.constant):
                return one
        return self._make(
            "xor",
            (a, b),
            varying=a.varying | b.varying,
            shared=a.shared | b.shared,
            value=a.constant ^ b.constant,
        )

    def invert(self, a: Term) -> Term:
        return self.xor(a, constant(ONES))

    def bit_and(self, a: Term, b: Term) -> Term:
        if a is b:
            return a
        varying = (a.varying | b.varying) & (a.varying | a.constant) & (b.varying | b.constant)
        return self._make(
            "and", (a, b), varying=varying, shared=a.shared | b.shared, value=a.constant & b.constant
        )

    def bit_or(self, a: Term, b: Term) -> Term:
        if not (a.varying | a.constant) & (b.varying | b.constant):
            return self.xor(a, b)
        return self.invert(self.bit_and(self.invert(a), self.invert(b)))

    def field(self, a: Term, lowest: int, width: int, signed: bool = False, to: int = 0) -> Term:
        return self.route(a, field_route(lowest, width, signed, to))

    def insert(self, into: Term, source: Term, lowest: int, width: int, to: int) -> Term:
        """`into`, with `width` bits of `source`, from bit `lowest`, put at bit `to`."""
        kept = self.bit_and(into, constant(~((ONES >> (32 - width)) << to)))
        return self.xor(kept, self.field(source, lowest, width, to=to))

    def spread(self, a: Term, bit: int = 0) -> Term:
        """One bit of `a`, in every position."""
        return self.route(a, (bit,) * 32)

    def choose(self, condition: Term, a: Term, b: Term) -> Term:
        """`a` where bit 0 of the condition is 1, and otherwise `b`."""
        return self.xor(b, self.bit_and(self.spread(condition), self.xor(a, b)))

    def add(self, a: Term, b: Term) -> Term:
        if not a.largest & b.largest:
            return self.xor(a, b)
        if a is b:
            return self.route(a, shift_route(Shift.LSL, 1))
        if not a.varying:
            a, b = b, a
        if a.op == "add" and not (b.varying or a.inputs[1].varying):  # so that an index can be got back
            return self.add(a.inputs[0], constant(a.inputs[1].constant + b.constant))
        # A carry goes no further than it does between the smallest and the largest sum.
        smallest = a.constant + b.constant
        varying = ((smallest ^ (a.largest + b.largest)) | a.varying | b.varying) & ONES
        shared = a.shared | b.shared  # `x | -x` is every bit from the lowest of x up
        return self._make("add", (a, b), varying=varying, shared=shared | -shared, value=smallest)

    def subtract(self, a: Term, b: Term) -> Term:
        if not b.varying:
            return self.add(a, constant(-b.constant))
        return self.invert(self.add(self.invert(a), b))

    def function(self, op: str, *inputs: Term, bits: int = ONES, detail: Any = ()) -> Term:
        """An operation in which any bit of an input may change any of those `bits`. The others are zero."""
        if op != "opaque" and not any(source.varying for source in inputs):
            return constant(computed(op, detail, [source.constant for source in inputs]))
        shared = ONES if any(source.shared for source in inputs) else 0
        return self._make(op, inputs, varying=bits & ONES, shared=shared, detail=detail)
