"""The region finder. `striate_model.detection.regions` defines its results."""

from amaranth import Module
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from striate_model.detection.gradients import MAGNITUDE_BITS
from striate_model.detection.regions import MIN_REGION_AREA

from .moment_accumulator import MomentAccumulator
from .ports import SAMPLE_PORT
from .region_layouts import REGION_RESULT
from .region_proposer import RegionProposer
from .run_labeller import RunLabeller
from .run_scanner import RunScanner

QUEUE_DEPTH = 16


class RegionFinder(wiring.Component):
    """Proposes the connected components of the edge pixels and the smooth pixels of level 0.

    Four stages run concurrently: a RunScanner, a RunLabeller, a MomentAccumulator and a
    RegionProposer. The latency is one cycle per pixel, or 4 to 8 cycles per run in rows where
    that is longer. No cell of the coverage map may be covered during a job.

    Parameters
    ----------
    width, height : int
        The frame's size in pixels.

    Members
    -------
    start : In(1)
        A pulse starts a job. `busy` must be low.
    threshold : In(MAGNITUDE_BITS)
        The lowest magnitude of an edge pixel, sampled at `start`.
    busy : Out(1)
        High from the cycle after `start` until the last result is in the queue.
    pyramid : Out(SAMPLE_PORT)
    o : Out(stream.Signature(REGION_RESULT))
        The `region` and the `proposal` of each component of at least MIN_REGION_AREA pixels, from
        a queue of QUEUE_DEPTH entries. The job stalls while the queue is full.
    """

    def __init__(self, width: int, height: int) -> None:
        self._width = width
        self._height = height
        super().__init__(
            {
                "start": In(1),
                "threshold": In(MAGNITUDE_BITS),
                "busy": Out(1),
                "pyramid": Out(SAMPLE_PORT),
                "o": Out(stream.Signature(REGION_RESULT)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        size = (self._width, self._height)
        m.submodules.scanner = scanner = RunScanner(*size)
        m.submodules.labeller = labeller = RunLabeller(*size)
        m.submodules.accumulator = accumulator = MomentAccumulator(*size, MIN_REGION_AREA)
        m.submodules.proposer = proposer = RegionProposer(*size)
        m.submodules.queue = queue = SyncFIFOBuffered(width=REGION_RESULT.size, depth=QUEUE_DEPTH)

        wiring.connect(m, scanner.pyramid, wiring.flipped(self.pyramid))
        wiring.connect(m, scanner.o, labeller.i)
        wiring.connect(m, labeller.o, accumulator.i)
        wiring.connect(m, accumulator.o, proposer.i)
        wiring.connect(m, proposer.o, queue.w_stream)
        wiring.connect(m, queue.r_stream, wiring.flipped(self.o))
        m.d.comb += [
            scanner.start.eq(self.start),
            scanner.threshold.eq(self.threshold),
            labeller.start.eq(self.start),
            labeller.has_credit.eq(accumulator.has_credit),
        ]
        # This register's delay equals the time that the last result takes to reach `o`.
        m.d.sync += self.busy.eq(self.start | labeller.busy | accumulator.busy)
        return m
