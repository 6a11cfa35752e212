"""The handwritten C files, and the generated header that every driver shares."""

from collections.abc import Iterable
from importlib.resources import files

from striate_model.validation import check_argument

from .data_layout import generate_layout_header

_SHARED_FILE_NAMES = ("striate_bus.h", "striate_data.h", "striate_data.c")
_GENERATED_HEADER_NAMES = (
    *("striate_layout.h", "striate_registers.h"),
    *("striate_formats.h", "striate_video_registers.h"),
)


def read_sources(directory_name: str) -> dict[str, str]:
    """Return the name and the text of each file in one of this package's directories."""
    directory = files(__package__) / directory_name
    return {path.name: path.read_text() for path in directory.iterdir()}


def collect_driver_sources(file_names: Iterable[str]) -> dict[str, str]:
    """Return the text of the driver files `file_names`, and of those that every driver needs."""
    sources = read_sources("driver")
    selected = {name: sources[name] for name in (*_SHARED_FILE_NAMES, *file_names)}
    return {"striate_layout.h": generate_layout_header(), **selected}


def check_header_name(module_name: str) -> None:
    """Raise InputError if the header of the module `module_name` would replace a driver's file."""
    check_argument(
        f"{module_name.lower()}.h" not in (*read_sources("driver"), *_GENERATED_HEADER_NAMES),
        f"--name must differ from the names of the C driver's files, not {module_name!r}",
    )
