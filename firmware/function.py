"""`Function`: a description of a function in the user's files, as it ships."""

import glob
import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..core.arguments import Argument, Output, Random, Secret, Share, Signature
from ..core.errors import MasklabError
from ..core.traces.source import COLUMNS

#: One item of `arguments`.
Passed: TypeAlias = Argument | Share | int | np.integer[Any] | bytes | None
Names: TypeAlias = str | Sequence[str]
_SYMBOL = re.compile(r"[A-Za-z_][A-Za-z0-9_.$]{0,199}")
MAX_ARGUMENTS = 32
#: What fits in the two registers of a return value.
_RETURNED_BYTES = 8
#: Trace sets and findings have other uses for these names and endings.
_RESERVED = ("traces", *COLUMNS, "random", "stream", "kept", "opaque")
_RESERVED_ENDINGS = ("_mask", "_result")


class Call(NamedTuple):
    """A function's symbol, and what it is passed."""

    symbol: str
    arguments: Sequence[Passed]


def argument_of(item: Passed) -> Argument | None:
    """The named argument behind an item, or None for a constant."""
    if isinstance(item, Share):
        return item.argument
    return item if isinstance(item, Argument) else None


def _check_symbol(symbol: object, what: str) -> None:
    if not (isinstance(symbol, str) and _SYMBOL.fullmatch(symbol)):
        raise MasklabError(f"{what} must be the name of a function, not {symbol!r}")
    if symbol.startswith("masklab_") and symbol != "masklab_target":
        raise MasklabError(f"{what} cannot be {symbol}, since masklab's own names begin like that")


def _check_call(call: Call) -> None:
    _check_symbol(call.symbol, "the symbol")
    if not isinstance(call.arguments, list | tuple) or len(call.arguments) > MAX_ARGUMENTS:
        raise MasklabError(f"the arguments of {call.symbol} must be a list of at most {MAX_ARGUMENTS}")
    for number, item in enumerate(call.arguments, 1):
        where = f"argument {number} of {call.symbol}"
        if isinstance(item, int) and not -(1 << 31) <= item < 1 << 32:
            raise MasklabError(
                f"{where} does not fit 32 bits; write a 64-bit constant as numpy.uint64({item})"
            )
        if not isinstance(item, Argument | Share | int | np.integer | bytes | None):
            raise MasklabError(
                f"{where} must be a Secret, a Public, an Output, a Random, one of their shares, a whole "
                f"number, bytes or None, not {item!r}"
            )


def is_reserved(name: str) -> bool:
    """Whether only a `Random` argument may be called that."""
    return name in _RESERVED or name.endswith(_RESERVED_ENDINGS)


def _callers_folder() -> Path:
    """The folder of the script that is making a `Function`, or the current one."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__") == __name__:
        frame = frame.f_back
    file = frame and frame.f_globals.get("__file__")
    return Path(file).absolute().parent if file else Path.cwd()


def _listed(names: Any) -> list[Any]:
    return [] if names is None else [names] if isinstance(names, str | os.PathLike) else list(names)


@dataclass(frozen=True, eq=False)
class Function:
    """A function in your own files, with what each of its arguments means. `build` takes one.

    Attributes:
        symbol: The function's name.
        files: Its `.c`, `.S`, `.s`, `.o` and `.a` files, or one linked `.elf`. They are sought beside the
            file that describes it, and a `*` stands for any text.
        arguments: In the order of its parameters: a `Secret`, a `Public`, an `Output`, a `Random`, one of
            their shares, or a constant. A constant is a whole number, None for a null pointer, or bytes to
            point at. One of 64 bits is written as `numpy.uint64(5)`.
        returns: An `Output` for its return value, or one share of an `Output`.
        reference: A Python function that gives the right outputs. It gets each secret and public argument,
            without shares, as an int64 array [trace, element]. With several outputs it returns a tuple.
        word_generator: The name, or a list of names, of functions like `uint32_t rng32(void)`. masklab
            supplies them, in place of any that your files define.
        byte_generator: The same for functions like `randombytes(buffer, length)`. The length's type is read
            from your C files. For others, give it as in `{"randombytes": "uint64"}`.
        setup: Calls that come before each measured one, such as a key schedule, and are not recorded. Each is
            a symbol and its arguments. An `Output` that one of them writes is only working memory.
        platform: The platform, unless the build names another.
        include_dirs: Folders of headers, sought like `files`.
        defines: Macros, each `NAME` or `NAME=VALUE`.
        cflags: Further compiler flags.

    Raises:
        MasklabError: If an argument makes no sense, or two have one name.

    >>> from masklab.firmware import Xor
    >>> x = Secret("x", "uint32", 4, Xor(3), output=True)
    >>> Function("refresh", files="gadgets.c", arguments=[x, 4], word_generator="rng32").symbol
    'refresh'
    """

    symbol: str
    files: Names | os.PathLike[str] | Sequence[os.PathLike[str]]
    arguments: Sequence[Passed] = ()
    _: KW_ONLY
    returns: Output | Share | None = None
    reference: Callable[..., Any] | None = None
    word_generator: Names | None = None
    byte_generator: Names | Mapping[str, str] | None = None
    setup: Sequence[tuple[str, Sequence[Passed]]] = ()
    platform: str | None = None
    include_dirs: Names = ()
    defines: Names = ()
    cflags: Names = ()
    _folder: Path = field(default_factory=_callers_folder, init=False, repr=False)

    def __post_init__(self) -> None:
        try:
            calls = self.calls
            generators = [*self.word_generators, *self.byte_generators]
        except TypeError:
            raise MasklabError(
                "`setup=` is a list of pairs of a symbol and its arguments, "
                "and a generator is a name or a list"
            ) from None
        for call in calls:
            _check_call(call)
        for name in generators:
            _check_symbol(name, "a generator")
        if len({*generators, self.symbol}) <= len(generators):
            raise MasklabError("each generator needs a name of its own")
        if self.reference is not None and not callable(self.reference):
            raise MasklabError("`reference=` must be a function of the secret and public arguments")
        self._check_returns()
        self._check_names()

    def _check_returns(self) -> None:
        if self.returns is None:
            return
        returned = argument_of(self.returns)
        if not isinstance(returned, Output):
            raise MasklabError(f"`returns=` must be an Output or one of its shares, not {self.returns!r}")
        size = returned.piece_bytes if isinstance(self.returns, Share) else returned.stored_bytes
        if size not in (1, 2, 4, _RETURNED_BYTES):
            raise MasklabError(f"{returned.name} has {size} bytes, but a return value has 1, 2, 4 or 8")

    def _items(self) -> Iterator[Passed]:
        yield from self.arguments
        yield self.returns
        for call in self.calls[:-1]:
            yield from call.arguments

    def _check_names(self) -> None:
        seen: dict[str, Argument] = {}
        shares: dict[str, set[int]] = {}
        for item in self._items():
            if (argument := argument_of(item)) is None:
                continue
            name = argument.name
            if seen.setdefault(name.lower(), argument) != argument:
                raise MasklabError(f"two different arguments are called {name}")
            if not isinstance(argument, Random) and is_reserved(name):
                raise MasklabError(f"masklab has another use for the name {name}; choose another")
            if not argument.length:
                raise MasklabError(f"the argument {name} has no elements; pass None for a null pointer")
            passed = [item.number] if isinstance(item, Share) else range(argument.shared.shares)
            shares.setdefault(name, set()).update(passed)
        for argument in self.signature.arguments:
            if missing := set(range(argument.shared.shares)) - shares[argument.name]:
                raise MasklabError(f"share {min(missing)} of {argument.name} is neither passed nor returned")
        if self.reference and not self.signature.results:
            raise MasklabError(
                "`reference=` has nothing to check: there is no Output, and nothing is in place"
            )

    @cached_property
    def calls(self) -> list[Call]:
        """The calls of `setup`, and last the measured one."""
        return [*(Call(*call) for call in self.setup), Call(self.symbol, self.arguments)]

    @cached_property
    def signature(self) -> Signature:
        """Its named arguments, each once."""
        named = {argument.name: argument for item in self._items() if (argument := argument_of(item))}
        prepared = [argument_of(item) for call in self.calls[:-1] for item in call.arguments]
        results = (
            argument.result
            for argument in named.values()
            if argument.is_written and (isinstance(argument, Secret) or argument not in prepared)
        )
        return Signature(tuple(named.values()), tuple(results))

    @property
    def word_generators(self) -> list[str]:
        """The names in `word_generator`."""
        return _listed(self.word_generator)

    @property
    def byte_generators(self) -> list[str]:
        """The names in `byte_generator`."""
        return _listed(self.byte_generator)

    def with_files(self, files: Sequence[str | os.PathLike[str]], **changes: Any) -> "Function":
        """The same function in files of plain assembly, as `harden` writes them.

        Args:
            files: They are sought beside the file that describes it.
            **changes: Other keywords. Folders of headers, macros and flags are dropped unless given here.

        Returns:
            The new description.
        """
        other = replace(self, files=files, **{"include_dirs": (), "defines": (), "cflags": (), **changes})  # type: ignore[arg-type]
        object.__setattr__(other, "_folder", self._folder)
        return other

    def _path(self, name: str | os.PathLike[str]) -> Path:
        try:
            return self._folder / Path(name).expanduser()
        except TypeError:
            raise MasklabError(f"expected the name of a file or a folder, not {name!r}") from None

    @property
    def paths(self) -> list[Path]:
        """Its files, with each `*` filled in."""
        paths: list[Path] = []
        for name in _listed(self.files):
            path = self._path(name)
            matches = sorted(glob.glob(glob.escape(str(path)).replace("[*]", "*")))
            if not matches:
                raise MasklabError(f"the file {path} does not exist")
            paths += map(Path, matches)
        if not paths:
            raise MasklabError(f"`files=` is empty; name the files that define {self.symbol}")
        return list(dict.fromkeys(paths))

    @property
    def folders(self) -> list[Path]:
        """Its `include_dirs`."""
        return [self._path(name) for name in _listed(self.include_dirs)]
