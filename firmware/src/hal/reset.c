/*
 * What every chip does once it has a stack: copy .data from flash, clear .bss, run the constructors
 * and enter the harness. No interrupt is ever enabled.
 */
#include "hal.h"

/* From the linker script. */
extern uint32_t masklab_data_start[], masklab_data_end[], masklab_data_image[];
extern uint32_t masklab_bss_start[], masklab_bss_end[];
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

/* Defaults, for a board that does not count the trigger's cycles or has no random generator. */
__attribute__((weak)) uint32_t hal_take_trigger_cycles(void)
{
    return 0;
}

__attribute__((weak)) int hal_random(uint32_t *words, size_t count)
{
    (void)words, (void)count;
    return 0;
}

__attribute__((weak)) void hal_start_random(void) {}
