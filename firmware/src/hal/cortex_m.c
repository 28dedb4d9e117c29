/* The vector table and start-up code of any Cortex-M. No interrupt is ever enabled. */
#include "hal.h"

/* From the linker script. */
extern uint32_t masklab_data_start[], masklab_data_end[], masklab_data_image[];
extern uint32_t masklab_bss_start[], masklab_bss_end[], masklab_main_stack_top[];
extern void (*masklab_init_start[])(void), (*masklab_init_end[])(void);

void masklab_reset(void)
{
    const uint32_t *from = masklab_data_image;
    for (volatile uint32_t *to = masklab_data_start; to < masklab_data_end;)
        *to++ = *from++;
    for (volatile uint32_t *to = masklab_bss_start; to < masklab_bss_end;)
        *to++ = 0;
    for (void (**constructor)(void) = masklab_init_start; constructor < masklab_init_end;)
        (*constructor++)();
    masklab_main();
}

/* For the boards that have neither. */
__attribute__((weak)) uint32_t hal_take_trigger_cycles(void)
{
    return 0;
}

__attribute__((weak)) int hal_random(uint32_t *words, size_t count)
{
    (void)words, (void)count;
    return 0;
}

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
