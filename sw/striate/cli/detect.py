"""`striate detect`."""

import argparse
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from striate_model.errors import InputError
from striate_model.validation import check_argument
from striate_tools.arguments import add_executor_options, create_executor
from striate_tools.executor import Executor

from ..backends.registry import open_backend
from ..cnn.frame_directory import get_natural_sort_key
from ..detection.detector import SceneDetector
from ..detection.engines import get_engine_name
from ..detection.frames import SourceImage, count_file_frames, read_file_frames
from ..detection.result import DetectedObject, Scene
from ..detection.tiling import MAX_TILE_COUNT
from ..filesystem import check_implicit_output, check_output_path
from ..output_history import record_output
from ..recognition.gallery import Gallery
from ..report.drawing import format_pose, save_png
from ..report.scene_drawing import draw_scene
from .console import Console, escape_unprintable, format_cycles


class InputFrame(NamedTuple):
    path: Path
    frame_index: int | None
    """None for a still image."""
    source: SourceImage

    @property
    def name(self) -> str:
        suffix = "" if self.frame_index is None else f", frame {self.frame_index}"
        return f"{self.path}{suffix}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gallery", type=Path, metavar="GALLERY.npz")
    parser.add_argument(
        "paths",
        type=Path,
        nargs="+",
        metavar="IMAGE",
        help="an image, a file with several frames, or a directory",
    )
    parser.add_argument(
        "--draw",
        type=Path,
        metavar="OUT.png",
        help="draw each object's outline and label; "
        "frames after the first are saved as OUT-0001.png and so on",
    )
    add_executor_options(parser)
    parser.set_defaults(run=run_command)


def open_detector(
    console: Console, backend_name: str, gallery: Gallery, executor: Executor
) -> SceneDetector:
    return SceneDetector(
        get_engine_name(open_backend(backend_name)),
        gallery,
        executor,
        lambda entries: console.track_progress(entries, "building templates"),
    )


def find_input_files(console: Console, paths: list[Path]) -> list[Path]:
    """Return the files in `paths`, with each directory's images in frame order."""
    files = []
    for path in paths:
        images = [file for file, _ in console.find_images([path])]
        files += sorted(images, key=lambda file: (file.parent, get_natural_sort_key(file)))
    return files


def read_input_frames(
    paths: list[Path], report_error: Callable[[InputError], None]
) -> Iterator[InputFrame]:
    """Yield every frame of each readable file, and report the other files."""
    for path in paths:
        try:
            is_sequence = count_file_frames(path) > 1
            for index, source in enumerate(read_file_frames(path)):
                yield InputFrame(path, index if is_sequence or index else None, source)
        except InputError as error:
            report_error(error)


def _format_object(detected: DetectedObject, label_width: int) -> str:
    label = escape_unprintable(detected.label or "(unknown)").ljust(label_width)
    if detected.label is None:
        x, y = detected.centre
        return f"  {label}  radius {detected.radius:.0f} at ({x:.0f}, {y:.0f})"
    return f"  {label}  score {detected.score:.2f}  {format_pose(detected)}"


def format_counts(scene: Scene) -> str:
    """Return the number of objects, and then the number with each label."""
    counts = scene.count_labels()
    parts = [f"{counts[label]} {label}" for label in sorted(filter(None, counts))]
    if counts[None]:
        parts.append(f"{counts[None]} unknown")
    if not parts:
        return "no objects"
    return f"{len(scene)} object{'' if len(scene) == 1 else 's'}: {', '.join(parts)}"


def print_scene(console: Console, name: str, scene: Scene, **fields: Any) -> None:
    """Print the counts and then a line per object, or one JSON line that starts with `fields`."""
    text = f"{name}: {format_counts(scene)}{format_cycles(scene.cycles)}"
    console.print_result(text, **fields, **scene.to_json())
    label_width = max((len(detected.label or "(unknown)") for detected in scene), default=0)
    for detected in sorted(scene, key=lambda item: (item.label is None, item.label or "")):
        console.print_heading(_format_object(detected, label_width))


def _get_drawing_path(first_path: Path, index: int) -> Path:
    return first_path.with_stem(f"{first_path.stem}-{index:04}") if index else first_path


def _check_drawing_paths(first_path: Path, gallery_path: Path, input_paths: list[Path]) -> None:
    check_output_path(first_path, (".png",), [gallery_path, *input_paths])
    frame_count = 0
    for path in input_paths:
        with suppress(InputError):  # an invalid file is reported when it is read
            frame_count += count_file_frames(path)
    resolved_inputs = {path.resolve() for path in input_paths}
    for index in range(1, frame_count):
        path = _get_drawing_path(first_path, index)
        check_argument(
            path.resolve() not in resolved_inputs,
            f"{path}: is also an input, and would be overwritten",
        )
        check_implicit_output(path)


def _save_drawing(first_path: Path, index: int, source: SourceImage, scene: Scene) -> Path:
    path = _get_drawing_path(first_path, index)
    if index:  # A pipe's frames could not be counted beforehand.
        check_implicit_output(path)
    save_png(path, draw_scene(source, scene.objects))
    record_output(path, is_implicit=index > 0)
    return path


def run_command(options: argparse.Namespace, console: Console) -> None:
    executor = create_executor(options)
    gallery = Gallery.load(options.gallery)
    paths = find_input_files(console, options.paths)
    if options.draw:
        _check_drawing_paths(options.draw, options.gallery, paths)
    detector = open_detector(console, options.backend, gallery, executor)

    pending_frames = deque[InputFrame]()

    def generate_sources() -> Iterator[SourceImage]:
        for frame in read_input_frames(paths, console.print_error):
            pending_frames.append(frame)
            yield frame.source

    scenes = detector.detect_scenes(generate_sources(), executor)
    for index, scene in enumerate(console.track_progress(scenes, "detecting")):
        frame = pending_frames.popleft()
        fields = {"file": str(frame.path), "frame": frame.frame_index}
        if options.draw:
            fields["drawing"] = str(_save_drawing(options.draw, index, frame.source, scene))
        print_scene(console, frame.name, scene, **fields)
        if scene.is_undersampled:
            console.print_note(
                f"{frame.name}: the gallery's smallest objects may be missing, because they are "
                f"too small for the detector even with the finest tiles (at most {MAX_TILE_COUNT})"
            )
