"""Runs every proof, and writes the solver's files to `build/formal`."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

from striate_tools.external import ToolError

from . import axi_lite, buffers, ownership
from .harness import Harness

PROOFS: dict[str, Callable[[], Harness]] = {
    "axi_lite": axi_lite.build_harness,
    "credit_fifo": buffers.build_credit_fifo_harness,
    "line_buffer": buffers.build_line_buffer_harness,
    "ownership": ownership.build_harness,
}


def main() -> int:
    exit_status = 0
    for name, build_harness in PROOFS.items():
        start_time = time.monotonic()
        try:
            counts = vars(build_harness().run_proof(Path("build", "formal", name)))
            summary = "proved: " + ", ".join(f"{count} {kind}" for kind, count in counts.items())
        except ToolError as error:
            exit_status = 1
            summary = f"FAILED: {error}"
        print(f"{name:12} {summary} ({time.monotonic() - start_time:.0f} s)", flush=True)
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
