"""The connections from the recogniser to the pathway, the video input and the registers."""

from amaranth import Cat, Module, Value
from amaranth.lib import stream, wiring

from striate_model.registers import Job

from ..bus.register_file import RegisterFile
from ..interconnect import record_cycles
from ..memory.ram import forward_writes
from ..pathway.chain import Pathway
from .recogniser import Recogniser


def connect_recogniser_to_pathway(m: Module, recogniser: Recogniser, pathway: Pathway) -> None:
    control = recogniser.pathway
    wiring.connect(m, pathway.quads, recogniser.crop)
    wiring.connect(m, recogniser.points, pathway.points)
    wiring.connect(m, pathway.samples, recogniser.samples)
    wiring.connect(m, pathway.result, control.result)
    m.d.comb += [
        pathway.start.eq(control.start),
        pathway.stage.eq(control.stage),
        pathway.standalone.eq(control.standalone),
        pathway.grant_matcher.eq(control.grant_matcher),
        control.done.eq(pathway.done),
        recogniser.scores.valid.eq(pathway.scores.valid),
        recogniser.scores.payload.entry.eq(pathway.scores.payload.entry),
        recogniser.scores.payload.overlap.eq(pathway.scores.payload.overlap),
        recogniser.bins.valid.eq(pathway.bins.valid),
        recogniser.bins.payload.eq(pathway.bins.payload),
    ]


def connect_video_progress(
    m: Module, registers: RegisterFile, beats: stream.Interface, recogniser: Recogniser
) -> None:
    """Report how much of a video frame has arrived, so that edge detection can start early."""
    progress = recogniser.progress
    beat = beats.payload
    m.d.sync += progress.is_active.eq(registers.video.enable & (registers.job.parts == Job.PATHWAY))
    m.d.comb += [
        progress.has_begun.eq(beats.valid & ~beat.column.any() & ~beat.row.any()),
        progress.block_row.eq(beat.row[2:]),
    ]


def connect_recogniser_registers(
    m: Module, registers: RegisterFile, recogniser: Recogniser, has_result: Value
) -> None:
    """Connect the settings and the windows, and load the result registers at `has_result`."""
    m.d.comb += [
        recogniser.stage.eq(registers.job.stage),
        recogniser.standalone.eq(registers.job.alone),
        recogniser.frame_format.eq(registers.frame_format),
        recogniser.thresholds.eq(registers.segmentation),
        recogniser.entries.eq(registers.entries.value),
        recogniser.rule.eq(Cat(registers.decision_rule, registers.min_overlap)),
    ]
    for name in ("colours", "radii", "limits", "phases", "patches"):
        forward_writes(m, getattr(registers, name), getattr(recogniser, name))
    for name in ("costs", "candidates", "mask"):
        wiring.connect(m, getattr(registers, name), getattr(recogniser, name))
    record_cycles(m, registers, registers.figure_cycles, recogniser.frame_released)

    measurement = recogniser.measurement
    sources = (
        (registers.object, measurement),
        (registers.object_x, measurement),
        (registers.object_y, measurement),
        (registers.object_radius, measurement),
        (registers.object_colour, measurement.colour),
        (registers.object_bounds, measurement.bounds),
        (registers.decision, recogniser.decision),
        (registers.decision_pose, recogniser.decision),
    )
    with m.If(has_result):
        for register, source in sources:
            m.d.sync += [register[name].eq(source[name]) for name, _ in register.shape()]
