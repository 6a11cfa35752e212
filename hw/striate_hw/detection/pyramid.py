"""The gradient codes at four resolutions, sampled by position."""

from amaranth import Array, Module, Mux, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.geometry import HALF_HEIGHT, HALF_WIDTH, POSITION_FRACTION
from striate_model.detection.gradients import DIRECTION_BITS
from striate_model.detection.pyramid import CELL_SHIFT, LEVEL_COUNT

from ..dsp.arithmetic import multiply_constant, select_constant
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from .code_ram import BANK_DEPTH, CodeRam
from .coverage import CoverageMap
from .levels import CODE_PORT, LAST_LEVEL, check_frame_size, list_level_offsets, list_pixel_counts
from .ports import SAMPLE_PORT


class GradientPyramid(wiring.Component):
    """Stores the gradient codes of every level and the coverage map, and serves two sample ports.

    Each port accepts a request in every cycle, and has a latency of LATENCY cycles. A sample
    includes the writes and covers of all earlier cycles. The coverage map is undefined until the
    first `clear` has finished.

    Parameters
    ----------
    width, height : int
        The size of level 0 in pixels, multiples of 8.
    bank_depth : int
        The number of codes in each RAM, a power of two.

    Members
    -------
    ports : In(SAMPLE_PORT).array(2)
    codes : In(CODE_PORT)
        Writes a code. Do not write while port 0 has a request in progress.
    cover : In(1)
        Port 0's request in this cycle, if valid, also marks its cell as the model's `cover_cells`
        does. Its sample is undefined.
    clear : In(1)
        A pulse that starts to clear the coverage map, which takes 8,192 cycles at full size.
    busy : Out(1)
        High from the cycle after `clear` until the map is clear.
    probe : In(...)
        The `column` and `row` of a cell of the coverage map.
    is_probe_covered : Out(1)
        That cell's state, 3 cycles after `probe` and 5 cycles after a cover.
    """

    LATENCY = 9

    def __init__(
        self, width: int = HALF_WIDTH, height: int = HALF_HEIGHT, bank_depth: int = BANK_DEPTH
    ) -> None:
        check_frame_size(width, height)
        self._width = width
        self._height = height
        self._bank_depth = bank_depth
        self._cell_layout = data.StructLayout(
            {"column": range(width >> CELL_SHIFT), "row": range(height >> CELL_SHIFT)}
        )
        super().__init__(
            {
                "ports": In(SAMPLE_PORT).array(2),
                "codes": In(CODE_PORT),
                "cover": In(1),
                "clear": In(1),
                "busy": Out(1),
                "probe": In(self._cell_layout),
                "is_probe_covered": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        code_count = sum(list_pixel_counts(self._width, self._height))
        m.submodules.ram = ram = CodeRam(code_count, self._bank_depth)
        m.submodules.coverage = coverage = CoverageMap(self._cell_layout)
        wiring.connect(m, wiring.flipped(self.codes), ram.write)
        m.d.sync += coverage.cover.eq(self.cover)
        m.d.comb += [
            coverage.clear.eq(self.clear),
            coverage.probe.eq(self.probe),
            self.busy.eq(coverage.busy),
            self.is_probe_covered.eq(coverage.is_probe_covered),
        ]
        for index in range(len(self.ports)):
            m.submodules[f"port_{index}"] = self._build_port(index, ram, coverage)
        return m

    def _build_port(self, index: int, ram: CodeRam, coverage: CoverageMap) -> Module:
        """Return the logic that computes one port's addresses and samples."""
        m = Module()
        port = self.ports[index]
        request = port.request
        column, is_column_inside = _locate_pixel(request.x, self._width)
        row, is_row_inside = _locate_pixel(request.y, self._height)

        # `scaled_row` times the last level's width is the offset of the row in its own level.
        scaled_rows = [row[level:].shift_left(LAST_LEVEL - level) for level in range(LEVEL_COUNT)]
        pipeline = Pipeline(m, port.valid)
        scaled_row, level_column, level, cell_column, cell_row, is_inside = pipeline.add_stage(
            scaled_row=Value.cast(Array(scaled_rows)[request.level]),
            level_column=column >> request.level,
            level=request.level,
            cell_column=column[CELL_SHIFT:],
            cell_row=row[CELL_SHIFT:],
            is_inside=is_column_inside & is_row_inside,
        )
        cell = coverage.cells[index]
        m.d.comb += [
            cell.valid.eq(pipeline.valid & is_inside),
            cell.payload.column.eq(cell_column),
            cell.payload.row.eq(cell_row),
        ]
        cell_latency = pipeline.latency

        level_offset = select_constant(list_level_offsets(self._width, self._height), level)
        row_offset, column_address = pipeline.add_stage(
            row_offset=multiply_constant(scaled_row, self._width >> LAST_LEVEL),
            column_address=level_offset + level_column,
        )
        address = pipeline.add_stage(address=row_offset + column_address)
        m.d.comb += [
            ram.addresses[index].valid.eq(pipeline.valid),
            ram.addresses[index].payload.eq(address),
        ]

        code_latency = pipeline.latency + ram.LATENCY
        assert code_latency + 1 == self.LATENCY
        code = ram.codes[index]
        is_inside = add_delay(m, is_inside, code_latency - cell_latency)
        marked_cycles = code_latency - cell_latency - coverage.LATENCY
        is_marked = add_delay(m, coverage.is_covered[index], marked_cycles, "is_marked")
        is_visible = is_inside & ~is_marked
        m.d.sync += [
            port.sample.direction.eq(code[:DIRECTION_BITS]),
            port.sample.magnitude.eq(Mux(is_visible, code[DIRECTION_BITS:], 0)),
            port.sample.is_visible.eq(is_visible),
            port.sample.is_covered.eq(is_inside & is_marked),
        ]
        return m


def _locate_pixel(position: Value, size: int) -> tuple[Value, Value]:
    """Return the index of the pixel at a signed `position`, and whether it is 0 to `size` - 1."""
    index = position[POSITION_FRACTION:]
    index_width = (size - 1).bit_length()
    return index[:index_width], ~index[index_width:].any() & (index[:index_width] < size)
