"""Which registers the Cortex-M3's decoder reads, on each of the register file's three ports.

For 16-bit code this is what Gao, Oswald and Page measured on an LPC1313, as their uELMO has it. The decoder
reads a field of the encoding even if that names only a destination. For 32-bit code it is our inference.
"""

from ..instruction import SP, STORES, DecodedInstruction, Encodings, Kind, Reads

#: The first pattern that matches decides. The letters a, b and c are the fields that ports 1 to 3 read.
_NARROW = Encodings[Reads]()
_NARROW("000110 . bbb ccc aaa")(lambda a, b, c: (a, b, c))  # add or subtract two registers
_NARROW("000 ....... bbb aaa")(lambda a, b: (a, b, None))  # shift by, add or subtract an immediate
_NARROW("00100 ccc ........")(lambda c: (None, None, c))  # move an immediate
_NARROW("001 .. aaa ........")(lambda a: (a, None, None))
_NARROW("010000 .... bbb aaa")(lambda a, b: (a, b, None))
_NARROW("01000111 . aaaa ...")(lambda a: (a, None, None))  # branch to a register
_NARROW("010001 .. a bbbb aaa")(lambda a, b: (a, b, None))
_NARROW("01001 aaa ........")(lambda a: (a, None, None))  # load a literal
_NARROW("0101 ... ccc bbb aaa")(lambda a, b, c: (a, b, c))
_NARROW("011 ....... bbb aaa")(lambda a, b: (a, b, None))
_NARROW("1000 ...... bbb aaa")(lambda a, b: (a, b, None))
_NARROW("10010 ccc ........")(lambda c: (None, None, c))  # store on the stack
_NARROW("10011 aaa ........")(lambda a: (a, None, None))
_NARROW("1010 . aaa ........")(lambda a: (a, None, None))
_NARROW("10110000 ........")(lambda: (SP, None, None))
_NARROW("1011 . 0 . 1 ..... aaa")(lambda a: (a, None, None))  # branch on zero, by analogy
_NARROW("1011 . 010 .. bbb aaa")(lambda a, b: (a, b, None))  # extend or reverse
_NARROW("1100 . aaa ........")(lambda a: (a, None, None))


def narrow_reads(code: int) -> Reads:
    """The registers that a 16-bit encoding reads."""
    return _NARROW.decode(code, pc=0) or (None, None, None)


def wide_reads(op: DecodedInstruction) -> Reads:
    """The registers that a 32-bit instruction reads: only its real operands."""
    stores_one = op.kind in STORES and op.kind != Kind.STORE_MULTIPLE
    third = op.rd if stores_one else op.ra if op.kind in (Kind.DATA, Kind.MULTIPLY) else None
    return op.rn, op.rm, third
