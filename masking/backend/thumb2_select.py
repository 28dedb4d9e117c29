"""Instruction selection for Thumb-2.

The second operand of a logic instruction can be rotated and complemented for free. So rotations and
XORs with constants are not computed: they ride along in a `Value` until an instruction absorbs them.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...core.errors import MasklabError
from ..circuit import ONES, Gate, Region, ror, swap_bytes
from .isa import Instruction, Selection, Value

MAX_OFFSET = 4095


def is_immediate(value: int) -> bool:
    """Whether a logic instruction can hold the constant: one shifted byte, or a byte repeated."""
    low, second = value & 0xFF, value >> 8 & 0xFF
    lowest = max((value & -value).bit_length() - 1, 0)
    return value >> lowest < 256 or value in (low * 0x01010101, low * 0x00010001, second * 0x01000100)


class Selector:
    def __init__(self) -> None:
        self._out = Selection()
        self._context = Instruction("")
        self._constants: dict[int, int] = {}
        self._settled: dict[Value, int] = {}
        self._swapped: dict[int, int] = {}

    def select(self, gates: Sequence[Gate], exits: Sequence[int]) -> Selection:
        values: list[Value] = []
        for gate in gates:
            note = gate.note + ("" if gate.share is None else f"{', ' * bool(gate.note)}share {gate.share}")
            self._context = Instruction(
                "", share=gate.share, cuts=len(self._out.cuts), rounds=self._out.rounds, note=note
            )
            values.append(self._gate(gate, *(values[source] for source in gate.inputs)))
        self._context = replace(self._context, share=None, note="for the next stage")
        self._out.exits += [self._settle(values[gate]) for gate in exits]
        return self._out

    def _emit(self, op: str, first: int | None = None, second: int | None = None, **fields: Any) -> int:
        result = self._out.new_temp()
        self._out.code.append(
            Instruction(
                **{
                    **vars(self._context),
                    **fields,
                    "op": op,
                    "result": result,
                    "first": first,
                    "second": second,
                }
            )
        )
        return result

    def _pointer(self, region: Region) -> int:
        if region not in self._out.pointers:
            self._out.pointers[region] = self._out.new_temp()
        return self._out.pointers[region]

    def _constant(self, value: int) -> int:
        if value not in self._constants:
            self._constants[value] = self._emit("constant", immediate=value, share=None, note="a constant")
        return self._constants[value]

    def _gate(self, gate: Gate, *inputs: Value) -> Value:
        match gate.op:
            case "constant":
                return Value(None, 0, gate.detail)
            case "entry" if not inputs:
                self._out.entries.append(self._out.new_temp())
                return Value(self._out.entries[-1])
            case "entry" | "refresh":
                return inputs[0]
            case "xor":
                return self._xor(*inputs)
            case "and":
                return self._and(*inputs)
            case "or":
                return _complement(self._and(*map(_complement, inputs)))
            case "ror":
                temp, rotation, offset = inputs[0]
                return Value(temp, (rotation + gate.detail) % 32, ror(offset, gate.detail))
            case "swap-bytes":
                return self._swap_bytes(inputs[0])
            case "look-up":
                index = self._emit("byte", self._byte_aligned(inputs[0]), immediate=inputs[0].rotation & ~7)
                return Value(self._emit("look-up", self._pointer(gate.detail), index))
            case "load" | "store":
                return self._transfer(gate, inputs)
            case "reveal":
                shares = [self._settle(share) for share in inputs]
                self._out.exits.append(self._emit("reveal", *shares) if shares[1:] else shares[0])
            case "cut":
                self._out.cuts.append(list(inputs))
                self._out.rounds += gate.detail.new_round
        return Value(None)

    def _transfer(self, gate: Gate, inputs: Sequence[Value]) -> Value:
        pointer = self._pointer(gate.detail.region)
        if 4 * gate.detail.word > MAX_OFFSET:
            raise MasklabError(f"one routine can reach {MAX_OFFSET + 1:,} bytes of {gate.detail.region.name}")
        if gate.op == "load":
            return Value(self._emit("load", pointer, place=gate.detail))
        store = replace(
            self._context, op="store", first=pointer, moved=self._settle(inputs[0]), place=gate.detail
        )
        self._out.code.append(store)
        return Value(None)

    def _settle(self, value: Value) -> int:
        """A temporary that holds exactly this value."""
        temp, rotation, offset = value
        if temp is None:
            return self._constant(offset)
        if value not in self._settled:
            if (rotation, offset) == (16, 0) and temp in self._swapped:
                temp = self._emit("swap-bytes", None, self._swapped[temp], immediate=16)
            elif offset == ONES:
                temp = self._emit("not", None, temp, rotation=rotation)
            elif offset and not is_immediate(offset):
                temp = self._emit("xor", self._constant(offset), temp, rotation=rotation)
            else:
                temp = self._emit("move", None, temp, rotation=rotation) if rotation else temp
                temp = self._emit("xor", temp, immediate=offset) if offset else temp
            self._settled[value] = temp
        return self._settled[value]

    def _byte_aligned(self, value: Value) -> int:
        return self._settle(Value(value.temp, value.rotation & 7, ror(value.offset, -(value.rotation & ~7))))

    def _swap_bytes(self, a: Value) -> Value:
        if a.temp is None:
            return Value(None, 0, swap_bytes(a.offset))
        source = self._byte_aligned(a._replace(offset=0))
        swapped = self._emit("swap-bytes", None, source)
        self._swapped[swapped] = source
        return Value(swapped, -(a.rotation & ~7) % 32, swap_bytes(a.offset))

    def _pair(self, op: str, a: Value, b: Value, offset: int) -> Value:
        """The result keeps the first operand's pending rotation."""
        return Value(
            self._emit(op, a.temp, b.temp, rotation=(b.rotation - a.rotation) % 32), a.rotation, offset
        )

    def _xor(self, a: Value, b: Value) -> Value:
        if a.temp is None or (b.temp is not None and a.rotation and not b.rotation):
            a, b = b, a
        if b.temp is None:
            return a._replace(offset=a.offset ^ b.offset)
        return self._pair("xor", a, b, a.offset ^ b.offset)

    def _and(self, a: Value, b: Value) -> Value:
        if a.temp is None or b.temp is None:
            return self._and_constant(*((b, a.offset) if a.temp is None else (a, b.offset)))
        a, b = (v if v.offset in (0, ONES) else Value(self._settle(v)) for v in (a, b))
        if (a.offset, bool(a.rotation)) > (b.offset, bool(b.rotation)):
            a, b = b, a
        if a.offset:
            return self._pair("or", a, b, ONES)
        return self._pair("and-not" if b.offset else "and", a, b, 0)

    def _and_constant(self, a: Value, bits: int) -> Value:
        if a.temp is None or bits in (0, ONES):
            return Value(a.temp if bits else None, a.rotation, a.offset & bits)
        held = ror(bits, -a.rotation)
        choices = (("and", held), ("and-not", held ^ ONES))
        for op, constant in choices:
            if is_immediate(constant):
                return Value(self._emit(op, a.temp, immediate=constant), a.rotation, a.offset & bits)
        # All rotations and complements of a mask come from one register, loaded with the smallest.
        constant, turn, op = min((ror(mask, -turn), turn, op) for op, mask in choices for turn in range(32))
        return Value(
            self._emit(op, a.temp, self._constant(constant), rotation=turn), a.rotation, a.offset & bits
        )


def _complement(value: Value) -> Value:
    return value._replace(offset=value.offset ^ ONES)
