"""Which configurations fit a board, from the reports of earlier builds in `routed/`."""

import json
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from importlib.resources import files
from typing import Any

from striate_model.settings import CLOCKS_MHZ, CONFIGS, Build

from .registry import BOARDS, CAMERA_BOARD, CAMERA_CONFIG
from .resources import Resources, estimate_min_resources

type BuildRecord = dict[str, Any]
"""The contents of a build's `report.json`."""


class FitStatus(StrEnum):
    ROUTED = "routed"
    """A build for this board met its clock."""
    FITS_BY_COUNT = "fits by count"
    """The resources of a build for this FPGA family are within the device's capacity."""
    TOO_LARGE = "too large"
    NOT_MEASURED = "not measured"
    """The family has no build of this design, and its lower bound is within the capacity."""


@dataclass(frozen=True)
class Fit:
    """Whether one design fits one board."""

    config: str
    overrides: dict[str, int]
    """The parameters that differ from the configuration's."""
    status: FitStatus
    clock_mhz: float
    """The default clock on this board."""
    resources: Resources | None = None
    """The measured resources, with the LUTs that nextpnr's packer adds."""
    excesses: dict[str, int] = field(default_factory=dict)
    """The resources that exceed the capacity. Without `resources`, they are lower bounds."""
    fmax_mhz: float | None = None

    @property
    def is_within_capacity(self) -> bool:
        return self.status in (FitStatus.ROUTED, FitStatus.FITS_BY_COUNT)


@cache
def _read_build_records() -> list[BuildRecord]:
    paths = sorted((files(__package__) / "routed").iterdir(), key=lambda path: path.name)
    return [json.loads(path.read_text()) for path in paths if path.name.endswith(".json")]


def _get_resources(record: BuildRecord) -> Resources:
    luts = record.get("packed_luts") or record["luts"]
    return Resources(record["multipliers"], record["block_rams"], luts, record["flip_flops"])


def _find_routed_clock(records: list[BuildRecord], clock_mhz: float) -> float | None:
    """Return the routed clock of a build that made a bitstream and meets `clock_mhz`."""
    fmax_mhz = max((record["fmax_mhz"] for record in records if record["bitstream"]), default=0)
    return fmax_mhz if fmax_mhz >= clock_mhz else None


def _assess_design(
    board_name: str, board: Any, config: str, build: Build, family_records: list[BuildRecord]
) -> Fit:
    overrides = dict(sorted(build.to_fields().items() - CONFIGS[config].to_fields().items()))
    clock_mhz = board.find_default_clock_frequency(1e6 * CLOCKS_MHZ[config]) / 1e6
    records = [
        record
        for record in family_records
        if record["config"] == config and Build.from_fields(record["parameters"]) == build
    ]
    if not records:
        excesses = estimate_min_resources(build).find_excesses(board.capacity)
        status = FitStatus.TOO_LARGE if excesses else FitStatus.NOT_MEASURED
        return Fit(config, overrides, status, clock_mhz, excesses=excesses)

    board_records = [record for record in records if record["board"] == board_name]
    resources = _get_resources((board_records or records)[0])
    if excesses := resources.find_excesses(board.capacity):
        return Fit(config, overrides, FitStatus.TOO_LARGE, clock_mhz, resources, excesses)
    fmax_mhz = _find_routed_clock(board_records, clock_mhz)
    status = FitStatus.ROUTED if fmax_mhz else FitStatus.FITS_BY_COUNT
    return Fit(config, overrides, status, clock_mhz, resources, fmax_mhz=fmax_mhz)


def _assess_config(
    board_name: str, board: Any, config: str, family_records: list[BuildRecord]
) -> list[Fit]:
    """Return the fit of `config`, and of each recorded variant that has a better status."""
    fit = _assess_design(board_name, board, config, CONFIGS[config], family_records)
    variants = dict.fromkeys(
        Build.from_fields(record["parameters"])
        for record in family_records
        if record["config"] == config
    )
    variant_fits = [
        _assess_design(board_name, board, config, build, family_records) for build in variants
    ]
    ranking = list(FitStatus)
    return [fit] + [
        variant_fit
        for variant_fit in variant_fits
        if variant_fit.is_within_capacity
        and ranking.index(variant_fit.status) < ranking.index(fit.status)
    ]


def _assess_camera(records: list[BuildRecord]) -> list[Fit]:
    return [
        Fit(
            CAMERA_CONFIG,
            {},
            FitStatus.ROUTED,
            record["clock_mhz"],
            _get_resources(record),
            fmax_mhz=record["fmax_mhz"],
        )
        for record in records
        if record["config"] == CAMERA_CONFIG and record["bitstream"] and not record["ethernet"]
    ]


def list_fits(board_name: str, board: Any) -> list[Fit]:
    """Return the fit of each configuration on `board`, which `load_board(board_name)` returned."""
    family_records = [
        record
        for record in _read_build_records()
        if type(BOARDS[record["board"]].synthesis_platform) is type(board.synthesis_platform)
    ]
    fits = [
        fit
        for config in CONFIGS
        for fit in _assess_config(board_name, board, config, family_records)
    ]
    if board_name == CAMERA_BOARD:
        fits += _assess_camera(family_records)
    return fits
