"""The ECP5's instantiated block RAM, simulated with the behavioural model of its primitive."""

from collections import defaultdict

import numpy as np
import pytest
from amaranth import Fragment, Module, Signal, Value

from striate_boards import ecp5_ram
from striate_boards.ecp5 import Ecp5
from striate_boards.ecp5_models import add_block_ram_model
from striate_hw.memory.registered_ram import RegisteredRam
from striate_hw.video.catalogue import make_video_component
from striate_model.video.log_filter import LogFilterCore
from support.streams import run_testbenches
from support.video_bench import VideoBench, list_frame_beats, make_random_frames


class Ecp5WithInferredMultipliers(Ecp5):
    dsp_stage_count = 0


@pytest.fixture
def blocks(monkeypatch):
    """Replace each DP16KD by its model and an output register. Return the list of the models."""
    models = []

    def make_block_model(cell_type, **connections):
        assert (cell_type, connections["p_REGMODE_B"]) == ("DP16KD", "OUTREG")
        m = Module()
        parameters = {"REGMODE_B": "NOREG"}
        pins = defaultdict(Signal)
        for key, value in connections.items():
            kind, name = key.split("_", 1)
            if kind == "p":
                parameters.setdefault(name, value)
            elif kind == "i":
                pins[name] = Value.cast(value)
            else:
                with m.If(connections["i_OCEB"]):
                    m.d.sync += value.eq(pins[name])
        add_block_ram_model(m, parameters, pins)
        models.append(m)
        return m

    monkeypatch.setattr(ecp5_ram, "Instance", make_block_model)
    return models


@pytest.mark.parametrize(("width", "depth"), [(10, 2048), (19, 1024)])
def test_every_address_and_data_bit_is_connected(blocks, width, depth):
    ram = RegisteredRam(width, depth)
    addresses = [0, *(1 << bit for bit in range(len(ram.read_address)))]
    words = np.random.default_rng(0).integers(1 << width, size=len(addresses)).tolist()

    async def write_and_read(ctx):
        ctx.set(ram.write_enable, 1)
        for address, word in zip(addresses, words, strict=True):
            ctx.set(ram.write_address, address)
            ctx.set(ram.write_data, word)
            await ctx.tick()
        ctx.set(ram.write_enable, 0)
        ctx.set(ram.write_data, 0)
        actual = []
        for address in addresses + [0] * ram.latency:
            ctx.set(ram.read_address, address)
            actual.append(ctx.get(ram.read_data))
            await ctx.tick()
        assert actual[ram.latency :] == words

    run_testbenches(Fragment.get(ram, Ecp5()), write_and_read)
    assert len(blocks) == 2


def test_line_buffers_do_not_depend_on_a_read_during_a_write(blocks):
    core = LogFilterCore(width=65, height=8)
    bench = VideoBench(make_video_component(core))
    frames = make_random_frames(core, 2)

    async def send_frames(ctx):
        bench.queue_beats(list_frame_beats(frames))
        await bench.wait_for_frames(ctx, len(frames))

    bench.run_scenario(send_frames, platform=Ecp5WithInferredMultipliers())
    bench.check_output(map(core.process_frame, frames))
    assert len(blocks) == 4
