"""The parameters of the camera's recogniser."""

from dataclasses import replace

from ..settings import CONFIGS

RECOGNISER_BUILD = replace(CONFIGS["pathway"], entries=32, groups=CONFIGS["full"].groups)
"""`pathway` with smaller tables, which leave enough block RAMs for the detector."""
