"""The RAM that holds the gradient codes of every level."""

from functools import reduce
from operator import or_

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from striate_model.detection.gradients import CODE_BITS

from ..memory.dual_port_ram import add_dual_port_ram
from ..stream.buffers import make_valid_only_stream
from ..stream.pipeline import Pipeline
from .levels import CODE_ADDRESS, CODE_PORT

BANK_DEPTH = 2048
"""The number of codes in one block RAM."""
_BANKS_PER_GROUP = 8


class CodeRam(wiring.Component):
    """A dual-port RAM of many banks, pipelined so that the banks can be far apart.

    Each group of banks has its own registers for addresses and data. A bank's output register is 0
    unless the bank was selected, so the read multiplexer is a tree of OR gates.

    Parameters
    ----------
    depth : int
        The number of codes.
    bank_depth : int
        The number of codes in a bank, a power of two.

    Members
    -------
    write : In(CODE_PORT)
        Has priority over the first of `addresses`, whose result is then undefined.
    addresses : In(make_valid_only_stream(CODE_ADDRESS)).array(2)
    codes : Out(CODE_BITS).array(2)
        The code at each of `addresses`, with a latency of LATENCY cycles. It comes from an OR of
        one register per group, so the consumer must register it.
    """

    LATENCY = 5

    def __init__(self, depth: int, bank_depth: int = BANK_DEPTH) -> None:
        self._bank_count = -(-depth // bank_depth)
        self._offset_width = exact_log2(bank_depth)
        self._group_shift = exact_log2(bank_depth * _BANKS_PER_GROUP)
        super().__init__(
            {
                "write": In(CODE_PORT),
                "addresses": In(make_valid_only_stream(CODE_ADDRESS)).array(2),
                "codes": Out(CODE_BITS).array(2),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        write = self.write
        first, second = self.addresses
        pipelines = [
            Pipeline(m, first.valid | write.valid, "port_0"),
            Pipeline(m, second.valid, "port_1"),
        ]
        requests = [
            pipelines[0].add_stage(
                port_0={
                    "address": Mux(write.valid, write.payload.address, first.payload),
                    "is_write": write.valid,
                    "code": write.payload.code,
                }
            ),
            pipelines[1].add_stage(port_1={"address": second.payload}),
        ]
        valids = [pipeline.valid for pipeline in pipelines]
        group_count = -(-self._bank_count // _BANKS_PER_GROUP)
        groups = [self._add_group(m, group, valids, requests) for group in range(group_count)]
        for output, codes in zip(self.codes, zip(*groups, strict=True), strict=True):
            m.d.comb += output.eq(reduce(or_, codes))
        return m

    def _add_group(
        self, m: Module, group: int, valids: list[Value], requests: list[dict[str, Value]]
    ) -> list[Value]:
        """Return each port's code 4 cycles after its request, or 0 if it is in another group."""
        names = [f"group_{group}_port_{port}" for port in range(len(requests))]
        pipelines = [
            Pipeline(m, valid & (request["address"][self._group_shift :] == group), name)
            for name, valid, request in zip(names, valids, requests, strict=True)
        ]
        requests = [
            pipeline.add_stage(**{name: request})
            for name, pipeline, request in zip(names, pipelines, requests, strict=True)
        ]
        enables = [pipeline.valid for pipeline in pipelines]
        offsets = [request["address"][: self._offset_width] for request in requests]
        banks = [request["address"][self._offset_width : self._group_shift] for request in requests]

        first_bank = group * _BANKS_PER_GROUP
        is_write = enables[0] & requests[0]["is_write"]
        code = requests[0]["code"]
        bank_outputs = [
            add_dual_port_ram(
                m,
                f"bank_{first_bank + bank}",
                offsets,
                enables,
                is_write & (banks[0] == bank),
                code,
            )
            for bank in range(min(_BANKS_PER_GROUP, self._bank_count - first_bank))
        ]

        group_codes = []
        for port, (name, pipeline) in enumerate(zip(names, pipelines, strict=True)):
            selected_bank = pipeline.add_stage(**{f"{name}_bank": banks[port]})
            bank_codes = []
            for bank, outputs in enumerate(bank_outputs):
                bank_code = Signal(CODE_BITS, reset_less=True, name=f"{name}_code_{bank}")
                is_selected = pipeline.valid & (selected_bank == bank)
                m.d.sync += bank_code.eq(Mux(is_selected, outputs[port], 0))
                bank_codes.append(bank_code)
            group_code = Signal(CODE_BITS, reset_less=True, name=f"{name}_code")
            m.d.sync += group_code.eq(reduce(or_, bank_codes))
            group_codes.append(group_code)
        return group_codes
