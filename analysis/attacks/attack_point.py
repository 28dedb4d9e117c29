"""What CPA needs to know about a cipher: which S-boxes to attack, and the public data that feed them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ...core.arrays import Array, Bytes
from ...core.ciphers import Aead, Cipher
from ...core.ciphers.base import Rows
from ...core.ciphers.key_recovery import SboxBlockCipher, SboxCipher
from ...core.errors import MasklabError
from ...core.parsing import whole_number
from ...core.traces.source import Batch, TraceSource

#: The round keys found so far, each with one byte for each S-box.
RoundKeys: TypeAlias = tuple[bytes, ...]


@dataclass(frozen=True, eq=False)
class AttackPoint:
    """The S-boxes that an attack aims at.

    Each stage finds one round key, at the S-boxes that follow it, in `rounds`.

    `guesses` are the values that a round key can add to one S-box's input. They form a group under
    XOR. By `mixed_round`, every bit of the state depends on the whole key. An attack on the `last` rounds
    sees the cipher backwards: its `sbox` is the inverse, and its blocks are the ciphertexts.
    """

    cipher: Cipher
    block: SboxCipher
    sbox: Bytes
    guesses: Bytes
    rounds: range
    mixed_round: int
    last: bool = False
    #: Whether the traces are of decryptions.
    decrypt: bool = False
    #: If only some S-boxes are attacked, their places among `cells`.
    chosen: tuple[int, ...] | None = None

    @classmethod
    def of(cls, cipher: Cipher, last: bool = False, decrypt: bool = False) -> "AttackPoint":
        block = cipher.attacked if isinstance(cipher, Aead) else cipher
        if not isinstance(block, SboxCipher):
            raise MasklabError(f"there is no CPA for {cipher.name}")
        if last and isinstance(cipher, Aead):
            raise MasklabError(f'{cipher.name} hides its primitive\'s outputs; attack `round="first"`')
        facts = block.key_recovery
        order = range(block.rounds, 0, -1) if last else range(facts.first_round, block.rounds + 1)
        return cls(
            cipher=cipher,
            block=block,
            sbox=np.argsort(facts.sbox).astype(np.uint8) if last else facts.sbox,
            guesses=facts.guesses,
            rounds=order[: facts.stages],
            mixed_round=order[facts.stages + facts.mixing_rounds],
            last=last,
            decrypt=decrypt,
        )

    @property
    def stages(self) -> int:
        return len(self.rounds)

    @property
    def classes(self) -> int:
        """The number of values that `before_key` can give."""
        return len(self.sbox)

    @property
    def has_sbox_outputs(self) -> bool:
        """Whether `before_key` XOR the round key is what enters `sbox`."""
        return True

    @property
    def is_conditional(self) -> bool:
        """Whether a stage needs the keys of those before it."""
        return self.stages > 1

    @property
    def _both_ways(self) -> SboxBlockCipher:
        assert isinstance(self.block, SboxBlockCipher)
        return self.block

    @property
    def cells(self) -> slice:
        """Which of a round's S-boxes are attacked."""
        return self.block.keyed_cells(self.last)

    @property
    def cell_numbers(self) -> list[int]:
        """The attacked S-boxes' numbers within their round."""
        key, block = bytes(self.block.key_bytes), bytes(self.block.block_bytes)
        numbers = np.arange(self.block.sbox_inputs(key, block, 1).shape[1])[self.cells]
        return [int(number) for number in self.pick(numbers)]

    def pick(self, cells: Array) -> Array:
        """From [..., S-box], those that are `chosen`."""
        return cells if self.chosen is None else np.ascontiguousarray(cells[..., self.chosen])

    def with_only(self, cells: Sequence[int]) -> "AttackPoint":
        """The attack on those S-boxes of the first stage. Further stages need the whole of it."""
        numbers = self.cell_numbers
        for cell in cells:
            whole_number(cell, "the cell", numbers[0], numbers[-1])
        if set(cells) == set(numbers) and self.stages == 1:
            return self
        return replace(self, rounds=self.rounds[:1], chosen=tuple(sorted({numbers.index(c) for c in cells})))

    @property
    def has_ghost_peaks(self) -> bool:
        """Whether a wrong guess can predict much of the S-box's output, and so lead at any trace count."""
        return self.block.key_recovery.has_ghost_peaks

    @property
    def ends(self) -> tuple[str, str]:
        """The column that the attack starts from, and the one that completes a known pair."""
        from_outputs = not isinstance(self.cipher, Aead) and self.last != self.decrypt
        return ("outputs", "inputs") if from_outputs else ("inputs", "outputs")

    @property
    def output_bits(self) -> Array:
        """Indexed [bit, S-box input]."""
        return np.stack([(self.sbox >> bit) & 1 for bit in range(len(self.sbox).bit_length() - 1)])

    @property
    def output_parities(self) -> Array:
        """The `output_bits`, and for Skinny the XOR of each two, as one slice leaks when it follows another.

        Its S-box is so light that a guess one bit off still predicts up to six of the bits exactly.
        """
        bits = self.output_bits
        if not self.block.key_recovery.needs_pairs_of_bits:
            return bits
        first, second = np.triu_indices(len(bits), 1)
        return np.vstack([bits, bits[first] ^ bits[second]])

    def blocks(self, batch: Batch) -> Bytes:
        """The known end of the first cipher call. An AEAD with no array of nonces has them as its inputs."""
        name = self.ends[0]
        blocks = batch.nonces if isinstance(self.cipher, Aead) else None
        blocks = batch.columns().get(name) if blocks is None else blocks
        if blocks is None:
            raise MasklabError(
                f"these traces have no {name}, which this attack needs; open them with `{name}=FILE`"
            )
        if blocks.shape[1] != self.block.block_bytes:
            raise MasklabError(
                f"the {name} are {blocks.shape[1]} bytes long, "
                f"but {self.cipher.name} takes {self.block.block_bytes}"
            )
        return blocks

    def before_key(self, blocks: Bytes, earlier: RoundKeys) -> Bytes:
        """Each S-box's input but for the next round key, indexed [trace, S-box]."""
        step = self._both_ways.before_last_key if self.last else self.block.before_round_key
        state = step(blocks, [np.frombuffer(key, np.uint8) for key in earlier])
        return np.ascontiguousarray(state[:, self.cells])

    def sbox_inputs(self, keys: Rows, blocks: Bytes, number: int) -> Bytes:
        """What enters `sbox` in that round, indexed [trace, S-box]."""
        if not self.last:
            return np.ascontiguousarray(self.block.sbox_inputs(keys, blocks, number)[:, self.cells])
        cells = self.block.sbox_inputs(keys, self._both_ways.decrypt(keys, blocks), number)
        return np.asarray(np.argsort(self.sbox)[cells[:, self.cells]], np.uint8)

    def advice(self, source: TraceSource, samples: range) -> str:
        """Sentences on what may have stopped an attack on these traces, if this point knows of anything."""
        return ""

    def round_keys(self, key: bytes) -> RoundKeys:
        """What the stages should find."""
        found: RoundKeys = ()
        block = np.zeros((1, self.block.block_bytes), np.uint8)
        for number in self.rounds:
            found = (*found, (self.before_key(block, found) ^ self.sbox_inputs(key, block, number)).tobytes())
        return tuple(self.pick(np.frombuffer(key, np.uint8)).tobytes() for key in found)

    def master_keys(self, cells: Bytes) -> Bytes:
        """From rows that each hold all stages' round keys."""
        return self.block.master_keys(np.hsplit(cells, self.stages), self.last)

    def has_pair(self, batch: Batch) -> bool:
        """Tools that record only one end often leave zeros for the other."""
        other = batch.columns().get(self.ends[1])
        return other is not None and (bool(other.any()) or not other.size)

    def fits(self, keys: Bytes, pair: Batch) -> Array:
        """Which keys turn the one row of `pair` into its output."""
        cipher, empty = self.cipher, np.zeros((1, 0), np.uint8)
        assert pair.outputs is not None
        accepted: Array | bool = True
        if isinstance(cipher, Aead):
            text = empty if pair.nonces is None or pair.inputs is None else pair.inputs
            arguments = (keys, self.blocks(pair), empty if pair.ad is None else pair.ad, text)
            if self.decrypt:
                outputs, accepted = cipher.decrypt(*arguments)
            else:
                outputs = cipher.encrypt(*arguments)
        else:
            assert pair.inputs is not None
            outputs = (cipher.decrypt if self.decrypt else cipher.encrypt)(keys, pair.inputs)
        if outputs.shape[1] != pair.outputs.shape[1]:
            raise MasklabError(
                f"the outputs are {pair.outputs.shape[1]} bytes long, "
                f"but {cipher.name} gives {outputs.shape[1]}"
            )
        return np.asarray((outputs == pair.outputs).all(axis=1) & accepted)
