"""Vectors for the SoC: a CNN program and a recognition, through the host's firmware."""

from dataclasses import asdict

import numpy as np

from striate_host.cnn import CnnFirmware
from striate_host.firmware import FIGURE_REGISTERS, Firmware
from striate_host.processor import Processor
from striate_host.recogniser import RecogniserFirmware
from striate_host.video import start_video
from striate_model import registers as regs
from striate_model.cnn.array import IntegerArray
from striate_model.cnn.formats import pixels_to_values
from striate_model.cnn.interpreter import execute_program
from striate_model.cnn.operations import STATE
from striate_model.cnn.program import Program
from striate_model.cnn.template import Template
from striate_model.fixed import Frame, Ints
from striate_model.pathway.chain import Trace
from striate_model.pathway.memory import compute_overlaps
from striate_model.recognition.chain import RecogniserTrace
from striate_model.recognition.frame import ColourFrame
from striate_model.recognition.normalisation import Measurement
from striate_model.recognition.thresholds import THRESHOLDS
from striate_model.settings import Build, Settings, Stage
from striate_model.video.synchroniser import list_beats

from ..recogniser_stimuli import make_entries, make_object_frame, rotate_frame
from ..stimuli import Random
from .frame_stages import RECOGNISER_FRAME_SHAPE, make_figure_frame
from .recording_bus import RecordingBus
from .script import Script

_CNN_SHAPE = (4, 32)
"""Two tiles by two, so that every word of a plane is complete."""
_CNN_TIMEOUT_CYCLES = 10_000
_RECOGNITION_TIMEOUT_CYCLES = 200_000
"""The firmware's timeout allows for the slowest frame, which Icarus would simulate for hours."""
_MIN_WORDS_FOR_5X5 = 256
"""A program memory of this size holds the test program with a 5x5 template."""
_MAX_ENTRY_COUNT = 2


def _make_program(build: Build, random: Random) -> Program:
    """Return four steps of a random template, which is 5x5 if `build` allows, and then logic."""
    kernel_size = 5 if build.radius > 1 and build.program_words >= _MIN_WORDS_FOR_5X5 else 3
    feedback = random.integers(-8, 9, (kernel_size, kernel_size)) / 32
    control = random.integers(-8, 9, (3, 3)) / 8
    program = Program("test vectors")
    image = program.grey("image")
    result = program.binary("result")
    program.input(image)
    template = Template(feedback, control, 0.25, boundary="zeroflux", time=2, step=0.5)
    program.run(template, image, image, into=result)
    program.logic(~result, into=result)
    program.output(state=STATE, result=result)
    return program


class _SocRecorder:
    """Boots the firmware on a RecordingBus, and records jobs with the model's results."""

    def __init__(self, script: Script, build: Build, random: Random) -> None:
        self._script = script
        self._build = build
        self._random = random
        self._bus = RecordingBus(script, build)
        self._firmware = Firmware(Processor(self._bus))
        self._entry_count = min(build.entries, _MAX_ENTRY_COUNT)

    def record_program(self) -> None:
        """Run a program on a grey plane, and check its counters and its output planes."""
        program = _make_program(self._build, self._random)
        pixels = self._random.integers(256, size=_CNN_SHAPE).astype(np.uint8)
        inputs = {"image": pixels_to_values(pixels)}
        array = IntegerArray(_CNN_SHAPE)
        expected = execute_program(program, inputs, array)

        cnn = CnnFirmware(self._firmware)
        cnn.load_job(program, inputs, _CNN_SHAPE)
        with self._firmware.start_job(regs.Job.PROGRAM, Stage.FIGURE):
            self._firmware.cpu.wait_for_interrupt(_CNN_TIMEOUT_CYCLES, program.name)
        self._script.expect_register(regs.ENDING, failed=0, settled=expected.settled, overflowed=0)
        self._script.expect_register(regs.STEPS, value=expected.steps)
        self._script.expect_register(regs.COUNT, value=expected.count)
        with self._bus.expect_written_words():
            for plane in program.outputs.values():
                cnn.write_plane(plane, array.planes[plane])

    def _run_video_frame(self, lines: Frame, timeout_cycles: int) -> None:
        """Send the bytes of one frame to the video port, and wait for the end of its job."""
        start_video(self._firmware)
        self._script.queue_video_beats("s_axis_video", list_beats(lines))
        self._script.drain_streams()
        self._firmware.cpu.wait_for_interrupt(timeout_cycles, "the end of the recognition")
        self._script.expect_register(regs.VIDEO_FRAMES, value=1)
        self._script.expect_register(regs.VIDEO_DROPPED, value=0)
        self._firmware.cpu.store_word(regs.VIDEO.address, 0)  # unlocks the memory regions

    def _expect_overlaps(self, overlaps: Ints) -> None:
        with self._bus.expect_written_words():
            self._firmware.cpu.store_words(regs.OVERLAPS.address, overlaps)
        self._script.expect_register(regs.WINNER, entry=int(overlaps.argmax()))

    def record_search(self, settings: Settings) -> None:
        """Run the paper's pathway on one frame, and check its geometry and its overlaps."""
        frame = make_figure_frame(self._random, self._build.size)
        trace = Trace.from_frame(frame, settings)
        signature = trace.compute_output(Stage.SIGNATURE).raw
        entries = np.array([np.roll(signature, 3), signature])[-self._entry_count :]

        self._firmware.configure(settings)
        self._firmware.load_entries(entries)
        self._run_video_frame(frame, self._firmware.pathway_timeout_cycles)
        geometry = trace.geometry.to_fields()
        for register in FIGURE_REGISTERS:
            fields = {field.name: geometry[field.name] for field in register.fields}
            self._script.expect_register(register, **fields)
        self._expect_overlaps(compute_overlaps(signature, entries))

    def _expect_measurement(self, measurement: Measurement) -> None:
        self._script.expect_register(regs.OBJECT_X, x=measurement.x)
        self._script.expect_register(regs.OBJECT_Y, y=measurement.y)
        self._script.expect_register(regs.OBJECT_RADIUS, radius=measurement.radius)

    def record_log_polar_map(self, settings: Settings) -> None:
        """Run the recogniser up to its log-polar map, and check the pose and the first ring."""
        frame = make_object_frame(self._random, RECOGNISER_FRAME_SHAPE)
        trace = RecogniserTrace(frame, settings)
        first_ring = trace.pathway.compute_output(Stage.LOGPOLAR).raw[0]

        firmware = self._firmware
        firmware.configure(settings)
        RecogniserFirmware(firmware).load_frame(frame)
        with firmware.start_job(regs.Job.PATHWAY, Stage.LOGPOLAR):
            firmware.cpu.wait_for_interrupt(_RECOGNITION_TIMEOUT_CYCLES, "the log-polar map")
        self._expect_measurement(trace.measurement)
        with self._bus.expect_written_words():
            firmware.cpu.store_words(regs.RESULT.address, first_ring)

    def record_recognition(self, settings: Settings) -> None:
        """Recognise a rotated entry in a colour frame, and check the pose and the decision."""
        frames = [
            make_object_frame(self._random, RECOGNISER_FRAME_SHAPE)
            for _ in range(self._entry_count)
        ]
        entries = make_entries(self._random, frames, settings)
        lines = rotate_frame(frames[-1]).to_yuyv()
        trace = RecogniserTrace(ColourFrame.from_yuyv(lines), settings)
        match = trace.match_entries(entries, THRESHOLDS.make_rule())

        self._firmware.configure(settings)
        recogniser = RecogniserFirmware(self._firmware)
        recogniser.load_entries(entries)
        recogniser.set_frame_format(trace.frame.luma.shape, colour=True, full_frame=False)
        self._run_video_frame(lines, _RECOGNITION_TIMEOUT_CYCLES)
        self._expect_measurement(trace.measurement)
        self._expect_overlaps(match.overlaps)
        decision = asdict(match.decision)
        for register in (regs.DECISION, regs.DECISION_POSE):
            fields = {field.name: decision[field.name] for field in register.fields}
            self._script.expect_register(register, **fields)


def add_soc_vectors(script: Script, build: Build, settings: Settings, random: Random) -> None:
    """Run one job on each subsystem of `build`. The pathway's job uses `settings`."""
    recorder = _SocRecorder(script, build, random)
    if build.cnn:
        recorder.record_program()
    if build.robust and build.low_area:
        # Its serial filters would make a recognition about ten times as long.
        recorder.record_log_polar_map(settings)
    elif build.robust:
        recorder.record_recognition(settings)
    elif build.pathway:
        recorder.record_search(settings)
    script.expect_port("irq", 0)
    script.expect_port("busy", 0)
