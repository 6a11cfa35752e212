"""The job controller, which starts and ends jobs for the host and for the video port."""

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model import registers
from striate_model.registers import Job
from striate_model.settings import Build, Stage

from .bus.register_file import make_register_layout
from .bus.video import VIDEO_CONTROL
from .stream.delay import add_delay

MAX_FRAMES_IN_FLIGHT = 3
"""With frame pipelining, the figure stage, the FFT and the Gabor core can each hold a frame."""
_UNCOUNTED_CYCLES = 2
"""A job's cycle count includes the cycle of its start, and the one that `irq` takes to rise."""
_KIND_WIDTH = make_register_layout(registers.FOUND)["kind"].width
_FRAME_STATUS = data.StructLayout({"kind": _KIND_WIDTH, "is_invalid": 1})

PATHWAY_JOB = wiring.Signature({"start": Out(1), "frame_released": In(1), "done": In(1)})
"""Three pulses: a job starts; it no longer needs the frame store; it ends."""
CNN_JOB = wiring.Signature({"start": Out(1), "done": In(1), "failed": In(1)})
"""`start` and `done` are pulses. `failed` is valid with `done`."""


class JobController(wiring.Component):
    """Starts the subsystems, tracks the jobs in flight, and locks the host out of the RAMs.

    A job runs the pathway, a CNN program, or a program and then the pathway. It starts on `start`
    or at the end of a video frame, and a subsystem's `start` follows with a latency of 1 cycle.
    Jobs are mutually exclusive, except that `video_mode.overlap` pipelines up to
    MAX_FRAMES_IN_FLIGHT recognitions. The multiplexers of the shared resources rely on that.

    Parameters
    ----------
    build : Build

    Members
    -------
    start, abort, resume : In(1)
        Pulses from the registers `start`, `abort` and `video_resume`.
    job, video_mode : In
        The registers `job` and `video`.
    video : Out(VIDEO_CONTROL)
    pathway : Out(PATHWAY_JOB)
    cnn : Out(CNN_JOB)
        The port of a subsystem that the build omits is unused.
    newest_kind : In
        The `Kind` that the figure core reports for the newest job.
    oldest_kind : Out
        The `Kind` of the oldest job, which is the one that `has_result` refers to.
    has_result : Out(1)
        A pulse when a job ends, unless it was aborted or its frame had too many lines.
    subsystem_reset : Out(1)
        A pulse that aborts every job. It must reset the subsystems.
    busy : Out(1)
        `in_flight_count` is not 0.
    in_flight_count : Out
        The number of jobs that have started and not ended.
    frame_store_busy : Out(1)
        The newest job still needs the frame store.
    cycle_count : Out(32)
        Cycles since the newest job started, while `busy`.
    locked : Out(1)
        A job is running, or the video port may load a frame.
    """

    def __init__(self, build: Build) -> None:
        self._build = build
        super().__init__(
            {
                "start": In(1),
                "abort": In(1),
                "resume": In(1),
                "job": In(make_register_layout(registers.JOB)),
                "video_mode": In(make_register_layout(registers.VIDEO)),
                "video": Out(VIDEO_CONTROL),
                "pathway": Out(PATHWAY_JOB),
                "cnn": Out(CNN_JOB),
                "newest_kind": In(_KIND_WIDTH),
                "oldest_kind": Out(_KIND_WIDTH),
                "has_result": Out(1),
                "subsystem_reset": Out(1),
                "busy": Out(1),
                "in_flight_count": Out(range(MAX_FRAMES_IN_FLIGHT + 1)),
                "frame_store_busy": Out(1),
                "cycle_count": Out(32),
                "locked": Out(1),
            }
        )

    def _start_subsystems(self, m: Module, job_start: Value) -> Value:
        """Return the pulse with which a job's last subsystem finishes."""
        pathway = self.pathway
        cnn = self.cnn
        if not (self._build.pathway and self._build.cnn):
            subsystem = pathway if self._build.pathway else cnn
            m.d.sync += subsystem.start.eq(job_start)
            return subsystem.done

        has_program = self.job.parts != Job.PATHWAY
        pathway_follows = cnn.done & (self.job.parts == Job.BOTH) & ~cnn.failed
        m.d.sync += [
            cnn.start.eq(job_start & has_program),
            pathway.start.eq(Mux(has_program, pathway_follows & ~self.subsystem_reset, job_start)),
        ]
        return pathway.done | cnn.done & ~pathway_follows

    def _count_jobs(self, m: Module, job_start: Value, job_done: Value) -> None:
        in_flight_count = self.in_flight_count
        with m.If(self.busy):
            m.d.sync += self.cycle_count.eq(self.cycle_count + 1)
        with m.If(job_done & (in_flight_count == 1) | self.pathway.frame_released):
            m.d.sync += self.frame_store_busy.eq(0)
        with m.If(job_done & ~job_start):
            m.d.sync += [
                in_flight_count.eq(in_flight_count - 1),
                self.busy.eq(in_flight_count != 1),
            ]
        with m.If(job_start):
            m.d.sync += [
                in_flight_count.eq(in_flight_count + ~job_done),
                self.busy.eq(1),
                self.frame_store_busy.eq(1),
                self.cycle_count.eq(_UNCOUNTED_CYCLES),
            ]
        with m.If(self.subsystem_reset):
            m.d.sync += Cat(in_flight_count, self.busy, self.frame_store_busy).eq(0)

    def _track_frame_status(self, m: Module, job_start: Value, frame_overrun: Value) -> data.View:
        """Keep a shift register of each job's frame status, newest first. Return the oldest."""
        statuses = [
            Signal(_FRAME_STATUS, name=f"frame_status_{age}") for age in range(MAX_FRAMES_IN_FLIGHT)
        ]
        newest = statuses[0]
        m.d.sync += newest.eq(Cat(self.newest_kind, newest.is_invalid | frame_overrun))
        with m.If(job_start):
            m.d.sync += Cat(statuses).eq(Cat(_FRAME_STATUS.const({}), *statuses[:-1]))
        by_count = Array(status.as_value() for status in (newest, *statuses))
        return _FRAME_STATUS(Value.cast(by_count[self.in_flight_count]))

    def _control_video(self, m: Module, job_done: Value, is_pipelined: Value) -> None:
        """Stall the video port while no frame may be loaded, or until the host resumes it."""
        mode = self.video_mode
        is_paused = Signal()
        with m.If(job_done & mode.hold & self._build.cnn):
            m.d.sync += is_paused.eq(1)
        with m.If(self.resume | ~mode.enable):
            m.d.sync += is_paused.eq(0)
        is_pipeline_full = self.frame_store_busy | (self.in_flight_count == MAX_FRAMES_IN_FLIGHT)
        m.d.comb += [
            self.video.enable.eq(mode.enable),
            self.video.busy.eq(Mux(is_pipelined, is_pipeline_full, self.busy) | is_paused),
            self.locked.eq(self.busy | mode.enable & ~is_paused),
        ]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        job = self.job
        last_stage = Stage.DECISION if self._build.robust else Stage.OVERLAPS
        is_recognition = (job.stage == last_stage) & ~job.alone & (job.parts == Job.PATHWAY)
        can_pipeline = self.video_mode.overlap & is_recognition & self._build.pathway
        is_pipelined = add_delay(m, can_pipeline, 1, "is_pipelined")

        # An overrun aborts its job. With pipelining that would abort the others too, so the job
        # then runs to its end and has no result.
        frame_overrun = self.video.frame_overrun & self.busy
        overrun_abort = add_delay(m, frame_overrun & ~is_pipelined, 1, "overrun_abort")
        m.d.comb += self.subsystem_reset.eq(self.abort | overrun_abort)

        job_start = Signal()
        job_done = Signal()
        subsystem_done = self._start_subsystems(m, job_start)
        oldest_status = self._track_frame_status(m, job_start, frame_overrun)
        m.d.comb += [
            job_start.eq(self.start | self.video.frame_done & ~self.subsystem_reset),
            job_done.eq(subsystem_done & self.busy & ~self.subsystem_reset),
            self.has_result.eq(job_done & ~oldest_status.is_invalid),
            self.oldest_kind.eq(oldest_status.kind),
        ]
        self._count_jobs(m, job_start, job_done)
        self._control_video(m, job_done, is_pipelined)
        return m
