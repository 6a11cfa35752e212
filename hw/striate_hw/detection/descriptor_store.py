"""The descriptors that the describer writes and the matcher reads, and their format."""

from amaranth import Cat, Module, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.descriptor import DESCRIPTOR_SHAPE, HARMONIC_COUNT, VALUE_BITS
from striate_model.detection.matcher import MAX_DESCRIPTORS
from striate_model.detection.words import PROPOSAL

from ..bus.register_file import make_register_layout
from ..memory.ram import add_lut_ram, add_ram
from ..pathway.fft import make_complex_layout
from ..stream.pipeline import Pipeline

LANE_COUNT = DESCRIPTOR_SHAPE[1]
LOG_RADIUS = make_register_layout(PROPOSAL)["log_radius"].shape
COMPLEX_VALUE = make_complex_layout(VALUE_BITS)
DESCRIPTOR_WRITE = data.StructLayout(
    {
        "index": range(MAX_DESCRIPTORS),
        "log_radius": LOG_RADIUS,
        "harmonic": range(HARMONIC_COUNT),
        "lane": range(LANE_COUNT),
        "value": COMPLEX_VALUE,
        "go": 1,
    }
)
"""A write of one value and of its descriptor's radius, in each cycle in which `go` is high."""
PACKED_VALUE = data.StructLayout({"low": signed(VALUE_BITS), "high": signed(VALUE_BITS)})
"""Two numbers as one multiplier's operand, without the sign bits of `low` between the fields."""
PACKED_ROW = data.ArrayLayout(PACKED_VALUE, LANE_COUNT)
"""One harmonic of a descriptor or of an anchor."""


def pack_value(low: Value, high: Value) -> Value:
    """Return the PACKED_VALUE of `low + (high << n)`, for two numbers within +-MAX_VALUE."""
    sign = low[-1]
    # Subtract `sign` from `high` bit by bit, because a carry chain would be larger.
    borrows = Cat(sign & ~high[:bit].any() for bit in range(VALUE_BITS))
    return Cat(low, high.as_unsigned() ^ borrows)


class DescriptorStore(wiring.Component):
    """Holds MAX_DESCRIPTORS descriptors in four block RAMs, and their radii in LUTs.

    A write can be read after 2 cycles. A descriptor is undefined until it has been written.

    Members
    -------
    write : In(DESCRIPTOR_WRITE)
    row_read : In(1)
    row_descriptor : In(range(MAX_DESCRIPTORS))
    row_harmonic : In(range(HARMONIC_COUNT))
    row : Out(PACKED_ROW)
        The selected row, with a latency of ROW_LATENCY. The real parts are the `low` fields.
    radius_descriptor : In(range(MAX_DESCRIPTORS))
    log_radius : Out(LOG_RADIUS)
        The radius of `radius_descriptor`, with no latency.
    """

    ROW_LATENCY = 2

    def __init__(self) -> None:
        super().__init__(
            {
                "write": In(DESCRIPTOR_WRITE),
                "row_read": In(1),
                "row_descriptor": In(range(MAX_DESCRIPTORS)),
                "row_harmonic": In(range(HARMONIC_COUNT)),
                "row": Out(PACKED_ROW),
                "radius_descriptor": In(range(MAX_DESCRIPTORS)),
                "log_radius": Out(LOG_RADIUS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write, read = add_ram(m, "rows", PACKED_ROW, MAX_DESCRIPTORS * HARMONIC_COUNT, 1)

        writes = Pipeline(m, self.write.go, "write")
        index, log_radius, harmonic, value = writes.add_stage(
            index=self.write.index,
            log_radius=self.write.log_radius,
            harmonic=self.write.harmonic,
            value=pack_value(self.write.value.real, self.write.value.imag),
        )
        m.d.sync += write.en.eq(self.write.go << self.write.lane)
        m.d.comb += [
            write.addr.eq(Cat(harmonic, index)),
            write.data.eq(value.replicate(LANE_COUNT)),
            self.log_radius.eq(
                add_lut_ram(m, "radii", writes.valid, index, log_radius, self.radius_descriptor)
            ),
        ]

        reads = Pipeline(m, self.row_read, "read", omit_enables=True)
        row = reads.read_ram(read, Cat(self.row_harmonic, self.row_descriptor), "row")
        assert reads.latency == self.ROW_LATENCY
        m.d.comb += self.row.eq(row)
        return m
