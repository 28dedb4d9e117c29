"""What a check is, what it returns, and how it looks at an answer in Python."""

import html
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...core import MasklabError

Array: TypeAlias = NDArray[Any]
Function: TypeAlias = Callable[..., Any]
#: The type under which a mark is in a notebook's output, for `masklab grade` to read.
MEDIA_TYPE = "application/vnd.masklab.mark+json"


class Wrong(Exception):
    """An answer is wrong. The message is the hint."""


@dataclass(frozen=True)
class Mark:
    """The result of checking one answer. It is true if the answer passed.

    Attributes:
        exercise: The exercise's number, such as `"1.2"`.
        passed: Whether the answer is right.
        comment: A hint or, if it passed, what was tested.
    """

    exercise: str
    passed: bool
    comment: str

    def __bool__(self) -> bool:
        return self.passed

    @property
    def _heading(self) -> str:
        return f"Exercise {self.exercise}: {'right' if self.passed else 'not yet'}."

    def __repr__(self) -> str:
        return f"{self._heading} {self.comment}"

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        style = f"border-left:6px solid {'#0072B2' if self.passed else '#D55E00'};padding:4px 10px"
        text = f"<b>{html.escape(self._heading)}</b> {html.escape(self.comment)}"
        return {"text/html": f"<div style='{style}'>{text}</div>", MEDIA_TYPE: asdict(self)}


@dataclass(frozen=True)
class Exercise:
    """One task of a lab.

    `variable` is the answer's name in the notebook. `judge` raises `Wrong`, or says what it tested.
    """

    number: str
    variable: str
    judge: Callable[[Any], str]

    def mark(self, answer: object) -> Mark:
        try:
            return Mark(self.number, True, self.judge(answer))
        except Wrong as hint:
            return Mark(self.number, False, str(hint))
        except MasklabError as error:
            return Mark(self.number, False, f"It cannot be run: {error}.")


def exercise(number: str) -> Callable[[Callable[[Any], str]], Exercise]:
    """Makes a function the check of the notebook's variable of the same name."""
    return lambda judge: Exercise(number, judge.__name__, judge)


def require(condition: object, hint: str) -> None:
    if not condition:
        raise Wrong(hint)


def call(answer: Function, *arguments: object) -> Any:
    """The answer gets copies of arrays, so that it cannot change what it is compared with."""
    require(callable(answer), f"Give the function itself, not a value of type {type(answer).__name__}.")
    try:
        with np.errstate(all="ignore"):
            result = answer(*(one.copy() if isinstance(one, np.ndarray) else one for one in arguments))
    except Exception as error:
        raise Wrong(f"Your function raised {type(error).__name__}: {error}") from None
    require(result is not None, "Your function returned nothing. Is a `return` missing?")
    return result


def numbers(result: object, *shape: int) -> Array:
    """A result as finite floats of the given shape."""
    try:
        if isinstance(result, bytes | bytearray | range):
            result = list(result)
        array = np.asarray(result, float)
    except (TypeError, ValueError, OverflowError):
        raise Wrong(f"The result must be numbers, not {str(result)[:60]}.") from None
    wanted = f"have the shape {shape}" if shape else "be one number"
    turned = " It is transposed." if array.shape == shape[::-1] else ""
    require(array.shape == shape, f"The result must {wanted}, but its shape is {array.shape}.{turned}")
    require(np.isfinite(array).all(), "The result holds NaN or infinity. Is something divided by zero?")
    return array


def compare(got: Array, right: object, otherwise: str, *mistakes: tuple[object, str]) -> None:
    """Each of the `mistakes` is what a likely slip would give, and the hint for that."""

    def equals(other: Any) -> bool:
        return np.allclose(got, other, rtol=1e-3, atol=1e-4)

    if not equals(right):
        raise Wrong(next((hint for wrong, hint in mistakes if equals(wrong)), otherwise))


def weights(values: Array) -> Array:
    """The Hamming weight of each byte."""
    return np.asarray(np.unpackbits(values.astype(np.uint8)[..., None], axis=-1).sum(axis=-1), int)


def pearson(a: Array, b: Array) -> Array:
    """The correlation between each column of `a` and each of `b`."""
    return np.corrcoef(a, b, rowvar=False)[: a.shape[1], a.shape[1] :]
