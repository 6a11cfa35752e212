"""Verilator against Amaranth's simulator, and the integer model against the float reference."""

import time
from collections.abc import Iterator
from operator import methodcaller
from typing import Any

import numpy as np
from amaranth.sim import Simulator

from striate_host.bus import WORD_BYTES, Words
from striate_host.cnn import CnnFirmware
from striate_host.firmware import Firmware
from striate_host.processor import Processor
from striate_hw.soc import Soc
from striate_model import registers as regs
from striate_model.cnn.program import Program
from striate_model.cnn.template import Template
from striate_model.settings import CONFIGS
from striate_sim.bus import SimBus

from ..api import Striate
from ..images.camera import photograph_object
from ..images.io import FRAME_SIZE
from ..recognition.gallery import Gallery
from .inputs import Random, make_silhouette, make_texture, make_textured_object
from .measurement import BenchmarkResult, Stopwatch, Task, check_workload

_AMARANTH_NAME = "Amaranth's simulator"
_PIPELINE_FILL_CYCLES = 150
_AMARANTH_TIMED_CYCLES = 150
_VERILATOR_TIMED_CYCLES = 100_000
_SIMULATOR_TARGET_RATIO = 300
_OSCILLATING_FEEDBACK = [[0.3, -0.6, 0.1], [0.8, -1.4, -0.5], [-0.2, 0.4, 0.25]]
_SIMULATED_IMAGE_SHAPE = (12, 32)
"""It is small, so that Amaranth's simulator completes a step within the simulated cycles."""

_ENTRY_COUNT = 64
_QUERY_COLOUR = (200, 90, 60)
_QUERY_POSES = ((0, 1, (0, 0)), (70, 0.8, (10, -5)))
_SIMULATED_RECOGNITION_TARGET_RATE = 2
_MODEL_TARGET_RATIO = 1


class _RecordingBus(SimBus):
    """Records the (address, word) of every write, for replay in another simulator."""

    def __init__(self, config: str) -> None:
        super().__init__(CONFIGS[config])
        self.recorded_writes: list[tuple[int, int]] = []

    def write(self, address: int, words: Words) -> None:
        for index, word in enumerate(words.tolist()):
            self.recorded_writes.append((address + WORD_BYTES * index, word))
        super().write(address, words)


def _measure_amaranth_simulator(config: str, writes: list[tuple[int, int]]) -> float:
    """Return the simulated cycles per second after `writes`. Elaboration is not timed."""
    soc = Soc(CONFIGS[config])
    axi = soc.axi
    elapsed_seconds = 0.0

    async def run_testbench(ctx: Any) -> None:
        nonlocal elapsed_seconds
        ctx.set(axi.bready, 1)
        ctx.set(axi.wstrb, 0xF)
        for address, word in writes:
            ctx.set(axi.awaddr, address)
            ctx.set(axi.wdata, word)
            ctx.set(axi.awvalid, 1)
            ctx.set(axi.wvalid, 1)
            await ctx.tick().until(axi.awready & axi.wready)
            ctx.set(axi.awvalid, 0)
            ctx.set(axi.wvalid, 0)
            await ctx.tick().until(axi.bvalid)
        await ctx.tick().repeat(_PIPELINE_FILL_CYCLES)
        start_time = time.perf_counter()
        await ctx.tick().repeat(_AMARANTH_TIMED_CYCLES)
        elapsed_seconds = time.perf_counter() - start_time
        is_running = ctx.get(soc.busy) and ctx.get(soc.registers.steps.value)
        check_workload(is_running, _AMARANTH_NAME)

    simulator = Simulator(soc)
    simulator.add_clock(1e-8)
    simulator.add_testbench(run_testbench)
    simulator.run()
    return _AMARANTH_TIMED_CYCLES / elapsed_seconds


def measure_rtl_simulation(stopwatch: Stopwatch, config: str) -> BenchmarkResult:
    """Time both simulators on a template that never settles."""
    program = Program()
    program.run(Template(_OSCILLATING_FEEDBACK, initial_state=0.3, boundary=1, time=10**6, step=1))
    bus = _RecordingBus(config)
    firmware = Firmware(Processor(bus))
    CnnFirmware(firmware).load_program(program, _SIMULATED_IMAGE_SHAPE)
    firmware.write_register(regs.JOB, stage=0, alone=0, parts=regs.Job.PROGRAM)
    firmware.write_register(regs.START, go=1)
    waits_per_second = stopwatch.measure_one_core(bus.wait_for_interrupt, [_VERILATOR_TIMED_CYCLES])
    check_workload(firmware.read_register(regs.STATUS)["busy"], "Verilator")
    return BenchmarkResult(
        "RTL simulation",
        input=config,
        unit="cycles",
        striate_rate=_VERILATOR_TIMED_CYCLES * waits_per_second,
        baseline=_AMARANTH_NAME,
        one_core_rate=_measure_amaranth_simulator(config, bus.recorded_writes),
        target=_SIMULATOR_TARGET_RATIO,
    )


def _measure_recognition_rate(random: Random, stopwatch: Stopwatch, backend: str) -> float:
    """Return the recognitions per second of host time, against a full gallery."""
    sprites = [make_textured_object(random) for _ in range(_ENTRY_COUNT)]
    gallery = Gallery()
    entries = [(sprite, str(index), None) for index, sprite in enumerate(sprites)]
    list(Striate("model").enroll_all(gallery, entries))
    striate = Striate(backend)
    striate.recognize(gallery, sprites[0])  # loads the entries before the timing starts
    queries = [
        photograph_object(sprites[0], _QUERY_COLOUR, random, pose, FRAME_SIZE)
        for pose in _QUERY_POSES
    ]
    return stopwatch.measure_one_core(lambda query: striate.recognize(gallery, query, 0), queries)


def measure_simulated_recognition(random: Random, stopwatch: Stopwatch) -> BenchmarkResult:
    return BenchmarkResult(
        "RTL simulation",
        input="a recognition",
        unit="frames",
        striate_rate=_measure_recognition_rate(random, stopwatch, "sim"),
        target=_SIMULATED_RECOGNITION_TARGET_RATE,
    )


def _make_model_result(name: str, model_rate: float, reference_rate: float) -> BenchmarkResult:
    return BenchmarkResult(
        "--backend model",
        input=name,
        unit="runs",
        striate_rate=model_rate,
        baseline="the float reference",
        one_core_rate=reference_rate,
        target=_MODEL_TARGET_RATIO,
    )


def measure_models(random: Random, stopwatch: Stopwatch) -> Iterator[BenchmarkResult]:
    """Time recognition, the paper's template and several CNN jobs on both software backends."""
    backends = ("model", "reference")
    frame = make_textured_object(random)
    recognition_seed = random.integers(1 << 30)
    # Each task is called with a Striate.
    tasks: dict[str, Task] = {
        "whole template": methodcaller("filter", "gabor", frame, orientations=36, pathway=True)
    }
    for size in (64, 512):
        texture = make_texture(random, size, 1)
        silhouette = make_silhouette(random, size)
        for template_name, image, duration in (
            ("diffusion", texture, 4),
            ("hole_fill", silhouette, None),
            ("halftone_5x5", texture, 4),
            ("wave", silhouette, 2),
        ):
            name = f"{template_name}, {size}x{size}"
            tasks[name] = methodcaller("cnn", template_name, image, time=duration)

    rates = [
        _measure_recognition_rate(np.random.default_rng(recognition_seed), stopwatch, backend)
        for backend in backends
    ]
    yield _make_model_result("recognition", *rates)
    for name, task in tasks.items():
        rates = [stopwatch.measure_one_core(task, [Striate(backend)]) for backend in backends]
        yield _make_model_result(name, *rates)
