"""The normaliser. `striate_model.recognition.normalisation` explains the method."""

from collections.abc import Callable

from amaranth import C, Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.recognition.frame import NEUTRAL_CHROMA
from striate_model.recognition.normalisation import (
    BOUNDS_MARGIN,
    COARSE_GRID_SIZE,
    CROP_RADII,
    CROP_SIZE,
    FINE_GRID_SIZE,
    GRID_FRACTION,
    INK_LEVEL,
    MIN_GAIN_LEVEL,
    MIN_LIGHT_LEVEL,
    NO_CHROMA,
    RECIPROCAL_FRACTION,
)
from striate_model.registers import OBJECT_COLOUR
from striate_model.settings import Kind, get_size_bits

from ..bus.register_file import make_register_layout
from ..dsp.arithmetic import select_maximum
from ..dsp.bit_serial import (
    SerialDivider,
    SerialMultiplier,
    SerialOperation,
    SerialSquareRoot,
    add_serial_states,
)
from ..memory.frame_store import make_quad_port
from ..stream.buffers import make_valid_only_stream
from .chroma_store import make_chroma_port
from .crop_store import CROP_PIXEL, CropWriter
from .frame_sampler import FrameSampler
from .planes import make_extent_layout, make_plane_read_port
from .region_statistics import make_bounds_layout
from .sample_sums import SampleSums

COLOUR_LAYOUT = make_register_layout(OBJECT_COLOUR)
RADIUS_WIDTH = 8 + GRID_FRACTION
_MEANS = data.StructLayout({"luma": 8, "blue": 8, "red": 8})
"""The mean Y, Cb and Cr of a set of samples."""


def make_measurement_layout(size: int) -> data.StructLayout:
    """Return a layout with the fields of `striate_model.recognition.normalisation.Measurement`.

    `x`, `y` and `radius` are in pixels, with GRID_FRACTION fraction bits.
    """
    position = signed(get_size_bits(size) + 2 + GRID_FRACTION)
    return data.StructLayout(
        {
            "kind": 2,
            "x": position,
            "y": position,
            "radius": RADIUS_WIDTH,
            "colour": COLOUR_LAYOUT,
            "background": 8,
            "bounds": make_bounds_layout(size),
        }
    )


class Normaliser(wiring.Component):
    """Measures the segmented object and writes its normalised crop.

    The latency from `start` to `done` is about 10,200 cycles. The sampler uses three multipliers,
    and the arithmetic between the grids is bit-serial. `kind`, `may_be_ink`, `is_colour`, `bounds`
    and `extent` must be constant from `start` until `done`.

    Parameters
    ----------
    size : int
        The maximum width and height of a frame, in pixels.

    Members
    -------
    start : In(1)
        A pulse starts a frame whose mask is in the PlaneStore.
    kind : In(2)
        The segmenter's Kind.
    may_be_ink : In(1)
        The background is pure white, so a dark object is inverted.
    is_colour : In(1)
        If 0, the measured chroma is NO_CHROMA.
    bounds : In(make_bounds_layout(size))
        The mask's bounding box.
    extent : In(make_extent_layout(size))
        The frame's dimensions.
    frame : Out(make_quad_port(size))
        Reads the luminance from a FrameStore.
    chroma : Out(make_chroma_port(size))
        Reads the ChromaStore.
    planes : Out(make_plane_read_port(size))
        Reads the mask and the interior from the PlaneStore.
    crop : Out(make_valid_only_stream(CROP_PIXEL))
        The crop, in raster order.
    done : Out(1)
        Pulses after the crop's last pixel.
    measurement : Out(make_measurement_layout(size))
        Valid from `done` until the next `start`.
    """

    def __init__(self, size: int) -> None:
        super().__init__(
            {
                "start": In(1),
                "kind": In(2),
                "may_be_ink": In(1),
                "is_colour": In(1),
                "bounds": In(make_bounds_layout(size)),
                "extent": In(make_extent_layout(size)),
                "frame": Out(make_quad_port(size)),
                "chroma": Out(make_chroma_port(size)),
                "planes": Out(make_plane_read_port(size)),
                "crop": Out(make_valid_only_stream(CROP_PIXEL)),
                "done": Out(1),
                "measurement": Out(make_measurement_layout(size)),
            }
        )
        self._sampler = FrameSampler(size)
        self._sums = SampleSums()
        self._writer = CropWriter()
        self._multiplier = SerialMultiplier(24, 18)
        self._divider = SerialDivider(34, 12)
        self._root = SerialSquareRoot(36)
        self._half_side = Signal(RADIUS_WIDTH + 1, reset_less=True, name="half_side")
        self._inside = Signal(_MEANS, reset_less=True, name="inside_means")
        self._outside = Signal(_MEANS, reset_less=True, name="outside_means")

    def _add_grid_states(self, m: Module, name: str, size: int, next_state: str) -> None:
        """Add states that start a grid of `size` points per side around the current centre.

        The first state is `name`. They continue to `next_state` without waiting for the samples.
        """
        grid, centre = self._sampler.grid, self.measurement
        step = grid.payload.step_x
        corner_offset = Signal.like(self._half_side, reset_less=True, name=f"{name.lower()}_offset")
        division = (self._divider, self._half_side << 1, size, step.eq)
        add_serial_states(m, name, [division], f"{name}_OFFSET")
        with m.State(f"{name}_OFFSET"):
            m.d.sync += corner_offset.eq(self._half_side - step[1:])
            m.next = f"{name}_ORIGIN"
        with m.State(f"{name}_ORIGIN"):
            m.d.sync += [
                grid.payload.x.eq(centre.x - corner_offset),
                grid.payload.y.eq(centre.y - corner_offset),
                grid.payload.last_index.eq(size - 1),
                grid.valid.eq(1),
                self._sums.clear.eq(1),
            ]
            m.next = next_state

    def _list_mean_operations(
        self, sums: data.View, means: data.View, names: list[str]
    ) -> list[SerialOperation]:
        """Return a division for each of the fields `names`. With no samples, the mean is black."""

        def store_mean(name: str) -> Callable[[Value], Value]:
            default = 0 if name == "luma" else NEUTRAL_CHROMA
            return lambda mean: means[name].eq(Mux(sums.count.any(), mean, default))

        return [(self._divider, sums[name], sums.count, store_mean(name)) for name in names]

    def _list_moment_operations(self) -> list[SerialOperation]:
        """Return the operations that compute the centroid and the RMS radius, in pixels."""
        multiplier, divider, root = self._multiplier, self._divider, self._root
        moments, grid, result = self._sums.moments, self._sampler.grid.payload, self.measurement
        count = self._sums.inside.count
        divisor = count | ~count.any()
        spread = Signal(36, reset_less=True)  # (count * RMS radius) ** 2, in grid steps

        def subtract_product(product: Value) -> Value:
            return spread.eq(spread - product)

        return [
            (multiplier, moments.squares, count, spread.eq),
            (multiplier, moments.x, moments.x, subtract_product),
            (multiplier, moments.y, moments.y, subtract_product),
            (root, spread, 0, None),
            (multiplier, root.result, grid.step_x, None),
            (divider, multiplier.result, divisor, result.radius.eq),
            (multiplier, moments.x, grid.step_x, None),
            (divider, multiplier.result, divisor, lambda offset: result.x.eq(grid.x + offset)),
            (multiplier, moments.y, grid.step_x, None),
            (divider, multiplier.result, divisor, lambda offset: result.y.eq(grid.y + offset)),
        ]

    def _list_colour_operations(self, m: Module) -> list[SerialOperation]:
        """Return the operations that compute the object's `Colour`, as in the model."""
        multiplier, divider, colour = self._multiplier, self._divider, self.measurement.colour
        inside, outside = self._inside, self._outside
        background_level = Signal(8, reset_less=True)
        light_level = Signal(8, reset_less=True)
        blue = Signal(signed(11), reset_less=True)
        red = Signal(signed(11), reset_less=True)
        m.d.sync += [
            background_level.eq(select_maximum(outside.luma, MIN_LIGHT_LEVEL)),
            light_level.eq(select_maximum(inside.luma, background_level)),
        ]
        for name, value in (("blue", blue), ("red", red)):
            clamped = Mux(value > 127, 127, Mux(value < -127, -127, value))
            m.d.sync += colour[name].eq(Mux(self.is_colour, clamped, NO_CHROMA))
        m.d.comb += colour.luma.eq(inside.luma)
        reciprocal = divider.result[:9]
        return [
            (divider, inside.luma << 6, background_level, colour.relative_luma.eq),
            (divider, C(1 << RECIPROCAL_FRACTION), light_level, None),
            (multiplier, inside.blue, reciprocal, lambda product: blue.eq(product[7:])),
            (multiplier, outside.blue, reciprocal, lambda product: blue.eq(blue - product[7:])),
            (multiplier, inside.red, reciprocal, lambda product: red.eq(product[7:])),
            (multiplier, outside.red, reciprocal, lambda product: red.eq(red - product[7:])),
        ]

    def _connect_datapath(self, m: Module, is_cropping: Value) -> None:
        m.submodules.sampler = sampler = self._sampler
        m.submodules.sums = sums = self._sums
        m.submodules.writer = writer = self._writer
        m.submodules.multiplier = self._multiplier
        m.submodules.divider = self._divider
        m.submodules.root = self._root
        for name in ("frame", "chroma", "planes"):
            wiring.connect(m, getattr(sampler, name), wiring.flipped(getattr(self, name)))
        wiring.connect(m, writer.o, wiring.flipped(self.crop))
        m.d.comb += [
            sampler.extent.eq(self.extent),
            sampler.refinement.background.eq(self._outside.luma),
            sums.i.valid.eq(sampler.o.valid & ~is_cropping),
            sums.i.payload.eq(sampler.o.payload),
            writer.i.valid.eq(sampler.o.valid & is_cropping),
            writer.i.payload.eq(sampler.o.payload),
            writer.contrast.mean.eq(self._inside.luma),
            sums.exclude_light.eq(self.may_be_ink),
            self.measurement.bounds.eq(self.bounds),
        ]
        m.d.sync += [sampler.grid.valid.eq(0), sums.clear.eq(0), self.done.eq(writer.done)]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        is_cropping = Signal()
        self._connect_datapath(m, is_cropping)
        sums, inside, outside = self._sums, self._inside, self._outside
        refinement, contrast_map = self._sampler.refinement, self._writer.contrast
        result, bounds, half_side = self.measurement, self.bounds, self._half_side
        is_photo = self.kind == Kind.PHOTO
        colour_operations = self._list_colour_operations(m)

        width = Signal.like(bounds.right, reset_less=True)
        height = Signal.like(bounds.bottom, reset_less=True)
        object_extent = Signal.like(width, reset_less=True)
        contrast = Signal(8, reset_less=True)
        gain_level = Signal(8, reset_less=True)
        m.d.sync += [
            width.eq(bounds.right - bounds.left),
            height.eq(bounds.bottom - bounds.top),
            object_extent.eq(Mux((width > height) ^ is_photo, width, height)),
            refinement.rim_threshold.eq(contrast >> 1),
            gain_level.eq(select_maximum(inside.luma, MIN_GAIN_LEVEL)),
            contrast_map.is_darker.eq(outside.luma > inside.luma),
            contrast_map.is_blank.eq(result.kind == Kind.BLANK),
        ]

        with m.FSM():
            with m.State("IDLE"), m.If(self.start):
                m.d.sync += [is_cropping.eq(0), sums.is_refined.eq(0), refinement.is_negative.eq(0)]
                m.next = "CENTRE"
            with m.State("CENTRE"):
                m.d.sync += [
                    result.x.eq(Cat(1, bounds.left + bounds.right) << GRID_FRACTION - 1),
                    result.y.eq(Cat(1, bounds.top + bounds.bottom) << GRID_FRACTION - 1),
                ]
                m.next = "SIDE"
            with m.State("SIDE"):
                m.d.sync += half_side.eq(
                    object_extent + Mux(is_photo, 1, BOUNDS_MARGIN) << GRID_FRACTION
                )
                m.next = "COARSE"
            self._add_grid_states(m, "COARSE", COARSE_GRID_SIZE, "COARSE_WAIT")
            with m.State("COARSE_WAIT"), m.If(sums.done):
                m.next = "BACKGROUND"
            operations = self._list_mean_operations(sums.outside, outside, ["luma", "blue", "red"])
            operations += self._list_mean_operations(sums.inside, inside, ["luma"])
            add_serial_states(m, "BACKGROUND", operations, "CONTRAST")
            with m.State("CONTRAST"):
                m.d.sync += [
                    contrast.eq(abs(inside.luma - outside.luma)),
                    result.background.eq(outside.luma),
                    sums.is_refined.eq(1),
                ]
                with m.If(self.may_be_ink & (inside.luma < INK_LEVEL)):
                    m.d.sync += [refinement.is_negative.eq(1), outside.luma.eq(~outside.luma)]
                m.next = "FINE"
            self._add_grid_states(m, "FINE", FINE_GRID_SIZE, "FINE_WAIT")
            with m.State("FINE_WAIT"), m.If(sums.done):
                m.d.sync += [
                    result.kind.eq(Mux(sums.inside.count.any(), self.kind, Kind.BLANK)),
                    result.radius.eq(half_side >> CROP_RADII.bit_length() - 1),
                    is_cropping.eq(1),
                ]
                with m.If(is_photo):
                    m.next = "OBJECT"
                with m.Else():
                    m.next = "MOMENTS"
            add_serial_states(m, "MOMENTS", self._list_moment_operations(), "OBJECT")
            operations = self._list_mean_operations(sums.inside, inside, ["luma", "blue", "red"])
            operations += [
                (self._divider, C(1 << RECIPROCAL_FRACTION), gain_level, contrast_map.gain.eq)
            ]
            add_serial_states(m, "OBJECT", operations, "CROP_SIDE")
            with m.State("CROP_SIDE"):
                m.d.sync += half_side.eq(result.radius << CROP_RADII.bit_length() - 1)
                m.next = "CROP"
            self._add_grid_states(m, "CROP", 2 * CROP_SIZE, "COLOUR")
            # These states end long before the crop does, so `done` need not wait for them.
            add_serial_states(m, "COLOUR", colour_operations, "IDLE")
        return m
