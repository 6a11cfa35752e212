#include "striate_program.h"

#define BLACK 0u
#define WHITE 255u
#define BURST_WORDS 32u
#define MAX_BINARY_BLACK 127u

/* A window through which planes are accessed. A word holds a block of cells in row-major order. */
typedef struct {
    uint32_t address;
    uint32_t block_height;
    uint32_t block_width;
    uint32_t cell_bits;
} window_format;

static const window_format state_window = {STRIATE_STATE_WINDOW, 1, 2, 16};
static const window_format frame_window = {STRIATE_FRAME_WINDOW, 1, 4, 8};
static const window_format grey_window = {STRIATE_GREY_WINDOW, 2, 1, 16};
static const window_format binary_window = {STRIATE_BINARY_WINDOW, 2, 16, 1};

/* The cells that up to BURST_WORDS consecutive words of a window hold. */
typedef struct {
    uint32_t address;
    uint32_t word_count;
    uint32_t row_count;
    uint32_t column_count;
} burst;

static uint32_t get_min(uint32_t first, uint32_t second) { return first < second ? first : second; }

static uint32_t get_array_size(const striate_program_summary *summary) {
    return STRIATE_GET_FIELD(summary->build, STRIATE_BUILD_SIZE);
}

static bool is_valid_plane(const striate_program_summary *summary, const striate_plane *plane) {
    uint32_t full_plane_count = 0;
    if (plane->memory == STRIATE_PLANE_STATE) {
        full_plane_count = 1;
    } else if (plane->memory == STRIATE_PLANE_GREY) {
        full_plane_count = STRIATE_GET_FIELD(summary->build_cnn, STRIATE_BUILD_CNN_GREY_PLANES);
    } else if (plane->memory == STRIATE_PLANE_BINARY) {
        full_plane_count = STRIATE_GET_FIELD(summary->build_cnn, STRIATE_BUILD_CNN_BINARY_PLANES);
    }
    const uint32_t size = get_array_size(summary);
    return plane->top / size < full_plane_count && plane->top % size <= size - summary->height &&
           plane->left <= size - summary->width;
}

static bool is_valid_program(const striate_program *program, uint32_t table_word_count) {
    const striate_program_summary *summary = program->summary;
    const uint32_t size = get_array_size(summary);
    if (!summary->width || summary->width > size || !summary->height || summary->height > size ||
        summary->input_count > summary->plane_count ||
        program->code.word_count >
            STRIATE_GET_FIELD(summary->build_cnn, STRIATE_BUILD_CNN_PROGRAM_WORDS)) {
        return false;
    }
    for (uint32_t index = 0; index < summary->plane_count; ++index) {
        const striate_plane *plane = &program->planes[index];
        if (!is_valid_plane(summary, plane) || plane->table_offset > table_word_count ||
            plane->table_word_count > table_word_count - plane->table_offset ||
            (index >= summary->input_count && !plane->table_word_count)) {
            return false;
        }
    }
    return true;
}

striate_status striate_open_program(striate_program *program, const void *data, size_t byte_count) {
    striate_section sections[STRIATE_PROGRAM_SECTION_COUNT];
    const striate_status status = striate_open_sections(data, byte_count, STRIATE_DATA_KIND_PROGRAM,
                                                        sections, STRIATE_PROGRAM_SECTION_COUNT);
    if (status != STRIATE_OK) return status;
    const striate_section summary = sections[STRIATE_PROGRAM_SECTION_SUMMARY];
    if (!striate_has_items(summary, 1, sizeof(striate_program_summary))) {
        return STRIATE_INVALID_DATA;
    }

    const striate_section planes = sections[STRIATE_PROGRAM_SECTION_PLANES];
    const striate_section plane_names = sections[STRIATE_PROGRAM_SECTION_PLANE_NAMES];
    const striate_section pixel_tables = sections[STRIATE_PROGRAM_SECTION_PIXEL_TABLES];
    program->summary = (const striate_program_summary *)summary.words;
    program->code = sections[STRIATE_PROGRAM_SECTION_CODE];
    program->planes = (const striate_plane *)planes.words;
    program->plane_names = plane_names.words;
    program->pixel_tables = pixel_tables.words;
    const uint32_t plane_count = program->summary->plane_count;
    const bool is_valid = striate_has_items(planes, plane_count, sizeof(striate_plane)) &&
                          striate_has_strings(plane_names, plane_count) &&
                          is_valid_program(program, pixel_tables.word_count);
    return is_valid ? STRIATE_OK : STRIATE_INVALID_DATA;
}

static bool has_fields(const striate_bus *bus, uint32_t address, uint32_t expected, uint32_t mask) {
    return !((striate_read_word(bus, address) ^ expected) & mask);
}

striate_status striate_load_program(const striate_bus *bus, const striate_program *program) {
    const striate_program_summary *summary = program->summary;
    /* The pathway's parameters do not affect a program. */
    if (!striate_is_supported_soc(bus) ||
        !has_fields(bus, STRIATE_VERSION, summary->version, STRIATE_VERSION_MAJOR_MASK) ||
        striate_read_word(bus, STRIATE_VERSION) < summary->version ||
        !has_fields(bus, STRIATE_BUILD, summary->build, STRIATE_BUILD_SIZE_MASK) ||
        !has_fields(bus, STRIATE_BUILD_CNN, summary->build_cnn, ~STRIATE_BUILD_CNN_PATHWAY_MASK) ||
        !has_fields(bus, STRIATE_BUILD_PASSES, summary->build_passes,
                    STRIATE_BUILD_PASSES_SUM_CELLS_MASK | STRIATE_BUILD_PASSES_RADIUS_MASK |
                        STRIATE_BUILD_PASSES_FUNCTIONS_MASK)) {
        return STRIATE_WRONG_HARDWARE;
    }
    striate_stop_jobs(bus);
    striate_write_word(bus, STRIATE_IRQ_ENABLE, STRIATE_IRQ_ENABLE_DONE_MASK);
    bus->write_words(bus->context, STRIATE_PROGRAM_WINDOW, program->code.words,
                     program->code.word_count);
    striate_write_word(bus, STRIATE_EXTENT,
                       (summary->width - 1) << STRIATE_EXTENT_LAST_COLUMN_LSB |
                           (summary->height - 1) << STRIATE_EXTENT_LAST_ROW_LSB);
    striate_write_word(bus, STRIATE_MARGINS, 0);
    return STRIATE_OK;
}

/* Returns the first of the planes `first` to `end` - 1 that has `name`, or NULL. */
static const striate_plane *find_plane(const striate_program *program, const char *name,
                                       uint32_t first, uint32_t end) {
    for (uint32_t index = first; index < end; ++index) {
        if (!name || striate_is_equal_string(program->plane_names, index, name)) {
            return &program->planes[index];
        }
    }
    return NULL;
}

/* Returns the burst whose first cell is (`row`, `column`) of `plane`. */
static burst locate_burst(const striate_program_summary *summary, const striate_plane *plane,
                          const window_format *window, uint32_t row, uint32_t column) {
    const uint32_t size = get_array_size(summary);
    /* The window `grey` shows only the full-size plane that `grey_page` selects. */
    const uint32_t top = window == &grey_window ? plane->top % size : plane->top;
    const uint32_t word_index =
        ((top + row) / window->block_height * size + plane->left + column) / window->block_width;
    burst cells;
    cells.address = window->address + 4 * word_index;
    cells.row_count = get_min(window->block_height, summary->height - row);
    cells.column_count = get_min(BURST_WORDS * window->block_width, summary->width - column);
    cells.word_count = (cells.column_count + window->block_width - 1) / window->block_width;
    return cells;
}

static const window_format *select_window(const striate_plane *plane,
                                          const window_format *window_if_grey) {
    if (plane->memory == STRIATE_PLANE_STATE) return &state_window;
    return plane->memory == STRIATE_PLANE_BINARY ? &binary_window : window_if_grey;
}

/* Returns the nearest state to 1 - `pixel` / 127.5, in the format of the window `state`. */
static uint32_t encode_state(uint32_t pixel) {
    const uint32_t one = 1u << STRIATE_FORMAT_FRACTION;
    const uint32_t coarse_flag = 1u << STRIATE_FORMAT_VALUE_WIDTH;
    const uint32_t state = one - (2 * one * pixel + WHITE / 2) / WHITE;
    if (pixel != BLACK && pixel != WHITE) return state % coarse_flag;
    return (state >> STRIATE_FORMAT_COARSE_BITS) % coarse_flag | coarse_flag;
}

static uint32_t encode_pixel(const striate_plane *plane, uint32_t pixel) {
    if (plane->memory == STRIATE_PLANE_STATE) return encode_state(pixel);
    return plane->memory == STRIATE_PLANE_BINARY ? pixel <= MAX_BINARY_BLACK : pixel;
}

/* `pixels` points to the burst's first cell, in an image of `width` columns. */
static void write_burst(const striate_bus *bus, const striate_plane *plane,
                        const window_format *window, const burst *cells, const uint8_t *pixels,
                        uint32_t width) {
    uint32_t words[BURST_WORDS];
    for (uint32_t index = 0; index < cells->word_count; ++index) {
        const uint32_t left = index * window->block_width;
        const uint32_t column_count = get_min(window->block_width, cells->column_count - left);
        words[index] = 0;
        for (uint32_t row = 0; row < cells->row_count; ++row) {
            for (uint32_t column = 0; column < column_count; ++column) {
                const uint32_t code = encode_pixel(plane, pixels[row * width + left + column]);
                words[index] |= code << (row * window->block_width + column) * window->cell_bits;
            }
        }
    }
    bus->write_words(bus->context, cells->address, words, cells->word_count);
}

static bool is_binary_image(const uint8_t *pixels, uint32_t pixel_count) {
    for (uint32_t index = 0; index < pixel_count; ++index) {
        if (pixels[index] != BLACK && pixels[index] != WHITE) return false;
    }
    return true;
}

striate_status striate_write_input(const striate_bus *bus, const striate_program *program,
                                   const char *name, const uint8_t *pixels, uint32_t width,
                                   uint32_t height) {
    const striate_program_summary *summary = program->summary;
    const striate_plane *plane = find_plane(program, name, 0, summary->input_count);
    if (!plane) return STRIATE_UNKNOWN_PLANE;
    if (width != summary->width || height != summary->height ||
        (plane->requires_binary && !is_binary_image(pixels, width * height))) {
        return STRIATE_INVALID_FRAME;
    }
    const window_format *window = select_window(plane, &frame_window);
    for (uint32_t row = 0; row < height; row += window->block_height) {
        for (uint32_t column = 0; column < width; column += BURST_WORDS * window->block_width) {
            const burst cells = locate_burst(summary, plane, window, row, column);
            write_burst(bus, plane, window, &cells, &pixels[row * width + column], width);
        }
    }
    return STRIATE_OK;
}

/* Returns false if neither `steps` nor `instructions` changes during a whole timeout. */
static bool wait_for_program(const striate_bus *bus) {
    uint32_t previous_steps = 0;
    uint32_t previous_instructions = 0;
    while (!bus->wait_for_interrupt(bus->context)) {
        const uint32_t steps = striate_read_word(bus, STRIATE_STEPS);
        const uint32_t instructions = striate_read_word(bus, STRIATE_INSTRUCTIONS);
        if (steps == previous_steps && instructions == previous_instructions) return false;
        previous_steps = steps;
        previous_instructions = instructions;
    }
    return true;
}

striate_status striate_run_program(const striate_bus *bus, const striate_program *program,
                                   striate_program_result *result) {
    *result = (striate_program_result){0};
    striate_write_word(bus, STRIATE_JOB, STRIATE_PARTS_PROGRAM << STRIATE_JOB_PARTS_LSB);
    striate_write_word(bus, STRIATE_START, STRIATE_START_GO_MASK);
    if (!wait_for_program(bus)) {
        striate_stop_jobs(bus);
        return STRIATE_TIMEOUT;
    }
    striate_write_word(bus, STRIATE_IRQ_STATUS, STRIATE_IRQ_STATUS_DONE_MASK);

    const uint32_t ending = striate_read_word(bus, STRIATE_ENDING);
    result->cycles = striate_read_word(bus, STRIATE_CYCLES);
    if (ending & STRIATE_ENDING_OVERFLOWED_MASK) return STRIATE_OVERFLOW;
    const bool has_failed = ending & STRIATE_ENDING_FAILED_MASK;
    result->is_settled = ending & STRIATE_ENDING_SETTLED_MASK || program->summary->is_feedforward;
    result->has_outputs = !has_failed || STRIATE_GET_FIELD(ending, STRIATE_ENDING_ADDRESS) >=
                                             program->summary->last_operation_address;
    result->steps = striate_read_word(bus, STRIATE_STEPS);
    result->count = striate_read_word(bus, STRIATE_COUNT);
    return has_failed ? STRIATE_NOT_SETTLED : STRIATE_OK;
}

/* Returns the last word of a pixel table whose `first_code` is at most `code`. */
static uint32_t find_pixel_range(const uint32_t *table, uint32_t word_count, uint32_t code) {
    while (word_count > 1) {
        const uint32_t half = word_count / 2;
        if (STRIATE_GET_FIELD(table[half], STRIATE_PIXEL_RANGE_FIRST_CODE) <= code) table += half;
        word_count -= half;
    }
    return table[0];
}

/* Returns false if a cell has overflowed. `pixels` is as for `write_burst`. */
static bool read_burst(const striate_bus *bus, const striate_program *program,
                       const striate_plane *plane, const window_format *window, const burst *cells,
                       uint8_t *pixels) {
    const uint32_t *table = &program->pixel_tables[plane->table_offset];
    const uint32_t code_mask = (1u << window->cell_bits) - 1;
    const uint32_t width = program->summary->width;
    uint32_t previous_code = 0;
    uint32_t range = table[0];
    uint32_t words[BURST_WORDS];
    bus->read_words(bus->context, cells->address, words, cells->word_count);
    for (uint32_t index = 0; index < cells->word_count; ++index) {
        const uint32_t left = index * window->block_width;
        const uint32_t column_count = get_min(window->block_width, cells->column_count - left);
        for (uint32_t row = 0; row < cells->row_count; ++row) {
            for (uint32_t column = 0; column < column_count; ++column) {
                const uint32_t shift = (row * window->block_width + column) * window->cell_bits;
                const uint32_t code = words[index] >> shift & code_mask;
                if (code != previous_code) {
                    range = find_pixel_range(table, plane->table_word_count, code);
                    previous_code = code;
                }
                if (range & STRIATE_PIXEL_RANGE_OVERFLOWS_MASK) return false;
                pixels[row * width + left + column] =
                    (uint8_t)STRIATE_GET_FIELD(range, STRIATE_PIXEL_RANGE_PIXEL);
            }
        }
    }
    return true;
}

striate_status striate_read_output(const striate_bus *bus, const striate_program *program,
                                   const char *name, uint8_t *pixels, uint32_t width,
                                   uint32_t height) {
    const striate_program_summary *summary = program->summary;
    const striate_plane *plane =
        find_plane(program, name, summary->input_count, summary->plane_count);
    if (!plane) return STRIATE_UNKNOWN_PLANE;
    if (width != summary->width || height != summary->height) return STRIATE_INVALID_FRAME;
    const window_format *window = select_window(plane, &grey_window);
    if (window == &grey_window) {
        striate_write_word(bus, STRIATE_GREY_PAGE, plane->top / get_array_size(summary));
    }
    for (uint32_t row = 0; row < height; row += window->block_height) {
        for (uint32_t column = 0; column < width; column += BURST_WORDS * window->block_width) {
            const burst cells = locate_burst(summary, plane, window, row, column);
            if (!read_burst(bus, program, plane, window, &cells, &pixels[row * width + column])) {
                return STRIATE_OVERFLOW;
            }
        }
    }
    return STRIATE_OK;
}
