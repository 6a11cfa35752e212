"""The describer, which selects the low harmonics of each band and scales them to a descriptor."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import ReadPort, WritePort
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.detection.descriptor import (
    BAND_COUNT,
    HARMONIC_COUNT,
    HARMONIC_OFFSET,
    MAX_VALUE,
    MIN_SUM,
    RING_ANGLE_COUNT,
    SCALING_FRACTION,
    TARGET_SUM,
    VALUE_BITS,
)
from striate_model.detection.matcher import MAX_DESCRIPTORS
from striate_model.pathway.fft import make_bit_reversed_indices

from ..dsp.arithmetic import (
    round_shift,
    saturate_signed,
    select_constant,
    select_maximum,
    truncate_signed,
)
from ..dsp.bit_serial import SerialDivider
from ..dsp.multipliers import OPERAND
from ..dsp.products import add_products
from ..memory.ram import add_ram
from ..pathway.fft import Fft, make_complex_layout
from ..stream.pipeline import Pipeline
from .descriptor_store import DESCRIPTOR_WRITE, LANE_COUNT, LOG_RADIUS
from .ports import SAMPLE_PORT, WEIGHT_WRITE
from .ring_sampler import BAND_VALUE_BITS, PROPOSAL_WORD, RingSampler

_BIN_BITS = BAND_VALUE_BITS + exact_log2(RING_ANGLE_COUNT)
_SUM_BITS = _BIN_BITS + exact_log2(HARMONIC_COUNT * LANE_COUNT)
_DIVIDEND = TARGET_SUM << SCALING_FRACTION
_GAIN_BITS = (_DIVIDEND // MIN_SUM).bit_length()
assert max(_BIN_BITS, _GAIN_BITS + 1) <= OPERAND.width
_ADDRESS = data.StructLayout(
    {"band": range(BAND_COUNT), "harmonic": range(HARMONIC_COUNT), "is_conjugate": 1, "bank": 1}
)
"""Of the buffer of unscaled values, which holds one descriptor in each of two banks."""
_DESTINATION = data.StructLayout({"index": range(MAX_DESCRIPTORS), "log_radius": LOG_RADIUS})


def _add_with_carry(first: Value, second: Value, carry: Value) -> Value:
    """Return the sum of two unsigned values and one bit, in a single carry chain."""
    return (Cat(carry, first) + Cat(carry, second))[1:]


def _store_harmonics(m: Module, bins: stream.Interface, write: WritePort) -> stream.Interface:
    """Write the bins that a descriptor uses to `write`, and return their sum of absolute values.

    The sum is valid for one cycle after each proposal's last bin.
    """
    position = Signal(range(RING_ANGLE_COUNT))
    band = Signal(range(BAND_COUNT))
    bank = Signal()
    with m.If(bins.valid):
        counter = Cat(position, band, bank)
        m.d.sync += counter.eq(counter + 1)

    half_count = RING_ANGLE_COUNT // 2
    bin_numbers = make_bit_reversed_indices(RING_ANGLE_COUNT)
    harmonics = (bin_numbers - HARMONIC_OFFSET + half_count) % RING_ANGLE_COUNT - half_count
    pipeline = Pipeline(m, bins.valid, "bin")
    value, address, is_used, is_last = pipeline.add_stage(
        bin=bins.payload,
        address=Cat(
            band,
            select_constant((abs(harmonics) % HARMONIC_COUNT).tolist(), position),
            select_constant((harmonics < 0).tolist(), position),
            bank,
        ),
        is_used=select_constant((abs(harmonics) < HARMONIC_COUNT).tolist(), position),
        is_last=Cat(position, band).all(),
    )
    m.d.comb += [
        write.en.eq(pipeline.valid & is_used),
        write.addr.eq(address),
        write.data.eq(value),
    ]

    # An absolute value is the ones' complement of a negative part, plus its sign bit.
    parts = [value.real, value.imag]
    complements, signs, is_used, is_last = pipeline.add_stage(
        complement=[part[:-1] ^ part[-1].replicate(len(part) - 1) for part in parts],
        sign=[part[-1] for part in parts],
        is_used=is_used,
        is_last=is_last,
    )
    bin_sum, sign, is_used, is_last = pipeline.add_stage(
        bin_sum=_add_with_carry(complements[0], complements[1], signs[0]),
        sign=signs[1],
        is_used=is_used,
        is_last=is_last,
    )
    total = stream.Signature(_SUM_BITS, always_ready=True).create(path=("absolute_sum",))
    m.d.sync += total.valid.eq(pipeline.valid & is_last)
    with m.If(total.valid):
        m.d.sync += total.payload.eq(0)
    with m.Elif(pipeline.valid & is_used):
        m.d.sync += total.payload.eq(_add_with_carry(total.payload, bin_sum, sign))
    return total


def _saturate_value(value: Value) -> Value:
    """Clamp a signed value to +-MAX_VALUE."""
    saturated = saturate_signed(value, VALUE_BITS)
    return Mux(saturated == -MAX_VALUE - 1, -MAX_VALUE, saturated)[:VALUE_BITS]


class Describer(wiring.Component):
    """The model's `compute_harmonics` and `quantise_descriptors`, for one proposal at a time.

    It accepts a proposal every 1,033 cycles, and scales one descriptor while it samples the next.
    The latency from `start` until the descriptor is stored is about 1,300 cycles. It uses 13
    multipliers.

    Members
    -------
    start : In(1)
        Samples `proposal` and `index`. Pulse it only while `ready` is high.
    proposal : In(PROPOSAL_WORD)
    index : In(range(MAX_DESCRIPTORS))
        The descriptor to write.
    ready : Out(1)
        It can accept a proposal. Low from the cycle after `start`.
    busy : Out(1)
        High from the cycle after `start` until every descriptor has been written.
    weight_write : In(WEIGHT_WRITE)
        Every row must be written before the first proposal. The weight of magnitude 0 must be 0,
        because a sample that is not visible has no direction.
    pyramid : Out(SAMPLE_PORT)
    descriptor_write : Out(DESCRIPTOR_WRITE)
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "start": In(1),
                "proposal": In(PROPOSAL_WORD),
                "index": In(range(MAX_DESCRIPTORS)),
                "ready": Out(1),
                "busy": Out(1),
                "weight_write": In(WEIGHT_WRITE),
                "pyramid": Out(SAMPLE_PORT),
                "descriptor_write": Out(DESCRIPTOR_WRITE),
            }
        )

    def _add_scaling(
        self, m: Module, platform: object, total: stream.Interface, read: ReadPort
    ) -> None:
        """Compute each descriptor's gain from `total`, and output the scaled values of `read`."""
        m.submodules.divider = divider = SerialDivider(_DIVIDEND.bit_length(), _SUM_BITS)
        division = Pipeline(m, total.valid, "division")
        divisor = division.add_stage(divisor=select_maximum(total.payload, MIN_SUM))
        m.d.comb += [
            divider.start.eq(division.valid),
            divider.a.eq(_DIVIDEND),
            divider.b.eq(divisor),
        ]

        was_dividing = Signal()
        is_scaling = Signal()
        address = Signal(_ADDRESS)
        m.d.sync += was_dividing.eq(divider.busy)
        with m.If(was_dividing & ~divider.busy):
            m.d.sync += is_scaling.eq(1)
        with m.Elif(is_scaling):
            m.d.sync += [
                address.eq(address.as_value() + 1),
                is_scaling.eq(~Cat(address.band, address.harmonic, address.is_conjugate).all()),
            ]

        gain = divider.result[:_GAIN_BITS]
        pipeline = Pipeline(m, is_scaling, "scaling")
        m.d.comb += [
            read.addr.eq(address),
            read.en.eq(is_scaling),
        ]
        is_conjugate = pipeline.add_stage(is_conjugate=address.is_conjugate)
        value, imag_gain = pipeline.add_stage(
            value=read.data,
            imag_gain=truncate_signed(
                (gain ^ is_conjugate.as_signed()) + is_conjugate, _GAIN_BITS + 1
            ),
        )
        products = add_products(
            m, platform, pipeline, "product", [(value.real, gain), (value.imag, imag_gain)]
        )
        # No value exceeds the sum of all absolute values.
        scaled_bits = TARGET_SUM.bit_length() + 1
        parts = pipeline.add_stage(
            scaled=[
                truncate_signed(round_shift(product, SCALING_FRACTION), scaled_bits)
                for product in products
            ]
        )

        output = self.descriptor_write
        position = Signal(_ADDRESS)
        m.d.sync += output.go.eq(pipeline.valid)
        with m.If(pipeline.valid):
            m.d.sync += [
                position.eq(position.as_value() + 1),
                output.harmonic.eq(position.harmonic),
                output.lane.eq(Cat(position.band, position.is_conjugate)),
                output.value.eq(Cat(_saturate_value(part) for part in parts)),
            ]
            with m.If(position.is_conjugate & (position.harmonic == 0)):
                m.d.sync += output.value.eq(0)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.sampler = sampler = RingSampler()
        m.submodules.fft = fft = Fft(RING_ANGLE_COUNT, BAND_VALUE_BITS)
        wiring.connect(m, sampler.pyramid, wiring.flipped(self.pyramid))
        wiring.connect(m, sampler.o, fft.i)
        m.d.comb += [
            sampler.start.eq(self.start),
            sampler.proposal.eq(self.proposal),
            sampler.weight_write.eq(self.weight_write),
            self.ready.eq(sampler.ready),
        ]

        write, read = add_ram(m, "harmonics", make_complex_layout(_BIN_BITS), 1 << _ADDRESS.size)
        self._add_scaling(m, platform, _store_harmonics(m, fft.o, write), read)

        # A descriptor is written before the next proposal has been sampled, so at most two
        # proposals are in progress: one in the sampler, and one after it.
        output = self.descriptor_write
        destination = Signal(_DESTINATION, reset_less=True)
        is_sampling = Signal()
        is_pending = Signal()
        was_writing = Signal()
        m.d.sync += was_writing.eq(output.go)
        with m.If(was_writing & ~output.go):
            m.d.sync += is_pending.eq(0)
        with m.If(is_sampling & sampler.ready):
            m.d.sync += [
                output.index.eq(destination.index),
                output.log_radius.eq(destination.log_radius),
                is_sampling.eq(0),
                is_pending.eq(1),
            ]
        with m.If(self.start):
            m.d.sync += [
                destination.index.eq(self.index),
                destination.log_radius.eq(self.proposal.log_radius),
                is_sampling.eq(1),
            ]
        m.d.comb += self.busy.eq(is_sampling | is_pending)
        return m
