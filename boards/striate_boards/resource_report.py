"""Print a Markdown table of the ECP5 resources that each core uses, as counted by Yosys.

`core_timing` measures the video cores.
"""

import tempfile
from dataclasses import astuple
from pathlib import Path

from amaranth.lib import wiring
from tqdm import tqdm

from striate_hw.cores import CORES
from striate_model.settings import CONFIGS

from .ecp5 import count_ecp5_resources, synthesise_component
from .resources import Resources

_FULL_CONFIG_CORES = ("compact_gabor", "front_end", "matcher", "cnn", "soc")
"""These cores are built as in `full`. The others are built as in `paper`, with 256x256 maps."""


def count_resources(component: wiring.Component, blocks_only: bool = False) -> Resources:
    """Synthesise `component`. With `blocks_only`, only multipliers and block RAMs are valid."""
    with tempfile.TemporaryDirectory() as directory:
        return count_ecp5_resources(synthesise_component(component, Path(directory), blocks_only))


def main() -> None:
    print("| core | multipliers | block RAMs | LUT4s | flip-flops |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for name, make_core in tqdm(CORES.items(), leave=False, disable=None):
        build = CONFIGS["full" if name in _FULL_CONFIG_CORES else "paper"]
        resources = count_resources(make_core(build))
        counts = " | ".join(f"{count:,}" for count in astuple(resources))
        tqdm.write(f"| `{name}` | {counts} |")


if __name__ == "__main__":
    main()
