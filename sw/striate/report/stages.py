"""The HTML report of `striate compare`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from striate_model.cnn.formats import values_to_pixels
from striate_model.fixed import Floats
from striate_model.settings import Stage

from ..verification.compare import StageCheck
from .drawing import render_difference, render_stage
from .pages import embed_pixels, save_page

_SIGNATURE_ROW_COUNT = 8


def _render_images(check: StageCheck) -> dict[str, str]:
    """Return data URIs of the actual and expected values, at one scale, and of their difference."""
    assert check.evidence
    pair: Floats = np.array([check.evidence.actual, check.evidence.expected])
    if check.stage == "cnn":
        pair = pair.reshape(2, -1, pair.shape[-1])  # Stack the output planes vertically.
        actual, expected = values_to_pixels(pair)
    elif check.stage == "detection":
        actual, expected = pair.astype(np.uint8)
    else:
        stage = Stage[check.stage.upper()]
        if stage is Stage.PATCH:  # Join the two gradients horizontally.
            pair = np.concatenate(list(pair.swapaxes(0, 1)), -1)
        if pair.ndim == 2:  # Reshape each vector to an image.
            pair = pair.reshape(2, _SIGNATURE_ROW_COUNT if stage is Stage.SIGNATURE else 1, -1)
        actual, expected = render_stage(stage, pair)
    difference = pair[0] - pair[1]
    if check.stage == "spectrum":
        difference = np.fft.fftshift(difference)
    return {
        "actual": embed_pixels(actual),
        "expected": embed_pixels(expected),
        "difference": embed_pixels(render_difference(difference)),
    }


def _make_row(check: StageCheck) -> dict[str, Any]:
    assert check.evidence
    return check.to_json() | {
        "name": check.name,
        "images": _render_images(check),
        "mismatch_text": check.where(),
        "db_text": check.level,
        "write_cycle_range": check.evidence.write_cycle_range,
    }


@dataclass
class ComparisonReport:
    """Accumulates a report. To save memory, it keeps each check's images but not its values."""

    backend: str
    preset: str
    files: list[dict[str, Any]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """Errors other than mismatches, such as images that could not be read."""

    def add_file(self, name: str, checks: list[StageCheck], waves_path: Path | None = None) -> None:
        rows = [_make_row(check) for check in checks]
        self.files.append(
            {
                "name": name,
                "rows": rows,
                "max_cycles": max(check.cycles or 0 for check in checks),
                "first_failure": next((row for row in rows if row["mismatches"]), None),
                "waves_path": waves_path,
            }
        )

    def save_html(self, path: Path) -> None:
        save_page(
            path,
            "stages.html",
            backend=self.backend,
            preset=self.preset,
            files=self.files,
            errors=self.errors,
        )
