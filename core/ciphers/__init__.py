"""Reference ciphers in NumPy, vectorised over traces. They are oracles, not protected code."""

from ..parsing import choose
from . import ascon, forkae, skinny
from .aes import AES128, AES256
from .base import Aead, BlockCipher, BlockMode, Cipher, Permutation, Primitive
from .cofb import GIFT_COFB
from .gift import GIFT64, GIFT128, GIFTB64, GIFTB128

__all__ = ["CIPHERS", "Aead", "BlockCipher", "BlockMode", "Cipher", "Permutation", "Primitive", "get"]

_FIXSLICED: tuple[Cipher, ...] = (GIFT64, GIFTB64, GIFT128, GIFTB128, GIFT_COFB, AES128, AES256)
_ALL: tuple[Cipher, ...] = (*_FIXSLICED, *skinny.CIPHERS, *forkae.CIPHERS, *ascon.CIPHERS)
#: Every reference cipher, by name.
CIPHERS: dict[str, Cipher] = {cipher.name: cipher for cipher in _ALL}


def get(name: str) -> Cipher:
    """The reference cipher of that name.

    Args:
        name: A key of `CIPHERS`. Case and hyphens do not matter.

    Returns:
        A `BlockCipher` or an `Aead`.

    Raises:
        MasklabError: If there is no such cipher.

    >>> get("gift64").encrypt(bytes(16), bytes(8)).tobytes().hex()
    'f62bc3ef34f775ac'
    """
    return CIPHERS[name if str(name) in CIPHERS else choose(name, CIPHERS, "cipher")]
