"""The C headers that declare a SoC's register map."""

from collections.abc import Iterable

from striate_host.firmware import build_register_writes
from striate_model import registers as regs
from striate_model.pathway.outputs import make_tables
from striate_model.settings import Build, Kind, Settings, Stage

from .c_syntax import (
    format_enum_macros,
    format_field_macros,
    format_header,
    format_macro,
    format_register_macros,
)
from .cnn_header import format_cnn_macros
from .tables_header import format_register_writes

DEFAULT_MODULE_NAME = "striate_soc"
_DEFAULT_PREFIX = "striate"
_CONFIGURE_FUNCTION = """
/* Loads the pathway's settings and tables. Call it once after reset. */
static inline void {prefix}_configure(volatile uint32_t *base) {{
    const uint32_t *run;
    uint32_t index;
    for (run = {prefix}_register_writes; run[0]; run += 2 + run[0]) {{
        for (index = 0; index < run[0]; ++index) base[run[1] / 4 + index] = run[2 + index];
    }}
}}"""


def pack_version(version: tuple[int, int]) -> int:
    """Return the register `version` for a major and a minor version."""
    major, minor = version
    return regs.VERSION.pack_fields(major=major, minor=minor)


def _format_registers(prefix: str, registers: Iterable[regs.Register]) -> list[str]:
    return [
        format_macro(f"{prefix}_identifier", regs.IDENTIFIER),
        *format_enum_macros(f"{prefix}_stage", Stage),
        *format_enum_macros(f"{prefix}_parts", regs.Job),
        *format_enum_macros(f"{prefix}_kind", Kind),
        *(line for register in registers for line in format_register_macros(prefix, register)),
    ]


def _format_entry_words(prefix: str) -> list[str]:
    return [
        "",
        "/* The fields of a word of the windows `candidates` and `limits`. */",
        *format_field_macros(prefix, regs.CANDIDATE),
        *format_field_macros(prefix, regs.LIMIT),
    ]


def _format_pathway_settings(prefix: str, build: Build, settings: Settings) -> list[str]:
    writes = build_register_writes(make_tables(settings, build.map_format), build)
    tables = {region.address: region.name for region in regs.MEMORY_REGIONS}
    return [
        "",
        "/* The pathway's settings and tables. To load them through a `striate_bus`, pass the",
        " * array to `striate_apply_writes`. */",
        *format_register_writes(prefix, f"{prefix}_register_writes", writes, tables),
        _CONFIGURE_FUNCTION.format(prefix=prefix),
    ]


def generate_c_header(
    build: Build, settings: Settings, module_name: str = DEFAULT_MODULE_NAME
) -> str:
    """Return the header of one exported SoC. It includes no other file of the export.

    Its identifiers start with `module_name`, or with `striate` for DEFAULT_MODULE_NAME.
    """
    prefix = _DEFAULT_PREFIX if module_name == DEFAULT_MODULE_NAME else module_name
    lines = [
        "/* An address is a byte offset from the SoC's base address. */",
        *(
            format_macro(f"{prefix}_parameter_{name}", value)
            for name, value in build.to_fields().items()
        ),
        format_macro(f"{prefix}_expected_version", pack_version(regs.get_version(build))),
        *_format_registers(
            prefix, (item for item in regs.REGISTERS if regs.is_mapped(item, build))
        ),
    ]
    for region in regs.MEMORY_REGIONS:
        if regs.is_mapped(region, build):
            lines += [
                "",
                format_macro(f"{prefix}_{region.name}_window", region.address, region.doc),
                format_macro(f"{prefix}_{region.name}_words", region.get_word_count(build)),
            ]
    if build.robust:
        lines += _format_entry_words(prefix)
    if build.cnn:
        lines += format_cnn_macros(prefix)
    if build.pathway:
        lines += _format_pathway_settings(prefix, build, settings)
    return format_header(f"{prefix.upper()}_H", lines)


def generate_registers_header() -> str:
    """Return the drivers' header, which has the registers of every build and no build's sizes."""
    prefix = _DEFAULT_PREFIX
    paper_version, robust_version = regs.PATHWAY_VERSIONS
    paper_build = Build()
    signature_word_count = paper_build.map_format.signature_length // 2
    lines = [
        "/* The registers and windows of every build of the SoC, for the drivers. */",
        format_macro(f"{prefix}_paper_soc_version", pack_version(paper_version)),
        format_macro(f"{prefix}_robust_soc_version", pack_version(robust_version)),
        format_macro(f"{prefix}_cnn_soc_version", pack_version(regs.CNN_VERSION)),
        format_macro(
            f"{prefix}_paper_signature_word_pixels",
            paper_build.size**2 // signature_word_count,
            "frame pixels per word of a signature, unless the build is `robust`",
        ),
        *_format_registers(prefix, regs.REGISTERS),
        "",
        *(
            format_macro(f"{prefix}_{region.name}_window", region.address)
            for region in regs.MEMORY_REGIONS
        ),
        *_format_entry_words(prefix),
        *format_cnn_macros(prefix),
    ]
    return format_header("STRIATE_REGISTERS_H", lines)
