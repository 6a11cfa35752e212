/* Opens the data of `striate export gallery` for the `robust` recogniser. MIT licence. */
#ifndef STRIATE_GALLERY_H
#define STRIATE_GALLERY_H

#include "striate_data.h"
#include "striate_driver.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    striate_gallery gallery;         /* for `striate_recognise` */
    bool full_frame;                 /* for `striate_frame.full_frame` */
    const uint32_t *labels;          /* each entry's, in UTF-8, for `striate_copy_string` */
    const uint32_t *register_writes; /* the settings with which the entries were computed */
    uint32_t group_count;            /* the Gabor groups that those settings need */
} striate_stored_gallery;

striate_status striate_open_gallery(striate_stored_gallery *stored, const void *data,
                                    size_t byte_count);

/* Checks the hardware, aborts any job and loads the gallery's settings. Once is enough. */
striate_status striate_prepare_recogniser(const striate_bus *bus,
                                          const striate_stored_gallery *stored);

#ifdef __cplusplus
}
#endif
#endif
