"""The HTML report of `striate evaluate`: the confusion matrix, rejection trade-off and errors."""

from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from striate_model.recognition.frame import ColourFrame

from ..recognition.evaluation import Evaluation, Trial
from .charts import BLUE, RED, create_chart
from .drawing import convert_to_rgb
from .pages import embed_pixels, embed_png, save_page

_MAX_ERRORS_SHOWN = 200
_MAX_TICK_LABELS = 60
_MAX_LABEL_LENGTH = 16


def _plot_confusion_matrix(axes: Any, evaluation: Evaluation) -> None:
    """The last row counts the unknown queries, and the last column the rejected ones."""
    labels = sorted(set(evaluation.gallery.labels))
    label_indices = {label: index for index, label in enumerate(labels)}
    counts = np.zeros((len(labels) + 1, len(labels) + 1))
    for trial in evaluation.trials:
        row = label_indices.get(trial.true_label, -1)
        column = label_indices.get(trial.result.label or "", -1)
        counts[row, column] += 1

    row_fractions = np.ma.masked_equal(counts / counts.sum(1, keepdims=True).clip(1), 0)
    diagonal = np.eye(len(counts), dtype=bool)
    for mask, colour_map in ((~diagonal, "Blues"), (diagonal, "Reds")):
        axes.imshow(np.ma.masked_where(mask, row_fractions), colour_map, vmin=-0.4, vmax=1)
    if len(labels) <= _MAX_TICK_LABELS:
        tick_labels = [label[:_MAX_LABEL_LENGTH] for label in labels]
        font_size = min(9, 300 / len(counts))
        axes.set_xticks(range(len(counts)), [*tick_labels, "no label"], rotation=90, size=font_size)
        axes.set_yticks(range(len(counts)), [*tick_labels, "unknown"], size=font_size)
        for y, x in np.argwhere(counts):
            axes.text(x, y, int(counts[y, x]), ha="center", va="center", size=font_size, color="w")
    axes.set(title="Confusion matrix", xlabel="predicted label", ylabel="true label")


def _plot_rejection_trade_off(axes: Any, evaluation: Evaluation) -> None:
    """Plot correct acceptances against correct rejections, as the minimum margin varies."""
    known_margins, unknown_margins = evaluation.compute_margins()

    def compute_percentages(min_margin: float) -> tuple[float, float]:
        rejected_fraction = np.mean(unknown_margins < min_margin)
        accepted_fraction = np.mean(known_margins >= min_margin)
        return 100 * rejected_fraction, 100 * accepted_fraction

    margins = np.unique(np.r_[known_margins, unknown_margins, np.inf])
    curve = [compute_percentages(margin) for margin in margins[margins > -np.inf]]
    axes.plot(*np.transpose(curve), color=BLUE)
    axes.plot(*compute_percentages(0), "o", color=RED, label="operating point", clip_on=False)

    _, unknown_trials = evaluation.split_trials()
    population = "unknown queries" if unknown_trials else "queries, with their true label excluded,"
    axes.set(title="Rejection trade-off", xlim=(0, 101), ylim=(0, 101))
    axes.set(xlabel=f"% of {population} rejected", ylabel="% of known queries labelled correctly")
    axes.legend(loc="lower left")
    axes.grid(alpha=0.3)


def _embed_thumbnail(frame: ColourFrame) -> str:
    return embed_pixels(np.array(convert_to_rgb(frame).reduce(2)))


def _find_failed_trials(evaluation: Evaluation) -> list[Trial]:
    """Return the trials with an incorrect result: wrong labels first, then wrong rejections."""
    labels = set(evaluation.gallery.labels)
    failed_trials = [
        trial
        for trial in evaluation.trials
        if trial.result.label != (trial.true_label if trial.true_label in labels else None)
    ]
    return sorted(
        failed_trials,
        key=lambda trial: (trial.result.label is None, trial.nearest_label == trial.true_label),
    )


def save_accuracy_report(path: Path, evaluation: Evaluation, summary: str) -> None:
    charts_png = BytesIO()
    with create_chart((11, 5.5), charts_png) as figure:
        left_axes, right_axes = figure.subplots(1, 2, width_ratios=(5, 4))
        _plot_confusion_matrix(left_axes, evaluation)
        _plot_rejection_trade_off(right_axes, evaluation)

    failed_trials = _find_failed_trials(evaluation)
    errors = []
    for trial in failed_trials[:_MAX_ERRORS_SHOWN]:
        entry_image = None
        if trial.result.nearest:
            entry = evaluation.gallery.entries[trial.result.nearest[0].entry]
            entry_image = _embed_thumbnail(entry.colour_frame)
        query_image = _embed_thumbnail(trial.image.colour_frame)
        errors.append({"trial": trial, "query_image": query_image, "entry_image": entry_image})
    save_page(
        path,
        "accuracy.html",
        summary=summary,
        charts=embed_png(charts_png),
        errors=errors,
        error_count=len(failed_trials),
    )
