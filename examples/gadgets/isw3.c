/*
 * The AND of two words in three shares (Ishai, Sahai and Wagner, CRYPTO 2003), for any processor.
 *
 * No two of its values together depend on a secret. A transition joins only two, so at first order
 * it is sound in plain C, whichever registers the compiler picks.
 *
 * The flaw, with -DFLAWED: one mask is drawn once and serves every pair of shares, so it cancels.
 */
#include <stdint.h>

enum { SHARES = 3 };

/* On a board this would read a hardware generator. The description has masklab supply it. */
uint32_t rng32(void);

/* The compiler forgets how the value was made, so it cannot regroup the XORs around it. */
static inline uint32_t kept(uint32_t value)
{
    __asm__ volatile("" : "+r"(value));
    return value;
}

void isw3(uint32_t c[SHARES], const uint32_t a[SHARES], const uint32_t b[SHARES])
{
#ifdef FLAWED
    uint32_t mask = rng32();
#endif
    for (int i = 0; i < SHARES; i++)
        c[i] = kept(a[i] & b[i]);
    for (int i = 0; i < SHARES; i++)
        for (int j = i + 1; j < SHARES; j++) {
#ifndef FLAWED
            uint32_t mask = rng32();
#endif
            uint32_t cross = kept(mask ^ kept(a[i] & b[j]));
            cross = kept(cross ^ kept(a[j] & b[i]));
            c[i] = kept(c[i] ^ mask);
            c[j] = kept(c[j] ^ cross);
        }
}
