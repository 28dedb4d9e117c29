"""The masking pass: from a circuit on secrets to a circuit on their two shares."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..core.errors import MasklabError
from .circuit import APART, Buffer, Circuit, Cut, Gate, Role, Word
from .gadgets import Gadget, Shares, refresh


def invert(a: Shares) -> Shares:
    """The shares of ~a."""
    return ~a[0], a[1]


class Sharing:
    """Masks one circuit. Linear gates act on each share alone, and the gadget does the rest.

    A run of linear gates is done for one share and then for the other. The shares of a word then
    seldom meet, and only half the words need registers at a time.
    """

    def __init__(self, plain: Circuit, gadget: Gadget) -> None:
        self._gates = plain._gates
        self._gadget = gadget
        self.masked = Circuit(plain.looped)
        self.masked._parameters = plain._parameters
        #: For each share, the masked circuit's word for each plain gate. A public gate has only share 0.
        self._shares: tuple[dict[int, Word], dict[int, Word]] = ({}, {})
        #: The linear gates that wait to be done, and the order in which their shares will be.
        self._run: list[int] = []
        self._share_order = (0, 1)
        #: The gates that depend on no secret.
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
        """The masked circuit."""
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
            if uses[source] == 1
            and self._is_product(self._gates[source])
            and self._gates[source].detail != APART
        }

    def _visit(self, index: int, gate: Gate) -> None:
        if gate.op == "look-up":
            raise MasklabError("a table look-up cannot be masked")
        if not (index in self._fused or self._is_product(gate) or gate.op in ("cut", "refresh", "reveal")):
            self._run.append(index)
            return
        self._finish_run()
        with self._annotated_like(gate):
            if gate.op == "cut":
                self._cut(index, gate.inputs, gate.detail)
            elif gate.op == "reveal":
                self.masked._add("reveal", *self._shares_of(gate.inputs[0]))
            elif gate.op == "refresh":
                self._set_shares(index, refresh(self._shares_of(gate.inputs[0]), self.masked._fresh))
            elif index in self._fused:
                self._set_shares(index, self._accumulate(gate, self._fused[index]))
            else:
                self._set_shares(index, self._multiply(gate))

    @contextmanager
    def _annotated_like(self, gate: Gate, share: int | None = None) -> Iterator[None]:
        self.masked._share = share
        with self.masked.step(gate.note):
            yield

    def _shares_of(self, index: int) -> Shares:
        second = self._shares[1].get(index)
        if second is None:  # a public word
            second = self.masked._add("constant", detail=0)
        return self._shares[0][index], second

    def _set_shares(self, index: int, shares: Shares) -> None:
        self._shares[0][index], self._shares[1][index] = shares

    def _cut(self, index: int, words: Sequence[int], cut: Cut) -> None:
        passed = self.masked._cut([share for word in words for share in self._shares_of(word)], cut)
        for i in range(len(words)):  # each word's entry gate follows the cut
            self._set_shares(index + 1 + i, (passed[2 * i], passed[2 * i + 1]))
        if cut.new_stage:
            self._share_order = (0, 1)

    def _multiply(self, gate: Gate) -> Shares:
        a, b = map(self._shares_of, gate.inputs)
        fresh = self.masked._fresh
        if gate.op == "and":
            return self._gadget.multiply(a, b, fresh)
        if self._gadget.either:
            return self._gadget.either(a, b, fresh)
        return invert(self._gadget.multiply(invert(a), invert(b), fresh))

    def _accumulate(self, gate: Gate, product: int) -> Shares:
        assert self._gadget.accumulate
        target = next(source for source in gate.inputs if source != product)
        t, a, b = map(self._shares_of, (target, *self._gates[product].inputs))
        if self._gates[product].op == "or":
            t, a, b = invert(t), invert(a), invert(b)
        return self._gadget.accumulate(t, a, b)

    def _finish_run(self) -> None:
        """Do the linear gates that wait: the public ones, then all others for one share after the other."""
        run = self._run
        self._run = []
        for index in run:
            if index in self._public and self._gates[index].op != "store":
                with self._annotated_like(self._gates[index]):
                    self._linear(index, 0)
        run = [index for index in run if index not in self._shares[0]]
        for share in self._share_order:
            for index in run:
                with self._annotated_like(self._gates[index], share):
                    self._linear(index, share)
        # The next loads start on the share that these ended on, so the bus changes shares less often.
        if any(self._gates[index].op == "load" for index in run):
            self._share_order = self._share_order[::-1]

    def _linear(self, index: int, share: int) -> None:
        """One share of a linear gate. A public operand is XORed or ORed into share 0 only."""
        gate = self._gates[index]
        masked = self.masked
        words = self._shares[share]
        if gate.op in ("load", "store"):
            region, word = gate.detail
            if region.role is not Role.TABLE:  # skip the second shares of earlier units
                word += (word // region.unit + share) * region.unit
            if gate.op == "load":
                words[index] = Buffer(masked, region)[word]
            else:
                Buffer(masked, region)[word] = words.get(gate.inputs[0], 0)
            return
        secret = [words[source] for source in gate.inputs if source not in self._public]
        public = [self._shares[0][source] for source in gate.inputs if source in self._public]
        if share == 1 and public and gate.op != "and":
            words[index] = secret[0] if gate.op == "xor" else secret[0] & ~public[0]
        else:
            words[index] = masked._add(gate.op, *secret, *public, detail=gate.detail)
