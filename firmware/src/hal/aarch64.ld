/*
 * The sections of an AArch64 build, after the same MEMORY block as sections.ld. Pointers have eight
 * bytes here, the linker may make a table of them, and there is one stack with a guard above it.
 */

SECTIONS
{
    .text : {
        KEEP(*(.start))
        *(.text .text.*)
        *(.rodata .rodata.*)
        . = ALIGN(8);
        masklab_init_start = .;
        KEEP(*(SORT(.init_array.*) .init_array))
        masklab_init_end = .;
        . = ALIGN(16);
    } > FLASH

    .data : ALIGN(16) {
        masklab_data_start = .;
        *(.data .data.* .got .got.*)
        . = ALIGN(16);
        masklab_data_end = .;
    } > RAM AT > FLASH
    masklab_data_image = LOADADDR(.data);

    .bss (NOLOAD) : ALIGN(16) {
        masklab_bss_start = .;
        KEEP(*(.bss.masklab_buffers))
        *(.bss .bss.* COMMON)
        . = ALIGN(16);
        masklab_bss_end = .;
    } > RAM AT > RAM

    masklab_stack_top = masklab_main_stack_top - STACK_GUARD_BYTES;

    .masklab_marks 0 (INFO) : { KEEP(*(.masklab_marks)) }
    .masklab_build 0 (INFO) : { KEEP(*(.masklab_build)) }
    /DISCARD/ : { *(.eh_frame*) *(.note.*) }
}
