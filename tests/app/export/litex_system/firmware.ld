/* The firmware runs from the ROM at address 0, and has no variables except on its stack. */
OUTPUT_FORMAT(binary)
ENTRY(_start)

SECTIONS {
    .text 0 : { KEEP(*(.text.start)) *(.text .text.* .rodata .rodata.* .srodata .srodata.*) }
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr) }
}
