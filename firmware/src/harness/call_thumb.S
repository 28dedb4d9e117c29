/*
 * void masklab_call(routine *measured)
 *
 * A trace must depend only on the buffers and on earlier measured calls, never on what the serial
 * code left behind. So the routine gets a clean stack, and every register, flag and hidden
 * latch starts from a public value. A routine that breaks the calling convention does no harm.
 */
    .syntax unified
    .thumb

    .bss
    .balign 4
saved_sp:
    .space 4
masklab_zero:
    .space 4

    .text
    .global masklab_call, masklab_returned, masklab_zero
    .type masklab_call, %function
masklab_call:
#if __ARM_ARCH_ISA_THUMB == 1
    push    {r4-r7, lr}
    mov     r4, r8
    mov     r5, r9
    mov     r6, r10
    mov     r7, r11
    push    {r3-r7}                 /* r3 keeps the stack aligned */
#else
    push    {r4-r11, lr}
#endif
    ldr     r1, =saved_sp
    mov     r2, sp
    str     r2, [r1]
#if __ARM_ARCH_ISA_THUMB == 1
    movs    r4, #0                  /* clears the store bus. After a plain store, the Cortex-M0 */
    push    {r4}                    /* would go on showing whatever that register is given */
    pop     {r4}
#endif
#if !ONE_STACK
    ldr     r2, =masklab_stack_top
    mov     sp, r2
#endif
    movs    r1, #1                  /* a label in plain assembly may lack the Thumb bit */
    orrs    r0, r1
    mov     lr, r0

    ldr     r0, =masklab_output
    ldr     r1, =masklab_input
    ldr     r2, =masklab_key
    ldr     r3, =masklab_random_bytes
    ldr     r5, =masklab_zero
    ldr     r4, [r5]                /* clears the load bus */
#if __ARM_ARCH_ISA_THUMB != 1
    str     r4, [r5]                /* the store bus, and the one they share */
#endif
    .irp register, r5, r6, r7, r8, r9, r10, r11, r12
    mov     \register, r4
    .endr
    rors    r4, r4                  /* both operand latches, the shifter and the ALU result */
#ifdef __ARM_FEATURE_DSP
    msr     APSR_nzcvqg, r4
#else
    msr     APSR_nzcvq, r4
#endif
    blx     lr
masklab_returned:
    ldr     r0, =saved_sp
    ldr     r0, [r0]
    mov     sp, r0
#if __ARM_ARCH_ISA_THUMB == 1
    pop     {r3-r7}
    mov     r8, r4
    mov     r9, r5
    mov     r10, r6
    mov     r11, r7
    pop     {r4-r7, pc}
#else
    pop     {r4-r11, pc}
#endif
    .ltorg
    .size masklab_call, . - masklab_call
