"""Following secrets along an emulated path, for each byte of the registers and of RAM.

A byte's label has a bit for each buffer that can change it. A register's labels are one number, with
its lowest byte's label lowest. The rules never look at the data, so they hold for every input on that path.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from ....capture.emulator.aarch64_cpu import ExecutedPath
from ...request import SOURCES
from .dataflow import LR, NOWHERE, Flow, FlowKind

#: The label of what came through MASKLAB_PUBLIC: it varies with the input, and is no secret.
PUBLIC = 1 << len(SOURCES)
SECRET = PUBLIC - 1
#: By size: the number with a 1 in each byte. A label times this is that label on every byte.
_ONES = [int.from_bytes(b"\1" * size, "little") for size in range(65)]


class TaintedDecision(NamedTuple):
    """Something that the input can decide. `kind` is a finding's."""

    kind: str
    label: int
    #: The addresses of the calls that led here, innermost first.
    callers: tuple[int, ...]


def _joined(labels: int) -> int:
    """One label for all the bytes."""
    shift = 8
    while labels >> shift:
        labels |= labels >> shift
        shift *= 2
    return labels & 255


class Tracker:
    """The labels of the registers and of RAM, and the decisions that labelled values have made.

    `declassifying` holds the addresses of the instructions whose results are no secret.
    """

    def __init__(self, ram: range, flow_at: Callable[[int], Flow], declassifying: Collection[int]) -> None:
        self._ram, self._flow_at, self._declassifying = ram, flow_at, frozenset(declassifying)
        self.memory = bytearray(len(ram))
        self.registers = [0] * (NOWHERE + 1)
        #: By the instruction's index, counted over all the paths that were followed.
        self.decisions: dict[int, TaintedDecision] = {}
        #: The addresses of instructions that it has no rule for.
        self.unknown: set[int] = set()
        self._done = 0

    def label(self, addresses: range, label: int) -> None:
        start = addresses.start - self._ram.start
        self.memory[start : start + len(addresses)] = bytes([label]) * len(addresses)

    def follow(self, path: ExecutedPath) -> None:
        """One routine. It ends with clear registers, as the next one starts."""
        indices, firsts = np.unique(path.accesses[:, 0], return_index=True)
        sizes = np.add.reduceat(path.accesses[:, 2], firsts)
        spans = zip((path.accesses[firsts, 1] - self._ram.start).tolist(), sizes.tolist(), strict=True)
        transfers = dict(zip((indices + self._done).tolist(), spans, strict=True))
        registers, flow_at = self.registers, self._flow_at
        callers: tuple[int, ...] = ()
        for index, address in enumerate(path.addresses.tolist(), self._done):
            flow = flow_at(address)
            labels = 0
            for number, size in flow.sources:
                labels |= registers[number] & (255 * _ONES[size])
            kind = flow.kind
            label = _joined(labels) if labels else 0
            if kind is FlowKind.MIX or kind is FlowKind.DIVIDE:
                for number, size in flow.targets:
                    registers[number] = label * _ONES[size]
                if label and kind is FlowKind.DIVIDE:
                    self.decisions[index] = TaintedDecision("variable-time", label, callers)
            elif kind is FlowKind.COPY:
                registers[flow.targets[0].number] = labels
            elif kind is FlowKind.LOAD or kind is FlowKind.STORE:
                if label:
                    self.decisions[index] = TaintedDecision("address", label, callers)
                self._transfer(flow, label, *transfers[index])
            elif kind is FlowKind.UNKNOWN:
                self.unknown.add(address)
            elif kind is not FlowKind.IDLE:
                if label:
                    self.decisions[index] = TaintedDecision("branch", label, callers)
                if kind is FlowKind.CALL:
                    registers[LR] = 0
                    callers = (address, *callers)
                elif kind is FlowKind.RETURN:
                    callers = callers[1:]
            if address in self._declassifying:
                for number, size in flow.targets:
                    registers[number] = PUBLIC * _ONES[size] if registers[number] else 0
        self._done += len(path.addresses)
        self.registers = [0] * len(registers)

    def _transfer(self, flow: Flow, address_label: int, at: int, count: int) -> None:
        """Move the labels of a load or a store of `count` bytes.

        `at` is an offset into RAM. It is negative for a constant among the code.
        """
        registers, memory = self.registers, self.memory
        step = _joined(registers[flow.step.number]) * _ONES[8] if flow.step else 0
        if flow.kind is FlowKind.STORE:
            labels = 0
            for number, size in reversed(flow.targets):
                labels = (labels << (8 * size)) | (registers[number] & (255 * _ONES[size]))
            labels = labels if flow.in_order else _joined(labels) * _ONES[count]
            memory[at : at + count] = (labels | (address_label * _ONES[count])).to_bytes(count, "little")
        else:
            labels = int.from_bytes(memory[at : at + count], "little") if at >= 0 else 0
            mixed = address_label | (0 if flow.in_order else _joined(labels))
            for number, size in flow.targets:
                kept = registers[number] if flow.partial else 0
                registers[number] = kept | (labels & (255 * _ONES[size])) | (mixed * _ONES[size])
                labels >>= 8 * size
        if step:
            registers[flow.sources[0].number] |= step
