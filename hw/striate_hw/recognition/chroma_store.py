"""The frame's chroma, one Cb and one Cr value per block of 4x4 pixels."""

from amaranth import Cat, Module, Mux
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.recognition.frame import CHROMA_BLOCK_SIZE, NEUTRAL_CHROMA

from ..memory.frame_store import FrameStore
from ..memory.ram import add_ram
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline

CHROMA = data.StructLayout({"blue": 8, "red": 8})
"""`blue` is Cb and `red` is Cr. Both are unsigned, with NEUTRAL_CHROMA for grey."""
_PAIR = data.ArrayLayout(CHROMA.size, 2)


def make_chroma_port(size: int) -> wiring.Signature:
    """Return a read port. `value` is the chroma of block (`x`, `y`).

    It is valid ChromaStore.LATENCY cycles after `enable`.
    """
    blocks = range(size // CHROMA_BLOCK_SIZE)
    return wiring.Signature(
        {"enable": Out(1), "x": Out(blocks), "y": Out(blocks), "value": In(CHROMA)}
    )


def make_chroma_write_stream(size: int) -> wiring.Signature:
    """Return a stream that writes `data` to a pair of horizontally adjacent blocks.

    `address` is the pair's index in raster order, and `strobe` has a write enable per block.
    """
    pair_count = (size // CHROMA_BLOCK_SIZE) ** 2 // 2
    return make_valid_only_stream(
        data.StructLayout({"address": range(pair_count), "data": _PAIR, "strobe": 2})
    )


class ChromaStore(wiring.Component):
    """The RAM that holds a frame's chroma.

    It serves one read per cycle, with a latency of LATENCY cycles, equal to that of a FrameStore.
    It uses no multipliers, and four block RAMs if `size` is 256.

    Parameters
    ----------
    size : int
        The maximum width and height of a frame, in pixels.

    Members
    -------
    write : In(make_chroma_write_stream(size))
        Writes the RAM.
    readers : In(make_chroma_port(size)).array(2)
        The port with `enable` set is granted the read. At most one may be enabled in a cycle.
    is_colour : In(1)
        If 0, every read returns neutral chroma. It must be constant while a read is in flight.
    """

    LATENCY = FrameStore.QUAD_LATENCY

    def __init__(self, size: int) -> None:
        super().__init__(
            {
                "write": In(make_chroma_write_stream(size)),
                "readers": In(make_chroma_port(size)).array(2),
                "is_colour": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write, read = add_ram(
            m, "blocks", _PAIR, 1 << len(self.write.payload.address), granularity=1
        )
        write_pipeline = Pipeline(m, self.write.valid, "write")
        request = write_pipeline.add_stage(write_request=self.write.payload)
        m.d.comb += [
            write.en.eq(Mux(write_pipeline.valid, request.strobe, 0)),
            write.addr.eq(request.address),
            write.data.eq(request.data),
        ]

        first, second = self.readers
        read_pipeline = Pipeline(m, first.enable | second.enable, "read")
        block = read_pipeline.add_stage(
            block=Mux(first.enable, Cat(first.x, first.y), Cat(second.x, second.y))
        )
        pair, is_odd = read_pipeline.read_ram(read, block[1:], "pair", is_odd=block[0])
        value = read_pipeline.add_stage(stored_value=pair[is_odd])
        neutral = NEUTRAL_CHROMA << 8 | NEUTRAL_CHROMA
        value = read_pipeline.add_stage(value=Mux(self.is_colour, value, neutral))
        assert read_pipeline.latency == self.LATENCY
        m.d.comb += [reader.value.eq(value) for reader in self.readers]
        return m
