"""Finding and reading input files, and writing output files atomically."""

import errno
import os
import runpy
import shutil
import stat
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from striate_model.errors import InputError
from striate_tools.scripts import report_script_errors

from .labels import unify_labels
from .output_history import is_implicit_output, record_output

IMAGE_SUFFIXES = {
    *(".bmp", ".gif", ".png", ".tif", ".tiff", ".webp"),
    *(".jfif", ".jpe", ".jpeg", ".jpg"),
    *(".pbm", ".pgm", ".pnm", ".ppm"),
    *(".apng", ".avif", ".heic", ".heif", ".hif"),
}
UNSUPPORTED_IMAGE_SUFFIXES = {
    *(".j2c", ".j2k", ".jp2", ".jpf", ".jpx", ".jls", ".jxl", ".jxr", ".qoi", ".bpg", ".wdp"),
    *(".cin", ".dds", ".dpx", ".exr", ".hdr", ".pam", ".pfm", ".pcx", ".ras", ".sgi", ".tga"),
    *(".dcm", ".fit", ".fits", ".fts", ".icns", ".ico", ".psd", ".xbm", ".xcf", ".xpm"),
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".raw", ".rw2", ".srw"),
    *(".emf", ".eps", ".svg", ".wmf"),
}
MAX_TEXT_BYTES = 1_000_000


def read_text(path: Path) -> str:
    """Return a text file's contents with normalised line endings. The encoding is detected."""
    from charset_normalizer import from_bytes

    with path.open("rb") as file:
        data = file.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{path}: larger than {MAX_TEXT_BYTES:,} bytes")
    text = from_bytes(data, threshold=1).best()
    if text is None:
        raise InputError(f"{path}: not a text file")
    return "\n".join(str(text).splitlines())


def load_python_variable(path: Path, name: str, *allowed_types: type[Any]) -> Any:
    """Execute the Python script at `path`, and return its global variable `name`.

    Raises InputError if the script raises, or if the value is not of one of `allowed_types`.
    """
    with report_script_errors(path):
        value = runpy.run_path(str(path)).get(name)
    if not isinstance(value, allowed_types):
        type_names = " or ".join(allowed_type.__name__ for allowed_type in allowed_types)
        raise InputError(f"{path}: the script must assign a {type_names} to the variable `{name}`")
    return value


def _select_visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))


def _walk_visible_files(root: Path) -> Iterator[Path]:
    """Yield the files under `root` that are not hidden, following symbolic links but not cycles."""

    def raise_error(error: OSError) -> None:
        raise error

    visited: set[Path] = set()
    for name, subdirectories, file_names in os.walk(root, onerror=raise_error, followlinks=True):
        directory = Path(name)
        resolved = directory.resolve()
        if resolved in visited and resolved in map(Path.resolve, directory.parents):
            subdirectories.clear()
            continue
        visited.add(resolved)
        subdirectories[:] = _select_visible(subdirectories)
        for file_name in _select_visible(file_names):
            yield directory / file_name


def find_labelled_images(path: Path) -> tuple[list[tuple[Path, str]], list[Path]]:
    """Return the images at `path` with their labels, and the visible files that are not images.

    If `path` is a directory, the name of each immediate subdirectory labels every image below it.
    Any other image is labelled with its file name, without the suffix.
    """
    if not path.is_dir():
        return [(path, path.stem)], []

    images = []
    skipped_files = []
    for file in _walk_visible_files(path):
        if file.suffix.lower() in IMAGE_SUFFIXES:
            parts = file.relative_to(path).parts
            images.append((file, parts[0] if len(parts) > 1 else file.stem))
        else:
            skipped_files.append(file)
    if not images:
        raise InputError(f"{path}: the directory contains no images")
    files, labels = zip(*images, strict=True)
    return list(zip(files, unify_labels(labels), strict=True)), skipped_files


def _get_replacement_error(path: Path) -> str | None:
    """Return the reason why an existing `path` must not be replaced, if there is one.

    A rename ignores the file's permissions, and so does the superuser.
    """
    if not path.exists():
        return None
    if not path.is_file():
        return "is a directory" if path.is_dir() else "is not a regular file"
    write_bits = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
    if not (path.stat().st_mode & write_bits and os.access(path, os.W_OK)):
        return "is write-protected"
    return None


def check_output_path(path: Path, suffixes: tuple[str, ...], inputs: list[Path]) -> None:
    """Raise InputError if `path` cannot be written, or would overwrite one of `inputs`.

    Commands call this before they start any work.
    """
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the file name must end in {' or '.join(suffixes)}")
    if reason := _get_replacement_error(path):
        raise InputError(f"{path}: {reason}")
    if not path.resolve().parent.is_dir():
        raise InputError(f"{path}: the parent directory does not exist")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path}: is also an input, and would be overwritten")


def check_implicit_output(path: Path) -> None:
    """Raise InputError if writing `path`, which the user did not name, could lose data.

    It may replace only a file that `record_output` recorded as implicit, and that is unchanged.
    """
    if reason := _get_replacement_error(path):
        raise InputError(f"{path}: {reason}")
    if path.exists() and not is_implicit_output(path):
        raise InputError(
            f"{path}: would be overwritten, but is not an unchanged output of an earlier run; "
            "move or delete it, or choose another output name"
        )


@contextmanager
def guard_output_directory(directory: Path, patterns: Iterable[str]) -> Iterator[None]:
    """Let the block write the files in `directory` that match the glob `patterns`.

    They are checked as implicit outputs before the block, and recorded after it, even if it raises.
    """
    patterns = list(patterns)

    def find_files() -> list[Path]:
        return [path for pattern in patterns for path in directory.glob(pattern) if path.is_file()]

    for path in find_files():
        check_implicit_output(path)
    try:
        yield
    finally:
        for path in find_files():
            record_output(path, is_implicit=True)


def _format_temporary_name(target: Path, unique_id: str) -> str:
    """Hash the target's name, so that the result's length does not depend on it."""
    return f".{zlib.crc32(os.fsencode(target.name)):08x}-{unique_id}.partial"


def find_temporary_files(path: Path) -> Iterator[Path]:
    """Yield the temporary files of `open_atomic(path)`, in use or left by a killed process."""
    target = path.resolve()
    return target.parent.glob(_format_temporary_name(target, "*"))


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file in the directory of `path`, then sync it and rename it to `path`.

    If the block raises, `path` is unchanged. An existing file's permissions are preserved. Raises
    PermissionError if it is write-protected.
    """
    if reason := _get_replacement_error(path):
        raise PermissionError(errno.EACCES, reason, str(path))
    target = path.resolve()
    temporary_path = target.with_name(_format_temporary_name(target, uuid.uuid4().hex))
    try:
        with temporary_path.open("xb+") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)
