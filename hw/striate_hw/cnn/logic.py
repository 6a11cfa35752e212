"""The local logic: the RAM of binary planes, and the unit that combines and counts them."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.cnn.operations import Memory

from ..memory.ram import add_ram
from ..memory.tile_port import (
    LANES,
    TILE_LATENCY,
    flatten_rows,
    make_tile_port,
    read_narrow_tile,
    write_narrow_tile,
)
from ..stream.delay import add_delay
from ..stream.pipeline import Pipeline
from .layouts import COUNT_WIDTH, EXTENT, INSTRUCTION, Grid, split_rows

_COUNT_GROUP_SIZE = 4
"""The number of bits that each first-level adder of the population count sums."""


class BinaryPlaneRam(wiring.Component):
    """RAM for the binary planes. A 256x256 plane takes four block RAMs.

    The read latency is TILE_LATENCY cycles. A write is registered once before it reaches the RAM.

    Parameters
    ----------
    depth : int
        The capacity, in tiles.
    granularity : int
        The number of adjacent columns that share the write enable of the first of them.

    Members
    -------
    tiles : In(make_tile_port(1, depth))
        The read and write port. Black is 1.
    """

    def __init__(self, depth: int, granularity: int = LANES) -> None:
        self._depth = depth
        self._granularity = granularity
        super().__init__({"tiles": In(make_tile_port(1, depth))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        tiles = self.tiles
        write_pipeline = Pipeline(m, tiles.lanes.any(), "write")
        write_mask, write_address, write_rows = write_pipeline.add_stage(
            write_mask=tiles.lanes[:: self._granularity],
            write_address=tiles.target,
            write_data=[Cat(row) for row in tiles.written],
        )
        for y, write_data in enumerate(write_rows):
            name = f"row_{y}"
            write, read = add_ram(m, name, LANES, self._depth, self._granularity)
            m.d.comb += [
                write.en.eq(Mux(write_pipeline.valid, write_mask, 0)),
                write.addr.eq(write_address),
                write.data.eq(write_data),
            ]
            read_pipeline = Pipeline(m, tiles.read, name)
            read_address = read_pipeline.add_stage(**{f"{name}_address": tiles.sources[y]})
            read_data = read_pipeline.read_ram(read, read_address, f"{name}_data")
            m.d.comb += Cat(tiles.cells[y]).eq(read_data)
            assert read_pipeline.latency == TILE_LATENCY
        return m


class LogicUnit(wiring.Component):
    """Executes a LOGIC instruction: applies a Boolean function to two binary planes, cell by cell.

    The result is written to a binary plane if the instruction has one as its destination, and its
    black cells are counted. The unit reads one tile of 2 x LANES cells per cycle, so its latency
    is two cycles per tile, or one if both operands are the same plane, plus the pipeline's depth.
    Keep `instruction` and `extent` constant from `start` until `done`.

    Parameters
    ----------
    size : int
        The frame's width and height, in cells.
    depth : int
        The capacity of the binary planes' RAM, in tiles.

    Members
    -------
    start : In(1)
        Pulse to clear `count` and execute `instruction`.
    clear : In(1)
        Pulse to clear `count` only.
    instruction : In(INSTRUCTION)
    extent : In(EXTENT)
    binary : Out(make_tile_port(1, depth))
        The binary planes.
    done : Out(1)
        Pulses when `count` is complete.
    count : Out(COUNT_WIDTH)
        The number of black results inside the image.
    """

    def __init__(self, size: int, depth: int) -> None:
        self._grid = Grid(size, LANES)
        super().__init__(
            {
                "start": In(1),
                "clear": In(1),
                "instruction": In(INSTRUCTION),
                "extent": In(EXTENT),
                "binary": Out(make_tile_port(1, depth)),
                "done": Out(1),
                "count": Out(COUNT_WIDTH),
            }
        )

    def _add_tile_counter(self, m: Module) -> tuple[Value, data.View, Value, Value]:
        """Visit the image's tiles in raster order, for one cycle per distinct operand plane."""
        grid = self._grid
        running = Signal()
        tile = Signal(grid.tile_index_layout)
        is_second_operand = Signal()
        is_unary = Signal()
        with m.If(self.start):
            is_same_plane = self.instruction.source == self.instruction.second
            m.d.sync += [
                running.eq(1),
                is_unary.eq(is_same_plane),
                is_second_operand.eq(is_same_plane),
                tile.eq(0),
            ]
        with m.Elif(running):
            m.d.sync += is_second_operand.eq(is_unary | ~is_second_operand)
            with m.If(is_second_operand & (tile.column == grid.get_last_tile_column(self.extent))):
                m.d.sync += [
                    tile.column.eq(0),
                    tile.row.eq(tile.row + 1),
                    running.eq(tile.row != grid.get_last_tile_row(self.extent)),
                ]
            with m.Elif(is_second_operand):
                m.d.sync += tile.column.eq(tile.column + 1)
        return running, tile, is_second_operand, is_unary

    def _count_black_cells(self, m: Module, pipeline: Pipeline, cells: Value) -> None:
        """Add the stages that accumulate the number of set bits of `cells` in `count`."""
        bits = list(cells)
        groups = split_rows(bits, len(bits) // _COUNT_GROUP_SIZE)
        group_counts = pipeline.add_stage(
            group_count=[
                sum(group[1:], group[0])[: _COUNT_GROUP_SIZE.bit_length()] for group in groups
            ]
        )
        (tile_count,) = pipeline.add_adder_trees([group_counts], name="black_count")
        with m.If(self.start | self.clear):
            m.d.sync += self.count.eq(0)
        with m.Elif(pipeline.valid):
            m.d.sync += self.count.eq(self.count + tile_count)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        instruction = self.instruction
        running, tile, is_second_operand, is_unary = self._add_tile_counter(m)

        read_pipeline = Pipeline(m, running, "read")
        plane_address = Mux(is_second_operand, instruction.second, instruction.source)
        address = read_pipeline.add_stage(read_address=plane_address + tile.as_value())
        rows = read_narrow_tile(m, self.binary, read_pipeline.valid, [address] * 2, LANES)
        read_pipeline.skip_stages(TILE_LATENCY)
        tile = read_pipeline.align_from(0, tile)
        is_second_operand = read_pipeline.align_from(0, is_second_operand)

        # When the second operand arrives, the first is the previous tile that was read.
        cells = Cat(flatten_rows(rows))
        previous_cells = Pipeline(m, read_pipeline.valid, "operand").add_stage(operand=cells)
        operand_pairs = zip(Mux(is_unary, cells, previous_cells), cells, strict=True)
        pipeline = Pipeline(m, read_pipeline.valid & is_second_operand, "result")
        result, image_mask, write_address = pipeline.add_stage(
            result=Cat(instruction.function.bit_select(Cat(pair), 1) for pair in operand_pairs),
            image_mask=self._grid.compute_image_mask(tile, self.extent),
            write_address=instruction.into + tile.as_value(),
        )
        write_enable = pipeline.valid & (instruction.into_memory == Memory.BINARY)
        write_narrow_tile(m, self.binary, write_enable, write_address, split_rows(list(result)))

        self._count_black_cells(m, pipeline, result & image_mask)
        scan_done = add_delay(m, running, 1) & ~running
        latency = read_pipeline.latency + pipeline.latency
        m.d.comb += self.done.eq(add_delay(m, scan_done, latency, "scan_done"))
        return m
