"""Which circuits each built-in cipher gets."""

from ...core.ciphers import Cipher, aes, gift
from ..gadgets import BDLCU, TOFFOLI, TRICHINA, TWO_BITS
from . import ascon, cofb, skinny
from .aes.barrel import BarrelAes
from .aes.barrel_rv32 import WideBarrelAes
from .aes.fixsliced import AesCircuits
from .base import BlockCircuit, CircuitOptions, Family, Program
from .gift import Gift64, Gift128


def _gift(cipher: gift.Gift, options: CircuitOptions) -> Program:
    circuits = Gift128(cipher, options) if cipher.block_bytes == 16 else Gift64(cipher, options)
    return circuits.program(options)


def _sbox_order(options: CircuitOptions) -> str:
    if not options.masked:
        return "plain"
    return "two-bits" if options.gadget is TWO_BITS else "shared"


def _aes_circuits(cipher: aes.Aes, options: CircuitOptions) -> BlockCircuit:
    table = options.settings.get("key-schedule") == "table"
    if options.variant == "barrel-shiftrows":
        if options.rotates:
            return BarrelAes(cipher, table=table)
        return WideBarrelAes(cipher, table=table, whole_rounds=not options.looped)
    representation = options.settings.get("representation", options.variant)
    # Masked AES fits 16 KB only with two MixColumns each way, not four.
    semi = representation == "semi-fixsliced" or (representation == "auto" and options.must_fit_16k)
    return AesCircuits(
        cipher,
        period=2 if semi else 4,
        order=_sbox_order(options),
        table=table,
        refreshes_key=options.gadget is TRICHINA,
    )


def _aes(cipher: aes.Aes, options: CircuitOptions) -> Program:
    return _aes_circuits(cipher, options).program(options)


_FAMILIES = (
    Family("gift", _gift, BDLCU, TOFFOLI),
    Family("aes", _aes, TWO_BITS, TRICHINA),
    skinny.FAMILY,
    cofb.FAMILY,
    ascon.FAMILY,
)


def family_of(cipher: Cipher) -> Family:
    """The code and the gadgets of a reference cipher."""
    return next(family for family in _FAMILIES if family.name == cipher.family)
