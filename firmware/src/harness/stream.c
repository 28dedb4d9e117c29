/*
 * The random words behind the generators that a description names. See stream.S.
 *
 * A board has no endless stream, so it fills a pool before each call. Reading from that takes the
 * same few cycles every time.
 */
#include <string.h>

#include "generator.h"
#include "harness.h"

enum { POOL_WORDS = POOL_BYTES / 4 };

const volatile uint32_t *masklab_random_port;
static uint32_t pool[POOL_WORDS], used;

uint32_t masklab_random_word(void);

uint32_t masklab_pooled_word(void)
{
    return pool[used++ % POOL_WORDS];
}

/* Like most functions called randombytes, it returns 0 for success. */
int masklab_random_fill(uint8_t *bytes, size_t count)
{
    for (; count >= 4 && (uintptr_t)bytes % 4 == 0; bytes += 4, count -= 4)
        *(volatile uint32_t *)bytes = masklab_random_word();
    for (uint32_t word = 0, at = 0; at < count; at++, word >>= 8) {
        if (at % 4 == 0)
            word = masklab_random_word();
        ((volatile uint8_t *)bytes)[at] = (uint8_t)word;
    }
    return 0;
}

void stream_prepare(int masks_off)
{
    /* Words that no call has reached are still fresh. To draw them again would only take time. */
    static uint32_t most_used;
    static int is_random;

    if (masklab_random_port)
        return;
    if (used > most_used)
        most_used = used < POOL_WORDS ? used : POOL_WORDS;
    used = 0;
    size_t stale = is_random && !masks_off ? 4 * most_used : sizeof pool;
    memset(pool, 0, stale);
    is_random = !masks_off;
    if (is_random)
        generator_xor((uint8_t *)pool, stale);
}

int stream_ran_out(void)
{
    return used > POOL_WORDS;
}
