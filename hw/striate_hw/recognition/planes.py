"""The bit planes that edge detection writes and segmentation transforms into the mask."""

from amaranth import Module, Mux
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.recognition.frame import CELL_SIZE
from striate_model.registers import MASK_ROW_WORDS

from ..memory.ram import add_ram
from ..stream.pipeline import Pipeline

PLANE_COUNT = 4
# The planes that hold the result of segmentation.
MASK_PLANE = 0
INTERIOR_PLANE = 1


def get_word_width(size: int) -> int:
    """Return the number of cells in a word, for frames of up to `size` pixels per side."""
    return size // CELL_SIZE // MASK_ROW_WORDS


def make_address_layout(size: int) -> data.StructLayout:
    """Return the layout of a word's address: its index `word` in a `row` of cells."""
    return data.StructLayout({"word": range(MASK_ROW_WORDS), "row": range(size // CELL_SIZE)})


def make_extent_layout(size: int) -> data.StructLayout:
    """Return the layout of the frame's `last_column` and `last_row`, in cells."""
    cells = range(size // CELL_SIZE)
    return data.StructLayout({"last_column": cells, "last_row": cells})


def make_plane_read_port(size: int) -> wiring.Signature:
    """Return a read port. `words` has each plane's word at `address`.

    It is valid PlaneStore.LATENCY cycles after `enable`.
    """
    return wiring.Signature(
        {
            "enable": Out(1),
            "address": Out(make_address_layout(size)),
            "words": In(data.ArrayLayout(get_word_width(size), PLANE_COUNT)),
        }
    )


def make_plane_write_port(size: int) -> wiring.Signature:
    """Return a write port. Bit n of `enable` writes `words[n]` to `address` in plane n."""
    return wiring.Signature(
        {
            "enable": Out(PLANE_COUNT),
            "address": Out(make_address_layout(size)),
            "words": Out(data.ArrayLayout(get_word_width(size), PLANE_COUNT)),
        }
    )


class PlaneStore(wiring.Component):
    """Four planes of one bit per cell, with the leftmost cell of a word in bit 0.

    The port with an enable set is granted the access. The clients run in sequence, so at most one
    reader and one writer are active. The read latency is LATENCY cycles. It uses no multipliers,
    and four block RAMs.

    Parameters
    ----------
    size : int
        The maximum width and height of a frame, in pixels.
    reader_count, writer_count : int
        The numbers of ports, each at least 1.

    Members
    -------
    readers : In(make_plane_read_port(size)).array(reader_count)
        Every port receives the words that any of them requested.
    writers : In(make_plane_write_port(size)).array(writer_count)
        A write reaches the RAMs through one register stage.
    """

    LATENCY = 3

    def __init__(self, size: int, reader_count: int, writer_count: int) -> None:
        self._size = size
        super().__init__(
            {
                "readers": In(make_plane_read_port(size)).array(reader_count),
                "writers": In(make_plane_write_port(size)).array(writer_count),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        reader, *other_readers = self.readers
        is_reading, read_address = reader.enable, reader.address.as_value()
        for reader in other_readers:
            is_reading |= reader.enable
            read_address = Mux(reader.enable, reader.address, read_address)
        writer, *other_writers = self.writers
        enables, write_address, words = writer.enable, writer.address, writer.words
        for writer in other_writers:
            enables |= writer.enable
            write_address = Mux(writer.enable.any(), writer.address, write_address)
            words = Mux(writer.enable.any(), writer.words, words)

        read_pipeline = Pipeline(m, is_reading, "read")
        read_address = read_pipeline.add_stage(read_address=read_address)
        write_pipeline = Pipeline(m, enables.any(), "write")
        enables, write_address, words = write_pipeline.add_stage(
            write_enables=enables, write_address=write_address, write_words=words
        )
        width = get_word_width(self._size)
        outputs = []
        for plane in range(PLANE_COUNT):
            write, read = add_ram(m, f"plane_{plane}", width, 1 << len(read_address))
            m.d.comb += [
                write.en.eq(write_pipeline.valid & enables[plane]),
                write.addr.eq(write_address),
                write.data.eq(self.writers[0].words.shape()(words)[plane]),
                read.en.eq(read_pipeline.valid),
                read.addr.eq(read_address),
            ]
            outputs.append(read.data)
        read_pipeline.skip_stages(1)
        outputs = read_pipeline.add_stage(read_word=outputs)
        assert read_pipeline.latency == self.LATENCY
        for reader in self.readers:
            m.d.comb += [
                word.eq(output) for word, output in zip(reader.words, outputs, strict=True)
            ]
        return m
