"""The verdict on each thing that one path shows.

There are three ways to it, and any one of them is a proof: that some share of each secret is missing
(sharewise.py), the algebra of bits (quick.py, then by_bits.py), and the rules for whole words (by_words.py).
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ...core.arguments import Public
from ...core.gf2 import Gf2Basis
from ...core.isa.instruction import STORES
from ...core.leakage.effects import BIT_INTERACTION, Effect
from ...core.symbolic.concrete import inputs_of
from ...core.symbolic.execution import Execution
from ...core.symbolic.words import is_secret
from ..algebra import FREE_BITS, INPUTS
from ..circuit import ONES
from .checks import zero_flag
from .checks.by_bits import Failure, check_bits, check_words, holds_a_mask, known_forms
from .checks.by_words import WordCheck, are_harmless_together, is_known_to_hold_no_mask, xor_of
from .checks.cuts import ExpressionTooLarge, Frame, Frames
from .checks.effort import Effort
from .checks.quick import QuickProver
from .expressions.arithmetic import Arithmetic
from .expressions.terms import MASKS, Term, leaves_of
from .machine.alu import Unsupported
from .machine.inputs import Leaf, TermInputs, Witness
from .machine.observer import Observation
from .machine.outputs import known_words
from .machine.paths import CallPath
from .machine.symbolic_cpu import SymbolicCpu

#: The simulator counts some pairs of bits. Here no word may hold both shares of anything, wherever they lie.
WHOLE_WORD = Effect(BIT_INTERACTION, "the bits of one word together", 1, shows=frozenset())
#: A word can be excused by a public one that is made up to so many terms after it.
_LOOK_AHEAD = 3000


class Published(NamedTuple):
    """What the public outputs, and the values that a path declares public, may give away."""

    masks: set[Leaf]
    tells_of_leftover: bool


class Judge:
    """The checks of one path. It runs the path on terms as far as it can, and answers questions on them."""

    def __init__(
        self,
        execution: Execution,
        path: CallPath,
        effort: Effort,
        witnesses: Sequence[Witness],
        published: Collection[Leaf] = (),
    ) -> None:
        self.path, self.witnesses, self.published = path, witnesses, published
        self._execution, self._effort = execution, effort
        self._publics = self._public_arguments()
        terms = Arithmetic()
        self.inputs = TermInputs(terms, witnesses, self._publics, published, path.tested_draws)
        self.machine = SymbolicCpu(execution, path, terms, self.inputs)
        self.frames = Frames(terms.made, execution.signature.most_shares)
        self.answers: dict[tuple[frozenset[Term], bool], Failure | None] = {}
        #: After either there can be no proof, so other checks of that kind are not worth their time.
        self._has_failed_far_apart = self._has_grown_too_large = False
        self._checks_whole_words = any(effect.name == BIT_INTERACTION for effect in execution.effects)
        self._zero_answers: dict[frozenset[Term], Failure | None] = {}
        self._seldom_zero: dict[tuple[Term, ...], bool] = {}
        #: The first step that could not be followed, and why.
        self.stop: tuple[int, str] | None = None
        for at, step in enumerate(path.steps):
            try:
                self.machine.run(step)
            except Unsupported as error:
                self.stop = at, str(error)
                break
        known = list(self.machine.declassified)
        if path.has_ended and path.state.is_listed and not self.stop:
            for output, address in execution.device.public_outputs:
                known += known_words(terms, self.machine.memory, output, address)
        self._quick = QuickProver(terms.made, execution.signature.most_shares)
        #: What the attacker knows, of the words that depend on shares.
        self._known = dict.fromkeys(word for word in known if word.shared)
        if published:  # a public share and its mask would then excuse the secret itself
            self._known = {}
        self._known_elements = self.inputs.share_sets.complete(self._known)

    @property
    def cuts(self) -> int:
        return max(self._quick.cuts, self.frames.cuts)

    def _public_arguments(self) -> Witness:
        """Values of the public arguments that take this path."""
        device = self._execution.device
        names = [buffer.name for buffer in device.buffers if isinstance(buffer.argument, Public)]
        values = inputs_of(device, self.path.state.model, self.path.call.memory.call) if names else {}
        return {name: values[name] for name in names}

    def failures(self, observation: Observation) -> list[tuple[Effect, Failure]]:
        """The checks that an observation fails: that of its single bits, then that of its whole word."""
        if observation.flag == "z":
            bits = self._answer_on_zeros(observation.terms)
        else:
            bits = self._answer(observation.terms, is_whole=False)
        if bits and observation.flag:
            bits = bits._replace(what=observation.flag.upper())
        found = [(observation.effect, bits)] if bits else []
        if self._checks_whole_words and observation.word and (not bits or bits.only_leftovers):
            whole = self._answer(frozenset([observation.word]), is_whole=True)
            found += [(WHOLE_WORD, whole)] if whole else []
        return found

    def _unknown(self, terms: frozenset[Term]) -> list[Term]:
        """In the order in which they were made, since what the algebra finds depends on the order."""
        return sorted((term for term in terms if term not in self._known), key=lambda term: term.born)

    def _answer(self, terms: frozenset[Term], is_whole: bool) -> Failure | None:
        key = terms, is_whole
        if key not in self.answers or ((failure := self.answers[key]) and failure.is_waiting):
            self.answers[key] = self._check(self._unknown(terms), is_whole)
        return self.answers[key]

    def _answer_on_zeros(self, words: frozenset[Term]) -> Failure | None:
        if words not in self._zero_answers or ((last := self._zero_answers[words]) and last.is_waiting):
            self._zero_answers[words] = self._check_zeros(self._unknown(words))
        return self._zero_answers[words]

    def _check_zeros(self, words: Sequence[Term]) -> Failure | None:
        """Whether the Z flag tells anything as it goes from one of these words to the other."""
        words = [word for word in words if not word.constant]  # a bit that is always set keeps Z clear
        if not (elements := self.inputs.share_sets.complete(words)):
            return None
        alone = [self._answer(frozenset([word]), is_whole=True) for word in words]
        if waiting := next((failure for failure in alone if failure and failure.is_waiting), None):
            return waiting
        if not any(alone) and (len(words) == 1 or self._is_zero_flag_quickly_shown_harmless(words)):
            return None
        if not any(alone) and (any(map(self._are_seldom_zero, words)) or self._are_seldom_zero(*words)):
            return None
        together = Failure("a word", origin=self.inputs.share_sets.origins(elements))
        if all(word.is_bitwise for word in words):
            checked = self._in_frame(words, partial(check_words, chosen=dict.fromkeys(words, ONES)))
            if checked is None or checked.only_leftovers:
                return checked
        failure = WordCheck(self._effort, zero_flag.flips(words), 1, is_whole=False).thoroughly()
        if failure is None or failure.is_waiting or failure.only_leftovers:
            return failure
        if failure.witnesses and self._is_real(failure, words) and not elements & self._known_elements:
            return failure
        return together

    def _is_zero_flag_quickly_shown_harmless(self, words: Sequence[Term]) -> bool:
        """For words that are each harmless alone."""
        is_seldom_zero = self._quick.uniform_bits(words) >= FREE_BITS or any(
            self._quick.uniform_bits([word]) >= FREE_BITS for word in words
        )
        return is_seldom_zero or self._quick.are_harmless(dict.fromkeys(words, ONES))

    def _are_seldom_zero(self, *words: Term) -> bool:
        """Whether it is shown that they are hardly ever all zero."""
        if words not in self._seldom_zero:
            try:
                self._seldom_zero[words] = (
                    zero_flag.are_seldom_zero_by_bits(self.frames.holding(words), words)
                    if all(word.is_bitwise for word in words)
                    else len(words) == 1 and zero_flag.is_seldom_zero_by_words(self._effort, words[0])
                )
            except ExpressionTooLarge:
                self._seldom_zero[words] = False
        return self._seldom_zero[words]

    def _check(self, terms: Sequence[Term], is_whole: bool) -> Failure | None:
        """Try the quick ways first, and stop at a proof or a counterexample."""
        share_sets = self.inputs.share_sets
        if not (elements := share_sets.complete(terms)):
            return None
        quick = self._quick
        if quick.are_harmless({terms[0]: terms[0].varying}) if is_whole else quick.is_xor_harmless(terms):
            return None
        if self._has_grown_too_large and self.frames.is_too_large_for(terms):
            return Failure("a word", origin=share_sets.origins(elements), is_too_large=True)
        if self._has_failed_far_apart and self.frames.are_far_apart(terms):
            return Failure("a word", origin=share_sets.origins(elements), is_far=True)
        unproved = []
        for failure in self._attempts(terms, is_whole, may_be_known=bool(elements & self._known_elements)):
            if failure is None:
                return None
            if failure.witnesses and not self._is_real(failure, terms):
                failure = failure.as_unproved()
            if failure.is_settled:
                return failure
            unproved.append(failure)
        by_algebra = unproved[-2]._replace(is_far=self.frames.are_far_apart(terms))
        by_shares = by_algebra._replace(origin=share_sets.origins(elements))
        if by_shares.only_leftovers:
            return by_shares
        self._has_failed_far_apart |= by_algebra.is_far
        self._has_grown_too_large |= by_algebra.is_too_large
        return by_algebra

    def _attempts(
        self, terms: Sequence[Term], is_whole: bool, may_be_known: bool
    ) -> Iterator[Failure | None]:
        """The checks of whole words do not see what a public word excuses, so then they refute nothing."""

        def checked(failure: Failure | None) -> Failure | None:
            return failure.as_unproved() if failure and may_be_known else failure

        is_bitwise = all(term.is_bitwise for term in terms)
        if is_bitwise:
            yield self._ask_algebra(terms, is_whole)
        word = xor_of(terms)
        by_words = WordCheck(self._effort, word, word.varying, is_whole)
        if not is_bitwise:
            yield checked(by_words.quickly())
            yield self._ask_algebra(terms, is_whole)
        yield checked(by_words.thoroughly())

    def _ask_algebra(self, terms: Sequence[Term], is_whole: bool) -> Failure | None:
        if is_whole:
            return self._in_frame(terms, partial(check_words, chosen={terms[0]: terms[0].varying}))
        return self._in_frame(terms, partial(check_bits, terms=terms))

    def _in_frame(self, terms: Collection[Term], check: Callable[..., Failure | None]) -> Failure | None:
        """Run a check of by_bits.py. If it fails, run it again with what the attacker knows."""
        try:
            # Old words that a call overwrites need none of the cuts before them.
            stands_alone = not self._known and all(term.op == "leftover" for term in terms)
            frame = Frame(0, has_two_shares=True) if stands_alone else self.frames.holding(terms)
            if not all(map(frame.forms, terms)):
                return Failure("a word of arithmetic on shares")
            failure = check(frame, known=Gf2Basis())
            if failure and self._known:
                failure = check(frame, known=known_forms(frame, self._known_near(frame, terms)))
        except ExpressionTooLarge:
            return Failure("a word", is_too_large=True)
        return failure

    def _known_near(self, frame: Frame, terms: Collection[Term]) -> Iterator[Term]:
        newest = max(term.born for term in terms) + _LOOK_AHEAD
        return (word for word in self._known if word.last_use >= frame.start and word.born <= newest)

    def _is_real(self, failure: Failure, terms: Sequence[Term]) -> bool:
        """Whether a counterexample holds for inputs that the function can be given on this path."""
        if not all(term.is_exact for term in terms):
            return False
        if not failure.secrets:
            return True
        if self.path.state.facts:
            return False
        buffers = {buffer.name: buffer for buffer in self._execution.device.buffers}
        changed = {leaf.buffer for leaf, term in self.inputs.leaves.items() if term in failure.secrets[0]}
        return all(
            buffers[name].allows(values.get(name, b""))
            for values in self.counterexample(failure)
            for name in changed
        )

    def counterexample(self, failure: Failure) -> list[dict[str, bytes]]:
        """The two inputs on which a failure shows, with the plain value of each argument."""
        arguments = self._execution.signature.inputs
        inputs = [
            {
                name: value
                for name, value in {**self.witnesses[number], **self._publics}.items()
                if name in arguments
            }
            for number in failure.witnesses
        ]
        for values, secrets in zip(inputs, failure.secrets, strict=False):
            for (name, _, offset, size), term in self.inputs.leaves.items():
                if term in secrets and name in values:
                    old = values[name]
                    values[name] = (
                        old[:offset] + secrets[term].to_bytes(size, "little") + old[offset + size :]
                    )
        return inputs

    def publishes(self) -> Published:
        """The masks that a public word may tell of, and whether one may tell of a leftover."""
        origins = self.inputs.share_sets.origins(self._known_elements)
        masked = [word for word in self._known if self._may_hold_a_mask(word)]
        leaves = leaves_of(masked)
        masks = {leaf for leaf, term in self.inputs.leaves.items() if term in leaves and term.op in MASKS}
        if tested := self.inputs.tested_words:  # the other checks take these for public
            leaves = leaves_of(list(self._known))
            masks |= {leaf for leaf, term in tested.items() if term in leaves}
        return Published(masks, tells_of_leftover=bool(origins - {INPUTS}))

    def _may_hold_a_mask(self, word: Term) -> bool:
        if self._quick.holds_no_mask(word):
            return False
        try:
            if not holds_a_mask(self.frames.holding([word]), word):
                return False
        except ExpressionTooLarge:
            pass
        return not is_known_to_hold_no_mask(self._effort, word)

    def _unfollowed_stores(self) -> set[int]:
        """The words that the call changes after the last step that was run on terms."""
        state = self.path.state
        rest = self.path.steps[self.stop[0] :] if self.stop else ()
        changed = {at for step in rest if step.op.kind in STORES for at in step.words()}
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
            if (
                address not in unfollowed
                and (word := memory.word(address)).shared
                and word not in self._known
            ):
                bits = ONES if memory.was_scattered(address) else state.written[address]
                words[word] = words.get(word, 0) | bits
        if not self.inputs.share_sets.complete(words) or self._quick.are_harmless(words):
            return True
        if not all(word.is_bitwise for word in words) and are_harmless_together(
            self._effort, list(words.items())
        ):
            return True
        return self._in_frame(words, partial(check_words, chosen=words)) is None
