"""The flaws on a set of paths, and the argument that what one call leaves behind does no harm in the next."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...core.arguments import Secret
from ...core.findings import Cause
from ...core.leakage.effects import Effect
from ...core.leakage.severity import traces_for
from ...core.symbolic.concrete import inputs_of
from ...core.symbolic.execution import Execution
from ...core.symbolic.solving import Budget, Model, OutOfBudget, Solver
from ...core.symbolic.walker import blamed
from ...core.symbolic.words import Variable, is_secret
from ...core.traces.source import Progress
from ..algebra import WITNESSES
from .checks.by_bits import Failure
from .checks.effort import Effort
from .expressions.terms import MASKS
from .judging import WHOLE_WORD, Judge, Published
from .machine.examples import with_example
from .machine.inputs import Witness, free_witnesses
from .machine.observer import Observation
from .machine.paths import CallPath
from .results import Flaw

#: Unless all are asked for, the check stops once this many instructions leak or are unproved.
MAX_FLAWS = 200
#: The most steps that are checked, on all paths together.
_MAX_CHECKED = 1_000_000
#: Where only some inputs take a path: how many of them are looked for, and with how much work.
_INPUTS_ON_A_PATH = 12
_INPUT_BUDGET = 300_000
#: So many values of the public arguments are tried for a counterexample.
_PUBLIC_VALUES = 5
#: Progress is reported once in this many observations.
_PROGRESS_INTERVAL = 256


class Request(NamedTuple):
    """Where progress is reported, and whether to go on past `MAX_FLAWS`."""

    progress: Progress | None
    lists_all: bool


class Inquiry:
    """The flaws found so far on the paths that were checked, each by its instruction's address.

    `findings` are counterexamples. `suspects` are unproved, and a real call may show them to leak.
    """

    def __init__(self, execution: Execution, effort: Effort, request: Request) -> None:
        self._execution, self._effort, self._progress = execution, effort, request.progress
        self._lists_all = request.lists_all
        self.findings: dict[int, Flaw] = {}
        self.unproved: dict[int, Flaw] = {}
        self.suspects: set[int] = set()
        #: For each thing that is unproved, the kept words that may be the cause.
        self.behind: set[frozenset[int]] = set()
        #: A hash of each distinct sequence of instructions.
        self._routes: set[int] = set()
        #: The most instructions in the window of any path, and totals over the paths.
        self.instructions = self.checked = self.cuts = 0
        self.declassifies = False
        self.has_masks = execution.signature.most_shares > 1
        self._witnesses = free_witnesses(execution.device)
        #: The address, the effect and the earlier address of each counterexample. One of a kind is enough.
        self._shown: set[tuple[int, Effect, str, int | None]] = set()
        #: For each address that leaks, by how many bits a fixed input moves each effect's mean count.
        self._shifts: dict[int, dict[Effect, float]] = {}
        #: The gaps of each flag that an instruction leaks.
        self._flag_gaps: dict[int, dict[str, float]] = {}
        #: The addresses at which something was not followed or checked.
        self.gaps: set[int] = set()
        #: Observations that are harmless if these leftovers are.
        self._assumed: dict[frozenset[int], list[tuple[Judge, Observation, Effect, Failure]]] = {}
        self._publishes_leftover = False

    def give_up(self, address: int, reason: str, variables: Collection[int] = ()) -> None:
        """Note that nothing is proved at an address. `variables` are the words of RAM that may be why."""
        self.behind.add(frozenset(variables))
        self.gaps.add(address)
        description = reason + blamed(self._execution.device, variables)
        self.unproved.setdefault(address, Flaw(description, self._execution.device.instruction(address)))

    @property
    def paths(self) -> int:
        return len(self._routes)

    @property
    def is_full(self) -> bool:
        return not self._lists_all and max(len(self.findings), len(self.unproved)) >= MAX_FLAWS

    def prove(self, paths: Sequence[CallPath]) -> None:
        """Check paths that between them cover every call."""
        judges, steps = list[Judge](), 0
        for path in paths:
            steps += len(path.steps)
            if steps > _MAX_CHECKED:
                self.give_up(path.steps[-1].address, "the paths are too many to check them all")
            if steps > _MAX_CHECKED or (self.findings and self.is_full):
                return
            judges.append(self.check(path))
        lasts = [judge for judge in judges if not judge.path.has_rejoined]
        for addresses, failures in self._assumed.items():
            if self.is_full:
                return
            if self._publishes_leftover or not all(other.leaves_harmless(addresses) for other in lasts):
                for failure in failures:
                    self._note(*failure)
        touched_a_share = any(judge.machine.observer.touched_a_share for judge in judges)
        if self.instructions and not self.unproved and not touched_a_share:
            last = next(step for judge in judges for step in reversed(judge.path.steps) if step.recorded)
            self.give_up(
                last.address, "no instruction in the window touches a share, so there is nothing to prove"
            )

    def check(self, path: CallPath) -> Judge:
        """Check one path, and note its flaws."""
        witnesses, execution, effort = self._witnesses, self._execution, self._effort
        path = with_example(execution.device, path, path.state.model)
        judge = Judge(execution, path, effort, witnesses)
        # Arbitrary inputs may not take this path, so a failure is judged again with inputs that do.
        if self._judge(judge, note_failures=not path.state.facts) and path.state.facts:
            judge = Judge(execution, path, effort, self._inputs_taking(path))
            self._judge(judge, note_failures=True)
        if self.suspects and not self.findings and execution.signature.publics:
            self._try_other_public_values(path, judge.witnesses)
        published = Published(set(), tells_of_leftover=False) if self.is_full else judge.publishes()
        if published.masks:
            judge = Judge(execution, path, effort, witnesses, published.masks)
            self._judge(judge, note_failures=True)
        self._note_stop(judge)

        self._publishes_leftover |= published.tells_of_leftover
        self.declassifies |= bool(path.state.declassified)
        self.has_masks |= any(leaf.op in MASKS for leaf in judge.inputs.leaves.values())
        self.instructions = max(self.instructions, sum(step.recorded for step in path.steps))
        self._routes.add(hash(tuple(step.address for step in path.steps)))
        self.checked += len(judge.answers)
        self.cuts += judge.cuts
        return judge

    def _models_of(self, path: CallPath, count: int) -> list[Model]:
        """Up to so many inputs that take a real path."""
        device, state, call = self._execution.device, path.state, path.call.memory.call
        solver = Solver(device.instruction_set.words, Budget(_INPUT_BUDGET))
        models = [state.model]
        try:
            while len(models) < count:
                models.append(solver.vary(state.facts, state.model, device.variables(call)))
        except OutOfBudget:
            pass
        return models

    def _try_other_public_values(self, path: CallPath, witnesses: Sequence[Witness]) -> None:
        """A counterexample has one value of each public argument, and the first may hide the leak."""
        if (
            not path.is_real
            or any(is_secret(fact.condition) for fact in path.state.facts)
            or path.state.declassified
        ):
            return
        for seed, model in enumerate(self._models_of(path, _PUBLIC_VALUES)[1:], start=1):
            other = with_example(self._execution.device, path, model, seed)
            self._judge(
                Judge(self._execution, other, self._effort, witnesses),
                note_failures=True,
            )
            if self.findings:
                return

    def _drawn_taking(self, path: CallPath) -> Sequence[Witness]:
        """Those of the usual witnesses that take a path. The solver knows nothing of a secret's `draw`."""

        def takes(witness: Witness) -> bool:
            call = path.call.memory.call
            values = {
                Variable(name, call, at): byte
                for name, value in witness.items()
                for at, byte in enumerate(value)
            }
            model = path.state.model.changed(values)
            return all(model.value(fact.condition) for fact in path.state.facts)

        # With one witness, or none, no two inputs differ, and so nothing is refuted.
        taking = list(filter(takes, self._witnesses)) or self._witnesses[:1]
        return [taking[index % len(taking)] for index in range(WITNESSES)]

    def _inputs_taking(self, path: CallPath) -> Sequence[Witness]:
        """Witnesses that take this path, if any inputs are known to."""
        if not path.is_real:
            return self._witnesses
        device, call = self._execution.device, path.call.memory.call
        if any(buffer.is_loose and isinstance(buffer.argument, Secret) for buffer in device.buffers):
            return self._drawn_taking(path)
        inputs = [inputs_of(device, model, call) for model in self._models_of(path, _INPUTS_ON_A_PATH)]
        return [inputs[index % len(inputs)] for index in range(WITNESSES)]

    def _judge(self, judge: Judge, note_failures: bool) -> bool:
        """Whether anything fails. Without `note_failures` it stops there, and the failure is not noted."""
        failed = False
        for observation, effect, failure in self._failures(judge):
            if failure.only_leftovers and self._consumes(judge, failure.leftovers):
                self._assumed.setdefault(failure.leftovers, []).append((judge, observation, effect, failure))
                continue
            failed = True
            if not note_failures:
                break
            self._note(judge, observation, effect, failure)
        return failed

    def _failures(self, judge: Judge) -> Iterator[tuple[Observation, Effect, Failure]]:
        """A word as a whole is checked only where its instruction has no flaw yet."""
        observer = judge.machine.observer
        yield from self._failures_among(judge, observer.observations)
        flawed = self.findings.keys() | self.unproved.keys()
        yield from self._failures_among(
            judge, [each for each in observer.whole_words if each.step.address not in flawed]
        )

    def _failures_among(
        self, judge: Judge, observations: Sequence[Observation]
    ) -> Iterator[tuple[Observation, Effect, Failure]]:
        """Those that wait for an enumeration come last."""
        while observations:
            waiting = []
            for done, observation in enumerate(observations):
                if self._progress and done % _PROGRESS_INTERVAL == 0:
                    self._progress(done, len(observations))
                if self.is_full and observation.step is not observations[done - 1].step:
                    return
                place = observation.step.address, observation.effect, observation.flag, observation.previous
                if self._shown and place in self._shown:
                    continue
                failures = judge.failures(observation)
                if any(failure.is_waiting for _, failure in failures):
                    waiting.append(observation)
                else:
                    yield from ((observation, *failure) for failure in failures)
            self._effort.answer_all()
            observations = waiting

    @staticmethod
    def _consumes(judge: Judge, addresses: Collection[int]) -> bool:
        """Whether the call overwrites these leftovers, so that no other shows them under the same masks."""
        path, inherited = judge.path, judge.machine.memory.inherited
        return not any(
            path.found(at).secret & inherited(at) & ~path.state.written.get(at, 0) for at in addresses
        )

    def _note_stop(self, judge: Judge) -> None:
        """What lies past the window need not be followed, unless it may make a mask public."""
        steps, state = judge.path.steps, judge.path.state
        at, reason = judge.stop or (len(steps), "a branch depends on a share")
        declassifies_later = len(state.declassified) > judge.machine.declassifications
        declassifies_later |= bool(self._execution.device.public_outputs)
        if any(step.recorded for step in steps[at:]):
            self.give_up(steps[at].address, f"the verifier stops here, since {reason}")
        elif (judge.stop or not state.is_listed) and declassifies_later:
            self.give_up(
                steps[min(at, len(steps) - 1)].address,
                f"a value that is public later may tell of a mask, and here {reason}",
            )

    def _note(self, judge: Judge, observation: Observation, effect: Effect, failure: Failure) -> None:
        """One flaw for each instruction, with all its effects. The strongest describes it."""
        step, device, path = observation.step, self._execution.device, judge.path
        is_shown = bool(failure.witnesses) and not judge.published and path.is_real
        if not is_shown:
            self.suspects.add(step.address)
            self.behind.add(frozenset(path.variables if failure.leftovers else path.call.memory.kept))
        previous = None if effect is WHOLE_WORD else observation.previous
        if is_shown:
            self._shown.add((step.address, effect, observation.flag, previous))
        cause = Cause(
            effect.name,
            device.instruction(step.address),
            None if previous is None else device.instruction(previous),
        )
        flaws = self.findings if is_shown else self.unproved
        shifts = self._shifts.setdefault(step.address, {})
        chip, earlier = self._execution.chip, flaws.get(step.address)
        gaps = (
            (failure.gaps or (abs(failure.probabilities[1] - failure.probabilities[0]),)) if is_shown else ()
        )
        if gaps and observation.flag:  # the flags come one by one, but are one register
            flag_gaps = self._flag_gaps.setdefault(step.address, {})
            flag_gaps[observation.flag] = gaps[0]
            gaps = tuple(flag_gaps.values())
        shift = sum(gaps) / 2  # a fixed input moves each bit from the mean by up to half its gap
        is_strongest = is_shown and all(
            effect.weight * shift > other.weight * shifts[other] for other in shifts
        )
        if earlier and not is_strongest:
            flaw = replace(earlier, causes=tuple(dict.fromkeys((*earlier.causes, cause))))
        else:
            flaw = self._flaw(judge, observation, effect, failure, cause, is_shown)
            flaw = replace(flaw, causes=tuple(dict.fromkeys((cause, *(earlier.causes if earlier else ())))))
        flaw = replace(flaw, effects=tuple(dict.fromkeys(each.effect for each in flaw.causes)))
        if is_shown:
            shifts[effect] = max(shifts.get(effect, 0), shift)
            bits = max(earlier.bits or 0 if earlier else 0, len(gaps))
            flaw = replace(flaw, bits=bits, traces_needed=traces_for(chip, shifts))
        flaws[step.address] = flaw

    def _flaw(
        self,
        judge: Judge,
        observation: Observation,
        effect: Effect,
        failure: Failure,
        cause: Cause,
        is_shown: bool,
    ) -> Flaw:
        """A flaw as one of its causes describes it."""
        round = self._execution.round_after(observation.step.round_marks)
        description = self._describe(judge, effect, failure, round, is_shown)
        flaw = Flaw(description, cause.instruction, cause.previous, round=round or None)
        if not is_shown:
            return flaw
        inputs = tuple(
            {name: value.hex() for name, value in values.items()} for values in judge.counterexample(failure)
        )
        return replace(flaw, inputs=inputs, chances=failure.probabilities, samples=failure.samples)

    def _describe(self, judge: Judge, effect: Effect, failure: Failure, round: int, is_shown: bool) -> str:
        path = judge.path
        if failure.is_far and not failure.only_leftovers:
            return f"{effect.title}: too much is computed between the old value and the new one"
        if failure.is_too_large:
            return (
                f"{effect.title}: the expressions grow too large, since no cut with uniform shares was found"
            )
        description = f"{effect.title}, {failure.what}"
        if round:
            description += f", in round {round}"
        if is_shown and path.call.memory.call:
            description += f", in call {path.call.memory.call + 1:,} after a reset"
        if judge.published:
            description += ", since a value that depends on a mask is declared public"
        if not is_shown:
            variables = sorted(failure.leftovers) or path.variables or path.call.memory.kept
            description += blamed(self._execution.device, variables)
        return description
