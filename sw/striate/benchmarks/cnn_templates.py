"""The CNN's cell-steps per second, against forward Euler integration in OpenCV."""

import numpy as np

from striate_model.cnn.template import Template
from striate_model.fixed import Floats

from ..api import Striate
from ..baselines.cnn import integrate_template
from ..cnn.templates import library
from .inputs import Random, make_silhouette, make_texture
from .measurement import BenchmarkResult, Stopwatch, check_workload

_BASELINE_NAME = "Euler on cv2.filter2D"
_MAX_OUTPUT_ERROR = 0.02
_GREY_STEP_COUNT = 64
_GREY_TIME_STEP = 1 / 16
_GREY_TARGET_RATIO = 2.5
_SILHOUETTE_COUNT = 4
_HOLE_FILLING_TARGET_RATIO = 10


def _measure_template(
    workload: str,
    template: Template,
    images: list[Floats],
    stopwatch: Stopwatch,
    clock_hz: float,
    target_ratio: float,
) -> BenchmarkResult:
    """Striate's rate includes the steps that settled tiles skip, as the baseline computes them."""
    striate = Striate("sim")
    results = [striate.cnn(template, image) for image in images]
    time_step = results[0].step
    step_count = results[0].steps if template.time else None

    def run_baseline(image: Floats) -> Floats:
        return np.asarray(integrate_template(template, image, time_step, step_count))

    for image, result in zip(images, results, strict=True):
        max_error = abs(run_baseline(image).clip(-1, 1) - result.output).max()
        check_workload(max_error < _MAX_OUTPUT_ERROR, _BASELINE_NAME)

    cell_steps_per_image = np.mean([result.steps for result in results]) * images[0].size
    images_per_second = clock_hz / np.mean([result.cycles or 0 for result in results])
    baseline = stopwatch.measure_fastest({_BASELINE_NAME: run_baseline}, images)
    height, width = images[0].shape
    return BenchmarkResult(
        workload,
        input=f"{height}x{width}",
        unit="cell-steps",
        striate_rate=images_per_second * cell_steps_per_image,
        baseline=baseline.name,
        one_core_rate=baseline.one_core * cell_steps_per_image,
        all_cores_rate=baseline.all_cores * cell_steps_per_image,
        target=target_ratio,
    )


def measure_grey_template(
    random: Random, stopwatch: Stopwatch, clock_hz: float, size: int
) -> BenchmarkResult:
    """Time a template with no zero weights, in which every cell changes at every step."""
    A, B = random.uniform(0.04, 0.12, (2, 3, 3)).round(2)
    duration = _GREY_STEP_COUNT * _GREY_TIME_STEP
    template = Template(A, B / 4, 0.05, "picture", time=duration, step=_GREY_TIME_STEP)
    images = [make_texture(random, size, 0.5)]
    return _measure_template(
        "CNN, grey 3x3", template, images, stopwatch, clock_hz, _GREY_TARGET_RATIO
    )


def measure_hole_filling(
    random: Random, stopwatch: Stopwatch, clock_hz: float, size: int
) -> BenchmarkResult:
    """Time the `hole_fill` template until it settles, on several silhouettes."""
    template = library()["hole_fill"]
    images = [np.where(make_silhouette(random, size), 1.0, -1.0) for _ in range(_SILHOUETTE_COUNT)]
    return _measure_template(
        "CNN, hole filling", template, images, stopwatch, clock_hz, _HOLE_FILLING_TARGET_RATIO
    )
