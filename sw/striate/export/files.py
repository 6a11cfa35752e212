"""Writing generated files without replacing a user's own."""

from collections.abc import Mapping
from pathlib import Path

from ..filesystem import check_implicit_output, open_atomic
from ..output_history import record_output


def write_generated_files(
    output_directory: Path, contents: Mapping[str, str | bytes]
) -> list[Path]:
    """Write each of `contents` under its name, and return the paths.

    Raises InputError, and writes nothing, if it would replace a file that Striate did not write.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    files = {
        output_directory / name: content.encode() if isinstance(content, str) else content
        for name, content in contents.items()
    }
    changed_paths = [
        path for path, data in files.items() if not (path.is_file() and path.read_bytes() == data)
    ]
    for path in changed_paths:
        check_implicit_output(path)
    for path, data in files.items():
        if path in changed_paths:
            with open_atomic(path) as file:
                file.write(data)
        record_output(path, is_implicit=True)
    return list(files)
