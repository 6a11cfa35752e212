"""The 2-D FFT, its modulus and the inverse. `striate_model.pathway.spectrum` explains the passes.

The RAM is divided into blocks of `size` words, one for each column k of the half spectrum. Pass 1
writes bins k and -k of each pair of rows to that block. Passes 2 and 3 then write in place to the
blocks of the even columns, which are in the upper half of the RAM. That frees the lower half for
the job's result.
"""

import math
from enum import IntEnum

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.map_format import MapFormat
from striate_model.pathway.spectrum import (
    EXPONENT_WIDTH,
    INVERSE_WIDTH,
    LOW_MANTISSA_WIDTH,
    OUTPUT_DROPPED_BITS,
    get_first_modulus_block,
    get_spectrum_block_count,
)
from striate_model.settings import get_size_bits

from ...dsp.arithmetic import round_shift, saturate_signed
from ...memory.ram import make_table_port
from ...memory.shared_ram import SharedRam, make_read_port, make_write_port
from ...stream.buffers import LineBuffer
from ...stream.delay import add_delay
from ...stream.pipeline import Pipeline
from ..fft import Fft
from ..raster import make_row_range_layout
from ..ring_weight import WEIGHTED_SAMPLE
from .block_float import align_to_exponent, compute_modulus, encode_bin, split_real_spectra
from .row_pairs import RowPairBuffer

LOW_BIN_WIDTH = 2 * LOW_MANTISSA_WIDTH + EXPONENT_WIDTH
"""A low bin is the top bits of its real and imaginary mantissas, and then their left shift."""


class Phase(IntEnum):
    """The current pass. Each phase but the last has a block exponent, at the index of its value."""

    FORWARD_ROWS = 0
    FORWARD_COLUMNS = 1
    INVERSE_COLUMNS = 2
    PEAK_ROW = 3
    """Transforms row 0 of the inverse, which holds the peak, only to find the output's exponent."""
    INVERSE_ROWS = 4


class Spectrum(wiring.Component):
    """Computes the modulus of a map's 2-D FFT, and selected rows of that modulus's inverse FFT.

    Each pass transforms one line per `size + 1` cycles, and starts after the previous pass has
    ended. If the input keeps up, the latency to the first output is about `1.25 * size**2` cycles.
    The output buffer holds `size / 4` rows, which can wait while the next frame's passes run. It
    uses the multipliers of `Fft` and two more: eleven at 256x256.

    Keep `take_root` and `rows` constant until the frame's last output.

    Parameters
    ----------
    map_format : MapFormat
        Specifies `size` and `low_shape`.
    shared : bool
        If true, the RAM is external, on the ports `read` and `write`.

    Members
    -------
    i : In(stream.Signature(WEIGHTED_SAMPLE))
        `size` x `size` samples in raster order.
    take_root : In(1)
        Replaces the modulus by its square root.
    rows : In(make_row_range_layout(size))
        The rows of the inverse to output. If `rows.count` is 0, the modulus remains in the RAM.
    o : Out(stream.Signature(signed(INVERSE_WIDTH)))
        Those rows in raster order, saturated.
    exponents : Out(data.ArrayLayout(EXPONENT_WIDTH, 4))
        The block exponent of each pass. They determine the scale of the modulus and of `o`.
    taken : Out(1)
        A pulse when a frame's first pass has ended, so all its input has been consumed.
    transformed : Out(1)
        A pulse when the whole modulus is in the RAM.
    low : Out(make_table_port(LOW_BIN_WIDTH, ...))
        The complex low-frequency bins, during the second pass. Addresses are column-major.
    read : Out(make_read_port(depth))
    write : Out(make_write_port(depth))
        Only if `shared`. Connect them to a SharedRam of `get_spectrum_block_count(size) * size`
        words.
    """

    def __init__(self, map_format: MapFormat, shared: bool = False) -> None:
        size = map_format.size
        self._size = size
        self._size_bits = get_size_bits(size)
        self._low_shape = map_format.low_shape
        self._shared = shared
        self._ram_depth = get_spectrum_block_count(size) * size
        members = {
            "i": In(stream.Signature(WEIGHTED_SAMPLE)),
            "take_root": In(1),
            "rows": In(make_row_range_layout(size)),
            "o": Out(stream.Signature(signed(INVERSE_WIDTH))),
            "exponents": Out(data.ArrayLayout(EXPONENT_WIDTH, 4)),
            "taken": Out(1),
            "transformed": Out(1),
            "low": Out(make_table_port(LOW_BIN_WIDTH, math.prod(self._low_shape))),
        }
        if shared:
            members["read"] = Out(make_read_port(self._ram_depth))
            members["write"] = Out(make_write_port(self._ram_depth))
        super().__init__(members)

        self._phase = Signal(Phase, name="phase")
        # The decoded phase is registered, so a pass waits until `start_delay` has shifted to zero.
        self._in_phase = {phase: Signal(name=f"in_{phase.name.lower()}") for phase in Phase}
        self._start_delay = Signal(2, init=0b11, name="start_delay")
        self._line_count = Signal.like(self.rows.count, init=size // 2, name="line_count")
        self._input_line = Signal(len(self._line_count), name="input_line")
        self._bin_count = Signal(2 * self._size_bits + 1, name="bin_count")

    def _compute_address(self, column: Value, offset: Value) -> Value:
        """Return the address of the word at `offset` in the block of `column`."""
        block = column[1:] + Mux(column[0], 0, get_first_modulus_block(self._size))
        return Cat(offset[: self._size_bits], block)

    def _issue_lines(
        self, m: Module, row_pairs: RowPairBuffer, output_buffer: LineBuffer
    ) -> tuple[Value, Value]:
        """Step through the lines of each pass. Returns a valid bit and the index in the line.

        The FFT cannot stall, so a line starts only when its input and its output space are ready.
        """
        in_forward_rows = self._in_phase[Phase.FORWARD_ROWS]
        in_inverse_rows = self._in_phase[Phase.INVERSE_ROWS]
        sample_index = Signal(self._size_bits)
        line_active = Signal()
        line_started = Signal()

        can_start_line = (self._input_line != self._line_count) & Mux(
            in_forward_rows, row_pairs.has_pair, output_buffer.has_credit | ~in_inverse_rows
        )
        m.d.comb += output_buffer.reserve.eq(line_started & in_inverse_rows)
        m.d.sync += [
            line_started.eq(0),
            line_active.eq(line_active & ~sample_index.all()),
            row_pairs.read_enable.eq(row_pairs.read_enable & ~sample_index.all()),
        ]
        position = Cat(sample_index, self._input_line)
        with m.If(line_active):
            m.d.sync += position.eq(position + 1)
        with m.Elif(can_start_line & ~self._start_delay.any()):
            m.d.sync += [
                line_started.eq(1),
                line_active.eq(1),
                row_pairs.read_enable.eq(in_forward_rows),
            ]
        return line_active, sample_index

    def _read_samples(
        self, m: Module, pipeline: Pipeline, read: wiring.PureInterface, sample_index: Value
    ) -> list[Value]:
        """Return the real and imaginary FFT input for every pass but the first, from the RAM."""
        in_forward_columns = self._in_phase[Phase.FORWARD_COLUMNS]
        in_inverse_columns = self._in_phase[Phase.INVERSE_COLUMNS]
        in_inverse_rows = self._in_phase[Phase.INVERSE_ROWS]
        line, index, y = pipeline.add_stage(
            line=self._input_line[: self._size_bits],
            sample_index=sample_index,
            y=Mux(in_inverse_rows, self.rows.first + self._input_line, 0)[: self._size_bits],
        )
        index_latency = pipeline.latency

        # Forward columns read bins k and -k of each pair of rows, and inverse columns read one
        # block in order. Inverse rows read bins y and -y of each pair of columns.
        is_own_negative = ~line[:-1].any()  # k = -k in columns 0 and size / 2
        forward_offset = Cat(index[0] & ~is_own_negative, index[1:])
        inverse_column = Mux(in_inverse_columns, line << 1, index & ~1)
        inverse_offset = Mux(in_inverse_columns, index, Mux(index[0], -y, y))
        column, offset = pipeline.add_stage(
            read_column=Mux(in_forward_columns, line, inverse_column)[: self._size_bits],
            read_offset=Mux(in_forward_columns, forward_offset, inverse_offset)[: self._size_bits],
        )
        address = pipeline.add_stage(read_address=self._compute_address(column, offset))
        m.d.comb += [
            read.enable.eq(pipeline.valid),
            read.address.eq(address),
        ]
        pipeline.skip_stages(SharedRam.LATENCY)

        # The input is aligned to the block exponent of the pass that wrote it.
        inverse_exponent = Mux(
            in_inverse_columns,
            self.exponents[Phase.FORWARD_COLUMNS],
            self.exponents[Phase.INVERSE_COLUMNS],
        )
        exponent = Mux(in_forward_columns, self.exponents[Phase.FORWARD_ROWS], inverse_exponent)
        exponent = add_delay(m, exponent, 1, "input_exponent")
        parts = align_to_exponent(pipeline, read.data.as_value(), in_inverse_columns, exponent)
        parts = split_real_spectra(m, pipeline, parts, ~in_inverse_columns)

        # Only half of a row's spectrum is stored. With its two end bins halved and the other half
        # zero, the real part of its transform is the row at half scale.
        is_end_bin = ~index[:-1].any()
        is_upper_half = index > self._size // 2
        uses_half_spectrum = self._in_phase[Phase.PEAK_ROW] | in_inverse_rows
        bin_flags = Mux(uses_half_spectrum, Cat(is_end_bin, is_upper_half), 0)
        is_halved, is_zeroed = pipeline.align_from(index_latency, bin_flags, "bin_flags")
        parts = [Mux(is_zeroed, 0, Mux(is_halved, part >> 1, part)) for part in parts]
        return list(pipeline.add_stage(ram_sample=parts))

    def _output_low_bins(self, m: Module, valid: Value, fft_bin: data.View) -> None:
        """Send the low-frequency bins of the forward columns, each a COMPLEX_FLOAT, to `low`."""
        forward_bin_count = Signal(2 * self._size_bits)
        with m.If(valid):
            m.d.sync += forward_bin_count.eq(forward_bin_count + 1)
        with m.If(self.taken):
            m.d.sync += forward_bin_count.eq(0)

        row = forward_bin_count[: self._size_bits][::-1]  # the FFT's output is bit-reversed
        column = forward_bin_count[self._size_bits :]
        row_bits, column_bits = map(exact_log2, self._low_shape)
        sign_bits = row[row_bits - 1 :]
        is_low = (sign_bits.all() | ~sign_bits.any()) & ~column[column_bits:].any()
        mantissas = [part[-LOW_MANTISSA_WIDTH:] for part in (fft_bin.real, fft_bin.imag)]
        m.d.sync += [
            self.low.valid.eq(valid & is_low),
            self.low.payload.address.eq(Cat(row[:row_bits], column)),
            self.low.payload.data.eq(Cat(*mantissas, fft_bin.shift)),
        ]

    def _write_bins(self, m: Module, bins: stream.Interface, write: wiring.PureInterface) -> None:
        """Count the FFT's `bins`, track their block exponent, and write passes 1 to 3 to RAM."""
        in_forward_rows = self._in_phase[Phase.FORWARD_ROWS]
        in_forward_columns = self._in_phase[Phase.FORWARD_COLUMNS]
        encoder = Pipeline(m, bins.valid, "encode")
        encoded_bin = encode_bin(m, encoder, bins.payload)
        modulus_pipeline = Pipeline(m, encoder.valid & in_forward_columns, "modulus")
        self._output_low_bins(m, modulus_pipeline.valid, encoded_bin)
        modulus = compute_modulus(m, modulus_pipeline, encoded_bin, self.take_root)

        valid = Mux(in_forward_columns, modulus_pipeline.valid, encoder.valid)
        with m.If(valid):
            m.d.sync += self._bin_count.eq(self._bin_count + 1)
        line = self._bin_count[self._size_bits : 2 * self._size_bits]
        k = self._bin_count[: self._size_bits][::-1]  # the FFT's output is bit-reversed
        is_negative = k > self._size // 2

        # The moduli of two columns share a word. An even column also clears the upper half of the
        # word, because no odd column follows the last.
        is_odd_column = in_forward_columns & line[0]
        modulus_word = Cat(modulus, Mux(is_odd_column, modulus, 0))
        writes_ram = in_forward_rows | in_forward_columns | self._in_phase[Phase.INVERSE_COLUMNS]
        even_column = Mux(in_forward_columns, line & ~1, line << 1)
        column = Mux(in_forward_rows, Mux(is_negative, -k, k), even_column)
        pipeline = Pipeline(m, valid, "write")
        word, mask, shift, column, offset = pipeline.add_stage(
            write_data=Mux(in_forward_columns, modulus_word, encoded_bin),
            write_mask=Mux(writes_ram, Cat(~is_odd_column, 1), 0),
            write_shift=Mux(in_forward_columns, modulus.shift, encoded_bin.shift),
            write_column=column[: self._size_bits],
            write_offset=Mux(in_forward_rows, Cat(is_negative, line), k),
        )
        for phase, exponent in zip(Phase, self.exponents, strict=False):
            with m.If(pipeline.valid & (self._phase == phase) & (shift > exponent)):
                m.d.sync += exponent.eq(shift)
        word, mask, address = pipeline.add_stage(
            write_data=word, write_mask=mask, write_address=self._compute_address(column, offset)
        )
        m.d.comb += [
            write.mask.eq(Mux(pipeline.valid, mask, 0)),
            write.address.eq(address),
            write.data.eq(word),
        ]

    def _output_rows(self, m: Module, bins: stream.Interface, output_buffer: LineBuffer) -> None:
        """Scale the real part of the inverse rows, and restore their natural order."""
        pipeline = Pipeline(m, bins.valid & self._in_phase[Phase.INVERSE_ROWS], "output")
        scaled = pipeline.add_stage(scaled=bins.payload.real >> self.exponents[Phase.PEAK_ROW])
        rounded = pipeline.add_stage(rounded=round_shift(scaled, OUTPUT_DROPPED_BITS - 1))
        saturated = pipeline.add_stage(saturated=saturate_signed(rounded, INVERSE_WIDTH))
        output_index = Signal(self._size_bits)
        with m.If(pipeline.valid):
            m.d.sync += output_index.eq(output_index + 1)
        m.d.comb += [
            output_buffer.i.valid.eq(pipeline.valid),
            output_buffer.i.payload.index.eq(output_index[::-1]),
            output_buffer.i.payload.value.eq(saturated),
        ]

    def _sequence_passes(self, m: Module) -> None:
        """After a pass's last bin, select the next phase and clear the counters.

        Call this after `_issue_lines` and `_write_bins`, so that the clears have priority.
        """
        half_size = self._size // 2
        transitions = [  # the phase, the next phase, and the next phase's line count
            (Phase.FORWARD_ROWS, Phase.FORWARD_COLUMNS, half_size + 1),
            (Phase.FORWARD_COLUMNS, Phase.INVERSE_COLUMNS, half_size // 2 + 1),
            (Phase.INVERSE_COLUMNS, Phase.PEAK_ROW, 1),
            (Phase.PEAK_ROW, Phase.INVERSE_ROWS, self.rows.count),
            (Phase.INVERSE_ROWS, Phase.FORWARD_ROWS, half_size),
        ]
        pass_done = Signal()

        m.d.sync += [signal.eq(self._phase == phase) for phase, signal in self._in_phase.items()]
        m.d.sync += [
            self._start_delay.eq(self._start_delay >> 1),
            pass_done.eq(0),
            self.taken.eq(0),
            self.transformed.eq(0),
        ]
        with m.If(self._bin_count[self._size_bits :] == self._line_count):
            m.d.sync += [self._bin_count.eq(0), pass_done.eq(1)]
        # The delay lets the last bin reach the RAM and the block exponent.
        with m.If(add_delay(m, pass_done, 2)):
            m.d.sync += [
                self._input_line.eq(0),
                self._start_delay.eq(-1),
                self.taken.eq(self._phase == Phase.FORWARD_ROWS),
                self.transformed.eq(self._phase == Phase.FORWARD_COLUMNS),
            ]
            for phase, next_phase, line_count in transitions:
                with m.If(self._phase == phase):
                    m.d.sync += [self._phase.eq(next_phase), self._line_count.eq(line_count)]
            with m.If((self._phase == Phase.FORWARD_COLUMNS) & (self.rows.count == 0)):
                m.d.sync += [self._phase.eq(Phase.FORWARD_ROWS), self._line_count.eq(half_size)]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.row_pairs = row_pairs = RowPairBuffer(self._size)
        m.submodules.fft = fft = Fft(self._size)
        m.submodules.output_buffer = output_buffer = LineBuffer(
            signed(INVERSE_WIDTH), self._size, self._size // 4
        )
        wiring.connect(m, wiring.flipped(self.i), row_pairs.i)
        wiring.connect(m, output_buffer.o, wiring.flipped(self.o))
        if self._shared:
            read, write = self.read, self.write
        else:
            m.submodules.ram = ram = SharedRam(self._ram_depth)
            read, write = ram.read, ram.write

        in_forward_rows = self._in_phase[Phase.FORWARD_ROWS]
        line_active, sample_index = self._issue_lines(m, row_pairs, output_buffer)
        reader = Pipeline(m, line_active & ~in_forward_rows, "read")
        real, imag = self._read_samples(m, reader, read, sample_index)
        even_row, odd_row = row_pairs.o.payload
        m.d.sync += [
            fft.i.valid.eq(row_pairs.o.valid | reader.valid),
            fft.i.payload.real.eq(Mux(in_forward_rows, even_row, real)),
            fft.i.payload.imag.eq(Mux(in_forward_rows, odd_row, imag)),
        ]
        self._write_bins(m, fft.o, write)
        self._output_rows(m, fft.o, output_buffer)
        self._sequence_passes(m)

        # The exponents remain readable until the next frame's first line enters the FFT.
        with m.If(fft.i.valid & (self._phase == Phase.FORWARD_ROWS) & (self._input_line == 0)):
            m.d.sync += self.exponents.eq(0)
        return m
