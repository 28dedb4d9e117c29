"""The masking pass: from a circuit on secrets to a circuit on their two shares."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..core.errors import MasklabError
from .circuit import Buffer, Circuit, Cut, Gate, Role, Word
from .gadgets import Gadget, Shares, refresh


def invert(a: Shares) -> Shares:
    return ~a[0], a[1]


class Sharing:
    """Linear gates act on each share alone, and the gadget does the rest.

    A run of linear gates is done for one share and then for the other. The shares of a word then
    seldom meet, and only half the words need registers at a time.
    """

    def __init__(self, plain: Circuit, gadget: Gadget) -> None:
        self._gates, self._gadget, self.masked = plain._gates, gadget, Circuit(plain.looped)
        self.masked._parameters = plain._parameters
        self._shares: tuple[dict[int, Word], dict[int, Word]] = ({}, {})
        self._run: list[int] = []
        self._order = (0, 1)
        self._public: set[int] = set()
        for index, gate in enumerate(self._gates):
            if gate.op == "load":
                public = gate.detail.region.role is Role.TABLE
            else:
                public = gate.op not in ("entry", "refresh") and self._public.issuperset(gate.inputs)
            if public:
                self._public.add(index)
        self._fused = self._find_toffoli_gates() if gadget.accumulate else {}

    def apply(self) -> Circuit:
        products = set(self._fused.values())
        for index, gate in enumerate(self._gates):
            if index not in products and gate.op != "entry":
                self._visit(index, gate)
        self._finish_run()
        return self.masked

    def _is_product(self, gate: Gate) -> bool:
        return gate.op in ("and", "or") and self._public.isdisjoint(gate.inputs)

    def _find_toffoli_gates(self) -> dict[int, int]:
        """For each XOR that alone uses a product, that product."""
        uses = Counter(source for gate in self._gates for source in gate.inputs)
        return {
            index: source
            for index, gate in enumerate(self._gates)
            if gate.op == "xor" and self._public.isdisjoint(gate.inputs)
            for source in gate.inputs
            if uses[source] == 1 and self._is_product(self._gates[source])
        }

    def _visit(self, index: int, gate: Gate) -> None:
        if gate.op == "look-up":
            raise MasklabError("a table look-up cannot be masked")
        if not (index in self._fused or self._is_product(gate) or gate.op in ("cut", "refresh", "reveal")):
            self._run.append(index)
            return
        self._finish_run()
        with self._noting(gate):
            if gate.op == "cut":
                self._cut(index, gate.inputs, gate.detail)
            elif gate.op == "reveal":
                self.masked._add("reveal", *self._get(gate.inputs[0]))
            elif gate.op == "refresh":
                self._set(index, refresh(self._get(gate.inputs[0]), self.masked._fresh))
            elif index in self._fused:
                self._set(index, self._accumulate(gate, self._fused[index]))
            else:
                self._set(index, self._multiply(gate))

    @contextmanager
    def _noting(self, gate: Gate, share: int | None = None) -> Iterator[None]:
        self.masked._share = share
        with self.masked.step(gate.note):
            yield

    def _get(self, index: int) -> Shares:
        second = self._shares[1].get(index)
        return self._shares[0][index], self.masked._add("constant", detail=0) if second is None else second

    def _set(self, index: int, shares: Shares) -> None:
        self._shares[0][index], self._shares[1][index] = shares

    def _cut(self, index: int, words: Sequence[int], cut: Cut) -> None:
        passed = self.masked._cut([share for word in words for share in self._get(word)], cut)
        for i in range(len(words)):
            self._set(index + 1 + i, (passed[2 * i], passed[2 * i + 1]))
        if cut.new_stage:
            self._order = (0, 1)

    def _multiply(self, gate: Gate) -> Shares:
        (a, b), fresh = map(self._get, gate.inputs), self.masked._fresh
        if gate.op == "and":
            return self._gadget.multiply(a, b, fresh)
        if self._gadget.either:
            return self._gadget.either(a, b, fresh)
        return invert(self._gadget.multiply(invert(a), invert(b), fresh))

    def _accumulate(self, gate: Gate, product: int) -> Shares:
        assert self._gadget.accumulate
        target = next(source for source in gate.inputs if source != product)
        t, a, b = map(self._get, (target, *self._gates[product].inputs))
        if self._gates[product].op == "or":
            t, a, b = invert(t), invert(a), invert(b)
        return self._gadget.accumulate(t, a, b)

    def _finish_run(self) -> None:
        run, self._run = self._run, []
        for index in run:
            if index in self._public and self._gates[index].op != "store":
                with self._noting(self._gates[index]):
                    self._linear(index, 0)
        run = [index for index in run if index not in self._shares[0]]
        for share in self._order:
            for index in run:
                with self._noting(self._gates[index], share):
                    self._linear(index, share)
        # The next loads start on the share that these ended on, so the bus changes shares less often.
        if any(self._gates[index].op == "load" for index in run):
            self._order = self._order[::-1]

    def _linear(self, index: int, share: int) -> None:
        """One share of a linear gate. A public operand is XORed or ORed into share 0 only."""
        gate, masked, words = self._gates[index], self.masked, self._shares[share]
        if gate.op in ("load", "store"):
            region, word = gate.detail
            if region.role is not Role.TABLE:
                word += (word // region.unit + share) * region.unit
            if gate.op == "load":
                words[index] = Buffer(masked, region)[word]
            else:
                Buffer(masked, region)[word] = words.get(gate.inputs[0], 0)
            return
        own = [words[source] for source in gate.inputs if source not in self._public]
        public = [self._shares[0][source] for source in gate.inputs if source in self._public]
        if share and public and gate.op != "and":
            words[index] = own[0] if gate.op == "xor" else own[0] & ~public[0]
        else:
            words[index] = masked._add(gate.op, *own, *public, detail=gate.detail)
