"""What an expression is made from, as far as the random stream is concerned.

Bytes of the stream are numbered through all calls, and so are their bits. A later one has a higher number.
"""

from typing import NamedTuple, TypeAlias

from .words import STREAM, Expr, Word

#: For each bit of a word, lowest first: 0, 1, or the number of the bit of the stream that it is a copy of.
Wiring: TypeAlias = tuple[int, ...]
_BITS = 32
_FIRST_BIT = 2
_BYTES_IN_A_CALL = 1 << 32
_TESTS = ("equal", "below", "choose")


class Origin(NamedTuple):
    """The variables behind a word. `latest` is the highest number of a bit of the stream, or 0."""

    latest: int = 0
    #: Whether there is any other secret, and any variable that is no secret.
    is_given: bool = False
    is_public: bool = False
    #: Whether the result of a comparison went into it.
    has_test: bool = False
    #: Only for a word whose bits are all constants or copies.
    wiring: Wiring | None = None


_CONSTANT = Origin()


def first_bit(call: int, offset: int) -> int:
    """The number of the lowest bit of a byte of the stream."""
    return _FIRST_BIT + 8 * (call * _BYTES_IN_A_CALL + offset)


def word_start(bit: int) -> int:
    """The number of the lowest bit of the word that a bit is in."""
    return bit - (bit - _FIRST_BIT) % _BITS


def _wires(word: Word) -> Wiring | None:
    if isinstance(word, int):
        return tuple((word >> bit) & 1 for bit in range(_BITS))
    return origin_of(word).wiring


def _wiring(expression: Expr) -> Wiring | None:
    if expression.op not in ("and", "or", "left", "right", "signed right"):
        return None
    first, second = expression.operands
    if (a := _wires(first)) is None:
        return None
    if expression.op in ("and", "or"):
        if (b := _wires(second)) is None or any(min(pair) >= _FIRST_BIT for pair in zip(a, b, strict=True)):
            return None
        neutral = int(expression.op == "and")
        return tuple(
            y if x == neutral else x if y == neutral else 1 - neutral for x, y in zip(a, b, strict=True)
        )
    if not isinstance(second, int):
        return None
    amount = min(second, _BITS)
    if expression.op == "left":
        return (0,) * amount + a[: _BITS - amount]
    return a[amount:] + (a[-1] if expression.op == "signed right" else 0,) * amount


def _made_from(expression: Expr) -> Origin:
    """The origin of an expression whose operands have theirs."""
    if expression.op == "variable":
        if expression.detail.buffer != STREAM:
            return Origin(is_given=bool(expression.secret), is_public=not expression.secret)
        first = first_bit(expression.detail.call, expression.detail.offset)
        return Origin(first + 7, wiring=(*range(first, first + 8), *[0] * (_BITS - 8)))
    origins = [operand.origin for operand in expression.operands if isinstance(operand, Expr)]
    latest, is_given, is_public, has_test, _ = origins[0]
    for other in origins[1:]:
        latest, is_given = max(latest, other.latest), is_given or other.is_given
        is_public, has_test = is_public or other.is_public, has_test or other.has_test
    if is_given:
        fields = latest, True, False, False, None
        return next((origin for origin in origins if origin == fields), None) or Origin(*fields)
    has_test |= expression.op in _TESTS or expression.unknown.bit_count() == 1
    return Origin(latest, False, is_public, has_test, _wiring(expression) if latest else None)


def origin_of(word: Word) -> Origin:
    """It is worked out once for each expression. Of one that `is_given`, only `latest` says anything more."""
    if isinstance(word, int):
        return _CONSTANT
    pending = [word]
    while word.origin is None:
        top = pending[-1]
        if missing := [one for one in top.operands if isinstance(one, Expr) and one.origin is None]:
            pending += missing
        else:
            top.origin = top.origin or _made_from(top)
            pending.pop()
    origin: Origin = word.origin
    return origin


def is_drawn(word: Word) -> bool:
    """Whether the word depends on the random stream, and on no other secret."""
    origin = origin_of(word)
    return origin.latest > 0 and not origin.is_given


def stream_bits(word: Word, since: int = _FIRST_BIT) -> set[int]:
    """The bits of the stream, from number `since` on, that a word may depend on."""
    bits: set[int] = set()
    pending, seen = [word], set[Word]()
    while pending:
        top = pending.pop()
        origin = origin_of(top)
        if isinstance(top, int) or origin.latest < since or top in seen:
            continue
        seen.add(top)
        if origin.wiring:
            bits.update(bit for bit in origin.wiring if bit >= since)
        else:
            pending += top.operands
    return bits
