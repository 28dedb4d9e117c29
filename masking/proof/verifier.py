"""An exact first-order check of machine code. docs/verify.md gives the argument."""

from collections.abc import Iterator
from dataclasses import replace

from ...core.errors import MasklabError
from ...core.execution import Execution
from ...core.leakage import MODELS, PIPELINE, Effect
from ...core.source import Progress
from .checks import Failure, check_bits, check_word
from .frames import Frames, TooLarge
from .machine import Machine, Observation, Unsupported
from .results import Flaw, VerifyResult
from .terms import Term

#: The check stops once this many instructions leak, or are unproved.
MAX_FLAWS = 20
#: A rule that the simulator cannot measure: no word may hold both shares of anything.
BIT_INTERACTION = Effect("bit-interaction", "the bits of one word together", 0)


class _Check:
    def __init__(self, execution: Execution) -> None:
        self.execution, self.machine = execution, Machine(execution)
        self.findings: dict[int, Flaw] = {}
        self.unproved: dict[int, Flaw] = {}
        self.answers: dict[frozenset[Term] | Term, Failure | None] = {}
        self.frames = Frames(self.machine.terms.made)
        self._joint = PIPELINE[0] in MODELS[execution.model]

    def follow(self) -> None:
        """What comes before an instruction that cannot be followed is still checked."""
        steps = self.execution.steps
        last = max(at for at, step in enumerate(steps) if step.recorded)
        for at, step in enumerate(steps):
            try:
                self.machine.run(step)
            except Unsupported as error:
                if at <= last:
                    self.give_up(step.address, f"the verifier stops here, since {error}")
                elif self.machine.memory.may_keep_state(steps[at:]):
                    reason = f"the code may keep a share for the next call, and after the window {error}"
                    self.give_up(step.address, reason)
                return
        if self.machine.memory.keeps_state():
            self.give_up(steps[last].address, "the code keeps a share from one call for the next")

    def give_up(self, address: int, reason: str) -> None:
        self.unproved[address] = Flaw(reason, self.execution.instruction(address))

    def judge(self, progress: Progress | None) -> None:
        observations = self.machine.observations
        for done, observation in enumerate(observations):
            if progress and done % 256 == 0:
                progress(done, len(observations))
            try:
                for effect, failure in self._failures(observation):
                    self._note(observation, effect, failure)
            except TooLarge:
                reason = "the expressions grow too large, since no cut with uniform shares was found"
                return self.give_up(observation.step.address, reason)
            following = observations[done + 1 : done + 2]
            moves_on = following and following[0].step is not observation.step
            if moves_on and max(len(self.findings), len(self.unproved)) >= MAX_FLAWS:
                break
        return None

    def _failures(self, observation: Observation) -> Iterator[tuple[Effect, Failure]]:
        terms, answers = observation.terms, self.answers
        if terms not in answers:
            answers[terms] = check_bits(self.frames.holding(terms), terms)
        if failure := answers[terms]:
            yield observation.effect, failure
        elif self._joint and (word := observation.word) is not None:
            if word not in answers:
                answers[word] = check_word(self.frames.holding([word]), word)
            if failure := answers[word]:
                yield BIT_INTERACTION, failure

    def _note(self, observation: Observation, effect: Effect, failure: Failure) -> None:
        """One flaw for each instruction, with all its effects."""
        step, instruction = observation.step, self.execution.instruction
        flaws = self.findings if failure.witnesses else self.unproved
        if step.address not in flaws:
            named = list(zip(self.execution.secrets, self.machine.memory.witnesses, strict=True))
            previous = None if effect is BIT_INTERACTION else observation.previous
            flaws[step.address] = Flaw(
                f"{effect.title}, {failure.what}" + f", in round {step.round}" * bool(step.round),
                instruction(step.address),
                None if previous is None else instruction(previous),
                round=step.round or None,
                inputs=tuple(
                    {s.name: rows[i].hex() for s, rows in named if s.name} for i in failure.witnesses
                ),
                chances=failure.chances,
            )
        flaw = flaws[step.address]
        flaws[step.address] = replace(flaw, effects=tuple(dict.fromkeys((*flaw.effects, effect.name))))


def _assumptions(execution: Execution) -> Iterator[str]:
    yield f"The processor leaks as the model {execution.model} says, with the rules {execution.rules}."
    yield "The attacker uses the mean of one sample. Variances and pairs of samples are not covered."
    yield "Every mask and random word is uniform, independent and fresh for each call, the key's included."
    yield "No register or latch holds a share when the call begins, and nothing interrupts it."
    yield "Public values, such as lengths and addresses, are those of the one call that was followed."
    if any(step.reveals for step in execution.steps):
        yield "What the code marks as public is so, and has this call's value: a tag was accepted."


def _summary(check: _Check, instructions: int) -> str:
    execution, leaks, open_ones = check.execution, len(check.findings), len(check.unproved)
    subject = f"{execution.title} under model {execution.model}"
    count = leaks or open_ones
    some = f"{'at least ' * (count >= MAX_FLAWS)}{count} instruction{'s' * (count > 1)}"
    if leaks:
        unmasked = " The code is not masked." * all(len(secret.shares) == 1 for secret in execution.secrets)
        return f"Counterexample: {subject} leaks in {some}.{unmasked}"
    if open_ones:
        return f"Unknown: {subject} could be neither proved nor refuted in {some}. Try `masklab tvla`."
    return (
        f"Proved: {subject} has no first-order leak in the {instructions:,} instructions of the window "
        f"{execution.window}, for any key and input."
    )


def verify(execution: Execution, *, progress: Progress | None = None) -> VerifyResult:
    """Prove that no bit that the model exposes depends on any key or input, or show one that does.

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("giftb64", variant="masked-paper"))
    >>> verify(capture.single_step(bench, window="rounds:1")).verdict
    'counterexample'
    """
    if not isinstance(execution, Execution):
        raise MasklabError("verify takes the execution that capture.single_step returns")
    instructions = sum(step.recorded for step in execution.steps)
    if not instructions:
        raise MasklabError("the window is empty: no instruction runs between MASKLAB_BEGIN and MASKLAB_END")
    check = _Check(execution)
    check.follow()
    if not check.machine.touched_a_share and not check.unproved:
        last = next(step for step in reversed(execution.steps) if step.recorded)
        check.give_up(
            last.address, "no instruction in the window touches a share, so there is nothing to prove"
        )
    check.judge(progress)
    leak = True if check.findings else None if check.unproved else False
    return VerifyResult(
        leak,
        {True: "counterexample", False: "proved", None: "unknown"}[leak],
        _summary(check, instructions),
        execution.model,
        execution.rules,
        execution.window,
        instructions,
        len(check.answers),
        check.frames.cuts,
        tuple(_assumptions(execution)),
        tuple(check.findings.values()),
        tuple(check.unproved.values()),
    )
