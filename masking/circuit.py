"""Circuits over 32-bit words: the language in which each cipher is written once.

Running a Python function on `Word`s records its gates. Nothing is computed, so loops and `if`s on
Python values are unrolled, and no branch can depend on a secret.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple, NoReturn

from ..core.errors import MasklabError
from ..core.parsing import whole_number

ONES = 0xFFFF_FFFF
MAX_GATES = 200_000
_NOT_IN_A_COMMENT = re.compile(r"[^\w ,.:+'=^&|~-]+")


def ror(value: int, count: int) -> int:
    count %= 32
    return (value >> count | value << 32 - count) & ONES


def swap_bytes(value: int) -> int:
    return int.from_bytes(value.to_bytes(4, "little"), "big")


class Role(Enum):
    DATA = auto()  # blocks in shares. An output may be the same memory as an input
    KEYS = auto()  # round keys in shares. Their masks may be related to one another
    RANDOM = auto()
    TABLE = auto()  # public constants


@dataclass(frozen=True)
class Region:
    """Memory behind one pointer. With two shares, every `unit` words are followed by their second share."""

    name: str
    role: Role
    unit: int = 0
    contents: tuple[int, ...] = field(default=(), repr=False)


class Place(NamedTuple):
    region: Region
    word: int


class Cut(NamedTuple):
    """A point through which only the listed words pass, with uniform and independent masks."""

    new_stage: bool = False
    new_round: bool = False
    sliced: bool = False


@dataclass(frozen=True)
class Gate:
    """`inputs` index earlier gates. `detail` is a constant, a rotation, a `Place`, a `Region` or a `Cut`."""

    op: str
    inputs: tuple[int, ...] = ()
    detail: Any = None
    share: int | None = None
    note: str = field(default="", compare=False)


class Word:
    """One 32-bit wire. It takes `^`, `&`, `|`, `~`, `<<` and `>>`, with words or Python integers."""

    def __init__(self, circuit: Circuit, gate: int) -> None:
        self._circuit, self._gate = circuit, gate

    def __xor__(self, other: Word | int) -> Word:
        return self._circuit._add("xor", self, other)

    def __and__(self, other: Word | int) -> Word:
        return self._circuit._add("and", self, other)

    def __or__(self, other: Word | int) -> Word:
        return self._circuit._add("or", self, other)

    __rxor__, __rand__, __ror__ = __xor__, __and__, __or__

    def __invert__(self) -> Word:
        return self ^ ONES

    def __lshift__(self, count: int) -> Word:
        return self.rol(count) & (ONES << whole_number(count, "a shift", 0, 32) & ONES)

    def __rshift__(self, count: int) -> Word:
        return self.ror(count) & ONES >> whole_number(count, "a shift", 0, 32)

    def ror(self, count: int) -> Word:
        """Rotate right. This is usually free, since the next instruction's barrel shifter does it."""
        count = whole_number(count, "a rotation", -1024, 1024) % 32
        return self._circuit._add("ror", self, detail=count) if count else self

    def rol(self, count: int) -> Word:
        return self.ror(-whole_number(count, "a rotation", -1024, 1024))

    def swap_bytes(self) -> Word:
        return self._circuit._add("swap-bytes", self)

    def refresh(self) -> Word:
        """The same value under a fresh mask. It takes one random word, or nothing when unmasked."""
        return self._circuit._add("refresh", self)

    def __bool__(self) -> NoReturn:
        raise MasklabError("a circuit cannot branch on a word; use & and ^ to select")

    def __eq__(self, other: object) -> NoReturn:
        raise MasklabError("a circuit cannot compare words; use ^ and | instead")


class Buffer:
    """Little-endian words in memory, read and written by index."""

    def __init__(self, circuit: Circuit, region: Region) -> None:
        self._circuit, self._region = circuit, region

    def __getitem__(self, word: int) -> Word:
        return self._circuit._add("load", detail=Place(self._region, word))

    def __setitem__(self, word: int, value: Word | int) -> None:
        self._circuit._add("store", value, detail=Place(self._region, word))

    def read(self, first: int, count: int) -> list[Word]:
        return [self[first + i] for i in range(count)]

    def write(self, first: int, values: Iterable[Word | int]) -> None:
        for i, value in enumerate(values):
            self[first + i] = value

    def look_up(self, word: Word) -> Word:
        """Replace each byte by the table's byte at that index. Only for unmasked code."""
        found = [self._circuit._add("look-up", word.ror(8 * i), detail=self._region) for i in range(4)]
        return found[0] ^ found[1].rol(8) ^ found[2].rol(16) ^ found[3].rol(24)


RANDOM = Region("random", Role.RANDOM)


class Circuit:
    """Records gates. A circuit of your own needs only `input`, `key` and `output`.

    >>> c = Circuit()
    >>> a, b = c.input(2)
    >>> c.output(a ^ (~a.ror(1) & b))
    """

    def __init__(self, looped: bool = False) -> None:
        #: Whether stages that repeat will share their code. A circuit may order its work to suit.
        self.looped = looped
        self._gates: list[Gate] = []
        self._parameters: dict[str, Region] = {}
        self._random_words = self._since = 0
        self._note = ""
        self._share: int | None = None

    def input(self, words: int) -> list[Word]:
        """The input, as that many little-endian words."""
        return self.buffer("input", words).read(0, words)

    def key(self, words: int) -> list[Word]:
        return self.buffer("key", words).read(0, words)

    def output(self, *words: Word | int) -> None:
        self.buffer("output", len(words)).write(0, words)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Names the gates inside, in the assembly's comments."""
        outer, self._note = self._note, _NOT_IN_A_COMMENT.sub(" ", str(name))[:80].strip()
        yield
        self._note = outer

    def round(self, words: Sequence[Word]) -> list[Word]:
        """Begin a round. Only `words` pass, and you promise that their masks are uniform and independent.

        That keeps the search local, and `verify` does not take it on trust.
        """
        return self._cut(words, Cut(new_round=True))

    # The rest serves the built-in ciphers.

    def stage(self, words: Sequence[Word], *, new_round: bool = False, sliced: bool = False) -> list[Word]:
        """Like `round`. Stages that are alike become one loop or subroutine when the code is looped.

        `sliced` says that word i holds bit i of every byte, as the two-random-bit scheme needs.
        """
        return self._cut(words, Cut(True, new_round, sliced))

    def buffer(self, name: str, unit: int, role: Role = Role.DATA) -> Buffer:
        """The routine's next pointer argument."""
        if name in self._parameters:
            raise MasklabError(f"a circuit declares its {name} once, with all its words")
        self._parameters[name] = Region(name, role, whole_number(unit, f"the {name}'s words", 1, 1024))
        return Buffer(self, self._parameters[name])

    def table(self, name: str, contents: Iterable[int]) -> Buffer:
        return Buffer(self, Region(name, Role.TABLE, contents=tuple(contents)))

    def reveal(self, word: Word) -> None:
        """Return a word that is public, such as a tag's verdict. The one place that joins shares."""
        self._add("reveal", word)

    def _fresh(self) -> Word:
        self._random_words += 1
        return Buffer(self, RANDOM)[self._random_words - 1]

    def _cut(self, words: Sequence[Word], cut: Cut) -> list[Word]:
        passed = self._gates[self._add("cut", *words, detail=cut)._gate].inputs
        self._since = len(self._gates)
        self._gates += [Gate("entry", (gate,), index) for index, gate in enumerate(passed)]
        return [Word(self, self._since + index) for index in range(len(passed))]

    def _add(self, op: str, *operands: Word | int, detail: Any = None) -> Word:
        inputs = tuple(self._gate_of(operand) for operand in operands)
        if len(self._gates) >= MAX_GATES:
            raise MasklabError(f"the circuit has more than {MAX_GATES:,} gates")
        self._gates.append(Gate(op, inputs, detail, self._share, self._note or _caller_line()))
        return Word(self, len(self._gates) - 1)

    def _gate_of(self, operand: Word | int) -> int:
        if not isinstance(operand, Word):
            constant = whole_number(operand, "an operand that is not a word", -(1 << 32), ONES)
            return self._add("constant", detail=constant & ONES)._gate
        if operand._circuit is not self or operand._gate < self._since:
            raise MasklabError("a word from before a round is used after it; pass it through c.round()")
        return operand._gate


def _caller_line() -> str:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return "" if str(frame.f_globals.get("__name__")).startswith("masklab.") else f"line {frame.f_lineno}"
