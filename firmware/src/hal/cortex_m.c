/* The vector table of any Cortex-M. */
#include "hal.h"

extern uint32_t masklab_main_stack_top[]; /* from the linker script */

static void fault(void)
{
    for (;;)
        continue;
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[15])(void);
} vectors = {
    masklab_main_stack_top,
    {masklab_reset, fault, fault, fault, fault, fault, 0, 0, 0, 0, fault, fault, 0, fault, fault},
};
