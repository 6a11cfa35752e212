"""A RAM that uses the output register of the platform's block RAM, if it has one."""

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_model.validation import check_range

from ..platform import SynthesisPlatform
from .ram import MAX_LUT_RAM_DEPTH, add_ram

MAX_DEPTH = 2048


class RegisteredRam(wiring.Component):
    """A RAM with a write port and a read port. It reads in every cycle, with a latency of 2.

    The initial contents are undefined, and so is a read of the address that is being written.

    Parameters
    ----------
    width : int
        Bits per word.
    depth : int
        The number of words, at most MAX_DEPTH.

    Members
    -------
    write_enable : In(1)
    write_address : In(range(depth))
    write_data : In(width)
    read_address : In(range(depth))
    read_data : Out(width)
    """

    latency = 2

    def __init__(self, width: int, depth: int) -> None:
        check_range("depth", depth, 1, MAX_DEPTH)
        self._depth = depth
        super().__init__(
            {
                "write_enable": In(1),
                "write_address": In(range(depth)),
                "write_data": In(width),
                "read_address": In(range(depth)),
                "read_data": Out(width),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        has_primitive = isinstance(platform, SynthesisPlatform) and platform.has_registered_ram
        if has_primitive and self._depth > MAX_LUT_RAM_DEPTH:
            assert isinstance(platform, SynthesisPlatform)
            m.submodules.blocks = platform.make_registered_ram(
                self.write_enable,
                self.write_address,
                self.write_data,
                self.read_address,
                self.read_data,
            )
            return m

        write, read = add_ram(m, "words", len(self.write_data), self._depth)
        output_register = Signal.like(self.read_data, reset_less=True)
        m.d.sync += output_register.eq(read.data)
        m.d.comb += [
            write.en.eq(self.write_enable),
            write.addr.eq(self.write_address),
            write.data.eq(self.write_data),
            read.addr.eq(self.read_address),
            self.read_data.eq(output_register),
        ]
        return m
