"""Error reports for the Python files that users supply."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from striate_model.errors import InputError


@contextmanager
def report_script_errors(path: Path) -> Iterator[None]:
    """Convert the block's exception to an InputError that names `path` and its failing line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        stack = traceback.extract_tb(error.__traceback__)
        line_numbers = [frame.lineno for frame in stack if frame.filename == str(path)]
        location = f"{path}, line {line_numbers[-1]}" if line_numbers else str(path)
        type_prefix = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        reason = getattr(error, "strerror", None) or f"{type_prefix}{error}"
        raise InputError(f"{location}: {reason}") from error
