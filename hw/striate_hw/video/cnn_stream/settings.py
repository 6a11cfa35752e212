"""Serial distribution of the settings to the iterations of `cnn_stream`.

Each iteration has its own copy, because a net that spans the device is too slow for one cycle.
"""

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from striate_model.video.cnn_stream import ITERATION_COUNT, STEP_SHIFT

from ...stream.buffers import make_valid_only_stream
from ...stream.delay import add_delay
from .layouts import BOUNDARY
from .products import WeightFormat

SERIAL_SETTINGS = make_valid_only_stream(1)
"""The bits of the settings, least significant first. `valid` also clears each stage."""


def make_settings_layout(weight_format: WeightFormat) -> data.StructLayout:
    return data.StructLayout(
        {
            "weights": weight_format.layout,
            "boundary": BOUNDARY,
            "step_shift": STEP_SHIFT.width,
            "iteration_count": ITERATION_COUNT.width,
        }
    )


class SettingsSerialiser(wiring.Component):
    """Sends `settings` at one bit per cycle, with a latency of 2 cycles from `start`.

    Parameters
    ----------
    layout : StructLayout

    Members
    -------
    settings : In(layout)
    start : In(1)
        A pulse. One must follow reset within `layout.size` cycles.
    o : Out(SERIAL_SETTINGS)
        `valid` is also high from reset to the first bit. The last `layout.size` bits before it
        falls are the settings.
    """

    def __init__(self, layout: data.StructLayout) -> None:
        super().__init__({"settings": In(layout), "start": In(1), "o": Out(SERIAL_SETTINGS)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        settings = add_delay(m, self.settings.as_value(), 1, "settings")
        bit_count = len(settings)
        is_sending = Signal(init=1)
        remaining_count = Signal(range(bit_count), init=bit_count - 1)
        shift_register = Signal(bit_count, reset_less=True)
        with m.If(add_delay(m, self.start, 1)):
            m.d.sync += [
                is_sending.eq(1),
                remaining_count.eq(bit_count - 1),
                shift_register.eq(settings),
            ]
        with m.Else():
            m.d.sync += [
                is_sending.eq(is_sending & remaining_count.any()),
                remaining_count.eq(remaining_count - 1),
                shift_register.eq(shift_register[1:]),
            ]
        m.d.comb += [
            self.o.valid.eq(is_sending),
            self.o.payload.eq(shift_register[0]),
        ]
        return m
