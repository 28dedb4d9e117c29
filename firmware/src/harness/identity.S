/* Room for what the build fills in after the link. See firmware/build_stamp.py. */
    .section .rodata.masklab_identity, "a", %progbits
    .global masklab_identity
    .type masklab_identity, %object
masklab_identity:
    .space 56                       /* IDENTITY_BYTES in main.c */
    .size masklab_identity, . - masklab_identity

    /* The build's description, as JSON. This section is never loaded. */
    .section .masklab_build, "", %progbits
    .space 2048
