"""What CPA needs to know about a cipher: which S-boxes to attack, and the public data that feed them."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ...core.arrays import Array, Bytes
from ...core.ciphers import Aead, Cipher, aes, gift
from ...core.errors import MasklabError
from ...core.source import Batch

#: The round keys found so far, each with one byte for each S-box.
RoundKeys: TypeAlias = tuple[bytes, ...]


@dataclass(frozen=True, eq=False)
class Target:
    """Each stage finds one round key, at the S-boxes that follow it.

    `guesses` are the values that a round key can add to one S-box's input. They form a group under
    XOR. By `mixed_round`, every bit of the state depends on the whole key.
    """

    cipher: Cipher
    block: gift.Gift | aes.Aes
    sbox: Bytes
    guesses: Bytes
    stages: int
    first_round: int
    mixed_round: int

    @classmethod
    def of(cls, cipher: Cipher) -> "Target":
        block = cipher.block_cipher if isinstance(cipher, Aead) else cipher
        if isinstance(block, aes.Aes):
            stages = block.key_bytes // 16
            return cls(cipher, block, aes.SBOX, np.arange(256, dtype=np.uint8), stages, 1, stages + 2)
        if isinstance(block, gift.Gift):  # the first S-box layer holds no key
            stages = 64 // block.cells
            guesses = (np.arange(4) << min(block.keyed_slices)).astype(np.uint8)
            return cls(cipher, block, gift.SBOX, guesses, stages, 2, stages + 6)
        raise MasklabError(f"there is no CPA for {cipher.name}")

    @property
    def output_bits(self) -> Array:
        """Indexed [bit, S-box input]."""
        return np.stack([self.sbox >> bit & 1 for bit in range(len(self.sbox).bit_length() - 1)])

    def blocks(self, batch: Batch) -> Bytes:
        """The input of the first cipher call. An AEAD with no array of nonces has them as its inputs."""
        blocks = batch.nonces if isinstance(self.cipher, Aead) and batch.nonces is not None else batch.inputs
        if blocks is None:
            raise MasklabError("these traces have no inputs, which CPA needs; give --inputs FILE")
        if blocks.shape[1] != self.block.block_bytes:
            raise MasklabError(
                f"the inputs are {blocks.shape[1]} bytes long, "
                f"but {self.cipher.name} takes {self.block.block_bytes}"
            )
        return blocks

    def before_key(self, blocks: Bytes, earlier: RoundKeys) -> Bytes:
        """Each S-box's input but for the next round key, indexed [trace, S-box]."""
        return np.ascontiguousarray(self.block.before_round_key(blocks, _arrays(earlier)))

    def master_key(self, round_keys: RoundKeys) -> bytes:
        return self.block.master_key(_arrays(round_keys))

    def fits(self, keys: Bytes, pair: Batch, decrypt: bool) -> Array:
        """Which keys turn the one row of `pair` into its output."""
        cipher, blocks, empty = self.cipher, self.blocks(pair), np.zeros((1, 0), np.uint8)
        assert pair.outputs is not None
        accepted: Array | bool = True
        if isinstance(cipher, Aead):
            text = empty if pair.nonces is None or pair.inputs is None else pair.inputs
            arguments = (keys, blocks, empty if pair.ad is None else pair.ad, text)
            outputs, accepted = cipher.decrypt(*arguments) if decrypt else (cipher.encrypt(*arguments), True)
        else:
            outputs = cipher.encrypt(keys, blocks)
        if outputs.shape[1] != pair.outputs.shape[1]:
            raise MasklabError(
                f"the outputs are {pair.outputs.shape[1]} bytes long, "
                f"but {cipher.name} gives {outputs.shape[1]}"
            )
        return np.asarray((outputs == pair.outputs).all(axis=1) & accepted)


def _arrays(round_keys: RoundKeys) -> list[Bytes]:
    return [np.frombuffer(key, np.uint8) for key in round_keys]
