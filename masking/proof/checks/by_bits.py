"""The two questions that the verifier asks of a frame: does any one bit leak, and does a whole word?"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import or_, xor
from typing import NamedTuple

from ....core.gf2 import Gf2Basis, eliminate
from ...algebra import INPUTS, WITNESSES, Algebra, BitDistribution, variables
from ...circuit import ONES
from ..expressions.terms import Term
from .cuts import Frame

#: How many operations of a word are undone before it is given up.
_MAX_DEPTH = 24
#: How many doubtful bits of one word are tried for a counterexample.
_MAX_TRIES = 8


class Failure(NamedTuple):
    """A check that did not pass.

    On the two `witnesses`, `what` is 1 with different `probabilities`. With none, it is only unproved.
    `origin` is that of the secrets which it depends on, if that is known.

    With `samples`, the probabilities are estimated from so many draws of the masks. With `secrets`, those
    replace the values that the two witnesses have.
    """

    what: str
    witnesses: tuple[int, ...] = ()
    probabilities: tuple[float, ...] = ()
    origin: frozenset[int] = frozenset({INPUTS})
    samples: int | None = None
    secrets: tuple[Mapping[Term, int], ...] = ()
    #: Whether the algebra gave up, and whether the old value is from many cuts before the new one.
    is_too_large: bool = False
    is_far: bool = False
    #: Whether an enumeration that has yet to run will answer.
    is_waiting: bool = False
    #: For each bit of a counterexample that leaks, how far apart the inputs can set its probability.
    gaps: tuple[float, ...] = ()

    @property
    def leftovers(self) -> frozenset[int]:
        return self.origin - {INPUTS}

    @property
    def only_leftovers(self) -> bool:
        """Whether it would do no harm if the leftovers told nothing."""
        return INPUTS not in self.origin

    @property
    def is_settled(self) -> bool:
        """Whether it is no use to try another way to ask."""
        return bool(self.witnesses) or self.only_leftovers or self.is_waiting

    def as_unproved(self) -> "Failure":
        return Failure(self.what, origin=self.origin, is_waiting=self.is_waiting)


def _confirm(
    algebra: Algebra, known: Gf2Basis, what: str, distribution: BitDistribution | None
) -> Failure | None:
    """The failure, if any, of a bit whose distribution is not constant or not known.

    The table takes its secrets to be free. Real inputs show whether they can differ so.
    """
    if distribution is None:
        return Failure(what)
    deciding = (form for form in distribution.deciding() if known.express(form & algebra.secrets) is None)
    origin = algebra.origin(reduce(or_, deciding, 0))
    if not origin:  # only public bits, and what the attacker knows anyway, decide it
        return None
    if origin != {INPUTS}:
        return Failure(what, origin=origin)
    columns = [algebra.witness(form) for form in distribution.secrets]
    probabilities = []
    for witness in range(WITNESSES):
        secret_values = sum(((column >> witness) & 1) << at for at, column in enumerate(columns))
        probabilities.append(distribution.table[secret_values])
    low = probabilities.index(min(probabilities))
    high = probabilities.index(max(probabilities))
    if low == high:
        return Failure(what)
    return Failure(what, (low, high), (probabilities[low], probabilities[high]))


def _worst(failures: Iterable[Failure | None]) -> Failure | None:
    """A counterexample, or else something unproved, or else all that rests on leftovers."""
    unproved, inherited = list[Failure](), list[Failure]()
    for failure in filter(None, failures):
        if failure.witnesses:
            return failure
        if failure.only_leftovers:
            inherited.append(failure)
        else:
            unproved.append(failure)
        if len(unproved) == _MAX_TRIES:
            break
    if unproved or not inherited:
        return next(iter(unproved), None)
    return inherited[0]._replace(origin=frozenset().union(*(failure.origin for failure in inherited)))


def _with_gaps(worst: Failure | None, failures: Iterable[Failure | None]) -> Failure | None:
    """If the worst is a counterexample, it gets the gap of each of the `failures` that is one."""
    if worst is None or not worst.witnesses:
        return worst
    shown = (failure.probabilities for failure in failures if failure and failure.witnesses)
    return worst._replace(gaps=tuple(high - low for low, high in shown))


def _free_masks(frame: Frame, terms: Iterable[Term]) -> int:
    """The masks that none of the terms holds inside a product."""
    return frame.algebra.masks & ~reduce(or_, map(frame.inside, terms), 0)


def _operands(terms: Iterable[Term]) -> list[Term]:
    """Words of which each bit of these is a function, bit by bit, with the outermost products undone."""
    found: list[Term] = []
    for term in terms:
        while term.op == "xor" and not term.inputs[1].varying:
            term = term.inputs[0]
        if term.op == "and":
            found += _operands(term.inputs)
        elif term.varying:
            found.append(term)
    return list(dict.fromkeys(found))


def _are_uniform(forms: Sequence[int], frees: Sequence[int]) -> bool:
    """Whether the forms are jointly uniform because each has a free mask that those before it lack."""
    earlier = 0
    for form, free in zip(forms, frees, strict=True):
        if form > 1 and not form & free & ~earlier:
            return False
        earlier |= form
    return True


def known_forms(frame: Frame, words: Iterable[Term]) -> Gf2Basis:
    """The XORs of secrets that an attacker who knows these words knows too."""
    algebra, known = frame.algebra, Gf2Basis()
    for form in frame.distinct(words):
        if form & algebra.secrets and not form & (algebra.masks | algebra.products):
            known.coordinates(form & algebra.secrets)
    return known


def check_bits(frame: Frame, terms: Collection[Term], known: Gf2Basis) -> Failure | None:
    """Is each bit of the terms' XOR 1 with a probability that no secret changes, but for the `known`?"""
    algebra = frame.algebra
    columns = [frame.forms(term) for term in terms]
    free = _free_masks(frame, terms)
    forms = columns[0] if len(columns) == 1 else [reduce(xor, bits) for bits in zip(*columns, strict=True)]
    doubtful = [bit for bit, form in enumerate(forms) if form > 1 and not form & free]
    if not doubtful:
        return None
    # A function of jointly uniform bits shows nothing, and that is quicker to see than to enumerate.
    operands = sorted(_operands(terms), key=lambda term: (frame.inside(term).bit_count(), term.born))
    if all(operand.last_use >= frame.start for operand in operands):
        frees = [_free_masks(frame, operands[: count + 1]) for count in range(len(operands))]
        lanes = list(zip(*map(frame.forms, operands), strict=True))
        doubtful = [bit for bit in doubtful if not _are_uniform(lanes[bit], frees)]

    def failures() -> Iterator[Failure | None]:
        for bit in doubtful:
            distribution = algebra.chances(forms[bit])
            if distribution is None or not distribution.constant:
                yield _confirm(algebra, known, f"bit {bit}", distribution)

    return _with_gaps(_worst(failures()), failures())


def _are_independent(forms: Iterable[int], free: int) -> bool:
    """Whether every XOR of the forms either holds a free mask or is constant."""
    return all(form == 1 for form in eliminate(forms, free))


def _chosen_forms(frame: Frame, chosen: Mapping[Term, int]) -> list[int]:
    """The forms of the chosen bits of these words, each once."""
    forms = (form for word in chosen for bit, form in enumerate(frame.forms(word)) if chosen[word] >> bit & 1)
    return list(dict.fromkeys(forms))


def _input_bits(term: Term, bits: int) -> int:
    """The bits of a term's inputs that these bits of it are a function of."""
    bits &= term.varying
    if term.op == "route":
        return reduce(or_, (1 << term.detail[bit] for bit in variables(bits) if term.detail[bit] >= 0), 0)
    return bits if term.op in ("and", "xor") else ONES


def check_words(frame: Frame, chosen: Mapping[Term, int], known: Gf2Basis) -> Failure | None:
    """Are the chosen bits of these words, all taken together, independent of the secrets?"""
    algebra = frame.algebra
    forms = _chosen_forms(frame, chosen)
    if _are_independent(forms, _free_masks(frame, chosen)):
        return None
    if (exposed := algebra.exposed_secrets(forms)) is not None:
        what = "an XOR of its bits"
        failures = [_confirm(algebra, known, what, BitDistribution((form,), (0.0, 1.0))) for form in exposed]
        return _with_gaps(_worst(failures), failures)
    # A function of bits that show nothing together shows nothing either.
    words = dict(chosen)
    for _ in range(_MAX_DEPTH):
        last = max(words, key=lambda word: word.born)
        if last.born < frame.start or not last.inputs:
            break
        needed = _input_bits(last, words.pop(last))
        words |= {source: words.get(source, 0) | needed for source in last.inputs if source.varying}
        if (exposed := algebra.exposed_secrets(_chosen_forms(frame, words))) == []:
            return None
        if exposed:
            return Failure("the word as a whole", origin=algebra.origin(reduce(or_, exposed)))
    return Failure("the word as a whole")


def holds_a_mask(frame: Frame, term: Term) -> bool:
    """Whether a word may depend on any mask. If not, it is a function of the secrets alone."""
    forms = frame.forms(term)
    return not forms or any(map(frame.algebra.depends_on_a_mask, forms))
