"""The pathway: its cores, and the routing that starts and ends a job at any stage."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.pathway import compact_gabor, gabor_fold
from striate_model.pathway.sampler import SAMPLE_WIDTH
from striate_model.recognition.chain import CROP_FIGURE
from striate_model.registers import get_shared_ram_depth
from striate_model.settings import PAPER_STAGES, STANDALONE_STAGES, Build, Stage

from ..memory.shared_ram import make_read_port, make_write_port
from ..memory.shared_ram_multiplexer import make_result_stream
from ..ports import copy_members, forward_ports
from ..stream.buffers import fires, make_valid_only_stream
from ..stream.delay import add_delay
from ..stream.switch import connect_when
from .compact_gabor import CompactGabor
from .figure import Figure, make_geometry_layout
from .gabor import Gabor
from .log_filter import LogFilter
from .log_polar import LogPolar
from .memory import AssociativeMemory
from .pooling import Pooling
from .raster import Raster
from .ring_weight import RingWeight
from .sampler import Sampler
from .sampler_multiplexer import SamplerMultiplexer
from .serial_gabor import SerialGabor
from .serial_log_filter import SerialLogFilter
from .spectrum import Spectrum


class Pathway(wiring.Component):
    """Processes the frame up to `stage`, once per `start`.

    The order is figure, log-polar map and sampler, LoG filter, ring weights, spectrum, Gabor
    energy, pooling and associative memory. The latency depends on `stage`, the build and the
    frame; docs/figures.md gives measured cycle counts. Each core documents its number formats.

    A `robust` build has no figure core. Its frame is the recogniser's crop, whose geometry is the
    constant CROP_FIGURE.

    Parameters
    ----------
    build : Build

    Members
    -------
    start : In(1)
        A pulse.
    stage : In(4)
        The last Stage to run. This and `standalone` are constant from the cycle before `start`.
    standalone : In(1)
        A filter stage runs directly on the frame. OVERLAPS reuses the previous signature.
    frame_released : Out(1)
        A pulse after which, for OVERLAPS, the next frame may be loaded and started.
    done : Out(1)
        A pulse at the end of the job.
    result : Out(make_result_stream(size))
        The output of `stage`. SPECTRUM leaves its output in the RAM, and OVERLAPS uses `scores`.
    scores, bins, exponents, transformed : Out
        The memory's overlaps; the spectrum's low bins, block exponents and completion pulse.
    log_weights, take_root, groups, entries : In
        The settings of the LoG filter, the spectrum, the Gabor core and the memory.
    ring_table, gabor_table, memory_table : In
        Write ports for the ring weights, the Gabor weights and the stored signatures.
    quads : Out(make_quad_port(size))
        The sampler's port to the frame.
    ram_read, ram_write : Out
        The spectrum core's ports to the shared RAM.
    grant_matcher, points, samples
        Only in a `robust` build. While `grant_matcher` is high, the sampler serves these streams.
    find_figure, figure_rules, geometry, geometry_valid, strips, array
        Only in other builds. The figure core's enable, settings, result, result pulse and port to
        the frame; the Gabor core's port to the multiplier array.
    """

    def __init__(self, build: Build) -> None:
        self._format = map_format = build.map_format
        self._size = size = map_format.size
        self._figure = None if build.robust else Figure(size)
        self._raster = Raster(size)
        self._log_polar = LogPolar(map_format, low_area=bool(build.low_area))
        self._points = SamplerMultiplexer(size, has_matcher=bool(build.robust))
        self._sampler = Sampler(size)
        self._log_filter = SerialLogFilter(size) if build.low_area else LogFilter(size)
        self._ring_weight = RingWeight(size)
        self._spectrum = Spectrum(map_format, shared=True)
        self._gabor: Gabor | CompactGabor | SerialGabor
        if map_format.has_compact_gabor:
            gabor_class = SerialGabor if build.low_area else CompactGabor
            self._gabor = gabor_class(size, build.groups)
            self._gabor_radius = compact_gabor.RADIUS
        else:
            self._gabor = Gabor(size, build.groups, shared=True)
            self._gabor_radius = gabor_fold.RADIUS
        self._pooling = Pooling(map_format)
        self._memory = AssociativeMemory(map_format, build.entries)

        # For each core: the pathway's name for a port, and the core's.
        self._forwarded_ports: dict[wiring.Component, dict[str, str]] = {
            self._sampler: {"quads": "frame"},
            self._log_filter: {"log_weights": "weights"},
            self._ring_weight: {"ring_table": "table"},
            self._spectrum: {
                "take_root": "take_root",
                "exponents": "exponents",
                "bins": "low",
                "transformed": "transformed",
                "frame_released": "taken",
            },
            self._gabor: {"groups": "groups", "gabor_table": "table"},
            self._memory: {"entries": "entries", "memory_table": "table", "scores": "o"},
        }
        ram_depth = get_shared_ram_depth(build)
        members = {
            "start": In(1),
            "stage": In(4),
            "standalone": In(1),
            "done": Out(1),
            "result": Out(make_result_stream(size)),
            "ram_read": Out(make_read_port(ram_depth)),
            "ram_write": Out(make_write_port(ram_depth)),
        }
        if self._figure:
            self._forwarded_ports[self._figure] = {"figure_rules": "rules", "strips": "frame"}
            self._forwarded_ports[self._gabor]["array"] = "array"
            members["find_figure"] = In(1)
            members["geometry"] = Out(make_geometry_layout(size))
            members["geometry_valid"] = Out(1)
        else:
            self._forwarded_ports[self._points] = {
                "grant_matcher": "grant_matcher",
                "points": "matcher",
            }
            members["samples"] = Out(make_valid_only_stream(SAMPLE_WIDTH))
        for core, names in self._forwarded_ports.items():
            members |= copy_members(core, (), **names)
        super().__init__(members)

    def _connect_ram(self, m: Module) -> None:
        """Widen the spectrum core's addresses: the RAM is deeper if it holds the CNN's state."""
        read = self._spectrum.read
        write = self._spectrum.write
        m.d.comb += [
            self.ram_read.enable.eq(read.enable),
            self.ram_read.address.eq(read.address),
            read.data.eq(self.ram_read.data),
            self.ram_write.mask.eq(write.mask),
            self.ram_write.address.eq(write.address),
            self.ram_write.data.eq(write.data),
        ]

    def _locate_figure(self, m: Module, start: Value, is_direct: Value) -> tuple[Value, Value]:
        """Return the geometry with which to sample the frame, and a pulse when it is valid."""
        if not self._figure:
            geometry = make_geometry_layout(self._size).const(CROP_FIGURE.to_fields())
            return geometry, add_delay(m, start, 1, "frame_start")
        m.submodules.figure = figure = self._figure
        m.d.comb += [
            figure.start.valid.eq(start),
            figure.enable.eq(self.find_figure & ~is_direct),
            figure.o.ready.eq(1),
            self.geometry.eq(figure.o.payload),
            self.geometry_valid.eq(figure.o.valid),
        ]
        return figure.o.payload, figure.o.valid

    def _start_sampling(self, m: Module, start: Value, is_direct: Value, is_raster: Value) -> None:
        """Sample the frame in raster order or on the log-polar grid, once the figure is located."""
        geometry, is_located = self._locate_figure(m, start, is_direct)
        m.d.comb += [
            self._raster.i.valid.eq(is_located & is_raster),
            self._log_polar.i.valid.eq(is_located & ~is_raster),
            self._log_polar.i.payload.eq(geometry),
            self._sampler.found.eq(geometry),
            self._points.select_raster.eq(is_raster),
        ]
        wiring.connect(m, self._raster.o, self._points.raster)
        wiring.connect(m, self._log_polar.o, self._points.log_polar)
        wiring.connect(m, self._points.o, self._sampler.i)

    def _route_streams(self, m: Module, is_direct: Value, ends_at: dict[Stage, Value]) -> None:
        """Connect each core to the next, as far as the job's last stage."""
        samples = self._sampler.o

        def feed_filter(
            stage: Stage, source: stream.Interface, sink: stream.Interface, sample: Value
        ) -> None:
            name = stage.name.lower()
            from_frame = add_delay(m, is_direct & ends_at[stage], 1, f"{name}_from_frame")
            from_chain = add_delay(m, ~is_direct & (self.stage >= stage), 1, f"{name}_from_chain")
            connect_when(m, from_frame, samples, sink, sample)
            connect_when(m, from_chain, source, sink)

        feed_filter(Stage.LOG, samples, self._log_filter.i, samples.payload)
        connect_when(m, ~ends_at[Stage.LOG], self._log_filter.o, self._ring_weight.i)
        feed_filter(Stage.SPECTRUM, self._ring_weight.o, self._spectrum.i, samples.payload)
        feed_filter(Stage.TEMPLATE, self._spectrum.o, self._gabor.i, samples.payload[1:])
        connect_when(m, ~ends_at[Stage.TEMPLATE], self._gabor.o, self._pooling.i)
        connect_when(m, ~ends_at[Stage.SIGNATURE], self._pooling.o, self._memory.i)

    def _set_row_counts(self, m: Module, is_direct: Value) -> Value:
        """Set the rows that each core outputs. Return the index of the result's last value."""
        size = self._size
        unique_row_count = size // 2 + 1  # the other rows of the inverse transform mirror these
        row_count = Signal(range(size + 1))
        last_index = Signal(range(size**2))
        m.d.sync += [
            row_count.eq(self._format.pooled_row_count),
            last_index.eq(size**2 - 1),
        ]
        with m.If(self.stage.matches(Stage.INVERSE, Stage.TEMPLATE)):
            m.d.sync += [
                row_count.eq(Mux(is_direct, size, unique_row_count)),
                last_index.eq(Mux(is_direct, size**2, unique_row_count * size) - 1),
            ]
        with m.If(self.stage == Stage.SIGNATURE):
            m.d.sync += last_index.eq(self._format.signature_length - 1)
        m.d.comb += self._gabor.rows.eq(row_count)

        # The Gabor core's source adds a halo of rows above and below.
        radius = self._gabor_radius
        sources = ((self._spectrum.rows, unique_row_count), (self._raster.i.payload, size))
        for rows, default_count in sources:
            m.d.sync += [
                rows.first.eq(0),
                rows.count.eq(default_count),
            ]
            with m.If(self.stage >= Stage.TEMPLATE):
                m.d.sync += [
                    rows.first.eq(-radius),
                    rows.count.eq(row_count + 2 * radius),
                ]
        with m.If(self.stage == Stage.SPECTRUM):
            m.d.sync += self._spectrum.rows.count.eq(0)
        return last_index

    def _output_result(self, m: Module, ends_at: dict[Stage, Value], last_index: Value) -> Value:
        """Send the last stage's stream to `result`. Return a pulse at its last value."""
        sources = {
            Stage.FIGURE: self._sampler.o,
            Stage.LOGPOLAR: self._sampler.o,
            Stage.LOG: self._log_filter.o,
            Stage.WEIGHTED: self._ring_weight.o,
            Stage.INVERSE: self._spectrum.o,
            Stage.TEMPLATE: self._gabor.o,
            Stage.SIGNATURE: self._pooling.o,
        }
        result = self.result
        m.d.sync += result.valid.eq(0)
        for stage, source in sources.items():
            with m.If(ends_at[stage]):
                m.d.comb += source.ready.eq(1)
                m.d.sync += [
                    result.valid.eq(source.valid),
                    result.payload.value.eq(source.payload),
                ]
        index = result.payload.index
        with m.If(fires(result)):
            m.d.sync += index.eq(Mux(index == last_index, 0, index + 1))
        return result.valid & (index == last_index)

    def _divert_samples(self, m: Module) -> None:
        """Send the sampler's output to the matcher while it has the grant."""
        samples = self._sampler.o
        m.d.comb += self.samples.payload.eq(samples.payload)
        with m.If(self.grant_matcher):
            m.d.comb += [
                self.samples.valid.eq(samples.valid),
                samples.ready.eq(1),
                self._log_filter.i.valid.eq(0),
            ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.raster = self._raster
        m.submodules.log_polar = self._log_polar
        m.submodules.sampler_multiplexer = self._points
        m.submodules.sampler = self._sampler
        m.submodules.log_filter = self._log_filter
        m.submodules.ring_weight = self._ring_weight
        m.submodules.spectrum = self._spectrum
        m.submodules.gabor = self._gabor
        m.submodules.pooling = self._pooling
        m.submodules.memory = memory = self._memory
        for core, names in self._forwarded_ports.items():
            forward_ports(m, self, core, (), **names)
        self._connect_ram(m)

        ends_at = {
            stage: add_delay(m, self.stage == stage, 1, f"ends_at_{stage.name.lower()}")
            for stage in PAPER_STAGES
        }
        is_direct = self.standalone & self.stage.matches(*STANDALONE_STAGES)
        is_direct = add_delay(m, is_direct, 1, "is_direct")
        repeats_search = self.standalone & ends_at[Stage.OVERLAPS]
        m.d.comb += memory.again.eq(self.start & repeats_search)
        is_raster = is_direct | ends_at[Stage.FIGURE]
        self._start_sampling(m, self.start & ~repeats_search, is_direct, is_raster)
        self._route_streams(m, is_direct, ends_at)
        result_done = self._output_result(m, ends_at, self._set_row_counts(m, is_direct))
        if not self._figure:
            self._divert_samples(m)

        spectrum_done = self.transformed & ends_at[Stage.SPECTRUM]
        search_done = memory.idle & add_delay(m, ~memory.idle, 1, "memory_busy")
        m.d.sync += self.done.eq(Cat(result_done, spectrum_done, search_done).any())
        return m
