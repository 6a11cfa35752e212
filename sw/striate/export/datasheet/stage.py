"""The sections of a stage's datasheet, which come from its component's docstring."""

from striate_model.settings import Build

from ..docstrings import read_docstring
from ..instance import CoreInstance
from .markdown import Sections

_INTRODUCTION = """\
This is one stage of Striate's SoC, and it has no registers. Its streams have no `tuser` or
`tlast`: it counts samples, so only a reset recovers from a lost one."""
_START = """\
Hold the settings' inputs constant, write any table, and then send the input. The testbench does
so with working values, which are in its `.hex` files."""
_MAP_ATTRIBUTES = ("pool_shape", "low_shape", "signature_length")


def generate_stage_sections(instance: CoreInstance, build: Build) -> Sections:
    docstring = read_docstring(type(instance.top.core))
    timing = [text for text in docstring.paragraphs[1:] if "latenc" in text]
    description = [text for text in docstring.paragraphs if text not in timing]
    formats = []
    if "robust" in instance.parameter_values:
        values = (f"`{name}` is {getattr(build.map_format, name)}" for name in _MAP_ATTRIBUTES)
        formats.append(
            f"For a map of this `size`, {', '.join(values)}. A shape is (rows, columns)."
        )
    return Sections([*description, _INTRODUCTION], formats, timing, [_START], registers=[])
