"""The floating-point formats in which the 2-D FFT stores its data, and the arithmetic on them."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data

from striate_model.pathway.fft import FFT_WIDTH
from striate_model.pathway.spectrum import (
    ALIGN_GUARD_BITS,
    EXPONENT_WIDTH,
    MANTISSA_WIDTH,
    MODULUS_DROPPED_BITS,
    MODULUS_WIDTH,
    NOISE_BITS,
    OUTPUT_DROPPED_BITS,
    ROOT_GUARD_BITS,
)

from ...dsp.arithmetic import count_excess_bits, truncate_signed
from ...dsp.sqrt import add_sqrt_stages
from ...stream.pipeline import Pipeline

COMPLEX_FLOAT = data.StructLayout(
    {"real": signed(MANTISSA_WIDTH), "imag": signed(MANTISSA_WIDTH), "shift": EXPONENT_WIDTH}
)
"""The number `(real + j * imag) * 2**shift`. It fills one RAM word."""
MODULUS_FLOAT = data.StructLayout({"mantissa": MODULUS_WIDTH, "shift": EXPONENT_WIDTH})
"""The unsigned number `mantissa * 2**shift`. Two of them fill one RAM word."""


def encode_bin(m: Module, pipeline: Pipeline, fft_bin: data.View) -> data.View:
    """Add two stages that convert an output of the FFT to a COMPLEX_FLOAT."""
    parts = [part.shift_right(OUTPUT_DROPPED_BITS) for part in (fft_bin.real, fft_bin.imag)]
    parts, shift = pipeline.add_stage(
        bin_part=parts, bin_shift=count_excess_bits(m, parts, MANTISSA_WIDTH, "bin_shift")
    )
    mantissas = [(part >> shift)[:MANTISSA_WIDTH] for part in parts]
    encoded_bin = Signal(COMPLEX_FLOAT)
    m.d.comb += encoded_bin.eq(Cat(*mantissas, shift))
    return pipeline.add_stage(encoded_bin=encoded_bin)


def compute_modulus(m: Module, pipeline: Pipeline, value: data.View, take_root: Value) -> data.View:
    """Return the modulus of the COMPLEX_FLOAT `value` as a MODULUS_FLOAT, with two multipliers.

    If `take_root` is high, the result is the square root of the modulus. A modulus whose mantissa
    fits NOISE_BITS bits is rounding noise, and its root is 0.
    """
    input_latency = pipeline.latency
    parts = pipeline.add_stage(mantissa=[value.real, value.imag])
    squares = pipeline.add_stage(square=[part * part for part in parts])
    (square_sum,) = pipeline.add_adder_trees([squares], name="square_sum")
    magnitude = add_sqrt_stages(pipeline, square_sum[: 2 * MANTISSA_WIDTH], "magnitude")
    magnitude_latency = pipeline.latency
    shift = pipeline.align_from(input_latency, value.shift, "magnitude_shift")

    # The root halves the shift, so the low bit of the shift is first moved into the mantissa.
    is_above_noise = magnitude[NOISE_BITS:].any()
    radicand = pipeline.add_stage(
        radicand=Mux(is_above_noise, Mux(shift[0], magnitude << 1, magnitude), 0)
    )
    root = add_sqrt_stages(pipeline, radicand.shift_left(ROOT_GUARD_BITS), "modulus")

    bypass = Cat(magnitude[MODULUS_DROPPED_BITS:], shift)
    bypass = MODULUS_FLOAT(pipeline.align_from(magnitude_latency, bypass, "modulus_bypass"))
    modulus = Signal(MODULUS_FLOAT)
    m.d.comb += modulus.eq(Mux(take_root, Cat(root, bypass.shift[1:]), bypass))
    return pipeline.add_stage(modulus=modulus)


def align_to_exponent(
    pipeline: Pipeline, word: Value, holds_moduli: Value, block_exponent: Value
) -> list[Value]:
    """Add two stages that convert the two numbers in `word` to fixed point at `block_exponent`.

    `word` is two MODULUS_FLOAT values if `holds_moduli` is high, and otherwise a COMPLEX_FLOAT. No
    shift in it may exceed `block_exponent`. The results have ALIGN_GUARD_BITS extra low bits.
    """
    complex_value = COMPLEX_FLOAT(word)
    moduli = data.ArrayLayout(MODULUS_FLOAT, 2)(word)
    mantissas, shifts = pipeline.add_stage(
        stored_mantissa=[
            truncate_signed(Mux(holds_moduli, modulus.mantissa << 1, part), MANTISSA_WIDTH)
            for modulus, part in zip(moduli, (complex_value.real, complex_value.imag), strict=True)
        ],
        align_shift=[
            (block_exponent - Mux(holds_moduli, modulus.shift, complex_value.shift))[
                :EXPONENT_WIDTH
            ]
            for modulus in moduli
        ],
    )
    aligned = [
        mantissa.shift_left(ALIGN_GUARD_BITS) >> shift
        for mantissa, shift in zip(mantissas, shifts, strict=True)
    ]
    return list(pipeline.add_stage(aligned=aligned))


def split_real_spectra(
    m: Module, pipeline: Pipeline, parts: list[Value], enable: Value
) -> list[Value]:
    """Add two stages that separate the spectra of two real lines after one complex FFT.

    The inputs are bin k and then bin -k of the joint transform, in consecutive cycles, as real and
    imaginary `parts`. The outputs are bin k of the first line and then bin k of the second line,
    both doubled. If `enable` is low, the outputs equal the inputs.
    """
    is_negative_bin = Signal()
    second_line_bin = Signal(data.ArrayLayout(signed(FFT_WIDTH), 2), reset_less=True)

    with m.If(pipeline.valid):
        m.d.sync += is_negative_bin.eq(~is_negative_bin)
    previous_parts = pipeline.add_stage(aligned=parts)
    positive_real, positive_imag = previous_parts
    negative_real, negative_imag = parts
    first_line_bin = (positive_real + negative_real, positive_imag - negative_imag)
    with m.If(is_negative_bin):
        m.d.sync += [
            second_line_bin[0].eq(positive_imag + negative_imag),
            second_line_bin[1].eq(negative_real - positive_real),
        ]
    results = [
        Mux(enable, Mux(is_negative_bin, first, second), bypass)
        for first, second, bypass in zip(
            first_line_bin, second_line_bin, previous_parts, strict=True
        )
    ]
    return list(pipeline.add_stage(split=results))
