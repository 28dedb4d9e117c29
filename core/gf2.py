"""Gaussian elimination over GF(2), the field of the bits 0 and 1, in which addition is XOR.

A vector is a Python integer with one bit for each coordinate, so a single `^` adds two of any length.
A *pivot* is a vector kept to cancel its highest bit in later vectors.
"""

from collections.abc import Iterable, Iterator, Sequence


class Gf2Basis:
    """A basis that grows as it meets vectors outside its span.

    Coordinates are an integer too: bit i says whether `basis[i]` is part of the XOR.

    >>> span = Gf2Basis()
    >>> [span.coordinates(vector) for vector in (0b110, 0b011, 0b101)]
    [1, 2, 3]
    >>> span.basis
    [6, 3]
    """

    def __init__(self) -> None:
        self.basis: list[int] = []
        #: Each pivot and its coordinates, by the pivot's bit length.
        self._pivots: dict[int, tuple[int, int]] = {}

    def express(self, vector: int) -> int | None:
        """The vector's coordinates, or None if it lies outside the span. The basis does not change."""
        coordinates = 0
        while vector:
            if (pivot := self._pivots.get(vector.bit_length())) is None:
                return None
            vector ^= pivot[0]
            coordinates ^= pivot[1]
        return coordinates

    def coordinates(self, vector: int) -> int:
        """The vector's coordinates. If it lies outside the span, it first joins the basis."""
        rest, coordinates = vector, 0
        while rest:
            pivot = self._pivots.get(rest.bit_length())
            if pivot is None:
                own = 1 << len(self.basis)
                self._pivots[rest.bit_length()] = rest, coordinates ^ own
                self.basis.append(vector)
                return own
            rest ^= pivot[0]
            coordinates ^= pivot[1]
        return coordinates


def eliminate(vectors: Iterable[int], bits: int) -> Iterator[int]:
    """Yield nonzero XORs of the vectors in which all of `bits` cancel. They span every such XOR.

    With the masks as `bits`, they are what some shares reveal when taken together.

    >>> list(eliminate([0b101, 0b110], bits=0b100))
    [3]
    """
    pivots: dict[int, int] = {}
    for vector in vectors:
        while (top := (vector & bits).bit_length()) in pivots:
            vector ^= pivots[top]
        if top:
            pivots[top] = vector
        elif vector:
            yield vector


def orthogonal(vectors: Iterable[int], starts: Iterable[int]) -> Iterator[int]:
    """For each of `starts`, a vector that has an even number of bits in common with each of `vectors`.

    Uniform starts give uniform such vectors. One outside the span then fails that test half of the time.

    >>> list(orthogonal([0b011], starts=[0b101, 0b100]))
    [7, 4]
    """
    pivots: dict[int, int] = {}
    for vector in vectors:
        while (top := vector.bit_length()) in pivots:
            vector ^= pivots[top]
        if top:
            pivots[top] = vector
    for result in starts:
        for top in sorted(pivots):
            if (result & pivots[top]).bit_count() % 2:
                result ^= 1 << (top - 1)
        yield result


def inverse(rows: Sequence[int]) -> list[int]:
    """The rows of a square matrix's inverse. Bit j of a row is its entry in column j.

    Raises:
        ValueError: If the matrix has no inverse.
    """
    span = Gf2Basis()
    for row in rows:
        span.coordinates(row)
    # Row j of the inverse says which rows add up to the j-th unit vector.
    solutions = [span.express(1 << column) for column in range(len(rows))]
    if None in solutions:
        raise ValueError("the matrix has no inverse")
    return [solution for solution in solutions if solution is not None]
