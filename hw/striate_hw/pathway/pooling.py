"""Pooling, which reduces the first quarter of a template's rows to a signature of unit length."""

from amaranth import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.memory import ReadPort, WritePort
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.map_format import MapFormat
from striate_model.pathway.gabor import ENERGY_WIDTH
from striate_model.pathway.pooling import (
    NORM_WIDTH,
    ROOT_FRACTION,
    SCALE_SHIFT,
    SIGNATURE_WIDTH,
)
from striate_model.settings import get_size_bits

from ..dsp.bit_serial import SerialDivider, SerialOperation, SerialSquareRoot, add_serial_states
from ..dsp.sqrt import add_sqrt_stages
from ..memory.ram import add_ram
from ..stream.buffers import add_output_fifo, fires
from ..stream.pipeline import Pipeline


class Pooling(wiring.Component):
    """Computes the signature of a template.

    The input is summed in rectangular pools, and the mean of those sums is added to each. The
    signature is the square roots of the results, scaled to unit length. An input of all zeros
    produces all zeros.

    It accepts one value per cycle, and then outputs one value per cycle; the two phases do not
    overlap. The latency from the last input to the first output depends on the input's magnitude,
    and is at most 98 cycles. It uses one multiplier.

    Parameters
    ----------
    map_format : MapFormat
        Specifies `size`, `pool_shape` and `signature_length`.

    Members
    -------
    i : In(stream.Signature(ENERGY_WIDTH))
        `size / 4` rows of `size` unsigned values.
    o : Out(stream.Signature(SIGNATURE_WIDTH))
        `signature_length` unsigned values with 15 fraction bits, one per pool in raster order.
    """

    def __init__(self, map_format: MapFormat) -> None:
        pool_height, pool_width = map_format.pool_shape
        self._size_bits = get_size_bits(map_format.size)
        self._input_count = map_format.pooled_row_count * map_format.size
        self._signature_length = map_format.signature_length
        self._pool_y_bits = exact_log2(pool_height)
        self._pool_x_bits = exact_log2(pool_width)
        self._pool_sum_width = ENERGY_WIDTH + self._pool_y_bits + self._pool_x_bits
        super().__init__(
            {
                "i": In(stream.Signature(ENERGY_WIDTH)),
                "o": Out(stream.Signature(SIGNATURE_WIDTH)),
            }
        )

    def _accumulate_input(
        self, m: Module, write: WritePort, read: ReadPort, total: Signal
    ) -> Value:
        """Add each input to its pool's sum in the RAM, and to `total`.

        This drives `read.addr` while `i.ready` is high. Returns a pulse at the last input.
        """
        input_index = Signal(range(self._input_count))
        row_sum = Signal(ENERGY_WIDTH + self._pool_x_bits, reset_less=True)  # within one pool
        previous_sum = Signal(self._pool_sum_width, reset_less=True)  # of the pool's earlier rows

        x = input_index[: self._size_bits]
        y = input_index[self._size_bits :]
        x_in_pool = x[: self._pool_x_bits]
        y_in_pool = y[: self._pool_y_bits]
        pool_index = Cat(x[self._pool_x_bits :], y[self._pool_y_bits :])
        with m.If(fires(self.i)):
            m.d.sync += [
                input_index.eq(input_index + 1),
                total.eq(total + self.i.payload),
                row_sum.eq(Mux(x_in_pool.any(), row_sum, 0) + self.i.payload),
            ]

        # A pool is read from its first column on, so `previous_sum` is valid by its last column.
        with m.If(self.i.ready):
            m.d.comb += read.addr.eq(pool_index)
        m.d.sync += previous_sum.eq(Mux(y_in_pool.any(), read.data, 0))
        pipeline = Pipeline(m, fires(self.i) & x_in_pool.all(), "update")
        address, previous_sum_q = pipeline.add_stage(
            pool_index=pool_index, previous_sum=previous_sum
        )
        address, updated_sum = pipeline.add_stage(
            pool_index=address, updated_sum=previous_sum_q + row_sum
        )
        m.d.comb += [
            write.en.eq(pipeline.valid),
            write.addr.eq(address),
            write.data.eq(updated_sum),
        ]
        return fires(self.i) & input_index.all()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write, read = add_ram(m, "pools", self._pool_sum_width, self._signature_length)
        m.submodules.square_root = square_root = SerialSquareRoot(2 * NORM_WIDTH)
        m.submodules.divider = divider = SerialDivider(2 * NORM_WIDTH - 1, NORM_WIDTH)
        total = Signal(2 * NORM_WIDTH)  # becomes the squared norm, as the sums are the squares
        mean_sum = Signal(self._pool_sum_width, reset_less=True)
        norm_shift = Signal(range(NORM_WIDTH))  # the left shift that makes the norm full width
        read_index = Signal(range(self._signature_length))
        read_enable = Signal()
        output_count = Signal(range(self._signature_length))

        m.d.comb += read.addr.eq(read_index)
        input_done = self._accumulate_input(m, write, read, total)

        pipeline = Pipeline(m, read_enable, "output")
        pipeline.skip_stages(1)  # the RAM's read port
        pool_sum = pipeline.add_stage(pool_sum=read.data)
        offset_sum = pipeline.add_stage(offset_sum=pool_sum + mean_sum)
        root = add_sqrt_stages(pipeline, offset_sum.shift_left(2 * ROOT_FRACTION))
        root, reciprocal = pipeline.add_stage(root=root, reciprocal=divider.result[:NORM_WIDTH])
        product = pipeline.add_stage(product=root * reciprocal)
        normalised = pipeline.add_stage(
            normalised=(product << norm_shift)[SCALE_SHIFT:][:SIGNATURE_WIDTH]
        )
        has_credit = add_output_fifo(m, pipeline, normalised, read_enable, self.o)
        with m.If(fires(self.o)):
            m.d.sync += output_count.eq(output_count + 1)

        reciprocal_operations: list[SerialOperation] = [
            (square_root, total, 0, None),
            (divider, C(-1, len(divider.a)), square_root.result, None),
        ]
        with m.FSM():
            with m.State("ACCUMULATE"):
                m.d.comb += self.i.ready.eq(1)
                with m.If(input_done):
                    m.next = "ADD_MEAN"
            with m.State("ADD_MEAN"):
                index_width = exact_log2(self._signature_length)
                mean = total[index_width:]
                m.d.sync += [
                    mean_sum.eq(mean),
                    total.eq(total + (mean << index_width)),
                    norm_shift.eq(0),
                ]
                m.next = "NORMALISE_TOTAL"
            with m.State("NORMALISE_TOTAL"):
                with m.If(total[-2:].any() | (norm_shift == NORM_WIDTH - 1)):
                    m.next = "RECIPROCAL"
                with m.Else():
                    m.d.sync += [total.eq(total << 2), norm_shift.eq(norm_shift + 1)]
            add_serial_states(m, "RECIPROCAL", reciprocal_operations, "OUTPUT")
            with m.State("OUTPUT"), m.If(has_credit):
                m.d.comb += read_enable.eq(1)
                m.d.sync += read_index.eq(read_index + 1)
                with m.If(read_index.all()):
                    m.next = "FLUSH"
            with m.State("FLUSH"), m.If(fires(self.o) & output_count.all()):
                m.d.sync += total.eq(0)
                m.next = "ACCUMULATE"
        return m
