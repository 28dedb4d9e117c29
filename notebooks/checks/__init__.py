"""The exercises' checks. Each runs an answer, and on a wrong one gives a hint but not the solution."""

from collections.abc import Callable, Mapping
from types import MappingProxyType

from ...core import MasklabError
from . import lab0, lab1, lab2, lab3, lab4, lab5, lab6, lab7, lab8, lab9, lab10
from .base import Exercise, Mark

#: By number, such as "1.2".
EXERCISES: Mapping[str, Exercise] = MappingProxyType(
    {
        value.number: value
        for lab in (lab0, lab1, lab2, lab3, lab4, lab5, lab6, lab7, lab8, lab9, lab10)
        for value in vars(lab).values()
        if isinstance(value, Exercise)
    }
)
#: Each is told every mark as it is made, which is how `masklab grade` learns them.
OBSERVERS: list[Callable[[Mark], None]] = []


def check(number: str | float, answer: object) -> Mark:
    """Try an answer to an exercise. A wrong answer raises nothing, so the rest of a notebook still runs.

    Each call draws fresh inputs.

    Args:
        number: The exercise, such as `"4.4"`.
        answer: What it asks for: a function, a value, or the variable that a `%%masklab` cell sets.

    Returns:
        The mark, which a notebook shows with a hint.

    Raises:
        MasklabError: If there is no such exercise.

    >>> check("4.4", lambda d, t: (2 * t / d) ** 2).passed
    True
    """
    if (exercise := EXERCISES.get(str(number).strip())) is None:
        raise MasklabError(f"there is no exercise {number!r}; choose from {', '.join(EXERCISES)}")
    mark = exercise.mark(answer)
    for observer in OBSERVERS:
        observer(mark)
    return mark
