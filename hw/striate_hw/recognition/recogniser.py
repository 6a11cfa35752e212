"""The `robust` recogniser: the front end and the matcher around the pathway's cores."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from striate_model.map_format import REDUCED_FORMAT
from striate_model.settings import Build, Stage

from ..memory.frame_store import make_quad_port
from ..memory.shared_ram_multiplexer import make_result_stream
from ..ports import copy_members, forward_ports
from ..stream.buffers import fires
from ..stream.delay import add_delay
from .crop_store import CropStore
from .front_end import FrontEnd
from .matcher import Matcher
from .shortlister import Shortlister

PATHWAY_CONTROL = wiring.Signature(
    {
        "start": Out(1),
        "stage": Out(4),
        "standalone": Out(1),
        "grant_matcher": Out(1),
        "result": In(make_result_stream(REDUCED_FORMAT.size)),
        "done": In(1),
    }
)
"""The recogniser's port to a Pathway, which describes the members."""


class Recogniser(wiring.Component):
    """Processes one frame up to `stage` per `start`, with a Pathway that the parent connects.

    It is a pipeline of two steps that share only the crop. The front end normalises one frame
    while the pathway and the matcher describe and match the previous one. The latency depends on
    the frame; docs/figures.md gives measured cycle counts.

    Parameters
    ----------
    build : Build

    Members
    -------
    start : In(1)
        A pulse.
    stage : In(4)
        The last Stage to run. This and `standalone` are constant during a job.
    standalone : In(1)
        The previous crop is reused, and from OVERLAPS on its signature too.
    frame_released : Out(1)
        A pulse after which the next frame may be loaded and started.
    result : Out(make_result_stream(64))
        The output of the stages from FIGURE to SIGNATURE, and of PATCH.
    done : Out(1)
        A pulse at the end of the job, during which `measurement` and `decision` are valid.
    measurement : Out
        The front end's output for the frame.
    pathway : Out(PATHWAY_CONTROL)
    crop : In(make_quad_port(64))
        The port through which the pathway's sampler reads the crop.
    frame_format, thresholds, frame, chroma, progress, mask
        As in FrontEnd.
    colours, phases, patches, limits, radii, entries, rule, scores, bins, points, samples, costs,
    candidates, decision
        As in Matcher.
    """

    _FRONT_END_PORTS = ("frame_format", "thresholds", "frame", "chroma", "progress", "mask")
    _MATCHER_PORTS = (
        *("colours", "phases", "patches", "limits", "radii", "entries", "rule"),
        *("scores", "bins", "points", "samples", "costs", "candidates", "decision"),
    )

    def __init__(self, build: Build) -> None:
        self._front_end = front_end = FrontEnd(build.size)
        self._matcher = matcher = Matcher(build.entries, bool(build.low_area))
        super().__init__(
            {
                "start": In(1),
                "stage": In(4),
                "standalone": In(1),
                "frame_released": Out(1),
                "result": Out(make_result_stream(REDUCED_FORMAT.size)),
                "done": Out(1),
                "measurement": Out(front_end.o.payload.shape()),
                "pathway": Out(PATHWAY_CONTROL),
                "crop": In(make_quad_port(REDUCED_FORMAT.size)),
                **copy_members(front_end, self._FRONT_END_PORTS),
                **copy_members(matcher, self._MATCHER_PORTS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.front_end = front_end = self._front_end
        m.submodules.matcher = matcher = self._matcher
        m.submodules.crops = crops = CropStore()
        forward_ports(m, self, front_end, self._FRONT_END_PORTS)
        forward_ports(m, self, matcher, self._MATCHER_PORTS)
        wiring.connect(m, front_end.crop, crops.write)
        wiring.connect(m, wiring.flipped(self.crop), crops.quads)
        pathway = self.pathway
        stage = self.stage
        query = matcher.query
        m.d.comb += [query[name].eq(self.measurement[name]) for name, _ in query.shape()]
        m.d.comb += [
            front_end.start.eq(self.start & ~self.standalone),
            crops.swap.eq(self.frame_released),
        ]
        m.d.sync += [
            pathway.stage.eq(Mux(stage > Stage.OVERLAPS, Stage.OVERLAPS, stage)),
            pathway.standalone.eq(self.standalone & (stage >= Stage.OVERLAPS)),
            self.frame_released.eq(fires(front_end.o)),
        ]
        pulses = (pathway.start, matcher.start, matcher.start_patch, matcher.clear, self.done)
        m.d.sync += [pulse.eq(0) for pulse in pulses]

        patch = matcher.patch
        m.d.sync += [self.result.valid.eq(pathway.result.valid | patch.valid)]
        with m.If(patch.valid):
            m.d.sync += self.result.payload.index.eq(patch.payload.index)
            m.d.sync += self.result.payload.value.eq(patch.payload.gradient)
        with m.Else():
            m.d.sync += self.result.payload.eq(pathway.result.payload)

        has_costs = Signal()
        m.d.comb += has_costs.eq(add_delay(m, pathway.done, Shortlister.COST_LATENCY))
        with m.FSM():
            with m.State("IDLE"):
                m.d.comb += front_end.o.ready.eq(1)
                with m.If(front_end.o.valid):
                    m.d.sync += self.measurement.eq(front_end.o.payload)
                with m.If(front_end.o.valid | self.start & self.standalone):
                    m.d.sync += matcher.clear.eq(1)
                    m.next = "DISPATCH"
            with m.State("DISPATCH"):
                with m.If(stage == Stage.SEGMENTATION):
                    m.next = "FINISH"
                with m.Elif(stage == Stage.PATCH):
                    m.d.sync += [matcher.start_patch.eq(1), pathway.grant_matcher.eq(1)]
                    m.next = "PATCH"
                with m.Else():
                    m.d.sync += pathway.start.eq(1)
                    m.next = "DESCRIBE"
            with m.State("PATCH"), m.If(patch.valid & patch.payload.index.all()):
                m.next = "FINISH"
            with m.State("DESCRIBE"), m.If(has_costs):
                with m.If((stage > Stage.OVERLAPS) & self.entries.any()):
                    m.d.sync += [matcher.start.eq(1), pathway.grant_matcher.eq(1)]
                    m.next = "MATCH"
                with m.Else():
                    m.next = "FINISH"
            with m.State("MATCH"), m.If(matcher.done):
                m.next = "FINISH"
            with m.State("FINISH"):
                m.d.sync += [self.done.eq(1), pathway.grant_matcher.eq(0)]
                m.next = "IDLE"
        return m
