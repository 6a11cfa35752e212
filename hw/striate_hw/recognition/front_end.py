"""From a frame to a normalised crop: edge detection, segmentation and normalisation."""

from amaranth import Module, Mux, ResetInserter, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.recognition.edges import LEVEL_COUNT
from striate_model.recognition.frame import CELL_SIZE, CHROMA_BLOCK_SIZE
from striate_model.registers import FRAME_FORMAT, MASK_ROW_WORDS
from striate_model.settings import Kind

from ..bus.register_file import make_register_layout
from ..memory.frame_store import make_quad_port
from ..memory.lookup import make_lookup_port
from ..stream.buffers import make_valid_only_stream
from ..stream.delay import add_delay
from .chroma_store import ChromaStore, make_chroma_write_stream
from .crop_store import CROP_PIXEL
from .edge_detector import EdgeDetector
from .edge_summary import THRESHOLDS
from .normaliser import Normaliser, make_measurement_layout
from .planes import INTERIOR_PLANE, MASK_PLANE, PlaneStore, make_extent_layout
from .segmenter import Segmenter

_WRITE_LATENCY = 8
"""An upper bound on the cycles that a video beat takes from the port to the RAMs."""


def make_progress_port(size: int) -> wiring.Signature:
    """Return a port that reports how much of a frame has arrived, for early edge detection.

    `is_active` is high while frames may arrive, `has_begun` pulses with a frame's first beat, and
    `block_row` is the index of the group of four lines that is arriving.
    """
    block_rows = range(size // CHROMA_BLOCK_SIZE)
    return wiring.Signature(
        {"is_active": Out(1), "has_begun": Out(1), "block_row": Out(block_rows)}
    )


class FrontEnd(wiring.Component):
    """Segments and normalises one frame for each `start`.

    The edge detector, the segmenter and the normaliser run in sequence. At 256x256 their latency is
    about 17,000, 7,000 and 10,200 cycles; with `progress`, the first overlaps the frame's arrival.
    If the best component is clutter, the first two run again with the next edge threshold. The
    normaliser uses three multipliers. `frame_format` and `thresholds` must be constant from a
    frame's first beat, or from `start`, until the handshake on `o`.

    Parameters
    ----------
    size : int
        The maximum width and height of a frame, in pixels.

    Members
    -------
    frame_format : In(make_register_layout(FRAME_FORMAT))
        The register `frame_format`.
    thresholds : In(THRESHOLDS)
        The register `segmentation`.
    frame : Out(make_quad_port(size))
        Reads the luminance from a FrameStore.
    chroma : In(make_chroma_write_stream(size))
        Writes the frame's chroma, which is stored here.
    progress : In(make_progress_port(size))
        The progress of a frame from a video port. It may be left at 0.
    start : In(1)
        Pulses when the frame is complete. It must not be raised again before the handshake on `o`.
    crop : Out(make_valid_only_stream(CROP_PIXEL))
        The normalised crop, in raster order.
    o : Out(stream.Signature(make_measurement_layout(size)))
        The object's measurement. It becomes valid once the crop is complete.
    mask : In(make_lookup_port(...))
        Reads the window `mask`: the mask's plane, then the interior's. Use it only between frames.
    """

    def __init__(self, size: int = 256) -> None:
        self._size = size
        super().__init__(
            {
                "frame_format": In(make_register_layout(FRAME_FORMAT)),
                "thresholds": In(THRESHOLDS),
                "frame": Out(make_quad_port(size)),
                "chroma": In(make_chroma_write_stream(size)),
                "progress": In(make_progress_port(size)),
                "start": In(1),
                "crop": Out(make_valid_only_stream(CROP_PIXEL)),
                "o": Out(stream.Signature(make_measurement_layout(size))),
                "mask": In(make_lookup_port(2 * MASK_ROW_WORDS * size // CELL_SIZE)),
            }
        )

    def _add_edge_detector(self, m: Module, retry: Signal) -> tuple[EdgeDetector, Signal]:
        """Return the detector, and a pulse for when it has finished the frame of the last start."""
        progress = self.progress
        start = add_delay(m, self.start, _WRITE_LATENCY, "start") | retry
        has_begun = add_delay(
            m, progress.has_begun & progress.is_active, _WRITE_LATENCY, "has_begun"
        )
        block_row = add_delay(m, progress.block_row, _WRITE_LATENCY, "block_row")
        is_streaming = Signal()  # the detector is processing a frame that is still arriving
        is_waiting = Signal()  # the frame is complete, and the detector has not finished it
        restart = Signal()
        cancel = Signal()
        is_finished = Signal()
        detector = EdgeDetector(self._size)
        m.submodules.edge_detector = ResetInserter(cancel)(detector)
        m.d.sync += [
            restart.eq(has_begun | start & ~is_streaming),
            cancel.eq(
                has_begun | start & ~is_streaming | is_streaming & ~progress.is_active & ~start
            ),
            detector.start.eq(restart),
            detector.loaded_block_rows.eq(Mux(is_streaming, block_row, -1)),
            is_finished.eq(0),
        ]
        with m.If(has_begun):
            m.d.sync += is_streaming.eq(1)
        with m.Elif(start | ~progress.is_active):
            m.d.sync += is_streaming.eq(0)
        with m.If(start):
            m.d.sync += is_waiting.eq(1)
        with m.Elif(is_waiting & detector.is_done & ~cancel):
            m.d.sync += [is_waiting.eq(0), is_finished.eq(1)]
        return detector, is_finished

    def elaborate(self, platform: object) -> Module:
        m = Module()
        retry = Signal()
        detector, has_edges = self._add_edge_detector(m, retry)
        m.submodules.segmenter = segmenter = Segmenter(self._size)
        m.submodules.normaliser = normaliser = Normaliser(self._size)
        m.submodules.chroma = chroma = ChromaStore(self._size)
        m.submodules.planes = planes = PlaneStore(self._size, reader_count=3, writer_count=2)
        wiring.connect(m, wiring.flipped(self.chroma), chroma.write)
        wiring.connect(m, detector.chroma, chroma.readers[0])
        wiring.connect(m, normaliser.chroma, chroma.readers[1])
        wiring.connect(m, detector.planes, planes.writers[0])
        wiring.connect(m, segmenter.write, planes.writers[1])
        wiring.connect(m, segmenter.read, planes.readers[0])
        wiring.connect(m, normaliser.planes, planes.readers[1])
        wiring.connect(m, normaliser.crop, wiring.flipped(self.crop))

        extent = Signal(make_extent_layout(self._size), reset_less=True)
        frame_format = self.frame_format
        m.d.sync += [
            extent.last_column.eq(frame_format.last_column - 1 >> 1),
            extent.last_row.eq(frame_format.last_row - 1 >> 1),
            detector.thresholds.eq(self.thresholds),
        ]
        m.d.comb += [core.extent.eq(extent) for core in (detector, segmenter, normaliser)]

        is_retry = Signal()
        may_retry = Signal()
        noise_level = detector.summary.noise_level
        needs_retry = may_retry & (segmenter.kind == Kind.PHOTO)
        m.d.sync += [
            may_retry.eq(~frame_format.full_frame & ~is_retry & (noise_level < LEVEL_COUNT - 1)),
            retry.eq(segmenter.done & needs_retry),
            is_retry.eq((is_retry | retry) & ~self.start),
            normaliser.start.eq(segmenter.done & ~needs_retry),
            segmenter.summary.eq(detector.summary),
            segmenter.summary.noise_level.eq(noise_level + is_retry),
        ]
        m.d.comb += [
            chroma.is_colour.eq(frame_format.colour),
            segmenter.start.eq(has_edges),
            segmenter.full_frame.eq(frame_format.full_frame),
            normaliser.kind.eq(segmenter.kind),
            normaliser.may_be_ink.eq(
                detector.summary.has_clipped_border & (segmenter.kind == Kind.FIGURE)
            ),
            normaliser.is_colour.eq(frame_format.colour),
            normaliser.bounds.eq(segmenter.bounds),
            self.o.payload.eq(normaliser.measurement),
        ]
        m.d.sync += self.o.valid.eq(normaliser.done | self.o.valid & ~self.o.ready)

        # The detector and the normaliser never read at the same time.
        is_detecting = detector.frame.read
        m.d.comb += [
            self.frame.read.eq(is_detecting | normaliser.frame.read),
            self.frame.x.eq(Mux(is_detecting, detector.frame.x, normaliser.frame.x)),
            self.frame.y.eq(Mux(is_detecting, detector.frame.y, normaliser.frame.y)),
            detector.frame.cells.eq(self.frame.cells),
            normaliser.frame.cells.eq(self.frame.cells),
        ]

        reader, address = planes.readers[2], self.mask.address
        word = Mux(address[-1], reader.words[INTERIOR_PLANE], reader.words[MASK_PLANE])
        m.d.comb += [reader.enable.eq(self.mask.read), reader.address.eq(address)]
        m.d.sync += [
            self.mask.result.eq(word),
            self.mask.done.eq(add_delay(m, self.mask.read, PlaneStore.LATENCY, "mask_read")),
        ]
        return m
