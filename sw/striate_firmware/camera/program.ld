/* The layout of the boot ROM and of the firmware. The build substitutes the constants. */
OUTPUT_FORMAT(binary)
ENTRY(_start)

MEMORY {
    program : ORIGIN = $PROGRAM_ADDRESS, LENGTH = $PROGRAM_BYTES
    ram : ORIGIN = $REGION_RAM, LENGTH = $RAM_BYTES
}

SECTIONS {
    .text : { KEEP(*(.text.start)) *(.text.hot) *(.text .text.* .rodata .rodata.* .srodata .srodata.*) } > program
    .data : { *(.data .data.* .sdata .sdata.*) } > program
    .bss (NOLOAD) : ALIGN(4) {
        bss_start = .;
        *(.bss .bss.* .sbss .sbss.*)
        . = ALIGN(4);
        bss_end = .;
    } > ram
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}

stack_top = ORIGIN(ram) + LENGTH(ram);
ASSERT(stack_top - bss_end >= 2048, "the stack must have at least 2 KiB")
