"""Each chip's peripherals by address, under the vendor's names, and which of their registers are modelled.

A register counts as modelled if the chip's class gives it its behaviour, or if it is a setting that a program
can only read back, such as a pin's pull-up or an interrupt's priority.
"""

from collections.abc import Mapping
from dataclasses import dataclass

#: On a Cortex-M3 or M4, each word here is one bit of a peripheral's register.
BIT_BAND = range(0x4200_0000, 0x4400_0000)
_FIRST_BANDED = 0x4000_0000
#: Unless it says otherwise, a peripheral has this many bytes of addresses, as on every STM32.
_USUAL_BYTES = 0x400


def banded_bit(address: int) -> tuple[int, int]:
    """The register and the bit that an address in `BIT_BAND` stands for."""
    word, bit = divmod((address - BIT_BAND.start) // 4, 32)
    return _FIRST_BANDED + 4 * word, bit


@dataclass(frozen=True)
class MemoryMap:
    """Where two named ranges overlap, the shorter one counts."""

    names: Mapping[range, str]
    modelled: tuple[range, ...]

    def name(self, address: int) -> str | None:
        """The peripheral that has this address, if any does."""
        if address in BIT_BAND:
            address = banded_bit(address)[0]
        holders = [addresses for addresses in self.names if address in addresses]
        return self.names[min(holders, key=len)] if holders else None

    def models(self, address: int) -> bool:
        return any(address in addresses for addresses in self.modelled)


def _at(start: int, size: int = _USUAL_BYTES) -> range:
    return range(start, start + size)


def _word(address: int) -> range:
    return _at(address, 4)


def _row(start: int, names: str, size: int = _USUAL_BYTES) -> dict[range, str]:
    """Peripherals that follow one another. A dash is a gap."""
    return {_at(start + index * size, size): name for index, name in enumerate(names.split()) if name != "-"}


_CORTEX_M = MemoryMap(
    {
        _at(0xE000_0000, 0x1000): "ITM (the trace output)",
        _at(0xE000_1000, 0x1000): "DWT (the watchpoints and counters)",
        _at(0xE000_2000, 0x1000): "FPB (the flash patches)",
        _at(0xE000_E000, 0x1000): "SCB (the system control block)",
        _at(0xE000_E010, 0x10): "SysTick",
        range(0xE000_E100, 0xE000_ED00): "NVIC (the interrupt controller)",
        _word(0xE000_EF00): "NVIC (the interrupt controller)",
        _at(0xE000_ED90, 0x60): "MPU (the memory protection unit)",
        **_row(0xE004_0000, "TPIU ETM", 0x1000),
    },
    (
        _word(0xE000_0E00),  # ITM_TER and ITM_TCR, which say that no debugger listens
        _word(0xE000_0E80),
        _at(0xE000_1000, 8),  # DWT_CTRL and DWT_CYCCNT
        _word(0xE000_1FB0),  # DWT_LAR
        _at(0xE000_E010, 12),  # SysTick
        range(0xE000_E100, 0xE000_E200),  # enabling and disabling interrupts, but not raising one
        range(0xE000_E280, 0xE000_E300),  # clearing them
        range(0xE000_E400, 0xE000_E4F0),  # their priorities
        range(0xE000_ED08, 0xE000_ED28),  # VTOR to SHCSR
        _word(0xE000_ED88),  # CPACR
        _word(0xE000_EDF0),  # DHCSR
        _word(0xE000_EDFC),  # DEMCR
        _word(0xE000_EF34),  # FPCCR
    ),
)

_STM32_NAMES = {
    **_CORTEX_M.names,
    **_row(0x4000_0000, "TIM2 TIM3 TIM4 TIM5 TIM6 TIM7 TIM12 TIM13 TIM14 - RTC WWDG IWDG I2S2ext SPI2 SPI3"),
    **_row(0x4000_4000, "I2S3ext USART2 USART3 UART4 UART5 I2C1 I2C2"),
    **_row(0x4000_7000, "PWR DAC"),
    _at(0x4002_3000): "CRC (the checksum unit)",
    _at(0xE004_2000): "DBGMCU",
}
_STM32_MODELLED = (
    *_CORTEX_M.modelled,
    _word(0x4000_7000),  # PWR_CR
    _at(0xE004_2000, 16),  # DBGMCU
)

#: The STM32F030 has some of the F303's peripherals, at the same addresses, and two of its own.
STM32F0_F3 = MemoryMap(
    {
        **_STM32_NAMES,
        **_row(0x4000_5C00, "USB USB CAN"),
        **_row(0x4001_0000, "SYSCFG EXTI"),
        range(0x4001_001C, 0x4001_0038): "COMP",
        range(0x4001_0038, 0x4001_0048): "OPAMP",
        **_row(0x4001_2400, "ADC1 - TIM1 SPI1 TIM8 USART1 - TIM15 TIM16 TIM17 - - - DBGMCU"),
        **_row(0x4002_0000, "DMA1 DMA2 - - RCC - - - FLASH"),
        _at(0x4002_4000): "TSC",
        **_row(0x4800_0000, "GPIOA GPIOB GPIOC GPIOD GPIOE GPIOF"),
        **_row(0x5000_0000, "ADC1 ADC2 - ADC12 ADC3 ADC4 - ADC34", 0x100),
    },
    (
        range(0x4800_0000, 0x4800_1800),  # GPIO
        _at(0x4001_3800),  # USART1
        _at(0x4002_1000),  # RCC
        _word(0x4002_2000),  # FLASH_ACR
        range(0x4001_0000, 0x4001_001C),  # SYSCFG
        _at(0x4001_5800, 16),  # the F030's DBGMCU
        *_STM32_MODELLED,
    ),
)

STM32F4 = MemoryMap(
    {
        **_STM32_NAMES,
        **_row(0x4000_5C00, "I2C3 - CAN1 CAN2"),
        **_row(
            0x4001_0000, "TIM1 TIM8 - - USART1 USART6 - - ADC - - SDIO SPI1 - SYSCFG EXTI TIM9 TIM10 TIM11"
        ),
        **_row(0x4002_0000, "GPIOA GPIOB GPIOC GPIOD GPIOE GPIOF GPIOG GPIOH GPIOI"),
        **_row(0x4002_3800, "RCC FLASH"),
        _at(0x4002_4000, 0x1000): "BKPSRAM (the backup RAM)",
        **_row(0x4002_6000, "DMA1 DMA2"),
        _at(0x4004_0000, 0x4_0000): "USB_OTG_HS",
        _at(0x5000_0000, 0x4_0000): "USB_OTG_FS",
        _at(0x5006_0000): "CRYP (the AES engine)",
        _at(0x5006_0400): "HASH (the hash engine)",
        _at(0x5006_0800): "RNG (the random generator)",
        _at(0xA000_0000, 0x1000): "FSMC",
    },
    (
        range(0x4002_0000, 0x4002_2400),  # GPIO
        _at(0x4001_1000),  # USART1
        _at(0x4002_3800),  # RCC
        _word(0x4002_3C00),  # FLASH_ACR
        _at(0x5006_0800, 12),  # RNG
        _at(0x4001_3800, 0x18),  # SYSCFG
        *_STM32_MODELLED,
    ),
)

SAM4S = MemoryMap(
    {
        **_CORTEX_M.names,
        **_row(
            0x4000_0000, "HSMCI SSC SPI - TC0 TC1 TWI0 TWI1 PWM USART0 USART1 - - UDP ADC DACC ACC", 0x4000
        ),
        _at(0x4004_4000, 0x4000): "CRCCU (the checksum unit)",
        _at(0x4007_C000): "CMCC",
        **_row(0x400E_0000, "SMC MATRIX PMC UART0 UART1 EFC0 EFC1 PIOA PIOB PIOC", 0x200),
        _at(0x400E_0700, 0x40): "PDC_UART0 (the UART's DMA)",
        _at(0x400E_0740, 8): "CHIPID",
        **_row(0x400E_1400, "RSTC SUPC SUPC RTT RTT WDT RTC RTC RTC GPBR GPBR", 0x10),
    },
    (
        *(_at(port, 0x104) for port in (0x400E_0E00, 0x400E_1000, 0x400E_1200)),  # PIO, without its capture
        _at(0x400E_0600, 0x24),  # UART0
        _word(0x400E_0720),  # UART0_PTCR, with which drivers turn its DMA off
        _at(0x400E_0400, 0x200),  # PMC
        _word(0x400E_0A00),  # EEFC_FMR
        _word(0x400E_0A08),  # EEFC_FSR
        _at(0x400E_1450, 12),  # WDT
        _word(0x400E_0314),  # CCFG_SYSIO
        *_CORTEX_M.modelled,
    ),
)

NEORV32 = MemoryMap(
    {
        _at(0xFFFF_FE00, 0x80): "CFS (the custom functions)",
        **_row(0xFFFF_FE80, "PWM SLINK", 0x40),
        _at(0xFFFF_FF40, 0x10): "XIP",
        _at(0xFFFF_FF60, 0x10): "GPTMR",
        _word(0xFFFF_FF7C): "BUSKEEPER",
        **_row(0xFFFF_FF80, "XIRQ MTIME", 0x10),
        **_row(0xFFFF_FFA0, "UART0 SPI TWI - GPIO GPIO UART1 NEOLED", 8),
        _word(0xFFFF_FFB8): "TRNG (the random generator)",
        _word(0xFFFF_FFBC): "WDT",
        _at(0xFFFF_FFE0, 0x20): "SYSINFO",
    },
    (
        _at(0xFFFF_FFA0, 8),  # UART0
        _at(0xFFFF_FFC8, 8),  # GPIO's outputs
        _word(0xFFFF_FFE0),  # the clock's frequency
    ),
)

IBEX = MemoryMap(
    {_at(0x2_0000): "SIM_CTRL", **_row(0x8000_0000, "GPIO UART0 TIMER PWM SPI0", 0x1000)},
    (
        _word(0x8000_0000),  # GPIO's outputs
        _at(0x8000_1000, 12),  # UART0
    ),
)

FE310 = MemoryMap(
    {
        _at(0x0200_0000, 0x1_0000): "CLINT (the timer)",
        _at(0x0C00_0000, 0x400_0000): "PLIC (the interrupt controller)",
        **_row(0x1000_0000, "AON PRCI", 0x8000),
        **_row(0x1001_0000, "OTP - GPIO UART0 QSPI0 PWM0 I2C0", 0x1000),
        **_row(0x1002_3000, "UART1 SPI1 PWM1", 0x1000),
        **_row(0x1003_4000, "SPI2 PWM2", 0x1000),
    },
    (
        _at(0x1000_8000, 16),  # PRCI
        range(0x1001_2004, 0x1001_2044),  # GPIO, without its inputs
        _at(0x1001_3000, 0x1C),  # UART0
        _word(0x1001_4000),  # the divider of the flash's clock
    ),
)
