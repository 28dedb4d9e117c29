/*
 * The sections of any Cortex-M build. The build puts the platform's MEMORY block before this.
 * From the top of RAM: the serial code's stack, a guard, and the stack of the measured calls.
 */
ENTRY(masklab_reset)

SECTIONS
{
    .text : {
        KEEP(*(.vectors))
        *(.text .text.*)
        *(.rodata .rodata.*)
        . = ALIGN(4);
        masklab_init_start = .;
        KEEP(*(SORT(.init_array.*) .init_array))
        masklab_init_end = .;
    } > FLASH

    .data : ALIGN(4) {
        masklab_data_start = .;
        *(.data .data.*)
        . = ALIGN(4);
        masklab_data_end = .;
    } > RAM AT > FLASH
    masklab_data_image = LOADADDR(.data);

    .bss (NOLOAD) : ALIGN(8) {
        masklab_bss_start = .;
        KEEP(*(.bss.masklab_buffers))
        *(.bss .bss.* COMMON)
        . = ALIGN(8);
        masklab_bss_end = .;
    } > RAM AT > RAM

    /* Only there so that the link fails when too little is left for the stacks. */
    .stack (NOLOAD) : { . += 2048 + 256 + 1024; } > RAM AT > RAM

    masklab_main_stack_top = ORIGIN(RAM) + LENGTH(RAM);
    masklab_stack_guard_end = masklab_main_stack_top - 2048;
    masklab_stack_top = masklab_stack_guard_end - 256;

    .masklab_marks 0 (INFO) : { KEEP(*(.masklab_marks)) }
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab*) }
}
