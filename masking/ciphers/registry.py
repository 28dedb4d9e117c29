"""Which circuits each built-in cipher gets."""

from ...core.ciphers import BlockCipher, aes, gift
from ..gadgets import BDLCU, FRESH_TOFFOLI, TOFFOLI, TWO_BITS
from . import skinny
from .aes.barrel import BarrelAes
from .aes.barrel_rv32 import WideBarrelAes
from .aes.fixsliced import AesCircuits
from .base import BlockCircuit, CircuitOptions, Family
from .gift import Gift64, Gift128


def _gift(cipher: gift.Gift, wish: CircuitOptions) -> BlockCircuit:
    return (Gift128 if cipher.block_bytes == 16 else Gift64)(cipher, wish)


def _aes(cipher: aes.Aes, wish: CircuitOptions) -> BlockCircuit:
    """Masked AES fits 16 KB only with two MixColumns each way, not four."""
    table = wish.settings.get("key-schedule") == "table"
    if wish.variant == "barrel-shiftrows":
        return (
            BarrelAes(cipher, table=table) if wish.rotates else WideBarrelAes(cipher, table, not wish.looped)
        )
    order = "plain" if not wish.masked else "two-bits" if wish.gadget is TWO_BITS else "shared"
    semi = wish.variant == "semi-fixsliced" or (wish.must_fit_16k and wish.masked)
    return AesCircuits(cipher, 2 if semi else 4, order, table)


_FAMILIES = (
    Family("gift", _gift, BDLCU, TOFFOLI),
    Family("aes", _aes, TWO_BITS, FRESH_TOFFOLI),
    *skinny.FAMILIES,
)


def family_of(cipher: BlockCipher) -> Family:
    return next(family for family in _FAMILIES if family.name == cipher.family)
