/* The HAL of lowRISC's Ibex demo system. Its UART has one rate, and nothing needs setting up. */
#include "registers.h"

#define GPIO_OUTPUT REGISTER(0x80000000)
#define UART_RECEIVED REGISTER(0x80001000)
#define UART_TO_SEND REGISTER(0x80001004)
#define UART_STATUS REGISTER(0x80001008)
enum { RECEIVE_EMPTY = 1, TRANSMIT_FULL = 2, TRIGGER = 1 };
_Static_assert(BAUD == 115200, "the bitstream sets the rate");

/* The core starts just after its 32 trap vectors. Each of them stays where it is. */
__asm__(".pushsection .vectors, \"ax\"\n"
        ".option push\n"
        ".option norvc\n"
        ".rept 32\n"
        "j .\n"
        ".endr\n"
        ".option pop\n"
        ".popsection");

unsigned hal_init(void)
{
    GPIO_OUTPUT = 0;
    return HAL_SCOPE_CLOCK;
}

int hal_read(void)
{
    for (int i = 0; i < 8; i++) /* its clock is seven times the others' */
        if (wait_for(&UART_STATUS, RECEIVE_EMPTY, 0))
            return UART_RECEIVED & 0xff;
    return -1;
}

void hal_write(uint8_t byte)
{
    wait_for(&UART_STATUS, TRANSMIT_FULL, 0);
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
