/*
 * From Boolean shares of a byte to arithmetic ones (Goubin, CHES 2001), for a Cortex-M3 or M4.
 *
 *     void b2a(uint32_t a[2], uint32_t x0, uint32_t x1, uint32_t random);
 *
 * With x = x0 ^ x1, it makes x = a[0] + a[1] mod 256. The function f(m) = (x0 ^ m) - m is affine
 * in the bits of m. So for a fresh mask g, x - x1 = f(x1) = f(g) ^ x0 ^ f(g ^ x1).
 *
 * The flaw, with -DFLAWED: a share is left unreduced. The register then holds x - x1 in 32 bits,
 * whose sign tells whether x is small.
 */
#include "gadget.inc"

.macro reduce register
#ifndef FLAWED
    and     \register, \register, #255
#endif
.endm

    function b2a
    push    {r4, r5}
    mov     r12, #0
    and     r3, r3, #255            /* g */

    eor     r4, r1, r3
    sub     r4, r4, r3              /* f(g) */
    eor     r4, r4, r1
    reduce  r4
    clear
    eor     r3, r3, r2              /* g ^ x1 */
    clear
    eor     r5, r1, r3
    sub     r5, r5, r3              /* f(g ^ x1) */
    reduce  r5
    clear
    eor     r4, r4, r5              /* x - x1 */
    clear

    store_shares r4, r2
    pop     {r4, r5}
    bx      lr
    .size b2a, . - b2a
