"""The core that proposes the blobs in one level's image."""

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFOBuffered
from amaranth.lib.wiring import In, Out

from striate_model.detection.blobs import BLOB_LEVELS, KERNEL_RADIUS
from striate_model.detection.geometry import HALF_HEIGHT, HALF_WIDTH
from striate_model.detection.pyramid import LEVEL_COUNT

from ..camera.memory_ports import READ_PORT, WORD_ADDRESS
from ..stream.delay import add_delay
from .blob_encoder import BlobEncoder
from .gaussians import BLUR_COUNT, GaussianBank
from .image_scanner import ImageScanner
from .levels import PIXELS_PER_WORD, check_frame_size
from .peaks import PeakFinder

_PROPOSAL_LATENCY = BLUR_COUNT - 1 + GaussianBank.LATENCY + PeakFinder.LATENCY + BlobEncoder.LATENCY
"""The most cycles from a window's last column to a proposal."""
_QUEUE_LATENCY = 3
_QUEUE_MARGIN = 24
"""The queue's entries for the proposals that follow a stall. The pipeline holds at most 6 pixels,
each of which has at most 3 peaks."""


class BlobFinder(wiring.Component):
    """Computes the model's `propose_blobs` for an image in the SDRAM.

    A row takes `BLUR_COUNT * (row_length + 2 * KERNEL_RADIUS)` cycles. The latency from a blob's
    centre to its proposal is about `KERNEL_RADIUS + 1` rows. The job stalls while the queue is
    nearly full, so the consumer must not wait for `busy` to fall before it reads `o`.

    Parameters
    ----------
    width, height : int
        The size of level 0 in pixels. `width` is a multiple of 32, and `height` of 8.
    queue_depth : int
        The capacity of the RAM behind `o`, more than 24.

    Members
    -------
    start : In(1)
        A pulse, which samples `level` and `source`. It is ignored while `busy`.
    level : In(range(LEVEL_COUNT))
        A level that is not in BLOB_LEVELS has no blobs, and does not raise `busy`.
    source : In(WORD_ADDRESS)
        The first word of that level's image.
    busy : Out(1)
        High from the cycle after `start` until the last proposal is in the queue. Once it is low,
        `o.valid` is low only if the queue is empty.
    read : Out(READ_PORT)
    o : Out(stream.Signature(32))
        The PROPOSAL words. `start` keeps those of earlier jobs.
    """

    def __init__(
        self, width: int = HALF_WIDTH, height: int = HALF_HEIGHT, queue_depth: int = 512
    ) -> None:
        check_frame_size(width, height, PIXELS_PER_WORD)
        if queue_depth <= _QUEUE_MARGIN:
            raise ValueError(f"queue_depth must be more than {_QUEUE_MARGIN}, not {queue_depth}")
        self._width = width
        self._height = height
        self._queue_depth = queue_depth
        super().__init__(
            {
                "start": In(1),
                "level": In(range(LEVEL_COUNT)),
                "source": In(WORD_ADDRESS),
                "busy": Out(1),
                "read": Out(READ_PORT),
                "o": Out(stream.Signature(32)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        min_level = min(BLOB_LEVELS)
        scanner = ImageScanner(self._width, self._height, KERNEL_RADIUS, min_level)
        m.submodules.scanner = scanner
        m.submodules.gaussians = gaussians = GaussianBank()
        m.submodules.peaks = peaks = PeakFinder(self._width >> min_level)
        m.submodules.encoder = encoder = BlobEncoder()
        m.submodules.queue = queue = SyncFIFOBuffered(width=32, depth=self._queue_depth + 1)
        wiring.connect(m, scanner.read, wiring.flipped(self.read))
        wiring.connect(m, scanner.o, gaussians.i)
        wiring.connect(m, gaussians.o, peaks.i)
        wiring.connect(m, peaks.o, encoder.i)

        start = self.start & ~self.busy & self.level.matches(*BLOB_LEVELS)
        m.d.sync += peaks.start.eq(start)
        m.d.comb += [
            scanner.start.eq(start),
            scanner.level.eq(self.level),
            scanner.source.eq(self.source),
            queue.w_en.eq(encoder.o.valid),
            queue.w_data.eq(encoder.o.payload),
        ]
        with m.If(add_delay(m, scanner.done, _PROPOSAL_LATENCY + _QUEUE_LATENCY)):
            m.d.sync += self.busy.eq(0)
        with m.If(start):
            m.d.sync += [self.busy.eq(1), encoder.level.eq(self.level)]

        phase = Signal(range(BLUR_COUNT))
        with m.If(self.busy):
            has_space = queue.level < self._queue_depth - _QUEUE_MARGIN
            m.d.sync += [
                phase.eq(Mux(phase == BLUR_COUNT - 1, 0, phase + 1)),
                scanner.enable.eq((phase == 0) & has_space),
            ]

        with m.If(self.o.ready | ~self.o.valid):
            m.d.comb += queue.r_en.eq(1)
            m.d.sync += [
                self.o.valid.eq(queue.r_rdy),
                self.o.payload.eq(queue.r_data),
            ]
        return m
