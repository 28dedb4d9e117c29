"""Words as expressions over masks and secrets. Bits that are public are folded away at once."""

from collections.abc import Sequence
from functools import cache, lru_cache

from ...core.isa.instruction import Shift
from ..circuit import ONES

#: For each bit of a result, the position that it comes from, or `ZERO_BIT`.
Route = tuple[int, ...]
ZERO_BIT = -1
IDENTITY: Route = tuple(range(32))
#: A public word may have any value. A leftover is what an earlier call left at the address in its `detail`.
LEAVES = ("mask", "secret", "public", "leftover")


class Term:
    """A 32-bit word, as an operation on earlier terms.

    `op` is constant, one of the `LEAVES`, route, xor, and, or add.

    The bits outside `varying` are `constant`, and those outside `shared` depend only on public values.
    Terms are numbered as they are made. `last_use` is the number of the last one made from this one.
    """

    __slots__ = ("born", "constant", "detail", "inputs", "last_use", "op", "shared", "varying")

    def __init__(
        self,
        op: str,
        inputs: tuple["Term", ...] = (),
        varying: int = 0,
        constant: int = 0,
        detail: Sequence[int] = (),
        born: int = -1,
        shared: int = 0,
    ) -> None:
        self.op, self.inputs, self.detail = op, inputs, detail
        self.varying = varying
        self.constant = constant & ~varying & ONES
        self.shared = shared & varying
        self.born = self.last_use = born

    @property
    def nonlinear(self) -> bool:
        return self.op == "add" or (
            self.op == "and" and bool(self.inputs[0].varying & self.inputs[1].varying)
        )


def constant(value: int) -> Term:
    return Term("constant", constant=value)


def leaves_of(term: Term) -> set[Term]:
    """The masks, secrets, public words and leftovers that a term is made from."""
    seen, waiting = {term}, [term]
    while waiting:
        new = set(waiting.pop().inputs) - seen
        seen |= new
        waiting += new
    return {source for source in seen if source.op in LEAVES}


@lru_cache(maxsize=1 << 14)
def _routed(value: int, route: Route) -> int:
    return sum(((value >> source) & 1) << bit for bit, source in enumerate(route) if source >= 0)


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
        detail: Sequence[int] = (),
    ) -> Term:
        if not varying:
            return constant(value)
        term = Term(op, inputs, varying, value, detail=detail, born=len(self.made), shared=shared)
        self.made.append(term)
        for source in inputs:
            source.last_use = term.born
        return term

    def mask(self, bits: int) -> Term:
        return self._make("mask", (), varying=(1 << bits) - 1, shared=ONES)

    def secret(self, witnesses: Sequence[int]) -> Term:
        """`witnesses` holds, for each bit, its values on the algebra's real inputs."""
        return self._make("secret", (), varying=(1 << len(witnesses)) - 1, shared=ONES, detail=witnesses)

    def public(self, bits: int, example: int) -> Term:
        """Those bits may be anything. `example` gives the others, and a value that they really have."""
        return self._make("public", (), varying=bits, shared=0, value=example, detail=(example,))

    def leftover(self, bits: int, address: int) -> Term:
        return self._make("leftover", (), varying=bits, shared=ONES, detail=(address,))

    def route(self, a: Term, route: Route) -> Term:
        """A word whose bits are those of `a`, moved, copied or cleared."""
        if route == IDENTITY:
            return a
        a = _narrowed(a, _sources(route))
        varying, shared, value = (_routed(bits, route) for bits in (a.varying, a.shared, a.constant))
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

    def add(self, a: Term, b: Term) -> Term:
        if not (a.varying | a.constant) & (b.varying | b.constant):
            return self.xor(a, b)
        # A carry can reach every higher bit. `x & -x` is the lowest bit of x, and `x | -x` all from there up.
        lowest = (a.varying | b.varying) & -(a.varying | b.varying)
        shared = a.shared | b.shared
        return self._make(
            "add", (a, b), varying=-lowest & ONES, shared=shared | -shared, value=a.constant + b.constant
        )

    def subtract(self, a: Term, b: Term) -> Term:
        return self.invert(self.add(self.invert(a), b))

    def times(self, a: Term, factor: int) -> Term:
        """The product with a known factor, by shifts and additions."""
        total = constant(0)
        for bit in range(32):
            if (factor >> bit) & 1:
                total = self.add(total, self.route(a, shift_route(Shift.LSL, bit)))
        return total
