#include "striate_data.h"

#define CRC_POLYNOMIAL 0xEDB88320u
#define HEADER_WORDS (sizeof(striate_data_header) / 4)
#define FIRST_CHECKED_WORD (offsetof(striate_data_header, checksum) / 4 + 1)

/* Returns zlib's CRC-32 of the words' little-endian bytes. */
static uint32_t compute_crc(const uint32_t *words, uint32_t word_count) {
    uint32_t crc = UINT32_MAX;
    for (uint32_t index = 0; index < word_count; ++index) {
        crc ^= words[index];
        for (int bit = 0; bit < 32; ++bit) crc = crc >> 1 ^ (crc & 1 ? CRC_POLYNOMIAL : 0);
    }
    return ~crc;
}

striate_status striate_open_sections(const void *data, size_t byte_count, uint32_t kind,
                                     striate_section *sections, uint32_t section_count) {
    if (!data || (uintptr_t)data % 4 || byte_count < sizeof(striate_data_header)) {
        return STRIATE_INVALID_DATA;
    }
    const striate_data_header *header = (const striate_data_header *)data;
    const uint32_t *words = (const uint32_t *)data;
    if (header->magic != STRIATE_DATA_MAGIC) return STRIATE_INVALID_DATA;
    if (header->version != STRIATE_DATA_VERSION) return STRIATE_WRONG_VERSION;

    uint32_t offset = (uint32_t)HEADER_WORDS + section_count;
    if (header->kind != kind || header->section_count != section_count ||
        header->word_count > byte_count / 4 || header->word_count < offset) {
        return STRIATE_INVALID_DATA;
    }
    const uint32_t checked_word_count = header->word_count - (uint32_t)FIRST_CHECKED_WORD;
    if (compute_crc(&words[FIRST_CHECKED_WORD], checked_word_count) != header->checksum) {
        return STRIATE_INVALID_DATA;
    }
    for (uint32_t index = 0; index < section_count; ++index) {
        const uint32_t word_count = words[HEADER_WORDS + index];
        if (word_count > header->word_count - offset) return STRIATE_INVALID_DATA;
        sections[index].words = &words[offset];
        sections[index].word_count = word_count;
        offset += word_count;
    }
    return offset == header->word_count ? STRIATE_OK : STRIATE_INVALID_DATA;
}

bool striate_has_items(striate_section section, uint32_t item_count, size_t item_bytes) {
    const size_t item_words = item_bytes / 4;
    return section.word_count % item_words == 0 && section.word_count / item_words == item_count;
}

bool striate_has_writes(striate_section section) {
    uint32_t offset = 0;
    while (offset < section.word_count && section.words[offset]) {
        if (section.words[offset] > section.word_count - offset) return false;
        offset += 2 + section.words[offset];
    }
    return offset + 1 == section.word_count;
}

bool striate_has_strings(striate_section section, uint32_t string_count) {
    if (section.word_count <= string_count) return false;
    for (uint32_t index = 0; index < string_count; ++index) {
        if (section.words[index] > section.words[index + 1]) return false;
    }
    const uint32_t end = section.words[string_count];
    return end / 4 + (end % 4 != 0) == section.word_count;
}

/* The shift makes this independent of the CPU's byte order. */
static unsigned char get_byte(const uint32_t *words, size_t offset) {
    return (unsigned char)(words[offset / 4] >> 8 * (offset % 4));
}

size_t striate_copy_string(const uint32_t *table, uint32_t index, char *buffer,
                           size_t buffer_size) {
    const size_t length = table[index + 1] - table[index];
    if (!buffer_size) return length;
    size_t offset = 0;
    for (; offset < length && offset + 1 < buffer_size; ++offset) {
        buffer[offset] = (char)get_byte(table, table[index] + offset);
    }
    buffer[offset] = '\0';
    return length;
}

bool striate_is_equal_string(const uint32_t *table, uint32_t index, const char *text) {
    for (uint32_t offset = table[index]; offset < table[index + 1]; ++offset, ++text) {
        if (!*text || (unsigned char)*text != get_byte(table, offset)) return false;
    }
    return !*text;
}
