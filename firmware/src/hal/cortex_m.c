/* The vector table of any Cortex-M. */
#include "hal.h"

extern uint32_t masklab_main_stack_top[]; /* from the linker script */

static void fault(void)
{
    for (;;)
        continue;
}

/*
 * The first stack pointer, then the handlers of reset and of the core's own exceptions, with 0 in
 * the reserved places. No interrupt is ever enabled, so the table ends there.
 */
__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[15])(void);
} vectors = {
    masklab_main_stack_top,
    {masklab_reset, fault, fault, fault, fault, fault, 0, 0, 0, 0, fault, fault, 0, fault, fault},
};
