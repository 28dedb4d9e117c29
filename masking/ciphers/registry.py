"""Which circuits each built-in cipher gets."""

from ...core.ciphers import BlockCipher, aes, gift
from ..gadgets import BDLCU, FRESH_TOFFOLI, TOFFOLI, TWO_BITS
from . import skinny
from .aes.barrel import BarrelAes
from .aes.barrel_rv32 import WideBarrelAes
from .aes.fixsliced import AesCircuits
from .base import BlockCircuit, CircuitOptions, Family
from .gift import Gift64, Gift128


def _gift(cipher: gift.Gift, options: CircuitOptions) -> BlockCircuit:
    return Gift128(cipher, options) if cipher.block_bytes == 16 else Gift64(cipher, options)


def _sbox_order(options: CircuitOptions) -> str:
    if not options.masked:
        return "plain"
    return "two-bits" if options.gadget is TWO_BITS else "shared"


def _aes(cipher: aes.Aes, options: CircuitOptions) -> BlockCircuit:
    table = options.settings.get("key-schedule") == "table"
    if options.variant == "barrel-shiftrows":
        if options.rotates:
            return BarrelAes(cipher, table=table)
        return WideBarrelAes(cipher, table=table, whole_rounds=not options.looped)
    # Masked AES fits 16 KB only with two MixColumns each way, not four.
    semi = options.variant == "semi-fixsliced" or (options.must_fit_16k and options.masked)
    return AesCircuits(cipher, period=2 if semi else 4, order=_sbox_order(options), table=table)


_FAMILIES = (
    Family("gift", _gift, BDLCU, TOFFOLI),
    Family("aes", _aes, TWO_BITS, FRESH_TOFFOLI),
    *skinny.FAMILIES,
)


def family_of(cipher: BlockCipher) -> Family:
    """The circuits and the gadgets of a reference cipher."""
    return next(family for family in _FAMILIES if family.name == cipher.family)
