"""What a family of ciphers gives the compiler, and what the circuits of block ciphers have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ...core.ciphers import BlockCipher
from ..circuit import Buffer, Circuit, Role
from ..gadgets import Gadget


@dataclass(frozen=True)
class CircuitOptions:
    """What a cipher's circuits are being built for, which decides among their forms."""

    variant: str
    masked: bool
    gadget: Gadget
    settings: Mapping[str, str]
    #: Whether the code must fit 16 KB.
    must_fit_16k: bool
    #: Whether the processor can rotate a word and reverse its bytes, each in an instruction or two.
    rotates: bool
    #: Whether the goal is size, so that stages that are alike share their code.
    looped: bool = False


class Step(NamedTuple):
    """One function of a cipher's generated code.

    Attributes:
        define: Records its circuit.
        gadget: How it is masked. With none it takes one share at a time, and only cleans up after itself.
        hardened_on_armv6m: Whether it must be hardened there even with no gadget. That core's stores show
            what they overwrite.
    """

    define: Callable[[Circuit], None]
    gadget: Gadget | None = None
    hardened_on_armv6m: bool = False


class Program(NamedTuple):
    """All the generated code of one cipher.

    Attributes:
        steps: The functions in assembly, by name. `expand_key` is one of them.
        templates: The C that calls them, as files of firmware/src/export.
        key_words: The size of one share of the round keys.
        mode_random_words: The random words that an AEAD's C hands to steps that take them as a buffer.
        padding: The byte that follows a short block of an AEAD.
        blocks: How many blocks one call processes.
        linear_schedule: Whether `expand_key` is linear, so that it is run on each share in turn.
        always_looped: Whether stages that are alike share their code even when speed is the goal.
    """

    steps: Mapping[str, Step]
    templates: tuple[str, ...]
    key_words: int
    mode_random_words: int = 0
    padding: int = 0
    blocks: int = 1
    linear_schedule: bool = True
    always_looped: bool = False


class Family(NamedTuple):
    """The generated code of one family of ciphers.

    Attributes:
        name: The `family` of its reference ciphers.
        program: Gives the code of one reference cipher.
        paper_gadget: The gadget of the published scheme.
        gadget: The default gadget of hardened code.
    """

    name: str
    program: Callable[[Any, CircuitOptions], Program]
    paper_gadget: Gadget
    gadget: Gadget


class BlockCircuit(ABC):
    """The circuits of one block cipher: its key schedule, its encryption and its decryption."""

    #: How many blocks one call processes.
    blocks = 1
    #: Whether the key schedule is linear. Masked, it is then the unmasked code, run on each share.
    linear_schedule = True
    #: Whether stages that are alike share their code even when speed is the goal.
    always_looped = False

    def __init__(self, reference: BlockCipher) -> None:
        self.reference = reference

    @property
    @abstractmethod
    def key_words(self) -> int:
        """The size of one share of the round keys."""

    @abstractmethod
    def key_schedule(self, c: Circuit) -> None:
        """Record the key schedule, which takes the buffers `keys` and `key`."""

    @abstractmethod
    def crypt(self, c: Circuit, decrypt: bool) -> None:
        """Record encryption or decryption, which takes the buffers that `declare` gives."""

    def declare(self, c: Circuit) -> tuple[Buffer, Buffer, Buffer]:
        """The buffers of `crypt`: the output, the input and the round keys."""
        words = self.reference.block_bytes // 4
        return (
            c.buffer("output", words),
            c.buffer("input", words),
            c.buffer("keys", self.key_words, Role.KEYS),
        )

    def program(self, options: CircuitOptions) -> Program:
        """Masked, C first gives the round keys new masks, and so has the names `encrypt` and `decrypt`."""
        names = ("encipher", "decipher") if options.masked else ("encrypt", "decrypt")
        steps = {"expand_key": Step(self.key_schedule, None if self.linear_schedule else options.gadget)}
        for name, decrypt in zip(names, (False, True), strict=True):
            steps[name] = Step(partial(self.crypt, decrypt=decrypt), options.gadget)
        return Program(
            steps,
            templates=("keys.c", "block.c") if options.masked else ("keys.c",),
            key_words=self.key_words,
            blocks=self.blocks,
            linear_schedule=self.linear_schedule,
            always_looped=self.always_looped,
        )
