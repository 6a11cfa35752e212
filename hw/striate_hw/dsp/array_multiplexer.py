"""The multiplexer of the multiplier array."""

from amaranth import Cat, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..stream.delay import add_delay
from .multipliers import make_array_port


class ArrayMultiplexer(wiring.Component):
    """Shares a MultiplierArray between the Gabor core and the CNN. It adds no latency to the data.

    Grant: the CNN has the array while `grant_cnn` is high, and the Gabor core otherwise. A change
    reaches one more block per cycle, to keep wires short, so neither client may start within that
    many cycles of it. A block that only one client uses is always connected to that client.

    Parameters
    ----------
    gabor_block_count, cnn_block_count : int
        The number of blocks that each client uses, from block 0. With 0, its port is omitted.

    Members
    -------
    gabor : In(make_array_port(gabor_block_count))
    cnn : In(make_array_port(cnn_block_count))
    grant_cnn : In(1)
    array : Out(make_array_port(block_count))
        `block_count` is the larger of the two counts.
    """

    def __init__(self, gabor_block_count: int, cnn_block_count: int) -> None:
        block_counts = {"cnn": cnn_block_count, "gabor": gabor_block_count}
        self.block_count = max(block_counts.values())
        clients = {
            name: In(make_array_port(count)) for name, count in block_counts.items() if count
        }
        self._client_names = list(clients)
        super().__init__(
            {**clients, "grant_cnn": In(1), "array": Out(make_array_port(self.block_count))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        block_grants = [add_delay(m, self.grant_cnn, 1)]
        while len(block_grants) < self.block_count:
            block_grants.append(add_delay(m, block_grants[-1], 1))

        clients = [
            {path: signal for path, _, signal in port.signature.flatten(port)}
            for port in (getattr(self, name) for name in self._client_names)
        ]
        for path, member, array_signal in self.array.signature.flatten(self.array):
            client_signals = [client[path] for client in clients if path in client]
            if member.flow is In:
                m.d.comb += [signal.eq(array_signal) for signal in client_signals]
            elif path == ("enable",):
                m.d.comb += array_signal.eq(Cat(client_signals).any())
            elif len(client_signals) == 1:
                m.d.comb += array_signal.eq(client_signals[0])
            else:
                block = path[1] if path[0] == "operands" else 0
                m.d.comb += array_signal.eq(Mux(block_grants[block], *client_signals))
        return m
