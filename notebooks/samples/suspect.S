// z = x ^ k on two shares, under a new mask r. Every value on its own is well masked.
.syntax unified
.thumb
.global masklab_target
masklab_target:
    ldr     r4, [r1]            // x0
    ldr     r5, [r2]            // k0
    ldr     r6, [r2, #4]        // k1
    ldr     r7, [r1, #4]        // x1
    ldr     r8, [r3]            // r
    eor.w   r9, r4, r8          // x0 ^ r
    eor.w   r10, r7, r6         // x1 ^ k1
    eor.w   r9, r9, r5          // z0 = x0 ^ r ^ k0
    str     r9, [r0]
    eor.w   r10, r10, r8        // z1 = x1 ^ k1 ^ r
    str     r10, [r0, #4]
    bx      lr
