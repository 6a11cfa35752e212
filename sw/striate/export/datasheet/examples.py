"""The datasheets' C examples. The tests compile each one against the export's own files."""

from string import Template

from striate_model.settings import CONFIGS, Build

from ...build_overrides import BUILD_PARAMETERS
from .markdown import format_code

_PROGRAM_EXAMPLE = """
#include "striate_program.h"

/* Runs a template on an image, and replaces `pixels` by the result. */
striate_status run_template(void *base, const void *data, size_t byte_count, uint8_t *pixels,
                            uint32_t width, uint32_t height) {
    const striate_bus bus = striate_map_soc(base);
    striate_program program;
    striate_program_result result;
    striate_status status = striate_open_program(&program, data, byte_count);
    if (!status) status = striate_load_program(&bus, &program);
    if (!status) status = striate_write_input(&bus, &program, NULL, pixels, width, height);
    if (!status) status = striate_run_program(&bus, &program, &result);
    if (!status) status = striate_read_output(&bus, &program, NULL, pixels, width, height);
    return status;
}
"""
_RECOGNISER_EXAMPLE = """
#include "striate_gallery.h"
#include "striate_job.h"

/* Recognises a grey frame. If `result->is_accepted`, the object is `result->entry`. */
striate_status recognise_frame(void *base, const void *data, size_t byte_count,
                               const uint32_t *pixels, uint32_t width, uint32_t height,
                               striate_result *result) {
    const striate_bus bus = striate_map_soc(base);
    striate_stored_gallery stored;
    striate_status status = striate_open_gallery(&stored, data, byte_count);
    if (status) return status;
    const striate_frame frame = {pixels, NULL, width, height, stored.full_frame};
    status = striate_prepare_recogniser(&bus, &stored);
    if (!status) status = striate_load_frame(&bus, &frame);
    if (!status) status = striate_recognise(&bus, &stored.gallery, result);
    return status;
}
"""
_PAPER_EXAMPLE = """
#include "striate_paper.h"

/* Recognises a grey frame. If `result->is_accepted`, the object is `result->entry`. */
striate_status recognise_frame(void *base, const void *data, size_t byte_count,
                               const uint32_t *pixels, striate_paper_result *result) {
    const striate_bus bus = striate_map_soc(base);
    striate_paper_gallery gallery;
    striate_status status = striate_open_paper_gallery(&gallery, data, byte_count);
    if (!status) status = striate_prepare_paper_pathway(&bus, &gallery);
    if (!status) status = striate_load_paper_frame(&bus, pixels, gallery.frame_size);
    if (!status) status = striate_search_paper_gallery(&bus, &gallery, result);
    return status;
}
"""
_VIDEO_EXAMPLE = Template("""
#include "$name.h"
#include "striate_video.h"

/* Checks the core at the uncached address `base`, and loads settings between two frames. */
striate_status configure_core(void *base) {
    const striate_bus bus = {base, striate_read_mapped_words, striate_write_mapped_words, NULL};
    const striate_status status = striate_check_video_core(&bus, ${name}_identity);
    /* Substitute an edited copy of the header's array, which has the reset values. */
    if (!status) striate_configure_video_core(&bus, ${name}_reset_writes);
    return status;
}
""")


def _format_build_options(build: Build) -> str:
    """Return the shortest `--config` and `--set` options that select `build`."""
    candidates = []
    for config, base in CONFIGS.items():
        if (base.pathway, base.cnn) == (build.pathway, build.cnn):
            names = [
                name for name in BUILD_PARAMETERS if getattr(base, name) != getattr(build, name)
            ]
            overrides = (f" --set {name}={getattr(build, name)}" for name in names)
            candidates.append(f"--config {config}{''.join(overrides)}")
    return min(candidates, key=len)


def format_soc_examples(build: Build) -> list[str]:
    options = _format_build_options(build)
    commands = []
    examples = []
    if build.pathway:
        preset = "robust" if build.robust else "paper"
        commands.append(f"striate export gallery gallery.npz --preset {preset} {options} -o .")
        examples.append(_RECOGNISER_EXAMPLE if build.robust else _PAPER_EXAMPLE)
    if build.cnn:
        commands.append(f"striate export template edge {options} -o .")
        examples.append(_PROGRAM_EXAMPLE)
    return [
        "Export the data for your job, as a C array:",
        format_code("sh", "\n".join(commands)),
        "Compile the `.c` files with your firmware. `base` is the core's uncached address, and "
        "`data` is the array. The driver's headers describe each function.",
        *(format_code("c", example) for example in examples),
    ]


def format_video_example(module_name: str) -> str:
    return format_code("c", _VIDEO_EXAMPLE.substitute(name=module_name))
