// z = t ^ (a & b) on two shares. Every value on its own is well masked.
.syntax unified
.thumb
.global masklab_target
masklab_target:
    ldr     r4, [r1]            // t0
    ldr     r5, [r1, #4]        // a0
    ldr     r6, [r1, #8]        // b0
    ldr     r7, [r1, #12]       // t1
    ldr     r8, [r1, #16]       // a1
    ldr     r9, [r1, #20]       // b1
    and.w   r10, r5, r6         // a0 & b0
    and.w   r11, r5, r9         // a0 & b1
    eor.w   r4, r10, r4
    eor.w   r4, r11, r4         // z0
    str     r4, [r0]
    and.w   r2, r8, r6          // a1 & b0
    eor.w   r7, r2, r7
    and.w   r3, r8, r9          // a1 & b1
    eor.w   r7, r3, r7          // z1
    str     r7, [r0, #4]
    bx      lr
