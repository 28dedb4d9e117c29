"""The input plans of a cipher: which key and input each trace gets, and to which class it belongs."""

import threading
from functools import lru_cache

import numpy as np

from ...core.arrays import Array, Bytes
from ...core.ciphers import Aead, BlockCipher, Cipher, aes
from ...core.errors import MasklabError
from ...firmware import Image
from .._engine import aes_chain
from .calls import Operation
from .plan_base import Block, InputPlan, constant, repeated
from .seeds import Stream, generator, random_bytes

PLANS = ("random", "fixed-vs-random", "semi-fixed", "fixed-vs-random-key")
#: What an AEAD can vary, and the buffer that holds it.
VARIED = {"nonce": "nonce", "ad": "ad", "message": "input"}

# The constants of the TVLA derived test requirements for AES. Other ciphers borrow the fixed ones.
DEVICE_KEY = bytes.fromhex("0123456789abcdef123456789abcdef023456789abcdef013456789abcdef012")
FIXED_INPUT = bytes.fromhex("da39a3ee5e6b4b0d3255bfef95601890")
FIXED_KEY = bytes.fromhex("811e3731b0120a7842781e22b25cddf9")
MIDDLE_STATE = bytes.fromhex("8b8a490bdf7c00bdd7e6066c")
GENERATOR_KEY = bytes.fromhex("123456789abcdef123456789abcde0f0")
#: Each standard chain starts from a block of one repeated byte. These are for fixed-vs-random's random
#: inputs, and for fixed-vs-random-key's inputs (by class) and random keys.
_RANDOM_INPUT_CHAIN = 0x00
_KEY_TEST_INPUT_CHAINS = (0xAA, 0xCC)
_RANDOM_KEY_CHAIN = 0x53
_AES_BLOCK_BYTES = 16


class _Chain:
    """The standard varying AES blocks: each is the last one's encryption under the generator key."""

    #: Every so many blocks one is kept, so that any stretch of the chain can be made again quickly.
    _SPACING = 1024

    def __init__(self, first: int) -> None:
        self._round_keys = aes.AES128.round_keys(np.frombuffer(GENERATOR_KEY, np.uint8)[None])
        self._checkpoints = [bytes([first]) * _AES_BLOCK_BYTES]
        self._lock = threading.Lock()

    def _from(self, start: bytes, count: int) -> Bytes:
        blocks = np.empty((count, _AES_BLOCK_BYTES), np.uint8)
        blocks[0] = np.frombuffer(start, np.uint8)
        aes_chain(blocks, self._round_keys, aes.SBOX)
        return blocks

    def take(self, start: int, count: int) -> Bytes:
        """`count` blocks from number `start`, [block, byte]."""
        index, skip = divmod(start, self._SPACING)
        with self._lock:
            while len(self._checkpoints) <= index:
                self._checkpoints.append(self._from(self._checkpoints[-1], self._SPACING + 1)[-1].tobytes())
            blocks = self._from(self._checkpoints[index], skip + count + 1)
            passed = blocks[(len(self._checkpoints) - index) * self._SPACING :: self._SPACING]
            self._checkpoints += [block.tobytes() for block in passed]
        return blocks[skip:-1]


_chain = lru_cache(maxsize=None)(_Chain)


class Plan(InputPlan):
    """One plan for one firmware and operation.

    `fixed` is the fixed class's input, middle state or key. By default it is the `choice`-th of three
    constants: the standard one, zeros, and an arbitrary one.
    """

    def __init__(
        self,
        name: str,
        image: Image,
        operation: Operation,
        seed: int,
        *,
        vary: str | None = None,
        key: bytes | None = None,
        fixed: bytes | None = None,
        choice: int = 0,
    ) -> None:
        super().__init__(name, seed, vary)
        self._cipher: Cipher | None = image.reference
        self._decrypt = operation.decrypt
        self._buffer = VARIED[vary or "message"]
        self.varied = ("key" if name == "fixed-vs-random-key" else self._buffer,)
        layout = image.layout
        self._widths = {"key": layout.key, "input": layout.input}
        if layout.tag:
            self._widths |= {
                "input": operation.message_bytes,
                "nonce": layout.nonce,
                "ad": operation.ad_bytes,
            }
        self._standard_aes = name != "random" and bool(self._cipher and self._cipher.tvla_fixed_input)
        self._check_plan_varies_window(operation)

        if key is None and name == "random":
            key = random_bytes(generator(seed, Stream.KEY), 1, layout.key).tobytes()
        elif key is not None and name == "fixed-vs-random-key" and fixed is None and choice == 0:
            fixed = key
        self.key = constant(DEVICE_KEY, "key", layout.key) if key is None else key
        self.fixed = self._default_fixed(choice) if fixed is None else fixed
        #: By block size: how many traces of the random class come before each block.
        self._earlier_random: dict[int, list[int]] = {}

    @property
    def fixed_bytes(self) -> int:
        """The length of the fixed value."""
        return self._widths[self.varied[0]]

    def _check_plan_varies_window(self, operation: Operation) -> None:
        window = operation.window
        vary = self.vary or "nonce"
        problem = None
        mode = self._cipher if isinstance(self._cipher, Aead) else None
        if self.name == "semi-fixed" and mode and not mode.encrypts_nonce:
            raise MasklabError(
                f"semi-fixed works a nonce out from a middle state, but {mode.name} does not encrypt its "
                'nonce; use `plan="fixed-vs-random"`'
            )
        if self.name == "semi-fixed" and (self._cipher is None or vary != "nonce"):
            raise MasklabError(
                'semi-fixed runs a cipher backwards: it needs `cipher=`, and for an AEAD `vary="nonce"`'
            )
        if not self.fixed_bytes and (mode or self.name != "random"):
            problem = "what it varies is 0 bytes long"
            if not mode and self._widths["key"]:
                problem += '; use `plan="fixed-vs-random-key"`'
        elif self.name in ("fixed-vs-random", "semi-fixed"):
            if window.span == "key-schedule":
                problem = 'the key schedule sees no input; use `plan="fixed-vs-random-key"`'
            elif window.rounds and mode:
                seen = mode.first_call_sees(operation.ad_bytes)
                if vary not in seen:
                    cures = " or ".join(f'`vary="{name}"`' for name in seen)
                    problem = f"the first cipher call sees only the {' and the '.join(seen)}; use {cures}"
        if problem:
            raise MasklabError(f"the plan {self.name} varies nothing in the window {window}: {problem}")

    def _default_fixed(self, choice: int) -> bytes:
        if self.name == "fixed-vs-random-key":
            standard = FIXED_KEY
        elif self.name == "semi-fixed":
            standard = MIDDLE_STATE
        elif self._cipher and self._cipher.tvla_fixed_input:
            standard = self._cipher.tvla_fixed_input
        else:
            standard = FIXED_INPUT
        length = self.fixed_bytes
        choices = (constant(standard, "fixed 1", length), bytes(length), constant(b"", "fixed 3", length))
        return choices[choice]

    def _before(self, block: int, count: int) -> tuple[int, int]:
        """How many traces of each class come before a block."""
        totals = self._earlier_random.get(count, [0])
        if len(totals) <= block:
            totals = list(totals)  # other threads may be reading the old list
            ahead = len(totals) // 8  # so that the list is seldom copied
            for earlier in range(len(totals) - 1, block + ahead):
                totals.append(totals[-1] + int(self._classes(earlier, count, warm_up=False).sum()))
            self._earlier_random[count] = totals
        return block * count - totals[block], totals[block]

    def draw(self, block: int, count: int, warm_up: bool = False) -> Block:
        random = generator(self.seed, Stream.DATA, block, warm_up)
        values = self.usual_values(random, count)
        groups = None if self.name == "random" else self._classes(block, count, warm_up)
        if groups is not None:
            if self.name == "fixed-vs-random-key":
                values["key"] = random_bytes(random, count, self._widths["key"])
            rows = [np.flatnonzero(groups == group) for group in (0, 1)]
            if self._standard_aes and not warm_up:
                self._use_standard_chains(values, rows, self._before(block, count))
            if self.name == "semi-fixed":
                values[self._buffer][rows[0]] = self._semi_fixed(block * count + rows[0])
            else:
                values[self.varied[0]][rows[0]] = repeated(self.fixed, 1)
        return Block(self.sealed(values), groups)

    def usual_values(self, random: np.random.PCG64, count: int) -> dict[str, Bytes]:
        """The plan's key, a random input, and constants for an AEAD's other buffers."""
        values = {name: repeated(constant(b"", name, width), count) for name, width in self._widths.items()}
        values["key"] = repeated(self.key, count)
        values[self._buffer] = random_bytes(random, count, self._widths[self._buffer])
        return values

    def pair_values(self, number: int, call: int, is_opposite: bool) -> dict[str, Bytes]:
        values = random_bytes(generator(self.seed, Stream.PAIRS, number, call), 2, self.fixed_bytes)
        return {self.varied[0]: np.stack([values[0], ~values[0]]) if is_opposite else values}

    def sealed(self, values: dict[str, Bytes]) -> dict[str, Bytes]:
        """An AEAD that decrypts gets each message with its right tag, so that the verdict tells no class."""
        if not (isinstance(self._cipher, Aead) and self._decrypt):
            return values
        arguments = (values[name] for name in ("key", "nonce", "ad", "input"))
        return values | {"input": self._cipher.encrypt(*arguments)}

    def _use_standard_chains(
        self, values: dict[str, Bytes], rows: list[Array], before: tuple[int, int]
    ) -> None:
        """Put the standard AES chains in `values`. `rows` and `before` are each given by class."""
        if self.name != "fixed-vs-random-key":
            values["input"][rows[1]] = _chain(_RANDOM_INPUT_CHAIN).take(before[1], len(rows[1]))
            return
        for group, first in enumerate(_KEY_TEST_INPUT_CHAINS):
            values["input"][rows[group]] = _chain(first).take(before[group], len(rows[group]))
        blocks = self._widths["key"] // _AES_BLOCK_BYTES
        keys = _chain(_RANDOM_KEY_CHAIN).take(blocks * before[1], blocks * len(rows[1]))
        values["key"][rows[1]] = keys.reshape(-1, _AES_BLOCK_BYTES * blocks)

    def _semi_fixed(self, rows: Array) -> Bytes:
        """Inputs whose middle state is fixed but for its last quarter, which counts the traces."""
        cipher = self._cipher and self._cipher.primitive
        assert isinstance(cipher, BlockCipher)
        state = repeated(self.fixed, len(rows))
        counter_bytes = cipher.block_bytes // 4
        state[:, -counter_bytes:] = rows.astype(">u8")[:, None].view(np.uint8)[:, -counter_bytes:]
        blocks = cipher.decrypt(self.key, state, rounds=cipher.rounds // 2)
        return cipher.encrypt(self.key, blocks) if self._decrypt and cipher is self._cipher else blocks
