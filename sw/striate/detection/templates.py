"""The detector's templates, which are derived from a gallery's frames and cached on disk."""

import hashlib
import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

from platformdirs import user_cache_path

from striate_model.detection.enrolment import build_template
from striate_model.detection.template import Template
from striate_model.errors import InputError
from striate_tools.executor import Executor

from ..filesystem import open_atomic
from ..recognition.entry import Entry
from ..recognition.gallery import Gallery
from .segmentation import segment_entry

_CHECKSUM_SIZE = hashlib.sha256().digest_size


@cache
def _compute_model_digest() -> str:
    """Hash the source of the model, any change to which may alter a template."""
    digest = hashlib.sha256()
    for path in sorted(Path(str(files("striate_model"))).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


def _get_cache_path(entry: Entry, fit: str) -> Path:
    _, frame_digest = entry.identity
    directory = user_cache_path("striate") / f"templates-{_compute_model_digest()}"
    return directory / f"{frame_digest.hex()}-{fit}.bin"


def _read_cached_template(path: Path) -> Template | None:
    """Return None if the file is missing or damaged. Its name is part of the checksum."""
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    checksum, data = contents[:_CHECKSUM_SIZE], contents[_CHECKSUM_SIZE:]
    return pickle.loads(data) if checksum == _compute_checksum(path, data) else None


def _write_cached_template(path: Path, template: Template) -> None:
    """A failure is ignored, because it only makes the next run slower."""
    data = pickle.dumps(template)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with open_atomic(path) as file:
            file.write(_compute_checksum(path, data) + data)


def _compute_checksum(path: Path, data: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + data).digest()


def _build_entry_template(fit: str, entry: Entry) -> Template:
    segmentation = segment_entry(entry, fit)
    try:
        return build_template(entry.colour_frame, segmentation)
    except InputError as error:
        raise InputError(f"the entry {entry.label!r} from {entry.source}: {error}") from None


def load_templates(
    gallery: Gallery,
    executor: Executor | None = None,
    progress: Callable[[list[Entry]], Iterable[Entry]] = iter,
) -> list[Template]:
    """Return each entry's template. Those that are not in the cache are built on `executor`.

    `progress` wraps the list of the latter's entries in an iterable, such as a progress bar.
    """
    paths = [_get_cache_path(entry, gallery.fit) for entry in gallery.entries]
    templates = {}
    missing_entries = {}
    for path, entry in zip(paths, gallery.entries, strict=True):
        if (template := _read_cached_template(path)) is not None:
            templates[path] = template
        else:
            missing_entries[path] = replace(entry, descriptor=None)
    if missing_entries:
        task = partial(_build_entry_template, gallery.fit)
        results = (executor or Executor()).map(task, progress(list(missing_entries.values())))
        for path, template in zip(missing_entries, results, strict=True):
            _write_cached_template(path, template)
            templates[path] = template
    return [templates[path] for path in paths]
