/* An integrator's program, which includes only files that `striate export` writes. */
#include "edge_data.h"
#include "objects_data.h"
#include "skeletonise_data.h"
#include "striate_gallery.h"
#include "striate_program.h"
#include "striate_soc.h"

#define RETURN_ON_FAILURE(call)                   \
    do {                                          \
        const striate_status status = (call);     \
        if (status != STRIATE_OK) return status;  \
    } while (0)

const size_t edge_byte_count = sizeof edge_data;
const size_t objects_byte_count = sizeof objects_data;
const size_t skeletonise_byte_count = sizeof skeletonise_data;

/* `values` receives the entry, the distance, the angle and the scale. */
striate_status recognise_frame(const striate_bus *bus, const void *data, size_t byte_count,
                               const uint32_t *luma, const uint32_t *chroma, uint32_t height,
                               char *label, size_t label_size, uint32_t *values) {
    striate_stored_gallery stored;
    striate_result result;
    RETURN_ON_FAILURE(striate_open_gallery(&stored, data, byte_count));
    const striate_frame frame = {luma, chroma, STRIATE_PARAMETER_SIZE, height, stored.full_frame};
    RETURN_ON_FAILURE(striate_prepare_recogniser(bus, &stored));
    RETURN_ON_FAILURE(striate_load_frame(bus, &frame));
    RETURN_ON_FAILURE(striate_recognise(bus, &stored.gallery, &result));
    if (result.is_accepted) striate_copy_string(stored.labels, result.entry, label, label_size);
    values[0] = result.entry;
    values[1] = result.distance;
    values[2] = result.angle;
    values[3] = result.scale;
    return STRIATE_OK;
}

/* Replaces `pixels` with the program's output. `values` receives the steps and `is_settled`. */
striate_status process_image(const striate_bus *bus, const void *data, size_t byte_count,
                             uint8_t *pixels, uint32_t width, uint32_t height, uint32_t *values) {
    striate_program program;
    striate_program_result result;
    RETURN_ON_FAILURE(striate_open_program(&program, data, byte_count));
    RETURN_ON_FAILURE(striate_load_program(bus, &program));
    RETURN_ON_FAILURE(striate_write_input(bus, &program, NULL, pixels, width, height));
    RETURN_ON_FAILURE(striate_run_program(bus, &program, &result));
    values[0] = result.steps;
    values[1] = result.is_settled;
    return striate_read_output(bus, &program, NULL, pixels, width, height);
}
