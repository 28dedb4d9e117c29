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
from enum import auto
from typing import Any, NamedTuple, NoReturn

from ..core.enums import KeyEnum
from ..core.errors import MasklabError
from ..core.parsing import whole_number

ONES = 0xFFFF_FFFF
MAX_GATES = 200_000
_MAX_BUFFER_WORDS = 1024
_MAX_ROTATION = 1024
_MAX_NOTE_LENGTH = 80
_NOT_IN_A_COMMENT = re.compile(r"[^\w ,.:+'=^&|~-]+")


def ror(value: int, count: int) -> int:
    """A 32-bit integer, rotated right. A negative count rotates left."""
    count %= 32
    return ((value >> count) | (value << (32 - count))) & ONES


def swap_bytes(value: int) -> int:
    """A 32-bit integer with its bytes in reverse order."""
    return int.from_bytes(value.to_bytes(4, "little"), "big")


class Role(KeyEnum):
    """What a region of memory holds."""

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
    """One word of a region, by its index."""

    region: Region
    word: int


class Cut(NamedTuple):
    """A point through which only the listed words pass, with uniform and independent masks.

    Attributes:
        new_stage: Whether the code may be split here, so that stages that are alike can share theirs.
        new_round: Whether a round begins here.
        sliced: Whether word i holds bit i of every byte, as the two-random-bit scheme needs.
    """

    new_stage: bool = False
    new_round: bool = False
    sliced: bool = False


@dataclass(frozen=True)
class Gate:
    """One operation of a circuit.

    Attributes:
        op: Its kind, such as `"xor"`, `"load"` or `"cut"`.
        inputs: The indexes of the earlier gates that it reads.
        detail: A constant, a rotation, a `Place`, a `Region` or a `Cut`, as `op` requires.
        share: In a masked circuit, the share that a linear gate belongs to.
        note: The comment that its instructions get.
    """

    op: str
    inputs: tuple[int, ...] = ()
    detail: Any = None
    share: int | None = None
    note: str = field(default="", compare=False)


class Word:
    """One 32-bit wire of a circuit. Words come from `Circuit.input` and `Circuit.key`.

    It takes `^`, `&` and `|` with words or Python integers, `~`, and `<<` and `>>` by an integer. It has no
    value, so it cannot be compared or decide an `if`.
    """

    def __init__(self, circuit: Circuit, gate: int) -> None:
        self._circuit = circuit
        self._gate = gate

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
        return self.rol(count) & ((ONES << whole_number(count, "a shift", 0, 32)) & ONES)

    def __rshift__(self, count: int) -> Word:
        return self.ror(count) & (ONES >> whole_number(count, "a shift", 0, 32))

    def ror(self, count: int) -> Word:
        """Rotate right. On a Cortex-M3 or M4 this is usually free, since the next instruction does it.

        Args:
            count: By how many bits.

        Returns:
            The rotated word.
        """
        count = whole_number(count, "a rotation", -_MAX_ROTATION, _MAX_ROTATION) % 32
        return self._circuit._add("ror", self, detail=count) if count else self

    def rol(self, count: int) -> Word:
        """Rotate left.

        Args:
            count: By how many bits.

        Returns:
            The rotated word.
        """
        return self.ror(-whole_number(count, "a rotation", -_MAX_ROTATION, _MAX_ROTATION))

    def swap_bytes(self) -> Word:
        """The word with its four bytes in reverse order."""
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
        self._circuit = circuit
        self._region = region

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
#: The `detail` of an AND from `Circuit.product_apart`.
APART = "apart"


class Circuit:
    """A record of gates on `Word`s. A circuit of your own needs only `input`, `key` and `output`.

    Args:
        looped: Whether stages that repeat will share their code. A circuit may order its work to suit.

    >>> c = Circuit()
    >>> a, b = c.input(2)
    >>> c.output(a ^ (~a.ror(1) & b))
    """

    def __init__(self, looped: bool = False) -> None:
        self.looped = looped
        self._gates: list[Gate] = []
        self._parameters: dict[str, Region] = {}
        self._random_words = 0
        #: The first gate after the latest cut. The words of earlier gates can no longer be used.
        self._segment_start = 0
        self._note = ""
        self._share: int | None = None

    def input(self, words: int) -> list[Word]:
        """Declare the input. Call this once.

        Args:
            words: Its length in 32-bit words.

        Returns:
            Its words, each little-endian.
        """
        return self.buffer("input", words).read(0, words)

    def key(self, words: int) -> list[Word]:
        """Declare the key. Call this at most once.

        Args:
            words: Its length in 32-bit words.

        Returns:
            Its words, each little-endian.
        """
        return self.buffer("key", words).read(0, words)

    def output(self, *words: Word | int) -> None:
        """Declare and write the output. Call this once.

        Args:
            *words: Its words in order. An integer is a constant.
        """
        self.buffer("output", len(words)).write(0, words)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Name the gates inside a `with` block, in the assembly's comments.

        Args:
            name: Such as `"SubCells"`.
        """
        outer = self._note
        self._note = _NOT_IN_A_COMMENT.sub(" ", str(name))[:_MAX_NOTE_LENGTH].strip()
        yield
        self._note = outer

    def round(self, words: Sequence[Word]) -> list[Word]:
        """Begin a round, with the promise that the masks of `words` are uniform and independent.

        That keeps the search for hardened code local. `verify` does not take the promise on trust.

        Args:
            words: All the words that later gates need. No other word can be used afterwards.

        Returns:
            The words to use in their place.
        """
        return self._cut(words, Cut(new_round=True))

    # The rest serves the built-in ciphers.

    def unmarked_round(self, words: Sequence[Word]) -> list[Word]:
        """Like `round`, but a window of rounds does not count it.

        Args:
            words: All the words that later gates need.

        Returns:
            The words to use in their place.
        """
        return self._cut(words, Cut())

    def stage(self, words: Sequence[Word], *, new_round: bool = False, sliced: bool = False) -> list[Word]:
        """Like `round`, but stages that are alike become one loop or subroutine when the code is looped.

        Args:
            words: All the words that later gates need.
            new_round: Whether a round begins here.
            sliced: Whether word i holds bit i of every byte, as the two-random-bit scheme needs.

        Returns:
            The words to use in their place.
        """
        return self._cut(words, Cut(new_stage=True, new_round=new_round, sliced=sliced))

    def buffer(self, name: str, unit: int, role: Role = Role.DATA) -> Buffer:
        """Declare the routine's next pointer argument.

        Args:
            name: The argument's name.
            unit: The words in one share. Masked, each `unit` words are followed by their second share.
            role: What the memory holds.

        Returns:
            The memory, to read and write by index.

        Raises:
            MasklabError: If the name is declared already.
        """
        if name in self._parameters:
            raise MasklabError(f"a circuit declares its {name} once, with all its words")
        self._parameters[name] = Region(
            name, role, whole_number(unit, f"the {name}'s words", 1, _MAX_BUFFER_WORDS)
        )
        return Buffer(self, self._parameters[name])

    def table(self, name: str, contents: Iterable[int]) -> Buffer:
        """Declare public constants, which are kept in flash.

        Args:
            name: The end of the table's symbol.
            contents: Its 32-bit words.

        Returns:
            The memory, to read by index.
        """
        return Buffer(self, Region(name, Role.TABLE, contents=tuple(contents)))

    def constant(self, value: int) -> Word:
        """A constant as a word, which `refresh` can put in shares.

        Args:
            value: Its 32 bits.

        Returns:
            The word.
        """
        return Word(self, self._gate_of(value))

    def product_apart(self, a: Word, b: Word) -> Word:
        """An AND that takes a mask of its own, though the gadget could add it straight to another word.

        Args:
            a: One factor.
            b: The other.

        Returns:
            Their AND.
        """
        return self._add("and", a, b, detail=APART)

    def reveal(self, word: Word) -> None:
        """Make the routine return a public word. This is the one place that joins shares.

        Args:
            word: A value that is no secret, such as a tag's verdict.
        """
        self._add("reveal", word)

    def _fresh(self) -> Word:
        """The next random word."""
        self._random_words += 1
        return Buffer(self, RANDOM)[self._random_words - 1]

    def _cut(self, words: Sequence[Word], cut: Cut) -> list[Word]:
        passed = self._gates[self._add("cut", *words, detail=cut)._gate].inputs
        self._segment_start = len(self._gates)
        self._gates += [Gate("entry", (gate,), index) for index, gate in enumerate(passed)]
        return [Word(self, self._segment_start + index) for index in range(len(passed))]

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
        if operand._circuit is not self or operand._gate < self._segment_start:
            raise MasklabError("a word from before a round is used after it; pass it through c.round()")
        return operand._gate


def _caller_line() -> str:
    """The line of a user's circuit that is adding a gate. The built-in ciphers name their steps instead."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return "" if str(frame.f_globals.get("__name__")).startswith("masklab.") else f"line {frame.f_lineno}"
