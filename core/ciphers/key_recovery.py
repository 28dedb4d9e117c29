"""What an attack on the round keys needs to know about a cipher."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from ..arrays import Bytes
from .base import BlockCipher, Rows


@dataclass(frozen=True, eq=False, kw_only=True)
class KeyRecovery:
    """Where a cipher's round keys meet its S-boxes."""

    sbox: Bytes
    #: The values that a round key can add to one S-box's input. They form a group under XOR.
    guesses: Bytes
    #: The first round whose S-boxes depend on the key.
    first_round: int
    #: How many round keys together give the master key.
    stages: int
    #: How many rounds after those it takes until every bit of the state depends on the whole key.
    mixing_rounds: int
    #: Whether a wrong guess can predict much of the S-box's output, and so lead at any trace count.
    has_ghost_peaks: bool
    #: Whether the S-box is so light that single output bits cannot tell all guesses apart.
    needs_pairs_of_bits: bool = False
    #: If the key is not added to the known bits of a cell, but lies beside them: those bits.
    known_bits: int = 0


class SboxCipher(ABC):
    """Keyed rounds on a known block, which CPA attacks one round key after another.

    A cell is what one S-box takes.
    """

    family: ClassVar[str]
    block_bytes: int
    key_bytes: int
    rounds: int

    @property
    @abstractmethod
    def key_recovery(self) -> KeyRecovery: ...

    def keyed_cells(self, last: bool) -> slice:
        """The S-boxes that together show one round key, at the first rounds or the `last`."""
        return slice(None)

    @abstractmethod
    def sbox_inputs(self, key: Rows, blocks: Rows, number: int) -> Bytes:
        """What enters the S-boxes in round `number`, indexed [trace, cell]."""

    @abstractmethod
    def before_round_key(self, blocks: Bytes, earlier: list[Bytes]) -> Bytes:
        """From plaintexts and the round keys found so far, each cell just before the next key is added."""

    @abstractmethod
    def master_keys(self, round_keys: list[Bytes], last: bool = False) -> Bytes:
        """The key that each row of round keys comes from."""


class SboxBlockCipher(BlockCipher, SboxCipher):
    """A block cipher that CPA can attack from either end."""

    @abstractmethod
    def before_last_key(self, blocks: Bytes, later: list[Bytes]) -> Bytes:
        """Like `before_round_key`, but from ciphertexts and going backwards."""
