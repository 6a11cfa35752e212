"""The one-dimensional FFT: radix 2^2, decimation in frequency, with single-path delay feedback.

Each step of the FFT is a submodule, built by a function that accepts a `valid` bit and a complex
`sample`, and returns the same pair for the next step.
"""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value, ValueLike, signed
from amaranth.lib import data, wiring
from amaranth.lib.memory import ReadPort
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.pathway.fft import (
    FFT_WIDTH,
    OPERAND_WIDTH,
    SHIFT_STEP,
    TWIDDLE_FRACTION,
    make_twiddles,
)
from striate_model.settings import get_size_bits

from ..dsp.arithmetic import count_excess_bits, round_shift, truncate_signed
from ..memory.ram import add_rom
from ..stream.buffers import make_valid_only_stream
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline

type ComplexValue = tuple[Value, Value]
"""The real and the imaginary part."""

_TWIDDLE_PART = signed(TWIDDLE_FRACTION + 2)
_TWIDDLE = data.StructLayout(
    {
        "cos": _TWIDDLE_PART,
        "sin_minus_cos": _TWIDDLE_PART,
        "sin_plus_cos": _TWIDDLE_PART,
        "is_one": 1,
    }
)
"""The factor `cos + j * sin`, in the form that a complex product with three multipliers needs."""


def make_complex_layout(width: int) -> data.StructLayout:
    """Return the layout of a complex number, whose `real` and `imag` are `signed(width)`."""
    return data.StructLayout({"real": signed(width), "imag": signed(width)})


def _add_sample_counter(m: Module, valid: Value, block_size: int) -> Value:
    """Return the index of the current sample in its block. `block_size` is a power of two."""
    sample_index = Signal(range(block_size))
    with m.If(valid):
        m.d.sync += sample_index.eq(sample_index + 1)
    return sample_index


def _add_butterfly(
    m: Module, valid: Value, sample: ComplexValue, block_size: int
) -> tuple[Value, ComplexValue]:
    """For each block, output the sums of its two halves and then their differences."""
    half_size = block_size // 2
    shape = signed(len(sample[0]) + 1)
    pending_count = Signal(range(half_size + 1))  # differences that are still in the delay line
    feedback = Signal(data.ArrayLayout(shape, 2))
    output_valid = Signal()
    output_real = Signal(shape, reset_less=True)
    output_imag = Signal(shape, reset_less=True)

    # A line has no gaps, so `in_second_half` implies `valid`.
    in_second_half = _add_sample_counter(m, valid, block_size)[-1]
    with m.If(in_second_half):
        m.d.sync += pending_count.eq(half_size)
    with m.Elif(pending_count.any()):
        m.d.sync += pending_count.eq(pending_count - 1)
    m.d.sync += output_valid.eq(in_second_half | pending_count.any())

    delayed = add_delay(m, feedback, half_size)
    for part, output in enumerate((output_real, output_imag)):
        m.d.comb += feedback[part].eq(
            Mux(in_second_half, delayed[part] - sample[part], sample[part])
        )
        m.d.sync += output.eq(Mux(in_second_half, delayed[part] + sample[part], delayed[part]))
    return output_valid, (output_real, output_imag)


def _rotate_last_quarter(
    m: Module, valid: Value, sample: ComplexValue, block_size: int
) -> tuple[Value, ComplexValue]:
    """Multiply the last quarter of each block by -j."""
    real, imag = sample
    in_last_quarter = _add_sample_counter(m, valid, block_size)[-2:].all()
    pipeline = Pipeline(m, valid)
    real, imag = pipeline.add_stage(
        real=Mux(in_last_quarter, imag, real),
        imag=truncate_signed(Mux(in_last_quarter, -real, imag), len(imag)),
    )
    return pipeline.valid, (real, imag)


def _add_twiddle_rom(m: Module, block_size: int) -> ReadPort:
    cosines, sines = make_twiddles(block_size)
    words = [
        {"cos": cos, "sin_minus_cos": sin - cos, "sin_plus_cos": sin + cos, "is_one": sin == 0}
        for cos, sin in zip(cosines.tolist(), sines.tolist(), strict=True)
    ]
    return add_rom(m, "twiddles", _TWIDDLE, words)


def _add_complex_product(
    pipeline: Pipeline, operand: Sequence[Value], twiddle: ValueLike, width: int
) -> tuple[Sequence[Value], Value]:
    """Return `operand * twiddle`, rounded to `width` bits a part, and whether `twiddle` is 1."""
    (real, imag), factor = pipeline.add_stage(operand=operand, twiddle=twiddle)
    (real, imag), operand_sum, factor = pipeline.add_stage(
        operand=[real, imag], operand_sum=real + imag, twiddle=factor
    )
    common_term, real_term, imag_term, bypass = pipeline.add_stage(
        common_term=operand_sum * factor.cos,
        real_term=real * factor.sin_minus_cos,
        imag_term=imag * factor.sin_plus_cos,
        bypass=factor.is_one,
    )
    products, bypass = pipeline.add_stage(
        product=[common_term - imag_term, common_term + real_term], bypass=bypass
    )
    products, bypass = pipeline.add_stage(
        rounded=[
            truncate_signed(round_shift(product, TWIDDLE_FRACTION), width) for product in products
        ],
        bypass=bypass,
    )
    return products, bypass


def _multiply_twiddles(
    m: Module, valid: Value, sample: ComplexValue, block_size: int
) -> tuple[Value, ComplexValue]:
    """Multiply each sample by its twiddle factor, with three multipliers.

    A sample is shifted right until it fits OPERAND_WIDTH bits, and its product is shifted back. If
    the factor is 1, the sample bypasses the multipliers, and so has no rounding error. Samples that
    always fit need neither the shifts nor the bypass.
    """
    width = len(sample[0])
    rom = _add_twiddle_rom(m, block_size)
    m.d.comb += [
        rom.addr.eq(_add_sample_counter(m, valid, block_size)),
        rom.en.eq(valid),
    ]

    pipeline = Pipeline(m, valid)
    if width <= OPERAND_WIDTH:
        parts = pipeline.add_stage(sample=sample)
        (real, imag), _ = _add_complex_product(pipeline, parts, rom.data, width)
        return pipeline.valid, (real, imag)

    parts, shift_steps = pipeline.add_stage(
        sample=sample,
        shift_steps=count_excess_bits(m, sample, OPERAND_WIDTH, "shift_steps", SHIFT_STEP),
    )
    input_latency = pipeline.latency
    shift = shift_steps.shift_left(exact_log2(SHIFT_STEP))
    operand = [truncate_signed(part >> shift, OPERAND_WIDTH) for part in parts]
    products, bypass = _add_complex_product(pipeline, operand, rom.data, OPERAND_WIDTH + 1)

    shift = pipeline.align_from(input_latency, shift_steps).shift_left(exact_log2(SHIFT_STEP))
    parts = [pipeline.align_from(input_latency, part) for part in parts]
    real, imag = pipeline.add_stage(
        result=[
            Mux(bypass, part, truncate_signed(product << shift, width))
            for part, product in zip(parts, products, strict=True)
        ]
    )
    return pipeline.valid, (real, imag)


class Fft(wiring.Component):
    """A streaming forward FFT of `size` points, with no scaling.

    Each of the `log2(size)` butterflies adds one bit, so nothing overflows while the input's
    modulus is at most `2**(width - 1.5)`.

    It processes one sample per cycle. At 256 points, the latency from a line's first input to its
    first output is 288 cycles. Every second butterfly, unless it is the last, is followed by three
    multipliers: nine in total at 256 points.

    Parameters
    ----------
    size : int
        Samples per line.
    width : int
        Bits in each part of an input sample.

    Members
    -------
    i : In(make_valid_only_stream(make_complex_layout(width)))
        The samples of a line must be in consecutive cycles. A gap of any length may follow a line.
    o : Out(make_valid_only_stream(make_complex_layout(width + log2(size))))
        The bins of each line in bit-reversed order, in consecutive cycles.
    """

    def __init__(self, size: int = 256, width: int = FFT_WIDTH) -> None:
        self._size = size
        self._stage_count = get_size_bits(size)
        output_layout = make_complex_layout(width + self._stage_count)
        super().__init__(
            {
                "i": In(make_valid_only_stream(make_complex_layout(width))),
                "o": Out(make_valid_only_stream(output_layout)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()

        def add_submodule(name: str) -> Module:
            m.submodules[name] = submodule = Module()
            return submodule

        valid = self.i.valid
        sample = (self.i.payload.real, self.i.payload.imag)
        for stage in range(self._stage_count):
            block_size = self._size >> stage
            is_second_of_pair = stage % 2 == 1
            if is_second_of_pair:
                rotator = add_submodule(f"rotator_{stage}")
                valid, sample = _rotate_last_quarter(rotator, valid, sample, 2 * block_size)
            butterfly = add_submodule(f"butterfly_{stage}")
            valid, sample = _add_butterfly(butterfly, valid, sample, block_size)
            if is_second_of_pair and stage < self._stage_count - 1:
                multiplier = add_submodule(f"twiddle_multiplier_{stage}")
                valid, sample = _multiply_twiddles(multiplier, valid, sample, 2 * block_size)
        m.d.comb += [
            self.o.valid.eq(valid),
            self.o.payload.eq(Cat(sample)),
        ]
        return m
