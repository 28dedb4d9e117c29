"""The verifier's picture of memory: a term for each aligned word, made when it is first touched."""

from collections.abc import Sequence
from functools import reduce

from ....core.symbolic.device import SymbolicDevice
from ..expressions.arithmetic import Arithmetic
from ..expressions.terms import ZERO_BIT, Term, constant
from .inputs import TermInputs
from .paths import CallPath
from .tables import MaskedStore, StoredWord, Tables


class TermMemory:
    """RAM and flash on one path."""

    def __init__(self, device: SymbolicDevice, path: CallPath, terms: Arithmetic, inputs: TermInputs) -> None:
        self._device, self._path, self._terms, self._inputs = device, path, terms, inputs
        self._tables = Tables(terms)
        self._words: dict[int, Term] = {}
        #: The words that a store at a masked address may have changed since they were last written.
        self._uncertain: dict[int, StoredWord] = {}
        self._scattered: set[int] = set()
        #: It depends on every such store so far.
        self._masked_stores = constant(0)
        self._pieces = [
            (span, buffer, piece) for buffer in device.buffers for piece, span in enumerate(buffer.spans)
        ]

    def inherited(self, address: int) -> int:
        """The bits of an aligned word that the host does not write."""
        written = [any(address + byte in span for span, _, _ in self._pieces) for byte in range(4)]
        return sum(0xFF << (8 * byte) for byte in range(4) if not written[byte])

    def _left_behind(self, address: int) -> Term:
        """The part of an aligned word that the start-up or an earlier call left."""
        terms, shape, bits = self._terms, self._path.found(address), self.inherited(address)
        if not shape.unknown & bits:
            return constant(shape.value & bits)
        kept = self._path.call.memory.kept.get(address, shape.value)
        public = terms.public(
            shape.unknown & ~shape.secret & bits, self._path.state.model.value(kept) & bits & ~shape.secret
        )
        leftover = terms.leftover(shape.secret & bits, address)
        if leftover.shared:
            leftover.shares, _ = self._inputs.share_sets.new(1, origin=address)
        return terms.xor(public, leftover)

    def _initial(self, address: int) -> Term:
        """An aligned word as the call finds it."""
        if address not in self._device.ram:
            return constant(self._device.word(address))
        routes: dict[Term, list[int]] = {}
        for span, buffer, piece in self._pieces:
            for at in range(max(address, span.start), min(address + 4, span.stop)):
                term, byte = self._inputs.byte(buffer, piece, at - span.start)
                route = routes.setdefault(term, [ZERO_BIT] * 32)
                route[8 * (at - address) : 8 * (at - address + 1)] = range(8 * byte, 8 * byte + 8)
        parts = (self._terms.route(term, tuple(route)) for term, route in routes.items())
        return reduce(self._terms.xor, parts, self._left_behind(address))

    def word(self, address: int) -> Term:
        if address not in self._words:
            if stored := self._uncertain.get(address):
                self._words[address] = self._terms.function("opaque", stored.before, self._masked_stores)
            else:
                self._words[address] = self._initial(address)
        return self._words[address]

    def write(self, address: int, word: Term) -> None:
        self._words[address] = word
        self._uncertain.pop(address, None)

    def _stored(self, candidates: Sequence[int]) -> dict[int, StoredWord]:
        words = dict.fromkeys(at & ~3 for at in candidates)
        return {at: self._uncertain.get(at) or StoredWord(self.word(at), ()) for at in words}

    def look_up(self, address: Term, candidates: Sequence[int], width: int) -> Term:
        """The `width` bytes at a masked address, which is one of the ascending `candidates`."""
        return self._tables.look_up(address, candidates, width, self._stored(candidates))

    def scatter(self, address: Term, candidates: Sequence[int], width: int, data: Term) -> None:
        """Store `width` bytes at such an address."""
        store = MaskedStore(address, width, data)
        self._masked_stores = self._terms.function("opaque", self._masked_stores, address, data)
        for at, stored in self._stored(candidates).items():
            self._uncertain[at] = StoredWord(stored.before, (*stored.stores, store))
            self._words.pop(at, None)
            self._scattered.add(at)

    def was_scattered(self, address: int) -> bool:
        """Whether a store at a masked address may have hit an aligned word at any time."""
        return address in self._scattered

    def around(self, address: Term, candidates: Sequence[int]) -> Term:
        """Some function of a masked address and of all the words in which it may lie."""
        stored = self._stored(candidates).values()
        has_stores = any(word.stores for word in stored)
        stores = self._masked_stores if has_stores else constant(0)
        return self._terms.function("opaque", address, stores, *(word.before for word in stored))
