"""The public names of the package `striate`, which imports this module on first use."""

from striate_host.bus import HardwareError
from striate_model.cnn.operations import LAYERS, STATE
from striate_model.cnn.program import Program, all_black, all_white, more_than
from striate_model.cnn.template import Layer, Network, Template
from striate_model.errors import InputError
from striate_model.kernels import Gabor
from striate_model.reference.hologram import Hologram
from striate_model.settings import PRESETS, FigureRules, Kind, Settings, Stage
from striate_tools.executor import Executor

from .api import Striate
from .cnn.programs import PROGRAMS
from .cnn.runner import NotSettled, ProgramResult
from .cnn.template_result import TemplateResult
from .cnn.templates import library, load_template, networks
from .detection.result import DetectedObject, Scene
from .recognition.gallery import Gallery
from .recognition.result import Neighbour, Recognition
from .verification.compare import StageCheck

__all__ = [
    "LAYERS",
    "PRESETS",
    "PROGRAMS",
    "STATE",
    "DetectedObject",
    "Executor",
    "FigureRules",
    "Gabor",
    "Gallery",
    "HardwareError",
    "Hologram",
    "InputError",
    "Kind",
    "Layer",
    "Neighbour",
    "Network",
    "NotSettled",
    "Program",
    "ProgramResult",
    "Recognition",
    "Scene",
    "Settings",
    "Stage",
    "StageCheck",
    "Striate",
    "Template",
    "TemplateResult",
    "all_black",
    "all_white",
    "library",
    "load_template",
    "more_than",
    "networks",
]
