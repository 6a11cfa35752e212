"""A proof that the AXI4-Lite slave obeys the handshake rules, for any behaviour of its master."""

from amaranth import Cat, Mux, Value
from amaranth.lib import wiring

from striate_hw.bus.axi_lite import BYTE_OFFSET_WIDTH, OKAY, SLVERR, AxiLiteSlave

from .harness import Harness

_ADDRESS_WIDTH = 8


def get_input_signals(port: wiring.PureInterface) -> list[Value]:
    return [value for _, member, value in port.signature.flatten(port) if member.flow is wiring.In]


def _fires(axi: wiring.PureInterface, channel: str) -> Value:
    """Return whether `channel`, such as "aw", completes a handshake in this cycle."""
    return getattr(axi, f"{channel}valid") & getattr(axi, f"{channel}ready")


def assert_handshake_rules(harness: Harness, axi: wiring.PureInterface, slave_path: str) -> None:
    """Assert that each request gets one response, which follows it and is stable until accepted.

    `slave_path` is the hierarchical name of the AxiLiteSlave behind `axi`.
    """
    harness.assert_stable_while_stalled(axi.bvalid, axi.bready, axi.bresp)
    harness.assert_stable_while_stalled(axi.rvalid, axi.rready, Cat(axi.rresp, axi.rdata))
    for request, response in (("aw", "b"), ("w", "b"), ("ar", "r")):
        outstanding_count = harness.add_counter(2, _fires(axi, request), _fires(axi, response))
        response_valid = getattr(axi, f"{response}valid")
        request_buffered = ~getattr(axi, f"{request}ready")
        harness.add_assertion(outstanding_count > 0, when=response_valid)
        harness.add_assertion(outstanding_count == request_buffered + response_valid)

    busy = harness.get_internal_signal(f"{slave_path}.busy")
    is_write = harness.get_internal_signal(f"{slave_path}.is_write")
    harness.add_invariant(~axi.awready & ~axi.wready & ~axi.bvalid, when=busy & is_write)
    harness.add_invariant(~axi.arready & ~axi.rvalid, when=busy & ~is_write)


def build_harness() -> Harness:
    """Return the proof for one AxiLiteSlave, whose word bus may have any latency."""
    harness = Harness(induction_depth=4, cover_depth=16)
    past = harness.get_past
    harness.m.submodules.slave = slave = AxiLiteSlave(_ADDRESS_WIDTH)
    axi = slave.axi
    bus = slave.bus
    harness.add_free_inputs(*get_input_signals(axi), *get_input_signals(bus))
    access_starts = bus.read | bus.write
    access_pending = harness.add_counter(1, access_starts, bus.done)
    harness.add_assumption(access_starts | access_pending, when=bus.done)
    assert_handshake_rules(harness, axi, "slave")

    # Each access on the word bus matches the request that was accepted.
    write_address = harness.capture_value(_fires(axi, "aw"), axi.awaddr[BYTE_OFFSET_WIDTH:])
    read_address = harness.capture_value(_fires(axi, "ar"), axi.araddr[BYTE_OFFSET_WIDTH:])
    write_payload = harness.capture_value(_fires(axi, "w"), Cat(axi.wdata, axi.wstrb))
    busy = harness.get_internal_signal("slave.busy")
    is_write = harness.get_internal_signal("slave.is_write")
    payload_matches = Cat(bus.data, bus.strobe) == write_payload
    harness.add_assertion(bus.read + bus.write + access_pending == busy)
    harness.add_assertion(bus.write == is_write, when=access_starts)
    harness.add_assertion((bus.address == write_address) & payload_matches, when=busy & is_write)
    harness.add_assertion(bus.address == read_address, when=busy & ~is_write)
    for name, expected in (("write_address", write_address), ("read_address", read_address)):
        actual = harness.get_internal_signal(f"slave.{name}", len(expected))
        harness.add_invariant(actual == expected)
    harness.add_invariant(payload_matches)

    # Each response matches the result of the access.
    expected_response = past(Mux(bus.error, SLVERR, OKAY))
    expected_data = past(Mux(bus.error, 0, bus.result))
    write_was_done = past(bus.done & is_write)
    read_was_done = past(bus.done & ~is_write)
    harness.add_assertion(axi.bvalid & (axi.bresp == expected_response), when=write_was_done)
    harness.add_assertion(
        axi.rvalid & (axi.rresp == expected_response) & (axi.rdata == expected_data),
        when=read_was_done,
    )

    # A request that can be served never waits while the word bus is idle, nor for two accesses of
    # the other type.
    can_read = ~axi.arready & ~axi.rvalid
    can_write = ~axi.awready & ~axi.wready & ~axi.bvalid
    read_waited_for_write = past(write_was_done & can_read)
    harness.add_assertion(busy, when=past(~busy & (can_read | can_write)))
    harness.add_assertion(bus.read, when=read_waited_for_write)
    harness.add_assertion(bus.write, when=past(~busy & can_write))

    for first, second in (("aw", "w"), ("w", "aw")):
        harness.add_cover(_fires(axi, second) & ~getattr(axi, f"{first}ready"))
    harness.add_cover(_fires(axi, "b") & past(axi.bvalid) & (axi.bresp == SLVERR) & can_read)
    harness.add_cover(_fires(axi, "r") & past(axi.rvalid) & axi.rdata.any() & axi.bvalid)
    harness.add_cover(bus.read & read_waited_for_write)
    return harness
