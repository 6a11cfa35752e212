"""Proves that the stream buffers never lose, duplicate or reorder items, or change a stalled one.

Each item's payload is its sequence number. The buffers' control logic does not depend on the
payload, so the proofs apply to any data.
"""

from amaranth import Array, C, Cat, Mux, Signal, Value
from amaranth.lib import stream
from amaranth.utils import ceil_log2

from striate_hw.stream.buffers import CreditFifo, LineBuffer, fires

from .harness import Harness

WIDTH = 5
"""The width of a sequence number and of each counter. They wrap."""
EXTRA_DEPTH = 4
"""A CreditFifo's depth minus its `latency` parameter."""


def _assert_output_order(harness: Harness, port: stream.Interface) -> Value:
    """Assert that `port` outputs consecutive sequence numbers, and return the output count."""
    harness.add_free_inputs(port.ready)
    harness.assert_stable_while_stalled(port.valid, port.ready, port.payload)
    output_count = harness.add_counter(WIDTH, fires(port))
    harness.add_assertion(port.payload == output_count, when=port.valid)
    return output_count


def _assert_fifo_contents(
    harness: Harness, path: str, depth: int, input_count: Value, output_count: Value
) -> Value:
    """Assert that the CreditFifo at `path` holds the items from `output_count` to `input_count`.

    Returns the number of items in it.
    """
    level = (input_count - output_count)[:WIDTH]
    # A SyncFIFOBuffered has a RAM of depth - 1 words, and an output register.
    ram_depth = depth - 1
    ram_level = harness.get_internal_signal(f"{path}.fifo.inner_level", range(depth))
    output_valid = harness.get_internal_signal(f"{path}.fifo.r_rdy")
    read_pointer = harness.get_internal_signal(f"{path}.fifo.consume", range(ram_depth))
    words = Array(
        harness.get_internal_signal(f"{path}.fifo.storage[{address}]", WIDTH)
        for address in range(ram_depth)
    )
    harness.add_invariant(level == ram_level + output_valid)
    for index in range(ram_depth):
        unwrapped = read_pointer + index
        address = Mux(unwrapped >= ram_depth, unwrapped - ram_depth, unwrapped)
        expected = (output_count + output_valid + index)[:WIDTH]
        harness.add_invariant(words[address] == expected, when=index < ram_level)

    write_ready = harness.get_internal_signal(f"{path}.fifo.w_rdy")
    write_enable = harness.get_internal_signal(f"{path}.fifo.w_en")
    harness.add_assertion(write_ready, when=write_enable)
    return level


def build_credit_fifo_harness() -> Harness:
    """An item may arrive at any time after its reservation. The depth is not a power of two."""
    harness = Harness(induction_depth=4, cover_depth=24)
    latency = 2
    depth = latency + EXTRA_DEPTH
    harness.m.submodules.buffer = fifo = CreditFifo(WIDTH, latency)
    harness.add_free_inputs(fifo.reserve, fifo.i.valid)
    in_flight_count = harness.add_counter(WIDTH, fifo.reserve, fifo.i.valid)
    input_count = harness.add_counter(WIDTH, fifo.i.valid)
    harness.add_assumption(fifo.has_credit, when=fifo.reserve)
    harness.add_assumption(in_flight_count.any(), when=fifo.i.valid)
    harness.m.d.comb += fifo.i.payload.eq(input_count)

    output_count = _assert_output_order(harness, fifo.o)
    level = _assert_fifo_contents(harness, "buffer", depth, input_count, output_count)
    harness.add_assertion(fifo.has_credit == (in_flight_count + level < depth))
    harness.add_assertion(fifo.o.valid, when=harness.get_past(level > fires(fifo.o)))
    credit_count = harness.get_internal_signal("buffer.credit_count", range(depth + 1))
    harness.add_invariant(credit_count + in_flight_count + level == depth)

    was_stalled = harness.get_past(fifo.o.valid & ~fifo.o.ready)
    harness.add_cover(level == depth)
    harness.add_cover((output_count == depth + 3) & was_stalled)
    return harness


def build_line_buffer_harness() -> Harness:
    """The solver chooses the order in which the items of each line arrive."""
    harness = Harness(induction_depth=6, cover_depth=24)
    line_length = 4
    line_count = 2
    read_latency = 2
    ram_depth = line_length * line_count
    fifo_depth = read_latency + EXTRA_DEPTH
    index_width = ceil_log2(line_length)
    pointer_width = ceil_log2(ram_depth) + 1
    harness.m.submodules.buffer = buffer = LineBuffer(WIDTH, line_length, line_count)

    # The producer reserves each line, and then writes each of its indices once.
    write_index = Signal(index_width)
    written_mask = Signal(line_length)
    harness.add_free_inputs(buffer.reserve, buffer.i.valid, write_index)
    input_count = harness.add_counter(WIDTH, buffer.i.valid)
    line_done = buffer.i.valid & input_count[:index_width].all()
    reserved_lines = harness.add_counter(WIDTH, buffer.reserve, line_done)
    harness.add_assumption(buffer.has_credit, when=buffer.reserve)
    harness.add_assumption(
        reserved_lines.any() & ~written_mask.bit_select(write_index, 1), when=buffer.i.valid
    )
    input_number = Cat(write_index, input_count[index_width:])
    harness.m.d.comb += buffer.i.payload.eq(Cat(write_index, input_number))
    harness.m.d.sync += written_mask.eq(
        Mux(line_done, 0, written_mask | buffer.i.valid << write_index)
    )

    output_count = _assert_output_order(harness, buffer.o)
    read_count = harness.add_counter(WIDTH, harness.get_internal_signal("buffer.read_enable"))
    fifo_write_enable = harness.get_internal_signal("buffer.output.fifo.w_en")
    fifo_input_count = harness.add_counter(WIDTH, fifo_write_enable)
    _assert_fifo_contents(harness, "buffer.output", fifo_depth, fifo_input_count, output_count)
    complete_lines = (input_count[index_width:] - read_count[index_width:])[: WIDTH - index_width]
    harness.add_assertion(buffer.has_credit == (complete_lines + reserved_lines < line_count))
    # The output has no gaps within a line.
    line_continues = fires(buffer.o) & ~output_count[:index_width].all()
    harness.add_assertion(buffer.o.valid, when=harness.get_past(line_continues))

    # The buffer's counters agree with the harness's.
    write_pointer = harness.get_internal_signal("buffer.write_count", pointer_width)
    read_pointer = harness.get_internal_signal("buffer.read_count", pointer_width)
    line_credits = harness.get_internal_signal("buffer.credit_count", range(line_count + 1))
    fifo_credits = harness.get_internal_signal("buffer.output.credit_count", range(fifo_depth + 1))
    fifo_has_credit = harness.get_internal_signal("buffer.output.credit_available")
    harness.add_invariant(sum(written_mask) == input_count[:index_width])
    harness.add_invariant(reserved_lines.any(), when=written_mask)
    harness.add_invariant(complete_lines.any(), when=read_count[:index_width])
    harness.add_invariant(write_pointer == input_count[:pointer_width])
    harness.add_invariant(read_pointer == read_count[:pointer_width])
    harness.add_invariant(line_credits + complete_lines + reserved_lines == line_count)
    harness.add_invariant(fifo_credits + (read_count - output_count)[:WIDTH] == fifo_depth)
    harness.add_invariant(fifo_has_credit == fifo_credits.any())
    harness.add_invariant(fifo_input_count == harness.get_past(harness.get_past(read_count)))

    # Each word that has been written and not released holds its sequence number.
    words = Array(
        harness.get_internal_signal(f"buffer.lines[{address}]", WIDTH)
        for address in range(ram_depth)
    )
    for line_offset in range(line_count):
        line_number = (read_count[index_width:] + line_offset)[: WIDTH - index_width]
        is_complete = line_offset < complete_lines
        is_partial = line_offset == complete_lines
        for index in range(line_length):
            number = Cat(C(index, index_width), line_number)
            is_written = is_complete | is_partial & written_mask[index]
            harness.add_invariant(words[number[: pointer_width - 1]] == number, when=is_written)

    was_stalled = harness.get_past(buffer.o.valid & ~buffer.o.ready)
    harness.add_cover(~buffer.has_credit & (complete_lines == line_count))
    harness.add_cover((output_count == ram_depth + 1) & was_stalled)
    harness.add_cover(fires(buffer.o) & (written_mask == 0b1010))
    return harness
