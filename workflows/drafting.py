"""A first draft of a function's description, from the debug information of its files.

A prototype does not say what is secret, or how it is shared. So the draft leaves `...` for each such choice,
and does not run until they are made.
"""

import json
import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..core.errors import MasklabError
from ..core.text import printable
from ..firmware import Function
from ..firmware.build_options import OPTIMIZE, BuildOptions, PathLike, as_list, split_flags
from ..firmware.build_spec import function_target
from ..firmware.cache import cache_folder
from ..firmware.compiling import flags_for_users
from ..firmware.debug.prototypes import CType, Parameter, Prototype
from ..firmware.elf import Elf
from ..firmware.external_elf import read_firmware
from ..firmware.function import is_reserved
from ..firmware.platforms import DEFAULT_PLATFORM, get_platform
from ..firmware.toolchain import find_toolchain
from ..firmware.user_files import UserFiles

_OPENING = """\
# A draft. Replace each ... and check each argument's kind: only you know what is secret.
#   Secret(name, type, count, sharing)    Public(name, type, count)
#   Output(name, type, count, sharing)    Random(name, type, count)
# A count is of the elements in one share. A sharing is None, or such as Xor(2) or Add(2, modulus=3329).
from masklab.firmware import Add, Function, Output, Public, Random, Secret, Xor
"""
_GENERATOR = re.compile(r"rand|rng", re.IGNORECASE)
_LONGEST_NAME = 32


def _compiled(function: Function, options: BuildOptions) -> tuple[Elf, str]:
    """The function with all that it uses, and the text of its C files after the preprocessor."""
    first, *others = function.paths
    if first.suffix.lower() == ".elf" and not others:
        data = read_firmware(first)
        try:
            return Elf(data), ""
        except MasklabError as error:
            raise MasklabError(f"cannot use {first}: {error}") from None
    platform = get_platform(options.platform or DEFAULT_PLATFORM)
    platform.require_model()
    toolchain, target = find_toolchain(options.compiler, platform), function_target(function, None)
    flags = flags_for_users([OPTIMIZE["speed"], "-fno-inline", *options.flags], with_types=True)
    with tempfile.TemporaryDirectory(dir=cache_folder(), prefix="build-") as scratch:
        files, output = UserFiles(target, toolchain, flags, Path(scratch)), Path(scratch, "alone.elf")
        toolchain.link_alone([files.object_of(file) for file in target.files], function.symbol, output)
        try:
            return Elf(output.read_bytes()), files.c_text()
        except MasklabError:  # nothing is left of the files
            raise _no_such(function.symbol) from None


def _no_such(symbol: str) -> MasklabError:
    return MasklabError(f"no file defines {symbol}; it must not be static, and in assembly it needs .global")


def _element(type: CType) -> CType | None:
    """The integer that a type is made of, or that it begins with."""
    return type if type.kind == "integer" else type.inner and _element(type.inner)


def _type_name(element: CType | None) -> str:
    return f'"{"" if element.is_signed else "u"}int{8 * element.size}"' if element else '"uint8"'


def _argument_name(name: str, number: int) -> str:
    name = re.sub(r"\W", "", name, flags=re.ASCII).lstrip("_0123456789")[:_LONGEST_NAME]
    return f"{name or 'argument'}{number}" if not name or is_reserved(name) else name


def _declared_length(c_text: str, symbol: str, parameter: str) -> int:
    """The 16 of `key[16]` or of `key[2 * 8]`, which debug information does not keep. It is 1 if unknown."""
    pattern = rf"\b{re.escape(symbol)}\s*\([^;{{}}]*?\b{re.escape(parameter)}\s*\[(?:static)?([\d\s*()]+)\]"
    declared = re.search(pattern, c_text)
    return math.prod(map(int, re.findall(r"\d+", declared[1]))) if declared else 1


def _argument(parameter: Parameter, name: str, declared_length: int) -> str:
    """One line of `arguments`. Whatever is pointed at starts as a secret, which is the safe mistake."""
    element = _element(parameter.type)
    type, pointee = _type_name(element), parameter.type.inner
    if parameter.type.kind == "integer":
        return f'...,  # {parameter}: a constant, or Secret("{name}", {type}), Public or Random'
    if parameter.type.kind != "pointer" or pointee is None:
        return f"...,  # {parameter}, of {parameter.type.size} bytes: one argument for each of its words"
    count = declared_length * pointee.size // (element.size if element else 1)
    remark = f"{parameter}, of {count} elements in all" if count > 1 else str(parameter)
    if pointee.is_const:
        return f'Secret("{name}", {type}, ..., ...),  # {remark}'
    return f'Secret("{name}", {type}, ..., ..., output=True),  # {remark}: an Output if it is only written'


def _signature(symbol: str, prototype: Prototype | None, c_text: str) -> Iterator[str]:
    if prototype is None:
        yield "arguments=[...],  # there is no debug information on its parameters"
        return
    result = prototype.result
    yield "arguments=["
    if result.kind == "struct":
        yield f"    ...,  # a returned {result.text} may be an Output here, by the calling convention"
    for number, parameter in enumerate(prototype.parameters, 1):
        length = _declared_length(c_text, symbol, parameter.name) if parameter.name else 1
        yield "    " + _argument(parameter, _argument_name(parameter.name, number), length)
    if prototype.is_variadic or not prototype.parameters:
        yield "    ...,  # any further arguments"
    yield "],"
    if result.kind == "integer":
        yield f'returns=Output("returned", {_type_name(result)}),'


def _generators(elf: Elf, symbol: str) -> Iterator[str]:
    if names := sorted({name for name in elf.used_names if _GENERATOR.search(name)} - {symbol}):
        yield f"# These may be random generators: {', '.join(names)}. Name any that masklab is to supply:"
        yield '# word_generator="NAME",  # like uint32_t rng32(void)'
        yield '# byte_generator="NAME",  # like randombytes(buffer, length)'


def describe(
    files: PathLike | Sequence[PathLike],
    function: str,
    *,
    platform: str | None = None,
    compiler: str | None = None,
    include_dirs: PathLike | Sequence[PathLike] = (),
    defines: str | Sequence[str] = (),
    cflags: str | Sequence[str] = (),
) -> str:
    """Draft the description of a function, from the debug information where there is any.

    Args:
        files: Its `.c`, `.S`, `.s`, `.o` and `.a` files, or one linked `.elf`.
        function: Its name.
        platform: The platform that the files are for.
        compiler: `"gcc"` or `"clang"`.
        include_dirs: Folders of headers.
        defines: Macros, each `NAME` or `NAME=VALUE`.
        cflags: Further compiler flags.

    Returns:
        The text of a `.py` file, to be saved in the current folder. It has `...` for each choice that a
        prototype does not settle, and does not run until those are filled in.

    Raises:
        MasklabError: If a file cannot be compiled or read, or none defines the function.
    """
    options = BuildOptions(
        platform=platform, compiler=compiler, include_dirs=include_dirs, defines=defines, cflags=cflags
    )
    paths = [Path(name).expanduser().absolute() for name in as_list(files)]
    elf, c_text = _compiled(Function(function, paths), options)
    if elf.address_of(function) is None:
        raise _no_such(function)
    prototype = elf.prototype(function)
    settings = {
        "platform": platform,
        "include_dirs": as_list(include_dirs),
        "defines": as_list(defines),
        "cflags": split_flags(cflags),
    }
    lines = [
        f'"{function}",',
        f"files={_literal(as_list(files))},",
        *_signature(function, prototype, c_text),
        *_generators(elf, function),
        *(f"{name}={_literal(value)}," for name, value in settings.items() if value),
    ]
    declaration = [f"# {prototype.declaring(function)}"] if prototype else []
    body = [*declaration, "TARGET = Function(", *(f"    {line}" for line in lines), ")"]
    # A name in a file that was built elsewhere must not begin a line of Python of its own.
    return "\n".join([_OPENING, *map(printable, body), ""])


def _literal(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
