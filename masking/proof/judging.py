"""The verdict on each thing that one path shows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...core.isa.instruction import STORES
from ...core.leakage import MODELS, PIPELINE, Effect
from ...core.symbolic.execution import Execution
from ...core.symbolic.words import is_secret
from .checks import Failure, check_bits, check_words, holds_a_mask
from .cuts import ExpressionTooLarge, Frames
from .memory import Leaf
from .paths import CallPath
from .symbolic_cpu import Observation, SymbolicCpu, Unsupported
from .terms import Term, leaves_of

#: A rule that the simulator cannot measure: no word may hold both shares of anything.
BIT_INTERACTION = Effect("bit-interaction", "the bits of one word together", 0)


class Published(NamedTuple):
    """What the values that a path declares public may give away."""

    masks: set[Leaf]
    tells_of_leftover: bool


class Judge:
    """The checks of one path. It runs the path on terms as far as it can, and answers questions on them."""

    def __init__(
        self,
        execution: Execution,
        path: CallPath,
        witnesses: Sequence[Mapping[str, bytes]],
        published: Collection[Leaf] = (),
    ) -> None:
        self.path, self.witnesses, self.published = path, witnesses, published
        self.machine = SymbolicCpu(execution, path, witnesses, published)
        self.frames = Frames(self.machine.terms.made)
        self.answers: dict[frozenset[Term] | Term, Failure | None] = {}
        self._checks_whole_words = PIPELINE[0] in MODELS[execution.model]
        #: The first step that could not be followed, and why.
        self.stop: tuple[int, str] | None = None
        for at, step in enumerate(path.steps):
            try:
                self.machine.run(step)
            except Unsupported as error:
                self.stop = at, str(error)
                break

    def failures(self, observation: Observation) -> Iterator[tuple[Effect, Failure]]:
        """The checks that an observation fails: that of its single bits, then that of its whole word."""
        terms, answers = observation.terms, self.answers
        if terms not in answers:
            answers[terms] = check_bits(self.frames.holding(terms), terms)
        if failure := answers[terms]:
            yield observation.effect, failure
        word = observation.word
        if self._checks_whole_words and word is not None and (not failure or failure.only_leftovers):
            if word not in answers:
                answers[word] = check_words(self.frames.holding([word]), {word: word.varying})
            if failure := answers[word]:
                yield BIT_INTERACTION, failure

    def publishes(self) -> Published:
        """The masks that a value declared public may tell of, and whether one may tell of a leftover."""
        masks, tells_of_leftover = set[Leaf](), False
        for term in self.machine.declassified:
            leaves = leaves_of(term)
            tells_of_leftover |= any(leaf.op == "leftover" for leaf in leaves)
            try:
                is_masked = holds_a_mask(self.frames.holding([term]), term)
            except ExpressionTooLarge:
                is_masked = True
            if is_masked:
                masks |= {
                    key
                    for key, leaf in self.machine.memory.leaves.items()
                    if leaf in leaves and leaf.op == "mask"
                }
        return Published(masks, tells_of_leftover)

    def _unfollowed_stores(self) -> set[int]:
        """The words that the call changes after the last step that was run on terms."""
        state = self.path.state
        rest = self.path.steps[self.stop[0] :] if self.stop else ()
        stores = (at for step in rest if step.op.kind in STORES for _, at in step.transfers())
        changed = {(at + offset) & ~3 for at in stores for offset in (0, 3)}
        if (before := state.unlisted_from) is not None:
            changed.update(at for at, word in state.memory.items() if word is not before.get(at))
        return changed

    def leaves_harmless(self, addresses: Collection[int]) -> bool:
        """Whether what the call writes to these words is, all together, independent of every secret."""
        state, memory = self.path.state, self.machine.memory
        written = [at for at in addresses if at in state.memory]
        unfollowed = self._unfollowed_stores()
        if not self.path.has_ended or any(at in unfollowed and is_secret(state.memory[at]) for at in written):
            return False
        words: dict[Term, int] = {}
        for address in written:
            if address not in unfollowed and (word := memory.word(address)).shared:
                words[word] = words.get(word, 0) | state.written[address]
        try:
            return not words or check_words(self.frames.holding(words), words) is None
        except ExpressionTooLarge:
            return False
