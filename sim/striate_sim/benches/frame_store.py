"""Each write port against each read port, with back-to-back reads."""

from collections import deque
from collections.abc import Callable
from typing import Any

import cocotb
import numpy as np

from striate_hw.memory.frame_store import FrameStore
from striate_hw.memory.tile_port import LANES, TILE_LATENCY, flatten_rows

from ..drivers import Driver, start
from . import SIZE
from .support.frame_store import make_pixel_writes

PLANE_COUNT = 2
STRIPS_PER_ROW = SIZE // LANES
TILE_COUNT = PLANE_COUNT * SIZE**2 // (2 * LANES)
READ_CYCLES = 150


def create_design() -> FrameStore:
    return FrameStore(SIZE, PLANE_COUNT)


async def _check_reads(
    driver: Driver,
    read_enable: Any,
    latency: int,
    request_read: Callable[[], Any],
    get_data: Callable[[], Any],
) -> None:
    """Check reads on 80% of cycles. `request_read` sets an address, and returns its data."""
    pending: deque[Any] = deque([None] * latency)
    for cycle in range(READ_CYCLES + latency):
        requested_data = request_read()
        is_enabled = cycle < READ_CYCLES and driver.random.random() < 0.8
        driver.set_port(read_enable, int(is_enabled))
        pending.append(requested_data if is_enabled else None)
        await driver.clock_edge
        expected = pending.popleft()
        if expected is not None:
            assert get_data() == expected


async def _check_tile_reads(driver: Driver, tiles: Any, pixels: Any) -> None:
    def request_tile() -> Any:
        addresses = driver.random.integers(TILE_COUNT, size=2).tolist()
        rows = []
        for row_parity, (port, address) in enumerate(zip(tiles.sources, addresses, strict=True)):
            driver.set_port(port, address)
            tile_row, tile_column = divmod(address, STRIPS_PER_ROW)
            rows.append(pixels[2 * tile_row + row_parity].reshape(-1, LANES)[tile_column])
        return np.ravel(rows).tolist()

    def get_tile() -> list[int]:
        return [driver.get_port(cell) for cell in flatten_rows(tiles.cells)]

    await _check_reads(driver, tiles.read, TILE_LATENCY, request_tile, get_tile)


async def _check_read_ports(driver: Driver, store: FrameStore, pixels: Any, mask: Any) -> None:
    """Check every read port. If `mask` is None it is undefined, and only `tiles` is checked."""
    await driver.wait_cycles(2)
    await _check_tile_reads(driver, store.tiles, pixels)
    if mask is None:
        return
    strips = store.strips
    quads = store.quads
    cells = pixels[:SIZE] + 256 * mask

    def request_strip() -> Any:
        y, strip_index = driver.random.integers([SIZE, STRIPS_PER_ROW]).tolist()
        driver.set_port(strips.source, {"y": y, "strip": strip_index})
        return cells[y].reshape(-1, LANES)[strip_index].tolist()

    def get_strip() -> list[int]:
        return [cell.as_bits() for cell in driver.get_port(strips.cells)]

    def request_quad() -> Any:
        y, x = driver.random.integers(SIZE, size=2).tolist()
        driver.set_port(quads.x, x)
        driver.set_port(quads.y, y)
        return np.roll(cells, (-y, -x), (0, 1))[:2, :2].tolist()

    def get_quad() -> list[list[int]]:
        return [[cell.as_bits() for cell in row] for row in driver.get_port(quads.cells)]

    await _check_reads(driver, strips.read, store.STRIP_LATENCY, request_strip, get_strip)
    await _check_reads(driver, quads.read, store.QUAD_LATENCY, request_quad, get_quad)


async def _write_random_words(driver: Driver, port: Any, pixels: Any) -> None:
    """Write words with random byte strobes, and update `pixels` to match."""
    writes = driver.random.integers([pixels.size // 4, 16, *[256] * 4], size=(99, 6))
    for address, strobe, *word in writes.tolist():
        await driver.send_items(port, [{"address": address, "data": word, "strobe": strobe}])
        np.copyto(pixels.reshape(-1, 4)[address], word, where=strobe >> np.arange(4) & 1 > 0)


async def _write_random_strips(driver: Driver, strips: Any, pixels: Any, mask: Any) -> None:
    """Write strips with a random write enable, and update `pixels` and `mask` to match."""
    writes = driver.random.integers([SIZE, STRIPS_PER_ROW, 2], size=(80, 3))
    for y, strip_index, write_enable in writes.tolist():
        values, mask_bits = driver.random.integers([[256], [2]], size=(2, LANES)).tolist()
        cells = [
            {"pixel": pixel, "mask": bit} for pixel, bit in zip(values, mask_bits, strict=True)
        ]
        driver.set_port(strips.write, write_enable)
        driver.set_port(strips.target, {"y": y, "strip": strip_index})
        driver.set_port(strips.written, cells)
        await driver.clock_edge
        if write_enable:
            pixels[y].reshape(-1, LANES)[strip_index] = values
            mask[y].reshape(-1, LANES)[strip_index] = mask_bits
    driver.set_port(strips.write, 0)


async def _write_random_tiles(driver: Driver, tiles: Any, pixels: Any) -> None:
    """Write tiles with random lane enables, and update `pixels` to match."""
    writes = driver.random.integers([TILE_COUNT, 1 << LANES], size=(60, 2))
    for address, lane_mask in writes.tolist():
        values = driver.random.integers(256, size=(2, LANES))
        driver.set_port(tiles.target, address)
        driver.set_port(tiles.lanes, lane_mask)
        for port, value in zip(flatten_rows(tiles.written), values.ravel().tolist(), strict=True):
            driver.set_port(port, value)
        await driver.clock_edge
        y, x = divmod(address, STRIPS_PER_ROW)
        tile = pixels[2 * y : 2 * y + 2, LANES * x : LANES * (x + 1)]
        np.copyto(tile, values, where=lane_mask >> np.arange(LANES) & 1 > 0)
    driver.set_port(tiles.lanes, 0)


@cocotb.test()
async def every_read_port_returns_data_from_every_write_port(dut: Any) -> None:
    store = create_design()
    driver = await start(dut, store)
    pixels = driver.random.integers(0, 256, (PLANE_COUNT * SIZE, SIZE))
    mask = np.zeros((SIZE, SIZE), int)
    await driver.send_items(store.pixels, make_pixel_writes(pixels), gap_rate=0.2)
    await _write_random_words(driver, store.pixels, pixels)
    await _check_read_ports(driver, store, pixels, mask)

    await _write_random_strips(driver, store.strips, pixels, mask)
    await _check_read_ports(driver, store, pixels, mask)

    # A tile write leaves the mask undefined.
    await _write_random_tiles(driver, store.tiles, pixels)
    await _check_read_ports(driver, store, pixels, mask=None)
