"""The Z flag of public words. It is public too, though it is no XOR of their bits."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Array
from ...core.leakage.effects import Effect, Signal

#: The flag's place in the word that the engine counts.
_Z = np.uint32(1 << 30)


class ZeroFlags:
    """Finds the samples in which Z only goes from one public word to another, or from or to a constant."""

    def __init__(self, effects: Sequence[Effect]) -> None:
        places = {signal: at for at, effect in enumerate(effects) for signal in effect.shows}
        self._values, self._flags = places.get(Signal.VALUE), places.get(Signal.FLAGS)
        #: For each batch of trials, [sample, lane]: whether Z flips, and whether the value is zero.
        self._flips, self._zeros = list[Array](), list[Array]()
        #: For each batch, the bits that are set in any of a sample's values, and in all of them.
        self._in_any, self._in_all = list[Array](), list[Array]()

    def add(self, words: Array) -> None:
        """Take in the probed words of some trials, [sample, effect, lane]."""
        if self._values is not None and self._flags is not None:
            values = words[:, self._values]
            self._flips.append(words[:, self._flags] & _Z != 0)
            self._zeros.append(values == 0)
            self._in_any.append(np.bitwise_or.reduce(values, axis=1))
            self._in_all.append(np.bitwise_and.reduce(values, axis=1))

    def public_bits(self, public: Array) -> Array:
        """The bits to add to those that are `public` already, [sample, effect]."""
        added = np.zeros_like(public)
        if not self._flips:
            return added
        varying = np.bitwise_or.reduce(self._in_any) & ~np.bitwise_and.reduce(self._in_all)
        is_public = varying & ~public[:, self._values] == 0
        flips, zeros = np.hstack(self._flips), np.hstack(self._zeros) & is_public[:, None]
        before = np.zeros(flips.shape[1], bool)
        for sample in np.flatnonzero(flips.any(axis=1) & ~flips.all(axis=1)):
            unexplained = flips[sample] ^ zeros[sample]
            if any(len(np.unique(rest)) == 1 for rest in (unexplained, unexplained ^ before)):
                added[sample, self._flags] = _Z
            before = zeros[sample]
        return added
