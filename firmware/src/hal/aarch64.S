/*
 * The start of an AArch64 build. It has no board and no serial line: the emulator runs it from
 * masklab_start to masklab_returned, and from then on fills the buffers and calls each routine itself.
 */
    .weak masklab_setup, masklab_key_schedule, masklab_inverse

    .section .start, "ax", %progbits
    .global masklab_start, masklab_main, masklab_returned
    .type masklab_start, %function
masklab_start:
    mov     x0, #(3 << 20)          /* NEON instructions trap until this is set */
    msr     cpacr_el1, x0
    isb
    ldr     x0, =masklab_stack_top
    mov     sp, x0
    b       masklab_reset
masklab_main:
    ldr     x0, =masklab_setup
    cbz     x0, masklab_returned
    blr     x0
masklab_returned:
    b       masklab_returned
    .ltorg
    /* No code calls these, so the linker would drop them. */
    .8byte  masklab_target, masklab_key_schedule, masklab_inverse
    .8byte  masklab_identity, masklab_request, masklab_rejected
    .size masklab_start, . - masklab_start

    .bss
    .balign 16
    .global masklab_request, masklab_rejected
masklab_request:                    /* as in harness.h */
    .space 16
masklab_rejected:
    .space 4
