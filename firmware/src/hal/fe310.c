/* The HAL of SiFive's FE310-G002, on the scope's clock with its PLL bypassed. */
#include "registers.h"

#define CRYSTAL_CONFIG REGISTER(0x10008004)
#define PLL_CONFIG REGISTER(0x10008008)
#define PLL_DIVIDER REGISTER(0x1000800c)
#define GPIO_OUTPUT_ENABLE REGISTER(0x10012008)
#define GPIO_OUTPUT REGISTER(0x1001200c)
#define GPIO_FUNCTION_ENABLE REGISTER(0x10012038)
#define GPIO_FUNCTION_SELECT REGISTER(0x1001203c)
#define UART_TO_SEND REGISTER(0x10013000)
#define UART_RECEIVED REGISTER(0x10013004)
#define UART_SEND_CONTROL REGISTER(0x10013008)
#define UART_RECEIVE_CONTROL REGISTER(0x1001300c)
#define UART_DIVISOR REGISTER(0x10013018)
#define CRYSTAL_READY (1u << 31)
#define FULL_OR_EMPTY (1u << 31) /* full in UART_TO_SEND, and empty in UART_RECEIVED */
enum { CRYSTAL_ENABLE = 1 << 30, DIVIDE_BY_1 = 1 << 8, UART_PINS = 3 << 16, TRIGGER = 1 << 13 };
enum { PLL_SELECT = 1 << 16, PLL_FROM_CRYSTAL = 1 << 17, PLL_BYPASS = 1 << 18 };
/* The ring oscillator after reset, roughly. */
enum { INTERNAL_HZ = 13800000 };

unsigned hal_init(void)
{
    PLL_CONFIG &= ~(uint32_t)PLL_SELECT;
    CRYSTAL_CONFIG |= CRYSTAL_ENABLE;
    int clocked = wait_for(&CRYSTAL_CONFIG, CRYSTAL_READY, CRYSTAL_READY);
    if (clocked) {
        PLL_CONFIG |= PLL_FROM_CRYSTAL | PLL_BYPASS;
        PLL_DIVIDER = DIVIDE_BY_1;
        PLL_CONFIG |= PLL_SELECT;
    }

    GPIO_OUTPUT = 0;
    GPIO_OUTPUT_ENABLE |= TRIGGER;
    GPIO_FUNCTION_SELECT &= ~(uint32_t)UART_PINS;
    GPIO_FUNCTION_ENABLE |= UART_PINS;
    UART_DIVISOR = (clocked ? SCOPE_HZ / BAUD : (INTERNAL_HZ + BAUD / 2) / BAUD) - 1;
    UART_SEND_CONTROL = UART_RECEIVE_CONTROL = 1; /* enable */
    return clocked ? HAL_SCOPE_CLOCK : 0;
}

/* Reading the register takes the byte, so each poll reads it once. */
int hal_read(void)
{
    for (uint32_t i = 0; i < POLL_LIMIT; i++) {
        uint32_t data = UART_RECEIVED;
        if (!(data & FULL_OR_EMPTY))
            return data & 0xff;
    }
    return -1;
}

void hal_write(uint8_t byte)
{
    wait_for(&UART_TO_SEND, FULL_OR_EMPTY, 0);
    UART_TO_SEND = byte;
}

void hal_trigger_high(void)
{
    GPIO_OUTPUT = TRIGGER;
}

void hal_trigger_low(void)
{
    GPIO_OUTPUT = 0;
}
