/*
 * From arithmetic shares of a byte to Boolean ones (Goubin, CHES 2001), for a Cortex-M3 or M4.
 *
 *     void a2b(uint32_t x[2], uint32_t a, uint32_t r, uint32_t random);
 *
 * With x = a + r mod 256, it makes x = x[0] ^ x[1]. The sum is a ^ r ^ carries. Each turn of the
 * loop moves the carries on by one bit, and t holds them under the mask 2g.
 *
 * The flaw, with -DFLAWED: the mask is biased, since it is taken from only four random bits.
 */
#include "gadget.inc"

#ifdef FLAWED
#define RANDOM_BITS 15
#else
#define RANDOM_BITS 255
#endif

    function a2b
    push    {r4-r8, lr}
    mov     r12, #0
    and     r3, r3, #RANDOM_BITS    /* g */
    add     r4, r3, r3              /* t = 2g */
    eor     r5, r3, r2
    and     r5, r5, r3              /* w = g & (g ^ r) */
    clear
    eor     r6, r4, r1              /* y = t ^ a */
    eor     r7, r6, r3
    clear
    and     r8, r7, r2
    clear
    eor     r5, r5, r8              /* w ^= (g ^ y) & r */
    clear
    mov     r8, #0
    and     r8, r4, r1
    clear
    eor     r5, r5, r8              /* w ^= t & a */

    mov     lr, #7
1:  mov     r7, #0                  /* an old value must not meet a new one under the same mask */
    mov     r8, #0
    clear
    and     r7, r4, r2
    clear
    eor     r7, r7, r5              /* (t & r) ^ w */
    clear
    and     r8, r4, r1
    clear
    eor     r7, r7, r8              /* and ^ (t & a) */
    clear
    mov     r4, #0
    add     r4, r7, r7              /* t is twice that */
    subs    lr, lr, #1
    bne     1b

    and     r4, r4, #255            /* or else the last carry would come out unmasked */
    clear
    and     r6, r6, #255
    clear
    eor     r6, r6, r4              /* a ^ carries */
    clear
    store_shares r6, r2
    pop     {r4-r8, pc}
    .size a2b, . - a2b
