/* The measured calls and the trigger around them. */
#include "../hal/hal.h"
#include "harness.h"

request masklab_request;
uint32_t masklab_rejected;

/* Each spare block is zero under a mask of its own, taken from the end of the random words. */
static void share_spare_blocks(void)
{
#if BLOCKS > 1 && SHARES > 1
    _Static_assert(SHARES == 2, "only the built-in ciphers have spare blocks");
    const uint8_t *mask = masklab_random_bytes + RANDOM_BYTES;
    for (int block = 1; block < BLOCKS; block++)
        for (int i = 0; i < INPUT_BYTES; i++)
            masklab_input[2 * block * INPUT_BYTES + i] =
                masklab_input[(2 * block + 1) * INPUT_BYTES + i] = *--mask;
#endif
}

/* With one stack, the serial code has been where the measured call will go. */
static inline void wipe_free_stack(void)
{
#if ONE_STACK
    extern uint32_t masklab_bss_end[];
    uint32_t *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (volatile uint32_t *word = masklab_bss_end; word < top;)
        *word++ = 0;
#endif
}

/* Each call finds the FPU's registers as it finds the others, with nothing of the last call's. */
static inline void clear_fpu(void)
{
#ifdef HAS_FPU
    __asm__ volatile(".fpu fpv4-sp-d16\n"
                     ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
                     "vmov d\\number, %0, %0\n"
                     ".endr"
                     :
                     : "r"(0));
#endif
}

__attribute__((noinline, used)) void masklab_execute(void)
{
    uint32_t span = masklab_request.span;
    routine *operation = masklab_request.decrypt ? masklab_inverse : MEASURED;

    masklab_rejected = 0;
    share_spare_blocks();
    wipe_free_stack();
#ifdef DESCRIBED
    if (masklab_described_setup)
        masklab_call(masklab_described_setup);
#endif
    clear_fpu();
    if (span != SPAN_CIPHER)
        hal_trigger_high();
    if (masklab_key_schedule)
        masklab_call(masklab_key_schedule);
    if (span == SPAN_KEY_SCHEDULE)
        hal_trigger_low();
    if (span == SPAN_CIPHER)
        hal_trigger_high();
    masklab_call(operation);
    hal_trigger_low();
}
