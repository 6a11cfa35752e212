"""An exportable core with its parameters and its module name."""

from collections.abc import Mapping
from dataclasses import dataclass

from amaranth.lib import wiring

from striate_hw.cores import CORES
from striate_hw.ports import FlatPorts
from striate_hw.soc import Soc
from striate_hw.video.catalogue import make_video_component
from striate_model.settings import PRESETS, Build, Settings
from striate_model.validation import check_argument
from striate_model.video.core import VideoCore

from .catalogue import EXPORTABLE_CORES, CoreKind, resolve_parameters
from .names import check_module_name

DEFAULT_PRESET = "robust"


@dataclass(frozen=True)
class CoreInstance:
    core_name: str
    """A key of EXPORTABLE_CORES."""
    module_name: str
    parameters: Build | VideoCore
    preset: str
    command: str
    """The command that exports this instance, without its output directory."""
    top: FlatPorts

    @property
    def kind(self) -> CoreKind:
        return EXPORTABLE_CORES[self.core_name].kind

    @property
    def settings(self) -> Settings:
        return PRESETS[self.preset]

    @property
    def parameter_values(self) -> dict[str, int]:
        """The value of each parameter that `--set` accepts."""
        names = EXPORTABLE_CORES[self.core_name].parameter_names
        return {name: getattr(self.parameters, name) for name in names}


def get_default_module_name(core_name: str) -> str:
    return f"striate_{core_name}"


def _create_component(core_name: str, parameters: Build | VideoCore) -> wiring.Component:
    if isinstance(parameters, VideoCore):
        return make_video_component(parameters)
    if EXPORTABLE_CORES[core_name].kind is CoreKind.SOC:
        return Soc(parameters)
    return CORES[core_name.removesuffix("_stage")](parameters)


def create_instance(
    core_name: str,
    *,
    config: str | None = None,
    parameters: Mapping[str, int | str] | None = None,
    module_name: str | None = None,
    preset: str = DEFAULT_PRESET,
) -> CoreInstance:
    """Construct a core without elaborating it. The arguments are those of `striate export`."""
    if (core_name, preset) == ("soc", "paper"):
        config = config or "paper"
    assignments = [(name, str(value)) for name, value in (parameters or {}).items()]
    resolved_parameters = resolve_parameters(core_name, config, assignments)
    check_argument(preset in PRESETS, f"preset must be {' or '.join(PRESETS)}, not {preset!r}")
    options = [f"--config {config}"] if config else []
    options += [f"--set {name}={value}" for name, value in assignments]
    if preset != DEFAULT_PRESET:
        options.append(f"--preset {preset}")
    if module_name is None:
        module_name = get_default_module_name(core_name)
    else:
        options.append(f"--name {module_name}")
    check_module_name(module_name)
    top = FlatPorts(_create_component(core_name, resolved_parameters))
    # Verilator rejects a top-level module that has a port of the same name.
    check_argument(
        module_name not in top.signature.members,
        f"--name must not be the name of a port: {module_name!r}",
    )
    command = " ".join(["striate export", core_name, *options])
    return CoreInstance(core_name, module_name, resolved_parameters, preset, command, top)
