"""The flaws on a set of paths, and the argument that what one call leaves behind does no harm in the next."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ...core.leakage import Effect
from ...core.symbolic.concrete import inputs_of
from ...core.symbolic.execution import Execution
from ...core.symbolic.solving import Budget, OutOfBudget, Solver
from ...core.symbolic.walker import blamed
from ...core.traces.source import Progress
from ..algebra import WITNESSES
from .checks import Failure
from .cuts import ExpressionTooLarge
from .judging import BIT_INTERACTION, Judge, Published
from .memory import free_witnesses
from .paths import CallPath
from .results import Flaw
from .symbolic_cpu import Observation

#: The check stops once this many instructions leak, or are unproved.
MAX_FLAWS = 20
#: The most steps that are checked, on all paths together.
_MAX_CHECKED = 1_000_000
#: Where only some inputs take a path: how many of them are looked for, and with how much work.
_INPUTS_ON_A_PATH = 12
_INPUT_BUDGET = 300_000
#: Progress is reported once in this many observations.
_PROGRESS_INTERVAL = 256


class Inquiry:
    """The flaws found so far on the paths that were checked, each by its instruction's address.

    `findings` are counterexamples. `suspects` are unproved, and a real call may show them to leak.
    """

    def __init__(self, execution: Execution, progress: Progress | None) -> None:
        self._execution, self._progress = execution, progress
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
        self.has_masks = any(len(secret.shares) > 1 for secret in execution.secrets)
        self._witnesses = free_witnesses(execution)
        #: Observations that are harmless if these leftovers are, with the first of each.
        self._assumed: dict[frozenset[int], tuple[Judge, Observation, Effect, Failure]] = {}
        self._publishes_leftover = False

    def give_up(self, address: int, reason: str, variables: Collection[int] = ()) -> None:
        """Note that nothing is proved at an address. `variables` are the words of RAM that may be why."""
        self.behind.add(frozenset(variables))
        description = reason + blamed(self._execution.device, variables)
        self.unproved.setdefault(address, Flaw(description, self._execution.device.instruction(address)))

    @property
    def paths(self) -> int:
        return len(self._routes)

    @property
    def _is_full(self) -> bool:
        return max(len(self.findings), len(self.unproved)) >= MAX_FLAWS

    def prove(self, paths: Sequence[CallPath]) -> None:
        """Check paths that between them cover every call."""
        judges, steps = list[Judge](), 0
        for path in paths:
            steps += len(path.steps)
            if steps > _MAX_CHECKED:
                self.give_up(path.steps[-1].address, "the paths are too many to check them all")
            if steps > _MAX_CHECKED or (self.findings and self._is_full):
                return
            judges.append(self.check(path))
        for addresses, (judge, observation, effect, failure) in self._assumed.items():
            if self.findings or self._is_full:
                return
            if self._publishes_leftover or not all(other.leaves_harmless(addresses) for other in judges):
                self._note(judge, observation, effect, failure)
        touched_a_share = any(judge.machine.touched_a_share for judge in judges)
        if self.instructions and not self.unproved and not touched_a_share:
            last = next(step for judge in judges for step in reversed(judge.path.steps) if step.recorded)
            self.give_up(
                last.address, "no instruction in the window touches a share, so there is nothing to prove"
            )

    def check(self, path: CallPath) -> Judge:
        """Check one path, and note its flaws."""
        witnesses, execution = self._witnesses, self._execution
        judge = Judge(execution, path, witnesses)
        # Arbitrary inputs may not take this path, so a failure is judged again with inputs that do.
        if self._judge(judge, note_failures=not path.state.facts) and path.state.facts:
            judge = Judge(execution, path, self._inputs_taking(path))
            self._judge(judge, note_failures=True)
        published = Published(set(), tells_of_leftover=False) if self.findings else judge.publishes()
        if published.masks:
            judge = Judge(execution, path, witnesses, published.masks)
            self._judge(judge, note_failures=True)
        self._note_stop(judge)

        self._publishes_leftover |= published.tells_of_leftover
        self.declassifies |= bool(path.state.declassified)
        self.has_masks |= any(kind == "mask" for kind, _, _ in judge.machine.memory.leaves)
        self.instructions = max(self.instructions, sum(step.recorded for step in path.steps))
        self._routes.add(hash(tuple(step.address for step in path.steps)))
        self.checked += len(judge.answers)
        self.cuts += judge.frames.cuts
        return judge

    def _inputs_taking(self, path: CallPath) -> list[dict[str, bytes]]:
        """Witnesses that take this path, if any inputs are known to."""
        device, state, call = self._execution.device, path.state, path.call.memory.call
        if not path.is_real:
            return self._witnesses
        solver = Solver(device.instruction_set.words, Budget(_INPUT_BUDGET))
        models = [state.model]
        try:
            while len(models) < _INPUTS_ON_A_PATH:
                models.append(solver.vary(state.facts, state.model, device.variables(call)))
        except OutOfBudget:
            pass
        inputs = [inputs_of(device, model, call) for model in models]
        return [inputs[index % len(inputs)] for index in range(WITNESSES)]

    def _judge(self, judge: Judge, note_failures: bool) -> bool:
        """Whether anything fails. Without `note_failures` it stops there, and the failure is not noted."""
        observations = judge.machine.observations
        failed = False
        for done, observation in enumerate(observations):
            if self._progress and done % _PROGRESS_INTERVAL == 0:
                self._progress(done, len(observations))
            try:
                failures = list(judge.failures(observation))
            except ExpressionTooLarge:
                reason = "the expressions grow too large, since no cut with uniform shares was found"
                self.give_up(observation.step.address, reason)
                break
            for effect, failure in failures:
                if failure.only_leftovers and self._consumes(judge, failure.leftovers):
                    self._assumed.setdefault(failure.leftovers, (judge, observation, effect, failure))
                    continue
                failed = True
                if not note_failures:
                    return True
                self._note(judge, observation, effect, failure)
            following = observations[done + 1 : done + 2]
            if failed and following and following[0].step is not observation.step and self._is_full:
                break
        return failed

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
        at, reason = judge.stop or (len(steps), "a branch or an address depends on a share")
        declassifies_later = len(state.declassified) > judge.machine.declassifications
        if any(step.recorded for step in steps[at:]):
            self.give_up(steps[at].address, f"the verifier stops here, since {reason}")
        elif (judge.stop or not state.is_listed) and declassifies_later:
            self.give_up(
                steps[min(at, len(steps) - 1)].address,
                f"a value that is declared public later may tell of a mask, and here {reason}",
            )

    def _note(self, judge: Judge, observation: Observation, effect: Effect, failure: Failure) -> None:
        """One flaw for each instruction, with all its effects."""
        step, device, path = observation.step, self._execution.device, judge.path
        is_shown = bool(failure.witnesses) and not judge.published and path.is_real
        if not is_shown:
            self.suspects.add(step.address)
            self.behind.add(frozenset(path.variables if failure.leftovers else path.call.memory.kept))
        flaws = self.findings if is_shown else self.unproved
        if step.address not in flaws:
            round = self._execution.round_after(step.round_marks)
            description = f"{effect.title}, {failure.what}"
            if round:
                description += f", in round {round}"
            if is_shown and path.call.memory.call:
                description += f", in call {path.call.memory.call + 1:,} after a reset"
            if judge.published:
                description += ", since a value that depends on a mask is declared public"
            if not is_shown:
                description += blamed(
                    device, sorted(failure.leftovers) or path.variables or path.call.memory.kept
                )
            previous = None if effect is BIT_INTERACTION else observation.previous
            names = [secret.name for secret in self._execution.secrets if secret.name]
            inputs = tuple(
                {name: judge.witnesses[i][name].hex() for name in names} for i in failure.witnesses
            )
            flaws[step.address] = Flaw(
                description,
                device.instruction(step.address),
                None if previous is None else device.instruction(previous),
                round=round or None,
                inputs=inputs if is_shown else (),
                chances=failure.probabilities if is_shown else (),
            )
        flaw = flaws[step.address]
        flaws[step.address] = replace(flaw, effects=tuple(dict.fromkeys((*flaw.effects, effect.name))))
