/*
 * The HAL of every STM32 target. The core runs straight from the scope's clock, with no PLL and no
 * wait states, and USART1 is on PA9 and PA10. Each chip's file gives its registers and pins, and
 * then includes this.
 */
#include "registers.h"

#define GPIOA_MODER REGISTER(GPIOA + 0x00)
#define GPIOA_OSPEEDR REGISTER(GPIOA + 0x08)
#define GPIOA_PUPDR REGISTER(GPIOA + 0x0c)
#define GPIOA_BSRR REGISTER(GPIOA + 0x18)
#define GPIOA_AFRH REGISTER(GPIOA + 0x24)

/* RCC_CR. HSE is the external clock, which with HSEBYP is a signal and not a crystal. */
enum { HSEON = 1 << 16, HSERDY = 1 << 17, HSEBYP = 1 << 18 };
/* RCC_CFGR. SW chooses the system clock, and SWS shows the one in use. */
enum { SW_MASK = 3, SW_HSE = 1, SWS_MASK = 3 << 2, SWS_HSE = 1 << 2 };
/* USART1_CR1 enables receiving and sending. Its status shows a byte received, and room to send. */
enum { RE = 1 << 2, TE = 1 << 3, RXNE = 1 << 5, TXE = 1 << 7 };
/* Values of a pin's fields in GPIOA_MODER, GPIOA_OSPEEDR and GPIOA_PUPDR. */
enum { MODE_OUTPUT = 1, MODE_ALTERNATE = 2, SPEED_HIGH = 3, PULL_UP = 1 };
enum { TX_PIN = 9, RX_PIN = 10 };

/*
 * Sets field `index` of a register whose fields have `width` bits. It keeps the others, because
 * PA13 and PA14 carry the debug port.
 */
static void set_field(volatile uint32_t *reg, unsigned index, unsigned width, uint32_t value)
{
    *reg = (*reg & ~(((1u << width) - 1) << index * width)) | value << index * width;
}

/* Returns 0 if the scope's clock does not come. The core then stays on its internal oscillator. */
static int use_scope_clock(void)
{
    RCC_CR |= HSEBYP; /* writable only while HSEON is clear */
    RCC_CR |= HSEON;
    if (!wait_for(&RCC_CR, HSERDY, HSERDY))
        return 0;
    RCC_CFGR = (RCC_CFGR & ~(uint32_t)SW_MASK) | SW_HSE;
    return wait_for(&RCC_CFGR, SWS_MASK, SWS_HSE);
}

/* The low half of GPIOA_BSRR raises pins, and the high half lowers them. */
static inline void set_trigger(int high)
{
    GPIOA_BSRR = 1u << (high ? TRIGGER_PIN : TRIGGER_PIN + 16);
}

static unsigned stm32_init(void)
{
    int switched = use_scope_clock();

    RCC_AHBENR |= GPIOA_ENABLE;
    RCC_APB2ENR |= USART1_ENABLE;
    (void)RCC_APB2ENR; /* lets the clocks start before the first access */

    for (unsigned pin = TX_PIN; pin <= RX_PIN; pin++) {
        set_field(&GPIOA_AFRH, pin - 8, 4, AF_USART1); /* AFRH starts at pin 8 */
        set_field(&GPIOA_PUPDR, pin, 2, PULL_UP);
        set_field(&GPIOA_OSPEEDR, pin, 2, SPEED_HIGH);
        set_field(&GPIOA_MODER, pin, 2, MODE_ALTERNATE);
    }
    set_trigger(0);
    set_field(&GPIOA_OSPEEDR, TRIGGER_PIN, 2, SPEED_HIGH);
    set_field(&GPIOA_MODER, TRIGGER_PIN, 2, MODE_OUTPUT);

    /* The line works on the internal oscillator too, so that the host can be told of it. */
    USART1_BRR = switched ? SCOPE_HZ / BAUD : (INTERNAL_HZ + BAUD / 2) / BAUD;
#ifdef OVRDIS
    USART1_CR3 = OVRDIS; /* an overrun would otherwise stall reception */
#endif
    USART1_CR1 = UE | RE | TE;
    return switched ? HAL_SCOPE_CLOCK : 0;
}

/* Where overruns cannot be disabled, reading the status and then the data clears one. */
int hal_read(void)
{
    return wait_for(&USART1_STATUS, RXNE, RXNE) ? (uint8_t)USART1_RECEIVED : -1;
}

void hal_write(uint8_t byte)
{
    if (wait_for(&USART1_STATUS, TXE, TXE))
        USART1_TO_SEND = byte;
}
