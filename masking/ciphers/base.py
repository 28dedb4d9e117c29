"""What every block cipher's circuits have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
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


class Family(NamedTuple):
    """The circuits of one family of ciphers.

    Attributes:
        name: The `family` of its reference ciphers.
        circuits: Gives the circuits of one reference cipher.
        paper_gadget: The gadget of the published scheme.
        gadget: The default gadget of hardened code.
    """

    name: str
    circuits: Callable[[Any, CircuitOptions], "BlockCircuit"]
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
