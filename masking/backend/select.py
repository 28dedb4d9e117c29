"""Instruction selection: the part that all processors share.

Rotations and XORs with constants are not computed at once: they ride along in a `Value` until an
instruction absorbs them or needs them done.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..circuit import ONES, Gate, Place, Region, ror, swap_bytes
from .interface import Selection, Value, VirtualInstruction


class Selector(ABC):
    """Turns the gates of one stage into instructions on temporaries."""

    def __init__(self) -> None:
        self._out = Selection()
        #: The share, the position and the note that the current gate's instructions get.
        self._context = VirtualInstruction("")
        #: Whether several gates read the current one.
        self._is_used_again = False
        self._constants: dict[int, int] = {}
        self._settled: dict[Value, int] = {}
        #: For the result of each swap of bytes, its operand.
        self._swapped: dict[int, int] = {}

    def select(self, gates: Sequence[Gate], exits: Sequence[int]) -> Selection:
        values: list[Value] = []
        uses = Counter(source for gate in gates if gate.op != "cut" for source in gate.inputs)
        for at, gate in enumerate(gates):
            self._is_used_again = uses[at] > 1
            self._context = VirtualInstruction(
                "", share=gate.share, cuts=len(self._out.cuts), rounds=self._out.rounds, note=_note_for(gate)
            )
            value = self._gate(gate, *(values[source] for source in gate.inputs))
            # A constant that spread to several words would have to be added to each of them.
            values.append(self._with_constant_added(value) if self._is_used_again else value)
        self._context = replace(self._context, share=None, note="for the next stage")
        self._out.exits += [self._settle(values[gate]) for gate in exits]
        return self._out

    def _emit(self, op: str, first: int | None = None, second: int | None = None, **fields: Any) -> int:
        """Append an instruction, and return its new temporary."""
        result = self._out.new_temp()
        fields = {
            **vars(self._context),
            **fields,
            "op": op,
            "result": result,
            "first": first,
            "second": second,
        }
        self._out.code.append(VirtualInstruction(**fields))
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
                index = self._low_byte(inputs[0])
                return Value(self._emit("look-up", self._pointer(gate.detail), index))
            case "load" | "store":
                return self._transfer(gate, inputs)
            case "reveal":
                shares = [self._settle(share) for share in inputs]
                self._out.exits.append(self._emit("reveal", *shares) if len(shares) > 1 else shares[0])
            case "cut":
                self._out.cuts.append(list(inputs))
                if gate.detail.new_round:
                    self._out.rounds += 1
        return Value(None)

    def _transfer(self, gate: Gate, inputs: Sequence[Value]) -> Value:
        pointer = self._base(gate.detail)
        if gate.op == "load":
            return Value(self._emit("load", pointer, place=gate.detail))
        store = replace(
            self._context, op="store", first=pointer, moved=self._settle(inputs[0]), place=gate.detail
        )
        self._out.code.append(store)
        return Value(None)

    def _byte_aligned(self, value: Value) -> int:
        """A temporary that holds the value, except that its rotation by whole bytes still waits."""
        offset = ror(value.offset, -whole_bytes(value.rotation))
        return self._settle(Value(value.temp, value.rotation % 8, offset))

    def _swap_bytes(self, a: Value) -> Value:
        if a.temp is None:
            return Value(None, 0, swap_bytes(a.offset))
        source = self._byte_aligned(a._replace(offset=0))
        swapped = self._emit("swap-bytes", None, source)
        self._swapped[swapped] = source
        return Value(swapped, -whole_bytes(a.rotation) % 32, swap_bytes(a.offset))

    def _with_constant_added(self, value: Value) -> Value:
        """The same value, with nothing left waiting but a rotation and a complement."""
        if value.temp is None or value.offset in (0, ONES):
            return value
        complement = ONES if value.offset.bit_count() > 16 else 0
        constant = ror(value.offset ^ complement, -value.rotation)
        return Value(self._settle(Value(value.temp, 0, constant)), value.rotation, complement)

    def _xor(self, a: Value, b: Value) -> Value:
        # A constant or a rotated operand goes second, where an instruction can take it.
        if a.temp is None or (b.temp is not None and a.rotation and not b.rotation):
            a, b = b, a
        if b.temp is None:
            return a._replace(offset=a.offset ^ b.offset)
        return self._pair("xor", a, b, a.offset ^ b.offset)

    def _and(self, a: Value, b: Value) -> Value:
        if a.temp is None:
            return self._and_constant(b, a.offset)
        if b.temp is None:
            return self._and_constant(a, b.offset)
        a, b = self._with_constant_added(a), self._with_constant_added(b)
        # A complemented operand goes second.
        if (a.offset, bool(a.rotation)) > (b.offset, bool(b.rotation)):
            a, b = b, a
        if a.offset:  # ~a & ~b = ~(a | b)
            return self._pair("or", a, b, ONES)
        return self._pair("and-not" if b.offset else "and", a, b, 0)

    def _and_constant(self, a: Value, bits: int) -> Value:
        if a.temp is None or bits in (0, ONES):
            return Value(a.temp if bits else None, a.rotation, a.offset & bits)
        return self._keep_bits(a, bits)

    @abstractmethod
    def _base(self, place: Place) -> int:
        """A pointer from which one load or store reaches that word."""

    @abstractmethod
    def _settle(self, value: Value) -> int:
        """A temporary that holds exactly this value."""

    @abstractmethod
    def _low_byte(self, value: Value) -> int:
        """A temporary that holds the value's lowest byte."""

    @abstractmethod
    def _pair(self, op: str, a: Value, b: Value, offset: int) -> Value:
        """An operation on two temporaries. Their offsets have been accounted for in `offset`."""

    @abstractmethod
    def _keep_bits(self, a: Value, bits: int) -> Value:
        """An AND of a temporary and a constant that has both zeros and ones."""


def whole_bytes(rotation: int) -> int:
    """The part of a rotation, in bits, that moves whole bytes."""
    return rotation - rotation % 8


def _note_for(gate: Gate) -> str:
    if gate.share is None:
        return gate.note
    return f"{gate.note}, share {gate.share}" if gate.note else f"share {gate.share}"


def _complement(value: Value) -> Value:
    return value._replace(offset=value.offset ^ ONES)
