/* void masklab_call(routine *measured), as call_thumb.S describes it. */
    .bss
    .balign 4
saved_sp:
    .space 4
masklab_zero:
    .space 4

.macro each_saved transfer
    .set offset, 0
    .irp register, ra, s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11
    \transfer \register, offset(sp)
    .set offset, offset + 4
    .endr
.endm

    .text
    .global masklab_call, masklab_returned, masklab_zero
    .type masklab_call, %function
masklab_call:
    addi    sp, sp, -64             /* 13 registers, rounded up to a multiple of 16 bytes */
    each_saved sw
    la      t0, saved_sp
    sw      sp, 0(t0)
    la      sp, masklab_stack_top
    mv      ra, a0

    la      a0, masklab_output
    la      a1, masklab_input
    la      a2, masklab_key
    la      a3, masklab_random_bytes
    la      t0, masklab_zero
    lw      t1, 0(t0)               /* clears the load bus */
    sw      t1, 0(t0)               /* the store bus, and the one they share */
    .irp register, gp, tp, t0, t2, t3, t4, t5, t6, a4, a5, a6, a7
    li      \register, 0
    .endr
    .irp register, s0, s1, s2, s3, s4, s5, s6, s7, s8, s9, s10, s11
    li      \register, 0
    .endr
    sll     t1, t1, t1              /* both operand latches, the shifter and the ALU result */
    jalr    ra
masklab_returned:
    la      t0, saved_sp
    lw      sp, 0(t0)
    each_saved lw
    addi    sp, sp, 64
    ret
    .size masklab_call, . - masklab_call
