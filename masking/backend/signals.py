"""The signals that each form of instruction gives, and the events that a model's effects make of them."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import or_

from ...core.isa.processor import Port
from ...core.leakage.effects import NARROW_READS, WIDE_READS, Effect, Signal
from ...core.leakage.wiring import taps_of
from .interface import BINARY, LOADS, STORES, Encoding, InstructionSet, VirtualInstruction
from .tables import (
    CARRY_LATCH,
    FIRST_OTHER_LATCH,
    MOST_RULES,
    NONE,
    RESULT_LATCH,
    SHIFTER_LATCH,
    Action,
    Cure,
    Event,
    Source,
    Trait,
)

_OPERAND_SIGNALS = frozenset({Signal.OPERAND_A, Signal.OPERAND_B})
#: The clear that gives each signal. The usual one gives all the others.
_CURES = {
    Signal.LOADED: Cure.LOAD_BUS,
    Signal.STORED: Cure.STORE_BUS,
    Signal.WRITTEN: Cure.WRITE_PORT,
    Signal.STORED_REGISTER: Cure.STORE_STATE,
    Signal.STORE_DATA: Cure.STORE_STATE,
    Signal.MOVED: Cure.MOVE_STATE,
    **dict.fromkeys(NARROW_READS, Cure.READ_PORTS),
}
_NAMED_LATCHES = {frozenset({Signal.RESULT}): RESULT_LATCH, frozenset({Signal.SHIFTED}): SHIFTER_LATCH}
_OPS_WITH_TRAIT = {
    Trait.LOADS: LOADS,
    Trait.STORES: STORES,
    Trait.SPILLS: {"spill"},
    Trait.IS_BINARY: BINARY,
    Trait.IS_AND_NOT: {"and-not"},
    Trait.ROTATES: {"rotate"},
    Trait.ADVANCES: {"advance"},
    Trait.RELOADS: {"reload"},
    Trait.IS_SLOW_LOAD: {"look-up"},
}


def _traits(op: str, is_rotated: bool, has_second: bool) -> int:
    traits = sum(trait for trait, ops in _OPS_WITH_TRAIT.items() if op in ops)
    if is_rotated:
        return traits | Trait.USES_SHIFTER
    if has_second and op in ("xor", "and", "or"):
        return traits | Trait.COMMUTES
    return traits


class Forms:
    """The table of forms for one instruction set under some effects. It grows as it meets instructions."""

    def __init__(self, isa: InstructionSet, effects: Sequence[Effect]) -> None:
        self._isa = isa
        self._is_hardened = bool(effects)
        # One word alone is sound, and the operand latches differ from rule to rule, so the ports have them.
        followed = tuple(each for each in effects if not each.rotation and not each.holds & _OPERAND_SIGNALS)
        self._taps = taps_of(followed)
        others = [effect for effect in followed if effect.holds and effect.holds not in _NAMED_LATCHES]
        self._latches = {effect: FIRST_OTHER_LATCH + number for number, effect in enumerate(others)}
        self.crosses_ports = any(effect.operands for effect in effects)
        self.has_store_state = bool(self._taps[Signal.STORED_REGISTER])
        self.rows: list[list[int]] = []
        self.events: list[Event] = []
        self._numbers: dict[object, int] = {}

    def number(self, instruction: VirtualInstruction) -> int:
        """The row of an instruction's form."""
        op, is_rotated, has_second = (
            instruction.op,
            bool(instruction.rotation),
            instruction.second is not None,
        )
        encodings = self._isa.encodings(instruction)
        key = op, is_rotated, has_second, encodings
        if key not in self._numbers:
            short, wide = encodings[0], encodings[-1]
            # Hardened code takes the wide encoding where that keeps every share out of the flags.
            has_short = short != wide and not (self._is_hardened and short.sets_flags)
            row = [_traits(op, is_rotated, has_second), has_short]
            row += [NONE if short.tied is None else short.tied, sum(1 << operand for operand in short.low)]
            self._numbers[key] = len(self.rows)
            self.rows.append(row + self._encoded(op, is_rotated, short) + self._encoded(op, is_rotated, wide))
        return self._numbers[key]

    def _encoded(self, op: str, is_rotated: bool, encoding: Encoding) -> list[int]:
        data, memory = (Source.NEW, Source.OLD) if op in STORES else (Source.OLD, Source.NEW)
        sources = {Port.KEEP: Source.KEEP, Port.RN: Source.FIRST, Port.RM: Source.SECOND}
        sources |= {Port.RD: data, Port.MEMORY: memory}
        ports = [sources.get(port, Source.PUBLIC) for pair in self._isa.ports[encoding.form] for port in pair]
        signals = [(Signal.OPERAND_B, int(on_b)) for on_b in sorted(set(ports[1::2])) if on_b > Source.PUBLIC]
        for signal, read in zip(
            WIDE_READS if encoding.size > 2 else NARROW_READS, encoding.reads, strict=True
        ):
            signals.append((signal, Source.PUBLIC if read is None else Source.READ + read))
        signals += self._signals(op, is_rotated, encoding.sets_flags)
        events = [
            *(event for given in signals for event in self._events(*given)),
            *self._carry(op, is_rotated),
        ]
        self.events += events
        unused = [Source.KEEP] * (2 * MOST_RULES - len(ports))
        return [encoding.size, len(self.events) - len(events), len(events), *ports, *unused]

    def _signals(self, op: str, is_rotated: bool, sets_flags: bool) -> Iterator[tuple[Signal, int]]:
        if op in STORES:
            yield from (
                (each, Source.NEW) for each in (Signal.STORED, Signal.STORE_DATA, Signal.STORED_REGISTER)
            )
            return
        yield Signal.WRITTEN, Source.NEW
        if op in LOADS:
            yield Signal.LOADED, Source.NEW
            return
        yield Signal.RESULT, Source.NEW
        operand = Source.SECOND
        if is_rotated:
            # Thumb-2 rotates an operand on its way to the ALU. Elsewhere the shifter gives the result.
            operand = Source.SHIFTED if self._isa.rotates and not self._isa.two_address else Source.NEW
            yield Signal.SHIFTED, operand
        if op not in ("swap-bytes", "constant"):
            yield Signal.MOVED if op == "move" else Signal.PROCESSED, Source.SECOND
        if op != "swap-bytes":
            yield Signal.ALU_INPUT, operand
        if sets_flags:
            yield Signal.FLAGS, Source.NEW

    def _events(self, signal: Signal, source: int) -> Iterator[Event]:
        for _, effect, shows, holds in self._taps[signal]:
            latch = _NAMED_LATCHES.get(effect.holds, self._latches.get(effect, NONE))
            actions = {
                Action.SHOWS: shows,
                Action.HOLDS: holds,
                Action.IF_WRITTEN: signal is Signal.WRITTEN,
                Action.SETS_ZERO_FLAG: signal is Signal.FLAGS,
            }
            cures = reduce(or_, (_CURES.get(each, Cure.DATA_PATH) for each in effect.holds or effect.shows))
            yield Event(source, latch, sum(action for action, applies in actions.items() if applies), cures)

    def _carry(self, op: str, is_rotated: bool) -> Iterator[Event]:
        """Only ARMv6-M's shifts put a share's bit in the carry. Its sums are public, or add nothing."""
        if self._isa.two_address and (is_rotated or op in ("advance", "clear")):
            source = Source.CARRY if is_rotated else Source.PUBLIC
            yield Event(source, CARRY_LATCH, Action.SHOWS | Action.HOLDS, Cure.DATA_PATH)
