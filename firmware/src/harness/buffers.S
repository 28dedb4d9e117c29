/* The measured code's buffers. The gaps between them are where the simulator catches an overrun. */
.macro buffer name, bytes
    .fill GUARD_BYTES, 1, 0
    .balign 8
    .global \name
    .type \name, %object
    .size \name, \bytes
\name:
    .fill \bytes, 1, 0
.endm

    .section .bss.masklab_buffers, "aw", %nobits
    .global masklab_buffers_start, masklab_buffers_end
    .balign 8
masklab_buffers_start:
    buffer masklab_key, (SHARES*KEY_BYTES)
    buffer masklab_input, (BLOCKS*SHARES*INPUT_BYTES)
    buffer masklab_output, (BLOCKS*SHARES*OUTPUT_BYTES)
    buffer masklab_random_bytes, (RANDOM_BYTES)
    buffer masklab_nonce, (SHARES*NONCE_BYTES)
    buffer masklab_ad, (SHARES*AD_BYTES)
#ifdef ARGUMENT_BUFFERS
    ARGUMENT_BUFFERS                /* those of a described function */
#endif
    .fill GUARD_BYTES, 1, 0
masklab_buffers_end:
