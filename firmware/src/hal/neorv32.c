/*
 * The HAL of the NEORV32 in NewAE's bitstream for the iCE40. Later versions of the core have other
 * registers.
 */
#include "registers.h"

#define UART_CONTROL REGISTER(0xffffffa0)
#define UART_DATA REGISTER(0xffffffa4)
#define GPIO_OUTPUT REGISTER(0xffffffc8)
#define UART_ENABLE (1u << 28)
#define TRANSMIT_FULL (1u << 18)
#define UART_BUSY (1u << 31)
#define HAS_BYTE (1u << 31)
enum { TRIGGER = 1 << 1 };

/* The FPGA has no clock but the scope's. The boot loader may still be sending. */
unsigned hal_init(void)
{
    wait_for(&UART_CONTROL, UART_BUSY, 0);
    UART_CONTROL = 0;
    /* The divisor counts from 0, after a prescaler that halves the clock. */
    UART_CONTROL = UART_ENABLE | (SCOPE_HZ / (2 * BAUD) - 1);
    GPIO_OUTPUT = 0;
    return HAL_SCOPE_CLOCK;
}

/* Reading the register takes the byte, so each poll reads it once. */
int hal_read(void)
{
    for (uint32_t i = 0; i < POLL_LIMIT; i++) {
        uint32_t data = UART_DATA;
        if (data & HAS_BYTE)
            return data & 0xff;
    }
    return -1;
}

void hal_write(uint8_t byte)
{
    wait_for(&UART_CONTROL, TRANSMIT_FULL, 0);
    UART_DATA = byte;
}

void hal_trigger_high(void)
{
    GPIO_OUTPUT = TRIGGER;
}

void hal_trigger_low(void)
{
    GPIO_OUTPUT = 0;
}
