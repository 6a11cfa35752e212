"""`striate evaluate`."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from striate_model.errors import InputError
from striate_model.fixed import Floats
from striate_model.reference.hologram import Hologram
from striate_model.settings import Stage
from striate_model.validation import check_argument
from striate_tools.arguments import add_executor_options

from ..api import Striate
from ..filesystem import check_output_path
from ..images.io import ResizedImage
from ..labels import normalise_label
from ..recognition.evaluation import Evaluation, Trial
from ..recognition.gallery import Gallery
from ..report.pages import HTML_SUFFIXES
from .console import Console, add_fit_option, open_striate
from .recognize import add_threshold_option, print_recognition


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory",
        type=Path,
        metavar="DIR",
        help="a directory that contains gallery/LABEL/..., and either queries/LABEL/... or scenes/",
    )
    add_threshold_option(parser)
    add_fit_option(parser)
    parser.add_argument(
        "--half",
        action="store_true",
        help="enrol every second label, so that the other labels' queries must be rejected",
    )
    parser.add_argument("--peers", action="store_true", help="also evaluate SIFT, ORB and moments")
    parser.add_argument(
        "--hologram",
        action="store_true",
        help="also evaluate the paper's equations 6-8, computed on the host from whole templates",
    )
    parser.add_argument(
        "--report",
        type=Path,
        metavar="OUT.html",
        help="write a report with the scores and an image of each error",
    )
    add_executor_options(parser)
    parser.set_defaults(run=run_command)


def _compute_template(fit: str, striate: Striate, image: ResizedImage) -> Floats:
    return striate.stage(Stage.TEMPLATE, image, fit).values


def _evaluate_baselines(
    options: argparse.Namespace, console: Console, striate: Striate, evaluation: Evaluation
) -> dict[str, list[bool]]:
    """Return whether each known query's nearest entry is correct, for each selected baseline."""
    gallery = evaluation.gallery
    known_trials, _ = evaluation.split_trials()
    entry_images = [
        ResizedImage(entry.frame, entry.box, chroma=entry.chroma) for entry in gallery.entries
    ]
    query_images = [trial.image for trial in known_trials]

    nearest_indices: dict[str, list[int]] = {}
    if options.hologram:
        task = partial(_compute_template, gallery.fit)
        entry_templates = striate.map(task, console.track_progress(entry_images, "templates"))
        hologram = Hologram(list(entry_templates))
        query_templates = striate.map(task, console.track_progress(query_images, "hologram"))
        nearest_indices["hologram"] = [
            int(hologram.overlaps(template).argmax()) for template in query_templates
        ]
    if options.peers:
        from ..baselines.recognisers import RECOGNISER_FACTORIES

        for name, create_recogniser in RECOGNISER_FACTORIES.items():
            find_nearest = create_recogniser([image.colour_frame.luma for image in entry_images])
            nearest_indices[name.lower()] = [
                find_nearest(image.colour_frame.luma)
                for image in console.track_progress(query_images, name)
            ]

    labels = [*gallery.labels, None]  # A baseline that finds no match selects the last item.
    return {
        f"{name}_accuracy": [
            labels[index] == trial.true_label
            for index, trial in zip(indices, known_trials, strict=True)
        ]
        for name, indices in nearest_indices.items()
    }


def _print_refinement_time(console: Console, evaluation: Evaluation) -> None:
    durations = [
        trial.result.refine_seconds for trial in evaluation.trials if trial.result.refine_seconds
    ]
    if durations:
        console.print_note(
            f"pose refinement on the host took {1000 * np.median(durations):.1f} ms per query"
        )


def _check_label_encoding(labelled_paths: list[tuple[Path, str]]) -> None:
    for path, label in labelled_paths:
        try:
            label.encode()
        except UnicodeEncodeError:
            raise InputError(
                f"{path}: its label is not valid UTF-8, so --report cannot show it; rename {label}"
            ) from None


def _enroll_images(
    options: argparse.Namespace,
    console: Console,
    striate: Striate,
    images: list[tuple[Path, str, ResizedImage]],
) -> Gallery:
    labels = sorted({label for _, label, _ in images}, key=normalise_label)
    if options.half:
        labels = labels[::2]
    entries = [(image, label, str(path)) for path, label, image in images if label in labels]
    gallery = Gallery(options.fit)
    list(console.track_progress(striate.enroll_all(gallery, entries), "enrolling", len(entries)))
    return gallery


def _evaluate_detection(options: argparse.Namespace, console: Console) -> None:
    from .evaluate_scenes import evaluate_scenes, read_scene_set

    check_argument(
        options.threshold is None and not options.hologram,
        f"{options.directory}: --threshold and --hologram do not apply to a scene set",
    )
    gallery_paths = console.find_images([options.directory / "gallery"])
    gallery_images = list(console.load_images(gallery_paths, options.fit, "reading"))
    scenes = read_scene_set(console, options.directory / "scenes")
    if console.has_errors:  # A score on part of the data set would be misleading.
        return
    # The detector uses only the entries' frames, so they need no simulated recogniser.
    model = Striate("model", options.preset or "robust")
    evaluate_scenes(
        options, console, _enroll_images(options, console, model, gallery_images), scenes
    )


def _evaluate_recognition(options: argparse.Namespace, console: Console) -> None:
    directories = [options.directory / "gallery", options.directory / "queries"]
    gallery_paths, query_paths = (console.find_images([directory]) for directory in directories)
    if options.report:
        _check_label_encoding(gallery_paths + query_paths)
    gallery_images, queries = (
        list(console.load_images(labelled_paths, options.fit, "reading"))
        for labelled_paths in (gallery_paths, query_paths)
    )
    if console.has_errors:  # An accuracy on part of the data set would be misleading.
        return

    striate = open_striate(options, options.preset or "robust")
    gallery = _enroll_images(options, console, striate, gallery_images)
    evaluation = Evaluation(gallery, [])
    results = striate.recognize_all(gallery, (image for _, _, image in queries), options.threshold)
    true_labels = gallery.match_spellings(label for _, label, _ in queries)
    for (path, _, image), true_label, result in zip(
        console.track_progress(queries, "recognising"), true_labels, results, strict=True
    ):
        print_recognition(console, str(path), result, truth=true_label)
        evaluation.trials.append(Trial(str(path), true_label, image, result))

    outcomes = evaluation.compute_outcomes()
    outcomes |= _evaluate_baselines(options, console, striate, evaluation)
    rates = {name: sum(flags) / len(flags) if flags else None for name, flags in outcomes.items()}
    rates_text = ", ".join(f"{name} {rate:.1%}" for name, rate in rates.items() if rate is not None)
    known_count, unknown_count = map(len, evaluation.split_trials())
    summary = (
        f"{known_count} known and {unknown_count} unknown queries against {len(gallery)} entries: "
        f"{rates_text}"
    )
    if options.report:
        from ..report.accuracy import save_accuracy_report

        save_accuracy_report(options.report, evaluation, summary)
    _print_refinement_time(console, evaluation)
    console.print_result(
        summary,
        **rates,
        known=known_count,
        strangers=unknown_count,
        entries=len(gallery),
        backend=options.backend,
        preset=striate.preset,
    )


def run_command(options: argparse.Namespace, console: Console) -> None:
    gallery_directory = options.directory / "gallery"
    check_argument(gallery_directory.is_dir(), f"{gallery_directory}: no such directory")
    has_queries, has_scenes = (
        (options.directory / name).is_dir() for name in ("queries", "scenes")
    )
    check_argument(
        has_queries or has_scenes,
        f"{options.directory / 'queries'}: no such directory, nor {options.directory / 'scenes'}",
    )
    if options.report:
        check_output_path(options.report, HTML_SUFFIXES, [])
    if options.peers:
        from .. import baselines  # noqa: F401 (raises ToolError if the `peers` extra is missing)
    if has_queries and has_scenes:
        console.print_note(
            f"skipped {options.directory / 'scenes'}: the directory also has queries"
        )
    (_evaluate_recognition if has_queries else _evaluate_detection)(options, console)
