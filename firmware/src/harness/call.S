/*
 * void masklab_call(routine *measured)
 *
 * A trace must depend only on the buffers and on earlier measured calls, never on what the serial
 * code left behind. So the routine gets a stack of its own, and every register, flag and hidden
 * latch starts from a public value. A routine that breaks the calling convention does no harm.
 */
    .syntax unified
    .thumb

    .bss
    .balign 4
saved_sp:
    .space 4
zero_word:
    .space 4

    .text
    .global masklab_call, masklab_returned
    .type masklab_call, %function
masklab_call:
    push    {r4-r11, lr}
    ldr     r1, =saved_sp
    mov     r2, sp
    str     r2, [r1]
    ldr     r2, =masklab_stack_top
    mov     sp, r2
    orr     lr, r0, #1              /* a label in plain assembly may lack the Thumb bit */

    ldr     r0, =masklab_output
    ldr     r1, =masklab_input
    ldr     r2, =masklab_key
    ldr     r3, =masklab_random_bytes
    ldr     r12, =zero_word
    ldr     r4, [r12]               /* clears the load bus */
    str     r4, [r12]               /* the store bus, and the one they share */
    .irp register, r5, r6, r7, r8, r9, r10, r11
    mov     \register, r4
    .endr
#ifdef __ARM_FEATURE_DSP
    msr     APSR_nzcvqg, r4
#else
    msr     APSR_nzcvq, r4
#endif
    eor.w   r12, r4, r4, ror #1     /* both operand latches, the shifter and the ALU result */
    blx     lr
masklab_returned:
    ldr     r0, =saved_sp
    ldr     r0, [r0]
    mov     sp, r0
    pop     {r4-r11, pc}
    .ltorg
    .size masklab_call, . - masklab_call
