/*
 * The AND of two words in two shares (Ishai, Sahai and Wagner, CRYPTO 2003), for any processor.
 *
 * No single value depends on a secret. But the compiler sends the two shares of a word through the
 * same registers, latches and buses, and those transitions leak. `masklab harden` mends them.
 */
#include <stdint.h>

/* The compiler forgets how the value was made, so it cannot regroup the XORs around it. */
static inline uint32_t kept(uint32_t value)
{
    __asm__ volatile("" : "+r"(value));
    return value;
}

void and2(uint32_t c[2], const uint32_t a[2], const uint32_t b[2], uint32_t mask)
{
    uint32_t a0 = a[0], a1 = a[1];
    uint32_t b0 = b[0], b1 = b[1];
    uint32_t cross = kept(mask ^ kept(a0 & b1));
    cross = kept(cross ^ kept(a1 & b0));
    c[0] = kept(a0 & b0) ^ mask;
    c[1] = kept(a1 & b1) ^ cross;
}
