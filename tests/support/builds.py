"""Non-default builds that tests simulate. Each needs a Verilator compilation, so reuse them."""

from striate_model.settings import Build

SMALL = Build(size=32, entries=5, lanes=4)
MEDIUM = Build(
    size=64,
    lanes=16,
    grey_planes=2,
    binary_planes=6,
    program_words=4000,
    pathway=False,
    sum_cells=3072,
    radius=3,
    functions=1,
)
