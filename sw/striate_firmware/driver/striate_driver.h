/* The driver of the `robust` recogniser. MIT licence.
 *
 * It is compiled for the frame size and the entry count in striate_formats.h.
 */
#ifndef STRIATE_DRIVER_H
#define STRIATE_DRIVER_H

#include "striate_formats.h"
#include "striate_job.h"

#ifdef __cplusplus
extern "C" {
#endif

#define STRIATE_NO_ENTRY UINT32_MAX

/* Full-range YCbCr, with no padding between rows. Each word's low byte is its first. */
typedef struct {
    const uint32_t *luma;
    const uint32_t *chroma; /* Cb and Cr for each 4x4 block, or NULL for a grey frame */
    uint32_t width;         /* a multiple of 8, up to STRIATE_FRAME_SIZE */
    uint32_t height;        /* even, from 8 to STRIATE_FRAME_SIZE */
    bool full_frame;        /* the gallery was made with `--fit crop` */
} striate_frame;

/* Three arrays with an item per entry. A gallery may have any size, unless the associative memory
 * has fewer than STRIATE_SHORTLIST_LENGTH entries: it must then fit the memory. */
typedef struct {
    const uint32_t *signatures; /* STRIATE_SIGNATURE_WORDS per entry */
    const uint32_t *colours;
    const striate_entry *entries;
    uint32_t entry_count;
} striate_gallery;

/* The values have the formats of the register fields of the same names. */
typedef struct {
    uint32_t kind; /* STRIATE_KIND_BLANK, _PHOTO or _FIGURE */
    int32_t x;
    int32_t y;
    uint32_t radius;
    bool is_accepted;
    uint32_t entry; /* the nearest entry; if STRIATE_NO_ENTRY, the members below are 0 */
    uint32_t distance;
    uint32_t max_distance;
    uint32_t angle;
    uint32_t scale;
} striate_result;

/* Checks the hardware, aborts any job and applies `writes`, such as `striate_register_writes`.
 * For an exported gallery, call `striate_prepare_recogniser` instead. */
striate_status striate_initialise(const striate_bus *bus, const uint32_t *writes);

striate_status striate_load_frame(const striate_bus *bus, const striate_frame *frame);

/* Recognises the loaded frame. The result equals that of a memory that holds the whole gallery. */
striate_status striate_recognise(const striate_bus *bus, const striate_gallery *gallery,
                                 striate_result *result);

/* Computes the loaded frame's items of a gallery, except the entry's `limits` and `label_id`. */
striate_status striate_describe_frame(const striate_bus *bus, uint32_t *signature, uint32_t *colour,
                                      striate_entry *entry);

/* Reads the last job's mask: STRIATE_MASK_ROW_WORDS per row, and a bit for each 2x2 pixels. */
void striate_read_mask(const striate_bus *bus, uint32_t *words, uint32_t row_count);

#ifdef __cplusplus
}
#endif
#endif
