"""The arguments of the function under test: what each one means, its type, and how it is shared."""

import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, Bytes
from .errors import MasklabError
from .parsing import choose, parse_hex, parse_numbers, whole_number
from .shares import (
    UNSHARED,
    Add,
    AnySharing,
    Draw,
    ElementType,
    Sharing,
    Xor,
    as_bytes,
    elements,
    uniform_below,
    unsigned,
)
from .user_code import call_users

#: The most bytes in one share of an argument.
MAX_BYTES = 64 << 10
RESULT_ENDING = "_result"
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")
_ONE_BYTE = re.compile(r"\s*0x[0-9a-f]{1,2}\s*", re.IGNORECASE)
_SEED_BYTES = 32
#: The least and the greatest of so many draws stand for the edges of a distribution of the user's.
_DRAWS_FOR_EDGES = 64


class Share(NamedTuple):
    """One share of an argument, passed as an argument of its own."""

    argument: "Argument"
    number: int


@dataclass(frozen=True)
class Argument:
    """What all kinds of argument have. A *value* of one is its plain elements as bytes, [call, byte]."""

    name: str
    type: Any
    count: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and _NAME.fullmatch(self.name)):
            raise MasklabError(
                f"a name is a letter and up to 39 more letters, digits or underscores, not {self.name!r}"
            )
        try:
            self._check()
        except MasklabError as error:
            raise MasklabError(f"the argument {self.name}: {error}") from None

    def _check(self) -> None:
        if self.count is not None:
            whole_number(self.count, f"its count of {self.dtype.name}", 0, MAX_BYTES // self.dtype.itemsize)
        if not isinstance(self.shared, Xor | Add | Sharing):
            raise MasklabError(f"its sharing must be an Xor, an Add or a Sharing, not {self.shared!r}")
        if not isinstance(self.shared, Sharing):
            self.shared.check(self.dtype, self.length)
        whole_number(self.stored_bytes, "its size in bytes", 0, self.shared.shares * MAX_BYTES)

    @cached_property
    def dtype(self) -> ElementType:
        """The type of one element."""
        try:
            dtype = np.dtype(self.type.removesuffix("_t") if isinstance(self.type, str) else self.type)
        except (TypeError, ValueError, SyntaxError):
            dtype = np.dtype(object)
        # The size of an int or a long is this computer's, and not the target's.
        is_sized = self.type is not int and (not isinstance(self.type, str) or re.search(r"\d", self.type))
        if dtype.kind not in "iu" or not is_sized or dtype.byteorder == ">":
            raise MasklabError(f'its type must be one such as "uint8" or "int32", not {self.type!r}')
        return dtype.newbyteorder("<")

    @property
    def shared(self) -> AnySharing:
        """Its sharing, which has one share if it is not masked."""
        sharing: AnySharing | None = getattr(self, "sharing", None)
        return UNSHARED if sharing is None else sharing

    @property
    def length(self) -> int:
        """The number of its elements."""
        return 1 if self.count is None else self.count

    @property
    def value_bytes(self) -> int:
        return self.length * self.dtype.itemsize

    @cached_property
    def stored_bytes(self) -> int:
        """Its size in memory, with all its shares."""
        return self.shared.stored_bytes(self.dtype, self.length)

    @property
    def piece_bytes(self) -> int:
        return self.stored_bytes // self.shared.pieces

    @property
    def is_written(self) -> bool:
        return False

    @cached_property
    def result(self) -> "Argument":
        """What its memory holds after the call."""
        return self

    def share(self, number: int) -> Share:
        """One of its shares, to pass as an argument of its own.

        Args:
            number: Which share, from 0.

        Returns:
            An item for `Function`'s `arguments` or `returns`.

        Raises:
            MasklabError: If it has no such share, or its shares do not lie apart.
        """
        whole_number(number, f"the number of a share of {self.name}", 0, self.shared.shares - 1)
        if self.shared.pieces != self.shared.shares:
            raise MasklabError(f"the shares of {self.name} do not lie one after the other, so pass it whole")
        return Share(self, number)

    def numbers(self, values: Bytes) -> Array:
        """Values as int64, [call, element]."""
        return elements(values, self.dtype).astype(np.int64)

    def from_numbers(self, numbers: Any, calls: int, what: str) -> Bytes:
        """Whole numbers as values. They wrap round as the sharing or the type does. `what` gave them."""
        array = np.asarray(numbers)
        if array.dtype == object and all(isinstance(number, int) for number in array.flat):
            modulus = self.shared.modulus_for(self.dtype) if isinstance(self.shared, Add) else 1 << 64
            array = (array % modulus).astype(np.uint64)
        if array.dtype.kind not in "biu" or array.size != calls * self.length or array.shape[:1] != (calls,):
            raise MasklabError(
                f"{what} must give whole numbers for {self.name}, in the shape {(calls, self.length)}, "
                f"not {array.dtype} in the shape {array.shape}"
            )
        if isinstance(self.shared, Add):
            array = self.shared.reduced(array, self.dtype)
        return as_bytes(array, self.dtype)


class Input(Argument):
    """An argument whose values masklab chooses: a `Secret` or a `Public` one."""

    below: int | None
    draw: Callable[[np.random.Generator, int], Any] | None

    def _check(self) -> None:
        super()._check()
        if self.below is not None and self.draw is not None:
            raise MasklabError("give `below=` or `draw=`, not both")
        if self.draw is not None and not callable(self.draw):
            raise MasklabError("`draw=` must be a function of a generator and a number of traces")
        if self.below is not None:
            whole_number(self.below, "`below=`", 1, self._most_values)

    @property
    def _most_values(self) -> int:
        if isinstance(self.shared, Add):
            return self.shared.modulus_for(self.dtype)
        if isinstance(self.shared, Xor):
            return self.shared.masked_bits(self.dtype) + 1
        return int(1 << (8 * self.dtype.itemsize))

    @property
    def bound(self) -> int:
        """Each element, taken as unsigned, is less than this."""
        return int(self.below or self._most_values)

    @property
    def uses_top_bit(self) -> bool:
        """Whether the highest bit of a stored element can be set, so that its signedness matters."""
        stored_bound = self.bound if self.shared.shares == 1 else self._most_values
        return stored_bound > 1 << (8 * self.dtype.itemsize - 1)

    @property
    def is_any_bytes(self) -> bool:
        """Whether it takes every value of its type alike."""
        return self.draw is None and self.bound == 1 << (8 * self.dtype.itemsize)

    def random_values(self, draw: Draw, calls: int) -> Bytes:
        """Values from its distribution, in an array that may be changed."""
        if self.is_any_bytes:
            return draw(calls, self.value_bytes).copy()
        if self.draw is None:
            return as_bytes(uniform_below(draw, self.bound, calls, self.length), self.dtype)
        rng = np.random.default_rng(draw(1, _SEED_BYTES)[0])
        what = f"the `draw` of {self.name}"
        drawn = call_users(self.draw, what, rng, calls)
        values = self.from_numbers(drawn, calls, what).copy()
        is_wrapped = isinstance(self.shared, Add) or self.dtype.itemsize == 8
        if not is_wrapped and not np.array_equal(self.numbers(values), np.reshape(drawn, (calls, -1))):
            raise MasklabError(f"{what} gives numbers that do not fit {self.dtype.name}")
        self.require_in_range(values, what)
        return values

    def require_in_range(self, values: Bytes, what: str) -> None:
        if not np.array_equal(self.in_range(values), values):
            raise MasklabError(
                f"{what} is out of range: each element of {self.name} must be below {self.bound:,}"
            )

    def in_range(self, data: Bytes) -> Bytes:
        """Any bytes, with each element reduced modulo `bound`."""
        if self.bound == 1 << (8 * self.dtype.itemsize):
            return data
        values = elements(data, unsigned(self.dtype)).astype(np.uint64)
        return as_bytes(values % np.uint64(self.bound), self.dtype)

    def parse(self, given: Any) -> Bytes:
        """One value, from bytes, whole numbers or text. One number stands for all elements.

        For an array of bytes, text is hex unless it has commas. Otherwise it is numbers.
        """
        what = f"the value of {self.name}"
        is_byte_string = self.dtype.itemsize == 1 and self.length > 1
        if isinstance(given, bytes | bytearray) or (
            isinstance(given, str) and is_byte_string and "," not in given and not _ONE_BYTE.fullmatch(given)
        ):
            value = np.frombuffer(parse_hex(given, what, self.value_bytes), np.uint8)[None]
        else:
            numbers = (
                parse_numbers(given, what) if isinstance(given, str) else np.ravel(np.array(given, object))
            )
            if len(numbers) not in (1, self.length):
                raise MasklabError(f"{what} has {len(numbers):,} numbers, but needs {self.length:,}")
            limits = np.iinfo(self.dtype)
            lowest, highest = (-self.bound, self.bound - 1) if self._is_modular else (limits.min, limits.max)
            checked = [whole_number(number, what, lowest, highest) for number in numbers]
            value = self.from_numbers(np.resize(np.array(checked, object), (1, self.length)), 1, what)
        self.require_in_range(value, what)
        return value

    @property
    def _is_modular(self) -> bool:
        return isinstance(self.shared, Add) and self.below is None

    def opposite(self, values: Bytes) -> Bytes:
        """Each element counted down from the greatest. For a whole type, that is its complement."""
        unsigned_values = elements(values, unsigned(self.dtype)).astype(np.uint64)
        return as_bytes(np.uint64(self.bound - 1) - unsigned_values, self.dtype)

    def filled(self, number: int) -> Bytes:
        """One value, in which every element is that number."""
        return as_bytes(np.full((1, self.length), number % self.bound, np.uint64), self.dtype)

    def edges(self, draw: Draw) -> Bytes:
        """Its least and its greatest value."""
        if self.draw is None:
            return np.vstack([self.filled(0), self.filled(-1)])
        drawn = self.random_values(draw, _DRAWS_FOR_EDGES)
        sums = self.numbers(drawn).sum(axis=1, dtype=np.float64)
        return drawn[[sums.argmin(), sums.argmax()]]


@dataclass(frozen=True)
class Secret(Input):
    """An argument that must not leak.

    Attributes:
        name: What results and trace sets call it.
        type: The type of one element, by NumPy's name, such as `"uint32"`.
        count: The number of elements. With a count it is passed by pointer. Without one it is passed by
            value, as one argument for each share.
        sharing: An `Xor`, an `Add` or a `Sharing`. By default it is not masked.
        below: Each element is uniform from 0 up to this. By default it takes every value of the type or,
            under `Add`, up to the modulus.
        draw: In place of `below`, `draw(rng, n)` gives n values from a NumPy generator, [trace, element].
        output: Whether the function also writes its result there. A conversion in place gives the result's
            sharing instead of True.

    >>> Secret("s", "uint16", 256, Add(2, modulus=3329)).stored_bytes
    1024
    """

    sharing: AnySharing | None = None
    _: KW_ONLY
    below: int | None = None
    draw: Callable[[np.random.Generator, int], Any] | None = None
    output: bool | AnySharing = False

    def _check(self) -> None:
        super()._check()
        if self.output and self.count is None:
            raise MasklabError("only what is passed by pointer can be written in place; give it a count")
        if not isinstance(self.output, bool | Xor | Add | Sharing):
            raise MasklabError(f"`output=` must be True, False or a sharing, not {self.output!r}")
        if self.result.stored_bytes != self.stored_bytes:
            raise MasklabError(
                f"it has {self.stored_bytes:,} bytes, but {self.result.stored_bytes:,} as `output=` shares it"
            )

    @cached_property
    def result(self) -> Argument:
        if isinstance(self.output, bool):
            return self
        return Output(self.name, self.type, self.count, self.output)

    @property
    def is_written(self) -> bool:
        return bool(self.output)


@dataclass(frozen=True)
class Public(Input):
    """An argument that the attacker knows. A test holds it equal in both classes, and tries several values.

    Attributes:
        name: What results and trace sets call it.
        type: The type of one element.
        count: The number of elements, or None to pass one by value.
        below: As for `Secret`.
        draw: As for `Secret`.
    """

    _: KW_ONLY
    below: int | None = None
    draw: Callable[[np.random.Generator, int], Any] | None = None


@dataclass(frozen=True)
class Output(Argument):
    """What the function writes through a pointer or, as `Function`'s `returns`, its return value.

    Attributes:
        name: What results and trace sets call it.
        type: The type of one element.
        count: The number of elements, by default one.
        sharing: How its shares are joined. By default it has one.
        public: Whether the attacker knows it, as a ciphertext. Unmasking it is then no leak.
    """

    sharing: AnySharing | None = None
    _: KW_ONLY
    public: bool = False

    @property
    def is_written(self) -> bool:
        return True


@dataclass(frozen=True)
class Random(Argument):
    """Uniform random elements that are fresh for every call, and zero while the masks are off.

    Attributes:
        name: What messages call it.
        type: The type of one element.
        count: The number of elements, or None to pass one by value.
    """


@dataclass(frozen=True)
class Signature:
    """The named arguments of one call. `results` are those that it writes, in the order of their values."""

    arguments: tuple[Argument, ...]
    results: tuple[Argument, ...]

    def __getitem__(self, name: str) -> Argument:
        return next(argument for argument in self.arguments if argument.name == name)

    @cached_property
    def inputs(self) -> dict[str, Input]:
        return {argument.name: argument for argument in self.arguments if isinstance(argument, Input)}

    @property
    def secrets(self) -> list[str]:
        return [name for name, argument in self.inputs.items() if isinstance(argument, Secret)]

    @property
    def most_shares(self) -> int:
        """The number of shares of the input that has most."""
        return max((argument.shared.shares for argument in self.inputs.values()), default=1)

    @property
    def publics(self) -> list[str]:
        return [name for name, argument in self.inputs.items() if isinstance(argument, Public)]

    def parse(self, given: Mapping[str, Any]) -> dict[str, Bytes]:
        """One value for each of some inputs. See `Input.parse`."""
        if not isinstance(given, Mapping):
            raise MasklabError("`arguments=` must be a dict of values, by the names of the arguments")
        named = {
            choose(name, self.inputs, "secret or public argument"): value for name, value in given.items()
        }
        return {name: self.inputs[name].parse(value) for name, value in named.items()}

    def joined_results(self, read: Callable[[Argument, int], Bytes], calls: int) -> Bytes:
        """The values of all results, back to back. `read` gives a piece of one, by its number."""
        values = [
            result.shared.joined(
                [read(result, piece) for piece in range(result.shared.pieces)], result.dtype, result.length
            )
            for result in self.results
        ]
        return np.hstack([np.empty((calls, 0), np.uint8), *values])

    def result_column(self, result: Argument) -> str:
        """What trace sets call a result. One that is written in place cannot have its input's name."""
        return result.name + RESULT_ENDING if result.name in self.inputs else result.name

    @property
    def roles(self) -> dict[str, str]:
        """What each column of a trace set is: `secret`, `public`, `output` or `public output`."""
        roles = {name: "secret" if name in self.secrets else "public" for name in self.inputs}
        for result in self.results:
            roles[self.result_column(result)] = "public output" if result in self.public_results else "output"
        return roles

    @property
    def public_results(self) -> list[Argument]:
        return [result for result in self.results if isinstance(result, Output) and result.public]

    def columns(self, values: Mapping[str, Bytes], outputs: Bytes) -> dict[str, Array]:
        """The inputs and the results as trace sets keep them, [call, element]."""
        columns = {name: elements(values[name], argument.dtype) for name, argument in self.inputs.items()}
        for result, value in zip(self.results, self.result_values(outputs).values(), strict=True):
            columns[self.result_column(result)] = elements(value, result.dtype)
        return columns

    def result_values(self, outputs: Bytes) -> dict[str, Bytes]:
        """Each result's part of the joined outputs, which lie back to back."""
        ends = np.cumsum([result.value_bytes for result in self.results], dtype=int)
        parts = np.hsplit(outputs, ends)
        return {result.name: part for result, part in zip(self.results, parts, strict=False)}
