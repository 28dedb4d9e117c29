"""The cone of some words: every term that they depend on, and the word rule that makes it smaller.

The word rule: if r is uniform, and nothing else in the cone uses it, then e ^ r, e + r and e - r are uniform
and independent of all the rest. Each is then a fresh mask, and e leaves the cone. It is the rule of Barthe et
al., "Verified proofs of higher-order masking" (EUROCRYPT 2015), here applied to the bits that are in use.
"""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from ....core.arrays import Array
from ...circuit import ONES
from .numbers import apply, word
from .terms import Route, Term, routed, up_to_highest

#: The most terms in a cone.
MAX_CONE = 3000
#: Each term with the bits of it that are used. A term may come more than once.
Uses: TypeAlias = Sequence[tuple[Term, int]]


class ConeTooLarge(Exception):
    """A cone has more than `MAX_CONE` terms."""


@lru_cache(maxsize=1 << 14)
def _route_uses(route: Route, bits: int) -> tuple[int, int]:
    """The bits from which these come, and those of them that are copied to several."""
    once = twice = 0
    for bit, source in enumerate(route):
        if source >= 0 and (bits >> bit) & 1:
            twice |= once & (1 << source)
            once |= 1 << source
    return once, twice


def _uses(term: Term, bits: int) -> Uses:
    """What these bits of a term depend on."""
    match term.op:
        case "route":
            return [(term.inputs[0], sources) for sources in _route_uses(term.detail, bits)]
        case "and":
            a, b = term.inputs
            return (a, bits & b.largest), (b, bits & a.largest)
        case "xor":
            used = bits
        case "add" | "multiply":
            used = up_to_highest(bits)
        case _:
            used = ONES
    return [(source, used) for source in term.inputs]


class _Walk:
    """Visits the terms behind some words, the newest first, so that all uses of each are known by then."""

    def __init__(self, uses: Uses) -> None:
        #: The bits of each term that are used, and those that are used more than once.
        self.used: dict[Term, int] = {}
        self.reused: dict[Term, int] = {}
        self.waiting: list[tuple[int, int, Term]] = []
        self.add(uses)

    def add(self, uses: Uses) -> None:
        for term, bits in uses:
            if not (bits := bits & term.varying):
                continue
            if term in self.used:
                self.reused[term] |= self.used[term] & bits
                self.used[term] |= bits
            else:
                self.used[term], self.reused[term] = bits, 0
                heapq.heappush(self.waiting, (-term.born, len(self.used), term))

    def __iter__(self) -> Iterator[Term]:
        while self.waiting:
            yield heapq.heappop(self.waiting)[2]


class Cone:
    """The terms behind some words, after the word rule. Raises `ConeTooLarge`.

    `used` has the bits of each term that count, the oldest term first. Of those, the bits in `fresh` are now
    masks of their own, and a term in `residues` is a fresh residue. `work` counts the visits to terms.
    """

    def __init__(self, roots: Uses, *, simplify: bool = True) -> None:
        self.roots = roots
        self.fresh: dict[Term, int] = {}
        self.residues: set[Term] = set()
        self.work = 0
        self._collect()
        while simplify and self.leaves("secret", "leftover") and self._replace():
            self._collect()

    def leaves(self, *ops: str) -> list[Term]:
        return [term for term in self.used if term.op in ops]

    def computed_bits(self, term: Term) -> int:
        """The bits that are in use, and still come from the term's inputs."""
        return 0 if term in self.residues else self.used[term] & ~self.fresh.get(term, 0)

    def _collect(self) -> None:
        walk = _Walk(self.roots)
        self.used, self._reused = walk.used, walk.reused
        order = []
        for term in walk:
            order.append(term)
            if len(walk.used) > MAX_CONE:
                raise ConeTooLarge
            if term.inputs and (bits := self.computed_bits(term)):
                walk.add(_uses(term, bits))
        self.work += len(order)
        self.used = {term: walk.used[term] for term in reversed(order)}

    def _spare(self, term: Term) -> int:
        """The uniform bits of a term that have one use."""
        if term not in self.used:
            return 0
        return (term.varying if term.op == "mask" else self.fresh.get(term, 0)) & ~self._reused[term]

    def _uniform_bits(self, term: Term, bits: int) -> int:
        """Those of `bits` that a spare bit of an input makes uniform."""
        a, b = term.inputs[0], term.inputs[-1]
        match term.op:
            case "route":
                return bits & routed(self._spare(a), term.detail)
            case "xor":
                return bits & (self._spare(a) | self._spare(b))
            case "and":
                return bits & ((self._spare(a) & b.constant) | (self._spare(b) & a.constant))
            case "add" | "multiply":
                for mask, other in ((a, b), (b, a)):
                    is_bijection = term.op == "add" or other.constant & 1  # an odd factor has an inverse
                    if is_bijection and not up_to_highest(bits) & ~self._spare(mask):
                        return bits
        return 0

    def _replace(self) -> bool:
        """Apply the word rule wherever it holds. Returns whether it did anywhere."""
        has_changed = False
        for term in self.used:
            if not (term.inputs and (bits := self.computed_bits(term))):
                continue
            if term.op == "minus modulo":
                if term.inputs[1].op == "residue" and not self._reused[term.inputs[1]]:
                    self.residues.add(term)
                    has_changed = True
            elif uniform := self._uniform_bits(term, bits):
                self.fresh[term] = self.fresh.get(term, 0) | uniform
                has_changed = True
        return has_changed


def common_sources(uses: Uses) -> dict[Term, int] | None:
    """The fewest bits, among those tried, that decide all these words. None if they lie too far back."""
    walk = _Walk(uses)
    leaves: dict[Term, int] = {}
    best, fewest = None, 0
    for visited in range(8 * MAX_CONE):
        # Many waiting terms have many bits, so those are not worth counting.
        if len(leaves) + len(walk.waiting) <= 32:
            sources = leaves | {term: walk.used[term] for _, _, term in walk.waiting}
            count = sum(bits.bit_count() for bits in sources.values())
            if best is None or count < fewest:
                best, fewest = sources, count
        if (term := next(iter(walk), None)) is None or (best is not None and visited > 4 * MAX_CONE):
            break
        if term.inputs and term.op != "opaque":
            walk.add(_uses(term, walk.used[term]))
        else:
            leaves[term] = walk.used[term]
    return best


def evaluated(root: Term, bits: int, given: Mapping[Term, Array]) -> Array | None:
    """A word whose `bits` are the root's, from the values of some earlier terms. None if more are needed."""
    walk, order = _Walk([(root, bits)]), []
    for term in walk:
        if term not in given:
            if not term.inputs or term.op == "opaque":
                return None
            order.append(term)
            walk.add(_uses(term, walk.used[term]))
    values = dict(given)

    def values_of(terms: Iterable[Term]) -> list[Array]:
        return [values[term] if term in values else word(term.constant) for term in terms]

    for term in reversed(order):
        values[term] = apply(term.op, term.detail, values_of(term.inputs))
    return np.asarray(values_of([root])[0])
