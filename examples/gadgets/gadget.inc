/* What the gadgets in assembly share. Where they use `clear` or `store_shares`, r12 is zero. */
    .syntax unified
    .thumb

.macro function name
    .text
    .global \name
    .type \name, %function
\name:
.endm

/* Zeros pass through both operand latches and the ALU, so the next instruction meets no old value. */
.macro clear
    eor     r12, r12, r12
.endm

/* Stores two shares at r0. A zero goes over the bus between them. */
.macro store_shares first, second
    str     \first, [r0]
    str     r12, [r0, #4]
    str     \second, [r0, #4]
.endm
