"""What a check is, what it returns, and how it looks at an answer in Python."""

import html
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...core import MasklabError

Array: TypeAlias = NDArray[Any]
Function: TypeAlias = Callable[..., Any]
_SHOWN_FRAMES = 6


class Wrong(Exception):
    """An answer is wrong. The message is the hint, and `details` are lines of the student's code."""

    def __init__(self, hint: str, details: str = "") -> None:
        super().__init__(hint)
        self.details = details


@dataclass(frozen=True)
class Mark:
    """The result of checking one answer. It is true if the answer passed.

    Attributes:
        exercise: The exercise's number, such as `"1.2"`.
        passed: Whether the answer is right.
        comment: A hint or, if it passed, what was tested.
        details: The answer's own traceback, or the source lines that the hint speaks of.
    """

    exercise: str
    passed: bool
    comment: str
    details: str = ""

    def __bool__(self) -> bool:
        return self.passed

    def require(self) -> None:
        """Print the mark, or raise `AssertionError` unless it passed. nbgrader needs that of a test."""
        if not self.passed:
            raise AssertionError(repr(self))
        print(self)

    @property
    def _heading(self) -> str:
        return f"Exercise {self.exercise}: {'right' if self.passed else 'not yet'}."

    def __repr__(self) -> str:
        return f"{self._heading} {self.comment}\n{self.details}".rstrip()

    def _repr_html_(self) -> str:
        style = f"border-left:6px solid {'#0072B2' if self.passed else '#D55E00'};padding:4px 10px"
        text = f"<b>{html.escape(self._heading)}</b> {html.escape(self.comment)}"
        details = f"<pre style='margin:6px 0 0'>{html.escape(self.details)}</pre>" if self.details else ""
        return f"<div class='tex2jax_ignore mathjax_ignore' style='{style}'>{text}{details}</div>"


@dataclass(frozen=True)
class Exercise:
    """One task of a lab.

    `variable` is the answer's name in the notebook. `judge` raises `Wrong`, or says what it tested.
    """

    number: str
    variable: str
    judge: Callable[[Any], str]

    @property
    def lab(self) -> int:
        return int(self.number.partition(".")[0])

    def mark(self, answer: object) -> Mark:
        try:
            return Mark(self.number, True, self.judge(answer))
        except Wrong as hint:
            return Mark(self.number, False, str(hint), hint.details)
        except MasklabError as error:
            return Mark(self.number, False, f"It cannot be run: {error}.", getattr(error, "details", ""))


def exercise(number: str) -> Callable[[Callable[[Any], str]], Exercise]:
    """Makes a function the check of the notebook's variable of the same name."""
    return lambda judge: Exercise(number, judge.__name__, judge)


def require(condition: object, hint: str) -> None:
    if not condition:
        raise Wrong(hint)


def fresh() -> np.random.Generator:
    """Inputs differ from one check to the next, so that no answer can be a constant."""
    return np.random.default_rng()


def _own_frames(error: Exception) -> str:
    """The traceback within the student's code. The frames of libraries would only hide it."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [
        one for one in frames if "site-packages" not in one.filename and "dist-packages" not in one.filename
    ]
    return "\n".join(f"in {one.name}, line {one.lineno}:\n    {one.line}" for one in own[-_SHOWN_FRAMES:])


def call(answer: Function, *arguments: object) -> Any:
    """The answer gets copies of arrays, so that it cannot change what it is compared with."""
    require(callable(answer), f"Give the function itself, not a value of type {type(answer).__name__}.")
    try:
        with np.errstate(all="ignore"):
            result = answer(*(one.copy() if isinstance(one, np.ndarray) else one for one in arguments))
    except Exception as error:
        raise Wrong(f"Your function raised {type(error).__name__}: {error}", _own_frames(error)) from None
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
