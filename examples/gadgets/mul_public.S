/*
 * A masked polynomial times a public one, coefficient by coefficient mod 3,329, as in ML-KEM. It is
 * for a Cortex-M4, since the long multiply of an M3 takes a time that depends on its operands.
 *
 *     void mul_public(uint16_t c[2][n], const uint16_t s[2][n], const uint16_t b[n], uint32_t n);
 *
 * The product is linear, so each share is multiplied alone. All of the first share goes before any
 * of the second, and with n of 4 or more the two shares of a coefficient never meet.
 *
 * The flaw, with -DFLAWED: one loop takes both shares of each coefficient in turn. No value depends
 * on the secret, but the shares follow each other through every latch.
 */
#include "gadget.inc"

#define Q 3329
#define RECIPROCAL 10321340 /* 2^35 / Q, rounded up. It divides any product of two coefficients. */

/* One share of the coefficient at the offset r4. */
.macro product c, s
    ldrh    r5, [\s, r4]
    ldrh    r6, [r2, r4]
    mul     r5, r5, r6
    umull   r6, r12, r5, r7
    lsr     r12, r12, #3            /* the quotient */
    mls     r5, r12, r8, r5
    strh    r5, [\c, r4]
.endm

.macro next_coefficient label
    add     r4, r4, #2
    cmp     r4, r3
    bne     \label
.endm

    function mul_public
    push    {r4-r10, lr}
    ldr     r7, =RECIPROCAL
    movw    r8, #Q
    add     r3, r3, r3              /* the bytes in one share */
    add     r9, r0, r3              /* c[1] */
    add     r10, r1, r3             /* s[1] */

    mov     r4, #0
1:  product r0, r1
#ifdef FLAWED
    product r9, r10
    next_coefficient 1b
#else
    next_coefficient 1b
    mov     r4, #0
2:  product r9, r10
    next_coefficient 2b
#endif
    pop     {r4-r10, pc}
    .size mul_public, . - mul_public
