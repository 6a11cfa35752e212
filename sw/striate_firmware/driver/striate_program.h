/* The driver of the CNN Universal Machine, for any build that has it. MIT licence.
 *
 * It runs the data of `striate export template` and `striate export program`. Call
 * `striate_open_program` and `striate_load_program` once. Then, for each image, write every input,
 * run the program and read the outputs. Successive runs are the frames of a sequence, until the
 * program is loaded again.
 *
 * The pathway shares its RAMs with the planes: a recognition overwrites them, and a program
 * overwrites the recogniser's frame. The loaded program and the pathway's settings are unaffected.
 */
#ifndef STRIATE_PROGRAM_H
#define STRIATE_PROGRAM_H

#include "striate_data.h"
#include "striate_job.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const striate_program_summary *summary; /* has the images' `width` and `height` */
    striate_section code;
    const striate_plane *planes; /* the inputs, and then the outputs */
    const uint32_t *plane_names; /* for `striate_copy_string` */
    const uint32_t *pixel_tables;
} striate_program;

typedef struct {
    bool is_settled;  /* the last template reached an equilibrium, and not only its stop time */
    bool has_outputs; /* the outputs are valid; with STRIATE_NOT_SETTLED, they may still be */
    uint32_t steps;   /* the number of Euler steps, modulo 2^32 */
    uint32_t count;   /* the number of black cells in the result of the last logic operation */
    uint32_t cycles;  /* from the start to the interrupt, modulo 2^32 */
} striate_program_result;

striate_status striate_open_program(striate_program *program, const void *data, size_t byte_count);

/* Checks that `program` was compiled for this hardware, aborts any job, and loads the program. */
striate_status striate_load_program(const striate_bus *bus, const striate_program *program);

/* Writes an image to the input `name`, or to the first input if `name` is NULL. The rows have no
 * padding, and a pixel of 0 is black. Returns STRIATE_INVALID_FRAME if the size is not the
 * program's, or if a template that was exported with `--binary` gets a grey pixel. */
striate_status striate_write_input(const striate_bus *bus, const striate_program *program,
                                   const char *name, const uint8_t *pixels, uint32_t width,
                                   uint32_t height);

/* Runs the loaded program. It continues after a timeout of `wait_for_interrupt` for as long as the
 * program makes progress, which the program's step and iteration limits bound. */
striate_status striate_run_program(const striate_bus *bus, const striate_program *program,
                                   striate_program_result *result);

/* Reads the output `name`, or the first output if `name` is NULL. Returns STRIATE_OVERFLOW if a
 * state is outside the range of the output function `unity`. */
striate_status striate_read_output(const striate_bus *bus, const striate_program *program,
                                   const char *name, uint8_t *pixels, uint32_t width,
                                   uint32_t height);

#ifdef __cplusplus
}
#endif
#endif
