"""The C files of an exported SoC: its header, and the drivers for the subsystems that it has."""

from striate_model import registers as regs
from striate_model.pathway.spectrum import LOW_MANTISSA_WIDTH
from striate_model.recognition.frame import CHROMA_BLOCK_SIZE
from striate_model.recognition.rotation import PHASE_WIDTH
from striate_model.recognition.shortlist import SHORTLIST_LENGTH
from striate_model.settings import Build, Settings

from .c_syntax import format_header, format_macro, format_structs
from .driver_sources import check_header_name, collect_driver_sources
from .soc_header import DEFAULT_MODULE_NAME, generate_c_header, generate_registers_header
from .structures import ENTRY, SIGNATURE_WORDS


def _generate_formats_header(build: Build) -> str:
    """Return the only driver file that depends on the build, which must be `robust`."""
    constants = {
        "frame_size": build.size,
        "page_entry_count": build.entries,
        "shortlist_length": SHORTLIST_LENGTH,
        "chroma_block_size": CHROMA_BLOCK_SIZE,
        "signature_words": SIGNATURE_WORDS,
        "mask_row_words": regs.MASK_ROW_WORDS,
        "bin_part_bits": LOW_MANTISSA_WIDTH,
        "phase_bits": PHASE_WIDTH,
    }
    lines = [format_macro(f"striate_{name}", value) for name, value in constants.items()]
    return format_header("STRIATE_FORMATS_H", lines + format_structs({"striate_entry": ENTRY}))


def generate_soc_driver_sources(build: Build) -> dict[str, str]:
    """Return the name and the text of each file of the drivers that `build` can use."""
    sources = {"striate_registers.h": generate_registers_header()}
    driver_names = []
    if build.robust:
        sources["striate_formats.h"] = _generate_formats_header(build)
        driver_names += ["striate_driver", "striate_gallery"]
    elif build.pathway:
        driver_names.append("striate_paper")
    if build.cnn:
        driver_names.append("striate_program")
    file_names = [f"{name}{suffix}" for name in driver_names for suffix in (".h", ".c")]
    if build.pathway:
        file_names.append("striate_pathway.h")
    return sources | collect_driver_sources(["striate_job.h", *file_names])


def generate_soc_sources(
    build: Build, settings: Settings, name: str = DEFAULT_MODULE_NAME
) -> dict[str, str]:
    """Return the name and the text of the header of the module `name`, and of its drivers."""
    check_header_name(name)
    header = generate_c_header(build, settings, name)
    return {f"{name}.h": header, **generate_soc_driver_sources(build)}
