#include "enrolment.h"

#include "flash.h"
#include "gallery.h"
#include "report.h"

#define PAGE_WORDS (PAGE_BYTES / 4)
#define FRAME_WORDS ((LUMA_BYTES + CHROMA_BYTES) / 4)
#define TIMEOUT_CYCLES MILLISECONDS(10000)
#define WRITE_BUFFER ((flash_slot *)WRITE_BUFFER_ADDRESS)
#define READ_BUFFER ((flash_slot *)READ_BUFFER_ADDRESS)

_Static_assert(offsetof(flash_slot, crc) % PAGE_BYTES != 0, "the CRC shares the last page");

static enum { IDLE, WRITING, AWAITING_FLASH, VERIFYING } state;
static uint32_t slot_index;
static uint32_t word_index;
static uint32_t start_time;
static uint32_t written_crc;

bool is_enrolling(void) { return state != IDLE; }

static void cancel_enrolment(const char *reason) {
    state = IDLE;
    print_enrolment_failure(reason);
}

/* Copies the luminance and the chroma, which are adjacent. */
static void copy_frame(uint32_t buffer_index) {
    const uint32_t *source = get_buffer_part(buffer_index, LUMA_OFFSET);
    /* A call of memcpy would copy bytes. */
    volatile uint32_t *destination =
        (uint32_t *)(WRITE_BUFFER_ADDRESS + offsetof(flash_slot, luma));
    for (uint32_t index = 0; index < FRAME_WORDS; ++index) destination[index] = source[index];
    WRITE_BUFFER->magic = SLOT_MAGIC;
}

void start_enrolment(uint32_t buffer_index, uint32_t kind) {
    slot_index = find_free_slot();
    if (kind != STRIATE_KIND_FIGURE && !(kind == STRIATE_KIND_PHOTO && SETTINGS->full_frame)) {
        cancel_enrolment("no object is separate from the background");
    } else if (slot_index == SLOT_COUNT) {
        cancel_enrolment("every slot is in use: run striate fetch, and then striate deploy");
    } else {
        start_erase(get_slot_offset(slot_index));
        start_time = IO_TIMER;
        copy_frame(buffer_index);
        word_index = 0;
        state = WRITING;
    }
}

static void write_page(void) {
    const uint32_t remaining_count = offsetof(flash_slot, crc) / 4 - word_index;
    const bool is_last = remaining_count < PAGE_WORDS;
    written_crc = start_write(get_slot_offset(slot_index) + 4 * word_index,
                              (const uint32_t *)WRITE_BUFFER + word_index,
                              is_last ? remaining_count : PAGE_WORDS, is_last);
    start_time = IO_TIMER;
    word_index += PAGE_WORDS;
    if (is_last) state = AWAITING_FLASH;
}

static void finish_enrolment(void) {
    if (!is_load_intact() || READ_BUFFER->crc != written_crc) {
        cancel_enrolment("the flash did not keep the frame: it may be write-protected");
    } else if (!lock_recogniser()) {
        cancel_enrolment("a host has the recogniser: the frame is added at the next reset");
    } else {
        const uint32_t entry = add_slot(slot_index, READ_BUFFER);
        unlock_recogniser();
        state = IDLE;
        print_enrolment(entry);
    }
}

void continue_enrolment(void) {
    if (state == VERIFYING) {
        if (is_load_complete()) finish_enrolment();
    } else if (is_flash_busy()) {
        if (has_elapsed(start_time, TIMEOUT_CYCLES)) cancel_enrolment("the flash stays busy");
    } else if (state == WRITING) {
        write_page();
    } else {
        start_load(get_slot_offset(slot_index), READ_BUFFER, WORD_COUNT(flash_slot));
        state = VERIFYING;
    }
}
