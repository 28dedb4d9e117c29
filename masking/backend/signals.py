"""The signals that a placed instruction gives, and so whether it would leak."""

from collections.abc import Callable

from ...core.isa.processor import Port
from ...core.leakage.effects import NARROW_READS, WIDE_READS, Effect, Signal
from .hazards import PUBLIC, Hazards
from .interface import LOADS, STORES, InstructionSet, Placed
from .latches import ANY_REGISTER, Given, Latches, Prediction, Transitions

_STORE_STATE = frozenset({Signal.STORED_REGISTER})
_OPERANDS, _FLAGS = frozenset({Signal.OPERAND_A, Signal.OPERAND_B}), frozenset({Signal.FLAGS})


class Predictor:
    """Follows the instructions of one stage under some effects."""

    def __init__(self, isa: InstructionSet, hazards: Hazards, effects: tuple[Effect, ...]) -> None:
        self._isa = isa
        self._hazards = hazards
        self._transitions = transitions = Transitions(hazards, effects)
        self._places = {signal: at for at, effect in enumerate(effects) for signal in effect.holds}
        self._shows_data_register = self._forms_that_drive(Port.RD)
        self._shows_memory_word = self._forms_that_drive(Port.MEMORY)
        self._has_read_ports = transitions.wants(NARROW_READS[0])
        self._has_flags = transitions.wants(Signal.FLAGS)
        self._has_store_state = transitions.wants(Signal.STORED_REGISTER)
        #: Whether anything but the latch B itself is compared with that operand.
        self._has_states = transitions.wants(Signal.OPERAND_B)

    def _forms_that_drive(self, port: Port) -> set[str]:
        return {form for form, ports in self._isa.ports.items() if any(port in pair for pair in ports)}

    def initial(self, known: bool) -> Latches:
        return self._transitions.initial(len(self._isa.processor.rules), known)

    def latched(self, latches: Latches, signal: Signal) -> int:
        """The last value of a signal that has a latch."""
        return latches.held[self._places[signal]]

    def predict(
        self, latches: Latches, placed: Placed, held: Callable[[int | None], int], old: int, new: int
    ) -> Prediction:
        """`held` gives the value at a location. The destination goes from `old` to `new`."""
        isa, op = self._isa, placed.instruction.op
        form, size = isa.encoding(placed)
        first, second = held(placed.first), held(placed.second)
        data_register, memory_word = (new, old) if op in STORES else (old, new)
        operands, is_safe, on_b = self._transitions.drive(
            latches.operands,
            form,
            isa.ports[form],
            first=first,
            second=second,
            # A value that no latch shows is left out, so that more questions share their answer.
            data_register=data_register if form in self._shows_data_register else PUBLIC,
            memory_word=memory_word if form in self._shows_memory_word else PUBLIC,
        )
        signals: list[Given] = []
        if self._has_states:
            signals += ((Signal.OPERAND_B, value, PUBLIC) for value in on_b)
        if self._has_read_ports:
            signals += self._reads(latches, placed, held, size)

        carry, last_stored, stale = latches.carry, latches.last_stored, (placed.result, old)
        if op in STORES:
            signals += (Signal.STORED, new, old), (Signal.STORE_DATA, new, PUBLIC)
            signals.append((Signal.STORED_REGISTER, new, PUBLIC))
            last_stored, stale = placed.moved, (None, PUBLIC)
        else:
            if op in LOADS:
                signals.append((Signal.LOADED, new, PUBLIC))
            else:
                signals += self._through_the_alu(placed, second, new, size)
                carry = self._carry_after(placed, second, carry)
            if placed.result is not None:
                signals.append((Signal.WRITTEN, new, old))

        now_held, leaks = self._transitions.emit(latches.held, signals)
        if not is_safe:
            leaks |= _OPERANDS
        if self._has_flags and self._shows_zeros(self.latched(latches, Signal.FLAGS), now_held):
            leaks |= _FLAGS
        if carry != latches.carry and not self._transitions.may_meet(latches.carry, carry):
            leaks |= _FLAGS
        # The stored register is never given another share, so it does not matter when its state would follow.
        if (
            self._has_store_state
            and op not in STORES
            and new != PUBLIC
            and last_stored in (placed.result, ANY_REGISTER)
        ):
            leaks |= _STORE_STATE
        return Prediction(Latches(operands, now_held, carry, stale, last_stored), leaks)

    def _shows_zeros(self, old: int, now_held: tuple[int, ...]) -> bool:
        """Whether the Z flag leaks. The latch of the flags has been checked bit by bit, which covers N."""
        new = now_held[self._places[Signal.FLAGS]]
        return PUBLIC not in (old, new) and old != new and not self._hazards.hide_from_zero_flag(old, new)

    def _reads(
        self, latches: Latches, placed: Placed, held: Callable[[int | None], int], size: int
    ) -> list[Given]:
        stale_register, stale_value = latches.stale
        reads = []
        for signal, at in zip(
            WIDE_READS if size == 4 else NARROW_READS, self._isa.reads(placed, size), strict=True
        ):
            is_stale = at is not None and stale_register in (at, ANY_REGISTER)
            reads.append((signal, stale_value if is_stale else held(at), PUBLIC))
        return reads

    def _through_the_alu(self, placed: Placed, second: int, result: int, size: int) -> list[Given]:
        isa, instruction = self._isa, placed.instruction
        signals = [(Signal.RESULT, result, PUBLIC)]
        operand = second
        if instruction.rotation:
            # Thumb-2 rotates an operand on its way to the ALU. Elsewhere the shifter gives the result.
            rotates_operand = isa.rotates and not isa.two_address
            operand = self._hazards.shifted(second, instruction.rotation) if rotates_operand else result
            signals.append((Signal.SHIFTED, operand, PUBLIC))
        if self._has_states and instruction.op not in ("swap-bytes", "constant"):
            signals.append((Signal.MOVED if instruction.op == "move" else Signal.PROCESSED, second, PUBLIC))
        if instruction.op != "swap-bytes":
            signals.append((Signal.ALU_INPUT, operand, PUBLIC))
        if isa.sets_flags(placed, size):
            signals.append((Signal.FLAGS, result, PUBLIC))
        return signals

    def _carry_after(self, placed: Placed, second: int, carry: int) -> int:
        """Only ARMv6-M's shifts put a share's bit in the carry. Its sums are public, or add nothing."""
        instruction = placed.instruction
        if not self._isa.two_address:
            return PUBLIC
        if instruction.rotation:
            goes_left = instruction.op == "shift" and not instruction.shifts_right
            return self._hazards.shifted(second, (instruction.rotation + goes_left) % 32)
        return PUBLIC if instruction.op in ("advance", "clear") else carry
