"""The shared RAM, which holds the FFT's working data, each job's result and the CNN's state."""

from amaranth import Array, Cat, Module, Mux, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.registers import RESULT_WIDTH

from ..stream.pipeline import Pipeline
from .ram import add_ram
from .tile_port import LANE_BITS, LANES, TILE_LATENCY, flatten_rows, make_tile_port

WORD = data.ArrayLayout(RESULT_WIDTH, 2)
"""Two values: a complex number, two adjacent results or two adjacent cells."""
BANK_BITS = LANE_BITS
BANK_COUNT = 1 << BANK_BITS
"""A tile has one word in each bank."""


def make_read_port(depth: int) -> wiring.Signature:
    """Return a client's read port. `data` follows SharedRam.LATENCY cycles after `enable`."""
    return wiring.Signature({"enable": Out(1), "address": Out(range(depth)), "data": In(WORD)})


def make_write_port(depth: int) -> wiring.Signature:
    """Return a client's write port. `mask` has a write enable for each value of `data`."""
    return wiring.Signature({"mask": Out(2), "address": Out(range(depth)), "data": Out(WORD)})


class SharedRam(wiring.Component):
    """A banked RAM that is accessed either by words or by tiles, with one read and write per cycle.

    Consecutive words are interleaved across BANK_COUNT banks. Any words beyond the largest power of
    two in `depth` are in one more bank, which `tiles` cannot access. Each bank has an output
    register, because the block RAMs are spread over the whole device.

    Grant: `read` and `write` must not be used at the same time as `tiles`.

    Parameters
    ----------
    depth : int
        The number of words.

    Members
    -------
    read : In(make_read_port(depth))
        Has a latency of LATENCY cycles.
    write : In(make_write_port(depth))
        Has a latency of 2 cycles.
    tiles : In(make_tile_port(RESULT_WIDTH, ...))
        Accesses all banks at once, with a read latency of TILE_LATENCY.
    """

    LATENCY = 5

    def __init__(self, depth: int) -> None:
        self._banked_address_width = depth.bit_length() - 1
        self._tile_count = 1 << self._banked_address_width - BANK_BITS
        self._extra_depth = depth - (1 << self._banked_address_width)
        super().__init__(
            {
                "read": In(make_read_port(depth)),
                "write": In(make_write_port(depth)),
                "tiles": In(make_tile_port(RESULT_WIDTH, self._tile_count)),
            }
        )

    def _get_bank(self, address: Value) -> Value:
        is_extra = address[self._banked_address_width :].any()
        return Mux(is_extra, BANK_COUNT, address[:BANK_BITS])

    def elaborate(self, platform: object) -> Module:
        m = Module()
        tiles = self.tiles
        word_write = Pipeline(m, self.write.mask.any(), "word_write")
        write_mask, write_address, write_data, write_bank = word_write.add_stage(
            write_mask=self.write.mask,
            write_address=self.write.address,
            write_data=self.write.data,
            write_bank=self._get_bank(self.write.address),
        )
        word_read = Pipeline(m, self.read.enable, "word_read")
        read_address, read_bank = word_read.add_stage(
            read_address=self.read.address, read_bank=self._get_bank(self.read.address)
        )
        any_read = Pipeline(m, self.read.enable | tiles.read, "any_read")
        row_addresses = any_read.add_stage(
            row_address=[
                Mux(tiles.read, address, self.read.address[BANK_BITS:]) for address in tiles.sources
            ]
        )

        words = []
        for bank in range(BANK_COUNT + bool(self._extra_depth)):
            is_extra = bank == BANK_COUNT
            depth = self._extra_depth if is_extra else self._tile_count
            write, read = add_ram(m, f"bank_{bank}", WORD, depth, granularity=1)
            m.d.comb += read.en.eq(any_read.valid & (~word_read.valid | (read_bank == bank)))
            bank_mask = Mux(word_write.valid & (write_bank == bank), write_mask, 0)
            if is_extra:
                m.d.comb += [
                    read.addr.eq(read_address),
                    write.en.eq(bank_mask),
                    write.addr.eq(write_address),
                    write.data.eq(write_data),
                ]
            else:
                row, pair = divmod(bank, LANES // 2)
                tile_data = Cat(tiles.written[row][2 * pair : 2 * pair + 2])
                m.d.comb += [
                    read.addr.eq(row_addresses[row]),
                    write.en.eq(bank_mask | tiles.lanes.word_select(pair, 2)),
                    write.addr.eq(Mux(word_write.valid, write_address[BANK_BITS:], tiles.target)),
                    write.data.eq(Mux(word_write.valid, write_data, tile_data)),
                ]
            words.append(read.data.as_value())

        any_read.skip_stages(1)
        words = any_read.add_stage(bank_word=words)
        assert any_read.latency == TILE_LATENCY
        cells = flatten_rows(tiles.cells)
        for bank in range(BANK_COUNT):
            m.d.comb += Cat(cells[2 * bank : 2 * bank + 2]).eq(words[bank])

        # A word read selects its bank in two stages: one of each four, and then one of those.
        while word_read.latency < TILE_LATENCY:
            read_bank = word_read.add_stage(read_bank=read_bank)
        group_words, read_group = word_read.add_stage(
            group_word=[Array(words[i : i + 4])[read_bank[:2]] for i in range(0, len(words), 4)],
            read_group=read_bank[2:],
        )
        m.d.comb += self.read.data.eq(word_read.add_stage(word=Array(group_words)[read_group]))
        assert word_read.latency == self.LATENCY
        return m


class WordRam(wiring.Component):
    """A SharedRam without `tiles`, for a build with no CNN. It has one bank and the same latency.

    Parameters
    ----------
    depth : int
        The number of words.

    Members
    -------
    read : In(make_read_port(depth))
    write : In(make_write_port(depth))
    """

    def __init__(self, depth: int) -> None:
        self._depth = depth
        super().__init__({"read": In(make_read_port(depth)), "write": In(make_write_port(depth))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write, read = add_ram(m, "words", WORD, self._depth, granularity=1)
        word_write = Pipeline(m, self.write.mask.any(), "word_write")
        write_mask, write_address, write_data = word_write.add_stage(
            write_mask=self.write.mask, write_address=self.write.address, write_data=self.write.data
        )
        m.d.comb += [
            write.en.eq(Mux(word_write.valid, write_mask, 0)),
            write.addr.eq(write_address),
            write.data.eq(write_data),
        ]

        word_read = Pipeline(m, self.read.enable, "word_read")
        read_address = word_read.add_stage(read_address=self.read.address)
        word = word_read.read_ram(read, read_address, "word")
        while word_read.latency < SharedRam.LATENCY:
            word = word_read.add_stage(word=word)
        m.d.comb += self.read.data.eq(word)
        return m
