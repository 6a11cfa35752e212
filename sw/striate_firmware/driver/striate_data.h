/* Validates the data that `striate export gallery`, `template` and `program` write. MIT licence.
 *
 * striate_layout.h describes the layout. The data is used in place, so it must stay valid for as
 * long as any structure that was opened from it.
 */
#ifndef STRIATE_DATA_H
#define STRIATE_DATA_H

#include <stddef.h>

#include "striate_bus.h"
#include "striate_layout.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const uint32_t *words;
    uint32_t word_count;
} striate_section;

/* Checks the header and the checksum of `data`, which must be aligned to 4 bytes, and finds its
 * sections. `byte_count` may exceed the data's length. */
striate_status striate_open_sections(const void *data, size_t byte_count, uint32_t kind,
                                     striate_section *sections, uint32_t section_count);

/* Returns whether `section` holds exactly `item_count` items of `item_bytes` bytes. */
bool striate_has_items(striate_section section, uint32_t item_count, size_t item_bytes);

/* Returns whether `section` is a valid argument of `striate_apply_writes`. */
bool striate_has_writes(striate_section section);

/* Returns whether `section` is a string table with `string_count` strings. */
bool striate_has_strings(striate_section section, uint32_t string_count);

/* Copies string `index` of a string table, like `snprintf`: it writes at most `buffer_size` bytes,
 * including a terminating zero, and returns the length of the whole string. */
size_t striate_copy_string(const uint32_t *table, uint32_t index, char *buffer, size_t buffer_size);

bool striate_is_equal_string(const uint32_t *table, uint32_t index, const char *text);

#ifdef __cplusplus
}
#endif
#endif
