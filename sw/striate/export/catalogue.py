"""The cores that `striate export` writes, and their parameters. This does not import Amaranth."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum

from striate_model.settings import CONFIGS, Build
from striate_model.validation import check_argument
from striate_model.video.catalogue import VIDEO_CORES
from striate_model.video.core import VideoCore

from ..build_overrides import (
    BUILD_PARAMETERS,
    Assignments,
    override_build,
    parse_integer_assignments,
)

DEVICES = ("ecp5",)
"""The FPGA families for which an export can add Verilog with the vendor's primitives."""


class CoreKind(Enum):
    SOC = "SoC"
    """An AXI4-Lite slave with the register map of `striate_model.registers`."""
    VIDEO = "video"
    """An AXI4-Stream video core, with an AXI4-Lite slave for its settings."""
    STAGE = "stage"
    """A part of the SoC, which has no registers."""


@dataclass(frozen=True)
class ExportableCore:
    kind: CoreKind
    summary: str
    parameter_names: tuple[str, ...]
    """The parameters that `--set` accepts."""
    default_config: str | None
    """The default of `--config`, or None if the core's parameters are not a `Build`."""


def _define_video_core(core_class: type[VideoCore]) -> ExportableCore:
    parameter_names = tuple(field.name for field in dataclasses.fields(core_class))
    summary = f"video core: {core_class.summary.partition('. ')[0].removesuffix('.')}"
    return ExportableCore(CoreKind.VIDEO, summary, parameter_names, default_config=None)


def _define_stage(summary: str, *parameter_names: str, config: str = "paper") -> ExportableCore:
    return ExportableCore(CoreKind.STAGE, f"stage: {summary}", parameter_names, config)


_PATHWAY_PARAMETERS = ("entries", "groups", "robust")
_CNN_PARAMETERS = tuple(name for name in BUILD_PARAMETERS if name not in _PATHWAY_PARAMETERS)

EXPORTABLE_CORES: Mapping[str, ExportableCore] = {
    "soc": ExportableCore(CoreKind.SOC, "the SoC", BUILD_PARAMETERS, "full"),
    "cnn": ExportableCore(CoreKind.SOC, "the SoC without the pathway", _CNN_PARAMETERS, "cnn"),
    **{name: _define_video_core(core_class) for name, core_class in VIDEO_CORES.items()},
    "frame_store": _define_stage("the frame's RAM", "size", "grey_planes"),
    "figure": _define_stage("segmentation", "size"),
    "log_polar_stage": _define_stage("a log-polar map's sampling points", "size", "robust"),
    "sampler": _define_stage("bilinear interpolation", "size"),
    "log_filter_stage": _define_stage("a 5x5 filter for a log-polar map", "size"),
    "ring_weight": _define_stage("a weight for each ring", "size"),
    "fft": _define_stage("a 1-D FFT", "size"),
    "spectrum": _define_stage("a 2-D FFT's modulus, and its inverse FFT", "size", "robust"),
    "gabor_stage": _define_stage("13x13 Gabor energy", "size", "groups"),
    "compact_gabor": _define_stage("7x7 Gabor energy", "size", "groups", "robust", config="full"),
    "pooling": _define_stage("a template's signature", "size", "robust"),
    "memory": _define_stage("the associative memory", "size", "entries", "robust"),
    "front_end": _define_stage("the recogniser's segmentation and crop", "size", config="full"),
}


def list_configs(core_name: str) -> list[str]:
    """Return the configurations from which a SoC or a stage can take its parameters."""
    return [name for name, build in CONFIGS.items() if build.cnn or core_name != "cnn"]


def _resolve_stage_build(core: ExportableCore, base: Build, assignments: Assignments) -> Build:
    """Return a stage's parameters, in which `size` is always the side of the stage's own image."""
    values = dict(assignments)
    is_robust = base.robust and "robust" in core.parameter_names and "size" not in values
    base = replace(base, pathway=True, robust=int(is_robust), low_area=0)
    build = override_build(base, values.items(), core.parameter_names)
    map_size = build.map_format.size
    check_argument(
        "size" not in values or build.size == map_size,
        f"size must be {map_size} with robust=1, not {build.size}",
    )
    return override_build(build, [("size", str(map_size))])


def resolve_parameters(
    core_name: str, config: str | None, assignments: Assignments
) -> Build | VideoCore:
    """Return the parameters of `config`, or the core's defaults, with `assignments` applied."""
    check_argument(
        core_name in EXPORTABLE_CORES,
        f"the core must be one of {', '.join(EXPORTABLE_CORES)}, not {core_name!r}",
    )
    core = EXPORTABLE_CORES[core_name]
    if core.kind is CoreKind.VIDEO:
        check_argument(config is None, f"{core_name} has no configurations, so none named {config}")
        overrides = parse_integer_assignments(assignments, core.parameter_names)
        return VIDEO_CORES[core_name].from_parameters(overrides)

    config = config or core.default_config
    configs = list_configs(core_name)
    check_argument(
        config in configs,
        f"the configuration of {core_name} must be one of {', '.join(configs)}, not {config!r}",
    )
    base = CONFIGS[str(config)]
    if core.kind is CoreKind.STAGE:
        return _resolve_stage_build(core, base, assignments)
    if core_name == "cnn":
        base = replace(base, pathway=False, robust=0)
    return override_build(base, assignments, core.parameter_names)
