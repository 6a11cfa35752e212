"""The input and output logic that both Gabor cores share.

A core makes one pass over each row for each group of weights, and keeps the largest squared energy
at each pixel. The last pass outputs the row. Each function here adds logic to the core's module.
"""

from amaranth import Module, Value
from amaranth.lib import data, wiring

from striate_model.pathway.gabor import ENERGY_WIDTH
from striate_model.pathway.gabor_bank import MAX_GAIN
from striate_model.pathway.gabor_fold import INPUT_WIDTH

from ...dsp.sqrt import add_sqrt_stages
from ...stream.buffers import LineBuffer
from ...stream.pipeline import Pipeline
from ...stream.sliding_window import SlidingWindowBuffer

SUM_WIDTH = INPUT_WIDTH + MAX_GAIN.bit_length() - 1
"""The width of a signed response before rounding. The weights' scale ensures that it fits."""
SQUARED_ENERGY_WIDTH = 2 * ENERGY_WIDTH - 2
"""The square root adds one fraction bit, so that its result has ENERGY_WIDTH bits."""
_OUTPUT_LINE_COUNT = 4


def connect_row_buffers(
    m: Module, core: wiring.Component, window_buffer: SlidingWindowBuffer, has_weights: Value
) -> LineBuffer:
    """Connect the ports `i`, `groups`, `rows` and `o` of `core`, and return the buffer behind `o`.

    Every pass waits for `has_weights`. A row's last pass also waits for space in that buffer.
    """
    size = 1 << len(window_buffer.o.payload.tag.centre_x)
    m.submodules.output_buffer = output_buffer = LineBuffer(ENERGY_WIDTH, size, _OUTPUT_LINE_COUNT)
    wiring.connect(m, wiring.flipped(core.i), window_buffer.i)
    wiring.connect(m, output_buffer.o, wiring.flipped(core.o))
    is_last_pass = window_buffer.next_pass_is_last
    m.d.comb += [
        window_buffer.row_count.eq(core.rows),
        window_buffer.pass_count.eq(core.groups),
        window_buffer.pass_enable.eq(has_weights & (output_buffer.has_credit | ~is_last_pass)),
        output_buffer.reserve.eq(window_buffer.pass_started & is_last_pass),
    ]
    return output_buffer


def output_energy(
    m: Module, valid: Value, squared_energy: Value, tag: data.View, output_buffer: LineBuffer
) -> None:
    """In a row's last pass, write the square root of `squared_energy` to `output_buffer`."""
    pipeline = Pipeline(m, valid & tag.is_last_pass, "output")
    energy = add_sqrt_stages(pipeline, squared_energy.shift_left(2))
    m.d.comb += [
        output_buffer.i.valid.eq(pipeline.valid),
        output_buffer.i.payload.index.eq(pipeline.align_from(0, tag.centre_x, "output_x")),
        output_buffer.i.payload.value.eq(energy),
    ]
