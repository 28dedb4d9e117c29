/* Room for what the build fills in after the link. See firmware/identity.py. */
    .section .rodata.masklab_identity, "a", %progbits
    .global masklab_identity
    .type masklab_identity, %object
masklab_identity:
    .space 56
    .size masklab_identity, . - masklab_identity

    .section .masklab_build, "", %progbits
    .space 2048
