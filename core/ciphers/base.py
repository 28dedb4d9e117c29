"""What every reference cipher offers.

All data are uint8 arrays with one row per trace. A single row, such as one key, applies to all traces.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from ..arrays import Array, Bytes
from ..errors import MasklabError

Rows: TypeAlias = Array | bytes | bytearray


def as_rows(data: Rows, what: str, width: int | None = None) -> Bytes:
    """View bytes, one row or many rows as a two-dimensional uint8 array."""
    array = np.frombuffer(data, np.uint8) if isinstance(data, bytes | bytearray) else np.asarray(data)
    if array.dtype != np.uint8:
        if array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() > 255):
            raise MasklabError(f"{what} must hold bytes, whole numbers from 0 to 255")
        array = array.astype(np.uint8)
    array = np.atleast_2d(array)
    if array.ndim != 2:
        raise MasklabError(f"{what} must have one row per trace, not the shape {array.shape}")
    if width is not None and array.shape[1] != width:
        raise MasklabError(f"{what} has the wrong length: it needs {width} bytes, not {array.shape[1]}")
    return np.ascontiguousarray(array)


def row_count(*arrays: Array) -> int:
    """The number of traces that these arrays describe together."""
    counts = {len(array) for array in arrays} - {1}
    if len(counts) > 1:
        raise MasklabError(f"the arrays disagree on the number of rows: {sorted(counts)}")
    return counts.pop() if counts else 1


@dataclass(frozen=True)
class Primitive(ABC):
    """A block cipher or a permutation: rounds of S-boxes on a state, vectorised over traces.

    Keys and blocks are `bytes`, or uint8 arrays [trace, byte]. A single one applies to all traces.

    Attributes:
        name: A block cipher's is its key in `CIPHERS`.
        block_bytes: The length of a block, or of a permutation's state.
        key_bytes: The length of a key, with any tweak. A permutation has none.
        rounds: The number of rounds.
    """

    #: What its variants share, such as `gift` for GIFT-64 and GIFT-128.
    family: ClassVar[str]

    name: str
    block_bytes: int
    key_bytes: int
    rounds: int

    @abstractmethod
    def intermediates(self, key: Rows, blocks: Rows) -> dict[str, Bytes]:
        """Each named value of one call, indexed [round - 1, trace, cell].

        All have `sbox_input`, `sbox_output` and `round_output`, and a block cipher has `round_key`. A cell
        is what one S-box takes. Decryption passes through the same values in reverse.

        Args:
            key: The keys, [trace, key_bytes].
            blocks: The plaintexts or the states, [trace, block_bytes].

        Returns:
            The arrays by name.

        Raises:
            MasklabError: If a length is wrong, or the arrays disagree on the number of traces.
        """


@dataclass(frozen=True)
class Permutation(Primitive):
    """A primitive with no key. Its mode puts the key in the state."""

    @abstractmethod
    def permute(self, states: Rows) -> Bytes:
        """Run the rounds.

        Args:
            states: The states, [trace, block_bytes].

        Returns:
            The states after `rounds`, in the same shape.

        Raises:
            MasklabError: If the length is wrong.
        """


@dataclass(frozen=True)
class BlockCipher(Primitive):
    """A block cipher. It has the attributes of a `Primitive`, and its `intermediates`."""

    @property
    def primitive(self) -> "BlockCipher":
        """The block cipher that does the work, which here is this one. See `Aead.primitive`."""
        return self

    @property
    def tvla_fixed_input(self) -> bytes | None:
        """The fixed input of the TVLA standard (Goodwill and others, 2011), if that covers this cipher."""
        return None

    @abstractmethod
    def encrypt(self, key: Rows, blocks: Rows, rounds: int | None = None) -> Bytes:
        """Encrypt blocks.

        Args:
            key: The keys, [trace, key_bytes].
            blocks: The plaintexts, [trace, block_bytes].
            rounds: Stop after this many rounds. By default all run.

        Returns:
            The ciphertexts, or the states after `rounds`, [trace, block_bytes].

        Raises:
            MasklabError: If a length is wrong, or the arrays disagree on the number of traces.
        """

    @abstractmethod
    def decrypt(self, key: Rows, blocks: Rows, rounds: int | None = None) -> Bytes:
        """Decrypt blocks: the inverse of `encrypt` with the same `rounds`.

        Args:
            key: The keys, [trace, key_bytes].
            blocks: The ciphertexts, [trace, block_bytes].
            rounds: How many rounds made them. By default all did.

        Returns:
            The plaintexts, [trace, block_bytes].

        Raises:
            MasklabError: If a length is wrong, or the arrays disagree on the number of traces.
        """

    def _arguments(self, key: Rows, blocks: Rows, rounds: int | None) -> tuple[Bytes, Bytes, int]:
        keys = as_rows(key, f"a {self.name} key", self.key_bytes)
        data = as_rows(blocks, f"a {self.name} block", self.block_bytes)
        if rounds is not None and not 0 <= rounds <= self.rounds:
            raise MasklabError(f"{self.name} has {self.rounds} rounds, not {rounds}")
        data = np.array(np.broadcast_to(data, (row_count(keys, data), self.block_bytes)), order="C")
        return keys, data, self.rounds if rounds is None else rounds


@dataclass(frozen=True)
class Aead(ABC):
    """An authenticated cipher, as a mode over a primitive, vectorised over traces.

    Its data are `bytes`, or uint8 arrays [trace, byte]. A single value applies to all traces.

    Attributes:
        name: Its key in `CIPHERS`.
        key_bytes: The length of a key.
        nonce_bytes: The length of a nonce.
        tag_bytes: The length of a tag.
    """

    #: What its variants share, such as `cofb`.
    family: ClassVar[str]
    #: Whether the first call encrypts the nonce itself, under the key itself.
    encrypts_nonce: ClassVar[bool]
    #: Whether a key is expanded once, ahead of the messages. If not, each call does it.
    has_key_schedule: ClassVar[bool]
    #: Whether it was made for messages of a few blocks, so that its speed is quoted for those.
    for_short_messages: ClassVar[bool] = False

    name: str
    key_bytes: int
    nonce_bytes: int
    tag_bytes: int

    @property
    @abstractmethod
    def primitive(self) -> Primitive:
        """The block cipher or permutation that does the work, whose rounds and S-boxes a test sees."""

    @property
    def block_bytes(self) -> int:
        """The bytes of a message that one call of the primitive takes."""
        return self.primitive.block_bytes

    @property
    def attacked(self) -> object:
        """The function of the key and the nonce that CPA aims at, if it is an `SboxCipher`."""
        return self.primitive

    @property
    def tvla_fixed_input(self) -> bytes | None:
        """None, since the TVLA standard covers no AEAD."""
        return None

    @property
    def longest_bytes(self) -> int | None:
        """The limit on a message, and on associated data, if the mode has one that can be reached."""
        return None

    @abstractmethod
    def first_call(
        self, key: Rows, nonce: Rows, ad: Rows, text: Rows, decrypt: bool = False
    ) -> tuple[Bytes, Bytes]:
        """The key and the block that the `primitive` first gets. `text` is the mode's input."""

    @abstractmethod
    def first_call_sees(self, ad_bytes: int) -> tuple[str, ...]:
        """Which of `nonce`, `ad` and `message` reach the first call."""

    @abstractmethod
    def encrypt(self, key: Rows, nonce: Rows, ad: Rows, message: Rows) -> Bytes:
        """Encrypt and authenticate messages.

        Args:
            key: The keys, [trace, key_bytes].
            nonce: The nonces, [trace, nonce_bytes].
            ad: The associated data, [trace, byte], which may have no bytes.
            message: The messages, [trace, byte].

        Returns:
            Each ciphertext followed by its tag, [trace, byte].

        Raises:
            MasklabError: If a length is wrong, or the arrays disagree on the number of traces.
        """

    @abstractmethod
    def decrypt(self, key: Rows, nonce: Rows, ad: Rows, sealed: Rows) -> tuple[Bytes, Array]:
        """Check tags and decrypt.

        Args:
            key: The keys, [trace, key_bytes].
            nonce: The nonces, [trace, nonce_bytes].
            ad: The associated data, [trace, byte], which may have no bytes.
            sealed: Each ciphertext followed by its tag, [trace, byte].

        Returns:
            The messages [trace, byte], and whether each tag was accepted [trace]. A rejected message is
                all zeros.

        Raises:
            MasklabError: If a length is wrong, or the arrays disagree on the number of traces.
        """

    @abstractmethod
    def intermediates(self, key: Rows, nonce: Rows, ad: Rows, message: Rows) -> dict[str, Bytes]:
        """Each named value of an encryption, indexed [call of the primitive, trace, byte]. The arguments are
        those of `encrypt`.
        """

    def _arguments(self, key: Rows, nonce: Rows, ad: Rows, text: Bytes) -> tuple[Bytes, Bytes, Bytes]:
        """Keys, nonces and associated data. The nonces have a row for every trace."""
        keys = as_rows(key, f"a {self.name} key", self.key_bytes)
        nonces = as_rows(nonce, f"a {self.name} nonce", self.nonce_bytes)
        associated = as_rows(ad, "the associated data")
        count = row_count(keys, nonces, associated, text)
        return keys, np.broadcast_to(nonces, (count, self.nonce_bytes)), associated

    def _ciphertext(self, sealed: Rows) -> Bytes:
        data = as_rows(sealed, "the ciphertext")
        if data.shape[1] < self.tag_bytes:
            raise MasklabError(f"the ciphertext must end in a {self.tag_bytes}-byte tag, but is shorter")
        return data


@dataclass(frozen=True)
class BlockMode(Aead):
    """An `Aead` over a block cipher.

    Attributes:
        block_cipher: The cipher that the mode calls. A tweak counts as part of that one's key.
    """

    block_cipher: BlockCipher

    @property
    def primitive(self) -> BlockCipher:
        """The block cipher."""
        return self.block_cipher


Cipher: TypeAlias = BlockCipher | Aead
