#include "caption.h"

#include "console.h"

void append_bitmap(caption *text, bitmap image) {
    if (text->bitmap_count == MAX_CAPTION_BITMAPS) return;
    if (text->row_bytes + image.row_bytes > ROW_BYTES) return;
    text->bitmaps[text->bitmap_count++] = image;
    text->row_bytes += image.row_bytes;
}

void append_glyphs(caption *text, const char *characters) {
    for (; *characters; ++characters) append_bitmap(text, SETTINGS->glyphs[(uint8_t)*characters]);
}

void append_degrees(caption *text, uint32_t degrees) {
    char digits[MAX_DECIMAL_LENGTH + 1];
    format_decimal(degrees, digits);
    append_glyphs(text, " ");
    append_glyphs(text, digits);
    append_bitmap(text, SETTINGS->glyphs[DEGREE_GLYPH]);
}

/* Concatenates columns of bitmaps into whole words, since each SDRAM access is slow. */
typedef struct {
    uint32_t *destination;
    uint32_t pending_count;
    uint32_t pending_bits[BITMAP_HEIGHT];
} column_writer;

/* Appends `bit_count` bits of each row. `stride` is the number of words in a row of `source`. */
static void append_column(column_writer *writer, const uint32_t *source, uint32_t stride,
                          uint32_t bit_count) {
    const uint32_t shift = writer->pending_count;
    uint32_t *pending = writer->pending_bits;
    const uint32_t *end = pending + BITMAP_HEIGHT;
    writer->pending_count = (shift + bit_count) % 32;
    if (shift + bit_count < 32) {
        for (; pending < end; ++pending, source += stride) *pending |= *source << shift;
        return;
    }
    uint32_t *destination = writer->destination++;
    for (; pending < end; ++pending, source += stride, destination += ROW_WORDS) {
        const uint32_t word = *source;
        *destination = *pending | word << shift;
        *pending = shift ? word >> (32 - shift) : 0;
    }
}

static void flush_columns(const column_writer *writer) {
    if (!writer->pending_count) return;
    const uint32_t kept_bits = UINT32_MAX << writer->pending_count;
    uint32_t *destination = writer->destination;
    for (uint32_t row = 0; row < BITMAP_HEIGHT; ++row, destination += ROW_WORDS) {
        *destination = writer->pending_bits[row] | (*destination & kept_bits);
    }
}

void draw_caption(canvas *target, const caption *text, rectangle outline) {
    if (outline.top >= outline.bottom) outline = (rectangle){0};
    const int32_t word_count = (text->row_bytes + 3) / 4;
    const int32_t top = select_larger(outline.top - BITMAP_HEIGHT, 0);
    const int32_t left = select_smaller(outline.left, ROW_WORDS - word_count);
    column_writer writer = {&target->rows[top][left], 0, {0}};
    for (uint32_t index = 0; index < text->bitmap_count; ++index) {
        const bitmap image = text->bitmaps[index];
        const uint32_t *source = (const uint32_t *)image.address;
        const uint32_t stride = (image.row_bytes + 3) / 4;
        for (int32_t bit_count = 8 * image.row_bytes; bit_count > 0; bit_count -= 32) {
            append_column(&writer, source++, stride, select_smaller(bit_count, 32));
        }
    }
    flush_columns(&writer);
    add_drawn_area(target, (rectangle){top, top + BITMAP_HEIGHT, left, left + word_count});
}
