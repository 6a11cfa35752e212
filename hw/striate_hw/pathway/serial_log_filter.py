"""The LoG filter of a `low_area` build, which reads one tap per cycle."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from striate_model.pathway.log_filter import LOG_WIDTH, ROUNDED_BITS, TAP_CLASSES, WEIGHT_WIDTH
from striate_model.pathway.sampler import SAMPLE_WIDTH
from striate_model.settings import get_size_bits

from ..dsp.arithmetic import saturate_signed, select_constant
from ..stream.buffers import fires
from ..stream.pipeline import Pipeline
from ..stream.tap_scanner import TapScanner

_OFFSETS = [offset for taps in TAP_CLASSES for offset in taps]
_CLASS_SUM_WIDTH = SAMPLE_WIDTH + exact_log2(max(map(len, TAP_CLASSES)))
_RESPONSE_WIDTH = SAMPLE_WIDTH + WEIGHT_WIDTH + ceil_log2(len(TAP_CLASSES))


class SerialLogFilter(wiring.Component):
    """Computes the same map as LogFilter, with one multiplier and one RAM.

    Each sample takes 36 cycles, which is also the latency from the last input of row y + 2 to the
    first output of row y. It accepts no input while it computes a row.

    Parameters
    ----------
    size : int
        The map's width and height.

    Members
    -------
    i, weights, o
        As in LogFilter.
    """

    def __init__(self, size: int = 64) -> None:
        self._size = 1 << get_size_bits(size)
        super().__init__(
            {
                "i": In(stream.Signature(SAMPLE_WIDTH)),
                "weights": In(data.ArrayLayout(signed(WEIGHT_WIDTH), len(TAP_CLASSES))),
                "o": Out(stream.Signature(signed(LOG_WIDTH))),
            }
        )

    def _average_classes(self, m: Module, taps: stream.Interface) -> tuple[Pipeline, Value, Value]:
        """Return a pipeline with one item per class of taps, the class's mean, and its index."""
        class_indices = [index for index, offsets in enumerate(TAP_CLASSES) for _ in offsets]
        is_first = [int(offset == offsets[0]) for offsets in TAP_CLASSES for offset in offsets]
        is_last = [int(offset == offsets[-1]) for offsets in TAP_CLASSES for offset in offsets]
        pipeline = Pipeline(m, taps.valid, "tap")
        pixel, class_index, starts_class, ends_class = pipeline.add_stage(
            pixel=taps.payload.pixel,
            class_index=select_constant(class_indices, taps.payload.tap),
            starts_class=select_constant(is_first, taps.payload.tap),
            ends_class=select_constant(is_last, taps.payload.tap),
        )
        class_sum = Signal(_CLASS_SUM_WIDTH, reset_less=True)
        m.d.sync += class_sum.eq(pixel + Mux(starts_class, 0, class_sum))

        classes = Pipeline(m, pipeline.valid & ends_class, "class")
        class_index = classes.add_stage(summed_class=class_index)
        mean = Signal(SAMPLE_WIDTH)
        with m.Switch(class_index):
            for index, offsets in enumerate(TAP_CLASSES):
                with m.Case(index):
                    m.d.comb += mean.eq(class_sum[exact_log2(len(offsets)) :])
        return classes, mean, class_index

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.scanner = scanner = TapScanner(
            SAMPLE_WIDTH, self._size, _OFFSETS, replicate=True
        )
        wiring.connect(m, wiring.flipped(self.i), scanner.i)
        m.d.comb += [
            scanner.row_count.eq(self._size),
            scanner.release.eq(fires(self.o)),
        ]

        pipeline, mean, class_index = self._average_classes(m, scanner.o)
        mean, weight, is_last_class = pipeline.add_stage(
            mean=mean,
            weight=self.weights[class_index],
            is_last_class=class_index == len(TAP_CLASSES) - 1,
        )
        product, is_last_class = pipeline.add_stage(
            product=mean * weight, is_last_class=is_last_class
        )

        # The sum starts at half of the output's unit, so that dropping its low bits rounds it.
        response = Signal(signed(_RESPONSE_WIDTH), init=1 << ROUNDED_BITS - 1)
        results = Pipeline(m, pipeline.valid & is_last_class, "result")
        results.skip_stages(1)  # `response`
        with m.If(results.valid):
            m.d.sync += [
                response.eq(response.init),
                self.o.valid.eq(1),
                self.o.payload.eq(saturate_signed(response.shift_right(ROUNDED_BITS), LOG_WIDTH)),
            ]
        with m.Elif(pipeline.valid):
            m.d.sync += response.eq(response + product)
        with m.If(fires(self.o)):
            m.d.sync += self.o.valid.eq(0)
        return m
