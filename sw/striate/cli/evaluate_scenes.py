"""`striate evaluate`, for a scene set."""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from striate_model.errors import InputError
from striate_model.validation import check_argument
from striate_tools.arguments import create_executor

from ..detection.annotations import Annotation, read_annotations
from ..detection.frames import count_file_frames, read_still
from ..detection.scoring import SceneScore, combine_scores, score_scene
from ..filesystem import find_labelled_images
from ..labels import normalise_label
from ..recognition.gallery import Gallery
from .console import Console, format_cycles
from .detect import format_counts, open_detector

type SceneSet = dict[Path, list[Annotation]]
"""Each scene's image file and its ground truth."""


def read_scene_set(console: Console, directory: Path) -> SceneSet:
    """Validate every image and annotation file in `directory`, and report the invalid ones."""
    image_paths, other_paths = find_labelled_images(directory)
    annotation_paths = {
        path.with_suffix(""): path for path in other_paths if path.suffix.lower() == ".json"
    }
    scenes = {}
    for path, _ in console.track_progress(image_paths, "reading"):
        try:
            check_argument(count_file_frames(path) == 1, f"{path}: a scene must have one frame")
            check_argument(
                path.with_suffix("") in annotation_paths,
                f"{path}: has no annotation file {path.stem}.json",
            )
            scenes[path] = read_annotations(annotation_paths[path.with_suffix("")])
        except InputError as error:
            console.print_error(error)
    for stem in sorted(annotation_paths.keys() - {path.with_suffix("") for path, _ in image_paths}):
        console.print_note(f"skipped {annotation_paths[stem]}: no image has that name")
    return scenes


def _match_labels(console: Console, scenes: SceneSet, gallery: Gallery) -> SceneSet:
    """Give each annotation the gallery's spelling of its label, or None if it is not enrolled."""
    spellings = {normalise_label(label): label for label in gallery.labels}
    labels = {item.label for annotations in scenes.values() for item in annotations if item.label}
    enrolled_labels = {label: spellings.get(normalise_label(label)) for label in labels}
    if missing_labels := sorted(label for label in labels if enrolled_labels[label] is None):
        console.print_note(
            "these annotated labels are not enrolled, so their objects count as unknown: "
            + ", ".join(map(repr, missing_labels))
        )
    return {
        path: [replace(item, label=enrolled_labels.get(item.label or "")) for item in annotations]
        for path, annotations in scenes.items()
    }


def _evaluate_baselines(
    console: Console, gallery: Gallery, scenes: SceneSet
) -> dict[str, tuple[SceneScore, float]]:
    """Return each baseline's score, and its mean seconds per scene on one CPU."""
    import cv2

    from ..baselines.detection import create_detectors

    cv2.setNumThreads(1)
    results = {}
    for name, detect_objects in create_detectors(gallery):
        scores = []
        seconds = 0.0
        for path, annotations in console.track_progress(scenes.items(), name):
            image = np.asarray(read_still(path).image.convert("L"))
            start_time = time.perf_counter()
            objects = detect_objects(image)
            seconds += time.perf_counter() - start_time
            scores.append(score_scene(objects, annotations))
        results[name] = combine_scores(scores), seconds / len(scenes)
    return results


def _format_score(score: SceneScore) -> str:
    f1 = "undefined" if score.f1 is None else f"{score.f1:.3f}"
    found, false, missed = score.get_counts().values()
    return f"F1 {f1} ({found} found, {false} false, {missed} missed)"


def _format_pose_errors(fields: dict[str, Any]) -> str:
    units = (("centre", 1, " pixels"), ("rotation", 1, "\N{DEGREE SIGN}"), ("scale", 100, "%"))
    return ", ".join(
        f"{name} {factor * median:.2f} / {factor * fields[f'{name}_error_p95']:.2f}{unit}"
        for name, factor, unit in units
        if (median := fields[f"{name}_error_median"]) is not None
    )


def evaluate_scenes(
    options: argparse.Namespace, console: Console, gallery: Gallery, scenes: SceneSet
) -> None:
    scenes = _match_labels(console, scenes, gallery)
    executor = create_executor(options)
    detector = open_detector(console, options.backend, gallery, executor)
    report = None
    if options.report:
        from ..report.scene_accuracy import SceneReport

        report = SceneReport()

    scores = []
    results = detector.detect_scenes(map(read_still, scenes), executor)
    for (path, annotations), scene in zip(
        console.track_progress(scenes.items(), "detecting"), results, strict=True
    ):
        score = score_scene(scene.objects, annotations)
        scores.append(score)
        errors = [f"  missed {item.label}" for item in score.false_negatives]
        errors += [f"  false {item.label}" for item in score.false_positives]
        console.print_result(
            f"{path}: {format_counts(scene)}{format_cycles(scene.cycles)}{''.join(errors)}",
            file=str(path),
            **scene.to_json(),
            **score.get_counts(),
        )
        if report:
            report.add_scene(str(path), read_still(path), scene, score)

    total = combine_scores(scores)
    fields = total.to_json()
    totals = {"Striate": total}
    baselines = _evaluate_baselines(console, gallery, scenes) if options.peers else {}
    for name, (score, seconds) in baselines.items():
        console.print_heading(f"{name}: {_format_score(score)}, {1000 * seconds:.1f} ms per scene")
        prefix = name.lower().replace(" ", "_")
        fields |= {f"{prefix}_f1": score.f1, f"{prefix}_seconds": seconds}
        totals[name] = score
    summary = (
        f"{len(scenes)} scenes against {len(gallery)} entries: {_format_score(total)}; "
        f"{total.unknown_listed_count} objects listed as unknown, "
        f"with {total.unknown_present_count} present"
    )
    if pose_errors := _format_pose_errors(fields):
        summary += f"; median / 95th percentile errors: {pose_errors}"
    if report:
        report.save_html(options.report, summary, totals)
    console.print_result(
        summary, **fields, scenes=len(scenes), entries=len(gallery), backend=options.backend
    )
