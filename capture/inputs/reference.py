"""Checking a described function's results against its `reference`."""

from collections.abc import Mapping

import numpy as np

from ...core.arguments import Argument
from ...core.arrays import Bytes
from ...core.errors import MasklabError
from ...core.user_code import call_users
from ...firmware import Function

#: A message shows so many elements of an argument.
_SHOWN_ELEMENTS = 8


def _shown(argument: Argument, value: Bytes) -> str:
    numbers = value.view(argument.dtype).tolist()
    more = ", ..." if len(numbers) > _SHOWN_ELEMENTS else ""
    text = ", ".join(map(str, numbers[:_SHOWN_ELEMENTS])) + more
    return text if argument.count is None else f"[{text}]"


def _expected(function: Function, values: Mapping[str, Bytes], calls: int) -> list[Bytes]:
    """What the reference gives for each result."""
    assert function.reference
    signature = function.signature
    inputs = (argument.numbers(values[name]) for name, argument in signature.inputs.items())
    given = call_users(function.reference, "`reference`", *inputs)
    results = signature.results
    if not isinstance(given, tuple | list) or (len(results) == 1 and len(given) != 1):
        given = (given,)
    if len(given) != len(results):
        names = ", ".join(result.name for result in results)
        raise MasklabError(f"`reference` must return a tuple with one array for each of {names}")
    return [
        result.from_numbers(numbers, calls, "`reference`")
        for result, numbers in zip(results, given, strict=True)
    ]


def find_wrong_results(function: Function, values: Mapping[str, Bytes], outputs: Bytes) -> dict[int, str]:
    """A message for each call with a wrong result. `outputs` are the joined results, back to back."""
    if function.reference is None:
        return {}
    signature = function.signature
    got = signature.result_values(outputs)
    messages: dict[int, str] = {}
    for result, expected in zip(signature.results, _expected(function, values, len(outputs)), strict=True):
        actual, wanted = (
            np.ascontiguousarray(rows).view(result.dtype) for rows in (got[result.name], expected)
        )
        for row in np.flatnonzero((actual != wanted).any(axis=1)).tolist():
            at = int((actual[row] != wanted[row]).argmax())
            element = result.name if result.length == 1 else f"{result.name}[{at}]"
            inputs = (
                f"{name} = {_shown(each, values[name][row])}" for name, each in signature.inputs.items()
            )
            messages.setdefault(
                row,
                f"{function.symbol} gave {element} = {actual[row, at]}, "
                f"but `reference` gives {wanted[row, at]}, "
                f"for {', '.join(inputs) or 'no input'}; "
                "check the order, the types and the sharings of its arguments",
            )
    return messages
