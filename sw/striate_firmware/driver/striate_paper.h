/* The driver of the paper's pathway, in a build with `robust` = 0 and any size. MIT licence.
 *
 * A frame has `size` x `size` grey pixels, with no padding. Each word's low byte is its first.
 */
#ifndef STRIATE_PAPER_H
#define STRIATE_PAPER_H

#include "striate_data.h"
#include "striate_job.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The length of one signature, for a build's `size`. */
#define STRIATE_PAPER_SIGNATURE_WORDS(size) ((size) * (size) / STRIATE_PAPER_SIGNATURE_WORD_PIXELS)

/* A gallery may have any number of entries. */
typedef struct {
    uint32_t frame_size;
    uint32_t entry_count;
    const uint32_t *signatures;
    const int32_t *min_overlaps;     /* the overlap from which each entry accepts a frame */
    const uint32_t *labels;          /* each entry's, in UTF-8, for `striate_copy_string` */
    const uint32_t *register_writes; /* the settings with which the entries were computed */
    uint32_t group_count;            /* the Gabor groups that those settings need */
} striate_paper_gallery;

typedef struct {
    bool is_empty; /* the frame or the gallery is empty, and the members below are 0 */
    bool is_accepted;
    uint32_t entry;  /* the first entry with the largest overlap */
    int32_t overlap; /* in the format of the register `winner_overlap` */
} striate_paper_result;

/* Opens the data of `striate export gallery --preset paper`. */
striate_status striate_open_paper_gallery(striate_paper_gallery *gallery, const void *data,
                                          size_t byte_count);

/* Checks the hardware, aborts any job and loads the gallery's settings. Once is enough. */
striate_status striate_prepare_paper_pathway(const striate_bus *bus,
                                             const striate_paper_gallery *gallery);

striate_status striate_load_paper_frame(const striate_bus *bus, const uint32_t *pixels,
                                        uint32_t size);

/* Compares the loaded frame with every entry. */
striate_status striate_search_paper_gallery(const striate_bus *bus,
                                            const striate_paper_gallery *gallery,
                                            striate_paper_result *result);

/* Computes the loaded frame's signature, to add it to a gallery. */
striate_status striate_compute_paper_signature(const striate_bus *bus, uint32_t *signature);

#ifdef __cplusplus
}
#endif
#endif
