"""The UART's receiver and transmitter, in Amaranth's simulator."""

import pytest

from striate_hw.bus.uart import FRAME_BITS, UartReceiver, UartTransmitter
from support.streams import run_testbenches, send_items

BYTES = [0x00, 0xFF, 0x55, 0xA6, 0x01, 0x80]


def encode_frames(values, samples_per_bit=1):
    """Return the line levels of consecutive 8N1 frames, one frame per byte in `values`."""
    bits = []
    for byte in values:
        bits += [0, *(byte >> index & 1 for index in range(8)), 1]
    return [bit for bit in bits for _ in range(samples_per_bit)]


def receive_bytes(divisor, levels, cycles_per_level):
    """Drive a receiver's `rx` with `levels`, and return the bytes that it outputs."""
    receiver = UartReceiver(divisor)
    received = []

    async def drive_line(ctx):
        padded = [1, 1, *levels, 1, 1, 1, 1, 1]
        for cycle in range(int(len(padded) * cycles_per_level)):
            ctx.set(receiver.rx, padded[int(cycle / cycles_per_level)])
            _, _, valid, byte = await ctx.tick().sample(receiver.o.valid, receiver.o.payload)
            if valid:
                received.append(byte)

    run_testbenches(receiver, drive_line)
    return received


@pytest.mark.parametrize(
    ("divisor", "cycles_per_bit"), [(1, 1), (2, 2), (5, 5), (20, 20), (20, 19.3), (20, 20.7)]
)
def test_receiver_accepts_back_to_back_frames_with_baud_rate_error(divisor, cycles_per_bit):
    assert receive_bytes(divisor, encode_frames(BYTES), cycles_per_bit) == BYTES


def test_receiver_ignores_glitch_and_break():
    glitch = [0] + [1] * 20
    line_break = [0] * 400 + [1] * 20
    valid_frame = encode_frames([0x5A], samples_per_bit=16)
    assert receive_bytes(16, glitch + line_break + valid_frame + [1] * 16, 1) == [0x5A]


@pytest.mark.parametrize("divisor", [1, 7])
def test_transmitter_sends_back_to_back_frames(divisor):
    transmitter = UartTransmitter(divisor)
    levels = []

    async def send_bytes(ctx):
        await send_items(ctx, transmitter.i, BYTES)

    async def sample_line(ctx):
        for _ in range(len(BYTES) * FRAME_BITS * divisor + 1):
            _, _, level = await ctx.tick().sample(transmitter.tx)
            levels.append(level)

    run_testbenches(transmitter, send_bytes, sample_line)
    assert levels[1:] == encode_frames(BYTES, samples_per_bit=divisor)
