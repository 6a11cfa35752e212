"""Checking a backend against the integer model and the float reference, stage by stage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np

from striate_model.cnn.formats import pixels_to_values
from striate_model.cnn.interpreter import ExecutionResult
from striate_model.cnn.operations import STATE
from striate_model.cnn.program import Program
from striate_model.fixed import Floats, Frame, Ints, Mask, compute_snr_db, quantise_values
from striate_model.pathway.gabor_fold import RADIUS
from striate_model.pathway.pooling import SIGNATURE_FRACTION
from striate_model.reference import pathway as reference
from striate_model.settings import (
    MAX_ORIENTATIONS,
    PAPER_STAGES,
    ROBUST_STAGES,
    Build,
    Settings,
    Stage,
)

from ..backends.model import ModelBackend
from ..backends.probes import (
    get_cnn_backend,
    get_job_build,
    get_paper_backend,
    get_stage_write_cycles,
    get_state_write_cycles,
    record_waves,
)
from ..backends.protocol import Backend, Planes
from ..backends.reference import ReferenceBackend
from ..backends.simulator import get_backend_build
from ..cnn.programs import load_program
from ..cnn.template_job import TemplateJob
from ..images.io import ResizedImage
from ..recognition.engines import Query
from .recogniser_stages import make_test_entries, run_stage

TEMPLATES = ("diffusion", "grey_edge")
"""Together these use all nine weights of A and of B, the stored bias and both roundings."""
_SIGNATURE_SHIFTS = range(-3, 5)
EXACT_DB = 300.0
"""The signal-to-error ratio that represents no error, because JSON has no infinity."""


@dataclass(frozen=True)
class Mismatch:
    """A stage's first mismatch: by write cycle on a simulator, and by index otherwise."""

    subject: str
    """`pixel`, `value`, or the name of a reported quantity that differs, such as the winner."""
    index: list[int] | None = None
    """A pixel's row and column, or a value's index."""
    actual: float | None = None
    expected: float | None = None
    cycle: int | None = None
    """The cycle in which the value was written, from the job's start. Only `sim` records it."""

    def to_json(self) -> dict[str, Any]:
        return {
            "what": self.subject,
            "place": self.index,
            "found": self.actual,
            "wanted": self.expected,
            "cycle": self.cycle,
        }

    def format_description(self) -> str:
        text = f"{self.subject} differs"
        if self.index:
            index_format = "(row {}, column {})" if len(self.index) == 2 else "{}"
            location = index_format.format(*self.index)
            text = f"{self.subject} {location} is {self.actual:.9g}, not {self.expected:.9g}"
        return text if self.cycle is None else f"{text}, in cycle {self.cycle:,}"


@dataclass(frozen=True)
class ComparisonData:
    """The data that a report needs to draw a comparison, and that a simulator needs to rerun it."""

    actual: Floats
    """The values from the backend under test."""
    expected: Floats
    """The values from the integer model."""
    job: Callable[[Backend], object] | None = None
    """Runs the same job on another backend. None for the detector, which records no waveform."""
    build: Build | None = None
    """The parameters of the hardware that ran the job."""
    write_cycle_range: tuple[int, int] | None = None
    """The first and the last cycle in which a result was written."""


@dataclass(frozen=True)
class StageCheck:
    """The comparison of one stage's output."""

    stage: str
    values: int
    """The number of values that were compared."""
    mismatches: int | None
    """The number of values that differ from the integer model's, or 1 if only a reported quantity
    (such as the winner) differs. None for the float reference, which is not bit-exact."""
    db: float
    """The signal-to-error ratio against the float reference, including all earlier stages' errors.
    For the paper's pathway, the reference has 180 orientations."""
    db_off_peak: float | None
    """For the template stage, `db` without the 13x13 pixels around the central peak."""
    cycles: int | None
    template: str | None = None
    """For the stage `cnn`, the name of the template or program."""
    first: Mismatch | None = None
    evidence: ComparisonData | None = field(default=None, repr=False, compare=False)

    @property
    def name(self) -> str:
        return f"{self.stage} {self.template}" if self.template else self.stage

    @property
    def level(self) -> str:
        """`db` as text."""
        return "exact" if self.db == EXACT_DB else f"{self.db:.1f}"

    def to_json(self) -> dict[str, Any]:
        return {
            "stage": self.stage,
            "values": self.values,
            "mismatches": self.mismatches,
            "db": self.db,
            "db_off_peak": self.db_off_peak,
            "cycles": self.cycles,
            "template": self.template,
            "first": self.first.to_json() if self.first else None,
        }

    def where(self) -> str:
        """Return a description of the first mismatch, or "" if there is none."""
        return self.first.format_description() if self.first else ""

    def save_waves(self, path: Path) -> None:
        """Rerun the job on a tracing simulator, and save the waveform around the first mismatch."""
        assert self.evidence
        assert self.evidence.build
        assert self.evidence.job
        assert self.first
        cycle = self.first.cycle or self.cycles or 0
        record_waves(self.evidence.build, self.evidence.job, cycle, path)


def _compute_db(actual: Floats, reference_values: Floats) -> float:
    return round(float(np.clip(compute_snr_db(actual, reference_values), -EXACT_DB, EXACT_DB)), 2)


def _make_off_peak_mask(size: int) -> Mask:
    """Return a mask of the pixels over RADIUS from index (0, 0) in either axis, with wrapping."""
    is_distant = abs(np.fft.fftfreq(size, 1 / size)) > RADIUS
    return np.asarray(is_distant | is_distant[:, None])


def _find_first_mismatch(actual: Floats, expected: Floats, write_cycles: Ints | None) -> Mismatch:
    """Return the mismatch with the lowest write cycle or, without `write_cycles`, the lowest index.

    `write_cycles` may cover only the leading rows or columns, if the others are mirror images.
    """
    differs = actual != expected
    if write_cycles is None:
        index = np.unravel_index(differs.argmax(), differs.shape)
        cycle = None
    else:
        written_region = tuple(slice(length) for length in write_cycles.shape)
        mismatch_cycles = np.where(differs[written_region], write_cycles, np.inf)
        index = np.unravel_index(mismatch_cycles.argmin(), write_cycles.shape)
        cycle = int(mismatch_cycles.min()) or None
    return Mismatch(
        "pixel" if actual.ndim > 1 else "value",
        [int(coordinate) for coordinate in index[-2:]],
        float(actual[index]),
        float(expected[index]),
        cycle,
    )


def _add_model_comparison(
    check: StageCheck,
    backend: Backend,
    job: Callable[[Backend], object],
    *,
    actual: Floats,
    expected: Floats,
    write_cycles: Ints | None,
    quantities_equal: dict[str, bool],
) -> StageCheck:
    """Return `check` with the result of comparing `actual` with the integer model's `expected`.

    `backend` is the one that ran `job`. `quantities_equal` has an item for each reported quantity
    other than the values: its name, and whether it equals the integer model's.
    """
    cycle_range = None
    if write_cycles is not None:
        cycle_range = (int(write_cycles.min()), int(write_cycles.max()))
    data = ComparisonData(actual, expected, job, get_job_build(backend), cycle_range)
    check = replace(check, evidence=data)
    if isinstance(backend, ReferenceBackend):
        return check

    differing_value_count = int(np.count_nonzero(actual != expected))
    differing_quantities = [name for name, is_equal in quantities_equal.items() if not is_equal]
    if differing_value_count:
        first = _find_first_mismatch(actual, expected, write_cycles)
        return replace(check, mismatches=differing_value_count, first=first)
    if differing_quantities:
        return replace(check, mismatches=1, first=Mismatch(differing_quantities[0]))
    return replace(check, mismatches=0)


def _stack_outputs(result: ExecutionResult) -> Floats:
    return np.array(list(result.outputs.values()))


def _compare_execution(backend: Backend, program: Program, inputs: Planes) -> StageCheck:
    """Compare a program's output planes, counters and exit status.

    The dB figure is for the outputs clipped to -1 to 1.
    """
    job = methodcaller("run_program", program, inputs)
    result = job(backend)
    model_result = result if type(backend) is ModelBackend else job(ModelBackend())
    reference_result = result if type(backend) is ReferenceBackend else job(ReferenceBackend())

    actual = _stack_outputs(result)
    db = _compute_db(actual.clip(-1, 1), _stack_outputs(reference_result).clip(-1, 1))
    status = replace(result, outputs={}, cycles=None)
    model_status = replace(model_result, outputs={}, cycles=None)
    outputs_only_state = list(program.outputs.values()) == [STATE]
    return _add_model_comparison(
        StageCheck("cnn", actual.size, None, db, None, result.cycles, program.name),
        get_cnn_backend(backend),
        job,
        actual=actual,
        expected=_stack_outputs(model_result),
        write_cycles=get_state_write_cycles(backend, actual.shape) if outputs_only_state else None,
        quantities_equal={"the step count or the exit status": status == model_status},
    )


def compare_cnn(backend: Backend, job: TemplateJob) -> StageCheck:
    return _compare_execution(backend, job.program, job.inputs)


def compare_program(backend: Backend, name: str, image: Frame) -> StageCheck:
    """Compare the program called `name`, with `image` as each of its inputs."""
    program = load_program(name)
    inputs = dict.fromkeys(program.inputs, pixels_to_values(image))
    return _compare_execution(backend, program, inputs)


def compare_pathway(backend: Backend, frame: Frame, settings: Settings) -> Iterator[StageCheck]:
    """Compare each stage of the paper's pathway.

    The overlaps stage searches the reference's signature, rotated by each of _SIGNATURE_SHIFTS.
    """
    trace = reference.Trace.from_frame(frame, replace(settings, orientations=MAX_ORIENTATIONS))
    signatures = np.array([np.roll(trace.signature, shift) for shift in _SIGNATURE_SHIFTS])
    quantised_signatures = quantise_values(signatures, SIGNATURE_FRACTION)
    off_peak = _make_off_peak_mask(len(frame))

    backend = get_paper_backend(backend)
    for stage in PAPER_STAGES:
        name = stage.name.lower()
        if stage is Stage.OVERLAPS:
            job = methodcaller("search_signatures", frame, settings, quantised_signatures)
            reference_values = reference.compute_overlaps(trace.signature, signatures)
        else:
            job = methodcaller("run_pathway", frame, settings, stage)
            reference_values = getattr(trace, name)
        actual = job(backend)
        expected = job(ModelBackend())

        db = _compute_db(actual.values, reference_values)
        db_off_peak = None
        if stage is Stage.TEMPLATE:
            db_off_peak = _compute_db(actual.values[off_peak], reference_values[off_peak])
        yield _add_model_comparison(
            StageCheck(name, reference_values.size, None, db, db_off_peak, actual.cycles),
            backend,
            job,
            actual=actual.values,
            expected=expected.values,
            write_cycles=get_stage_write_cycles(backend, stage, reference_values.shape),
            quantities_equal={
                "the figure's geometry": actual.found == expected.found,
                "the winner": actual.winner == expected.winner,
                "the low-frequency spectrum": np.array_equal(actual.bins, expected.bins),
            },
        )


def compare_recogniser(backend: Backend, query: Query) -> Iterator[StageCheck]:
    """Compare each stage of the `robust` recogniser.

    The entries are the query's frame in each of its four right-angle rotations.
    """
    entries = make_test_entries(query)
    for stage in ROBUST_STAGES:
        job = partial(run_stage, query, stage, entries)
        actual = job(backend)
        expected = job(ModelBackend())
        db = _compute_db(actual.values, job(ReferenceBackend()).values)
        yield _add_model_comparison(
            StageCheck(stage.name.lower(), actual.values.size, None, db, None, actual.cycles),
            backend,
            job,
            actual=actual.values,
            expected=expected.values,
            write_cycles=get_stage_write_cycles(backend, stage, actual.values.shape),
            quantities_equal={
                "the object's measurement": actual.measurement == expected.measurement
            },
        )


def compare_stages(
    backend: Backend, image: ResizedImage, settings: Settings, fit: str = "pad"
) -> Iterator[StageCheck]:
    """Compare the preset's stages if the backend has a pathway, and TEMPLATES if it has a CNN."""
    build = get_backend_build(backend)
    if build.pathway and settings.find_figure:
        yield from compare_recogniser(backend, Query(image.colour_frame, settings, fit == "crop"))
    elif build.pathway:
        yield from compare_pathway(backend, image.frame, settings)
    if build.cnn:
        for template in TEMPLATES:
            yield compare_cnn(backend, TemplateJob.from_template(template, image.frame))
