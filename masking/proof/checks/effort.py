"""The work that the checks of whole words may take. It is counted, so every machine gives one answer."""

from ..expressions.cones import MAX_CONE, Cone, ConeTooLarge, Uses
from .enumeration import Difference, Question, answers, can_enumerate, most_steps
from .programs import Batch, Program

#: What all paths together may spend, in operations on one number. Each takes under a nanosecond.
_EFFORT = 40 * 10**9
#: A visit to a term of a cone costs as much as this many, and counting the bits of a number as this many.
_VISIT, _COUNTING = 8000, 20


class Effort:
    """What is left of that work, and the `answers` of the enumerations so far.

    Words that follow each other share most of their cones. So large enumerations wait, and are run together.
    """

    def __init__(self) -> None:
        self._left = _EFFORT
        self.answers: dict[Question, Difference | None] = {}
        #: The waiting questions in groups, each with its steps.
        self._waiting: list[tuple[list[Question], Batch]] = []

    def cone(self, roots: Uses, simplify: bool = True) -> Cone | None:
        """None if it is too large, or nothing is left."""
        if self._left <= 0:
            return None
        try:
            cone = Cone(roots, simplify=simplify)
        except ConeTooLarge:
            self._left -= _VISIT * MAX_CONE
            return None
        self._left -= _VISIT * cone.work
        return cone

    def pay(self, points: int, steps: int) -> bool:
        """Whether there is enough left to run so many steps on so many points. If so, that is spent."""
        cost = points * (steps + _COUNTING)
        if cost > self._left:
            return False
        self._left -= cost
        return True

    def may_run(self, program: Program) -> bool:
        return can_enumerate(program) and self.pay(program.points, len(program.steps))

    def ask_now(self, question: Question) -> None:
        """It is then among the `answers`, if it can be afforded."""
        if question not in self.answers and self.may_run(question.program):
            (self.answers[question],) = answers([question])

    def ask_later(self, question: Question) -> bool:
        """Whether it will be among the `answers` after `answer_all`."""
        program = question.program
        if not can_enumerate(program):
            return False
        for questions, batch in reversed(self._waiting):
            if question in questions:
                return True
            if questions[0].program.variables == program.variables:
                steps = len(batch)
                if steps + len(program.steps) > most_steps(program):
                    break
                batch.add(program)
                if is_paid := self.pay(program.points, len(batch) - steps):
                    questions.append(question)
                return is_paid
        if is_paid := self.may_run(program):
            self._waiting.append(([question], Batch([program])))
        return is_paid

    def answer_all(self) -> None:
        while self._waiting:
            questions, _ = self._waiting.pop()
            self.answers.update(zip(questions, answers(questions), strict=True))
