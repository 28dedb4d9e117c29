/* Access to a chip's memory-mapped registers, for each board's HAL. */
#ifndef REGISTERS_H
#define REGISTERS_H

#include "hal.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))

/* The scope's clock. The Nano's is 7.5 MHz, and NewAE's firmware uses the same divisors there. */
#define SCOPE_HZ 7372800
/* This many polls take tens of milliseconds. A bit that never comes must not hang the board. */
#define POLL_LIMIT 50000

/* Polls a register until its bits under `mask` equal `value`. Returns 0 if they never do. */
static int wait_for(volatile uint32_t *reg, uint32_t mask, uint32_t value)
{
    for (uint32_t i = 0; i < POLL_LIMIT; i++)
        if ((*reg & mask) == value)
            return 1;
    return 0;
}

#endif
