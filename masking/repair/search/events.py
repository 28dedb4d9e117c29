"""From an instruction to the events that the search runs: which word goes to which latch, and what shows.

It gives the same signals as the verifier. What they reach comes from the model's effects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from ....core.arrays import Array
from ....core.isa.dataflow import FLAG_N, FLAG_Z, FLAGS, OTHER_STATUS, dataflow, flags_set_by, transferred
from ....core.isa.instruction import (
    JUMPS,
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
from ....core.isa.processor import Port, Processor
from ....core.leakage.effects import NARROW_READS, OVERWRITE, WIDE_READS, Effect, Signal
from ....core.leakage.wiring import taps_of
from ..isa.encoding import D, Encoding
from ..visits import WordName
from .tables import (
    CLEARED,
    FIRST_HIDDEN_LATCH,
    OLD_MEMORY,
    SLOT,
    STALE_REGISTER,
    STALE_VALUE,
    STORED_REGISTER,
    Action,
    Event,
    Source,
)

#: Where an event gets a word from.
Word: TypeAlias = tuple[Source, int]
_PUBLIC: Word = Source.VALUE, CLEARED
_OPERANDS = Signal.OPERAND_A, Signal.OPERAND_B
#: How much of a flag's word shows, if not all.
PARTS = {FLAG_N: Action.SIGN, FLAG_Z: Action.ZERO}
#: The name of what the clears at the end of a call are for.
WIPE = "wipe"


def own_words(op: DecodedInstruction) -> list[WordName]:
    """The words that an instruction makes, in the order in which they are numbered."""
    if op.kind not in TRANSFERS:
        return [("input", 0), ("result", 0), ("result", 1), *((flag, 0) for flag in "nzcvq")]
    names = ("received", "address", "bus", "old", "data")
    return [*((name, number) for number in range(len(transferred(op))) for name in names), ("received", -1)]


class Events(NamedTuple):
    """What an encoding does. `writes` has the number of the own word that each register or flag gets."""

    array: Array
    writes: dict[int, int]
    result: int


class Wiring:
    """The hidden latches of one model on one processor, under all its operand rules."""

    def __init__(self, effects: tuple[Effect, ...], processor: Processor) -> None:
        self.processor = processor
        self.names = list(dict.fromkeys([OVERWRITE.name, *(effect.name for effect in effects), WIPE]))
        self._taps = taps_of(tuple(effect for effect in effects if not effect.rotation))
        self._crossing = next((effect.name for effect in effects if effect.operands), None)
        self._latches: dict[tuple[frozenset[Signal], str], int] = {}
        self.latch_count = FIRST_HIDDEN_LATCH
        for rules in processor.rules:
            self.latch_count += 2 if self._crossing else 0  # for the operands before these
            for signal in _OPERANDS:
                self._add_latch(frozenset({signal}), rules)
        for effect in effects:
            if effect.holds and effect.holds.isdisjoint((*_OPERANDS, Signal.FLAGS)):
                self._add_latch(effect.holds, "")
        self._known: dict[tuple[object, ...], Events] = {}

    def _add_latch(self, signals: frozenset[Signal], rules: str) -> None:
        if (signals, rules) not in self._latches:
            self._latches[signals, rules] = self.latch_count
            self.latch_count += 1

    @property
    def hidden(self) -> list[int]:
        """The latches that keep a word from one instruction to another."""
        used = {effect.holds for taps in self._taps.values() for _, effect, _, _ in taps}
        return [latch for (signals, _), latch in self._latches.items() if signals in used or self._crossing]

    def wants(self, signal: Signal) -> bool:
        return bool(self._taps[signal])

    def give(self, signal: Signal, word: Word, replaced: int | None = None, rules: str = "") -> list[Event]:
        """The events of one signal. If it has a `replaced` register, flag or word, that takes it too."""
        shown: dict[int, list[str]] = {}
        held = [] if replaced is None else [replaced]
        for _, effect, shows, holds in self._taps[signal]:
            latch = self._latches.get((effect.holds, rules if holds else ""), replaced)
            if shows and latch is not None:
                shown.setdefault(latch, []).append(effect.name)
            if holds and latch is not None:
                held.append(latch)
        if rules and self._crossing:
            held.append(self._latches[frozenset({signal}), rules])
        events = []
        # The replaced one comes last, as the word may be read from it.
        for latch in sorted({*shown, *held}, key=lambda latch: (latch == replaced, latch)):
            part = PARTS.get(latch, 0)
            events += [
                Event(*word, Action.SHOWS | part, latch, self.names.index(name))
                for name in shown.get(latch, ())
            ]
            if latch in held and latch in shown:
                events[-1] = events[-1]._replace(action=events[-1].action | Action.HOLDS)
            elif latch in held:
                events.append(Event(*word, Action.HOLDS, latch))
        return events

    def drive(self, words: dict[str, tuple[Word | None, Word | None]]) -> Iterator[Event]:
        """Put words on the operand latches, under each set of rules. With None, a latch keeps its value."""
        firsts = [self._latches[frozenset({_OPERANDS[0]}), rules] for rules in words if any(words[rules])]
        for latch in (first + port for first in firsts for port in (0, 1)) if self._crossing else ():
            yield Event(Source.LATCH, latch, Action.HOLDS, latch - 2)
        for port, signal in enumerate(_OPERANDS):
            for rules, ports in words.items():
                if word := ports[port]:
                    yield from self.give(signal, word, rules=rules)
        for first in firsts if self._crossing else ():
            yield Event(
                *_PUBLIC, Action.SHOWS | Action.CROSSES, first - 2, self.names.index(self._crossing or "")
            )

    def events_of(
        self, encoding: Encoding, in_it_block: bool, has_slot: bool, is_copy: bool = False
    ) -> Events:
        ops = tuple(op if op.kind in MULTIPLE_TRANSFERS else replace(op, immediate=0) for op in encoding.ops)
        key = ops, encoding.clears, in_it_block, has_slot, is_copy
        if key not in self._known:
            writer = _Writer(self, in_it_block, has_slot, is_copy)
            self._known[key] = writer.write(encoding.ops, encoding.clears)
        return self._known[key]


class _Writer:
    def __init__(self, wiring: Wiring, in_it_block: bool, has_slot: bool, is_copy: bool) -> None:
        self._wiring, self._in_it_block, self._has_slot, self._is_copy = (
            wiring,
            in_it_block,
            has_slot,
            is_copy,
        )
        self._events: list[Event] = []
        self._writes: dict[int, int] = {}
        #: The numbers of the own words of the instruction at hand. A clear has none.
        self._own: dict[WordName, int] = {}
        self._is_clear = self._has_written = self._follows_clear = False

    def write(self, ops: Sequence[DecodedInstruction], clears: int) -> Events:
        first = 0
        for number, op in enumerate(ops):
            self._is_clear, self._follows_clear, self._has_written = (
                number < clears,
                0 < number <= clears < len(ops),
                False,
            )
            # A clear in front of a store has that store's address, and replaces its old word.
            is_counted = number >= clears or clears < len(ops)
            self._own = {name: first + at for at, name in enumerate(own_words(op))} if is_counted else {}
            first += 0 if self._is_clear else len(self._own)
            self._read_operands(op)
            if op.kind in TRANSFERS:
                self._transfer(op)
            else:
                self._compute(op)
            if not self._has_written and self._wiring.wants(NARROW_READS[0]):
                self._events += (Event(*_PUBLIC, Action.HOLDS, at) for at in (STALE_REGISTER, STALE_VALUE))
        array = np.array(self._events, np.int32).reshape(-1, len(Event._fields))
        return Events(array, self._writes, self._writes.get(D, self._own.get(("result", 0), 0)))

    def _give(self, signal: Signal, word: Word, replaced: int | None = None) -> None:
        self._events += self._wiring.give(signal, word, replaced)

    def _word(self, name: str, number: int = 0) -> Word:
        is_public = not self._own or (self._is_clear and name not in ("address", "old"))
        return _PUBLIC if is_public else (Source.OWN, self._own[name, number])

    @staticmethod
    def _register(number: int | None) -> Word:
        return _PUBLIC if number is None else (Source.LATCH, number)

    def _read_operands(self, op: DecodedInstruction) -> None:
        for signal, number in zip(WIDE_READS if op.is_wide else NARROW_READS, op.reads, strict=True):
            self._give(signal, _PUBLIC if number is None else (Source.PORT, number))
        numbers = {Port.PUBLIC: None, Port.RD: op.rd, Port.RN: op.rn, Port.RM: op.rm, Port.RA: op.ra}
        words = {port: self._register(number) for port, number in numbers.items()}
        forms = {rules: table[op.form] for rules, table in self._wiring.processor.rules.items()}
        self._events += self._wiring.drive(
            {rules: (words.get(form.a), words.get(form.b)) for rules, form in forms.items()}
        )

    def _result(self, register: int | None, name: str, number: int = 0) -> Word:
        """The word that a register gets. A clear leaves any but D as it found it."""
        if self._is_clear:
            return _PUBLIC if register in (D, None) else self._register(register)
        if register is not None:
            self._writes[register] = self._own[name, number]
        return (Source.RESULT, 0) if register == D else self._word(name, number)

    def _write(self, register: int | None, word: Word) -> None:
        if register is None:
            return
        self._has_written = True
        if self._wiring.wants(NARROW_READS[0]):
            self._events.append(Event(Source.NUMBER, register, Action.HOLDS, STALE_REGISTER))
            self._events.append(Event(Source.LATCH, register, Action.HOLDS, STALE_VALUE))
        if register == D:
            stored = self._wiring.give(Signal.STORED_REGISTER, word)
            self._events += (event._replace(action=event.action | Action.IF_STORED) for event in stored)
        self._give(Signal.WRITTEN, word, register)

    def _compute(self, op: DecodedInstruction) -> None:
        writes = dataflow(op, self._in_it_block).writes
        registers: list[int | None] = [number for number in writes if number not in (*FLAGS, OTHER_STATUS)]
        computes = op.kind not in (
            *JUMPS,
            Kind.NOTHING,
            Kind.IF_THEN,
            Kind.CLEAR_EXCLUSIVE,
            Kind.WRITE_STATUS,
        )
        if op.kind == Kind.BRANCH_TABLE:
            self._give(Signal.ADDRESS, _PUBLIC)
            self._give(Signal.LOADED, _PUBLIC)
        second = self._register(op.rm) if op.shift == Shift.NONE else self._word("input")
        if op.shift != Shift.NONE and op.kind in (Kind.DATA, Kind.SCALAR):
            self._give(Signal.SHIFTED, second)
        if op.kind == Kind.DATA:
            self._give(Signal.ALU_INPUT, second)
            copies = op.operation == Alu.MOV and op.shift == Shift.NONE
            if not copies or op.rm is not None:
                self._give(Signal.MOVED if copies else Signal.PROCESSED, self._register(op.rm))
        results = [self._result(at, "result", number) for number, at in enumerate(registers or [None])]
        results = [second] if self._is_copy else results
        for flag in flags_set_by(op, self._in_it_block):
            word = self._result(None, "nzcv"[flag - FLAG_N])
            is_of_result = flag in PARTS and computes
            if not self._is_clear:
                self._writes[flag] = self._own["result" if is_of_result else "nzcv"[flag - FLAG_N], 0]
            self._give(Signal.FLAGS, results[0] if is_of_result else word, flag)
        if OTHER_STATUS in writes:
            self._events.append(Event(*self._result(OTHER_STATUS, "q"), Action.HOLDS, OTHER_STATUS))
        for register, result in zip(registers or [None], results, strict=True):
            if computes:
                self._give(Signal.RESULT, result)
            self._write(register, result)

    def _pass_word(self, op: DecodedInstruction, register: Word, in_memory: Word) -> None:
        words = {Port.RD: register, Port.MEMORY: in_memory}
        ports = {rules: table[op.form].each_word for rules, table in self._wiring.processor.rules.items()}
        self._events += self._wiring.drive(
            {rules: (words.get(a), words.get(b)) for rules, (a, b) in ports.items()}
        )

    def _remember_stored(self, op: DecodedInstruction, register: int | None, word: Word) -> None:
        is_stacked = op.kind in MULTIPLE_TRANSFERS and op.rn == SP
        if is_stacked:
            self._give(Signal.STACKED, word)
        elif op.kind not in LOADS:
            self._give(Signal.STORED_REGISTER, word)
        if self._wiring.wants(Signal.STORED_REGISTER) and (is_stacked or op.kind not in LOADS):
            number = _PUBLIC if is_stacked or register is None else (Source.NUMBER, register)
            self._events.append(Event(*number, Action.HOLDS, STORED_REGISTER))

    def _transfer(self, op: DecodedInstruction) -> None:
        is_whole = (op.width or 4) == 4
        if Trait.WRITEBACK in op.traits:
            self._write(op.rn, self._result(op.rn, "received", -1))
        for number, register in enumerate(transferred(op)):
            self._give(Signal.ADDRESS, self._word("address", number))
            if op.kind in LOADS:
                received = self._result(register, "received", number)
                self._give(
                    Signal.LOADED,
                    received if is_whole and register is not None else self._word("bus", number),
                )
                self._pass_word(op, self._register(register), received)
                self._write(register, received)
                self._remember_stored(op, register, received)
                continue
            data, place = self._register(register), SLOT if self._has_slot else OLD_MEMORY
            if not (self._has_slot or self._follows_clear):
                self._events.append(Event(*self._word("old", number), Action.HOLDS, place))
            self._pass_word(op, data, (Source.LATCH, place))
            self._give(Signal.STORE_DATA, data if is_whole else self._word("data", number))
            self._remember_stored(op, register, data)
            self._give(Signal.STORED, data if is_whole else self._word("bus", number), place)
            if place == OLD_MEMORY:
                self._events.append(Event(*_PUBLIC, Action.HOLDS, place))
        if Trait.EXCLUSIVE in op.traits and op.kind not in LOADS:
            self._write(op.ra, self._result(op.ra, "received"))
