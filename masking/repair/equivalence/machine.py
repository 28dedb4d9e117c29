"""What an instruction does to registers, flags and memory that hold terms."""

import copy

from ....core.isa.dataflow import FLAG_C, FLAG_N, FLAG_Z, FLAGS, SUMS, dataflow, transferred
from ....core.isa.instruction import (
    LOADS,
    MULTIPLE_TRANSFERS,
    SP,
    TRANSFERS,
    Alu,
    DecodedInstruction,
    Kind,
    Shift,
    Trait,
)
from .memory import Memory
from .terms import Terms

#: These say nothing of what the result is.
_OF_FLAGS = Trait.SETS_FLAGS | Trait.SETS_FLAGS_OUTSIDE_IT | Trait.IMMEDIATE_CARRY | Trait.BRANCHES


class Machine:
    """One side of a comparison. What is not in `live` on entry may differ from the other side's."""

    def __init__(self, terms: Terms, side: str, live: int, has_private_frame: bool) -> None:
        self._terms, self._side, self._live, self._has_private_frame = terms, side, live, has_private_frame
        self.registers: dict[int, int] = {}
        self.memory, self.frame = Memory(terms, "memory"), Memory(terms, "frame")

    def copy(self) -> "Machine":
        other = copy.copy(self)
        other.registers, other.memory, other.frame = (
            self.registers.copy(),
            self.memory.copy(),
            self.frame.copy(),
        )
        return other

    def __getitem__(self, number: int | None) -> int:
        if number is None:
            return self._terms.zero
        if number not in self.registers:
            return self._terms.of("on entry", number, "" if (self._live >> number) & 1 else self._side)
        return self.registers[number]

    def run(self, op: DecodedInstruction, in_it_block: bool, symbol: str | None) -> None:
        """Any instruction but a jump. `symbol` stands for what the linker fills in."""
        immediate = self._terms.constant(op.immediate) if symbol is None else self._terms.of("symbol", symbol)
        if op.kind in TRANSFERS:
            self._transfer(op, immediate, symbol)
        elif op.kind == Kind.DATA:
            self._data(op, in_it_block, immediate)
        else:
            self._other(op, in_it_block, immediate)
        if SP in (op.rd, op.rn):
            for memory in (self.memory, self.frame):
                memory.forget_below(self[SP])

    def _second(self, op: DecodedInstruction, immediate: int) -> int:
        terms = self._terms
        if op.shift == Shift.NONE:
            return immediate if op.rm is None else self[op.rm]
        if (op.shift, op.amount) == (Shift.LSR, 32):
            return terms.zero
        carry = self[FLAG_C] if op.shift == Shift.RRX else None
        return terms.of("shifted", op.shift, op.amount, op.width, self[op.rm], self[op.ra], carry)

    def _data(self, op: DecodedInstruction, in_it_block: bool, immediate: int) -> None:
        terms, operation = self._terms, op.operation
        a = terms.zero if operation in (Alu.MOV, Alu.MVN) else self[op.rn]
        b = self._second(op, immediate)
        if operation == Alu.RSB:
            operation, a, b = Alu.SUB, b, a
        if operation in (Alu.AND, Alu.ORR, Alu.ADD, Alu.ADC):
            a, b = sorted((a, b))
        carry = self[FLAG_C] if operation in (Alu.ADC, Alu.SBC) else None
        result = general = terms.of("data", operation, op.traits & Trait.SIGNED, a, b, carry)
        if operation == Alu.MOV or (operation == Alu.ORR and a == terms.zero):
            result = b
        elif operation == Alu.EOR:
            result = terms.xor(a, b)
        elif operation == Alu.ADD:
            result = terms.add(a, b)
        elif operation == Alu.SUB and terms.split(b)[0] == terms.zero:
            result = terms.plus(a, -terms.split(b)[1])
        flow = dataflow(op, in_it_block)
        if op.operation not in SUMS:  # the carry is the shifter's
            old = self[FLAG_C] if FLAG_C in (*flow.reads, *flow.may_keep) else None
            general = terms.of("carry", op.shift, op.amount, self[op.rm], self[op.ra], immediate, old)
        for number in flow.writes:
            source = result if number in (FLAG_N, FLAG_Z) else general
            self.registers[number] = terms.of("flag", number, source) if number in FLAGS else result

    def _other(self, op: DecodedInstruction, in_it_block: bool, immediate: int) -> None:
        flow = dataflow(op, in_it_block)
        operands = [self[number] if number in flow.reads else None for number in (op.rn, op.rm, op.ra, op.rd)]
        if op.kind == Kind.MULTIPLY:
            operands[:2] = sorted((self[op.rn], self[op.rm]))
        if op.kind not in (Kind.MOVE_TOP, Kind.INSERT) and Trait.DUAL not in op.traits:
            operands.pop()
        status = [self[number] for number in flow.reads if number >= FLAG_N]
        shape = op.kind, op.operation, op.traits & ~_OF_FLAGS, op.shift, op.amount, op.width
        whole = self._terms.of("other", shape, immediate, *operands, *status)
        for index, number in enumerate(flow.writes):
            self.registers[number] = self._terms.of("part", number if number >= FLAG_N else index, whole)

    def _transfer(self, op: DecodedInstruction, immediate: int, symbol: str | None) -> None:
        terms, registers, width = self._terms, transferred(op), op.width or 4
        if op.rn is None and op.kind in LOADS and symbol is not None:
            self.registers |= {
                number: terms.of(
                    "symbol", symbol, *(() if (width, len(registers)) == (4, 1) else (width, op.traits, at))
                )
                for at, number in enumerate(registers)
                if number is not None
            }
            return
        if op.kind in MULTIPLE_TRANSFERS:
            immediate = terms.constant(4 * len(registers) * (-1 if Trait.NEGATE in op.traits else 1))
        elif op.rm is not None:
            immediate = terms.of("scaled", self[op.rm], op.amount)
        moved = terms.add(self[op.rn], immediate)
        first, words = self[op.rn] if Trait.POST_INDEX in op.traits else moved, [self[at] for at in registers]
        memory = self.frame if self._has_private_frame and op.rn == SP else self.memory
        if Trait.WRITEBACK in op.traits and op.rn is not None:
            self.registers[op.rn] = moved
        for index, (number, word) in enumerate(zip(registers, words, strict=True)):
            address = terms.plus(first, 4 * index)
            if op.kind not in LOADS:
                memory.store(address, width, word)
            elif number is not None:
                self.registers[number] = memory.load(address, width, Trait.SIGNED in op.traits)
        if Trait.EXCLUSIVE in op.traits and op.ra is not None:
            self.registers[op.ra] = terms.of("status", memory.whole)
