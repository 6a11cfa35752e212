"""The serial filters of a `low_area` build, against the models of the parallel ones."""

import numpy as np
import pytest

from striate_hw.pathway.serial_gabor import SerialGabor
from striate_hw.pathway.serial_log_filter import SerialLogFilter
from striate_model.kernels import Gabor, sample_laplacian_of_gaussian, sample_oriented_kernel
from striate_model.pathway.compact_gabor import RADIUS, compute_compact_energy, make_compact_bank
from striate_model.pathway.gabor_fold import INPUT_WIDTH
from striate_model.pathway.log_filter import WEIGHT_WIDTH, log_filter, log_weights
from striate_model.pathway.sampler import SAMPLE_WIDTH
from support.streams import SIZE, receive_items, run_testbenches, send_items

FULL_SCALE = 1 << INPUT_WIDTH - 1
WEIGHT_LIMIT = 1 << WEIGHT_WIDTH - 1


def run_filter(core, configure, inputs, output_count, gap_rate, stall_rate):
    """Return the core's outputs, and the number of cycles between its last two."""
    outputs = []
    output_cycles = []

    async def send_inputs(ctx):
        await configure(ctx)
        await send_items(ctx, core.i, np.ravel(inputs).tolist(), gap_rate)

    async def receive_outputs(ctx):
        outputs.extend(await receive_items(ctx, core.o, output_count, stall_rate))

    async def record_output_cycles(ctx):
        cycle = 0
        async for _, _, has_fired in ctx.tick().sample(core.o.valid & core.o.ready):
            cycle += 1
            if has_fired:
                output_cycles.append(cycle)
            if len(output_cycles) == output_count:
                break

    run_testbenches(
        core, send_inputs, receive_outputs, record_output_cycles, timeout_cycles=100_000
    )
    return outputs, output_cycles[-1] - output_cycles[-2]


@pytest.mark.parametrize(
    ("orientation_count", "row_count", "gap_rate", "stall_rate"),
    [(1, 1, 0.3, 0.7), pytest.param(3, 4, 0, 0, marks=pytest.mark.slow)],
)
def test_gabor_equals_model_on_two_frames(orientation_count, row_count, gap_rate, stall_rate):
    core = SerialGabor(SIZE, max_orientations=3)
    words = make_compact_bank(Gabor(), orientation_count).words
    shape = (2, row_count + 2 * RADIUS, SIZE)
    images = np.random.default_rng(0).integers(-FULL_SCALE, FULL_SCALE, shape)
    # These pixels match the kernel's signs, which is the worst case for overflow.
    is_positive = sample_oriented_kernel(Gabor(), 0, RADIUS).real > 0
    kernel_size = len(is_positive)
    images[1, :kernel_size, :kernel_size] = np.where(is_positive, -FULL_SCALE, FULL_SCALE - 1)
    expected = np.ravel([compute_compact_energy(image, words) for image in images]).tolist()

    async def load_table(ctx):
        ctx.set(core.groups, orientation_count)
        ctx.set(core.rows, row_count)
        writes = [
            {"address": address, "data": word}
            for address, word in enumerate(words.ravel().tolist())
        ]
        await send_items(ctx, core.table, writes)

    actual, period = run_filter(core, load_table, images, len(expected), gap_rate, stall_rate)
    assert actual == expected
    assert stall_rate or period == 37 * orientation_count + 33


@pytest.mark.slow
@pytest.mark.parametrize(
    ("weights", "gap_rate", "stall_rate"),
    [
        (log_weights(sample_laplacian_of_gaussian()), 0, 0),
        ([WEIGHT_LIMIT - 1, -WEIGHT_LIMIT, 9_000, -70_000, 50_000, 3], 0.3, 0.7),
    ],
    ids=["paper", "saturating"],
)
def test_log_filter_equals_model_on_two_frames(weights, gap_rate, stall_rate):
    core = SerialLogFilter(SIZE)
    images = np.random.default_rng(0).integers(0, 1 << SAMPLE_WIDTH, (2, SIZE, SIZE))
    expected = np.ravel([log_filter(image, weights) for image in images]).tolist()

    async def set_weights(ctx):
        ctx.set(core.weights, weights)

    actual, period = run_filter(core, set_weights, images, len(expected), gap_rate, stall_rate)
    assert actual == expected
    assert stall_rate or period == 36
