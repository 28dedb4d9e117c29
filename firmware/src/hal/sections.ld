/*
 * The sections of any build. The build puts the platform's MEMORY block before this, with
 * masklab_main_stack_top, SERIAL_STACK_BYTES and STACK_GUARD_BYTES.
 *
 * From the top of RAM: the serial code's stack, a guard, and the stack of the measured calls. On a
 * small chip the first two sizes are zero, and there is one stack. The serial frame lies at its foot.
 */

SECTIONS
{
    .text : {
        KEEP(*(.vectors))
        KEEP(*(.start))
        *(.text .text.*)
        *(.rodata .rodata.* .srodata .srodata.*)
        . = ALIGN(4);
        masklab_init_start = .;
        KEEP(*(SORT(.init_array.*) .init_array))
        masklab_init_end = .;
    } > FLASH

    .data : ALIGN(4) {
        masklab_data_start = .;
        *(.data .data.* .sdata .sdata.*)
        . = ALIGN(4);
        masklab_data_end = .;
    } > RAM AT > FLASH
    masklab_data_image = LOADADDR(.data);

    .bss (NOLOAD) : ALIGN(8) {
        masklab_bss_start = .;
        KEEP(*(.bss.masklab_buffers))
        *(.bss .bss.* .sbss .sbss.* COMMON)
        . = ALIGN(8);
        masklab_bss_end = .;
    } > RAM AT > RAM

    masklab_frame = masklab_bss_end;
    masklab_stack_guard_end = masklab_main_stack_top - SERIAL_STACK_BYTES;
    masklab_stack_top = masklab_stack_guard_end - STACK_GUARD_BYTES;

    .masklab_marks 0 (INFO) : { KEEP(*(.masklab_marks)) }
    .masklab_build 0 (INFO) : { KEEP(*(.masklab_build)) }
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .eh_frame*) }
}
