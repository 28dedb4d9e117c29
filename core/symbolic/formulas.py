"""Expressions as formulas for the Z3 solver."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import z3

from ..integers import ceil_div
from .words import Expr, Variable, Word, Words, behind

#: Z3 gets this many of the expressions behind a question. Those further back are left free.
_MOST_EXPRESSIONS = 4000
#: Z3's own measure of work, which unlike time gives the same answers on every machine. It is about a second.
_EFFORT = 4_000_000
#: Making a formula takes about as long as this much of that work.
_EFFORT_PER_FORMULA = 200
#: The width of the numbers whose division by a constant is recognised.
_DIVIDEND_BITS = 32


class SolverAnswer(NamedTuple):
    """Whether the conditions may all hold, values that may show it, and the work that it took."""

    possible: bool
    values: dict[Variable, int]
    effort: int


def _divisions(factor: int) -> Iterator[tuple[int, int]]:
    """Each divisor and shift for which `x * factor >> 32 + shift` is `x // divisor` for all 32-bit x.

    The condition is theorem 4.2 of Granlund and Montgomery, "Division by invariant integers using
    multiplication" (PLDI 1994).
    """
    for shift in range(_DIVIDEND_BITS):
        power = 1 << (_DIVIDEND_BITS + shift)
        divisor = ceil_div(power, factor)
        if (divisor >> _DIVIDEND_BITS) == 0 and factor * divisor - power <= (1 << shift):
            yield divisor, shift


class Formulas:
    """A translator of expressions into Z3's formulas, for words of `bits` bits."""

    def __init__(self, bits: int) -> None:
        self._bits = bits
        self._context = z3.Context()
        #: The formulas in which nothing was left free. They serve every question.
        self._whole: dict[Expr, Any] = {}
        self._variables: dict[Variable, Any] = {}
        self._spent = 0
        zero, one = self._number(0), self._number(1)
        self._rules: Mapping[str, Callable[..., Any]] = {
            "and": lambda a, b: a & b,
            "or": lambda a, b: a | b,
            "xor": lambda a, b: a ^ b,
            "add": lambda a, b: a + b,
            "subtract": lambda a, b: a - b,
            "multiply": lambda a, b: a * b,
            "high product": self._high_product,
            "divide": z3.UDiv,
            "remainder": z3.URem,
            "left": lambda a, b: a << b,
            "right": z3.LShR,
            "signed right": lambda a, b: a >> b,
            "equal": lambda a, b: z3.If(a == b, one, zero),
            "below": lambda a, b: z3.If(z3.ULT(a, b), one, zero),
            "choose": lambda condition, a, b: z3.If(condition != zero, a, b),
            "leading zeros": self._leading_zeros,
            "declassify": lambda a: a,
        }

    def _number(self, value: int) -> Any:
        return z3.BitVecVal(value, self._bits, self._context)

    def _high_product(self, a: Any, b: Any) -> Any:
        bits = self._bits
        return z3.Extract(2 * bits - 1, bits, z3.ZeroExt(bits, a) * z3.ZeroExt(bits, b))

    def _leading_zeros(self, a: Any) -> Any:
        count = self._number(self._bits)
        for position in range(self._bits):
            is_set = z3.Extract(position, position, a) == 1
            count = z3.If(is_set, self._number(self._bits - 1 - position), count)
        return count

    def _free(self, expression: Expr) -> Any:
        """A formula that may have any value within the expression's known bits."""
        free = z3.FreshConst(z3.BitVecSort(self._bits, self._context))
        if expression.op == "variable":
            free = self._variables.setdefault(expression.detail, free)
        return (free & expression.unknown) | expression.value

    def _formula(self, expression: Expr, known: Mapping[Expr, Any]) -> Any:
        def of(word: Word) -> Any:
            return self._number(word) if isinstance(word, int) else known[word]

        if expression.op != "look up":
            return self._rules[expression.op](*map(of, expression.operands))
        address, *entries = expression.operands
        places: dict[Word, list[int]] = {}
        for at, entry in zip(expression.detail, entries, strict=True):
            places.setdefault(entry, []).append(at)
        commonest, *others = sorted(places, key=lambda entry: -len(places[entry]))
        formula = of(commonest)
        for entry in others:
            formula = z3.If(z3.Or([of(address) == at for at in places[entry]]), of(entry), formula)
        return formula

    def _translate(self, roots: Iterable[Expr], near: Collection[Expr], known: dict[Expr, Any]) -> None:
        pending = list(roots)
        while pending:
            top = pending[-1]
            if top in known:
                pending.pop()
            elif top.op == "variable" or top not in near:
                known[top] = self._free(top)
            elif missing := [word for word in top.operands if isinstance(word, Expr) and word not in known]:
                pending += missing
            else:
                known[top] = self._formula(top, known)

    def _remainders(self, product: Expr, known: Mapping[Expr, Any]) -> Iterator[Any]:
        """Bounds on the remainder, if this product is a division by a constant.

        Compilers divide by a constant with a product. Z3 cannot see that the remainder is small.
        """
        factor, dividend = sorted(product.operands, key=lambda word: isinstance(word, Expr))
        if isinstance(factor, Expr) or isinstance(dividend, int) or Words.largest(dividend) >> _DIVIDEND_BITS:
            return
        x, high = known[dividend], known[product]
        if self._bits > _DIVIDEND_BITS:
            high = z3.LShR(high, _DIVIDEND_BITS)
        if 0 < factor < (1 << _DIVIDEND_BITS):
            for divisor, shift in _divisions(factor):
                yield z3.ULT(x - z3.LShR(high, shift) * divisor, divisor)
            for divisor, shift in _divisions(factor + (1 << _DIVIDEND_BITS)):  # a factor of 33 bits
                if shift:
                    yield z3.ULT(x - z3.LShR(z3.LShR(x - high, 1) + high, shift - 1) * divisor, divisor)

    def solve(self, conditions: Sequence[Word], held: Mapping[Variable, int]) -> SolverAnswer:
        """Ask whether all the conditions can be nonzero. The variables in `held` must keep those values."""
        roots = [condition for condition in conditions if isinstance(condition, Expr)]
        near = dict.fromkeys(islice(behind(*roots), _MOST_EXPRESSIONS))
        known = self._whole if len(near) < _MOST_EXPRESSIONS else {}
        before = len(known)
        self._translate(roots, near, known)

        solver = z3.SimpleSolver(ctx=self._context)
        solver.set("rlimit", _EFFORT)
        solver.add(*(known[root] != 0 for root in roots))
        variables = [expression for expression in near if expression.op == "variable"]
        for variable in variables:
            if variable.detail in held:
                solver.add(known[variable] == ((held[variable.detail] & variable.unknown) | variable.value))
        product = "high product" if self._bits == _DIVIDEND_BITS else "multiply"
        for expression in near:
            if expression.op == product:
                solver.add(*self._remainders(expression, known))
        answer = solver.check()

        spent = solver.statistics().get_key_value("rlimit count")  # by all solvers of this context
        effort = spent - self._spent + _EFFORT_PER_FORMULA * (len(known) - before)
        self._spent = spent
        if answer != z3.sat:
            return SolverAnswer(possible=answer != z3.unsat, values={}, effort=effort)
        model = solver.model()
        chosen = {variable.detail: model[self._variables[variable.detail]] for variable in variables}
        values = {name: value.as_long() for name, value in chosen.items() if value is not None}
        return SolverAnswer(possible=True, values=values, effort=effort)
