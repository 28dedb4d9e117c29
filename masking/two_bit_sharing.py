"""AES masked with two random bits a block: Gross, Stoffelen, De Meyer, Krenn and Mangard (2019).

Every slice is masked by m0, m1 or m0 ^ m1, words that repeat one bit for each of the two blocks. Which
one is known at design time, so only one share is computed. The scheme is kept for comparison: it leaks.

Outside the sliced stages, and for the round keys, words are in two ordinary shares.
"""

from collections.abc import Sequence

from .circuit import ONES, Circuit, Cut, Gate, Word, ror
from .gadgets import TWO_BITS, Shares, keep_mask
from .sharing import Sharing

#: A mask is (m0 & bits[0]) ^ (m1 & bits[1]).
Mask = tuple[int, int]
M0, M1, M2 = (ONES, 0), (0, ONES), (ONES, ONES)
#: The mask of each slice between stages: equation 4 of Adomnicai and Peyrin.
LAYOUT = (M1, M2, M2, M0, M0, M1, M0, M1)


def _sum(p: Mask, q: Mask) -> Mask:
    return p[0] ^ q[0], p[1] ^ q[1]


class TwoBitSharing(Sharing):
    """Masks sliced AES with two random bits. Here `p` and `q` are masks, and `x` and `y` masked words."""

    def __init__(self, plain: Circuit) -> None:
        super().__init__(plain, TWO_BITS)
        #: For each wire under these masks, the versions of it that exist.
        self._versions: dict[int, dict[Mask, Word]] = {}
        self._masks: dict[Mask, Word] = {}
        self._either: Word | None = None

    def _visit(self, index: int, gate: Gate) -> None:
        if gate.op != "cut" and any(source in self._versions for source in gate.inputs):
            self._finish_run()
            with self._annotated_like(gate):
                if result := self._one_share(gate):
                    mask, word = result
                    self._versions[index] = {mask: word}
                    return
                for source in gate.inputs:
                    self._shares_of(source)
        super()._visit(index, gate)

    def _one_share(self, gate: Gate) -> tuple[Mask, Word] | None:
        """The gate's mask and masked value, or None if it needs two ordinary shares."""
        a, *others = sorted(gate.inputs, key=lambda source: source not in self._versions)
        p, x = next(iter(self._versions[a].items()))
        if gate.op == "ror" and gate.detail % 2 == 0:
            return (ror(p[0], gate.detail), ror(p[1], gate.detail)), x.ror(gate.detail)
        if gate.op not in ("xor", "and"):
            return None
        b = others[0]
        if self._gates[b].op == "constant":
            bits = self._gates[b].detail
            return (p, x ^ bits) if gate.op == "xor" else ((p[0] & bits, p[1] & bits), x & bits)
        if b not in self._versions:
            if gate.op == "and" or (p[0] | p[1]) != ONES:
                return None
            first, second = self._shares_of(b)
            return p, (x ^ first) ^ second
        p, q = self._distinct_masks(a, b)
        x, y = self._under(a, p), self._under(b, q)
        if gate.op == "xor":
            return _sum(p, q), x ^ y
        assert {p, q} <= {M0, M1, M2}
        if self._either is None:
            self._either = self._masks[M0] | self._masks[M1]  # the same for every pair
        return p, keep_mask((x, self._mask(p)), (y, self._mask(q)), self._either)[0]

    def _distinct_masks(self, a: int, b: int) -> tuple[Mask, Mask]:
        """Two operands under one mask would unmask each other, so one of them is remasked."""
        pairs = [(p, q) for p in self._versions[a] for q in self._versions[b]]
        p = pairs[0][0]
        return next(((p, q) for p, q in pairs if p != q), (p, M1 if p == M0 else M0))

    def _mask(self, mask: Mask) -> Word:
        """The word that holds that mask."""
        if mask not in self._masks:
            self._masks[mask] = (self._masks[M0] & mask[0]) ^ (self._masks[M1] & mask[1])
        return self._masks[mask]

    def _under(self, index: int, mask: Mask) -> Word:
        """A gate's value under that mask."""
        if index not in self._versions:
            first, second = self._shares_of(index)
            self._versions[index] = {mask: (first ^ self._mask(mask)) ^ second}
        versions = self._versions[index]
        if mask not in versions:
            known, word = next(iter(versions.items()))
            versions[mask] = word ^ self._mask(_sum(known, mask))
        return versions[mask]

    def _shares_of(self, index: int) -> Shares:
        if index in self._versions and index not in self._shares[0]:
            mask, word = next(iter(self._versions[index].items()))
            self._set_shares(index, (word, self._mask(mask)))
        return super()._shares_of(index)

    def _whole_mask(self, index: int) -> Mask | None:
        return next((mask for mask in self._versions.get(index, ()) if mask in (M0, M1, M2)), None)

    def _draw_masks(self) -> None:
        """Make m0 and m1. Each repeats two random bits, one for each block, all through its word."""
        random = self.masked._fresh()
        for mask, bits in ((M0, random & 3), (M1, random.ror(2) & 3)):
            for shift in (2, 4, 8, 16):
                bits ^= bits.rol(shift)
            self._masks[mask] = bits

    def _cut(self, index: int, words: Sequence[int], cut: Cut) -> None:
        if cut.sliced:
            if not self._masks:
                self._draw_masks()
            # A loop needs the same masks each time. Unrolled code keeps those that the words have, unless
            # ShiftRows has left one that differs from bit to bit, which no AND could take.
            layout = [
                default if self.masked.looped else self._whole_mask(word) or default
                for word, default in zip(words, LAYOUT, strict=True)
            ]
            masked = [self._under(word, mask) for word, mask in zip(words, layout, strict=True)]
            *masked, m0, m1 = self.masked._cut([*masked, self._masks[M0], self._masks[M1]], cut)
            self._masks = {M0: m0, M1: m1}
            self._versions = {index + 1 + i: {layout[i]: word} for i, word in enumerate(masked)}
        else:
            super()._cut(index, words, cut)
            self._masks = {}
            self._versions = {}
        self._either = None
