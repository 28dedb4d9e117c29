"""SysTick and the cycle counter, which every Cortex-M has. Unicorn counts no cycles, so time is rough."""

SYST_CSR, SYST_RVR, SYST_CVR, DWT_CYCCNT = 0xE000_E010, 0xE000_E014, 0xE000_E018, 0xE000_1004
_ENABLE, _INTERRUPT, _CORE_CLOCK, _COUNTED = 1, 2, 4, 1 << 16
#: The cycles that pass with each look at a running timer, so that a loop that waits for one ends.
_POLL_CYCLES = 251


class Timers:
    REGISTERS = (SYST_CSR, SYST_RVR, SYST_CVR, DWT_CYCCNT)

    def __init__(self) -> None:
        self._control = self._reload = self._value = self._cycles = 0

    @property
    def interrupt_period(self) -> int:
        """The cycles between SysTick's interrupts, or 0 if there are none."""
        wanted = self._control & (_ENABLE | _INTERRUPT) == _ENABLE | _INTERRUPT and self._reload
        return (self._reload + 1) * (1 if self._control & _CORE_CLOCK else 8) if wanted else 0

    def advance(self, cycles: int) -> None:
        self._cycles = self._cycles + cycles & 0xFFFF_FFFF
        if self._control & _ENABLE and self._reload:
            left = (self._value or self._reload + 1) - cycles
            self._control |= _COUNTED * (left <= 0)
            self._value = left % (self._reload + 1)

    def read(self, address: int) -> int:
        self.advance(_POLL_CYCLES)
        if address != SYST_CSR:
            return {SYST_RVR: self._reload, SYST_CVR: self._value, DWT_CYCCNT: self._cycles}[address]
        control, self._control = self._control, self._control & ~_COUNTED
        return control

    def write(self, address: int, value: int) -> None:
        if address == SYST_CSR:
            self._control = self._control & _COUNTED | value & 7
        elif address == SYST_RVR:
            self._reload = value & 0xFF_FFFF
        elif address == SYST_CVR:
            self._value, self._control = 0, self._control & ~_COUNTED
        else:
            self._cycles = value
