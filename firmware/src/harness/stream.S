/*
 * The generators that masklab supplies. A described function's call includes this file.
 *
 * masklab_random_word() reads the simulator's endless stream if masklab_random_port has its address,
 * and otherwise the pool of stream.c. It changes no register but its result, and stores nothing, so
 * it clears as few latches as a generator can.
 */
    .text
    .global masklab_random_word
    .type masklab_random_word, %function
masklab_random_word:
#ifdef __riscv
    lui     a0, %hi(masklab_random_port)
    lw      a0, %lo(masklab_random_port)(a0)
    beqz    a0, 1f
    lw      a0, 0(a0)
    ret
1:  tail    masklab_pooled_word
#else
    ldr     r0, =masklab_random_port
    ldr     r0, [r0]
    cmp     r0, #0
    beq     1f
    ldr     r0, [r0]
    bx      lr
1:  ldr     r0, =masklab_pooled_word
    bx      r0
    .ltorg
#endif
    .size masklab_random_word, . - masklab_random_word

/* For a length of 64 bits, which Arm passes in r2 and r3, and for one of 32. */
    .type masklab_random_fill64, %function
    .type masklab_random_fill32, %function
masklab_random_fill64:
#ifdef __riscv
masklab_random_fill32:
    tail    masklab_random_fill
#else
    movs    r1, r2
masklab_random_fill32:
    ldr     r2, =masklab_random_fill
    bx      r2
    .ltorg
#endif
