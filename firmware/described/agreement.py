"""Whether a description agrees with the prototypes in the debug information, where there is any."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.arguments import Argument, Input, Output, Share
from ...core.errors import MasklabError
from ...core.shares import Add, Sharing
from ...core.text import counted
from ..debug.prototypes import CType, Parameter, Prototype
from ..elf import Elf
from ..function import Call, Function, Passed

_WORD_BYTES = 4


class _Given(NamedTuple):
    """What one parameter is given. `size` is that of a value, or of what a pointer points at."""

    name: str
    size: int
    is_pointer: bool = False
    constant: int | None = None
    argument: Argument | None = None


def _given_by(item: Passed) -> Iterator[_Given]:
    if isinstance(item, bytes):
        yield _Given("the constant bytes", len(item), is_pointer=True)
    elif not isinstance(item, Argument | Share):
        is_wide = isinstance(item, np.integer) and item.itemsize > _WORD_BYTES
        yield _Given(f"the constant {item}", 8 if is_wide else _WORD_BYTES, constant=int(item or 0))
    else:
        argument = item.argument if isinstance(item, Share) else item
        name, size = f"the argument {argument.name}", argument.dtype.itemsize
        stored = argument.piece_bytes if isinstance(item, Share) else argument.stored_bytes
        if argument.count is not None or isinstance(argument, Output):
            yield _Given(name, stored, is_pointer=True, argument=argument)
        else:
            yield from (_Given(name, size, argument=argument) for _ in range(stored // size))


def _has_other_elements(argument: Argument, pointee: CType) -> bool:
    """Whether the code would split the shares elsewhere. Bytes may stand for anything."""
    size, sharing = argument.dtype.itemsize, argument.shared
    if pointee.kind != "integer" or pointee.size == 1 or sharing.shares == 1 or isinstance(sharing, Sharing):
        return False
    return bool(size != pointee.size if isinstance(sharing, Add) else size > pointee.size)


def _is_extended_otherwise(argument: Argument, wanted: CType) -> bool:
    """The caller extends a narrow value to a word, and the code relies on that being done by its type."""
    is_signed = argument.dtype.kind == "i"
    if wanted.size >= _WORD_BYTES or is_signed == wanted.is_signed:
        return False
    uses_top_bit = argument.uses_top_bit if isinstance(argument, Input) else True
    return uses_top_bit and (is_signed or argument.dtype.itemsize == wanted.size)


def _misfit(given: _Given, wanted: CType) -> str | None:
    """Why a parameter of that type cannot take it, as the rest of a sentence."""
    if wanted.kind == "float":
        return "stands for a float, which masklab cannot pass"
    if given.is_pointer:
        if wanted.kind != "pointer" or wanted.inner is None:
            return "is passed by pointer"
        if given.size < wanted.inner.size:
            return f"has {counted(given.size, 'byte')} and needs {wanted.inner.size:,}"
        if given.argument and _has_other_elements(given.argument, wanted.inner):
            return f"has elements of {8 * given.argument.dtype.itemsize} bits"
    elif given.constant is not None:
        if (given.size > _WORD_BYTES) != (wanted.size > _WORD_BYTES):
            return f"has {8 * given.size} bits (a constant of 64 is written as numpy.uint64(5))"
        if not -(1 << (8 * wanted.size - 1)) <= given.constant < 1 << (8 * wanted.size):
            return "does not fit"
    elif wanted.kind == "pointer":
        return "has no count, so it is passed by value"
    elif given.size > wanted.size or (given.size > _WORD_BYTES) != (wanted.size > _WORD_BYTES):
        return f"has {8 * given.size} bits"
    elif given.argument and _is_extended_otherwise(given.argument, wanted):
        return "is unsigned" if wanted.is_signed else "is signed"
    return None


def _is_plain(prototype: Prototype) -> bool:
    """Whether each parameter is one value. A struct may be described by its words, or be a hidden pointer."""
    types = [prototype.result, *(parameter.type for parameter in prototype.parameters)]
    return not prototype.is_variadic and all(each.kind != "struct" for each in types)


def _check_call(call: Call, prototype: Prototype) -> None:
    given = [each for item in call.arguments for each in _given_by(item)]
    if len(given) != len(prototype.parameters):
        raise MasklabError(
            f"the description passes {counted(len(given), 'argument')}, with each share of a value as one, "
            f"to {prototype.declaring(call.symbol)}"
        )
    for number, (each, parameter) in enumerate(zip(given, prototype.parameters, strict=True), 1):
        if misfit := _misfit(each, parameter.type):
            raise MasklabError(
                f"parameter {number} of {call.symbol} is {parameter}, but {each.name} {misfit}"
            )


def _check_result(function: Function, result: CType) -> None:
    if (returned := function.returns) is None:
        return
    output = returned.argument if isinstance(returned, Share) else returned
    size = output.piece_bytes if isinstance(returned, Share) else output.stored_bytes
    if size != result.size or result.kind == "float":
        raise MasklabError(
            f"{function.symbol} returns {Parameter('', result)}, but the output {output.name} "
            f"has {counted(size, 'byte')} of whole numbers"
        )


def require_agreement(function: Function, elf: Elf) -> None:
    """Refuse a description whose arguments or return value the compiled code does not take."""
    for call in function.calls:
        if (prototype := elf.prototype(call.symbol)) is None:
            continue
        if not prototype.is_callable:
            raise MasklabError(
                f"the compiler has changed the parameters of {call.symbol}, since it is static"
            )
        if _is_plain(prototype):
            _check_call(call, prototype)
            if call is function.calls[-1]:
                _check_result(function, prototype.result)
