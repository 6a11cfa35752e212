"""The conversion of a component's moments to a REGION and a PROPOSAL."""

from amaranth import Module, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from striate_model.detection.geometry import LOG_FRACTION, LOG_MANTISSA_BITS, LOG_MANTISSAS
from striate_model.detection.regions import MAX_LOG_RADIUS, MIN_LOG_RADIUS, OUTER_RADIUS_LOG
from striate_model.detection.words import PROPOSAL_LOG_FRACTION

from ..dsp.arithmetic import select_constant
from ..dsp.bit_serial import SerialDivider, SerialMultiplier, add_serial_states
from .region_layouts import REGION_RESULT, make_component_layout

_LOG_SHIFT = LOG_FRACTION - PROPOSAL_LOG_FRACTION


class RegionProposer(wiring.Component):
    """Computes each component's centroid and outer radius with bit-serial arithmetic.

    The latency is at most 190 cycles for a 320x240 frame. One component is processed at a time.

    Parameters
    ----------
    width, height : int
        The frame's size in pixels.

    Members
    -------
    i : In(stream.Signature(make_component_layout(width, height)))
        A component is accepted in the cycle in which its result is.
    o : Out(stream.Signature(REGION_RESULT))
    """

    def __init__(self, width: int, height: int) -> None:
        super().__init__(
            {
                "i": In(stream.Signature(make_component_layout(width, height))),
                "o": Out(stream.Signature(REGION_RESULT)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        component, region = self.i.payload, self.o.payload.region
        moments = component.moments
        area, x_sum, y_sum = moments.area, moments.x_sum, moments.y_sum
        sum_width = max(len(area), len(x_sum), len(y_sum))
        m.submodules.multiplier = multiplier = SerialMultiplier(len(moments.square_sum), sum_width)
        m.submodules.divider = divider = SerialDivider(sum_width + 2, len(area))
        proposal = Signal.like(self.o.payload.proposal, reset_less=True)
        # `argument` is shifted left until its top bit is set, to find its logarithm.
        argument = Signal(len(area) + len(moments.square_sum), reset_less=True)
        exponent = Signal(range(len(argument)), reset_less=True)
        logarithm = Signal(len(exponent) + LOG_FRACTION, reset_less=True)
        log_radius = Signal(signed(len(logarithm) + 1), reset_less=True)
        mantissa = argument[-1 - LOG_MANTISSA_BITS : -1]
        log_mantissa = select_constant(LOG_MANTISSAS.tolist(), mantissa)

        m.d.comb += [
            region.touches_border.eq(component.touches_border),
            region.is_smooth.eq(component.is_smooth),
            region.area.eq(area),
            self.o.payload.proposal.eq(proposal),
        ]

        def subtract_product(product: Value) -> Value:
            return argument.eq(argument - product)

        def add_logarithm_state(name: str, next_state: str) -> None:
            with m.State(name):
                m.d.sync += [
                    logarithm.eq((exponent << LOG_FRACTION) | log_mantissa),
                    argument.eq(argument << 1),
                    exponent.eq(exponent - 1),
                ]
                with m.If(argument[-1] | (exponent == 0)):
                    m.next = next_state

        with m.FSM():
            with m.State("IDLE"), m.If(self.i.valid):
                m.d.sync += exponent.eq(len(argument) - 1)
                m.next = "COMPUTE"

            operations = [
                (divider, x_sum << 2, area, lambda quotient: proposal.x.eq(quotient + 3 >> 1)),
                (divider, y_sum << 2, area, lambda quotient: proposal.y.eq(quotient + 3 >> 1)),
                (multiplier, moments.square_sum, area, argument.eq),
                (multiplier, x_sum, x_sum, subtract_product),
                (multiplier, y_sum, y_sum, subtract_product),
            ]
            add_serial_states(m, "COMPUTE", operations, "NORMALISE_SPREAD")
            add_logarithm_state("NORMALISE_SPREAD", "LOAD_AREA")

            with m.State("LOAD_AREA"):
                rounding_offset = 1 << _LOG_SHIFT - 1
                m.d.sync += [
                    log_radius.eq(logarithm[1:] + (OUTER_RADIUS_LOG + rounding_offset)),
                    argument.eq(area << len(argument) - len(area)),
                    exponent.eq(len(area) - 1),
                ]
                m.next = "NORMALISE_AREA"

            add_logarithm_state("NORMALISE_AREA", "DIVIDE_BY_AREA")

            with m.State("DIVIDE_BY_AREA"):
                m.d.sync += log_radius.eq(log_radius - logarithm)
                m.next = "CLAMP"

            with m.State("CLAMP"):
                rounded = log_radius.shift_right(_LOG_SHIFT)
                with m.If(rounded < MIN_LOG_RADIUS):
                    m.d.sync += proposal.log_radius.eq(MIN_LOG_RADIUS)
                with m.Elif(rounded > MAX_LOG_RADIUS):
                    m.d.sync += proposal.log_radius.eq(MAX_LOG_RADIUS)
                with m.Else():
                    m.d.sync += proposal.log_radius.eq(rounded)
                m.next = "OUTPUT"

            with m.State("OUTPUT"):
                m.d.comb += [self.o.valid.eq(1), self.i.ready.eq(self.o.ready)]
                with m.If(self.o.ready):
                    m.next = "IDLE"
        return m
