"""SysTick and the cycle counter, which every Cortex-M has. Unicorn counts no cycles, so time is rough."""

SYST_CSR, SYST_RVR, SYST_CVR, DWT_CYCCNT = 0xE000_E010, 0xE000_E014, 0xE000_E018, 0xE000_1004
_ENABLE, _INTERRUPT, _CORE_CLOCK, _COUNTED = 1, 2, 4, 1 << 16
#: The cycles that pass with each look at a running timer, so that a loop that waits for one ends.
_POLL_CYCLES = 251
#: SysTick counts 24 bits, at the core's clock or at an eighth of it.
_RELOAD_BITS = 0xFF_FFFF
_SLOW_CLOCK_DIVIDER = 8


class Timers:
    """The registers of SysTick and of the cycle counter."""

    REGISTERS = (SYST_CSR, SYST_RVR, SYST_CVR, DWT_CYCCNT)

    def __init__(self) -> None:
        self._control = self._reload = self._value = self._cycles = 0

    @property
    def interrupt_period(self) -> int:
        """The cycles between SysTick's interrupts, or 0 if there are none."""
        if not (self._control & _ENABLE and self._control & _INTERRUPT and self._reload):
            return 0
        cycles_per_count = 1 if self._control & _CORE_CLOCK else _SLOW_CLOCK_DIVIDER
        return (self._reload + 1) * cycles_per_count

    def advance(self, cycles: int) -> None:
        self._cycles = (self._cycles + cycles) & 0xFFFF_FFFF
        if self._control & _ENABLE and self._reload:
            left = (self._value or self._reload + 1) - cycles
            if left <= 0:
                self._control |= _COUNTED
            self._value = left % (self._reload + 1)

    def read(self, address: int) -> int:
        self.advance(_POLL_CYCLES)
        if address != SYST_CSR:
            return {SYST_RVR: self._reload, SYST_CVR: self._value, DWT_CYCCNT: self._cycles}[address]
        control = self._control
        self._control &= ~_COUNTED  # reading clears it
        return control

    def write(self, address: int, value: int) -> None:
        if address == SYST_CSR:
            self._control = (self._control & _COUNTED) | (value & (_ENABLE | _INTERRUPT | _CORE_CLOCK))
        elif address == SYST_RVR:
            self._reload = value & _RELOAD_BITS
        elif address == SYST_CVR:
            self._value = 0
            self._control &= ~_COUNTED
        else:
            self._cycles = value
