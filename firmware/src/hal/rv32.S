/* The start of any RV32 build. A boot loader may have left interrupts on. */
    .section .start, "ax", %progbits
    .global masklab_start
    .type masklab_start, %function
masklab_start:
    /* As numbers, because assemblers disagree on whether the base set has these. */
    .4byte  0x30001073              /* csrw mstatus, zero */
    .4byte  0x30401073              /* csrw mie, zero */
    la      sp, masklab_main_stack_top
    tail    masklab_reset
    .size masklab_start, . - masklab_start
