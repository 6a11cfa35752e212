"""The AXI4-Lite slave, and the simpler word bus that it drives."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

OKAY = 0b00
SLVERR = 0b10
BYTE_OFFSET_WIDTH = 2
"""The number of low bits of a byte address that select a byte within a 32-bit word."""


def make_axi_lite_signature(address_width: int) -> wiring.Signature:
    """Return the master's signature of a 32-bit AXI4-Lite bus.

    The members have the specification's names in lower case, such as `awaddr` and `rvalid`.
    `address_width` is the width of a byte address.
    """
    channels = {
        "aw": (Out, {"addr": address_width, "prot": 3}),
        "w": (Out, {"data": 32, "strb": 4}),
        "b": (In, {"resp": 2}),
        "ar": (Out, {"addr": address_width, "prot": 3}),
        "r": (In, {"data": 32, "resp": 2}),
    }
    members = {}
    for channel, (flow, payload) in channels.items():
        members[f"{channel}valid"] = flow(1)
        members[f"{channel}ready"] = flow.flip()(1)
        members |= {channel + name: flow(width) for name, width in payload.items()}
    return wiring.Signature(members)


def make_word_bus_signature(address_width: int) -> wiring.Signature:
    """Return the master's signature of a bus that carries one 32-bit access at a time.

    `address_width` is the width of a byte address.

    Members
    -------
    read, write : Out(1)
        A one-cycle pulse on either starts an access.
    address : Out(address_width - 2)
        The word address. It is stable until `done`, as are `data` and `strobe` in a write.
    data : Out(32)
        The write data.
    strobe : Out(4)
        A write enable for each byte of `data`.
    done : In(1)
        Pulses to end the access, in its first cycle or later.
    error : In(1)
        The access failed. Valid with `done`.
    result : In(32)
        The read data. Valid with `done`.
    """
    return wiring.Signature(
        {
            "read": Out(1),
            "write": Out(1),
            "address": Out(address_width - BYTE_OFFSET_WIDTH),
            "data": Out(32),
            "strobe": Out(4),
            "done": In(1),
            "error": In(1),
            "result": In(32),
        }
    )


class AxiLiteSlave(wiring.Component):
    """Converts AXI4-Lite transactions to accesses on a word bus.

    A write's address and data may arrive in either order. A response stays valid until it is
    accepted, and no output depends combinationally on an input. Reads and writes alternate while
    both are pending.

    The latency is one cycle from a complete request to `bus.read` or `bus.write` if the slave is
    idle, and one cycle from `bus.done` to the response.

    Parameters
    ----------
    address_width : int
        The width of a byte address.

    Members
    -------
    axi : In(make_axi_lite_signature(address_width))
        `awprot`, `arprot` and the two low address bits are ignored.
    bus : Out(make_word_bus_signature(address_width))
        `bus.error` results in SLVERR, with zero read data.
    """

    def __init__(self, address_width: int) -> None:
        super().__init__(
            {
                "axi": In(make_axi_lite_signature(address_width)),
                "bus": Out(make_word_bus_signature(address_width)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        axi = self.axi
        bus = self.bus
        aw_word_address = axi.awaddr[BYTE_OFFSET_WIDTH:]
        ar_word_address = axi.araddr[BYTE_OFFSET_WIDTH:]

        # Each request channel has a one-entry buffer, which is full until its access is done.
        has_write_address = Signal()
        has_data = Signal()
        has_read_address = Signal()
        write_address = Signal.like(bus.address)
        read_address = Signal.like(bus.address)
        m.d.comb += [
            axi.awready.eq(~has_write_address),
            axi.wready.eq(~has_data),
            axi.arready.eq(~has_read_address),
        ]
        with m.If(axi.awvalid & ~has_write_address):
            m.d.sync += [has_write_address.eq(1), write_address.eq(aw_word_address)]
        with m.If(axi.wvalid & ~has_data):
            m.d.sync += [has_data.eq(1), bus.data.eq(axi.wdata), bus.strobe.eq(axi.wstrb)]
        with m.If(axi.arvalid & ~has_read_address):
            m.d.sync += [has_read_address.eq(1), read_address.eq(ar_word_address)]

        # An access starts in the cycle in which its request arrives. Writes have priority, but a
        # write's response blocks the next write for at least one cycle, so a read cannot starve.
        busy = Signal()
        is_write = Signal()
        m.d.sync += [bus.read.eq(0), bus.write.eq(0)]
        can_write = (has_write_address | axi.awvalid) & (has_data | axi.wvalid) & ~axi.bvalid
        with m.If(~busy & can_write):
            m.d.sync += [
                busy.eq(1),
                is_write.eq(1),
                bus.write.eq(1),
                bus.address.eq(Mux(has_write_address, write_address, aw_word_address)),
            ]
        with m.Elif(~busy & (has_read_address | axi.arvalid) & ~axi.rvalid):
            m.d.sync += [
                busy.eq(1),
                is_write.eq(0),
                bus.read.eq(1),
                bus.address.eq(Mux(has_read_address, read_address, ar_word_address)),
            ]

        with m.If(axi.bready):
            m.d.sync += axi.bvalid.eq(0)
        with m.If(axi.rready):
            m.d.sync += axi.rvalid.eq(0)
        response = Mux(bus.error, SLVERR, OKAY)
        with m.If(bus.done & is_write):
            m.d.sync += [
                axi.bvalid.eq(1),
                axi.bresp.eq(response),
                busy.eq(0),
                has_write_address.eq(0),
                has_data.eq(0),
            ]
        with m.Elif(bus.done):
            m.d.sync += [
                axi.rvalid.eq(1),
                axi.rresp.eq(response),
                axi.rdata.eq(Mux(bus.error, 0, bus.result)),
                busy.eq(0),
                has_read_address.eq(0),
            ]
        return m
