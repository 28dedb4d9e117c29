"""The shares, random words and public values of one call, as terms. Each is made when it is first touched."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ....core.arguments import Input, Public, Secret
from ....core.shares import Add, Sharing, Xor, draw_from
from ....core.symbolic.device import STREAM, InputBuffer, SymbolicDevice
from ...algebra import WITNESSES
from ..expressions.arithmetic import Arithmetic
from ..expressions.sharewise import ShareSets
from ..expressions.terms import ZERO_BIT, Term, constant, up_to_highest
from .alu import Unsupported

#: The plain value of each input, by its name.
Witness = Mapping[str, bytes]
#: An element of 64 bits has two words, the lower first. Any other has one.
_Limbs = list[Term]


class Leaf(NamedTuple):
    """The name of a variable: `size` bytes of a buffer's plain value (share 0), or of one of its masks."""

    buffer: str
    share: int
    offset: int
    size: int


def free_witnesses(device: SymbolicDevice) -> Sequence[Witness]:
    """Real secrets to try for a counterexample, where any input takes the path. The first are the edges."""
    draw = draw_from(np.random.default_rng(1))
    witnesses = [dict[str, bytes]() for _ in range(WITNESSES)]
    for buffer in device.buffers:
        if isinstance(buffer.argument, Secret) and buffer.fixed is None:
            values = [*buffer.argument.edges(draw), *buffer.argument.random_values(draw, WITNESSES - 2)]
            for witness, value in zip(witnesses, values, strict=True):
                witness[buffer.name] = value.tobytes()
    return witnesses


def _unit(argument: Input) -> int:
    """The bytes that are shared together: an element, or a whole word where that makes no difference."""
    sharing = argument.shared
    is_plain = isinstance(sharing, Xor) and not (sharing.rotate or sharing.interleaved or sharing.bits)
    if is_plain and argument.is_any_bytes and argument.value_bytes % 4 == 0:
        return 4
    return int(argument.dtype.itemsize)


class TermInputs:
    """What the host gives one call. `publics` has an example of each public argument.

    The masks in `published` are taken to be public values. The words of the stream in `tested` have decided
    a branch, so they need not be uniform, and are taken to have any distribution that no secret changes.
    """

    def __init__(
        self,
        terms: Arithmetic,
        witnesses: Sequence[Witness],
        publics: Witness,
        published: Collection[Leaf],
        tested: Collection[int],
    ) -> None:
        self._terms, self._witnesses, self._publics = terms, witnesses, publics
        self._published, self._tested = published, tested
        self.share_sets = ShareSets()
        self.leaves: dict[Leaf, Term] = {}
        self.tested_words: dict[Leaf, Term] = {}
        #: The shares of each unit, by its buffer and its offset in the plain value.
        self._shares: dict[tuple[str, int], list[_Limbs]] = {}
        self._drawn = 0

    def draw(self) -> Term:
        """The next word of the stream."""
        self._drawn += 1
        leaf = Leaf(STREAM, 1, 4 * (self._drawn - 1), 4)
        if self._drawn - 1 not in self._tested:
            return self._mask(leaf, 1 << 32)
        term = self.tested_words[leaf] = self._terms.some_public()
        term.shared = term.varying  # so that no example stands in for it
        return term

    def byte(self, buffer: InputBuffer, piece: int, offset: int) -> tuple[Term, int]:
        """A term that holds one byte of a piece of a buffer, and the number of that byte in the term."""
        argument = buffer.argument
        if argument is None:
            return self._mask(Leaf(buffer.name, 1, offset & ~3, 4), 1 << 32), offset % 4
        sharing, size = argument.shared, _unit(argument)
        if isinstance(sharing, Sharing):
            raise Unsupported(f"it does not know the algebra of the sharing of {buffer.name}")
        index, within = divmod(piece * argument.piece_bytes + offset, size)
        share, unit = sharing.share_at(index, argument.value_bytes // size)
        key = buffer.name, unit * size
        if key not in self._shares:
            self._shares[key] = self._split(argument, sharing, Leaf(buffer.name, 0, unit * size, size))
        return self._shares[key][share][within // 4], within % 4

    def _mask(self, leaf: Leaf, bound: int) -> Term:
        if leaf not in self.leaves:
            if leaf in self._published:
                self.leaves[leaf] = self._terms.public(up_to_highest(bound - 1), 0)
            elif bound.bit_count() == 1:
                self.leaves[leaf] = self._terms.mask(bound.bit_length() - 1)
            else:
                self.leaves[leaf] = self._terms.residue(bound)
        return self.leaves[leaf]

    def _plain(self, argument: Input, leaf: Leaf, bound: int) -> Term:
        def number(inputs: Witness) -> int:
            return int.from_bytes(inputs.get(leaf.buffer, b"")[leaf.offset :][: leaf.size], "little")

        if isinstance(argument, Public):
            return self._terms.public(up_to_highest(bound - 1), number(self._publics))
        self.leaves[leaf] = self._terms.secret(bound, list(map(number, self._witnesses)))
        return self.leaves[leaf]

    @staticmethod
    def _limbs(leaf: Leaf, bound: int) -> list[tuple[Leaf, int]]:
        """The words of a number that is below `bound`, each with a bound of its own."""
        if leaf.size <= 4:
            return [(leaf, bound)]
        low, high = leaf._replace(size=4), leaf._replace(offset=leaf.offset + 4, size=4)
        return [(low, min(bound, 1 << 32)), (high, ((bound - 1) >> 32) + 1)]

    def _split(self, argument: Input, sharing: Xor | Add, leaf: Leaf) -> list[_Limbs]:
        """The shares of one unit."""
        if leaf.size != argument.dtype.itemsize:
            bound = modulus = 1 << 32
        elif isinstance(sharing, Add):
            bound, modulus = argument.bound, sharing.modulus_for(argument.dtype)
        else:
            bound, modulus = argument.bound, sharing.masked_bits(argument.dtype) + 1
        first = [self._plain(argument, *limb) for limb in self._limbs(leaf, bound)]
        masks = [
            [self._mask(*limb) for limb in self._limbs(leaf._replace(share=share), modulus)]
            for share in range(1, sharing.shares)
        ]
        whole, each = self.share_sets.new(sharing.shares)
        _label(first, whole)
        is_hidden = all(limb.shared == limb.varying for mask in masks for limb in mask)
        for mask, shares in zip(masks, each[1:], strict=True):
            _label(mask, shares)
            if isinstance(sharing, Add):
                first = self._minus(first, mask, modulus)
            else:
                first = list(map(self._terms.xor, first, mask))
        if masks and is_hidden and bound > 1:
            _label([limb for limb in first if limb.inputs], each[0])
        if isinstance(sharing, Add):
            return [first, *masks]
        rotated = partial(self._rotated, bits=8 * leaf.size)
        return [rotated(share, number * sharing.rotate) for number, share in enumerate([first, *masks])]

    def _minus(self, a: _Limbs, b: _Limbs, modulus: int) -> _Limbs:
        terms = self._terms
        if modulus.bit_count() > 1:
            bits = up_to_highest(modulus - 1)
            return [terms.function("minus modulo", a[0], b[0], bits=bits, detail=modulus), *a[1:]]
        difference = list(map(terms.subtract, a, b))
        if len(a) > 1:
            difference[1] = terms.subtract(difference[1], terms.below(a[0], b[0]))
        return [
            terms.bit_and(limb, constant((modulus - 1) >> (32 * at))) for at, limb in enumerate(difference)
        ]

    def _rotated(self, limbs: _Limbs, amount: int, bits: int) -> _Limbs:
        """To the right."""
        if not amount % bits:
            return limbs
        rotated = []
        for lowest in range(0, bits, 32):
            sources = [
                (bit + amount) % bits if bit < bits else ZERO_BIT for bit in range(lowest, lowest + 32)
            ]
            word = constant(0)
            for number, limb in enumerate(limbs):
                route = tuple(source % 32 if source // 32 == number else ZERO_BIT for source in sources)
                word = self._terms.xor(word, self._terms.route(limb, route))
            rotated.append(word)
        return rotated


def _label(limbs: _Limbs, shares: int) -> None:
    for limb in limbs:
        if limb.shared:
            limb.shares = shares
