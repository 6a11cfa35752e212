"""Runs the jobs of the detector's cores that read an image from the SDRAM."""

from amaranth.sim import Simulator


def store_image(words, address, image):
    """Put `image` in `words`, a mapping from word addresses."""
    words.update(enumerate(image.ravel().view("<u4").tolist(), address))


async def run_job(ctx, core, timeout_cycles, **settings):
    """Start `core`, invert its `settings`, and return the number of cycles for which it is busy."""
    for name, value in settings.items():
        ctx.set(getattr(core, name), value)
    ctx.set(core.start, 1)
    await ctx.tick()
    ctx.set(core.start, 0)
    for name, value in settings.items():
        ctx.set(getattr(core, name), ~value)
    for cycle_count in range(timeout_cycles):
        if not ctx.get(core.busy):
            assert not ctx.get(core.read.command.valid | core.read.data.ready)
            return cycle_count
        await ctx.tick()
    raise AssertionError(f"the job did not finish within {timeout_cycles:,} cycles")


def run_simulation(core, testbench, *background_testbenches):
    simulator = Simulator(core)
    simulator.add_clock(1e-6)
    for background_testbench in background_testbenches:
        simulator.add_testbench(background_testbench, background=True)
    simulator.add_testbench(testbench)
    simulator.run()
