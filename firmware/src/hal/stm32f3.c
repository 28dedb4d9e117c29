/*
 * The STM32F303 of the CWLITEARM and the CW308_STM32F3. The scope supplies a 7.3728 MHz clock. The
 * core runs straight from it, with no PLL and no wait states. USART1 is on PA9 and PA10, and the
 * trigger is PA12.
 */
#include "hal.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define RCC_CR REGISTER(0x40021000)
#define RCC_CFGR REGISTER(0x40021004)
#define RCC_AHBENR REGISTER(0x40021014)
#define RCC_APB2ENR REGISTER(0x40021018)
#define GPIOA_MODER REGISTER(0x48000000)
#define GPIOA_OSPEEDR REGISTER(0x48000008)
#define GPIOA_PUPDR REGISTER(0x4800000c)
#define GPIOA_BSRR REGISTER(0x48000018)
#define GPIOA_AFRH REGISTER(0x48000024)
#define USART1_CR1 REGISTER(0x40013800)
#define USART1_CR3 REGISTER(0x40013808)
#define USART1_BRR REGISTER(0x4001380c)
#define USART1_ISR REGISTER(0x4001381c)
#define USART1_RDR REGISTER(0x40013824)
#define USART1_TDR REGISTER(0x40013828)

enum { HSEON = 1 << 16, HSERDY = 1 << 17, HSEBYP = 1 << 18 };
enum { SW_MASK = 3, SW_HSE = 1, SWS_MASK = 3 << 2, SWS_HSE = 1 << 2 };
enum { GPIOA_ENABLE = 1 << 17, USART1_ENABLE = 1 << 14 };
enum { UE = 1 << 0, RE = 1 << 2, TE = 1 << 3, OVRDIS = 1 << 12, RXNE = 1 << 5, TXE = 1 << 7 };
enum { MODE_OUTPUT = 1, MODE_ALTERNATE = 2, SPEED_HIGH = 3, PULL_UP = 1, AF_USART1 = 7 };
enum { TX_PIN = 9, RX_PIN = 10, TRIGGER_PIN = 12 };

#define CLOCK_HZ 7372800
#define BAUD 230400
/* Tens of milliseconds. A clock that never comes must not hang the board. */
#define POLL_LIMIT 50000

static int wait_for(volatile uint32_t *reg, uint32_t mask, uint32_t value)
{
    for (uint32_t i = 0; i < POLL_LIMIT; i++)
        if ((*reg & mask) == value)
            return 1;
    return 0;
}

/* Read, modify and write, because PA13 and PA14 carry the debug port. */
static void set_field(volatile uint32_t *reg, unsigned index, unsigned width, uint32_t value)
{
    *reg = (*reg & ~(((1u << width) - 1) << index * width)) | value << index * width;
}

void hal_init(void)
{
    RCC_CR |= HSEBYP; /* writable only while HSEON is clear */
    RCC_CR |= HSEON;
    if (wait_for(&RCC_CR, HSERDY, HSERDY)) {
        RCC_CFGR = (RCC_CFGR & ~(uint32_t)SW_MASK) | SW_HSE;
        wait_for(&RCC_CFGR, SWS_MASK, SWS_HSE);
    }

    RCC_AHBENR |= GPIOA_ENABLE;
    RCC_APB2ENR |= USART1_ENABLE;
    (void)RCC_APB2ENR; /* lets the clocks start before the first access */

    for (unsigned pin = TX_PIN; pin <= RX_PIN; pin++) {
        set_field(&GPIOA_AFRH, pin - 8, 4, AF_USART1);
        set_field(&GPIOA_PUPDR, pin, 2, PULL_UP);
        set_field(&GPIOA_OSPEEDR, pin, 2, SPEED_HIGH);
        set_field(&GPIOA_MODER, pin, 2, MODE_ALTERNATE);
    }
    hal_trigger_low();
    set_field(&GPIOA_OSPEEDR, TRIGGER_PIN, 2, SPEED_HIGH);
    set_field(&GPIOA_MODER, TRIGGER_PIN, 2, MODE_OUTPUT);

    USART1_BRR = CLOCK_HZ / BAUD;
    USART1_CR3 = OVRDIS; /* an overrun would otherwise stall reception */
    USART1_CR1 = UE | RE | TE;
}

uint8_t hal_read(void)
{
    while (!(USART1_ISR & RXNE))
        continue;
    return (uint8_t)USART1_RDR;
}

void hal_write(uint8_t byte)
{
    if (wait_for(&USART1_ISR, TXE, TXE))
        USART1_TDR = byte;
}

void hal_trigger_high(void)
{
    GPIOA_BSRR = 1u << TRIGGER_PIN;
}

void hal_trigger_low(void)
{
    GPIOA_BSRR = 1u << (TRIGGER_PIN + 16);
}
