"""The two questions that the verifier asks of a frame: does any one bit leak, and does a whole word?"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce
from itertools import islice
from operator import or_, xor
from typing import NamedTuple

from .algebra import WITNESSES, Algebra, Chances
from .frames import Frame
from .terms import Term

#: How many operations of a word are undone before it is given up.
_MAX_DEPTH = 24
#: How many doubtful bits of one word are tried for a counterexample.
_MAX_TRIES = 8


class Failure(NamedTuple):
    """Two witnesses on which `what` is 1 with different chances. With none, it is only unproved."""

    what: str
    witnesses: tuple[int, ...] = ()
    chances: tuple[float, ...] = ()


def _confirm(algebra: Algebra, what: str, chances: Chances | None) -> Failure:
    """The table takes its secrets to be free. Real inputs show whether they can differ so."""
    if chances is None:
        return Failure(what)
    columns = [algebra.witness(form) for form in chances.secrets]
    found = [chances.table[sum((c >> i & 1) << at for at, c in enumerate(columns))] for i in range(WITNESSES)]
    low, high = (found.index(extreme(found)) for extreme in (min, max))
    return Failure(what) if low == high else Failure(what, (low, high), (found[low], found[high]))


def _worst(failures: Iterable[Failure]) -> Failure | None:
    first = None
    for failure in failures:
        if failure.witnesses:
            return failure
        first = first or failure
    return first


def _free(frame: Frame, terms: Iterable[Term]) -> int:
    """The masks that none of the terms holds inside a product."""
    return frame.algebra.masks & ~reduce(or_, map(frame.inside, terms), 0)


def _operands(terms: Iterable[Term]) -> list[Term]:
    """Words of which each bit of these is a function, bit by bit, with the outermost products undone."""
    found: list[Term] = []
    for term in terms:
        while term.op == "xor" and not term.inputs[1].varying:
            term = term.inputs[0]
        found += _operands(term.inputs) if term.op == "and" else [term] * bool(term.varying)
    return list(dict.fromkeys(found))


def _uniform(forms: Sequence[int], frees: Sequence[int]) -> bool:
    """Whether the forms are jointly uniform because each has a free mask that those before it lack."""
    earlier = 0
    for form, free in zip(forms, frees, strict=True):
        if form > 1 and not form & free & ~earlier:
            return False
        earlier |= form
    return True


def check_bits(frame: Frame, terms: Collection[Term]) -> Failure | None:
    """Is each bit of the terms' XOR 1 with a chance that no secret changes?"""
    algebra, columns = frame.algebra, [frame.forms(term) for term in terms]
    free = _free(frame, terms)
    forms = columns[0] if len(columns) == 1 else [reduce(xor, bits) for bits in zip(*columns, strict=True)]
    doubtful = [bit for bit, form in enumerate(forms) if form > 1 and not form & free]
    if not doubtful:
        return None
    operands = sorted(_operands(terms), key=lambda term: (frame.inside(term).bit_count(), term.born))
    if all(operand.last_use >= frame.start for operand in operands):
        frees = [_free(frame, operands[: count + 1]) for count in range(len(operands))]
        lanes = list(zip(*map(frame.forms, operands), strict=True))
        doubtful = [bit for bit in doubtful if not _uniform(lanes[bit], frees)]

    def failures() -> Iterator[Failure]:
        for bit in doubtful:
            chances = algebra.chances(forms[bit])
            if chances is None or not chances.constant:
                yield _confirm(algebra, f"bit {bit}", chances)

    return _worst(islice(failures(), _MAX_TRIES))


def _independent(forms: Iterable[int], free: int) -> bool:
    """Whether every XOR of the forms either holds a free mask or is constant."""
    pivots: dict[int, int] = {}
    for form in forms:
        while (top := (form & free).bit_length()) in pivots:
            form ^= pivots[top]
        if top:
            pivots[top] = form
        elif form > 1:
            return False
    return True


def check_word(frame: Frame, term: Term) -> Failure | None:
    """Are the word's 32 bits, taken together, independent of the secrets?"""
    algebra, forms = frame.algebra, frame.forms(term)
    if _independent(forms, _free(frame, [term])):
        return None
    # A function of words that show nothing together shows nothing either.
    words, depth = [term], 0
    while depth < _MAX_DEPTH:
        exposed = algebra.exposed_secrets(frame.distinct(words))
        if exposed == []:
            return None
        if exposed and depth == 0:
            what = "an XOR of its bits"
            return _worst(_confirm(algebra, what, Chances((form,), (0.0, 1.0))) for form in exposed)
        last = max(words, key=lambda word: word.born)
        if exposed or last.born < frame.start or not last.inputs:
            break
        words = [word for word in dict.fromkeys([*words, *last.inputs]) if word.varying and word is not last]
        depth += 1
    return Failure("the word as a whole")
