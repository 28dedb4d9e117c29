"""Machine words as numbers or as expressions over variables.

An expression knows which of its bits are the same for every value of the variables, and which a secret can
change. A word with no unknown bit is always a plain `int`, so public code runs on numbers.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias


class Variable(NamedTuple):
    """A byte of an input buffer in one call or, under `KEPT` and `OPAQUE`, a word that may be anything.

    A `KEPT` variable is what earlier calls left at the address `offset`.
    """

    buffer: str
    call: int
    offset: int


KEPT, OPAQUE = "kept", "opaque"
#: The words that generators give. Word n of a call is the bytes 4n to 4n + 3.
STREAM = "stream"
#: So many expressions are remembered, to be recognised when they are made again.
_REMEMBERED = 100_000


class Shape(NamedTuple):
    """All that is remembered of a word: its known bits' value, its unknown bits, and the secret ones."""

    value: int
    unknown: int = 0
    secret: int = 0

    def join(self, other: "Shape") -> "Shape":
        """The narrowest shape that covers both."""
        unknown = self.unknown | other.unknown | (self.value ^ other.value)
        return Shape(self.value & ~unknown, unknown, self.secret | other.secret)

    def covers(self, other: "Shape") -> bool:
        """Whether every word of the other shape has this one too."""
        return self.join(other) == self

    def with_bits(self, bits: int, source: "Shape") -> "Shape":
        """This shape, with `bits` taken from another."""
        return Shape(*((own & ~bits) | (other & bits) for own, other in zip(self, source, strict=True)))


class Expr:
    """A word with unknown bits. `detail` is a variable's name, or a table's addresses."""

    __slots__ = ("detail", "op", "operands", "origin", "secret", "unknown", "value")

    def __init__(
        self, op: str, operands: tuple["Word", ...], value: int, unknown: int, secret: int, detail: Any = None
    ) -> None:
        self.op, self.operands, self.detail = op, operands, detail
        self.value, self.unknown, self.secret = value, unknown, secret
        #: What origins.py has worked out, if it was asked.
        self.origin: Any = None


Word: TypeAlias = int | Expr


def shape_of(word: Word) -> Shape:
    return Shape(word) if isinstance(word, int) else Shape(word.value, word.unknown, word.secret)


def is_secret(word: Word) -> bool:
    return not isinstance(word, int) and word.secret != 0


def behind(*words: Word) -> Iterator[Expr]:
    """Each expression that the words are made from, themselves included, the nearest first."""
    found = list(dict.fromkeys(word for word in words if isinstance(word, Expr)))
    seen = set(found)
    for expression in found:
        yield expression
        for operand in expression.operands:
            if isinstance(operand, Expr) and operand not in seen:
                seen.add(operand)
                found.append(operand)


def _parts(word: Word) -> tuple[int, int, int]:
    """A word's shape as a plain tuple, which is quicker to make than a `Shape`."""
    return (word, 0, 0) if isinstance(word, int) else (word.value, word.unknown, word.secret)


def _same(a: Word, b: Word) -> bool:
    return a is b or (isinstance(a, int) and a == b)


class Words:
    """Arithmetic on words of one width. A comparison gives 0 or 1. `rules` has each operation on numbers."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        self.ones = (1 << bits) - 1
        self._made = 0
        self._known: dict[Hashable, Expr] = {}
        ones, signed = self.ones, self.signed
        self.rules: Mapping[str, Callable[..., int]] = {
            "and": lambda a, b: a & b,
            "or": lambda a, b: a | b,
            "xor": lambda a, b: a ^ b,
            "add": lambda a, b: (a + b) & ones,
            "subtract": lambda a, b: (a - b) & ones,
            "multiply": lambda a, b: (a * b) & ones,
            "high product": lambda a, b: (a * b) >> bits,
            "divide": lambda a, b: a // b if b else ones,
            "remainder": lambda a, b: a % b if b else a,
            "left": lambda a, b: (a << min(b, bits)) & ones,
            "right": lambda a, b: a >> min(b, bits),
            "signed right": lambda a, b: (signed(a) >> min(b, bits)) & ones,
            "equal": lambda a, b: int(a == b),
            "below": lambda a, b: int(a < b),
            "choose": lambda condition, a, b: a if condition else b,
            "leading zeros": lambda a: bits - a.bit_length(),
            "declassify": lambda a: a,
        }

    def signed(self, value: int) -> int:
        return value - ((value >> (self.bits - 1)) << self.bits)

    def _make(self, op: str, operands: tuple[Word, ...], value: int, unknown: int, secret: int) -> Word:
        """An expression with this shape, or a plain number if no bit is unknown."""
        unknown &= self.ones
        value &= self.ones & ~unknown
        return self._interned(op, operands, value, unknown, secret & unknown) if unknown else value

    def _interned(
        self, op: str, operands: tuple[Word, ...], value: int, unknown: int, secret: int, detail: Any = None
    ) -> Expr:
        """One operation on the same operands gives the same object, on whatever path or call it is done."""
        key = (op, operands) if detail is None else (detail, operands, value, unknown, secret)
        if (expression := self._known.get(key)) is None:
            if len(self._known) == _REMEMBERED:
                self._known.clear()
            expression = self._known[key] = Expr(op, operands, value, unknown, secret, detail)
        return expression

    def _mixed(self, op: str, operands: tuple[Word, ...], unknown: int) -> Word:
        """Any bit of an operand may change any of the `unknown` bits. The others are zero."""
        if all(isinstance(operand, int) for operand in operands):
            return self.rules[op](*operands)
        return self._make(op, operands, 0, unknown, unknown if any(map(is_secret, operands)) else 0)

    def with_operands(self, a: Expr, operands: tuple[Word, ...]) -> Expr:
        """The same operation on other operands, which have the shapes of its own."""
        return self._interned(a.op, operands, a.value, a.unknown, a.secret, a.detail)

    # Variables

    def variable(self, name: Variable, shape: Shape) -> Word:
        return self._interned("variable", (), *shape, name) if shape.unknown else shape.value

    def anything(self, shape: Shape) -> Word:
        """A new variable that has nothing to do with any other."""
        self._made += 1
        return self.variable(Variable(OPAQUE, 0, self._made), shape)

    def opaque(self, *operands: Word, bits: int | None = None) -> Word:
        """The result of an operation that has no rule here."""
        unknown = self.ones if bits is None else (1 << bits) - 1
        return self.anything(Shape(0, unknown, unknown if any(map(is_secret, operands)) else 0))

    def declassify(self, a: Word) -> Word:
        """The same value, with no bit secret."""
        return a if isinstance(a, int) else self._make("declassify", (a,), a.value, a.unknown, 0)

    # Logic

    def bit_and(self, a: Word, b: Word) -> Word:
        if isinstance(a, int):
            if isinstance(b, int):
                return a & b
            a, b = b, a
        value, unknown, secret = _parts(b)
        may_a, may_b = a.value | a.unknown, value | unknown
        if a is b or not may_a & ~value:
            return a
        unknown = (a.unknown & may_b) | (unknown & may_a)
        return self._make("and", (a, b), a.value & value, unknown, (a.secret & may_b) | (secret & may_a))

    def bit_or(self, a: Word, b: Word) -> Word:
        if isinstance(a, int):
            if isinstance(b, int):
                return a | b
            a, b = b, a
        if a is b or b == 0:
            return a
        value, unknown, secret = _parts(b)
        value |= a.value
        return self._make("or", (a, b), value, (a.unknown | unknown) & ~value, a.secret | secret)

    def xor(self, a: Word, b: Word) -> Word:
        if isinstance(a, int):
            if isinstance(b, int):
                return a ^ b
            a, b = b, a
        if a is b:
            return 0
        if b == 0:
            return a
        for one, other in ((a, b), (b, a)):  # a mask that is taken off again
            if isinstance(one, Expr) and one.op == "xor" and other in one.operands:
                return one.operands[1 - one.operands.index(other)]
        value, unknown, secret = _parts(b)
        return self._make("xor", (a, b), a.value ^ value, a.unknown | unknown, a.secret | secret)

    def invert(self, a: Word) -> Word:
        return self.xor(a, self.ones)

    def choose(self, condition: Word, a: Word, b: Word) -> Word:
        """`a` where the condition is 1, and `b` where it is 0."""
        if isinstance(condition, int):
            return a if condition else b
        if _same(a, b):
            return a
        value, unknown, secret = shape_of(a).join(shape_of(b))
        return self._make(
            "choose", (condition, a, b), value, unknown, unknown if condition.secret else secret
        )

    def look_up(self, address: Expr, table: Mapping[int, Word]) -> Word:
        """The entry at an address that is sure to be in the table, whose addresses ascend."""
        entries = tuple(table.values())
        if all(_same(entry, entries[0]) for entry in entries):
            return entries[0]
        shape = shape_of(entries[0])
        for other in set(map(shape_of, entries)):
            shape = shape.join(other)
        secret = shape.unknown if address.secret else shape.secret
        return self._interned(
            "look up", (address, *entries), shape.value, shape.unknown, secret, tuple(table)
        )

    # Shifts and fields

    def shift(self, op: str, a: Word, amount: Word) -> Word:
        """`op` is left, right or signed right. An amount may pass the width."""
        if not isinstance(amount, int):
            return 0 if a == 0 else self._mixed(op, (a, amount), self.ones)
        rule = self.rules[op]
        if isinstance(a, int):
            return rule(a, amount)
        if not amount:
            return a
        return self._make(
            op, (a, amount), rule(a.value, amount), rule(a.unknown, amount), rule(a.secret, amount)
        )

    def left(self, a: Word, amount: Word) -> Word:
        return self.shift("left", a, amount)

    def right(self, a: Word, amount: Word) -> Word:
        return self.shift("right", a, amount)

    def rotate(self, a: Word, amount: Word, bits: int) -> Word:
        """To the right, within the low `bits` bits, which are all that `a` has."""
        amount = self.bit_and(amount, bits - 1)
        around = self.bit_and(self.left(a, self.subtract(bits, amount)), (1 << bits) - 1)
        return self.bit_or(self.right(a, amount), around)

    def field(self, a: Word, lowest: int, width: int, signed: bool = False) -> Word:
        """The `width` bits from bit `lowest`, extended with zeros or with their sign."""
        if not signed:
            return self.bit_and(self.right(a, lowest), (1 << width) - 1)
        return self.shift("signed right", self.left(a, self.bits - lowest - width), self.bits - width)

    def insert(self, into: Word, source: Word, lowest: int, width: int) -> Word:
        """The low `width` bits of `source` replace those of `into` from bit `lowest`."""
        place = (((1 << width) - 1) << lowest) & self.ones
        return self.bit_or(
            self.bit_and(into, self.ones & ~place), self.bit_and(self.left(source, lowest), place)
        )

    @staticmethod
    def narrowed(a: Word, bits: int) -> Word:
        """A word that has the same value in those bits, without what was inserted only into the others."""
        while isinstance(a, Expr) and a.op in ("and", "or"):
            first, second = a.operands
            if (a.op == "and" and isinstance(second, int) and not bits & ~second) or (
                a.op == "or" and not bits & Words.largest(second)
            ):
                a = first
            elif a.op == "or" and not bits & Words.largest(first):
                a = second
            else:
                break
        return a

    def reverse(self, a: Word, unit: int, bits: int) -> Word:
        """The low `bits` bits, with their groups of `unit` bits in the opposite order."""
        result: Word = 0
        for lowest in range(0, bits, unit):
            result = self.bit_or(result, self.left(self.field(a, lowest, unit), bits - unit - lowest))
        return result

    # Arithmetic

    def add(self, a: Word, b: Word) -> Word:
        if isinstance(a, int):
            if isinstance(b, int):
                return (a + b) & self.ones
            a, b = b, a
        if b == 0:
            return a
        value, unknown, secret = _parts(b)
        # A carry goes no further than it does between the smallest and the largest sum.
        smallest = a.value + value
        unknown = (smallest ^ (smallest + a.unknown + unknown)) | a.unknown | unknown
        secret |= a.secret
        # `secret | -secret` is every bit from the lowest secret one up, which its carry may reach.
        return self._make("add", (a, b), smallest, unknown, secret | -secret)

    def subtract(self, a: Word, b: Word) -> Word:
        if isinstance(b, int):
            return self.add(a, -b & self.ones)
        if a is b:
            return 0
        value, unknown, secret = _parts(a)
        middle = value - b.value
        unknown = ((middle + unknown) ^ (middle - b.unknown)) | unknown | b.unknown
        secret |= b.secret
        return self._make("subtract", (a, b), middle, unknown, secret | -secret)

    def multiply(self, a: Word, b: Word) -> Word:
        if isinstance(a, int) and isinstance(b, int):
            return (a * b) & self.ones
        value_a, unknown_a, secret_a = _parts(a)
        value_b, unknown_b, secret_b = _parts(b)
        most_a, most_b = value_a | unknown_a, value_b | unknown_b
        # The product has as many low zeros as both factors together, and is at most that of their largest.
        lowest = (most_a & -most_a) * (most_b & -most_b)
        unknown = ((1 << (most_a * most_b).bit_length()) - 1) & -lowest
        secret = secret_a | secret_b
        return self._make("multiply", (a, b), 0, unknown, secret | -secret)

    def high_product(self, a: Word, b: Word, signed_a: bool = False, signed_b: bool = False) -> Word:
        """The upper word of the double-width product."""
        most = (self.largest(a) * self.largest(b)) >> self.bits
        high = self._mixed("high product", (a, b), (1 << most.bit_length()) - 1)
        for factor, other, is_signed in ((a, b, signed_a), (b, a, signed_b)):
            if is_signed:
                high = self.subtract(high, self.bit_and(self.shift("signed right", factor, self.bits), other))
        return high

    def divide(self, a: Word, b: Word, signed: bool = False, op: str = "divide") -> Word:
        """The quotient or, with `op` as `remainder`, that. Dividing by zero gives all ones, or `a`."""
        if signed:
            sign_a, sign_b = (self.shift("signed right", one, self.bits) for one in (a, b))
            result = self.divide(self._negated(a, sign_a), self._negated(b, sign_b), op=op)
            if op == "remainder":
                return self._negated(result, sign_a)
            return self.choose(self.equal(b, 0), self.ones, self._negated(result, self.xor(sign_a, sign_b)))
        most = self.ones
        if isinstance(b, int) and b:
            most = b - 1 if op == "remainder" else self.largest(a) // b
        return self._mixed(op, (a, b), (1 << most.bit_length()) - 1)

    def _negated(self, a: Word, sign: Word) -> Word:
        """Minus `a` where `sign` is all ones."""
        return self.subtract(self.xor(a, sign), sign)

    def leading_zeros(self, a: Word) -> Word:
        return self._mixed("leading zeros", (a,), 2 * self.bits - 1)

    # Comparisons

    @staticmethod
    def largest(a: Word) -> int:
        return a if isinstance(a, int) else a.value | a.unknown

    def span(self, a: Word, depth: int = 4) -> tuple[int, int]:
        """Bounds on a word. For a sum, such as a table's address and an index, they beat its known bits."""
        lowest, highest = _parts(a)[0], self.largest(a)
        if isinstance(a, Expr) and a.op == "add" and depth:
            (low_a, high_a), (low_b, high_b) = (self.span(operand, depth - 1) for operand in a.operands)
            wraps = (low_a + low_b) >> self.bits
            if wraps == ((high_a + high_b) >> self.bits):
                return (low_a + low_b) & self.ones, (high_a + high_b) & self.ones
        return lowest, highest

    def equal(self, a: Word, b: Word) -> Word:
        value_a, unknown_a, _ = _parts(a)
        value_b, unknown_b, _ = _parts(b)
        if (value_a ^ value_b) & ~(unknown_a | unknown_b):
            return 0
        return 1 if a is b else self._mixed("equal", (a, b), 1)

    def differs(self, a: Word, b: Word) -> Word:
        return self.xor(self.equal(a, b), 1)

    def below(self, a: Word, b: Word, signed: bool = False) -> Word:
        """1 where a < b, and otherwise 0."""
        if signed:
            top = 1 << (self.bits - 1)
            a, b = self.xor(a, top), self.xor(b, top)
        if self.largest(a) < _parts(b)[0]:
            return 1
        if a is b or _parts(a)[0] >= self.largest(b):
            return 0
        return self._mixed("below", (a, b), 1)
