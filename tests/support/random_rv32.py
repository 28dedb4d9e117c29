"""Random RV32IMC instructions."""

import struct

from masklab.core.isa import rv32_decode
from masklab.core.isa.instruction import Kind

CODE, DATA, LANES, SIZE = 0x2000_0000, 0x8000_0000, 64, 8192


def random_instruction(dice):
    """Any bits that the decoder accepts, so that no assembler limits what is tried."""
    while True:
        word = dice.getrandbits(32)
        if dice.random() < 0.5:
            opcode = dice.choice([0x03, 0x13, 0x13, 0x17, 0x23, 0x33, 0x33, 0x33, 0x37, 0x63, 0x67, 0x6F])
            word = word & ~0x7F | opcode
            word = word & 0x01FF_FFFF | dice.choice([0, 1, 32]) << 25 if dice.random() < 0.7 else word
        op, size = rv32_decode.decode(struct.pack("<I", word), CODE + SIZE // 2)
        if op and op.kind != Kind.NOTHING:
            return struct.pack("<I", word)[:size], op
